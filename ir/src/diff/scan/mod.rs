//! Reverse mode through a scan. The loop that carries values and tangents together becomes a
//! forward loop that stacks residuals, and a backward loop that reads them.

mod blocks;
mod residuals;
mod totals;

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::extract::Excerpt;
use super::flow::Flow;
use super::pullback::{Keep, Pullback, Request, placed};
use super::{Algebra, Memo, Tangent};
use crate::{Control, Dim, Graph, Node, Op, Result, Sparse, Storage, Value, Values};
use residuals::Residuals;
use totals::Totals;

/// The attributes of [`Control::Scan`].
#[derive(Clone)]
pub(super) struct Scan {
    pub body: Arc<Graph>,
    pub fixed: usize,
    pub carries: usize,
    pub len: Dim,
    pub reverse: bool,
}

impl From<Scan> for Op {
    fn from(Scan { body, fixed, carries, len, reverse }: Scan) -> Self {
        Control::Scan { body, fixed, carries, len, reverse }.into()
    }
}

/// Values of a step, each with the value outside the loop that it comes from.
type Bindings = Vec<(Value, Value)>;

/// The pullback of a loop's body, and where its inputs come from.
struct Step {
    memo: Rc<Memo>,
    pullback: Rc<Pullback>,
    len: Dim,
    keep: Keep,
    fixed: Bindings,
    carries: Bindings,
    slices: Bindings,
    carried_cotangents: Bindings,
    sliced_cotangents: Bindings,
    /// By value: whether it may differ from one step to the next.
    varies: Vec<bool>,
    /// By value: whether it depends on a cotangent.
    late: Vec<bool>,
}

impl Scan {
    /// The cotangents of the node's operands, given which are linear, and those of its results.
    pub fn cotangents(
        &self,
        g: &mut Algebra,
        node: &Node,
        linear: &[bool],
        c: &[Tangent],
    ) -> Result<Vec<Tangent>> {
        if g.regions.keep == Keep::Blocks
            && let Some(size) = blocks::size(&self.len)
        {
            return blocks::cotangents(g, self, size, node, linear, c);
        }
        let request = self.request(g, node, linear, c);
        let step = self.step(g, node, &request, c)?;
        let (of_fixed, rest) = step.pullback.gradients.split_at(self.fixed);
        let (of_carries, of_slices) = rest.split_at(self.carries);
        let seeded = &request.seeds[..self.carries];
        let next: Vec<_> =
            of_carries.iter().zip(seeded).filter_map(|(&next, seed)| seed.map(|_| next)).collect();

        let totals = Totals::new(&step, of_fixed);
        let stacked: Vec<_> = of_slices.iter().flatten().chain(&totals.stacked).copied().collect();
        let wanted = next.iter().flatten().chain(&totals.summed).chain(&stacked);
        let residuals = Residuals::new(&step, &wanted.copied().collect::<Vec<_>>());
        let hoisted = step.excerpt().copy(g, &step.fixed, &residuals.hoisted);
        let fixed =
            [step.fixed.clone(), residuals.hoisted.into_iter().zip(hoisted).collect()].concat();

        let mut backward = Loop::new(&step, &fixed);
        backward.take(&step.carried_cotangents);
        let sums = backward.accumulators(g, &totals.summed)?;
        backward.take(&step.slices);
        backward.take(&step.sliced_cotangents);
        let stacks = self.forward(g, node, &step, &request, &fixed, &residuals.saved)?;
        backward.restore(&residuals.saved, stacks)?;
        let (carried, stacks) = backward.finish(g, &next, &sums, &stacked, !self.reverse)?;

        let (carried, sums) = carried.split_at(next.len());
        let (sliced, stacks) = stacks.split_at(stacks.len() - totals.stacked.len());
        let of_fixed = totals.finish(g, &step, of_fixed, sums, stacks)?;
        Ok([of_fixed, placed(seeded, carried.to_vec()), placed(of_slices, sliced.to_vec())]
            .concat())
    }

