//! Takes out of a graph the steps that the host has a part in.

use std::sync::Arc;

use jounce_ir::{
    Axes, Builder, Dim, Entries, Graph, Node, Op, Origin, Reduction, Side, Type, Value, Values,
};
use rustc_hash::FxHashSet;
use smallvec::smallvec;

use super::expand;

/// A graph of what a device does by itself. The result of each host step is one more input.
pub struct Split {
    pub graph: Graph,
    /// In order.
    pub steps: Vec<HostStep>,
}

pub struct HostStep {
    pub action: Action,
    pub operands: Values,
    pub result: Option<Value>,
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
}

impl Action {
    /// The name that it defines.
    pub fn defines(&self) -> Option<&Dim> {
        match self {
            Self::Nonzero(len) | Self::Distinct(len, _) | Self::Count(len) => Some(len),
            Self::Patch { .. } | Self::Require(_) | Self::Ranks => None,
        }
    }
}

/// Splits a simplified graph. `patches` are the scatters that may work in place.
pub fn split(graph: &Graph, patches: &FxHashSet<Value>, on_gpu: bool) -> Split {
    let mut steps = Vec::new();
    let graph = graph.rewrite(|b, node, operands| {
        let (ty, is_patch) = (graph.ty(node.result()), patches.contains(&node.result()));
        let mut splitter = Splitter { b, steps: &mut steps, ty };
        match &node.op {
            Op::Scatter { batch, .. } if is_patch => splitter.patch(node, *batch, operands),
            Op::Entries(Entries::Count(len)) => {
                splitter.push(Action::Count(len.clone()), operands.into(), None);
                splitter.b.apply(Op::Iota(len.clone()), &[])
            }
            Op::Search(Side::Left) if !on_gpu && searches_own_keys(graph, node) => {
                splitter.step(Action::Ranks, operands)
            }
            Op::Entries(op) if on_gpu => splitter.on_gpu(op, operands),
            Op::Entries(op) => splitter.on_cpu(op, operands),
            op => splitter.b.apply(op.clone(), operands),
        }
    });
    Split { graph, steps }
}

fn searches_own_keys(graph: &Graph, search: &Node) -> bool {
    graph.producer(search.operands[0]).is_some_and(|list| {
        matches!(list.op, Op::Entries(Entries::Distinct { .. }))
            && list.operands[0] == search.operands[1]
    })
}

/// Rewrites one node, whose result has the type `ty`.
struct Splitter<'a> {
    b: &'a mut Builder,
    steps: &'a mut Vec<HostStep>,
    ty: &'a Type,
}

impl Splitter<'_> {
    /// Fetching the old rows checks the indices before anything is written, and lets a later error
    /// put them back. An update that is computed from them has fetched them already.
    fn patch(&mut self, node: &Node, batch: usize, x: &[Value]) -> Value {
        let old = self.b.apply(Op::Gather { batch }, &x[..2]);
        let action = Action::Patch { op: node.op.clone(), table: self.ty.clone() };
        self.step(action, &[x[0], x[1], x[2], old])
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
        self.push(Action::Count(len.clone()), smallvec![total], None);
        expand::rises(self.b, running, len)
    }

    fn step(&mut self, action: Action, operands: &[Value]) -> Value {
        let result = self.b.input(self.ty.clone());
        self.push(action, operands.into(), Some(result));
        result
    }

    fn push(&mut self, action: Action, operands: Values, result: Option<Value>) {
        let (position, origin) = (self.b.nodes().len(), self.b.origin);
        self.steps.push(HostStep { action, operands, result, position, origin });
    }
}
