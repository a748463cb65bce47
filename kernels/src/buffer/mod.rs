//! Blocks of memory on any device, shared by reference count and recycled when the last handle goes.

#![allow(unsafe_code)] // Allocates blocks by hand, and counts their handles.

mod block;
mod guard;
mod heap;
mod recycle;
pub(crate) mod scratch;

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, fence};

use jounce_ir::{Element, Error, Result};

use crate::{Device, room};
use block::Block;
pub(crate) use heap::{Heap, Lease};

/// An immutable block of bytes on some device, aligned to 64. A clone shares the bytes.
///
/// The buffer of a sparse array has no bytes of its own, only [parts](Self::parts).
pub struct Buffer {
    block: ManuallyDrop<Block>,
}

/// What a buffer has to do with other memory than its block's. It lies behind a pointer, so that
/// plain host buffers pay next to nothing for it.
#[derive(Default)]
struct Abroad {
    /// The bytes, if the buffer is on a GPU.
    lease: Option<Lease>,
    /// The same bytes on another device. This buffer may have a copy in turn.
    copy: OnceLock<Buffer>,
    /// The parts of a sparse array, which all lie on one device.
    parts: Vec<Buffer>,
}

impl Buffer {
    /// Copies elements into a new buffer on the host.
    pub fn from_slice<T: Element>(elements: &[T]) -> Result<Self> {
        Self::from_bytes(bytemuck::cast_slice(elements))
    }

    /// Copies bytes into a new buffer on the host.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let buffer = Self::uninit(bytes.len())?;
        // SAFETY: the buffer has this length, and nothing else can see it yet.
        unsafe { buffer.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(buffer)
    }

