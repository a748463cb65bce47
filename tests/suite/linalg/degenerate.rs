//! Repeated values, lost rank, extreme sizes and unusual operands.

use std::f64::consts::E;

use jounce::linalg::{Norm, Svd};
use jounce::prelude::*;

use super::assert_close;

fn identity(n: usize) -> Array {
    Array::eye(n, n, 0, DType::F64)
}

fn tall() -> Array {
    array([[1.0, -2.0], [0.5, 3.0], [2.0, 0.25]])
}

#[test]
fn functions_of_repeated_values_have_gradients() -> Result<()> {
    // The sums of the squared eigenvalues and singular values are both that of the squared elements.
    let squares = |a: &Array| {
        let values =
            [linalg::eigvalsh(a), linalg::eigh(a).values, linalg::svdvals(a), linalg::svd(a).s];
        stack(values, 0).square().sum(..)
    };
    let a = array([[2.0, 1.0, 1.0], [1.0, 2.0, 1.0], [1.0, 1.0, 2.0]]);
    let batch = stack([identity(3), a], 0);
    let x = var("x", dims!["batch", "n", "n"], DType::F64);
    let in_graph = Graph::new([("slope", grad(squares)(&x))])?.run([("x", &batch)])?;
    let mapped = grad(|a: &Array| vmap(squares)(a).sum(..))(&batch);
    let leaf = batch.with_grad();
    let recorded = gradients(&record(|| squares(&leaf)), &leaf);
    let compiled = hybridize(grad(checkpoint(squares)))(&batch);
    for slope in [&grad(squares)(&batch), &in_graph["slope"], &mapped, &recorded, &compiled] {
        assert_close(slope, &(&batch * 8.0), 1e-13);
    }
    let nuclear = grad(|a: &Array| linalg::matrix_norm(a, Norm::Nuclear));
    assert_close(&nuclear(&identity(3)), &identity(3), 1e-14);
    Ok(())
}

#[test]
fn the_vectors_of_repeated_values_have_no_finite_gradient() -> Result<()> {
    for vectors in [|a: &Array| linalg::eigh(a).vectors, |a: &Array| linalg::svd(a).u] {
        let slope = grad(|a: &Array| vectors(a).slice(s![0, 1]))(&identity(2));
        assert!(slope.to_vec::<f64>()?.iter().any(|x| !x.is_finite()), "{slope}");
    }
    Ok(())
}

#[test]
fn least_squares_derivatives_hold_at_repeated_singular_values() -> Result<()> {
    let f = |[a, b]: &[Array; 2]| [linalg::pinv(a), linalg::lstsq(a, b).x];
    check_grads(f, &[Array::eye(3, 2, 0, DType::F64), array([1.0, -2.0, 0.5])], 2)?;

    // The fourth derivative of 1 / (1 + t).
    let orders =
        derivatives(|a: &Array| linalg::pinv_within(a, 0.1), &identity(2), &identity(2), 4);
    assert_close(&orders[4], &(identity(2) * 24.0), 1e-13);
    Ok(())
}

#[test]
fn least_squares_derivatives_hold_while_the_rank_is_constant() -> Result<()> {
    let f = |[column, row, b]: &[Array; 3]| linalg::lstsq(&column.outer(row), b).x;
    check_grads(f, &[array([1.0, 2.0, -1.0]), array([0.5, 1.5]), array([1.0, 0.5, 2.0])], 2)
}

#[test]
fn derivatives_hold_when_the_tolerance_drops_a_large_value() -> Result<()> {
    let a = complex(tall(), tall().flip(0) * 0.25);
    assert_eq!(linalg::matrix_rank_within(&a, 0.9).item::<i64>()?, 1);
    let b = array([1.0, -2.0, 0.5]);
    let f = |a: &Array| [linalg::pinv_within(&a.t(), 0.9), linalg::lstsq_within(a, &b, 0.9).x];
    check_grads(f, &a, 1)?;
    check_grads(|a: &Array| linalg::pinv_within(a, 0.9), &tall(), 2)
}

