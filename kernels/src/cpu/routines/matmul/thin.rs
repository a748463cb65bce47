//! Products with few rows or few columns, on which a library's packing and set-up cost several
//! times as much as the sums.
//!
//! There are two kernels. *Tiles* keeps a block of the result in registers, with vectors along its
//! rows. *Dots* has vectors along the terms, which suits a result of very few columns. Either may
//! work on the transposed product, and an estimate of the cycles picks one of the four.

use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};
use std::mem::MaybeUninit;

use jounce_ir::DType;

use super::product::{Matrix, Product};
use crate::cpu::routines::number::Number;
use crate::cpu::routines::simd::Vector;

/// The terms that a tile sums before adding them to the result. Short runs keep the right
/// operand's panel near the L1 cache, and rounding errors small.
const TILE_TERMS: usize = 256;
/// The same for dots, where each lane sums only its share.
const DOT_TERMS: usize = 4096;

/// Room for a piece of the right operand, copied so that vectors can read it.
type Panel<V> = MaybeUninit<[[V; 4]; TILE_TERMS]>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Thin {
    avx512: bool,
    dots: bool,
    transposed: bool,
}

impl Thin {
    /// `None` if the product is better left to the library, or the CPU lacks AVX2.
    pub fn plan(dtype: DType, product: &Product<()>) -> Option<Self> {
        let &Product { m, n, k, .. } = product;
        // The library streams a large matrix past a single vector as fast as memory allows.
        let streaming = m.min(n) == 1 && m.max(n) > 256 && m.max(n) * k > 1 << 18;
        // It is also as fast on a wide enough result, and sooner if an operand needs packing.
        let thin = if product.b.strides[1] == 1 { 32 } else { 16 };
        if streaming || m.min(n) > thin {
            return None;
        }
        Self::candidates(product).min_by_key(|thin| thin.cycles(dtype, product))
    }

    /// Every way to compute a product on this CPU.
    pub fn candidates(product: &Product<()>) -> impl Iterator<Item = Self> {
        let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let widths = [(true, is_x86_feature_detected!("avx512f")), (false, avx2)];
        let widths = widths.into_iter().filter_map(|(avx512, here)| here.then_some(avx512));
        let all = widths.flat_map(|avx512| {
            [(false, false), (false, true), (true, false), (true, true)]
                .map(|(dots, transposed)| Self { avx512, dots, transposed })
        });
        all.filter(|thin| !thin.dots || thin.orient(product).a.strides[1] == 1)
    }

    fn orient<T: Copy>(self, product: &Product<T>) -> Product<T> {
        if self.transposed { product.transposed() } else { *product }
    }

    fn cycles(self, dtype: DType, product: &Product<()>) -> u128 {
        let Product { m, n, k, b, c, .. } = self.orient(product);
        let (m, n, k) = (m as u128, n as u128, k as u128);
        let lanes = if self.avx512 { 64 } else { 32 } / dtype.size() as u128;
        if self.dots {
            let packing = if b.strides[0] == 1 { 0 } else { k * n };
            return packing + m * n * (k.div_ceil(lanes) + 4);
        }
        let vectors = n.div_ceil(lanes);
        let packing = if b.strides[1] == 1 { 0 } else { k * n };
        let stores = if c.strides[1] == 1 { vectors } else { 2 * n };
        // A term takes the latency of a multiply-add at least, however few sums there are.
        packing + k * (m * vectors / 2).max(4) + m * stores * k.div_ceil(TILE_TERMS as u128)
    }

    /// # Safety
    /// The product must be valid, have terms, and have the strides and float type that were planned.
    #[inline]
    pub unsafe fn run<T: Number>(self, product: &Product<T>) {
        let product = self.orient(product);
        // SAFETY: the caller's promise, and `candidates` has checked the CPU.
        unsafe {
            match (self.avx512, T::DTYPE) {
                (true, DType::F32) => with_avx512::<__m512>(self.dots, &product.cast()),
                (true, _) => with_avx512::<__m512d>(self.dots, &product.cast()),
                (false, DType::F32) => with_avx2::<__m256>(self.dots, &product.cast()),
                (false, _) => with_avx2::<__m256d>(self.dots, &product.cast()),
            }
        }
    }
}

// Everything below is inlined into these two, and so compiled for their features. All of it needs
// those features and a valid product.

#[target_feature(enable = "avx512f")]
unsafe fn with_avx512<V: Vector>(by_dots: bool, product: &Product<V::Element>) {
    // SAFETY: the caller's promise.
    unsafe { batch::<V>(by_dots, product) }
}

#[target_feature(enable = "avx2,fma")]
unsafe fn with_avx2<V: Vector>(by_dots: bool, product: &Product<V::Element>) {
    // SAFETY: the caller's promise.
    unsafe { batch::<V>(by_dots, product) }
}

#[inline(always)]
unsafe fn batch<V: Vector>(by_dots: bool, products: &Product<V::Element>) {
    let panel = &mut Panel::<V>::uninit();
    for product in products.each() {
        // SAFETY: the caller's promise.
        unsafe { if by_dots { dots(&product, panel) } else { tiles(&product, panel) } }
    }
}

