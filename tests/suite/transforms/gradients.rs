//! Derivatives of functions and of recorded values.

use std::cell::RefCell;

use jounce::prelude::*;

use super::{assert_fails, values};

#[test]
fn a_capture_is_not_confused_with_the_argument() {
    let y = array(3.0f32);
    assert_eq!(values(&grad(|x: &Array| x * &y)(&y)), [3.0]);
    let (a, b) = grad(|(a, b): &(Array, Array)| a * b * b)(&(y.clone(), y.clone()));
    assert_eq!((values(&a), values(&b)), (vec![9.0], vec![18.0]));
}

#[test]
fn nested_perturbations_stay_apart() {
    // d/dx (x · d/dy (x + y)) is 1, and d/dx (x · d/dy (x · y)) is 2x.
    let one = array(1.0f32);
    let sum = grad(|x: &Array| x * grad(|y: &Array| x + y)(&one));
    let product = grad(|x: &Array| x * jvp(|y: &Array| x * y, x, &one).1);
    assert_eq!(values(&sum(&array(5.0f32))), [1.0]);
    assert_eq!(values(&product(&array(5.0f32))), [10.0]);
}

#[test]
fn a_function_may_branch_on_its_argument() {
    let kinked = |x: &Array| if (x * 2.0).item::<f32>().unwrap() > 0.0 { x * x * x } else { -x };
    assert_eq!(values(&grad(kinked)(&array(-2.0f32))), [-1.0]);
    assert_eq!(values(&grad(kinked)(&array(2.0f32))), [12.0]);
    assert_eq!(values(&grad(grad(kinked))(&array(3.0f32))), [18.0]);
}

#[test]
fn a_read_does_not_cut_the_history() {
    let squared = |x: &Array| {
        let square = x * x;
        eval(&square).unwrap();
        square * x
    };
    assert_eq!(values(&grad(squared)(&array(2.0f32))), [12.0]);

    let x = array(2.0f32).with_grad();
    let y = record(|| squared(&x));
    eval(&y).unwrap();
    assert_eq!(values(&gradients(&y, &x)), [12.0]);
}

#[test]
fn unused_and_integer_leaves_get_zeros() {
    let x = (array([1i64, 2]), array(3.0f32), ones([2]));
    let (count, used, unused) =
        grad(|(n, x, _): &(Array, Array, Array)| (n.astype(DType::F32) * x).sum(..))(&x);
    assert_eq!(count.to_vec::<i64>(), Ok(vec![0, 0]));
    assert_eq!((values(&used), values(&unused)), (vec![3.0], vec![0.0, 0.0]));
    assert_eq!(values(&grad(|_: &Array| array(1.0f32))(&ones([2]))), [0.0, 0.0]);
    assert_eq!(values(&grad(Array::clone)(&array(4.0f32))), [1.0]);
}

#[test]
fn jvp_and_vjp_map_trees_to_trees() {
    let f = |(a, b): &(Array, Array)| vec![a * b, a.gt(b), a.clone()];
    let x = (array(2.0f32), array(3.0f32));
    let (y, slopes) = jvp(f, &x, &(array(1.0f32), array(10.0f32)));
    assert_eq!(y.iter().flat_map(values).collect::<Vec<_>>(), [6.0, 0.0, 2.0]);
    assert_eq!(slopes.iter().flat_map(values).collect::<Vec<_>>(), [23.0, 0.0, 1.0]);

    let (y, pullback) = vjp(f, &x);
    let (a, b) = pullback(&vec![array(10.0f32), y[1].clone(), array(1.0f32)]);
    assert_eq!((values(&a), values(&b)), (vec![31.0], vec![20.0]));
}

#[test]
fn transforms_refuse_what_does_not_fit() {
    let x = ones([2]);
    assert_fails(grad(|x: &Array| x * 2.0)(&x).check(), &["grad", "f32[2]", file!()]);
    assert_fails(grad(|x: &Array| x.argmax(0))(&x).check(), &["i64[]", "0-d float"]);
    assert_fails(grad(|x: &Array| x.sum(3))(&x).check(), &["sum", "3"]);
    assert_fails(grad(|_: &Array| ones([1]).sum(..))(&x.sum(3)).check(), &["sum", "3"]);
    assert_fails(jvp(Array::sin, &x, &ones([3])).1.check(), &["jvp", "tangent", "f32[3]"]);
    assert_fails(vjp(Array::sin, &x).1(&ones([3])).check(), &["vjp", "cotangent", "f32[3]"]);
    assert_fails(eval(&jvp(Vec::clone, &vec![x], &vec![])), &["tangent", "structure"]);
}

#[test]
fn an_escaped_argument_is_an_error() {
    let stash = RefCell::new(ones([1]));
    let leak = |x: &Array| stash.replace(x * 2.0).sum(..);
    grad(leak)(&ones([1]));
    assert_fails(eval(&*stash.borrow()), &["escaped", "grad", file!()]);

    let from_inner = grad(|x: &Array| (grad(leak)(x) * &*stash.borrow()).sum(..));
    assert_fails(eval(&from_inner(&ones([1]))), &["escaped"]);
}

#[test]
fn backward_takes_a_head_and_overwrites() -> Result<()> {
    let (x, idle) = ((ones([2]) * 3.0).with_grad(), ones([2]).with_grad());
    assert_eq!(values(&x.grad()), [0.0, 0.0]);
    let y = record(|| &x * &x);
    y.backward()?;
    assert_eq!(values(&x.grad()), [6.0, 6.0]);
    y.backward_with(&array([1.0f32, 10.0]))?;
    assert_eq!(values(&x.grad()), [6.0, 60.0]);
    assert_eq!(values(&idle.grad()), [0.0, 0.0]);
    Ok(())
}