#[test]
fn determinant_derivatives_hold_at_singular_matrices() -> Result<()> {
    let rank_two = array([[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, 1.0]]);
    let a = stack([rank_two, Array::ones([3, 3], DType::F64), Array::zeros([3, 3], DType::F64)], 0);
    let slopes = grad(|a: &Array| linalg::det(a).sum(..))(&a);
    let cofactors = array([[4.0, 4.0, -4.0], [-2.0, -2.0, 2.0], [0.0, 0.0, 0.0]]);
    assert_close(&slopes, &cofactors.expand_dims(0).pad([(0, 2), (0, 0), (0, 0)], 0), 1e-14);

    let linalg::Slogdet { sign, logabsdet } = linalg::slogdet(&a);
    assert_eq!(sign.to_vec::<f64>()?, [0.0; 3]);
    assert_eq!(logabsdet.to_vec::<f64>()?, [f64::NEG_INFINITY; 3]);
    for norm in [Norm::Order(1.0), Norm::Frobenius] {
        assert_eq!(linalg::cond(&a, norm).to_vec::<f64>()?, [f64::INFINITY; 3]);
    }
    check_grads(linalg::det, &a, 2)
}

#[test]
fn a_determinant_keeps_its_digits_when_two_pivots_have_a_subnormal_product() {
    let (small, large) = (1e-161, 1e161);
    let pivots = array([[small, small, large], [small, large, small], [large, small, small]]);
    let a = identity(3) * pivots.expand_dims(1);
    assert_close(&linalg::det(&a), &array([small; 3]), 1e-12);
    let slopes = grad(|a: &Array| linalg::det(a).sum(..))(&a);
    assert_close(&slopes, &(identity(3) * pivots.lt(1).expand_dims(1)), 1e-12);
}

#[test]
fn the_full_decomposition_has_square_orthonormal_factors() -> Result<()> {
    let full = |a: &Array| {
        let Svd { u, s, vh } = linalg::svd_full(a);
        let k = s.dims()[0].clone();
        let product = (u.slice_axis(1, ..&k) * s).matmul(vh.slice_axis(0, ..&k));
        [("a", product), ("u", u.t().matmul(&u)), ("v", vh.matmul(vh.t()))]
    };
    let graph = Graph::new(full(&var("x", dims!["m", "n"], DType::F64)))?;
    for a in [tall(), tall().t()] {
        let found = graph.run([("x", &a)])?;
        assert_close(&found["a"], &a, 1e-14);
        assert_close(&found["u"], &identity(a.shape()[0]), 1e-14);
        assert_close(&found["v"], &identity(a.shape()[1]), 1e-14);
    }
    let slope = grad(|a: &Array| linalg::svd_full(a).u.sum(..))(&tall());
    assert!(eval(&slope).unwrap_err().to_string().starts_with("svd_full: has no derivative"));
    check_grads(|a: &Array| linalg::svd_full(a).vh.square(), &tall(), 1)
}

#[test]
fn large_matrices_have_orthonormal_factors_where_squares_underflow() -> Result<()> {
    let matrix = |n: usize, scale: &dyn Fn(usize) -> f64| {
        let mut rng = fastrand::Rng::with_seed(1);
        let element = |k: usize| ((rng.f64() - 0.5) * scale(k / n + k % n)) as f32;
        array((0..n * n).map(element).collect::<Vec<_>>()).reshape([n, n])
    };
    let assert_zero = |x: Array| x.abs().max(..).item::<f32>().map(|x| assert!(x < 5e-5, "{x}"));

    let a = matrix(131, &|diagonal| if diagonal == 0 { 1.0 } else { 1e-22 });
    let linalg::Svd { u, s, vh } = linalg::svd(&a);
    assert_zero(u.t().matmul(&u) - eye(131))?;
    assert_zero(vh.matmul(vh.t()) - eye(131))?;
    assert_zero((u * s).matmul(vh) - a)?;

    let a = matrix(270, &|diagonal| 10f64.powf(diagonal as f64 / -9.0));
    let a = &a + a.t();
    let linalg::Eigh { values, vectors } = linalg::eigh(&a);
    assert_zero(vectors.t().matmul(&vectors) - eye(270))?;
    assert_zero(a.matmul(&vectors) - &vectors * values)
}

