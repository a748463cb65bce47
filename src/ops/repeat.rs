//! Ops that repeat elements. Each is a broadcast between reshapes.

use jounce_ir::{Axes, Dim, Result, Shape};

use super::axes::ToAxes;
use super::broadcast::{is_one, with_rank};
use super::operand::{Operand, as_array};
use super::refusal;
use super::sizes::{ToDim, ToShape};
use crate::array::{Array, named};

/// The order of the axes of a [`meshgrid`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    /// As in a plot, and NumPy's default: the first coordinate varies along axis 1, and the second
    /// along axis 0.
    Xy,
    /// As in a matrix: coordinate `i` varies along axis `i`.
    Ij,
}

/// The coordinates of every point of a grid, given those along each of its axes.
///
/// ```
/// # use jounce::prelude::*;
/// let [x, y] = meshgrid([array([1, 2, 3]), array([4, 5])], Indexing::Xy);
/// assert_eq!(x.to_string(), "[[1 2 3]\n [1 2 3]]");
/// assert_eq!(y.to_string(), "[[4 4 4]\n [5 5 5]]");
/// ```
#[track_caller]
pub fn meshgrid<const N: usize>(coordinates: [impl Operand; N], indexing: Indexing) -> [Array; N] {
    // The mapping is its own inverse, so it also gives the coordinate for an axis.
    let axis_for = |i| if indexing == Indexing::Xy && N > 1 && i < 2 { 1 - i } else { i };
    let line = |i: usize| as_array(coordinates[i].arg()).map(|points| points.flatten());
    let mut grids = Vec::new();
    // A closure would hide the caller's line from `named`.
    for i in 0..N {
        grids.push(named("meshgrid", || {
            let len = |axis| Ok(line(axis_for(axis))?.ty()?.shape.elements());
            let shape = (0..N).map(len).collect::<Result<Shape>>()?;
            shape.check_limits().map_err(refusal)?;
            Ok(line(i)?.repeat_along((!Axes::one(axis_for(i))).below(N), &shape))
        }));
    }
    std::array::from_fn(|i| grids[i].clone())
}

impl Array {
    /// Repeats the whole array, a number of times along each axis. The counts line up with the
    /// last axes, and any extra ones add leading axes.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 2]).tile([2, 2]).to_string(), "[[1 2 1 2]\n [1 2 1 2]]");
    /// ```
    #[track_caller]
    pub fn tile(&self, counts: impl ToShape) -> Self {
        named("tile", || {
            let (shape, counts) = (&self.ty()?.shape, counts.to_shape());
            counts.iter().try_for_each(check_count)?;
            let rank = shape.rank().max(counts.rank());
            let (mut spread, mut new, mut tiled) = (Vec::new(), Vec::new(), Vec::new());
            for (count, len) in with_rank(&counts, rank).zip(with_rank(shape, rank)) {
                tiled.push(&count * &len);
                if !is_one(&count) {
                    new.push(spread.len());
                    spread.push(count);
                }
                spread.push(len);
            }
            self.spread(&spread.to_shape(), &new)?.with_shape(tiled.to_shape())
        })
    }

    /// Repeats each entry of one axis, or with `..` each element of the flattened array.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 2], [3, 4]]).repeat(2, 1).to_string(), "[[1 1 2 2]\n [3 3 4 4]]");
    /// ```
    #[track_caller]
    pub fn repeat(&self, count: impl ToDim, axis: impl ToAxes) -> Self {
        named("repeat", || {
            let (x, axis) = self.lined_up(&axis)?;
            let (shape, count) = (&x.ty()?.shape, count.to_dim());
            check_count(&count)?;
            let (before, after) = shape.split_at(axis + 1);
            let spread = before.iter().chain([&count]).chain(after).cloned().collect();
            x.spread(&spread, &[axis + 1])?
                .with_shape(shape.with_dim(axis, &(&shape[axis] * &count)))
        })
    }

    /// Fills `shape` by repeating the array along the `new` axes.
    fn spread(&self, shape: &Shape, new: &[usize]) -> Result<Self> {
        shape.check_limits().map_err(refusal)?;
        let new = new.iter().copied().collect();
        Ok(self.with_shape(shape.without(new))?.repeat_along(new, shape))
    }
}

fn check_count(count: &Dim) -> Result<()> {
    ensure!(!count.as_int().is_some_and(i64::is_negative), "cannot repeat {count} times");
    Ok(())
}
