//! Turns a short axis into separate values.
//!
//! Reducing `[n, 3]` along either axis would leave most of each vector empty. As three arrays of
//! `[n]`, the work is vectorised along the long axis, and the sum over the three is two additions.
//! A sum over a middle axis becomes elementwise too, and so fuses with what is around it.

use jounce_ir::{
    Axes, Binary, Builder, DType, Dim, Graph, Node, Op, Scalar, Shape, Value, Values,
    simplify_outside,
};
use rustc_hash::FxHashMap;

use super::clusters::{Choices, Cluster, maker, sizes};

/// The longest axis that is unrolled on any device.
const SHORT: usize = 4;
/// With fewer rows, the longer code costs more than it saves.
const MIN_ROWS: usize = 64;
/// The longest axis that is unrolled for a CPU, and the longest first axis, which is often a batch.
const MAX_LEN: usize = 32;
const MAX_FIRST_LEN: usize = 8;
/// The most work per element that unrolling may make, which bounds the compile time.
const MAX_WORK: usize = 1600;
/// The fewest elements for which a CPU unrolls an axis, and a last one that is not short, which
/// gains less.
pub const MIN_ELEMENTS: usize = 1024;
const MIN_ELEMENTS_FOR_LAST: usize = 4096;
/// The width that estimates assume. It is fixed, so that plans are the same on every CPU.
const VECTOR_BYTES: usize = 64;
/// The vector operations that combine the lanes at the end of a row, and use the result.
const ACROSS_LANES: usize = 12;

/// Unrolls the shortest last axes where they are reduced, which suits every device.
pub fn shortest(graph: &Graph) -> Option<Graph> {
    let choose = |cluster: &Cluster| {
        let (rank, &len) = (cluster.sizes.len(), cluster.sizes.last()?);
        let is_short = (2..=SHORT).contains(&len) && cluster.elements() >= len * MIN_ROWS;
        (is_short && cluster.reductions.iter().any(|axes| axes.len() < rank)).then_some(rank - 1)
    };
    Some(unroll(graph, &Choices::new(graph, 2 * MIN_ROWS, choose)?))
}

/// Unrolls an axis of each cluster in which that saves vector operations.
pub fn for_vectors(graph: &Graph) -> Option<Graph> {
    Some(unroll(graph, &Choices::new(graph, MIN_ELEMENTS, |cluster| best_axis(graph, cluster))?))
}

/// The axis that [`for_vectors`] unrolls.
pub fn best_axis(graph: &Graph, cluster: &Cluster) -> Option<usize> {
    let axes = cluster.axes();
    let (first, last) = (axes.iter().next()?, axes.iter().next_back()?);
    let fits = |axis: usize| {
        let (len, work) = (cluster.sizes[axis], cluster.work + cluster.reductions.len());
        len <= if axis == first { MAX_FIRST_LEN } else { MAX_LEN } && len * work <= MAX_WORK
    };
    let least = if cluster.sizes[last] <= SHORT { MIN_ELEMENTS } else { MIN_ELEMENTS_FOR_LAST };
    if cluster.elements() >= least && fits(last) {
        let estimate = Estimate { graph, cluster, last };
        if 1.25 * estimate.unrolled() < estimate.as_rows() {
            return Some(last);
        }
    }
    let alone = cluster.partial_reductions().filter(|axes| axes.len() == 1);
    alone.flat_map(Axes::iter).find(|&axis| axis != last && fits(axis))
}

/// Counts a cluster's vector operations per element, with its last axis kept or unrolled.
struct Estimate<'a> {
    graph: &'a Graph,
    cluster: &'a Cluster<'a>,
    last: usize,
}