    /// A carry is linear if a tangent ever reaches it, and has a cotangent if it ever reaches a
    /// result that has one.
    fn request(&self, g: &Algebra, node: &Node, linear: &[bool], c: &[Tangent]) -> Request {
        let sources = g.regions.memo.sources(node, Flow::Data);
        let needed = sources.needed(&c.iter().map(Option::is_some).collect::<Vec<_>>());
        let reached = sources.reached(linear);
        let mut linear = linear.to_vec();
        let mut seeds: Vec<_> = c.iter().map(|c| c.map(|_| Storage::Dense)).collect();
        for (carry, operand) in (0..self.carries).zip(self.fixed..) {
            linear[operand] = reached[carry];
            let storage = g.storage(node.operands[operand]);
            seeds[carry] = (reached[carry] && needed[operand]).then_some(storage);
        }
        // A loop too short for blocks may hold one that is not.
        let keep = if g.regions.keep == Keep::Blocks { Keep::Blocks } else { Keep::Residuals };
        Request { linear, seeds, keep }
    }

    fn step(&self, g: &mut Algebra, node: &Node, request: &Request, c: &[Tangent]) -> Result<Step> {
        let memo = g.regions.memo.clone();
        let pullback = request.of(&memo, &self.body)?;
        let graph = &pullback.graph;
        let mut groups: [Bindings; 5] = Default::default();
        let mut inputs = graph.inputs().iter().copied();
        for (i, input) in (0..node.operands.len()).filter(|&i| !request.linear[i]).zip(&mut inputs)
        {
            let group = usize::from(i >= self.fixed) + usize::from(i >= self.fixed + self.carries);
            groups[group].push((input, node.operands[i]));
        }
        for (i, input) in (0..c.len()).filter(|&i| request.seeds[i].is_some()).zip(inputs) {
            let cotangent = g.stored_as(c[i], graph.ty(input))?;
            groups[3 + usize::from(i >= self.carries)].push((input, cotangent));
        }
        let after = |groups: &[Bindings]| {
            memo.dependents(graph, &groups.iter().flatten().map(|x| x.0).collect::<Vec<_>>())
        };
        let (varies, late) = (after(&groups[1..]), after(&groups[3..]));
        let [fixed, carries, slices, carried_cotangents, sliced_cotangents] = groups;
        let (len, keep) = (self.len.clone(), g.regions.keep);
        Ok(Step {
            memo,
            pullback,
            len,
            keep,
            fixed,
            carries,
            slices,
            carried_cotangents,
            sliced_cotangents,
            varies,
            late,
        })
    }

    /// Adds the forward loop, which takes the place of `node`. Returns the stacks of `saved`.
    fn forward(
        &self,
        g: &mut Algebra,
        node: &Node,
        step: &Step,
        request: &Request,
        fixed: &Bindings,
        saved: &[Value],
    ) -> Result<Vec<Value>> {
        let mut primals = step.pullback.primals.clone();
        for (primal, &linear) in
            primals[..self.carries].iter_mut().zip(&request.linear[self.fixed..])
        {
            *primal = primal.filter(|_| !linear);
        }
        let (next, ys) = primals.split_at(self.carries);
        let next: Vec<_> = next.iter().copied().filter(Option::is_some).collect();
        let ys: Vec<_> = ys.iter().flatten().copied().collect();

        let mut forward = Loop::new(step, fixed);
        forward.take(&step.carries);
        forward.take(&step.slices);
        let (carried, mut stacks) =
            forward.finish(g, &next, &[], &[&ys, saved].concat(), self.reverse)?;
        let saved = stacks.split_off(ys.len());
        for (old, new) in node.results().zip(placed(&primals, [carried, stacks].concat())) {
            new.inspect(|&new| g.supersede(old, new));
        }
        Ok(saved)
    }
}

impl Step {
    fn graph(&self) -> &Graph {
        &self.pullback.graph
    }

    fn excerpt(&self) -> Excerpt<'_> {
        Excerpt::new(self.graph(), &self.memo)
    }
}

