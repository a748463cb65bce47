//! Comparisons, logic, and choosing by a condition.

use jounce_ir::{Binary, Compare, DType, Kind, Op, Result};

use super::broadcast::common_shape;
use super::operand::{Arg, Operand, composite, pairwise};
use super::promote::promote;
use crate::array::{Array, named};

/// `a` where the condition is not zero and `b` elsewhere, like NumPy's `where`.
///
/// Both are computed everywhere. So that a NaN in the derivative of the one not chosen cannot
/// reach a gradient, guard its input too: `select(&ok, select(&ok, &x, 1.0).log(), 0.0)`.
///
/// ```
/// # use jounce::prelude::*;
/// let x = array([1.0, 5.0]);
/// assert_eq!(select(x.gt(4.0), &x, 0.0).to_string(), "[0. 5.]");
/// ```
#[track_caller]
pub fn select(condition: impl Operand, a: impl Operand, b: impl Operand) -> Array {
    let (condition, a, b) = (condition.arg(), a.arg(), b.arg());
    composite("select", &[condition, a, b], || {
        let shape = common_shape(&[condition, a, b])?;
        let dtype = promote([a, b])?;
        let condition = condition.conform(DType::Bool, &shape)?;
        let (a, b) = (a.conform(dtype, &shape)?, b.conform(dtype, &shape)?);
        Ok(Array::apply(Op::Select, &[&condition, &a, &b]))
    })
}

impl Array {
    /// Where `self == other`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 2, 3]).eq(2).to_string(), "[False  True False]");
    /// ```
    #[track_caller]
    pub fn eq(&self, other: impl Operand) -> Self {
        compare("eq", Compare::Eq, self.arg(), other.arg())
    }

    /// Where `self != other`. This is the one comparison that holds for NaN.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 2, 3]).ne(2).to_string(), "[ True False  True]");
    /// ```
    #[track_caller]
    pub fn ne(&self, other: impl Operand) -> Self {
        compare("ne", Compare::Ne, self.arg(), other.arg())
    }

    /// Where `self < other`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 2, 3]).lt(2).to_string(), "[ True False False]");
    /// ```
    #[track_caller]
    pub fn lt(&self, other: impl Operand) -> Self {
        compare("lt", Compare::Lt, self.arg(), other.arg())
    }

    /// Where `self <= other`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 2, 3]).le(2).to_string(), "[ True  True False]");
    /// ```
    #[track_caller]
    pub fn le(&self, other: impl Operand) -> Self {
        compare("le", Compare::Le, self.arg(), other.arg())
    }

    /// Where `self > other`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 2, 3]).gt(2).to_string(), "[False False  True]");
    /// ```
    #[track_caller]
    pub fn gt(&self, other: impl Operand) -> Self {
        compare("gt", Compare::Lt, other.arg(), self.arg())
    }

    /// Where `self >= other`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 2, 3]).ge(2).to_string(), "[False  True  True]");
    /// ```
    #[track_caller]
    pub fn ge(&self, other: impl Operand) -> Self {
        compare("ge", Compare::Le, other.arg(), self.arg())
    }

    /// Where the elements are NaN.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, f64::NAN]).isnan().to_string(), "[False  True]");
    /// ```
    #[track_caller]
    pub fn isnan(&self) -> Self {
        compare("isnan", Compare::Ne, self.arg(), self.arg())
    }

    /// Where the elements are infinite.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, f64::NEG_INFINITY]).isinf().to_string(), "[False  True]");
    /// ```
    #[track_caller]
    pub fn isinf(&self) -> Self {
        named("isinf", || self.test_parts(Binary::Or, |x| x.abs().eq(f64::INFINITY)))
    }

    /// Where the elements are neither infinite nor NaN.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, f64::INFINITY]).isfinite().to_string(), "[ True False]");
    /// ```
    #[track_caller]
    pub fn isfinite(&self) -> Self {
        named("isfinite", || self.test_parts(Binary::And, |x| x.abs().lt(f64::INFINITY)))
    }

    /// Where both operands are not zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([0, 1, 2]).logical_and(array([0, 0, 4])).to_string(), "[False False  True]");
    /// ```
    #[track_caller]
    pub fn logical_and(&self, other: impl Operand) -> Self {
        logical("logical_and", Binary::And, self.arg(), other.arg())
    }

    /// Where either operand is not zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([0, 1, 2]).logical_or(array([0, 0, 4])).to_string(), "[False  True  True]");
    /// ```
    #[track_caller]
    pub fn logical_or(&self, other: impl Operand) -> Self {
        logical("logical_or", Binary::Or, self.arg(), other.arg())
    }

    /// Where just one operand is not zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([0, 1, 2]).logical_xor(array([0, 0, 4])).to_string(), "[False  True False]");
    /// ```
    #[track_caller]
    pub fn logical_xor(&self, other: impl Operand) -> Self {
        logical("logical_xor", Binary::Xor, self.arg(), other.arg())
    }

    /// Where the elements are zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([0, 2]).logical_not().to_string(), "[ True False]");
    /// ```
    #[track_caller]
    pub fn logical_not(&self) -> Self {
        named("logical_not", || Ok(!self.astype(DType::Bool)))
    }
}

#[track_caller]
fn compare(name: &'static str, op: Compare, a: Arg, b: Arg) -> Array {
    composite(name, &[a, b], || match (a, b) {
        (Arg::Array(a), Arg::Array(b)) if meet_as_floats(a, b)? => {
            let values = pairwise(a.arg(), b.arg(), |_| (Op::Compare(op), DType::U64))?;
            let (a_is_negative, b_is_negative) = (a.lt(0), b.lt(0));
            let signs = compare(name, op, b_is_negative.arg(), a_is_negative.arg());
            Ok(select(a_is_negative | b_is_negative, signs, values))
        }
        _ => pairwise(a, b, |dtype| (Op::Compare(op), dtype)),
    })
}

/// Whether one is `u64` and the other signed, so that promotion would round them.
fn meet_as_floats(a: &Array, b: &Array) -> Result<bool> {
    let are_integers = a.ty()?.dtype.kind() == Kind::Int && b.ty()?.dtype.kind() == Kind::Int;
    Ok(are_integers && promote([a.arg(), b.arg()])? == DType::F64)
}

#[track_caller]
fn logical(name: &'static str, op: Binary, a: Arg, b: Arg) -> Array {
    named(name, || pairwise(a, b, |_| (Op::Binary(op), DType::Bool)))
}
