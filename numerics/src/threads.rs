//! Sharing work among the caller's threads.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use crate::memory::OutOfMemory;

/// The caller's thread pool.
#[derive(Clone, Copy)]
pub struct Threads {
    /// How many to use, at least one.
    pub count: usize,
    /// Calls a job once with each number below some count, in parallel, and waits for all.
    pub run: fn(usize, &(dyn Fn(usize) + Sync)),
}

impl Threads {
    /// The calling thread alone.
    pub(crate) const ONE: Self = Self { count: 1, run: |parts, job| (0..parts).for_each(job) };

    /// The ranges that cut `0..units` into at most [`Self::count`] even shares.
    pub(crate) fn shares(self, units: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
        let parts = self.count.min(units);
        (0..parts).map(move |part| units * part / parts..units * (part + 1) / parts)
    }

    /// Does a job for each item, in parallel.
    pub(crate) fn each<I: Send>(
        self,
        items: impl ExactSizeIterator<Item = I>,
        job: impl Fn(I) + Sync,
    ) {
        if items.len() <= 1 {
            return items.for_each(job);
        }
        let items: Vec<_> = items.map(|item| Mutex::new(Some(item))).collect();
        let take = |part: usize| items[part].lock().ok()?.take();
        (self.run)(items.len(), &|part| job(take(part).expect("each part runs once")));
    }

    /// Like [`Self::each`], for a job that allocates.
    pub(crate) fn try_each<I: Send>(
        self,
        items: impl ExactSizeIterator<Item = I>,
        job: impl Fn(I) -> Result<(), OutOfMemory> + Sync,
    ) -> Result<(), OutOfMemory> {
        let first = OnceLock::new();
        self.each(items, |item| job(item).unwrap_or_else(|error| _ = first.set(error)));
        first.into_inner().map_or(Ok(()), Err)
    }

    /// Does a job for shares of the rows of `output`, each with the numbers of its rows.
    pub(crate) fn by_rows<T: Send>(
        self,
        mut output: &mut [T],
        row: usize,
        job: impl Fn(Range<usize>, &mut [T]) -> Result<(), OutOfMemory> + Sync,
    ) -> Result<(), OutOfMemory> {
        let shares = self.shares(output.len() / row).map(|rows| {
            let share = output.split_off_mut(..rows.len() * row);
            (rows, share.expect("the shares add up"))
        });
        self.try_each(shares, |(rows, share)| job(rows, share))
    }
}
