//! Programs that the host drives: a list of stages over a table of buffers and a table of sizes.
//!
//! 1. [`host`] takes out of a graph the steps that the host has a part in.
//! 2. [`partition`] groups the rest into graphs that have named sizes and graphs that have none.
//! 3. [`varying`] plans each of the former once, for all sizes.
//! 4. [`run`] goes through the list, and [`control`] through the steps of a loop.

mod affine;
mod control;
mod expand;
mod host;
mod outline;
mod partition;
mod patch;
mod ports;
mod replace;
mod run;
mod varying;

use std::fmt::Write;
use std::sync::Arc;

use jounce_ir::{Entries, Graph, Op, Origin, Result, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cpu::generator::Generator;
use crate::dense::{Dense, Processor};
use crate::program::{self, indented};
use crate::ranks::Exchanger;
use crate::{Device, Dump, Program, gpu};
use control::Driver;
use host::Action;
pub use outline::outline;
use partition::{Job, Part};
use patch::Patch;
use ports::{Names, Ports};
pub use run::host_steps;
pub use varying::Recent;
use varying::Varying;

/// The stages of a program.
pub struct Staged {
    device: Device,
    graph: Graph,
    ports: Ports,
    stages: Vec<Stage>,
    /// The lengths of the two tables. The first slots hold the parts of the inputs.
    slots: usize,
    sizes: usize,
    /// The slot of each part of each output.
    outputs: Vec<usize>,
    /// The inputs that a patch may write to.
    patched: Vec<usize>,
    /// The inputs that the last stage may overwrite, which are its first operands.
    replaced: Vec<usize>,
}

struct Stage {
    work: Work,
    /// The slots that it reads, those that it fills, and those that nothing later reads.
    operands: Vec<usize>,
    results: Vec<usize>,
    frees: Vec<usize>,
    origin: Option<Origin>,
}

/// The operands of the host's steps are those of [`Action`]. `size` is a place in the table.
enum Work {
    Fixed(Box<Dense>),
    Varying(Box<Varying>),
    Patch(Patch),
    Require(Arc<str>),
    Nonzero {
        size: usize,
    },
    Distinct {
        bound: usize,
        size: usize,
    },
    Ranks,
    Count {
        size: usize,
    },
    Pack,
    Part(usize),
    Indices {
        size: usize,
    },
    Collective(Box<Exchanger>),
    Drive(Driver<Program>),
    /// Work of the CPU, whose results go back to this GPU.
    Factorise(Box<Work>, Device),
}

/// Whether it takes stages to run `graph`, which is `source` lowered and simplified.
pub fn are_needed(source: &Graph, graph: &Graph, on_gpu: bool) -> bool {
    let mut ports = source.inputs().iter().chain(source.outputs());
    let is_special = |op: &Op| match op {
        Op::Entries(op) => {
            matches!(op, Entries::Require(_) | Entries::TransposedProduct(_) | Entries::Pack(..))
        }
        Op::Collective(_) => true,
        Op::Control(_) => on_gpu || !control::is_dense(op),
        Op::Linalg(op) => on_gpu && !gpu::has_routine(*op),
        _ => op.has_names(),
    };
    ports.any(|&value| source.ty(value).storage.is_sparse())
        || graph.inputs().iter().any(|&input| graph.ty(input).shape.has_names())
        || graph.nodes().iter().any(|node| is_special(&node.op) || node.op.defines().is_some())
        || !patch::find(source, graph).is_empty()
}

/// The graphs with concrete shapes that a GPU would run for this one, at typical sizes.
pub fn samples(source: &Graph) -> Result<Vec<Graph>> {
    let graph = program::lower(source)?.graph;
    if !are_needed(source, &graph, true) {
        return Ok(vec![graph]);
    }
    Ports::new(source, &graph, &mut Names::default())?;
    let mut graphs = Vec::new();
    for part in partition::partition(&host::split(&graph, &FxHashSet::default(), true)?) {
        match part.job {
            Job::Fixed(graph) | Job::Varying(graph) => graphs.push(varying::sample(&graph)?),
            Job::Host(Action::Drive(driver), _) => {
                for region in &driver.programs {
                    graphs.extend(samples(region)?);
                }
            }
            Job::Host(..) => {}
        }
    }
    Ok(graphs)
}

impl Staged {
    /// Compiles `graph`, which is `source` lowered and simplified.
    pub fn new(source: &Graph, graph: Graph, processor: Processor) -> Result<Self> {
        let (device, mut names) = (processor.device(), Names::default());
        let ports = Ports::new(source, &graph, &mut names)?;
        let (patched, chains): (Vec<_>, Vec<_>) = patch::find(source, &graph).into_iter().unzip();
        let scatters = chains.into_iter().flatten().collect();
        let split = host::split(&graph, &scatters, device != Device::CPU)?;

        let mut table = FxHashMap::<Value, usize>::default();
        let mut slots = |values: &[Value]| {
            let slot = |&value: &Value| {
                let next = table.len();
                *table.entry(value).or_insert(next)
            };
            values.iter().map(slot).collect::<Vec<_>>()
        };
        slots(&split.graph.inputs()[..graph.inputs().len()]);
        let (mut stages, mut parts) = (Vec::new(), partition::partition(&split));
        let replaced = match parts.last_mut() {
            Some(last) if graph.communicates() => replace::align(source, &split.graph, last)?,
            _ => Vec::new(),
        };
        for Part { job, operands, results } in parts {
            let origin = if let Job::Host(_, origin) = job { origin } else { None };
            let work = Work::new(job, &mut names, processor)?;
            let (operands, results) = (slots(&operands), slots(&results));
            stages.push(Stage { work, operands, results, frees: Vec::new(), origin });
        }
        let outputs = slots(split.graph.outputs());

        let mut read_later: FxHashSet<usize> = outputs.iter().copied().collect();
        for stage in stages.iter_mut().rev() {
            stage.frees.extend(stage.operands.iter().filter(|&&slot| read_later.insert(slot)));
        }
        let (slots, sizes) = (table.len(), names.len());
        Ok(Self { device, graph, ports, stages, slots, sizes, outputs, patched, replaced })
    }

    /// The most bytes that a stage of fixed sizes holds at once.
    pub fn footprint(&self) -> usize {
        let footprint = |stage: &Stage| match &stage.work {
            Work::Fixed(dense) => dense.footprint(),
            Work::Varying(varying) => varying.footprint(),
            _ => 0,
        };
        self.stages.iter().map(footprint).max().unwrap_or(0)
    }

    pub fn kernel_count(&self) -> usize {
        let count = |stage: &Stage| match &stage.work {
            Work::Fixed(dense) => dense.kernel_count(),
            Work::Varying(varying) => varying.sample().map_or(0, |dense| dense.kernel_count()),
            Work::Patch(_) => usize::from(self.device != Device::CPU),
            _ => 0,
        };
        self.stages.iter().map(count).chain(self.regions().map(Program::kernel_count)).sum()
    }

    /// The programs of the loops and branches that the host drives.
    pub fn regions(&self) -> impl Iterator<Item = &Program> {
        self.stages.iter().flat_map(|stage| match &stage.work {
            Work::Drive(driver) => &driver.programs[..],
            _ => &[],
        })
    }

    pub fn dump(&self) -> Dump {
        let (mut kernels, mut code) = (String::new(), String::new());
        for (i, Stage { work, operands, results, .. }) in self.stages.iter().enumerate() {
            let (title, dump) = work.dump();
            let _ = writeln!(kernels, "stage {i}: {title}, from {operands:?} to {results:?}");
            if let Some(dump) = dump {
                kernels += &dump.kernels;
                let _ = write!(code, "stage {i}:\n{}", dump.code);
            }
        }
        Dump { graph: self.graph.to_string(), kernels, code }
    }
}

impl Work {
    fn new(job: Job, names: &mut Names, processor: Processor) -> Result<Self> {
        Ok(match job {
            Job::Fixed(graph) => Self::Fixed(processor.compile(graph)?.into()),
            Job::Varying(graph) => Self::Varying(Varying::new(graph, names, processor)?.into()),
            Job::Host(action, origin) => match action {
                Action::Patch { op, table } => {
                    Self::Patch(Patch::new(&op, &table, origin, processor))
                }
                Action::Require(text) => Self::Require(text),
                Action::Nonzero(len) => Self::Nonzero { size: names.define(&len)? },
                Action::Distinct(len, bound) => Self::Distinct { bound, size: names.define(&len)? },
                Action::Ranks => Self::Ranks,
                Action::Count(len) => Self::Count { size: names.define(&len)? },
                Action::Pack => Self::Pack,
                Action::Part(part) => Self::Part(part),
                Action::Indices(len) => Self::Indices { size: names.define(&len)? },
                Action::Collective(op, operand) => {
                    Self::Collective(Exchanger::new(op, operand, processor.device()).into())
                }
                Action::Drive(driver) => Self::Drive(driver.compile(processor)?),
                Action::Dense(graph) => Self::Fixed(processor.compile(graph)?.into()),
                Action::Factorise(graph) => {
                    let varies = graph.ty(graph.inputs()[0]).shape.has_names();
                    let job = if varies { Job::Varying(graph) } else { Job::Fixed(graph) };
                    let work = Self::new(job, names, Processor::Cpu(Generator::chosen()?))?;
                    Self::Factorise(work.into(), processor.device())
                }
            },
        })
    }

    /// The name of what the host computes by itself, if anything.
    fn on_host(&self) -> Option<&'static str> {
        match self {
            Self::Require(_) => Some("require"),
            Self::Nonzero { .. } => Some("nonzero"),
            Self::Distinct { .. } => Some("distinct"),
            Self::Ranks => Some("ranks"),
            Self::Collective(exchanger) => Some(exchanger.name()),
            Self::Count { .. } => Some("read a count"),
            _ => None,
        }
    }

    /// What it does, and its code if it has any.
    fn dump(&self) -> (String, Option<Dump>) {
        match self {
            Self::Fixed(dense) => ("fixed sizes".into(), Some(dense.dump())),
            Self::Varying(varying) => {
                (varying.to_string(), varying.sample().ok().map(|dense| dense.dump()))
            }
            Self::Patch(patch) => (patch.to_string(), None),
            Self::Factorise(work, _) => {
                let (title, dump) = work.dump();
                (format!("on the host, {title}"), dump)
            }
            Self::Pack => ("pack".into(), None),
            Self::Part(_) | Self::Indices { .. } => ("unpack".into(), None),
            Self::Drive(driver) => {
                let dumps = driver.programs.iter().map(Program::dump);
                let (kernels, code) =
                    dumps.map(|dump| (indented(&dump.kernels), dump.code)).collect();
                (driver.name.into(), Some(Dump { graph: String::new(), kernels, code }))
            }
            _ => (self.on_host().expect("the host does the rest").into(), None),
        }
    }
}
