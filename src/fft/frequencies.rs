//! The frequencies of the terms of a transform, and their order.

use jounce_ir::{DType, Dim, Result};

use crate::array::{Array, named};
use crate::ops::{as_array, ensure};
use crate::{Operand, ToAxes, ToDim, arange, select};

/// The frequency of each term of an [`fft`](super::fft()) of `n` points that are `spacing` apart,
/// in cycles per unit. The result is `f32`, unless `spacing` is an array of `f64`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(fft::fftfreq(4, 0.25).to_string(), "[ 0.  1. -2. -1.]");
/// assert_eq!(fft::fftfreq(4, array(0.25f64)).dtype(), DType::F64);
/// ```
#[track_caller]
pub fn fftfreq(n: impl ToDim, spacing: impl Operand) -> Array {
    named("fftfreq", || {
        let n = points(n)?;
        let k = arange(&n);
        per_unit(&select((&k + &k).lt(&n), &k, &k - &n), &n, spacing)
    })
}

/// Like [`fftfreq`], for the `n / 2 + 1` terms of an [`rfft`](super::rfft()).
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(fft::rfftfreq(4, 0.25).to_string(), "[0. 1. 2.]");
/// ```
#[track_caller]
pub fn rfftfreq(n: impl ToDim, spacing: impl Operand) -> Array {
    named("rfftfreq", || {
        let n = points(n)?;
        let terms = &n.floor_div(&Dim::int(2)) + &Dim::int(1);
        per_unit(&arange(terms), &n, spacing)
    })
}

/// Moves the term of frequency zero to the middle of each of the axes.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(fft::fftshift(&array([0, 1, 2, -2, -1]), ..).to_string(), "[-2 -1  0  1  2]");
/// ```
#[track_caller]
pub fn fftshift(x: &Array, axes: impl ToAxes) -> Array {
    named("fftshift", || rolled(x, axes, 1))
}

/// The inverse of [`fftshift`].
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(fft::ifftshift(&array([-2, -1, 0, 1, 2]), ..).to_string(), "[ 0  1  2 -2 -1]");
/// ```
#[track_caller]
pub fn ifftshift(x: &Array, axes: impl ToAxes) -> Array {
    named("ifftshift", || rolled(x, axes, -1))
}

fn points(n: impl ToDim) -> Result<Dim> {
    let n = n.to_dim();
    ensure!(n.as_int().is_none_or(|n| n > 0), "needs at least one point, not {n}");
    Ok(n)
}

/// Counts of cycles in `n` points, as cycles per unit.
fn per_unit(cycles: &Array, n: &Dim, spacing: impl Operand) -> Result<Array> {
    let spacing = as_array(spacing.arg())?;
    let ty = spacing.ty()?;
    ensure!(
        ty.rank() == 0 && !ty.dtype.is_complex(),
        "the spacing must be one real number, not {ty}"
    );
    let dtype = if ty.dtype == DType::F64 { DType::F64 } else { DType::F32 };
    Ok(cycles.astype(dtype) / (spacing.astype(dtype) * n))
}

/// Rolls each of the axes by half its length, in a direction.
fn rolled(x: &Array, axes: impl ToAxes, direction: i64) -> Result<Array> {
    let shape = &x.ty()?.shape;
    let shift = |axis: usize| &shape[axis].floor_div(&Dim::int(2)) * &Dim::int(direction);
    Ok(axes.along(shape)?.axes.iter().fold(x.clone(), |x, axis| x.roll(shift(axis), axis)))
}
