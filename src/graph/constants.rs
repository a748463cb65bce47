//! Sparse constants in a file, where each is its dense parts and a `wrap` node.

use std::collections::BTreeMap;

use jounce_ir::{Builder, Error, Graph, Node, Op, Result, Sparse, Value};
use rustc_hash::FxHashSet;
use smallvec::smallvec;

use crate::Array;

/// The same function with dense constants only. The constants are the graph's last inputs.
pub(super) fn take_apart(graph: &Graph, constants: &[Array]) -> Result<(Graph, Vec<Array>)> {
    if !constants.iter().any(Array::is_sparse) {
        return Ok((graph.clone(), constants.to_vec()));
    }
    let (mut builder, mut dense) = (Builder::default(), Vec::new());
    let mut inputs = other_inputs(&mut builder, graph, constants);
    for constant in constants {
        let (ty, parts) = (&constant.0.ty, parts(constant)?);
        let values: Vec<_> = parts.iter().map(|part| builder.input(part.0.ty.clone())).collect();
        let wrap = Op::Sparse(Sparse::Wrap(ty.storage, ty.shape.clone()));
        inputs.push(if constant.is_sparse() { builder.apply(wrap, &values) } else { values[0] });
        dense.extend(parts);
    }
    let outputs = builder.inline(graph, &inputs)?;
    Ok((builder.finish(outputs), dense))
}

/// The dense arrays that hold a computed array.
pub(super) fn parts(array: &Array) -> Result<Vec<Array>> {
    match array.value()?.parts().len() {
        0 => Ok(vec![array.clone()]),
        count => (0..count).map(|index| array.part(index)).collect(),
    }
}

/// Undoes [`take_apart`], so that the parts are checked on loading and not in every run.
pub(super) fn put_together(graph: Graph, constants: Vec<Array>) -> Result<(Graph, Vec<Array>)> {
    let wraps = wraps(&graph, constants.len());
    if wraps.is_empty() {
        return Ok((graph, constants));
    }
    let (mut builder, mut whole, mut position) = (Builder::default(), Vec::new(), 0);
    let mut inputs = other_inputs(&mut builder, &graph, &constants);
    while let Some(first) = constants.get(position) {
        let (constant, count) = match wraps.get(&position) {
            Some(wrap) => (wrapped(wrap, &constants, position)?, wrap.operands.len()),
            None => (first.clone(), 1),
        };
        // The whole stands for each of its parts.
        inputs.extend(std::iter::repeat_n(builder.input(constant.0.ty.clone()), count));
        whole.push(constant);
        position += count;
    }
    let replaced: FxHashSet<_> = wraps.values().map(|&wrap| std::ptr::from_ref(wrap)).collect();
    let outputs = builder.splice(&graph, &inputs, &mut |builder, node, operands| {
        if replaced.contains(&std::ptr::from_ref(node)) {
            return Ok(smallvec![operands[0]]);
        }
        builder.try_apply(node.op.clone(), operands)
    })?;
    Ok((builder.finish(outputs), whole))
}

/// The `wrap` nodes that are the only users of a run of constants, by the position of the first.
fn wraps(graph: &Graph, constants: usize) -> BTreeMap<usize, &Node> {
    let mut uses = vec![0usize; graph.value_count()];
    let used = graph.nodes().iter().flat_map(|node| &node.operands).chain(graph.outputs());
    used.for_each(|value| uses[value.index()] += 1);
    let constants = &graph.inputs()[graph.inputs().len() - constants..];
    let position = |node: &Node| {
        let Op::Sparse(Sparse::Wrap(_, shape)) = &node.op else { return None };
        let first = constants.binary_search(&node.operands[0]).ok()?;
        let is_alone = node.operands.iter().all(|part| uses[part.index()] == 1);
        (is_alone && shape.fixed().is_some() && constants[first..].starts_with(&node.operands))
            .then_some(first)
    };
    graph.nodes().iter().filter_map(|node| Some((position(node)?, node))).collect()
}

fn wrapped(wrap: &Node, constants: &[Array], first: usize) -> Result<Array> {
    let parts: Vec<_> = constants[first..][..wrap.operands.len()].iter().collect();
    let placed =
        |error: Error| Error::new("from_json", format!("constants[{first}]: {}", error.cause));
    Array::apply(wrap.op.clone(), &parts).bare_value().map_err(placed)
}

/// Adds a parameter for each input of `graph` that comes before the constants.
fn other_inputs(builder: &mut Builder, graph: &Graph, constants: &[Array]) -> Vec<Value> {
    let others = &graph.inputs()[..graph.inputs().len() - constants.len()];
    others.iter().map(|&input| builder.input(graph.ty(input).clone())).collect()
}
