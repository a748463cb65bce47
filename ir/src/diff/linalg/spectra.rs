//! The tangents of eigenvalues, singular values and their vectors. Each takes the result of
//! `Eigh` or `Svd`, and the tangent of its operand.
//!
//! The phase of a complex vector is free, and its tangent is PyTorch's: an eigenvector keeps its
//! phase, and a pair of singular vectors shares the change of theirs equally.

use super::matrix::Matrix;
use crate::Dim;

pub(super) fn eigenvalues<'f>(y: Matrix<'f>, da: Matrix<'f>) -> Matrix<'f> {
    let (v, _) = y.split_rows(&da.size().0);
    diagonal_between(v, da.mirrored(), v)
}

/// `dv = v ((vᴴ da v) / gaps)`.
pub(super) fn eigh<'f>(y: Matrix<'f>, da: Matrix<'f>) -> Matrix<'f> {
    let (v, values) = y.split_rows(&da.size().0);
    let values = values.real().spread(v);
    let mixing =
        over_off_diagonal(v.adjoint().dot(da.mirrored().dot(v)), values - values.transposed());
    v.dot(mixing).above(&[eigenvalues(y, da)])
}

/// `u`, `v` and the real row of singular values, for a matrix of the size of `a`.
pub(super) fn svd_factors<'f>(y: Matrix<'f>, a: Matrix<'f>) -> [Matrix<'f>; 3] {
    let (m, n) = a.size();
    [y.rows(&Dim::int(0), &m), y.rows(&m, &n), y.rows(&(&m + &n), &Dim::int(1)).real()]
}

pub(super) fn singular_values<'f>(y: Matrix<'f>, da: Matrix<'f>) -> Matrix<'f> {
    let [u, v, _] = svd_factors(y, da);
    diagonal_between(u, da, v)
}

/// The Hermitian part of `uᴴ da v` turns `u` and `v` together, and its skew part turns them apart.
pub(super) fn svd<'f>(y: Matrix<'f>, da: Matrix<'f>) -> Matrix<'f> {
    let [u, v, s] = svd_factors(y, da);
    let p = u.adjoint().dot(da.dot(v));
    let doubled = (s + s).spread(p);
    let (gaps, sums) = (doubled - doubled.transposed(), doubled + doubled.transposed());
    let together = over_off_diagonal(p + p.adjoint(), gaps);
    let apart = match p.dtype().is_complex() {
        true => (p - p.adjoint()).scaled(sums.recip()),
        false => over_off_diagonal(p - p.adjoint(), sums),
    };
    // On the longer side, the vectors also leave the space that they span.
    let side = |vectors: Matrix<'f>, turn, image: Matrix<'f>, p: Matrix<'f>| {
        let (len, k) = vectors.size();
        if len == k {
            return vectors.dot(turn);
        }
        let inverse = s.where_less(&k, &len).select(s, s.full(f64::INFINITY)).recip();
        vectors.dot(turn - p.scaled(inverse)) + image.scaled(inverse)
    };
    let du = side(u, together + apart, da.dot(v), p);
    let dv = side(v, together - apart, da.adjoint().dot(u), p.adjoint());
    du.above(&[dv, singular_values(y, da)])
}

/// The real diagonal of `uᴴ x v`, as a row. It takes one matrix product.
fn diagonal_between<'f>(u: Matrix<'f>, x: Matrix<'f>, v: Matrix<'f>) -> Matrix<'f> {
    (u.conj() * x.dot(v)).column_sums().without_imag()
}

/// `x` over real divisors, with zeros on the diagonal.
fn over_off_diagonal<'f>(x: Matrix<'f>, divisors: Matrix<'f>) -> Matrix<'f> {
    x.scaled(divisors.with(f64::INFINITY, x.on_diagonal()).recip())
}
