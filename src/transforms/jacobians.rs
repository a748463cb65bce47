//! Derivatives in many directions at once.

use jounce_ir::{Error, Origin, Shape, Type};

use super::finish;
use super::gradients::{is_differentiable, require_loss, seeds, with_zeros};
use crate::array::{Array, caller};
use crate::region::Derivative;
use crate::trace::Trace;
use crate::tree::{self, Tree};

/// Returns the function that gives the Jacobian of `f`, in the structure of its argument. Each leaf
/// has the axes of the result of `f`, and then its own.
///
/// It takes one batched pass, forward if the argument has no more elements than the result and else
/// reverse, unless `f` has a derivative in only one mode. Each row is what [`grad`](crate::grad)
/// gives for one element of the result. The argument or the result may be complex, but not both.
///
/// ```
/// # use jounce::prelude::*;
/// let matrix = jacobian(|x: &Array| x * x.sum(..))(&array([1.0f32, 2.0]));
/// assert_eq!(matrix.to_vec::<f32>()?, [4.0, 1.0, 2.0, 5.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn jacobian<X: Tree>(f: impl Fn(&X) -> Array) -> impl Fn(&X) -> X {
    let origin = caller("jacobian");
    move |x| jacobian_at(&f, x, origin)
}

/// Returns the function that gives the second derivatives of `f`, with the axes of its result and
/// then twice those of its argument, which is real. This is the [`jacobian`] of the Jacobian.
///
/// ```
/// # use jounce::prelude::*;
/// let matrix = hessian(|x: &Array| x.prod(..) + x.square().sum(..))(&array([1.0f32, 2.0]));
/// assert_eq!(matrix.to_vec::<f32>()?, [2.0, 1.0, 1.0, 2.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn hessian(f: impl Fn(&Array) -> Array) -> impl Fn(&Array) -> Array {
    let origin = caller("hessian");
    move |x| {
        if x.0.ty.dtype.is_complex() {
            let cause = format!("the argument is {}; stack its two parts, or use hvp", x.0.ty);
            return Array::failed(Error::new("hessian", cause).at(origin));
        }
        jacobian_at(|x: &Array| jacobian_at(&f, x, origin), x, origin)
    }
}

fn jacobian_at<X: Tree>(f: impl Fn(&X) -> Array, x: &X, origin: Option<Origin>) -> X {
    let mut trace = Trace::with_values(origin);
    let y = f(&trace.parameters(x));
    let blocks = trace.region(&[&y]).and_then(|region| {
        let ty = y.ty()?;
        if !is_differentiable(&y) {
            return Err(Error::new("jacobian", format!("the function returns {ty}, not a float")));
        }
        let wrt = region.first_operands(trace.len());
        let mut blocks =
            region.differentiate(&Derivative::Jacobian { wrt: &wrt }, &[])?.1.into_iter();
        let block = |x: &Array| {
            is_differentiable(x).then(|| blocks.next()).flatten().unwrap_or_else(|| {
                let shape: Shape = ty.shape.iter().chain(x.0.ty.shape.iter()).cloned().collect();
                x.beside(Array::filled(&Type::new(x.0.ty.dtype, shape), 0.0))
            })
        };
        Ok(tree::leaves(x).into_iter().map(block).collect())
    });
    finish(x, blocks, origin)
}

/// The Hessian of `f` at `x` times `v`, at a few times the cost of `f` and without that matrix.
///
/// `f` must return a 0-d float, and `v` is like the tangent of [`jvp`](crate::jvp).
///
/// ```
/// # use jounce::prelude::*;
/// let cubes = |x: &Array| (x * x * x).sum(..);
/// let product = hvp(cubes, &array([1.0f32, 2.0]), &array([1.0f32, 10.0]));
/// assert_eq!(product.to_vec::<f32>()?, [6.0, 120.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn hvp<X: Tree>(f: impl FnOnce(&X) -> Array, x: &X, v: &X) -> X {
    let origin = caller("hvp");
    let mut trace = Trace::with_values(origin);
    let y = f(&trace.parameters(x));
    let products = trace.region(&[&y]).and_then(|region| {
        require_loss(&y)?;
        let product = Derivative::HessianProduct { wrt: &region.first_operands(trace.len()) };
        let (_, products) = region.differentiate(&product, &seeds(x, v, "vector")?)?;
        Ok(with_zeros(&region.operands[..trace.len()], products))
    });
    finish(x, products, origin)
}

/// Returns the function that gives, for each element of the result of `f`, the sum of its second
/// derivatives in all the elements of the argument, which is real.
///
/// The sum is taken as early as linearity allows, so only first derivatives are carried for each
/// direction. For a batch of points, use `vmap(laplacian(f))`.
///
/// ```
/// # use jounce::prelude::*;
/// let sum = laplacian(|x: &Array| (x * x * x).sum(..))(&array([1.0f32, 2.0]));
/// assert_eq!(sum.item::<f32>()?, 18.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn laplacian<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y) -> impl Fn(&X) -> Y {
    let origin = caller("laplacian");
    move |x| {
        let mut trace = Trace::with_values(origin);
        let y = f(&trace.parameters(x));
        let sums = trace.region(&tree::leaves(&y)).and_then(|region| {
            let laplacian = Derivative::Laplacian { wrt: &region.first_operands(trace.len()) };
            Ok(region.differentiate(&laplacian, &[])?.1)
        });
        finish(&y, sums, origin)
    }
}
