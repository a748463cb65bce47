//! Checking derivatives against finite differences.

use jounce_ir::{DType, Error, Op, Result, Scalar, Sparse, Tensor};
use jounce_kernels::require_room;

use crate::array::{Array, caller};
use crate::transforms::is_differentiable;
use crate::tree::{self, Tree};
use crate::{eval, jvp, vjp};

/// A function of float arrays only.
type Function<'a> = &'a dyn Fn(&Vec<Array>) -> Vec<Array>;

/// The elements of a list of arrays, one after another. A complex one counts as its two parts.
type Flat = Vec<f64>;

/// What the flat copies of one element take while an order is checked.
const BYTES_PER_ELEMENT: usize = 10 * size_of::<f64>();

/// Checks the derivatives of `f` at `x` against finite differences, up to `order`.
///
/// Each order is checked in forward and in reverse mode, on top of every mix of modes below it,
/// along fixed pseudo-random directions. The error names the modes and the values that differ.
/// A csr or csc leaf moves only on its pattern, and any other in all its elements.
///
/// Use `f64` and stay clear of kinks: the steps reach 2e-4 and the tolerance is 1e-6, relative to
/// the largest derivative or to one. If any leaf is `f32` they are 1e-2 and 1e-2. Half
/// floats show only gross errors: 0.2 and 0.05 for `f16`, and 0.5 and 0.15 for `bf16`.
///
/// ```
/// # use jounce::prelude::*;
/// check_grads(|x: &Array| x.sin() * x.exp(), &array([0.5f64, -1.0]), 3)?;
///
/// let wrong = check_grads(|x: &Array| x * x.detach(), &array(2.0f64), 1);
/// assert!(wrong.is_err());
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn check_grads<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X, order: usize) -> Result<()> {
    let origin = caller("check_grads");
    let on_floats = |floats: &Vec<Array>| {
        let mut floats = floats.iter();
        let x = Tree::map(x, |leaf| {
            is_differentiable(leaf).then(|| floats.next()).flatten().unwrap_or(leaf).clone()
        });
        float_leaves(&f(&x))
    };
    eval(x).and_then(|()| check(&on_floats, &float_leaves(x), order, "f")).map_err(|e| e.at(origin))
}

/// The leaves that carry a derivative or an error.
fn float_leaves(tree: &impl Tree) -> Vec<Array> {
    let matters = |leaf: &&Array| is_differentiable(leaf) || leaf.check().is_err();
    tree::leaves(tree).into_iter().filter(matters).cloned().collect()
}

fn check(f: Function, x: &Vec<Array>, order: usize, name: &str) -> Result<()> {
    if order == 0 {
        return Ok(());
    }
    let y = f(x);
    let sizes = x.iter().chain(&y).map(|array| array.try_size().unwrap_or(0));
    require_room(sizes.fold(0, usize::saturating_add).saturating_mul(BYTES_PER_ELEMENT))?;
    let limits = x.iter().chain(&y).map(|array| step_and_tolerance(array.0.ty.dtype.real()));
    let (step, tolerance) = limits.fold((0.0, 0.0), |a, b| if a < b { b } else { a });
    let mut random = fastrand::Rng::with_seed(order as u64);
    // Multiples of 1/256 are the same in every float dtype.
    let mut direction = |like: &Vec<Array>| {
        let mut draw =
            |_| f64::from(random.i32(64..256)) / if random.bool() { 256.0 } else { -256.0 };
        let flat: Flat = flatten(like)?.into_iter().map(&mut draw).collect();
        unflatten(like, &flat)
    };
    let (tangent, cotangent) = (stored_like(x, &direction(x)?), direction(&y)?);
    let (along, weights) = (flatten(&tangent)?, flatten(&cotangent)?);
    let expected = finite_difference(f, x, &along, step)?;

    let forward = |x: &Vec<Array>| jvp(f, x, &tangent).1;
    let forward_name = format!("jvp({name})");
    let scale = expected.iter().fold(1.0, |largest, slope| slope.abs().max(largest));
    for (i, (&found, &expected)) in flatten(&forward(x))?.iter().zip(&expected).enumerate() {
        compare(found, expected, tolerance * scale, || format!("element {i} of {forward_name}"))?;
    }

    let reverse = |x: &Vec<Array>| vjp(f, x).1(&cotangent);
    let reverse_name = format!("vjp({name})");
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let found = dot(&flatten(&reverse(x))?, &along);
    let allowed = tolerance * dot(&expected, &expected).sqrt().max(1.0);
    compare(found, dot(&weights, &expected), allowed, || {
        format!("a projection of {reverse_name}")
    })?;

    check(&forward, x, order - 1, &forward_name)?;
    check(&reverse, x, order - 1, &reverse_name)
}

