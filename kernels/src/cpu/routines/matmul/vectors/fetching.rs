//! Tiles for a large right operand and few rows, such as a network's weights and a short batch.
//!
//! Such an operand comes from memory, and waiting for it can take as long as the arithmetic. So all
//! rows pass over one narrow block of it, where it lies, while the next is fetched.

use super::ahead::{Ahead, PERIOD};
use super::tiles::{CACHED, TERMS, runs};
use super::{Kernel, call, pack, strip};
use crate::cpu::routines::matmul::product::Product;
use crate::cpu::routines::simd::Vector;

/// The bytes of a right operand from which other work is likely to have pushed it out of the cache.
const LARGE: usize = 256 << 10;
/// The bytes across a block.
const BREADTH: usize = 256;
/// More rows than this hide the wait anyway, and do not stay in the L2 cache between blocks.
const MOST_ROWS: usize = 256;
/// The terms that are fetched together where they are contiguous, since memory favours long runs.
const LONG_RUN: usize = 4 * TERMS;
/// Rows that are a multiple of this many bytes apart fall into the same sets of the L1 cache.
const CACHE_WAY: usize = 4096;

/// Whether [`Fetching`] suits a product.
#[inline(always)]
pub(super) fn fetches<V: Vector>(product: &Product<V::Element>) -> bool {
    let &Product { m, n, k, b, .. } = product;
    // Beside less than a tile of rows, asking for lines that are already there is a real cost.
    let is_large = k * n * size_of::<V::Element>() > if m < strip::HEIGHT { CACHED } else { LARGE };
    is_large && m <= MOST_ROWS && n >= strip::width::<V>() && b.strides.contains(&1)
}

pub(super) struct Fetching;

impl Kernel for Fetching {
    #[inline(always)]
    unsafe fn run<V: Vector>(self, products: &Product<V::Element>) {
        let &Product { m, k, b, .. } = products;
        let pitch = b.strides[0].unsigned_abs() * size_of::<V::Element>();
        let is_transposed = b.strides[1] != 1;
        let packs = is_transposed || pitch.is_multiple_of(CACHE_WAY) && m > 8 * strip::HEIGHT;
        let depth = k.div_ceil(k.div_ceil(if is_transposed { LONG_RUN } else { TERMS }));
        let (width, breadth) = (strip::width::<V>(), BREADTH / size_of::<V::Element>());
        let panels = products.each().flat_map(|whole| by_columns(whole, breadth));
        let mut blocks = panels.flat_map(|panel| by_terms(panel, depth)).peekable();
        while let Some(block) = blocks.next() {
            let calls = m.div_ceil(strip::HEIGHT) * (block.n / width) * block.k.div_ceil(PERIOD);
            let mut ahead = Ahead::over(blocks.peek().unwrap_or(&Product { k: 0, ..block }), calls);
            for mut part in by_terms(block, TERMS).flat_map(|some| by_columns(some, width)) {
                // SAFETY: the part is a strip of a valid product, and fits the room.
                unsafe {
                    if packs {
                        let copy = pack::strips::<V>(pack::room(), [part.k, part.n]);
                        call::<_, V>(pack::Right, &Product { c: copy, ..part });
                        part.b = copy;
                    }
                    if part.n == width {
                        call::<_, V>(&mut ahead, &part);
                    } else {
                        strip::run::<V>(&part);
                    }
                }
            }
        }
    }
}

/// Products of `depth` terms each, which add up to the whole if they run in turn.
#[inline(always)]
fn by_terms<T: Copy>(whole: Product<T>, depth: usize) -> impl Iterator<Item = Product<T>> {
    runs(whole.k, depth)
        .map(move |terms| Product { add: whole.add || terms.start > 0, ..whole.terms(terms) })
}

#[inline(always)]
fn by_columns<T: Copy>(whole: Product<T>, width: usize) -> impl Iterator<Item = Product<T>> {
    runs(whole.n, width).map(move |columns| whole.columns(columns))
}
