//! The determinant and its relatives: their tangents, and their values in other primitives.
//!
//! The adjugate is `det(a) a⁻¹`, which stays accurate however ill-conditioned `a` is if both come
//! from one factorisation. That fails at a singular matrix, and its derivative cancels near one.
//! There both come from singular values, by formulas that do not divide.

use std::sync::Arc;

use super::super::Algebra;
use super::matrix::{Formula, Matrix};
use super::spectra::svd_factors;
use crate::Linalg::{self, *};
use crate::Reduction::{Max, Prod, Sum};
use crate::{Axes, Builder, Control, DType, Graph, Op, Type, Unary, Value};

/// The tangent of `y`, unless it is zero.
pub(super) fn tangent<'f>(
    op: Linalg,
    a: Matrix<'f>,
    lu: Matrix<'f>,
    y: Matrix<'f>,
    da: Matrix<'f>,
) -> Option<Matrix<'f>> {
    let of_log = || trace_of_product(inverse(a, lu), da);
    match op {
        Det => Some(trace_of_product(a.linalg(Adjugate, &[lu]), da)),
        DetSign => a.dtype().is_complex().then(|| (of_log() - of_log().without_imag()) * y),
        LogAbsDet => Some(of_log().without_imag()),
        _ => Some(adjugate_tangent(a, lu, y, da)),
    }
}

fn trace_of_product<'f>(a: Matrix<'f>, b: Matrix<'f>) -> Matrix<'f> {
    (a.transposed() * b).total(Sum)
}

/// The inverse, which is NaN for a singular matrix. Its transpose lies in row-major order, as
/// gradients want it.
fn inverse<'f>(a: Matrix<'f>, lu: Matrix<'f>) -> Matrix<'f> {
    a.linalg(SolveAdjoint, &[lu.infallible().detach(), a.identity()]).adjoint()
}

fn adjugate_tangent<'f>(
    a: Matrix<'f>,
    lu: Matrix<'f>,
    y: Matrix<'f>,
    da: Matrix<'f>,
) -> Matrix<'f> {
    let [u, v, s] = svd_factors(a.detach().linalg(Svd, &[]), a);
    let is_regular = is_well_conditioned(s);

    // The unused formula must stay finite, since reverse mode multiplies it by zeros.
    let inverse = inverse(a, is_regular.spread(lu).select(lu, trivial_lu(a)));
    let regular = y.scaled(trace_of_product(inverse, da)) - y.dot(da).dot(inverse);

    let e = u.adjoint().dot(da).dot(v);
    let minors = s.spread(e).with(1.0, e.on_diagonal()).others_in_row().with(0.0, e.on_diagonal());
    let diagonal = minors.cast(e.dtype()).scaled(e.diagonal().transposed()).column_sums();
    let of_values = e.on_diagonal().select(diagonal.spread(e), -e.scaled(minors));
    // The vectors have no derivative here, so this formula must not seem to have one.
    let singular = from_singular_basis(of_values, u, v).scaled(steep_one(a, is_regular));
    is_regular.spread(y).select(regular, singular)
}

/// Whether a third derivative from the inverse has digits left, given a row of singular values.
fn is_well_conditioned(s: Matrix<'_>) -> Matrix<'_> {
    let count = s.full(1.0).total(Sum);
    let limit = count.full(if s.dtype() == DType::F32 { 300.0 } else { 1e6 });
    (s.total(Sum) * s.recip().total(Sum)).lt(count * count * limit)
}

/// The result of [`Lu`] on the identity of the type of `a`.
fn trivial_lu(a: Matrix<'_>) -> Matrix<'_> {
    a.identity().beside(a.full(1.0).strictly_lower().transposed().column_sums().transposed())
}

/// A one whose derivative in `a` is infinite, or zero where the matrix is `spared`.
fn steep_one<'f>(a: Matrix<'f>, spared: Matrix<'f>) -> Matrix<'f> {
    let sum = a.real().total(Sum);
    (sum - sum.detach()).with(1.0, spared).unary(Unary::Sqrt).with(0.0, spared) + sum.full(1.0)
}

/// The adjugate of `u x vᴴ` for unitary `u` and `v`, given that of `x`.
fn from_singular_basis<'f>(adjugate: Matrix<'f>, u: Matrix<'f>, v: Matrix<'f>) -> Matrix<'f> {
    let unitary = u.dot(v.adjoint());
    v.dot(adjugate).dot(u.adjoint()).scaled(unitary.linalg(DetSign, &[unitary.linalg(Lu, &[])]))
}

