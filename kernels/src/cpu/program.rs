//! From a plan to steps that the CPU runs.

#![allow(unsafe_code)] // Hands the addresses of checked buffers to kernels and routines.

use std::fmt::Write;
use std::sync::Arc;

use jounce_ir::{Error, Origin, Result};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::blocks::{self, Blocks, Item};
use super::generator::Generator;
use super::launch::{Address, KernelStep};
use super::looping::Looping;
use super::region::Addresses;
use super::reuse;
use super::routines::Routine;
use crate::Buffer;
use crate::fusion::{self, Plan};
use crate::memory::{ALIGN, Home, Interface, Memory, Uses};
use crate::profile::{self, Label};
use crate::program::indented;

/// The machine code of a program.
pub struct Code {
    steps: Vec<Step>,
    /// What each step is in a profile, unless it has steps of its own to report.
    labels: Vec<Option<Label>>,
    /// The bytes of temporaries, and of those with the kernels' workspace after them.
    arena: usize,
    memory: usize,
}

enum Step {
    Kernel(KernelStep),
    Routine { routine: Routine, operands: Vec<Address>, result: Address, origin: Option<Origin> },
    Control { looping: Box<Looping>, operands: Vec<Address>, results: Vec<Address> },
    Blocks(Box<Blocks>),
}

/// A run's table of addresses holds zero, the arena, the inputs and then the results.
const ZERO: usize = 0;
pub(super) const ARENA: usize = 1;
pub(super) const FIRST_INPUT: usize = 2;

const PAGE: usize = 4096;

/// Arrays a whole number of pages apart would compete for the same sets of the cache.
pub(super) fn padded(bytes: usize) -> usize {
    let lines = bytes.max(1).next_multiple_of(ALIGN);
    if lines.is_multiple_of(PAGE) { lines + 5 * ALIGN } else { lines }
}

pub(super) fn can_fault(step: &fusion::Step) -> bool {
    match step {
        fusion::Step::Kernel(_) => false,
        fusion::Step::Routine { op, .. } => op.can_fault(),
        fusion::Step::Control { .. } => true,
    }
}

impl Code {
    pub fn new(plan: Plan, generator: Generator) -> Result<(Self, Interface)> {
        Self::build(plan, None, generator)
    }

    /// Also says for some pairs of arrays `(input, output)` whether they may have one address. A
    /// fault may leave such an input half written.
    pub(super) fn of_region(
        plan: Plan,
        pairs: &[(usize, usize)],
        generator: Generator,
    ) -> Result<(Self, Vec<bool>)> {
        Self::build(plan, Some(pairs), generator)
            .map(|(code, interface)| (code, interface.in_place))
    }

