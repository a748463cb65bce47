//! What all GPU back ends share: the schedules, the shader IR, and programs that run them.

pub mod backend;
pub mod builder;
#[cfg(any(feature = "cuda", feature = "wgpu", feature = "ptx-interpreter"))]
pub mod cache;
pub mod checks;
pub mod draft;
pub mod faults;
pub mod program;
mod schedule;
pub mod script;
pub mod shader;

use jounce_ir::Linalg;

/// Whether a GPU runs an op by itself. The host runs the others for it.
pub fn has_routine(op: Linalg) -> bool {
    use Linalg::{Cholesky, Solve, SolveAdjoint, SolveLower, SolveUpper};
    matches!(op, Cholesky | SolveLower | SolveUpper | Solve | SolveAdjoint)
}
