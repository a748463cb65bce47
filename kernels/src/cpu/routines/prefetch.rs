//! Asking for scattered rows before they are needed, so that the waits for memory overlap.

/// The bytes in a cache line.
pub(super) const LINE: usize = 64;

/// The most lines of one row to ask for. The CPU foresees the rest of a longer one.
const MOST_LINES: usize = 16;

/// How many rows of `len` elements to look ahead.
#[inline(always)]
pub(super) fn distance<T>(len: usize) -> usize {
    (64 / (len * size_of::<T>()).div_ceil(LINE).max(1)).clamp(4, 32)
}

/// Asks for `len` elements, at an address that need not be valid.
#[inline(always)]
pub(super) fn row<T>(first: *const T, len: usize) {
    let (first, bytes) = (first.cast::<u8>(), (len * size_of::<T>()).min(MOST_LINES * LINE));
    lines(first, bytes.div_ceil(LINE));
    // Unless rows fill whole lines, or lines hold whole rows, a row may reach into one more.
    if !bytes.is_multiple_of(LINE) && bytes & (bytes - 1) != 0 {
        line(first.wrapping_add(bytes - 1));
    }
}

/// Asks for at least one line, from the one that holds an address which need not be valid.
#[inline(always)]
pub(super) fn lines<T>(first: *const T, count: usize) {
    line(first);
    (1..count).for_each(|i| line(first.wrapping_byte_add(i * LINE)));
}

#[inline(always)]
fn line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
