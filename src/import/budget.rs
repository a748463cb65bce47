//! What one import may spend. A few bytes can ask for any number of nodes, or for a constant that
//! takes years to compute, so time and memory are held to a multiple of the size of the files.

use std::cell::RefCell;

use jounce_ir::{Control, Graph, Node, Op, Value};

use super::error;
use crate::{Error, Result, eager};

/// The most nodes, once functions, windows and layers are spelled out.
pub const MAX_NODES: usize = 500_000;

/// The memory that a node may take until its graph is finished.
const NODE_BYTES: usize = 4000;

/// Memory is looked for this many nodes ahead.
const STRIDE: usize = 1024;

/// The longest name that a graph may have to repeat.
const MAX_NAME: usize = 4096;

/// The bytes that may be read, and the operations on constants, whatever the size of the files.
const BASE_BYTES: usize = 1 << 24;
const BASE_WORK: usize = 1 << 31;

/// How many more of both each byte of the files allows.
const PER_BYTE: usize = 64;

/// What it counts for in operations to copy a node, to compile one, and to keep a byte.
const COPYING: f64 = 256.0;
const COMPILING: f64 = 8192.0;
const KEEPING: f64 = 4.0;

#[derive(Default)]
struct Budget {
    /// The bytes in the model's files.
    size: usize,
    nodes: usize,
    read: usize,
    work: f64,
    /// The first limit that was passed. A translation may try another way after an error, so this
    /// one stays.
    fault: Option<Error>,
}

thread_local! {
    /// Arrays are computed deep inside ops, where no argument reaches.
    static BUDGET: RefCell<Budget> = RefCell::default();
}

/// Runs an import on a new budget.
pub fn within<T>(import: impl FnOnce() -> Result<T>) -> Result<T> {
    BUDGET.take();
    let result = eager::vetted(compute, import);
    BUDGET.take().fault.map_or(result, Err)
}

fn spend(change: impl FnOnce(&mut Budget) -> Result<(), String>) -> Result<()> {
    BUDGET.with_borrow_mut(|budget| {
        if budget.fault.is_none() {
            budget.fault = change(budget).err().map(error);
        }
        budget.fault.clone().map_or(Ok(()), Err)
    })
}

impl Budget {
    fn allowed(&self, base: usize) -> usize {
        self.size.saturating_mul(PER_BYTE).saturating_add(base)
    }

    fn add_work(&mut self, work: f64) -> Result<(), String> {
        self.work += work;
        let limit = self.allowed(BASE_WORK);
        if self.work <= limit as f64 {
            return Ok(());
        }
        Err(format!("computing the model's constants is over the limit of {limit} operations"))
    }
}

/// Counts one of the model's files.
pub fn add_file(len: usize) {
    BUDGET.with_borrow_mut(|budget| budget.size = budget.size.saturating_add(len));
}

/// What a node with this many inputs and outputs counts as.
pub fn weight_of_node(operands: usize) -> usize {
    1 + operands / 4
}

/// Counts nodes that are about to be built.
pub fn add_nodes(count: usize) -> Result<()> {
    spend(|budget| {
        let before = budget.nodes;
        budget.nodes = before.saturating_add(count);
        if budget.nodes > MAX_NODES {
            return Err(too_many_nodes());
        }
        match budget.nodes / STRIDE == before / STRIDE {
            true => Ok(()),
            false => jounce_kernels::require_room((budget.nodes + STRIDE) * NODE_BYTES)
                .map_err(|error| error.cause),
        }
    })
}

pub fn too_many_nodes() -> String {
    format!("the model is over the limit of {MAX_NODES} nodes")
}

/// Counts bytes that are about to be read or made, perhaps not for the first time.
pub fn add_bytes(len: usize) -> Result<()> {
    spend(|budget| {
        budget.read = budget.read.saturating_add(len);
        let limit = budget.allowed(BASE_BYTES);
        if budget.read <= limit {
            return Ok(());
        }
        Err(format!("the model expands to over the limit of {limit} bytes"))
    })
}

/// Counts a graph that was built only to be looked at.
pub fn add_copy(graph: &Graph) -> Result<()> {
    spend(|budget| budget.add_work(graph.nodes().len() as f64 * COPYING))
}

/// Counts a program that is about to run.
pub fn compute(graph: &Graph) -> Result<()> {
    let bytes = |&value: &Value| elements(graph, value) * graph.ty(value).dtype.size() as f64;
    let kept: f64 = graph.outputs().iter().map(bytes).sum();
    let compiling = graph.nodes().len() as f64 * COMPILING;
    spend(|budget| budget.add_work(compiling + work(graph) + kept * KEEPING))
}

pub fn check_name(name: &str) -> Result<()> {
    ensure!(name.len() <= MAX_NAME, "a name is over the limit of {MAX_NAME} bytes");
    Ok(())
}

/// An array with a named size is never computed at import.
fn elements(graph: &Graph, value: Value) -> f64 {
    graph.ty(value).shape.iter().map(|dim| dim.fixed().unwrap_or(0) as f64).product()
}

/// Roughly how many operations a run takes. Regions nest only to a small depth.
fn work(graph: &Graph) -> f64 {
    let of_node = |node: &Node| {
        let touched = node.operands.iter().copied().chain(node.results());
        let regions: f64 = node.op.regions().map(|region| work(region)).sum();
        1.0 + touched.map(|value| elements(graph, value)).sum::<f64>()
            + match &node.op {
                Op::Control(control) => match &**control {
                    Control::While { .. } => f64::INFINITY,
                    Control::Scan { len, .. } => (regions + 1.0) * len.fixed().unwrap_or(1) as f64,
                    _ => regions,
                },
                // Vector units take many products at once.
                _ => regions + products(graph, node) / 8.0,
            }
    };
    graph.nodes().iter().map(of_node).sum()
}

/// The multiplications of the ops that have more of them than elements.
fn products(graph: &Graph, node: &Node) -> f64 {
    let operand = |i: usize| node.operands[i];
    let from_end = |value: Value, back: usize| {
        let len = graph.ty(value).shape.iter().rev().nth(back).and_then(|dim| dim.fixed());
        len.unwrap_or(1).max(1) as f64
    };
    match &node.op {
        Op::Matmul => elements(graph, node.result()) * from_end(operand(0), 0),
        Op::Linalg(_) => elements(graph, operand(0)) * from_end(operand(0), 0),
        Op::Conv(conv) => {
            let [_, weights, output] = conv.by_role([operand(0), operand(1)], node.result());
            let filters = from_end(weights, 0) * from_end(weights, 1);
            elements(graph, output) * elements(graph, weights) / filters
        }
        _ => 0.0,
    }
}
