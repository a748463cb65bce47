//! From a graph to commands that a GPU runs.

use std::fmt::Write;

use jounce_ir::{DType, Error, Graph, Node, Op, Result, Role, expand_convolutions};
use smallvec::SmallVec;

use super::backend::{ALIGN, Executable, Limits, Place};
use super::checks::{self, Check};
use super::faults::Faults;
use super::schedule;
use super::script::{Command, Dispatch, MAX_GROUPS, Script};
use crate::buffer::{Buffer, Lease};
use crate::device::Gpu;
use crate::fusion::{self, Launch, Plan, Step};
use crate::memory::{self, Home, Interface, Memory, Uses};
use crate::profile;
use crate::widen::widen_halves;
use crate::{ptx, stages, wgsl};

/// Commands that share a place cannot run side by side, which small ones gain much from.
const REUSE_FROM: usize = 32 << 20;

/// The PTX of a graph, for any card that is supported.
pub fn ptx_text(source: &Graph) -> Result<String> {
    let stages = lower_stages(source, &ptx::portable_limits(), "PTX")?.into_iter();
    Ok(ptx::text(&stages.flat_map(|stage| stage.commands).collect::<Vec<_>>()))
}

/// The WGSL of a graph, within the default limits of WebGPU.
pub fn wgsl_text(source: &Graph) -> Result<String> {
    let stages = lower_stages(source, &wgsl::portable_limits(), "WGSL")?.into_iter();
    stages.map(|stage| wgsl::text(&stage.commands, &stage.places)).collect()
}

fn lower_stages(source: &Graph, limits: &Limits, device: &str) -> Result<Vec<Lowered>> {
    let lower = |graph| Ok(Lowered::of_graph(graph, limits, device)?.0);
    stages::samples(source)?.into_iter().map(lower).collect()
}

/// Rewrites a simplified graph into what a device computes, and returns the checks that it needs.
pub fn adapt(graph: Graph, limits: &Limits, device: &str) -> Result<(Graph, Vec<Check>)> {
    // A transposed convolution adds up the results of its product.
    let is_product =
        |op: &Op| matches!(op, Op::Conv(op) if op.result != Role::Input) || *op == Op::Matmul;
    let graph = widen_halves(graph, |op| limits.tensor_cores && is_product(op));
    let graph = expand_convolutions(graph, |_| false);
    let (graph, checks) = checks::add_checks(graph);
    require_dtypes(&graph, limits, device)?;
    Ok((graph, checks))
}

/// Strides cost a GPU next to nothing, so every routine reads its operands where they lie.
pub fn fuse(graph: &Graph) -> Plan {
    fusion::fuse(graph, |_, _, _| true)
}

/// A plan as commands, with a place for each array.
///
/// A run's allocations are the inputs, the results, the bounds for the checks and the flags of
/// faults if there are any, and then the arenas.
struct Lowered {
    plan: Plan,
    commands: Vec<Command>,
    places: Vec<Place>,
    /// The bytes in each allocation that follows the results.
    scratch: Vec<usize>,
    checks: Vec<Check>,
    /// The allocation that holds the bounds.
    bounds: Option<usize>,
    /// The matrices that can fail, and the allocation that holds their flags.
    faults: Option<(Faults, usize)>,
}

impl Lowered {
    fn of_graph(graph: Graph, limits: &Limits, device: &str) -> Result<(Self, Interface)> {
        let (graph, checks) = adapt(graph, limits, device)?;
        Self::new(fuse(&graph), checks, limits, device)
    }

