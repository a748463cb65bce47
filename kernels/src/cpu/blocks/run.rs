//! Runs steps block by block, in one fork-join.

#![allow(unsafe_code)] // Hands the addresses of blocks to kernels and products.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use jounce_ir::{DType, Op, Origin, Result};
use smallvec::SmallVec;

use super::size::Size;
use crate::cpu::generator::Compiled;
use crate::cpu::launch::{self, Address, KernelStep};
use crate::cpu::pool;
use crate::cpu::routines::{Piece, Routine};
use crate::layout::Layout;
use crate::memory::ALIGN;
use crate::profile::{self, Label};

/// The most blocks that are added to one set of sums. Sets are then added pairwise.
pub const BLOCKS_PER_SET: usize = 16;
/// The bytes of partial sums that are worth another thread to add up.
const SUM_BYTES_PER_PART: usize = 32 << 10;

/// A run of steps, ready to go.
///
/// Each thread has its own memory: a block of every private array, the packed weights, the
/// kernels' workspace and some sets of partial sums.
pub struct Blocks {
    pub(super) size: Size,
    pub(super) members: Vec<Member>,
    pub(super) packs: Vec<Pack>,
    pub(super) sums: Vec<Sum>,
    /// Where the workspace and the first set lie in a thread's memory.
    pub(super) workspace: usize,
    pub(super) first_set: usize,
    pub(super) set_bytes: usize,
    pub(super) part_bytes: usize,
}

pub struct Member {
    pub work: Work,
    /// The rows or the terms in a unit.
    pub rows: usize,
    pub places: Vec<Place>,
    pub label: Label,
}

pub enum Work {
    Kernel(Box<KernelStep>),
    /// Rows of a product. A right operand that differs between blocks is packed at this offset.
    Rows(Piece, Option<usize>),
    Terms(Piece),
    Lookup(Box<Lookup>),
}

/// A gather or a scatter.
pub struct Lookup {
    pub op: Op,
    pub operands: SmallVec<[(DType, Layout); 3]>,
    pub origin: Option<Origin>,
}

/// Where an operand or a result starts for one block.
#[derive(Clone, Copy)]
pub enum Place {
    /// In a whole array, with the bytes from one unit to the next.
    Shared(Address, isize),
    /// So many bytes into the thread's memory, or into its current set of sums.
    Own(usize),
    Sum(usize),
}

/// Weights that each thread packs before its first block.
pub struct Pack {
    pub piece: Piece,
    pub from: Address,
    pub to: usize,
}

/// An array that all rows are combined into.
pub struct Sum {
    pub result: Address,
    /// Where its partial result lies in a set, its elements, and the bytes in each.
    pub offset: usize,
    pub len: usize,
    pub cell: usize,
    pub merge: Arc<Compiled>,
}

impl Blocks {
    /// The bytes of working memory that a run needs.
    pub fn workspace(&self) -> usize {
        self.size.parts * self.part_bytes
    }

    pub fn kernels(&self) -> impl Iterator<Item = &KernelStep> {
        self.members.iter().filter_map(Member::kernel)
    }

    /// # Safety
    /// As for [`KernelStep::run`], for all the arrays that are not private.
    pub unsafe fn run(&self, bases: &[usize], workspace: usize) -> Result<()> {
        let call = Call { blocks: self, bases, workspace, nanos: &[] };
        if !profile::is_on() {
            return call.run();
        }
        // Each step gets its share of the time on the clock.
        let nanos: Vec<_> = self.members.iter().map(|_| AtomicU64::new(0)).collect();
        let (result, time) = profile::timed(|| Call { nanos: &nanos, ..call }.run());
        let nanos: Vec<_> = nanos.into_iter().map(AtomicU64::into_inner).collect();
        let total = nanos.iter().sum::<u64>().max(1) as f64;
        for (member, own) in self.members.iter().zip(nanos) {
            member.label.record(time.mul_f64(own as f64 / total));
        }
        result
    }
}

/// One call of a run. Only [`Blocks::run`] makes one, so its addresses are valid.
#[derive(Clone, Copy)]
struct Call<'a> {
    blocks: &'a Blocks,
    bases: &'a [usize],
    workspace: usize,
    /// The time of each step so far, if a profile is being taken.
    nanos: &'a [AtomicU64],
}

