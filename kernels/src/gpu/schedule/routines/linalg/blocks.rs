//! The work on one block of the diagonal, in shared memory.

use super::Triangle;
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::Draft;
use crate::gpu::faults::{Flag, Flags};
use crate::gpu::schedule::routines::Job;
use crate::gpu::schedule::routines::element::Element;
use crate::gpu::schedule::routines::view::View;
use crate::gpu::shader::Memory;
use crate::lanes::{Lane, LaneOp, lane_of};

/// The most rows in a block, and the threads in a group. So many squared of the widest elements
/// fill the shared memory that every device has.
pub const BLOCK: usize = 32;

/// Overwrites the lower triangle of each matrix with its Cholesky factor. A thread has one row, and
/// small matrices share a group.
pub fn factorise(job: &mut Job, a: &View<3>, flags: Flags) {
    let (draft, lane, [count, len, _]) = (&Draft::new(BLOCK), job.lane, a.sizes());
    let (together, lines, a) = (BLOCK / len, Lines::new(draft, a), a.anywhere(draft));
    let groups = count.div_ceil(together);
    let [count, len, together] = [count, len, together].map(|n| draft.argument(lane, n));
    let own = draft.thread().to(lane);
    let (matrix, row) = (draft.group().to(lane) * together + own / len, own % len);
    let (exists, flags) = ((own / len).lt(together) & matrix.lt(count), flags.bind(draft, matrix));

    draft.only_if(Some(exists), || {
        repeat(draft, row + 1, |j| lines.write(own, j, a.read([matrix, row, j])));
    });
    repeat(draft, len, |j| {
        draft.barrier();
        draft.only_if(Some(exists & j.le(row)), || {
            // Each thread finds the pivot for itself, which saves a barrier.
            let top = own - row + j;
            let start = [lines.read(own, j).parts(), vec![lines.read(top, j).re]].concat();
            let sums = fold(draft, j, &start, |k, sums| {
                let ((&pivot, sum), above) = (sums.split_last().expect("two"), lines.read(top, k));
                let sum = Element::of(sum) - lines.read(own, k) * above.conj();
                [sum.parts(), vec![pivot - above.norm()]].concat()
            });
            let (&pivot, sum) = sums.split_last().expect("the pivot is last");
            let (root, zero) = (pivot.op(LaneOp::Sqrt, &[]), draft.float(pivot.lane(), 0.0));
            draft.only_if(Some(j.eq(row)), || {
                flags.raise(Flag::Failed, !zero.lt(pivot));
                a.write([matrix, j, j], Element::of(&[root]));
            });
            draft.only_if(Some(j.lt(row)), || {
                let element = Element::of(sum).map(|part| part / root);
                lines.write(own, j, element);
                a.write([matrix, row, j], element);
            });
        });
    });
    job.script.commands.push(draft.finish("cholesky", groups));
}

/// Overwrites right-hand sides with the solutions. A thread has one column.
pub fn substitute(job: &mut Job, triangle: &Triangle, x: &View<3>) {
    let (mut t, mut x) = (triangle.matrices.clone(), x.clone());
    if triangle.is_upper {
        (t, x) = (t.reversed(1).reversed(2), x.reversed(1));
    }
    let (draft, lane, [count, len, width]) = (&Draft::new(BLOCK), job.lane, x.sizes());
    let (lines, t, x) = (Lines::new(draft, &x), t.anywhere(draft), x.anywhere(draft));
    let groups = (count * width).div_ceil(BLOCK);
    let [count, len, width] = [count, len, width].map(|n| draft.argument(lane, n));
    let [is_unit, is_conjugate] =
        [triangle.has_unit_diagonal, triangle.is_conjugate].map(|flag| draft.flag(flag));
    let own = draft.thread().to(lane);
    let number = draft.group().to(lane) * BLOCK + own;
    let (matrix, column) = (number / width, number % width);

    draft.only_if(Some(matrix.lt(count)), || {
        repeat(draft, len, |i| {
            let factor = |k| t.read([matrix, i, k]).conj_if(is_conjugate);
            let sum = fold(draft, i, &x.load([matrix, i, column]), |k, sum| {
                (Element::of(sum) - factor(k) * lines.read(own, k)).parts()
            });
            let solved = draft.when(!is_unit, &sum, || (Element::of(&sum) / factor(i)).parts());
            lines.write(own, i, Element::of(&solved));
            x.store([matrix, i, column], &solved);
        });
    });
    job.script.commands.push(draft.finish("substitute", groups));
}

/// A line of elements for each thread, interleaved so that neighbours use different banks.
struct Lines<'a> {
    draft: &'a Draft,
    parts: Vec<Memory>,
}

impl<'a> Lines<'a> {
    fn new(draft: &'a Draft, like: &View<3>) -> Self {
        let part = |_| draft.shared(lane_of(like.dtype.real()), BLOCK * BLOCK);
        Self { draft, parts: (0..=usize::from(like.dtype.is_complex())).map(part).collect() }
    }

    fn slot(thread: Num<'a>, place: Num<'a>) -> Num<'a> {
        (place * BLOCK + thread).to(Lane::I32)
    }

    fn read(&self, thread: Num<'a>, place: Num<'a>) -> Element<'a> {
        let load = |&part: &Memory| self.draft.load(part, Self::slot(thread, place));
        Element::of(&self.parts.iter().map(load).collect::<Nums>())
    }

    fn write(&self, thread: Num<'a>, place: Num<'a>, element: Element<'a>) {
        for (&part, value) in self.parts.iter().zip(element.parts()) {
            self.draft.store(part, Self::slot(thread, place), value);
        }
    }
}

/// Folds over `0..end`.
fn fold<'a>(
    draft: &'a Draft,
    end: Num<'a>,
    init: &[Num<'a>],
    body: impl FnOnce(Num<'a>, &[Num<'a>]) -> Nums<'a>,
) -> Nums<'a> {
    draft.fold([draft.int(end.lane(), 0), end, draft.int(end.lane(), 1)], init, body)
}

fn repeat<'a>(draft: &'a Draft, end: Num<'a>, body: impl FnOnce(Num<'a>)) {
    fold(draft, end, &[], |counter, _| {
        body(counter);
        Nums::new()
    });
}
