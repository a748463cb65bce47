//! Tracing the closures of a loop, a branch or a rule, and recording the node that owns them.
//!
//! All closures of one node run in one trace, so they share its parameters and captures. Each
//! region of the node is then a part of the traced graph.

use std::cell::Cell;
use std::hash::Hash;
use std::sync::Arc;

use jounce_ir::{Builder, Control, DType, Error, Graph, Origin, Result, Scalar, Storage, Type};

use super::clash;
use crate::array::{Array, Node, Source, site};
use crate::placement::Placement;
use crate::region::Region;
use crate::stream::Draws;
use crate::trace::Trace;
use crate::tree::{self, Tree};

thread_local! {
    static INNERMOST: Cell<u64> = const { Cell::new(0) };
}

/// The serial number of the trace whose closure is running on this thread, or zero. Work that is
/// built meanwhile may never be needed, so it must stay pending.
#[inline]
pub(crate) fn innermost() -> u64 {
    INNERMOST.get()
}

/// Where the work goes that a closure builds from its captures alone.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Invariants {
    /// Before the node, which is sure to need it.
    Hoisted,
    /// In the region, so that it runs only if and when the region does.
    Enclosed,
}

/// The closures of one node, after they have run.
pub(super) struct Closures {
    trace: Trace,
    origin: Option<Origin>,
    /// Set if they draw. The last parameter is then the state of the stream.
    pub(super) draws: Option<Draws>,
}

impl Closures {
    pub(super) fn run<Y>(origin: Option<Origin>, f: impl FnOnce(&mut Trace) -> Y) -> (Self, Y) {
        struct Restore(u64);
        impl Drop for Restore {
            fn drop(&mut self) {
                INNERMOST.set(self.0);
            }
        }
        let mut trace = Trace::without_values(origin);
        let _restore = Restore(INNERMOST.replace(trace.serial()));
        let (y, draws) = Draws::of(&mut trace, f);
        (Self { trace, origin, draws }, y)
    }

    /// The graph of these outputs. Its inputs are the parameters and then the captures.
    pub(super) fn lift(&self, outputs: &[&Array], invariants: Invariants) -> Result<Lifted> {
        let is_enclosed = |node: &Node| {
            let is_work = matches!(
                node.source,
                Source::Op(_) | Source::Call { .. } | Source::Result(_) | Source::Placed
            );
            node.closure >= self.trace.serial()
                && is_work
                && !node.is_computed()
                && (invariants == Invariants::Enclosed || node.is_free())
        };
        Ok(Lifted {
            region: self.trace.region_with(outputs, is_enclosed)?,
            parameters: self.trace.len(),
            origin: self.origin,
            is_symbolic: outputs.iter().any(|output| output.0.lineage.symbolic),
        })
    }

    /// Like [`Self::lift`], for closures that run at most once, and so take one state to draw from.
    pub(super) fn lift_once(&self, outputs: &[&Array]) -> Result<Lifted> {
        self.forbid_collectives()?;
        let mut lifted = self.lift(outputs, Invariants::Enclosed)?;
        if let Some(draws) = self.draws {
            lifted.parameters -= 1;
            lifted.region.operands[lifted.parameters] = draws.operand()?;
        }
        Ok(lifted)
    }

    /// Refuses a collective in closures that ranks may run different numbers of times.
    pub(super) fn forbid_collectives(&self) -> Result<()> {
        if !self.trace.effects().is_empty() {
            let cause = "a collective cannot be in code that may not run, or may run again; call \
                         it outside, or in scan or iterate";
            return Err(Error::new("collective", cause));
        }
        Ok(())
    }

    /// Refuses a seed in closures that may or may not run, since the stream is not a value.
    pub(super) fn forbid_seeds(&self) -> Result<()> {
        if self.draws.is_some_and(Draws::sets_seed) {
            let cause = "random::seed cannot be called in code that may not run; call it before";
            return Err(Error::new("seed", cause));
        }
        Ok(())
    }
}

