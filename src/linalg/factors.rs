//! Factorisations. A primitive gives the factors as blocks of one matrix, which these cut apart.

use jounce_ir::{Dim, Linalg, Result};

use super::matrices::{adjoint, columns, in_floats, layout, one_in_floats, primitive, rows, side};
use crate::{Array, Tree, concatenate};

const FIRST: &Dim = &Dim::int(0);
const ONE: &Dim = &Dim::int(1);

/// The factors of `a = p l u`, for `a` of shape `[M, N]` and the lesser size `K`.
#[derive(Clone, Debug, Tree)]
pub struct Lu {
    /// A real permutation matrix, `[M, M]`.
    pub p: Array,
    /// Lower triangular with ones on the diagonal, `[M, K]`.
    pub l: Array,
    /// Upper triangular, `[K, N]`.
    pub u: Array,
}

/// The factors of `a = q r`.
#[derive(Clone, Debug, Tree)]
pub struct Qr {
    /// Orthonormal columns.
    pub q: Array,
    /// Upper triangular.
    pub r: Array,
}

/// The factors of `a = u diag(s) vh`.
#[derive(Clone, Debug, Tree)]
pub struct Svd {
    /// The left singular vectors, as columns.
    pub u: Array,
    /// The singular values, real and descending.
    pub s: Array,
    /// The conjugates of the right singular vectors, as rows.
    pub vh: Array,
}

/// The factors of `a = vectors diag(values) vectorsᴴ`.
#[derive(Clone, Debug, Tree)]
pub struct Eigh {
    /// The eigenvalues, real and ascending.
    pub values: Array,
    /// The eigenvectors, as orthonormal columns.
    pub vectors: Array,
}

/// The lower triangular `l` for which `l lᴴ` is the Hermitian part of `a`. If that is not positive
/// definite, it is an error.
///
/// ```
/// # use jounce::prelude::*;
/// let l = linalg::cholesky(&array([[4.0, 2.0], [2.0, 10.0]]));
/// assert_eq!(l.to_string(), "[[2. 0.]\n [1. 3.]]");
/// ```
#[track_caller]
pub fn cholesky(a: &Array) -> Array {
    one_in_floats("cholesky", [a], |[a]| Ok(primitive(Linalg::Cholesky, &[&hermitian_part(a)?])))
}

/// Gaussian elimination with partial pivoting, like SciPy's `lu`. The matrix may be singular.
///
/// ```
/// # use jounce::prelude::*;
/// let linalg::Lu { p, l, u } = linalg::lu(&array([[1.0, 3.0], [2.0, 4.0]]));
/// assert_eq!(u.to_string(), "[[2. 4.]\n [0. 1.]]");
/// assert_eq!(p.matmul(l).matmul(u).to_string(), "[[1. 3.]\n [2. 4.]]");
/// ```
#[track_caller]
pub fn lu(a: &Array) -> Lu {
    let [p, l, u] = in_floats("lu", [a], |[a]| {
        let ((_, m, n), dtype) = (layout(a)?, a.ty()?.dtype);
        let (packed, k) = (primitive(Linalg::Lu, &[a]), &m.minimum(n));
        let sources = columns(&packed, n, ONE)?.real().swapaxes(-1, -2);
        let p = sources.eq(Array::arange(m, dtype.real()).expand_dims(1)).astype(dtype.real());
        let l = columns(&packed, FIRST, k)?.tril(-1) + Array::eye(m, k, 0, dtype);
        Ok([p, l, columns(&rows(&packed, FIRST, k)?, FIRST, n)?.triu(0)])
    });
    Lu { p, l, u }
}

/// The reduced QR factorisation: for `a` of shape `[M, N]`, `q` is `[M, K]` and `r` is `[K, N]`,
/// where `K` is the lesser size.
///
/// ```
/// # use jounce::prelude::*;
/// let linalg::Qr { q, r } = linalg::qr(&array([[3.0], [4.0]]));
/// assert!(q.allclose(array([[-0.6], [-0.8]])).item::<bool>()?);
/// assert!(r.allclose(-5.0).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn qr(a: &Array) -> Qr {
    let [q, r] = in_floats("qr", [a], |[a]| householder(Linalg::Qr, a));
    Qr { q, r }
}

/// Like [`qr`], with a square `q` and an `r` in the shape of `a`. The further columns are not
/// unique, so for a tall matrix a derivative is an error.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(linalg::qr_complete(&ones([3, 1])).q.shape(), [3, 3]);
/// ```
#[track_caller]
pub fn qr_complete(a: &Array) -> Qr {
    let [q, r] = in_floats("qr_complete", [a], |[a]| householder(Linalg::QrFull, a));
    Qr { q, r }
}

