//! Asking for scattered rows before they are needed, so that the waits for memory overlap.

/// The bytes in a cache line.
const LINE: usize = 64;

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
    for i in 0..bytes.div_ceil(LINE) {
        line(first.wrapping_add(i * LINE));
    }
    // Such rows do not all start a line, so they may reach into one more.
    if !bytes.is_multiple_of(LINE) {
        line(first.wrapping_add(bytes - 1));
    }
}

/// Asks for the line that holds an address, which need not be valid.
#[inline(always)]
pub(super) fn line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
