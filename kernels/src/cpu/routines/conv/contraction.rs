//! Products whose rows and terms each run over several axes.

use std::cmp::Reverse;
use std::ops::Range;

use jounce_ir::Result;

use super::Arrays;
use super::pack::{Ahead, Strip, TERMS, pack};
use super::tile::{Block, HEIGHT, Offsets, width};
use crate::Buffer;
use crate::cpu::pool;
use crate::cpu::routines::number::Number;
use crate::cpu::routines::simd::Vector;
use crate::cpu::routines::split;
use crate::layout::Layout;

/// The rows that pass over a packed strip. Their sums and patches stay in the L2 cache.
const ROWS: usize = 96 * HEIGHT;
/// The most elements of a result that each thread may have its own copy of.
const MOST_PARTIAL_SUMS: usize = 1 << 17;

/// `result[row, column] = Σ left[row, term] * right[term, column]`, for each group.
#[derive(Clone, Debug)]
pub(super) struct Contraction {
    /// The first element of the left factor, of the right one and of the result.
    pub start: [isize; 3],
    pub rows: Vec<Axis>,
    pub terms: Vec<Axis>,
    pub columns: usize,
    /// The distance between the right factor's columns. Those of the result are adjacent.
    pub step: isize,
    pub groups: usize,
    /// The distance between groups, like `start`.
    pub next: [isize; 3],
    /// Whether each column has a left factor of its own, one element after the last one's.
    pub is_depthwise: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub len: usize,
    /// The stride in the left factor.
    pub left: isize,
    /// The stride in the result for an axis of rows, and in the right factor for one of terms.
    pub other: isize,
}

impl Axis {
    pub fn of(other: &Layout, axis: usize, left: isize) -> Self {
        Self { len: other.sizes[axis], left, other: other.strides[axis] }
    }
}

impl Contraction {
    /// The same sums, with terms that follow the right factor through memory, and with groups of one
    /// channel as the columns.
    pub fn arranged(mut self) -> Self {
        self.rows.retain(|axis| axis.len != 1);
        self.terms.retain(|axis| axis.len != 1);
        self.terms.sort_by_key(|axis| Reverse(axis.other.abs()));
        if let (1, [1, step, 1]) = (self.columns, self.next) {
            return Self { columns: self.groups, step, groups: 1, is_depthwise: true, ..self };
        }
        self
    }

    /// # Safety
    /// The arrays must hold every element that the axes reach, and the CPU have the vectors.
    pub unsafe fn run<V: Vector>(&self, arrays: Arrays<V::Element>) -> Result<()> {
        let (rows, terms) = (count(&self.rows), count(&self.terms));
        let strips = self.groups * self.columns.div_ceil(width::<V>());
        let vectors = self.groups * self.columns.div_ceil(V::LANES);
        let parts = split::parts(usize::MAX, (rows * vectors).saturating_mul(terms + 2) / 2);
        let (arrays, len) = (arrays.offset(self.start), rows * self.groups * self.columns);
        if parts > 1 && terms > 8 * rows && len <= MOST_PARTIAL_SUMS && self.fills(len) {
            // SAFETY: the caller's promise.
            return unsafe { self.run_by_terms::<V>(arrays, parts, len) };
        }
        let is_wide = !self.is_depthwise && rows < self.columns;
        let grid = Grid::new(parts, rows, strips, is_wide);
        pool::run(grid.parts(), &|part| {
            let (rows, strips) = grid.share(part);
            // SAFETY: the caller's promise, and parts write different elements.
            unsafe { self.run_part::<V>(&arrays, rows, 0..terms, strips) }
        });
        Ok(())
    }

    /// Whether the `len` elements of the result have no gaps.
    fn fills(&self, len: usize) -> bool {
        let last: isize = self.rows.iter().map(|axis| (axis.len as isize - 1) * axis.other).sum();
        last as usize + self.groups * self.columns == len
    }

