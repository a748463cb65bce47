//! The transpose of a csr matrix times a dense one. No two threads write one place.

use std::hint::select_unpredictable;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::arithmetic::{Arithmetic, Isa, Task, Vectorised};
use super::indptr::Expansion;
use super::{BLOCK, Matrix, Table, accumulate, clear};
use crate::cpu::routines::number::Number;
use crate::cpu::routines::operand::Output;
use crate::cpu::routines::{prefetch, split};

/// The indices that are sampled for each thread, to give all about as many entries.
const SAMPLES: usize = 128;

pub(super) fn run<T: Vectorised>(isa: Isa, a: Matrix<T>, x: Table<T>, output: &mut Output<T>) {
    if output.is_empty() || a.values.is_empty() {
        clear(output);
        return;
    }
    if x.width == 1 {
        return with_vector(isa, a, x.elements, output);
    }
    let (entries, rows) = (a.values.len(), output.len() / x.width);
    // Every thread reads all the indices, so only the work on the rows is shared.
    let parts = split::parts(rows, entries * (x.width * size_of::<T>()).div_ceil(32));
    let cuts = cuts(a.indices, rows, parts);
    let cut = |part: usize| part.checked_sub(1).map_or(0, |i| cuts[i]);
    split::at_cuts(output, x.width, parts, cut, |rows, output| {
        // SAFETY: `isa` is available. An entry has a row, so the table is not empty.
        unsafe { T::dispatch(isa, Owner { a, x, rows, output }) }
    });
}

/// Where the rows of each part but the last end, so that about as many indices pick each part.
fn cuts(indices: &[i64], rows: usize, parts: usize) -> Vec<usize> {
    // Steps of the golden ratio fall in with no period of the indices.
    let fraction = |i: usize| u128::from((i as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let pick =
        |i| (indices[((fraction(i) * indices.len() as u128) >> 64) as usize] as usize).min(rows);
    let mut sample: Vec<_> = (0..if parts > 1 { SAMPLES * parts } else { 0 }).map(pick).collect();
    sample.sort_unstable();
    (1..parts).map(|part| sample[SAMPLES * part]).collect()
}

/// Each thread sums some of the entries into a wide result of its own.
fn with_vector<T: Vectorised>(isa: Isa, a: Matrix<T>, x: &[T], output: &mut Output<T>) {
    let (entries, len) = (a.values.len(), output.len());
    let parts = split::parts(entries / len, 3 * entries);
    let mut copies = vec![Vec::new(); parts];
    split::at_cuts(&mut copies, 1, parts, std::convert::identity, |part, copy| {
        copy[0] = vec![T::Wide::ZERO; len];
        let entries = split::share(entries, parts, part.start);
        // SAFETY: `isa` is available, and the task has no table.
        unsafe { T::dispatch(isa, Summand { a, x, entries, totals: &mut copy[0] }) }
    });
    split::by_rows(output, 1, parts * len, |rows, output| {
        for (row, slot) in rows.zip(output) {
            let totals = copies.iter().map(|copy| copy[row]);
            slot.write(T::narrow(totals.fold(T::Wide::ZERO, Number::plus)));
        }
    });
}

/// What some entries add to a product with a vector.
struct Summand<'a, T: Number> {
    a: Matrix<'a, T>,
    x: &'a [T],
    entries: Range<usize>,
    totals: &'a mut [T::Wide],
}

impl<T: Vectorised> Task<T> for Summand<'_, T> {
    #[inline(always)]
    unsafe fn run<A: Arithmetic<T>>(self) {
        let Self { a, x, entries, totals } = self;
        let mut expansion = Expansion::new(a.indptr, entries.start, T::ZERO);
        let (values, indices) = (&a.values[entries.clone()], &a.indices[entries]);
        for (values, indices) in values.chunks(BLOCK).zip(indices.chunks(BLOCK)) {
            let factors = expansion.next(values.len(), |row| x[row]);
            for ((&value, &index), &factor) in values.iter().zip(indices).zip(factors) {
                if let Some(total) = totals.get_mut(index as usize) {
                    *total = total.plus(value.times(factor).widen());
                }
            }
        }
    }
}