#[inline(always)]
unsafe fn tiles<V: Vector>(whole: &Product<V::Element>, panel: &mut Panel<V>) {
    let width = V::ACROSS * V::LANES;
    for term in (0..whole.k).step_by(TILE_TERMS) {
        let run = whole.terms(term..whole.k.min(term + TILE_TERMS));
        for column in (0..whole.n).step_by(width) {
            let mut strip = run.columns(column..whole.n.min(column + width));
            // SAFETY: the strip is part of a valid product, and its right operand fits the panel.
            unsafe {
                if strip.b.strides[1] != 1 {
                    strip.b = pack(&strip, panel, [strip.n.next_multiple_of(V::LANES), 1]);
                }
                match strip.n.div_ceil(V::LANES) {
                    1 => tile_rows::<V, 8, 1>(&strip, whole.add || term > 0),
                    2 => tile_rows::<V, 6, 2>(&strip, whole.add || term > 0),
                    3 if V::ACROSS > 2 => tile_rows::<V, 6, 3>(&strip, whole.add || term > 0),
                    _ if V::ACROSS > 2 => tile_rows::<V, 6, 4>(&strip, whole.add || term > 0),
                    _ => unreachable!("a strip is at most `ACROSS` vectors wide"),
                }
            }
        }
    }
}

/// Covers a strip that is `W` vectors wide with tiles of `H` rows, and then with lower ones.
#[inline(always)]
unsafe fn tile_rows<V: Vector, const H: usize, const W: usize>(
    strip: &Product<V::Element>,
    add: bool,
) {
    let mut row = 0;
    while row < strip.m {
        let rest = strip.rows(row..strip.m);
        // SAFETY: no tile is higher than the rows that are left.
        row += unsafe {
            match rest.m {
                left if left >= H => tile::<V, H, W>(&rest, add),
                4.. => tile::<V, 4, W>(&rest, add),
                2.. => tile::<V, 2, W>(&rest, add),
                _ => tile::<V, 1, W>(&rest, add),
            }
        };
    }
}

/// Writes the first `H` rows of a strip, or adds to them. Returns `H`.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn tile<V: Vector, const H: usize, const W: usize>(
    strip: &Product<V::Element>,
    add: bool,
) -> usize {
    let &Product { n, k, a, b, c, .. } = strip;
    let last_lanes = n - (W - 1) * V::LANES;
    // SAFETY: the mask keeps the last vector of each row within the strip.
    unsafe {
        let (zero, mask) = (V::splat(V::Element::ZERO), V::mask(last_lanes));
        let mut sums = [[zero; W]; H];
        for term in 0..k {
            let mut right = [zero; W];
            for j in 0..W {
                let from = b.at(term, 0).add(j * V::LANES);
                right[j] = if j + 1 < W { V::load(from) } else { V::load_some(from, mask) };
            }
            for i in 0..H {
                let left = V::splat(*a.at(i, term));
                for j in 0..W {
                    sums[i][j] = V::fma(left, right[j], sums[i][j]);
                }
            }
        }
        if c.strides[1] != 1 {
            let copy = sums;
            spread(copy.as_ptr().cast(), W * V::LANES, &strip.rows(0..H), add);
            return H;
        }
        for i in 0..H {
            for j in 0..W {
                let (to, sum) = (c.at(i, 0).add(j * V::LANES), sums[i][j]);
                if j + 1 < W || last_lanes == V::LANES {
                    V::store(to, if add { V::add(V::load(to), sum) } else { sum });
                } else {
                    let sum = if add { V::add(V::load_some(to, mask), sum) } else { sum };
                    V::store_some(to, mask, sum);
                }
            }
        }
    }
    H
}

/// Moves sums, whose rows are `pitch` apart, into a result whose rows are not contiguous.
#[inline(never)]
unsafe fn spread<T: Number>(sums: *const T, pitch: usize, product: &Product<T>, add: bool) {
    for i in 0..product.m {
        for j in 0..product.n {
            // SAFETY: there is a sum for each element of the valid product.
            unsafe { put(product.c.at(i, j), *sums.add(i * pitch + j), add) };
        }
    }
}

#[inline(always)]
unsafe fn put<T: Number>(to: *mut T, sum: T, add: bool) {
    // SAFETY: the caller's promise; an element is written before it is added to.
    unsafe { to.write(if add { (*to).plus(sum) } else { sum }) };
}

/// Copies a right operand into the panel, where it has these strides.
#[inline(always)]
unsafe fn pack<V: Vector>(
    product: &Product<V::Element>,
    panel: &mut Panel<V>,
    strides: [usize; 2],
) -> Matrix<V::Element> {
    let first = panel.as_mut_ptr().cast::<V::Element>();
    let strides = strides.map(usize::cast_signed);
    let packed = Matrix { first, strides, next: 0 };
    for j in 0..product.n {
        for term in 0..product.k {
            // SAFETY: the product is valid, and the caller has made sure that its operand fits.
            unsafe { packed.at(term, j).write(*product.b.at(term, j)) };
        }
    }
    packed
}

/// Also needs the rows of the left operand to be contiguous.
#[inline(always)]
unsafe fn dots<V: Vector>(whole: &Product<V::Element>, panel: &mut Panel<V>) {
    const { assert!(DOT_TERMS * size_of::<V::Element>() <= size_of::<Panel<V>>()) };
    for term in (0..whole.k).step_by(DOT_TERMS) {
        let run = whole.terms(term..whole.k.min(term + DOT_TERMS));
        // All columns pass over a block of rows while it is in the L1 cache.
        let height = (DOT_TERMS / run.k).next_multiple_of(4).max(16);
        for first in (0..whole.m).step_by(height) {
            for j in 0..whole.n {
                let mut block = run.rows(first..whole.m.min(first + height)).columns(j..j + 1);
                // SAFETY: the block is part of a valid product, and its column fits the panel.
                unsafe {
                    if block.b.strides[0] != 1 {
                        block.b = pack(&block, panel, [1, 0]);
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
