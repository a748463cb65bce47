//! Tracing: running a function on fresh parameters to learn its graph.

use std::cell::OnceCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use jounce_ir::{Error, Op, Origin, Result};
use rustc_hash::FxHashSet;

use crate::array::{Array, Lineage, Node, Source, replace_transform};
use crate::cache::lock;
use crate::nans::debugs_nans;
use crate::record::is_recording;
use crate::region::Region;
use crate::tape::Tape;
use crate::transforms::closure;
use crate::{Tree, eager, effects};

/// A number above zero and above all that any thread has been given before.
pub(crate) fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// Whether an op on this array must leave a node for some transform or graph to see.
#[inline]
pub(crate) fn needs_history(array: &Array) -> bool {
    let node = &array.0;
    node.lineage.trace != 0
        || node.lineage.symbolic
        || closure::innermost() != 0
        || node.starts_history() && is_recording()
}

/// One run of a function on parameters.
///
/// A trace that starts inside another has the greater serial number. So a node depends on this
/// trace's parameters exactly if its lineage has this number, and is a capture if it has less.
pub(crate) struct Trace {
    serial: u64,
    origin: Option<Origin>,
    /// The transform within which this one started.
    outer: Option<Origin>,
    /// Whether the function may read its parameters.
    carries_values: bool,
    parameters: Vec<Array>,
    arguments: Vec<Array>,
    effects: OnceCell<Vec<Array>>,
}

impl Trace {
    /// A trace that is made anew for each call, so its function may depend on values.
    pub(crate) fn with_values(origin: Option<Origin>) -> Self {
        let mut trace = Self::without_values(origin);
        trace.carries_values = true;
        trace
    }

    /// A trace that must hold for all arguments of the same types.
    pub(crate) fn without_values(origin: Option<Origin>) -> Self {
        let (serial, parameters, arguments) = (next_serial(), Vec::new(), Vec::new());
        effects::open(serial);
        Self {
            serial,
            origin,
            outer: replace_transform(origin),
            carries_values: false,
            parameters,
            arguments,
            effects: OnceCell::new(),
        }
    }

    /// The stand-in for an argument: the same structure, with a fresh parameter for each leaf.
    pub(crate) fn parameters<T: Tree>(&mut self, argument: &T) -> T {
        Tree::map(argument, |leaf| self.parameter(leaf))
    }

    fn parameter(&mut self, argument: &Array) -> Array {
        if argument.check().is_err() {
            self.arguments.push(argument.clone());
            return argument.clone();
        }
        let parameter = self.stand_in(argument);
        self.adopt(argument.clone(), parameter.clone());
        parameter
    }

    /// A fresh parameter, which has no place among the others until [`Self::adopt`].
    pub(crate) fn stand_in(&self, argument: &Array) -> Array {
        let source = Source::Parameter { owner: self.origin, escaped: AtomicBool::new(false) };
        let Lineage { symbolic, device, .. } = argument.0.lineage;
        let lineage = Lineage { trace: self.serial, symbolic, device, ..Lineage::default() };
        let value: &[_] = if self.carries_values { &[argument] } else { &[] };
        Array::derived(argument.0.ty.clone(), source, lineage, value)
    }

    /// Makes the stand-in for an argument the last parameter.
    pub(crate) fn adopt(&mut self, argument: Array, parameter: Array) {
        self.arguments.push(argument);
        self.parameters.push(parameter);
    }

    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    /// The calls with collectives that the function made. Later ones are no part of this trace.
    pub(crate) fn effects(&self) -> &[Array] {
        self.effects.get_or_init(|| effects::close(self.serial))
    }

    /// The number of parameters.
    pub(crate) fn len(&self) -> usize {
        self.arguments.len()
    }

    /// Walks from the outputs and effects to the parameters and the captures, which are the inputs
    /// in that order. It goes on through the captures that `is_enclosed` picks.
    fn walk(
        &self,
        tape: &mut Tape,
        outputs: &[&Array],
        is_enclosed: impl Fn(&Node) -> bool,
    ) -> Result<()> {
        let checked =
            self.arguments.iter().chain(outputs.iter().copied()).try_for_each(Array::check);
        // An error keeps the trace's collectives from running, and other ranks may have none.
        if self.effects().is_empty() { checked } else { jounce_kernels::collectively(|| checked) }?;
        for array in self.parameters.iter().chain(self.effects()) {
            tape.add(array);
        }
        outputs.iter().try_for_each(|output| tape.add_output(output))?;
        tape.walk(|node| {
            node.lineage.trace < self.serial && !is_enclosed(node) || self.owns(node)
        })?;
        if tape.effects.len() > self.effects().len() {
            let cause =
                "the result of a collective escaped from a traced function; return it instead";
            return Err(Error::new("trace", cause));
        }
        Ok(())
    }

    fn owns(&self, node: &Node) -> bool {
        node.lineage.trace == self.serial && matches!(node.source, Source::Parameter { .. })
    }

    /// The traced function. Its operands are the arguments, then whatever the outputs reach that
    /// does not depend on the parameters, so that captures stay differentiable from outside.
    pub(crate) fn region(&self, outputs: &[&Array]) -> Result<Region> {
        self.region_with(outputs, |_| false)
    }

