//! Explicit hybridize: trace a function once per signature, and then run its program directly.

use std::sync::Arc;

use jounce_ir::{Error, Origin, Result};

use crate::array::{Array, Source, caller};
use crate::cache::Key;
use crate::compiled::Compiled;
use crate::effects;
use crate::record::is_recording;
use crate::region::Region;
use crate::shared::{Entry, Replicate, SharedCache};
use crate::stream::Draws;
use crate::trace::{Trace, needs_history};
use crate::tree::{self, Leaves, Tree};

/// Returns a function that computes what `f` does, by a compiled program.
///
/// `f` is traced once for each signature: the structure and plain fields of the argument, and the
/// shape, dtype and device of each leaf. While it is traced its argument has no values, so reading
/// them is an error, and what it captures is taken as it is then. Inside a transform or
/// [`record`](crate::record) the returned function is differentiable like any other.
///
/// ```
/// # use jounce::prelude::*;
/// let norm = hybridize(|(x, y): &(Array, Array)| (x * x + y * y).sqrt());
/// assert_eq!(norm(&(array(3.0f32), array(4.0f32))).item::<f32>()?, 5.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn hybridize<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y) -> impl Fn(&X) -> Y {
    let traces = Traces::new(caller("hybridize"));
    move |x| {
        let mut signature = Key::default();
        sign(x, &mut signature);
        match traces.get(&signature, |trace| f(&trace.parameters(x))) {
            Ok(traced) => effects::calling(traced.graph(), || traced.call(&tree::leaves(x)))
                .unwrap_or_else(|error| tree::failed(&traced.result, error.at(traces.origin))),
            Err((y, error)) => tree::failed(&y, error.at(traces.origin)),
        }
    }
}

/// Like [`hybridize`], for a function that updates some state, such as the weights of a model.
///
/// A leaf of the state that nothing else holds is overwritten in place, and clones keep their
/// value. After an error, every leaf of the state and of the result carries it, and
/// `state.map(Array::recover)` is the state before the first step that failed.
///
/// ```
/// # use jounce::prelude::*;
/// let accumulate = hybridize_mut(|total: &mut Array, x: &Array| *total += x);
/// let mut total = zeros([2]);
/// accumulate(&mut total, &array([1.0f32, 2.0]));
/// accumulate(&mut total, &array([3.0f32, 4.0]));
/// assert_eq!(total.to_vec::<f32>()?, [4.0, 6.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn hybridize_mut<S: Tree, X: Tree, Y: Tree>(
    f: impl Fn(&mut S, &X) -> Y,
) -> impl Fn(&mut S, &X) -> Y {
    let traces = Traces::new(caller("hybridize_mut"));
    move |state, x| {
        let mut signature = Key::default();
        sign(state, &mut signature);
        sign(x, &mut signature);
        let traced = traces.get(&signature, |trace| {
            let mut new = trace.parameters(state);
            let y = f(&mut new, &trace.parameters(x));
            let keeps_types = tree::same_structure(state, &new)
                && tree::leaves(state)
                    .iter()
                    .zip(tree::leaves(&new))
                    .all(|(a, b)| a.0.ty == b.0.ty);
            (new, y, keeps_types)
        });
        let ((new, y, _), error) = match traced {
            Ok(traced) => match effects::calling(traced.graph(), || traced.step(state, x)) {
                Ok(y) => return y,
                Err(error) => (traced.result.clone(), error),
            },
            Err(failure) => failure,
        };
        let error = error.at(traces.origin);
        if tree::leaves(state).is_empty() {
            // There is nothing to lose, and only the new leaves can carry the error.
            *state = tree::failed(&new, error.clone());
        }
        state.visit_mut(&mut |leaf| leaf.fail(error.clone()));
        tree::failed(&y, error)
    }
}

/// Writes all that a trace may depend on.
#[inline]
fn sign(argument: &impl Tree, signature: &mut Key) {
    signature.add(&is_recording());
    argument.describe(signature);
    argument.visit(&mut |leaf| {
        let has_failed = matches!(leaf.0.source, Source::Failed(_));
        let flags = [has_failed, needs_history(leaf), leaf.placement().is_some()];
        signature
            .add(&(flags.iter().fold(0, |bits, &flag| bits << 1 | u8::from(flag)), &leaf.0.ty));
        leaf.placement().inspect(|device| signature.add(device));
    });
}

/// The traces of one function.
struct Traces<Y> {
    origin: Option<Origin>,
    cache: SharedCache<Traced<Y>>,
}

struct Traced<Y> {
    /// The structure of the result, with placeholders for leaves.
    result: Y,
    body: Body,
    impure: Option<Arc<Impure>>,
}

/// What a function that makes random draws or has collectives needs besides.
struct Impure {
    /// If it draws, its last argument is their counter.
    draws: Option<Draws>,
    /// The body for a call from another traced function, which must hold the draws and collectives
    /// even if every argument has a value.
    recorded: Body,
}

