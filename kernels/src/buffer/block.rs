//! One allocation: a header, then the bytes.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use memmap2::MmapMut;

use super::{Abroad, guard};

/// The size of a transparent huge page on x86-64, and on AArch64 with 4 KiB pages.
const HUGE_PAGE: usize = 2 << 20;

/// An owned allocation.
pub(super) struct Block(NonNull<Header>);

// SAFETY: a block owns its memory, and its header changes only atomically or through `&mut`.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

/// Fills a cache line, so that counting handles never disturbs a thread that reads the bytes.
#[repr(align(64))]
pub(super) struct Header {
    /// The buffers that share the block.
    pub handles: AtomicUsize,
    /// The bytes in the buffer, which lie elsewhere if it is on a GPU.
    pub len: usize,
    /// The bytes that follow the header.
    pub capacity: usize,
    /// Unset for plain host memory, and while the block is free.
    pub abroad: OnceLock<Box<Abroad>>,
    /// The mapping that the block lies in, unless it came from the global allocator.
    mapping: Option<MmapMut>,
}

impl Block {
    /// Allocates room for `capacity` bytes, if the system has it.
    pub fn new(capacity: usize) -> Option<Self> {
        let layout = layout(capacity)?;
        let (start, mapping) = if capacity < HUGE_PAGE && !guard::IS_ON {
            // SAFETY: the layout includes the header, so it is not empty.
            (unsafe { alloc::alloc(layout) }, None)
        } else {
            let (start, mapping) =
                if guard::IS_ON { guard::map(capacity) } else { map_huge(capacity) }?;
            (start, Some(mapping))
        };
        let header = NonNull::new(start)?.cast();
        let (handles, abroad) = Default::default();
        // SAFETY: the memory is fresh, and has the size and alignment of a header.
        unsafe { header.write(Header { handles, len: 0, capacity, abroad, mapping }) };
        Some(Self(header))
    }

    /// Readies the block for a first handle to `len` of its bytes.
    #[inline]
    pub fn lend(&mut self, len: usize) {
        // SAFETY: a block that no buffer holds has one owner.
        let header = unsafe { self.header_mut() };
        (header.handles, header.len) = (AtomicUsize::new(1), len);
    }

    /// # Safety
    /// No other handle may share the block.
    #[inline]
    pub unsafe fn header_mut(&mut self) -> &mut Header {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_mut() }
    }

    #[inline]
    pub fn header(&self) -> &Header {
        // SAFETY: the header lives as long as the block.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn data(&self) -> *mut u8 {
        let header = self.0.as_ptr().cast::<u8>();
        header.wrapping_add(match guard::IS_ON {
            true => guard::offset(header.addr(), self.header().capacity),
            false => size_of::<Header>(),
        })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the header is moved out once, before its memory goes.
        let Header { capacity, mapping, .. } = unsafe { self.0.read() };
        if let (None, Some(layout)) = (mapping, layout(capacity)) {
            // SAFETY: with no mapping, `new` allocated the block with this layout.
            unsafe { alloc::dealloc(self.0.as_ptr().cast(), layout) };
        }
    }
}

fn layout(capacity: usize) -> Option<Layout> {
    Layout::from_size_align(capacity.checked_add(size_of::<Header>())?, align_of::<Header>()).ok()
}

/// Maps a header and then `capacity` bytes that start a huge page. Each huge page saves 511 page
/// faults when it is first written.
fn map_huge(capacity: usize) -> Option<(*mut u8, MmapMut)> {
    let mut mapping = MmapMut::map_anon(capacity + HUGE_PAGE + size_of::<Header>()).ok()?;
    let start = mapping.as_mut_ptr();
    let data = (start.addr() + size_of::<Header>()).next_multiple_of(HUGE_PAGE) - start.addr();
    // A kernel without huge pages refuses the advice, and the block works all the same.
    #[cfg(target_os = "linux")]
    let _ = mapping.advise_range(memmap2::Advice::HugePage, data, capacity);
    Some((start.wrapping_add(data - size_of::<Header>()), mapping))
}
