//! Whole matrices of derivatives, and products with them, in whichever mode a function allows.

use super::{chosen, gradient, inputs_for, jvp_stored, vjp, vjp_stored};
use crate::{
    Axes, Binary, Builder, Compare, Dim, Error, Graph, Op, Result, Scalar, Shape, Sparse, Storage,
    Type, Value, batch,
};

/// `(inputs..) -> (y, a Jacobian per wrt input)`, for a graph with one output `y`. The Jacobian
/// in `x` has the axes of `y` and then those of `x`.
///
/// It takes a forward pass for each element of the inputs or a reverse pass for each of `y`,
/// whichever are fewer, unless the graph has a derivative in only one mode. Complex inputs need
/// reverse mode and a complex `y` forward mode, so they cannot be had together.
pub fn jacobian(graph: &Graph, wrt: &[bool]) -> Result<Graph> {
    super::collective::forbid("jacobian", graph)?;
    let varied = chosen("jacobian", "inputs", graph.inputs(), wrt)?;
    let y = graph.ty(graph.outputs()[0]);
    let (columns, rows) = (element_count(graph, &varied), y.shape.elements());
    let (forward, reverse) = (|| by_columns(graph, wrt), || by_rows(graph, wrt));
    match (varied.iter().any(|&x| graph.ty(x).dtype.is_complex()), y.dtype.is_complex()) {
        (true, true) => {
            let cause = "a function from complex to complex values has no one matrix of \
                         derivatives; stack the real and imaginary parts of its result";
            Err(Error::new("jacobian", cause))
        }
        (true, false) => reverse(),
        (false, true) => forward(),
        _ if y.rank() > 0 && is_fewer(&columns, &rows) => either(forward, reverse),
        _ => either(reverse, forward),
    }
}

/// `(inputs.., a tangent per wrt input) -> (y, a product per wrt input)`: the Hessian of the one
/// output, which is a 0-d float, times the tangents. The first tangents have these storages.
pub fn hvp(graph: &Graph, wrt: &[bool], storages: &[Storage]) -> Result<Graph> {
    let slopes = jacobian(graph, wrt)?;
    let both = push_forward(&slopes, wrt, storages)?;
    let mut b = Builder::default();
    let inputs = b.inputs_like(&both);
    let mut results = b.inline(&both, &inputs)?;
    results.drain(1..=slopes.outputs().len());
    Ok(b.finish(results))
}

/// What [`jvp_stored`] gives, also for a graph with rules that are only for reverse mode. Its
/// pullback is linear, and the pullback of that is the forward derivative.
pub(super) fn push_forward(graph: &Graph, wrt: &[bool], storages: &[Storage]) -> Result<Graph> {
    let transposed = || {
        let (inputs, outputs) = (graph.inputs().len(), graph.outputs().len());
        let pullback = vjp(graph, wrt, &vec![true; outputs])?;
        let from = |first: usize, all: &[Value]| (0..all.len()).map(|i| i >= first).collect();
        let [cotangents, gradients]: [Vec<_>; 2] =
            [from(inputs, pullback.inputs()), from(outputs, pullback.outputs())];
        let twice = vjp_stored(&pullback, &cotangents, &gradients, storages)?;

        let mut b = Builder::default();
        let mut operands = b.inputs_like(graph);
        let varied = chosen("jvp", "inputs", graph.inputs(), wrt)?;
        let tangents = inputs_for(&mut b, graph, &varied, storages);
        operands.extend(
            graph
                .outputs()
                .iter()
                .map(|&y| graph.ty(y))
                .map(|y| b.full(Scalar::of(y.dtype, 0.0), &y.shape)),
        );
        let mut results = b.inline(&twice, &[operands, tangents].concat())?;
        results.drain(outputs..pullback.outputs().len());
        Ok(b.finish(results))
    };
    either(|| jvp_stored(graph, wrt, storages), transposed)
}

/// The first that works, or else the error of the first.
fn either(a: impl Fn() -> Result<Graph>, b: impl Fn() -> Result<Graph>) -> Result<Graph> {
    a().or_else(|error| b().map_err(|_| error))
}

/// Whether `a` is at most `b`. A length with a name is taken to be greater than any number.
fn is_fewer(a: &Dim, b: &Dim) -> bool {
    (b - a).never_negative() || a.fixed().is_some() && b.fixed().is_none()
}

