//! The memory plan: an address for every array of a program, fixed at compile time.

use std::collections::{BTreeMap, BTreeSet};

use jounce_ir::{Error, Result};
use smallvec::SmallVec;

use crate::fusion::{Launch, Plan, Step};
use crate::kernel::Inst;

/// On the CPU, every array starts on a cache line.
pub const ALIGN: usize = 64;
/// More than any machine can allocate, and little enough that sums of offsets cannot overflow.
const MAX_ARENA: usize = 1 << 60;

/// Where an array lies during a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// The caller's input with this number.
    Input(usize),
    /// The buffer with this number among those that are handed to the caller.
    Result(usize),
    /// This many bytes into one of the blocks that hold the temporaries.
    Arena { arena: usize, offset: usize },
}

/// Which arrays a program touches, and when.
pub struct Uses<'a> {
    /// The bytes in each array. The inputs come first.
    pub arrays: &'a [usize],
    pub inputs: usize,
    pub outputs: &'a [usize],
    /// The arrays that each step reads or writes.
    pub steps: Vec<SmallVec<[usize; 8]>>,
}

/// The addresses of a program's arrays.
pub struct Memory {
    /// The home of each array that is in use.
    pub homes: Vec<Option<Home>>,
    /// The bytes in each arena.
    pub arenas: Vec<usize>,
    pub interface: Interface,
}

/// The buffers that a program takes and gives.
pub struct Interface {
    /// The bytes in each input.
    pub inputs: Vec<usize>,
    pub outputs: Vec<Home>,
    /// The bytes in each buffer that a run fills for the caller, in the order of the outputs.
    pub results: Vec<usize>,
    /// Whether output `i` may be written over input `i`.
    pub in_place: Vec<bool>,
}

impl Interface {
    /// Drops all outputs after the first `count`, and returns the results that only they had.
    pub fn keep_outputs(&mut self, count: usize) -> Vec<usize> {
        self.outputs.truncate(count);
        self.in_place.truncate(count);
        let end = |home: &Home| if let Home::Result(result) = home { result + 1 } else { 0 };
        self.results.split_off(self.outputs.iter().map(end).max().unwrap_or(0))
    }
}

impl<'a> Uses<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let steps = plan.steps.iter().map(Step::arrays).collect();
        Self { arrays: &plan.arrays, inputs: plan.inputs, outputs: &plan.outputs, steps }
    }

    /// Gives each temporary a place that it holds from its first step to its last, in arenas of at
    /// most `arena_bytes`. No array takes more than that when it is `padded`.
    ///
    /// Places are used again only once an arena has grown to `reuse_from` bytes.
    pub fn plan(
        &self,
        padded: fn(usize) -> usize,
        arena_bytes: usize,
        reuse_from: usize,
        in_place: Vec<bool>,
    ) -> Result<Memory> {
        let mut homes = vec![None; self.arrays.len()];
        (0..self.inputs).for_each(|input| homes[input] = Some(Home::Input(input)));
        let mut results = Vec::new();
        let output = |&output: &usize| {
            *homes[output].get_or_insert_with(|| {
                results.push(self.arrays[output]);
                Home::Result(results.len() - 1)
            })
        };
        let outputs = self.outputs.iter().map(output).collect();

        let (mut lives, mut arenas) = (self.lives(), Vec::<Arena>::new());
        for (time, arrays) in self.steps.iter().enumerate() {
            for &array in arrays {
                let bytes = padded(self.arrays[array]);
                homes[array].get_or_insert_with(|| first_fit(&mut arenas, bytes, arena_bytes));
                if arenas.last().is_some_and(|arena| arena.len > MAX_ARENA) {
                    return Err(Error::new("compile", "the temporaries need more than 2^60 bytes"));
                }
            }
            for &array in arrays {
                if let Some(Home::Arena { arena, offset }) = homes[array]
                    && lives[array].take_if(|life| life.1 == time).is_some()
                    && arenas[arena].len >= reuse_from
                {
                    arenas[arena].give(offset, padded(self.arrays[array]));
                }
            }
        }
        let inputs = self.arrays[..self.inputs].to_vec();
        let interface = Interface { inputs, outputs, results, in_place };
        Ok(Memory { homes, arenas: arenas.iter().map(|arena| arena.len).collect(), interface })
    }

    /// The first and last step of each array.
    pub fn lives(&self) -> Vec<Option<(usize, usize)>> {
        let mut lives = vec![None::<(usize, usize)>; self.arrays.len()];
        for (time, arrays) in self.steps.iter().enumerate() {
            arrays.iter().for_each(|&array| lives[array].get_or_insert((time, time)).1 = time);
        }
        lives
    }

    /// Each input with the output that has its number.
    pub fn namesakes(&self) -> Vec<(usize, usize)> {
        self.outputs.iter().copied().take(self.inputs).enumerate().collect()
    }

    /// For some pairs of arrays `(input, output)`, whether the one may be written over the other.
    ///
    /// A fault must leave the old state whole, so nothing is overwritten before the last chance of
    /// one. `overwrites(step, old, new)` says whether a step may write `new` where it reads `old`.
    pub fn in_place(
        &self,
        pairs: &[(usize, usize)],
        last_fault: Option<usize>,
        overwrites: impl Fn(usize, usize, usize) -> bool,
    ) -> Vec<bool> {
        let (lives, mut returned) = (self.lives(), vec![0; self.arrays.len()]);
        self.outputs.iter().for_each(|&output| returned[output] += 1);
        let may_overwrite = |&(old, new): &(usize, usize)| {
            let Some((written, _)) = lives[new] else { return false };
            let fits = new >= self.inputs && self.arrays[old] == self.arrays[new];
            if !fits || (returned[old], returned[new]) != (0, 1) || last_fault >= Some(written) {
                return false;
            }
            lives[old].is_none_or(|(_, read)| {
                read < written || read == written && overwrites(written, old, new)
            })
        };
        pairs.iter().map(may_overwrite).collect()
    }
}

