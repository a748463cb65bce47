//! A graph inside another, which has names of its own.

use std::collections::BTreeMap;

use jounce_ir::{Dim, Graph, Result, Shape};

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
    graph.with_dims(&|dim| dim.substitute(&|name| lengths.get(name).copied().cloned()))
}