impl Estimate<'_> {
    fn as_rows(&self) -> f64 {
        let Cluster { sources, exits, .. } = self.cluster;
        let makers = sources.iter().map(|&x| (x, maker(self.graph, x)));
        let by_columns = makers.chain(exits.iter().copied()).filter(|x| self.is_by_columns(x.1));
        let moves: f64 = by_columns.map(|(value, _)| self.strided(value)).sum();
        self.along(self.last, self.has_rows()) + moves
    }

    fn unrolled(&self) -> f64 {
        let Cluster { sizes: lens, sources, exits, .. } = self.cluster;
        let load = |&value: &Value| match self.graph.producer(value) {
            Some(node) if let Op::Broadcast { axes, .. } = node.op => {
                let distinct: usize = sizes(self.graph, node.operands[0]).iter().product();
                let share = distinct as f64 / self.cluster.elements() as f64;
                if axes.contains(self.last) { 0.0 } else { share * self.strided(value) }
            }
            Some(node) if node.op == Op::Concat(self.last) => 0.0,
            _ => self.strided(value),
        };
        let stores = exits.iter().filter(|exit| !self.is_by_columns(exit.1));
        let moves = sources.iter().map(load).chain(stores.map(|exit| 1.5 * self.strided(exit.0)));
        // An axis that is shorter still will be unrolled in its turn.
        let next = self.next_axis();
        self.along(next, lens[next] > SHORT) + moves.sum::<f64>()
    }

    /// The work when an axis is vectorised, either row by row or straight across the rows.
    fn along(&self, axis: usize, has_rows: bool) -> f64 {
        let Cluster { sizes, work, cell, sources, reductions, exits } = self.cluster;
        let (len, lanes) = (sizes[axis], VECTOR_BYTES / cell.max(&4));
        let work = work + sources.len() + reductions.len() + exits.len();
        if !has_rows {
            return work as f64 / lanes as f64;
        }
        let ends = self.cluster.partial_reductions().filter(|axes| axes.contains(axis)).count();
        (len.div_ceil(lanes) * work + ends * ACROSS_LANES) as f64 / len as f64
    }

    /// The cost of an element of a column. Close ones take a permute for each vector that they
    /// span, and others move one by one.
    fn strided(&self, value: Value) -> f64 {
        let (len, cell) = (self.cluster.sizes[self.last], self.graph.ty(value).dtype.size());
        let span = (len * cell) as f64 / VECTOR_BYTES as f64;
        if cell >= 4 && span <= 0.5 { span } else { 1.25 }
    }

    /// Whether something tells the last axis from the one before, so that a loop cannot run on.
    fn has_rows(&self) -> bool {
        let parts = |axes: Axes| axes.contains(self.last) != axes.contains(self.next_axis());
        let breaks = |&source: &Value| match maker(self.graph, source) {
            Some(Op::Broadcast { axes, .. }) => parts(*axes),
            Some(Op::Slice { axis, .. }) => *axis == self.last,
            _ => false,
        };
        self.cluster.partial_reductions().any(parts) || self.cluster.sources.iter().any(breaks)
    }

    /// Whether an op joins or takes single entries of the last axis.
    fn is_by_columns(&self, op: Option<&Op>) -> bool {
        match op {
            Some(Op::Concat(axis)) => *axis == self.last,
            Some(Op::Slice { axis, len, .. }) => *axis == self.last && len.fixed() == Some(1),
            _ => false,
        }
    }

    fn next_axis(&self) -> usize {
        self.cluster.axes().below(self.last).iter().next_back().expect("there are many rows")
    }
}

