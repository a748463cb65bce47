//! Collecting like terms, which keeps repeated forward mode quadratic in the order.
//!
//! A sum is a chain `((t₀ ± c₁ t₁) ± c₂ t₂) ± ..` with whole coefficients, whose terms are opaque
//! and in order of first appearance. The tangent of a product in such a chain joins it as two
//! terms, and a term that the chain has already only changes a coefficient. So the `n`th tangent
//! of a product is the `n + 1` terms of Leibniz's rule. Parentheses on the right are never opened.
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
    match (&node.op, &node.operands[..], d) {
        // Written as `da * (a + a)`, it would hide that `a' a` and `a a'` are alike.
        (Op::Binary(Binary::Mul), &[a, b], &[Some(da), _]) if a == b => {
            let value = g.mul(da, a)?;
            g.append(None, Term { coefficient: 2.0, value }).map(Some)
        }
        (Op::Binary(op @ (Binary::Add | Binary::Sub)), x, _) => {
            let signs = [1.0, if *op == Binary::Add { 1.0 } else { -1.0 }];
            let mut total = None;
            for ((&x, dx), sign) in x.iter().zip(d).zip(signs) {
                for term in dx.map(|dx| g.terms_of_tangent(x, dx)).unwrap_or_default() {
                    total = Some(g.collect_term(total, term.times(sign))?);
                }
            }
            Ok(total)
        }
        _ => Ok(None),
    }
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
        self.collect_term(Some(sum), self.term(term))
    }

    fn collect_term(&mut self, sum: Tangent, new: Term) -> Result<Value> {
        let Some(terms) = sum.and_then(|sum| self.merged(sum, new)) else {
            return self.append(sum, new);
        };
        let append = |total, term| self.append(total, term).map(Some);
        Ok(terms.into_iter().rev().try_fold(None, append)?.expect("a merged sum is not empty"))
    }

    /// The terms of `sum + new`, last first, if `sum` has one like `new`. Those before that one
    /// stay together.
    fn merged(&self, sum: Value, new: Term) -> Option<Vec<Term>> {
        let (mut rest, negated) = self.unsigned(sum);
        let sign = if negated { -1.0 } else { 1.0 };
        let mut terms = Vec::new();
        // A value cannot be made of one that is defined after it.
        while rest >= new.value && terms.len() < REACH {
            let (before, last) = match self.last_term(rest).filter(|_| rest != new.value) {
                Some((before, last)) => (Some(before), last.times(sign)),
                None => (None, self.term(rest).times(sign)),
            };
            if last.value != new.value {
                terms.push(last);
                rest = before?;
                continue;
            }
            let coefficient = last.coefficient + new.coefficient;
            terms.extend((coefficient != 0.0).then_some(Term { coefficient, ..new }));
            terms.extend(before.map(|value| Term { coefficient: sign, value }));
            let fits = coefficient.abs() <= 4.0 * self.largest_coefficient(sum);
            return (fits && !terms.is_empty()).then_some(terms);
        }
        None
    }

    /// `sum + term`, with `sum` kept on the left if it is a chain.
    fn append(&mut self, sum: Tangent, term: Term) -> Result<Value> {
        let magnitude = self.number(term.coefficient.abs(), term.value);
        let (last, minus_last) = self.mul(magnitude, term.value).map(|last| self.unsigned(last))?;
        let minus_last = minus_last != (term.coefficient < 0.0);
        let Some((sum, minus_sum)) = sum.map(|sum| self.unsigned(sum)) else {
            return Ok(self.neg_if(minus_last, last));
        };
        if minus_sum && !minus_last && self.last_term(sum).is_none() {
            return self.emit(Op::Binary(Binary::Sub), &[last, sum]);
        }
        let op = if minus_sum == minus_last { Binary::Add } else { Binary::Sub };
        let total = self.emit(Op::Binary(op), &[sum, last])?;
        if minus_sum { self.zero_minus(total) } else { Ok(total) }
    }

    /// The tangent `dx` of `x` as terms: two if `x` is a product whose factors both vary.
    fn terms_of_tangent(&self, x: Value, dx: Value) -> SmallVec<[Term; 2]> {
        let is_product = |op: &Op| matches!(op, Op::Binary(Binary::Mul) | Op::Matmul);
        let whole = self.term(dx);
        if self.operand_of(self.term(x).value, is_product).is_some()
            && let Some((first, last)) = self.last_term(whole.value)
        {
            let pair = [self.term(first), last].map(|term| term.times(whole.coefficient));
            if pair.iter().all(|term| term.coefficient.abs() <= self.largest_coefficient(dx)) {
                return pair.into();
            }
        }
        SmallVec::from_slice(&[whole])
    }

    /// A sum as all but its last term, and that term.
    fn last_term(&self, sum: Value) -> Option<(Value, Term)> {
        let node = self.producer(sum)?;
        let sign = match node.op {
            Op::Binary(Binary::Add) => 1.0,
            Op::Binary(Binary::Sub) => -1.0,
            _ => return None,
        };
        let is_dense = node.operands.iter().all(|&operand| self.collects(operand));
        is_dense.then(|| (node.operands[0], self.term(node.operands[1]).times(sign)))
    }

    /// `value` with its signs and whole factors taken out.
    fn term(&self, value: Value) -> Term {
        let largest = self.largest_coefficient(value);
        let mut term = Term { coefficient: 1.0, value };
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

    /// `value` as a product by a whole number other than zero.
    fn multiple(&self, value: Value) -> Option<Term> {
        let node = self.producer(value).filter(|node| node.op == Op::Binary(Binary::Mul))?;
        (0..2).find_map(|side| {
            let coefficient = self.as_number(node.operands[side])?;
            let is_whole = coefficient != 0.0 && coefficient.fract() == 0.0;
            is_whole.then_some(Term { coefficient, value: node.operands[1 - side] })
        })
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
