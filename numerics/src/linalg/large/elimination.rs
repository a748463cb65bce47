//! Cholesky and LU factors, by halving the columns until a few are left, and solves with them.

use std::ops::Range;

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::traits::math_utils::abs1;
use faer::{MatMut, MatRef, Par};

use super::blocks::{Room, column, column_mut, copy, divide, needs, scratch, subtract_multiple};
use super::triangular::{Triangle, is_regular};
use crate::Threads;
use crate::linalg::Number;
use crate::memory::OutOfMemory;
use crate::product::Factor;

/// The most columns of a Cholesky factor that are found without halving them.
const SQUARE: usize = 64;
/// The same for LU factors.
const PANEL: usize = 16;

/// Returns whether the matrix is positive definite.
pub(super) fn cholesky<T: Number>(
    a: MatRef<T>,
    mut l: MatMut<T>,
    room: &mut Room,
    threads: Threads,
) -> Result<bool, OutOfMemory> {
    let n = a.nrows();
    for start in (0..n).step_by(SQUARE) {
        let end = n.min(start + SQUARE);
        copy(l.as_mut().get_mut(start..end, ..end), a.get(start..end, ..end));
    }
    let library = cholesky_in_place_scratch::<T>(SQUARE, Par::Seq, Default::default());

    Ok(halve_cholesky(l, room.stack(needs::<T>(SQUARE, SQUARE).and(library))?, threads))
}

fn halve_cholesky<T: Number>(mut a: MatMut<T>, stack: &mut MemStack, threads: Threads) -> bool {
    let n = a.nrows();
    if n <= SQUARE {
        scratch!(l, stack = n, n);
        copy(l.as_mut(), a.as_ref());
        (0..n).for_each(|i| l[(i, i)] = T::of(l[(i, i)].widen().re));
        let outcome =
            cholesky_in_place(l.as_mut(), Default::default(), Par::Seq, stack, Default::default());
        for j in 0..n {
            let column = column_mut(l.as_mut(), j);
            column[..j].fill(T::zeroed());
            column[j] = T::of(column[j].widen().re);
        }
        copy(a, l.as_ref());
        return outcome.is_ok();
    }
    let half = (n / 2).next_multiple_of(SQUARE);
    let (mut top, _, mut below, mut bottom) = a.as_mut().split_at_mut(half, half);
    if !halve_cholesky(top.as_mut(), stack, threads) {
        return false;
    }
    Triangle::new(top.as_ref(), true).conjugate().solve(below.as_mut().transpose_mut(), threads);
    subtract_gram(bottom.as_mut(), below.as_ref(), threads);
    halve_cholesky(bottom, stack, threads)
}

/// `c -= a aᴴ`, in the squares on the diagonal and below them.
fn subtract_gram<T: Number>(c: MatMut<T>, a: MatRef<T>, threads: Threads) {
    if c.nrows() <= SQUARE {
        return threads.subtract(c, Factor::plain(a), Factor::adjoint(a));
    }
    let half = (c.nrows() / 2).next_multiple_of(SQUARE);
    let ((top, _, below, bottom), (head, tail)) =
        (c.split_at_mut(half, half), a.split_at_row(half));
    subtract_gram(top, head, threads);
    threads.subtract(below, Factor::plain(tail), Factor::adjoint(head));
    subtract_gram(bottom, tail, threads);
}

/// Numbers the rows in the last of so many columns.
pub(super) fn number_rows<T: Number>(lu: &mut [T], columns: usize) {
    for (i, row) in lu.chunks_mut(columns).enumerate() {
        row[columns - 1] = T::of(i as f64);
    }
}

/// faer's LU gives NaN for a singular matrix, which has factors like any other.
pub(super) fn lu<T: Number>(
    a: MatRef<T>,
    result: &mut [T],
    room: &mut Room,
    threads: Threads,
) -> Result<(), OutOfMemory> {
    let (m, n) = a.shape();
    number_rows(result, n + 1);
    let mut lu = MatMut::from_row_major_slice_mut(result, m, n + 1);
    copy(lu.as_mut().subcols_mut(0, n), a);
    halve_lu(lu.as_mut(), 0..m.min(n), room.stack(needs::<T>(m, PANEL))?, threads);
    if n > m {
        eliminate(lu, 0..m, n, threads);
    }
    Ok(())
}

