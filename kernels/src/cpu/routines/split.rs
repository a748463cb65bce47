//! Sharing work among threads, in contiguous parts.

use std::ops::Range;
use std::sync::Mutex;

use jounce_ir::Result;
use smallvec::SmallVec;

use crate::cpu::pool::{self, CYCLES_PER_PART, Faults};

/// How many parts to make of `units` pieces of work that take about `cycles` in all.
pub(super) fn parts(units: usize, cycles: usize) -> usize {
    (cycles / CYCLES_PER_PART).min(units).clamp(1, pool::threads())
}

/// The units that one part takes.
pub(super) fn share(units: usize, parts: usize, part: usize) -> Range<usize> {
    units * part / parts..units * (part + 1) / parts
}

/// About the cycles that it takes to move `count` runs of `len` elements each.
pub(super) fn moving<T>(count: usize, len: usize) -> usize {
    count * (2 + len * size_of::<T>() / 32)
}

/// Calls `job` on runs of whole rows that together cover `output`, with their row numbers.
pub(super) fn by_rows<T: Send>(
    output: &mut [T],
    row: usize,
    cycles: usize,
    job: impl Fn(Range<usize>, &mut [T]) + Sync,
) {
    let Some(rows) = output.len().checked_div(row).filter(|&rows| rows > 0) else { return };
    let parts = parts(rows, cycles);
    at_cuts(output, row, parts, |part| share(rows, parts, part).start, job);
}

/// Like [`by_rows`], for a job that may fail.
pub(super) fn try_by_rows<T: Send>(
    output: &mut [T],
    row: usize,
    cycles: usize,
    job: impl Fn(Range<usize>, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let faults = Faults::default();
    by_rows(output, row, cycles, |rows, output| faults.note(rows.start, job(rows, output)));
    faults.first()
}

/// Like [`at_cuts`], for a job that may fail.
pub(super) fn try_at_cuts<T: Send>(
    output: &mut [T],
    row: usize,
    parts: usize,
    cut: impl Fn(usize) -> usize,
    job: impl Fn(Range<usize>, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let faults = Faults::default();
    at_cuts(output, row, parts, cut, |rows, output| faults.note(rows.start, job(rows, output)));
    faults.first()
}

/// Like [`by_rows`], in `parts` runs that start at the rows that `cut` gives, from 0 upwards.
pub(super) fn at_cuts<T: Send>(
    output: &mut [T],
    row: usize,
    parts: usize,
    cut: impl Fn(usize) -> usize,
    job: impl Fn(Range<usize>, &mut [T]) + Sync,
) {
    let (mut end, mut rest) = (output.len() / row, output);
    if parts == 1 {
        return job(0..end, rest);
    }
    let mut runs = SmallVec::<[_; 8]>::new();
    for start in (0..parts).rev().map(cut) {
        runs.push((start..end, Mutex::new(rest.split_off_mut(start * row..).expect("cuts rise"))));
        end = start;
    }
    pool::run(parts, &|part| {
        let (rows, run) = &runs[parts - 1 - part];
        job(rows.clone(), &mut run.lock().expect("each part runs once"));
    });
}
