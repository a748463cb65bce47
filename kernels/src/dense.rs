//! Code for dense arrays whose sizes are all numbers, on any device.

#![allow(unsafe_code)] // Vouches for the buffers that the CPU's code is handed.

use jounce_ir::{Error, Graph, Result, expand_convolutions};
use smallvec::SmallVec;

use crate::cpu::generator::Generator;
use crate::cpu::routines::Routine;
use crate::device::Gpu;
use crate::fusion::{self, Plan};
use crate::gpu::checks::Check;
use crate::memory::{Home, Interface};
use crate::widen::widen_halves;
use crate::{Buffer, Buffers, Device, Dump, cpu, gpu, profile};

type Inputs<'a> = SmallVec<[&'a Buffer; 32]>;

/// What code is made for.
#[derive(Clone, Copy)]
pub enum Processor {
    Cpu(Generator),
    Gpu(&'static Gpu),
}

/// Code and a memory plan.
pub struct Dense {
    device: Device,
    code: Code,
    interface: Interface,
    /// What it was compiled from, unless that was only a plan.
    graph: Option<Graph>,
}

enum Code {
    Cpu(cpu::program::Code),
    Gpu(gpu::program::Code),
}

impl Processor {
    pub fn device(self) -> Device {
        match self {
            Self::Cpu(_) => Device::CPU,
            Self::Gpu(gpu) => gpu.device,
        }
    }

    /// Compiles a simplified graph with concrete shapes.
    pub fn compile(self, graph: Graph) -> Result<Dense> {
        let (graph, checks) = self.adapt(graph)?;
        let dense = self.load(self.fuse(&graph), checks)?;
        Ok(Dense { graph: Some(graph), ..dense })
    }

    /// Rewrites a simplified graph, which may have named sizes, into what the device computes.
    pub fn adapt(self, graph: Graph) -> Result<(Graph, Vec<Check>)> {
        match self {
            Self::Cpu(_) => {
                // Cutting relies on the sizes, so it comes before the named ones get numbers.
                let graph = widen_halves(graph, |_| false);
                let graph =
                    expand_convolutions(fusion::keep_channels_last(graph), Routine::convolves);
                Ok((fusion::cut_into_pieces(&graph).unwrap_or(graph), Vec::new()))
            }
            Self::Gpu(gpu) => {
                gpu::program::adapt(graph, gpu.backend.limits(), &gpu.device.to_string())
            }
        }
    }

    /// Plans an adapted graph with concrete shapes.
    pub fn fuse(self, graph: &Graph) -> Plan {
        match self {
            Self::Cpu(_) => fusion::fuse_for_vectors(graph, Routine::accepts),
            Self::Gpu(_) => gpu::program::fuse(graph),
        }
    }

    /// Gives a plan its addresses and its kernels, which are compiled unless they are cached.
    pub fn load(self, plan: Plan, checks: Vec<Check>) -> Result<Dense> {
        let (code, interface) = match self {
            Self::Cpu(generator) => {
                let (code, interface) = cpu::program::Code::new(plan, generator)?;
                (Code::Cpu(code), interface)
            }
            Self::Gpu(gpu) => {
                let (code, interface) = gpu::program::Code::new(plan, checks, gpu)?;
                (Code::Gpu(code), interface)
            }
        };
        Ok(Dense { device: self.device(), code, interface, graph: None })
    }
}

impl Dense {
    /// See [`Program::run`](crate::Program::run).
    pub fn run(&self, inputs: &[&Buffer]) -> Result<Buffers> {
        let mut local = Inputs::new();
        self.gather(inputs.iter().copied(), &mut local)?;
        let mut results = Buffers::new();
        for &bytes in &self.interface.results {
            results.push(Buffer::uninit_on(self.device, bytes)?);
        }
        self.execute(&local, results)
    }

    /// See [`Program::update`](crate::Program::update).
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
            Code::Gpu(code) if profile::is_on() => code.profile(inputs, &results)?,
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

    /// The bytes that a run holds at once.
    pub fn footprint(&self) -> usize {
        let scratch = match &self.code {
            Code::Cpu(code) => code.scratch(),
            Code::Gpu(code) => code.scratch(),
        };
        let Interface { inputs, results, .. } = &self.interface;
        inputs.iter().chain(results).fold(scratch, |sum, &bytes| sum.saturating_add(bytes))
    }

    pub fn dump(&self) -> Dump {
        let (kernels, code) = match &self.code {
            Code::Cpu(code) => code.dump(),
            Code::Gpu(code) => code.dump(),
        };
        Dump { graph: self.graph.as_ref().map(Graph::to_string).unwrap_or_default(), kernels, code }
    }
}
