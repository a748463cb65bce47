//! Rows of running sums that take their terms in any order.

use std::hint::select_unpredictable;

use jounce_ir::Result;
use rustc_hash::FxHashMap;

use super::arithmetic::{Arithmetic, Vectorised};
use super::{BLOCK, accumulate, clear};
use crate::buffer::{out_of_memory, scratch};
use crate::cpu::routines::number::Number;
use crate::cpu::routines::operand::Output;
use crate::cpu::routines::prefetch;

/// The total of the whole blocks that a row has had, for the rows that have had any. An error waits
/// here, so that the innermost loop has no exit.
type Totals<T> = Result<FxHashMap<usize, Vec<<T as Number>::Wide>>>;

/// The rows are not cleared beforehand, which saves a pass over their memory.
pub(super) struct Sums<'a, T: Number> {
    rows: &'a mut Output<T>,
    zeros: Vec<T>,
    /// The terms in each row. A row with none holds anything.
    counts: Vec<u16>,
    totals: Totals<T>,
}

/// A view of [`Sums`] that a loop can keep in registers.
pub(super) struct Adder<'a, T: Number> {
    rows: &'a mut Output<T>,
    zeros: &'a [T],
    counts: &'a mut [u16],
    totals: &'a mut Totals<T>,
}

impl<'a, T: Vectorised> Sums<'a, T> {
    #[inline(always)]
    pub fn new(rows: &'a mut Output<T>, width: usize) -> Result<Self> {
        let zeros = scratch::zeros(width)?;
        let counts = scratch::zeros(rows.len() / width)?;
        Ok(Self { rows, zeros, counts, totals: Ok(FxHashMap::default()) })
    }

    #[inline(always)]
    pub fn adder(&mut self) -> Adder<'_, T> {
        let Self { rows, zeros, counts, totals } = self;
        Adder { rows, zeros, counts, totals }
    }

    /// Leaves each row with the sum of all its terms.
    pub fn finish(self) -> Result<()> {
        let width = self.zeros.len();
        for (row, count) in self.rows.chunks_exact_mut(width).zip(self.counts) {
            if count == 0 {
                clear(row);
            }
        }
        for (row, mut totals) in self.totals? {
            // SAFETY: every row has been written or cleared.
            let sums = unsafe { self.rows[row * width..][..width].assume_init_mut() };
            accumulate(&mut totals, sums);
            sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = T::narrow(total));
        }
        Ok(())
    }
}

impl<T: Vectorised> Adder<'_, T> {
    #[inline(always)]
    pub fn prefetch(&self, row: usize) {
        let width = self.zeros.len();
        prefetch::row(self.rows.as_ptr().wrapping_add(row.wrapping_mul(width)), width);
    }

    /// Adds `value * x` to a row, if there is such a row.
    ///
    /// # Safety
    /// The CPU must have the features of `A`, and `x` must be as wide as a row.
    #[inline(always)]
    pub unsafe fn add<A: Arithmetic<T>>(&mut self, row: usize, value: T, x: &[T]) {
        let Some(count) = self.counts.get_mut(row) else { return };
        let before = usize::from(*count);
        *count = ((before + 1) % BLOCK) as u16;
        // SAFETY: the row has a count, so it exists, and it is read only if it has been written.
        unsafe {
            let sum = self.rows.as_mut_ptr().add(row * x.len()).cast::<T>();
            let old = select_unpredictable(before == 0, self.zeros.as_ptr(), sum);
            A::add_scaled(old, value, x, sum);
            if before == BLOCK - 1 {
                end_block(self.totals, row, std::slice::from_raw_parts(sum, x.len()));
            }
        }
    }
}

#[cold]
#[inline(never)]
fn end_block<T: Vectorised>(totals: &mut Totals<T>, row: usize, sums: &[T]) {
    let Ok(rows) = totals else { return };
    if let Some(total) = rows.get_mut(&row) {
        return accumulate(total, sums);
    }
    let room = rows
        .try_reserve(1)
        .map_err(|_| out_of_memory(size_of::<(usize, Vec<T>)>() * 2 * rows.len()));
    match room.and_then(|()| scratch::zeros(sums.len())) {
        Ok(total) => accumulate(rows.entry(row).or_insert(total), sums),
        Err(error) => *totals = Err(error),
    }
}
