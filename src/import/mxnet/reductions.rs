//! Reductions and products.

use super::call::axis_of;
use super::shapes::at_least_1d;
use super::{Call, Single, Table};
use crate::Dim;
use crate::prelude::*;

pub(super) const OPS: Table<Single> = &[
    ("sum sum_axis", |c| reduce(c, |x, axes| x.sum(axes))),
    ("mean", |c| reduce(c, |x, axes| x.mean(axes))),
    ("prod", |c| reduce(c, |x, axes| x.prod(axes))),
    ("nansum", |c| reduce(c, |x, axes| x.nansum(axes))),
    ("nanprod", |c| reduce(c, |x, axes| x.nanprod(axes))),
    ("max max_axis", |c| reduce(c, |x, axes| x.max(axes))),
    ("min min_axis", |c| reduce(c, |x, axes| x.min(axes))),
    ("_square_sum", |c| reduce(c, |x, axes| x.square_sum(axes))),
    ("norm", |c| match c.choice("ord", &["2", "1"])? {
        "2" => reduce(c, |x, axes| x.norm(axes)),
        _ => reduce(c, |x, axes| x.abs().sum(axes)),
    }),
    ("argmax", |c| reduce(c, |x, axes| x.argmax(axes))),
    ("argmin", |c| reduce(c, |x, axes| x.argmin(axes))),
    ("dot", dot),
    ("batch_dot", |c| {
        let turned = |x: Array, turns| if turns { x.swapaxes(-1, -2) } else { x };
        let a = turned(c.input(0)?, c.flag("transpose_a")?);
        Ok(a.matmul(turned(c.input(1)?, c.flag("transpose_b")?)))
    }),
];

/// The result has the dtype of the input, even if it holds positions.
fn reduce(c: &mut Call, function: fn(&Array, &[usize]) -> Array) -> Result<Array> {
    let x = c.input(0)?;
    let listed = c.list("axis")?.into_iter().map(|axis| axis_of(axis, &x));
    let (listed, excludes) = (listed.collect::<Result<Vec<_>>>()?, c.flag("exclude")?);
    let is_reduced = |axis: &usize| listed.is_empty() || listed.contains(axis) != excludes;
    let axes: Vec<_> = (0..x.ndim()).filter(is_reduced).collect();
    let y = function(&x, &axes).astype(x.dtype());
    if !c.flag("keepdims")? {
        return Ok(at_least_1d(y));
    }
    Ok(y.reshape(axes.iter().fold(x.dims().clone(), |dims, &i| dims.with_dim(i, &Dim::int(1)))))
}

/// Sums over the last axis of one array and the first of another. A transpose takes the other end.
fn dot(c: &mut Call) -> Result<Array> {
    let (a, b) = (c.input(0)?, c.input(1)?);
    let a = if c.flag("transpose_a")? { a.moveaxis(0, -1) } else { a };
    let b = if c.flag("transpose_b")? { b.moveaxis(-1, 0) } else { b };
    let are_matrices = a.try_ndim()? == 2 && b.try_ndim()? == 2;
    let y = if are_matrices { a.matmul(b) } else { at_least_1d(a.tensordot(b, 1)) };
    Ok(c.get("forward_stype")?.into_iter().fold(y, |y, storage| y.to_storage(storage)))
}
