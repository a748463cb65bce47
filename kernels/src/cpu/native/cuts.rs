//! Where to cut the arrays of a region into registers.
//!
//! Arrays that meet in elementwise ops or carries are cut alike, at the ends of the ranges that
//! are sliced from or joined into any of them. Those views then cost nothing, and the parts of a
//! state do not wait for each other. Cuts affect only speed.

use std::ops::Range;

use jounce_ir::{Graph, Node, Op, Value};
use petgraph::unionfind::UnionFind;

use super::count;
use crate::layout::Along;

/// Up to so many parts, a register for each is cheaper than shuffling them within fewer.
const FEW_PARTS: usize = 6;

/// The cuts of each value of a region.
pub struct Cuts<'a> {
    graph: &'a Graph,
    classes: Vec<usize>,
    /// Per class, the ends of its parts in order, apart from the last.
    ends: Vec<Vec<usize>>,
}

impl<'a> Cuts<'a> {
    /// Cuts a region whose first outputs become the inputs `carried`, if its arrays are all small.
    pub fn new(graph: &'a Graph, carried: Range<usize>, lanes: usize) -> Option<Self> {
        values(graph).try_for_each(|value| count(graph.ty(value)).map(drop))?;
        let mut sets = UnionFind::<usize>::new(graph.value_count());
        let mut join = |a: Value, b: Value| {
            // One broadcast may serve arrays that have nothing else to do with each other.
            if !graph.producer(b).is_some_and(|node| matches!(node.op, Op::Broadcast { .. })) {
                sets.union(a.index(), b.index());
            }
        };
        graph.inputs()[carried].iter().zip(graph.outputs()).for_each(|(&a, &b)| join(a, b));
        for node in graph.nodes() {
            if node.op.is_elementwise() || matches!(node.op, Op::Reshape(_)) {
                node.operands.iter().for_each(|&operand| join(node.result(), operand));
            }
        }
        let classes = sets.into_labeling();
        let mut ranges = vec![(0, Vec::new()); classes.len()];
        for (value, found) in graph.nodes().iter().filter_map(|node| parts(graph, node)) {
            let (len, all) = &mut ranges[classes[value.index()]];
            *len = count(graph.ty(value))?;
            all.extend(found);
        }
        let ends = ranges.into_iter().map(|(len, ranges)| choose(len, ranges, lanes)).collect();
        Some(Self { graph, classes, ends })
    }

    /// The elements of a value that go in each of its registers.
    pub fn pieces(&self, value: Value, lanes: usize) -> Pieces {
        let len = count(self.graph.ty(value)).expect("the arrays are small");
        let ends = self.ends[self.classes[value.index()]].iter().copied().chain([len]);
        let mut start = 0;
        ends.flat_map(|end| chunks(std::mem::replace(&mut start, end)..end, lanes)).collect()
    }

    /// Whether every array that is computed has only parts of at most so many elements.
    pub fn fit(&self, lanes: usize) -> bool {
        let mut computed = self.graph.nodes().iter().filter(|node| {
            node.op.is_elementwise() || matches!(node.op, Op::Matmul | Op::Control(_))
        });
        computed.all(|node| {
            node.results()
                .flat_map(|value| self.pieces(value, lanes + 1))
                .all(|piece| piece.len() <= lanes)
        })
    }
}

/// Consecutive ranges that cover an array, each of which fits a register.
pub type Pieces = smallvec::SmallVec<[Range<usize>; 4]>;

/// A range in pieces that fill their registers.
pub fn chunks(range: Range<usize>, lanes: usize) -> Pieces {
    range.clone().step_by(lanes).map(|start| start..range.end.min(start + lanes)).collect()
}

/// The inputs of a region and the results of its nodes.
fn values(graph: &Graph) -> impl Iterator<Item = Value> {
    graph.inputs().iter().copied().chain(graph.nodes().iter().flat_map(Node::results))
}

/// The array of which a node takes or fills consecutive elements, and their ranges.
fn parts(graph: &Graph, node: &Node) -> Option<(Value, Vec<Range<usize>>)> {
    let (whole, axis, parts) = match node.op {
        Op::Slice { axis, step: 1, .. } => (node.operands[0], axis, &[node.result()][..]),
        Op::Pad { axis, step: 1, .. } => (node.result(), axis, &node.operands[..1]),
        Op::Concat(axis) => (node.result(), axis, &node.operands[..]),
        _ => return None,
    };
    let Along { outer, inner, .. } = Along::new(&graph.ty(whole).shape.fixed()?, axis);
    let mut end = match node.op {
        Op::Concat(_) => 0,
        _ => usize::try_from(graph.constant(node.operands[1])?.to::<i64>())
            .ok()?
            .checked_mul(inner)?,
    };
    let mut ranges = Vec::new();
    for &part in parts {
        let start = end;
        end = start.checked_add(count(graph.ty(part))?)?;
        ranges.push(start..end);
    }
    (outer == 1 && end <= count(graph.ty(whole))?).then_some((whole, ranges))
}

/// The ends of the ranges, unless they are many and short, or overlap as those of a stencil do.
fn choose(len: usize, mut ranges: Vec<Range<usize>>, lanes: usize) -> Vec<usize> {
    let ends = ranges.iter().flat_map(|range| [range.start, range.end]);
    let mut ends: Vec<usize> = ends.filter(|&end| 0 < end && end < len).collect();
    ends.sort_unstable();
    ends.dedup();
    ranges.sort_unstable_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
    let mut open = vec![len];
    let are_nested = ranges.iter().all(|range| {
        while open.pop_if(|end| *end <= range.start).is_some() {}
        let fits = open.last().is_none_or(|&end| range.end <= end);
        open.push(range.end);
        fits
    });
    let are_few = ends.len() < FEW_PARTS.max(2 * len.div_ceil(lanes));
    if are_nested && are_few { ends } else { Vec::new() }
}
