//! Binary search, with no branch on data. For many values, a table narrows the search first.

use std::hint::select_unpredictable;

use jounce_ir::Side;

use super::key::{Key, Keyed};
use super::{Along, Output, split};
use crate::buffer::scratch;

/// The searches that advance together, so that their waits for memory overlap.
const GROUP: usize = 16;

pub(super) fn search<T: Keyed>(
    sorted: &[T],
    rows: Along,
    values: &[T],
    side: Side,
    output: &mut Output<u64>,
) {
    let buckets = if rows.outer == 1 { Buckets::new(sorted, values.len()) } else { None };
    let cycles = 4 * values.len() * rows.len.max(2).ilog2() as usize;
    split::by_rows(output, 1, cycles, |range, mut output| {
        let (per_row, mut start) = (values.len() / rows.outer, range.start);
        while start < range.end {
            let row = start / per_row;
            let end = range.end.min((row + 1) * per_row);
            let (sorted, values) = (&sorted[row * rows.len..][..rows.len], &values[start..end]);
            let places = output.split_off_mut(..values.len()).expect("the range covers it");
            match (&buckets, side) {
                (Some(exact @ Buckets { shift: 0, .. }), _) => exact.look_up(values, side, places),
                (buckets, Side::Left) => in_row(sorted, buckets, values, places, |x, y| x < y),
                (buckets, Side::Right) => in_row(sorted, buckets, values, places, |x, y| x <= y),
            }
            start = end;
        }
    });
}

fn in_row<T: Keyed>(
    sorted: &[T],
    buckets: &Option<Buckets<T::Key>>,
    values: &[T],
    output: &mut Output<u64>,
    precedes: impl Fn(T::Key, T::Key) -> bool,
) {
    for (values, output) in values.chunks(GROUP).zip(output.chunks_mut(GROUP)) {
        let keys: [_; GROUP] = std::array::from_fn(|i| values[i.min(values.len() - 1)].key());
        // Each answer is in `place..=place + len`.
        let (mut places, mut len) = match buckets {
            Some(buckets) => buckets.narrow(&keys, sorted.len()),
            None => ([0; GROUP], sorted.len()),
        };
        while len > 0 {
            let step = len.div_ceil(2);
            for (place, &key) in places.iter_mut().zip(&keys) {
                let further = precedes(sorted[*place + step - 1].key(), key);
                *place = select_unpredictable(further, *place + step, *place);
            }
            len -= step;
        }
        output.iter_mut().zip(places).for_each(|(slot, place)| _ = slot.write(place as u64));
    }
}

/// The range of a sorted row's keys, cut into equal buckets.
struct Buckets<K> {
    least: K,
    greatest: K,
    /// A bucket spans `1 << shift` keys.
    shift: u32,
    /// The elements before each bucket, and then the number of all.
    starts: Vec<u32>,
}

impl<K: Key> Buckets<K> {
    /// `None` unless there are enough values to repay it, and there is room for it.
    fn new<T: Keyed<Key = K>>(sorted: &[T], values: usize) -> Option<Self> {
        let len = sorted.len();
        if len < 8 || values < (len / 2).max(256) || u32::try_from(len).is_err() {
            return None;
        }
        let least = sorted[0].key();
        let greatest = sorted[len - 1].key().max(least);
        let bits = values.clamp(len, 16 * len).ilog2() + 1;
        let shift = greatest.span(least).saturating_sub(bits);
        let mut buckets = Self { least, greatest, shift, starts: Vec::new() };
        let mut starts = scratch::zeros::<u32>(buckets.of(greatest) + 2).ok()?;
        for (end, x) in (1..=len as u32).zip(sorted) {
            starts[buckets.of(x.key()) + 1] = end;
        }
        // An empty bucket ends where the one before it does.
        starts.iter_mut().fold(0, |before, start| {
            *start = before.max(*start);
            *start
        });
        buckets.starts = starts;
        Some(buckets)
    }

    /// The bucket that is nearest to a key.
    #[inline]
    fn of(&self, key: K) -> usize {
        key.max(self.least).min(self.greatest).above(self.least, self.shift) as usize
    }

    /// The whole search, if each bucket spans one key.
    fn look_up<T: Keyed<Key = K>>(&self, values: &[T], side: Side, output: &mut Output<u64>) {
        let is_right = side == Side::Right;
        for (slot, value) in output.iter_mut().zip(values) {
            let key = value.key();
            let is_after = (key > self.greatest) | (is_right & (key >= self.least));
            slot.write(self.starts[self.of(key) + usize::from(is_after)].into());
        }
    }

    /// The start of a window for each key, which holds its bucket, and the length of all windows.
    #[inline]
    fn narrow(&self, keys: &[K; GROUP], elements: usize) -> ([usize; GROUP], usize) {
        let (mut places, mut len) = ([0; GROUP], 0);
        for (place, &key) in places.iter_mut().zip(keys) {
            let ends = &self.starts[self.of(key)..][..2];
            (*place, len) = (ends[0] as usize, len.max((ends[1] - ends[0]) as usize));
        }
        (places.map(|place| place.min(elements - len)), len)
    }
}
