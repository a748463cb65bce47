//! A copy of an array with zeros around it, so that the innermost loops test no bounds.

use jounce_ir::Result;

use crate::Buffer;
use crate::cpu::routines::operand::{dense, output};
use crate::cpu::routines::prefetch::LINE;
use crate::cpu::routines::split;

/// Zeros around the spatial axes of a contiguous `[N, S.., G, C]`.
pub(super) struct Margins {
    sizes: Vec<usize>,
    /// Before and after each spatial axis.
    widths: Vec<[usize; 2]>,
    /// The bytes in an element.
    element: usize,
}

impl Margins {
    pub fn new(sizes: &[usize], widths: Vec<[usize; 2]>, element: usize) -> Self {
        Self { sizes: sizes.to_vec(), widths, element }
    }

    pub fn before(&self, axis: usize) -> isize {
        self.widths[axis][0] as isize
    }

    fn are_none(&self) -> bool {
        self.widths.iter().all(|&widths| widths == [0, 0])
    }

    /// The lengths of the padded spatial axes.
    fn lens(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.widths.iter().zip(&self.sizes[1..]).map(|([before, after], len)| before + len + after)
    }

    /// The bytes of one pixel, and from one to the next in the copy.
    fn pixel(&self) -> [usize; 2] {
        let bytes = self.sizes[self.widths.len() + 1..].iter().product::<usize>() * self.element;
        // Pixels that lie a multiple of several lines apart would compete for a few sets of the cache.
        let is_skewed = bytes.is_multiple_of(4 * LINE) && !self.are_none();
        [bytes, if is_skewed { bytes + LINE } else { bytes }]
    }

    /// The strides of the batch, spatial and group axes of the copy.
    pub fn strides(&self) -> Vec<isize> {
        let mut strides = vec![self.sizes[self.sizes.len() - 1], self.pixel()[1] / self.element];
        self.lens().rev().for_each(|len| strides.push(strides[strides.len() - 1] * len));
        strides.into_iter().rev().map(|stride| stride as isize).collect()
    }

    /// Makes the copy, unless the array itself will do.
    ///
    /// # Safety
    /// The array must start at `first`.
    pub unsafe fn copy(&self, first: *const u8) -> Result<Option<Buffer>> {
        if self.are_none() {
            return Ok(None);
        }
        let ([pixel, pitch], last) = (self.pixel(), self.widths.len() - 1);
        let lens: Vec<_> = self.lens().collect();
        let copy =
            Buffer::uninit(lens.iter().fold(self.sizes[0] * pitch, |a, &b| a.saturating_mul(b)))?;
        let bytes = self.sizes.iter().product::<usize>() * self.element;
        // SAFETY: the caller's promise, and nothing else knows the copy.
        let (source, target) = unsafe { (dense(first, bytes), output(copy.as_ptr(), copy.len())) };
        let (len, before) = (self.sizes[last + 1], self.widths[last][0]);
        let (row, zero) = (lens[last] * pitch, std::mem::MaybeUninit::new(0));
        split::by_rows(target, row, copy.len() / 16, |rows, target| {
            for (index, target) in rows.zip(target.chunks_exact_mut(row)) {
                let Some(index) = self.source_row(index, &lens[..last]) else {
                    target.fill(zero);
                    continue;
                };
                let source = &source[index * len * pixel..][..len * pixel];
                let (margin, target) = target.split_at_mut(before * pitch);
                let (inside, rest) = target.split_at_mut(len * pitch);
                margin.fill(zero);
                rest.fill(zero);
                let [run, step] = if pixel == pitch { [source.len(); 2] } else { [pixel, pitch] };
                for (from, to) in source.chunks_exact(run).zip(inside.chunks_exact_mut(step)) {
                    to[..run].write_copy_of_slice(from);
                }
            }
        });
        Ok(Some(copy))
    }

    /// Which row of the array a row of the copy holds, if any. `lens` lacks the last axis.
    fn source_row(&self, mut index: usize, lens: &[usize]) -> Option<usize> {
        let (mut row, mut stride) = (0, 1);
        for (axis, len) in lens.iter().enumerate().rev() {
            let size = self.sizes[axis + 1];
            row +=
                stride * (index % len).checked_sub(self.widths[axis][0]).filter(|&i| i < size)?;
            (index, stride) = (index / len, stride * size);
        }
        Some(row + index * stride)
    }
}
