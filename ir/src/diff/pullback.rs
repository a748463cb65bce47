//! Reverse mode through regions: what all ops share, and the rules of branches and checkpoints.

use std::rc::Rc;
use std::sync::Arc;

use super::extract::Excerpt;
use super::transpose::transpose;
use super::{Algebra, Memo, Tangent, flagged};
use crate::{Control, Graph, Node, Result, Storage, Type, Value};

/// What the loops of a graph keep for their backward passes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Keep {
    /// All that is costly to compute again.
    #[default]
    Residuals,
    /// The carries of each step.
    Carries,
    /// The carries of each block of steps, and then the residuals of one block at a time.
    Blocks,
}

/// A region that is linear in some of its inputs, with that part transposed.
pub(super) struct Pullback {
    /// `(the other inputs.., cotangents..) -> (primals.., gradients..)`.
    pub graph: Graph,
    /// For each output of the region that is not linear, its value in `graph`.
    pub primals: Vec<Option<Value>>,
    /// For each input of the region, its cotangent in `graph`.
    pub gradients: Vec<Tangent>,
}

/// Which inputs of a region are linear, and how the cotangent of each output is stored, if it has
/// one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Request {
    pub linear: Vec<bool>,
    pub seeds: Vec<Option<Storage>>,
    pub keep: Keep,
}

impl Request {
    pub fn new(graph: &Graph, linear: &[bool], c: &[Tangent], keep: Keep) -> Self {
        let seeds = c.iter().map(|c| c.map(|c| graph.ty(c).storage)).collect();
        Self { linear: linear.to_vec(), seeds, keep }
    }

    pub fn of(&self, memo: &Rc<Memo>, region: &Arc<Graph>) -> Result<Rc<Pullback>> {
        memo.pullbacks.get_or((region.clone(), self.clone()), || self.build(memo, region))
    }

    fn build(&self, memo: &Rc<Memo>, region: &Graph) -> Result<Rc<Pullback>> {
        let mut g = Algebra::for_region(memo);
        g.regions.keep = self.keep;
        let x = g.inputs_like(region);
        let seeded = region.outputs().iter().zip(&self.seeds);
        let c: Vec<_> =
            seeded.map(|(&y, seed)| seed.map(|seed| g.input(region.ty(y).stored(seed)))).collect();
        let y = g.inline(region, &x)?;

        let tangents = flagged(&x, &self.linear);
        let is_linear = memo.dependents(&g, &tangents);
        let (roots, cotangents): (Vec<_>, Vec<_>) =
            y.iter().zip(&c).filter_map(|(&y, &c)| Some((Some(y), c?))).unzip();
        let mut found = transpose(&mut g, &tangents, &roots, &cotangents)?.into_iter();

        let mut primals: Vec<_> = y.iter().map(|&y| (!is_linear[y.index()]).then_some(y)).collect();
        let mut gradients: Vec<_> =
            self.linear.iter().map(|&linear| if linear { found.next()? } else { None }).collect();
        let outputs: Vec<_> = primals.iter().chain(&gradients).flatten().copied().collect();
        let graph = g.extract(&arguments(&x, &self.linear, &c), &outputs);
        let slots = primals.iter_mut().chain(&mut gradients).flatten();
        slots.zip(graph.outputs()).for_each(|(slot, &output)| *slot = output);
        Ok(Rc::new(Pullback { graph, primals, gradients }))
    }
}

/// What a pullback takes: the operands that are not linear, then the cotangents.
pub(super) fn arguments(x: &[Value], linear: &[bool], c: &[Tangent]) -> Vec<Value> {
    let fixed = x.iter().zip(linear).filter(|(_, linear)| !**linear).map(|(x, _)| x);
    fixed.chain(c.iter().flatten()).copied().collect()
}

impl Pullback {
    /// The type of each input's cotangent, unless it is zero.
    fn types(&self) -> impl Iterator<Item = Option<Type>> {
        self.gradients.iter().map(|gradient| gradient.map(|v| self.graph.ty(v).clone()))
    }

    /// The region that gives a gradient for each of these types, and nothing else.
    fn backward(&self, memo: &Rc<Memo>, types: &[Option<Type>]) -> Result<Arc<Graph>> {
        let mut g = Algebra::for_region(memo);
        let inputs = g.inputs_like(&self.graph);
        let given: Vec<_> = self.graph.inputs().iter().copied().zip(inputs).collect();
        let present: Vec<_> = self.gradients.iter().flatten().copied().collect();
        let found = Excerpt::new(&self.graph, memo).copy(&mut g, &given, &present);
        let typed = placed(&self.gradients, found).into_iter().zip(types);
        let outputs = typed.filter_map(|(found, ty)| Some(g.stored_as(found, ty.as_ref()?)));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        Ok(g.finish(outputs).into())
    }
}

/// The values, in order, in the places that are filled.
pub(super) fn placed<T>(
    places: &[Option<T>],
    values: impl IntoIterator<Item = Value>,
) -> Vec<Option<Value>> {
    let mut values = values.into_iter();
    places.iter().map(|place| place.as_ref().and_then(|_| values.next())).collect()
}

/// The backward pass is a checkpoint of its own, so nothing merges what it computes again with the
/// forward pass, or runs that before the cotangents are ready.
pub(super) fn checkpoint(
    g: &mut Algebra,
    body: &Arc<Graph>,
    node: &Node,
    linear: &[bool],
    c: &[Tangent],
) -> Result<Vec<Tangent>> {
    let memo = g.regions.memo.clone();
    let pullback = Request::new(g, linear, c, Keep::Blocks).of(&memo, body)?;
    let types: Vec<_> = pullback.types().collect();
    let op = Control::Checkpoint(pullback.backward(&memo, &types)?);
    Ok(placed(&types, g.try_apply(op.into(), &arguments(&node.operands, linear, c))?))
}

/// The branch that was taken computes again what it needs. To save that instead, each branch would
/// have to fill the other's residuals with zeros, and so pay for work that it does not do.
pub(super) fn cond(
    g: &mut Algebra,
    [yes, no]: &[Arc<Graph>; 2],
    node: &Node,
    linear: &[bool],
    c: &[Tangent],
) -> Result<Vec<Tangent>> {
    let (memo, request) =
        (g.regions.memo.clone(), Request::new(g, &linear[1..], c, g.regions.keep));
    let (yes, no) = (request.of(&memo, yes)?, request.of(&memo, no)?);
    let common = |types: (Option<Type>, Option<Type>)| match types {
        (Some(a), Some(b)) if a.storage != b.storage => Some(a.stored(Storage::Dense)),
        (a, b) => a.or(b),
    };
    let types: Vec<_> = yes.types().zip(no.types()).map(common).collect();
    let op = Control::Cond([yes.backward(&memo, &types)?, no.backward(&memo, &types)?]);
    let gradients = g.try_apply(op.into(), &arguments(&node.operands, linear, c))?;
    Ok([None].into_iter().chain(placed(&types, gradients)).collect())
}
