//! One factorisation for both the values and the vectors of a matrix.

use rustc_hash::FxHashSet;

use crate::{Dim, Graph, Linalg, Node, Op};

/// Takes eigenvalues and singular values from a factorisation with vectors, where the graph has
/// one anyway, as their derivatives do.
pub(super) fn share(graph: Graph) -> Graph {
    let factorised = |node: &Node| match node.op {
        Op::Linalg(op) => Some((op, node.operands[0])),
        _ => None,
    };
    let present: FxHashSet<_> = graph.nodes().iter().filter_map(factorised).collect();
    let with_vectors = |node: &Node| {
        let (op, a) = factorised(node)?;
        let whole = match op {
            Linalg::Eigvalsh => Linalg::Eigh,
            Linalg::Svdvals => Linalg::Svd,
            _ => return None,
        };
        present.contains(&(whole, a)).then_some(whole)
    };
    if present.is_empty() || !graph.nodes().iter().any(|node| with_vectors(node).is_some()) {
        return graph;
    }
    graph.rewrite(|b, node, x| {
        let Some(op) = with_vectors(node) else { return b.apply(node.op.clone(), x) };
        let whole = b.apply(Op::Linalg(op), x);
        let (axis, len) = (b.ty(whole).rank() - 2, Dim::int(1));
        let last = &b.ty(whole).shape[axis] - &len;
        let start = b.apply(Op::value_of(&last), &[]);
        b.apply(Op::Slice { axis, len, step: 1 }, &[whole, start])
    })
}
