//! The Laplacian: the sum of the second derivatives along all unit vectors.
//!
//! A second derivative is linear in the second derivatives before it, with factors that are the same
//! in all directions. So the sum moves up through it, as far as the products of first derivatives,
//! and only those and the first derivatives are computed for each direction.

use super::chosen;
use super::extract::Excerpt;
use super::jacobian::{dense, element_count, push_forward, unit_vectors};
use super::memo::Memo;
use crate::{Axes, Binary, Builder, Dim, Error, Graph, Node, Op, Reduction, Result, Value, batch};

/// `(inputs..) -> (outputs.., a dense Laplacian per output)`, in all the elements of the wrt
/// inputs, which are real.
pub fn laplacian(graph: &Graph, wrt: &[bool]) -> Result<Graph> {
    super::collective::forbid("laplacian", graph)?;
    let varied = chosen("laplacian", "inputs", graph.inputs(), wrt)?;
    if let Some(x) = varied.iter().map(|&x| graph.ty(x)).find(|x| x.dtype.is_complex()) {
        let cause = format!("the argument is {x}; pass its real and imaginary parts instead");
        return Err(Error::new("laplacian", cause));
    }
    let first = push_forward(graph, wrt, &[])?;
    let second = push_forward(&first, &[wrt, &vec![false; varied.len()]].concat(), &[])?;

    let mut lane = Builder::default();
    let parameters = lane.inputs_like(&first);
    let same_direction = [&parameters[..], &parameters[wrt.len()..]].concat();
    let curvatures = lane.inline(&second, &same_direction)?.split_off(3 * graph.outputs().len());
    let curvatures: Vec<_> = curvatures.into_iter().map(|y| dense(&mut lane, y)).collect();

    let mut b = Builder::default();
    let inputs = b.inputs_like(graph);
    let mut results = b.inline(graph, &inputs)?;
    let units = unit_vectors(&mut b, graph, &varied)?;
    let count = element_count(graph, &varied);
    results.extend(sum_over_lanes(&mut b, &lane.finish(curvatures), &inputs, &units, &count)?);
    Ok(b.finish(results))
}

/// The sums of a graph's dense outputs over `count` lanes. The graph has no calls. Its first inputs
/// are `shared`, and the others are slices of `mapped`.
fn sum_over_lanes(
    b: &mut Builder,
    graph: &Graph,
    shared: &[Value],
    mapped: &[Value],
    count: &Dim,
) -> Result<Vec<Value>> {
    let nodes = graph.live_nodes();
    let mut varies = vec![false; graph.value_count()];
    graph.inputs()[shared.len()..].iter().for_each(|input| varies[input.index()] = true);
    for node in &nodes {
        let any = node.operands.iter().any(|operand| varies[operand.index()]);
        node.results().for_each(|result| varies[result.index()] = any);
    }
    let (linear, terms) = cut(graph, &nodes, &varies);

    // Of a value that varies this has the sum, and of any other the value itself.
    let mut known = vec![None; graph.value_count()];
    graph.inputs().iter().zip(shared).for_each(|(old, &new)| known[old.index()] = Some(new));
    let flags: Vec<_> = graph.inputs().iter().map(|input| varies[input.index()]).collect();
    let lanes =
        batch(&Excerpt::new(graph, &Memo::default()).graph(graph.inputs(), &terms), count, &flags)?;
    for (term, all) in terms.iter().zip(b.inline(&lanes, &[shared, mapped].concat())?) {
        known[term.index()] = Some(b.apply(Op::Reduce(Reduction::Sum, Axes::one(0)), &[all]));
    }
    let get = |b: &mut Builder, known: &[Option<Value>], old: Value, is_summed: bool| {
        let new = known[old.index()].expect("an operand comes before its users");
        if is_summed && !varies[old.index()] { times(b, new, count) } else { new }
    };
    for node in nodes {
        let is_shared = node.results().all(|result| !varies[result.index()]);
        let Some(summed) = linear_in(graph, node, &varies)
            .filter(|_| linear[node.result().index()])
            .or(is_shared.then(Vec::new))
        else {
            continue;
        };
        b.origin = node.origin;
        let operand = |(i, &x): (usize, &Value)| get(b, &known, x, summed.contains(&i));
        let operands: Vec<_> = node.operands.iter().enumerate().map(operand).collect();
        let results = b.try_apply(node.op.clone(), &operands)?;
        node.results().zip(results).for_each(|(old, new)| known[old.index()] = Some(new));
    }
    Ok(graph.outputs().iter().map(|&output| get(b, &known, output, true)).collect())
}

/// How far the sum moves up. Returns for each value whether it goes through, and the values at
/// which it stops.
fn cut(graph: &Graph, nodes: &[&Node], varies: &[bool]) -> (Vec<bool>, Vec<Value>) {
    let (mut linear, mut terms) = (vec![false; varies.len()], Vec::new());
    let mut is_wanted = linear.clone();
    graph.outputs().iter().for_each(|y| is_wanted[y.index()] = varies[y.index()]);
    for node in nodes.iter().rev() {
        let wanted: Vec<_> = node.results().filter(|y| is_wanted[y.index()]).collect();
        if !wanted.is_empty() && linear_in(graph, node, varies).is_some() {
            linear[node.result().index()] = true;
            node.operands.iter().for_each(|x| is_wanted[x.index()] = varies[x.index()]);
        } else {
            terms.extend(wanted);
        }
    }
    terms.extend(graph.inputs().iter().filter(|input| is_wanted[input.index()]));
    (linear, terms)
}

/// The positions of some operands in which a node is linear, if they are dense and include all that
/// vary.
fn linear_in(graph: &Graph, node: &Node, varies: &[bool]) -> Option<Vec<usize>> {
    let x = &node.operands;
    let is_float = |i: &usize| graph.ty(x[*i]).dtype.is_differentiable();
    let positions: Vec<_> = match node.op {
        Op::Binary(Binary::Mul) | Op::Matmul | Op::Conv(_) => {
            vec![usize::from(varies[x[1].index()])]
        }
        Op::Binary(Binary::Div) => vec![0],
        Op::Recurrence { .. } => vec![1],
        _ if node.op.is_linear() => (0..x.len()).filter(is_float).collect(),
        _ => return None,
    };
    let is_dense_float = |value: Value| {
        graph.ty(value).dtype.is_differentiable() && !graph.ty(value).storage.is_sparse()
    };
    let fits =
        |i| if positions.contains(&i) { is_dense_float(x[i]) } else { !varies[x[i].index()] };
    (is_dense_float(node.result()) && (0..x.len()).all(fits)).then_some(positions)
}

/// The sum of a value that is the same in all lanes.
fn times(b: &mut Builder, value: Value, count: &Dim) -> Value {
    let ty = b.ty(value).clone();
    if !ty.dtype.is_differentiable() || b.constant(value).is_some_and(|x| !x.to::<bool>()) {
        return value;
    }
    let count = b.apply(Op::Size(count.clone()), &[]);
    let count = b.apply(Op::Cast(ty.dtype), &[count]);
    let count = b.apply(Op::Broadcast { axes: Axes::all(ty.rank()), shape: ty.shape }, &[count]);
    b.binary(Binary::Mul, value, count)
}
