//! Dropout.

use super::checks::{in_reals, require_fraction};
use crate::array::{Array, named};
use crate::{Tree, random, select};

/// Zeroes each element with probability `p` and divides the others by `1 - p`.
///
/// ```
/// # use jounce::prelude::*;
/// let y = nn::dropout(&ones(100), 0.5);
/// assert!((y.eq(0) | y.eq(2)).all(..).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn dropout(x: &Array, p: f64) -> Array {
    named("dropout", || {
        require_fraction("probability", p)?;
        if p == 0.0 {
            return Ok(x.clone());
        }
        let scale = if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 };
        let is_kept = random::bernoulli(1.0 - p, &x.ty()?.shape);
        in_reals(x, |x| Ok(select(is_kept, x * scale, 0.0)))
    })
}

/// Applies [`dropout`] in training, and nothing otherwise.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::Dropout::new(0.5).forward(&ones(2), false).to_string(), "[1. 1.]");
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Dropout {
    /// The probability that an element is zeroed.
    pub p: f64,
}

impl Dropout {
    /// A layer that zeroes each element with probability `p`.
    pub fn new(p: f64) -> Self {
        Self { p }
    }

    /// In training, each call draws anew, also inside a hybridized function.
    #[track_caller]
    pub fn forward(&self, x: &Array, training: bool) -> Array {
        named("Dropout", || Ok(dropout(x, if training { self.p } else { 0.0 })))
    }
}