#[test]
fn the_exponential_is_right_at_every_scale() {
    // A chain of two states, at rates that need from no squarings to a thousand.
    let rates = [0.0, 1e-300, 0.5, 40.0, 1e6, 1e20, 1e300];
    let chain = |rate: f64| array([[-rate, rate], [0.0, 0.0]]);
    let exact = |rate: f64| array([[(-rate).exp(), -(-rate).exp_m1()], [0.0, 1.0]]);
    assert_close(&linalg::expm(&stack(rates.map(chain), 0)), &stack(rates.map(exact), 0), 1e-14);
}

#[test]
fn the_exponential_keeps_a_slow_rate_beside_a_fast_one() {
    let rates = [1e3, 1e10, 1e20, 1e100];
    let decay = |fast: f64| array([[-fast, fast], [0.0, -1.0]]);
    let exact = |fast: f64| array([[0.0, fast / (fast - 1.0) / E], [0.0, 1.0 / E]]);
    assert_close(&linalg::expm(&stack(rates.map(decay), 0)), &stack(rates.map(exact), 0), 1e-13);
}

#[test]
fn exponential_derivatives_hold_at_zero_and_at_wide_angles() -> Result<()> {
    // The cosine, whose third derivative is the sine.
    let cosine = |t: &Array| linalg::expm(&(array([[0.0, -1.0], [1.0, 0.0]]) * t)).slice(s![0, 0]);
    let angles = array([0.0, 1.0, 1000.0]);
    let third = vmap(|t: &Array| vjp(grad(grad(cosine)), t).1(&array(1.0)));
    assert_close(&third(&angles), &angles.sin(), 1e-11);
    Ok(())
}

#[test]
fn norms_neither_overflow_nor_underflow() {
    let x = array([[3e30f32, -4e30], [3e-30, 4e-30]]);
    let sizes = array([1e30, 1e-30]);
    for (order, norm) in [(2.0, 5.0), (3.0, 91f64.cbrt()), (-2.0, 2.4)] {
        assert_close(&(linalg::vector_norm(&x, order, 1) / &sizes), &array([norm; 2]), 1e-6);
    }
    let unbounded = complex(array([f32::INFINITY, 1.0]), 1.0);
    assert_eq!(linalg::vector_norm(&unbounded, 2, keep(0)).to_vec(), Ok(vec![f32::INFINITY]));
}

#[test]
fn the_norms_of_zero_and_of_nothing_are_zero_with_no_gradient() {
    let total = |a: &Array| {
        let of_vectors = [0.5, 2.0, 3.0, f64::INFINITY].map(|p| linalg::vector_norm(a, p, ..));
        let of_matrices = [Norm::Nuclear, 2.into(), 1.into()].map(|p| linalg::matrix_norm(a, p));
        stack(of_vectors.iter().chain(&of_matrices), 0).sum(..)
    };
    for shape in [[2, 2], [0, 2]] {
        let a = Array::from_vec(vec![0.0; shape[0] * shape[1]], shape);
        let (value, slope) = value_and_grad(total)(&a);
        assert_close(&value, &array(0.0), 0.0);
        assert_close(&slope, &a, 0.0);
    }
}

#[test]
fn integers_halves_and_sparse_matrices_are_converted() -> Result<()> {
    let (a, inverse) = (array([[1, 1], [1, 2]]), array([[2.0, -1.0], [-1.0, 1.0]]));
    let sparse = a.astype(DType::F64).to_storage(Storage::Csr);
    for (a, dtype) in [(&a, DType::F32), (&a.astype(DType::F16), DType::F16), (&sparse, DType::F64)]
    {
        for found in [linalg::inv(a), linalg::pinv(a)] {
            assert_eq!(found.try_dtype()?, dtype);
            assert_close(&found, &inverse, 1e-5);
        }
    }
    assert_eq!(linalg::solve(&a, &array([1.0, 2.0])).dtype(), DType::F64);
    // The 90th Fibonacci number, which no float holds.
    let power = linalg::matrix_power(&a.astype(DType::I64), 45);
    assert_eq!(power.slice(s![0, 1]).item::<i64>()?, 2_880_067_194_370_816_120);
    Ok(())
}
