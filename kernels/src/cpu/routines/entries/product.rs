//! A csr matrix times a dense one. One thread sums each row, so the bits do not depend on the
//! number of threads.

use std::mem::MaybeUninit;
use std::ops::Range;

use jounce_ir::Result;

use super::arithmetic::{Arithmetic, Isa, Spans, Task, Vectorised};
use super::{BLOCK, Matrix, Table, accumulate, clear};
use crate::buffer::scratch;
use crate::cpu::routines::number::Number;
use crate::cpu::routines::operand::Output;
use crate::cpu::routines::split;

pub(super) fn run<T: Vectorised>(
    isa: Isa,
    a: Matrix<T>,
    x: Table<T>,
    output: &mut Output<T>,
) -> Result<()> {
    if x.elements.is_empty() {
        clear(output);
        return Ok(());
    }
    let (rows, isa) =
        (a.indptr.rows(), if x.width > 1 { isa.for_rows_of::<T>(x.width) } else { isa });
    let parts = split::parts(rows, split::moving::<T>(a.values.len() + rows, x.width));
    let cut = |part| a.indptr.cut(parts, part);
    split::try_at_cuts(output, x.width, parts, cut, |rows, output| {
        // SAFETY: `isa` is available, and the table is not empty.
        unsafe { T::dispatch(isa, Share { a, x, rows, output }) }
    })
}

/// Some rows of the result.
struct Share<'a, T> {
    a: Matrix<'a, T>,
    x: Table<'a, T>,
    rows: Range<usize>,
    output: &'a mut Output<T>,
}

impl<T: Vectorised> Task<T> for Share<'_, T> {
    type Outcome = Result<()>;

    #[inline(always)]
    unsafe fn run<A: Arithmetic<T>>(self) -> Result<()> {
        let Self { a, x, mut rows, mut output } = self;
        let mut totals = Vec::new();
        while !rows.is_empty() {
            let short = a.indptr.rows_in_block(rows.clone());
            let run = rows.start..rows.start + short.max(1);
            let sums = output.split_off_mut(..run.len() * x.width).expect("each row has room");
            let entries = a.indptr.start(run.start)..a.indptr.start(run.end);
            rows.start = run.end;
            // SAFETY: the caller's promise. The spans are those of `entries`, one for each sum.
            unsafe {
                if short > 0 {
                    block::<T, A>(a, x, entries, a.indptr.spans(run), sums);
                } else {
                    long_row::<T, A>(a, x, entries, &mut totals, sums)?;
                }
            }
        }
        Ok(())
    }
}

/// Sums one row in blocks.
///
/// # Safety
/// As for [`Task::run`], and `sum` must be as wide as `x`.
#[inline(always)]
unsafe fn long_row<T: Vectorised, A: Arithmetic<T>>(
    a: Matrix<T>,
    x: Table<T>,
    entries: Range<usize>,
    totals: &mut Vec<T::Wide>,
    sum: &mut Output<T>,
) -> Result<()> {
    if totals.is_empty() {
        *totals = scratch::zeros(x.width)?;
    }
    totals.fill(Number::ZERO);
    for start in entries.clone().step_by(BLOCK) {
        let span = start..entries.end.min(start + BLOCK);
        // SAFETY: the caller's promise, and `block` writes all of `sum`.
        unsafe {
            block::<T, A>(a, x, span.clone(), std::iter::once(span), sum);
            accumulate::<T>(totals, sum.assume_init_ref());
        }
    }
    sum.iter_mut().zip(totals).for_each(|(slot, total)| _ = slot.write(T::narrow(*total)));
    Ok(())
}

/// Writes a row of `sums` for each of the spans, into which at most [`BLOCK`] entries are cut.
///
/// # Safety
/// As for [`Task::run`].
#[inline(always)]
unsafe fn block<T: Vectorised, A: Arithmetic<T>>(
    a: Matrix<T>,
    x: Table<T>,
    entries: Range<usize>,
    spans: impl Spans,
    sums: &mut Output<T>,
) {
    if x.width > 1 {
        // SAFETY: the caller's promise.
        return unsafe { A::combine(a, spans, x, sums) };
    }
    // With the products taken first, a short row is one vector and needs no loop of its own.
    let (mut products, first) = ([MaybeUninit::uninit(); BLOCK], entries.start);
    let (products, x) = (&mut products[..entries.len()], Table { width: 1, ..x });
    let terms = a.values[entries.clone()].iter().zip(&a.indices[entries]);
    // SAFETY: the caller's promise, and there is a term for each product.
    unsafe {
        for (slot, (&value, &index)) in products.iter_mut().zip(terms) {
            slot.write(value.times(x.row(index)[0]));
        }
        let products = products.assume_init_ref();
        for (span, sum) in spans.zip(sums) {
            sum.write(A::total(&products[span.start - first..span.end - first]));
        }
    }
}
