//! Computes elementwise ops on padded, rolled or joined arrays piece by piece.
//!
//! Within a piece, each operand is a plain view of one array. So a stencil is one pass over its
//! interior and some thin ones over its edges, and the padded array is never made.

use std::ops::Range;

use jounce_ir::{
    Axes, Builder, Dim, Graph, Node, Op, Scalar, Shape, Value, Values, simplify_outside,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::clusters::{Choices, Cluster};
use super::joins::{Join, fixed_start};

/// A smaller array is copied in less time than the edges take.
const MIN_ELEMENTS: usize = 1 << 14;
/// Enough for both faces on each of three axes.
const MAX_PIECES: usize = 27;
/// The most work in all the pieces together, which bounds the compile time.
const MAX_WORK: usize = 1600;
/// How many slices and joins are seen through, which keeps the pass linear.
const MAX_DEPTH: usize = 8;
/// Shorter rows would not fill a vector.
const MIN_ROW: usize = 16;

/// A range on each axis.
type Piece = SmallVec<[Range<usize>; 4]>;

/// Where pieces start and end on each axis, ascending.
struct Grid(Vec<Vec<usize>>);

/// Where a piece of a value comes from.
enum Found {
    Zeros,
    In(Value, Piece),
    /// From several arrays, two of which meet so far into the piece on this axis.
    Seam {
        axis: usize,
        at: usize,
    },
}

/// Returns the graph with some clusters cut into pieces, if any gain by it. It may have named
/// sizes; a value that has one is left whole.
pub fn cut(graph: &Graph) -> Option<Graph> {
    graph.nodes().iter().find(|node| matches!(node.op, Op::Concat(_) | Op::Pad { .. }))?;
    let views = Views::new(graph);
    let chosen = Choices::new(graph, MIN_ELEMENTS, |cluster| views.grid(cluster))?;
    // The new value for each old one that has been read, and the pieces of each old one.
    let (mut new, mut known) = (FxHashMap::default(), FxHashMap::<Value, Values>::default());
    Some(simplify_outside(&graph.rewrite(|b, node, operands| {
        new.extend(node.operands.iter().copied().zip(operands.iter().copied()));
        let Some(grid) = chosen.of(node) else { return b.apply(node.op.clone(), operands) };
        let compute = |(i, piece): (usize, &Piece)| {
            let operand = |x: &Value| match known.get(x) {
                Some(pieces) => pieces[i],
                None => views.take(b, *x, piece, &new),
            };
            let operands: Values = node.operands.iter().map(operand).collect();
            b.apply(node.op.clone(), &operands)
        };
        let results: Values = grid.pieces().iter().enumerate().map(compute).collect();
        if let Op::Reduce(op, _) = node.op {
            let total = results.into_iter().reduce(|x, y| b.binary(op.combiner(), x, y));
            return total.expect("there are pieces");
        }
        known.insert(node.result(), results.clone());
        grid.join(b, results)
    })))
}

impl Grid {
    /// In row-major order.
    fn pieces(&self) -> Vec<Piece> {
        self.0.iter().fold(vec![Piece::new()], |pieces, bounds| {
            let extend = |piece: Piece| {
                bounds
                    .windows(2)
                    .map(move |at| piece.iter().cloned().chain(Some(at[0]..at[1])).collect())
            };
            pieces.into_iter().flat_map(extend).collect()
        })
    }

    fn join(&self, b: &mut Builder, mut parts: Values) -> Value {
        for (axis, bounds) in self.0.iter().enumerate().rev().filter(|(_, bounds)| bounds.len() > 2)
        {
            parts =
                parts.chunks(bounds.len() - 1).map(|row| b.apply(Op::Concat(axis), row)).collect();
        }
        parts[0]
    }

    /// Whether the cuts leave many elements in short rows.
    fn wastes_lanes(&self) -> bool {
        let bounds = &self.0[self.0.len() - 1];
        let lens = bounds.windows(2).map(|at| at[1] - at[0]);
        bounds.len() > 2
            && 8 * lens.filter(|&len| len < MIN_ROW).sum::<usize>() > bounds[bounds.len() - 1]
    }
}

/// The slices and joins of a graph.
struct Views<'a> {
    graph: &'a Graph,
    /// The values that are made in any case: other ops read them, or making them may find a fault.
    made: Vec<bool>,
}

