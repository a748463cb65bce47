//! Forward mode through regions: one node computes the results and their tangents together.
//!
//! Each operand and result that moves is followed at once by its tangent, so a loop's fixed
//! operands, carries and slices stay in their groups. A node that an earlier round of the same
//! derivation made has most of those tangents already. They are found, and not added again, so that
//! the node grows by a constant with each order.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::flow::Flow;
use super::{Algebra, Derivation, Memo, Tangent, flagged};
use crate::{Control, Graph, Node, Op, Result, Sparse, Storage, Value};

/// Where a region finds the tangent of one of its inputs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Seed {
    Zero,
    /// In a new input, which is stored so.
    New(Storage),
    /// Likewise, and it is zero off the pattern of its input. Saying so inside the region keeps
    /// the cotangent there as sparse as the input.
    OnPattern(Storage),
    /// In the input at this position, which an earlier round of the derivation added.
    Input(usize),
}

/// Where a node gives the tangent of one of its results.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Nowhere,
    /// In a new result, which is stored like this one.
    New,
    /// In the result after this one, which an earlier round of the derivation added.
    Next,
}

/// The tangents that a region is to take and to give.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Plan {
    seeds: Vec<Seed>,
    places: Vec<Place>,
    is_collecting: bool,
}

/// A region with its tangents.
#[derive(Clone)]
pub(super) struct Joint {
    region: Arc<Graph>,
    /// For each output of the original, whether its tangent turned out to be the next output.
    repeats: Vec<bool>,
}

/// The positions of a node's carries among its operands. Those before them are fixed, and those
/// after them are sliced.
fn carries(control: &Control, node: &Node) -> Range<usize> {
    let operands = node.operands.len();
    match control {
        Control::Scan { .. } | Control::While { .. } => control.carries(operands),
        _ => operands..operands,
    }
}

impl Derivation {
    /// Finds the tangents of the `wanted` results of a node, given `d`, those of its operands.
    pub(super) fn joint(
        &mut self,
        g: &mut Algebra,
        control: &Control,
        node: &Node,
        d: &[Tangent],
        wanted: &[bool],
    ) -> Result<()> {
        let Some(mut plan) = self.plan(g, control, node, d, wanted)? else { return Ok(()) };
        let op = loop {
            let (op, repeats) = plan.op(&g.regions.memo, control)?;
            if !plan.revise(g, node, carries(control, node), &repeats) {
                break op;
            }
        };
        let mut operands = Vec::new();
        for ((&x, &dx), &seed) in node.operands.iter().zip(d).zip(&plan.seeds) {
            operands.push(x);
            if let Some(storage) = seed.storage() {
                let ty = g.ty(x).stored(storage);
                operands.push(g.stored_as(dx, &ty)?);
            }
        }
        let mut results = g.try_apply(op.into(), &operands)?.into_iter();
        for (i, (old, place)) in node.results().zip(plan.places).enumerate() {
            g.supersede(old, results.next().expect("no result is dropped"));
            match place {
                Place::Nowhere => {}
                Place::New => self.set(old, results.next()),
                Place::Next => self.set(old, node.results().nth(i + 1)),
            }
        }
        Ok(())
    }

    /// The tangents that lead from `d` to the wanted results, if any do. A carry whose tangent
    /// starts as the next carry is assumed to stay so.
    fn plan(
        &self,
        g: &mut Algebra,
        control: &Control,
        node: &Node,
        d: &[Tangent],
        wanted: &[bool],
    ) -> Result<Option<Plan>> {
        let (x, carries) = (&node.operands[..], carries(control, node));
        let sources = g.regions.memo.sources(node, Flow::Slope);
        let moves = sources.reached(&d.iter().map(Option::is_some).collect::<Vec<_>>());
        let active: Vec<_> = moves.iter().zip(wanted).map(|(a, b)| a & b).collect();
        if !active.contains(&true) {
            return Ok(None);
        }
        let needed = sources.needed(&active);
        let place = |&active| if active { Place::New } else { Place::Nowhere };
        let (mut seeds, mut places) = (Vec::new(), active.iter().map(place).collect::<Vec<_>>());
        for i in 0..x.len() {
            let mut group = if i < carries.start { 0..carries.start } else { carries.end..x.len() };
            let seed = match d[i] {
                _ if !needed[i] => Seed::Zero,
                _ if carries.contains(&i) && moves[i - carries.start] => {
                    let ty = g.ty(x[i]).clone();
                    let may_repeat = g.is_collecting && i + 1 < carries.end;
                    let repeats = may_repeat && g.stored_as(d[i], &ty)? == x[i + 1];
                    places[i - carries.start] = if repeats { Place::Next } else { Place::New };
                    if repeats { Seed::Input(i + 1) } else { Seed::New(ty.storage) }
                }
                None => Seed::Zero,
                Some(dx) => match group.find(|&j| x[j] == dx) {
                    Some(j) => Seed::Input(j),
                    None if i >= carries.end => Seed::New(Storage::Dense),
                    None if self.keeps_pattern(g, x[i]) => Seed::OnPattern(g.storage(dx)),
                    None => Seed::New(g.storage(dx)),
                },
            };
            seeds.push(seed);
        }
        Ok(Some(Plan { seeds, places, is_collecting: g.is_collecting }))
    }

