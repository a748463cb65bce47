//! Copying the part of a graph that leads from some of its values to others.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::flow::Flow;
use super::pullback::Keep;
use super::{Algebra, Memo, flagged};
use crate::{Builder, Control, Graph, Node, Op, Value, Values};

/// What an [`Algebra`] knows of the regions in its graph.
#[derive(Default)]
pub(super) struct Regions {
    pub memo: Rc<Memo>,
    pub keep: Keep,
    /// The value to use in place of each of these, which is equal to it.
    successors: FxHashMap<Value, Value>,
}

impl Algebra {
    /// An empty graph for a region, which shares `memo`.
    pub fn for_region(memo: &Rc<Memo>) -> Self {
        let mut g = Self::new(Builder::default());
        g.regions.memo = memo.clone();
        g
    }

    /// Has [`Self::extract`] use `new` for `old`, so that a loop which gives more results takes the
    /// place of the one that it was made from.
    pub fn supersede(&mut self, old: Value, new: Value) {
        self.regions.successors.insert(old, new);
        self.regions.successors.remove(&new);
    }

    /// The part of this graph that leads from some of its values to others, with each collective
    /// that needs no other input.
    pub fn extract(&self, inputs: &[Value], outputs: &[Value]) -> Graph {
        let Regions { memo, successors, .. } = &self.regions;
        let excerpt = Excerpt { graph: self, memo, successors: Some(successors) };
        excerpt.keeping(inputs, outputs, &excerpt.effects(inputs))
    }
}

/// A graph to copy from. A node with regions is cut down to the results that are needed of it.
pub(super) struct Excerpt<'a> {
    graph: &'a Graph,
    memo: &'a Memo,
    successors: Option<&'a FxHashMap<Value, Value>>,
}

impl<'a> Excerpt<'a> {
    pub fn new(graph: &'a Graph, memo: &'a Memo) -> Self {
        Self { graph, memo, successors: None }
    }

    /// The graph from these values to those.
    pub fn graph(&self, inputs: &[Value], outputs: &[Value]) -> Graph {
        self.keeping(inputs, outputs, &[])
    }

    /// The results of the nodes that communicate, and need no inputs of the graph but these.
    pub fn effects(&self, inputs: &[Value]) -> Vec<Value> {
        if !self.graph.communicates() {
            return Vec::new();
        }
        let given: FxHashSet<_> = inputs.iter().collect();
        let others = self.graph.inputs().iter().filter(|input| !given.contains(input));
        let is_late = self.memo.dependents(self.graph, &others.copied().collect::<Vec<_>>());
        let is_kept = |node: &&Node| {
            node.op.communicates() && !node.operands.iter().any(|x| is_late[x.index()])
        };
        self.graph.nodes().iter().filter(is_kept).flat_map(Node::results).collect()
    }

    /// Like [`Self::graph`], and it also computes `effects`.
    pub fn keeping(&self, inputs: &[Value], outputs: &[Value], effects: &[Value]) -> Graph {
        let mut builder = Builder::default();
        let given: Vec<_> =
            inputs.iter().map(|&old| (old, builder.input(self.graph.ty(old).clone()))).collect();
        let copies = self.copy(&mut builder, &given, &[outputs, effects].concat());
        builder.finish(copies.into_iter().take(outputs.len()))
    }

    /// Adds to `builder` what computes `outputs`, given what stands there for some other values.
    pub fn copy(
        &self,
        builder: &mut Builder,
        given: &[(Value, Value)],
        outputs: &[Value],
    ) -> Vec<Value> {
        self.graph.constraints().iter().for_each(|open| builder.constrain(open.clone()));
        let mut map = vec![None; self.graph.value_count()];
        given.iter().for_each(|&(old, new)| map[old.index()] = Some(new));
        let needed = self.needed(given.iter().map(|&(old, _)| old), outputs);
        let caller = builder.origin;

        // Nodes keep their order, except that a successor is brought forward to its first use.
        let results = self.graph.nodes().iter().flat_map(Node::results);
        let mut stack: Vec<_> = results.filter(|value| needed[value.index()]).rev().collect();
        while let Some(&value) = stack.last() {
            if map[value.index()].is_some() {
                stack.pop();
                continue;
            }
            let node = self.graph.producer(value).expect("it is not an input");
            let (operands, depth) = (self.operands(node, &needed), stack.len());
            stack.extend(operands.iter().filter(|operand| map[operand.index()].is_none()));
            if stack.len() == depth {
                let operands: Values = operands.iter().flat_map(|x| map[x.index()]).collect();
                let (op, results) = self.reduced(node, &needed);
                builder.origin = node.origin.or(caller);
                let copies = builder.apply_all(op, &operands);
                for (old, new) in results.into_iter().zip(copies) {
                    map[old.index()].get_or_insert(new);
                }
            }
        }
        builder.origin = caller;
        outputs.iter().flat_map(|&output| map[self.latest(output).index()]).collect()
    }

