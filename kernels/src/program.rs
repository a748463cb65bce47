//! A compiled graph.

#![allow(unsafe_code)] // Vouches for the buffers that the CPU's code is handed.

use jounce_ir::{Error, Fallback, Graph, Result, Type, simplify};
use smallvec::SmallVec;

use crate::cpu::generator::Generator;
use crate::memory::{Home, Interface};
use crate::{Buffer, Device, cpu, gpu};

/// The outputs of a program.
pub type Buffers = SmallVec<[Buffer; 4]>;

type Inputs<'a> = SmallVec<[&'a Buffer; 32]>;

/// Code and a memory plan for one graph with concrete shapes, on one device.
pub struct Program {
    device: Device,
    code: Code,
    interface: Interface,
    fallbacks: Vec<Fallback>,
}

enum Code {
    Cpu(cpu::program::Code),
    Gpu(gpu::program::Code),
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

/// The simplified graph, if all its sizes are numbers.
pub(crate) fn concrete(graph: &Graph) -> Result<Graph> {
    let graph = simplify(graph);
    let values = graph.inputs().iter().copied().chain(graph.nodes().iter().map(|n| n.result()));
    let is_named = |ty: &&Type| ty.shape.iter().any(|dim| dim.fixed().is_none());
    if let Some(ty) = values.map(|value| graph.ty(value)).find(is_named) {
        return Err(Error::new("compile", format!("the sizes of {ty} are not all known")));
    }
    Ok(graph)
}

impl Program {
    /// Simplifies, fuses and compiles a graph.
    pub fn compile(graph: &Graph, device: Device) -> Result<Self> {
        let Some(gpu) = device.gpu() else {
            return Self::compile_with(graph, Generator::chosen()?);
        };
        let (code, interface) = gpu::program::Code::new(concrete(graph)?, gpu)?;
        Ok(Self { device, code: Code::Gpu(code), interface, fallbacks: Vec::new() })
    }

    /// Compiles a graph for the CPU, with a particular code generator.
    pub fn compile_with(graph: &Graph, generator: Generator) -> Result<Self> {
        let (code, interface) = cpu::program::Code::new(concrete(graph)?, generator)?;
        Ok(Self { device: Device::CPU, code: Code::Cpu(code), interface, fallbacks: Vec::new() })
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

    /// Computes the outputs. Each input holds elements of the dtype that the graph expects.
    ///
    /// An input that lies elsewhere is copied to the device, and remembers its copy. On a GPU the
    /// work may still be running when this returns.
    pub fn run(&self, inputs: &[&Buffer]) -> Result<Buffers> {
        let mut local = Inputs::new();
        self.gather(inputs.iter().copied(), &mut local)?;
        let mut results = Buffers::new();
        for &bytes in &self.interface.results {
            results.push(Buffer::uninit_on(self.device, bytes)?);
        }
        self.execute(&local, results)
    }

    /// Runs a graph whose first inputs are `state` and whose first outputs replace it, and returns
    /// the other outputs.
    ///
    /// A buffer that nothing else can see is overwritten where that is safe. After an error the
    /// state is as it was.
    pub fn update(&self, state: &mut [Buffer], inputs: &[&Buffer]) -> Result<Buffers> {
        let Interface { outputs, results, in_place, .. } = &self.interface;
        let mut reused: SmallVec<[Option<usize>; 32]> = SmallVec::from_elem(None, results.len());
        for (i, (buffer, &in_place)) in state.iter_mut().zip(in_place).enumerate() {
            if let Home::Result(result) = outputs[i]
                && in_place
                && buffer.claim(self.device)
            {
                reused[result] = Some(i);
            }
        }
        let mut local = Inputs::new();
        self.gather(state.iter().chain(inputs.iter().copied()), &mut local)?;
        let result = |(&bytes, reused): (&usize, &Option<usize>)| {
            reused.map_or_else(|| Buffer::uninit_on(self.device, bytes), |i| Ok(state[i].clone()))
        };
        let results = results.iter().zip(&reused).map(result).collect::<Result<_>>()?;
        let mut outputs = self.execute(&local, results)?.into_iter();
        drop(local);
        state.iter_mut().zip(&mut outputs).for_each(|(old, new)| *old = new);
        Ok(outputs.collect())
    }

    /// Checks the sizes of the inputs, and lists them as they lie on the device.
    #[inline]
    fn gather<'a>(
        &self,
        inputs: impl Iterator<Item = &'a Buffer> + Clone,
        local: &mut Inputs<'a>,
    ) -> Result<()> {
        let (given, expected) = (inputs.clone().map(Buffer::len), &self.interface.inputs);
        if !given.clone().eq(expected.iter().copied()) {
            let given: Vec<_> = given.collect();
            let cause = format!("expected inputs of {expected:?} bytes, not {given:?}");
            return Err(Error::new("run", cause));
        }
        for input in inputs {
            local.push(input.on(self.device)?);
        }
        Ok(())
    }

    /// Fills `results`, which nothing outside this run can see, from gathered inputs.
    fn execute(&self, inputs: &[&Buffer], results: Buffers) -> Result<Buffers> {
        match &self.code {
            // SAFETY: the inputs have been checked and brought to the host. Each result is fresh,
            // or is a claimed input that the interface lets it replace.
            Code::Cpu(code) => unsafe { code.run(inputs, &results) }?,
            Code::Gpu(code) => code.run(inputs, &results)?,
        }
        // Results are numbered in the order of the outputs, so equal counts mean equal lists.
        if results.len() == self.interface.outputs.len() {
            return Ok(results);
        }
        let output = |home: &Home| match *home {
            Home::Input(input) => inputs[input].clone(),
            Home::Result(result) => results[result].clone(),
            Home::Arena { .. } => unreachable!("an output outlives the run"),
        };
        Ok(self.interface.outputs.iter().map(output).collect())
    }

    /// The number of generated kernels that a run launches.
    pub fn kernel_count(&self) -> usize {
        match &self.code {
            Code::Cpu(code) => code.kernel_count(),
            Code::Gpu(code) => code.kernel_count(),
        }
    }

    /// The graph, the kernels and their code.
    pub fn dump(&self) -> Dump {
        let (graph, (kernels, code)) = match &self.code {
            Code::Cpu(code) => (code.graph(), code.dump()),
            Code::Gpu(code) => (code.graph(), code.dump()),
        };
        Dump { graph: graph.to_string(), kernels, code }
    }
}
