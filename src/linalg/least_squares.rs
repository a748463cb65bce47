//! The pseudoinverse, least squares and rank.
//!
//! Singular vectors have no derivative where singular values repeat, but these functions do. So
//! they have the rules of Golub and Pereyra (1973), which are in terms of the pseudoinverse itself.

use jounce_ir::{DType, Result};

use super::factors::{singular_triplets, svdvals};
use super::matrices::{Sides, adjoint, in_floats, largest_in_row, layout, one_in_floats};
use crate::ops::ensure;
use crate::{Array, Tree, cond, custom_jvp, select, zeros_like};

/// A least-squares solution.
#[derive(Clone, Debug, Tree)]
pub struct Lstsq {
    /// The shortest `x` that minimises `|b - a x|`, for each column of `b`.
    pub x: Array,
    /// `|b - a x|²` for each column of `b`.
    pub residuals: Array,
    /// How many singular values of `a` were kept, as `i64`.
    pub rank: Array,
    /// All the singular values of `a`.
    pub s: Array,
}

/// The Moore-Penrose pseudoinverse. For `a` of shape `[M, N]`, singular values up to
/// `max(M, N) · ε` times the largest count as zero.
///
/// ```
/// # use jounce::prelude::*;
/// assert!(linalg::pinv(&ones([2, 2])).allclose(0.25).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn pinv(a: &Array) -> Array {
    one_in_floats("pinv", [a], |[a]| Ok(Cutoff(None).pseudoinverse(a)))
}

/// [`pinv`] where singular values up to `rtol` times the largest count as zero.
///
/// ```
/// # use jounce::prelude::*;
/// let inverse = linalg::pinv_within(&array([2.0, 0.01]).diag(0), 0.1);
/// assert!(inverse.allclose(array([0.5, 0.0]).diag(0)).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn pinv_within(a: &Array, rtol: f64) -> Array {
    one_in_floats("pinv_within", [a], |[a]| Ok(Cutoff::at(rtol)?.pseudoinverse(a)))
}

/// The least-squares solution of `a x = b`, for `a` of any shape and rank. `b` is as in
/// [`solve`](super::solve), and the rank as in [`pinv`].
///
/// ```
/// # use jounce::prelude::*;
/// let fit = linalg::lstsq(&array([[1.0], [1.0]]), &array([1.0, 3.0]));
/// assert!((fit.x.allclose(2.0) & fit.residuals.allclose(2.0)).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn lstsq(a: &Array, b: &Array) -> Lstsq {
    let [x, residuals, rank, s] = in_floats("lstsq", [a, b], |[a, b]| Cutoff(None).fit(a, b));
    Lstsq { x, residuals, rank, s }
}

/// [`lstsq`] where singular values up to `rtol` times the largest count as zero.
///
/// ```
/// # use jounce::prelude::*;
/// let fit = linalg::lstsq_within(&array([2.0, 0.01]).diag(0), &array([4.0, 1.0]), 0.1);
/// assert!(fit.x.allclose(array([2.0, 0.0])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn lstsq_within(a: &Array, b: &Array, rtol: f64) -> Lstsq {
    let [x, residuals, rank, s] =
        in_floats("lstsq_within", [a, b], |[a, b]| Cutoff::at(rtol)?.fit(a, b));
    Lstsq { x, residuals, rank, s }
}

/// The number of singular values that [`pinv`] keeps, as `i64`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(linalg::matrix_rank(&ones([3, 2])).to_string(), "1");
/// ```
#[track_caller]
pub fn matrix_rank(a: &Array) -> Array {
    one_in_floats("matrix_rank", [a], |[a]| Cutoff(None).rank(a, &svdvals(&a.detach())))
}

/// The number of singular values above `rtol` times the largest.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(linalg::matrix_rank_within(&array([2.0, 0.01]).diag(0), 0.1).to_string(), "1");
/// ```
#[track_caller]
pub fn matrix_rank_within(a: &Array, rtol: f64) -> Array {
    one_in_floats("matrix_rank_within", [a], |[a]| Cutoff::at(rtol)?.rank(a, &svdvals(&a.detach())))
}

/// The fraction of the largest singular value up to which one is dropped. Without a number, only
/// rounding errors are.
#[derive(Clone, Copy)]
struct Cutoff(Option<f64>);

impl Cutoff {
    fn at(rtol: f64) -> Result<Self> {
        ensure!(rtol >= 0.0, "the tolerance must be zero or more, not {rtol}");
        Ok(Self(Some(rtol)))
    }

    /// The greatest value that is dropped from `s`, the singular values of `a`.
    fn threshold(self, a: &Array, s: &Array) -> Result<Array> {
        let (largest, (_, m, n)) = (largest_in_row(&s.detach())?.expand_dims(-1), layout(a)?);
        let epsilon = if s.ty()?.dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        Ok(match self.0 {
            Some(rtol) => largest * rtol,
            None => largest * epsilon * m.maximum(n),
        })
    }

