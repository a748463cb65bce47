//! Derivatives, as transformations of graphs.
//!
//! Each primitive has one JVP rule, and each linear one a transpose rule too. Reverse mode applies
//! the JVP rules, then transposes the nodes that depend on a tangent. Rules emit ordinary nodes, so
//! a result can be differentiated again. `docs/kinks.md` lists the choices at singular points.

mod algebra;
mod collective;
mod complex;
mod conv;
mod cotangents;
mod custom;
mod elementwise;
mod extract;
mod flow;
mod forward;
mod fourier;
mod jacobian;
mod joint;
mod laplacian;
mod linalg;
mod memo;
mod offsets;
mod orders;
mod patches;
mod pointwise;
mod pullback;
mod scan;
mod sparse;
mod split;
mod terms;
#[cfg(test)]
mod tests;
mod transpose;
mod zeros;

pub(crate) use collective::inside_control;
pub(crate) use flow::DataFlow;
pub use jacobian::{hvp, jacobian};
pub use laplacian::laplacian;
pub(crate) use linalg::definition;
pub use orders::{derivatives, gradient};
pub use split::split;

use crate::{Builder, Error, Graph, Result, Storage, Value};
use algebra::Algebra;
use forward::Derivation;
use memo::Memo;

/// A tangent or cotangent. `None` is a zero, for which no node is built.
type Tangent = Option<Value>;

/// Forward mode: `(inputs.., a tangent per wrt input) -> (outputs.., a tangent per output)`.
///
/// An output that has no tangent gets zeros of its type. The tangents given are dense, and that of
/// a csr or csc input counts only on the input's pattern.
pub fn jvp(graph: &Graph, wrt: &[bool]) -> Result<Graph> {
    jvp_stored(graph, wrt, &[])
}

/// Like [`jvp`], with these storages for the first tangents given.
pub fn jvp_stored(graph: &Graph, wrt: &[bool], storages: &[Storage]) -> Result<Graph> {
    let mut builder = Builder::default();
    let inputs = builder.inputs_like(graph);
    let varied = chosen("jvp", "inputs", &inputs, wrt)?;
    let seeds =
        inputs_for(&mut builder, graph, &chosen("jvp", "inputs", graph.inputs(), wrt)?, storages);
    let outputs = builder.inline(graph, &inputs)?;

    let mut g = Algebra::new(builder);
    let tangents = Derivation::new(&mut g, &varied, &seeds)?.tangents(&mut g, &outputs)?;
    let tangents = g.typed_like(&tangents, &outputs, |primal, _| primal.is_sparse())?;
    Ok(g.extract(g.inputs(), &[outputs, tangents].concat()))
}

/// Reverse mode: `(inputs.., a cotangent per seeded output) -> (outputs.., a gradient per wrt
/// input)`.
///
/// An input that no derivative reaches, or whose dtype has none, gets zeros of its type. The
/// cotangents are dense. The gradient of a csr or csc input has that input's storage and pattern,
/// and any other is row-sparse or dense.
pub fn vjp(graph: &Graph, wrt: &[bool], seeded: &[bool]) -> Result<Graph> {
    vjp_stored(graph, wrt, seeded, &[])
}

/// Like [`vjp`], with these storages for the first cotangents.
pub fn vjp_stored(
    graph: &Graph,
    wrt: &[bool],
    seeded: &[bool],
    storages: &[Storage],
) -> Result<Graph> {
    let mut builder = Builder::default();
    let inputs = builder.inputs_like(graph);
    let varied = chosen("vjp", "inputs", &inputs, wrt)?;
    let types = chosen("vjp", "outputs", graph.outputs(), seeded)?;
    let cotangents = inputs_for(&mut builder, graph, &types, storages);
    let parameters = builder.inputs().to_vec();
    let seeds =
        inputs_for(&mut builder, graph, &chosen("vjp", "inputs", graph.inputs(), wrt)?, &[]);
    let outputs = builder.inline(graph, &inputs)?;

    let mut g = Algebra::new(builder);
    g.regions.memo.will_transpose.set(true);
    let roots = chosen("vjp", "outputs", &outputs, seeded)?;
    let tangents = Derivation::new(&mut g, &varied, &seeds)?.tangents(&mut g, &roots)?;
    let gradients = transpose::transpose(&mut g, &seeds, &tangents, &cotangents)?;
    let allowed = |primal: Storage, own: Storage| primal.is_compressed() || !own.is_compressed();
    let gradients = g.typed_like(&gradients, &varied, allowed)?;

    // The seeds and the linear nodes have served their purpose: no result depends on them.
    let results = [outputs, gradients].concat();
    Ok(g.extract(&parameters, &results))
}

/// The values whose flag is set, if there is a flag for each.
fn chosen(op: &'static str, what: &str, values: &[Value], flags: &[bool]) -> Result<Vec<Value>> {
    if values.len() != flags.len() {
        let (values, flags) = (values.len(), flags.len());
        return Err(Error::new(op, format!("got {flags} flags for the graph's {values} {what}")));
    }
    Ok(flagged(values, flags))
}

/// The items whose flag is set.
fn flagged<T: Copy>(items: &[T], flags: &[bool]) -> Vec<T> {
    items.iter().zip(flags).filter(|(_, flag)| **flag).map(|(&item, _)| item).collect()
}

/// Adds a parameter like each of these values of `graph`. Those that have no storage are dense.
fn inputs_for(
    builder: &mut Builder,
    graph: &Graph,
    values: &[Value],
    storages: &[Storage],
) -> Vec<Value> {
    let storages = storages.iter().copied().chain(std::iter::repeat(Storage::Dense));
    let input = |(&value, storage)| builder.input(graph.ty(value).stored(storage));
    values.iter().zip(storages).map(input).collect()
}
