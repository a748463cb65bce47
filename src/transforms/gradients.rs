//! Derivatives of functions.

use jounce_ir::{Error, Origin, Result};

use super::{clash, finish};
use crate::array::{Array, caller};
use crate::placement::common_device;
use crate::region::{Derivative, Region};
use crate::trace::Trace;
use crate::tree::{self, Leaves, Tree};

/// Returns the function that gives the gradient of `f`, in the structure of its argument.
///
/// `f` must return a 0-d float. Integer and boolean leaves get zeros, and a complex leaf gets
/// ∂f/∂Re + i·∂f/∂Im, as in PyTorch. The result is an ordinary
/// function of arrays, so it can be differentiated again, to any order.
///
/// The gradient of a csr or csc leaf has that leaf's storage and pattern. That of any other is
/// row-sparse where the ops make it so, as [`Array::embedding`] does, and otherwise dense.
///
/// ```
/// # use jounce::prelude::*;
/// let curvature = grad(grad(|x: &Array| x * x * x));
/// assert_eq!(curvature(&array(2.0f32)).item::<f32>()?, 12.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn grad<X: Tree>(f: impl Fn(&X) -> Array) -> impl Fn(&X) -> X {
    let origin = caller("grad");
    move |x| value_and_gradient(&f, x, origin).1
}

/// Like [`grad`], but the returned function also gives the value of `f`, which shares its work.
#[track_caller]
pub fn value_and_grad<X: Tree>(f: impl Fn(&X) -> Array) -> impl Fn(&X) -> (Array, X) {
    let origin = caller("value_and_grad");
    move |x| value_and_gradient(&f, x, origin)
}

/// Like [`grad`], for an `f` that also returns auxiliary values. The returned function gives the
/// gradient and those values, which an outer transform can still differentiate.
///
/// ```
/// # use jounce::prelude::*;
/// let (slope, squares) = grad_with_aux(|x: &Array| ((x * x).sum(..), x * x))(&array([1.0f32, 3.0]));
/// assert_eq!((slope.to_vec::<f32>()?, squares.to_vec::<f32>()?), (vec![2.0, 6.0], vec![1.0, 9.0]));
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn grad_with_aux<X: Tree, A: Tree>(f: impl Fn(&X) -> (Array, A)) -> impl Fn(&X) -> (X, A) {
    let origin = caller("grad_with_aux");
    move |x| {
        let ((_, aux), slopes) = value_and_gradient(&f, x, origin);
        (slopes, aux)
    }
}

/// Like [`grad_with_aux`], but the returned function gives all that `f` does, and then the gradient.
#[track_caller]
pub fn value_and_grad_with_aux<X: Tree, A: Tree>(
    f: impl Fn(&X) -> (Array, A),
) -> impl Fn(&X) -> ((Array, A), X) {
    let origin = caller("value_and_grad_with_aux");
    move |x| value_and_gradient(&f, x, origin)
}

/// The result of `f`, and the gradient of its first leaf.
fn value_and_gradient<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X, at: Option<Origin>) -> (Y, X) {
    let mut trace = Trace::with_values(at);
    let y = f(&trace.parameters(x));
    match gradient(&trace, &tree::leaves(&y)) {
        Ok((values, slopes)) => (tree::rebuild(&y, values), tree::rebuild(x, slopes)),
        Err(error) => tree::failed(&(y.clone(), x.clone()), error.at(at)),
    }
}

fn gradient(trace: &Trace, outputs: &[&Array]) -> Result<(Vec<Array>, Vec<Array>)> {
    let region = trace.region_with_repeats(outputs)?;
    require_loss(outputs[0])?;
    let wrt = region.first_operands(trace.len());
    let (values, slopes) =
        region.differentiate(&Derivative::Gradient { wrt: &wrt, output: 0 }, &[])?;
    Ok((values, with_zeros(&region.operands[..trace.len()], slopes)))
}

pub(super) fn require_loss(y: &Array) -> Result<()> {
    let ty = y.ty()?;
    if ty.rank() != 0 || !ty.dtype.is_differentiable() {
        let cause = format!("the function returns {ty}, not a 0-d float; sum it, or use vjp");
        return Err(Error::new("grad", cause));
    }
    if ty.dtype.is_complex() {
        let cause = format!(
            "the function returns {ty}, but a loss is real; take its real part or its modulus, or use vjp"
        );
        return Err(Error::new("grad", cause));
    }
    Ok(())
}

