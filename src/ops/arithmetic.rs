//! Casts, and the arithmetic that has no operator in Rust.

use jounce_ir::{Binary, DType, Kind, Scalar};

use super::operand::{Arg, Operand};
use super::operators::binary;
use super::promote::promote;
use crate::array::{Array, named};

/// The highest power that is multiplied out. Each multiplication rounds, and up to here the
/// result stays within 4 ULP.
const MAX_MULTIPLIED_POWER: u32 = 6;

/// The same for a complex base, as in NumPy. Its other way, `exp(n log z)`, is less accurate.
const MAX_MULTIPLIED_COMPLEX_POWER: u32 = 99;

/// [`Array::pow`] for a base that may be a scalar.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(power(2, array([3, 4])).to_string(), "[ 8 16]");
/// ```
#[track_caller]
pub fn power(base: impl Operand, exponent: impl Operand) -> Array {
    named("power", || match base.arg() {
        Arg::Array(base) => Ok(base.pow(exponent)),
        base => Ok(binary("power", Binary::Pow, base, exponent.arg())),
    })
}

/// [`Array::floor_div`] for a dividend that may be a scalar.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(floor_divide(9, array([-4, 4])).to_string(), "[-3  2]");
/// ```
#[track_caller]
pub fn floor_divide(dividend: impl Operand, divisor: impl Operand) -> Array {
    binary("floor_divide", Binary::FloorDiv, dividend.arg(), divisor.arg())
}

impl Array {
    /// The elements as another dtype, converted as by Rust's `as`: integers wrap, and a float
    /// becomes an integer by truncation, saturating, with NaN as 0. What is not zero is true.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-1.9, 2.5]).astype(DType::I32).to_string(), "[-1  2]");
    /// ```
    #[track_caller]
    pub fn astype(&self, dtype: DType) -> Self {
        named("astype", || Ok(self.arg().cast(dtype)?.into_owned()))
    }

    /// The quotient rounded down, like NumPy's `//`. An integer divided by zero gives zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-9, 9]).floor_div(4).to_string(), "[-3  2]");
    /// ```
    #[track_caller]
    pub fn floor_div(&self, divisor: impl Operand) -> Self {
        binary("floor_div", Binary::FloorDiv, self.arg(), divisor.arg())
    }

    /// Each element to a power. A small whole scalar exponent becomes multiplications.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-3.0, 2.0]).pow(3).to_string(), "[-27.   8.]");
    /// assert_eq!(array([4.0, 2.0]).pow(array([0.5, -1.0])).to_string(), "[2.  0.5]");
    /// ```
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand) -> Self {
        named("pow", || {
            let exponent = exponent.arg();
            let dtype = promote([self.arg(), exponent])?;
            let whole =
                if let Arg::Scalar(value) = exponent { small_whole(value, dtype) } else { None };
            Ok(match whole {
                Some(n @ 1..) => multiplied(&self.astype(dtype), n.unsigned_abs()),
                // A higher power could overflow where its reciprocal is still a number.
                Some(-1) if dtype.kind() >= Kind::Float => 1.0 / self,
                _ => binary("pow", Binary::Pow, self.arg(), exponent),
            })
        })
    }

    /// NumPy's name for `-x`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-3, 2]).negative().to_string(), "[ 3 -2]");
    /// ```
    #[track_caller]
    pub fn negative(&self) -> Self {
        named("negative", || Ok(-self))
    }

    /// `1 / x`. As in PyTorch, integers give `f32`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([4]).reciprocal().to_string(), "[0.25]");
    /// ```
    #[track_caller]
    pub fn reciprocal(&self) -> Self {
        named("reciprocal", || Ok(1.0 / self))
    }

    /// Each element times itself.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-3, 2]).square().to_string(), "[9 4]");
    /// ```
    #[track_caller]
    pub fn square(&self) -> Self {
        named("square", || Ok(self * self))
    }
}

fn small_whole(value: Scalar, dtype: DType) -> Option<i32> {
    let limit =
        if dtype.is_complex() { MAX_MULTIPLIED_COMPLEX_POWER } else { MAX_MULTIPLIED_POWER };
    let [value, imaginary] = value.parts().map(Scalar::to::<f64>);
    (imaginary == 0.0 && value.fract() == 0.0 && value.abs() <= limit.into())
        .then_some(value as i32)
}

/// `base` to a positive power, by repeated squaring.
fn multiplied(base: &Array, n: u32) -> Array {
    match n {
        1 => base.clone(),
        _ if n.is_multiple_of(2) => multiplied(base, n / 2).square(),
        _ => multiplied(base, n - 1) * base,
    }
}