    fn new(
        plan: Plan,
        checks: Vec<Check>,
        limits: &Limits,
        device: &str,
    ) -> Result<(Self, Interface)> {
        let outputs = plan.outputs.len() - usize::from(!checks.is_empty());
        require_room(&Uses::of(&plan), limits, device)?;

        let Script { arrays, commands, faults, .. } = schedule::schedule(&plan, limits);
        require_grids(&commands, device)?;
        let touched = |command: &Command| command.arrays().into_iter().map(|used| used.0).collect();
        let steps = commands.iter().map(touched).collect();
        let flags = faults.as_ref().map(|faults| faults.array);
        let kept: Vec<_> = plan.outputs.iter().copied().chain(flags).collect();
        let uses = Uses { arrays: &arrays, inputs: plan.inputs, outputs: &kept, steps };
        require_room(&uses, limits, device)?;
        // The checks are judged after the last command, when a fault must find the state whole.
        let last_fault = (kept.len() > outputs).then_some(commands.len());
        let is_elementwise = |time: usize| match &commands[time] {
            Command::Dispatch(dispatch) => dispatch.name == "elementwise",
            Command::Product(_) => false,
        };
        let writers = first_kernels(&plan);
        let in_place = uses.in_place(&uses.namesakes(), last_fault, |time, old, new| {
            is_elementwise(time) && writers[new].is_some_and(|launch| overwrites(launch, old, new))
        });
        let Memory { homes, arenas, mut interface } =
            uses.plan(padded, limits.allocation_bytes / ALIGN * ALIGN, REUSE_FROM, in_place)?;

        let first_arena = plan.inputs + interface.results.len();
        let locate = |home| match home {
            Home::Input(input) => (input, 0),
            Home::Result(result) => (plan.inputs + result, 0),
            Home::Arena { arena, offset } => (first_arena + arena, offset),
        };
        let place = |(home, &bytes): (&Option<Home>, &usize)| {
            let (allocation, offset) = home.map_or((0, 0), locate);
            Place { allocation, offset, bytes }
        };
        let places = homes.iter().zip(&arrays).map(place).collect();
        let allocation = |output: usize| locate(interface.outputs[output]).0;
        let bounds = (!checks.is_empty()).then(|| allocation(outputs));
        let faults = faults.map(|faults| (faults, allocation(plan.outputs.len())));
        let scratch = [interface.keep_outputs(outputs), arenas].concat();
        Ok((Self { plan, commands, places, scratch, checks, bounds, faults }, interface))
    }
}

fn padded(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(ALIGN)
}

/// Emulated doubles suit a few plain steps within an op. A whole computation in them would crawl,
/// and so would the driver's compiler.
fn require_dtypes(graph: &Graph, limits: &Limits, device: &str) -> Result<()> {
    if limits.f64 {
        return Ok(());
    }
    let is_heavy = |node: &&Node| {
        !node.op.is_exact(DType::F64)
            || matches!(node.op, Op::Matmul | Op::Linalg(_) | Op::Fourier(..))
    };
    let heavy = graph.nodes().iter().filter(is_heavy).flat_map(Node::results);
    let mut values = heavy.chain(graph.outputs().iter().copied());
    let Some(value) = values.find(|&value| graph.ty(value).dtype.real() == DType::F64) else {
        return Ok(());
    };
    let dtype = graph.ty(value).dtype;
    let cause = format!("the device {device} cannot compute in {dtype}; convert with astype");
    Err(Error::new("compile", cause).at(graph.producer(value).and_then(|node| node.origin)))
}

fn require_grids(commands: &[Command], device: &str) -> Result<()> {
    let refusal = |command: &Command| match *command {
        Command::Dispatch(Dispatch { groups, .. }) if groups > MAX_GROUPS => Some(format!(
            "a kernel of {groups} groups of threads is over the limit of {MAX_GROUPS} on {device}"
        )),
        _ => None,
    };
    commands.iter().find_map(refusal).map_or(Ok(()), |cause| Err(Error::new("compile", cause)))
}

fn require_room(uses: &Uses, limits: &Limits, device: &str) -> Result<()> {
    let most = limits.array_bytes.min(limits.allocation_bytes / ALIGN * ALIGN);
    match uses.steps.iter().flatten().map(|&array| uses.arrays[array]).find(|&bytes| bytes > most) {
        None => Ok(()),
        Some(bytes) => Err(Error::new(
            "compile",
            format!("an array of {bytes} bytes is over the limit of {most} bytes on {device}"),
        )),
    }
}

