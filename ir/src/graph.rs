//! The graph: nodes in topological order, never changed once built.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::visit::Users;
use crate::{Constraint, Dim, Op, Origin, Scalar, Type};

/// An input of a graph, or a result of one of its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(crate) u32);

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

/// The position of a node in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(crate) u32);

impl Value {
    /// A number below [`Graph::value_count`], for side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl NodeId {
    /// The index into [`Graph::nodes`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One application of a primitive.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// The primitive.
    pub op: Op,
    /// Values defined before this node.
    pub operands: Values,
    /// The user's call that this node stems from.
    pub origin: Option<Origin>,
    pub(crate) results: Range<u32>,
}

impl Node {
    /// The values that this node defines. Only ops with regions have other than one.
    pub fn results(&self) -> impl ExactSizeIterator<Item = Value> + DoubleEndedIterator + use<> {
        self.results.clone().map(Value)
    }

    /// The result of an op that has just one.
    pub fn result(&self) -> Value {
        debug_assert_eq!(self.results.len(), 1);
        Value(self.results.start)
    }
}

/// A function from inputs to outputs, which is pure but for its [collectives](crate::Collective). A
/// [`Builder`](crate::Builder) makes one, and passes rebuild it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    /// Each value's type, and its node unless it is an input.
    pub(crate) values: Vec<(Type, Option<NodeId>)>,
    pub(crate) inputs: Vec<Value>,
    pub(crate) outputs: Vec<Value>,
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) users: Users,
    /// How deep the regions of control nodes nest in it.
    pub(crate) control_depth: usize,
    /// How deep regions of any kind nest in it.
    pub(crate) depth: usize,
    /// What its nodes count towards [`MAX_NODES`](crate::MAX_NODES).
    pub(crate) weight: usize,
    /// See [`Self::communicates`].
    pub(crate) communicates: bool,
    /// A hash of the rest, so that hashing a call does not walk its region.
    pub(crate) fingerprint: u64,
}

impl Graph {
    /// The nodes, each after those it depends on.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The parameters, in order.
    pub fn inputs(&self) -> &[Value] {
        &self.inputs
    }

    /// The results, in order.
    pub fn outputs(&self) -> &[Value] {
        &self.outputs
    }

    /// What the names in the graph's dimensions must satisfy.
    pub fn constraints(&self) -> &[Constraint] {
        &self.constraints
    }

    /// Whether one of the nodes [communicates](Op::communicates).
    pub fn communicates(&self) -> bool {
        self.communicates
    }

    /// The number of values, inputs included.
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> &Type {
        &self.values[value.index()].0
    }

    /// The node that defines a value, unless it is an input.
    pub fn producer(&self, value: Value) -> Option<&Node> {
        self.values[value.index()].1.map(|node| &self.nodes[node.index()])
    }

    /// The value of every element, if `value` is a constant or a broadcast of one.
    pub fn constant(&self, mut value: Value) -> Option<Scalar> {
        loop {
            let node = self.producer(value)?;
            match node.op {
                Op::Const(scalar) => return Some(scalar),
                Op::Broadcast { .. } => value = node.operands[0],
                _ => return None,
            }
        }
    }

    /// The nodes that communicate, and those that they or the outputs depend on, if only for a size
    /// that they define, in order.
    pub fn live_nodes(&self) -> Vec<&Node> {
        let mut needed = vec![false; self.value_count()];
        self.outputs.iter().for_each(|output| needed[output.index()] = true);
        let mut live = Vec::new();
        let definitions: FxHashMap<&str, Value> = (self.nodes.iter())
            .filter_map(|node| Some((node.op.defines()?.names().pop_first()?, node.result())))
            .collect();
        for node in self.nodes.iter().rev() {
            if node.results().any(|result| needed[result.index()]) || node.op.communicates() {
                if !definitions.is_empty() {
                    let names = node.op.dims().iter().flat_map(Dim::names);
                    let sources = names.filter_map(|name| definitions.get(name));
                    sources.for_each(|source| needed[source.index()] = true);
                }
                node.operands.iter().for_each(|operand| needed[operand.index()] = true);
                live.push(node);
            }
        }
        live.reverse();
        live
    }
}

impl Hash for Graph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}