    fn build(
        mut plan: Plan,
        of_region: Option<&[(usize, usize)]>,
        generator: Generator,
    ) -> Result<(Self, Interface)> {
        if !generator.available() {
            return Err(Error::new("compile", format!("this CPU cannot run {generator:?} code")));
        }
        let looping = |step: &fusion::Step| match step {
            fusion::Step::Control { op, operands, .. } => {
                Looping::new(op, operands.len(), generator).map(|looping| Some(looping.into()))
            }
            _ => Ok(None),
        };
        let mut loopings = plan.steps.iter().map(looping).collect::<Result<Vec<_>>>()?;
        if of_region.is_some() || loopings.iter().any(Option::is_some) {
            reuse::merge_temporaries(&mut plan, &loopings);
        }
        let items = blocks::schedule(&plan);
        let steps = items.iter().map(|item| item.arrays(&plan)).collect();
        let uses =
            Uses { arrays: &plan.arrays, inputs: plan.inputs, outputs: &plan.outputs, steps };
        let overwrites = |time: usize, old, new| match items[time] {
            Item::Step(i) => reuse::overwrites(&plan.steps[i], loopings[i].as_deref(), old, new),
            Item::Run(ref run) => run.overwrites(&plan, old, new),
        };
        let faults = |item: &Item| item.steps().iter().any(|&i| can_fault(&plan.steps[i]));
        let in_place = match of_region {
            Some(pairs) => uses.in_place(pairs, None, overwrites),
            None => uses.in_place(&uses.namesakes(), items.iter().rposition(faults), overwrites),
        };
        let Memory { homes, arenas, interface } = uses.plan(padded, usize::MAX, 0, in_place)?;
        drop(uses);
        let home = |array: usize| homes[array].expect("each array in use has a home");
        let address = |array: Option<usize>| match array.map(home) {
            None => Address { base: ZERO, offset: 0 },
            Some(Home::Arena { offset, .. }) => Address { base: ARENA, offset },
            Some(Home::Input(input)) => Address { base: FIRST_INPUT + input, offset: 0 },
            Some(Home::Result(result)) => {
                Address { base: FIRST_INPUT + plan.inputs + result, offset: 0 }
            }
        };
        let label = |item: &Item| {
            let &Item::Step(i) = item else { return None };
            let is_whole = loopings[i].as_deref().is_none_or(Looping::is_native);
            is_whole.then(|| Label::new(&plan.steps[i], &plan.arrays))
        };
        let labels = items.iter().map(label).collect();
        let mut planned: Vec<_> = plan.steps.into_iter().map(Some).collect();
        let mut take = |i: usize| planned[i].take().expect("each step is scheduled once");
        let steps = items.iter().map(|item| match *item {
            Item::Step(i) => Step::new(take(i), loopings[i].take(), generator, address),
            Item::Run(ref run) => {
                let steps = item.steps().iter().map(|&i| take(i)).collect();
                let blocks = Blocks::new(run, steps, &plan.arrays, generator, &address)?;
                Ok(Step::Blocks(blocks.into()))
            }
        });
        let steps = steps.collect::<Result<Vec<_>>>()?;
        let workspace = steps.iter().map(Step::workspace).max();
        let arena = arenas.first().copied().unwrap_or(0);
        let memory = arena.saturating_add(workspace.unwrap_or(0));
        Ok((Self { steps, labels, arena, memory }, interface))
    }

    /// Fills `results` from `inputs`.
    ///
    /// # Safety
    /// All are in host memory and have the sizes of the interface. Nothing outside this run can see
    /// a result, and one is also an input only where the interface allows it.
    #[inline]
    pub unsafe fn run(&self, inputs: &[&Buffer], results: &[Buffer]) -> Result<()> {
        let memory = if self.memory == 0 { None } else { Some(Buffer::uninit(self.memory)?) };
        let arena = memory.as_ref().map_or(0, |memory| memory.as_ptr() as usize);
        let mut bases: SmallVec<[usize; 32]> = SmallVec::from_slice(&[0, arena]);
        bases.extend(inputs.iter().map(|input| input.as_ptr() as usize));
        bases.extend(results.iter().map(|result| result.as_ptr() as usize));
        // SAFETY: the caller's promise.
        unsafe { self.run_at(&bases) }
    }

    /// Runs the steps on a table of addresses.
    ///
    /// # Safety
    /// As for [`Self::run`], and the arena has [`Self::scratch`] bytes.
    #[inline]
    pub(super) unsafe fn run_at(&self, bases: &[usize]) -> Result<()> {
        if profile::is_on() {
            // SAFETY: the caller's promise.
            return unsafe { self.profile_at(bases) };
        }
        for step in &self.steps {
            // SAFETY: each buffer has the size that the plan gave its array. Steps write only to
            // the arena and to results, and the plan lets a result share an input's buffer only
            // once that input has been read.
            unsafe { step.run(bases, bases[ARENA] + self.arena) }?;
        }
        Ok(())
    }

    /// Runs the steps, and adds them to the profile.
    ///
    /// # Safety
    /// As for [`Self::run_at`].
    #[cold]
    unsafe fn profile_at(&self, bases: &[usize]) -> Result<()> {
        let workspace = bases[ARENA] + self.arena;
        for (step, label) in self.steps.iter().zip(&self.labels) {
            // SAFETY: as in `run_at`.
            let (result, time) = profile::timed(|| unsafe { step.run(bases, workspace) });
            label.iter().for_each(|label| label.record(time));
            result?;
        }
        Ok(())
    }

    /// The bytes that a run needs beside its inputs and results.
    pub fn scratch(&self) -> usize {
        self.memory
    }

    pub fn kernel_count(&self) -> usize {
        let count = |step: &Step| match step {
            Step::Kernel(_) => 1,
            Step::Routine { .. } => 0,
            Step::Control { looping, .. } => looping.kernel_count(),
            Step::Blocks(blocks) => blocks.kernels().count(),
        };
        self.steps.iter().map(count).sum()
    }

