//! The cost model: whether a group of steps gains from blocks, and how large they are.

use std::ops::Range;
use std::sync::LazyLock;

use crate::cpu::pool::{self, CYCLES_PER_PART};

/// The least work for one step in one block, beside which calling it costs little.
const CYCLES_PER_CALL: usize = 1000;
/// Blocks are a multiple of the first of these that fits: whole tiles of every product's kernel,
/// or at least whole vectors.
const GRAINS: [usize; 2] = [48, 16];
/// The fewest rows of a product in a block.
const MIN_ROWS: usize = 16;
/// The most cache that blocks are sized for. The two kinds of core in a hybrid CPU report different
/// larger sizes, and the order of a sum must not depend on which of them was asked.
const MAX_CACHE: usize = 1 << 20;

/// What a group of steps needs. Its axis is cut into *units*, the finest on which all steps agree.
pub struct Demand {
    pub units: usize,
    pub steps: usize,
    pub cycles: usize,
    /// The bytes that every block touches again: weights and partial sums.
    pub fixed_bytes: usize,
    /// The most bytes that are in use at once for each unit of a block.
    pub unit_bytes: usize,
    /// The fewest rows that a unit has in any product with weights or partial sums.
    pub product_rows: Option<usize>,
}

/// How the units are shared among threads, and cut into blocks.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub units: usize,
    pub parts: usize,
    /// The units in each part and in each block, but for the last.
    pub share: usize,
    pub block: usize,
}

/// What the model knows of the CPU.
#[derive(Clone, Copy)]
pub struct Machine {
    pub threads: usize,
    /// The bytes in a core's own cache.
    pub cache: usize,
}

impl Machine {
    pub fn here() -> Self {
        static CACHE: LazyLock<usize> = LazyLock::new(|| second_level_cache().unwrap_or(512 << 10));
        Self { threads: pool::threads(), cache: MAX_CACHE.min(*CACHE) }
    }

    /// The most bytes that the weights and partial sums of a run may take.
    pub fn fixed_room(self) -> usize {
        self.cache / 2
    }

    /// `None` if the steps are better run one after another.
    pub fn size(self, demand: &Demand) -> Option<Size> {
        let &Demand { units, steps, cycles, fixed_bytes, unit_bytes, product_rows } = demand;
        let parts = (cycles / CYCLES_PER_PART).clamp(1, self.threads);
        let rows = product_rows.unwrap_or(1);
        let even = units.div_ceil(parts);
        let share = if even >= 8 * GRAINS[1] { even.next_multiple_of(GRAINS[1]) } else { even };
        // Steps on their own can cut finer than a unit, and so keep every thread busy.
        if 8 * share * parts > 9 * units {
            return None;
        }
        // A cache that is nearly full loses lines to conflicts between sets.
        let room = (self.cache * 5 / 8).saturating_sub(fixed_bytes);
        let min_rows = product_rows.map_or(1, |_| MIN_ROWS);
        if share * rows < min_rows {
            return None;
        }
        let per_call = (CYCLES_PER_CALL * steps).saturating_mul(units) / cycles.max(1);
        let most = (room / unit_bytes.max(1)).max(per_call).max(min_rows.div_ceil(rows));
        let grains = GRAINS.map(|grain| grain / gcd(grain, rows));
        let grain = grains.into_iter().find(|&grain| grain <= most).unwrap_or(1);
        let block = if share <= most { share } else { most / grain * grain };
        (block < units).then_some(Size { units, parts: units.div_ceil(share), share, block })
    }
}

impl Size {
    /// The units of one thread.
    pub fn part(&self, part: usize) -> Range<usize> {
        part * self.share..self.units.min((part + 1) * self.share)
    }
}

pub fn gcd(mut a: usize, mut b: usize) -> usize {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

#[cfg(target_arch = "x86_64")]
fn second_level_cache() -> Option<usize> {
    use std::arch::x86_64::__cpuid;
    const LEAF: u32 = 0x8000_0006;
    let kilobytes = (__cpuid(0x8000_0000).eax >= LEAF).then(|| __cpuid(LEAF).ecx >> 16)?;
    (kilobytes >= 128).then_some((kilobytes as usize) << 10)
}

#[cfg(not(target_arch = "x86_64"))]
fn second_level_cache() -> Option<usize> {
    None
}
