//! Sorts and searches.
//!
//! What is sorted are items: a key followed by its position in the row. No two are equal, so any
//! method is stable. A bitonic network sorts tiles in shared memory, and each later pass merges
//! pairs of runs: an item's new place is its old one plus its rank in the other run.

use jounce_ir::{DType, Side};

use super::view::{View, integers};
use super::{Job, bisect, bisect_row, key, unravel_within};
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::Draft;
use crate::gpu::schedule::{Operand, THREADS};
use crate::gpu::shader::Memory;
use crate::lanes::Lane;

/// The most items that a group sorts.
const LARGEST_TILE: usize = 2048;

pub fn sort(job: &mut Job, x: &Operand) {
    let x = rows(job, x);
    let result = job.output(x.dtype, x.sizes());
    Sorter::of(&x, x.sizes()[1]).schedule(
        job,
        |draft, index| key::of(draft, x.dtype, &x.bits(draft).load(index)),
        // A key has lost the sign of a zero and the payload of a NaN.
        |draft, index, item| {
            let element = x.cells(draft).load([index[0], item[item.len() - 1]]);
            result.cells(draft).store(index, &element);
        },
    );
}

pub fn argsort(job: &mut Job, x: &Operand, len: usize, reverse: bool) {
    let x = rows(job, x);
    let result = job.output(DType::I64, [x.sizes()[0], len]);
    Sorter::of(&x, len).schedule(
        job,
        |draft, index| {
            let key = key::of(draft, x.dtype, &x.bits(draft).load(index));
            key.into_iter().map(|word| if reverse { !word } else { word }).collect()
        },
        |draft, index, item| {
            result.numbers(draft).store(index, &[item[item.len() - 1].to(Lane::I64)]);
        },
    );
}

pub fn search(job: &mut Job, side: Side, sorted: &Operand, values: &Operand) {
    let (sorted, values) = (rows(job, sorted), rows(job, values));
    if sorted.is_empty() {
        return job.clear(DType::I64);
    }
    let result = job.output(DType::I64, values.sizes());
    job.each("search", values.sizes(), |draft, index @ [row, _]| {
        let key = |x: &View<2>, index| key::of(draft, x.dtype, &x.bits(draft).load(index));
        let value = key(&values, index);
        let place = bisect_row(draft, row.lane(), sorted.sizes()[1], |place| {
            let element = key(&sorted, [row, place]);
            match side {
                Side::Left => key::precedes(&element, &value),
                Side::Right => !key::precedes(&value, &element),
            }
        });
        result.numbers(draft).store(index, &[place.to(Lane::I64)]);
    });
}

fn rows(job: &Job, x: &Operand) -> View<2> {
    job.view(x, &[x.2.sizes.len() - 1])
}

/// Emits the code that loads the key at a row and position.
type Source<'s> = &'s dyn for<'a> Fn(&'a Draft, [Num<'a>; 2]) -> Nums<'a>;

/// Emits the code that stores the item which belongs at a row and place.
type Sink<'s> = &'s dyn for<'a> Fn(&'a Draft, [Num<'a>; 2], &[Num<'a>]);

/// A stable sort of rows that are not empty.
pub struct Sorter {
    pub rows: usize,
    pub len: usize,
    /// How many of each row's first items are wanted.
    pub kept: usize,
    /// The type of each word in a key.
    pub key: Vec<Lane>,
}

impl Sorter {
    fn of(x: &View<2>, kept: usize) -> Self {
        let [rows, len] = x.sizes();
        Self { rows, len, kept, key: key::lanes(x.dtype) }
    }

    /// `source` loads the key at a row and position. `sink` stores the item that belongs at a row
    /// and place.
    pub fn schedule(
        &self,
        job: &mut Job,
        source: impl for<'a> Fn(&'a Draft, [Num<'a>; 2]) -> Nums<'a>,
        sink: impl for<'a> Fn(&'a Draft, [Num<'a>; 2], &[Num<'a>]),
    ) {
        let lanes = [&self.key[..], &[job.lane]].concat();
        let item_bytes: usize = lanes.iter().map(|&lane| integers(lane).size()).sum();
        let room = (job.script.limits.shared_bytes / item_bytes).min(LARGEST_TILE);
        let all_bits = self.len.next_power_of_two().ilog2();
        let tile_bits = all_bits.min(room.ilog2());
        // One array per word of the items, which are in sorted runs.
        let mut runs: Vec<View<2>> = Vec::new();
        for bits in tile_bits..=all_bits {
            let words = if bits < all_bits { &lanes[..] } else { &[] };
            let array = |&lane: &Lane| job.temporary(integers(lane), [self.rows, self.len]);
            let next: Vec<_> = words.iter().map(array).collect();
            let store: Sink = &|draft, index, item| {
                if bits == all_bits {
                    let is_kept = (self.kept < self.len)
                        .then(|| index[1].lt(draft.argument(index[1].lane(), self.kept)));
                    draft.only_if(is_kept, || sink(draft, index, item));
                }
                for (array, &word) in next.iter().zip(item) {
                    array.numbers(draft).store(index, &[word]);
                }
            };
            if bits == tile_bits {
                self.sort_tiles(job, bits, &source, store);
            } else {
                self.merge(job, bits - 1, &runs, store);
            }
            runs = next;
        }
    }

