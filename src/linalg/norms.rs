//! Norms and condition numbers.

use jounce_ir::{Axes, Result};

use super::matrices::{identity_like, largest, largest_in_row, layout, nonzero};
use super::matrices::{one_in_floats, per_matrix, pivoted};
use super::{inv, svdvals};
use crate::ops::{ensure, refusal};
use crate::{Array, ToAxes, select};

/// A norm of matrices. A number converts to [`Norm::Order`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    /// The Euclidean norm of all the elements.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// For 1, 2 and infinity: the greatest sum of magnitudes in a column, singular value, and sum
    /// of magnitudes in a row. For their negatives, the least.
    Order(f64),
}

impl From<f64> for Norm {
    fn from(order: f64) -> Self {
        Self::Order(order)
    }
}

impl From<i32> for Norm {
    fn from(order: i32) -> Self {
        Self::Order(order.into())
    }
}

/// `sum(|x|^order)^(1 / order)` along the axes, without overflow or underflow on the way. An order
/// of ±infinity gives the greatest or least magnitude, and 0 counts the nonzero elements. Where
/// the norm is zero, so is its gradient.
///
/// ```
/// # use jounce::prelude::*;
/// let x = array([3.0, -4.0]);
/// assert_eq!(linalg::vector_norm(&x, 1, ..).to_string(), "7.0");
/// assert_eq!(linalg::vector_norm(&x, f64::INFINITY, ..).to_string(), "4.0");
/// assert!(linalg::vector_norm(&(x * 1e300), 2, ..).allclose(5e300).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn vector_norm(x: &Array, order: impl Into<f64>, axes: impl ToAxes) -> Array {
    let order = order.into();
    x.reduction("vector_norm", &axes, |axes| x.in_full_precision(|x| norm_along(x, order, axes)))
}

/// A norm of each matrix. Where it is zero, so is its gradient.
///
/// ```
/// # use jounce::prelude::*;
/// use linalg::{Norm, matrix_norm};
/// let a = array([[3.0, 0.0], [0.0, -4.0]]);
/// assert_eq!(matrix_norm(&a, Norm::Frobenius).to_string(), "5.0");
/// assert_eq!(matrix_norm(&a, 1).to_string(), "4.0");
/// ```
#[track_caller]
pub fn matrix_norm(a: &Array, norm: impl Into<Norm>) -> Array {
    let norm = norm.into();
    one_in_floats("matrix_norm", [a], |[a]| {
        layout(a)?;
        let (order, values) = match norm {
            Norm::Frobenius => return Ok(vector_norm(a, 2, [-2, -1])),
            Norm::Nuclear => (1.0, svdvals(a)),
            Norm::Order(order) => {
                let values = match order.abs() {
                    1.0 => a.abs().sum(-2),
                    2.0 => svdvals(a),
                    f64::INFINITY => a.abs().sum(-1),
                    _ => return Err(refusal(format!("the order is {order}, not ±1, ±2 or ±inf"))),
                };
                (f64::INFINITY.copysign(order), values)
            }
        };
        Ok(vector_norm(&values, order, -1))
    })
}

/// The condition number: the norm of a matrix times that of its inverse, or infinity if it has
/// none. For the orders ±2 it is a ratio of singular values, and the matrix need not be square.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(linalg::cond(&array([8.0, 2.0]).diag(0), 2).to_string(), "4.0");
/// assert_eq!(linalg::cond(&ones([2, 2]), 1).to_string(), "inf");
/// ```
#[track_caller]
pub fn cond(a: &Array, norm: impl Into<Norm>) -> Array {
    let norm = norm.into();
    one_in_floats("cond", [a], |[a]| {
        let (_, m, n) = layout(a)?;
        ensure!(m.minimum(n).fixed() != Some(0), "an empty matrix has no condition number");
        if let Norm::Order(order @ (2.0 | -2.0)) = norm {
            let s = svdvals(a);
            let (most, least) = (largest_in_row(&s)?, s.min(-1));
            let (top, bottom) = if order > 0.0 { (most, least) } else { (least, most) };
            return Ok(select(bottom.eq(0), f64::INFINITY, top / nonzero(&bottom)));
        }
        let identity = identity_like(a)?;
        let pivots = pivoted(a).diagonal(0, -2, -1);
        let is_singular = pivots.eq(0).any(-1) & !a.isnan().any([-2, -1]);
        let inverse = inv(&select(per_matrix(&is_singular), identity, a));
        Ok(select(is_singular, f64::INFINITY, matrix_norm(a, norm) * matrix_norm(&inverse, norm)))
    })
}

fn norm_along(x: &Array, order: f64, axes: Axes) -> Result<Array> {
    ensure!(!order.is_nan(), "the order is NaN");
    let (list, magnitudes) = (axes.iter().collect::<Vec<_>>(), x.abs());
    let extreme =
        || if order > 0.0 { largest(&magnitudes, axes) } else { Ok(magnitudes.min(&list)) };
    match order {
        0.0 => return Ok(x.ne(0).sum(&list).astype(x.ty()?.dtype.real())),
        1.0 => return Ok(magnitudes.sum(&list)),
        f64::INFINITY | f64::NEG_INFINITY => return extreme(),
        _ => {}
    }
    // Any finite scale cancels, so it stays out of the derivative.
    let peak = extreme()?.detach();
    let scale = select(peak.isfinite(), nonzero(&peak), 1);
    let divisor = list.iter().fold(scale.clone(), |scale, &axis| scale.expand_dims(axis));
    let powers = if order > 0.0 && order % 2.0 == 0.0 {
        // An even power lacks the kink of `abs`. A complex quotient would make NaN of infinity.
        let squares = x.map_parts(|part| part / &divisor).abs_squared()?;
        if order == 2.0 { squares } else { squares.pow(order / 2.0) }
    } else {
        let ratios = magnitudes / divisor;
        select(ratios.eq(0), 0, nonzero(&ratios).pow(order))
    };
    let is_zero = peak.eq(0);
    let total = select(&is_zero, 1, powers.sum(&list));
    let root = if order == 2.0 { total.sqrt() } else { total.pow(order.recip()) };
    Ok(select(is_zero, 0, root * scale))
}
