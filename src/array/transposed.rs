//! Transposed arrays stay views, as in NumPy, until something needs their elements in order.
//!
//! An op that does not care about the order of axes runs on what equally transposed operands are
//! views of, and its result is a view too.

use jounce_ir::Op;
use smallvec::SmallVec;

use super::{Array, Source};
use crate::cache::lock;

impl Array {
    /// The permutation and its operand, if this is a pending dense one that no derivative can follow.
    #[inline]
    pub(crate) fn as_transposed(&self) -> Option<(&Op, Self)> {
        let Source::Op(permute @ Op::Permute(_)) = &self.0.source else { return None };
        let base = lock(&self.0.operands).first()?.clone();
        // Seeing through a chain of views would take a recursion as deep as the chain.
        let is_plain = !base.0.starts_history()
            && (base.0.is_computed() || !matches!(base.0.source, Source::Op(Op::Permute(_))));
        (is_plain && !self.0.lineage.is_tracked() && !base.is_sparse()).then_some((permute, base))
    }

    /// Applies an op beneath the transposition that its operands share, if they do and it can be.
    #[inline]
    pub(super) fn beneath_transposition(op: &Op, operands: &[&Self]) -> Option<Self> {
        let (permute, model) = operands.iter().find_map(|operand| operand.as_transposed())?;
        let Op::Permute(order) = permute else { return None };
        let mut op = op.clone();
        match &mut op {
            Op::Slice { axis, .. }
            | Op::Pad { axis, .. }
            | Op::Recurrence { axis, .. }
            | Op::Fourier(_, axis)
            | Op::Concat(axis) => {
                *axis = order[*axis];
            }
            op if op.is_elementwise() => {}
            _ => return None,
        }
        let inverse = || (0..order.len()).flat_map(|axis| order.iter().position(|&a| a == axis));
        let is_broadcast = |x: &Self| matches!(x.0.source, Source::Op(Op::Broadcast { .. }));
        let beneath = |&x: &&Self| match x.0.source {
            // The start of a slice.
            _ if x.0.ty.rank() != order.len() => Some(x.clone()),
            Source::Constant(value) => Some(Self::constant(
                value,
                inverse().map(|axis| x.0.ty.shape[axis].clone()).collect(),
            )),
            // A broadcast reads as quickly in any order. Two of them would swap places for ever.
            _ if is_broadcast(x) && !is_broadcast(&model) => {
                Some(Self::apply(Op::Permute(inverse().collect()), &[x]))
            }
            _ => x.as_transposed().filter(|view| view.0 == permute).map(|view| view.1),
        };
        let bases: SmallVec<[Self; 3]> = operands.iter().map(beneath).collect::<Option<_>>()?;
        let result = Self::apply(op, &bases.iter().collect::<SmallVec<[_; 3]>>());
        Some(Self::apply(permute.clone(), &[&result]))
    }
}