    /// A new buffer on the host, which `fill` writes in order, one piece at a time. A piece is
    /// small enough to stay in cache, and ends between two elements of any dtype.
    pub fn from_pieces<E: From<Error>>(
        len: usize,
        mut fill: impl FnMut(&mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        const PIECE: usize = 256 << 10;
        let buffer = Self::uninit(len)?;
        for start in (0..len).step_by(PIECE) {
            let size = PIECE.min(len - start);
            // SAFETY: the piece is in the buffer, which nothing else can see yet, and its bytes
            // are initialised before they are borrowed.
            fill(unsafe {
                let first = buffer.as_ptr().add(start);
                first.write_bytes(0, size);
                std::slice::from_raw_parts_mut(first, size)
            })?;
        }
        Ok(buffer)
    }

    /// A new buffer on the host, which holds zeros wherever `fill` does not write.
    pub(crate) fn zeroed(len: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        let buffer = Self::uninit(len)?;
        // SAFETY: the buffer has this length, nothing else can see it yet, and the bytes are
        // initialised before they are borrowed.
        fill(unsafe {
            buffer.as_ptr().write_bytes(0, len);
            std::slice::from_raw_parts_mut(buffer.as_ptr(), len)
        })?;
        Ok(buffer)
    }

    /// The buffer of a sparse array. Parts that lie elsewhere are copied to the first one's device.
    pub fn from_parts(mut parts: Vec<Self>) -> Result<Self> {
        let device = parts.first().map_or(Device::CPU, Self::device);
        for part in parts.iter_mut().filter(|part| part.device() != device) {
            *part = part.copy_to(device)?;
        }
        Self::abroad(0, Abroad { parts, ..Abroad::default() })
    }

    /// The parts of a sparse array, in the order of [`jounce_ir::Storage::parts`]. A dense one has
    /// none.
    #[inline]
    pub fn parts(&self) -> &[Self] {
        self.block.header().abroad.get().map_or(&[], |abroad| &abroad.parts)
    }

    /// A buffer of `len` bytes, all of which the caller must write before [`Self::bytes`] is used.
    #[inline]
    pub(crate) fn uninit(len: usize) -> Result<Self> {
        let mut block = recycle::take(len).ok_or_else(|| out_of_memory(len))?;
        block.lend(len);
        Ok(Self { block: ManuallyDrop::new(block) })
    }

    /// Like [`Self::uninit`], on any device.
    #[inline]
    pub(crate) fn uninit_on(device: Device, len: usize) -> Result<Self> {
        let Some(gpu) = device.gpu() else { return Self::uninit(len) };
        Self::abroad(len, Abroad { lease: Some(Lease::new(gpu, len)?), ..Abroad::default() })
    }

    /// A buffer that has nothing in its own block.
    fn abroad(len: usize, abroad: Abroad) -> Result<Self> {
        let mut block = recycle::take(0).ok_or_else(|| out_of_memory(0))?;
        block.lend(len);
        block.header().abroad.get_or_init(|| Box::new(abroad));
        Ok(Self { block: ManuallyDrop::new(block) })
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.block.header().len
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where the bytes lie.
    #[inline]
    pub fn device(&self) -> Device {
        self.parts().first().unwrap_or(self).lease().map_or(Device::CPU, |lease| lease.gpu.device)
    }

    #[inline]
    pub(crate) fn lease(&self) -> Option<&Lease> {
        self.block.header().abroad.get()?.lease.as_ref()
    }

    /// The contents. Those of a GPU are waited for and downloaded, once.
    #[inline]
    pub fn bytes(&self) -> Result<&[u8]> {
        let host = self.on(Device::CPU)?;
        // SAFETY: the bytes are in the block. They were written when the buffer was made, and
        // change only while a handle is both unique and mutably borrowed.
        Ok(unsafe { std::slice::from_raw_parts(host.as_ptr(), host.len()) })
    }

    /// The same bytes on `device`: this buffer if it is there, and otherwise a copy.
    pub fn to(&self, device: Device) -> Result<Self> {
        if self.device() == device { Ok(self.clone()) } else { self.copy_to(device) }
    }

    /// A new buffer with the same bytes. They pass through the host.
    pub fn copy_to(&self, device: Device) -> Result<Self> {
        if let parts @ [_, ..] = self.parts() {
            let copies = parts.iter().map(|part| part.copy_to(device));
            return Self::from_parts(copies.collect::<Result<_>>()?);
        }
        match (self.lease(), device == Device::CPU) {
            _ if self.is_empty() => Self::uninit_on(device, 0),
            (None, true) => Self::from_bytes(self.bytes()?),
            (None, false) => {
                let copy = Self::uninit_on(device, self.len())?;
                let to = copy.lease().expect("a buffer on a GPU has a lease");
                to.gpu.backend.upload(self.bytes()?, to.allocation())?;
                Ok(copy)
            }
            (Some(from), true) => Self::zeroed(self.len(), |bytes| {
                from.gpu.backend.download(from.allocation(), bytes)
            }),
            (Some(_), false) => self.copy_to(Device::CPU)?.copy_to(device),
        }
    }

    /// Like [`Self::to`], but the buffer keeps the copy for the next call.
    #[inline]
    pub(crate) fn on(&self, device: Device) -> Result<&Self> {
        if self.device() == device { Ok(self) } else { self.kept_copy(device) }
    }

    #[cold]
    fn kept_copy(&self, device: Device) -> Result<&Self> {
        let mut buffer = self;
        while buffer.device() != device {
            let slot = &buffer.block.header().abroad.get_or_init(Box::default).copy;
            buffer = match slot.get() {
                Some(next) => next,
                None => {
                    let copy = self.copy_to(device)?;
                    slot.get_or_init(|| copy)
                }
            };
        }
        Ok(buffer)
    }

    /// The first byte of a host buffer. Only the maker of a buffer or its unique holder may write through it.
    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.block.data()
    }

    /// Whether the bytes are on `device` and may be overwritten. If so, their copies are dropped.
    #[inline]
    pub(crate) fn claim(&mut self, device: Device) -> bool {
        let is_ours = self.is_unique() && self.device() == device;
        // SAFETY: the handle is unique.
        if is_ours && let Some(abroad) = unsafe { self.block.header_mut() }.abroad.get_mut() {
            abroad.copy.take();
        }
        is_ours
    }

    /// Whether no other handle shares the bytes.
    #[inline]
    fn is_unique(&mut self) -> bool {
        self.handles() == 1
    }

    /// How many handles share the bytes.
    #[inline]
    pub(crate) fn handles(&self) -> usize {
        self.block.header().handles.load(Ordering::Acquire)
    }

    /// Whether the two are handles to the same bytes.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.as_ptr() == other.as_ptr()
    }
}

