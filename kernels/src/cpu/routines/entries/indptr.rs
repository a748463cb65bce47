//! Where each row's entries lie.

use std::ops::Range;

use jounce_ir::{Error, Result};

use super::BLOCK;
use super::arithmetic::Spans;
use crate::cpu::routines::operand::Output;
use crate::cpu::routines::split;

/// The copies that [`Expansion`] writes at once. Most rows need no more, so the branch that ends a
/// row is well predicted.
const STRIDE: usize = 16;

/// Offsets that are known to rise from 0 to the number of entries.
#[derive(Clone, Copy)]
pub(super) struct Indptr<'a>(&'a [i64]);

impl<'a> Indptr<'a> {
    pub fn new(op: &'static str, offsets: &'a [i64], entries: usize) -> Result<Self> {
        // Negative exactly when an offset is negative or falls, and with no branch.
        let steps = offsets.iter().zip(&offsets[1..]);
        let signs = steps.fold(0, |signs, (&start, &end)| signs | end | end.wrapping_sub(start));
        if signs < 0 || offsets[0] != 0 || offsets[offsets.len() - 1] != entries as i64 {
            return Err(Error::new(op, format!("the indptr does not rise from 0 to {entries}")));
        }
        Ok(Self(offsets))
    }

    pub fn rows(self) -> usize {
        self.0.len() - 1
    }

    /// The first entry of a row, or the end of the last row.
    #[inline(always)]
    pub fn start(self, row: usize) -> usize {
        self.0[row] as usize
    }

    /// The entries of each of these rows.
    #[inline(always)]
    pub fn spans(self, rows: Range<usize>) -> impl Spans {
        self.0[rows.start..=rows.end].windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    /// How many of the first `rows` have at most [`BLOCK`] entries between them.
    #[inline(always)]
    pub fn rows_in_block(self, rows: Range<usize>) -> usize {
        let limit = self.0[rows.start] + BLOCK as i64;
        let ends = &self.0[rows.start + 1..=rows.end.min(rows.start + BLOCK)];
        ends.partition_point(|&end| end <= limit)
    }

    /// The first row of one of `parts` runs of rows that take about as long as each other. A row
    /// costs as much as two entries do.
    pub fn cut(self, parts: usize, part: usize) -> usize {
        let work = |row| self.start(row) + 2 * row;
        let goal = split::share(work(self.rows()), parts, part).start;
        let (mut low, mut high) = (0, self.rows());
        while low < high {
            let middle = low.midpoint(high);
            // A row goes to the part that its middle is in.
            if work(middle).midpoint(work(middle + 1)) < goal {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    pub fn rows_of_entries(self, output: &mut Output<i64>) {
        split::by_rows(output, 1, self.start(self.rows()), |entries, output| {
            let mut expansion = Expansion::new(self, entries.start, 0);
            for output in output.chunks_mut(BLOCK) {
                output.write_copy_of_slice(expansion.next(output.len(), |row| row as i64));
            }
        });
    }
}

/// Walks along the entries in blocks, and gives each something that belongs to its row.
pub(super) struct Expansion<'a, U> {
    indptr: Indptr<'a>,
    entry: usize,
    /// No later than the row of `entry`.
    row: usize,
    block: [U; BLOCK + STRIDE],
}

impl<'a, U: Copy> Expansion<'a, U> {
    pub fn new(indptr: Indptr<'a>, entry: usize, filler: U) -> Self {
        let row = indptr.0[1..].partition_point(|&end| end as usize <= entry);
        Self { indptr, entry, row, block: [filler; _] }
    }

    /// `of_row` for each of the next `len` entries, which exist and number at most [`BLOCK`].
    #[inline(always)]
    pub fn next(&mut self, len: usize, of_row: impl Fn(usize) -> U) -> &[U] {
        let (mut row, mut filled) = (self.row, 0);
        loop {
            let (item, end) = (of_row(row), (self.indptr.start(row + 1) - self.entry).min(len));
            loop {
                self.block[filled..][..STRIDE].fill(item);
                filled += STRIDE;
                if filled >= end {
                    break;
                }
            }
            if end == len {
                break;
            }
            (row, filled) = (row + 1, end);
        }
        (self.row, self.entry) = (row, self.entry + len);
        &self.block[..len]
    }
}
