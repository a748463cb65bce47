//! The search along a line for a step that meets the strong Wolfe conditions, after algorithms 3.5
//! and 3.6 of Nocedal and Wright's *Numerical Optimization*.

use jounce_ir::Result;

/// A step must gain this part of what the first slope promises.
const DECREASE: f64 = 1e-4;
/// The slope at its end may be this part of the first.
const CURVATURE: f64 = 0.9;
/// Enough to shrink a step by thirty powers of ten, and then to refine it.
const MAX_TRIALS: usize = 50;

/// The loss at some distance along the line, and its derivative along it.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) step: f64,
    pub(super) loss: f64,
    pub(super) slope: f64,
}

impl Sample {
    fn is_finite(self) -> bool {
        self.loss.is_finite() && self.slope.is_finite()
    }
}

/// Returns what `probe` gave for a step that meets the conditions, or failing that for the best
/// one that lowers the loss enough. The slope at `start` is negative.
///
/// A step to where the loss or its slope is not finite counts as too long.
pub(super) fn search<P>(
    start: Sample,
    mut step: f64,
    mut probe: impl FnMut(f64) -> Result<(Sample, P)>,
) -> Result<Option<P>> {
    // Once `far` is known, an acceptable step lies between the two.
    let (mut best, mut far, mut found) = (start, None::<Sample>, None);
    for _ in 0..MAX_TRIALS {
        let (trial, point) = probe(step)?;
        let enough = start.loss + DECREASE * step * start.slope;
        let previous = best;
        if !trial.is_finite() || trial.loss > enough.min(best.loss) {
            far = Some(trial);
        } else if trial.slope.abs() <= -CURVATURE * start.slope {
            return Ok(Some(point));
        } else {
            if trial.slope * (trial.step - best.step) >= 0.0 {
                far = Some(best);
            }
            // A step too short to change the loss is no progress.
            (best, found) = (trial, (trial.loss < start.loss).then_some(point));
        }
        step = match far {
            None => between(previous, best, 2.0, 10.0),
            Some(far) if (far.step - best.step).abs() <= 1e-6 * best.step => break,
            Some(far) if far.is_finite() => between(best, far, 0.1, 0.9),
            Some(far) => best.step + 0.1 * (far.step - best.step),
        };
    }
    Ok(found)
}

/// The step to the minimum of the cubic through two samples, kept from `low` to `high` times the
/// way from `a` to `b`.
fn between(a: Sample, b: Sample, low: f64, high: f64) -> f64 {
    let width = b.step - a.step;
    let (first, last) = (a.slope * width, b.slope * width);
    let bend = first + last - 3.0 * (b.loss - a.loss);
    let root = (bend * bend - first * last).sqrt();
    let part = 1.0 - (last + root - bend) / (last - first + 2.0 * root);
    // The cubic may have no minimum ahead.
    a.step + width * if part > 0.0 { part.clamp(low, high) } else { (low + high) / 2.0 }
}
