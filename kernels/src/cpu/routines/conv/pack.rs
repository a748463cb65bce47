//! Copies of a few columns of the right factor, laid out as tiles read them.

use std::mem::MaybeUninit;

use super::tile::{Offsets, width};
use crate::cpu::routines::number::Number;
use crate::cpu::routines::prefetch::LINE;
use crate::cpu::routines::simd::{Vector, transposed, with_features};

/// The most terms in a strip, which is meant to stay in the L1 cache.
pub(super) const TERMS: usize = 144;

/// Room for [`TERMS`] rows of any [`width`].
#[repr(C, align(64))]
pub(super) struct Strip([u8; TERMS * 4 * LINE]);

impl Strip {
    #[inline(always)]
    pub fn uninit() -> MaybeUninit<Self> {
        MaybeUninit::uninit()
    }
}

/// Copies `columns` columns, `step` apart, to rows of one [`width`]. Spare lanes get copies or zeros.
///
/// # Safety
/// The factor must hold those elements, `to` have room, and the CPU have the vectors.
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
pub(super) unsafe fn pack<V: Vector>(
    first: *const V::Element,
    terms: &[Offsets],
    step: isize,
    columns: usize,
    to: *mut V::Element,
) {
    // SAFETY: the caller's promise. Masks keep reads within the factor.
    unsafe {
        with_features::<V, _>(
            #[inline(always)]
            || {
                for column in (0..columns).step_by(V::LANES) {
                    let lanes = V::LANES.min(columns - column);
                    let at = |term: &Offsets, lane: usize| {
                        first.offset(term.other + (column + lane.min(lanes - 1)) as isize * step)
                    };
                    for (n, some) in terms.chunks(V::LANES).enumerate() {
                        let row = |i: usize| to.add((n * V::LANES + i) * width::<V>() + column);
                        if step == 1 {
                            for (i, term) in some.iter().enumerate() {
                                V::store(row(i), V::load_some(at(term, 0), V::mask(lanes)));
                            }
                        } else if are_adjacent(some) {
                            let mut square = [V::splat(V::Element::ZERO); 16];
                            for lane in 0..V::LANES {
                                square[lane] =
                                    V::load_some(at(&some[0], lane), V::mask(some.len()));
                            }
                            let square = transposed(square);
                            for i in 0..V::LANES {
                                if i < some.len() {
                                    V::store(row(i), square[i]);
                                }
                            }
                        } else {
                            for (i, term) in some.iter().enumerate() {
                                (0..V::LANES).for_each(|lane| *row(i).add(lane) = *at(term, lane));
                            }
                        }
                    }
                }
            },
        )
    }
}

#[inline(always)]
fn are_adjacent(terms: &[Offsets]) -> bool {
    let gaps = terms.iter().zip(terms[0].other..).map(|(term, expected)| term.other ^ expected);
    gaps.fold(0, |any, gap| any | gap) == 0
}

/// The next weights to pack, which tiles ask for at a line a term. No prefetcher of the CPU follows so
/// many short runs, and requests that come in bursts are dropped.
pub(super) struct Ahead {
    first: *const u8,
    /// The distance of each line from `first`, and then zeros for a tile that has none left.
    lines: Vec<i32>,
    done: usize,
}

impl Ahead {
    /// For `len` adjacent elements in each of some columns, unless those are adjacent too.
    pub fn new<T>(len: usize, step: isize, columns: usize) -> Self {
        let columns = if step.unsigned_abs() > len { columns as isize } else { 0 };
        let run = |column| {
            let start = column * step * size_of::<T>() as isize;
            (start..start + (len * size_of::<T>()) as isize).step_by(LINE).map(|at| at as i32)
        };
        let lines = (0..columns).flat_map(run).chain([0; TERMS]).collect();
        Self { first: std::ptr::null(), lines, done: 0 }
    }

    /// Starts again, at an address that need not be valid.
    pub fn aim<T>(&mut self, first: *const T) {
        (self.first, self.done) = (first.cast(), 0);
    }

    /// The address, and the distances of the next lines, which are at most [`TERMS`].
    #[inline(always)]
    pub fn take(&mut self, count: usize) -> (*const u8, &[i32]) {
        let start = self.done.min(self.lines.len() - TERMS);
        self.done = start + count;
        (self.first, &self.lines[start..][..count])
    }
}
