//! Gather and scatter.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use jounce_ir::{Error, Kind, Result, ScatterMode};

use super::number::Number;
use super::operand::{Output, Source};
use super::{Along, prefetch, split};
use crate::cpu::pool;
use crate::layout::Layout;

/// A table of up to so many bytes is likely to be cached, so prefetching would only cost time.
const CACHED: usize = 1 << 20;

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

    /// Calls `visit` with each position in `range` and the row, among those of all batches, that
    /// the index there picks. The rows to come are prefetched, if they are among the `rows` that
    /// start at `first`.
    #[inline]
    fn each<T>(
        &self,
        indices: &[i64],
        range: Range<usize>,
        (first, rows): (*const T, &Range<usize>),
        mut visit: impl FnMut(usize, usize),
    ) {
        let Along { len, inner: width, .. } = self.table;
        let is_cached = len * width * size_of::<T>() <= CACHED;
        let distance = if is_cached { indices.len() } else { prefetch::distance::<T>(width) };
        self.each_batch(indices, range, |start, batch, indices| {
            let row = |index| batch * len + wrap(index, len);
            for (i, &index) in indices.iter().enumerate() {
                if let Some(&upcoming) = indices.get(i + distance) {
                    // Another thread's row must stay in that thread's cache.
                    let upcoming = row(upcoming).clamp(rows.start, rows.end - 1) - rows.start;
                    prefetch::row(first.wrapping_add(upcoming * width), width);
                }
                visit(start + i, row(index));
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
                Source::Dense(table).copy_to(row * width, target);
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
    ) {
        let is_histogram =
            self.table.elements() == self.table.len && indices.len() >= 16 * output.len();
        match (mode, table) {
            (ScatterMode::Add, Some(table)) if is_histogram && T::DTYPE.kind() == Kind::Int => {
                Self::histogram(table, indices, updates, output);
            }
            (ScatterMode::Add, _) => self.merge(table, indices, updates, output, T::plus),
            (ScatterMode::Set, _) => self.merge(table, indices, updates, output, |_, new| new),
        }
    }

    /// Integers add up alike in any order, so each thread counts its indices in a table of its own.
    fn histogram<T: Number>(
        table: Source<T>,
        indices: &[i64],
        updates: Source<T>,
        output: &mut Output<T>,
    ) {
        let (len, parts) = (output.len(), split::parts(indices.len(), 2 * indices.len()));
        let totals = Mutex::new(table.copy_to(0, output));
        pool::run(parts, &|part| {
            let (range, mut counts) =
                (split::share(indices.len(), parts, part), vec![T::ZERO; len]);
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
        });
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
                if rows.contains(&row) {
                    let targets = &mut output[(row - rows.start) * width..][..width];
                    updates.zip(i * width, targets, |old, update| *old = combine(*old, update));
                }
            });
        });
    }
}

/// The entry that a checked index picks from an axis of length `len`.
#[inline]
fn wrap(index: i64, len: usize) -> usize {
    (index + (index >> 63 & len as i64)) as usize
}