/// The thin singular value decomposition: for `a` of shape `[M, N]`, `u` is `[M, K]` and `vh` is
/// `[K, N]`, where `K` is the lesser size.
///
/// ```
/// # use jounce::prelude::*;
/// let a = array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
/// let linalg::Svd { u, s, vh } = linalg::svd(&a);
/// assert!((u * s).matmul(vh).allclose(a).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn svd(a: &Array) -> Svd {
    let [u, s, vh] = in_floats("svd", [a], |[a]| {
        let [u, s, v] = singular_triplets(a)?;
        Ok([u, s, adjoint(&v)])
    });
    Svd { u, s, vh }
}

/// Like [`svd`], with `u` and `vh` made square by further orthonormal vectors. Those are not
/// unique, so the derivative of a factor that has any is an error.
///
/// ```
/// # use jounce::prelude::*;
/// let full = linalg::svd_full(&ones([3, 2]));
/// assert_eq!((full.u.shape(), full.s.shape()), (vec![3, 3], vec![2]));
/// ```
#[track_caller]
pub fn svd_full(a: &Array) -> Svd {
    let [u, s, vh] = in_floats("svd_full", [a], |[a]| {
        let [u, s, v] = singular_triplets(a)?;
        Ok([completed(&u)?, s, adjoint(&completed(&v)?)])
    });
    Svd { u, s, vh }
}

/// The singular values alone, descending.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(linalg::svdvals(&array([[1.0, 0.0], [0.0, -2.0]])).to_string(), "[2. 1.]");
/// ```
#[track_caller]
pub fn svdvals(a: &Array) -> Array {
    one_in_floats("svdvals", [a], |[a]| real_row(&primitive(Linalg::Svdvals, &[a]), FIRST))
}

/// The eigenvalues and eigenvectors of the Hermitian part of `a`.
///
/// ```
/// # use jounce::prelude::*;
/// let a = array([[2.0, 1.0], [1.0, 2.0]]);
/// let linalg::Eigh { values, vectors } = linalg::eigh(&a);
/// assert!(a.matmul(&vectors).allclose(vectors * values).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn eigh(a: &Array) -> Eigh {
    let [values, vectors] = in_floats("eigh", [a], |[a]| {
        let (packed, n) = (primitive(Linalg::Eigh, &[&hermitian_part(a)?]), side(a)?);
        Ok([real_row(&packed, n)?, rows(&packed, FIRST, n)?])
    });
    Eigh { values, vectors }
}

/// The eigenvalues alone, ascending.
///
/// ```
/// # use jounce::prelude::*;
/// let values = linalg::eigvalsh(&array([[2.0, 1.0], [1.0, 2.0]]));
/// assert!(values.allclose(array([1.0, 3.0])).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn eigvalsh(a: &Array) -> Array {
    one_in_floats("eigvalsh", [a], |[a]| {
        real_row(&primitive(Linalg::Eigvalsh, &[&hermitian_part(a)?]), FIRST)
    })
}

/// `u`, `s` and `v` of the thin singular value decomposition.
pub(super) fn singular_triplets(a: &Array) -> Result<[Array; 3]> {
    let ((_, m, n), packed) = (layout(a)?, primitive(Linalg::Svd, &[a]));
    Ok([rows(&packed, FIRST, m)?, real_row(&packed, &(m + n))?, rows(&packed, m, n)?])
}

/// Each term is halved first, so that the sum cannot overflow.
fn hermitian_part(a: &Array) -> Result<Array> {
    side(a)?;
    Ok(a * 0.5 + adjoint(a) * 0.5)
}

fn real_row(packed: &Array, row: &Dim) -> Result<Array> {
    Ok(rows(packed, row, ONE)?.real().squeeze(-2))
}

fn householder(op: Linalg, a: &Array) -> Result<[Array; 2]> {
    let ((_, m, n), packed) = (layout(a)?, primitive(op, &[a]));
    Ok([rows(&packed, FIRST, m)?, rows(&packed, m, n)?.swapaxes(-1, -2)])
}

/// Orthonormal columns, followed by as many more as make a square.
fn completed(basis: &Array) -> Result<Array> {
    let (_, m, k) = layout(basis)?;
    if m == k {
        return Ok(basis.clone());
    }
    let [q, _] = householder(Linalg::QrFull, basis)?;
    Ok(concatenate([basis, &columns(&q, k, &(m - k))?], -1))
}
