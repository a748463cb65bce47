//! Products whose threads read the factors straight from device memory.
//!
//! Some threads take turns along the terms of each sum, and then combine what they have.

use jounce_ir::Reduction;

use super::factors::{LINES, Product, Reader, TERMS};
use super::target::Target;
use super::{divide, divide_among, repeat};
use crate::gpu::backend::Limits;
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::Draft;
use crate::gpu::schedule::THREADS;
use crate::gpu::schedule::across::{Exchange, Total};
use crate::gpu::script::{Command, Script};
use crate::lanes::lane_of;

/// Up to this length of any axis, a tile would use what it loads too seldom to pay.
const THIN: usize = 4;
/// Up to so many multiplications, a product takes little longer than its first load.
const TINY: usize = 1 << 18;
/// The consecutive elements that make a read of device memory worth its cost.
const SECTOR: usize = 8;
/// The most cells of one factor that a thread has in flight.
const IN_FLIGHT: usize = 16;
/// Up to so many terms for each thread take less time than a second dispatch would.
const QUICK_TERMS: usize = 64;
/// The most terms for each thread, which bounds both rounding errors and the length of a loop.
const MAX_TERMS: usize = 4096;

/// Whether this schedule is the one for a product.
pub fn suits(product: &Product) -> bool {
    let [rows, columns] = product.sides();
    rows.min(columns).min(product.terms()) <= THIN || product.work() <= TINY
}

/// How the terms of each sum are shared out.
pub struct Direct {
    /// The groups that share a sum, and the threads in each that do: a power of two.
    pub splits: usize,
    slices: usize,
    /// Whether those threads are neighbours, as suits a factor that is dense along its terms.
    adjacent: bool,
    /// The terms that each thread takes.
    terms: usize,
    /// How many consecutive results a thread can take and leave the device busy: a power of two.
    spare: usize,
}

impl Direct {
    pub fn new(product: &Product, limits: &Limits) -> Self {
        let (results, terms, [rows, columns]) =
            (product.results(), product.terms(), product.sides());
        let busy = limits.resident_threads / 2;
        let adjacent = product.factors[usize::from(columns > rows)].dense_axis() == TERMS;
        let wanted = busy.div_ceil(results);
        let slices = if adjacent {
            wanted.clamp(SECTOR, THREADS)
        } else {
            // A tiny product gains more from many groups than from whole sectors.
            let side_by_side = if product.work() <= TINY { 2 } else { SECTOR };
            wanted.min(THREADS / side_by_side.min(results.next_power_of_two()))
        };
        let slices = slices.min(terms.div_ceil(THIN)).next_power_of_two();
        let each = terms.div_ceil(slices);
        let splits = match each {
            ..=QUICK_TERMS => 1,
            _ => (wanted / slices).min(each / IN_FLIGHT).max(each.div_ceil(MAX_TERMS)),
        };
        let spare = (2 * results / busy.max(1)).next_power_of_two();
        Self { splits, slices, adjacent, terms: each.div_ceil(splits), spare }
    }

    pub fn command(&self, script: &Script, product: &Product, target: Target) -> Command {
        let (b, lane) = (&Draft::new(THREADS), target.lane(script, product));
        let (run, width) = (target.run(product, self.spare), THREADS / self.slices);
        let runs = product.results() / run;
        let (bands, runs) = (runs.div_ceil(width), b.argument(lane, runs));

        let (thread, all_bits) = (b.thread().to(lane), THREADS.ilog2());
        let ((place, slice), slice_bits) = if self.adjacent {
            (divide(thread, self.slices), 0..self.slices.ilog2())
        } else {
            let (slice, place) = divide(thread, width);
            ((place, slice), width.ilog2()..all_bits)
        };
        let (band, split) = divide(b.group().to(lane), self.splits);
        let own = band * width + place;
        let number = own.min(runs - 1) * run;

        let dtype = product.sum_dtype();
        let total = |value| Total { op: Reduction::Sum, dtype, value };
        let sums = self.sums(b, product, (number, run), [split, slice]);
        let mut totals: Vec<Total> = sums.into_iter().map(total).collect();
        Exchange::new(b, THREADS, script.limits).combine(&mut totals, slice_bits);
        b.only_if(Some(own.lt(runs) & slice.eq(0)), || {
            let sums: Nums = totals.iter().map(|total| total.value).collect();
            target.write(b, product, split * runs * run + number, &sums);
        });
        b.finish("thin_product", bands * self.splits)
    }

    /// One thread's share of a run of sums, the first of which has a row-major number.
    fn sums<'a>(
        &self,
        b: &'a Draft,
        product: &'a Product,
        (number, run): (Num<'a>, usize),
        [split, slice]: [Num<'a>; 2],
    ) -> Nums<'a> {
        let zeros = vec![b.int(lane_of(product.sum_dtype()), 0); run * product.parts()];
        // Empty factors have no arrays to connect.
        if product.terms() == 0 {
            return zeros;
        }
        let rounds = self.terms.div_ceil(IN_FLIGHT / zeros.len());
        let unroll = self.terms.div_ceil(rounds);
        let overshoots = self.splits * rounds * unroll * self.slices > product.terms();

        let (rest, column) = divide(number, product.sides()[1]);
        let (matrix, row) = divide_among(b, rest, product.count(), product.sides()[0]);
        let [left, right] = [0, 1].map(|side| {
            Reader::new(b, product, side, product.dtype.real(), matrix, [false, overshoots])
        });
        repeat(b, number.lane(), rounds, &zeros, |round, sums| {
            let first = (split * rounds + round) * (unroll * self.slices) + slice;
            let read = |u: usize| {
                let term = first + u * self.slices;
                (term, left.read([row, term], LINES, 1), right.read([column, term], LINES, run))
            };
            let loaded: Vec<_> = (0..unroll).map(read).collect();
            loaded.into_iter().fold(sums.to_vec(), |old, (term, left, right)| {
                let mut new = old.clone();
                product.accumulate(&mut new, &left, &right);
                if overshoots {
                    let counts = term.lt(product.terms());
                    new.iter_mut().zip(old).for_each(|(new, old)| *new = counts.select(*new, old));
                }
                new
            })
        })
    }
}