    /// Gives each thread some terms, and adds up their results in order.
    ///
    /// # Safety
    /// As for [`Self::run`], and the result must be `len` elements with no gaps.
    unsafe fn run_by_terms<V: Vector>(
        &self,
        arrays: Arrays<V::Element>,
        parts: usize,
        len: usize,
    ) -> Result<()> {
        let pitch = len.next_multiple_of(V::LANES * 2);
        let spare = Buffer::uninit((parts - 1) * pitch * size_of::<V::Element>())?;
        let spares = Arrays { result: spare.as_ptr().cast(), ..arrays };
        let of = |part: usize| match part {
            0 => arrays.offset([0; 3]),
            _ => spares.offset([0, 0, ((part - 1) * pitch) as isize]),
        };
        let strips = self.groups * self.columns.div_ceil(width::<V>());
        pool::run(parts, &|part| {
            let terms = split::share(count(&self.terms), parts, part);
            // SAFETY: the caller's promise, and each part has a result of its own.
            unsafe { self.run_part::<V>(&of(part), 0..count(&self.rows), terms, 0..strips) }
        });
        for from in (1..parts).map(|part| of(part).result) {
            for i in 0..len {
                // SAFETY: each part has written `len` elements.
                unsafe { *arrays.result.add(i) = (*arrays.result.add(i)).plus(*from.add(i)) };
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::run`]. The ranges must be within the contraction, and no other thread may
    /// write their part of the result.
    unsafe fn run_part<V: Vector>(
        &self,
        arrays: &Arrays<V::Element>,
        rows: Range<usize>,
        terms: Range<usize>,
        strips: Range<usize>,
    ) {
        let (mut row_offsets, mut term_offsets) = (Vec::new(), Vec::new());
        let mut room = Strip::uninit();
        let (packed, per_group) = (room.as_mut_ptr().cast(), self.columns.div_ceil(width::<V>()));
        // A depthwise sum is over at once, so its rows must still be in the L1 cache for the next strip.
        let height = if self.is_depthwise { ROWS / 4 } else { ROWS };
        let run = if self.terms.last().is_some_and(|axis| axis.other == 1) { TERMS } else { 0 };
        let mut ahead = Ahead::new::<V::Element>(run, self.step, self.columns.min(width::<V>()));
        for rows in even_runs(rows, height, HEIGHT) {
            offsets(&self.rows, rows, &mut row_offsets);
            for strip in strips.clone() {
                let (group, first) = (strip / per_group, strip % per_group * width::<V>());
                let columns = width::<V>().min(self.columns - first);
                let across = [isize::from(self.is_depthwise), self.step, 1];
                let Arrays { left, right, result } = arrays
                    .offset(self.next.map(|next| next * group as isize))
                    .offset(across.map(|step| step * first as isize));
                for some in even_runs(terms.clone(), TERMS, V::LANES) {
                    let (add, is_last) = (some.start > terms.start, some.end == terms.end);
                    let next =
                        if is_last { columns as isize * self.step } else { some.end as isize };
                    ahead.aim(right.wrapping_offset(next));
                    offsets(&self.terms, some, &mut term_offsets);
                    let (rows, terms) = (&row_offsets[..], &term_offsets[..]);
                    let block = Block { left, rows, terms, packed, result, columns, add };
                    // SAFETY: the caller's promise, and a strip has room for `TERMS` terms.
                    unsafe {
                        pack::<V>(right, terms, self.step, columns, packed);
                        block.run::<V>(self.is_depthwise, &mut ahead);
                    }
                }
            }
        }
    }
}

/// A split of rows and strips among threads.
pub(super) struct Grid {
    /// How many there are of each, and into how many shares they are cut.
    rows: [usize; 2],
    strips: [usize; 2],
}

impl Grid {
    /// A wide product is cut between strips, so that each weight is read by one thread.
    pub fn new(parts: usize, rows: usize, strips: usize, is_wide: bool) -> Self {
        let most = if is_wide { strips } else { strips.min(parts.div_ceil(rows)) };
        let across = (1..=most.min(parts)).rfind(|&n| parts.is_multiple_of(n)).unwrap_or(1);
        Self { rows: [rows, (parts / across).min(rows)], strips: [strips, across] }
    }

    pub fn parts(&self) -> usize {
        self.rows[1] * self.strips[1]
    }

    pub fn share(&self, part: usize) -> (Range<usize>, Range<usize>) {
        let ([rows, down], [strips, across]) = (self.rows, self.strips);
        (split::share(rows, down, part / across), split::share(strips, across, part % across))
    }
}

/// Cuts a range into at least one run. All but the last have one length, a multiple of `unit` that
/// is at most `most`.
pub(super) fn even_runs(
    all: Range<usize>,
    most: usize,
    unit: usize,
) -> impl Iterator<Item = Range<usize>> {
    let len = all.len().max(1);
    let step = len.div_ceil(len.div_ceil(most)).next_multiple_of(unit);
    (all.start..all.start + len).step_by(step).map(move |start| start..all.end.min(start + step))
}

fn count(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.len).product()
}

/// Lists where some of the indices over these axes lie, counted in row-major order.
pub(super) fn offsets(axes: &[Axis], mut range: Range<usize>, list: &mut Vec<Offsets>) {
    list.clear();
    let (last, outer) = axes.split_last().unwrap_or((&Axis { len: 1, left: 0, other: 0 }, &[]));
    while !range.is_empty() {
        let (mut rest, first) = (range.start / last.len, range.start % last.len);
        let (mut left, mut other) = (0, 0);
        for axis in outer.iter().rev() {
            let index = (rest % axis.len) as isize;
            (left, other) = (left + index * axis.left, other + index * axis.other);
            rest /= axis.len;
        }
        let len = range.len().min(last.len - first);
        let at = |i: isize| Offsets { left: left + i * last.left, other: other + i * last.other };
        list.extend((first as isize..(first + len) as isize).map(at));
        range.start += len;
    }
}
