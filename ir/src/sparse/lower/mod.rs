//! Rewrites sparse values into dense ops on their parts.
//!
//! The pass works back from the outputs. A value is demanded either whole or as a *sample*: its
//! elements at some places. So the dense arrays that a derivative names, and of which only the
//! entries in some pattern matter, are never built.

mod checks;
mod control;
mod convert;
mod dense;
mod emitter;
mod pattern;
mod products;
mod sample;
mod stored;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use self::emitter::Emitter;
use self::pattern::{Pattern, Stored};
use super::{Fallback, Lowered};
use crate::{Error, Graph, Node, Op, Result, Storage, Value, Values};

/// Rewrites a graph's sparse values, unless it has none.
///
/// Its shapes are numbers, except that the first axis of a dense value may have a name.
pub fn lower_sparse(graph: &Graph) -> Result<Option<Lowered>> {
    if !has_sparse(graph) {
        return Ok(None);
    }
    let source = control::flatten(graph)?;
    let mut types = source.values.iter().map(|(ty, _)| ty);
    if let Some(ty) = types.find(|ty| ty.storage.is_sparse() && ty.shape.fixed().is_none()) {
        return Err(Error::new("compile", format!("the shape of {ty} is not known")));
    }
    // Only at the end is it known which values are built anyway. If a rule went round one of
    // those, it repeated work, and a second pass reads the built value instead.
    let first = Lowering::run(&source, vec![false; source.value_count()]);
    let built: Vec<_> = first.wholes.iter().map(Option::is_some).collect();
    let repeats = first.bypassed.iter().any(|value| built[value.index()]);
    Ok(Some(if repeats { Lowering::run(&source, built) } else { first }.finish()))
}

/// Whether a graph or one of its regions has a sparse value or op.
pub(crate) fn has_sparse(graph: &Graph) -> bool {
    let (mut regions, mut seen) = (Vec::new(), FxHashSet::default());
    let mut next = Some(graph);
    while let Some(graph) = next {
        if graph.inputs().iter().any(|&input| graph.ty(input).storage.is_sparse()) {
            return true;
        }
        for node in graph.nodes() {
            match &node.op {
                Op::Sparse(_) => return true,
                op => {
                    let owned = op.regions().map(|region| &**region);
                    regions.extend(owned.filter(|&region| seen.insert(&raw const *region)));
                }
            }
        }
        next = regions.pop();
    }
    false
}

/// Lists of `n` coordinates in range, one list for each of the first axes of an array. The sample
/// there has the shape `[n, the other axes..]`.
///
/// The builder never holds a node twice, so places that were made alike compare equal.
type Places = Values;

/// All of a value, in the storage of its type.
#[derive(Clone, Copy)]
enum Whole {
    Dense(Value),
    Stored(Stored),
}

#[derive(Clone)]
enum Demand {
    Whole(Value),
    Sample(Value, Places),
}

/// A rule has asked for something that is not lowered yet. It is run again once that is, and the
/// nodes that it had added are then found, not added twice.
struct Pending;

type Step<T> = Result<T, Pending>;

struct Lowering<'a> {
    source: &'a Graph,
    out: Emitter,
    /// The demands that are not met yet, each below those that it waits for.
    demands: Vec<Demand>,
    /// By value of the source.
    wholes: Vec<Option<Whole>>,
    samples: FxHashMap<(Value, Places), Value>,
    /// By value of the source: whether an earlier pass needed all of it.
    built: Vec<bool>,
    /// By value of the source: whether building it may take a fallback.
    may_fall_back: Vec<bool>,
    /// The values whose work some rule has done itself, so as not to demand them whole.
    bypassed: Vec<Value>,
    /// By the op's result and the operand.
    fallbacks: BTreeMap<(Value, Value), Fallback>,
    /// By the op's result.
    expansions: BTreeMap<Value, Fallback>,
}

impl<'a> Lowering<'a> {
    fn run(source: &'a Graph, built: Vec<bool>) -> Self {
        // Collectives are met first, so that they keep their order.
        let effects = source.nodes().iter().filter(|node| node.op.communicates());
        let roots = effects.flat_map(Node::results).chain(source.outputs().iter().copied());
        let mut pass = Self {
            source,
            out: Emitter::new(source),
            demands: roots.rev().map(Demand::Whole).collect(),
            wholes: vec![None; source.value_count()],
            samples: FxHashMap::default(),
            built,
            may_fall_back: dense::may_fall_back(source),
            bypassed: Vec::new(),
            fallbacks: BTreeMap::new(),
            expansions: BTreeMap::new(),
        };
        source.inputs().iter().for_each(|&input| pass.declare(input));
        while let Some(demand) = pass.demands.last().cloned() {
            let waiting = pass.demands.len();
            match pass.meet(demand) {
                Ok(()) => pass.demands.truncate(waiting - 1),
                // Operands are lowered from the first to the last, as they were written.
                Err(Pending) => pass.demands[waiting..].reverse(),
            }
        }
        pass
    }