fn by_columns(graph: &Graph, wrt: &[bool]) -> Result<Graph> {
    let varied = chosen("jacobian", "inputs", graph.inputs(), wrt)?;
    let mut b = Builder::default();
    let inputs = b.inputs_like(graph);
    let y = b.inline(graph, &inputs)?[0];
    let columns =
        in_each_direction(&mut b, &jvp_stored(graph, wrt, &[])?, &inputs, graph, &varied)?[0];

    let (y_ty, mut start) = (b.ty(y).clone(), Dim::int(0));
    let mut results = vec![y];
    for x in varied.iter().map(|&x| graph.ty(x)) {
        let (len, first) = (x.shape.elements(), b.apply(Op::Size(start.clone()), &[]));
        start = &start + &len;
        let own = b.try_apply(Op::Slice { axis: 0, len, step: 1 }, &[columns, first])?;
        let own = b.try_apply(Op::Permute((1..=y_ty.rank()).chain([0]).collect()), &own)?;
        let mut own = b.try_apply(Op::Reshape(joined(&y_ty.shape, &x.shape)), &own)?;
        let dtype = if y_ty.dtype.is_complex() { x.dtype.complex() } else { x.dtype };
        if dtype != y_ty.dtype {
            own = b.try_apply(Op::Cast(dtype), &own)?;
        }
        results.extend(own);
    }
    Ok(b.finish(results))
}

fn by_rows(graph: &Graph, wrt: &[bool]) -> Result<Graph> {
    let y_ty = graph.ty(graph.outputs()[0]);
    if y_ty.rank() == 0 {
        return gradient(graph, wrt, 0);
    }
    let pullback = vjp(graph, wrt, &[true])?;
    let mut b = Builder::default();
    let inputs = b.inputs_like(graph);
    let mut results = b.inline(graph, &inputs)?;
    for rows in in_each_direction(&mut b, &pullback, &inputs, graph, graph.outputs())? {
        let shape = joined(&y_ty.shape, &b.ty(rows).shape[1..]);
        results.extend(b.try_apply(Op::Reshape(shape), &[rows])?);
    }
    Ok(b.finish(results))
}

/// The outputs of a derivative, but for the first, with each unit vector of some values of `graph`
/// as its seeds. The directions are along the first axis.
fn in_each_direction(
    b: &mut Builder,
    derivative: &Graph,
    inputs: &[Value],
    graph: &Graph,
    seeded: &[Value],
) -> Result<Vec<Value>> {
    let mut lane = Builder::default();
    let parameters = lane.inputs_like(derivative);
    let slopes = lane.inline(derivative, &parameters)?.split_off(1);
    let slopes: Vec<_> = slopes.into_iter().map(|slope| dense(&mut lane, slope)).collect();
    let mapped: Vec<_> = (0..parameters.len()).map(|i| i >= inputs.len()).collect();
    let lanes = batch(&lane.finish(slopes), &element_count(graph, seeded), &mapped)?;
    let units = unit_vectors(b, graph, seeded)?;
    b.inline(&lanes, &[inputs, &units].concat())
}

/// An identity matrix over all the elements of some values of `graph`, cut into a block of columns
/// for each, whose rows have that value's shape.
pub(super) fn unit_vectors(b: &mut Builder, graph: &Graph, values: &[Value]) -> Result<Vec<Value>> {
    let (count, mut start) = (element_count(graph, values), Dim::int(0));
    let block = |&value: &Value| {
        let Type { dtype, shape, .. } = graph.ty(value);
        let grid = Shape::from_iter([count.clone(), shape.elements()]);
        let mut spread = |source: Op, axes: Axes| -> Result<Value> {
            let source = b.try_apply(source, &[])?;
            Ok(b.try_apply(Op::Broadcast { shape: grid.clone(), axes }, &source)?[0])
        };
        let rows = spread(Op::Iota(grid[0].clone()), Axes::one(1))?;
        let columns = spread(Op::Iota(grid[1].clone()), Axes::one(0))?;
        let first = spread(Op::Size(start.clone()), Axes::all(2))?;
        start = &start + &grid[1];
        let columns = b.binary(Binary::Add, columns, first);
        let is_diagonal = b.apply(Op::Compare(Compare::Eq), &[rows, columns]);
        let block = b.apply(Op::Cast(*dtype), &[is_diagonal]);
        Ok(b.try_apply(Op::Reshape(joined(&grid[..1], shape)), &[block])?[0])
    };
    values.iter().map(block).collect()
}

pub(super) fn element_count(graph: &Graph, values: &[Value]) -> Dim {
    values.iter().fold(Dim::int(0), |sum, &value| &sum + &graph.ty(value).shape.elements())
}

pub(super) fn dense(b: &mut Builder, value: Value) -> Value {
    match b.ty(value).storage {
        Storage::Dense => value,
        _ => b.apply(Op::Sparse(Sparse::Convert(Storage::Dense)), &[value]),
    }
}

fn joined(a: &[Dim], b: &[Dim]) -> Shape {
    a.iter().chain(b).cloned().collect()
}
