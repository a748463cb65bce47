//! One row times a large matrix with long contiguous rows, which is bound by reading the matrix.
//!
//! Memory is quickest when it is read in order, so the sums stay in the L1 cache and not in registers.

use super::tiles::{TERMS, runs};
use super::{Kernel, pack, put};
use crate::cpu::routines::matmul::product::Product;
use crate::cpu::routines::number::Number;
use crate::cpu::routines::simd::Vector;

/// The bytes of a right operand, and of each of its rows, from which this beats tiles.
const LARGE: usize = 512 << 10;
const LONG: usize = 1 << 10;
/// The rows of the matrix that are read side by side.
const STREAMS: usize = 4;
/// The bytes of sums that are kept at once.
const BREADTH: usize = 16 << 10;

/// Whether [`Streaming`] suits a product whose elements have `size` bytes.
#[inline(always)]
pub(super) fn streams<T: Copy>(product: &Product<T>, size: usize) -> bool {
    let &Product { m, n, k, b, .. } = product;
    m == 1 && b.strides[1] == 1 && n * size >= LONG && k * n * size > LARGE
}

pub(super) struct Streaming;

impl Kernel for Streaming {
    #[inline(always)]
    unsafe fn run<V: Vector>(self, products: &Product<V::Element>) {
        const { assert!(BREADTH <= pack::ROOM) };
        for whole in products.each() {
            for columns in runs(whole.n, BREADTH / size_of::<V::Element>()) {
                for terms in runs(whole.k, STREAMS * TERMS) {
                    let add = whole.add || terms.start > 0;
                    // SAFETY: the block is part of a valid product.
                    unsafe { run_block::<V>(&whole.columns(columns.clone()).terms(terms), add) };
                }
            }
        }
    }
}

/// # Safety
/// As for [`Kernel::run`]. The block must be one row of at most [`BREADTH`] bytes, with contiguous
/// rows on the right.
#[inline(always)]
unsafe fn run_block<V: Vector>(block: &Product<V::Element>, add: bool) {
    let (sums, whole) = (pack::room::<V::Element>(), block.k - block.k % STREAMS);
    // SAFETY: the room holds the sums, in whole vectors, and the terms are the block's own.
    unsafe {
        for column in (0..block.n).step_by(V::LANES) {
            V::store(sums.add(column), V::splat(V::Element::ZERO));
        }
        for term in (0..whole).step_by(STREAMS) {
            add_terms::<V, STREAMS>(&block.terms(term..whole), sums);
        }
        for term in whole..block.k {
            add_terms::<V, 1>(&block.terms(term..block.k), sums);
        }
        for column in 0..block.n {
            put(block.c.at(0, column), *sums.add(column), add);
        }
    }
}

/// Adds the first `K` terms to each sum.
///
/// # Safety
/// As for [`run_block`]. The block must have `K` terms or more, and `sums` its columns in whole
/// vectors.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn add_terms<V: Vector, const K: usize>(block: &Product<V::Element>, sums: *mut V::Element) {
    let &Product { n, a, b, .. } = block;
    // SAFETY: the mask keeps the last vector of each row within the block.
    unsafe {
        let mut left = [V::splat(V::Element::ZERO); K];
        for term in 0..K {
            left[term] = V::splat(*a.at(0, term));
        }
        for column in (0..n).step_by(V::LANES) {
            let mut sum = V::load(sums.add(column));
            for term in 0..K {
                let from = b.at(term, 0).add(column);
                let right = match n - column {
                    rest if rest < V::LANES => V::load_some(from, V::mask(rest)),
                    _ => V::load(from),
                };
                sum = V::fma(left[term], right, sum);
            }
            V::store(sums.add(column), sum);
        }
    }
}
