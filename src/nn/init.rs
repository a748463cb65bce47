//! Initial weights, as `f32`, drawn from [`random`].
//!
//! A weight is `[out, in, ..]`. Its fan-in is the product of its lengths but the first, and its
//! fan-out that of all but the second. A `gain` makes up for the activation that follows: 1 for
//! none, 5/3 for `tanh` and √2 for `relu`.

use std::f64::consts::SQRT_2;

use jounce_ir::{Result, Shape};

use crate::array::{Array, named};
use crate::ops::{ensure, refusal};
use crate::{ToShape, array, linalg, random, select, stream};

/// The standard deviation of the standard normal distribution cut off at ±2.
const TRUNCATED_STD: f64 = 0.879_625_661_034_239_8;

/// Values drawn evenly from `±bound`.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::init::uniform(100, 0.5).abs().max(..).item::<f32>()? <= 0.5);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn uniform(shape: impl ToShape, bound: f64) -> Array {
    drawn("uniform", &shape, &|shape| {
        Ok((random::uniform(shape) * 2.0 - 1.0) * spread("bound", bound)?)
    })
}

/// Values from the normal distribution with mean 0 and this standard deviation.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::init::normal([4, 3], 0.02).shape(), [4, 3]);
/// ```
#[track_caller]
pub fn normal(shape: impl ToShape, std: f64) -> Array {
    drawn("normal", &shape, &|shape| Ok(random::normal(shape) * spread("deviation", std)?))
}

/// Like [`normal`], but only values within `±2 * std`. Their own deviation is `0.88 * std`.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::init::truncated_normal(100, 0.5).abs().max(..).item::<f32>()? <= 1.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn truncated_normal(shape: impl ToShape, std: f64) -> Array {
    drawn("truncated_normal", &shape, &|shape| {
        let mass = array(SQRT_2 as f32).erf();
        let standard = ((random::uniform(shape) * 2.0 - 1.0) * mass).erfinv() * SQRT_2;
        Ok(standard.clip(-2.0, 2.0) * spread("deviation", std)?)
    })
}

/// Values drawn evenly from `±1 / √fan_in`: PyTorch's default for most weights and biases.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::init::fan_in_uniform(100, 4).abs().max(..).item::<f32>()? <= 0.5);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn fan_in_uniform(shape: impl ToShape, fan_in: usize) -> Array {
    uniform(shape, if fan_in == 0 { 0.0 } else { (fan_in as f64).powf(-0.5) })
}

/// Glorot's uniform weights, of variance `gain² * 2 / (fan_in + fan_out)`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::init::xavier_uniform([4, 3], 1.0).shape(), [4, 3]);
/// ```
#[track_caller]
pub fn xavier_uniform(shape: impl ToShape, gain: f64) -> Array {
    drawn("xavier_uniform", &shape, &|shape| Ok(evenly(shape, gain * Fans::of(shape)?.both())))
}

/// Glorot's normal weights, of variance `gain² * 2 / (fan_in + fan_out)`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::init::xavier_normal([4, 3], 1.0).shape(), [4, 3]);
/// ```
#[track_caller]
pub fn xavier_normal(shape: impl ToShape, gain: f64) -> Array {
    drawn("xavier_normal", &shape, &|shape| Ok(normal(shape, gain * Fans::of(shape)?.both())))
}

/// He's uniform weights for `relu`, of variance `2 / fan_in`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::init::kaiming_uniform([4, 3]).shape(), [4, 3]);
/// ```
#[track_caller]
pub fn kaiming_uniform(shape: impl ToShape) -> Array {
    drawn("kaiming_uniform", &shape, &|shape| Ok(evenly(shape, SQRT_2 * Fans::of(shape)?.inward())))
}

/// He's normal weights for `relu`, of variance `2 / fan_in`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::init::kaiming_normal([4, 3]).shape(), [4, 3]);
/// ```
#[track_caller]
pub fn kaiming_normal(shape: impl ToShape) -> Array {
    drawn("kaiming_normal", &shape, &|shape| Ok(normal(shape, SQRT_2 * Fans::of(shape)?.inward())))
}

/// LeCun's uniform weights, of variance `1 / fan_in`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::init::lecun_uniform([4, 3]).shape(), [4, 3]);
/// ```
#[track_caller]
pub fn lecun_uniform(shape: impl ToShape) -> Array {
    drawn("lecun_uniform", &shape, &|shape| Ok(evenly(shape, Fans::of(shape)?.inward())))
}

/// LeCun's weights of variance `1 / fan_in`, from [`truncated_normal`] as in JAX.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::init::lecun_normal([4, 3]).shape(), [4, 3]);
/// ```
#[track_caller]
pub fn lecun_normal(shape: impl ToShape) -> Array {
    drawn("lecun_normal", &shape, &|shape| {
        Ok(truncated_normal(shape, Fans::of(shape)?.inward() / TRUNCATED_STD))
    })
}

/// `gain` times a random matrix `[out, fan_in]` with orthonormal rows, or columns if it is tall.
///
/// ```
/// # use jounce::prelude::*;
/// let w = nn::init::orthogonal([2, 3], 1.0);
/// assert!(w.matmul(w.t()).allclose_within(eye(2), 0.0, 1e-5).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn orthogonal(shape: impl ToShape, gain: f64) -> Array {
    drawn("orthogonal", &shape, &|shape| {
        let (columns, rows) = (Fans::of(shape)?.fan_in, shape[0].fixed().unwrap_or_default());
        let tall = random::normal([rows.max(columns), rows.min(columns)]);
        let linalg::Qr { q, r } = linalg::qr(&tall);
        // Without these signs, some orthogonal matrices would be likelier than others.
        let q = select(r.diagonal(0, 0, 1).lt(0.0), -&q, &q) * gain;
        Ok(if rows < columns { q.t() } else { q }.reshape(shape))
    })
}

/// The body of an initialiser. A graph must not draw its weights anew on each run.
#[track_caller]
fn drawn(name: &'static str, shape: &dyn ToShape, draw: &dyn Fn(&Shape) -> Result<Array>) -> Array {
    let shape = shape.to_shape();
    named(name, || stream::once(|| draw(&shape)))
}

/// Uniform values with this standard deviation.
fn evenly(shape: &Shape, std: f64) -> Array {
    uniform(shape, 3f64.sqrt() * std)
}

fn spread(role: &str, value: f64) -> Result<f64> {
    ensure!(value.is_finite() && value >= 0.0, "the {role} {value} is negative or not finite");
    Ok(value)
}

struct Fans {
    fan_in: usize,
    fan_out: usize,
}

impl Fans {
    fn of(shape: &Shape) -> Result<Self> {
        let sizes = shape.fixed();
        let Some([outputs, inputs, window @ ..]) = sizes.as_deref() else {
            return Err(refusal(format!("the shape {shape} must be [out, in, ..], in numbers")));
        };
        let fan = |&len| window.iter().copied().fold(len, usize::saturating_mul);
        Ok(Self { fan_in: fan(inputs), fan_out: fan(outputs) })
    }

    /// The deviation that keeps the variance of the forward pass.
    fn inward(&self) -> f64 {
        (self.fan_in.max(1) as f64).powf(-0.5)
    }

    /// The deviation that is a compromise between the forward and the backward pass.
    fn both(&self) -> f64 {
        (2.0 / self.fan_in.saturating_add(self.fan_out).max(1) as f64).sqrt()
    }
}
