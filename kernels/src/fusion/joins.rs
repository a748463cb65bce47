//! Concatenations and pads, as stretches along an axis.

use jounce_ir::{Dim, Graph, Node, Op, Scalar, Value};
use smallvec::{SmallVec, smallvec};

/// An array that is others laid end to end.
pub struct Join {
    pub axis: usize,
    pub stretches: SmallVec<[Stretch; 3]>,
    /// Whether each source is laid in reverse.
    pub reversed: bool,
}

/// The entries that one source fills, or that are zero if there is none.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub start: usize,
    pub len: usize,
    pub source: Option<Value>,
}

impl Join {
    /// What a node joins, if it is a concatenation or a pad whose place is known and in range.
    pub fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let len = |value: Value, axis: usize| graph.ty(value).shape.get(axis).and_then(Dim::fixed);
        let (axis, reversed, parts): (_, _, SmallVec<[_; 3]>) = match node.op {
            Op::Concat(axis) => {
                let parts = node.operands.iter().map(|&x| Some((len(x, axis)?, Some(x))));
                (axis, false, parts.collect::<Option<_>>()?)
            }
            Op::Pad { axis, step: step @ (1 | -1), .. } => {
                let x = node.operands[0];
                let (inner, all) = (len(x, axis)?, len(node.result(), axis)?);
                let start = fixed_start(graph.constant(node.operands[1])?, inner, step, all)?;
                let before = if step == 1 { start } else { start + 1 - inner };
                (
                    axis,
                    step < 0,
                    smallvec![(before, None), (inner, Some(x)), (all - before - inner, None)],
                )
            }
            _ => return None,
        };
        let mut end = 0;
        let lay = |(len, source)| {
            end += len;
            Stretch { start: end - len, len, source }
        };
        Some(Self { axis, reversed, stretches: parts.into_iter().map(lay).collect() })
    }
}

/// Marks the joins that only another join reads, and the reshapes between the two. Their parts can
/// go straight to their places in the outermost.
pub fn nested(graph: &Graph, nodes: &[&Node]) -> Vec<bool> {
    let mut nested = vec![false; graph.value_count()];
    if nodes.iter().filter(|node| matches!(node.op, Op::Concat(_) | Op::Pad { .. })).count() < 2 {
        return nested;
    }
    let mut readers = vec![0usize; graph.value_count()];
    let reads = nodes.iter().flat_map(|node| &node.operands).chain(graph.outputs());
    reads.for_each(|value| readers[value.index()] += 1);
    let long_axes = |x: Value| graph.ty(x).shape.iter().filter(|dim| dim.fixed() != Some(1));
    let is_join = |node: &Node| Join::of(graph, node).is_some_and(|join| !join.reversed);
    let can_nest = |node: &Node| match node.op {
        Op::Reshape(_) => long_axes(node.result()).eq(long_axes(node.operands[0])),
        _ => is_join(node),
    };
    for node in nodes.iter().rev() {
        if is_join(node) || matches!(node.op, Op::Reshape(_)) && nested[node.result().index()] {
            for &x in node.operands.iter().filter(|x| readers[x.index()] == 1) {
                nested[x.index()] =
                    graph.ty(x).rank() > 0 && graph.producer(x).is_some_and(can_nest);
            }
        }
    }
    nested
}

/// The start of `len` entries along an axis, if it keeps them all in range.
pub fn fixed_start(start: Scalar, len: usize, step: i64, size: usize) -> Option<usize> {
    let first = start.to::<i64>();
    let last = first.checked_add(step.checked_mul(len.checked_sub(1)? as i64)?)?;
    [first, last].iter().all(|entry| (0..size as i64).contains(entry)).then_some(first as usize)
}
