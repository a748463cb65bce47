//! Functions with kinks. Their gradients there are PyTorch's:
//!
//! | Op | Where | Gradient |
//! |---|---|---|
//! | `abs`, `relu`, `sign` | at 0 | 0 |
//! | `maximum`, `minimum` | at a tie | half to each operand |
//! | `clip` | at a bound | all to the bound |

use jounce_ir::{Binary, DType, Kind, Unary, bf16, f16};

use super::compare::select;
use super::complex::complex;
use super::operand::{Operand, composite};
use super::operators::{binary, unary};
use crate::array::{Array, named};

impl Array {
    /// The absolute value, or the modulus of a complex number. Its gradient at zero is zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-2, 3]).abs().to_string(), "[2 3]");
    /// ```
    #[track_caller]
    pub fn abs(&self) -> Self {
        named("abs", || {
            let is_bool = self.ty()?.dtype.kind() == Kind::Bool;
            Ok(if is_bool { self.clone() } else { unary("abs", Unary::Abs, self) })
        })
    }

    /// -1, 0 or 1 by the sign of each element, and NaN for NaN. A complex `z` gives `z / |z|`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-2.5, 0.0, 3.0]).sign().to_string(), "[-1.  0.  1.]");
    /// ```
    #[track_caller]
    pub fn sign(&self) -> Self {
        composite("sign", &[self.arg()], || {
            let dtype = self.ty()?.dtype;
            if dtype.is_complex() {
                // One infinite part decides the direction alone.
                let (re, im) = (self.real(), self.imag());
                let unit = |part: &Self| select(part.isinf(), part.sign(), 0);
                let on_axis = complex(unit(&re), unit(&im));
                let finite = select(re.isinf() ^ im.isinf(), on_axis, self);
                return Ok(select(self.eq(0), 0, finite.direction()));
            }
            if dtype == DType::Bool || dtype.is_unsigned() {
                return Ok(self.ne(false).astype(dtype));
            }
            let zero_or_nan = self.detach().abs();
            Ok(select(self.gt(0), 1, select(self.lt(0), -1, zero_or_nan)))
        })
    }

    /// The magnitudes, with the sign bits of `other`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, -2.0]).copysign(-0.0).to_string(), "[-1. -2.]");
    /// ```
    #[track_caller]
    pub fn copysign(&self, other: impl Operand) -> Self {
        binary("copysign", Binary::CopySign, self.arg(), other.arg())
    }

    /// Replaces NaN by zero, and each infinity by the nearest finite number.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([f32::NAN, f32::INFINITY]).nan_to_num().to_string(), "[0.0000000e+00 3.4028235e+38]");
    /// ```
    #[track_caller]
    pub fn nan_to_num(&self) -> Self {
        composite("nan_to_num", &[self.arg()], || {
            let greatest = match self.ty()?.dtype {
                DType::F16 => f16::MAX.into(),
                DType::BF16 => bf16::MAX.into(),
                DType::F32 => f32::MAX.into(),
                DType::F64 => f64::MAX,
                dtype if dtype.is_complex() => return Ok(self.map_parts(Self::nan_to_num)),
                _ => return Ok(self.clone()),
            };
            let below = select(self.gt(greatest), greatest, select(self.isnan(), 0.0, self));
            Ok(select(self.lt(-greatest), -greatest, below))
        })
    }

    /// The greater of each pair, or NaN if either is. A tie shares the gradient equally.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 5]).maximum(3).to_string(), "[3 5]");
    /// ```
    #[track_caller]
    pub fn maximum(&self, other: impl Operand) -> Self {
        binary("maximum", Binary::Max, self.arg(), other.arg())
    }

    /// The lesser of each pair, or NaN if either is. A tie shares the gradient equally.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 5]).minimum(3).to_string(), "[1 3]");
    /// ```
    #[track_caller]
    pub fn minimum(&self, other: impl Operand) -> Self {
        binary("minimum", Binary::Min, self.arg(), other.arg())
    }

    /// Limits each element to `low..=high`. One that lies on a bound has a gradient of zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-1.0, 0.5, 2.0]).clip(0, 1).to_string(), "[0.  0.5 1. ]");
    /// ```
    #[track_caller]
    pub fn clip(&self, low: impl Operand, high: impl Operand) -> Self {
        composite("clip", &[self.arg(), low.arg(), high.arg()], || {
            let raised = select(self.gt(&low) | self.isnan(), self, &low);
            Ok(select(raised.lt(&high) | raised.isnan(), &raised, &high))
        })
    }

    /// `max(x, 0)`, with a gradient of zero at zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-1.0, 2.0]).relu().to_string(), "[0. 2.]");
    /// ```
    #[track_caller]
    pub fn relu(&self) -> Self {
        composite("relu", &[self.arg()], || {
            Ok(select(self.le(0), Self::filled(self.ty()?, 0.0), self))
        })
    }
}