/// The graph of some closures, from which the regions of their node are cut.
pub(super) struct Lifted {
    pub(super) region: Region,
    /// How many inputs come before the captures.
    pub(super) parameters: usize,
    origin: Option<Origin>,
    /// Whether the node depends on a named dimension or a variable.
    pub(super) is_symbolic: bool,
}

impl Lifted {
    /// The positions of the captures among the inputs.
    pub(super) fn captured(&self) -> std::ops::Range<usize> {
        self.parameters..self.region.operands.len()
    }

    pub(super) fn captures(&self) -> &[Array] {
        &self.region.operands[self.captured()]
    }

    /// A region that takes these inputs of the graph, and gives those of its outputs that start at
    /// `first`, in these storages.
    pub(super) fn part(
        &self,
        inputs: impl IntoIterator<Item = usize>,
        first: usize,
        storages: &[Storage],
    ) -> Result<Arc<Graph>> {
        let graph = &self.region.graph;
        let inputs: Vec<_> = inputs.into_iter().map(|i| graph.inputs()[i]).collect();
        graph.part(&inputs, &graph.outputs()[first..][..storages.len()], storages).map(Arc::new)
    }

    /// Records a node, which is built only if the graph, the types of the operands or `layout` are
    /// new. Its results belong where the graph's first outputs do.
    pub(super) fn record(
        &self,
        layout: impl Hash,
        operands: &[&Array],
        control: impl FnOnce() -> Result<Control>,
    ) -> Result<Vec<Array>> {
        // A name may occur in the regions alone, and the results must still count as symbolic.
        let marker = self.is_symbolic.then(symbolic_marker);
        let all: Vec<_> = operands.iter().copied().chain(&marker).collect();
        let types = all.iter().map(|operand| operand.ty()).collect::<Result<Vec<_>>>()?;
        let graph = self.region.derived(&(layout, &types, site(self.origin)), || {
            let mut builder = Builder::default();
            builder.origin = self.origin;
            let inputs: Vec<_> = types.iter().map(|&ty| builder.input(ty.clone())).collect();
            let results = builder.try_apply(control()?.into(), &inputs[..operands.len()])?;
            Ok(builder.finish(results))
        })?;

        let traced = &self.region.placement;
        let device = all.iter().map(|operand| operand.placement()).fold(traced.device, Ord::max);
        let results = (0..graph.outputs().len()).map(|i| traced.result(i).or(device));
        Array::call(&graph, &all, &Placement::new(device, results))
    }
}

fn symbolic_marker() -> Array {
    let mut node = Node::new(Type::scalar(DType::Bool), Source::Constant(Scalar::new(false)));
    node.lineage.symbolic = true;
    Array::new(node)
}

/// The storage of each of some arrays.
pub(super) fn storages(arrays: &[&Array]) -> Vec<Storage> {
    arrays.iter().map(|array| array.0.ty.storage).collect()
}

/// Checks that two trees agree in all but storage. `sides` introduce what each has in a message.
pub(super) fn require_alike<T: Tree>(a: &T, b: &T, sides: [&str; 2]) -> Result<()> {
    let ([first, second], leaves) = (sides, [a, b].map(tree::leaves));
    leaves.iter().flatten().try_for_each(|leaf| leaf.check())?;
    if !tree::same_structure(a, b) {
        let cause = format!("{first} and {second} differ in a length, key, variant or plain field");
        return Err(Error::new("tree", cause));
    }
    for (i, (a, b)) in leaves[0].iter().zip(&leaves[1]).enumerate() {
        let (a, b) = (a.ty()?, b.ty()?);
        if clash(a, b) {
            return Err(Error::new(
                "tree",
                format!("leaf {i} is {a} in {first}, but {b} in {second}"),
            ));
        }
    }
    Ok(())
}

/// Checks that an array is one truth value.
pub(super) fn require_truth(array: &Array, what: &str) -> Result<()> {
    let ty = array.ty()?;
    if *ty == Type::scalar(DType::Bool) {
        return Ok(());
    }
    let cause = format!(
        "{what} is {ty}, not a 0-d bool; compare it, reduce it with any or all, or choose element \
         by element with select"
    );
    Err(Error::new("cond", cause))
}
