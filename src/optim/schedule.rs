//! Learning rates as functions of the number of steps taken.

use std::f64::consts::PI;

use jounce_ir::Result;

use super::{precision, require_size};
use crate::array::named;
use crate::ops::{Arg, as_array, ensure};
use crate::{Array, Operand, Tree, full_like, select};

/// A learning rate for each step. It is a formula on arrays, so a compiled step can hold it.
///
/// ```
/// # use jounce::prelude::*;
/// let schedule = optim::Schedule::step(1.0, 2, 0.5).warm_up(2);
/// assert_eq!(schedule.at(arange(6)).to_vec::<f32>()?, [0.5, 1.0, 1.0, 1.0, 0.5, 0.5]);
///
/// let mut sgd = optim::Sgd::new(&zeros([3]), 0.0);
/// sgd.set_rate(schedule.at(sgd.steps()));
/// # Ok::<(), jounce::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Tree)]
pub struct Schedule {
    rate: f64,
    decay: Decay,
    warm_up: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Tree)]
enum Decay {
    None,
    Step { every: u64, factor: f64 },
    Cosine { steps: u64, last: f64 },
}

impl Schedule {
    /// The same rate throughout.
    pub fn constant(rate: f64) -> Self {
        Self { rate, decay: Decay::None, warm_up: 0 }
    }

    /// A rate that is multiplied by `factor` after `every` steps, again and again, like PyTorch's
    /// `StepLR`.
    pub fn step(rate: f64, every: u64, factor: f64) -> Self {
        Self { decay: Decay::Step { every, factor }, ..Self::constant(rate) }
    }

    /// A rate that is multiplied by `factor` after each step, like PyTorch's `ExponentialLR`.
    pub fn exponential(rate: f64, factor: f64) -> Self {
        Self::step(rate, 1, factor)
    }

    /// A rate that falls to `last` along half a period of a cosine, like PyTorch's
    /// `CosineAnnealingLR`, and stays there after `steps`.
    pub fn cosine(rate: f64, steps: u64, last: f64) -> Self {
        Self { decay: Decay::Cosine { steps, last }, ..Self::constant(rate) }
    }

    /// Puts `steps` before the schedule, in which the rate rises evenly from `rate / steps` to `rate`.
    #[must_use]
    pub fn warm_up(self, steps: u64) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// The rate after so many steps, counted from zero. It is `f64` if `steps` is an `f64` array,
    /// and otherwise `f32`.
    #[track_caller]
    pub fn at(&self, steps: impl Operand) -> Array {
        named("schedule", || self.rates(steps.arg()))
    }

    fn rates(&self, steps: Arg) -> Result<Array> {
        let (rate, steps) = (self.rate, as_array(steps)?);
        require_size("rate", rate)?;
        let dtype = precision(std::slice::from_ref(&steps));
        let since = steps.maximum(self.warm_up) - self.warm_up;
        let decayed = match self.decay {
            Decay::None => full_like(&since.astype(dtype), rate),
            Decay::Step { every, factor } => {
                ensure!(every > 0, "the rate cannot change every 0 steps");
                ensure!(factor > 0.0 && factor.is_finite(), "the factor is {factor}, not above 0");
                // A factor near 1 would lose its digits in f32, and its logarithm does not.
                rate * (factor.log2() * since.floor_div(every).astype(dtype)).exp2()
            }
            Decay::Cosine { steps, last } => {
                ensure!(steps > 0, "the rate cannot fall in 0 steps");
                require_size("last rate", last)?;
                let left = (steps as f64 - since.astype(dtype)).relu();
                last + (rate - last) * (PI / 2.0 / steps as f64 * left).sin().square()
            }
        };
        let rising = rate / self.warm_up.max(1) as f64 * (steps.astype(dtype) + 1);
        Ok(select(steps.lt(self.warm_up), rising, decayed))
    }
}
