//! Roots, exponentials and logarithms. Each takes integers and truth values as `f32`.

use jounce_ir::{Op, Result, Unary};

use super::compare::select;
use super::operand::{Operand, composite};
use super::promote::{inexact, promote};
use crate::array::{Array, named};

impl Array {
    /// The square root, correctly rounded.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([4, 9]).sqrt().to_string(), "[2. 3.]");
    /// ```
    #[track_caller]
    pub fn sqrt(&self) -> Self {
        self.elementary("sqrt", Unary::Sqrt)
    }

    /// `e` to the power of each element.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([0.0, 1.0]).exp().to_string(), "[1.         2.71828183]");
    /// ```
    #[track_caller]
    pub fn exp(&self) -> Self {
        self.elementary("exp", Unary::Exp)
    }

    /// The natural logarithm.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([0.0, 1.0]).log().to_string(), "[-inf   0.]");
    /// ```
    #[track_caller]
    pub fn log(&self) -> Self {
        self.elementary("log", Unary::Log)
    }

    /// One over the square root.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([4.0]).rsqrt().to_string(), "[0.5]");
    /// ```
    #[track_caller]
    pub fn rsqrt(&self) -> Self {
        named("rsqrt", || Ok(1.0 / self.sqrt()))
    }

    /// The real cube root.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-8.0, 27.0]).cbrt().to_string(), "[-2.  3.]");
    /// ```
    #[track_caller]
    pub fn cbrt(&self) -> Self {
        self.elementary("cbrt", Unary::Cbrt)
    }

    /// One over the cube root.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-8.0]).rcbrt().to_string(), "[-0.5]");
    /// ```
    #[track_caller]
    pub fn rcbrt(&self) -> Self {
        named("rcbrt", || Ok(1.0 / self.cbrt()))
    }

    /// 2 to the power of each element.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-1.0, 3.0]).exp2().to_string(), "[0.5 8. ]");
    /// ```
    #[track_caller]
    pub fn exp2(&self) -> Self {
        self.elementary("exp2", Unary::Exp2)
    }

    /// `exp(x) - 1`, accurate near zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1e-20]).expm1().to_string(), "[1.e-20]");
    /// ```
    #[track_caller]
    pub fn expm1(&self) -> Self {
        self.elementary("expm1", Unary::Expm1)
    }

    /// The logarithm to base 2.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([0.5, 8.0]).log2().to_string(), "[-1.  3.]");
    /// ```
    #[track_caller]
    pub fn log2(&self) -> Self {
        self.elementary("log2", Unary::Log2)
    }

    /// The logarithm to base 10.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1.0, 1000.0]).log10().to_string(), "[0. 3.]");
    /// ```
    #[track_caller]
    pub fn log10(&self) -> Self {
        self.elementary("log10", Unary::Log10)
    }

    /// `log(1 + x)`, accurate near zero.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1e-20]).log1p().to_string(), "[1.e-20]");
    /// ```
    #[track_caller]
    pub fn log1p(&self) -> Self {
        self.elementary("log1p", Unary::Log1p)
    }

    /// `log(exp(self) + exp(other))`, without overflow.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1000.0]).logaddexp(1000.0).to_string(), "[1000.69314718]");
    /// ```
    #[track_caller]
    pub fn logaddexp(&self, other: impl Operand) -> Self {
        composite("logaddexp", &[self.arg(), other.arg()], || {
            let dtype = inexact(promote([self.arg(), other.arg()])?);
            let (a, b) = (&*self.arg().cast(dtype)?, &*other.arg().cast(dtype)?);
            // Either order is the whole function, so a tie needs no rule, as it would in `maximum`.
            let ordered = a.gt(b);
            let (high, low) = (select(&ordered, a, b), select(&ordered, b, a));
            let one_infinity = a.eq(b) & a.isinf();
            let gap = select(&one_infinity, 0.0, low - &high);
            Ok(select(one_infinity, (a + b) * 0.5, high + gap.exp().log1p()))
        })
    }

    /// `log(1 + exp(x))`, accurate in both tails.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-1e4, 1e4]).softplus().to_string(), "[    0. 10000.]");
    /// ```
    #[track_caller]
    pub fn softplus(&self) -> Self {
        named("softplus", || {
            let x = self.to_inexact()?;
            let (negative, small) = x.decay();
            Ok(select(negative, 0.0, x) + small.log1p())
        })
    }

    /// The logistic function `1 / (1 + exp(-x))`, accurate in both tails.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([-1e4, 0.0, 1e4]).sigmoid().to_string(), "[0.  0.5 1. ]");
    /// ```
    #[track_caller]
    pub fn sigmoid(&self) -> Self {
        named("sigmoid", || {
            let (negative, small) = self.to_inexact()?.decay();
            Ok(select(negative, &small, 1.0) / (1.0 + &small))
        })
    }

    /// Where `x < 0`, and `exp(-|x|)`, which cannot overflow. It is not written with `abs`, whose
    /// kink would spoil the derivatives at zero.
    fn decay(&self) -> (Self, Self) {
        let negative = self.lt(0.0);
        let small = select(&negative, self, -self).exp();
        (negative, small)
    }

    /// The array itself if its dtype holds fractions, or else a cast to one that does.
    pub(super) fn to_inexact(&self) -> Result<Self> {
        Ok(self.astype(inexact(self.ty()?.dtype)))
    }

    #[track_caller]
    pub(super) fn elementary(&self, name: &'static str, op: Unary) -> Self {
        named(name, || {
            let x = self.arg().cast(inexact(self.ty()?.dtype))?;
            Ok(Self::apply(Op::Unary(op), &[&x]))
        })
    }
}
