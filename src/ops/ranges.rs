//! Arrays made by counting.

use jounce_ir::{Axes, DType, Dim, Kind, Op, Result, Shape};

use super::compare::select;
use super::operand::Operand;
use super::promote::default_of;
use super::sizes::ToDim;
use super::steps::Steps;
use crate::array::{Array, named};

/// Values a step apart, from a start up to but not including a stop. Integers give `i64` and
/// floats `f32`. [`Array::arange`] takes a dtype.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(arange(3).to_string(), "[0 1 2]");
/// assert_eq!(arange((1.0, 0.0, -0.25)).to_string(), "[1.   0.75 0.5  0.25]");
/// ```
#[track_caller]
pub fn arange(steps: impl Steps) -> Array {
    named("arange", || {
        let values = steps.values()?;
        Ok(values.astype(default_of(values.ty()?.dtype.kind())))
    })
}

/// `count` evenly spaced `f32` values from `start` to `stop`, both included. [`Array::linspace`]
/// takes a dtype.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(linspace(-1.0, 1.0, 5).to_string(), "[-1.  -0.5  0.   0.5  1. ]");
/// ```
#[track_caller]
pub fn linspace(start: f64, stop: f64, count: impl ToDim) -> Array {
    Array::linspace(start, stop, count, default_of(Kind::Float))
}

/// Adds a last axis of `f32` that is 1 at each label and 0 elsewhere. Labels are indices: a
/// negative one counts from the end, and one out of range is an error. [`Array::one_hot`] takes a
/// dtype.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(one_hot(array([2, 0]), 3).to_string(), "[[0. 0. 1.]\n [1. 0. 0.]]");
/// ```
#[track_caller]
pub fn one_hot(labels: impl Operand, classes: impl ToDim) -> Array {
    Array::one_hot(labels, classes, default_of(Kind::Float))
}

impl Array {
    /// [`arange`] of any dtype.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(Array::arange((2, 5), DType::F64).to_string(), "[2. 3. 4.]");
    /// ```
    #[track_caller]
    pub fn arange(steps: impl Steps, dtype: DType) -> Self {
        named("arange", || Ok(steps.values()?.astype(dtype)))
    }

    /// [`linspace`] of any dtype. As in NumPy, integers are rounded down.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(Array::linspace(0.0, 0.2, 3, DType::F64).to_vec(), Ok(vec![0.0, 0.1, 0.2]));
    /// ```
    #[track_caller]
    pub fn linspace(start: f64, stop: f64, count: impl ToDim, dtype: DType) -> Self {
        named("linspace", || {
            let count = count.to_dim();
            let gaps = (&count - &Dim::int(1)).maximum(&Dim::int(1));
            let step = Self::full((), stop - start, DType::F64) / &gaps;
            let index = iota(count);
            // Rounding may carry the last step past the stop.
            let values = select(index.eq(gaps), stop, &index * step + start);
            Ok(if dtype.kind() == Kind::Int { values.floor() } else { values }.astype(dtype))
        })
    }

    /// [`one_hot`] of any dtype.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(Array::one_hot(1, 3, DType::I32).to_string(), "[0 1 0]");
    /// ```
    #[track_caller]
    pub fn one_hot(labels: impl Operand, classes: impl ToDim, dtype: DType) -> Self {
        named("one_hot", || {
            let classes = iota(classes.to_dim());
            // Looking a label up checks its range.
            Ok(classes.take(labels, 0).expand_dims(-1).eq(&classes).astype(dtype))
        })
    }
}

pub(super) fn iota(len: Dim) -> Array {
    Array::apply(Op::Iota(len), &[])
}

/// The row-major position of each element of `shape` among those that differ from it only along
/// `axes`.
pub(super) fn positions(shape: &Shape, axes: Axes) -> Result<Array> {
    let counted = shape.without(!axes);
    let others = (!axes).below(shape.rank());
    Ok(iota(counted.elements()).with_shape(counted)?.repeat_along(others, shape))
}
