//! Takes out of a graph the steps that the host has a part in.

use std::sync::Arc;

use jounce_ir::{
    Axes, Builder, Collective, Dim, Entries, Graph, Node, Op, Origin, Reduction, Result, Side,
    Type, Value, Values,
};
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::control::{self, Driver};
use super::expand;
use crate::gpu;

/// A graph of what a device does by itself. The result of each host step is one more input.
pub struct Split {
    pub graph: Graph,
    /// In order.
    pub steps: Vec<HostStep>,
}

pub struct HostStep {
    pub action: Action,
    pub operands: Values,
    pub results: Values,
    /// How many of the graph's nodes come before it.
    pub position: usize,
    pub origin: Option<Origin>,
}

#[derive(Clone)]
pub enum Action {
    /// `(table, indices, updates, old rows)`: a scatter, in place if it can be.
    Patch { op: Op, table: Type },
    /// The op. On a GPU a fourth operand says whether all hold, so that one byte is read back.
    Require(Arc<str>),
    /// The op, on the CPU.
    Nonzero(Dim),
    /// The op with its bound, on the CPU.
    Distinct(Dim, usize),
    /// `(distinct, keys)`: a search for the keys among the distinct ones, on the CPU.
    Ranks,
    /// `(count: i64[])`: defines a name, and has no result.
    Count(Dim),
    /// `(parts..)`: a sparse array.
    Pack,
    /// `(sparse)`: the part with this number.
    Part(usize),
    /// `(sparse)`: its indices, whose count this name is.
    Indices(Dim),
    /// The op, with the type of its operand.
    Collective(Collective, Type),
    /// A loop, a branch or a checkpoint.
    Drive(Driver<Arc<Graph>>),
    /// One that the CPU runs by itself, as the only node of this graph.
    Dense(Graph),
    /// A factorisation that the CPU runs for a GPU, as the only node of this graph.
    Factorise(Graph),
}

impl Action {
    /// The name that it defines.
    pub fn defines(&self) -> Option<&Dim> {
        match self {
            Self::Nonzero(len) | Self::Distinct(len, _) | Self::Count(len) | Self::Indices(len) => {
                Some(len)
            }
            _ => None,
        }
    }

    /// Whether other ranks take part in it.
    pub fn communicates(&self) -> bool {
        match self {
            Self::Collective(..) => true,
            Self::Drive(driver) => driver.programs.iter().any(|region| region.communicates()),
            _ => false,
        }
    }
}

/// Splits a simplified graph. `patches` are the scatters that may work in place.
pub fn split(graph: &Graph, patches: &FxHashSet<Value>, on_gpu: bool) -> Result<Split> {
    let (mut b, mut steps) = (Builder::default(), Vec::new());
    let inputs = b.inputs_like(graph);
    let outputs = b.splice(graph, &inputs, &mut |b, node, operands| {
        let types: SmallVec<[_; 1]> = node.results().map(|result| graph.ty(result)).collect();
        let mut splitter = Splitter { b, steps: &mut steps, types: &types };
        Ok(smallvec![match &node.op {
            Op::Control(_) if !on_gpu && control::is_dense(&node.op) => {
                return splitter.alone(Action::Dense, &node.op, operands);
            }
            &Op::Linalg(op) if on_gpu && !gpu::has_routine(op) => {
                return splitter.alone(Action::Factorise, &node.op, operands);
            }
            Op::Control(op) => {
                let (driver, operands) = Driver::new(splitter.b, op, operands, &types)?;
                return Ok(splitter.add(Action::Drive(driver), &operands));
            }
            &Op::Collective(op) => {
                splitter.step(Action::Collective(op, graph.ty(node.operands[0]).clone()), operands)
            }
            Op::Scatter { batch, .. } if patches.contains(&node.result()) => {
                splitter.patch(node, *batch, operands)
            }
            Op::Entries(Entries::Count(len)) => {
                splitter.push(Action::Count(len.clone()), operands, Values::new());
                splitter.b.apply(Op::Iota(len.clone()), &[])
            }
            Op::Entries(Entries::Pack(..)) => splitter.step(Action::Pack, operands),
            Op::Entries(Entries::Values(_)) => splitter.step(Action::Part(0), operands),
            Op::Entries(Entries::Indices(len)) =>
                splitter.step(Action::Indices(len.clone()), operands),
            Op::Entries(Entries::Indptr) => splitter.step(Action::Part(2), operands),
            Op::Search(Side::Left) if !on_gpu && searches_own_keys(graph, node) => {
                splitter.step(Action::Ranks, operands)
            }
            Op::Entries(op) if on_gpu => splitter.on_gpu(op, operands),
            Op::Entries(op) => splitter.on_cpu(op, operands),
            op => splitter.b.apply(op.clone(), operands),
        }])
    })?;
    Ok(Split { graph: b.finish(outputs), steps })
}

