//! Runs a compiled kernel on all its rows: across threads, and in blocks where it accumulates.

#![allow(unsafe_code)] // Calls generated code on raw addresses.

use std::ops::Range;
use std::sync::Arc;

use jounce_ir::{Op, Reduction, Result, Scalar};
use smallvec::{SmallVec, smallvec};

use super::generator::{Compiled, Generator};
use super::pool;
use super::schedule::{FIRST_PORT, MAX_TERMS, ROWS, SCRATCH};
use super::staging::{self, Stage};
use crate::fusion::Launch;
use crate::kernel::{Inst, Kernel, Port};
use crate::layout::Sizes;
use crate::memory::ALIGN;

/// The least work, in elements times [`Kernel::cost`], that is worth handing to another thread.
const MIN_WORK_PER_THREAD: usize = 100_000;

/// An address that is known once a run has its buffers.
#[derive(Clone, Copy)]
pub struct Address {
    /// The buffer's place in the run's table of addresses.
    pub base: usize,
    /// The bytes into it.
    pub offset: usize,
}

impl Address {
    pub fn resolve(self, bases: &[usize]) -> usize {
        bases[self.base] + self.offset
    }
}

/// A kernel, ready to run.
pub struct KernelStep {
    pub kernel: Kernel,
    pub compiled: Arc<Compiled>,
    pub outer: Sizes,
    rows: usize,
    /// The first element of each port.
    addresses: Vec<Address>,
    /// For each outer axis, the bytes that each port moves by.
    strides: Vec<Vec<isize>>,
    stages: Vec<Stage>,
    /// The bytes of scratch memory for one thread: the kernel's own, then the staged copies.
    scratch: usize,
    accumulators: Vec<Accumulator>,
    /// The bytes in one set of partial results.
    set_bytes: usize,
    /// The most rows that go into one set.
    block: usize,
    /// The number of threads, and the bytes of workspace for each.
    parts: usize,
    part_bytes: usize,
}

/// A port that rows are combined into.
struct Accumulator {
    port: usize,
    len: usize,
    identity: Scalar,
    /// Where its partial result lies in a set.
    offset: usize,
    /// Combines the array of its second port into that of its first.
    merge: Arc<Compiled>,
}

type Args = SmallVec<[usize; 32]>;

impl KernelStep {
    /// `address` gives the place of an array, or of position zero when there is none.
    pub fn new(
        launch: Launch,
        generator: Generator,
        address: impl Fn(Option<usize>) -> Address,
    ) -> Result<Self> {
        Self::on_threads(launch, generator, pool::threads(), address)
    }

    /// A step for [`Self::run_block`], whose caller has the addresses and the threads.
    pub fn for_blocks(launch: Launch, generator: Generator) -> Result<Self> {
        Self::on_threads(launch, generator, 1, |_| Address { base: 0, offset: 0 })
    }

    fn on_threads(
        mut launch: Launch,
        generator: Generator,
        threads: usize,
        address: impl Fn(Option<usize>) -> Address,
    ) -> Result<Self> {
        let (stages, staged_bytes) = staging::plan(&mut launch);
        let Launch { kernel, outer, bindings, .. } = launch;
        let compiled = generator.compile(&kernel)?;
        let cell =
            |port: usize| bindings[port].array.map_or(1, |_| kernel.ports[port].dtype.size());
        let first = |port: usize| {
            let Address { base, offset } = address(bindings[port].array);
            Address { base, offset: offset + bindings[port].offset * cell(port) }
        };
        let ports = || 0..bindings.len();
        let along = |axis| ports().map(|p| bindings[p].strides[axis] * cell(p) as isize).collect();
        let (addresses, strides) =
            (ports().map(first).collect(), (0..outer.len()).map(along).collect());

        let (mut accumulators, mut set_bytes) = (Vec::new(), 0);
        for inst in &kernel.body {
            if let Inst::Accumulate { op, port, .. } = *inst {
                let dtype = kernel.ports[port].dtype;
                let len = if kernel.ports[port].moves_within_rows() { kernel.row_len() } else { 1 };
                let merge = generator.compile(&merge_kernel(op, dtype))?;
                accumulators.push(Accumulator {
                    port,
                    len,
                    identity: op.identity(dtype),
                    offset: set_bytes,
                    merge,
                });
                set_bytes += (len * dtype.size()).next_multiple_of(ALIGN);
            }
        }

        let rows: usize = outer.iter().product();
        let work = (rows * kernel.row_len()).saturating_mul(kernel.cost());
        let parts = (work / MIN_WORK_PER_THREAD).clamp(1, threads.min(rows.max(1)));
        let block =
            if kernel.inner.is_empty() { 2 * MAX_TERMS * compiled.lanes } else { MAX_TERMS };
        let sets = 2 + rows.div_ceil(block).next_power_of_two().ilog2() as usize;
        let scratch = compiled.scratch + staged_bytes;
        let part_bytes = scratch + sets * set_bytes;
        Ok(Self {
            kernel,
            compiled,
            outer,
            rows,
            addresses,
            strides,
            stages,
            scratch,
            accumulators,
            set_bytes,
            block,
            parts,
            part_bytes,
        })
    }

