//! Collecting like terms, which keeps repeated forward mode quadratic in the order.
//!
//! A sum is a chain `((t₀ ± c₁ t₁) ± c₂ t₂) ± ..` with whole coefficients, whose terms are opaque.
//! The tangent of a product in such a chain joins it as two terms, and a term that the chain has
//! already only changes a coefficient. So the `n`th tangent of a product is the `n + 1` terms of
//! Leibniz's rule. Parentheses on the right are never opened.
//!
//! Sums are read back from the graph, and nothing here depends on how values are numbered. A
//! derivative that is differentiated later, in another graph, therefore finds the tangents of
//! the lower orders among its own nodes.

use smallvec::SmallVec;

use super::{Algebra, Tangent};
use crate::{Binary, DType, Kind, Node, Op, Result, Value};

/// How far back in a sum to look for a like term, which bounds the work for each node.
const REACH: usize = 256;

/// A whole multiple of a value.
#[derive(Clone, Copy)]
struct Term {
    coefficient: f64,
    value: Value,
}

impl From<Value> for Term {
    fn from(value: Value) -> Self {
        Self { coefficient: 1.0, value }
    }
}

impl Term {
    fn times(self, factor: f64) -> Self {
        Self { coefficient: self.coefficient * factor, ..self }
    }
}

/// The tangent of a sum or a square, if terms are being collected.
pub(super) fn tangent(g: &mut Algebra, node: &Node, d: &[Tangent]) -> Result<Tangent> {
    if !d.iter().flatten().chain(&node.operands).all(|&value| g.collects(value)) {
        return Ok(None);
    }
    let summands = match (&node.op, &node.operands[..]) {
        // Written as `da * (a + a)`, it would hide that `a' a` and `a a'` are alike.
        (Op::Binary(Binary::Mul), &[a, b])
            if a == b
                && let Some(da) = d[0] =>
        {
            let value = g.mul(da, a)?;
            return g.append(None, Term { coefficient: 2.0, value }).map(Some);
        }
        _ => g.summands(node),
    };
    let mut total = None;
    for (position, coefficient) in summands.into_iter().flatten() {
        let Some(dx) = d[position] else { continue };
        for term in g.terms_of_tangent(node.operands[position], dx, coefficient) {
            total = Some(g.collect_term(total, term)?);
        }
    }
    Ok(total)
}

impl Algebra {
    /// Whether sums with this value are collected. A complex infinity cannot be scaled, and sparse
    /// sums depend on their order for their storage.
    pub fn collects(&self, value: Value) -> bool {
        let ty = self.ty(value);
        self.is_collecting && ty.dtype.kind() == Kind::Float && !ty.storage.is_sparse()
    }

    /// `sum + term`, in which a like term of `sum` takes `term` in.
    pub fn collect(&mut self, sum: Value, term: Value) -> Result<Value> {
        self.collect_term(Some(sum), self.term(term.into()))
    }

    fn collect_term(&mut self, sum: Tangent, new: Term) -> Result<Value> {
        let Some(terms) = sum.and_then(|sum| self.merged(sum, new)) else {
            return self.append(sum, new);
        };
        let append = |total, term| self.append(total, term).map(Some);
        Ok(terms.into_iter().rev().try_fold(None, append)?.expect("a merged sum is not empty"))
    }

    /// The terms of `sum + new`, last first, if `sum` has one like `new`. Those before that one
    /// stay together. The merged term goes last, so one that a long sum gains at each step is never
    /// far back, and the partial sums are not built again.
    fn merged(&self, sum: Value, new: Term) -> Option<Vec<Term>> {
        let (mut rest, negated) = self.unsigned(sum);
        let sign = if negated { -1.0 } else { 1.0 };
        let mut terms = Vec::new();
        // A value cannot be made of one that is defined after it.
        while rest >= new.value && terms.len() < REACH {
            let (before, last) = match self.last_term(rest).filter(|_| rest != new.value) {
                Some((before, last)) => (Some(before), last.times(sign)),
                None => (None, self.term(rest.into()).times(sign)),
            };
            if last.value != new.value {
                terms.push(last);
                rest = before?;
                continue;
            }
            let coefficient = last.coefficient + new.coefficient;
            if coefficient != 0.0 {
                terms.insert(0, Term { coefficient, ..new });
            }
            terms.extend(before.map(|value| Term { coefficient: sign, value }));
            let fits = coefficient.abs() <= 4.0 * self.largest_coefficient(sum);
            return (fits && !terms.is_empty()).then_some(terms);
        }
        None
    }