/// Takes room in the first arena that has it, or in a new one.
fn first_fit(arenas: &mut Vec<Arena>, bytes: usize, most: usize) -> Home {
    let has_room = |arena: &Arena| arena.best_start(bytes) + bytes <= most;
    let arena = arenas.iter().position(has_room).unwrap_or_else(|| {
        arenas.push(Arena::default());
        arenas.len() - 1
    });
    Home::Arena { arena, offset: arenas[arena].take(bytes) }
}

/// Whether a kernel reads each element of `old` just once, before it writes that element of `new`.
pub fn reads_first(launch: &Launch, old: usize, new: usize) -> bool {
    let Launch { kernel, bindings, .. } = launch;
    let only_port = |array| {
        let mut ports = (0..bindings.len()).filter(|&port| bindings[port].array == Some(array));
        ports.next().filter(|_| ports.next().is_none())
    };
    let (Some(from), Some(to)) = (only_port(old), only_port(new)) else { return false };
    let walk = |port: usize| (&kernel.ports[port], bindings[port].offset, &bindings[port].strides);
    let load = kernel.body.iter().position(|inst| *inst == Inst::Load(from));
    let store =
        kernel.body.iter().position(|i| matches!(*i, Inst::Store { port, .. } if port == to));
    let one_pass = !kernel.body.iter().any(|inst| matches!(inst, Inst::Reduce(..)));
    one_pass && walk(from) == walk(to) && load < store
}

/// A best-fit allocator of offsets.
#[derive(Default)]
struct Arena {
    len: usize,
    gaps_by_start: BTreeMap<usize, usize>,
    gaps_by_size: BTreeSet<(usize, usize)>,
}

impl Arena {
    fn best_start(&self, bytes: usize) -> usize {
        let at_end = self.gaps_by_start.last_key_value().filter(|gap| gap.0 + gap.1 == self.len);
        let best = self.gaps_by_size.range((bytes, 0)..).next().map(|gap| gap.1);
        best.or(at_end.map(|gap| *gap.0)).unwrap_or(self.len)
    }

    fn take(&mut self, bytes: usize) -> usize {
        let start = self.best_start(bytes);
        let spare = self.close(start).saturating_sub(bytes);
        if spare > 0 {
            self.give(start + bytes, spare);
        }
        self.len = self.len.max(start + bytes);
        start
    }

    fn give(&mut self, mut start: usize, bytes: usize) {
        let mut end = start + bytes;
        end += self.close(end);
        if let Some((&before, &size)) = self.gaps_by_start.range(..start).next_back()
            && before + size == start
        {
            start -= self.close(before);
        }
        self.gaps_by_start.insert(start, end - start);
        self.gaps_by_size.insert((end - start, start));
    }

    /// Removes the gap at `start`, if there is one, and returns its size.
    fn close(&mut self, start: usize) -> usize {
        let size = self.gaps_by_start.remove(&start).unwrap_or(0);
        self.gaps_by_size.remove(&(size, start));
        size
    }
}

#[cfg(test)]
mod tests {
    use smallvec::smallvec;

    use super::*;

    #[test]
    fn temporaries_spill_into_further_arenas_and_reuse_them() {
        let steps = vec![smallvec![0, 1], smallvec![1, 2], smallvec![1, 2, 3], smallvec![3, 4, 5]];
        let uses = Uses { arrays: &[100; 6], inputs: 1, outputs: &[5], steps };
        let memory = uses.plan(|bytes| bytes, 250, 0, Vec::new()).unwrap();
        let at = |arena, offset| Some(Home::Arena { arena, offset });
        assert_eq!(memory.homes[1..5], [at(0, 0), at(0, 100), at(1, 0), at(0, 0)]);
        assert_eq!(memory.arenas, [200, 100]);
    }
}