    /// The bytes of working memory that a run needs.
    pub fn workspace(&self) -> usize {
        self.parts * self.part_bytes
    }

    /// # Safety
    /// Each port's array must be whole at its address in `bases`, and those that the kernel writes
    /// not in use elsewhere. The same goes for [`Self::workspace`] bytes at `workspace`.
    #[inline]
    pub unsafe fn run(&self, bases: &[usize], workspace: usize) {
        let mut args: Args = smallvec![self.rows, workspace];
        args.extend(self.addresses.iter().map(|address| address.resolve(bases)));
        let run = Run { step: self, args: &args, workspace };
        match (self.parts, self.outer.len(), self.accumulators.len() + self.stages.len()) {
            (1, 1, 0) => return call(&self.compiled, &args),
            (1, ..) => run.part(0),
            _ => pool::run(self.parts, &|part| run.part(part)),
        }
        (1..self.parts).for_each(|part| run.merge(run.first_set(0), run.first_set(part)));
        run.deliver(false);
    }

    /// Runs the first `rows` on this thread, with the ports at these addresses. What it accumulates
    /// replaces the contents of those ports, or is combined with them if `add`.
    ///
    /// # Safety
    /// As for [`Self::run`], but only those rows need be there.
    #[inline]
    pub unsafe fn run_block(
        &self,
        rows: usize,
        ports: impl Iterator<Item = usize>,
        workspace: usize,
        add: bool,
    ) {
        let mut args: Args = smallvec![rows, workspace];
        args.extend(ports);
        if self.outer.len() == 1 && self.accumulators.len() + self.stages.len() == 0 {
            return call(&self.compiled, &args);
        }
        let run = Run { step: self, args: &args, workspace };
        run.accumulate(0..rows, run.scratch(0), run.first_set(0));
        run.deliver(add);
    }
}

/// One run of a step. Only the unsafe methods of [`KernelStep`] make one, so its addresses are valid.
struct Run<'a> {
    step: &'a KernelStep,
    /// The kernel's arguments for the first row.
    args: &'a [usize],
    workspace: usize,
}

