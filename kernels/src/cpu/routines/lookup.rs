//! Gather and scatter.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use jounce_ir::{Error, Kind, Result, ScatterMode};

use super::number::Number;
use super::operand::{Output, Source};
use super::{Along, prefetch, split};
use crate::buffer::scratch;
use crate::cpu::pool;
use crate::layout::Layout;

/// How many indices are turned into rows at a time.
const PICKS: usize = 512;

/// A table per batch, whose rows are picked by indices.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lookup {
    /// Batches, rows, and the elements of a row.
    pub table: Along,
    per_batch: usize,
    /// Whether all batches read the same indices, which are stored once.
    same_indices: bool,
}

impl Lookup {
    /// Whether indices are contiguous, or contiguous and repeated for every batch.
    pub fn accepts(batch: usize, indices: &Layout) -> bool {
        let repeated = indices.axes().take(batch).all(|(size, stride)| size == 1 || stride == 0);
        indices.elements() == 0
            || indices.is_contiguous()
            || repeated && Layout::from_axes(indices.axes().skip(batch), 0).is_contiguous()
    }

    pub fn new(batch: usize, table: &[usize], indices: &Layout) -> Self {
        Self {
            table: Along::new(table, batch),
            per_batch: indices.sizes[batch..].iter().product(),
            same_indices: indices.elements() > 0 && !indices.is_contiguous(),
        }
    }

    /// The number of indices in memory.
    pub fn stored_indices(&self) -> usize {
        if self.same_indices { self.per_batch } else { self.indices() }
    }

    /// The number of indices.
    pub fn indices(&self) -> usize {
        self.table.outer * self.per_batch
    }

    /// The number of elements that the indices pick.
    pub fn picked(&self) -> usize {
        self.indices() * self.table.inner
    }

    /// Reports the first index that is out of range.
    pub fn check(&self, op: &'static str, indices: &[i64]) -> Result<()> {
        let len = self.table.len as i64;
        // Negative exactly when the index is outside `-len..len`, and with no branch.
        let margin = |index: i64| (len - 1).wrapping_sub(index ^ (index >> 63));
        let (all, parts) = (AtomicI64::new(0), split::parts(indices.len(), indices.len()));
        pool::run(parts, &|part| {
            let indices = &indices[split::share(indices.len(), parts, part)];
            all.fetch_or(indices.iter().fold(0, |all, &index| all | margin(index)), Relaxed);
        });
        if all.into_inner() >= 0 {
            return Ok(());
        }
        let index = indices.iter().copied().find(|&index| margin(index) < 0);
        Err(Error::index_out_of_range(op, index.expect("one margin is negative"), self.table.len))
    }

    /// Calls `visit` with each position in `range` whose index picks one of `rows`, which start at
    /// `first`, and with the place of that row among them. Rows are numbered across all batches.
    #[inline(always)]
    fn each<T>(
        &self,
        indices: &[i64],
        range: Range<usize>,
        (first, rows): (*const T, &Range<usize>),
        mut visit: impl FnMut(usize, usize),
    ) {
        let Along { len, inner: width, .. } = self.table;
        let distance = prefetch::distance::<T>(width);
        let mut picks = [(0, 0); PICKS];
        self.each_batch(indices, range, |start, batch, indices| {
            let offset = (batch * len).wrapping_sub(rows.start);
            for (start, indices) in (start..).step_by(PICKS).zip(indices.chunks(PICKS)) {
                // Listing the picks first leaves no branch on an index to be mispredicted.
                let mut count = 0;
                for (position, &index) in (start..).zip(indices) {
                    let row = offset.wrapping_add(wrap(index, len));
                    picks[count % PICKS] = (position, row);
                    count += usize::from(row < rows.len());
                }
                let ask =
                    |&(_, row): &(_, usize)| prefetch::row(first.wrapping_add(row * width), width);
                let (early, late) = picks[..count].split_at(distance.min(count));
                early.iter().for_each(ask);
                let mut upcoming = late.iter();
                for &(position, row) in &picks[..count] {
                    upcoming.next().into_iter().for_each(ask);
                    visit(position, row);
                }
            }
        });
    }

    /// Calls `visit` with the first position, the number and the indices of each batch's share of
    /// `range`.
    #[inline]
    fn each_batch(
        &self,
        indices: &[i64],
        range: Range<usize>,
        mut visit: impl FnMut(usize, usize, &[i64]),
    ) {
        let mut start = range.start;
        let mut batch = start.checked_div(self.per_batch).unwrap_or(0);
        while start < range.end {
            let end = range.end.min((batch + 1) * self.per_batch);
            let skipped = if self.same_indices { batch * self.per_batch } else { 0 };
            visit(start, batch, &indices[start - skipped..end - skipped]);
            (start, batch) = (end, batch + 1);
        }
    }

    pub fn gather<T: Number>(&self, table: &[T], indices: &[i64], output: &mut Output<T>) {
        let width = self.table.inner;
        split::by_rows(output, width, split::moving::<T>(indices.len(), width), |range, output| {
            let first = range.start;
            if width == 1 {
                return self.each_batch(indices, range, |start, batch, indices| {
                    let table = &table[batch * self.table.len..][..self.table.len];
                    for (slot, &index) in output[start - first..].iter_mut().zip(indices) {
                        slot.write(table[wrap(index, table.len())]);
                    }
                });
            }
            let rows = 0..self.table.outer * self.table.len;
            self.each(indices, range, (table.as_ptr(), &rows), |i, row| {
                let target = &mut output[(i - first) * width..][..width];
                zip_row(target, &table[row * width..][..width], |_, x| MaybeUninit::new(x));
            });
        });
    }