/// Forward mode: returns `f(x)` and its derivative along `tangent`.
///
/// `tangent` has the structure, shapes and dtypes of `x`, and any storages. Its integer and boolean
/// leaves are ignored, and so is what lies off the pattern of a csr or csc leaf.
///
/// ```
/// # use jounce::prelude::*;
/// let (_, slope) = jvp(|x: &Array| x * x, &array([1.0f32, 3.0]), &ones([2]));
/// assert_eq!(slope.to_vec::<f32>()?, [2.0, 6.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn jvp<X: Tree, Y: Tree>(f: impl FnOnce(&X) -> Y, x: &X, tangent: &X) -> (Y, Y) {
    let origin = caller("jvp");
    let mut trace = Trace::with_values(origin);
    let y = f(&trace.parameters(x));
    let results = trace.region(&tree::leaves(&y)).and_then(|region| {
        let wrt = region.first_operands(trace.len());
        region.differentiate(&Derivative::Forward { wrt: &wrt }, &seeds(x, tangent, "tangent")?)
    });
    match results {
        Ok((values, slopes)) => (tree::rebuild(&y, values), tree::rebuild(&y, slopes)),
        Err(error) => tree::failed(&(y.clone(), y), error.at(origin)),
    }
}

/// Reverse mode: returns `f(x)` and its pullback, which maps a cotangent of the result to a
/// gradient in the structure of `x`.
///
/// A cotangent has the structure, shapes and dtypes of the result, and any storages. Its integer
/// and boolean leaves are ignored.
///
/// ```
/// # use jounce::prelude::*;
/// let (_, pullback) = vjp(|x: &Array| x * x, &array([1.0f32, 3.0]));
/// assert_eq!(pullback(&array([1.0f32, 10.0])).to_vec::<f32>()?, [2.0, 60.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn vjp<X: Tree, Y: Tree, F: FnOnce(&X) -> Y>(
    f: F,
    x: &X,
) -> (Y, impl Fn(&Y) -> X + use<X, Y, F>) {
    let origin = caller("vjp");
    let mut trace = Trace::with_values(origin);
    let traced = f(&trace.parameters(x));
    let called = trace.region(&tree::leaves(&traced)).and_then(|region| {
        if region.graph.communicates() {
            return region.with_replay(Region::call);
        }
        Ok((region.call()?, region))
    });
    let (y, region) = match called {
        Ok((values, region)) => (tree::rebuild(&traced, values), Ok(region)),
        Err(error) => (tree::failed(&traced, error.clone().at(origin)), Err(error)),
    };
    let (x, count, like) = (x.clone(), trace.len(), y.clone());
    let pullback = move |cotangent: &Y| {
        let slopes = region.as_ref().map_err(Error::clone).and_then(|region| {
            let seeds = seeds(&like, cotangent, "cotangent")?;
            let wrt = region.first_operands(count);
            let seeded: Vec<_> = tree::leaves(&like).into_iter().map(is_differentiable).collect();
            let reverse = Derivative::Reverse { wrt: &wrt, seeded: &seeded };
            Ok(with_zeros(&region.operands[..count], region.differentiate(&reverse, &seeds)?.1))
        });
        finish(&x, slopes, origin)
    };
    (y, pullback)
}

pub(crate) fn is_differentiable(array: &Array) -> bool {
    array.0.ty.dtype.is_differentiable()
}

/// The leaves of `seed` that belong to differentiable leaves of `primal`, checked against them.
pub(crate) fn seeds<'a, T: Tree>(primal: &T, seed: &'a T, what: &str) -> Result<Leaves<'a>> {
    if !tree::same_structure(primal, seed) {
        let cause = format!("the {what} does not have the structure of the tree it belongs to");
        return Err(Error::new("seed", cause));
    }
    let mut seeds = Leaves::new();
    for (i, (primal, seed)) in tree::leaves(primal).into_iter().zip(tree::leaves(seed)).enumerate()
    {
        let (want, have) = (primal.ty()?, seed.ty()?);
        if !want.dtype.is_differentiable() {
            continue;
        }
        if clash(have, want) {
            let cause = format!("the {what} of leaf {i} is {have}, but the leaf is {want}");
            return Err(Error::new("seed", cause));
        }
        common_device([primal, seed])?;
        seeds.push(seed);
    }
    Ok(seeds)
}

/// A gradient for each argument, given those of the differentiable ones.
pub(super) fn with_zeros(arguments: &[Array], slopes: Vec<Array>) -> Vec<Array> {
    let mut slopes = slopes.into_iter();
    let slope = |argument: &Array| {
        let slope = is_differentiable(argument).then(|| slopes.next()).flatten();
        slope.unwrap_or_else(|| argument.zero_gradient())
    };
    arguments.iter().map(slope).collect()
}
