//! What an array handle points to.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use jounce_ir::{Error, Graph, Op, Origin, Scalar, Storage, Type};
use jounce_kernels::{Buffer, Device};
use smallvec::SmallVec;

use super::Array;
use crate::cache::lock;

pub(crate) type Operands = SmallVec<[Array; 3]>;

/// The longest chain that is left to free itself by recursion, which is faster than a loop.
const MAX_RECURSION: u8 = 32;

/// A value, and how to compute it.
pub(crate) struct Node {
    pub(crate) ty: Type,
    pub(crate) source: Source,
    /// Emptied after `value` is set, unless the node is tracked.
    pub(crate) operands: Mutex<Operands>,
    pub(crate) value: OnceLock<Buffer>,
    pub(crate) origin: Option<Origin>,
    /// See [`next_place`](crate::nans::next_place). A node that communicates always has one.
    pub(crate) place: u32,
    pub(crate) lineage: Lineage,
    /// The trace of the innermost loop body, branch or rule that built the node, or zero.
    pub(crate) closure: u64,
    /// Whether a read has computed this value without storing it.
    pub(crate) passed: AtomicBool,
    /// Whether this value took the place of one that it is computed from, as in `+=`.
    pub(crate) is_assignment: bool,
    /// Whether this is a dense step of a sparse op, which is evaluated only at that op's pattern.
    pub(crate) is_sampled: bool,
}

/// Where the value of a node comes from.
pub(crate) enum Source {
    /// It was there from the start.
    Data,
    /// Every element is this scalar, which a read may turn into a run-time argument.
    Constant(Scalar),
    /// A primitive with one result.
    Op(Op),
    /// A call. It has no value itself, and knows its results so that one run can serve them all.
    Call { region: Arc<Graph>, results: OnceLock<Box<[Weak<Node>]>> },
    /// One result of the call that is its operand.
    Result(usize),
    /// Its operand, on the device of its own lineage.
    Placed,
    /// Its operand, marked by `with_grad`, with the gradient that `backward` last stored and the
    /// storage that was asked for it.
    Leaf(Mutex<Option<Array>>, Option<Storage>),
    /// An argument of a traced function. Its operand, if it has one, is the value it stands for.
    Parameter { owner: Option<Origin>, escaped: AtomicBool },
    /// A named input of an explicit graph, with its place in the order of declaration.
    Variable { name: Box<str>, serial: u64 },
    /// The state that `count` random draws start from, with its place in the order of drawing.
    /// It is data, except that an explicit graph takes a new one for each run.
    Counter { serial: u64, count: u32 },
    /// It has none. Its operand, if it has one, is the value that an update failed to replace.
    Failed(Box<Error>),
}

/// What a node depends on, summed up when it is built so that nobody has to search for it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lineage {
    /// The latest trace whose parameters the node depends on, or zero.
    pub(crate) trace: u64,
    /// The length of the longest chain of pending work that ends here.
    pub(crate) depth: u16,
    /// The length of the longest chain of nodes that ends here, if that is below the maximum.
    pub(crate) height: u8,
    /// Whether the node depends on a variable or on a named dimension.
    pub(crate) symbolic: bool,
    /// Whether the node was built inside `record` from a leaf or another such node.
    pub(crate) recorded: bool,
    /// Whether the node was built from a random draw that was not yet computed.
    pub(crate) draws: bool,
    /// Where the node belongs, if it or an array that it is computed from has been placed.
    pub(crate) device: Option<Device>,
}

impl Lineage {
    /// Whether a transform or a graph may yet need to know how the node was computed.
    pub(crate) fn is_tracked(self) -> bool {
        self.trace != 0 || self.symbolic || self.recorded
    }
}

impl Node {
    /// A pending node with no operands.
    #[inline]
    pub(crate) fn new(ty: Type, source: Source) -> Self {
        Self {
            ty,
            source,
            operands: Mutex::default(),
            value: OnceLock::new(),
            origin: None,
            place: 0,
            lineage: Lineage::default(),
            closure: 0,
            passed: AtomicBool::new(false),
            is_assignment: false,
            is_sampled: false,
        }
    }

    pub(crate) fn is_computed(&self) -> bool {
        self.value.get().is_some()
    }

    /// Whether this is the counter of a random draw, or pending work on one.
    #[inline]
    pub(crate) fn is_drawing(&self) -> bool {
        self.lineage.draws && (!self.is_computed() || matches!(self.source, Source::Counter { .. }))
    }

    /// Whether this is a call with a collective in it.
    #[inline]
    pub(crate) fn communicates(&self) -> bool {
        matches!(&self.source, Source::Call { region, .. } if region.communicates())
    }

    pub(crate) fn is_leaf(&self) -> bool {
        matches!(self.source, Source::Leaf(..))
    }

    /// Whether `record` follows what is built from this node.
    pub(crate) fn starts_history(&self) -> bool {
        self.lineage.recorded || self.is_leaf()
    }

    /// Whether a program writes this value out in full even when it is not a result.
    pub(crate) fn reaches_memory(&self) -> bool {
        use Op::{
            Argsort, Conv, Fourier, Gather, Linalg, Matmul, Recurrence, Reduce, Scatter, Search,
            Sort, Sparse,
        };
        !self.is_sampled
            && matches!(
                self.source,
                Source::Result(_)
                    | Source::Op(
                        Matmul
                            | Conv(_)
                            | Reduce(..)
                            | Recurrence { .. }
                            | Gather { .. }
                            | Scatter { .. }
                            | Sort
                            | Argsort { .. }
                            | Search(_)
                            | Linalg(_)
                            | Fourier(..)
                            | Sparse(_)
                    )
            )
    }

    /// Whether using this value where it is needed costs less than loading a stored copy.
    pub(crate) fn is_free(&self) -> bool {
        use Op::{Broadcast, Const, Iota, Size};
        self.is_sampled
            || matches!(
                self.source,
                Source::Constant(_)
                    | Source::Call { .. }
                    | Source::Parameter { .. }
                    | Source::Op(Const(_) | Size(_) | Iota(_) | Broadcast { .. })
            )
    }

    /// Keeps the computed value, and lets go of the history if nothing can need it.
    pub(crate) fn store(&self, value: Buffer) {
        // Another thread may have stored the same value first.
        if self.value.set(value).is_ok() && !self.lineage.is_tracked() {
            self.release_operands();
        }
    }

    pub(crate) fn release_operands(&self) {
        let operands = std::mem::take(&mut *lock(&self.operands));
        drop(operands);
    }

    pub(crate) fn operands_mut(&mut self) -> &mut Operands {
        self.operands.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Node {
    #[inline]
    fn drop(&mut self) {
        if self.lineage.height > MAX_RECURSION {
            self.free_history();
        }
    }
}

impl Node {
    /// Frees the operands in a loop, because a chain of any length must not overflow the stack.
    fn free_history(&mut self) {
        let orphans = self.operands_mut();
        while let Some(array) = orphans.pop() {
            if let Some(mut node) = Arc::into_inner(array.0) {
                let operands = node.operands_mut();
                while let Some(operand) = operands.pop() {
                    orphans.push(operand);
                }
            }
        }
    }
}
