//! Functions with derivative rules of their own.

use jounce::prelude::*;

use super::loops::assert_close;
use super::{assert_fails, values};

/// A square root that reverse mode cannot see through.
fn newton(a: &Array) -> Array {
    while_loop(|x: &Array| (x * x - a).abs().gt(1e-6), |x: &Array| (x + a / x) / 2.0, a)
}

#[test]
fn either_rule_serves_both_modes_at_every_order() {
    let rule = |_: &Array, y: &Array, d: &Array| d / (2.0 * y);
    let (forward, reverse) = (custom_jvp(newton, rule), custom_vjp(newton, rule));
    let (x, one) = (array(4.0f32), ones(()));
    for root in [&forward as &dyn Fn(&Array) -> Array, &reverse] {
        let slope = |x: &Array| jvp(root, x, &one).1;
        let orders =
            [slope(&x), jvp(grad(root), &x, &one).1, grad(slope)(&x), grad(grad(grad(root)))(&x)];
        assert_close(&(stack(&orders, 0) * 256.0), &array([64.0f32, -8.0, -8.0, 3.0]));
    }
}

#[test]
fn a_rule_that_is_not_linear_serves_its_own_mode_only() {
    let x = array(2.0f32);
    let clipped = custom_vjp(Array::clone, |_, _, c| c.clip(-1.0, 1.0));
    let f = |x: &Array| iterate(2, |x: &Array| clipped(&(x * 0.5)) * 3.0, x);
    assert_eq!(values(&grad(f)(&x)), [0.5]);
    assert_fails(jvp(f, &x, &x).1.check(), &["custom_vjp", "not linear", "forward", file!()]);

    let rules: [fn(&Array, &Array, &Array) -> Array; 4] =
        [|_, _, d| d * d, |_, _, d| d + 2.0, |x, _, d| x * 4.0 / d, |x, _, _| x + x];
    for rule in rules {
        let f = custom_jvp(Array::clone, rule);
        assert_eq!(values(&jvp(&f, &x, &x).1), [4.0]);
        assert_fails(grad(&f)(&x).check(), &["custom_jvp", "not linear", "reverse", file!()]);
    }
}

#[test]
fn captures_get_their_derivative_from_the_function() {
    let f = |(x, w): &(Array, Array)| {
        let forward = custom_jvp(|x: &Array| x * w.square(), |_, _, dx| dx * 10.0);
        forward(x) + custom_vjp(|x: &Array| x * w, |_, _, c| c * 100.0)(x)
    };
    let (dx, dw) = grad(f)(&(array(2.0f32), array(3.0f32)));
    assert_eq!(values(&stack([&dx, &dw], 0)), [110.0, 14.0]);
}

#[test]
fn rules_may_ignore_leaves_and_use_loops_and_transforms() {
    type Arguments = (Array, Array, Array);
    let f = |(x, _, i): &Arguments| (x.take(i, 0), i + 1);
    let rule = |(x, _, i): &Arguments, _: &(Array, Array), (dx, ..): &Arguments| {
        let kept = select(x.gt(0.0), jvp(|x: &Array| x * x, x, dx).1, 0.0);
        let total = iterate(3, |total: &Array| total + &kept, &zeros_like(x));
        (cond(&i.gt(0), |t: &Array| t.take(i, 0), |_| zeros(()), &total), ones([7]))
    };
    let x = (array([1.0f32, 2.0]), ones(()), array(1i64));
    let (dx, ignored, _) = grad(|x| custom_jvp(f, rule)(x).0)(&x);
    assert_eq!((values(&dx), values(&ignored)), (vec![0.0, 12.0], vec![0.0]));
}

#[test]
fn a_rule_may_apply_a_custom_function_to_its_tangent() {
    let solve = custom_vjp(|b: &Array| newton(&(b * b)) * 0.5, |_, _, c| c * 0.5);
    let f = custom_jvp(|x: &Array| x * x / 4.0, |x, _, dx| solve(&(x * dx)));
    assert_eq!(values(&grad(f)(&array(3.0f32))), [1.5]);
}

#[test]
fn check_grads_tells_a_right_rule_from_a_wrong_one() -> Result<()> {
    let z = array(Complex32::new(0.3, -0.4));
    check_grads(custom_jvp(Array::exp, |_, y, dz| y * dz), &z, 1)?;
    check_grads(custom_vjp(Array::exp, |_, y, c| y.conj() * c), &z, 1)?;
    assert!(check_grads(custom_vjp(Array::exp, |_, y, c| y * c), &z, 1).is_err());
    Ok(())
}

#[test]
fn a_rule_takes_and_gives_sparse_derivatives() {
    let m = array([[0.0f32, 2.0], [1.0, 0.0]]).to_storage(Storage::Csr);
    let forward = custom_jvp(|m: &Array| m * 2.0, |_, _, dm| dm * 3.0);
    let reverse = custom_vjp(|m: &Array| m * 2.0, |_, _, c| c * 5.0);
    let slope = grad(|m: &Array| reverse(&forward(m)).sum(..))(&m);
    assert_eq!((slope.storage(), values(&slope.data())), (Storage::Csr, vec![15.0; 2]));
}

#[test]
fn a_loaded_graph_keeps_its_rules() -> Result<()> {
    let round = custom_vjp(Array::floor, |_, _, c| c.clip(-1.0, 1.0));
    let y = round(&var("x", dims!["n"], DType::F32)) * array([0.5f32, 4.0]);
    let graph = Graph::from_json(&Graph::new([("y", y)])?.to_json())?.gradient("y", ["x"])?;
    assert_eq!(values(&graph.run([("x", &ones([2]))])?["x_grad"]), [0.5, 1.0]);
    Ok(())
}

#[test]
fn bad_rules_name_their_cause() {
    fn endless(x: &Array) -> Array {
        custom_jvp(Array::exp, |x, _, dx| (endless(x) + endless(x)) * dx)(x)
    }
    let x = ones([2]);
    assert_fails(endless(&x).check(), &["custom_jvp", "without end", file!()]);
    let summed = custom_vjp(Array::exp, |_, _, c| c.sum(..))(&x);
    assert_fails(summed.check(), &["custom_vjp", "f32[2] in the argument", "f32[] in the rule"]);
}
