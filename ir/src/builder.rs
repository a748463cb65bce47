//! Building graphs, and rebuilding them in passes.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Deref;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use crate::limits::{MAX_CALL_DEPTH, check_weight, weight_of};
use crate::{
    Axes, Binary, Constraint, Error, Graph, Node, NodeId, Op, Origin, Result, Scalar, Shape,
    Sparse, Storage, Type, Value, Values, infer,
};

/// A graph under construction. It infers each node's types, and never holds one node twice,
/// unless it [communicates](Op::communicates).
///
/// It dereferences to the graph so far.
#[derive(Default)]
pub struct Builder {
    graph: Graph,
    known: FxHashMap<(Op, Values), NodeId>,
    constraints: BTreeSet<Constraint>,
    /// The origin given to the nodes added from now on.
    pub origin: Option<Origin>,
}

impl Builder {
    /// Adds a parameter.
    pub fn input(&mut self, ty: Type) -> Value {
        let value = self.define(ty, None);
        self.graph.inputs.push(value);
        value
    }

    /// Adds a parameter for each input of `graph`.
    pub fn inputs_like(&mut self, graph: &Graph) -> Vec<Value> {
        graph.inputs().iter().map(|&input| self.input(graph.ty(input).clone())).collect()
    }

    /// Adds something that the names in the graph's dimensions must satisfy.
    pub fn constrain(&mut self, constraint: Constraint) {
        self.constraints.insert(constraint);
    }

    /// Whether the names in the graph's dimensions have anything to satisfy.
    pub(crate) fn has_constraints(&self) -> bool {
        !self.constraints.is_empty()
    }

    /// Whether the graph has this node already.
    pub(crate) fn holds(&self, op: &Op, operands: &[Value]) -> bool {
        self.known.contains_key(&(op.clone(), operands.into()))
    }

    /// Adds a node and returns its results, or says why the operands do not fit, or that the graph
    /// would pass [`MAX_NODES`](crate::MAX_NODES).
    pub fn try_apply(&mut self, op: Op, operands: &[Value]) -> Result<Values> {
        self.add(op, operands, true)
    }

    /// Adds a node for a pass, whose operands fit by construction. A pass grows a graph only by a
    /// small factor, so the limit on nodes does not stop it.
    ///
    /// # Panics
    /// If the operands do not fit.
    #[track_caller]
    pub(crate) fn apply_all(&mut self, op: Op, operands: &[Value]) -> Values {
        match self.add(op, operands, false) {
            Ok(results) => results,
            Err(error) => panic!("a pass built an ill-typed node: {error}"),
        }
    }

    /// Adds a node with one result, for passes, whose operands fit by construction.
    ///
    /// # Panics
    /// If the operands do not fit.
    #[track_caller]
    pub fn apply(&mut self, op: Op, operands: &[Value]) -> Value {
        self.apply_all(op, operands)[0]
    }

    fn add(&mut self, op: Op, operands: &[Value], is_limited: bool) -> Result<Values> {
        let key = (op, Values::from(operands));
        if let Some(node) = self.known.get(&key) {
            return Ok(self.graph.nodes[node.index()].results().collect());
        }
        let (op, mut open) = (&key.0, Vec::new());
        let given: SmallVec<[_; 4]> = operands.iter().map(|&v| self.graph.ty(v)).collect();
        let types = infer(op, &given, &mut open).map_err(|error| error.at(self.origin))?;
        let weight = weight_of(op, &given, &types);
        drop(given);
        if is_limited {
            check_weight(self.weight + weight)
                .map_err(|cause| Error::new(op.name(), cause).at(self.origin))?;
        }
        self.constraints.extend(open);
        if let Op::Call(region) = op
            && region.depth >= MAX_CALL_DEPTH
        {
            return self.inline(region, operands).map(Values::from);
        }

        let (op, operands) = key.clone();
        if !op.communicates() {
            self.known.insert(key, NodeId(self.graph.nodes.len() as u32));
        }
        Ok(self.push(op, operands, types, weight))
    }

