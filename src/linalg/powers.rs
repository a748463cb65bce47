//! Powers and the exponential of a matrix.

use jounce_ir::{DType, Result};

use super::matrices::{identity_like, largest_in_row, nonzero, one_in_floats, per_matrix, side};
use super::{inv, solve};
use crate::array::named;
use crate::{Array, Integer, Tree, cond, iterate, ones_like, select};

/// The product of `exponent` copies of a square matrix, or of its inverse if that is negative.
/// Integers stay integers unless it is.
///
/// ```
/// # use jounce::prelude::*;
/// let fibonacci = linalg::matrix_power(&array([[1, 1], [1, 0]]), 10);
/// assert_eq!(fibonacci.to_string(), "[[89 55]\n [55 34]]");
/// ```
#[track_caller]
pub fn matrix_power(a: &Array, exponent: impl Integer) -> Array {
    let exponent = exponent.to_i64();
    let power = |base: &Array| {
        let count = exponent.unsigned_abs();
        side(base)?;
        let Some(top) = count.checked_ilog2() else { return identity_like(base) };
        Ok((0..top).rev().fold(base.clone(), |power, bit| {
            let square = power.matmul(&power);
            if count >> bit & 1 == 1 { square.matmul(base) } else { square }
        }))
    };
    if exponent < 0 || a.ty().is_ok_and(|ty| ty.dtype.is_half()) {
        return one_in_floats("matrix_power", [a], |[a]| {
            if exponent < 0 { power(&inv(a)) } else { power(a) }
        });
    }
    named("matrix_power", || power(a))
}

/// The matrix exponential, by scaling and squaring with a Padé approximant (Higham, 2005). Each
/// matrix of a batch has its own scale.
///
/// ```
/// # use jounce::prelude::*;
/// let turn = linalg::expm(&array([[0.0, -1.0], [1.0, 0.0]]));
/// assert!(turn.slice(s![.., 0]).allclose(array([1f64.cos(), 1f64.sin()])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn expm(a: &Array) -> Array {
    one_in_floats("expm", [a], |[a]| {
        let (n, identity) = (side(a)?, identity_like(a)?);
        let pade = if a.ty()?.dtype.real() == DType::F32 { &SINGLE } else { &DOUBLE };
        let halvings = (log2_growth(a)? - pade.reach.log2()).ceil();
        let halvings = select(halvings.isfinite(), halvings.clip(0, pade.most_halvings), 0);
        let change = pade.less_identity(&(a * per_matrix(&(-&halvings).exp2())))?;
        let root = Root {
            offsets: change.diagonal(0, -2, -1),
            matrix: change + identity,
            squarings: halvings.astype(DType::I32),
        };
        Ok(root.square_fully(&Array::eye(n, n, 0, DType::Bool), pade.most_halvings).matrix)
    })
}

/// The Padé approximant of the exponential that suits a precision.
struct Pade {
    degree: u32,
    /// The norm up to which its backward error is less than one rounding.
    reach: f64,
    /// What brings the largest float within that.
    most_halvings: i32,
}

const SINGLE: Pade = Pade { degree: 7, reach: 3.92572478313866, most_halvings: f32::MAX_EXP };
const DOUBLE: Pade = Pade { degree: 13, reach: 5.371920351148152, most_halvings: f64::MAX_EXP };

impl Pade {
    /// The coefficient of `x^k` in the numerator. The denominator has it for `(-x)^k`.
    fn coefficient(&self, k: u32) -> f64 {
        let m = self.degree;
        (0..k).map(|j| f64::from(m - j) / f64::from((2 * m - j) * (j + 1))).product()
    }

    /// The approximant at `a`, less the identity.
    fn less_identity(&self, a: &Array) -> Result<Array> {
        let (identity, a2) = (identity_like(a)?, a.matmul(a));
        let a4 = a2.matmul(&a2);
        let a6 = a4.matmul(&a2);
        let three_terms = |k| {
            let c = |step| self.coefficient(k + step);
            &a2 * c(2) + &a4 * c(4) + &a6 * c(6)
        };
        // Every other term from that of `a^k`, over `a^k`.
        let series = |k| {
            let low = &identity * self.coefficient(k) + three_terms(k);
            if self.degree > 7 { low + a6.matmul(three_terms(k + 6)) } else { low }
        };
        let (even, odd) = (series(0), a.matmul(series(1)));
        Ok(solve(&(even - &odd), &(odd * 2)))
    }
}

/// The logarithm of a bound on `‖aᵏ‖^(1/k)` for every `k` from 12 on, which is what the error
/// depends on (Al-Mohy and Higham, 2009). It can be far less than the norm, and each needless
/// squaring loses a bit. The powers are those of `|a|`, so that they bound rounding errors too,
/// and their column sums cost no matrix product.
fn log2_growth(a: &Array) -> Result<Array> {
    let magnitudes = a.detach().abs();
    let mut sums = ones_like(&magnitudes.sum(-1));
    let mut logs = Vec::<Array>::new();
    for _ in 0..5 {
        sums = (sums.expand_dims(-1) * &magnitudes).sum(-2);
        let growth = largest_in_row(&sums)?;
        sums /= nonzero(&growth).expand_dims(-1);
        logs.push(logs.last().map_or(growth.log2(), |log| log + growth.log2()));
    }
    Ok((&logs[3] / 4).maximum(&logs[4] / 5))
}

/// A root of each exponential.
#[derive(Clone, Tree)]
struct Root {
    matrix: Array,
    /// Its diagonal less one. Beside a fast rate, a slow one is scaled to less than a rounding of
    /// one, and the matrix alone would lose it.
    offsets: Array,
    /// How many more times it must be squared.
    squarings: Array,
}

impl Root {
    /// Reverse mode needs loops of fixed length, and stores each step. So there are several, of
    /// growing lengths and `most` steps in all, and one that no matrix needs does not run.
    fn square_fully(self, on_diagonal: &Array, most: i32) -> Self {
        let step = |root: &Self| root.if_unfinished(|root| root.square(on_diagonal));
        let stage = |root: Self, steps| root.if_unfinished(|root| iterate(steps, step, root));
        [6, 34, most - 40].into_iter().fold(self, stage)
    }

    fn if_unfinished(&self, work: impl FnOnce(&Self) -> Self) -> Self {
        cond(&self.squarings.gt(0).any(..), work, Self::clone, self)
    }

    /// Squares the matrices that still need it.
    fn square(&self, on_diagonal: &Array) -> Self {
        let Self { matrix, offsets, squarings } = self;
        let square = matrix.matmul(matrix);
        let returns = select(on_diagonal, 0, matrix * matrix.swapaxes(-1, -2)).sum(-1);
        let exact = offsets * (offsets + 2) + returns;
        let is_near_one = exact.abs().lt(0.5);
        let next = select(&is_near_one, &exact, square.diagonal(0, -2, -1) - 1);
        let is_replaced = on_diagonal & is_near_one.expand_dims(-1);
        let square = select(is_replaced, (exact + 1).expand_dims(-1), square);
        let is_due = squarings.gt(0);
        Self {
            matrix: select(per_matrix(&is_due), square, matrix),
            offsets: select(is_due.expand_dims(-1), next, offsets),
            squarings: squarings - 1,
        }
    }
}