impl<'a> Views<'a> {
    fn new(graph: &'a Graph) -> Self {
        let mut made = vec![false; graph.value_count()];
        let mut fallible = made.clone();
        for node in graph.nodes() {
            let is_view = slice_start(graph, node).is_some() || Join::of(graph, node).is_some();
            let faults = !is_view && (node.op.can_fault() || matches!(node.op, Op::Control(_)));
            let faults = faults || node.operands.iter().any(|x| fallible[x.index()]);
            node.results().for_each(|x| fallible[x.index()] = faults);
            if !is_view && !node.op.is_elementwise() {
                node.operands.iter().for_each(|x| made[x.index()] = true);
            }
        }
        graph.outputs().iter().for_each(|x| made[x.index()] = true);
        made.iter_mut().zip(fallible).for_each(|(made, fallible)| *made |= fallible);
        Self { graph, made }
    }

    /// The coarsest grid that has no seam within a piece, if it is worth having.
    fn grid(&self, cluster: &Cluster) -> Option<Grid> {
        let all = Axes::all(cluster.sizes.len());
        if cluster.work == 0 || cluster.reductions.iter().any(|&axes| axes != all) {
            return None;
        }
        let mut grid = Grid(cluster.sizes.iter().map(|&size| vec![0, size]).collect());
        let most = MAX_PIECES.min(MAX_WORK / cluster.work);
        loop {
            let pieces = Some(grid.pieces()).filter(|pieces| pieces.len() <= most)?;
            let seam_in = |piece: &Piece| {
                cluster.sources.iter().find_map(|&source| match self.find(source, piece.clone()) {
                    Found::Seam { axis, at } => Some((axis, piece[axis].start + at)),
                    Found::Zeros | Found::In(..) => None,
                })
            };
            let Some((axis, at)) = pieces.iter().find_map(seam_in) else {
                return (pieces.len() > 1 && !grid.wastes_lanes()).then_some(grid);
            };
            grid.0[axis].push(at);
            grid.0[axis].sort_unstable();
        }
    }

    fn find(&self, mut value: Value, mut piece: Piece) -> Found {
        for _ in 0..MAX_DEPTH {
            let Some(node) = self.graph.producer(value) else { break };
            if let Some((axis, start)) = slice_start(self.graph, node) {
                piece[axis] = piece[axis].start + start..piece[axis].end + start;
                value = node.operands[0];
                continue;
            }
            let is_open = !self.made[value.index()] && node.operands.len() <= MAX_PIECES;
            let join = is_open.then(|| Join::of(self.graph, node)).flatten();
            let Some(Join { axis, stretches, reversed: false }) = join else { break };
            let Range { start, end } = piece[axis];
            let part = stretches.iter().rfind(|part| part.start <= start).expect("one is first");
            if part.start + part.len < end {
                return Found::Seam { axis, at: part.start + part.len - start };
            }
            let Some(source) = part.source else { return Found::Zeros };
            (value, piece[axis]) = (source, start - part.start..end - part.start);
        }
        Found::In(value, piece)
    }

    /// A piece of an old value, from the `new` values that stand for old ones.
    fn take(
        &self,
        b: &mut Builder,
        value: Value,
        piece: &Piece,
        new: &FxHashMap<Value, Value>,
    ) -> Value {
        let (source, ranges) = match self.find(value, piece.clone()) {
            Found::In(source, ranges) => (new[&source], ranges),
            Found::Zeros => {
                let shape: Shape = piece.iter().map(|range| Dim::from(range.len())).collect();
                return b.full(Scalar::of(self.graph.ty(value).dtype, 0.0), &shape);
            }
            Found::Seam { .. } => unreachable!("the grid is cut at every seam"),
        };
        ranges.into_iter().enumerate().fold(source, |x, (axis, range)| {
            let start = b.apply(Op::Const((range.start as i64).into()), &[]);
            b.apply(Op::Slice { axis, len: range.len().into(), step: 1 }, &[x, start])
        })
    }
}

/// The axis and start of a slice of consecutive entries, if they are known and in range.
fn slice_start(graph: &Graph, node: &Node) -> Option<(usize, usize)> {
    let Op::Slice { axis, ref len, step: 1 } = node.op else { return None };
    let (size, start) =
        (&graph.ty(node.operands[0]).shape[axis], graph.constant(node.operands[1])?);
    Some((axis, fixed_start(start, len.fixed()?, 1, size.fixed()?)?))
}
