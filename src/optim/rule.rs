//! The formulas of the first-order methods, for real and dense arrays.

use jounce_ir::Result;

use super::require_size;
use crate::ops::ensure;
use crate::{Array, Tree};

#[derive(Clone, Copy, PartialEq, Tree)]
pub(super) enum Method {
    Sgd,
    Nesterov,
    Adam,
    AdamW,
    Adagrad,
}

/// A method with the settings that are compiled into its step.
#[derive(Clone, Copy, Tree)]
pub(super) struct Rule {
    pub(super) method: Method,
    /// What a step keeps of the past gradients, and of their squares.
    pub(super) betas: (f64, f64),
    pub(super) eps: f64,
    pub(super) weight_decay: f64,
}

impl Rule {
    pub(super) fn check(&self) -> Result<()> {
        let Self { method, betas: (first, second), eps, weight_decay } = *self;
        require_size("eps", eps)?;
        require_size("weight decay", weight_decay)?;
        if matches!(method, Method::Adam | Method::AdamW) {
            let in_range = [first, second].iter().all(|beta| (0.0..1.0).contains(beta));
            ensure!(in_range, "the betas are {first} and {second}, but must be in [0, 1)");
        }
        require_size("momentum", first)?;
        ensure!(
            method != Method::Nesterov || first > 0.0,
            "Nesterov's method needs momentum; start from Sgd::with_momentum"
        );
        Ok(())
    }

    /// How many arrays the method keeps for each parameter.
    pub(super) fn moments(&self) -> usize {
        match self.method {
            Method::Sgd | Method::Nesterov => usize::from(self.betas.0 != 0.0),
            Method::Adam | Method::AdamW => 2,
            Method::Adagrad => 1,
        }
    }

    /// The new values of a parameter and its moments, which `old` lists in that order. `count`
    /// includes this step.
    pub(super) fn step(
        &self,
        old: &[Array],
        slope: &Array,
        rate: &Array,
        count: &Array,
    ) -> Vec<Array> {
        let Self { method, betas: (first, second), eps, weight_decay } = *self;
        let (mut weight, mut slope) = (old[0].clone(), slope.clone());
        match method {
            _ if weight_decay == 0.0 => {}
            Method::AdamW => weight *= 1.0 - weight_decay * rate,
            _ => slope += weight_decay * &weight,
        }
        match (method, &old[1..]) {
            (Method::Sgd | Method::Nesterov, [velocity]) => {
                let velocity = first * velocity + &slope;
                let ahead = (method == Method::Nesterov).then(|| slope + first * &velocity);
                vec![weight - rate * ahead.as_ref().unwrap_or(&velocity), velocity]
            }
            (Method::Adagrad, [squares]) => {
                let squares = squares + slope.square();
                vec![weight - rate * slope / (squares.sqrt() + eps), squares]
            }
            (Method::Adam | Method::AdamW, [mean, square]) => {
                let mean = first * mean + (1.0 - first) * &slope;
                let square = second * square + (1.0 - second) * slope.square();
                // The averages start from zero, so their weights add up to only 1 - beta^count.
                let total = |beta: f64| -(beta.ln() * count).expm1();
                let spread = square.sqrt() * total(second).rsqrt() + eps;
                vec![weight - rate / total(first) * &mean / spread, mean, square]
            }
            _ => vec![weight - rate * slope],
        }
    }
}
