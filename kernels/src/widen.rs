//! Makes half floats accumulate in `f32` and round once, so that no back end has to.

use jounce_ir::{DType, Graph, Node, Op, Values, simplify_outside};

/// A simplified graph in which no op that [accumulates](Op::accumulates) does so in half floats,
/// apart from those that the device widens itself.
pub fn widen_halves(graph: Graph, is_native: impl Fn(&Op) -> bool) -> Graph {
    let dtype = |node: &Node| graph.ty(node.result()).dtype;
    let is_narrow =
        |node: &Node| node.op.accumulates() && dtype(node).is_half() && !is_native(&node.op);
    if !graph.nodes().iter().any(is_narrow) {
        return graph;
    }
    simplify_outside(&graph.rewrite(|b, node, operands| {
        if !is_narrow(node) {
            return b.apply(node.op.clone(), operands);
        }
        let widen = |&x| match b.ty(x).dtype.is_half() {
            true => b.apply(Op::Cast(DType::F32), &[x]),
            false => x,
        };
        let operands: Values = operands.iter().map(widen).collect();
        let wide = b.apply(node.op.clone(), &operands);
        b.apply(Op::Cast(dtype(node)), &[wide])
    }))
}