impl Run<'_> {
    fn scratch(&self, part: usize) -> usize {
        self.workspace + part * self.step.part_bytes
    }

    fn first_set(&self, part: usize) -> usize {
        self.scratch(part) + self.step.scratch
    }

    fn part(&self, part: usize) {
        let KernelStep { rows, parts, ref kernel, .. } = *self.step;
        // Threads that met in the middle of a cache line would pass it back and forth.
        let grain = if kernel.inner.is_empty() { ALIGN } else { 1 };
        let bound = |part: usize| (rows * part).div_ceil(parts).next_multiple_of(grain).min(rows);
        self.accumulate(bound(part)..bound(part + 1), self.scratch(part), self.first_set(part));
    }

    /// Leaves the partial results of some rows in `set`, pairwise, using the sets that follow it.
    fn accumulate(&self, rows: Range<usize>, scratch: usize, set: usize) {
        let step = self.step;
        if rows.len() > step.block && !step.accumulators.is_empty() {
            let middle = rows.start + (rows.len() / 2).next_multiple_of(step.block);
            self.accumulate(rows.start..middle, scratch, set);
            self.accumulate(middle..rows.end, scratch, set + step.set_bytes);
            return self.merge(set, set + step.set_bytes);
        }
        let mut first = Args::from_slice(self.args);
        first[SCRATCH] = scratch;
        for Accumulator { port, len, identity, offset, .. } in &step.accumulators {
            first[FIRST_PORT + port] = set + offset;
            jounce_ir::with_element!(identity.dtype(), T => {
                let cells = (set + offset) as *mut std::mem::MaybeUninit<T>;
                // SAFETY: this part alone uses the set, which is aligned and has room for `len`.
                unsafe { std::slice::from_raw_parts_mut(cells, *len) }
                    .fill(std::mem::MaybeUninit::new(identity.to::<T>()));
            });
        }
        self.sweep(rows, &first);
    }

    /// Calls the kernel once for each stretch of `rows` that lies along the last outer axis.
    fn sweep(&self, rows: Range<usize>, first: &[usize]) {
        let KernelStep { outer, strides, compiled, stages, .. } = self.step;
        let (mut row, mut args) = (rows.start, Args::from_slice(first));
        while row < rows.end {
            args[FIRST_PORT..].copy_from_slice(&first[FIRST_PORT..]);
            let mut rest = row;
            for (size, strides) in outer.iter().zip(strides).rev() {
                for (arg, stride) in args[FIRST_PORT..].iter_mut().zip(strides) {
                    *arg = arg.wrapping_add_signed((rest % size) as isize * stride);
                }
                rest /= size;
            }
            let stretch = outer[outer.len() - 1];
            args[ROWS] = (stretch - row % stretch).min(rows.end - row);
            for stage in stages {
                let copy = args[SCRATCH] + compiled.scratch + stage.offset;
                let source = std::mem::replace(&mut args[FIRST_PORT + stage.port], copy);
                args[ROWS] = args[ROWS].min(staging::ROWS);
                // SAFETY: these are rows of the port's array, and this part's own scratch memory.
                unsafe { stage.fill(source, copy, args[ROWS]) };
            }
            call(compiled, &args);
            row += args[ROWS];
        }
    }

    fn merge(&self, into: usize, from: usize) {
        for Accumulator { len, offset, merge, .. } in &self.step.accumulators {
            // SAFETY: both are sets in the workspace, which no other thread is using.
            unsafe { self::merge(merge, *len, into + offset, from + offset) };
        }
    }

    /// Writes the first set to the ports, or combines it with them.
    fn deliver(&self, add: bool) {
        for Accumulator { port, len, identity, offset, merge } in &self.step.accumulators {
            let (from, to) = (self.first_set(0) + offset, self.args[FIRST_PORT + port]);
            // SAFETY: both hold `len` elements, one in the workspace and one in the port's array.
            unsafe {
                if add {
                    self::merge(merge, *len, to, from);
                } else {
                    (to as *mut u8).copy_from(from as *const u8, len * identity.bytes().len());
                }
            }
        }
    }
}

/// Combines `len` elements into as many others, with the code of a [`merge_kernel`].
///
/// # Safety
/// Both must be initialised and have its dtype, and nothing else may use them meanwhile.
pub unsafe fn merge(code: &Compiled, len: usize, into: usize, from: usize) {
    call(code, &[len, 0, into, from]);
}

fn call(compiled: &Compiled, args: &[usize]) {
    // SAFETY: every caller is within a run of a step, and passes rows of the arrays and the part
    // of the workspace that its thread alone writes. Fusion keeps each port within its array.
    unsafe { compiled.code.call(args.as_ptr()) }
}

pub fn merge_kernel(op: Reduction, dtype: jounce_ir::DType) -> Kernel {
    let combine = Inst::Map(Op::Binary(op.combiner()), dtype, smallvec![0, 1]);
    Kernel {
        inner: Sizes::new(),
        ports: vec![Port { dtype, strides: smallvec![1] }; 2],
        body: vec![Inst::Load(0), Inst::Load(1), combine, Inst::Store { port: 0, value: 2 }],
    }
}
