//! Random arrays.
//!
//! A draw is a pure function of a key, a counter and the index of each element, so it fuses like
//! any formula. Each draw takes the next counter of its thread, and so does each draw in each
//! call of a [hybridized](crate::hybridize) function or run of a [`Graph`](crate::Graph).
//!
//! A function here makes the default dtype. The associated function of the same name on [`Array`]
//! takes the dtype last.

mod bits;
mod integers;

use std::f64::consts::SQRT_2;

use jounce_ir::{DType, Kind, Result};

use super::axes::Integer;
use super::compare::select;
use super::operand::{Arg, Operand};
use super::promote::{default_of, inexact, promote};
use super::sizes::{ToDim, ToShape};
use crate::array::{Array, named};
pub use crate::stream::{restore, seed, state};
pub(crate) use bits::fork;
use bits::{Draw, digits};

/// `f32` values drawn evenly from `[0, 1)`. [`Array::uniform`] takes a dtype.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(random::uniform([100, 3]).max(..).item::<f32>()? < 1.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn uniform(shape: impl ToShape) -> Array {
    Array::uniform(shape, default_of(Kind::Float))
}

/// Values drawn evenly from `[low, high)`, in the float dtype of the bounds, which are broadcast
/// to `shape`. Unlike `low + uniform(shape) * (high - low)`, it never rounds up to `high`.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(random::uniform_between(-3.0, -2.0, 100).max(..).item::<f32>()? < -2.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn uniform_between(low: impl Operand, high: impl Operand, shape: impl ToShape) -> Array {
    named("uniform_between", || {
        let (low, high, shape) = (low.arg(), high.arg(), shape.to_shape());
        let dtype = real_float(inexact(promote([low, high])?))?;
        if let (Arg::Scalar(low), Arg::Scalar(high)) = (low, high) {
            let [first, end] = [low, high].map(|bound| bound.cast(dtype).to::<f64>());
            ensure!(first.is_finite() && end.is_finite(), "{low}..{high} is not finite in {dtype}");
            ensure!(first < end, "the range {low}..{high} is empty in {dtype}");
        }
        let (low, high) = (&*low.conform(dtype, &shape)?, &*high.conform(dtype, &shape)?);
        // The whole width may overflow.
        let half_step = Array::uniform(&shape, dtype) * (high * 0.5 - low * 0.5);
        let value = low + &half_step + &half_step;
        Ok(select(value.ge(high), low, &value))
    })
}

/// `f32` values from the normal distribution with mean 0 and variance 1. [`Array::normal`] takes
/// a dtype.
///
/// ```
/// # use jounce::prelude::*;
/// let weights = random::normal([784, 10]) * 0.01;
/// assert!(weights.mean(..).item::<f32>()?.abs() < 0.001);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn normal(shape: impl ToShape) -> Array {
    Array::normal(shape, default_of(Kind::Float))
}

/// `i64` values drawn evenly from `low..high`. The bounds are broadcast to `shape`. An empty range
/// is an error between scalars, and gives `low` between arrays. [`Array::randint`] takes a dtype.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(random::randint(1, 7, 1000).max(..).item::<i64>()?, 6);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn randint(low: impl Operand, high: impl Operand, shape: impl ToShape) -> Array {
    Array::randint(low, high, shape, default_of(Kind::Int))
}

/// Booleans that are true with probability `p`, which is broadcast to `shape`.
///
/// ```
/// # use jounce::prelude::*;
/// let dropout = |x: &Array| select(random::bernoulli(0.9, x.dims()), x / 0.9, 0.0);
/// assert_eq!(dropout(&ones(1000)).min(..).item::<f32>()?, 0.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn bernoulli(p: impl Operand, shape: impl ToShape) -> Array {
    named("bernoulli", || {
        let (p, shape) = (p.arg(), shape.to_shape());
        let given = real_float(inexact(promote([p])?))?;
        if let Arg::Scalar(p) = p {
            ensure!((0.0..=1.0).contains(&p.to::<f64>()), "the probability {p} is not in [0, 1]");
        }
        let dtype = given.working();
        let p = p.conform(dtype, &shape)?;
        Ok(Array::uniform(&shape, dtype).lt(&*p))
    })
}

/// Indices along an axis, which the result lacks, each drawn with the probabilities
/// `logits.softmax(axis)`. Broadcast the logits to draw from them several times.
///
/// ```
/// # use jounce::prelude::*;
/// let logits = array([0.0f32, 1.0, 0.0]).log().broadcast_to([4, 3]);
/// assert_eq!(random::categorical(&logits, -1).to_string(), "[1 1 1 1]");
/// ```
#[track_caller]
pub fn categorical(logits: &Array, axis: impl Integer) -> Array {
    named("categorical", || {
        let (ty, axis) = (logits.ty()?, axis.to_i64());
        let dtype = real_float(inexact(ty.dtype))?.working();
        let gumbel = -(-Draw::new(&ty.shape)?.open_fractions(dtype).log()).log();
        // Large logits would round the noise away.
        let logits = logits.astype(dtype);
        let peak = logits.max(super::axes::keep(axis));
        Ok((select(logits.eq(&peak), 0.0, &logits - &peak) + gumbel).argmax(axis))
    })
}

/// The `i64` values `0..len` in random order. [`Array::take`] shuffles an array with them.
///
/// ```
/// # use jounce::prelude::*;
/// let shuffled = array([10, 20, 30]).take(random::permutation(3), 0);
/// assert_eq!(shuffled.sort(0).to_string(), "[10 20 30]");
/// ```
#[track_caller]
pub fn permutation(len: impl ToDim) -> Array {
    // With 32-bit keys, ties would keep some entries of a long array in order.
    named("permutation", || Ok(Draw::new(&len.to_dim().to_shape())?.long_word(0).argsort(0)))
}

impl Array {
    /// [`random::uniform`](uniform) of any real float dtype.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert!(Array::uniform((), DType::F64).item::<f64>()? < 1.0);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn uniform(shape: impl ToShape, dtype: DType) -> Self {
        named("uniform", || {
            let digits = digits(real_float(dtype)?);
            Ok(Draw::new(&shape.to_shape())?.fractions(digits).astype(dtype))
        })
    }

    /// [`random::normal`](normal) of any real float dtype.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(Array::normal([2, 3], DType::F16).dtype(), DType::F16);
    /// ```
    #[track_caller]
    pub fn normal(shape: impl ToShape, dtype: DType) -> Self {
        named("normal", || {
            let dtype = real_float(dtype)?;
            let fractions = Draw::new(&shape.to_shape())?.open_fractions(dtype);
            Ok(((fractions * 2.0 - 1.0).erfinv() * SQRT_2).astype(dtype))
        })
    }

    /// [`random::randint`](randint) of any integer dtype. `high` may be one above its greatest
    /// value.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(Array::randint(0, 256, 10_000, DType::U8).max(..).item::<u8>()?, 255);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn randint(
        low: impl Operand,
        high: impl Operand,
        shape: impl ToShape,
        dtype: DType,
    ) -> Self {
        named("randint", || integers::between(low.arg(), high.arg(), &shape.to_shape(), dtype))
    }
}

fn real_float(dtype: DType) -> Result<DType> {
    ensure!(dtype.kind() == Kind::Float, "the dtype must be a real float, not {dtype}");
    Ok(dtype)
}
