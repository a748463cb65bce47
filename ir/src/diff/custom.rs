//! The derivatives of functions that have their own rules.
//!
//! A rule for the mode in hand is applied as it is, and one for the other mode is transposed. A
//! rule reads the results from the node itself, so the next order meets the node again.

use std::sync::Arc;

use super::flow::Flow;
use super::offsets::has_offset;
use super::{Algebra, Derivation, Tangent, flagged, transpose};
use crate::{Builder, Control, Error, Graph, Node, Op, Result, Scalar, Type, Value};

/// The tangents of a node's results, given those of its operands, which are not all zero.
pub(super) fn tangents(g: &mut Algebra, node: &Node, d: &[Tangent]) -> Result<Vec<Tangent>> {
    let custom = Custom::of(node);
    let (own, captured) = d.split_at(custom.varied);
    let mut terms = Vec::new();
    if own.iter().any(Option::is_some) {
        terms.push(custom.by_rule(g, own).map_err(|error| error.at(node.origin))?);
    }
    if captured.iter().any(Option::is_some) {
        terms.push(custom.by_body(g, captured)?);
    }
    let total = |(i, y): (usize, Value)| match g.ty(y).dtype.is_differentiable() {
        true => terms.iter().try_fold(None, |sum, term| g.add_tangents(sum, term[i])),
        false => Ok(None),
    };
    node.results().enumerate().map(total).collect()
}

/// The cotangents of a node's operands, given which of them are linear, and the cotangents of its
/// results, which are not all zero.
///
/// The transpose of a linear function is its pullback, which then is the same at every point.
pub(super) fn cotangents(
    g: &mut Algebra,
    node: &Node,
    linear: &[bool],
    c: &[Tangent],
) -> Result<Vec<Tangent>> {
    let custom = Custom::of(node);
    let (own, captured) = linear.split_at(custom.varied);
    if !captured.contains(&true) {
        let (pullback, operands) = custom.pullback(g, own, c)?;
        let point = [linear, &vec![true; c.len()]].concat();
        if !pullback.reads(g, &point) {
            return pullback.apply(g, &operands);
        }
    }
    let operands = node.operands.iter().chain(c.iter().flatten()).copied().collect::<Vec<_>>();
    transposed(g, custom.body, linear, c)?.apply(g, &operands)
}

struct Custom<'a> {
    body: &'a Arc<Graph>,
    rule: &'a Arc<Graph>,
    reverse: bool,
    /// The number of operands that the rule covers.
    varied: usize,
    operands: &'a [Value],
    results: Vec<Value>,
}

impl<'a> Custom<'a> {
    fn of(node: &'a Node) -> Self {
        let Op::Control(control) = &node.op else { unreachable!("the node is custom") };
        let &Control::Custom { ref body, ref rule, reverse } = &**control else {
            unreachable!("the node is custom")
        };
        let (operands, results) = (&node.operands[..], node.results().collect::<Vec<_>>());
        let varied = match reverse {
            true => rule.outputs().len(),
            false => rule.inputs().len() - operands.len() - results.len(),
        };
        Self { body, rule, reverse, varied, operands, results }
    }

    /// The first inputs of the rule.
    fn point(&self) -> Vec<Value> {
        [self.operands, &self.results].concat()
    }

    /// Flags these among the rule's last inputs.
    fn seeds(&self, flags: impl IntoIterator<Item = bool>) -> Vec<bool> {
        std::iter::repeat_n(false, self.point().len()).chain(flags).collect()
    }

    /// All the inputs of the rule, given its tangents or cotangents.
    fn arguments(&self, g: &mut Algebra, seeds: &[Tangent]) -> Result<Vec<Value>> {
        let mut arguments = self.point();
        let primals = if self.reverse { &self.results } else { self.operands };
        for (&seed, &primal) in seeds.iter().zip(primals) {
            let ty = g.ty(primal).clone();
            arguments.push(g.stored_as(seed, &ty)?);
        }
        Ok(arguments)
    }

