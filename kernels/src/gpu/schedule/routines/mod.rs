//! The routines other than matrix products.
//!
//! A faulty index is reported by a check elsewhere in the program. Here it is clamped, so that no
//! thread leaves its array.

mod affine;
mod element;
mod entries;
mod fourier;
mod key;
mod linalg;
mod moves;
mod recurrence;
mod scatter;
mod sort;
mod view;

use jounce_ir::{DType, Op, Origin};

use super::{Operand, THREADS};
use crate::gpu::builder::{self, Builder, Num, Nums};
use crate::gpu::draft::{Draft, index_lane};
use crate::gpu::script::Script;
use crate::lanes::Lane;
use crate::layout::Layout;
use view::View;

/// Schedules a routine whose result is not empty, or one of linear algebra.
pub fn schedule(
    script: &mut Script,
    op: &Op,
    operands: &[Operand],
    result: usize,
    origin: Option<Origin>,
) {
    let reach = |(array, dtype, layout): &Operand| {
        layout.elements().max(script.arrays[*array] / dtype.real().size())
    };
    let gives_positions = matches!(op, Op::Argsort { .. } | Op::Search(_));
    let cell = if gives_positions { DType::I64 } else { operands[0].1.real() };
    let extent = operands.iter().map(reach).fold(script.arrays[result] / cell.size(), usize::max);
    // Rounding rows up to whole tiles can double their length.
    let growth = if matches!(op, Op::Fourier(..)) { fourier::GROWTH } else { 2 };
    let job = &mut Job { lane: index_lane(extent.saturating_mul(growth)), script, result };
    match (op, operands) {
        (&Op::Gather { batch }, [x, indices]) => moves::gather(job, batch, x, indices),
        (&Op::Slice { axis, ref len, step } | &Op::Pad { axis, ref len, step }, [x, start]) => {
            let len = len.fixed().expect("shapes are concrete");
            let window = moves::Window { axis, len, step, pads: matches!(op, Op::Pad { .. }) };
            window.schedule(job, x, start);
        }
        (&Op::Scatter { batch, mode }, [x, indices, updates]) => {
            scatter::schedule(job, batch, mode, [x, indices, updates]);
        }
        (&Op::Recurrence { axis, reverse }, [a, b]) => {
            recurrence::schedule(job, axis, reverse, [a, b]);
        }
        (Op::Sort, [x]) => sort::sort(job, x),
        (&Op::Argsort { ref len, reverse }, [x]) => {
            sort::argsort(job, x, len.fixed().expect("shapes are concrete"), reverse);
        }
        (&Op::Search(side), [sorted, values]) => sort::search(job, side, sorted, values),
        (&Op::Linalg(op), _) => linalg::schedule(job, op, operands, origin),
        (Op::Fourier(op, axis), [x]) => fourier::schedule(job, op, *axis, x),
        (Op::Entries(op), _) => entries::schedule(job, op, operands),
        _ => unreachable!("there is no routine for {}", op.name()),
    }
}

/// Makes a script that has flags begin by clearing them.
pub fn clear_flags(script: &mut Script) {
    if let Some(result) = script.faults.as_ref().map(|faults| faults.array) {
        Job { lane: index_lane(script.arrays[result]), script, result }.clear(DType::U32);
        script.commands.rotate_right(1);
    }
}

/// A routine that is being scheduled.
struct Job<'a, 'b> {
    script: &'a mut Script<'b>,
    /// The integers that number its elements.
    lane: Lane,
    result: usize,
}

impl Job<'_, '_> {
    /// An operand whose axes are merged into `N`, with a cut before each of the `N - 1` given.
    fn view<const N: usize>(&self, operand: &Operand, cuts: &[usize]) -> View<N> {
        View::new(operand, cuts, self.lane)
    }

    fn contiguous<const N: usize>(&self, array: usize, dtype: DType, sizes: [usize; N]) -> View<N> {
        self.view(&(array, dtype, Layout::contiguous(&sizes)), &Vec::from_iter(1..N))
    }

    fn output<const N: usize>(&self, dtype: DType, sizes: [usize; N]) -> View<N> {
        self.contiguous(self.result, dtype, sizes)
    }

    fn temporary<const N: usize>(&mut self, dtype: DType, sizes: [usize; N]) -> View<N> {
        let bytes = sizes.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
        let array = self.script.temporary(bytes);
        self.contiguous(array, dtype, sizes)
    }