    /// Sorts runs of `2^bits` items. Short rows share a group.
    fn sort_tiles(&self, job: &mut Job, bits: u32, source: Source, sink: Sink) {
        let (draft, lane) = (&Draft::new(THREADS), job.lane);
        let tile = Tile::new(draft, (1 << bits).max(2 * THREADS), &self.key, lane);
        let padded = self.len.next_multiple_of(1 << bits);
        let [rows, len] = [self.rows, self.len].map(|size| draft.argument(lane, size));
        let locate = |slot| {
            let number = draft.group().to(lane) * tile.len + Num::to(slot, lane);
            let index @ [row, place] = unravel_within(draft, number, [self.rows, padded]);
            (index, row.lt(rows) & place.lt(len))
        };
        tile.share(tile.len, |slot| {
            let (index, exists) = locate(slot);
            let last: Nums = self.key.iter().map(|&lane| key::greatest(draft, lane)).collect();
            let key = draft.when(exists, &last, || source(draft, index));
            tile.store(slot, &[&key[..], &[index[1]]].concat());
        });
        draft.barrier();
        tile.sort(bits);
        tile.share(tile.len, |slot| {
            let (index, exists) = locate(slot);
            draft.only_if(Some(exists), || sink(draft, index, &tile.load(slot)));
        });
        job.script.commands.push(draft.finish("sort", (self.rows * padded).div_ceil(tile.len)));
    }

    /// Merges pairs of runs of `2^bits` items, as far as they can reach the kept places.
    fn merge(&self, job: &mut Job, bits: u32, runs: &[View<2>], sink: Sink) {
        job.each("merge", [self.rows, self.len], |draft, [row, place]| {
            let runs: Vec<_> = runs.iter().map(|words| words.numbers(draft)).collect();
            let load = |place| runs.iter().map(|words| words.get([row, place])).collect::<Nums>();
            let live = self.kept.min(1 << bits);
            let [width, live, rounds, len] = [1 << bits, live, live.ilog2() as usize + 1, self.len]
                .map(|value| draft.argument(place.lane(), value));
            let rank = place & (width - 1);
            draft.only_if(Some(rank.lt(live)), || {
                let (item, own) = (load(place), place - rank);
                let other = own ^ width;
                let range = [other, other + live].map(|end| end.min(len));
                let found = bisect(draft, range, rounds, |at| key::precedes(&load(at), &item));
                sink(draft, [row, (own & other) + rank + (found - range[0])], &item);
            });
        });
    }
}

/// Items in shared memory.
struct Tile<'a> {
    draft: &'a Draft,
    len: usize,
    words: Vec<Memory>,
}

impl<'a> Tile<'a> {
    fn new(draft: &'a Draft, len: usize, key: &[Lane], position: Lane) -> Self {
        let words = key.iter().chain([&position]).map(|&lane| draft.shared(lane, len)).collect();
        Self { draft, len, words }
    }

    fn load(&self, slot: Num<'a>) -> Nums<'a> {
        self.words.iter().map(|&words| self.draft.load(words, slot)).collect()
    }

    fn store(&self, slot: Num<'a>, item: &[Num<'a>]) {
        self.words.iter().zip(item).for_each(|(&words, &word)| self.draft.store(words, slot, word));
    }

    fn int(&self, value: usize) -> Num<'a> {
        self.draft.int(Lane::I32, value as i64)
    }

    fn repeat(&self, range: [Num<'a>; 3], body: impl FnOnce(Num<'a>)) {
        self.draft.fold(range, &[], |counter, _| {
            body(counter);
            Nums::new()
        });
    }

    /// Divides `0..count` among the threads.
    fn share(&self, count: usize, body: impl FnOnce(Num<'a>)) {
        self.repeat([self.draft.thread(), self.int(count), self.int(THREADS)], body);
    }

    /// Sorts each run of `2^bits` items. The first step of a merge pairs them as in a mirror, so
    /// every exchange goes the same way.
    fn sort(&self, bits: u32) {
        let (zero, one) = (self.int(0), self.int(1));
        self.repeat([zero, self.int(bits as usize), one], |level| {
            self.repeat([zero, level + 1, one], |step| {
                let distance = one << (level - step);
                let flipped = step.eq(0).select(distance * 2 - 1, distance);
                self.share(self.len / 2, |pair| {
                    let low = pair * 2 - (pair & (distance - 1));
                    self.exchange(low, low ^ flipped);
                });
                self.draft.barrier();
            });
        });
    }

    fn exchange(&self, low: Num<'a>, high: Num<'a>) {
        let (first, second) = (self.load(low), self.load(high));
        self.draft.only_if(Some(key::precedes(&second, &first)), || {
            self.store(low, &second);
            self.store(high, &first);
        });
    }
}
