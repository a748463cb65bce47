//! Lets a scatter, a loop or a branch write its result over an operand that it mostly keeps.

use jounce_ir::Op;
use smallvec::{SmallVec, smallvec};

use super::looping::Looping;
use crate::fusion::{Plan, Step};
use crate::memory::{self, Uses};

/// The pairs of arrays `(operand, result)` that a step need not copy if they have one address.
/// `looping` is its code, if it owns regions.
fn continued(step: &Step, looping: Option<&Looping>) -> SmallVec<[(usize, usize); 4]> {
    let mut pairs = match (step, looping) {
        (Step::Routine { op: Op::Scatter { .. }, operands, result, .. }, _)
            if operands[0].2.is_contiguous() =>
        {
            smallvec![(operands[0].0, *result)]
        }
        (Step::Control { operands, results, .. }, Some(looping)) => {
            looping.continued.iter().map(|&(x, y)| (operands[x], results[y])).collect()
        }
        _ => return SmallVec::new(),
    };
    let mut arrays = step.arrays();
    arrays.sort_unstable();
    let uses =
        |array| arrays.partition_point(|&a| a <= array) - arrays.partition_point(|&a| a < array);
    SmallVec::retain(&mut pairs, |pair: &mut (usize, usize)| uses(pair.0) == 1);
    pairs
}

/// Whether a step may write the array `new` at the address of `old`, which it reads.
pub fn overwrites(step: &Step, looping: Option<&Looping>, old: usize, new: usize) -> bool {
    match step {
        Step::Kernel(launch) => memory::reads_first(launch, old, new),
        _ => continued(step, looping).contains(&(old, new)),
    }
}

/// Makes one array of a step's result and the temporary that it continues, if nothing later reads
/// that.
pub fn merge_temporaries(plan: &mut Plan, loopings: &[Option<Box<Looping>>]) {
    let mut lives = Uses::of(plan).lives();
    plan.outputs.iter().for_each(|&output| lives[output] = None);
    let mut merged: Vec<usize> = (0..plan.arrays.len()).collect();
    for (time, (step, looping)) in plan.steps.iter().zip(loopings).enumerate().rev() {
        for (old, new) in continued(step, looping.as_deref()) {
            let ends_here = old >= plan.inputs && lives[old].is_some_and(|life| life.1 == time);
            if ends_here && plan.arrays[old] == plan.arrays[new] {
                merged[old] = merged[new];
            }
        }
    }
    let rename = |array: &mut usize| *array = merged[*array];
    for step in &mut plan.steps {
        match step {
            Step::Kernel(launch) => {
                launch.bindings.iter_mut().filter_map(|b| b.array.as_mut()).for_each(rename);
            }
            Step::Routine { operands, result, .. } => {
                operands.iter_mut().map(|operand| &mut operand.0).chain([result]).for_each(rename);
            }
            Step::Control { operands, results, .. } => {
                operands.iter_mut().chain(results).for_each(rename);
            }
        }
    }
}
