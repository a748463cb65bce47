//! Scatters without atomics: a thread finds the updates to one element, and applies them in order.

use jounce_ir::ScatterMode;

use super::element::add;
use super::sort::Sorter;
use super::view::{Bound, View, integers};
use super::{Job, bisect, bisect_row, entry};
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::Draft;
use crate::gpu::schedule::Operand;

/// Every thread reads up to this many indices, which costs less than sorting them.
const FEW_INDICES: usize = 32;

pub fn schedule(job: &mut Job, batch: usize, mode: ScatterMode, operands: [&Operand; 3]) {
    let [x, indices, updates] = operands;
    let in_place = x.0 == job.result;
    let updates: View<3> = job.view(updates, &[batch, indices.2.sizes.len()]);
    let (x, indices) = (job.view::<3>(x, &[batch, batch + 1]), job.view::<2>(indices, &[batch]));
    if in_place {
        return patch(job, mode, &x, &indices, &updates);
    }
    let (size, count, lane) = (x.sizes()[1], indices.sizes()[1], job.lane);
    let segments = (count > FEW_INDICES).then(|| Segments::new(job, &indices, size));
    let result = job.output(x.dtype, x.sizes());
    job.each("scatter", x.sizes(), |draft, index @ [batch, at, column]| {
        let old = bind(draft, mode, &x).load(index);
        let apply = |i, old: &[_]| apply(draft, mode, &updates, [batch, i, column], old);
        let [zero, one] = [0, 1].map(|n| draft.int(lane, n));
        let new = match &segments {
            None if count == 0 => old,
            None => draft.fold([zero, draft.argument(lane, count), one], &old, |i, old| {
                let is_mine =
                    entry(draft, indices.numbers(draft).get([batch, i]), size, lane).eq(at);
                draft.when(is_mine, old, || apply(i, old))
            }),
            Some(Segments { order, starts }) => {
                let starts = starts.numbers(draft);
                let [start, end] = [at, at + 1].map(|at| starts.get([batch, at]));
                let start = if mode == ScatterMode::Add { start } else { start.max(end - 1) };
                draft.fold([start, end, one], &old, |place, old| {
                    apply(order.numbers(draft).get([batch, place]), old)
                })
            }
        };
        bind(draft, mode, &result).store(index, &new);
    });
}

/// Works in place, with a thread for each element of the updates. Of those that go to one place,
/// the first applies them all.
fn patch(job: &mut Job, mode: ScatterMode, table: &View<3>, indices: &View<2>, updates: &View<3>) {
    let (size, count, lane) = (table.sizes()[1], indices.sizes()[1], job.lane);
    let sorted = (count > FEW_INDICES).then(|| sort(job, indices, size));
    job.each("patch", updates.sizes(), |draft, [batch, place, column]| {
        let [zero, one] = [0, 1].map(|n| draft.int(lane, n));
        let entry_at = |place| match &sorted {
            Some([entries, _]) => entries.numbers(draft).get([batch, place]),
            None => entry(draft, indices.numbers(draft).get([batch, place]), size, lane),
        };
        let (at, count) = (entry_at(place), draft.argument(lane, count));
        let (is_first, end) = if sorted.is_some() {
            let is_first = place.eq(0) | !entry_at((place - 1).max(0)).eq(at);
            let is_mine = |place| entry_at(place).le(at);
            let bits = draft.argument(lane, indices.sizes()[1].ilog2() as usize + 1);
            let end = draft
                .when(is_first, &[place], || vec![bisect(draft, [place, count], bits, is_mine)]);
            (is_first, end[0])
        } else {
            let earlier = draft.fold([zero, place, one], &[zero], |i, found| {
                vec![entry_at(i).eq(at).select(one, found[0])]
            });
            (earlier[0].eq(0), count)
        };
        draft.only_if(Some(is_first), || {
            let (table, index) = (bind(draft, mode, table), [batch, at, column]);
            let new = draft.fold([place, end, one], &table.load(index), |place, old| {
                let apply = |i| apply(draft, mode, updates, [batch, i, column], old);
                match &sorted {
                    Some([_, order]) => apply(order.numbers(draft).get([batch, place])),
                    None => draft.when(entry_at(place).eq(at), old, || apply(place)),
                }
            });
            table.store(index, &new);
        });
    });
}

fn bind<'a>(draft: &'a Draft, mode: ScatterMode, view: &View<3>) -> Bound<'a, 3> {
    if mode == ScatterMode::Add { view.numbers(draft) } else { view.cells(draft) }
}

/// An element after one update.
fn apply<'a>(
    draft: &'a Draft,
    mode: ScatterMode,
    updates: &View<3>,
    index: [Num<'a>; 3],
    old: &[Num<'a>],
) -> Nums<'a> {
    let update = bind(draft, mode, updates).load(index);
    if mode == ScatterMode::Add { add(old, &update) } else { update }
}

/// The entries that each batch's updates go to, and the updates' numbers, stably sorted by entry.
fn sort(job: &mut Job, indices: &View<2>, size: usize) -> [View<2>; 2] {
    let ([batches, count], lane) = (indices.sizes(), job.lane);
    let [entries, order] = [(); 2].map(|()| job.temporary(integers(lane), [batches, count]));
    Sorter { rows: batches, len: count, kept: count, key: vec![lane] }.schedule(
        job,
        |draft, index| vec![entry(draft, indices.numbers(draft).get(index), size, lane)],
        |draft, index, item| {
            entries.numbers(draft).store(index, &item[..1]);
            order.numbers(draft).store(index, &item[1..]);
        },
    );
    [entries, order]
}

/// The updates of each batch, grouped by the entry that they go to.
struct Segments {
    /// The number of each update, in the order of a stable sort by entry.
    order: View<2>,
    /// Where each entry's updates start in `order`, and where the last one's end.
    starts: View<2>,
}

impl Segments {
    fn new(job: &mut Job, indices: &View<2>, size: usize) -> Self {
        let ([batches, count], lane) = (indices.sizes(), job.lane);
        let [entries, order] = sort(job, indices, size);
        let starts = job.temporary(integers(lane), [batches, size + 1]);
        job.each("segments", starts.sizes(), |draft, [batch, at]| {
            let precedes = |place| entries.numbers(draft).get([batch, place]).lt(at);
            starts.numbers(draft).store([batch, at], &[bisect_row(draft, lane, count, precedes)]);
        });
        Self { order, starts }
    }
}
