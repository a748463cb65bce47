//! Closed regions and their derivatives, each built once per structure.

use std::cell::RefCell;
use std::sync::Arc;

use jounce_ir::{Builder, Collective, Graph, Result, Storage};
use smallvec::SmallVec;

use crate::array::{Array, current, site};
use crate::cache::{Cache, Key};
use crate::inspect;
use crate::placement::Placement;
use crate::tape::Tape;

/// How many regions and derivatives each thread keeps.
const CAPACITY: usize = 512;

/// The first words of the keys that are not those of tapes, which start with small numbers.
const DERIVED: u64 = u64::MAX;
const COLLECTIVE: u64 = u64::MAX - 1;

thread_local! {
    static REGIONS: RefCell<Cache<Cached>> = RefCell::new(Cache::new(CAPACITY));
}

struct Cached {
    graph: Arc<Graph>,
    /// The regions that the key names by address.
    _sources: Vec<Arc<Graph>>,
}

pub(crate) fn clear() {
    REGIONS.with_borrow_mut(Cache::clear);
}

fn cached(key: &Key, build: impl FnOnce() -> Result<Cached>) -> Result<Arc<Graph>> {
    REGIONS.with_borrow_mut(|regions| {
        if let Some(cached) = regions.get(key) {
            return Ok(cached.graph.clone());
        }
        let cached = build()?;
        let graph = cached.graph.clone();
        regions.insert(key, cached);
        Ok(graph)
    })
}

/// A graph, with the arrays that its inputs stand for.
///
/// The same structure gives the same `Arc`, so later keys can name a region by its address. The
/// constants of a traced function are operands too, so its derivative serves all their values.
#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) graph: Arc<Graph>,
    pub(crate) operands: Vec<Array>,
    pub(crate) placement: Placement,
}