    /// Dispatches a thread for each index of an array of these sizes.
    fn each<const N: usize>(
        &mut self,
        name: &'static str,
        sizes: [usize; N],
        body: impl for<'a> FnOnce(&'a Draft, [Num<'a>; N]),
    ) {
        let count = sizes.iter().product();
        self.numbered(name, count, |draft, at| body(draft, unravel_within(draft, at, sizes)));
    }

    /// Like [`Self::each`], with a shader that serves all sizes.
    fn each_at_any_size<const N: usize>(
        &mut self,
        name: &'static str,
        sizes: [usize; N],
        body: impl for<'a> FnOnce(&'a Draft, [Num<'a>; N]),
    ) {
        self.numbered(name, sizes.iter().product(), |draft, number| {
            body(draft, unravel(number, sizes.map(|size| draft.argument(number.lane(), size))));
        });
    }

    /// Dispatches a thread for each number below `count`.
    fn numbered(
        &mut self,
        name: &'static str,
        count: usize,
        body: impl for<'a> FnOnce(&'a Draft, Num<'a>),
    ) {
        if count == 0 {
            return;
        }
        let draft = Draft::new(THREADS);
        let number = draft.group().to(self.lane) * THREADS + draft.thread().to(self.lane);
        let exists = number.lt(draft.argument(self.lane, count));
        draft.only_if(Some(exists), || body(&draft, number));
        self.script.commands.push(draft.finish(name, count.div_ceil(THREADS)));
    }

    /// Fills an array of floats from the same indices of another. Either may be complex.
    fn copy(&mut self, from: &View<3>, to: &View<3>) {
        self.copy_or_conjugate(from, to, false);
    }

    fn copy_or_conjugate(&mut self, from: &View<3>, to: &View<3>, conjugates: bool) {
        self.each_at_any_size("copy", to.sizes(), |draft, at| {
            let element = from.anywhere(draft).read(at).conj_if(draft.flag(conjugates));
            to.anywhere(draft).write(at, element);
        });
    }

    /// Fills the result with zeros.
    fn clear(&mut self, dtype: DType) {
        let result = self.output(dtype, [self.script.arrays[self.result] / dtype.size()]);
        self.each("clear", result.sizes(), |draft, at| {
            let result = result.cells(draft);
            result.store(at, &result.zero());
        });
    }
}

/// The index with a row-major number. The first size does not bound it.
fn unravel<'a, const N: usize>(
    mut number: Num<'a>,
    sizes: [impl builder::Operand<'a> + Copy; N],
) -> [Num<'a>; N] {
    let mut index = [number; N];
    for axis in (1..N).rev() {
        (index[axis], number) = (number % sizes[axis], number / sizes[axis]);
    }
    index[0] = number;
    index
}

/// Like [`unravel`], but the first size that is not 1 is the one that does not bound it. So a
/// shader for one batch serves every length.
fn unravel_within<'a, const N: usize>(
    b: &'a Builder,
    number: Num<'a>,
    sizes: [usize; N],
) -> [Num<'a>; N] {
    let first = sizes.iter().position(|&size| size != 1).unwrap_or(N - 1);
    let mut index = [b.int(number.lane(), 0); N];
    index[first] = number;
    for axis in (first + 1..N).rev() {
        (index[axis], index[first]) = (index[first] % sizes[axis], index[first] / sizes[axis]);
    }
    index
}

/// The entry that an `i64` index picks along an axis, which is not empty.
fn entry<'a>(draft: &'a Draft, index: Num<'a>, size: usize, lane: Lane) -> Num<'a> {
    let (index, size) = (index.to(lane), draft.argument(lane, size));
    index.lt(0).select(index + size, index).max(0).min(size - 1)
}

/// The first place in `start..end` that does not `precede`, or `end`, by bisection. The range has
/// fewer than `2^bits` places, and `end` is positive.
fn bisect<'a>(
    b: &'a Builder,
    [start, end]: [Num<'a>; 2],
    bits: Num<'a>,
    precedes: impl FnOnce(Num<'a>) -> Num<'a>,
) -> Num<'a> {
    let [zero, one] = [0, 1].map(|n| b.int(bits.lane(), n));
    b.fold([zero, bits, one], &[start], |round, found| {
        let next = found[0] + (one << (bits - 1 - round));
        vec![(next.le(end) & precedes(next.min(end) - 1)).select(next, found[0])]
    })[0]
}

/// Like [`bisect`], over `0..len`.
fn bisect_row<'a>(
    draft: &'a Draft,
    lane: Lane,
    len: usize,
    precedes: impl FnOnce(Num<'a>) -> Num<'a>,
) -> Num<'a> {
    let [end, bits] = [len, len.ilog2() as usize + 1].map(|n| draft.argument(lane, n));
    bisect(draft, [draft.int(lane, 0), end], bits, precedes)
}

/// `then` where a mask is set, else `otherwise`.
fn select<'a>(mask: Num<'a>, then: &[Num<'a>], otherwise: &[Num<'a>]) -> Nums<'a> {
    then.iter().zip(otherwise).map(|(&then, &otherwise)| mask.select(then, otherwise)).collect()
}
