//! The transposes of convolutions.

use super::Algebra;
use crate::{Conv, Result, Value};

/// The cotangent of operand `side`, given `c`, that of the result.
pub(super) fn cotangent(
    g: &mut Algebra,
    op: &Conv,
    x: &[Value],
    side: usize,
    c: Value,
) -> Result<Value> {
    let (result, shape) = (op.operands()[side], g.shape(x[side]));
    let transposed =
        Conv { result, shape: result.spatial(&shape).iter().cloned().collect(), ..op.clone() };
    let (factor, c) = (g.conj(x[1 - side])?, g.dense(c)?);
    let operands = transposed.operands().map(|role| if role == op.result { c } else { factor });
    let adjoint = g.emit(transposed.into(), &operands)?;
    g.relabel(adjoint, shape)
}