/// For each array, the first kernel that touches it, which for a result is one that writes it.
fn first_kernels(plan: &Plan) -> Vec<Option<&Launch>> {
    let mut kernels = vec![None; plan.arrays.len()];
    for step in plan.steps.iter().rev() {
        if let Step::Kernel(launch) = step {
            step.arrays().into_iter().for_each(|array| kernels[array] = Some(launch));
        }
    }
    kernels
}

/// Whether the thread that writes an element of `new` is the only one to read that of `old`, and
/// does so first. A value for a whole row is read by all of the row's threads.
fn overwrites(launch: &Launch, old: usize, new: usize) -> bool {
    let ports = launch.kernel.ports.iter().zip(&launch.bindings);
    let mut reads = ports.filter(|(_, binding)| binding.array == Some(old));
    memory::reads_first(launch, old, new) && reads.all(|(port, _)| !port.strides[1..].contains(&0))
}

/// The code of a program on one GPU.
pub struct Code {
    gpu: &'static Gpu,
    lowered: Lowered,
    /// Unless there is nothing to do.
    executable: Option<Box<dyn Executable>>,
}

impl Code {
    pub fn new(plan: Plan, checks: Vec<Check>, gpu: &'static Gpu) -> Result<(Self, Interface)> {
        let (lowered, interface) =
            Lowered::new(plan, checks, gpu.backend.limits(), &gpu.device.to_string())?;
        let Lowered { commands, places, .. } = &lowered;
        let executable = (!commands.is_empty()).then(|| gpu.backend.prepare(commands, places));
        Ok((Self { gpu, executable: executable.transpose()?, lowered }, interface))
    }

    /// Runs it on an idle device and waits, to add the whole to the profile.
    #[cold]
    pub fn profile(&self, inputs: &[&Buffer], results: &[Buffer]) -> Result<()> {
        let device = self.gpu.device;
        device.wait()?;
        let (result, time) =
            profile::timed(|| self.run(inputs, results).and_then(|()| device.wait()));
        if self.executable.is_some() {
            profile::whole_plan(&self.lowered.plan, &device.to_string()).record(time);
        }
        result
    }

    /// Queues the commands that fill `results`. It waits for them only if there are indices or
    /// matrices to check.
    pub fn run(&self, inputs: &[&Buffer], results: &[Buffer]) -> Result<()> {
        let Lowered { scratch, checks, bounds, faults, .. } = &self.lowered;
        let lease = |&bytes: &usize| Lease::new(self.gpu, bytes);
        let scratch = scratch.iter().map(lease).collect::<Result<SmallVec<[_; 2]>>>()?;
        let buffers = inputs.iter().copied().chain(results);
        let leases = buffers.map(|buffer| buffer.lease().expect("the buffer is on this device"));
        let allocations: SmallVec<[_; 32]> =
            leases.chain(&scratch).map(Lease::allocation).collect();
        if let Some(executable) = &self.executable {
            executable.launch(&allocations)?;
        }
        if let Some(bounds) = *bounds {
            let mut found = vec![[0; 2]; checks.len()];
            self.gpu.backend.download(allocations[bounds], bytemuck::cast_slice_mut(&mut found))?;
            checks::judge(checks, &found)?;
        }
        let Some((faults, flags)) = faults else { return Ok(()) };
        faults.judge(&*self.gpu.backend, allocations[*flags])
    }

    /// The bytes that a run needs beside its inputs and results.
    pub fn scratch(&self) -> usize {
        self.lowered.scratch.iter().sum()
    }

    pub fn kernel_count(&self) -> usize {
        self.lowered.commands.iter().filter(|c| matches!(c, Command::Dispatch(_))).count()
    }

