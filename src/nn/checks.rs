//! The checks that layers share. Each is stricter than broadcasting, which would hide a mistake.

use jounce_ir::{DType, Dim, Kind, Op, Result, Shape};

use crate::ops::{as_indices, differ, ensure, inexact, refusal};
use crate::{Array, Operand, arange, concatenate};

/// Whether two lengths that must be equal are not, or would broadcast, as a name does against 1.
pub(super) fn conflict(a: &Dim, b: &Dim) -> bool {
    differ(a, b) || (a.as_int() == Some(1)) != (b.as_int() == Some(1))
}

/// Refuses an array that is not of exactly this shape. `role` is its name in the message.
pub(super) fn require_shape(role: &str, array: &Array, dims: &[Dim]) -> Result<()> {
    let have = &array.ty()?.shape;
    let want: Shape = dims.iter().cloned().collect();
    ensure!(
        have.rank() == want.rank() && !have.iter().zip(dims).any(|(a, b)| conflict(a, b)),
        "the {role} has the shape {have}, but must have the shape {want}"
    );
    Ok(())
}

/// The lengths of an array that must have `N` axes, which `layout` names.
pub(super) fn axes_of<'a, const N: usize>(
    role: &str,
    array: &'a Array,
    layout: &str,
) -> Result<&'a [Dim; N]> {
    let shape = &array.ty()?.shape;
    let wrong = |_| refusal(format!("the {role} has the shape {shape}, but must be {layout}"));
    shape[..].try_into().map_err(wrong)
}

/// The dtype of a layer's result for an input that must be real.
pub(super) fn real_dtype(x: &Array) -> Result<DType> {
    let dtype = inexact(x.ty()?.dtype);
    ensure!(dtype.kind() == Kind::Float, "the input is {dtype}, but must be real");
    Ok(dtype)
}

/// Applies `f` to a real array as floats of 32 bits or more, and rounds to its dtype once.
pub(super) fn in_reals(x: &Array, f: impl FnOnce(&Array) -> Result<Array>) -> Result<Array> {
    let dtype = real_dtype(x)?;
    Ok(f(&x.astype(dtype).unhalved()?)?.astype(dtype))
}

pub(super) fn require_fraction(role: &str, value: f64) -> Result<()> {
    ensure!((0.0..=1.0).contains(&value), "the {role} {value} is not in [0, 1]");
    Ok(())
}

/// Indices into `len` entries, which fail when they are read if one is negative. A lookup would
/// count that from the end, so that a marker such as -1 would mean the last. A slice refuses it.
pub(super) fn never_negative(indices: &Array, len: &Dim) -> Result<Array> {
    let indices = as_indices(indices.arg())?;
    let least = concatenate([indices.flatten(), Array::zeros(1, DType::I64)], 0).min(..);
    let slice = Op::Slice { axis: 0, len: len.minimum(&Dim::int(1)), step: 1 };
    Ok(indices + Array::apply(slice, &[&arange(len), &least]).sum(..))
}
