//! Which dense values are needed only at a pattern.

use super::{Sparse, Storage};
use crate::Op;

impl Op {
    /// Whether this op needs all the elements of its dense operand at a position, given the storage
    /// of its result and whether all of that is needed.
    ///
    /// A dense value that no op needs whole is only sampled, and may be far too large to store.
    pub fn reads_whole(&self, position: usize, result: Storage, is_whole: bool) -> bool {
        let passes_on = is_whole && !result.is_sparse();
        match self {
            _ if self.is_elementwise() => passes_on,
            _ if position > 0 => true,
            Self::Sparse(Sparse::Mask | Sparse::Restrict) => false,
            Self::Sparse(Sparse::Extract(storage)) => !storage.is_compressed(),
            Self::Permute(_) | Self::Slice { .. } | Self::Pad { .. } => passes_on,
            _ => true,
        }
    }
}