/// Factors some columns from the diagonal down, and swaps whole rows to match.
fn halve_lu<T: Number>(
    mut a: MatMut<T>,
    columns: Range<usize>,
    stack: &mut MemStack,
    threads: Threads,
) {
    let Range { start, end } = columns;
    if columns.len() > PANEL {
        let middle = start + (columns.len() / 2).next_multiple_of(PANEL);
        halve_lu(a.as_mut(), start..middle, stack, threads);
        eliminate(a.as_mut(), start..middle, end, threads);
        return halve_lu(a, middle..end, stack, threads);
    }
    let mut a = a.get_mut(start.., ..);
    scratch!(panel, stack = a.nrows(), columns.len());
    copy(panel.as_mut(), a.as_ref().get(.., start..end));
    for k in 0..columns.len() {
        let pivot = factor_column(panel.as_mut(), k);
        if pivot != k {
            let (head, tail) = a.as_mut().transpose_mut().split_at_col_mut(pivot);
            column_mut(head, k).swap_with_slice(column_mut(tail, 0));
        }
    }
    copy(a.get_mut(.., start..end), panel.as_ref());
}

/// Eliminates below the diagonal in column `k` of a panel, and returns the row of its pivot.
fn factor_column<T: Number>(mut panel: MatMut<T>, k: usize) -> usize {
    let (mut pivot, mut largest) = (k, T::Part::of(0.0));
    for (i, x) in column(panel.as_ref(), k).iter().enumerate().skip(k) {
        if abs1(x) > largest {
            (pivot, largest) = (i, abs1(x));
        }
    }
    if pivot != k {
        (0..panel.ncols()).for_each(|j| column_mut(panel.as_mut(), j).swap(k, pivot));
    }
    let (done, mut rest) = panel.split_at_col_mut(k + 1);
    let (head, factors) = column_mut(done, k).split_at_mut(k + 1);
    // Below a pivot of zero there are only zeros.
    if head[k] != T::zeroed() {
        divide(factors, head[k]);
    }
    for j in 0..rest.ncols() {
        let (head, tail) = column_mut(rest.as_mut(), j).split_at_mut(k + 1);
        subtract_multiple(tail, factors, head[k]);
    }
    pivot
}

/// Applies the eliminations of the columns that are `done` to those after them, up to `end`.
fn eliminate<T: Number>(a: MatMut<T>, done: Range<usize>, end: usize, threads: Threads) {
    let a = a.get_mut(done.start.., done.start..end);
    let (l, mut u, below, rest) = a.split_at_mut(done.len(), done.len());
    Triangle::new(l.as_ref(), true).unit().solve(u.as_mut(), threads);
    threads.subtract(rest, Factor::plain(below.as_ref()), Factor::plain(u.as_ref()));
}

/// Solves with the result of [`lu`]. Returns whether the matrix is regular.
pub(super) fn solve<T: Number>(
    lu: MatRef<T>,
    b: MatRef<T>,
    mut x: MatMut<T>,
    is_adjoint: bool,
    room: &mut Room,
    threads: Threads,
) -> Result<bool, OutOfMemory> {
    let n = lu.nrows();
    let number = |i: usize| (lu[(i, n)].widen().re as usize).min(n - 1);
    let square = lu.subcols(0, n);
    let (l, u) = (Triangle::new(square, true).unit(), Triangle::new(square, false));
    if is_adjoint {
        let stack = room.stack(needs::<T>(b.ncols(), n))?;
        scratch!(rows, stack = b.ncols(), n);
        let mut y = rows.as_mut().transpose_mut();
        copy(y.as_mut(), b);
        u.adjoint().solve(y.as_mut(), threads);
        l.adjoint().solve(y.as_mut(), threads);
        (0..n).for_each(|i| x.as_mut().row_mut(number(i)).copy_from(y.as_ref().row(i)));
    } else {
        (0..n).for_each(|i| x.as_mut().row_mut(i).copy_from(b.row(number(i))));
        l.solve(x.as_mut(), threads);
        u.solve(x, threads);
    }
    Ok(is_regular(square))
}
