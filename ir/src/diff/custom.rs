//! The derivatives of functions that have their own rules.

use super::{Algebra, Tangent};
use crate::{Error, Node, Result};

/// The tangents of a node's results, given those of its operands, which are not all zero.
pub(super) fn tangents(_: &mut Algebra, node: &Node, _: &[Tangent]) -> Result<Vec<Tangent>> {
    Err(Error::new("custom", "has no derivative").at(node.origin))
}

/// The cotangents of a node's operands, given which of them are linear, and the cotangents of its
/// results, which are not all zero.
pub(super) fn cotangents(
    _: &mut Algebra,
    node: &Node,
    _: &[bool],
    _: &[Tangent],
) -> Result<Vec<Tangent>> {
    Err(Error::new("custom", "has no transpose").at(node.origin))
}
