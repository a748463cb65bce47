//! Complex numbers. As in NumPy, a real array counts as one whose imaginary part is zero.

use jounce_ir::{Binary, Op, Result, Unary};

use super::compare::select;
use super::operand::{Operand, pairwise};
use super::operators::binary;
use super::promote::promote;
use crate::array::{Array, named};

/// The complex numbers `re + i·im`. Unlike that sum, it keeps infinities and the signs of zeros.
///
/// The result is `complex128` if the parts promote to `f64`, and otherwise `complex64`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(complex(array([1.0, 2.0]), -0.5).to_string(), "[1.-0.5j 2.-0.5j]");
/// ```
#[track_caller]
pub fn complex(re: impl Operand, im: impl Operand) -> Array {
    named("complex", || {
        let dtype = promote([re.arg(), im.arg()])?;
        ensure!(!dtype.is_complex(), "the parts must be real, but one is {dtype}");
        pairwise(re.arg(), im.arg(), |dtype| (Op::Complex, dtype.complex().real()))
    })
}

impl Array {
    /// The real part.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([Complex64::new(3.0, 4.0)]).real().to_string(), "[3.]");
    /// ```
    #[track_caller]
    pub fn real(&self) -> Self {
        named("real", || Ok(self.if_complex(Unary::Real)?.unwrap_or_else(|| self.clone())))
    }

    /// The imaginary part.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([Complex64::new(3.0, 4.0)]).imag().to_string(), "[4.]");
    /// ```
    #[track_caller]
    pub fn imag(&self) -> Self {
        named("imag", || {
            // The zeros of a real array still carry any fault of it.
            let zeros = || select(false, self.detach(), false);
            Ok(self.if_complex(Unary::Imag)?.unwrap_or_else(zeros))
        })
    }

    /// The complex conjugate.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([Complex64::new(3.0, 4.0)]).conj().to_string(), "[3.-4.j]");
    /// ```
    #[track_caller]
    pub fn conj(&self) -> Self {
        named("conj", || Ok(self.if_complex(Unary::Conj)?.unwrap_or_else(|| self.clone())))
    }

    /// The angle from the positive real axis, in `-π..=π`. Its gradient at zero is zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([Complex64::new(0.0, 2.0)]).angle().to_string(), "[1.57079633]");
    /// ```
    #[track_caller]
    pub fn angle(&self) -> Self {
        named("angle", || {
            let z = self.to_inexact()?;
            Ok(binary("angle", Binary::Atan2, z.imag().arg(), z.real().arg()))
        })
    }

    /// `self + alpha * other`, like PyTorch's `add` with `alpha`. The gradient of `other` is scaled
    /// by the conjugate of `alpha`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let sum = array([1.0]).add_scaled(array([2.0]), Complex64::new(0.0, 1.5));
    /// assert_eq!(sum.to_string(), "[1.+3.j]");
    /// ```
    #[track_caller]
    pub fn add_scaled(&self, other: impl Operand, alpha: impl Operand) -> Self {
        named("add_scaled", || Ok(self + self.scaled_term(other, alpha)?))
    }

    /// `self - alpha * other`, like PyTorch's `sub` with `alpha`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 2]).sub_scaled(array([3, 4]), 10).to_string(), "[-29 -38]");
    /// ```
    #[track_caller]
    pub fn sub_scaled(&self, other: impl Operand, alpha: impl Operand) -> Self {
        named("sub_scaled", || Ok(self - self.scaled_term(other, alpha)?))
    }

    /// `|z|²`, which is real, and smooth at zero.
    pub(crate) fn abs_squared(&self) -> Result<Self> {
        let re = self.real().square();
        Ok(match self.if_complex(Unary::Imag)? {
            Some(im) => re + im.square(),
            None => re,
        })
    }

    /// A test of a real array, or that of both parts of a complex one, combined.
    pub(super) fn test_parts(&self, combine: Binary, test: fn(&Self) -> Self) -> Result<Self> {
        let re = test(&self.real());
        Ok(match self.if_complex(Unary::Imag)? {
            Some(im) => Self::apply(Op::Binary(combine), &[&re, &test(&im)]),
            None => re,
        })
    }

    /// Applies a real function to a real array, or to each part of a complex one.
    pub(crate) fn map_parts(&self, f: impl Fn(&Self) -> Self) -> Self {
        if self.0.ty.dtype.is_complex() {
            complex(f(&self.real()), f(&self.imag()))
        } else {
            f(self)
        }
    }

    /// `z / |z|`, and zero for zero.
    pub(super) fn direction(&self) -> Self {
        let modulus = self.abs();
        let modulus = select(modulus.eq(0), f64::INFINITY, &modulus);
        self.map_parts(|part| part / &modulus)
    }

    /// `alpha * other`, at the precision of its sum with `self`.
    fn scaled_term(&self, other: impl Operand, alpha: impl Operand) -> Result<Self> {
        let dtype = promote([self.arg(), other.arg(), alpha.arg()])?;
        Ok(&*other.arg().cast(dtype)? * &*alpha.arg().cast(dtype)?)
    }

    fn if_complex(&self, op: Unary) -> Result<Option<Self>> {
        Ok(self.ty()?.dtype.is_complex().then(|| Self::apply(Op::Unary(op), &[self])))
    }
}
