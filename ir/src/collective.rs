//! Collectives: the ops that all the ranks of a job run together.

use crate::diff::inside_control;
use crate::{Binary, Builder, DType, Graph, Node, Op, Result, named_enum};

/// An exchange of one dense array among all ranks, each of which gives an operand of one type.
/// A sum may also be row-sparse, and then stores each row that some rank does.
///
/// A collective is an effect. Each node runs once, in the order of its graph, whether or not its
/// result is used, and two equal nodes are two exchanges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Collective {
    /// What the ranks do with their operands.
    pub exchange: Exchange,
    /// How many ranks take part.
    pub ranks: usize,
    /// The rank that sends or receives, if [`Exchange::has_root`], and otherwise zero.
    pub root: usize,
    /// A digest of the arrays that were joined into the operand, or zero. Ranks must agree on it,
    /// since different shapes can add up to one length.
    pub packing: u32,
}

named_enum! {
    /// What a [`Collective`] gives each rank.
    pub enum Exchange {
        /// `(x)`: the elementwise sum over the ranks.
        Sum = "all_reduce_sum",
        /// `(x)`: the elementwise maximum over the ranks, or NaN if there is one.
        Max = "all_reduce_max",
        /// `(x)`: the elementwise minimum over the ranks, or NaN if there is one.
        Min = "all_reduce_min",
        /// `(x: [S..]) -> [ranks, S..]`: the operands of all ranks, stacked.
        Gather = "all_gather",
        /// `(x: [ranks, S..]) -> [S..]`: on rank `r`, entry `r` of the sum over the ranks.
        Scatter = "reduce_scatter",
        /// `(x)`: the operand of the root.
        FromRoot = "from_root",
        /// `(x)`: the sum over the ranks on the root, and zeros on the others.
        ToRoot = "sum_to_root",
    }
}

impl Exchange {
    /// Whether one rank has a part of its own.
    pub fn has_root(self) -> bool {
        matches!(self, Self::FromRoot | Self::ToRoot)
    }

    /// The function that combines the elements of two ranks, unless they are only moved.
    pub fn combiner(self) -> Option<Binary> {
        match self {
            Self::Sum | Self::Scatter | Self::ToRoot => Some(Binary::Add),
            Self::Max => Some(Binary::Max),
            Self::Min => Some(Binary::Min),
            Self::Gather | Self::FromRoot => None,
        }
    }

    /// Whether the exchange is defined on this dtype.
    pub fn accepts(self, dtype: DType) -> bool {
        self.combiner().is_none_or(|combiner| combiner.accepts(dtype))
    }
}

impl From<Collective> for Op {
    fn from(op: Collective) -> Self {
        Self::Collective(op)
    }
}

impl Op {
    /// Whether this op is a collective or the replay of one, or has either in a region.
    #[inline]
    pub fn communicates(&self) -> bool {
        match self {
            Self::Collective(_) | Self::Replay(_) => true,
            Self::Call(_) | Self::Control(_) => self.regions().any(|region| region.communicates()),
            _ => false,
        }
    }
}

/// Cuts a graph into `(inputs..) -> (outputs.., received..)`, which also gives the result of each
/// collective, and `(inputs.., received..) -> (outputs..)`, which has an [`Op::Replay`] in its place.
///
/// A backward pass computes the forward pass again. Made from the second graph, it exchanges only
/// cotangents.
pub fn with_replay(graph: &Graph) -> Result<(Graph, Graph)> {
    let graph = graph.inlined()?;
    let exchanges = graph.nodes().iter().filter(|node| matches!(node.op, Op::Collective(_)));
    let received: Vec<_> = exchanges.map(Node::result).collect();
    let first = graph.part(graph.inputs(), &[graph.outputs(), &received].concat(), &[])?;

    let mut builder = Builder::default();
    let inputs = builder.inputs_like(&graph);
    let known: Vec<_> = received.iter().map(|&y| builder.input(graph.ty(y).clone())).collect();
    let mut known = known.into_iter();
    let outputs = builder.splice(&graph, &inputs, &mut |b, node, x| match node.op {
        Op::Collective(op) => {
            b.try_apply(Op::Replay(op), &[x[0], known.next().expect("each one is live")])
        }
        Op::Control(_) if node.op.communicates() => Err(inside_control(node)),
        _ => b.try_apply(node.op.clone(), x),
    })?;
    Ok((first, builder.finish(outputs)))
}
