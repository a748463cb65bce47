//! Cutting a graph in two, so that a backward pass can run later than its forward pass.

use crate::{Builder, Graph, Node, Op, Value, Values};

/// Cuts a graph into `(early inputs) -> (early outputs.., saved..)` and
/// `(early inputs.., saved.., late inputs..) -> (late outputs)`.
///
/// The first graph computes only what the early outputs need. Of that, it saves what the second
/// reads, except for views, constants and dense values that are only sampled at a pattern, which the
/// second makes again.
///
/// # Panics
/// If the graph has fewer inputs or outputs than are said to be early, or an early output depends
/// on a late input, or its calls have constraints that contradict each other.
pub fn split(graph: &Graph, early_inputs: usize, early_outputs: usize) -> (Graph, Graph) {
    let graph = graph.inlined().expect("the constraints do not contradict each other");
    let (early_inputs, late_inputs) = graph.inputs().split_at(early_inputs);
    let (early_outputs, late_outputs) = graph.outputs().split_at(early_outputs);

    let mut worth_saving = vec![false; graph.value_count()];
    let mut is_constant = vec![false; graph.value_count()];
    let early_nodes = between(&graph, early_inputs, early_outputs);
    let is_built = built(&graph, &early_nodes, early_outputs);
    for node in early_nodes {
        let constant = (node.op.is_elementwise() || is_free(&node.op))
            && node.operands.iter().all(|operand| is_constant[operand.index()]);
        is_constant[node.result().index()] = constant;
        worth_saving[node.result().index()] =
            is_built[node.result().index()] && !constant && !is_free(&node.op);
    }

    let candidates: Vec<_> =
        graph.nodes().iter().map(Node::result).filter(|v| worth_saving[v.index()]).collect();
    let late_nodes = between(&graph, &candidates, late_outputs);
    let read = late_nodes.iter().flat_map(|node| &node.operands).chain(late_outputs);
    let saved: Vec<_> =
        read.copied().filter(|v| std::mem::take(&mut worth_saving[v.index()])).collect();

    let first = extract(&graph, early_inputs, &[early_outputs, &saved].concat());
    (first, extract(&graph, &[early_inputs, &saved, late_inputs].concat(), late_outputs))
}

/// For each value, whether computing `outputs` by these nodes needs all that it stores.
fn built(graph: &Graph, nodes: &[&Node], outputs: &[Value]) -> Vec<bool> {
    let mut is_built = vec![false; graph.value_count()];
    outputs.iter().for_each(|output| is_built[output.index()] = true);
    for node in nodes.iter().rev() {
        let (result, storage) = (node.result().index(), graph.ty(node.result()).storage);
        is_built[result] |= storage.is_sparse();
        for (position, operand) in node.operands.iter().enumerate() {
            is_built[operand.index()] |= node.op.reads_whole(position, storage, is_built[result]);
        }
    }
    is_built
}

/// Whether an op only makes a constant, or rearranges its operand.
fn is_free(op: &Op) -> bool {
    use Op::{Broadcast, Const, Detach, Iota, Pad, Permute, Reshape, Size, Slice};
    matches!(op, Const(_) | Size(_) | Iota(_) | Detach)
        || matches!(op, Broadcast { .. } | Reshape(_) | Permute(_) | Slice { .. } | Pad { .. })
}

/// The nodes that compute `outputs` once `given` are known, in order.
fn between<'a>(graph: &'a Graph, given: &[Value], outputs: &[Value]) -> Vec<&'a Node> {
    let (mut known, mut needed) =
        (vec![false; graph.value_count()], vec![false; graph.value_count()]);
    given.iter().for_each(|value| known[value.index()] = true);
    outputs.iter().for_each(|value| needed[value.index()] = true);
    let mut nodes = Vec::new();
    for node in graph.nodes().iter().rev() {
        if needed[node.result().index()] && !known[node.result().index()] {
            node.operands.iter().for_each(|operand| needed[operand.index()] = true);
            nodes.push(node);
        }
    }
    nodes.reverse();
    nodes
}

/// The part of a graph without calls that leads from some of its values to others.
pub(super) fn extract(graph: &Graph, inputs: &[Value], outputs: &[Value]) -> Graph {
    let mut builder = Builder::default();
    graph.constraints().iter().for_each(|constraint| builder.constrain(constraint.clone()));
    let mut map = vec![None; graph.value_count()];
    for &input in inputs {
        map[input.index()] = Some(builder.input(graph.ty(input).clone()));
    }
    let lookup = |map: &[Option<Value>], values: &[Value]| -> Values {
        values.iter().map(|v| map[v.index()].expect("an output depends on a late input")).collect()
    };
    for node in between(graph, inputs, outputs) {
        builder.origin = node.origin;
        let result = builder.apply(node.op.clone(), &lookup(&map, &node.operands));
        map[node.result().index()] = Some(result);
    }
    builder.finish(lookup(&map, outputs))
}
