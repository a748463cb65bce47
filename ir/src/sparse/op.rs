//! The primitives that make sparse arrays and take them apart.

use super::Storage;
use crate::Shape;

/// A primitive that is about storage. Each is linear in its first operand, and has no derivative
/// in the others.
///
/// Coordinates are `i64[N]`: the rows and then the columns for csr and csc, and only the rows for
/// row-sparse. A negative one counts from the end, and one out of range is a run-time error.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Sparse {
    /// `(x)`: the same value in this storage. Of a dense `x` it stores the entries or rows that
    /// are not all zero. The derivative is that of the identity.
    Convert(Storage),
    /// `(x, pattern)`: `x` where the sparse array `pattern` stores something, and zero elsewhere,
    /// stored like `pattern`. A row-sparse pattern has only to share its first axis with `x`.
    Mask,
    /// `(x, pattern)`: like [`Self::Mask`], for an `x` that is zero elsewhere already. The
    /// derivative is that of the identity.
    Restrict,
    /// `(parts..)`: the array with these [parts](Storage::parts). It is a run-time error unless
    /// they are in canonical form.
    Wrap(Storage, Shape),
    /// `(values: [N, R..], coordinates..)`: the array that has at each coordinate the sum of the
    /// values given for it, in their order.
    Assemble(Storage, Shape),
    /// `(x, coordinates..) -> [N, R..]`: the transpose of [`Self::Assemble`]. `x` itself may have
    /// any storage.
    Extract(Storage),
}

impl Sparse {
    /// The name in text, JSON and errors.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Convert(_) => "to_storage",
            Self::Mask => "mask",
            Self::Restrict => "restrict",
            Self::Wrap(..) => "wrap",
            Self::Assemble(..) => "assemble",
            Self::Extract(_) => "extract",
        }
    }
}
