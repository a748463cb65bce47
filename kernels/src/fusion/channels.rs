//! Keeps the channels last from one convolution to the next.
//!
//! Users put channels first, so a permutation follows each convolution and another precedes the
//! next. Doing the elementwise ops, slices and joins between them in the convolution's order makes
//! the two cancel.

use jounce_ir::{Graph, Node, Op, Role, Value, Values, inverse_order, simplify_outside};
use petgraph::unionfind::UnionFind;

use super::clusters::maker;

/// Rearranges a simplified graph, which may have named sizes.
pub fn keep_last(graph: Graph) -> Graph {
    if !graph.nodes().iter().any(|node| matches!(node.op, Op::Conv(_))) {
        return graph;
    }
    let mut connected = UnionFind::<usize>::new(graph.value_count());
    for node in graph.nodes() {
        // A broadcast reads as quickly in any order.
        let is_whole = |x: &&Value| !matches!(maker(&graph, **x), Some(Op::Broadcast { .. }));
        for operand in node.operands[..aligned(node)].iter().filter(is_whole) {
            connected.union(node.result().index(), operand.index());
        }
    }
    let labels = connected.into_labeling();
    let mut orders = vec![None; labels.len()];
    for node in graph.nodes() {
        if let Op::Permute(order) = &node.op
            && is_convolved(&graph, node.operands[0])
        {
            orders[labels[node.result().index()]].get_or_insert(order);
        }
    }
    simplify_outside(&graph.rewrite(|b, node, operands| {
        let (mut op, count) = (node.op.clone(), aligned(node));
        let Some(order) = orders[labels[node.result().index()]].filter(|_| count > 0) else {
            return b.apply(op, operands);
        };
        if let Op::Slice { axis, .. } | Op::Pad { axis, .. } | Op::Concat(axis) = &mut op {
            *axis = order[*axis];
        }
        let mut operands = Values::from(operands);
        for x in &mut operands[..count] {
            *x = b.apply(Op::Permute(inverse_order(order).into()), &[*x]);
        }
        let result = b.apply(op, &operands);
        b.apply(Op::Permute(order.clone()), &[result])
    }))
}

/// How many of a node's first operands have axes that line up with those of its result.
fn aligned(node: &Node) -> usize {
    match &node.op {
        Op::Slice { .. } | Op::Pad { .. } => 1,
        op if op.is_elementwise() || matches!(op, Op::Concat(_)) => node.operands.len(),
        _ => 0,
    }
}

/// Whether a value is the input or output side of a convolution, perhaps reshaped.
fn is_convolved(graph: &Graph, value: Value) -> bool {
    let reshape = graph.producer(value).filter(|node| matches!(node.op, Op::Reshape(_)));
    let source = reshape.map_or(value, |node| node.operands[0]);
    matches!(maker(graph, source), Some(Op::Conv(conv)) if conv.result != Role::Weights)
}