    /// Like [`Self::region`], for a function that may use both `f` and derivatives of `f`.
    ///
    /// The calls of those derivatives hold their own copies of what `f` makes from its captures.
    /// So a capture that one cheap op makes from others joins the region, where it is found equal
    /// to its copies, and all that follows it has one backward pass.
    pub(crate) fn region_with_repeats(&self, outputs: &[&Array]) -> Result<Region> {
        let region = self.region(outputs)?;
        let has_calls = region.graph.nodes().iter().any(|node| matches!(node.op, Op::Call(_)));
        // A capture that was built outside `record` must not gain a history.
        if !has_calls || is_recording() {
            return Ok(region);
        }
        let captures = || region.operands[self.len()..].iter().map(|capture| &*capture.0);
        let captured: Nodes = captures().map(address).collect();
        let is_repeat = |node: &&Node| {
            let is_cheap = matches!(node.source, Source::Op(_)) && !node.reaches_memory();
            let is_captured = |x: &Array| !x.is_sparse() && captured.contains(&address(&x.0));
            let operands = lock(&node.operands);
            is_cheap && !operands.is_empty() && operands.iter().all(is_captured)
        };
        let repeats: Nodes = captures().filter(is_repeat).map(address).collect();
        if repeats.is_empty() {
            return Ok(region);
        }
        self.region_with(outputs, |node| repeats.contains(&address(node)) && !node.is_computed())
    }

    /// Like [`Self::region`], with the pending nodes that `is_enclosed` picks inside it.
    pub(crate) fn region_with(
        &self,
        outputs: &[&Array],
        is_enclosed: impl Fn(&Node) -> bool,
    ) -> Result<Region> {
        let mut region = Tape::with(|tape| {
            self.walk(tape, outputs, is_enclosed)?;
            Region::of(tape)
        })?;
        region.operands[..self.len()].clone_from_slice(&self.arguments);
        Ok(region)
    }

    /// Whether `test` holds for some argument or capture.
    pub(crate) fn any_operand(&self, outputs: &[&Array], test: fn(&Array) -> bool) -> Result<bool> {
        Tape::with(|tape| {
            self.walk(tape, outputs, |_| false)?;
            Ok(self.arguments.iter().chain(tape.inputs().skip(self.len())).any(test))
        })
    }

    /// The traced function with its constants in place. Its operands are the computed arrays that
    /// are its inputs after the parameters.
    pub(crate) fn close(&self, outputs: &[&Array]) -> Result<Region> {
        let varies = |node: &Node| node.lineage.trace >= self.serial;
        let first = [&self.parameters, self.effects()].concat();
        let mut region = close(&first, outputs, varies, |node| self.owns(node))?;
        region.operands.drain(..self.len());
        Ok(region)
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        replace_transform(self.outer);
        self.effects();
        for Array(node) in &self.parameters {
            if let Source::Parameter { escaped, .. } = &node.source {
                escaped.store(true, Relaxed);
            }
            node.release_operands();
        }
    }
}

/// The region of `outputs` for a program that will run many times. It holds all of `first`,
/// whose parameters are its first operands. The other operands are computed.
///
/// Work that does not vary between runs is done here, once, unless it is cheaper left in the graph
/// to be fused or sampled.
pub(crate) fn close(
    first: &[Array],
    outputs: &[&Array],
    varies: impl Fn(&Node) -> bool,
    is_parameter: impl Fn(&Node) -> bool,
) -> Result<Region> {
    // A NaN in work that is done here would be an error even if the program discards it.
    let varies = |node: &Node| varies(node) || debugs_nans() && !node.is_computed();
    let walk = |tape: &mut Tape, sampled: &Nodes| {
        for array in first {
            tape.add(array);
        }
        outputs.iter().try_for_each(|output| tape.add_output(output))?;
        tape.walk(|node| match varies(node) {
            true => is_parameter(node),
            false => {
                node.is_computed() || node.reaches_memory() && !sampled.contains(&address(node))
            }
        })
    };
    // Most graphs have nothing sampled and nothing invariant, and are walked once.
    Tape::with(|tape| {
        walk(tape, &Nodes::default())?;
        let sampled = only_sampled(tape);
        if !sampled.is_empty() {
            tape.clear();
            walk(tape, &sampled)?;
        }
        let steps = tape.steps.iter().enumerate().filter(|&(position, step)| {
            let node = &step.array.0;
            let is_view = matches!(node.source, Source::Op(Op::Reshape(_) | Op::Permute(_)));
            let is_held = tape.is_live(position) && !node.is_free() && !is_view;
            !varies(node)
                && !node.is_computed()
                && (step.is_input || is_held && !sampled.contains(&address(node)))
        });
        let invariant: Vec<_> = steps.map(|(_, step)| step.array.clone()).collect();
        if !invariant.is_empty() {
            tape.clear();
            eager::compute(&invariant)?;
            walk(tape, &sampled)?;
        }
        Ok(Region::new(tape.graph(&[])?.into(), tape))
    })
}

/// Nodes by address.
type Nodes = FxHashSet<usize>;

fn address(node: &Node) -> usize {
    std::ptr::from_ref(node).addr()
}

/// The dense products and elementwise values of which the outputs need only what lies on the
/// pattern of a sparse array. They may be far too large to build.
fn only_sampled(tape: &Tape) -> Nodes {
    let mut sampled = Nodes::default();
    if !tape.steps.iter().any(|step| step.array.is_sparse()) {
        return sampled;
    }
    let mut is_whole = vec![false; tape.len()];
    tape.outputs.iter().for_each(|&output| is_whole[output as usize] = true);
    for position in tape.topological_order().into_iter().rev() {
        let node = &tape.steps[position].array.0;
        let op = if let Source::Op(op) = &node.source { Some(op) } else { None };
        let whole = is_whole[position] || node.ty.storage.is_sparse();
        if !whole && op.is_some_and(|op| op.is_elementwise() || *op == Op::Matmul) {
            sampled.insert(address(node));
        }
        for (i, operand) in tape.operands(position).enumerate() {
            is_whole[operand] |= op.is_none_or(|op| op.reads_whole(i, node.ty.storage, whole));
        }
    }
    sampled
}
