//! Products with vectors along the terms, for a result of very few columns.

use super::{Kernel, pack, put};
use crate::cpu::routines::matmul::product::{Matrix, Product};
use crate::cpu::routines::number::Number;
use crate::cpu::routines::simd::Vector;

/// The terms that are summed before they are added to the result. Each lane sums only its share.
const TERMS: usize = 4096;

/// Needs the rows of the left operand to be contiguous.
pub(super) struct Dots;

impl Kernel for Dots {
    #[inline(always)]
    unsafe fn run<V: Vector>(self, products: &Product<V::Element>) {
        for product in products.each() {
            // SAFETY: the caller's promise.
            unsafe { dots::<V>(&product) }
        }
    }
}

/// # Safety
/// As for [`Kernel::run`], and the left operand's rows must be contiguous.
#[inline(always)]
unsafe fn dots<V: Vector>(whole: &Product<V::Element>) {
    const { assert!(TERMS * size_of::<V::Element>() <= pack::ROOM) };
    for term in (0..whole.k).step_by(TERMS) {
        let run = whole.terms(term..whole.k.min(term + TERMS));
        // All columns pass over a block of rows while it is in the L1 cache.
        let height = (TERMS / run.k).next_multiple_of(4).max(16);
        for first in (0..whole.m).step_by(height) {
            for j in 0..whole.n {
                let mut block = run.rows(first..whole.m.min(first + height)).columns(j..j + 1);
                // SAFETY: the block is part of a valid product, and its column fits the room.
                unsafe {
                    if block.b.strides[0] != 1 {
                        let copy = Matrix { first: pack::room(), strides: [1, 0], next: 0 };
                        pack::elements(block.b, copy, [block.k, 1]);
                        block.b = copy;
                    }
                    while block.m >= 4 {
                        dot::<V, 4, 1>(&block, whole.add || term > 0);
                        block = block.rows(4..block.m);
                    }
                    for row in 0..block.m {
                        dot::<V, 1, 4>(&block.rows(row..block.m), whole.add || term > 0);
                    }
                }
            }
        }
    }
}

/// Writes or adds the first `H` elements of a column, with `W` independent sums for each.
///
/// # Safety
/// As for [`dots`]. The column must have `H` rows or more, and a contiguous right operand.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn dot<V: Vector, const H: usize, const W: usize>(column: &Product<V::Element>, add: bool) {
    let &Product { k, a, b, c, .. } = column;
    // SAFETY: both operands are contiguous along the terms, and masks keep reads within them.
    unsafe {
        let mut sums = [[V::splat(V::Element::ZERO); W]; H];
        let mut term = 0;
        while term + W * V::LANES <= k {
            for j in 0..W {
                let right = V::load(b.first.add(term));
                for i in 0..H {
                    sums[i][j] = V::fma(V::load(a.at(i, 0).add(term)), right, sums[i][j]);
                }
                term += V::LANES;
            }
        }
        while term < k {
            let mask = V::mask(V::LANES.min(k - term));
            let right = V::load_some(b.first.add(term), mask);
            for i in 0..H {
                sums[i][0] = V::fma(V::load_some(a.at(i, 0).add(term), mask), right, sums[i][0]);
            }
            term += V::LANES;
        }
        for i in 0..H {
            for j in 1..W {
                sums[i][0] = V::add(sums[i][0], sums[i][j]);
            }
            put(c.at(i, 0), V::sum(sums[i][0]), add);
        }
    }
}