    /// The steps, and the machine code of each distinct kernel.
    pub fn dump(&self) -> (String, String) {
        let (mut kernels, mut code, mut seen) =
            (String::new(), String::new(), FxHashSet::default());
        for (i, step) in self.steps.iter().enumerate() {
            let _ = match step {
                Step::Kernel(step) => {
                    write!(kernels, "step {i}: kernel on {:?}\n{}", step.outer, step.kernel)
                }
                Step::Routine { routine, .. } => writeln!(kernels, "step {i}: {routine}"),
                Step::Control { looping, .. } => {
                    let (steps, text) = looping.dump();
                    let _ = write!(code, "step {i}:\n{}", indented(&text));
                    write!(kernels, "step {i}: {}\n{}", looping.name, indented(&steps))
                }
                Step::Blocks(blocks) => {
                    write!(kernels, "step {i}: {}", indented(&blocks.to_string()).trim_start())
                }
            };
            for step in
                step.kernels().iter().filter(|step| seen.insert(Arc::as_ptr(&step.compiled)))
            {
                let _ = writeln!(code, "step {i}:\n{}", step.compiled.code.disassemble());
            }
        }
        (kernels, code)
    }
}

impl Step {
    fn new(
        step: fusion::Step,
        looping: Option<Box<Looping>>,
        generator: Generator,
        address: impl Fn(Option<usize>) -> Address,
    ) -> Result<Self> {
        match step {
            fusion::Step::Kernel(launch) => {
                KernelStep::new(launch, generator, address).map(Self::Kernel)
            }
            fusion::Step::Routine { op, operands, result, origin } => {
                let views: Vec<_> =
                    operands.iter().map(|(_, dtype, layout)| (*dtype, layout)).collect();
                let operands = operands.iter().map(|(array, dtype, layout)| {
                    let Address { base, offset } = address(Some(*array));
                    Address { base, offset: offset + layout.offset * dtype.size() }
                });
                let (routine, result) = (Routine::plan(&op, &views), address(Some(result)));
                Ok(Self::Routine { routine, operands: operands.collect(), result, origin })
            }
            fusion::Step::Control { operands, results, .. } => {
                let [operands, results] = [operands, results]
                    .map(|arrays| arrays.into_iter().map(Some).map(&address).collect());
                Ok(Self::Control {
                    looping: looping.expect("it has been compiled"),
                    operands,
                    results,
                })
            }
        }
    }

    /// Its kernels, but for those of regions.
    fn kernels(&self) -> Vec<&KernelStep> {
        match self {
            Self::Kernel(kernel) => vec![kernel],
            Self::Blocks(blocks) => blocks.kernels().collect(),
            Self::Routine { .. } | Self::Control { .. } => Vec::new(),
        }
    }

    fn workspace(&self) -> usize {
        match self {
            Self::Kernel(kernel) => kernel.workspace(),
            Self::Routine { .. } => 0,
            Self::Control { looping, .. } => looping.workspace(),
            Self::Blocks(blocks) => blocks.workspace(),
        }
    }

    /// # Safety
    /// As for [`KernelStep::run`].
    unsafe fn run(&self, bases: &[usize], workspace: usize) -> Result<()> {
        match self {
            Self::Kernel(kernel) => {
                // SAFETY: the caller's promise.
                unsafe { kernel.run(bases, workspace) };
                Ok(())
            }
            Self::Routine { routine, operands, result, origin } => {
                let operands: SmallVec<[_; 4]> =
                    operands.iter().map(|a| a.resolve(bases) as *const u8).collect();
                // SAFETY: the caller's promise; the routine was planned for these layouts.
                unsafe { routine.run(&operands, result.resolve(bases) as *mut u8) }
                    .map_err(|e| e.at(*origin))
            }
            Self::Control { looping, operands, results } => {
                let [x, y] = [operands, results].map(|list| Addresses { list, bases });
                // SAFETY: the caller's promise; only what it continues shares an address.
                unsafe { looping.run(x, y, workspace) }
            }
            Self::Blocks(blocks) => {
                // SAFETY: the caller's promise.
                unsafe { blocks.run(bases, workspace) }
            }
        }
    }
}