/// Writes out the products of many rows with tiny matrices, and of many tiny matrices, so that
/// they fuse and are vectorised along the long axis.
pub fn tiny_products(graph: &Graph) -> Option<Graph> {
    let is_tiny = |node: &Node| {
        if node.op != Op::Matmul
            || !matches!(graph.ty(node.result()).dtype, DType::F32 | DType::F64)
        {
            return false;
        }
        let [left, result] = [node.operands[0], node.result()].map(|x| sizes(graph, x));
        let (rank, terms) = (result.len(), left[left.len() - 1]);
        let is_narrow =
            (1..=SHORT).contains(&terms) && result[rank - 1].min(result[rank - 2]) <= SHORT;
        is_narrow
            && result.iter().fold(1usize, |n, &len| n.saturating_mul(len)) >= MIN_ELEMENTS_FOR_LAST
    };
    graph.nodes().iter().any(is_tiny).then_some(())?;
    let mut parts = Parts::default();
    Some(simplify_outside(&graph.rewrite(|b, node, operands| {
        if !is_tiny(node) {
            return b.apply(node.op.clone(), operands);
        }
        let shape = &graph.ty(node.result()).shape;
        let mut factors = |operand: usize, axis: usize| -> Values {
            let spread = Op::Broadcast { shape: shape.clone(), axes: Axes::one(axis) };
            let entries = parts.of(b, operands[operand], axis);
            entries.into_iter().map(|entry| b.apply(spread.clone(), &[entry])).collect()
        };
        let (left, right) = (factors(0, shape.rank() - 1), factors(1, shape.rank() - 2));
        if left.len() == 1 {
            return b.binary(Binary::Mul, left[0], right[0]);
        }
        // A sum of negative zeros is positive.
        let zero = b.full(Scalar::of(graph.ty(node.result()).dtype, 0.0), shape);
        (0..left.len()).fold(zero, |sum, i| b.apply(Op::Fma, &[left[i], right[i], sum]))
    })))
}

fn unroll(graph: &Graph, chosen: &Choices<usize>) -> Graph {
    let mut parts = Parts::default();
    simplify_outside(&graph.rewrite(|b, node, operands| {
        let Some(&axis) = chosen.of(node) else { return b.apply(node.op.clone(), operands) };
        let entries: Vec<Values> = operands.iter().map(|&x| parts.of(b, x, axis)).collect();
        let Op::Reduce(op, axes) = node.op else {
            let nth = |i: usize| entries.iter().map(|operand| operand[i]).collect::<Values>();
            let results =
                (0..entries[0].len()).map(|i| b.apply(node.op.clone(), &nth(i))).collect();
            return parts.join(b, results, axis);
        };
        let others = axes.iter().filter(|&other| other != axis);
        let reduce =
            Op::Reduce(op, others.map(|other| other - usize::from(other > axis)).collect());
        let entries = entries[0].iter().copied();
        if axes.contains(axis) {
            let ty = b.ty(operands[0]).clone();
            let shape = ty.shape.without(Axes::one(axis));
            let start = op.needs_identity(ty.dtype).then(|| b.full(op.identity(ty.dtype), &shape));
            let terms = start.into_iter().chain(entries);
            let combined = terms.reduce(|x, y| b.binary(op.combiner(), x, y));
            return b.apply(reduce, &[combined.expect("a short axis is not empty")]);
        }
        let reduced = entries.map(|entry| b.apply(reduce.clone(), &[entry])).collect();
        parts.join(b, reduced, axis - axes.below(axis).len())
    }))
}

/// The entries of values along an axis, so that a join which nothing else reads stays dead.
#[derive(Default)]
struct Parts(FxHashMap<(Value, usize), Values>);

impl Parts {
    fn of(&mut self, b: &mut Builder, whole: Value, axis: usize) -> Values {
        let cut = || {
            let shape = b.ty(whole).shape.clone();
            let entry = |i| {
                let start = b.apply(Op::Const(Scalar::new::<i64>(i)), &[]);
                let slice = b.apply(Op::Slice { axis, len: Dim::int(1), step: 1 }, &[whole, start]);
                b.apply(Op::Reshape(shape.without(Axes::one(axis))), &[slice])
            };
            (0..shape[axis].as_int().expect("shapes are concrete")).map(entry).collect()
        };
        self.0.entry((whole, axis)).or_insert_with(cut).clone()
    }

    fn join(&mut self, b: &mut Builder, entries: Values, axis: usize) -> Value {
        let mut dims = b.ty(entries[0]).shape.to_vec();
        dims.insert(axis, Dim::int(1));
        let shape: Shape = dims.into_iter().collect();
        let slices: Values =
            entries.iter().map(|&x| b.apply(Op::Reshape(shape.clone()), &[x])).collect();
        let whole = b.apply(Op::Concat(axis), &slices);
        self.0.insert((whole, axis), entries);
        whole
    }
}
