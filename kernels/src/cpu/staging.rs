//! Transposed inputs, brought into row order a few rows at a time.
//!
//! A kernel that read such an array directly would use one element of each cache line it fetched.

#![allow(unsafe_code)] // Copies between the raw addresses of a run.

use std::mem::MaybeUninit;

use crate::fusion::Launch;
use crate::kernel::Inst;
use crate::memory::ALIGN;

/// The rows that are staged at once: two cache lines of `f32` from each row of the source.
pub const ROWS: usize = 32;
/// The side of the squares that are transposed in registers.
const TILE: usize = 8;
/// How many rows of the source are fetched ahead. Hardware does not follow strides this long.
const AHEAD: usize = 32;
/// A smaller array stays in the nearest cache, whatever the order in which it is read.
const MIN_ELEMENTS: usize = 4096;

/// A port that the kernel reads from a copy.
pub struct Stage {
    pub port: usize,
    /// Where the copy lies in the staging area.
    pub offset: usize,
    cell: usize,
    /// The elements in a row, and from one row of the copy to the next.
    len: usize,
    pitch: usize,
    /// The elements between neighbours in a row of the source.
    stride: isize,
}

/// Chooses the ports to stage, and points the kernel at their copies. Returns them with the bytes
/// that the copies take.
pub fn plan(launch: &mut Launch) -> (Vec<Stage>, usize) {
    let Launch { kernel, outer, bindings, .. } = launch;
    let (mut stages, mut bytes) = (Vec::new(), 0);
    let &[len] = &kernel.inner[..] else { return (stages, bytes) };
    let last = outer.len() - 1;
    let is_transposed = |port: usize, axis: usize| {
        let far = kernel.ports[port].strides[1].unsigned_abs() >= TILE;
        far && bindings[port].strides[axis] == 1 && outer[axis].min(len) >= TILE
    };
    let loads = kernel
        .body
        .iter()
        .filter_map(|inst| if let Inst::Load(p) = *inst { Some(p) } else { None });
    let along = |axis| loads.clone().filter(|&port| is_transposed(port, axis)).collect::<Vec<_>>();
    let (axis, ports) =
        (0..=last).map(|axis| (axis, along(axis))).max_by_key(|x| x.1.len()).unwrap_or_default();
    if ports.is_empty() || outer.iter().product::<usize>() * len < MIN_ELEMENTS {
        return (stages, bytes);
    }

    // Rows are independent, so any outer axis may be the one that a call runs along.
    outer.swap(axis, last);
    for (port, binding) in kernel.ports.iter_mut().zip(bindings) {
        binding.strides.swap(axis, last);
        port.strides[0] = binding.strides[last];
    }
    for port in ports {
        let (cell, stride) = (kernel.ports[port].dtype.size(), kernel.ports[port].strides[1]);
        // An odd number of cache lines, so that the rows fall into different sets.
        let pitch = ((len * cell).div_ceil(ALIGN) | 1) * ALIGN / cell;
        kernel.ports[port].strides.copy_from_slice(&[pitch as isize, 1]);
        stages.push(Stage { port, offset: bytes, cell, len, pitch, stride });
        bytes += ROWS.min(outer[last]) * pitch * cell;
    }
    (stages, bytes)
}

impl Stage {
    /// Copies up to [`ROWS`] rows, the first of which starts at `from`.
    ///
    /// # Safety
    /// The rows must be readable, and this stage's copy at `to` this thread's to write.
    pub unsafe fn fill(&self, from: usize, to: usize, rows: usize) {
        // SAFETY: the caller's promise; each type has the size and alignment of a cell.
        unsafe {
            match self.cell {
                1 => self.transpose(from as *const u8, to as _, rows),
                2 => self.transpose(from as *const u16, to as _, rows),
                4 => self.transpose(from as *const u32, to as _, rows),
                8 => self.transpose(from as *const u64, to as _, rows),
                cell => unreachable!("no kernel has cells of {cell} bytes"),
            }
        }
    }

    /// # Safety
    /// As for [`Self::fill`].
    unsafe fn transpose<T: Copy>(&self, from: *const T, to: *mut MaybeUninit<T>, rows: usize) {
        let source =
            |row: usize, i: usize| from.wrapping_offset(i as isize * self.stride).wrapping_add(row);
        let target = |row: usize, i: usize| to.wrapping_add(row * self.pitch + i);
        // The last tile along each side overlaps its neighbour instead of being cut short.
        let tiles = |len: usize| (0..len).step_by(TILE).map(move |start| start.min(len - TILE));
        // SAFETY: the caller's promise; `row < rows` and `i < self.len` throughout.
        unsafe {
            if rows < TILE {
                for (row, i) in (0..self.len).flat_map(|i| (0..rows).map(move |row| (row, i))) {
                    target(row, i).write(MaybeUninit::new(*source(row, i)));
                }
                return;
            }
            for i in tiles(self.len) {
                for ahead in i + AHEAD..i + AHEAD + TILE {
                    let lines = (0..rows).step_by(ALIGN / size_of::<T>());
                    lines.for_each(|row| prefetch(source(row, ahead).cast()));
                }
                for row in tiles(rows) {
                    let tile: [[T; TILE]; TILE] =
                        std::array::from_fn(|k| *source(row, i + k).cast());
                    for k in 0..TILE {
                        target(row + k, i).cast::<[T; TILE]>().write(tile.map(|line| line[k]));
                    }
                }
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn prefetch(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
    // SAFETY: every x86-64 CPU has SSE, and a prefetch of any address is harmless.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_: *const i8) {}
