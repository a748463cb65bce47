//! Sparse arrays.
//!
//! A sparse value means the dense array that has zeros where it stores nothing, so transforms see
//! only its shape and dtype. Its storage is inferred by one table, and after all transforms
//! [`lower_sparse`] rewrites it into dense ops on its parts.

mod demand;
mod entries;
mod lower;
mod op;
mod storage;

pub use entries::Entries;
pub(crate) use lower::has_sparse;
pub use lower::lower_sparse;
pub use op::Sparse;
pub use storage::Storage;
pub(crate) use storage::storage_of;

use crate::{Graph, Node, Origin, Type};

/// A graph that has only dense values, and stands for one that has sparse ones.
///
/// In its inputs and outputs, each sparse array has become its [parts](Storage::parts). The first
/// axis of any value may have a length that is known only at run time. That is an expression over
/// names, each of which is the whole length of an input's first axis or is defined by an
/// [`Entries`] op.
///
/// Regions are left as they are, to be lowered by whoever runs them. Their sparse operands are
/// [packed](Entries::Pack), and their fallbacks are not listed here.
pub struct Lowered {
    /// The graph, which has no calls, and no [`Sparse`] ops outside its regions.
    pub graph: Graph,
    /// The ops that have no sparse form, in order.
    pub fallbacks: Vec<Fallback>,
    /// The conversions to dense and the sums with a dense array. They are no fallbacks, but need as
    /// much memory.
    pub expansions: Vec<Fallback>,
}

/// An op that had a sparse operand, and works by making it dense.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fallback {
    /// The primitive.
    pub op: &'static str,
    /// The user's call.
    pub origin: Option<Origin>,
    /// The operand.
    pub ty: Type,
}

impl Fallback {
    fn of(node: &Node, ty: &Type) -> Self {
        Self { op: node.op.name(), origin: node.origin, ty: ty.clone() }
    }
}
