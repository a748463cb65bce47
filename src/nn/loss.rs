//! Losses. Each returns one value for each element or example, to be weighted, masked or averaged:
//! `.mean(..)` gives PyTorch's default.
//!
//! A target never broadcasts. Classes lie along the last axis.

use jounce_ir::{Kind, Result};

use super::checks::{in_reals, never_negative, require_fraction, require_shape};
use crate::array::{Array, named};
use crate::ops::{ensure, promoted};
use crate::select;

/// The squared error of each element.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::loss::mse(&array([1.0, 5.0]), &array([2.0, 2.0])).mean(..).to_string(), "5.0");
/// ```
#[track_caller]
pub fn mse(prediction: &Array, target: &Array) -> Array {
    named("mse", || compared(prediction, target, |x, target| (x - target).square()))
}

/// The absolute error of each element.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::loss::l1(&array([1.0, 5.0]), &array([2.0, 2.0])).to_string(), "[1. 3.]");
/// ```
#[track_caller]
pub fn l1(prediction: &Array, target: &Array) -> Array {
    named("l1", || compared(prediction, target, |x, target| (x - target).abs()))
}

/// Half the squared error of each element up to an error of `delta`, and its tangent beyond.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::loss::huber(&array([1.0, 5.0]), &zeros(2), 1.0).to_string(), "[0.5 4.5]");
/// ```
#[track_caller]
pub fn huber(prediction: &Array, target: &Array, delta: f64) -> Array {
    named("huber", || {
        ensure!(delta > 0.0, "delta is {delta}, but must be positive");
        compared(prediction, target, |x, target| {
            let error = x - target;
            let slope = error.clip(-delta, delta);
            (error - &slope * 0.5) * slope
        })
    })
}

/// The cross-entropy of each element between `sigmoid(logits)` and a target probability.
///
/// ```
/// # use jounce::prelude::*;
/// let losses = nn::loss::binary_cross_entropy_with_logits(&array([500.0]), &array([false]));
/// assert_eq!(losses.to_string(), "[500.]");
/// ```
#[track_caller]
pub fn binary_cross_entropy_with_logits(logits: &Array, target: &Array) -> Array {
    named("binary_cross_entropy_with_logits", || {
        compared(logits, target, |x, p| {
            // Unlike `softplus(x) - p * x`, this keeps the digits of a small loss.
            weighted(p, &(-x).softplus()) + weighted(&(1.0 - p), &x.softplus())
        })
    })
}

/// The cross-entropy of each example between `softmax(logits)` and its target.
///
/// `logits` is `[.., classes]`. The target is integer labels `[..]` or float probabilities
/// `[.., classes]`. A label outside `0..classes` is an error that comes out of the read.
///
/// ```
/// # use jounce::prelude::*;
/// let losses = nn::loss::cross_entropy(&zeros([1, 4]), &array([2]));
/// assert!(losses.allclose(4f32.ln()).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn cross_entropy(logits: &Array, target: &Array) -> Array {
    named("cross_entropy", || Ok(smoothed_cross_entropy(logits, target, 0.0)))
}

/// [`cross_entropy`] with the share `smoothing` of the target spread evenly over all classes.
///
/// ```
/// # use jounce::prelude::*;
/// let losses = nn::loss::smoothed_cross_entropy(&array([[0.0, 100.0]]), &array([1]), 0.5);
/// assert_eq!(losses.to_string(), "[25.]");
/// ```
#[track_caller]
pub fn smoothed_cross_entropy(logits: &Array, target: &Array, smoothing: f64) -> Array {
    named("smoothed_cross_entropy", || {
        require_fraction("smoothing", smoothing)?;
        in_reals(logits, |logits| {
            let log_probs = logits.log_softmax(-1);
            let sharp = match target.ty()?.dtype.kind() {
                Kind::Float => compared(&log_probs, target, |x, p| -weighted(p, x).sum(-1))?,
                _ => nll(&log_probs, target),
            };
            if smoothing == 0.0 {
                return Ok(sharp);
            }
            Ok(sharp * (1.0 - smoothing) - log_probs.mean(-1) * smoothing)
        })
    })
}

/// The negated log-probability of each example's label. `log_probs` is `[.., classes]` and `labels`
/// is `[..]`. A label outside `0..classes` is an error that comes out of the read.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::loss::nll(&array([[-1.0, -2.0]]), &array([1])).to_string(), "[2.]");
/// ```
#[track_caller]
pub fn nll(log_probs: &Array, labels: &Array) -> Array {
    named("nll", || {
        let shape = &log_probs.ty()?.shape;
        ensure!(shape.rank() > 0, "the prediction is 0-d, but must be [.., classes]");
        let (examples, classes) = (&shape[..shape.rank() - 1], &shape[shape.rank() - 1]);
        require_shape(&format!("array of labels for {shape}"), labels, examples)?;
        Ok(-log_probs.pick(never_negative(labels, classes)?, -1))
    })
}

/// The Kullback-Leibler divergence `Σ p * (log(p) - log_probs)` of each example, where `p` is the
/// target's probabilities. Both are `[.., classes]`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::loss::kl_div(&array([[-1.0, -2.0]]), &array([[0.0, 1.0]])).to_string(), "[2.]");
/// ```
#[track_caller]
pub fn kl_div(log_probs: &Array, target: &Array) -> Array {
    named("kl_div", || {
        compared(log_probs, target, |x, p| {
            weighted(p, &(select(p.eq(0.0), 1.0, p).log() - x)).sum(-1)
        })
    })
}

/// Applies `loss` in full precision to a prediction and a target of the same shape.
fn compared(
    prediction: &Array,
    target: &Array,
    loss: impl FnOnce(&Array, &Array) -> Array,
) -> Result<Array> {
    require_shape("target", target, &prediction.ty()?.shape)?;
    let pair = promoted(&[prediction, target])?;
    in_reals(&pair[0], |x| Ok(loss(x, &pair[1].astype(x.try_dtype()?))))
}

/// `p * x`, where what cannot happen costs nothing even if its cost is infinite.
fn weighted(p: &Array, x: &Array) -> Array {
    p * select(p.eq(0.0) & x.isinf(), 0.0, x)
}