#[test]
fn only_recorded_work_is_differentiated() {
    let x = array(3.0f32).with_grad();
    let outside = &x * &x;
    let y = record(|| &outside * &x + (&x * &x).detach());
    let slopes = gradients(&y, &[x.clone(), x.clone(), array(1.0f32).with_grad(), array(1i32)]);
    assert_eq!(slopes.iter().flat_map(values).collect::<Vec<_>>(), [9.0, 9.0, 0.0, 0.0]);
}

#[test]
fn record_and_grad_nest_either_way() -> Result<()> {
    let w = array(2.0f32).with_grad();
    record(|| grad(|x: &Array| x * x * &w * &w)(&array(3.0f32))).backward()?;
    assert_eq!(values(&w.grad()), [24.0]);

    let slope = |x: &Array| {
        let x = x.with_grad();
        gradients(&record(|| &x * &x * &x), &x)
    };
    assert_eq!(values(&grad(slope)(&array(2.0f32))), [12.0]);
    assert_eq!(values(&hybridize(slope)(&array(3.0f32))), [27.0]);
    Ok(())
}

#[test]
fn untracked_values_have_no_gradients() {
    let (x, plain) = (ones([2]).with_grad(), ones([2]));
    let y = record(|| &x * &plain);
    assert_fails((&x * 2.0).backward(), &["backward", "no recorded history", file!()]);
    assert_fails(record(|| &plain * 2.0).backward(), &["no recorded history"]);
    assert_fails(record(|| y.detach()).backward(), &["no recorded history"]);
    assert_fails(gradients(&(&y * 2.0), &x).check(), &["gradients", "no recorded history"]);
    assert_fails(gradients(&y, &plain).check(), &["gradients", "with_grad"]);
    assert_fails(plain.grad().check(), &["grad", "with_grad"]);
    assert_fails(array([1i32]).with_grad().check(), &["with_grad", "i32[1]"]);
    assert_fails(y.backward_with(&ones([3])), &["head gradient", "f32[3]", "f32[2]"]);
}

#[test]
fn check_grads_passes_right_derivatives_in_both_precisions() -> Result<()> {
    let f = |(x, i): &(Array, Array)| ((x.take(i, 0) * x).sin(), x.argmax(0));
    check_grads(f, &(array([0.3f64, -0.8]), array([1i64, 1])), 3)?;
    check_grads(f, &(array([0.3f32, -0.8]), array([1i64, 1])), 2)
}

#[test]
fn check_grads_finds_a_derivative_that_is_wrong_only_at_second_order() -> Result<()> {
    // The value and slope of x², but no curvature.
    let tangent_line = |x: &Array| x.detach() * (x * 2.0 - x.detach());
    check_grads(tangent_line, &array(1.5f64), 1)?;
    let result = check_grads(tangent_line, &array(1.5f64), 2);
    assert_fails(result, &["check_grads", "jvp(jvp(f)) is 0", "finite differences", file!()]);
    assert_fails(check_grads(Array::sqrt, &array(-1.0f64), 1), &["NaN"]);
    assert_fails(check_grads(|x: &Array| x.sum(3), &array(1.0f64), 1), &["sum"]);
    Ok(())
}

#[test]
fn a_seed_may_name_its_lengths_differently() -> Result<()> {
    let (x, seed) = (var("x", dims!["n"], DType::F32), var("seed", dims!["m"], DType::F32));
    let square = |x: &Array| x * x;
    for slope in [vjp(square, &x).1(&seed), jvp(square, &x, &seed).1] {
        let graph = Graph::new([("slope", slope)])?;
        let run = |seed: Array| graph.run([("x", &array([1.0f32, 3.0])), ("seed", &seed)]);
        assert_eq!(values(&run(array([1.0f32, 10.0]))?["slope"]), [2.0, 60.0]);
        assert!(run(ones([1])).is_err() && run(ones([3])).is_err());
    }
    Ok(())
}

#[test]
fn many_small_slices_have_a_gradient_of_any_order() {
    // Rows and pairs of columns, some backwards and some taken twice.
    let loss = |x: &Array| {
        let rows = (0..20).map(|i| x.slice(s![i % 18]));
        let columns = (0..6).map(|j| x.slice(s![.., 3 * j + 3..3 * j; -2]));
        let cubes = columns.clone().chain(rows).chain(columns).map(|part| part.pow(3).sum(..));
        cubes.reduce(|a, b| a + b).unwrap()
    };
    let uses = |at: usize| {
        let (i, j) = (at / 32, at % 32);
        let in_columns = (0..6).filter(|k| j == 3 * k + 3 || j == 3 * k + 1).count();
        ((0..20).filter(|k| k % 18 == i).count() + 2 * in_columns) as f64
    };
    let x = Array::from_vec((0..1024).map(|at| (at % 7) as f32).collect(), [32, 32]);
    let slope = grad(loss)(&x);
    let curvature = grad(|x: &Array| grad(loss)(x).sum(..))(&x);
    let expected = |f: fn(f64) -> f64| (0..1024).map(move |at| uses(at) * f((at % 7) as f64));
    assert_eq!(slope.storage(), Storage::Dense);
    assert!(jounce::dump(|| eval(&slope))[0].graph.contains("scatter"));
    assert!(values(&slope).into_iter().eq(expected(|x| 3.0 * x * x)));
    assert!(values(&curvature).into_iter().eq(expected(|x| 6.0 * x)));
}
