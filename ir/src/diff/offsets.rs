//! Finding the terms of a user's rule that have no tangent in them.
//!
//! Transposition refuses an op that is not linear, but takes a fixed term of a sum for zero.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Binary, Control, Graph, Op, Scalar};

/// How a value depends on the tangents.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Term {
    Zero,
    Fixed,
    Moving,
    /// Partly fixed and partly moving.
    Mixed,
}

impl Term {
    fn plus(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (Self::Fixed, Self::Moving) => Self::Mixed,
            (_, greater) => greater,
        }
    }

    fn times(self, other: Self) -> Self {
        if self.min(other) == Self::Zero { Self::Zero } else { self.max(other) }
    }
}

/// Whether an output may be other than zero when the inputs after the first `fixed` are zero.
pub(super) fn has_offset(rule: &Arc<Graph>, fixed: usize) -> bool {
    let term = |i| if i < fixed { Term::Fixed } else { Term::Moving };
    let terms = Analysis::default().region(rule, (0..rule.inputs().len()).map(term).collect());
    rule.outputs().iter().zip(terms).any(|(&output, term)| {
        rule.ty(output).dtype.is_differentiable() && matches!(term, Term::Fixed | Term::Mixed)
    })
}

/// The outputs of the regions met so far, by their inputs.
#[derive(Default)]
struct Analysis(FxHashMap<(*const Graph, Vec<Term>), Vec<Term>>);

impl Analysis {
    fn region(&mut self, region: &Arc<Graph>, inputs: Vec<Term>) -> Vec<Term> {
        let key = (Arc::as_ptr(region), inputs);
        if let Some(known) = self.0.get(&key) {
            return known.clone();
        }
        let mut terms = vec![Term::Fixed; region.value_count()];
        region.inputs().iter().zip(&key.1).for_each(|(x, &term)| terms[x.index()] = term);
        for node in region.live_nodes() {
            let x: Vec<_> = node.operands.iter().map(|x| terms[x.index()]).collect();
            let results = match &node.op {
                Op::Call(body) => self.region(body, x),
                Op::Control(control) => self.control(control, x),
                _ => vec![primitive(&node.op, &x)],
            };
            node.results().zip(results).for_each(|(y, term)| terms[y.index()] = term);
        }
        let outputs: Vec<_> = region.outputs().iter().map(|y| terms[y.index()]).collect();
        self.0.insert(key, outputs.clone());
        outputs
    }

    fn control(&mut self, control: &Control, x: Vec<Term>) -> Vec<Term> {
        match control {
            Control::Checkpoint(body) => self.region(body, x),
            // Its body may be an iteration from any guess, so it is taken at its word.
            Control::Custom { body, .. } if x.iter().any(|&term| term >= Term::Moving) => {
                vec![x.into_iter().fold(Term::Moving, Ord::max); body.outputs().len()]
            }
            Control::Custom { body, .. } => self.region(body, x),
            Control::Cond(branches) => {
                let [yes, no] =
                    branches.each_ref().map(|branch| self.region(branch, x[1..].into()));
                yes.into_iter().zip(no).map(|(yes, no)| yes.plus(no)).collect()
            }
            Control::Scan { body, fixed, carries, .. } => self.repeated(body, x, *fixed, *carries),
            Control::While { body, .. } => {
                let (carries, operands) = (body.outputs().len(), x.len());
                self.repeated(body, x, operands - carries, carries)
            }
        }
    }

    /// The results of a loop, after any number of steps.
    fn repeated(
        &mut self,
        body: &Arc<Graph>,
        mut x: Vec<Term>,
        fixed: usize,
        carries: usize,
    ) -> Vec<Term> {
        loop {
            let (mut results, own) = (self.region(body, x.clone()), &mut x[fixed..][..carries]);
            results.iter_mut().zip(&*own).for_each(|(new, old)| *new = new.plus(*old));
            if results[..carries] == *own {
                return results;
            }
            own.copy_from_slice(&results[..carries]);
        }
    }
}

/// The term of the result of an op without regions, given those of its operands.
fn primitive(op: &Op, x: &[Term]) -> Term {
    match op {
        Op::Const(value) if *value == Scalar::of(value.dtype(), 0.0) => Term::Zero,
        Op::Binary(Binary::Mul) | Op::Matmul | Op::Conv(_) => x[0].times(x[1]),
        Op::Fma => x[0].times(x[1]).plus(x[2]),
        Op::Binary(Binary::Div) => x[0].times(x[1].max(Term::Fixed)),
        Op::Recurrence { .. } => x[1].times(x[0].max(Term::Fixed)),
        Op::Sparse(_) | Op::Detach => x[0],
        _ if op.is_linear() => {
            let terms = x.iter().enumerate().filter(|&(i, _)| Some(i) != op.steering_operand());
            terms.fold(Term::Zero, |sum, (_, &term)| sum.plus(term))
        }
        _ => x.iter().copied().fold(Term::Fixed, Ord::max),
    }
}