/// A loop under construction, whose body is a part of a step. It takes its operands in order.
struct Loop<'a> {
    step: &'a Step,
    body: Algebra,
    operands: Values,
    /// Values of the step, and what stands for them in the body.
    given: Vec<(Value, Value)>,
    fixed: usize,
}

impl<'a> Loop<'a> {
    fn new(step: &'a Step, fixed: &Bindings) -> Self {
        let (body, operands) = (Algebra::for_region(&step.memo), Values::new());
        let mut new = Self { step, body, operands, given: Vec::new(), fixed: fixed.len() };
        new.take(fixed);
        new
    }

    fn take(&mut self, bindings: &Bindings) {
        for &(inner, outer) in bindings {
            self.given.push((inner, self.body.input(self.step.graph().ty(inner).clone())));
            self.operands.push(outer);
        }
    }

    /// Adds a carry, from zero, for the sum of each of these values. Returns each with its carry.
    fn accumulators(&mut self, g: &mut Algebra, terms: &[Value]) -> Result<Vec<(Value, Value)>> {
        let mut sums = Vec::new();
        for &term in terms {
            let ty = self.step.graph().ty(term);
            self.operands.push(g.stored_as(None, ty)?);
            sums.push((term, self.body.input(ty.clone())));
        }
        Ok(sums)
    }

    /// Takes values from the stacks that [`Self::finish`] has made of them in another loop.
    fn restore(&mut self, values: &[Value], stacks: Vec<Value>) -> Result<()> {
        self.operands.extend(stacks);
        for &value in values {
            let ty = self.step.graph().ty(value);
            let mut restored = self.body.input(ty.stored(Storage::Dense));
            if ty.storage.is_sparse() {
                let marks = self.body.input(ty.stored(Storage::Dense));
                let pattern = self.body.stored_as(Some(marks), ty)?;
                restored = self.body.emit(Op::Sparse(Sparse::Restrict), &[restored, pattern])?;
            }
            self.given.push((value, restored));
        }
        Ok(())
    }

    /// Adds the loop to `g`. Returns its last carries and sums, and the stacks of `ys`. A sparse
    /// value has two, which hold its elements and mark its pattern. Nothing is stacked twice.
    fn finish(
        mut self,
        g: &mut Algebra,
        next: &[Tangent],
        sums: &[(Value, Value)],
        ys: &[Value],
        reverse: bool,
    ) -> Result<(Vec<Value>, Vec<Value>)> {
        let terms = sums.iter().map(|(term, _)| term);
        let wanted: Vec<_> = next.iter().flatten().chain(terms).chain(ys).copied().collect();
        let body = &mut self.body;
        let mut found = self.step.excerpt().copy(body, &self.given, &wanted).into_iter();
        let mut outputs = Vec::new();
        for (i, next) in placed(next, &mut found).into_iter().enumerate() {
            let ty = body.ty(body.inputs()[self.fixed + i]).clone();
            outputs.push(body.stored_as(next, &ty)?);
        }
        for (&(_, sum), term) in sums.iter().zip(&mut found) {
            outputs.push(body.add(sum, term)?);
        }
        let mut ys = Vec::new();
        for y in found {
            ys.push(body.dense(y)?);
            if body.storage(y).is_sparse() {
                let ones = body.number(1.0, y);
                ys.push(body.mask(ones, y).and_then(|marks| body.dense(marks))?);
            }
        }

        let carries = outputs.len();
        let slices = body.inputs().iter().copied().zip(self.operands.iter().copied());
        let mut stacks: FxHashMap<_, _> = slices.skip(self.fixed + carries).collect();
        let mut new: Vec<_> = ys.iter().copied().filter(|y| !stacks.contains_key(y)).collect();
        new.sort_unstable();
        new.dedup();
        let body = self.body.finish(outputs.into_iter().chain(new.iter().copied())).into();
        let scan = Scan { body, fixed: self.fixed, carries, len: self.step.len.clone(), reverse };
        let results = g.try_apply(scan.into(), &self.operands)?;
        stacks.extend(new.into_iter().zip(results[carries..].iter().copied()));
        Ok((results[..carries].to_vec(), ys.iter().map(|y| stacks[y]).collect()))
    }
}