/// Like [`Vec::with_capacity`], but it is an error if the host has no room for that many.
#[inline]
pub fn vec_with_room<T>(capacity: usize) -> Result<Vec<T>> {
    let len = capacity.saturating_mul(size_of::<T>());
    let new = || {
        let mut vec = Vec::new();
        vec.try_reserve_exact(capacity).ok().map(|()| vec)
    };
    recycle::beside_pool(len, new).ok_or_else(|| out_of_memory(len))
}

/// Checks that the host has room for `len` more bytes, before code that would abort without them.
pub fn require_room(len: usize) -> Result<()> {
    // An allocation that nothing looks at would be optimised away.
    vec_with_room::<u8>(len).map(|room| drop(std::hint::black_box(room)))
}

#[cold]
pub(crate) fn out_of_memory(len: usize) -> Error {
    let mut cause = format!("out of memory: cannot allocate {len} bytes");
    let in_use = recycle::bytes_in_use();
    if let Some(most) = room::exceeded_limit(in_use.saturating_add(len)) {
        cause += &format!("; with {in_use} in use, that is over the limit of {most}");
    }
    Error::new("allocate", cause)
}

impl Clone for Buffer {
    #[inline]
    fn clone(&self) -> Self {
        self.block.header().handles.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the copy is counted, so only the last handle takes the block as its own.
        Self { block: unsafe { std::ptr::read(&self.block) } }
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        // A unique handle, the usual case, needs no locked instruction.
        if self.is_unique() || self.block.header().handles.fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            // SAFETY: this is the last handle.
            unsafe { self.block.header_mut() }.abroad.take();
            // SAFETY: this is the last handle, and it is not used again.
            recycle::give(unsafe { ManuallyDrop::take(&mut self.block) });
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes on {})", self.len(), self.device())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg_attr(feature = "guard-pages", ignore = "guarded blocks are neither aligned nor kept")]
    fn holds_its_bytes_aligned_at_every_size() {
        for len in [0, 1, 63, 64, 65, 4096, 4097, 100_000, (2 << 20) - 1, 2 << 20, (5 << 20) + 3] {
            let bytes: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
            let buffer = Buffer::from_bytes(&bytes).unwrap();
            assert!(buffer.bytes().unwrap() == bytes, "{len} bytes");
            assert_eq!(buffer.as_ptr().addr() % 64, 0);
        }
    }

    #[test]
    fn a_clone_outlives_the_original_on_another_thread() {
        let mut buffer = Buffer::from_slice(&[1i32, 2, 3]).unwrap();
        assert!(buffer.is_unique());
        let mut clone = buffer.clone();
        assert!(!buffer.is_unique());
        drop(buffer);
        let other = Buffer::from_slice(&[4i32, 5, 6]).unwrap();
        assert_ne!(other.as_ptr(), clone.as_ptr());
        let check = move || {
            clone.is_unique() && bytemuck::cast_slice::<_, i32>(clone.bytes().unwrap()) == [1, 2, 3]
        };
        assert!(std::thread::spawn(check).join().unwrap());
    }

    #[test]
    fn a_freed_block_is_used_again() {
        // No other test uses the larger size, so none can take its block in between.
        for len in [64, 77 << 20] {
            let address = Buffer::uninit(len).unwrap().as_ptr();
            assert_eq!(Buffer::uninit(len).unwrap().as_ptr(), address);
        }
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        for len in [1 << 60, usize::MAX - 64, usize::MAX] {
            let error = Buffer::uninit(len).unwrap_err();
            assert!(
                error.cause.starts_with(&format!("out of memory: cannot allocate {len} bytes"))
            );
        }
    }
}
