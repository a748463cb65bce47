//! The algorithms that end after a known number of steps.

use super::matrix::{Matrix, divide};
use crate::Complex64;

/// The lower factor, if the matrix is positive definite.
pub(super) fn cholesky(a: &Matrix) -> Option<Matrix> {
    let mut l = a.only(|_, _| false);
    for j in 0..a.rows {
        for i in j..a.rows {
            let rest = (0..j).fold(a[(i, j)], |rest, k| rest - l[(i, k)] * l[(j, k)].conj());
            l[(i, j)] = match i == j {
                true => (rest.re > 0.0).then(|| rest.re.sqrt())?.into(),
                false => rest / l[(j, j)].re,
            };
        }
    }
    Some(l)
}

/// `t⁻¹ b` from one triangle of `t`, unless a zero is on its diagonal.
pub(super) fn substitute(t: &Matrix, b: &Matrix, lower: bool) -> Option<Matrix> {
    let mut x = b.clone();
    for step in 0..t.rows {
        let i = if lower { step } else { t.rows - 1 - step };
        let known = if lower { 0..i } else { i + 1..t.rows };
        if t[(i, i)] == Complex64::ZERO {
            return None;
        }
        for j in 0..b.columns {
            let rest = known.clone().fold(b[(i, j)], |rest, k| rest - t[(i, k)] * x[(k, j)]);
            x[(i, j)] = divide(rest, t[(i, i)]);
        }
    }
    Some(x)
}

/// Gaussian elimination. As in LAPACK, the pivot is the first with the greatest `|re| + |im|`.
pub(super) fn lu(a: &Matrix) -> Matrix {
    let (m, n) = (a.rows, a.columns);
    let mut lu = Matrix::new(m, n + 1, |i, j| if j < n { a[(i, j)] } else { (i as f64).into() });
    for k in 0..m.min(n) {
        let size = |i| lu[(i, k)].l1_norm();
        let pivot = (k..m).fold(k, |best, i| if size(i) > size(best) { i } else { best });
        if size(pivot) == 0.0 {
            continue;
        }
        (0..=n).for_each(|j| lu.elements.swap(k * (n + 1) + j, pivot * (n + 1) + j));
        for i in k + 1..m {
            lu[(i, k)] = divide(lu[(i, k)], lu[(k, k)]);
            for j in k + 1..n {
                lu[(i, j)] = lu[(i, j)] - lu[(i, k)] * lu[(k, j)];
            }
        }
    }
    lu
}

/// `a⁻¹ b` or `a⁻ᴴ b` from the result of [`lu`], unless `a` is singular.
pub(super) fn solve(lu: &Matrix, b: &Matrix, adjoint: bool) -> Option<Matrix> {
    let n = lu.rows;
    let u = lu.first_columns(n);
    let l = Matrix::new(n, n, |i, j| if i == j { Complex64::ONE } else { u[(i, j)] });
    let source = |i| (lu[(i, n)].re as usize).min(n - 1);
    if !adjoint {
        let b = Matrix::new(n, b.columns, |i, j| b[(source(i), j)]);
        return substitute(&u, &substitute(&l, &b, true)?, false);
    }
    let y = substitute(&l.adjoint(), &substitute(&u.adjoint(), b, true)?, false)?;
    let mut x = y.clone();
    for i in 0..n {
        (0..b.columns).for_each(|j| x[(source(i), j)] = y[(i, j)]);
    }
    Some(x)
}

/// A square `q` and an `r` with a real diagonal, by LAPACK's Householder reflections.
pub(super) fn qr(mut r: Matrix) -> (Matrix, Matrix) {
    let mut q_adjoint = Matrix::identity(r.rows);
    for k in 0..r.rows.min(r.columns) {
        let alpha = r[(k, k)];
        if alpha.im == 0.0 && r.length(k, k + 1) == 0.0 {
            continue;
        }
        let beta = -r.length(k, k).copysign(alpha.re);
        let tau = (beta - alpha) / beta;
        let mut v: Vec<_> = (k..r.rows).map(|i| divide(r[(i, k)], alpha - beta)).collect();
        v[0] = Complex64::ONE;
        for x in [&mut r, &mut q_adjoint] {
            for j in 0..x.columns {
                let along: Complex64 = v.iter().zip(k..).map(|(v, i)| v.conj() * x[(i, j)]).sum();
                v.iter().zip(k..).for_each(|(v, i)| x[(i, j)] -= tau.conj() * v * along);
            }
        }
        r[(k, k)] = beta.into();
    }
    (q_adjoint.adjoint(), r.only(|i, j| i <= j))
}
