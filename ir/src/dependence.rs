//! Dependence analysis: which elements of an input each element of a value is made from.

use smallvec::SmallVec;

use crate::{Axes, Dim, Graph, Node, Op, Role, Shape, Value};

/// For each axis of the input, the axis of a value that lines up with it, if one does: whatever
/// lies at index `i` of that axis depends only on what lies at index `i` of the input's.
pub(crate) type Alignment = SmallVec<[Option<u8>; 4]>;

/// How the values of a graph without calls depend on one of its inputs.
pub(crate) struct Dependence(Vec<Option<Alignment>>);

impl Dependence {
    /// Follows `input` into each result for which `follows` holds.
    pub fn new(graph: &Graph, input: Value, follows: impl Fn(&Node, Value) -> bool) -> Self {
        let mut known = Self(vec![None; graph.value_count()]);
        known.0[input.index()] = Some((0..graph.ty(input).rank() as u8).map(Some).collect());
        for node in graph.nodes() {
            let through = node.operands.iter().enumerate().filter_map(|(position, &operand)| {
                let moved = |axis: &Option<u8>| {
                    destination(graph, node, position, usize::from((*axis)?)).map(|axis| axis as u8)
                };
                Some(known.of(operand)?.iter().map(moved).collect::<Alignment>())
            });
            let shared = through
                .reduce(|a, b| a.iter().zip(b).map(|(&a, b)| a.filter(|_| a == b)).collect());
            for result in node.results().filter(|&result| follows(node, result)) {
                known.0[result.index()] = shared.clone();
            }
        }
        known
    }

    /// How a value lines up with the input, unless it does not depend on it.
    pub fn of(&self, value: Value) -> Option<&Alignment> {
        self.0[value.index()].as_ref()
    }
}

/// The axis of a node's result that lines up with an axis of its operand at `position`.
pub(crate) fn destination(
    graph: &Graph,
    node: &Node,
    position: usize,
    axis: usize,
) -> Option<usize> {
    let from = &graph.ty(node.operands[position]).shape;
    match &node.op {
        op if op.is_elementwise() => Some(axis),
        Op::Broadcast { shape, axes } => (!*axes).below(shape.rank()).iter().nth(axis),
        Op::Reshape(to) => reshaped(from, axis, to),
        Op::Permute(order) => order.iter().position(|&source| source == axis),
        Op::Slice { axis: along, .. }
        | Op::Pad { axis: along, .. }
        | Op::Concat(along)
        | Op::Fourier(_, along)
        | Op::Recurrence { axis: along, .. } => (axis != *along).then_some(axis),
        Op::Reduce(_, axes) => (!axes.contains(axis)).then(|| axis - axes.below(axis).len()),
        Op::Matmul => (axis != from.rank() - 1 - position).then_some(axis),
        Op::Conv(op) => {
            let has_batch = op.result != Role::Weights && op.operands()[position] != Role::Weights;
            (axis == 0 && has_batch).then_some(0)
        }
        Op::Linalg(op) => {
            let is_right_side = op.is_solve() && position == node.operands.len() - 1;
            (axis < from.rank() - 2 || is_right_side && axis == from.rank() - 1).then_some(axis)
        }
        Op::Sort | Op::Argsort { .. } => (axis != from.rank() - 1).then_some(axis),
        _ => None,
    }
}

/// The axis of `to` that has the same length as `axis` of `from`, and as many elements before it.
fn reshaped(from: &Shape, axis: usize, to: &Shape) -> Option<usize> {
    let before = |shape: &Shape, axis| -> Dim { shape.without(!Axes::all(axis)).elements() };
    (0..to.rank()).find(|&other| to[other] == from[axis] && before(to, other) == before(from, axis))
}