/// The fewer digits a dtype has, the longer the step that its rounding does not drown.
fn step_and_tolerance(dtype: DType) -> (f64, f64) {
    match dtype.real() {
        DType::F64 => (1e-4, 1e-6),
        DType::F32 => (5e-3, 1e-2),
        DType::F16 => (0.1, 0.05),
        _ => (0.25, 0.15),
    }
}

fn compare(found: f64, expected: f64, allowed: f64, what: impl Fn() -> String) -> Result<()> {
    if (found - expected).abs() <= allowed && allowed.is_finite() {
        return Ok(());
    }
    let cause = format!("{} is {found}, but finite differences give {expected}", what());
    Err(Error::new("check_grads", cause))
}

/// The derivative of `f` along a direction, by the central difference of fourth order.
fn finite_difference(f: Function, x: &Vec<Array>, along: &[f64], step: f64) -> Result<Flat> {
    let centre = flatten(x)?;
    let at = |steps: f64| {
        let point: Flat = centre.iter().zip(along).map(|(x, d)| x + steps * step * d).collect();
        flatten(&f(&stored_like(x, &unflatten(x, &point)?)))
    };
    let [far_left, left, right, far_right] = [at(-2.0)?, at(-1.0)?, at(1.0)?, at(2.0)?];
    let near = right.iter().zip(left).map(|(a, b)| a - b);
    let far = far_right.iter().zip(far_left).map(|(a, b)| a - b);
    Ok(near.zip(far).map(|(near, far)| (8.0 * near - far) / (12.0 * step)).collect())
}

fn flatten(arrays: &Vec<Array>) -> Result<Flat> {
    eval(arrays)?;
    let mut flat = Flat::new();
    for array in arrays {
        let tensor = array.to_tensor()?;
        let count = if tensor.dtype().is_complex() { 2 } else { 1 };
        flat.extend(
            tensor.iter().flat_map(|x| x.parts().into_iter().take(count)).map(Scalar::to::<f64>),
        );
    }
    Ok(flat)
}

/// Dense arrays in the storages of `like`, and cut to the patterns of those that are csr or csc.
fn stored_like(like: &[Array], dense: &[Array]) -> Vec<Array> {
    let stored = |(like, dense): (&Array, &Array)| match like.0.ty.storage {
        storage if storage.is_compressed() => {
            Array::apply(Op::Sparse(Sparse::Mask), &[dense, like])
        }
        storage => dense.to_storage(storage),
    };
    like.iter().zip(dense).map(stored).collect()
}

/// Dense arrays with the dtypes, shapes and devices of `like` and the elements of `flat`.
fn unflatten(like: &[Array], flat: &[f64]) -> Result<Vec<Array>> {
    let mut parts = flat.iter().map(|&part| Scalar::new(part));
    let array = |like: &Array| {
        let dtype = like.try_dtype()?;
        let element = || match parts.next()? {
            re if dtype.is_complex() => Some(Scalar::from_parts([re, parts.next()?])),
            real => Some(real),
        };
        let elements = std::iter::from_fn(element).take(like.try_size()?);
        let array = Array::from_tensor(&Tensor::collect(dtype, &like.try_shape()?, elements))?;
        Ok(like.placement().map(|device| array.to(&device)).unwrap_or(array))
    };
    like.iter().map(array).collect()
}
