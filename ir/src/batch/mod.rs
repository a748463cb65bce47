//! Batching: from a function of one example to the function of many, each in its own *lane*.
//!
//! A mapped value has its lanes along its first axis, and is dense. A value that is the same in
//! every lane stays as it was, and is repeated only for an op that needs it so.

mod control;
mod lanes;
mod rules;
mod sparse;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::diff::DataFlow;
use crate::{Builder, DType, Dim, Error, Graph, Op, Result, Shape, Type, Value};

/// The graph that runs `graph` in each of `size` lanes. The `mapped` inputs and all outputs get a
/// first axis of that length, and are dense.
pub fn batch(graph: &Graph, size: &Dim, mapped: &[bool]) -> Result<Graph> {
    if mapped.len() != graph.inputs().len() {
        let (flags, inputs) = (mapped.len(), graph.inputs().len());
        return Err(Error::new("vmap", format!("got {flags} flags for {inputs} inputs")));
    }
    let mut known = Known::default();
    let outputs = vec![true; graph.outputs().len()];
    Batcher::new(size, &mut known).function(graph, mapped, &outputs)
}

/// A value of one lane, as a value of the batched graph.
#[derive(Clone, Copy)]
struct Lanes {
    value: Value,
    /// Whether `value` has the lanes as its first axis. If not, they all share it.
    mapped: bool,
    /// If this is the dense form of a mapped sparse array: which elements each lane stores.
    pattern: Option<Value>,
}

impl Lanes {
    fn new(value: Value, mapped: bool) -> Self {
        Self { value, mapped, pattern: None }
    }

    fn mapped(value: Value) -> Self {
        Self::new(value, true)
    }

    fn shared(value: Value) -> Self {
        Self::new(value, false)
    }
}

/// What has been worked out for the regions of the source, by their addresses.
#[derive(Default)]
struct Known {
    flow: DataFlow,
    regions: FxHashMap<(*const Graph, Vec<bool>, bool), Arc<Graph>>,
}

/// Builds one batched graph.
struct Batcher<'a> {
    b: Builder,
    size: &'a Dim,
    known: &'a mut Known,
    /// Inside a branch that not all lanes take: a flag for each, which holds if its results count.
    counted: Option<Value>,
}

impl<'a> Batcher<'a> {
    fn new(size: &'a Dim, known: &'a mut Known) -> Self {
        Self { b: Builder::default(), size, known, counted: None }
    }

    /// A builder for a region of the node in hand.
    fn nested(&mut self) -> Batcher<'_> {
        let mut nested = Batcher::new(self.size, self.known);
        nested.b.origin = self.b.origin;
        nested
    }

    /// The batched form of `graph`. An output that is not flagged depends on no mapped input.
    fn function(mut self, graph: &Graph, inputs: &[bool], outputs: &[bool]) -> Result<Graph> {
        let mut parameters = Vec::new();
        for (&input, &mapped) in graph.inputs().iter().zip(inputs) {
            let mut ty = graph.ty(input).clone();
            if mapped {
                ty = Type::new(ty.dtype, self.stacked(&ty.shape)?);
            }
            parameters.push(Lanes::new(self.b.input(ty), mapped));
        }
        let results = self.inline(graph, &parameters)?;
        let results = self.values(&results, outputs)?;
        Ok(self.b.finish(results).without_dead_nodes())
    }

    /// Like [`Self::function`], but once for each region and set of flags. If it `takes_counted`,
    /// it has a further input before the others, which flags the lanes that count.
    fn region(
        &mut self,
        graph: &Graph,
        [inputs, outputs]: [&[bool]; 2],
        takes_counted: bool,
    ) -> Result<Arc<Graph>> {
        let key = (std::ptr::from_ref(graph), [inputs, outputs].concat(), takes_counted);
        if let Some(region) = self.known.regions.get(&key) {
            return Ok(region.clone());
        }
        let mut g = self.nested();
        g.counted = takes_counted.then(|| g.mask_input()).transpose()?;
        let region = Arc::new(g.function(graph, inputs, outputs)?);
        self.known.regions.insert(key, region.clone());
        Ok(region)
    }

    /// Adds an input that has a flag for each lane.
    fn mask_input(&mut self) -> Result<Value> {
        let mask = Type::new(DType::Bool, self.stacked(&[])?);
        Ok(self.b.input(mask))
    }

    /// Copies `graph` in, batched, and returns its outputs.
    fn inline(&mut self, graph: &Graph, inputs: &[Lanes]) -> Result<Vec<Lanes>> {
        graph.constraints().iter().for_each(|open| self.b.constrain(open.clone()));
        let caller = self.b.origin;
        let mut map = vec![Lanes::shared(Value(u32::MAX)); graph.value_count()];
        graph.inputs().iter().zip(inputs).for_each(|(old, &new)| map[old.index()] = new);
        let mut x = Vec::new();
        for node in graph.live_nodes() {
            self.b.origin = node.origin.or(caller);
            x.clear();
            x.extend(node.operands.iter().map(|old| map[old.index()]));
            let results = match &node.op {
                Op::Call(region) => self.inline(region, &x)?,
                Op::Control(op) if x.iter().any(|x| x.mapped) => self.control(node, op, &x)?,
                Op::Control(_) => {
                    let operands: Vec<_> = x.iter().map(|x| x.value).collect();
                    let results = self.b.try_apply(node.op.clone(), &operands)?;
                    results.into_iter().map(Lanes::shared).collect()
                }
                op => {
                    let is_sparse = graph.ty(node.result()).storage.is_sparse();
                    map[node.result().index()] = match is_sparse && x.iter().any(|x| x.mapped) {
                        true => self.sparse_result(graph, node, &x)?,
                        false => self.apply(op.clone(), &x)?,
                    };
                    continue;
                }
            };
            node.results().zip(results).for_each(|(old, new)| map[old.index()] = new);
        }
        self.b.origin = caller;
        Ok(graph.outputs().iter().map(|old| map[old.index()]).collect())
    }

    /// The shape of a mapped value, given that of one lane.
    fn stacked(&self, shape: &[Dim]) -> Result<Shape> {
        let stacked: Shape = std::iter::once(self.size).chain(shape).cloned().collect();
        stacked.check_limits().map_err(|cause| {
            Error::new("vmap", format!("with the mapped axis, {cause}")).at(self.b.origin)
        })?;
        Ok(stacked)
    }
}
