//! Turns a short last axis into separate values.
//!
//! Reducing `[n, 3]` along either axis would leave most of each vector empty. As three arrays of
//! `[n]`, the work is vectorised along the long axis, and the sum over the three is two additions.

use jounce_ir::{Axes, Builder, Dim, Graph, Op, Scalar, Shape, Value, Values, simplify_outside};
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

const SHORT: std::ops::RangeInclusive<usize> = 2..=4;
/// With fewer rows, the longer code costs more than it saves.
const MIN_ROWS: usize = 64;

/// Returns the graph with its short axes unrolled, if it has any worth unrolling.
pub fn unroll(graph: &Graph) -> Option<Graph> {
    let chosen = choose(graph)?;
    let mut parts = Parts::default();
    let unrolled = graph.rewrite(|b, node, operands| match node.op {
        Op::Reduce(op, axes) if chosen[node.operands[0].index()] => {
            let last = b.ty(operands[0]).rank() - 1;
            let reduce = |b: &mut Builder, x| b.apply(Op::Reduce(op, axes.below(last)), &[x]);
            let columns = parts.of(b, operands[0]);
            if axes.contains(last) {
                let combined = columns.into_iter().reduce(|x, y| b.binary(op.combiner(), x, y));
                return reduce(b, combined.expect("a short axis is not empty"));
            }
            let reduced = columns.into_iter().map(|column| reduce(b, column)).collect();
            parts.join(b, reduced)
        }
        _ if node.op.is_elementwise() && chosen[node.result().index()] => {
            let columns: Vec<Values> = operands.iter().map(|&x| parts.of(b, x)).collect();
            let nth = |i: usize| columns.iter().map(|column| column[i]).collect::<Values>();
            let results =
                (0..columns[0].len()).map(|i| b.apply(node.op.clone(), &nth(i))).collect();
            parts.join(b, results)
        }
        _ => b.apply(node.op.clone(), operands),
    });
    Some(simplify_outside(&unrolled))
}

/// Marks the values that elementwise ops connect to a partial reduction of a short-axis array.
fn choose(graph: &Graph) -> Option<Vec<bool>> {
    let is_short = |shape: &Shape| match shape.last().and_then(Dim::fixed) {
        Some(last) => SHORT.contains(&last) && shape.elements().fixed() >= Some(last * MIN_ROWS),
        None => false,
    };
    let seeds: Vec<Value> = (graph.nodes().iter())
        .filter(|node| matches!(node.op, Op::Reduce(..)) && graph.ty(node.result()).rank() > 0)
        .map(|node| node.operands[0])
        .filter(|&operand| is_short(&graph.ty(operand).shape))
        .collect();
    if seeds.is_empty() {
        return None;
    }
    let mut connected = UnionFind::<usize>::new(graph.value_count());
    for node in graph.nodes().iter().filter(|node| node.op.is_elementwise()) {
        for &operand in node.operands.iter().filter(|&&x| graph.constant(x).is_none()) {
            connected.union(node.result().index(), operand.index());
        }
    }
    let labels = connected.into_labeling();
    let seeded: FxHashSet<usize> = seeds.iter().map(|seed| labels[seed.index()]).collect();
    Some(labels.iter().map(|label| seeded.contains(label)).collect())
}

/// The columns of values that were joined, so that a join which nothing else reads stays dead.
#[derive(Default)]
struct Parts(FxHashMap<Value, Values>);

impl Parts {
    fn of(&self, b: &mut Builder, whole: Value) -> Values {
        if let Some(columns) = self.0.get(&whole) {
            return columns.clone();
        }
        let shape = b.ty(whole).shape.clone();
        let axis = shape.rank() - 1;
        let column = |i| {
            let start = b.apply(Op::Const(Scalar::new::<i64>(i)), &[]);
            let slice = b.apply(Op::Slice { axis, len: Dim::int(1), step: 1 }, &[whole, start]);
            b.apply(Op::Reshape(shape.without(Axes::one(axis))), &[slice])
        };
        (0..shape[axis].as_int().expect("shapes are concrete")).map(column).collect()
    }

    fn join(&mut self, b: &mut Builder, columns: Values) -> Value {
        let shape: Shape = b.ty(columns[0]).shape.iter().cloned().chain([Dim::int(1)]).collect();
        let slices: Values =
            columns.iter().map(|&x| b.apply(Op::Reshape(shape.clone()), &[x])).collect();
        let whole = b.apply(Op::Concat(shape.rank() - 1), &slices);
        self.0.insert(whole, columns);
        whole
    }
}
