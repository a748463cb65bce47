//! Summing the cotangents that reach each value.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::patches::{self, PADDED, Patch};
use super::{Algebra, Tangent};
use crate::{Op, Result, ScatterMode, Value};

/// How a cotangent is multiplied by a fixed factor.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Product {
    /// `cotangent * factor`.
    Elementwise,
    /// `cotangent @ factorᵀ`.
    FactorRight,
    /// `factorᵀ @ cotangent`.
    FactorLeft,
}

/// What one use of a value adds to its cotangent.
#[derive(Clone, Copy)]
pub(super) enum Term {
    Plain(Value),
    Product {
        kind: Product,
        cotangent: Value,
        factor: Value,
    },
    /// Zeros, but for these updates. They are added in place to the terms before them.
    Scattered {
        batch: usize,
        indices: Value,
        updates: Value,
    },
}

#[derive(Clone, Default)]
struct Sum {
    terms: SmallVec<[Term; 1]>,
    /// Grows as each term arrives, so that no term has to be kept until the last one does.
    total: Tangent,
    /// Whether two terms were merged after `total` took in the first.
    stale: bool,
    /// What small slices add, apart from the first few, which are terms.
    patches: Vec<Patch>,
}

/// The cotangent of each value so far.
pub(super) struct Cotangents {
    sums: Vec<Sum>,
    /// Where among a value's terms the product of a given cotangent is.
    products: FxHashMap<(Value, Product, Value), usize>,
}

impl Cotangents {
    pub fn new(values: usize) -> Self {
        Self { sums: vec![Sum::default(); values], products: FxHashMap::default() }
    }

    /// Adds a term to the cotangent of `target`. Products of one cotangent become one product, by
    /// the sum of their factors. (Products by one factor are one node already.) Sparse factors
    /// stay apart, since their sum may be dense or cost more than the products.
    pub fn add(&mut self, g: &mut Algebra, target: Value, term: Term) -> Result<()> {
        let sum = &mut self.sums[target.index()];
        if let Term::Product { kind, cotangent, factor } = term
            && !g.storage(factor).is_sparse()
        {
            let (unsigned, negated) = g.unsigned(cotangent);
            match self.products.entry((target, kind, unsigned)) {
                Entry::Vacant(entry) => drop(entry.insert(sum.terms.len())),
                Entry::Occupied(entry) => {
                    if let Term::Product { cotangent, factor: merged, .. } =
                        &mut sum.terms[*entry.get()]
                    {
                        let factor = g.neg_if(negated != g.unsigned(*cotangent).1, factor);
                        *merged = g.add(*merged, factor)?;
                    }
                    sum.stale = true;
                    return Ok(());
                }
            }
        }
        sum.terms.push(term);
        if !sum.stale {
            sum.total = accumulate(g, target, sum.total, term)?;
        }
        Ok(())
    }

    /// Adds the cotangent of a slice of `target`.
    pub fn add_patch(&mut self, g: &mut Algebra, target: Value, patch: Patch) -> Result<()> {
        let sum = &mut self.sums[target.index()];
        if sum.terms.len() >= PADDED && patch.is_small(g, target) {
            sum.patches.push(patch);
            return Ok(());
        }
        let padded = patch.padded(g, target)?;
        self.add(g, target, Term::Plain(padded))
    }

    /// The whole cotangent of `target`, once every use of it has been visited.
    pub fn take(&mut self, g: &mut Algebra, target: Value) -> Result<Tangent> {
        let Sum { terms, mut total, stale, mut patches } =
            std::mem::take(&mut self.sums[target.index()]);
        if stale {
            total = terms
                .into_iter()
                .try_fold(None, |total, term| accumulate(g, target, total, term))?;
        }
        patches.sort_by_key(|patch| patch.axis);
        for patches in patches.chunk_by(|a, b| a.axis == b.axis) {
            let scattered = patches::scatter(g, target, patches)?;
            total = g.add_tangents(total, Some(scattered))?;
        }
        Ok(total)
    }
}

fn accumulate(g: &mut Algebra, target: Value, total: Tangent, term: Term) -> Result<Tangent> {
    let value = match term {
        Term::Plain(value) => value,
        Term::Product { kind, cotangent, factor } => multiply(g, kind, cotangent, factor)?,
        Term::Scattered { batch, indices, updates } => {
            let base = match total {
                Some(total) => g.dense(total)?,
                None => g.number(0.0, target),
            };
            let op = Op::Scatter { batch, mode: ScatterMode::Add };
            return g.emit(op, &[base, indices, updates]).map(Some);
        }
    };
    g.add_tangents(total, Some(value))
}

fn multiply(g: &mut Algebra, kind: Product, cotangent: Value, factor: Value) -> Result<Value> {
    if kind == Product::Elementwise {
        return g.mul(cotangent, factor);
    }
    let rank = g.ty(factor).rank();
    let factor = g.permute(factor, (0..rank - 2).chain([rank - 1, rank - 2]).collect())?;
    if kind == Product::FactorRight {
        g.matmul(cotangent, factor)
    } else {
        g.matmul(factor, cotangent)
    }
}
