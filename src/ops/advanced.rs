//! NumPy's advanced indexing: the arrays of an index, as one lookup along one merged axis.

use std::ops::Range;

use jounce_ir::{DType, Op, Result, ScatterMode, Shape, inverse_order};

use super::broadcast::merge;
use super::gather::as_indices;
use super::operand::{Arg, Operand};
use super::ranges::iota;
use super::refusal;
use super::window::Window;
use crate::Array;

/// The entries that arrays pick from a window.
pub(super) struct Picks {
    /// An order of the window's axes in which the indexed ones are adjacent.
    order: Vec<usize>,
    /// Where they then stand.
    axes: Range<usize>,
    /// Row-major positions within those axes.
    positions: Array,
}

impl Picks {
    /// `None` if the index has no array.
    pub fn new(window: &Window) -> Result<Option<Self>> {
        let Some((_, first)) = window.arrays.first() else { return Ok(None) };
        let indexed: Vec<_> = window.arrays.iter().flat_map(|(_, axes)| axes.clone()).collect();
        let start = if window.separated { 0 } else { first.start };
        let mut order: Vec<_> = (0..window.shape.rank()).filter(|a| !indexed.contains(a)).collect();
        order.splice(start..start, indexed.iter().copied());
        Ok(Some(Self { order, axes: start..start + indexed.len(), positions: positions(window)? }))
    }

    /// Reads the entries from the window's part of an array.
    pub fn take(&self, part: &Array) -> Result<Array> {
        Ok(merged(&part.transpose(&self.order), &self.axes)?.take(&self.positions, self.axes.start))
    }

    /// The window's part of an array, with the entries updated.
    pub fn update(&self, part: &Array, mode: ScatterMode, value: Arg) -> Result<Array> {
        let updated =
            scatter(&part.transpose(&self.order), &self.axes, &self.positions, mode, value)?;
        Ok(updated.transpose(inverse_order(&self.order)))
    }

    /// Whether the axes stay in their order.
    pub fn is_in_order(&self) -> bool {
        self.order.is_sorted()
    }
}

/// `x` with a value set or added at row-major positions within some adjacent axes.
pub(super) fn scatter(
    x: &Array,
    axes: &Range<usize>,
    positions: &Array,
    mode: ScatterMode,
    value: Arg,
) -> Result<Array> {
    let (ty, batch) = (x.ty()?, axes.start);
    let indices = x.for_each_batch(positions, batch)?;
    let picked = indices.ty()?.shape.iter().chain(&ty.shape[axes.end..]).cloned().collect();
    let updates = assigned_value(value, ty.dtype, &picked)?;
    Array::apply(Op::Scatter { batch, mode }, &[&merged(x, axes)?, &indices, &updates])
        .with_shape(ty.shape.clone())
}

/// A value cast and broadcast for an assignment, in which it may have extra leading axes of
/// length 1.
pub(super) fn assigned_value(value: Arg, dtype: DType, shape: &Shape) -> Result<Array> {
    let mut value = value.cast(dtype)?.into_owned();
    while value.ty()?.rank() > shape.rank() && value.ty()?.shape[0].fixed() == Some(1) {
        value = value.squeeze(0);
    }
    Ok(value.arg().conform(dtype, shape)?.into_owned())
}

/// `x` with some adjacent axes made one.
fn merged(x: &Array, axes: &Range<usize>) -> Result<Array> {
    let mut dims = x.ty()?.shape.to_vec();
    let len = dims.drain(axes.clone()).collect::<Shape>().elements();
    dims.insert(axes.start, len);
    x.with_shape(dims.into_iter().collect())
}

/// The row-major positions, within the indexed axes, that the arrays pick together.
fn positions(window: &Window) -> Result<Array> {
    let mut total: Option<Array> = None;
    for (array, axes) in &window.arrays {
        let covered: Shape = window.shape[axes.clone()].iter().cloned().collect();
        let len = covered.elements();
        let own = if array.ty()?.dtype == DType::Bool {
            array.broadcast_to(covered).true_positions()?
        } else if window.arrays.len() == 1 {
            as_indices(array.arg())?
        } else {
            // Looking an index up checks it against its own axis, and wraps a negative one.
            iota(len.clone()).take(array, 0)
        };
        total = Some(match total {
            None => own,
            Some(total) => {
                let (a, b) = (&total.ty()?.shape, &own.ty()?.shape);
                let clash =
                    || refusal(format!("cannot broadcast the indices {a} and {b} together"));
                merge(a, b).ok_or_else(clash)?;
                &total * len + &own
            }
        });
    }
    Ok(total.expect("there is an array"))
}
