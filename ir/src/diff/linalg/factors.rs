//! The tangents of the factorisations into triangles. Each takes the result, and the tangent of
//! the operand.

use super::matrix::Matrix;
use crate::Linalg::SolveLower;

/// `dl = l Φ(l⁻¹ da l⁻ᴴ)`, where `Φ` is the [lower half](Matrix::lower_half).
pub(super) fn cholesky<'f>(l: Matrix<'f>, da: Matrix<'f>) -> Matrix<'f> {
    let left = l.linalg(SolveLower, &[da.mirrored()]);
    l.dot(l.linalg(SolveLower, &[left.adjoint()]).lower_half())
}

/// In the leading square, the triangles of `l⁻¹ da u⁻¹` are `l⁻¹ dl` and `du u⁻¹`. The rest of `u`
/// is `l⁻¹` times that of `a`, and the rest of `l` is that of `a` times `u⁻¹`.
pub(super) fn lu<'f>(y: Matrix<'f>, da: Matrix<'f>) -> Matrix<'f> {
    let (m, n) = da.size();
    let k = m.minimum(&n);
    let (factors, order) = y.split_columns(&n);
    let blocks = |x: Matrix<'f>| {
        let (top, bottom) = x.split_rows(&k);
        (top.split_columns(&k), bottom.split_columns(&k).0)
    };
    let ((square, u_rest), l_rest) = blocks(factors);
    let ((da, da_right), da_below) = blocks(da.pick_rows(order));
    let (l, u) = (square.strictly_lower().with(1.0, square.on_diagonal()), square.upper());
    let over_u = |x: Matrix<'f>| {
        square.infallible().transposed().linalg(SolveLower, &[x.transposed()]).transposed()
    };

    let x = over_u(l.linalg(SolveLower, &[da]));
    let mut dy = l.dot(x.strictly_lower()) + x.upper().dot(u);
    if k != n {
        dy = dy.beside(l.linalg(SolveLower, &[da_right]) - x.strictly_lower().dot(u_rest));
    }
    if k != m {
        dy = dy.above(&[(over_u(da_below) - l_rest.dot(x.upper())).widened(&n)]);
    }
    dy.widened(&y.size().1)
}

/// In the leading columns, `qᴴ da r⁻¹` is the sum of `qᴴ dq`, which is skew-Hermitian, and of
/// `dr r⁻¹`, which is upper triangular. The rest of `r` is `qᴴ` times that of `a`.
pub(super) fn qr<'f>(y: Matrix<'f>, da: Matrix<'f>) -> Matrix<'f> {
    let ((m, n), k) = (da.size(), y.size().1);
    let (q, rt) = y.split_rows(&m);
    let ((rt, rt_rest), (da, da_rest)) = (rt.split_rows(&k), da.split_columns(&k));

    let over_r = rt.infallible().linalg(SolveLower, &[da.transposed()]).transposed();
    let sum = q.adjoint().dot(over_r);
    let upper = (sum + sum.adjoint()).lower_half().adjoint();
    let mut drt = rt.dot(upper.transposed());
    if k != n {
        let rest = q.adjoint().dot(da_rest) - (sum - upper).dot(rt_rest.transposed());
        drt = drt.above(&[rest.transposed()]);
    }
    (over_r - q.dot(upper)).above(&[drt])
}