    /// The tangents of the results, given those of the arguments.
    fn by_rule(&self, g: &mut Algebra, d: &[Tangent]) -> Result<Vec<Tangent>> {
        match (self.reverse, g.regions.memo.will_transpose.get()) {
            (true, true) => self.placeholder(g, d),
            (true, false) => self.by_transposition(g, d).map_err(|error| {
                let at =
                    error.origin.map_or(String::new(), |o| format!(": see {} at {}", o.op, o.at));
                let cause = format!(
                    "the rule is not linear in its cotangent, or has a while_loop, so forward mode \
                     cannot transpose it{at}; use reverse mode or custom_jvp"
                );
                Error::new("custom_vjp", cause)
            }),
            (false, will_transpose) => {
                if will_transpose {
                    self.require_no_offset()?;
                }
                let arguments = self.arguments(g, d)?;
                Ok(g.inline(self.rule, &arguments)?.into_iter().map(Some).collect())
            }
        }
    }

    fn require_no_offset(&self) -> Result<()> {
        if has_offset(self.rule, self.point().len()) {
            let cause = "the rule is not linear, as it has a term without a tangent, so reverse \
                         mode cannot transpose it";
            return Err(Error::new("custom_jvp", cause));
        }
        Ok(())
    }

    /// Forward mode from a reverse rule.
    fn by_transposition(&self, g: &mut Algebra, d: &[Tangent]) -> Result<Vec<Tangent>> {
        self.require_no_offset()?;
        let linear = self.seeds(self.results.iter().map(|&y| g.ty(y).dtype.is_differentiable()));
        let mut operands = self.arguments(g, &vec![None; self.results.len()])?;
        operands.extend(d.iter().flatten());
        let slopes = transposed(g, self.rule, &linear, d)?.apply(g, &operands)?;
        let slopes = slopes[self.point().len()..].iter().zip(&self.results);
        slopes.map(|(&dy, &y)| on_pattern(g, dy, y)).collect()
    }

    /// Stands for the tangents until it is transposed, when it becomes the reverse rule. That need
    /// not be linear, so there may be no function to put in its body.
    fn placeholder(&self, g: &mut Algebra, d: &[Tangent]) -> Result<Vec<Tangent>> {
        let moving: Vec<_> = d.iter().map(Option::is_some).collect();
        let (point, seeds) = self.rule.inputs().split_at(self.point().len());
        // A loop stores each operand for the backward pass, so only those that are read stay.
        let mut read = g.regions.memo.region_sources(self.rule, Flow::Data).needed(&moving);
        read.truncate(point.len());
        let inputs = [&flagged(point, &read), seeds].concat();
        let pullback = self.rule.part(&inputs, &flagged(self.rule.outputs(), &moving), &[])?;

        let (dx, fixed) = (d.iter().flatten().copied(), flagged(&self.point(), &read));
        let operands: Vec<_> = dx.chain(fixed.iter().copied()).collect();
        let declare = |b: &mut Builder, values: &[Value]| -> Vec<Value> {
            values.iter().map(|&value| b.input(g.ty(value).clone())).collect()
        };
        let (mut body, mut rule) = (Builder::default(), Builder::default());
        declare(&mut body, &operands);
        let zeros = self.results.iter().map(|&y| {
            let Type { dtype, shape, storage } = g.ty(y);
            let zeros = body.full(Scalar::of(*dtype, 0.0), shape);
            body.stored(zeros, *storage)
        });
        let zeros = zeros.collect::<Result<Vec<_>>>()?;
        let mut arguments = declare(&mut rule, &operands).split_off(operands.len() - fixed.len());
        declare(&mut rule, &self.results);
        arguments.extend(declare(&mut rule, &self.results));
        let slopes = rule.inline(&pullback, &arguments)?;

        let (body, rule) = (body.finish(zeros).into(), rule.finish(slopes).into());
        let dy = g.try_apply(Control::Custom { body, rule, reverse: true }.into(), &operands)?;
        let dy = dy.into_iter().zip(&self.results);
        dy.map(|(dy, &y)| on_pattern(g, Some(dy), y)).collect()
    }

