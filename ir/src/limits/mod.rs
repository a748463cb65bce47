//! The limits on whole graphs. Those on one shape or dimension stand beside their types.

#[cfg(test)]
mod tests;

use crate::{Op, Role, Type};

/// How deep control nodes may nest, and any regions in text or JSON that is read.
pub const MAX_NESTING: usize = 32;

/// The most nodes that a graph may have, with a region counted once for each node that owns it.
///
/// That is the work of a pass, however small the graph is as it stands. It leaves the 32-bit
/// numbers of nodes, values and edges room for passes that write one node out as several.
pub const MAX_NODES: usize = 1 << 25;

/// A call of a region that nests this deep is inlined at once, which bounds the stack of a pass.
pub(crate) const MAX_CALL_DEPTH: usize = 2 * MAX_NESTING;

/// A node counts once more for each so many operands and results.
const VALUES_PER_NODE: usize = 8;

/// Says so if a region this deep is over the limit.
pub(crate) fn check_nesting(depth: usize) -> Result<(), String> {
    if depth > MAX_NESTING {
        return Err(format!("regions nest deeper than the limit of {MAX_NESTING}"));
    }
    Ok(())
}

/// Says so if a graph of this [weight](weight_of) is over the limit.
pub(crate) fn check_weight(weight: usize) -> Result<(), String> {
    if weight > MAX_NODES {
        return Err("the graph, written out in full, is over the limit of 2^25 nodes".into());
    }
    Ok(())
}

/// What a well-typed node counts towards [`MAX_NODES`].
pub(crate) fn weight_of(op: &Op, operands: &[&Type], results: &[Type]) -> usize {
    let hidden = match op {
        Op::Call(_) | Op::Control(_) => op.regions().map(|region| region.weight).sum(),
        // Written out, it has up to five nodes for each entry along each side of its window.
        Op::Conv(op) => {
            let [_, weights, _] = op.by_role([operands[0], operands[1]], &results[0]);
            let sides = Role::Weights.spatial(&weights.shape).iter();
            5 * sides.filter_map(|side| side.fixed()).sum::<usize>()
        }
        _ => 0,
    };
    1 + (operands.len() + results.len()) / VALUES_PER_NODE + hidden
}
