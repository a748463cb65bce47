//! Rounding. Integers and truth values keep their dtype, and every gradient is zero.

use jounce_ir::{Kind, Scalar, Unary};

use super::compare::select;
use super::operand::{Operand, composite};
use super::operators::unary;
use crate::array::{Array, named};

impl Array {
    /// Each element rounded down.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-1.5, 2.5]).floor().to_string(), "[-2.  2.]");
    /// ```
    #[track_caller]
    pub fn floor(&self) -> Self {
        self.whole("floor", |x| unary("floor", Unary::Floor, x))
    }

    /// Each element rounded up.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-1.5, 2.5]).ceil().to_string(), "[-1.  3.]");
    /// ```
    #[track_caller]
    pub fn ceil(&self) -> Self {
        self.whole("ceil", |x| -(-x).floor())
    }

    /// Each element rounded towards zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-1.5, 2.5]).trunc().to_string(), "[-1.  2.]");
    /// ```
    #[track_caller]
    pub fn trunc(&self) -> Self {
        self.whole("trunc", |x| unary("trunc", Unary::Trunc, x))
    }

    /// NumPy's other name for [`Self::trunc`].
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-1.5, 2.5]).fix().to_string(), "[-1.  2.]");
    /// ```
    #[track_caller]
    pub fn fix(&self) -> Self {
        named("fix", || Ok(self.trunc()))
    }

    /// The nearest whole numbers. A half goes to the even one.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-1.5, 2.5]).rint().to_string(), "[-2.  2.]");
    /// ```
    #[track_caller]
    pub fn rint(&self) -> Self {
        let nearest = |part: &Self| part.whole("rint", |x| unary("rint", Unary::Rint, x));
        named("rint", || Ok(self.map_parts(nearest)))
    }

    /// Rounds to so many decimal places, which may be negative. A half goes to the even digit.
    ///
    /// Floats are scaled, rounded and scaled back, as in NumPy, but one that the scaling would
    /// overflow stays as it is. Integers are rounded exactly.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.256, 350.0]).round(2).to_string(), "[  1.26 350.  ]");
    /// ```
    #[track_caller]
    pub fn round(&self, decimals: i32) -> Self {
        composite("round", &[self.arg()], || {
            let (x, dtype) = (self.detach(), self.ty()?.dtype);
            ensure!(dtype.kind() != Kind::Bool || decimals == 0, "bool has no decimal places");
            let scale = 10f64.powf(decimals.unsigned_abs().into());
            Ok(match (dtype.kind() >= Kind::Float, decimals) {
                _ if dtype.is_complex() => x.map_parts(|part| part.round(decimals)),
                (_, 0) | (false, 1..) => x.rint(),
                (true, 1..) => {
                    let scaled = &x * scale;
                    select(scaled.isfinite(), scaled.rint() / scale, x)
                }
                (true, _) => {
                    // The scale may be infinite in this dtype, and must not meet a zero then.
                    let count = (&x / scale).rint();
                    select(x.isfinite(), select(count.eq(0.0), &count, &count * scale), x)
                }
                // Zeros, which still carry any fault of `x`.
                (false, _) if scale > Scalar::highest(dtype).to() => select(false, x, false),
                (false, _) => x.nearest_multiple(10u64.pow(decimals.unsigned_abs())),
            })
        })
    }

    /// For integers and an even step. A tie goes to the even multiple.
    fn nearest_multiple(&self, step: u64) -> Self {
        let (count, rest) = (self.floor_div(step), self % step);
        let up = rest.gt(step / 2) | (rest.eq(step / 2) & (&count & 1).eq(1));
        (count + up) * step
    }

    /// Applies a rounding, unless the dtype has no fractions.
    #[track_caller]
    fn whole(&self, name: &'static str, round: fn(&Self) -> Self) -> Self {
        named(name, || {
            Ok(if self.ty()?.dtype.kind() < Kind::Float { self.clone() } else { round(self) })
        })
    }
}
