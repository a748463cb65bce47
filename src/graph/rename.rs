//! A graph inside another, which has names of its own.

use std::collections::BTreeMap;

use jounce_ir::{Builder, Constraint, Dim, Graph, Result, Shape, Type, Values};

/// The graph in terms of the shapes that its first inputs are given.
///
/// A name belongs to one use of a graph: a second use may bind it to another length, and the
/// caller's `n` is not the graph's `n`. What the shapes must still satisfy is left to the call.
pub(super) fn rename<'a>(graph: &Graph, given: impl Iterator<Item = &'a Shape>) -> Result<Graph> {
    let mut lengths = BTreeMap::new();
    for (&input, shape) in graph.inputs().iter().zip(given) {
        for (declared, length) in graph.ty(input).shape.iter().zip(shape.iter()) {
            if let Some(name) = declared.names().into_iter().find(|n| Dim::named(n) == *declared) {
                lengths.entry(name).or_insert(length);
            }
        }
    }
    substitute(graph, &|dim| dim.substitute(&|name| lengths.get(name).copied().cloned()))
}

/// The graph with each dimension replaced, and its calls inlined.
fn substitute(graph: &Graph, replace: &impl Fn(&Dim) -> Dim) -> Result<Graph> {
    let mut flat = Builder::default();
    let inputs = flat.inputs_like(graph);
    let outputs = flat.inline(graph, &inputs)?;
    let flat = flat.finish(outputs);

    let mut builder = Builder::default();
    let mut values = BTreeMap::new();
    for &input in flat.inputs() {
        let Type { dtype, shape, storage } = flat.ty(input);
        let shape: Shape = shape.iter().map(replace).collect();
        values
            .insert(input.index(), builder.input(Type { dtype: *dtype, shape, storage: *storage }));
    }
    for Constraint(a, b) in flat.constraints() {
        builder.constrain(Constraint(replace(a), replace(b)));
    }
    for node in flat.live_nodes() {
        builder.origin = node.origin;
        let operands: Values = node.operands.iter().map(|old| values[&old.index()]).collect();
        let results = builder.reapply(node.op.map_dims(replace), &operands, &flat, node)?;
        values.extend(node.results().map(|old| old.index()).zip(results));
    }
    Ok(builder.finish(flat.outputs().iter().map(|old| values[&old.index()])))
}
