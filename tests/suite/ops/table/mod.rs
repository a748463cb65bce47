//! Every op against NumPy's values and PyTorch's gradients, and its derivatives to order 3.
//!
//! To add an op, give it a line in `rows.rs` and a row of the same name in `tools/op_table`, and
//! run `python -m tools.op_table`.

mod coverage;
pub mod file;
mod rows;
mod run;

use jounce::Array;

/// One variant of an op.
#[derive(Clone, Copy)]
struct Row {
    name: &'static str,
    /// The Rust text of the formula.
    source: &'static str,
    needs: Needs,
    arity: usize,
    apply: fn(&[Array]) -> Vec<Array>,
}

/// What a formula must know of its operands to find the shape of its result.
#[derive(Clone, Copy)]
enum Needs {
    /// Dimensions, which may be names.
    Dimensions,
    /// The elements, so that it only runs eagerly.
    Data,
}
