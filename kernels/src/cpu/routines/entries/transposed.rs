//! The transpose of a csr matrix times a dense one. No two threads write one place.

use std::convert::identity;
use std::ops::Range;

use jounce_ir::Result;

use super::arithmetic::{Arithmetic, Isa, Task, Vectorised};
use super::indptr::Expansion;
use super::sums::Sums;
use super::{BLOCK, Matrix, Table, clear};
use crate::Buffer;
use crate::buffer::scratch;
use crate::cpu::routines::number::Number;
use crate::cpu::routines::operand::{self, Output, Source};
use crate::cpu::routines::{prefetch, split};

/// The indices that are sampled for each thread, to give all about as many entries.
const SAMPLES: usize = 128;

/// The most bytes in the results that threads keep to themselves, so that they stay cached.
const MOST_COPIED: usize = 32 << 20;

/// Summing a row of up to so many bytes costs less than picking out its index does.
const NARROW: usize = 128;

pub(super) fn run<T: Vectorised>(
    isa: Isa,
    a: Matrix<T>,
    x: Table<T>,
    output: &mut Output<T>,
) -> Result<()> {
    if output.is_empty() || a.values.is_empty() {
        clear(output);
        return Ok(());
    }
    let (entries, rows) = (a.values.len(), output.len() / x.width);
    // A row that narrower vectors do not fill keeps the wide ones, whose masked stores are faster.
    let isa = if x.width * size_of::<T>() == 32 { isa.for_rows_of::<T>(x.width) } else { isa };
    let parts = split::parts(entries, 2 * split::moving::<T>(entries, x.width));
    let copies = parts.min(entries / (2 * rows)).min(MOST_COPIED / size_of_val(output));
    if x.width == 1 {
        with_vector(isa, a, x.elements, output)
    } else if parts == 1 {
        // SAFETY: `isa` is available. An entry has a row, so the table is not empty.
        unsafe { T::dispatch(isa, Band { a, x, rows: 0..x.rows, output }) }
    } else if copies == parts || copies > 1 && x.width * size_of::<T>() <= NARROW {
        by_bands(isa, a, x, copies, output)
    } else {
        let cuts = cuts(a.indices, rows, parts);
        split::try_at_cuts(
            output,
            x.width,
            parts,
            |part| cuts[part],
            |rows, output| {
                // SAFETY: as above.
                unsafe { T::dispatch(isa, Owner { a, x, rows, output }) }
            },
        )
    }
}

/// Each thread sums a band of the matrix's rows into a result of its own.
fn by_bands<T: Vectorised>(
    isa: Isa,
    a: Matrix<T>,
    x: Table<T>,
    parts: usize,
    output: &mut Output<T>,
) -> Result<()> {
    let (len, buffer) = (output.len(), Buffer::uninit(parts * size_of_val(output))?);
    // SAFETY: the buffer has this length, and nothing else can see it.
    let copies = unsafe { operand::output(buffer.as_ptr().cast::<T>(), parts * len) };
    split::try_at_cuts(copies, len, parts, identity, |part, output| {
        let rows = a.indptr.cut(parts, part.start)..a.indptr.cut(parts, part.end);
        // SAFETY: `isa` is available. An entry has a row, so the table is not empty.
        unsafe { T::dispatch(isa, Band { a, x, rows, output }) }
    })?;
    // SAFETY: each band has written all of its result.
    let copies = unsafe { copies.assume_init_ref() };
    split::by_rows(output, 1, split::moving::<T>(parts, len), |range, output| {
        for (start, output) in range.step_by(BLOCK).zip(output.chunks_mut(BLOCK)) {
            let sums = Source::Dense(copies).copy_to(start, output);
            for part in 1..parts {
                Source::Dense(copies).zip(part * len + start, sums, |sum, x| *sum = sum.plus(x));
            }
        }
    });
    Ok(())
}

/// The first row of each part, so that about as many indices pick each part.
fn cuts(indices: &[i64], rows: usize, parts: usize) -> Vec<usize> {
    // Steps of the golden ratio fall in with no period of the indices.
    let fraction = |i: usize| u128::from((i as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let pick = |i| indices[((fraction(i) * indices.len() as u128) >> 64) as usize] as usize;
    let mut sample: Vec<_> = (1..SAMPLES * parts).map(|i| pick(i).min(rows)).chain([0]).collect();
    sample.sort_unstable();
    sample.into_iter().step_by(SAMPLES).collect()
}

/// Each thread sums some of the entries into a wide result of its own.
fn with_vector<T: Vectorised>(
    isa: Isa,
    a: Matrix<T>,
    x: &[T],
    output: &mut Output<T>,
) -> Result<()> {
    let (entries, len) = (a.values.len(), output.len());
    let parts = split::parts(entries / len, 3 * entries);
    let mut copies = vec![Vec::new(); parts];
    split::try_at_cuts(&mut copies, 1, parts, identity, |part, copy| {
        copy[0] = scratch::zeros(len)?;
        let entries = split::share(entries, parts, part.start);
        // SAFETY: `isa` is available, and the task has no table.
        unsafe { T::dispatch(isa, Summand { a, x, entries, totals: &mut copy[0] }) };
        Ok(())
    })?;
    split::by_rows(output, 1, parts * len, |rows, output| {
        for (row, slot) in rows.zip(output) {
            let totals = copies.iter().map(|copy| copy[row]);
            slot.write(T::narrow(totals.fold(T::Wide::ZERO, Number::plus)));
        }
    });
    Ok(())
}

/// What some entries add to a product with a vector.
struct Summand<'a, T: Number> {
    a: Matrix<'a, T>,
    x: &'a [T],
    entries: Range<usize>,
    totals: &'a mut [T::Wide],
}

impl<T: Vectorised> Task<T> for Summand<'_, T> {
    type Outcome = ();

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

/// What some rows of the matrix add to the whole result.
struct Band<'a, T> {
    a: Matrix<'a, T>,
    x: Table<'a, T>,
    rows: Range<usize>,
    output: &'a mut Output<T>,
}