    /// The steps of the plan with the commands that carry them out, and the source of the shaders.
    pub fn dump(&self) -> (String, String) {
        let mut kernels = String::new();
        for (i, step) in self.lowered.plan.steps.iter().enumerate() {
            let _ = match step {
                Step::Kernel(Launch { kernel, outer, .. }) => {
                    write!(kernels, "step {i}: kernel on {outer:?}\n{kernel}")
                }
                Step::Routine { op, .. } => writeln!(kernels, "step {i}: {}", op.name()),
                Step::Control { .. } => unreachable!("the host drives it"),
            };
        }
        for command in &self.lowered.commands {
            let _ = match command {
                Command::Dispatch(d) => {
                    writeln!(
                        kernels,
                        "launch {}: {} x {} threads",
                        d.name, d.groups, d.shader.threads
                    )
                }
                Command::Product(product) => {
                    writeln!(kernels, "library product of {}", product.dtype)
                }
            };
        }
        (kernels, self.executable.as_ref().map(|code| code.code()).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lower(text: &str, limits: &Limits) -> Result<(Lowered, Interface)> {
        Lowered::of_graph(jounce_ir::simplify(&text.parse().unwrap()), limits, "toy")
    }

    #[test]
    fn state_is_overwritten_only_by_its_one_elementwise_reader() {
        let in_place = |body: &str| {
            let text = format!("w = input f32[64,64]\ni = input i64[2]\n{body}");
            lower(&text, &wgsl::portable_limits()).unwrap().1.in_place[0]
        };
        assert!(in_place("y = add w w\nreturn y"));
        assert!(in_place("p = matmul w w\nq = matmul p p\ny = matmul q q\nreturn y"));
        assert!(!in_place("t = permute w [1,0]\ny = add w t\nreturn y"));
        assert!(!in_place("p = matmul w w\ny = matmul p w\nreturn y"));
        assert!(!in_place("y = add w w\nz = gather y i batch=0\nreturn y z"));
    }

    #[test]
    fn indices_that_are_always_in_range_need_no_check() {
        let checks = |body: &str| {
            let text = format!("x = input f32[8]\n{body}\ny = gather x i batch=0\nreturn y");
            lower(&text, &wgsl::portable_limits()).unwrap().0.checks.len()
        };
        assert_eq!(checks("i = argsort x len=8 reverse=false"), 0);
        assert_eq!(checks("i = iota len=9"), 1);
        for (limit, count) in [(7, 0), (8, 1)] {
            let inputs = "j = input i64[]\nzero = const 0:i64";
            let clamp = format!("n = const {limit}:i64\nk = max j zero\ni = min k n");
            let wrap = format!("n = const {}:i64\ni = mod j n", limit + 1);
            assert_eq!([clamp, wrap].map(|i| checks(&format!("{inputs}\n{i}"))), [count; 2]);
        }
        assert_eq!(checks("i = input i64[3]"), 1);
    }

    #[test]
    fn what_a_device_lacks_is_named() {
        let limits = Limits { f64: false, array_bytes: 1024, ..wgsl::portable_limits() };
        let cause = |ty| {
            lower(&format!("x = input {ty}\ny = neg x\nreturn y"), &limits).err().map(|e| e.cause)
        };
        assert_eq!(cause("f32[256]"), None);
        let size = "an array of 1028 bytes is over the limit of 1024 bytes on toy";
        assert_eq!(cause("f32[257]").unwrap(), size);
        for dtype in [DType::F64, DType::F64.complex()] {
            let text = format!("x = input {dtype}[2]\ny = neg x\nreturn y");
            let cause = lower(&text, &limits).err().unwrap().cause;
            assert!(cause.contains(&format!("toy cannot compute in {dtype};")), "{cause}");
        }
        for (step, runs) in
            [("mul x x", true), ("div x x", true), ("sin x", false), ("matmul x x", false)]
        {
            let text = format!("x = input f64[2,2]\ny = {step}\nz = cast y dtype=f32\nreturn z");
            assert_eq!(lower(&text, &limits).is_ok(), runs, "{step}");
        }
    }
}