/// A way to differentiate a graph. `wrt` has a flag for each input.
#[derive(Hash)]
pub(crate) enum Derivative<'a> {
    /// See [`jounce_ir::jvp`].
    Forward { wrt: &'a [bool] },
    /// See [`jounce_ir::vjp`].
    Reverse { wrt: &'a [bool], seeded: &'a [bool] },
    /// See [`jounce_ir::gradient`].
    Gradient { wrt: &'a [bool], output: usize },
    /// See [`jounce_ir::derivatives`].
    Orders { wrt: &'a [bool], order: usize },
    /// See [`jounce_ir::jacobian`].
    Jacobian { wrt: &'a [bool] },
    /// See [`jounce_ir::hvp`].
    HessianProduct { wrt: &'a [bool] },
    /// See [`jounce_ir::laplacian`].
    Laplacian { wrt: &'a [bool] },
}

impl Region {
    /// The region of a finished walk, given its graph.
    pub(crate) fn new(graph: Arc<Graph>, tape: &Tape) -> Self {
        Self { graph, operands: tape.inputs().cloned().collect(), placement: tape.placement() }
    }

    /// The region of a finished walk that stopped at every constant.
    pub(crate) fn of(tape: &mut Tape) -> Result<Self> {
        tape.outputs.iter().for_each(|position| tape.key.add(position));
        tape.key.add(&tape.outputs.len());
        let build = || Ok(Cached { graph: Arc::new(tape.graph(&[])?), _sources: tape.regions() });
        Ok(Self::new(cached(&tape.key, build)?, tape))
    }

    /// The region of one collective.
    pub(crate) fn of_collective(op: Collective, x: &Array) -> Result<Self> {
        let (ty, origin, mut key) = (x.ty()?, current(), Key::default());
        key.add(&(COLLECTIVE, op, ty, site(origin)));
        let graph = cached(&key, || {
            let mut builder = Builder::default();
            builder.origin = origin;
            let input = builder.input(ty.clone());
            let result = builder.try_apply(op.into(), &[input])?;
            Ok(Cached { graph: Arc::new(builder.finish(result)), _sources: Vec::new() })
        })?;
        Ok(Self { graph, operands: vec![x.clone()], placement: Placement::on(x.placement()) })
    }

    /// Flags the operands that carry derivatives among the first `count`.
    pub(crate) fn first_operands(&self, count: usize) -> Vec<bool> {
        let carries = |(i, x): (usize, &Array)| i < count && x.0.ty.dtype.is_differentiable();
        self.operands.iter().enumerate().map(carries).collect()
    }

    /// A graph made from this one, which is built only if `description`, all else that it depends
    /// on, is new.
    pub(crate) fn derived(
        &self,
        description: &impl std::hash::Hash,
        build: impl FnOnce() -> Result<Graph>,
    ) -> Result<Arc<Graph>> {
        let mut key = Key::default();
        key.add(&(DERIVED, Arc::as_ptr(&self.graph), description));
        cached(&key, || {
            Ok(Cached { graph: Arc::new(build()?), _sources: vec![self.graph.clone()] })
        })
    }

    /// Records a call of the region.
    pub(crate) fn call(&self) -> Result<Vec<Array>> {
        Array::call(&self.graph, &self.operands.iter().collect::<Vec<_>>(), &self.placement)
    }

    /// The outputs, by `call`, and a region that gives them again without exchanging anything. Its
    /// operands start with those of this one.
    pub(crate) fn with_replay(
        &self,
        call: impl FnOnce(&Self) -> Result<Vec<Array>>,
    ) -> Result<(Vec<Array>, Self)> {
        let (cut, mut other_half) = (|| jounce_ir::with_replay(&self.graph), None);
        let first = self.derived(&"first", || {
            let (first, replay) = cut()?;
            other_half = Some(replay);
            Ok(first)
        })?;
        let replay = self.derived(&"replay", || other_half.map_or_else(|| Ok(cut()?.1), Ok))?;
        let (count, device) = (self.graph.outputs().len(), self.placement.device);
        let place = |i| if i < count { self.placement.result(i) } else { device };
        let placement = Placement::new(device, (0..first.outputs().len()).map(place));
        let mut outputs = call(&Self { graph: first, operands: self.operands.clone(), placement })?;
        let operands = self.operands.iter().cloned().chain(outputs.drain(count..)).collect();
        Ok((outputs, Self { graph: replay, operands, placement: self.placement.clone() }))
    }

    /// Records a call of a derivative, and returns the region's outputs and the derivatives.
    pub(crate) fn differentiate(
        &self,
        derivative: &Derivative,
        seeds: &[&Array],
    ) -> Result<(Vec<Array>, Vec<Array>)> {
        let storages: SmallVec<[_; 8]> = seeds.iter().map(|seed| seed.0.ty.storage).collect();
        let description = ("derivative", derivative, &storages);
        let graph = self.derived(&description, || derivative.of(&self.graph, &storages))?;
        let operands: Vec<_> = self.operands.iter().chain(seeds.iter().copied()).collect();
        let mut outputs = Array::call(&graph, &operands, &self.placement_of(derivative, seeds))?;
        let derivatives = outputs.split_off(self.graph.outputs().len());
        Ok((outputs, derivatives))
    }

    /// A tangent belongs with its output, and a gradient with its operand.
    fn placement_of(&self, derivative: &Derivative, seeds: &[&Array]) -> Placement {
        let device =
            seeds.iter().map(|seed| seed.placement()).fold(self.placement.device, Ord::max);
        let outputs = (0..self.graph.outputs().len()).map(|i| self.placement.result(i));
        match derivative {
            Derivative::Orders { order, .. } => {
                Placement::new(device, (0..=*order).flat_map(|_| outputs.clone()))
            }
            Derivative::Forward { .. } | Derivative::Laplacian { .. } => {
                Placement::new(device, outputs.clone().chain(outputs))
            }
            Derivative::Reverse { wrt, .. }
            | Derivative::Gradient { wrt, .. }
            | Derivative::Jacobian { wrt }
            | Derivative::HessianProduct { wrt } => {
                let varied = self.operands.iter().zip(*wrt).filter(|(_, is_varied)| **is_varied);
                Placement::new(device, outputs.chain(varied.map(|(x, _)| x.placement())))
            }
        }
    }
}

impl Derivative<'_> {
    /// A graph that returns the outputs of `graph` and then the derivatives, given seeds that have
    /// these storages.
    pub(crate) fn of(&self, graph: &Graph, seeds: &[Storage]) -> Result<Graph> {
        inspect::count_differentiation();
        match *self {
            Self::Forward { wrt } => jounce_ir::jvp_stored(graph, wrt, seeds),
            Self::Reverse { wrt, seeded } => jounce_ir::vjp_stored(graph, wrt, seeded, seeds),
            Self::Gradient { wrt, output } => jounce_ir::gradient(graph, wrt, output),
            Self::Orders { wrt, order } => jounce_ir::derivatives(graph, wrt, order, seeds),
            Self::Jacobian { wrt } => jounce_ir::jacobian(graph, wrt),
            Self::HessianProduct { wrt } => jounce_ir::hvp(graph, wrt, seeds),
            Self::Laplacian { wrt } => jounce_ir::laplacian(graph, wrt),
        }
    }
}
