//! From a plan to steps that the CPU runs.

#![allow(unsafe_code)] // Hands the addresses of checked buffers to kernels and routines.

use std::fmt::Write;
use std::sync::Arc;

use jounce_ir::{Error, Origin, Result};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::generator::Generator;
use super::launch::{Address, KernelStep};
use super::routines::Routine;
use crate::Buffer;
use crate::fusion::{self, Plan};
use crate::memory::{self, ALIGN, Home, Interface, Memory, Uses};

/// The machine code of a program.
pub struct Code {
    steps: Vec<Step>,
    /// The bytes of temporaries, and of those with the kernels' workspace after them.
    arena: usize,
    memory: usize,
}

enum Step {
    Kernel(KernelStep),
    Routine { routine: Routine, operands: Vec<Address>, result: Address, origin: Option<Origin> },
}

/// A run's table of addresses holds zero, the arena, the inputs and then the results.
const ZERO: usize = 0;
const ARENA: usize = 1;
const FIRST_INPUT: usize = 2;

const PAGE: usize = 4096;

/// Arrays a whole number of pages apart would compete for the same sets of the cache.
fn padded(bytes: usize) -> usize {
    let lines = bytes.max(1).next_multiple_of(ALIGN);
    if lines.is_multiple_of(PAGE) { lines + 5 * ALIGN } else { lines }
}

impl Code {
    pub fn new(plan: Plan, generator: Generator) -> Result<(Self, Interface)> {
        if !generator.available() {
            return Err(Error::new("compile", format!("this CPU cannot run {generator:?} code")));
        }
        let uses = Uses::of(&plan);
        let can_fault =
            |step: &_| matches!(step, fusion::Step::Routine { op, .. } if op.can_fault());
        let in_place = uses.in_place(plan.steps.iter().rposition(can_fault), |time, old, new| {
            matches!(&plan.steps[time], fusion::Step::Kernel(k) if memory::reads_first(k, old, new))
        });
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
        let steps = plan.steps.into_iter().map(|step| Step::new(step, generator, address));
        let steps = steps.collect::<Result<Vec<_>>>()?;
        let workspace = steps.iter().filter_map(Step::kernel).map(KernelStep::workspace).max();
        let arena = arenas.first().copied().unwrap_or(0);
        let memory = arena.saturating_add(workspace.unwrap_or(0));
        Ok((Self { steps, arena, memory }, interface))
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
        for step in &self.steps {
            // SAFETY: each buffer has the size that the plan gave its array. Steps write only to
            // the arena and to results, and the plan lets a result share an input's buffer only
            // once that input has been read.
            unsafe { step.run(&bases, arena + self.arena) }?;
        }
        Ok(())
    }

    /// The bytes that a run needs beside its inputs and results.
    pub fn scratch(&self) -> usize {
        self.memory
    }

    pub fn kernel_count(&self) -> usize {
        self.steps.iter().filter_map(Step::kernel).count()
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
            };
            if let Some(step) =
                step.kernel().filter(|step| seen.insert(Arc::as_ptr(&step.compiled)))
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
        }
    }

    fn kernel(&self) -> Option<&KernelStep> {
        match self {
            Self::Kernel(kernel) => Some(kernel),
            Self::Routine { .. } => None,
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
        }
    }
}
