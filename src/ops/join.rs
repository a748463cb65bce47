//! Ops that join several arrays.

use jounce_ir::{Op, Result};

use super::axes::{Integer, axis_of};
use super::broadcast::differ;
use super::operand::Operand;
use super::promote::promote;
use crate::array::{Array, named};

/// Joins arrays along an axis that they have. Their other axes must agree.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(concatenate([array([1, 2]), array([3])], 0).to_string(), "[1 2 3]");
/// ```
#[track_caller]
pub fn concatenate(parts: impl IntoIterator<Item: Operand>, axis: impl Integer) -> Array {
    // The iterator may be the user's code, whose errors are not this op's.
    let parts: Vec<_> = parts.into_iter().collect();
    named("concatenate", || join(&promoted(&parts)?, axis))
}

/// Joins arrays of one shape along a new axis, which is axis `axis` of the result.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(stack([array([1, 2]), array([3, 4])], 1).to_string(), "[[1 3]\n [2 4]]");
/// ```
#[track_caller]
pub fn stack(parts: impl IntoIterator<Item: Operand>, axis: impl Integer) -> Array {
    let parts: Vec<_> = parts.into_iter().collect();
    named("stack", || {
        let parts = promoted(&parts)?;
        let first = &parts[0].ty()?.shape;
        for part in &parts {
            let shape = &part.ty()?.shape;
            let agree = shape.rank() == first.rank()
                && shape.iter().zip(first.iter()).all(|(a, b)| !differ(a, b));
            ensure!(agree, "cannot stack {first} and {shape}: the shapes must be equal");
        }
        join(&parts.iter().map(|part| part.expand_dims(axis)).collect::<Vec<_>>(), axis)
    })
}

/// One or more operands as arrays of one dtype.
pub(crate) fn promoted(parts: &[impl Operand]) -> Result<Vec<Array>> {
    ensure!(!parts.is_empty(), "there is no array to join");
    let dtype = promote(parts.iter().map(Operand::arg))?;
    parts.iter().map(|part| Ok(part.arg().cast(dtype)?.into_owned())).collect()
}

fn join(parts: &[Array], axis: impl Integer) -> Result<Array> {
    let axis = axis_of(axis, &parts[0].ty()?.shape)?;
    Ok(Array::apply(Op::Concat(axis), &parts.iter().collect::<Vec<_>>()))
}
