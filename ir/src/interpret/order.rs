//! Sorts and searches, along the last axis.

use std::cmp::Ordering;

use crate::{Complex64, Kind, Scalar, Side, Tensor};

/// The order that [`Op::Sort`](crate::Op::Sort) describes.
fn compare(a: Scalar, b: Scalar) -> Ordering {
    match a.dtype().kind() {
        Kind::Int if a.dtype().is_unsigned() => a.to::<u64>().cmp(&b.to()),
        Kind::Bool | Kind::Int => a.to::<i64>().cmp(&b.to()),
        Kind::Float | Kind::Complex => {
            let (a, b) = (a.to::<Complex64>(), b.to::<Complex64>());
            let nans = |z: Complex64| (z.re.is_nan(), z.im.is_nan());
            let parts = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(Ordering::Equal);
            nans(a).cmp(&nans(b)).then(parts(a.re, b.re)).then(parts(a.im, b.im))
        }
    }
}

fn row_length(x: &Tensor) -> usize {
    *x.sizes().last().expect("inference asks for an axis")
}

/// The row-major positions of `x`, with each row's in the order of their elements.
fn sorted_positions(x: &Tensor, reverse: bool) -> Vec<usize> {
    let mut positions: Vec<_> = (0..x.iter().len()).collect();
    for row in positions.chunks_mut(row_length(x).max(1)) {
        row.sort_by(|&i, &j| {
            let order = compare(x.get(i), x.get(j));
            if reverse { order.reverse() } else { order }
        });
    }
    positions
}

pub(super) fn sort(x: &Tensor) -> impl Iterator<Item = Scalar> {
    sorted_positions(x, false).into_iter().map(|position| x.get(position))
}

pub(super) fn argsort(x: &Tensor, reverse: bool) -> Vec<Scalar> {
    let in_row = |position| Scalar::new((position % row_length(x)) as i64);
    sorted_positions(x, reverse).into_iter().map(in_row).collect()
}

pub(super) fn search(sorted: &Tensor, values: &Tensor, side: Side) -> impl Iterator<Item = Scalar> {
    let len = row_length(sorted);
    let precedes = if side == Side::Left { Ordering::is_lt } else { Ordering::is_le };
    values.iter().enumerate().map(move |(position, value)| {
        let row = (position / row_length(values) * len..).take(len);
        Scalar::new(row.filter(|&i| precedes(compare(sorted.get(i), value))).count() as i64)
    })
}
