//! Seeded random graphs, and a sound check of their results, for testing passes and back ends.
//!
//! ```
//! use jounce_ir::{interpret, random};
//! let (graph, inputs) = random::graph(7);
//! let actual = interpret(&graph, &inputs)?;
//! assert_eq!(random::Expected::of(&graph, &inputs)?.check(&actual), Ok(()));
//! # Ok::<(), jounce_ir::Error>(())
//! ```

mod data;
mod estimate;
mod generator;
mod moves;
mod sparse;
#[cfg(test)]
mod tests;
mod transformed;

use std::ops::Range;

use crate::{Builder, Graph, Op, Result, Tensor, interpret};
use estimate::Estimate;
use generator::{Generator, Style};
pub use sparse::sparse_graph;
#[cfg(test)]
pub(crate) use transformed::in_lanes;
pub use transformed::transformed_graph;

/// The seeds for a test: the first `count`, or those of `JOUNCE_SEEDS=FIRST..END`.
pub fn seeds(count: u64) -> Range<u64> {
    let Ok(seeds) = std::env::var("JOUNCE_SEEDS") else { return 0..count };
    let ends = seeds
        .split_once("..")
        .and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    ends.expect("JOUNCE_SEEDS should be a range such as 0..1000")
}

/// A graph of up to 40 nodes, over every primitive and dtype, with inputs that it accepts.
///
/// For these inputs, [`Expected`] knows each element of each result either exactly or closely.
pub fn graph(seed: u64) -> (Graph, Vec<Tensor>) {
    Generator::new(seed, Style::Harsh).generate()
}

/// Like [`graph`], without the long axes that only kernels need, and so far quicker to make.
#[cfg(test)]
pub(crate) fn short_graph(seed: u64) -> (Graph, Vec<Tensor>) {
    Generator::new(seed, Style::Harsh).with_lengths_up_to(6).generate()
}

/// A small graph with `f64` results, and inputs near which it is smooth and well-conditioned.
pub fn smooth_graph(seed: u64) -> (Graph, Vec<Tensor>) {
    Generator::new(seed, Style::Smooth).generate()
}

/// The interpreter's results, and how far a correct back end may be from each element.
///
/// An element must have the same bits, with all NaNs alike, unless it depends on a float reduction,
/// recurrence, matrix product or elementary function. Then its bound is the worst case of those
/// roundings, carried through the graph.
pub struct Expected(Vec<Estimate>);

impl Expected {
    /// Runs a graph with concrete shapes.
    pub fn of(graph: &Graph, inputs: &[Tensor]) -> Result<Self> {
        Self::with(graph, inputs, |estimate| estimate)
    }

    /// Like [`Self::of`], for a device that may take any subnormal number for zero.
    pub fn flushing(graph: &Graph, inputs: &[Tensor]) -> Result<Self> {
        Self::with(graph, inputs, Estimate::or_flushed)
    }

    fn with(graph: &Graph, inputs: &[Tensor], widen: fn(Estimate) -> Estimate) -> Result<Self> {
        let graph = graph.inlined()?;
        let mut known = vec![None; graph.value_count()];
        for (input, tensor) in graph.inputs().iter().zip(inputs) {
            known[input.index()] = Some(widen(Estimate::within(tensor.clone(), 0.0)));
        }
        for node in graph.nodes() {
            let args: Vec<_> = node.operands.iter().flat_map(|v| &known[v.index()]).collect();
            known[node.result().index()] = Some(widen(Estimate::apply(&node.op, &args)?));
        }
        Ok(Self(graph.outputs().iter().filter_map(|v| known[v.index()].clone()).collect()))
    }

    /// Describes the first element of `actual` that is wrong, if any is.
    pub fn check(&self, actual: &[Tensor]) -> Result<(), String> {
        if actual.len() != self.0.len() {
            return Err(format!("expected {} outputs, but got {}", self.0.len(), actual.len()));
        }
        self.0.iter().zip(actual).enumerate().try_for_each(|(i, (expected, actual))| {
            expected.check(actual).map_err(|fault| format!("output {i}: {fault}"))
        })
    }
}

/// Interprets one op.
fn run(op: &Op, args: &[Tensor]) -> Result<Tensor> {
    let mut builder = Builder::default();
    let inputs: Vec<_> = args.iter().map(|arg| builder.input(arg.ty())).collect();
    let results = builder.try_apply(op.clone(), &inputs)?;
    Ok(interpret(&builder.finish(results), args)?.remove(0))
}