    /// Adds a node of another graph again, under other names or numbers for its lengths. Those may
    /// show that a result could be sparse, but it keeps the storage that its users expect.
    pub fn reapply(
        &mut self,
        op: Op,
        operands: &[Value],
        graph: &Graph,
        node: &Node,
    ) -> Result<Values> {
        let mut results = self.try_apply(op, operands)?;
        for (new, old) in results.iter_mut().zip(node.results()) {
            *new = self.stored(*new, graph.ty(old).storage)?;
        }
        Ok(results)
    }

    /// The value in this storage.
    pub(crate) fn stored(&mut self, value: Value, storage: Storage) -> Result<Value> {
        if self.ty(value).storage == storage {
            return Ok(value);
        }
        Ok(self.try_apply(Op::Sparse(Sparse::Convert(storage)), &[value])?[0])
    }

    /// Adds an elementwise function of two operands. Panics as [`Self::apply`] does.
    #[track_caller]
    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.apply(Op::Binary(op), &[a, b])
    }

    /// Adds an array whose elements are all `value`.
    pub fn full(&mut self, value: Scalar, shape: &Shape) -> Value {
        let scalar = self.apply(Op::Const(value), &[]);
        if shape.is_empty() {
            return scalar;
        }
        self.apply(Op::Broadcast { shape: shape.clone(), axes: Axes::all(shape.rank()) }, &[scalar])
    }

    /// Moves one axis of `x` to another place, and keeps the order of the rest.
    pub fn move_axis(&mut self, x: Value, from: usize, to: usize) -> Value {
        if from == to {
            return x;
        }
        let mut order: Vec<_> = (0..self.ty(x).rank()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.apply(Op::Permute(order.into()), &[x])
    }

    /// Copies `graph` in, with its calls inlined, and returns its outputs.
    pub fn inline(&mut self, graph: &Graph, inputs: &[Value]) -> Result<Vec<Value>> {
        self.splice(graph, inputs, &mut |b, node, operands| b.try_apply(node.op.clone(), operands))
    }

    /// Visits the live nodes of `graph` in order, with its calls inlined, and returns its outputs.
    ///
    /// `rule` gets each node with its operands as values of this builder, and returns what
    /// stands for its results.
    pub fn splice(
        &mut self,
        graph: &Graph,
        inputs: &[Value],
        rule: &mut impl FnMut(&mut Self, &Node, &[Value]) -> Result<Values>,
    ) -> Result<Vec<Value>> {
        self.constraints.extend(graph.constraints().iter().cloned());
        let caller = self.origin;
        let mut map = vec![Value(u32::MAX); graph.value_count()];
        for (old, &new) in graph.inputs().iter().zip(inputs) {
            map[old.index()] = new;
        }
        for node in graph.live_nodes() {
            self.origin = node.origin.or(caller);
            let operands: Values = node.operands.iter().map(|old| map[old.index()]).collect();
            let results = match &node.op {
                Op::Call(region) => self.splice(region, &operands, rule)?.into(),
                _ => rule(self, node, &operands)?,
            };
            for (old, new) in node.results().zip(results) {
                map[old.index()] = new;
            }
        }
        self.origin = caller;
        Ok(graph.outputs().iter().map(|old| map[old.index()]).collect())
    }

    /// Ends the graph.
    pub fn finish(self, outputs: impl IntoIterator<Item = Value>) -> Graph {
        let mut graph = self.graph;
        graph.outputs = outputs.into_iter().collect();
        graph.constraints = self.constraints.into_iter().collect();
        let input_types: Vec<_> = graph.inputs.iter().map(|&input| graph.ty(input)).collect();
        graph.fingerprint = FxBuildHasher.hash_one((input_types, &graph.nodes, &graph.outputs));
        graph
    }

    fn push(
        &mut self,
        op: Op,
        operands: Values,
        types: impl IntoIterator<Item = Type>,
        weight: usize,
    ) -> Values {
        let (id, first) = (NodeId(self.graph.nodes.len() as u32), self.value_count() as u32);
        let results = types.into_iter().map(|ty| self.define(ty, Some(id))).collect();
        let range = first..self.value_count() as u32;
        self.graph.users.push(operands.iter().filter_map(|x| self.graph.values[x.index()].1));
        for region in op.regions() {
            let depth = region.control_depth + usize::from(matches!(op, Op::Control(_)));
            self.graph.control_depth = self.graph.control_depth.max(depth);
            self.graph.depth = self.graph.depth.max(region.depth + 1);
        }
        self.graph.weight += weight;
        self.graph.communicates |= op.communicates();
        self.graph.nodes.push(Node { op, operands, origin: self.origin, results: range });
        results
    }

    fn define(&mut self, ty: Type, node: Option<NodeId>) -> Value {
        self.graph.values.push((ty, node));
        Value(self.graph.values.len() as u32 - 1)
    }
}

