//! The schedules: from the steps of a plan to shaders, for every GPU.

mod across;
mod body;
mod kernel;
mod product;
mod routines;
mod tiling;

use jounce_ir::{DType, Op};

use super::backend::Limits;
use super::script::Script;
use crate::fusion::{Plan, Step};
use crate::layout::Layout;

/// The threads in a group, unless a schedule has a reason for more. Every device allows as many.
const THREADS: usize = 256;

/// An array, the dtype of its elements, and where they lie in it.
type Operand = (usize, DType, Layout);

/// Writes the commands that carry out a plan.
pub fn schedule<'a>(plan: &Plan, limits: &'a Limits) -> Script<'a> {
    let mut script =
        Script { limits, arrays: plan.arrays.clone(), commands: Vec::new(), faults: None };
    let epilogues = product::Epilogues::find(plan, limits);
    for (index, step) in plan.steps.iter().enumerate() {
        match step {
            _ if epilogues.schedule(&mut script, index) => {}
            Step::Kernel(launch) if launch.outer.contains(&0) => {
                kernel::schedule_empty(&mut script, launch);
            }
            Step::Kernel(launch) => kernel::schedule(&mut script, launch),
            // A singular matrix is an error even if there is nothing to solve for.
            Step::Routine { op, result, .. }
                if plan.arrays[*result] == 0 && !matches!(op, Op::Linalg(_)) => {}
            Step::Routine { op: Op::Matmul, operands, result, .. } => {
                product::schedule(&mut script, operands, *result);
            }
            Step::Routine { op, operands, result, origin } => {
                routines::schedule(&mut script, op, operands, *result, *origin);
            }
            Step::Control { .. } => unreachable!("the host drives it"),
        }
    }
    routines::clear_flags(&mut script);
    script
}