    /// The tangents of the results, given those of the captures.
    fn by_body(&self, g: &mut Algebra, d: &[Tangent]) -> Result<Vec<Tangent>> {
        let mut inner = Algebra::for_region(&g.regions.memo);
        let x = inner.inputs_like(self.body);
        let seeds = inputs_for(&mut inner, g, d);
        let y = inner.inline(self.body, &x)?;
        let mut derivation = Derivation::new(&mut inner, &[], &[])?;
        x[self.varied..].iter().zip(seeds).for_each(|(&x, dx)| derivation.set(x, dx));
        let slopes = derivation.tangents(&mut inner, &y)?;
        let operands: Vec<_> = self.operands.iter().chain(d.iter().flatten()).copied().collect();
        Slopes::new(&inner, &slopes).apply(g, &operands)
    }

    /// The rule as a map to the cotangents of the `wanted` arguments, and the operands of that map,
    /// which start with [`Self::point`].
    fn pullback(
        &self,
        g: &mut Algebra,
        wanted: &[bool],
        c: &[Tangent],
    ) -> Result<(Slopes, Vec<Value>)> {
        if self.reverse {
            let (inputs, outputs) = (self.rule.inputs(), flagged(self.rule.outputs(), wanted));
            let graph = self.rule.part(inputs, &outputs, &[])?;
            return Ok((Slopes { graph, present: wanted.into() }, self.arguments(g, c)?));
        }
        let mut slopes = transposed(g, self.rule, &self.seeds(wanted.iter().copied()), c)?;
        slopes.present.drain(..self.point().len());
        let mut operands = self.arguments(g, &vec![None; self.varied])?;
        operands.extend(c.iter().flatten());
        Ok((slopes, operands))
    }
}

/// A csr or csc result of a reverse rule's function moves only on its pattern.
fn on_pattern(g: &mut Algebra, slope: Tangent, y: Value) -> Result<Tangent> {
    match slope {
        Some(slope) if g.storage(y).is_compressed() => g.mask(slope, y).map(Some),
        _ => Ok(slope),
    }
}

/// A graph that gives those of some derivatives that are not zero.
struct Slopes {
    graph: Graph,
    present: Vec<bool>,
}

impl Slopes {
    fn new(g: &Algebra, slopes: &[Tangent]) -> Self {
        let outputs: Vec<_> = slopes.iter().flatten().copied().collect();
        let present = slopes.iter().map(Option::is_some).collect();
        Self { graph: g.extract(g.inputs(), &outputs), present }
    }

    /// Whether an output depends on one of these inputs.
    fn reads(&self, g: &Algebra, inputs: &[bool]) -> bool {
        let depends = g.regions.memo.dependents(&self.graph, &flagged(self.graph.inputs(), inputs));
        self.graph.outputs().iter().any(|output| depends[output.index()])
    }

    fn apply(&self, g: &mut Algebra, operands: &[Value]) -> Result<Vec<Tangent>> {
        let mut outputs = g.inline(&self.graph, operands)?.into_iter();
        Ok(self.present.iter().map(|&present| present.then(|| outputs.next()).flatten()).collect())
    }
}

/// The transpose of a region in its `linear` inputs: `(inputs.., the c that are not zero..) -> (a
/// cotangent per input)`. The `c` are values of `g`.
fn transposed(g: &Algebra, region: &Graph, linear: &[bool], c: &[Tangent]) -> Result<Slopes> {
    let mut inner = Algebra::for_region(&g.regions.memo);
    let x = inner.inputs_like(region);
    let c = inputs_for(&mut inner, g, c);
    let y = inner.inline(region, &x)?;
    let (y, c): (Vec<_>, Vec<_>) =
        y.into_iter().zip(c).filter_map(|(y, c)| Some((Some(y), c?))).unzip();
    let mut found = transpose::transpose(&mut inner, &flagged(&x, linear), &y, &c)?.into_iter();
    let slopes: Vec<_> =
        linear.iter().map(|&flag| if flag { found.next()? } else { None }).collect();
    Ok(Slopes::new(&inner, &slopes))
}

/// Adds a parameter to `inner` for each of these values of `outer` that is not zero.
fn inputs_for(inner: &mut Algebra, outer: &Graph, slopes: &[Tangent]) -> Vec<Tangent> {
    slopes.iter().map(|slope| slope.map(|value| inner.input(outer.ty(value).clone()))).collect()
}