    /// Whether `value` is a csr or csc array whose tangent is sure to be zero off its pattern. One
    /// that was converted from a dense array moves everywhere.
    fn keeps_pattern(&self, graph: &Graph, value: Value) -> bool {
        let is_compressed = |value| graph.ty(value).storage.is_compressed();
        let (mut stack, mut seen) = (vec![value], FxHashSet::default());
        while let Some(value) = stack.pop() {
            let Some(tangent) = self.of(value).filter(|_| seen.insert(value)) else { continue };
            let masked =
                |node: &Node| node.op == Op::Sparse(Sparse::Mask) && node.operands[1] == value;
            match graph.producer(value).map(|node| (&node.op, &node.operands)) {
                _ if !is_compressed(value) => return false,
                _ if graph.producer(tangent).is_some_and(masked) => {}
                Some((Op::Sparse(Sparse::Mask | Sparse::Wrap(..) | Sparse::Assemble(..)), _)) => {}
                Some((Op::Sparse(Sparse::Convert(_)), x)) => stack.push(x[0]),
                None | Some((Op::Sparse(_) | Op::Control(_), _)) => return false,
                Some((_, x)) => {
                    stack.extend(x.iter().filter(|&&x| graph.ty(x).storage.is_sparse()))
                }
            }
        }
        true
    }
}

impl Seed {
    /// The storage of the input that this adds, if it adds one.
    fn storage(self) -> Option<Storage> {
        match self {
            Self::New(storage) | Self::OnPattern(storage) => Some(storage),
            Self::Zero | Self::Input(_) => None,
        }
    }
}

impl Plan {
    /// Gives a tangent to each carry that did not repeat as assumed, or else takes it from each
    /// other result that did. Says whether anything changed.
    fn revise(&mut self, g: &Graph, node: &Node, carries: Range<usize>, repeats: &[bool]) -> bool {
        let before = self.places.clone();
        for (result, operand) in carries.clone().enumerate() {
            if self.places[result] == Place::Next && !repeats[result] {
                self.places[result] = Place::New;
                self.seeds[operand] = Seed::New(g.ty(node.operands[operand]).storage);
            }
        }
        if self.is_collecting && self.places == before {
            let others = self.places.iter_mut().zip(repeats).skip(carries.len());
            others.filter(|(_, repeats)| **repeats).for_each(|(place, _)| *place = Place::Next);
        }
        self.places != before
    }

    /// The op that follows this plan, and which results have the next as their tangent.
    fn op(&self, memo: &Rc<Memo>, op: &Control) -> Result<(Control, Vec<bool>)> {
        Ok(match op {
            &Control::Scan { ref body, fixed, carries, ref len, reverse } => {
                let Joint { region: body, repeats } = self.of(memo, body)?;
                let added = |seeds: &[Seed]| seeds.iter().filter_map(|x| x.storage()).count();
                let carries = carries + added(&self.seeds[fixed..][..carries]);
                let fixed = fixed + added(&self.seeds[..fixed]);
                (Control::Scan { body, fixed, carries, len: len.clone(), reverse }, repeats)
            }
            Control::While { test, body } => {
                let test = Self { places: vec![Place::Nowhere], ..self.clone() }.of(memo, test)?;
                let Joint { region: body, repeats } = self.of(memo, body)?;
                (Control::While { test: test.region, body }, repeats)
            }
            Control::Cond([yes, no]) => {
                // The branches do not take the condition.
                let shift = |&x| if let Seed::Input(i) = x { Seed::Input(i - 1) } else { x };
                let plan =
                    Self { seeds: self.seeds[1..].iter().map(shift).collect(), ..self.clone() };
                let (yes, no) = (plan.of(memo, yes)?, plan.of(memo, no)?);
                let repeats = yes.repeats.iter().zip(no.repeats).map(|(a, b)| a & b).collect();
                (Control::Cond([yes.region, no.region]), repeats)
            }
            Control::Checkpoint(body) => {
                let Joint { region, repeats } = self.of(memo, body)?;
                (Control::Checkpoint(region), repeats)
            }
            Control::Custom { .. } => unreachable!("it has its own rule"),
        })
    }

    fn of(&self, memo: &Rc<Memo>, region: &Arc<Graph>) -> Result<Joint> {
        memo.joint.get_or((region.clone(), self.clone()), || self.build(memo, region))
    }

    fn build(&self, memo: &Rc<Memo>, region: &Graph) -> Result<Joint> {
        let mut g = Algebra::for_region(memo);
        g.is_collecting = self.is_collecting;
        let (mut x, mut added) = (Vec::new(), Vec::new());
        for (&input, seed) in region.inputs().iter().zip(&self.seeds) {
            x.push(g.input(region.ty(input).clone()));
            added.push(seed.storage().map(|storage| g.input(region.ty(input).stored(storage))));
        }
        let y = g.inline(region, &x)?;

        let mut derivation = Derivation::new(&mut g, &[], &[])?;
        for ((&input, &seed), added) in x.iter().zip(&self.seeds).zip(added) {
            let tangent = match (seed, added) {
                (Seed::Input(i), _) => Some(x[i]),
                (Seed::OnPattern(_), Some(dx)) => Some(g.mask(dx, input)?),
                _ => added,
            };
            derivation.set(input, tangent);
        }
        let active: Vec<_> = self.places.iter().map(|&place| place != Place::Nowhere).collect();
        derivation.tangents(&mut g, &flagged(&y, &active))?;

        let (mut outputs, mut repeats) = (Vec::new(), vec![false; y.len()]);
        for (i, &place) in self.places.iter().enumerate() {
            outputs.push(y[i]);
            if active[i] {
                let ty = g.ty(y[i]).clone();
                let tangent = g.stored_as(derivation.of(y[i]), &ty)?;
                repeats[i] = y.get(i + 1) == Some(&tangent);
                outputs.extend((place == Place::New).then_some(tangent));
            }
        }
        Ok(Joint { region: g.extract(g.inputs(), &outputs).into(), repeats })
    }
}
