//! A compiled graph.

use jounce_ir::{Fallback, Graph, Lowered, Result, lower_sparse, simplify};
use smallvec::SmallVec;

use crate::cpu::generator::Generator;
use crate::dense::{Dense, Processor};
use crate::stages::{self, Staged};
use crate::{Buffer, Device, room};

/// The outputs of a program.
pub type Buffers = SmallVec<[Buffer; 4]>;

/// Code and a memory plan for one graph, on one device.
///
/// Its shapes are numbers, except that a dense input may have a name for its first axis. Neither
/// that length nor the count of a sparse array's entries is compiled in.
pub struct Program {
    device: Device,
    body: Body,
    fallbacks: Vec<Fallback>,
}

enum Body {
    Dense(Dense),
    Staged(Staged),
}

/// A program at each stage of compilation, as text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dump {
    /// The simplified graph.
    pub graph: String,
    /// The fused kernels and library calls, in the order in which they run.
    pub kernels: String,
    /// The machine code, PTX or WGSL of each distinct kernel.
    pub code: String,
}

/// The dump of a region, as part of its owner's.
pub(crate) fn indented(text: &str) -> String {
    text.lines().flat_map(|line| ["  ", line, "\n"]).collect()
}

/// The simplified graph of dense values that stands for a graph.
pub(crate) fn lower(graph: &Graph) -> Result<Lowered> {
    Ok(match lower_sparse(graph)? {
        Some(lowered) => Lowered { graph: simplify(&lowered.graph), ..lowered },
        None => Lowered { graph: simplify(graph), fallbacks: Vec::new(), expansions: Vec::new() },
    })
}

impl Program {
    /// Simplifies, fuses and compiles a graph.
    pub fn compile(graph: &Graph, device: Device) -> Result<Self> {
        match device.gpu() {
            Some(gpu) => Self::new(graph, Processor::Gpu(gpu)),
            None => Self::compile_with(graph, Generator::chosen()?),
        }
    }

    /// Compiles a graph for the CPU, with a particular code generator.
    pub fn compile_with(graph: &Graph, generator: Generator) -> Result<Self> {
        Self::new(graph, Processor::Cpu(generator))
    }

    pub(crate) fn new(source: &Graph, processor: Processor) -> Result<Self> {
        let Lowered { graph, mut fallbacks, expansions } = lower(source)?;
        let device = processor.device();
        room::for_operands(&fallbacks, device)?;
        room::for_operands(&expansions, device)?;
        let body = if stages::are_needed(source, &graph, device != Device::CPU) {
            Body::Staged(Staged::new(source, graph, processor)?)
        } else {
            Body::Dense(processor.compile(graph)?)
        };
        let footprint = || match &body {
            Body::Dense(dense) => dense.footprint(),
            Body::Staged(staged) => staged.footprint(),
        };
        room::for_work(&fallbacks, device, footprint)?;
        if let Body::Staged(staged) = &body {
            fallbacks.extend(staged.regions().flat_map(Self::fallbacks).cloned());
        }
        Ok(Self { device, body, fallbacks })
    }

    /// Where it runs, and where its outputs lie.
    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    /// The ops that make a sparse operand dense at each run.
    #[inline]
    pub fn fallbacks(&self) -> &[Fallback] {
        &self.fallbacks
    }

    /// Computes the outputs. Each input holds elements of the dtype that the graph expects, or the
    /// [parts](Buffer::parts) of a sparse array.
    ///
    /// An input that lies elsewhere is copied to the device, and remembers its copy. On a GPU the
    /// work may still be running when this returns.
    #[inline]
    pub fn run(&self, inputs: &[&Buffer]) -> Result<Buffers> {
        match &self.body {
            Body::Dense(dense) => dense.run(inputs),
            Body::Staged(staged) => staged.update(&mut [], inputs),
        }
    }

    /// Runs a graph whose first inputs are `state` and whose first outputs replace it, and returns
    /// the other outputs.
    ///
    /// A buffer that nothing else can see is overwritten where that is safe, and a scatter into a
    /// few rows of one writes only those. After an error the state is as it was.
    #[inline]
    pub fn update(&self, state: &mut [Buffer], inputs: &[&Buffer]) -> Result<Buffers> {
        match &self.body {
            Body::Dense(dense) => dense.update(state, inputs),
            Body::Staged(staged) => staged.update(state, inputs),
        }
    }

    /// The number of generated kernels that a run launches, for a few dozen stored entries where
    /// that matters. Those of each loop and branch count once.
    pub fn kernel_count(&self) -> usize {
        match &self.body {
            Body::Dense(dense) => dense.kernel_count(),
            Body::Staged(staged) => staged.kernel_count(),
        }
    }

    /// The graph, the kernels and their code.
    pub fn dump(&self) -> Dump {
        match &self.body {
            Body::Dense(dense) => dense.dump(),
            Body::Staged(staged) => staged.dump(),
        }
    }
}
