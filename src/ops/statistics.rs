//! Reductions whose result has a fraction. On 16-bit floats they work in `f32` and round once, as
//! a sum or a count overflows `f16` long before the mean does.

use jounce_ir::{Axes, DType, Dim, Kind, Reduction, Result};

use super::axes::{Integer, ToAxes};
use super::compare::select;
use super::operand::Operand;
use super::promote::{inexact, promote};
use crate::array::{Array, named};

impl Array {
    /// The arithmetic mean, which is NaN for no elements.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 2], [3, 4]]).mean(1).to_string(), "[1.5 3.5]");
    /// ```
    #[track_caller]
    pub fn mean(&self, axes: impl ToAxes) -> Self {
        self.reduction("mean", &axes, |axes| self.in_full_precision(|x| x.average(axes)))
    }

    /// The mean squared distance from the mean. As in NumPy, the divisor is the number of elements.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, 2.0, 3.0, 4.0]).var(..).to_string(), "1.25");
    /// ```
    #[track_caller]
    pub fn var(&self, axes: impl ToAxes) -> Self {
        named("var", || Ok(self.var_ddof(axes, 0)))
    }

    /// [`var`](Self::var) with a divisor that is less by `ddof`, but not below zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, 3.0]).var_ddof(.., 1).to_string(), "2.0");
    /// ```
    #[track_caller]
    pub fn var_ddof(&self, axes: impl ToAxes, ddof: impl Integer) -> Self {
        self.reduction("var_ddof", &axes, |axes| {
            self.in_full_precision(|x| x.variance(axes, ddof.to_i64()))
        })
    }

    /// The square root of [`var`](Self::var). Where that is zero, so is the gradient.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, 5.0]).std(..).to_string(), "2.0");
    /// ```
    #[track_caller]
    pub fn std(&self, axes: impl ToAxes) -> Self {
        named("std", || Ok(self.std_ddof(axes, 0)))
    }

    /// The square root of [`var_ddof`](Self::var_ddof).
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, 3.0, 5.0]).std_ddof(.., 1).to_string(), "2.0");
    /// ```
    #[track_caller]
    pub fn std_ddof(&self, axes: impl ToAxes, ddof: impl Integer) -> Self {
        self.reduction("std_ddof", &axes, |axes| {
            self.in_full_precision(|x| Ok(root(&x.variance(axes, ddof.to_i64())?)))
        })
    }

    /// The Euclidean norm. Its gradient at the origin is zero.
    ///
    /// Like NumPy's and PyTorch's, it takes one pass, and the squares may overflow or underflow.
    /// [`vector_norm`](crate::linalg::vector_norm) scales the elements first.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([3.0, 4.0]).norm(..).to_string(), "5.0");
    /// ```
    #[track_caller]
    pub fn norm(&self, axes: impl ToAxes) -> Self {
        self.reduction("norm", &axes, |axes| {
            self.in_full_precision(|x| Ok(root(&x.sum_of_squares(axes)?)))
        })
    }

    /// [`allclose_within`](Self::allclose_within) at NumPy's defaults: `rtol` is 1e-5 and `atol`
    /// is 1e-8.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, 2.0]).allclose(array([1.0, 2.00001])).item(), Ok(true));
    /// ```
    #[track_caller]
    pub fn allclose(&self, other: impl Operand) -> Self {
        named("allclose", || Ok(self.allclose_within(other, 1e-5, 1e-8)))
    }

    /// Whether `|self - other| <= atol + rtol * |other|` everywhere, as a 0-d array. An infinity
    /// is close only to itself, and NaN to nothing.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, 1.2]).allclose_within(1.0, 0.0, 0.1).item(), Ok(false));
    /// ```
    #[track_caller]
    pub fn allclose_within(&self, other: impl Operand, rtol: f64, atol: f64) -> Self {
        named("allclose_within", || {
            let dtype = promote([self.arg(), other.arg()])?;
            let dtype = if dtype.kind() < Kind::Float { DType::F64 } else { dtype };
            let a = self.astype(dtype).unhalved()?;
            let b = other.arg().cast(dtype)?.unhalved()?;
            let is_near = (&a - &b).abs().le(b.abs() * rtol + atol);
            Ok(((is_near & b.isfinite()) | a.eq(&b)).all(..))
        })
    }

    /// Applies `f` to the array as floats of 32 bits or more, and rounds what a half gave.
    pub(crate) fn in_full_precision(&self, f: impl FnOnce(&Self) -> Result<Self>) -> Result<Self> {
        let dtype = inexact(self.ty()?.dtype);
        let result = f(&self.astype(dtype).unhalved()?)?;
        Ok(if dtype.is_half() { result.astype(dtype) } else { result })
    }

    /// The array, as `f32` if its floats have 16 bits.
    pub(crate) fn unhalved(&self) -> Result<Self> {
        Ok(self.astype(self.ty()?.dtype.working()))
    }

    fn average(&self, axes: Axes) -> Result<Self> {
        Ok(self.fold(Reduction::Sum, axes) / self.count(axes)?)
    }

    fn variance(&self, axes: Axes, ddof: i64) -> Result<Self> {
        let deviations = self - self.average(axes)?.repeat_along(axes, &self.ty()?.shape);
        let divisor = (&self.count(axes)? - &Dim::int(ddof)).maximum(&Dim::int(0));
        Ok(deviations.sum_of_squares(axes)? / divisor)
    }

    /// The sum of `|x|²`. It goes by the parts, because `abs` has a kink that its square lacks.
    fn sum_of_squares(&self, axes: Axes) -> Result<Self> {
        Ok(self.abs_squared()?.fold(Reduction::Sum, axes))
    }
}

/// The square root, with a gradient of zero at zero.
fn root(squares: &Array) -> Array {
    let at_origin = squares.eq(0);
    select(&at_origin, 0, select(&at_origin, 1, squares).sqrt())
}
