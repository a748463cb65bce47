//! Square systems of equations.

use jounce_ir::{DType, Linalg, Result, Shape};

use super::matrices::{Sides, adjoint, identity_like, layout, one_in_floats};
use super::matrices::{pivoted, primitive, side, with_batch};
use crate::{Array, select};

/// The part of a matrix that [`solve_triangular`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// The diagonal and what is above it.
    Upper,
    /// What is below the diagonal, which is taken to hold ones.
    UnitLower,
    /// What is above the diagonal, which is taken to hold ones.
    UnitUpper,
}

/// The `x` with `a x = b`. A `b` with one axis is a vector, and any other a stack of matrices.
/// A singular `a` is an error.
///
/// ```
/// # use jounce::prelude::*;
/// let a = array([[0.0, 2.0], [4.0, 0.0]]);
/// assert_eq!(linalg::solve(&a, &array([2.0, 8.0])).to_string(), "[2. 1.]");
/// ```
#[track_caller]
pub fn solve(a: &Array, b: &Array) -> Array {
    one_in_floats("solve", [a, b], |[a, b]| {
        side(a)?;
        // Factored before it is broadcast, and so once.
        solve_with([a, &pivoted(a)], b, |[a, lu], b| primitive(Linalg::Solve, &[a, lu, b]))
    })
}

/// Like [`solve`], for one triangle of `a`. The rest is not read.
///
/// ```
/// # use jounce::prelude::*;
/// use linalg::{Triangle, solve_triangular};
/// let (a, b) = (array([[2.0, 9.0], [1.0, 4.0]]), array([2.0, 9.0]));
/// assert_eq!(solve_triangular(&a, &b, Triangle::Lower).to_string(), "[1. 2.]");
/// assert_eq!(solve_triangular(&a, &b, Triangle::UnitLower).to_string(), "[2. 7.]");
/// ```
#[track_caller]
pub fn solve_triangular(a: &Array, b: &Array, triangle: Triangle) -> Array {
    one_in_floats("solve_triangular", [a, b], |[a, b]| {
        let n = side(a)?;
        let with_ones = || select(Array::eye(n, n, 0, DType::Bool), 1, a);
        let (op, a) = match triangle {
            Triangle::Lower => (Linalg::SolveLower, a.clone()),
            Triangle::Upper => (Linalg::SolveUpper, a.clone()),
            Triangle::UnitLower => (Linalg::SolveLower, with_ones()),
            Triangle::UnitUpper => (Linalg::SolveUpper, with_ones()),
        };
        solve_with([&a], b, |[a], b| primitive(op, &[a, b]))
    })
}

/// Like [`solve`], given the factor `l` of the matrix that [`cholesky`](super::cholesky) returns.
///
/// ```
/// # use jounce::prelude::*;
/// let l = linalg::cholesky(&array([[4.0, 2.0], [2.0, 2.0]]));
/// assert_eq!(linalg::cho_solve(&l, &array([8.0, 6.0])).to_string(), "[1. 2.]");
/// ```
#[track_caller]
pub fn cho_solve(l: &Array, b: &Array) -> Array {
    one_in_floats("cho_solve", [l, b], |[l, b]| {
        side(l)?;
        solve_with([l], b, |[l], b| {
            primitive(Linalg::SolveUpper, &[&adjoint(l), &primitive(Linalg::SolveLower, &[l, b])])
        })
    })
}

/// The inverse. A singular matrix is an error.
///
/// ```
/// # use jounce::prelude::*;
/// let inverse = linalg::inv(&array([[1.0, 1.0], [1.0, 2.0]]));
/// assert_eq!(inverse.to_vec::<f64>()?, [2.0, -1.0, -1.0, 1.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn inv(a: &Array) -> Array {
    one_in_floats("inv", [a], |[a]| Ok(solve(a, &identity_like(a)?)))
}

/// Calls `solver` on the factors of a matrix and the sides `b`, as matrices of one batch.
fn solve_with<const N: usize>(
    factors: [&Array; N],
    b: &Array,
    solver: impl FnOnce([&Array; N], &Array) -> Array,
) -> Result<Array> {
    let sides = Sides::new(factors[0], b)?;
    if layout(factors[0])?.0.is_empty() && !sides.batch.is_empty() {
        // Every side meets the same matrix, so one wide system does for the whole batch.
        let by_row = sides.columns.moveaxis(-2, 0);
        let shape = &by_row.ty()?.shape;
        let count = shape[1..].iter().cloned().collect::<Shape>().elements();
        let wide = by_row.with_shape(Shape::from_iter([shape[0].clone(), count]))?;
        return Ok(solver(factors, &wide).with_shape(shape.clone())?.moveaxis(0, -2));
    }
    let batched = |x| with_batch(x, &sides.batch).unwrap_or_else(Array::failed);
    Ok(sides.finish(solver(factors.map(batched).each_ref(), &batched(&sides.columns))))
}