    /// `sum + term`, with `sum` kept on the left if it is a chain, and its sign kept outside.
    fn append(&mut self, sum: Tangent, Term { coefficient, value }: Term) -> Result<Value> {
        let Some((sum, negated)) = sum.map(|sum| self.unsigned(sum)) else {
            let magnitude = self.number(coefficient.abs(), value);
            return self.mul(magnitude, value).map(|first| self.neg_if(coefficient < 0.0, first));
        };
        let total = match if negated { -coefficient } else { coefficient } {
            -1.0 if negated && self.last_term(sum).is_none() => {
                return self.emit(Op::Binary(Binary::Sub), &[value, sum]);
            }
            -1.0 => self.emit(Op::Binary(Binary::Sub), &[sum, value])?,
            1.0 => self.emit(Op::Binary(Binary::Add), &[sum, value])?,
            factor => {
                let factor = self.number(factor, value);
                self.emit(Op::Fma, &[value, factor, sum])?
            }
        };
        if negated { self.zero_minus(total) } else { Ok(total) }
    }

    /// A multiple of the tangent `dx` of `x`, as terms: two if `x` is a product whose factors both
    /// vary.
    fn terms_of_tangent(&self, x: Value, dx: Value, coefficient: f64) -> SmallVec<[Term; 2]> {
        let is_product = |op: &Op| matches!(op, Op::Binary(Binary::Mul) | Op::Matmul);
        let fits = |term: &Term| term.coefficient.abs() <= self.largest_coefficient(dx);
        let whole = self.term(Term { coefficient, value: dx });
        if self.operand_of(self.term(x.into()).value, is_product).is_some()
            && let Some((value, last)) = self.last_term(whole.value)
        {
            let pair = [self.term(value.into()), last].map(|term| term.times(whole.coefficient));
            if pair.iter().all(fits) {
                return pair.into();
            }
        }
        SmallVec::from_slice(&[whole])
    }

    /// A sum as all but its last term, and that term.
    fn last_term(&self, sum: Value) -> Option<(Value, Term)> {
        let node = self.producer(sum)?;
        let [(first, _), (last, coefficient)] = self.summands(node)?;
        Some((node.operands[first], self.term(Term { coefficient, value: node.operands[last] })))
    }

    /// The positions and coefficients of the operands that a node adds, if it is a dense sum.
    fn summands(&self, node: &Node) -> Option<[(usize, f64); 2]> {
        let summands = match node.op {
            Op::Binary(Binary::Add) => [(0, 1.0), (1, 1.0)],
            Op::Binary(Binary::Sub) => [(0, 1.0), (1, -1.0)],
            Op::Fma => [(2, 1.0), (0, self.whole_number(node.operands[1])?)],
            _ => return None,
        };
        node.operands.iter().all(|&operand| self.collects(operand)).then_some(summands)
    }

    /// `term` with the signs and whole factors of its value moved to its coefficient.
    fn term(&self, mut term: Term) -> Term {
        let largest = self.largest_coefficient(term.value);
        // Scaling a negated multiple of a negation is as deep as the rules go.
        for _ in 0..4 {
            let inner = match self.unsigned(term.value) {
                (value, true) => Some(Term { coefficient: -1.0, value }),
                _ => self.multiple(term.value),
            };
            match inner.map(|inner| inner.times(term.coefficient)) {
                Some(inner) if inner.coefficient.abs() <= largest && self.collects(inner.value) => {
                    term = inner;
                }
                _ => break,
            }
        }
        term
    }

    /// `value` as a product by a whole number.
    fn multiple(&self, value: Value) -> Option<Term> {
        let node = self.producer(value).filter(|node| node.op == Op::Binary(Binary::Mul))?;
        (0..2).find_map(|side| {
            let coefficient = self.whole_number(node.operands[side])?;
            Some(Term { coefficient, value: node.operands[1 - side] })
        })
    }

    /// The whole number other than zero that every element is, if the graph says so.
    fn whole_number(&self, value: Value) -> Option<f64> {
        self.as_number(value).filter(|&number| number != 0.0 && number.fract() == 0.0)
    }

    /// The largest coefficient that is taken out of a term. A few of them add up to a finite
    /// number, and leave nearly all of the dtype's range to the term.
    fn largest_coefficient(&self, value: Value) -> f64 {
        match self.ty(value).dtype {
            DType::F16 => 2f64.powi(12),
            DType::F64 => 2f64.powi(256),
            _ => 2f64.powi(48),
        }
    }
}
