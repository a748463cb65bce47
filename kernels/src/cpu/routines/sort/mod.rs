//! Sorts and searches. Elements become unsigned keys in the same order, so one sort of words
//! serves every dtype.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod key;
mod positions;
mod search;
mod short;
#[cfg(test)]
mod tests;
mod truths;
mod values;
mod words;

use jounce_ir::{DType, Op, Result, Side};

use super::operand::{Output, dense, output};
use super::{Along, split};
use crate::cpu::pool;
pub(super) use key::Keyed;
pub(super) use words::Word;

/// About the cycles that sorting takes per element.
const CYCLES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sorting {
    /// Of the first operand.
    pub rows: Along,
    /// The length of a row of the result.
    len: usize,
    job: Job,
}

#[derive(Clone, Copy, Debug)]
enum Job {
    Values,
    Positions { reverse: bool },
    Search(Side),
}

impl Sorting {
    /// Plans an op, given the sizes of its first and its last operand.
    pub fn plan(op: &Op, first: &[usize], last: &[usize]) -> Self {
        let (rows, len) = (Along::new(first, first.len() - 1), last[last.len() - 1]);
        match *op {
            Op::Argsort { ref len, reverse } => {
                let len = len.fixed().expect("shapes are concrete");
                Self { rows, len, job: Job::Positions { reverse } }
            }
            Op::Search(side) => Self { rows, len, job: Job::Search(side) },
            _ => Self { rows, len, job: Job::Values },
        }
    }

    /// # Safety
    /// The first and last operands must be contiguous and as planned. `result` must have room for
    /// the result, which has `T`s for a sort and otherwise `i64`s, and overlap neither.
    pub unsafe fn run<T: Keyed>(
        &self,
        first: *const T,
        last: *const T,
        result: *mut T,
    ) -> Result<()> {
        let count = self.rows.outer * self.len;
        // SAFETY: the caller's promise. A position is the same as an `i64` and as a `u64`.
        unsafe {
            let x = dense(first, self.rows.elements());
            let is_short = self.rows.len <= short::MAX_LEN;
            match self.job {
                Job::Values if is_short => {
                    self.short_rows(x, false, output(result, count), |_, x| x)
                }
                Job::Positions { reverse } if is_short => {
                    self.short_rows(x, reverse, output(result.cast(), count), |i, _| i as u64);
                }
                Job::Values => self.each_row(x, output(result, count), values::sort)?,
                Job::Positions { reverse } if T::DTYPE == DType::Bool => {
                    let x = dense(first.cast(), x.len());
                    self.each_row(x, output(result.cast(), count), |row, output, _, team| {
                        truths::argsort(row, reverse, output, team);
                        Ok(())
                    })?;
                }
                Job::Positions { reverse } => {
                    self.each_row(x, output(result.cast(), count), |row, output, spare, team| {
                        positions::argsort(row, reverse, output, spare, team)
                    })?;
                }
                Job::Search(side) => {
                    let places = output(result.cast(), count);
                    search::search(x, self.rows, dense(last, count), side, places);
                }
            }
        }
        Ok(())
    }

    fn short_rows<T: Keyed, U: Copy + Send>(
        &self,
        x: &[T],
        reverse: bool,
        output: &mut Output<U>,
        result: impl Fn(usize, T) -> U + Sync,
    ) {
        let len = self.rows.len;
        split::by_rows(output, self.len, CYCLES * x.len(), |rows, output| {
            let rows = &x[rows.start * len..rows.end * len];
            short::sort(rows, [len, self.len], reverse, output, &result);
        });
    }

    /// Calls `sort` with each row, its result, spare memory, and the threads that it may use.
    fn each_row<T: Sync, U: Send>(
        &self,
        x: &[T],
        output: &mut Output<U>,
        sort: impl Fn(&[T], &mut Output<U>, &mut Vec<u64>, Team) -> Result<()> + Sync,
    ) -> Result<()> {
        let Along { outer, len, .. } = self.rows;
        let shares_rows = outer < 2 * pool::threads() && len >= 1 << 15;
        let (cycles, team) =
            if shares_rows { (0, Team::All) } else { (CYCLES * x.len(), Team::One) };
        split::try_by_rows(output, self.len, cycles, |rows, output| {
            let mut spare = Vec::new();
            for (row, output) in rows.zip(output.chunks_exact_mut(self.len)) {
                sort(&x[row * len..][..len], output, &mut spare, team)?;
            }
            Ok(())
        })
    }
}

/// Sorts words in place, on several threads if they are many.
pub(super) fn sort_words<W: Word>(words: &mut [W]) {
    words::sort(words, words.len(), Team::All);
}

/// The threads that work on one row.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Team {
    One,
    All,
}

impl Team {
    /// Calls `job` on pieces that together cover `items`, each with the position of its start.
    #[inline]
    fn share<T: Send>(self, items: &mut [T], job: impl Fn(usize, &mut [T]) + Sync) {
        match self {
            Self::One => widest(|| job(0, items)),
            Self::All => {
                let cycles = items.len();
                split::by_rows(items, 1, cycles, |range, items| widest(|| job(range.start, items)));
            }
        }
    }

    /// Fills `output` with a function of each element and its position.
    #[inline]
    fn map<'a, T: Copy + Sync, U: Send>(
        self,
        x: &[T],
        output: &'a mut Output<U>,
        map: impl Fn(usize, T) -> U + Sync,
    ) -> &'a mut [U] {
        self.share(output, |start, output| {
            let x = &x[start..][..output.len()];
            for (i, (slot, &x)) in output.iter_mut().zip(x).enumerate() {
                slot.write(map(start + i, x));
            }
        });
        // SAFETY: every element has just been written.
        unsafe { output.assume_init_mut() }
    }
}

/// Runs a closure, compiled for AVX-512 where the CPU has it.
#[inline(always)]
fn widest<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if avx512::is_available() {
        // SAFETY: the CPU has the features.
        return unsafe { avx512::run(work) };
    }
    work()
}
