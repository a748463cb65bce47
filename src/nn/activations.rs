//! Activations. Those of one argument are `fn(&Array) -> Array`, which a `Tree` can hold.
//!
//! At a kink the gradient is PyTorch's. No branch that is not taken can overflow, as that would
//! put a NaN in a derivative.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::checks::in_reals;
use crate::array::{Array, named};
use crate::ops::ensure;
use crate::{Integer, Operand, select};

/// `max(x, 0)`: [`Array::relu`] as a function.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::relu(&array([-1.0, 2.0])).allclose(array([0.0, 2.0])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn relu(x: &Array) -> Array {
    x.relu()
}

/// `x` limited to `0..=6`.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::relu6(&array([-1.0, 7.0])).allclose(array([0.0, 6.0])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn relu6(x: &Array) -> Array {
    named("relu6", || Ok(x.clip(0, 6)))
}

/// `x` where it is positive, and `slope * x` elsewhere. A `slope` that is an array to be learnt
/// makes this PReLU.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::leaky_relu(&array([-1.0, 2.0]), 0.1).allclose(array([-0.1, 2.0])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn leaky_relu(x: &Array, slope: impl Operand) -> Array {
    named("leaky_relu", || Ok(select(x.gt(0), x, x * slope)))
}

/// `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::elu(&array([-1.0, 2.0]), 1.0).allclose(array([-0.632121, 2.0])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn elu(x: &Array, alpha: f64) -> Array {
    named("elu", || in_reals(x, |x| Ok(exponential_below_zero(x, alpha, 1.0))))
}

/// `x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::celu(&array([-1.0, 2.0]), 2.0).allclose(array([-0.786939, 2.0])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn celu(x: &Array, alpha: f64) -> Array {
    named("celu", || {
        ensure!(alpha != 0.0, "alpha must not be zero");
        in_reals(x, |x| Ok(exponential_below_zero(x, alpha, 1.0 / alpha)))
    })
}

/// The scaled [`elu`] that keeps a mean of 0 and a variance of 1.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::selu(&array([-1.0, 2.0])).allclose(array([-1.11133, 2.1014])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn selu(x: &Array) -> Array {
    const ALPHA: f64 = 1.673_263_242_354_377_2;
    const SCALE: f64 = 1.050_700_987_355_480_5;
    named("selu", || in_reals(x, |x| Ok(elu(x, ALPHA) * SCALE)))
}

/// `x` times the normal distribution function of `x`.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::gelu(&array([-1.0, 2.0])).allclose(array([-0.158655, 1.9545])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn gelu(x: &Array) -> Array {
    // `1 + erf` would cancel in the left tail.
    gated("gelu", x, |x| (x * -FRAC_1_SQRT_2).erfc() * 0.5)
}

/// GPT-2's approximation of [`gelu`]: `x/2 * (1 + tanh(√(2/π) * (x + 0.044715 x³)))`.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::gelu_tanh(&array([-1.0, 2.0])).allclose(array([-0.158808, 1.9546])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn gelu_tanh(x: &Array) -> Array {
    const SLOPE: f64 = SQRT_2 * FRAC_2_SQRT_PI;
    // `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which does not cancel.
    gated("gelu_tanh", x, |x| (x * (x * x * (0.044715 * SLOPE) + SLOPE)).sigmoid())
}

/// `x * sigmoid(x)`, also called swish.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::silu(&array([-1.0, 2.0])).allclose(array([-0.268941, 1.76159])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn silu(x: &Array) -> Array {
    gated("silu", x, Array::sigmoid)
}

/// `x * tanh(softplus(x))`.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::mish(&array([-1.0, 2.0])).allclose(array([-0.303401, 1.94396])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn mish(x: &Array) -> Array {
    gated("mish", x, |x| x.softplus().tanh())
}

/// `1 / (1 + exp(-x))`: [`Array::sigmoid`] as a function.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::sigmoid(&array([-1.0, 2.0])).allclose(array([0.268941, 0.880797])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn sigmoid(x: &Array) -> Array {
    x.sigmoid()
}

/// [`Array::tanh`] as a function.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::tanh(&array([-1.0, 2.0])).allclose(array([-0.761594, 0.964028])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn tanh(x: &Array) -> Array {
    x.tanh()
}

/// `log(1 + exp(x))`: [`Array::softplus`] as a function.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::softplus(&array([-1.0, 2.0])).allclose(array([0.313262, 2.12693])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn softplus(x: &Array) -> Array {
    x.softplus()
}

/// `log(sigmoid(x))`, accurate in both tails.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::log_sigmoid(&array([-1.0, 2.0])).allclose(array([-1.31326, -0.126928])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn log_sigmoid(x: &Array) -> Array {
    named("log_sigmoid", || in_reals(x, |x| Ok(-(-x).softplus())))
}

/// `x / (1 + |x|)`.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::softsign(&array([-1.0, 2.0])).allclose(array([-0.5, 0.666667])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn softsign(x: &Array) -> Array {
    named("softsign", || in_reals(x, |x| Ok(x / (x.abs() + 1.0))))
}

/// `x / 6 + 1/2`, limited to `0..=1`.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::hard_sigmoid(&array([-1.0, 2.0])).allclose(array([0.333333, 0.833333])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn hard_sigmoid(x: &Array) -> Array {
    named("hard_sigmoid", || in_reals(x, |x| Ok((x + 3.0).clip(0.0, 6.0) / 6.0)))
}

/// `x * hard_sigmoid(x)`.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::hard_swish(&array([-1.0, 2.0])).allclose(array([-0.333333, 1.66667])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn hard_swish(x: &Array) -> Array {
    gated("hard_swish", x, hard_sigmoid)
}

/// `a * sigmoid(b)`, where `a` and `b` are the halves of `x` along an axis.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(nn::glu(&array([3.0, 0.0]), -1).allclose(array([1.5])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn glu(x: &Array, axis: impl Integer) -> Array {
    let axis = axis.to_i64();
    named("glu", || {
        in_reals(x, |x| {
            let halves = x.split(2, axis);
            Ok(&halves[0] * halves[1].sigmoid())
        })
    })
}

fn exponential_below_zero(x: &Array, depth: f64, rate: f64) -> Array {
    let is_positive = x.gt(0.0);
    select(&is_positive, x, (select(&is_positive, 0.0, x) * rate).expm1() * depth)
}

/// `x * gate(x)`, for a gate that rises from 0 to 1.
#[track_caller]
fn gated(name: &'static str, x: &Array, gate: fn(&Array) -> Array) -> Array {
    // Every gate is exactly 0 or 1 this far out. Stopping here keeps ∞ × 0 out of the value and
    // the derivatives.
    const FLAT: f64 = 1000.0;
    named(name, || {
        in_reals(x, |x| {
            let x = select(x.lt(-FLAT), -FLAT, x);
            Ok(gate(&select(x.gt(FLAT), FLAT, &x)) * x)
        })
    })
}
