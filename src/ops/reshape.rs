//! Ops that regroup or reorder axes.

use jounce_ir::{Axes, DType, Dim, Op, Result, Shape};

use super::axes::{Integer, ToAxes, axis_of, new_axis_of};
use super::broadcast::{differ, is_one};
use super::join::stack;
use super::refusal;
use super::sizes::ToShape;
use crate::array::{Array, named};

impl Array {
    /// The same elements, in row-major order, in another shape. One length may be -1, for what
    /// remains.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(arange(6).reshape([2, -1]).to_string(), "[[0 1 2]\n [3 4 5]]");
    /// ```
    #[track_caller]
    pub fn reshape(&self, shape: impl ToShape) -> Self {
        named("reshape", || self.with_shape(complete(shape.to_shape(), &self.ty()?.shape)?))
    }

    /// The same elements, in row-major order, in the shape of another array.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(arange(6).reshape_like(&zeros([3, 2])).shape(), [3, 2]);
    /// ```
    #[track_caller]
    pub fn reshape_like(&self, model: &Self) -> Self {
        named("reshape_like", || Ok(self.reshape(&model.ty()?.shape)))
    }

    /// The elements along one axis, in row-major order.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 2], [3, 4]]).flatten().to_string(), "[1 2 3 4]");
    /// ```
    #[track_caller]
    pub fn flatten(&self) -> Self {
        named("flatten", || self.with_shape(self.ty()?.shape.elements().to_shape()))
    }

    /// Removes axes of length 1: the given ones, or with `..` all that there are.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(ones([1, 2, 1]).squeeze(..).shape(), [2]);
    /// assert_eq!(ones([1, 2, 1]).squeeze(-1).shape(), [1, 2]);
    /// ```
    #[track_caller]
    pub fn squeeze(&self, axes: impl ToAxes) -> Self {
        named("squeeze", || {
            let shape = &self.ty()?.shape;
            let along = axes.along(shape)?;
            let units: Axes = along.axes.iter().filter(|&axis| is_one(&shape[axis])).collect();
            ensure!(
                along.unspecified || units == along.axes,
                "the axes {:?} of {shape} do not all have length 1",
                along.axes
            );
            self.with_shape(shape.without(units))
        })
    }

    /// Inserts an axis of length 1, which is axis `axis` of the result.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(ones([2, 3]).expand_dims(-1).shape(), [2, 3, 1]);
    /// ```
    #[track_caller]
    pub fn expand_dims(&self, axis: impl Integer) -> Self {
        named("expand_dims", || {
            let shape = &self.ty()?.shape;
            let (before, after) = shape.split_at(new_axis_of(axis, shape)?);
            self.with_shape(before.iter().chain([&Dim::int(1)]).chain(after).cloned().collect())
        })
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of the array.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(ones([2, 3, 4]).transpose([-1, 0, 1]).shape(), [4, 2, 3]);
    /// ```
    #[track_caller]
    pub fn transpose<T: Integer>(&self, order: impl AsRef<[T]>) -> Self {
        named("transpose", || {
            let shape = &self.ty()?.shape;
            let order = order.as_ref().iter().map(|&axis| axis_of(axis, shape));
            self.permuted(&order.collect::<Result<Vec<_>>>()?)
        })
    }

    /// Reverses the order of the axes, like NumPy's `.T`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 2], [3, 4]]).t().to_string(), "[[1 3]\n [2 4]]");
    /// ```
    #[track_caller]
    pub fn t(&self) -> Self {
        named("t", || self.permuted(&(0..self.ty()?.rank()).rev().collect::<Vec<_>>()))
    }

    /// Exchanges two axes.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(ones([2, 3, 4]).swapaxes(-1, -2).shape(), [2, 4, 3]);
    /// ```
    #[track_caller]
    pub fn swapaxes(&self, a: impl Integer, b: impl Integer) -> Self {
        named("swapaxes", || {
            let shape = &self.ty()?.shape;
            let mut order: Vec<_> = (0..shape.rank()).collect();
            order.swap(axis_of(a, shape)?, axis_of(b, shape)?);
            self.permuted(&order)
        })
    }

    /// Moves one axis to another place. The others keep their order.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(ones([2, 3, 4]).moveaxis(0, -1).shape(), [3, 4, 2]);
    /// ```
    #[track_caller]
    pub fn moveaxis(&self, source: impl Integer, destination: impl Integer) -> Self {
        named("moveaxis", || {
            let shape = &self.ty()?.shape;
            let mut order: Vec<_> = (0..shape.rank()).collect();
            let moved = order.remove(axis_of(source, shape)?);
            order.insert(axis_of(destination, shape)?, moved);
            self.permuted(&order)
        })
    }

    /// The length of each axis, as an `i64` vector. It works on named dimensions too.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(ones([2, 3]).shape_array().to_string(), "[2 3]");
    /// ```
    #[track_caller]
    pub fn shape_array(&self) -> Self {
        named("shape_array", || {
            let shape = &self.ty()?.shape;
            Ok(if shape.is_empty() { Self::zeros(0, DType::I64) } else { stack(shape.iter(), 0) })
        })
    }

    /// The number of elements, as an `i64` vector of length 1.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(ones([2, 3]).size_array().to_string(), "[6]");
    /// ```
    #[track_caller]
    pub fn size_array(&self) -> Self {
        named("size_array", || Ok(Self::full(1, self.ty()?.shape.elements(), DType::I64)))
    }

    /// The array and the one axis that an argument names, or for `..` the flattened array and 0.
    pub(super) fn lined_up(&self, axis: &dyn ToAxes) -> Result<(Self, usize)> {
        let along = axis.along(&self.ty()?.shape)?;
        match along.axes.iter().next() {
            _ if along.unspecified => Ok((self.flatten(), 0)),
            Some(axis) if along.axes.len() == 1 => Ok((self.clone(), axis)),
            _ => Err(refusal(format!("takes one axis or `..`, not {:?}", along.axes))),
        }
    }

    /// Reshapes, with no node where nothing changes.
    pub(crate) fn with_shape(&self, shape: Shape) -> Result<Self> {
        let unchanged = self.ty()?.shape == shape;
        Ok(if unchanged { self.clone() } else { Self::apply(Op::Reshape(shape), &[self]) })
    }

    /// Permutes, with no node where nothing changes.
    pub(crate) fn permuted(&self, order: &[usize]) -> Result<Self> {
        let unchanged = order.iter().copied().eq(0..self.ty()?.rank());
        Ok(if unchanged { self.clone() } else { Self::apply(Op::Permute(order.into()), &[self]) })
    }
}

/// Fills in the length given as -1, and checks that `wanted` holds as many elements as `source`.
pub(super) fn complete(wanted: Shape, source: &Shape) -> Result<Shape> {
    let elements = source.elements();
    let mut shape = wanted.clone();
    if let Some(open) = wanted.iter().position(|dim| dim.as_int() == Some(-1)) {
        let rest = wanted.with_dim(open, &Dim::int(1));
        ensure!(
            rest.iter().all(|dim| dim.as_int().is_none_or(|size| size > 0)),
            "cannot reshape {source} to {wanted}: beside a -1, every length must be positive"
        );
        shape = wanted.with_dim(open, &elements.floor_div(&rest.elements()));
    }
    shape.check_limits().map_err(refusal)?;
    ensure!(
        !differ(&elements, &shape.elements()),
        "cannot reshape {source} to {wanted}: {elements} elements do not fill that shape exactly"
    );
    Ok(shape)
}
