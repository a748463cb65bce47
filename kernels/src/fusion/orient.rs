//! Chooses the order of the axes in which elementwise ops are computed.
//!
//! A kernel visits elements in row-major order. Permuting the operands of a cluster, and its
//! results back, costs nothing, and lets the kernel follow a transposed input through memory, or
//! take in a reduction over middle axes as it goes.

use jounce_ir::{Axes, Graph, Op, Values, inverse_order, simplify_outside};

use super::clusters::{Choices, Cluster, maker};
use super::unroll::{MIN_ELEMENTS, best_axis};

/// A shorter axis would not fill a vector.
const MIN_LAST_LEN: usize = 16;

/// Returns the graph with some clusters permuted, if any gain by it.
pub fn orient(graph: &Graph) -> Option<Graph> {
    let choose = |c: &Cluster| like_sources(graph, c).or_else(|| for_reductions(graph, c));
    let chosen = Choices::new(graph, MIN_ELEMENTS, choose)?;
    Some(simplify_outside(&graph.rewrite(|b, node, operands| {
        let Some(order) = chosen.of(node).filter(|_| node.op.is_elementwise()) else {
            return b.apply(node.op.clone(), operands);
        };
        let permute = |&x| b.apply(Op::Permute(order.iter().copied().collect()), &[x]);
        let permuted: Values = operands.iter().map(permute).collect();
        let result = b.apply(node.op.clone(), &permuted);
        b.apply(Op::Permute(inverse_order(order).into_iter().collect()), &[result])
    })))
}

/// The order in which transposed sources lie, if they outweigh what needs the present one.
fn like_sources(graph: &Graph, cluster: &Cluster) -> Option<Vec<usize>> {
    let makers = || cluster.sources.iter().map(|&source| maker(graph, source));
    let (permute, order) = makers().flatten().find_map(|op| match op {
        Op::Permute(order) if !order.ends_with(&[order.len() - 1]) => {
            Some((op, inverse_order(order)))
        }
        _ => None,
    })?;
    let whole = makers().filter(|op| !matches!(op, Some(Op::Broadcast { .. })));
    let votes: isize = whole.map(|op| if op == Some(permute) { 1 } else { -1 }).sum();
    // A product reads any layout in place. Other readers may need a copy, which is a step more.
    let copies = cluster.exits.iter().filter(|x| !matches!(x.1, Some(Op::Matmul | Op::Permute(_))));
    let is_long = cluster.sizes[order[order.len() - 1]] >= MIN_LAST_LEN;
    (cluster.work > 0 && is_long && votes > 2 * copies.count() as isize).then_some(order)
}

/// The order that brings the reduced axes to one end, if nothing else needs the values.
fn for_reductions(graph: &Graph, cluster: &Cluster) -> Option<Vec<usize>> {
    let (long, reduced) = (cluster.axes(), cluster.partial_reductions().next()?);
    let agree = cluster.partial_reductions().all(|axes| axes == reduced);
    if cluster.work == 0 || !cluster.exits.is_empty() || !agree {
        return None;
    }
    let kept = (!reduced).below(cluster.sizes.len());
    let ends_reduced = reduced.contains(long.iter().next_back()?);
    let groups = if ends_reduced { [kept, reduced] } else { [reduced, kept] };
    let order: Vec<usize> = groups.into_iter().flat_map(Axes::iter).collect();
    let moves = !order.iter().filter(|&&axis| long.contains(axis)).is_sorted();
    (moves && best_axis(graph, cluster).is_none()).then_some(order)
}
