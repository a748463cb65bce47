//! Reductions. Each takes its axes as a [`ToAxes`].

use jounce_ir::{Axes, DType, Dim, Op, Reduction, Result, Scalar};

use super::axes::ToAxes;
use super::compare::select;
use super::operand::Arg;
use super::promote::accumulator;
use super::ranges::positions;
use crate::array::{Array, named};

impl Array {
    /// The sum. Integers and truth values add up as `i64`, unsigned ones as `u64`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 2], [3, 4]]).sum(0).to_string(), "[4 6]");
    /// ```
    #[track_caller]
    pub fn sum(&self, axes: impl ToAxes) -> Self {
        self.reduction("sum", &axes, |axes| Ok(self.widened()?.fold(Reduction::Sum, axes)))
    }

    /// The product. Integers and truth values multiply as `i64`, unsigned ones as `u64`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 2], [3, 4]]).prod(..).to_string(), "24");
    /// ```
    #[track_caller]
    pub fn prod(&self, axes: impl ToAxes) -> Self {
        self.reduction("prod", &axes, |axes| Ok(self.widened()?.fold(Reduction::Prod, axes)))
    }

    /// The sum of the elements that are not NaN.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, f64::NAN, 2.0]).nansum(..).to_string(), "3.0");
    /// ```
    #[track_caller]
    pub fn nansum(&self, axes: impl ToAxes) -> Self {
        named("nansum", || Ok(select(self.isnan(), 0, self).sum(axes)))
    }

    /// The product of the elements that are not NaN.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([3.0, f64::NAN, 2.0]).nanprod(..).to_string(), "6.0");
    /// ```
    #[track_caller]
    pub fn nanprod(&self, axes: impl ToAxes) -> Self {
        named("nanprod", || Ok(select(self.isnan(), 1, self).prod(axes)))
    }

    /// The greatest element, or NaN if there is one. Ties share the gradient equally. Of no
    /// elements it is an error.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 5], [3, 4]]).max(-1).to_string(), "[5 4]");
    /// ```
    #[track_caller]
    pub fn max(&self, axes: impl ToAxes) -> Self {
        self.reduction("max", &axes, |axes| self.extreme(Reduction::Max, axes))
    }

    /// The least element. See [`max`](Self::max).
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 5], [3, 4]]).min(-1).to_string(), "[1 3]");
    /// ```
    #[track_caller]
    pub fn min(&self, axes: impl ToAxes) -> Self {
        self.reduction("min", &axes, |axes| self.extreme(Reduction::Min, axes))
    }

    /// The `i64` position of the first greatest element, or of the first NaN. Over several axes
    /// it counts through them in row-major order.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 5, 5], [7, 4, 0]]).argmax(-1).to_string(), "[1 0]");
    /// ```
    #[track_caller]
    pub fn argmax(&self, axes: impl ToAxes) -> Self {
        self.reduction("argmax", &axes, |axes| self.position_of(Reduction::Max, axes))
    }

    /// The position of the first least element. See [`argmax`](Self::argmax).
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 5, 5], [7, 4, 0]]).argmin(..).to_string(), "5");
    /// ```
    #[track_caller]
    pub fn argmin(&self, axes: impl ToAxes) -> Self {
        self.reduction("argmin", &axes, |axes| self.position_of(Reduction::Min, axes))
    }

    /// Whether no element is zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 0], [3, 4]]).all(1).to_string(), "[False  True]");
    /// ```
    #[track_caller]
    pub fn all(&self, axes: impl ToAxes) -> Self {
        self.reduction("all", &axes, |axes| Ok(self.astype(DType::Bool).fold(Reduction::Min, axes)))
    }

    /// Whether some element is not zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[0, 0], [0, 4]]).any(1).to_string(), "[False  True]");
    /// ```
    #[track_caller]
    pub fn any(&self, axes: impl ToAxes) -> Self {
        self.reduction("any", &axes, |axes| Ok(self.astype(DType::Bool).fold(Reduction::Max, axes)))
    }

    /// The body of a reduction: `reduce` gets the checked axes, and returns an array without them.
    #[track_caller]
    pub(crate) fn reduction(
        &self,
        name: &'static str,
        axes: &dyn ToAxes,
        reduce: impl FnOnce(Axes) -> Result<Self>,
    ) -> Self {
        named(name, || {
            let shape = &self.ty()?.shape;
            let along = axes.along(shape)?;
            along.finish(reduce(along.axes)?, shape)
        })
    }

    pub(super) fn fold(&self, reduction: Reduction, axes: Axes) -> Self {
        Self::apply(Op::Reduce(reduction, axes), &[self])
    }

    /// The array in the dtype of its sums and products.
    pub(crate) fn widened(&self) -> Result<Self> {
        Ok(self.astype(accumulator(self.ty()?.dtype)))
    }

    /// The number of elements that a reduction along `axes` combines into each result.
    pub(super) fn count(&self, axes: Axes) -> Result<Dim> {
        Ok(self.ty()?.shape.without(!axes).elements())
    }

    /// For the sake of `any` and `all` the primitive accepts an empty axis of truth values, so
    /// those that may be empty are compared as integers.
    fn extreme(&self, extreme: Reduction, axes: Axes) -> Result<Self> {
        let is_safe = self.count(axes)?.fixed().is_some_and(|count| count > 0);
        if is_safe || self.ty()?.dtype != DType::Bool {
            return Ok(self.fold(extreme, axes));
        }
        Ok(self.astype(DType::I32).fold(extreme, axes).astype(DType::Bool))
    }

    fn position_of(&self, extreme: Reduction, axes: Axes) -> Result<Self> {
        let (x, shape) = (self.detach(), &self.ty()?.shape);
        let found = x.eq(x.fold(extreme, axes).repeat_along(axes, shape)) | x.isnan();
        // Narrow positions fit twice as many to a vector.
        let is_short = self.count(axes)?.fixed().is_some_and(|count| i32::try_from(count).is_ok());
        let dtype = if is_short { DType::I32 } else { DType::I64 };
        let places = select(
            found,
            positions(shape, axes)?.astype(dtype),
            Arg::Scalar(Scalar::highest(dtype)),
        );
        Ok(places.fold(Reduction::Min, axes).astype(DType::I64))
    }
}
