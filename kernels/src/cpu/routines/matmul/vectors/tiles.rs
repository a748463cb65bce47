//! Cuts a product into strips, in an order that suits the caches.

use std::ops::Range;

use super::fetching::{Fetching, fetches};
use super::streaming::{Streaming, streams};
use super::{Kernel, call, pack, strip};
use crate::cpu::routines::matmul::product::{Matrix, Product};
use crate::cpu::routines::simd::Vector;

/// The terms that a tile sums before adding them to the result. Short runs keep a strip of the right
/// operand in the L1 cache, and rounding errors small.
pub(super) const TERMS: usize = 128;
/// The rows that pass over one strip of the right operand before the next.
const ROWS: usize = 24;
/// The rows that repay a copy of a right operand that is only a little slow where it lies.
const MANY: usize = 96;
/// The bytes of a right operand that the L2 cache holds from one call to the next.
pub(super) const CACHED: usize = 1 << 20;

/// Whether the right operand must be copied, or is worth copying for this many rows.
#[inline(always)]
pub(super) fn packs<T: Copy>(product: &Product<T>, size: usize) -> bool {
    let &Product { m, n, k, b, .. } = product;
    let pitch = b.strides[0].unsigned_abs() * size;
    // Rows that are far apart compete for a few sets of the cache, and no prefetcher follows them.
    let apart = pitch >= 2048 && m > MANY || pitch > 256 && k * n * size > CACHED && m > ROWS;
    let straddles_lines = !pitch.is_multiple_of(64) && n * size > 64 && m > MANY;
    b.strides[1] != 1 || apart || straddles_lines
}

/// With `PACKED`, the right operand's address is that of a copy by [`pack::Right`].
pub(super) struct Tiles<const PACKED: bool>;

impl<const PACKED: bool> Kernel for Tiles<PACKED> {
    #[inline(always)]
    unsafe fn run<V: Vector>(self, products: &Product<V::Element>) {
        let &Product { n, k, b, .. } = products;
        let (size, width) = (size_of::<V::Element>(), strip::width::<V>());
        let packs = !PACKED && packs(products, size);
        if !PACKED && n <= width && k <= TERMS {
            // SAFETY: the caller's promise.
            return unsafe {
                if packs { pack_small::<V>(products) } else { strip::run::<V>(products) }
            };
        }
        if !PACKED && streams(products, size) {
            // SAFETY: the caller's promise.
            return unsafe { call::<_, V>(Streaming, products) };
        }
        if !PACKED && fetches::<V>(products) {
            // SAFETY: the caller's promise.
            return unsafe { call::<_, V>(Fetching, products) };
        }
        let (depth, breadth) = (k.div_ceil(k.div_ceil(TERMS)), pack::ROOM / (TERMS * size));
        for whole in products.each() {
            for columns in runs(n, breadth) {
                for terms in runs(k, depth) {
                    let mut block = whole.columns(columns.clone()).terms(terms.clone());
                    block.add |= terms.start > 0;
                    block.b.next = width as isize;
                    if PACKED {
                        let all = pack::strips::<V>(b.first, [k, n]);
                        block.b = all.nth(columns.start / width).from(terms.start, 0);
                    } else if packs {
                        let copy = pack::strips::<V>(pack::room(), [block.k, block.n]);
                        // SAFETY: the breadth is such that the block fits the room.
                        unsafe { call::<_, V>(pack::Right, &Product { c: copy, ..block }) };
                        block.b = copy;
                    }
                    // SAFETY: the block is part of a valid product.
                    unsafe { run_block::<V>(&block) };
                }
            }
        }
    }
}

/// Packs and computes products of one strip and at most [`TERMS`] terms, several at a time.
///
/// # Safety
/// As for [`Kernel::run`], and the products must be that small.
#[inline(always)]
unsafe fn pack_small<V: Vector>(products: &Product<V::Element>) {
    let &Product { count, n, k, .. } = products;
    let copy = pack::strips::<V>(pack::room(), [k, n]);
    for some in runs(count, TERMS / k) {
        let some = Product { count: some.len(), ..products.nth(some.start) };
        // SAFETY: the room holds a strip of `TERMS` terms.
        unsafe {
            call::<_, V>(pack::Right, &Product { c: copy, ..some });
            strip::run::<V>(&Product { b: copy, ..some });
        }
    }
}

/// Computes one product whose right operand is given as a batch of strips.
///
/// # Safety
/// As for [`Kernel::run`], and each strip must have contiguous rows.
#[inline(always)]
unsafe fn run_block<V: Vector>(block: &Product<V::Element>) {
    let width = strip::width::<V>();
    let a = Matrix { next: 0, ..block.a };
    let c = Matrix { next: width as isize * block.c.strides[1], ..block.c };
    let whole = Product { count: block.n / width, n: width, a, c, ..*block };
    let last = Product { n: block.n % width, ..whole.nth(whole.count) };
    for rows in runs(block.m, ROWS) {
        for strips in [&whole, &last] {
            if strips.count > 0 && strips.n > 0 {
                // SAFETY: each strip is part of the block.
                unsafe { strip::run::<V>(&strips.rows(rows.clone())) };
            }
        }
    }
}

/// Cuts `0..len` into ranges of `step`, and a shorter one.
#[inline(always)]
pub(super) fn runs(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = std::iter::successors(Some(0), move |start| Some(start + step));
    starts.take_while(move |&start| start < len).map(move |start| start..len.min(start + step))
}
