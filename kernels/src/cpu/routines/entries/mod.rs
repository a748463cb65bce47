//! Routines on the dense parts of sparse arrays.
//!
//! Lowering gives them sound indices. They stay inside their arrays all the same: an index is
//! clamped, and a faulty `indptr` is an error.

mod arithmetic;
mod indptr;
mod lists;
mod product;
mod ranks;
mod sampled;
mod sums;
#[cfg(test)]
mod tests;
mod transposed;
#[cfg(target_arch = "x86_64")]
mod vectors;

use std::fmt;
use std::ops::Range;

use jounce_ir::{Dim, Entries, Result};

use super::number::Number;
use super::operand::{Output, Source, dense, output};
use crate::layout::Layout;
use arithmetic::Isa;
pub(super) use arithmetic::Vectorised;
use indptr::Indptr;
pub use lists::{distinct, nonzero};
pub use ranks::ranks;

/// The most terms that are summed in the element's own precision, before the sum moves to a wider
/// total. It is also the number of entries whose temporaries are kept at once.
const BLOCK: usize = 512;

/// An [`Entries`] op, planned for the sizes of its operands.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sparse {
    job: Job,
    isa: Isa,
    entries: usize,
    /// The shape of the sparse matrix.
    rows: usize,
    columns: usize,
    /// The columns of the dense operands.
    width: usize,
}

#[derive(Clone, Copy, Debug)]
enum Job {
    Rows,
    Product,
    Transposed,
    Sampled,
}

impl Sparse {
    pub fn plan<'a>(op: &Entries, layout: impl Fn(usize) -> &'a Layout) -> Self {
        let len = |i: usize| layout(i).sizes[0];
        let width = |i: usize| layout(i).sizes[1..].iter().product();
        let fixed = |len: &Dim| len.fixed().expect("shapes are concrete");
        let (job, entries, rows, columns, width) = match op {
            Entries::Rows(entries) => (Job::Rows, fixed(entries), len(0) - 1, 0, 1),
            Entries::Product => (Job::Product, len(0), len(2) - 1, len(3), width(3)),
            Entries::TransposedProduct(columns) => {
                assert_eq!(len(3), len(2) - 1, "each row has a dense row");
                (Job::Transposed, len(0), len(3), fixed(columns), width(3))
            }
            Entries::SampledProduct => (Job::Sampled, len(2), len(0), len(1), width(0)),
            _ => panic!("there is no routine for {}", op.name()),
        };
        Self { job, isa: Isa::best(), entries, rows, columns, width }
    }

    /// # Safety
    /// The operands must be contiguous and as planned, and the first must hold `T`s. `result` must
    /// have room for the result, and overlap none of them.
    pub unsafe fn run<T: Vectorised>(
        &self,
        name: &'static str,
        operands: &[*const u8],
        result: *mut T,
    ) -> Result<()> {
        let &Self { isa, entries, rows, columns, width, .. } = self;
        // SAFETY: each length below is that of a planned layout or of the result.
        unsafe {
            let indices = |i: usize| dense(operands[i].cast::<i64>(), entries);
            let indptr = |i: usize| Indptr::new(name, dense(operands[i].cast(), rows + 1), entries);
            let table = |i: usize, rows: usize| Table {
                elements: dense(operands[i].cast::<T>(), rows * width),
                rows,
                width,
            };
            let matrix = || {
                let values = dense(operands[0].cast(), entries);
                indptr(2).map(|indptr| Matrix { values, indices: indices(1), indptr })
            };
            match self.job {
                Job::Rows => indptr(0)?.rows_of_entries(output(result.cast(), entries)),
                Job::Product => {
                    product::run(isa, matrix()?, table(3, columns), output(result, rows * width))?;
                }
                Job::Transposed => {
                    let result = output(result, columns * width);
                    transposed::run(isa, matrix()?, table(3, rows), result)?;
                }
                Job::Sampled => {
                    let (tables, result) =
                        ([table(0, rows), table(1, columns)], output(result, entries));
                    sampled::run(isa, tables, [indices(2), indices(3)], result);
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Sparse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { entries, rows, columns, width, .. } = self;
        match self.job {
            Job::Rows => write!(f, "{entries} entries in {rows} rows"),
            _ => write!(f, "{entries} entries of [{rows},{columns}], width {width}"),
        }
    }
}

/// A csr matrix, with as many values and indices as its `indptr` counts.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a, T> {
    values: &'a [T],
    indices: &'a [i64],
    indptr: Indptr<'a>,
}

impl<'a, T> Matrix<'a, T> {
    /// The value and index of some entries, each with an index from up to `distance` further on.
    #[inline(always)]
    fn terms(
        &self,
        span: Range<usize>,
        distance: usize,
    ) -> impl Iterator<Item = ((&'a T, &'a i64), &'a i64)> + use<'a, T> {
        let ahead = (span.start + distance).min(self.indices.len() - span.len());
        let upcoming = &self.indices[ahead..][..span.len()];
        self.values[span.clone()].iter().zip(&self.indices[span]).zip(upcoming)
    }
}

/// A dense matrix.
#[derive(Clone, Copy)]
pub(super) struct Table<'a, T> {
    elements: &'a [T],
    rows: usize,
    width: usize,
}

impl<'a, T> Table<'a, T> {
    /// The row at an index, or the last if there is no such row.
    ///
    /// # Safety
    /// The table must have a row.
    #[inline(always)]
    unsafe fn row(&self, index: i64) -> &'a [T] {
        let start = (index as usize).min(self.rows - 1) * self.width;
        // SAFETY: the row is one of the table's.
        unsafe { self.elements.get_unchecked(start..start + self.width) }
    }

    /// Where a row would start, for prefetching.
    #[inline(always)]
    fn address(&self, index: i64) -> *const T {
        self.elements.as_ptr().wrapping_add((index as usize).wrapping_mul(self.width))
    }
}

fn clear<T: Vectorised>(output: &mut Output<T>) -> &mut [T] {
    Source::Repeated(T::ZERO).copy_to(0, output)
}

/// Adds a block's sums to their totals.
#[inline]
fn accumulate<T: Vectorised>(totals: &mut [T::Wide], sums: &[T]) {
    totals.iter_mut().zip(sums).for_each(|(total, sum)| *total = total.plus(sum.widen()));
}
