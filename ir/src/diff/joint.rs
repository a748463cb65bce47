//! Forward mode through regions: one node computes the results and their tangents together.
//!
//! Each operand and result that moves is followed at once by its tangent, so a loop's fixed
//! operands, carries and slices stay in their groups.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::extract::count;
use super::flow::Flow;
use super::{Algebra, Derivation, Memo, Tangent};
use crate::{Control, Graph, Node, Op, Result, Sparse, Storage, Value};

/// Where a region finds the tangent of one of its inputs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Seed {
    Zero,
    /// In a new input, which is stored so.
    New(Storage),
    /// Likewise, and it is zero off the pattern of its input. Saying so inside the region keeps
    /// the cotangent there as sparse as the input.
    OnPattern(Storage),
    /// In the input at this position, which an earlier round of the derivation added.
    Input(usize),
}

impl Seed {
    fn is_new(self) -> bool {
        matches!(self, Self::New(_) | Self::OnPattern(_))
    }
}

/// The positions of the first carry and the first slice among a node's operands.
fn groups(control: &Control, node: &Node) -> (usize, usize) {
    let operands = node.operands.len();
    match *control {
        Control::Scan { fixed, carries, .. } => (fixed, fixed + carries),
        Control::While { .. } => (operands - node.results().len(), operands),
        _ => (operands, operands),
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
        let (x, y) = (&node.operands[..], node.results().collect::<Vec<_>>());
        let (fixed, whole) = groups(control, node);
        let sources = g.regions.memo.sources(node, Flow::Slope);
        let moves = sources.reached(&d.iter().map(Option::is_some).collect::<Vec<_>>());
        let mut active: Vec<_> = moves.iter().zip(wanted).map(|(a, b)| a & b).collect();
        if !active.contains(&true) {
            return Ok(());
        }
        let needed = sources.needed(&active);

        let (mut seeds, mut operands) = (Vec::new(), Vec::new());
        for i in 0..x.len() {
            let group = if i < fixed { 0..fixed } else { whole..x.len() };
            let seed = if (fixed..whole).contains(&i) {
                let earlier = y.iter().position(|&other| self.of(y[i - fixed]) == Some(other));
                active[i - fixed] = needed[i] && moves[i - fixed] && earlier.is_none();
                let new = active[i - fixed].then(|| Seed::New(g.storage(x[i])));
                earlier.map(|j| Seed::Input(fixed + j)).or(new)
            } else {
                d[i].filter(|_| needed[i]).map(|dx| match group.clone().find(|&j| x[j] == dx) {
                    Some(j) => Seed::Input(j),
                    None if i >= whole => Seed::New(Storage::Dense),
                    None if self.keeps_pattern(g, x[i]) => Seed::OnPattern(g.storage(dx)),
                    None => Seed::New(g.storage(dx)),
                })
            };
            operands.push(x[i]);
            if let Some(Seed::New(storage) | Seed::OnPattern(storage)) = seed {
                operands.push(g.stored_as(d[i], &g.ty(x[i]).stored(storage))?);
            }
            seeds.push(seed.unwrap_or(Seed::Zero));
        }

        let op = joint_op(&g.regions.memo, control, &seeds, &active)?;
        let mut results = g.try_apply(op.into(), &operands)?.into_iter();
        let mut successors = Vec::new();
        for (&old, &active) in y.iter().zip(&active) {
            let new = results.next().expect("no result is dropped");
            g.supersede(old, new);
            successors.push(new);
            if active {
                self.set(old, results.next());
            }
        }
        // The next round finds these tangents among the carries, and does not carry them twice.
        for (&old, &new) in y.iter().zip(&successors) {
            if let Some(tangent) = self.of(old) {
                let own = y.iter().position(|&other| other == tangent);
                self.set(new, Some(own.map_or(tangent, |j| successors[j])));
            }
        }
        Ok(())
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

/// The op that takes the new seeds too, and gives the tangents of the active results.
fn joint_op(memo: &Rc<Memo>, op: &Control, seeds: &[Seed], active: &[bool]) -> Result<Control> {
    let joint = |region| joint_region(memo, region, seeds, active);
    Ok(match op {
        &Control::Scan { ref body, fixed, carries, ref len, reverse } => Control::Scan {
            body: joint(body)?,
            fixed: fixed + seeds[..fixed].iter().filter(|seed| seed.is_new()).count(),
            carries: carries + count(&active[..carries]),
            len: len.clone(),
            reverse,
        },
        Control::While { test, body } => {
            Control::While { test: joint_region(memo, test, seeds, &[false])?, body: joint(body)? }
        }
        Control::Cond([yes, no]) => {
            let joint = |region| joint_region(memo, region, &seeds_after_first(seeds), active);
            Control::Cond([joint(yes)?, joint(no)?])
        }
        Control::Checkpoint(body) => Control::Checkpoint(joint(body)?),
        Control::Custom { .. } => unreachable!("it has its own rule"),
    })
}

/// The seeds for a region that does not take its node's first operand.
fn seeds_after_first(seeds: &[Seed]) -> Vec<Seed> {
    let shift = |&seed| if let Seed::Input(i) = seed { Seed::Input(i - 1) } else { seed };
    seeds[1..].iter().map(shift).collect()
}

/// A region that gives a tangent after each active output, stored like that output.
fn joint_region(
    memo: &Rc<Memo>,
    region: &Arc<Graph>,
    seeds: &[Seed],
    active: &[bool],
) -> Result<Arc<Graph>> {
    memo.joint.get_or((region.clone(), (seeds.to_vec(), active.to_vec())), || {
        let mut g = Algebra::for_region(memo);
        let (mut x, mut added) = (Vec::new(), Vec::new());
        for (&input, &seed) in region.inputs().iter().zip(seeds) {
            let ty = region.ty(input);
            x.push(g.input(ty.clone()));
            added.push(match seed {
                Seed::New(storage) | Seed::OnPattern(storage) => Some(g.input(ty.stored(storage))),
                Seed::Zero | Seed::Input(_) => None,
            });
        }
        let y = g.inline(region, &x)?;

        let mut derivation = Derivation::new(&mut g, &[], &[])?;
        for ((&input, &seed), added) in x.iter().zip(seeds).zip(added) {
            let tangent = match (seed, added) {
                (Seed::Input(i), _) => Some(x[i]),
                (Seed::OnPattern(_), Some(dx)) => Some(g.mask(dx, input)?),
                _ => added,
            };
            derivation.set(input, tangent);
        }
        derivation.tangents(&mut g, &super::flagged(&y, active))?;

        let mut outputs = Vec::new();
        for (&y, &active) in y.iter().zip(active) {
            outputs.push(y);
            if active {
                let ty = g.ty(y).clone();
                outputs.push(g.stored_as(derivation.of(y), &ty)?);
            }
        }
        Ok(g.extract(g.inputs(), &outputs).into())
    })
}
