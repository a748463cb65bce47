//! The innermost loops: tiles of sums kept in registers, whose left factor is read through offsets.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

use super::pack::Ahead;
use crate::cpu::routines::number::Number;
use crate::cpu::routines::simd::{Vector, with_features};

/// The rows of a tile that fills the registers.
pub(super) const HEIGHT: usize = 6;

/// The columns of such a tile.
pub(super) const fn width<V: Vector>() -> usize {
    V::ACROSS * V::LANES
}

/// Where a row or a term lies.
#[derive(Clone, Copy)]
pub(super) struct Offsets {
    pub left: isize,
    /// In the result for a row, and in the right factor for a term.
    pub other: isize,
}

/// A product of at most one [`width`] of columns.
#[derive(Clone, Copy)]
pub(super) struct Block<'a, T> {
    pub left: *const T,
    pub rows: &'a [Offsets],
    pub terms: &'a [Offsets],
    /// The right factor, with a row of one [`width`] for each term.
    pub packed: *const T,
    pub result: *mut T,
    pub columns: usize,
    /// Whether the sums are added to the result.
    pub add: bool,
}

impl<T: Number> Block<'_, T> {
    /// # Safety
    /// The arrays must hold every element that the offsets reach, and the CPU have the vectors.
    pub unsafe fn run<V: Vector<Element = T>>(mut self, is_depthwise: bool, ahead: &mut Ahead) {
        while self.columns > 0 {
            // SAFETY: the caller's promise. No tile has a vector without a column in it.
            let done = unsafe {
                match self.columns.div_ceil(V::LANES) {
                    _ if is_depthwise => self.cover::<V, 1, true>(ahead),
                    4 if const { V::ACROSS == 4 } => self.cover::<V, 4, false>(ahead),
                    2.. => self.cover::<V, 2, false>(ahead),
                    _ => self.cover::<V, 1, false>(ahead),
                }
            };
            self.left = self.left.wrapping_add(if is_depthwise { done } else { 0 });
            self.packed = self.packed.wrapping_add(done);
            self.result = self.result.wrapping_add(done);
            self.columns -= done;
        }
    }

    /// Computes the first `W` vectors of every row, and returns their number of columns.
    ///
    /// # Safety
    /// As for [`Self::run`], and each of those vectors must have a column in it.
    #[inline(always)]
    unsafe fn cover<V: Vector<Element = T>, const W: usize, const DEPTHWISE: bool>(
        &self,
        ahead: &mut Ahead,
    ) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            with_features::<V, _>(
                #[inline(always)]
                || {
                    let block = *self;
                    for rows in block.rows.chunks(HEIGHT) {
                        // A narrow tile waits for its last sums, however few rows it has.
                        match rows.len() {
                            ..=2 if const { W == V::ACROSS } => {
                                block.tile::<V, 2, W, DEPTHWISE>(rows, ahead)
                            }
                            ..=4 if const { W == V::ACROSS } => {
                                block.tile::<V, 4, W, DEPTHWISE>(rows, ahead)
                            }
                            _ => block.tile::<V, HEIGHT, W, DEPTHWISE>(rows, ahead),
                        }
                    }
                },
            )
        };
        self.columns.min(W * V::LANES)
    }

    /// Computes from 1 to `H` rows.
    ///
    /// # Safety
    /// As for [`Self::cover`], and the caller must be compiled for the features of `V`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
    unsafe fn tile<
        V: Vector<Element = T>,
        const H: usize,
        const W: usize,
        const DEPTHWISE: bool,
    >(
        &self,
        rows: &[Offsets],
        ahead: &mut Ahead,
    ) {
        let lanes = V::LANES.min(self.columns - (W - 1) * V::LANES);
        // SAFETY: spare rows repeat the last, and the mask keeps the last vector within the columns.
        unsafe {
            let (zero, mask) = (V::splat(T::ZERO), V::mask(lanes));
            let mut firsts = [self.left; H];
            for i in 0..H {
                firsts[i] = self.left.wrapping_offset(rows[i.min(rows.len() - 1)].left);
            }
            let (mut sums, mut packed) = ([[zero; W]; H], self.packed);
            let (weights, lines) = ahead.take(self.terms.len());
            for (term, &line) in self.terms.iter().zip(lines) {
                // A narrow tile has no load to spare.
                if const { W == V::ACROSS } {
                    _mm_prefetch::<_MM_HINT_T1>(weights.wrapping_offset(line as isize).cast());
                }
                let mut right = [zero; W];
                for j in 0..W {
                    right[j] = V::load(packed.add(j * V::LANES));
                }
                for i in 0..H {
                    let from = firsts[i].wrapping_offset(term.left);
                    let left = if DEPTHWISE { V::load_some(from, mask) } else { V::splat(*from) };
                    for j in 0..W {
                        sums[i][j] = V::fma(left, right[j], sums[i][j]);
                    }
                }
                packed = packed.wrapping_add(width::<V>());
            }
            let mut targets = [self.result; H];
            for i in 0..H {
                targets[i] = self.result.offset(rows[i.min(rows.len() - 1)].other);
            }
            // Every load comes before the first store, since spare rows share their place.
            if self.add {
                for i in 0..H {
                    for j in 0..W {
                        let from = targets[i].add(j * V::LANES);
                        let old = if j + 1 < W { V::load(from) } else { V::load_some(from, mask) };
                        sums[i][j] = V::add(old, sums[i][j]);
                    }
                }
            }
            for i in 0..H {
                for j in 0..W - 1 {
                    V::store(targets[i].add(j * V::LANES), sums[i][j]);
                }
            }
            // Masked stores are slow in AVX2.
            if V::ACROSS == 2 && lanes == V::LANES {
                for i in 0..H {
                    V::store(targets[i].add((W - 1) * V::LANES), sums[i][W - 1]);
                }
            } else {
                for i in 0..H {
                    V::store_some(targets[i].add((W - 1) * V::LANES), mask, sums[i][W - 1]);
                }
            }
        }
    }
}