/// Some rows of the result. It applies the entries that land there in order, so the bits do not
/// depend on the number of threads.
struct Owner<'a, T> {
    a: Matrix<'a, T>,
    x: Table<'a, T>,
    rows: Range<usize>,
    output: &'a mut Output<T>,
}

impl<T: Vectorised> Task<T> for Owner<'_, T> {
    #[inline(always)]
    unsafe fn run<A: Arithmetic<T>>(self) {
        let Self { a, x, rows, output } = self;
        let (mut sums, mut expansion) =
            (Sums::new(output, x.width), Expansion::new(a.indptr, 0, 0));
        let (distance, mut ours) = (prefetch::distance::<T>(x.width), [0u16; BLOCK]);
        let target = |index: i64| (index as usize).wrapping_sub(rows.start);
        for (values, indices) in a.values.chunks(BLOCK).zip(a.indices.chunks(BLOCK)) {
            let (sources, mut count) = (expansion.next(values.len(), |row| row as i64), 0);
            for (i, &index) in indices.iter().enumerate() {
                ours[count % BLOCK] = i as u16;
                count += usize::from(target(index) < rows.len());
            }
            let ours = &ours[..count];
            for &i in ours.iter().take(distance) {
                sums.prefetch(target(indices[usize::from(i)]));
            }
            for (place, &i) in ours.iter().enumerate() {
                if let Some(&upcoming) = ours.get(place + distance) {
                    sums.prefetch(target(indices[usize::from(upcoming)]));
                }
                let i = usize::from(i);
                // SAFETY: the caller's promise, and `x` is as wide as the sums.
                unsafe { sums.add::<A>(target(indices[i]), values[i], x.row(sources[i])) };
            }
        }
        sums.finish();
    }
}

/// Rows of running sums, which are not cleared beforehand.
struct Sums<'a, T: Number> {
    rows: &'a mut Output<T>,
    zeros: Vec<T>,
    /// The terms in each row. A row with none holds anything.
    counts: Vec<u16>,
    /// The totals of the whole blocks that rows have had.
    totals: FxHashMap<usize, Vec<T::Wide>>,
}

impl<'a, T: Vectorised> Sums<'a, T> {
    fn new(rows: &'a mut Output<T>, width: usize) -> Self {
        let (zeros, counts) = (vec![T::ZERO; width], vec![0; rows.len() / width]);
        Self { rows, zeros, counts, totals: FxHashMap::default() }
    }

    #[inline(always)]
    fn prefetch(&self, row: usize) {
        let width = self.zeros.len();
        prefetch::row(self.rows.as_ptr().wrapping_add(row * width), width);
    }

    /// # Safety
    /// The CPU must have the features of `A`, and `x` must be as wide as a row.
    #[inline(always)]
    unsafe fn add<A: Arithmetic<T>>(&mut self, row: usize, value: T, x: &[T]) {
        let count = &mut self.counts[row];
        // SAFETY: the row has a count, so it exists, and it is read only if it has been written.
        unsafe {
            let sum = self.rows.as_mut_ptr().add(row * x.len()).cast::<T>();
            let old = select_unpredictable(*count == 0, self.zeros.as_ptr(), sum);
            *count += 1;
            A::add_scaled(old, value, x, sum);
        }
        if usize::from(*count) == BLOCK {
            self.end_block(row);
        }
    }

    /// Moves the sum of a row that has terms to its total.
    #[cold]
    fn end_block(&mut self, row: usize) {
        let width = self.zeros.len();
        let totals = self.totals.entry(row).or_insert_with(|| vec![Number::ZERO; width]);
        // SAFETY: a row with terms has been written.
        accumulate::<T>(totals, unsafe { self.rows[row * width..][..width].assume_init_ref() });
        self.counts[row] = 0;
    }

    fn finish(mut self) {
        let width = self.zeros.len();
        for (row, _) in self.rows.chunks_exact_mut(width).zip(&self.counts).filter(|x| *x.1 == 0) {
            clear(row);
        }
        for (row, totals) in &mut self.totals {
            // SAFETY: every row has been written or cleared.
            let sums = unsafe { self.rows[row * width..][..width].assume_init_mut() };
            accumulate(totals, sums);
            sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = T::narrow(*total));
        }
    }
}
