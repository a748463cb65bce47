//! Reading and writing at positions that are data. A negative index counts from the end, and one
//! out of range is an error that comes out of the read.

use jounce_ir::{Axes, DType, Kind, Op, Result, ScatterMode, Shape};

use super::axes::{Integer, axis_of};
use super::broadcast::differ;
use super::operand::{Arg, Operand};
use super::promote::promote;
use crate::array::{Array, named};

impl Array {
    /// Looks up whole entries along an axis, which the axes of `indices` replace, like NumPy's
    /// `take`. A negative index counts from the end, and one out of range is an error.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([[1, 2], [3, 4], [5, 6]]);
    /// assert_eq!(x.take(array([-1, 0]), 0).to_string(), "[[5 6]\n [1 2]]");
    /// ```
    #[track_caller]
    pub fn take(&self, indices: impl Operand, axis: impl Integer) -> Self {
        named("take", || {
            let batch = axis_of(axis, &self.ty()?.shape)?;
            let indices = self.for_each_batch(&as_indices(indices.arg())?, batch)?;
            Ok(Self::apply(Op::Gather { batch }, &[self, &indices]))
        })
    }

    /// Looks up single elements along an axis, like PyTorch's `gather`: on axis 1,
    /// `result[i][j] = self[i][indices[i][j]]`. On every other axis `indices` is as long as the
    /// array.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([[1, 2, 3], [4, 5, 6]]);
    /// assert_eq!(x.gather(1, array([[2], [0]])).to_string(), "[[3]\n [4]]");
    /// ```
    #[track_caller]
    pub fn gather(&self, axis: impl Integer, indices: impl Operand) -> Self {
        named("gather", || {
            let indices = as_indices(indices.arg())?;
            let (axis, batch) = self.lookup_axes(axis, &indices)?;
            let [x, indices] = [self, &indices].map(|x| x.swapaxes(axis, batch));
            Ok(Self::apply(Op::Gather { batch }, &[&x, &indices]).swapaxes(axis, batch))
        })
    }

    /// Picks one element from each line along an axis, like MXNet's `pick`. `indices` has the
    /// array's shape without that axis, and so has the result.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 2, 3], [4, 5, 6]]).pick(array([2, 0]), 1).to_string(), "[3 4]");
    /// ```
    #[track_caller]
    pub fn pick(&self, indices: impl Operand, axis: impl Integer) -> Self {
        named("pick", || {
            let shape = &self.ty()?.shape;
            let lines = shape.without(Axes::one(axis_of(axis, shape)?));
            let indices = as_indices(indices.arg())?.broadcast_to(&lines);
            self.gather(axis, indices.expand_dims(axis)).with_shape(lines)
        })
    }

    /// The array with `updates` written where [`gather`](Self::gather) would read. They are
    /// broadcast to the shape of `indices`, and of several for one place the last wins.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(zeros([3]).scatter(0, array([2, 0]), array([5, 7])).to_string(), "[7. 0. 5.]");
    /// ```
    #[track_caller]
    pub fn scatter(
        &self,
        axis: impl Integer,
        indices: impl Operand,
        updates: impl Operand,
    ) -> Self {
        named("scatter", || self.scattered(ScatterMode::Set, axis, indices.arg(), updates.arg()))
    }

    /// Like [`scatter`](Self::scatter), but every update is added.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(zeros([3]).scatter_add(0, array([2, 2, 0]), 1).to_string(), "[1. 0. 2.]");
    /// ```
    #[track_caller]
    pub fn scatter_add(
        &self,
        axis: impl Integer,
        indices: impl Operand,
        updates: impl Operand,
    ) -> Self {
        named("scatter_add", || {
            let (mode, indices) = (ScatterMode::Add, indices.arg());
            if self.ty()?.dtype != DType::Bool {
                return self.scattered(mode, axis, indices, updates.arg());
            }
            let truths = updates.arg().cast(DType::Bool)?;
            let counts = self.astype(DType::I64).scattered(mode, axis, indices, truths.arg())?;
            Ok(counts.astype(DType::Bool))
        })
    }

    /// Repeats indices for each entry of the array's first `batch` axes.
    pub(super) fn for_each_batch(&self, indices: &Self, batch: usize) -> Result<Self> {
        let dims = self.ty()?.shape[..batch].iter().chain(indices.ty()?.shape.iter());
        Ok(indices.broadcast_to(dims.cloned().collect::<Shape>()))
    }

    fn scattered(
        &self,
        mode: ScatterMode,
        axis: impl Integer,
        indices: Arg,
        updates: Arg,
    ) -> Result<Self> {
        let indices = as_indices(indices)?;
        let (axis, batch) = self.lookup_axes(axis, &indices)?;
        let updates = updates.conform(self.ty()?.dtype, &indices.ty()?.shape)?;
        let operands = [self, &indices, &updates].map(|x| x.swapaxes(axis, batch));
        Ok(Self::apply(Op::Scatter { batch, mode }, &operands.each_ref()).swapaxes(axis, batch))
    }

    /// The axis to look along, and the last one. The primitives need the first in the place of the
    /// second, with all the others before it as batch axes.
    fn lookup_axes(&self, axis: impl Integer, indices: &Self) -> Result<(usize, usize)> {
        let (shape, picks) = (&self.ty()?.shape, &indices.ty()?.shape);
        let axis = axis_of(axis, shape)?;
        let agrees = |other: usize| other == axis || !differ(&shape[other], &picks[other]);
        ensure!(
            picks.rank() == shape.rank() && (0..shape.rank()).all(agrees),
            "the indices {picks} must match the array {shape} on every axis but {axis}"
        );
        Ok((axis, shape.rank() - 1))
    }
}

pub(crate) fn as_indices(indices: Arg) -> Result<Array> {
    let dtype = promote([indices])?;
    ensure!(dtype.kind() == Kind::Int, "the indices are {dtype}, not integers");
    if let (Arg::Array(indices), DType::U64) = (indices, dtype) {
        // One that wrapped would count from the end, and not be out of range.
        return Ok(indices.minimum(i64::MAX).astype(DType::I64));
    }
    Ok(indices.cast(DType::I64)?.into_owned())
}
