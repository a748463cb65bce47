//! Cutting a graph in two, so that a backward pass can run later than its forward pass.

use super::Memo;
use super::extract::Excerpt;
use crate::{Graph, Node, Op, Value};

/// Cuts a graph into `(early inputs) -> (early outputs.., saved..)` and
/// `(early inputs.., saved.., late inputs..) -> (late outputs)`.
///
/// The first graph computes only what the early outputs need. Of that, it saves what the second
/// reads, except for views, constants and dense values that are only sampled at a pattern, which the
/// second makes again. A loop runs once, in the first graph, which saves what it has stacked.
/// So does each collective that needs no late input.
///
/// # Panics
/// If the graph has fewer inputs or outputs than are said to be early, or an early output depends
/// on a late input, or its calls have constraints that contradict each other.
pub fn split(graph: &Graph, early_inputs: usize, early_outputs: usize) -> (Graph, Graph) {
    let graph = graph.inlined().expect("the constraints do not contradict each other");
    let (early_inputs, late_inputs) = graph.inputs().split_at(early_inputs);
    let (early_outputs, late_outputs) = graph.outputs().split_at(early_outputs);

    let memo = Memo::default();
    let excerpt = Excerpt::new(&graph, &memo);
    let effects = excerpt.effects(early_inputs);
    let roots = [early_outputs, &effects].concat();
    let early = excerpt.needed(early_inputs.iter().copied(), &roots);
    let early_nodes = computing(&graph, &early);
    let is_built = built(&graph, &early_nodes, &roots);
    let is_late = memo.dependents(&graph, late_inputs);

    let mut worth_saving = vec![false; graph.value_count()];
    let mut is_constant = vec![false; graph.value_count()];
    for node in early_nodes {
        let constant = (node.op.is_elementwise() || is_free(&node.op))
            && node.operands.iter().all(|operand| is_constant[operand.index()]);
        for result in node.results().map(Value::index) {
            is_constant[result] = constant;
            worth_saving[result] =
                is_built[result] && !is_late[result] && !constant && !is_free(&node.op);
        }
    }

    let results = graph.nodes().iter().flat_map(Node::results);
    let given = results.filter(|v| worth_saving[v.index()]).chain(graph.inputs().iter().copied());
    let mut late_effects = excerpt.effects(graph.inputs());
    late_effects.retain(|effect| !early[effect.index()]);
    let late = excerpt.needed(given, &[late_outputs, &late_effects].concat());
    let read = computing(&graph, &late).into_iter().flat_map(|node| excerpt.operands(node, &late));
    let saved: Vec<_> = (read.chain(late_outputs.iter().copied()))
        .filter(|v| std::mem::take(&mut worth_saving[v.index()]))
        .collect();

    let first = excerpt.keeping(early_inputs, &[early_outputs, &saved].concat(), &effects);
    let given = [early_inputs, &saved, late_inputs].concat();
    (first, excerpt.keeping(&given, late_outputs, &late_effects))
}

/// The nodes that have a needed result, in order.
fn computing<'a>(graph: &'a Graph, needed: &[bool]) -> Vec<&'a Node> {
    graph.nodes().iter().filter(|node| node.results().any(|y| needed[y.index()])).collect()
}

/// For each value, whether computing `outputs` by these nodes needs all that it stores.
pub(super) fn built(graph: &Graph, nodes: &[&Node], outputs: &[Value]) -> Vec<bool> {
    let mut is_built = vec![false; graph.value_count()];
    outputs.iter().for_each(|output| is_built[output.index()] = true);
    for node in nodes.iter().rev() {
        if let Op::Control(_) = node.op {
            let values = node.results().chain(node.operands.iter().copied());
            values.for_each(|value| is_built[value.index()] = true);
            continue;
        }
        let (result, storage) = (node.result().index(), graph.ty(node.result()).storage);
        is_built[result] |= storage.is_sparse();
        for (position, operand) in node.operands.iter().enumerate() {
            is_built[operand.index()] |= node.op.reads_whole(position, storage, is_built[result]);
        }
    }
    is_built
}

/// Whether an op only makes a constant, or rearranges its operand.
pub(super) fn is_free(op: &Op) -> bool {
    use Op::{Broadcast, Const, Detach, Iota, Pad, Permute, Reshape, Size, Slice};
    matches!(op, Const(_) | Size(_) | Iota(_) | Detach)
        || matches!(op, Broadcast { .. } | Reshape(_) | Permute(_) | Slice { .. } | Pad { .. })
}
