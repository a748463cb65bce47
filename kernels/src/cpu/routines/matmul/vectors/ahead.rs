//! Asking for the next block of the right operand a few lines at a time, so that no tile stalls.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

use crate::cpu::routines::matmul::product::Product;
use crate::cpu::routines::prefetch::LINE;

/// The terms that a tile sums between two calls of [`Ahead::advance`].
pub(super) const PERIOD: usize = 4;

/// A walk over the cache lines of a block, in the order of their addresses.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    next: *const u8,
    /// The end of the contiguous run that `next` is in.
    end: *const u8,
    /// The bytes in a run, and from one to the next.
    run: usize,
    pitch: isize,
    /// The lines that are left, and how many of them one call asks for.
    left: usize,
    rate: usize,
}

impl Ahead {
    /// A walk over the right operand of `block` that takes at most `calls` calls.
    #[inline(always)]
    pub fn over<T: Copy>(block: &Product<T>, calls: usize) -> Self {
        let &Product { n, k, b, .. } = block;
        let (runs, len, pitch) =
            if b.strides[1] == 1 { (k, n, b.strides[0]) } else { (n, k, b.strides[1]) };
        let (next, run) = (b.first.cast_const().cast::<u8>(), len * size_of::<T>());
        let (pitch, left) = (pitch * size_of::<T>() as isize, runs * run.div_ceil(LINE));
        let rate = left.div_ceil(calls.max(1));
        Self { next, end: next.wrapping_add(run), run, pitch, left, rate }
    }

    /// Asks for the next few lines to be brought into the L2 cache.
    #[inline(always)]
    pub fn advance(&mut self) {
        let count = self.rate.min(self.left);
        self.left -= count;
        for _ in 0..count {
            // SAFETY: every x86-64 CPU has the instruction, and it never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(self.next.cast()) };
            self.next = self.next.wrapping_add(LINE);
            if self.next >= self.end {
                self.end = self.end.wrapping_offset(self.pitch);
                self.next = self.end.wrapping_sub(self.run);
            }
        }
    }
}