    /// Without a table, the output holds it already.
    ///
    /// # Safety
    /// In that case the output must be initialised.
    pub unsafe fn scatter<T: Number>(
        &self,
        mode: ScatterMode,
        table: Option<Source<T>>,
        indices: &[i64],
        updates: Source<T>,
        output: &mut Output<T>,
    ) -> Result<()> {
        let is_histogram =
            self.table.elements() == self.table.len && indices.len() >= 16 * output.len();
        match (mode, table) {
            (ScatterMode::Add, Some(table)) if is_histogram && T::DTYPE.kind() == Kind::Int => {
                return Self::histogram(table, indices, updates, output);
            }
            (ScatterMode::Add, _) => self.merge(table, indices, updates, output, T::plus),
            (ScatterMode::Set, _) => self.merge(table, indices, updates, output, |_, new| new),
        }
        Ok(())
    }

    /// Integers add up alike in any order, so each thread counts its indices in a table of its own.
    fn histogram<T: Number>(
        table: Source<T>,
        indices: &[i64],
        updates: Source<T>,
        output: &mut Output<T>,
    ) -> Result<()> {
        let (len, parts) = (output.len(), split::parts(indices.len(), 2 * indices.len()));
        let totals = Mutex::new(table.copy_to(0, output));
        pool::try_run(parts, |part| {
            let range = split::share(indices.len(), parts, part);
            let mut counts = scratch::zeros::<T>(len)?;
            let mut add = |&index: &i64, value| {
                let count = &mut counts[wrap(index, len)];
                *count = count.plus(value);
            };
            match updates.range(range.clone()) {
                Source::Dense(values) => {
                    indices[range].iter().zip(values).for_each(|(i, &v)| add(i, v))
                }
                Source::Repeated(value) => indices[range].iter().for_each(|i| add(i, value)),
            }
            let mut totals = totals.lock().expect("no part panics");
            totals.iter_mut().zip(counts).for_each(|(total, count)| *total = total.plus(count));
            Ok(())
        })
    }

    /// Each thread owns some rows of the result and applies the updates that land there, in order.
    /// So the bits do not depend on the number of threads.
    fn merge<T: Number>(
        &self,
        table: Option<Source<T>>,
        indices: &[i64],
        updates: Source<T>,
        output: &mut Output<T>,
        combine: impl Fn(T, T) -> T + Sync,
    ) {
        let Along { outer, len, inner: width } = self.table;
        // Threads that share a batch all read its indices, which costs more than short rows do.
        let shared = outer == 1 && width < 32;
        let updating = split::moving::<T>(indices.len(), width);
        let copying = table.map_or(0, |_| split::moving::<T>(1, output.len()));
        let cycles = if shared { copying.saturating_sub(4 * updating) } else { copying + updating };
        split::by_rows(output, width, cycles, |rows, output| {
            let output = match table {
                Some(table) => table.copy_to(rows.start * width, output),
                // SAFETY: the promise of the caller of `scatter`.
                None => unsafe { output.assume_init_mut() },
            };
            let range = rows.start / len * self.per_batch..rows.end.div_ceil(len) * self.per_batch;
            if width == 1 {
                return self.each_batch(indices, range, |start, batch, indices| {
                    let (output, offset) = (&mut *output, (batch * len).wrapping_sub(rows.start));
                    let mut update = |index, value| {
                        if let Some(target) = output.get_mut(offset.wrapping_add(wrap(index, len)))
                        {
                            *target = combine(*target, value);
                        }
                    };
                    match updates.range(start..start + indices.len()) {
                        Source::Dense(values) => {
                            indices.iter().zip(values).for_each(|(&i, &v)| update(i, v))
                        }
                        Source::Repeated(value) => indices.iter().for_each(|&i| update(i, value)),
                    }
                });
            }
            self.each(indices, range, (output.as_ptr(), &rows), |i, row| {
                let targets = &mut output[row * width..][..width];
                match updates.range(i * width..(i + 1) * width) {
                    Source::Dense(updates) => zip_row(targets, updates, &combine),
                    Source::Repeated(x) => {
                        targets.iter_mut().for_each(|old| *old = combine(*old, x))
                    }
                }
            });
        });
    }
}

/// Combines a row into another. Blocks of a fixed length need none of the set-up of a vectorised
/// loop or a call to `memcpy`, which would cost more than a short row does.
#[inline(always)]
fn zip_row<T: Copy, U: Copy>(targets: &mut [U], row: &[T], combine: impl Fn(U, T) -> U) {
    let ((blocks, rest), (sources, tail)) = (targets.as_chunks_mut::<8>(), row.as_chunks::<8>());
    for (block, source) in blocks.iter_mut().zip(sources) {
        *block = std::array::from_fn(|i| combine(block[i], source[i]));
        // Keeps the compiler from turning the loop back into either.
        std::sync::atomic::compiler_fence(SeqCst);
    }
    rest.iter_mut().zip(tail).for_each(|(target, &x)| *target = combine(*target, x));
}

/// The entry that a checked index picks from an axis of length `len`.
#[inline]
fn wrap(index: i64, len: usize) -> usize {
    (index + (index >> 63 & len as i64)) as usize
}
