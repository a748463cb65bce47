//! What the backward loop takes from the forward loop, and what it computes again.

use super::Step;
use crate::diff::pullback::Keep;
use crate::diff::split::{built, is_free};
use crate::{Binary, Node, Op, Unary, Value};

pub(super) struct Residuals {
    /// Values that are the same in each step, and are computed once, before both loops.
    pub hoisted: Vec<Value>,
    /// Values that the forward loop stacks.
    pub saved: Vec<Value>,
}

impl Residuals {
    /// The residuals of a backward loop that computes these values of a step.
    pub fn new(step: &Step, outputs: &[Value]) -> Self {
        let graph = step.graph();
        let is_built = built(graph, &graph.nodes().iter().collect::<Vec<_>>(), graph.outputs());
        let saved = saved(step, outputs, &is_built);
        let is_safe = safe_outside(step);
        let mut hoisted = Vec::new();
        walk(step, outputs, |node, value| {
            let i = value.index();
            let hoist = !step.varies[i] && is_built[i] && is_safe[i] && !is_free(&node.op);
            hoisted.extend(hoist.then_some(value));
            hoist || saved.binary_search(&value).is_ok()
        });
        Self { hoisted, saved }
    }
}

/// Goes back from `outputs`, but not past the results at which `stop` holds. Returns for each value
/// whether it was reached.
fn walk(step: &Step, outputs: &[Value], mut stop: impl FnMut(&Node, Value) -> bool) -> Vec<bool> {
    let mut reached = vec![false; step.graph().value_count()];
    let mut computed = reached.clone();
    outputs.iter().for_each(|output| reached[output.index()] = true);
    for node in step.graph().nodes().iter().rev() {
        node.results().for_each(|y| computed[y.index()] = reached[y.index()] && !stop(node, y));
        if node.results().any(|y| computed[y.index()]) {
            step.excerpt().operands(node, &computed).iter().for_each(|x| reached[x.index()] = true);
        }
    }
    reached
}

/// The values to stack, in order.
fn saved(step: &Step, outputs: &[Value], is_built: &[bool]) -> Vec<Value> {
    let graph = step.graph();
    let mut is_saved = vec![false; graph.value_count()];
    let reached = walk(step, outputs, |node, value| {
        let i = value.index();
        let stackable = is_built[i] && !graph.ty(value).storage.is_sparse();
        let primal = step.varies[i] && !step.late[i];
        is_saved[i] =
            step.keep == Keep::Residuals && primal && stackable && !follows_one(step, node);
        is_saved[i]
    });

    // What is one cheap op away from values that are there anyway need not be saved.
    let mut at_hand: Vec<_> = reached.iter().zip(&step.varies).map(|(&a, &b)| a || !b).collect();
    step.slices.iter().for_each(|(slice, _)| at_hand[slice.index()] = true);
    for node in graph.nodes().iter().filter(|node| is_free(&node.op) || is_cheap(&node.op)) {
        if node.operands.iter().all(|operand| at_hand[operand.index()]) {
            is_saved[node.result().index()] = false;
            at_hand[node.result().index()] |= is_free(&node.op);
        }
    }
    let carries = step.carries.iter().map(|&(carry, _)| carry).filter(|x| reached[x.index()]);
    let results = graph.nodes().iter().flat_map(Node::results).filter(|y| is_saved[y.index()]);
    carries.chain(results).collect()
}

/// Whether a node cheaply makes its result from just one value that varies, and is no larger.
/// Saving that value instead costs no more, and others may share it.
fn follows_one(step: &Step, node: &Node) -> bool {
    let grows = is_free(&node.op) && !matches!(node.op, Op::Slice { .. });
    let mut varying = node.operands.iter().filter(|operand| step.varies[operand.index()]);
    let Some(&source) = varying.next().filter(|_| grows || is_cheap(&node.op)) else {
        return false;
    };
    let (from, to) = (step.graph().ty(source), step.graph().ty(node.result()));
    let is_y = step.pullback.primals.iter().flatten().skip(step.carries.len());
    varying.all(|&other| other == source)
        && from.dtype.size() <= to.dtype.size()
        && !is_y.copied().any(|y| y == node.result())
}

/// Whether an op costs about as much as loading its result.
fn is_cheap(op: &Op) -> bool {
    use Binary::{Add, And, Max, Min, Mul, Or, Sub};
    use Unary::{Conj, Imag, Neg, Not, Real};
    matches!(op, Op::Compare(_) | Op::Select | Op::Cast(_) | Op::Complex | Op::Concat(_))
        || matches!(op, Op::Unary(Neg | Not | Conj | Real | Imag))
        || matches!(op, Op::Binary(Add | Sub | Mul | Max | Min | And | Or))
}

/// For each value, whether computing it outside the loop can cause no fault that the loop would
/// not. A loop of no steps causes none.
fn safe_outside(step: &Step) -> Vec<bool> {
    let mut is_safe = vec![true; step.graph().value_count()];
    if step.len.fixed().is_none_or(|len| len == 0) {
        for node in step.graph().nodes() {
            let safe = !node.op.can_fault() && node.operands.iter().all(|x| is_safe[x.index()]);
            node.results().for_each(|result| is_safe[result.index()] = safe);
        }
    }
    is_safe
}
