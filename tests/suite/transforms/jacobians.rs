//! Auxiliary values, `jacobian`, `hessian`, `hvp` and `laplacian`.

use jounce::prelude::*;
use jounce::{dump, stats};

use super::{assert_fails, values};

#[track_caller]
fn assert_close(have: &Array, shape: &[usize], want: &[f64]) {
    let (own, have) = (have.try_shape().unwrap(), values(have));
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-11 * b.abs().max(1.0);
    let agrees = have.len() == want.len() && have.iter().zip(want).all(is_close);
    assert!(own == shape && agrees, "{own:?} {have:?} is not {shape:?} {want:?}");
}

/// Numbers with no pattern.
fn data(shape: &[usize], seed: u64) -> Array {
    let mut rng = fastrand::Rng::with_seed(seed);
    Array::from_vec((0..shape.iter().product()).map(|_| rng.f64() - 0.5).collect(), shape)
}

fn graphs(work: impl FnOnce() -> Array) -> String {
    dump(|| eval(&work()).unwrap()).into_iter().map(|dump| dump.graph).collect()
}

#[test]
fn auxiliary_values_are_returned_and_stay_differentiable() {
    let f = |x: &Array| ((x * x).sum(..), (x * x * x, x.argmax(0), "label"));
    let x = array([1.0, 2.0f64]);
    let ((value, (cubes, place, label)), slope) = value_and_grad_with_aux(f)(&x);
    assert_eq!([value, cubes, place, slope].map(|x| values(&x)).concat(), [5., 1., 8., 1., 2., 4.]);
    assert_eq!(label, "label");
    let outer = grad(|x: &Array| {
        let (slope, (cubes, ..)) = grad_with_aux(f)(x);
        (slope + cubes).sum(..)
    });
    assert_eq!(values(&outer(&x)), [5.0, 14.0]);
    let (slope, aux) = grad_with_aux(|x: &Array| (x.clone(), x.clone()))(&x);
    assert_fails(slope.check().or(aux.check()), &["grad_with_aux", "not a 0-d float"]);
}

#[test]
fn a_jacobian_takes_the_mode_with_fewer_passes() {
    let (tall, wide) = (data(&[37, 3], 1), data(&[3, 37], 2));
    for matrix in [tall, wide] {
        let slopes = jacobian(|x: &Array| matrix.matmul(x.sin()).tanh());
        let x = zeros([matrix.shape()[1]]).astype(DType::F64);
        assert_close(&slopes(&x), &matrix.shape(), &values(&matrix));
        assert!(!graphs(|| slopes(&x)).contains("[37,37]"));
    }
}

#[test]
fn a_jacobian_has_a_block_for_each_leaf() {
    let x = (array([[1.0, 2.0f64]]), array(3.0f32), array([7, 8]));
    let product = |(a, b, _): &(Array, Array, Array)| a * b.astype(DType::F64);
    let (a, b, counts) = jacobian(product)(&x);
    assert_close(&a, &[1, 2, 1, 2], &[3.0, 0.0, 0.0, 3.0]);
    assert_close(&b, &[1, 2], &[1.0, 2.0]);
    assert_close(&counts, &[1, 2, 2], &[0.0; 4]);

    let (a, twice, _) = jacobian(|x| concatenate([product(x), -product(x)], 0))(&x);
    assert_close(&a, &[2, 2, 1, 2], &[3.0, 0.0, 0.0, 3.0, -3.0, 0.0, 0.0, -3.0]);
    assert_close(&twice, &[2, 2], &[1.0, 2.0, -1.0, -2.0]);
    assert_eq!([b.dtype(), twice.dtype()], [DType::F32; 2]);

    assert_close(&jacobian(|x: &Array| x.sum(..) + ones([2]))(&zeros([0])), &[2, 0], &[]);
    assert_fails(
        jacobian(|x: &Array| x.argmax(0))(&ones([2])).check(),
        &["jacobian", "not a float"],
    );
}

#[test]
fn one_side_of_a_jacobian_may_be_complex() {
    let parts = |z: &Array| stack([z.real(), z.imag()], -1);
    let turn = |x: &Array| (x.sum(..) * Complex64::new(0.0, 2.0)).exp();
    assert_close(&parts(&jacobian(turn)(&array([1.0, -1.0f64]))), &[2, 2], &[0.0, 2.0, 0.0, 2.0]);

    let z = array(Complex64::new(3.0, 4.0));
    let slopes = jacobian(|z: &Array| stack([z.abs(), z.imag()], 0))(&z);
    assert_close(&parts(&slopes), &[2, 2], &[0.6, 0.8, 0.0, 1.0]);
    assert_close(&parts(&hvp(|z: &Array| (z * z).real(), &z, &z)), &[2], &[6.0, -8.0]);
    assert_fails(jacobian(|z: &Array| z.conj())(&z).check(), &["jacobian", "complex to complex"]);
    assert_fails(hessian(|z: &Array| z.abs())(&z).check(), &["hessian", "two parts"]);
    assert_fails(laplacian(|z: &Array| z.abs())(&z).check(), &["laplacian", "imaginary parts"]);
}

/// Checks all the second derivatives of `x₀²x₁² + x₀⁴ + x₁⁴` at (1, 2), given a way to square.
fn check_quartic(square: impl Fn(&Array) -> Array) {
    let f = |x: &Array| square(x).prod(..) + square(&square(x)).sum(..);
    let x = array([1.0, 2.0f64]);
    assert_close(&jacobian(&square)(&x), &[2, 2], &[2.0, 0.0, 0.0, 4.0]);
    assert_close(&jacobian(f)(&x), &[2], &[12.0, 36.0]);
    assert_close(&hessian(f)(&x), &[2, 2], &[20.0, 8.0, 8.0, 50.0]);
    assert_close(&hvp(f, &x, &array([1.0, 10.0f64])), &[2], &[100.0, 508.0]);
    assert_close(&laplacian(f)(&x), &[], &[70.0]);
}