    fn rank(self, a: &Array, s: &Array) -> Result<Array> {
        Ok(s.gt(self.threshold(a, s)?).sum(-1))
    }

    /// Two matrices whose product is the pseudoinverse, and the rank.
    fn factors(self, a: &Array) -> [Array; 3] {
        let factors = singular_triplets(a).and_then(|[u, s, v]| {
            let inverses = select(s.le(self.threshold(a, &s)?), 0, s.reciprocal());
            Ok([v * inverses.expand_dims(-2), adjoint(&u), self.rank(a, &s)?])
        });
        factors.unwrap_or_else(|error| std::array::from_fn(|_| Array::failed(error.clone())))
    }

    fn pseudoinverse(self, a: &Array) -> Array {
        let value = |a: &Array| {
            let [left, right, _] = self.factors(a);
            left.matmul(right)
        };
        custom_jvp(value, |a, p, da| self.slope(a, p, da).unwrap_or_else(Array::failed))(a)
    }

    /// The tangent of `p`, the pseudoinverse of `a`.
    fn slope(self, a: &Array, p: &Array, da: &Array) -> Result<Array> {
        let (_, m, n) = layout(a)?;
        if m.fixed().zip(n.fixed()).is_some_and(|(m, n)| m < n) {
            // The products below are square in the number of columns.
            return Ok(adjoint(&self.slope(&adjoint(a), &adjoint(p), &adjoint(da))?));
        }
        let (p_da, p_h) = (p.matmul(da), adjoint(p));
        let outside_range = p.matmul(&p_h).matmul(adjoint(&(da - a.matmul(&p_da))));
        let p_da_h = adjoint(&p_da);
        let in_null_space = &p_da_h - p.matmul(a).matmul(&p_da_h);
        let slope = (in_null_space - p_da).matmul(p) + outside_range;
        Ok(self.truncation(a, da)?.map_or(slope.clone(), |more| slope + more))
    }

    fn fit(self, a: &Array, b: &Array) -> Result<[Array; 4]> {
        let sides = Sides::new(a, b)?;
        let value = |[a, b]: &[Array; 2]| {
            let [left, right, rank] = self.factors(a);
            [left.matmul(right.matmul(b)), rank]
        };
        let rule = |[a, b]: &[Array; 2], [x, rank]: &[Array; 2], [da, db]: &[Array; 2]| {
            let (p, da_h) = (self.pseudoinverse(a), adjoint(da));
            let p_h = adjoint(&p);
            let (residual, free) = (b - a.matmul(x), da_h.matmul(p_h.matmul(x)));
            let moved = db - da.matmul(x) + p_h.matmul(da_h.matmul(residual)) - a.matmul(&free);
            let dx = p.matmul(moved) + free;
            let dx =
                self.truncation(a, da).map(|more| more.map_or(dx.clone(), |m| dx + m.matmul(b)));
            [dx.unwrap_or_else(Array::failed), rank.clone()]
        };
        let [x, rank] = custom_jvp(value, rule)(&[a.clone(), sides.columns.clone()]);
        let residuals = (&sides.columns - a.matmul(&x)).abs_squared()?.sum(-2);
        Ok([sides.finish(x), sides.finish(residuals), rank, svdvals(a)])
    }

    /// What the tangent of the pseudoinverse gains if the dropped singular values are not zero.
    fn truncation(self, a: &Array, da: &Array) -> Result<Option<Array>> {
        if self.0.is_none() {
            return Ok(None);
        }
        let s = svdvals(&a.detach());
        let is_cut = s.le(self.threshold(a, &s)?) & s.gt(Self(None).threshold(a, &s)?);
        // The branch keeps singular vectors out of the higher derivatives of other matrices.
        let turn = |[a, da]: &[Array; 2]| self.turn(a, da).unwrap_or_else(Array::failed);
        let nothing = |[_, da]: &[Array; 2]| zeros_like(&adjoint(da));
        Ok(Some(cond(&is_cut.any(..), turn, nothing, &[a.clone(), da.clone()])))
    }

    /// Each kept singular vector turns towards each dropped one, by more as their values near.
    fn turn(self, a: &Array, da: &Array) -> Result<Array> {
        let [u, s, v] = singular_triplets(a)?;
        let is_dropped = s.le(self.threshold(a, &s)?);
        let is_pair = is_dropped.expand_dims(-1).ne(is_dropped.expand_dims(-2));
        let (down, across) = (s.expand_dims(-1), s.expand_dims(-2));
        let kept = select(&is_pair, down.maximum(&across), 1);
        let ratio = select(&is_pair, down.minimum(&across), 0) / &kept;
        let weight = &ratio / (1.0 - ratio.square()) / &kept / &kept;
        let d = adjoint(&u).matmul(da).matmul(&v);
        Ok(v.matmul(weight * (&d + ratio * adjoint(&d))).matmul(adjoint(&u)))
    }
}
