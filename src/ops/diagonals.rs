//! Diagonals and triangles of matrices. An offset of 0 is the main diagonal, a positive one lies
//! above it and a negative one below.

use jounce_ir::{Axes, DType, Dim, Kind, Op, Result, Shape};

use super::axes::{Integer, axis_of};
use super::compare::select;
use super::promote::default_of;
use super::ranges::iota;
use super::refusal;
use super::sizes::ToDim;
use crate::array::{Array, named};

/// The `f32` identity matrix. [`Array::eye`] takes a width, an offset and a dtype.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(eye(2).to_string(), "[[1. 0.]\n [0. 1.]]");
/// ```
#[track_caller]
pub fn eye(size: impl ToDim) -> Array {
    Array::eye(&size, &size, 0, default_of(Kind::Float))
}

impl Array {
    /// A matrix with ones on the diagonal `offset` places above the main one, and zeros elsewhere.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(Array::eye(2, 3, 1, DType::I32).to_string(), "[[0 1 0]\n [0 0 1]]");
    /// ```
    #[track_caller]
    pub fn eye(rows: impl ToDim, columns: impl ToDim, offset: impl Integer, dtype: DType) -> Self {
        named("eye", || {
            Ok(offsets(&rows.to_dim(), &columns.to_dim()).eq(offset.to_i64()).astype(dtype))
        })
    }

    /// The matrices in the last two axes, with zeros above a diagonal. A vector stands for the
    /// square matrix that has it in every row.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 2], [3, 4]]).tril(0).to_string(), "[[1 0]\n [3 4]]");
    /// ```
    #[track_caller]
    pub fn tril(&self, offset: impl Integer) -> Self {
        named("tril", || Ok(self.masked(&self.own_offsets()?.le(offset.to_i64()))))
    }

    /// The matrices with zeros below a diagonal. See [`tril`](Self::tril).
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 2], [3, 4]]).triu(1).to_string(), "[[0 2]\n [0 0]]");
    /// ```
    #[track_caller]
    pub fn triu(&self, offset: impl Integer) -> Self {
        named("triu", || Ok(self.masked(&self.own_offsets()?.ge(offset.to_i64()))))
    }

    /// A diagonal of a matrix, or the square matrix that has a vector on that diagonal.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 2]).diag(0).to_string(), "[[1 0]\n [0 2]]");
    /// assert_eq!(array([[1, 2], [3, 4]]).diag(-1).to_string(), "[3]");
    /// ```
    #[track_caller]
    pub fn diag(&self, offset: impl Integer) -> Self {
        named("diag", || {
            let (shape, offset) = (&self.ty()?.shape, offset.to_i64());
            ensure!(matches!(shape.rank(), 1 | 2), "takes a vector or a matrix, not {shape}");
            if shape.rank() == 2 {
                return self.diagonal_of(offset, 0, 1);
            }
            let by_column = self.pad([(offset.max(0), offset.saturating_neg().max(0))], 0);
            Ok(by_column.masked(&by_column.own_offsets()?.eq(offset)))
        })
    }

    /// A diagonal of the matrices whose rows and columns are counted by two axes. The result lacks
    /// both, and has the diagonal as its last axis.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(arange(6).reshape([2, 3]).diagonal(1, 0, 1).to_string(), "[1 5]");
    /// ```
    #[track_caller]
    pub fn diagonal(&self, offset: impl Integer, axis1: impl Integer, axis2: impl Integer) -> Self {
        named("diagonal", || {
            let shape = &self.ty()?.shape;
            self.diagonal_of(offset.to_i64(), axis_of(axis1, shape)?, axis_of(axis2, shape)?)
        })
    }

    /// The sum of a [`diagonal`](Self::diagonal).
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 2], [3, 4]]).trace(0, 0, 1).to_string(), "5");
    /// ```
    #[track_caller]
    pub fn trace(&self, offset: impl Integer, axis1: impl Integer, axis2: impl Integer) -> Self {
        named("trace", || Ok(self.diagonal(offset, axis1, axis2).sum(-1)))
    }

    /// In a flattened matrix, a diagonal is a slice whose step is one more than a row.
    fn diagonal_of(&self, offset: i64, axis1: usize, axis2: usize) -> Result<Self> {
        let shape = &self.ty()?.shape;
        ensure!(axis1 != axis2, "a diagonal needs two axes of {shape}, not axis {axis1} twice");
        let others = (!Axes::from_iter([axis1, axis2])).below(shape.rank());
        if let Some((Op::Permute(order), base)) = self.as_transposed() {
            // Flattening a transposed view would copy it.
            let kept: Axes = others.iter().map(|axis| order[axis]).collect();
            let place = |axis: usize| kept.below(order[axis]).len();
            let rest: Vec<_> = others.iter().map(place).chain([kept.len()]).collect();
            return base.diagonal_of(offset, order[axis1], order[axis2])?.permuted(&rest);
        }
        if axis1 > axis2 {
            // Axes that stay in order can be flattened without a copy.
            return self.diagonal_of(offset.saturating_neg(), axis2, axis1);
        }
        let (rows, columns, zero) = (&shape[axis1], &shape[axis2], Dim::int(0));
        let (top, left) = (Dim::int(offset.saturating_neg().max(0)), Dim::int(offset.max(0)));
        let len = (rows - &top).minimum(&(columns - &left)).maximum(&zero);
        let start = if len == zero { zero } else { &(&top * columns) + &left };
        let step = columns + &Dim::int(1);

        let order: Vec<_> = others.iter().chain([axis1, axis2]).collect();
        let flat: Shape = others.iter().map(|i| shape[i].clone()).chain([rows * columns]).collect();
        let flat = self.permuted(&order)?.with_shape(flat)?;
        Ok(match step.as_int() {
            Some(step) => flat.entries(others.len(), &start, &len, step),
            None => flat.take(iota(len) * step + start, -1),
        })
    }

    fn own_offsets(&self) -> Result<Self> {
        match &self.ty()?.shape[..] {
            [] => Err(refusal("a scalar has no diagonal")),
            [len] => Ok(offsets(len, len)),
            [.., rows, columns] => Ok(offsets(rows, columns)),
        }
    }

    fn masked(&self, kept: &Self) -> Self {
        select(kept, self, Self::filled(&self.0.ty, 0.0))
    }
}

/// For each element of a matrix, the offset of the diagonal that it lies on.
fn offsets(rows: &Dim, columns: &Dim) -> Array {
    iota(columns.clone()) - iota(rows.clone()).expand_dims(1)
}