enum Body {
    /// An argument or a capture is being differentiated, so a call is recorded. The region's
    /// operands are the captures.
    Recorded(Region),
    Compiled(Compiled),
}

impl<Y: Tree> Traces<Y> {
    fn new(origin: Option<Origin>) -> Self {
        Self { origin, cache: SharedCache::new() }
    }

    /// The trace for a signature, or what the function returned and the error of tracing it.
    #[inline]
    fn get(
        &self,
        signature: &Key,
        f: impl FnOnce(&mut Trace) -> Y,
    ) -> Result<Entry<'_, Traced<Y>>, (Y, Error)> {
        self.cache.get(signature, || self.trace(f))
    }

    fn trace(&self, f: impl FnOnce(&mut Trace) -> Y) -> Result<Traced<Y>, (Y, Error)> {
        let mut trace = Trace::without_values(self.origin);
        let (y, draws) = Draws::of(&mut trace, f);
        let (outputs, fail) = (tree::leaves(&y), |error| (y.clone(), error));
        let body = Body::new(&trace, &outputs).map_err(fail)?;
        let is_impure = draws.is_some() || !trace.effects().is_empty();
        let impure = || Ok(Arc::new(Impure { draws, recorded: Body::recorded(&trace, &outputs)? }));
        let impure = is_impure.then(impure).transpose().map_err(fail)?;
        Ok(Traced { result: placeholders(&y), body, impure })
    }
}

fn placeholders<Y: Tree>(like: &Y) -> Y {
    tree::failed(like, Error::new("hybridize", "a placeholder was not replaced"))
}

impl<Y: Tree> Replicate for Traced<Y> {
    fn replicate(&self) -> Self {
        let body = match &self.body {
            Body::Recorded(region) => Body::Recorded(region.clone()),
            Body::Compiled(compiled) => Body::Compiled(compiled.replicate()),
        };
        Self { result: placeholders(&self.result), body, impure: self.impure.clone() }
    }
}

impl Body {
    fn new(trace: &Trace, outputs: &[&Array]) -> Result<Self> {
        if trace.any_operand(outputs, needs_history)? {
            return Self::recorded(trace, outputs);
        }
        let Region { graph, operands, placement } = trace.close(outputs)?;
        Ok(Self::Compiled(Compiled::new(&graph, &operands, &placement)?))
    }

    fn recorded(trace: &Trace, outputs: &[&Array]) -> Result<Self> {
        let mut region = trace.region(outputs)?;
        region.operands.drain(..trace.len());
        Ok(Self::Recorded(region))
    }
}

impl<Y: Tree> Traced<Y> {
    #[inline]
    fn graph(&self) -> &jounce_ir::Graph {
        match &self.body {
            Body::Recorded(region) => &region.graph,
            Body::Compiled(compiled) => &compiled.graph,
        }
    }

    #[inline]
    fn call(&self, arguments: &[&Array]) -> Result<Y> {
        match self.start()? {
            (body, None) => self.run(body, arguments),
            (body, Some(counter)) => self.run(body, &[arguments, &[&counter]].concat()),
        }
    }

    /// The body for one call, and its counter if it draws.
    #[inline]
    fn start(&self) -> Result<(&Body, Option<Array>)> {
        let Some(impure) = &self.impure else { return Ok((&self.body, None)) };
        let counter = impure.draws.map(Draws::operand).transpose()?;
        let is_traced = counter.as_ref().is_some_and(needs_history)
            || matches!(&self.body, Body::Compiled(own) if effects::must_be_traced(&own.graph));
        Ok((if is_traced { &impure.recorded } else { &self.body }, counter))
    }

    #[inline]
    fn run(&self, body: &Body, arguments: &[&Array]) -> Result<Y> {
        Ok(match body {
            Body::Compiled(compiled) => tree::rebuild(&self.result, compiled.run(arguments)?),
            Body::Recorded(Region { graph, operands: captures, placement }) => {
                let operands: Leaves = arguments.iter().copied().chain(captures).collect();
                tree::rebuild(&self.result, Array::call(graph, &operands, placement)?)
            }
        })
    }
}

/// The trace of an update: the new state, the result, and whether the state keeps its types.
impl<S: Tree, Y: Tree> Traced<(S, Y, bool)> {
    /// Updates the state, or leaves it as it was.
    #[inline]
    fn step(&self, state: &mut S, x: &impl Tree) -> Result<Y> {
        let (body, counter) = self.start()?;
        let mut others = tree::leaves(x);
        if let Some(counter) = &counter {
            others.push(counter);
        }
        if let (Body::Compiled(compiled), (_, y, true)) = (body, &self.result) {
            return Ok(tree::rebuild(y, compiled.update(state, &others)?));
        }
        let arguments: Leaves =
            tree::leaves(state).into_iter().chain(others.iter().copied()).collect();
        let (new, y, _) = self.run(body, &arguments)?;
        drop(arguments);
        *state = new;
        Ok(y)
    }
}
