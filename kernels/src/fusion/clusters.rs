//! Values of one shape that elementwise ops connect, which must be rearranged together.

use jounce_ir::{Axes, Graph, Node, Op, Value};
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::kernel::cost;
use crate::layout::Sizes;

/// Connected elementwise ops, with what they read and what reads them.
#[derive(Default)]
pub struct Cluster<'a> {
    pub sizes: Sizes,
    /// The work of its ops on one element.
    pub work: usize,
    /// The bytes in its widest real number.
    pub cell: usize,
    /// The operands that other ops make, except those that repeat one number.
    pub sources: Vec<Value>,
    /// The axes of each reduction of its values.
    pub reductions: Vec<Axes>,
    /// Its results that are read in other ways, each with one reader, or none for an output.
    pub exits: Vec<(Value, Option<&'a Op>)>,
}

/// What has been chosen for some clusters.
pub struct Choices<T> {
    labels: Vec<usize>,
    chosen: FxHashMap<usize, T>,
}

impl Cluster<'_> {
    pub fn elements(&self) -> usize {
        self.sizes.iter().product()
    }

    /// The axes that are longer than 1.
    pub fn axes(&self) -> Axes {
        (0..self.sizes.len()).filter(|&axis| self.sizes[axis] > 1).collect()
    }

    /// The axes of each reduction that leaves more than one number, of those longer than 1.
    pub fn partial_reductions(&self) -> impl Iterator<Item = Axes> {
        let all = self.axes();
        self.reductions.iter().map(move |&axes| axes & all).filter(move |&axes| axes != all)
    }
}

impl<T> Choices<T> {
    /// Asks `choose` about each cluster that has fixed sizes and at least `least` elements.
    pub fn new(
        graph: &Graph,
        least: usize,
        choose: impl Fn(&Cluster) -> Option<T>,
    ) -> Option<Self> {
        let is_large = |value: Value| {
            let mut dims = graph.ty(value).shape.iter();
            dims.try_fold(1usize, |count, dim| count.checked_mul(dim.fixed()?)) >= Some(least)
        };
        let is_member = |op: &Op| op.is_elementwise() || matches!(op, Op::Reduce(..));
        let members = graph.nodes().iter().filter(|node| is_member(&node.op));
        let members: Vec<_> = members.filter(|node| is_large(node.operands[0])).collect();
        if members.is_empty() {
            return None;
        }
        let mut connected = UnionFind::<usize>::new(graph.value_count());
        for node in members.iter().filter(|node| node.op.is_elementwise()) {
            for &operand in node.operands.iter().filter(|&&x| !is_uniform(graph, x)) {
                connected.union(node.result().index(), operand.index());
            }
        }
        let labels = connected.into_labeling();

        let is_computed = |x| graph.producer(x).is_some_and(|node| node.op.is_elementwise());
        let mut clusters = FxHashMap::<usize, Cluster>::default();
        let mut is_listed = vec![false; labels.len()];
        let mut is_new = |x: Value| !std::mem::replace(&mut is_listed[x.index()], true);
        for node in members {
            let own = if node.op.is_elementwise() { node.result() } else { node.operands[0] };
            let cluster = (clusters.entry(labels[own.index()]))
                .or_insert_with(|| Cluster { sizes: sizes(graph, own), ..Cluster::default() });
            match node.op {
                Op::Reduce(_, axes) => cluster.reductions.push(axes),
                ref op => cluster.work += cost(op),
            }
            cluster.cell = cluster.cell.max(graph.ty(own).dtype.real().size());
            let sources = node.operands.iter().copied();
            cluster
                .sources
                .extend(sources.filter(|&x| !is_computed(x) && !is_uniform(graph, x) && is_new(x)));
        }
        let others = graph.nodes().iter().filter(|node| !is_member(&node.op));
        let reads = others.flat_map(|node| node.operands.iter().map(|&x| (x, Some(&node.op))));
        for (value, reader) in graph.outputs().iter().map(|&x| (x, None)).chain(reads) {
            if let Some(cluster) = clusters.get_mut(&labels[value.index()])
                && is_computed(value)
                && is_new(value)
            {
                cluster.exits.push((value, reader));
            }
        }
        let chosen: FxHashMap<_, _> = clusters
            .iter()
            .filter_map(|(&label, cluster)| Some((label, choose(cluster)?)))
            .collect();
        (!chosen.is_empty()).then_some(Self { labels, chosen })
    }

    /// The choice for the cluster that a node computes or reduces a value of.
    pub fn of(&self, node: &Node) -> Option<&T> {
        let value = match node.op {
            Op::Reduce(..) => node.operands[0],
            ref op if op.is_elementwise() => node.result(),
            _ => return None,
        };
        self.chosen.get(&self.labels[value.index()])
    }
}

/// The sizes of a value that has no named ones.
pub fn sizes(graph: &Graph, value: Value) -> Sizes {
    graph.ty(value).shape.iter().map(|dim| dim.fixed().expect("shapes are concrete")).collect()
}

/// The op that makes a value, unless it is an input.
pub fn maker(graph: &Graph, value: Value) -> Option<&Op> {
    graph.producer(value).map(|node| &node.op)
}

fn is_uniform(graph: &Graph, value: Value) -> bool {
    matches!(maker(graph, value), Some(Op::Broadcast { shape, axes }) if axes.len() == shape.rank())
}