/// What a [composite](Linalg::is_composite) op computes from operands of these types. It is not
/// for differentiating.
pub(crate) fn definition(op: Linalg, a: &Type, lu: &Type) -> Graph {
    function([a, lu].map(Type::clone), |[a, lu]| {
        let (factors, order) = lu.split_columns(&a.size().1);
        let pivots = factors.diagonal();
        let sizes = pivots.unary(Unary::Abs);
        let log = sizes.unary(Unary::Log).total(Sum);
        let parity = parity(order.real().spread(a)).cast(a.dtype());
        let phases = pivots / sizes.with(1.0, sizes.is_zero()).cast(a.dtype());
        // Adding zero leaves no negative one.
        let sign = phases.total(Prod) * parity + parity.full(0.0);
        // A product of pivots may overflow on its way, or lose digits as a subnormal and grow
        // again. No partial product is less than that of the small pivots.
        let product = pivots.total(Prod) * parity;
        let least = sizes.with(1.0, sizes.full(1.0).lt(sizes)).total(Prod);
        let fits = is_normal(product) & is_normal(least);
        let root = (log * log.full(0.5)).unary(Unary::Exp);
        let det = [fits.select(product, sign.scaled(root)), root.with(1.0, fits)];
        match op {
            Det => fits.select(product, sign.scaled(root).scaled(root)),
            DetSign => sign,
            LogAbsDet => log.cast(a.dtype()),
            _ => adjugate(a, inverse(a, lu), det),
        }
        .value
    })
}

/// The sign of a permutation, given a square matrix whose columns are all that permutation.
fn parity(order: Matrix<'_>) -> Matrix<'_> {
    let is_inversion = order.below_diagonal() & order.lt(order.transposed());
    order.full(1.0).with(-1.0, is_inversion).total(Prod)
}

/// Whether a number is finite, and large enough to have all its digits.
fn is_normal(x: Matrix<'_>) -> Matrix<'_> {
    let size = x.unary(Unary::Abs);
    let least =
        if size.dtype() == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    size.full(least).lt(size) & is_finite(x)
}

fn is_finite(x: Matrix<'_>) -> Matrix<'_> {
    let size = x.unary(Unary::Abs);
    size.lt(size.full(f64::INFINITY))
}

/// The adjugate, given the determinant as two factors. Singular values are computed only if some
/// inverse is not finite.
fn adjugate<'f>(a: Matrix<'f>, inverse: Matrix<'f>, det: [Matrix<'f>; 2]) -> Matrix<'f> {
    let is_wrong = is_finite(inverse.total(Sum)).unary(Unary::Not);
    let repaired = a.then(|g| {
        let types = [g.ty(a.value).clone()];
        let careful = function(types.clone(), |[a]| {
            let [u, v, s] = svd_factors(a.linalg(Svd, &[]), a);
            from_singular_basis(a.identity().scaled(s.others_in_row()), u, v).value
        });
        let unused = function(types, |[a]| a.value);
        let all = Axes::all(g.ty(a.value).rank());
        let any = g.emit(Op::Reduce(Max, all), &[is_wrong.value])?;
        g.emit(Control::Cond([careful, unused].map(Arc::new)).into(), &[any, a.value])
    });
    is_wrong.spread(a).select(repaired, inverse.scaled(det[0]).scaled(det[1]))
}

/// The graph of a formula in matrices of these types.
fn function<const N: usize>(types: [Type; N], formula: impl Fn([Matrix<'_>; N]) -> Value) -> Graph {
    let mut g = Algebra::new(Builder::default());
    let inputs = types.map(|ty| g.input(ty));
    let output = Formula::build(&mut g, |f| formula(inputs.map(|input| f.matrix(input))));
    g.finish([output.expect("the operands fit the op")]).without_dead_nodes()
}
