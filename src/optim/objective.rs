//! A loss as a compiled function of one real vector, which holds all the parameters.

use jounce_ir::{DType, Result, Storage};

use super::{components, from_components, number, precision};
use crate::ops::ensure;
use crate::{Array, concatenate, hybridize, s, stack, value_and_grad};

/// A place, with the loss and its gradient there.
pub(super) struct Point {
    pub(super) x: Array,
    pub(super) gradient: Array,
    pub(super) loss: f64,
    /// The greatest magnitude in the gradient.
    pub(super) steepest: f64,
    /// The derivative along the direction that led here.
    pub(super) slope: f64,
}

/// Checks that the parameters can be joined into a vector.
pub(super) fn check(parameters: &[Array]) -> Result<()> {
    let mut size = 0;
    for parameter in parameters {
        let ty = parameter.ty()?;
        ensure!(ty.storage == Storage::Dense, "a parameter is {ty}; make it dense, or freeze it");
        size += parameter.try_size()?;
    }
    ensure!(size > 0, "there is nothing to vary: no leaf holds floats that are not frozen");
    Ok(())
}

pub(super) fn flatten(arrays: &[Array]) -> Array {
    let dtype = precision(arrays);
    let parts = arrays.iter().flat_map(|x| components(&x.to_storage(Storage::Dense)));
    concatenate(parts.map(|part| part.astype(dtype).flatten()), 0)
}

/// The inverse of [`flatten`], for arrays with the types of `like`.
pub(super) fn unflatten(vector: &Array, like: &[Array]) -> Vec<Array> {
    let mut end = 0;
    let mut next = |like: &Array| {
        let start = end;
        end += like.size();
        vector.slice(s![start..end]).reshape_like(like).astype(like.dtype())
    };
    like.iter().map(|like| from_components(components(like).iter().map(&mut next))).collect()
}

/// Returns the function that gives the point `x + step * direction`. It compiles one program.
pub(super) fn prober<'a>(
    loss: &'a dyn Fn(&Vec<Array>) -> Array,
    like: &'a [Array],
) -> impl Fn(&Array, f64, &Array) -> Result<Point> + 'a {
    let probe = hybridize(move |[x, step, direction]: &[Array; 3]| {
        let x = x + step * direction;
        let (value, slopes) = value_and_grad(loss)(&unflatten(&x, like));
        let gradient = flatten(&slopes);
        let figures = stack([value, gradient.abs().max(..), dot(&gradient, direction)], 0);
        [x, gradient, figures]
    });
    move |x, step, direction| {
        let [x, gradient, figures] = probe(&[x.clone(), number(step, x), direction.clone()]);
        let [loss, steepest, slope] = read(&figures)?;
        Ok(Point { x, gradient, loss, steepest, slope })
    }
}

/// An inner product that fuses with the work around it.
pub(super) fn dot(a: &Array, b: &Array) -> Array {
    (a * b).sum(..)
}

/// The `N` elements of an `f32` or `f64` array.
pub(super) fn read<const N: usize>(figures: &Array) -> Result<[f64; N]> {
    let values = match figures.try_dtype()? {
        DType::F64 => figures.to_vec()?,
        _ => figures.as_slice::<f32>()?.iter().map(|&value| value.into()).collect(),
    };
    Ok(std::array::from_fn(|i| values[i]))
}