    fn declare(&mut self, input: Value) {
        let ty = self.source.ty(input);
        let count = self.out.fresh_name();
        let parts = ty.storage.parts(ty.dtype, &ty.shape, &count);
        let parts: Values = parts.into_iter().map(|part| self.out.input(part)).collect();
        self.wholes[input.index()] = Some(match ty.storage {
            Storage::Dense => Whole::Dense(parts[0]),
            _ => Whole::Stored(Pattern::new(ty, parts[1], parts.get(2).copied()).with(parts[0])),
        });
    }

    fn meet(&mut self, demand: Demand) -> Step<()> {
        let (Demand::Whole(value) | Demand::Sample(value, _)) = demand;
        let node = self.source.producer(value);
        if let Some(node) = node {
            self.out.origin = node.origin;
        }
        match (demand, node) {
            (Demand::Whole(_), Some(node)) if self.wholes[value.index()].is_none() => {
                if let Op::Control(_) | Op::Collective(_) = node.op {
                    return self.build_control(node);
                }
                self.wholes[value.index()] = Some(match self.storage(value) {
                    Storage::Dense => Whole::Dense(self.build_dense(node)?),
                    _ => Whole::Stored(self.build_stored(node)?),
                });
            }
            (Demand::Sample(_, places), _) => {
                let key = (value, places);
                if !self.samples.contains_key(&key) {
                    let sample = self.build_sample(value, &key.1)?;
                    self.samples.insert(key, sample);
                }
            }
            (Demand::Whole(_), _) => {}
        }
        Ok(())
    }

    fn finish(self) -> Lowered {
        let mut outputs = Vec::new();
        for output in self.source.outputs() {
            match self.wholes[output.index()].expect("the outputs were demanded") {
                Whole::Dense(value) => outputs.push(value),
                Whole::Stored(stored) => outputs.extend(stored.parts()),
            }
        }
        let fallbacks = self.fallbacks.into_values().collect();
        let expansions = self.expansions.into_values().collect();
        Lowered { graph: self.out.finish(outputs), fallbacks, expansions }
    }

    fn storage(&self, value: Value) -> Storage {
        self.source.ty(value).storage
    }

    fn whole(&mut self, value: Value) -> Step<Whole> {
        self.wholes[value.index()].ok_or_else(|| {
            self.demands.push(Demand::Whole(value));
            Pending
        })
    }

    /// The parts of a value whose type is sparse.
    fn stored(&mut self, value: Value) -> Step<Stored> {
        match self.whole(value)? {
            Whole::Stored(stored) => Ok(stored),
            Whole::Dense(_) => unreachable!("the type is sparse"),
        }
    }

    /// An operand as a dense array. If its type is sparse, that is a fallback of the node.
    fn operand(&mut self, node: &Node, value: Value) -> Step<Value> {
        let (dense, ty) = (self.dense(value)?, self.source.ty(value));
        if ty.storage.is_sparse() {
            self.fallbacks.insert((node.result(), value), Fallback::of(node, ty));
        }
        Ok(dense)
    }

    fn operands(&mut self, node: &Node, values: &[Value]) -> Step<Vec<Value>> {
        self.each(values, |pass, &value| pass.operand(node, value))
    }

    fn sample(&mut self, value: Value, places: &[Value]) -> Step<Value> {
        let key = (value, Places::from(places));
        self.samples.get(&key).copied().ok_or_else(|| {
            self.demands.push(Demand::Sample(value, key.1));
            Pending
        })
    }

    /// Takes a step for every item, even after one is pending, so that one more run will do.
    fn each<I, T>(
        &mut self,
        items: impl IntoIterator<Item = I>,
        mut step: impl FnMut(&mut Self, I) -> Step<T>,
    ) -> Step<Vec<T>> {
        let steps: Vec<_> = items.into_iter().map(|item| step(self, item)).collect();
        steps.into_iter().collect()
    }

    /// Whether all of a value is known to be needed.
    fn is_built(&self, value: Value) -> bool {
        self.built[value.index()] || self.wholes[value.index()].is_some()
    }
}
