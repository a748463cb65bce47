//! The innermost loops: a strip of the result, a few vectors wide, as tiles kept in registers.

use super::ahead::{Ahead, PERIOD};
use super::{Kernel, call, put};
use crate::cpu::routines::matmul::product::Product;
use crate::cpu::routines::number::Number;
use crate::cpu::routines::simd::Vector;

/// The rows of a tile that fills the registers.
pub(super) const HEIGHT: usize = 6;

/// The columns of such a tile.
pub(super) const fn width<V: Vector>() -> usize {
    V::ACROSS * V::LANES
}

/// # Safety
/// The products must be valid and at most [`width`] wide, with contiguous rows on the right.
#[inline(always)]
pub(super) unsafe fn run<V: Vector>(strips: &Product<V::Element>) {
    // SAFETY: the caller's promise.
    unsafe {
        match strips.n.div_ceil(V::LANES) {
            0 => {}
            1 => call::<_, V>(Strip::<8, 1>, strips),
            2 => call::<_, V>(Strip::<HEIGHT, 2>, strips),
            3 if const { V::ACROSS > 2 } => call::<_, V>(Strip::<HEIGHT, 3>, strips),
            4 if const { V::ACROSS > 2 } => call::<_, V>(Strip::<HEIGHT, 4>, strips),
            _ => unreachable!("a strip is at most `ACROSS` vectors wide"),
        }
    }
}

/// Covers a strip that is `W` vectors wide with tiles of `H` rows, and then with lower ones.
struct Strip<const H: usize, const W: usize>;

impl<const H: usize, const W: usize> Kernel for Strip<H, W> {
    #[inline(always)]
    unsafe fn run<V: Vector>(self, strips: &Product<V::Element>) {
        // SAFETY: the caller's promise.
        unsafe { cover_all::<V, H, W>(strips, None) }
    }
}

/// Covers strips of the full [`width`], and fetches other data meanwhile.
impl Kernel for &mut Ahead {
    #[inline(always)]
    unsafe fn run<V: Vector>(self, strips: &Product<V::Element>) {
        // SAFETY: the caller's promise.
        unsafe {
            if const { V::ACROSS == 2 } {
                cover_all::<V, HEIGHT, 2>(strips, Some(self));
            } else {
                cover_all::<V, HEIGHT, 4>(strips, Some(self));
            }
        }
    }
}

/// # Safety
/// As for [`run`], and the strips must be `W` vectors wide, the last perhaps in part.
#[inline(always)]
unsafe fn cover_all<V: Vector, const H: usize, const W: usize>(
    strips: &Product<V::Element>,
    mut ahead: Option<&mut Ahead>,
) {
    // SAFETY: no tile is higher than the rows that are left.
    unsafe {
        let rest = cover::<V, H, W>(strips, &mut ahead);
        let rest = cover::<V, 4, W>(&rest, &mut ahead);
        let rest = cover::<V, 2, W>(&rest, &mut ahead);
        cover::<V, 1, W>(&rest, &mut ahead);
    }
}

/// Computes as many tiles of `H` rows as fit, and returns the rows that are left.
///
/// # Safety
/// As for [`cover_all`].
#[inline(always)]
unsafe fn cover<V: Vector, const H: usize, const W: usize>(
    strips: &Product<V::Element>,
    ahead: &mut Option<&mut Ahead>,
) -> Product<V::Element> {
    let tiles = strips.m / H;
    if tiles > 0 {
        for strip in strips.each() {
            for i in 0..tiles {
                // SAFETY: the tile is within a valid strip.
                unsafe { tile::<V, H, W>(&strip.rows(i * H..(i + 1) * H), ahead) };
            }
        }
    }
    strips.rows(tiles * H..strips.m)
}

/// Writes a strip of `H` rows, or adds to it.
///
/// # Safety
/// As for [`cover_all`], and the strip must have `H` rows.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn tile<V: Vector, const H: usize, const W: usize>(
    strip: &Product<V::Element>,
    ahead: &mut Option<&mut Ahead>,
) {
    let &Product { n, k, a, b, c, add, .. } = strip;
    let last_lanes = n - (W - 1) * V::LANES;
    // SAFETY: the mask keeps the last vector of each row within the strip.
    unsafe {
        let (zero, mask) = (V::splat(V::Element::ZERO), V::mask(last_lanes));
        let mut sums = [[zero; W]; H];
        for term in 0..k {
            if let Some(ahead) = ahead
                && term % PERIOD == 0
            {
                ahead.advance();
            }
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
            return spread(copy.as_ptr().cast(), W * V::LANES, *strip);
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
}

/// Moves sums, whose rows are `pitch` apart, into a result whose rows are not contiguous.
///
/// # Safety
/// The product must be valid, and `sums` hold one for each element of its result.
#[inline(never)]
unsafe fn spread<T: Number>(sums: *const T, pitch: usize, product: Product<T>) {
    for i in 0..product.m {
        for j in 0..product.n {
            // SAFETY: there is a sum for each element of the valid product.
            unsafe { put(product.c.at(i, j), *sums.add(i * pitch + j), product.add) };
        }
    }
}