    /// For each value, whether it has to be computed to get from `given` to `outputs`.
    pub fn needed(&self, given: impl IntoIterator<Item = Value>, outputs: &[Value]) -> Vec<bool> {
        let mut seen = vec![false; self.graph.value_count()];
        let mut needed = seen.clone();
        given.into_iter().for_each(|value| seen[value.index()] = true);
        let mut stack: Vec<_> = outputs.iter().map(|&output| self.latest(output)).collect();
        while let Some(value) = stack.pop() {
            if !std::mem::replace(&mut seen[value.index()], true) {
                needed[value.index()] = true;
                let node = self.graph.producer(value).expect("an output depends on a late input");
                stack.extend(self.operands(node, &needed));
            }
        }
        needed
    }

    /// The operands that the needed results of a node depend on.
    pub fn operands(&self, node: &Node, needed: &[bool]) -> Values {
        let latest = |operand| self.latest(operand);
        if stays_whole(&node.op) {
            return node.operands.iter().copied().map(latest).collect();
        }
        let results: Vec<_> = node.results().map(|result| needed[result.index()]).collect();
        let kept = self.memo.sources(node, Flow::Data).needed(&results);
        flagged(&node.operands, &kept).into_iter().map(latest).collect()
    }

    fn latest(&self, mut value: Value) -> Value {
        while let Some(&next) = self.successors.and_then(|successors| successors.get(&value)) {
            value = next;
        }
        value
    }

    /// The op that takes [`Self::operands`], and the results of `node` that it gives.
    fn reduced(&self, node: &Node, needed: &[bool]) -> (Op, Values) {
        let all: Values = node.results().collect();
        let mut op = node.op.clone();
        if stays_whole(&op) {
            return (op, all);
        }
        let mut results: Vec<_> = all.iter().map(|result| needed[result.index()]).collect();
        let operands = self.memo.sources(node, Flow::Data).needed(&results);
        let prune = |region: &mut Arc<Graph>, inputs: &[bool], outputs: &[bool]| {
            *region = self.memo.pruned(region, inputs, outputs);
        };
        match &mut op {
            Op::Call(body) => prune(body, &operands, &results),
            Op::Control(control) => match Arc::make_mut(control) {
                Control::Checkpoint(body) => prune(body, &operands, &results),
                Control::Cond(branches) => {
                    branches.iter_mut().for_each(|branch| prune(branch, &operands[1..], &results));
                }
                Control::Scan { body, fixed, carries, .. } => {
                    results[..*carries].copy_from_slice(&operands[*fixed..][..*carries]);
                    prune(body, &operands, &results);
                    (*fixed, *carries) = (count(&operands[..*fixed]), count(&results[..*carries]));
                }
                Control::While { test, body } => {
                    results.copy_from_slice(&operands[operands.len() - all.len()..]);
                    prune(test, &operands, &[true]);
                    prune(body, &operands, &results);
                }
                Control::Custom { .. } => results.fill(true),
            },
            _ => {}
        }
        (op, flagged(&all, &results).into())
    }
}

impl Memo {
    /// A region with only these of its inputs and outputs.
    fn pruned(&self, region: &Arc<Graph>, inputs: &[bool], outputs: &[bool]) -> Arc<Graph> {
        if inputs.iter().chain(outputs).all(|&kept| kept) {
            return region.clone();
        }
        self.pruned.get_or((region.clone(), [inputs.to_vec(), outputs.to_vec()]), || {
            let (inputs, outputs) =
                (flagged(region.inputs(), inputs), flagged(region.outputs(), outputs));
            Excerpt::new(region, self).graph(&inputs, &outputs).into()
        })
    }
}

fn stays_whole(op: &Op) -> bool {
    op.regions().next().is_none() || op.communicates()
}

/// The number of flags that are set.
fn count(flags: &[bool]) -> usize {
    flags.iter().filter(|&&flag| flag).count()
}