impl<T: Vectorised> Task<T> for Band<'_, T> {
    type Outcome = Result<()>;

    #[inline(always)]
    unsafe fn run<A: Arithmetic<T>>(self) -> Result<()> {
        // SAFETY: the caller's promise, and each arm passes the width of `x`.
        unsafe {
            match (A::LANES, self.x.width) {
                (Some(lanes), width @ 1..) if width < lanes => self.with_width::<A>(width),
                (Some(lanes), width) if width == lanes => self.with_width::<A>(lanes),
                (Some(lanes), width) if width == 2 * lanes => self.with_width::<A>(2 * lanes),
                (Some(lanes), width) if width == 4 * lanes => self.with_width::<A>(4 * lanes),
                (_, width) => self.with_width::<A>(width),
            }
        }
    }
}

impl<T: Vectorised> Band<'_, T> {
    /// It is inlined for each kind of width, so that the loops along a short row unroll.
    ///
    /// # Safety
    /// As for [`Task::run`], and `width` must be that of `x`.
    #[inline(always)]
    unsafe fn with_width<A: Arithmetic<T>>(self, width: usize) -> Result<()> {
        let Self { a, x, rows, output } = self;
        let (mut sums, distance) = (Sums::new(output, width)?, prefetch::distance::<T>(width));
        let mut adder = sums.adder();
        let sources = x.elements[rows.start * width..].chunks_exact(width);
        for (span, source) in a.indptr.spans(rows).zip(sources) {
            for ((&value, &index), &upcoming) in a.terms(span, distance) {
                adder.prefetch(upcoming as usize);
                // SAFETY: the caller's promise, and `x` is as wide as the sums.
                unsafe { adder.add::<A>(index as usize, value, source) };
            }
        }
        sums.finish()
    }
}

/// Some rows of the result. It reads all the indices, and applies the entries that land there.
struct Owner<'a, T> {
    a: Matrix<'a, T>,
    x: Table<'a, T>,
    rows: Range<usize>,
    output: &'a mut Output<T>,
}

impl<T: Vectorised> Task<T> for Owner<'_, T> {
    type Outcome = Result<()>;

    #[inline(always)]
    unsafe fn run<A: Arithmetic<T>>(self) -> Result<()> {
        let Self { a, x, rows, output } = self;
        let (mut sums, distance) = (Sums::new(output, x.width)?, prefetch::distance::<T>(x.width));
        let (mut adder, mut expansion) = (sums.adder(), Expansion::new(a.indptr, 0, 0));
        let (mut room, target) =
            ([0; BLOCK], |index: i64| (index as usize).wrapping_sub(rows.start));
        for (values, indices) in a.values.chunks(BLOCK).zip(a.indices.chunks(BLOCK)) {
            let sources = expansion.next(values.len(), |row| row as i64);
            let ours = positions(indices, |index| target(index) < rows.len(), &mut room);
            ours.iter().take(distance).for_each(|&i| adder.prefetch(target(indices[i])));
            for (place, &i) in ours.iter().enumerate() {
                if let Some(&upcoming) = ours.get(place + distance) {
                    adder.prefetch(target(indices[upcoming]));
                }
                // SAFETY: the caller's promise, and `x` is as wide as the sums.
                unsafe { adder.add::<A>(target(indices[i]), values[i], x.row(sources[i])) };
            }
        }
        sums.finish()
    }
}

/// Lists in `room` the positions of the indices that are wanted, with no branch on each.
#[inline(always)]
fn positions<'a>(
    indices: &[i64],
    is_wanted: impl Fn(i64) -> bool,
    room: &'a mut [usize; BLOCK],
) -> &'a [usize] {
    let mut count = 0;
    for (start, indices) in (0..BLOCK).step_by(64).zip(indices.chunks(64)) {
        let mut mask = 0;
        for (i, &index) in indices.iter().enumerate() {
            mask |= u64::from(is_wanted(index)) << i;
        }
        for slot in &mut room[count..][..mask.count_ones() as usize] {
            *slot = start + mask.trailing_zeros() as usize;
            (mask, count) = (mask & (mask - 1), count + 1);
        }
    }
    &room[..count]
}
