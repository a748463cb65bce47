//! For tests: blocks between pages that fault, so that a stray access ends the process.
//!
//! A mapping holds the header, a guard page, the pages of the bytes, and another guard page. The bytes
//! touch one of the guards, so they are aligned only as far as their length is.

use memmap2::MmapMut;

/// Whether every block on the host is guarded. None is then used twice.
pub(super) const IS_ON: bool = cfg!(all(unix, feature = "guard-pages"));

/// A multiple of the page size on every system.
const PAGE: usize = 64 << 10;

/// Maps a header and `len` bytes. They hold garbage, to show up a read of what was never written.
pub(super) fn map(len: usize) -> Option<(*mut u8, MmapMut)> {
    let pages = len.checked_next_multiple_of(PAGE)?;
    let mut mapping = MmapMut::map_anon(pages.checked_add(3 * PAGE)?).ok()?;
    let start = mapping.as_mut_ptr();
    mapping[offset(start.addr(), len)..][..len].fill(0xa5);
    #[cfg(unix)]
    for guard in [PAGE, 2 * PAGE + pages] {
        // SAFETY: the page lies in the mapping, and nothing is meant to use it.
        let status = unsafe { libc::mprotect(start.add(guard).cast(), PAGE, libc::PROT_NONE) };
        assert_eq!(status, 0, "cannot protect a guard page");
    }
    Some((start, mapping))
}

/// How far the `len` bytes lie from a header at this address, which also picks their guard.
pub(super) fn offset(header: usize, len: usize) -> usize {
    let slack = len.next_multiple_of(PAGE) - len;
    2 * PAGE + if header.count_ones().is_multiple_of(4) { 0 } else { slack }
}