#[test]
fn second_derivatives_agree() {
    check_quartic(Array::square);
    let x = array([4.0, 0.0f64]);
    let power = hessian(|x: &Array| x.slice(s![0]).pow(x.slice(s![1])))(&x);
    assert_close(&power, &[2, 2], &[0.0, 0.25, 0.25, 4f64.ln().powi(2)]);
    assert_close(&hessian(Array::square)(&x), &[2, 2, 2], &[2., 0., 0., 0., 0., 0., 0., 2.]);
}

#[test]
fn rules_for_reverse_mode_alone_are_enough() {
    check_quartic(custom_vjp(Array::square, |x: &Array, _: &Array, dy: &Array| 2.0 * x * dy));
}

#[test]
fn loops_for_forward_mode_alone_are_enough() {
    check_quartic(|x| {
        let start = (array(0), ones_like(x));
        while_loop(|(i, _)| i.lt(2), |(i, power)| (i + 1, power * x), &start).1
    });
}

#[test]
fn sparse_arrays_are_captured_and_varied() {
    let a = array([[0.0, 2.0, 0.0], [3.0, 0.0, 4.0f64]]).to_storage(Storage::Csr);
    let x = array([1.0, 2.0, 3.0f64]);
    assert_close(&jacobian(|x: &Array| a.matmul(x))(&x), &[2, 3], &values(&a));
    assert_close(&laplacian(|x: &Array| a.matmul(x * x * x))(&x), &[2], &[24.0, 90.0]);
    let by_entry = [0., 2., 0., 0., 0., 0., 0., 0., 0., 1., 0., 3.];
    assert_close(&jacobian(|a: &Array| a.matmul(&x))(&a), &[2, 2, 3], &by_entry);
    assert_close(&laplacian(|a: &Array| (a * a).sum(..))(&a), &[], &[6.0]);
}

#[test]
fn lengths_may_have_names() -> Result<()> {
    let x = var("x", dims!["n"], DType::F64);
    let f = |x: &Array| (x * x * x).sum(..);
    let graph = Graph::new([("hessian", hessian(f)(&x)), ("laplacian", laplacian(f)(&x))])?;
    let outputs = Graph::from_json(&graph.to_json())?.run([("x", &array([1.0, 2.0f64]))])?;
    assert_close(&outputs["hessian"], &[2, 2], &[6.0, 0.0, 0.0, 12.0]);
    assert_close(&outputs["laplacian"], &[], &[18.0]);
    Ok(())
}

#[test]
fn a_laplacian_is_the_trace_of_the_hessian() {
    let (x, picks) = (data(&[4], 3), array([3, 0, 0, 2]));
    let f = |x: &Array| {
        let mixed = (x.cumprod(0) / (2.0 + x.cos())).softmax(0).take(&picks, 0);
        concatenate([select(x.gt(0.0), mixed.sqrt(), x * x.max(..)), x.sort(0).exp()], 0)
    };
    let trace = (hessian(f)(&x) * eye(4)).sum([1, 2]);
    assert_close(&laplacian(f)(&x), &[8], &values(&trace));

    let (sum, count) = laplacian(|(a, b): &(Array, Array)| (a * a * b * b, a.gt(0.0)))(&(
        array(2.0f64),
        array(3.0f64),
    ));
    assert_eq!([values(&sum), values(&count)], [[26.0], [0.0]]);
}

#[test]
fn a_laplacian_carries_only_first_derivatives_for_each_direction() {
    let weights = [data(&[5, 7], 4), data(&[7, 11], 5), data(&[11, 13], 6), data(&[13], 7)];
    let net =
        |w: &[Array; 4], x: &Array| w[1..].iter().fold(x.matmul(&w[0]), |h, w| h.tanh().matmul(w));
    let points = data(&[3, 5], 8);
    let sums = |w: &[Array; 4]| vmap(laplacian(|x: &Array| net(w, x)))(&points);

    // The lengths are primes, so a product has the 5 directions if they divide its size.
    let text = graphs(|| sums(&weights));
    let graph: jounce_ir::Graph = text.parse().unwrap();
    let products = graph.nodes().iter().filter(|node| node.op == jounce_ir::Op::Matmul);
    let sizes = products.map(|node| graph.ty(node.result()).shape.elements().fixed().unwrap());
    let for_each_direction: Vec<_> = sizes.filter(|size| size % 5 == 0).collect();
    assert_eq!(for_each_direction, [5 * 7, 3 * 5 * 11, 3 * 5 * 13], "{text}");

    let trace = |x: &Array| (hessian(|x| net(&weights, x))(x) * eye(5)).sum(..);
    assert_close(&sums(&weights), &[3], &values(&vmap(trace)(&points)));
    let [a, b, c, d] = weights.clone();
    check_grads(|b: &Array| sums(&[a.clone(), b.clone(), c.clone(), d.clone()]), &b, 1).unwrap();
}

#[test]
fn each_is_built_once_for_a_structure() {
    let run = |scale: f64| {
        let (f, x) = (|x: &Array| (x * scale).sin().sum(..), array([1.0, 2.0f64]));
        let _ = (hessian(f)(&x), hvp(f, &x, &x), laplacian(f)(&x));
        stats().differentiations
    };
    assert_eq!(run(2.0), run(3.0));
}
