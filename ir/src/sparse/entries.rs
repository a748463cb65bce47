//! The primitives that only lowering emits. They are never differentiated or stored.

use std::sync::Arc;

use crate::{Dim, Shape, Storage};

/// A primitive on the dense parts of sparse arrays. Every index is an `i64`.
///
/// Lowering gives them only sound indices: an `indptr` rises from 0 to `N`, and others are in range.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Entries {
    /// `(flags: bool[N]) -> [len]`: the positions that hold true, in order.
    Nonzero {
        /// A name, which this op defines.
        len: Dim,
    },
    /// `(keys: [N]) -> [len]`: the distinct keys, in order.
    Distinct {
        /// Every key is in `0..bound`.
        bound: usize,
        /// A name, which this op defines.
        len: Dim,
    },
    /// `(count: []) -> [len]`: the numbers `0..count`. `len` is a name, which this op defines.
    Count(Dim),
    /// `(x, holds: bool[N], shown: [N])`: `x`, or a run-time error for the first false. The
    /// error's cause is this text, with that position for `{at}` and its entry of `shown` for
    /// `{value}`.
    Require(Arc<str>),
    /// `(indptr: [M + 1]) -> [N]`, with this `N`: the row of each entry.
    Rows(Dim),
    /// `(values: [N], indices: [N], indptr: [M + 1], x: [K, C]) -> [M, C]`: row `i` is the sum of
    /// `values[e] * x[indices[e]]` over its entries `e`.
    Product,
    /// `(values: [N], indices: [N], indptr: [M + 1], x: [M, C]) -> [K, C]`, with this `K`: each
    /// entry `e` of row `i` adds `values[e] * x[i]` to row `indices[e]`.
    TransposedProduct(Dim),
    /// `(a: [M, C], b: [K, C], rows: [N], columns: [N]) -> [N]`: the sum of
    /// `a[rows[e]] * b[columns[e]]`.
    SampledProduct,
    /// `(parts..)`: the sparse array with these parts, as an operand for a region.
    Pack(Storage, Shape),
    /// `(packed) -> [len]`: the indices of a region's sparse result. `len` is a name, which this op
    /// defines.
    Indices(Dim),
    /// `(packed) -> [len, ..]`: its values.
    Values(Dim),
    /// `(packed)`: its `indptr`.
    Indptr,
}

impl Entries {
    /// The name that this op gives a value, if any.
    pub fn defines(&self) -> Option<&Dim> {
        match self {
            Self::Nonzero { len }
            | Self::Distinct { len, .. }
            | Self::Count(len)
            | Self::Indices(len) => Some(len),
            _ => None,
        }
    }

    /// The name in text and errors.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Nonzero { .. } => "nonzero",
            Self::Distinct { .. } => "distinct",
            Self::Count(_) => "count",
            Self::Require(_) => "require",
            Self::Rows(_) => "entry_rows",
            Self::Product => "sparse_product",
            Self::TransposedProduct(_) => "transposed_product",
            Self::SampledProduct => "sampled_product",
            Self::Pack(..) => "pack",
            Self::Indices(_) => "packed_indices",
            Self::Values(_) => "packed_values",
            Self::Indptr => "packed_indptr",
        }
    }
}
