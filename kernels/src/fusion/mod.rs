//! Fusion: from a graph to an ordered list of kernels and routines.
//!
//! 1. [`unroll`] turns a short axis into separate values.
//! 2. [`split_complex`] turns complex arithmetic into real.
//! 3. [`tasks`] folds every view into the operands of the ops that do work.
//! 4. [`group`] decides which of those share a loop nest.
//! 5. [`extract`] writes each group as a kernel, and finds what has to reach memory.
//!
//! For a CPU, [`channels`], [`pieces`] and [`orient`] first rearrange the graph so that its kernels have long
//! rows and copy less, and [`order`] then fits each kernel to the registers.

mod channels;
mod clusters;
mod extract;
mod group;
mod joins;
mod order;
mod orient;
mod pieces;
mod space;
mod tasks;
#[cfg(test)]
mod tests;
mod unroll;

use std::sync::Arc;

use jounce_ir::{Control, DType, Graph, Op, Origin, Reduction, split_complex};
use smallvec::SmallVec;

use crate::kernel::{Inst, Kernel};
use crate::layout::{Layout, Sizes};
pub use channels::keep_last as keep_channels_last;
use group::Edges;
pub use pieces::cut as cut_into_pieces;

/// What a program does, in order, on arrays that have no addresses yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The bytes in each array. The graph's inputs come first.
    pub arrays: Vec<usize>,
    /// The number of inputs.
    pub inputs: usize,
    /// The steps, each after those whose results it reads.
    pub steps: Vec<Step>,
    /// The array that is each output.
    pub outputs: Vec<usize>,
}

/// One unit of work.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Generated code.
    Kernel(Launch),
    /// An op that has precompiled code.
    Routine {
        /// The op.
        op: Op,
        /// The array that each operand lies in, and how.
        operands: Vec<(usize, DType, Layout)>,
        /// The array that it fills. A scatter works in place if this is its table.
        result: usize,
        /// Whom to blame for a fault.
        origin: Option<Origin>,
    },
    /// An op that owns regions. Only a plan for the CPU has any.
    Control {
        /// The op.
        op: Arc<Control>,
        /// The array that is each operand.
        operands: Vec<usize>,
        /// The array that is each result.
        results: Vec<usize>,
    },
}

/// A kernel with its arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// The code.
    pub kernel: Kernel,
    /// The axes that number the rows. One call of the kernel runs along the last.
    pub outer: Sizes,
    /// What each port is connected to.
    pub bindings: Vec<Binding>,
    /// The user's calls that it does the work of, for profiles. Some may be repeated.
    pub origins: Vec<Origin>,
}

/// The part of an array that a port sees.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    /// The array, unless the port only counts positions.
    pub array: Option<usize>,
    /// The place of the first element.
    pub offset: usize,
    /// The stride along each outer axis.
    pub strides: SmallVec<[isize; 4]>,
}

/// Says whether a device's routine for an op reads an operand in place when it has this layout.
pub type Accepts = fn(&Op, usize, &Layout) -> bool;

/// Plans a simplified graph whose shapes are all numbers.
pub fn fuse(graph: &Graph, accepts: Accepts) -> Plan {
    plan(graph, accepts, Edges::Apart)
}

/// Like [`fuse`], for a processor on which one thread runs along a row with vectors.
pub fn fuse_for_vectors(graph: &Graph, accepts: Accepts) -> Plan {
    /// Enough for the rows and columns of small matrices, and one axis more.
    const MAX_UNROLLED_AXES: usize = 3;
    let mut changed = unroll::tiny_products(graph);
    changed = orient::orient(changed.as_ref().unwrap_or(graph)).or(changed);
    for _ in 0..MAX_UNROLLED_AXES {
        let Some(next) = unroll::for_vectors(changed.as_ref().unwrap_or(graph)) else { break };
        changed = Some(next);
    }
    let mut plan = plan(changed.as_ref().unwrap_or(graph), accepts, Edges::WithRows);
    for step in &mut plan.steps {
        if let Step::Kernel(launch) = step {
            order::reorder(launch);
        }
    }
    plan
}

fn plan(graph: &Graph, accepts: Accepts, edges: Edges) -> Plan {
    let unrolled = unroll::shortest(graph);
    let graph = unrolled.as_ref().unwrap_or(graph);
    let mut tasks = tasks::lower(split_complex(graph).as_ref().unwrap_or(graph), accepts);
    let groups = group::group(&mut tasks, edges);
    extract::extract(&tasks, &groups)
}

impl Launch {
    /// The ports that rows are combined into, and how.
    pub fn totals(&self) -> impl Iterator<Item = (usize, Reduction)> {
        self.kernel.body.iter().filter_map(|inst| match *inst {
            Inst::Accumulate { op, port, .. } => Some((port, op)),
            _ => None,
        })
    }
}

impl Step {
    /// The arrays that it reads or writes.
    pub fn arrays(&self) -> SmallVec<[usize; 8]> {
        match self {
            Self::Kernel(launch) => launch.bindings.iter().filter_map(|b| b.array).collect(),
            Self::Routine { operands, result, .. } => {
                operands.iter().map(|operand| operand.0).chain([*result]).collect()
            }
            Self::Control { operands, results, .. } => {
                operands.iter().chain(results).copied().collect()
            }
        }
    }
}
