//! The transforms that are made to be repeated: derivatives of high order, and gradients.

use super::{Algebra, Derivation, chosen, inputs_for, pointwise, vjp};
use crate::{Builder, Graph, Result, Scalar, Storage, Value};

/// Derivatives along one direction: `(inputs.., a tangent per wrt input) -> (outputs.., their
/// first derivatives.., and so on up to this order)`.
///
/// The size of the result is polynomial in the order. The first tangents have these storages and
/// the rest are dense; otherwise they are as in [`jvp`](super::jvp).
pub fn derivatives(
    graph: &Graph,
    wrt: &[bool],
    order: usize,
    storages: &[Storage],
) -> Result<Graph> {
    let mut builder = Builder::default();
    let inputs = builder.inputs_like(graph);
    let varied = chosen("derivatives", "inputs", &inputs, wrt)?;
    let types = chosen("derivatives", "inputs", graph.inputs(), wrt)?;
    let seeds = inputs_for(&mut builder, graph, &types, storages);
    let outputs = builder.inline(graph, &inputs)?;

    let mut g = Algebra::collecting(builder);
    let mut derivation = Derivation::new(&mut g, &varied, &seeds)?;
    let mut results: Vec<Value> = outputs.clone();
    for _ in 0..order {
        let tangents = derivation.tangents(&mut g, &results[results.len() - outputs.len()..])?;
        results.extend(g.typed_like(&tangents, &outputs, |primal, _| primal.is_sparse())?);
    }
    Ok(g.extract(g.inputs(), &results))
}

/// The gradient of the sum of one output: `(inputs..) -> (outputs.., a gradient per wrt input)`.
///
/// This is [`vjp`] with ones as the cotangent. But if there is one such input, and each term of the
/// sum depends on just one of its elements, forward mode takes its place. Nested gradients of that
/// kind cost what [`derivatives`] does.
///
/// # Panics
/// If the graph has no such output.
pub fn gradient(graph: &Graph, wrt: &[bool], output: usize) -> Result<Graph> {
    if let [input] = chosen("gradient", "inputs", graph.inputs(), wrt)?[..]
        && !graph.communicates()
        && graph.ty(input).dtype.is_differentiable()
        && let Some(position) = wrt.iter().position(|&flag| flag)
        && let Some(forward) = pointwise::gradient(graph, position, output)?
    {
        return Ok(forward);
    }
    let seeded: Vec<_> = (0..graph.outputs().len()).map(|i| i == output).collect();
    let reverse = vjp(graph, wrt, &seeded)?;
    let ty = graph.ty(graph.outputs()[output]);
    let mut builder = Builder::default();
    let mut inputs = builder.inputs_like(graph);
    inputs.push(builder.full(Scalar::of(ty.dtype, 1.0), &ty.shape));
    let outputs = builder.inline(&reverse, &inputs)?;
    Ok(builder.finish(outputs))
}
