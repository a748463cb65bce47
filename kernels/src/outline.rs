//! The steps of a program and the flow of data between them, without any code.

use jounce_ir::{Dim, Graph, Result};

use crate::cpu::generator::Generator;
use crate::dense::Processor;
use crate::fusion::Step;
use crate::kernel::Inst;
use crate::{profile, program, stages};

/// What a graph runs on the CPU, after simplification and fusion.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outline {
    /// The steps, each after those whose results it reads.
    pub steps: Vec<OutlineStep>,
    /// Where each output comes from. A constant comes from nowhere.
    pub outputs: Vec<Vec<Producer>>,
}

/// A fused kernel, a precompiled routine such as a matrix product, or a whole loop.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutlineStep {
    /// Whether it is generated from fused ops.
    pub is_kernel: bool,
    /// The ops of a kernel, such as `2 mul, exp`, or the name of anything else.
    pub ops: String,
    /// What it works on. A count of stored entries is a typical one.
    pub sizes: String,
    /// Where its operands come from, in order and each once.
    pub reads: Vec<Producer>,
}

/// Where some data comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Producer {
    /// The graph's input at this position.
    Input(usize),
    /// The step at this position.
    Step(usize),
}

/// The producers of each of some arrays. One that is joined from parts has several.
pub(crate) type Producers = Vec<Vec<Producer>>;

/// Outlines a graph whose shapes are numbers. The inputs after the first `named` are constants.
pub fn outline(source: &Graph, named: usize) -> Result<Outline> {
    let graph = program::lower(source)?.graph;
    let mut inputs = Producers::new();
    for (i, &input) in source.inputs().iter().enumerate() {
        let ty = source.ty(input);
        let parts = ty.storage.parts(ty.dtype, &ty.shape, &Dim::int(0));
        inputs.extend(
            parts.iter().map(|_| Vec::from_iter((i < named).then_some(Producer::Input(i)))),
        );
    }
    let mut outline = Outline::default();
    outline.outputs = if stages::are_needed(source, &graph, false) {
        stages::outline(source, &graph, inputs, &mut outline)?
    } else {
        outline.add_dense(graph, inputs)?
    };
    Ok(outline)
}

impl Outline {
    /// Adds the steps of a simplified dense graph, and returns the producers of its outputs.
    pub(crate) fn add_dense(&mut self, graph: Graph, mut arrays: Producers) -> Result<Producers> {
        let processor = Processor::Cpu(Generator::chosen()?);
        let plan = processor.fuse(&processor.adapt(graph)?.0);
        arrays.resize(plan.arrays.len(), Vec::new());
        for step in &plan.steps {
            let (reads, writes) = accesses(step);
            let profile::ProfileRow { ops, sizes, .. } = profile::describe(step, 0);
            let reads = reads.iter().flat_map(|&array| &arrays[array]).copied().collect();
            let is_kernel = matches!(step, Step::Kernel(_));
            let producer = self.add(OutlineStep { is_kernel, ops, sizes, reads });
            for array in writes {
                // A kernel may fill only a part. Work in place has read what it replaces.
                if !is_kernel {
                    arrays[array].clear();
                }
                arrays[array].push(producer);
            }
        }
        Ok(plan.outputs.iter().map(|&array| distinct(arrays[array].clone())).collect())
    }

    pub(crate) fn add(&mut self, step: OutlineStep) -> Producer {
        self.steps.push(OutlineStep { reads: distinct(step.reads), ..step });
        Producer::Step(self.steps.len() - 1)
    }
}

pub(crate) fn distinct(mut producers: Vec<Producer>) -> Vec<Producer> {
    producers.sort();
    producers.dedup();
    producers
}

/// The arrays that a step reads, and those that it writes.
fn accesses(step: &Step) -> (Vec<usize>, Vec<usize>) {
    match step {
        Step::Kernel(launch) => {
            let (mut reads, mut writes) = (Vec::new(), Vec::new());
            for inst in &launch.kernel.body {
                match *inst {
                    Inst::Load(port) => reads.extend(launch.bindings[port].array),
                    Inst::Store { port, .. } | Inst::Accumulate { port, .. } => {
                        writes.extend(launch.bindings[port].array);
                    }
                    _ => {}
                }
            }
            (reads, writes)
        }
        Step::Routine { operands, result, .. } => {
            (operands.iter().map(|operand| operand.0).collect(), vec![*result])
        }
        Step::Control { operands, results, .. } => (operands.clone(), results.clone()),
    }
}
