//! Eigenvalues and singular values, by Jacobi's rotations.

use super::direct::qr;
use super::matrix::Matrix;
use crate::Complex64;

/// Convergence is quadratic, and takes about ten.
const MAX_SWEEPS: usize = 100;
/// Beside a greatest element of one, less than this counts as zero. Its square is a normal number.
const NEGLIGIBLE: f64 = 1e-100;

/// The eigenvectors of a Hermitian matrix, and a row of its ascending eigenvalues.
pub(super) fn eigh(a: &Matrix) -> Option<(Matrix, Matrix)> {
    let ((mut a, scale), mut v) = (normalised(a), Matrix::identity(a.rows));
    sweep(a.rows, |p, q| {
        let rotate = rotation(p, q, a[(p, p)].re, a[(q, q)].re, a[(p, q)]);
        let is_coupled = a[(p, q)].norm() > NEGLIGIBLE;
        if is_coupled {
            rotate(&mut v);
            rotate(&mut a);
            a = a.adjoint();
            rotate(&mut a);
            (a[(p, q)], a[(q, p)]) = (Complex64::ZERO, Complex64::ZERO);
        }
        is_coupled
    })?;
    let values: Vec<_> = (0..a.rows).map(|i| a[(i, i)].re * scale).collect();
    let order = ascending(&values);
    Some((v.pick(&order), Matrix::row(&values).pick(&order)))
}

/// The left and right singular vectors, and a row of the descending singular values.
pub(super) fn svd(a: &Matrix) -> Option<(Matrix, Matrix, Matrix)> {
    if a.rows < a.columns {
        return svd(&a.adjoint()).map(|(v, u, values)| (u, v, values));
    }
    let ((mut w, scale), mut v) = (normalised(a), Matrix::identity(a.columns));
    let tolerance = 2.0 * f64::EPSILON * a.rows as f64;
    sweep(a.columns, |p, q| {
        let (first, second) = (w.length(p, 0), w.length(q, 0));
        let inner: Complex64 = (0..w.rows).map(|i| w[(i, p)].conj() * w[(i, q)]).sum();
        let is_coupled =
            first.min(second) > NEGLIGIBLE && inner.norm() > tolerance * first * second;
        if is_coupled {
            let rotate = rotation(p, q, first * first, second * second, inner);
            rotate(&mut v);
            rotate(&mut w);
        }
        is_coupled
    })?;
    let values: Vec<_> = (0..w.columns).map(|j| w.length(j, 0) * scale).collect();
    let order: Vec<_> = ascending(&values).into_iter().rev().collect();
    // Dividing each column by its length would leave no vector for a singular value of zero.
    let (q, r) = qr(w.pick(&order));
    let u = Matrix::new(w.rows, w.columns, |i, j| q[(i, j)] * r[(j, j)].re.signum());
    Some((u, v.pick(&order), Matrix::row(&values).pick(&order)))
}

/// A matrix over its greatest magnitude, and that magnitude.
fn normalised(a: &Matrix) -> (Matrix, f64) {
    let scale = a.elements.iter().fold(f64::MIN_POSITIVE, |scale, x| scale.max(x.norm()));
    (a.map(|x| x / scale), scale)
}

/// Visits all pairs of indices again and again, until no visit says that it changed anything.
fn sweep(size: usize, mut visit: impl FnMut(usize, usize) -> bool) -> Option<()> {
    let pairs = || (0..size).flat_map(|q| (0..q).map(move |p| (p, q)));
    (0..MAX_SWEEPS).any(|_| pairs().filter(|&(p, q)| visit(p, q)).count() == 0).then_some(())
}

/// The rotation of the columns `p` and `q` that makes `[[α, γ], [γ̄, β]]` diagonal.
fn rotation(p: usize, q: usize, alpha: f64, beta: f64, gamma: Complex64) -> impl Fn(&mut Matrix) {
    let zeta = (beta - alpha) / (2.0 * gamma.norm());
    let tangent = zeta.signum() / (zeta.abs() + zeta.hypot(1.0));
    let cosine = tangent.hypot(1.0).recip();
    let sine = gamma / gamma.norm() * (tangent * cosine);
    move |x| {
        for i in 0..x.rows {
            let (left, right) = (x[(i, p)], x[(i, q)]);
            x[(i, p)] = cosine * left - sine.conj() * right;
            x[(i, q)] = sine * left + cosine * right;
        }
    }
}

fn ascending(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<_> = (0..values.len()).collect();
    order.sort_by(|&i, &j| values[i].total_cmp(&values[j]));
    order
}
