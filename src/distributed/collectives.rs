//! The collectives, as functions of arrays.

use jounce_ir::{Collective, Dim, Exchange, Op, Result, Shape, Storage};
use jounce_kernels::collectively;

use super::size;
use crate::array::{Array, named};
use crate::ops::ensure;
use crate::region::Region;

/// The elementwise sum of every rank's `x`, on every rank. A row-sparse array stays so, and other
/// sparse arrays become dense.
///
/// Like each collective, it does not wait for a read. It runs at once, or in a traced function each
/// time that function does, even if its result is not used. A gradient through it is that of the
/// sum of all ranks' losses.
///
/// ```
/// # use jounce::{distributed, prelude::*};
/// let count = distributed::all_reduce(&array(1.0f32));
/// assert_eq!(count.item::<f32>()?, distributed::size() as f32);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn all_reduce(x: &Array) -> Array {
    collective("all_reduce", || exchange(among_all(Exchange::Sum), x))
}

/// The elementwise maximum of every rank's `x`, or NaN where one has a NaN. Ranks that tie share
/// the gradient.
///
/// ```
/// # use jounce::{distributed, prelude::*};
/// let last = distributed::all_reduce_max(&array(distributed::rank() as i64));
/// assert_eq!(last.item::<i64>()? as usize, distributed::size() - 1);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn all_reduce_max(x: &Array) -> Array {
    collective("all_reduce_max", || exchange(among_all(Exchange::Max), x))
}

/// Like [`all_reduce_max`], for the minimum.
///
/// ```
/// # use jounce::{distributed, prelude::*};
/// let first = distributed::all_reduce_min(&array(distributed::rank() as i64));
/// assert_eq!(first.item::<i64>()?, 0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn all_reduce_min(x: &Array) -> Array {
    collective("all_reduce_min", || exchange(among_all(Exchange::Min), x))
}

/// Every rank's `x`, joined along the first axis in the order of the ranks. All have one shape, and
/// a 0-d array counts as one of length 1.
///
/// ```
/// # use jounce::{distributed, prelude::*};
/// assert_eq!(distributed::all_gather(&ones([2, 3])).shape(), [2 * distributed::size(), 3]);
/// ```
#[track_caller]
pub fn all_gather(x: &Array) -> Array {
    collective("all_gather", || {
        let stacked = exchange(among_all(Exchange::Gather), x)?;
        let [rows, rest @ ..] = &x.ty()?.shape[..] else { return Ok(stacked) };
        let shape: Shape =
            [&(rows * &Dim::from(size()))].into_iter().chain(rest).cloned().collect();
        Ok(Array::apply(Op::Reshape(shape), &[&stacked]))
    })
}

/// This rank's part of the sum of every rank's `x`, which is cut along its first axis into one
/// equal part for each rank.
///
/// ```
/// # use jounce::{distributed, prelude::*};
/// assert_eq!(distributed::reduce_scatter(&ones([2 * distributed::size(), 3])).shape(), [2, 3]);
/// ```
#[track_caller]
pub fn reduce_scatter(x: &Array) -> Array {
    collective("reduce_scatter", || {
        let (shape, ranks) = (&x.ty()?.shape, size());
        let divides = |rows: &Dim| rows.fixed().is_none_or(|rows| rows.is_multiple_of(ranks));
        ensure!(
            shape.first().is_some_and(divides),
            "the shape {shape} has no first axis that divides among {ranks} ranks"
        );
        let parts = [Dim::from(ranks), shape[0].floor_div(&Dim::from(ranks))];
        let parts = parts.iter().chain(&shape[1..]).cloned().collect();
        let parts = Array::apply(Op::Reshape(parts), &[&x.to_storage(Storage::Dense)]);
        exchange(among_all(Exchange::Scatter), &parts)
    })
}

/// The `x` of the rank `root`, on every rank. The others give an array of the same shape and dtype,
/// whose gradient is zero.
///
/// ```
/// # use jounce::{distributed, prelude::*};
/// let root = distributed::broadcast(&array(distributed::rank() as i64), 0);
/// assert_eq!(root.item::<i64>()?, 0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn broadcast(x: &Array, root: usize) -> Array {
    collective("broadcast", || exchange(Collective { root, ..among_all(Exchange::FromRoot) }, x))
}

#[track_caller]
fn collective(name: &'static str, build: impl FnOnce() -> Result<Array>) -> Array {
    named(name, || collectively(build))
}

pub(super) fn among_all(exchange: Exchange) -> Collective {
    Collective { exchange, ranks: size(), root: 0, packing: 0 }
}

/// Runs a collective, or adds it to the function that is being traced.
pub(super) fn exchange(op: Collective, x: &Array) -> Result<Array> {
    let sums_rows = (op.exchange, x.ty()?.storage) == (Exchange::Sum, Storage::RowSparse);
    let x = if sums_rows { x.clone() } else { x.to_storage(Storage::Dense) };
    Ok(Region::of_collective(op, &x)?.call()?.remove(0))
}