impl Call<'_> {
    fn run(&self) -> Result<()> {
        let Blocks { size, set_bytes, .. } = *self.blocks;
        pool::try_run(size.parts, |part| self.part(part))?;
        let adders = (size.parts * set_bytes / SUM_BYTES_PER_PART).clamp(1, size.parts);
        pool::run(adders, &|adder| self.total(adder, adders));
        Ok(())
    }

    fn memory(&self, part: usize) -> usize {
        self.workspace + part * self.blocks.part_bytes
    }

    fn part(&self, part: usize) -> Result<()> {
        let memory = self.memory(part);
        for Pack { piece, from, to } in &self.blocks.packs {
            // SAFETY: the piece was planned for this operand, and the room is this thread's.
            unsafe { piece.pack(from.resolve(self.bases) as _, (memory + to) as _) };
        }
        self.sum(self.blocks.size.part(part), memory, memory + self.blocks.first_set)
    }

    /// Runs some units and leaves their sums in `set`, pairwise, using the sets that follow it.
    fn sum(&self, units: Range<usize>, memory: usize, set: usize) -> Result<()> {
        let Blocks { size: Size { block, .. }, sums, set_bytes, members, .. } = self.blocks;
        let leaf = block * BLOCKS_PER_SET;
        if units.len() > leaf && !sums.is_empty() {
            let middle = units.start + units.len().div_ceil(2).next_multiple_of(leaf);
            self.sum(units.start..middle, memory, set)?;
            self.sum(middle..units.end, memory, set + set_bytes)?;
            for Sum { offset, len, merge, .. } in sums {
                // SAFETY: both sets are this thread's, and have just been filled.
                unsafe { launch::merge(merge, *len, set + offset, set + set_bytes + offset) };
            }
            return Ok(());
        }
        for first in units.clone().step_by(*block) {
            let len = (units.end - first).min(*block);
            let block = Block { first, len, memory, set, add: first > units.start };
            for (i, member) in members.iter().enumerate() {
                let start = self.nanos.get(i).map(|nanos| (nanos, Instant::now()));
                self.step(member, &block)?;
                if let Some((nanos, start)) = start {
                    nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
                }
            }
        }
        Ok(())
    }

    fn step(&self, Member { work, rows, places, .. }: &Member, block: &Block) -> Result<()> {
        let &Block { first, len, memory, set, add } = block;
        let resolve = |place: &Place| match *place {
            Place::Shared(start, stride) => {
                start.resolve(self.bases).wrapping_add_signed(first as isize * stride)
            }
            Place::Own(offset) => memory + offset,
            Place::Sum(offset) => set + offset,
        };
        let (rows, at) = (rows * len, |i: usize| resolve(&places[i]) as *mut u8);
        // SAFETY: the block's rows of every array are this thread's alone. What it reads of other
        // rows was written before the run, and a private array has room for one block.
        unsafe {
            match work {
                Work::Kernel(kernel) => {
                    let workspace = memory + self.blocks.workspace;
                    kernel.run_block(rows, places.iter().map(resolve), workspace, add);
                }
                Work::Rows(piece, None) => piece.rows(rows, at(0), at(1), at(2)),
                Work::Rows(piece, Some(room)) => {
                    piece.rows(rows, at(0), piece.pack(at(1), (memory + room) as _), at(2));
                }
                Work::Terms(piece) => piece.terms(rows, [at(0), at(1)], at(2), add),
                Work::Lookup(lookup) => {
                    let result = places.len() - 1;
                    let operands: SmallVec<[_; 3]> =
                        (0..result).map(|i| at(i).cast_const()).collect();
                    lookup
                        .plan(rows)
                        .run(&operands, at(result))
                        .map_err(|e| e.at(lookup.origin))?;
                }
            }
        }
        Ok(())
    }

    /// Adds up one of `adders` shares of every sum, in the order of the parts.
    fn total(&self, adder: usize, adders: usize) {
        let Blocks { size, first_set, sums, .. } = self.blocks;
        for sum in sums {
            let bound = |i: usize| (sum.len * i / adders).next_multiple_of(ALIGN).min(sum.len);
            let (skipped, len) = (bound(adder) * sum.cell, bound(adder + 1) - bound(adder));
            let partial = |part| self.memory(part) + first_set + sum.offset + skipped;
            let result = sum.result.resolve(self.bases) + skipped;
            // SAFETY: this thread alone has these elements of the result, and all parts are done.
            unsafe {
                (result as *mut u8).copy_from(partial(0) as *const u8, len * sum.cell);
                for part in (1..size.parts).filter(|_| len > 0) {
                    launch::merge(&sum.merge, len, result, partial(part));
                }
            }
        }
    }
}

/// Some units, and the memory of the thread that runs them.
struct Block {
    first: usize,
    len: usize,
    memory: usize,
    /// Where its sums go, and whether they are added to those of earlier blocks.
    set: usize,
    add: bool,
}

impl Lookup {
    /// The routine for so many entries of the first axis.
    fn plan(&self, entries: usize) -> Routine {
        let mut operands = self.operands.clone();
        let whole = usize::from(self.op == Op::Gather { batch: 0 });
        operands[whole..].iter_mut().for_each(|(_, layout)| layout.sizes[0] = entries);
        let views: SmallVec<[_; 3]> =
            operands.iter().map(|(dtype, layout)| (*dtype, layout)).collect();
        Routine::plan(&self.op, &views)
    }
}

impl Member {
    pub fn kernel(&self) -> Option<&KernelStep> {
        match &self.work {
            Work::Kernel(kernel) => Some(kernel),
            Work::Rows(..) | Work::Terms(_) | Work::Lookup(_) => None,
        }
    }
}

impl fmt::Display for Blocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} rows in blocks of {}", self.size.units, self.size.block)?;
        for (i, Member { work, rows, .. }) in self.members.iter().enumerate() {
            match work {
                Work::Kernel(step) => {
                    write!(f, "step {i}: kernel on {:?}\n{}", step.outer, step.kernel)
                }
                Work::Rows(piece, _) => writeln!(f, "step {i}: {piece}"),
                Work::Terms(piece) => writeln!(f, "step {i}: {piece}, summed over blocks"),
                Work::Lookup(lookup) => {
                    writeln!(f, "step {i}: {}", lookup.plan(rows * self.size.block))
                }
            }?;
        }
        Ok(())
    }
}