fn searches_own_keys(graph: &Graph, search: &Node) -> bool {
    graph.producer(search.operands[0]).is_some_and(|list| {
        matches!(list.op, Op::Entries(Entries::Distinct { .. }))
            && list.operands[0] == search.operands[1]
    })
}

/// Rewrites one node, whose results have these types.
struct Splitter<'a> {
    b: &'a mut Builder,
    steps: &'a mut Vec<HostStep>,
    types: &'a [&'a Type],
}

impl Splitter<'_> {
    /// Fetching the old rows checks the indices before anything is written, and lets a later error
    /// put them back. An update that is computed from them has fetched them already.
    fn patch(&mut self, node: &Node, batch: usize, x: &[Value]) -> Value {
        let old = self.b.apply(Op::Gather { batch }, &x[..2]);
        let action = Action::Patch { op: node.op.clone(), table: self.types[0].clone() };
        self.step(action, &[x[0], x[1], x[2], old])
    }

    /// A step with a graph of one node.
    fn alone(&mut self, action: fn(Graph) -> Action, op: &Op, x: &[Value]) -> Result<Values> {
        let mut own = Builder::default();
        own.origin = self.b.origin;
        let inputs: Vec<_> = x.iter().map(|&x| own.input(self.b.ty(x).clone())).collect();
        let outputs = own.try_apply(op.clone(), &inputs)?;
        Ok(self.add(action(own.finish(outputs)), x))
    }

    fn on_cpu(&mut self, op: &Entries, x: &[Value]) -> Value {
        match op {
            Entries::Require(text) => self.step(Action::Require(text.clone()), x),
            Entries::Nonzero { len } => self.step(Action::Nonzero(len.clone()), x),
            Entries::Distinct { len, bound } => self.step(Action::Distinct(len.clone(), *bound), x),
            _ => self.b.apply(Op::Entries(op.clone()), x),
        }
    }

    fn on_gpu(&mut self, op: &Entries, x: &[Value]) -> Value {
        match op {
            Entries::Require(text) => {
                let axes = Axes::all(self.b.ty(x[1]).rank());
                let all = self.b.apply(Op::Reduce(Reduction::Min, axes), &[x[1]]);
                self.step(Action::Require(text.clone()), &[x[0], x[1], x[2], all])
            }
            Entries::Nonzero { len } => self.nonzero(x[0], len),
            Entries::Distinct { len, .. } => {
                let (sorted, is_first) = expand::runs(self.b, x[0]);
                let firsts = self.nonzero(is_first, len);
                self.b.apply(Op::Gather { batch: 0 }, &[sorted, firsts])
            }
            Entries::TransposedProduct(len) => expand::transposed_product(self.b, len, x),
            _ => self.b.apply(Op::Entries(op.clone()), x),
        }
    }

    fn nonzero(&mut self, flags: Value, len: &Dim) -> Value {
        let (running, total) = expand::counts(self.b, flags);
        self.push(Action::Count(len.clone()), &[total], Values::new());
        expand::rises(self.b, running, len)
    }

    fn step(&mut self, action: Action, operands: &[Value]) -> Value {
        self.add(action, operands)[0]
    }

    fn add(&mut self, action: Action, operands: &[Value]) -> Values {
        let results: Values = self.types.iter().map(|&ty| self.b.input(ty.clone())).collect();
        self.push(action, operands, results.clone());
        results
    }

    fn push(&mut self, action: Action, operands: &[Value], results: Values) {
        let (position, origin) = (self.b.nodes().len(), self.b.origin);
        self.steps.push(HostStep { action, operands: operands.into(), results, position, origin });
    }
}