impl Deref for Builder {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl Graph {
    /// A pass: the same function, with `rule` called on each live node, in order, to build what
    /// takes its place. Calls are inlined and other ops with regions are kept as they are, so every
    /// node that `rule` sees has one result.
    pub fn rewrite(&self, mut rule: impl FnMut(&mut Builder, &Node, &[Value]) -> Value) -> Self {
        let mut builder = Builder::default();
        let inputs = builder.inputs_like(self);
        let mut rule = |b: &mut Builder, node: &Node, x: &[Value]| match node.op {
            Op::Control(_) => Ok(b.apply_all(node.op.clone(), x)),
            _ => Ok(smallvec![rule(b, node, x)]),
        };
        let outputs = builder.splice(self, &inputs, &mut rule).expect("the rule cannot fail");
        builder.finish(outputs)
    }

    /// The same function without calls. It is an error if that shows sizes to disagree.
    pub(crate) fn inlined(&self) -> Result<Self> {
        let mut builder = Builder::default();
        let inputs = builder.inputs_like(self);
        let outputs = builder.inline(self, &inputs)?;
        Ok(builder.finish(outputs))
    }

    /// The function, without calls, from some of this graph's inputs to some of its values, which
    /// it gives in these storages. They must depend on no other input.
    pub fn part(&self, inputs: &[Value], outputs: &[Value], storages: &[Storage]) -> Result<Self> {
        let part = Self { inputs: inputs.into(), outputs: outputs.into(), ..self.clone() };
        let mut builder = Builder::default();
        let inputs = builder.inputs_like(&part);
        let mut outputs = builder.inline(&part, &inputs)?;
        for (output, &storage) in outputs.iter_mut().zip(storages) {
            *output = builder.stored(*output, storage)?;
        }
        Ok(builder.finish(outputs).without_dead_nodes())
    }

    /// This graph less the nodes that no output depends on.
    pub fn without_dead_nodes(self) -> Self {
        let live = self.live_nodes();
        if live.len() == self.nodes.len() {
            return self;
        }
        // Nothing needs inferring or merging again, so the nodes are only renumbered.
        let mut builder = Builder::default();
        let mut map = vec![Value(u32::MAX); self.value_count()];
        for &input in self.inputs() {
            map[input.index()] = builder.input(self.ty(input).clone());
        }
        for node in live {
            builder.origin = node.origin;
            let operands = node.operands.iter().map(|old| map[old.index()]).collect();
            let given: SmallVec<[_; 4]> = node.operands.iter().map(|&old| self.ty(old)).collect();
            let types: SmallVec<[_; 1]> = node.results().map(|old| self.ty(old).clone()).collect();
            let weight = weight_of(&node.op, &given, &types);
            let results = builder.push(node.op.clone(), operands, types, weight);
            for (old, new) in node.results().zip(results) {
                map[old.index()] = new;
            }
        }
        builder.constraints.extend(self.constraints);
        builder.finish(self.outputs.iter().map(|old| map[old.index()]))
    }
}
