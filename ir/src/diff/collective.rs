//! The derivatives of collectives.
//!
//! The ranks together compute one function, from the inputs of all to the outputs of all. So a
//! gradient is that of the sum of all ranks' losses.

use super::Algebra;
use crate::{Binary, Collective, Compare, Error, Exchange, Graph, Node, Op, Result, Value};

/// The tangent of `y`, which is the result of a collective on `x`.
pub(super) fn tangent(
    g: &mut Algebra,
    op: Collective,
    [x, y]: [Value; 2],
    dx: Value,
) -> Result<Value> {
    let dx = g.dense(dx)?;
    if !matches!(op.exchange, Exchange::Max | Exchange::Min) {
        return g.emit(op.into(), &[dx]);
    }
    // As in a reduction, it is the mean over the ranks that attain `y`.
    let either = [g.compare(Compare::Eq, x, y)?, g.compare(Compare::Ne, x, x)?];
    let attains = g.emit(Op::Binary(Binary::Or), &either)?;
    let (dtype, sum) = (g.ty(x).dtype, Collective { exchange: Exchange::Sum, ..op });
    let (ones, chosen) = (g.emit(Op::Cast(dtype), &[attains])?, g.masked(dx, attains, true)?);
    let (count, total) = (g.emit(sum.into(), &[ones])?, g.emit(sum.into(), &[chosen])?);
    g.div(total, count)
}

/// The transpose of a collective, if it is linear.
pub(super) fn transposed(op: Collective) -> Option<Collective> {
    let exchange = match op.exchange {
        Exchange::Sum => Exchange::Sum,
        Exchange::Gather => Exchange::Scatter,
        Exchange::Scatter => Exchange::Gather,
        Exchange::FromRoot => Exchange::ToRoot,
        Exchange::ToRoot => Exchange::FromRoot,
        Exchange::Max | Exchange::Min => return None,
    };
    Some(Collective { exchange, ..op })
}

/// Refuses a transform that repeats its function, or that chooses between the two modes.
pub(super) fn forbid(transform: &'static str, graph: &Graph) -> Result<()> {
    if graph.communicates() {
        return Err(Error::new(transform, "the function has a collective; use grad, vjp or jvp"));
    }
    Ok(())
}

/// The derivative of a node with regions runs parts of them again.
pub(crate) fn inside_control(node: &Node) -> Error {
    let cause = "has a collective in it, and so no derivative; move the collective outside, or \
                 write the loop in Rust";
    Error::new(node.op.name(), cause).at(node.origin)
}
