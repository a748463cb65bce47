//! `debug_nans`.

use jounce::prelude::*;

use super::{assert_fails, values};

/// The array, and the words by which an error names the line of this call.
#[track_caller]
fn here<T>(value: T) -> (T, String) {
    (value, format!("nans.rs:{}:", std::panic::Location::caller().line()))
}

fn mixed() -> Array {
    array([4.0f32, -1.0, 0.0])
}

#[test]
fn the_first_op_in_program_order_is_named() {
    let x = mixed();
    debug_nans(|| {
        let (log, line) = here(x.log());
        let root = x.sqrt();
        assert_fails(eval(&(root + log).sum(..)), &["log: it made a NaN", &line]);
    });
    assert!(values(&(x.sqrt() + x.log()).sum(..))[0].is_nan());
}

#[test]
fn a_cached_derivative_has_the_line_of_its_own_caller() {
    let x = mixed();
    eval(&grad(|x: &Array| (x * x).sqrt().sum(..))(&x)).unwrap();
    debug_nans(|| {
        let (slope, line) = here(grad(|x: &Array| (x * x).sqrt().sum(..))(&x));
        assert_fails(eval(&slope), &["its derivative made a NaN", &line]);
    });
}

#[test]
fn discarded_nans_are_not_blamed() {
    let x = mixed();
    debug_nans(|| {
        let total = x.sqrt().sum(..);
        let safe = select(x.ge(0.0), x.sqrt(), 1.0) + select(total.isnan(), 0.0, &total);
        assert_eq!(values(&safe), [2.0, 1.0, 0.0]);
        assert_fails(eval(&total), &["sqrt: it made"]);

        let kept = select(x.gt(0.0), x.log(), 0.0);
        let (ratio, line) = here(&kept / &kept);
        assert_fails(eval(&ratio), &["`div`", &line]);

        let rows = array([[-1.0f32, 1.0], [0.0, 1.0]]).log().matmul(array([[0.0f32], [1.0]]));
        assert_fails(eval(&rows.slice(s![1])), &["matmul: it made"]);
    });
}

#[test]
fn supplied_nans_are_blamed_only_if_nothing_else_is() {
    let x = array([f32::NAN, -1.0]);
    debug_nans(|| {
        assert_eq!(values(&select(x.isnan(), 0.0, &x)), [0.0, -1.0]);
        let (y, line) = here(x.exp());
        assert_fails(eval(&(&y + 1.0)), &["exp: a NaN came in by an input", &line]);
        assert_fails(eval(&(y + x.sqrt()).sum(..)), &["sqrt: it made"]);
    });
}

#[test]
fn a_failed_step_keeps_its_state() {
    let (step, line) = here(hybridize_mut(|w: &mut Array, x: &Array| *w = (&*w - x).sqrt()));
    let (mut w, x) = (array([5.0f32, 17.0]), array([1.0f32, 1.0]));
    step(&mut w, &x);
    debug_nans(|| {
        step(&mut w, &(&x * 3.0));
        assert_fails(eval(&w), &["sqrt: it made a NaN", &line]);
        w = w.recover();
        assert_eq!(values(&w), [2.0, 4.0]);
        step(&mut w, &array([1.0f32, 0.0]));
        assert_eq!(values(&w), [1.0, 2.0]);
    });
}

#[test]
fn graphs_and_their_executors_are_watched() -> Result<()> {
    let x = var("x", dims!["n"], DType::F32);
    let (roots, line) = here(x.sqrt());
    let graph = Graph::new([("y", roots.sum(..))])?;
    let guarded = Graph::new([("y", select(x.gt(0.0), &roots, 0.0).sum(..))])?;
    debug_nans(|| {
        assert_fails(graph.run([("x", &mixed())]), &["sqrt: it made", &line]);
        assert_fails(Graph::from_json(&graph.to_json())?.run([("x", &mixed())]), &["`sqrt`"]);

        let mut executor = guarded.bind([("x", &mixed())])?.with_grads(["x"])?;
        assert_eq!(values(&executor.forward()?["y"]), [2.0]);
        assert_fails(executor.backward([]), &["sqrt: it made", &line]);
        Ok(())
    })
}

#[test]
fn sparse_complex_and_half_values_are_watched() {
    debug_nans(|| {
        let a = array([[0.0f32, -2.0], [4.0, 0.0]]).to_storage(Storage::Csr);
        let (roots, line) = here(a.sqrt());
        assert_fails(eval(&roots), &["sqrt: it made", &line]);
        assert_fails(eval(&roots.matmul(ones([2, 1]))), &["sqrt: it made", &line]);
        assert_fails(eval(&roots.sum(..)), &["sqrt: it made", &line]);

        let z = array([Complex32::new(f32::INFINITY, 1.0)]);
        assert_fails(eval(&(&z - &z)), &["it made a NaN, by `sub`"]);
        assert_fails(eval(&mixed().astype(DType::F16).log()), &["log: it made"]);
    });
}

#[test]
fn one_element_in_a_million_is_found() {
    let count = if mixed().device() == Device::CPU { 1_000_000 } else { 1000 };
    let x = Array::from_vec((0..count).map(|i| (count - 2 - i) as f32).collect(), [count]);
    assert_fails(debug_nans(|| eval(&x.sqrt().tanh().mean(..))), &["sqrt: it made"]);
}

#[test]
fn the_step_of_each_loop_is_named() {
    debug_nans(|| {
        let xs = array([1.0f32, 2.0, -1.0, -2.0]);
        let (add_root, root) = here(|sum: &Array, x: &Array| (sum + x.sqrt(), ()));
        let ((sum, ()), outer) = here(scan(add_root, &array(0.0f32), &xs));
        assert_fails(eval(&sum), &["sqrt: it made", "step 2 of the scan", &root, &outer]);
        let (sum, ()) = scan_reverse(add_root, &array(0.0f32), &xs);
        assert_fails(eval(&sum), &["step 3 of the scan_reverse"]);

        // The eighth decrement is the first to go below zero.
        let decrement = |(x, sum): &(Array, Array)| (x - 1.0, sum + (x - 1.0).log());
        let thrice = |c: &(Array, Array)| iterate(3, decrement, c);
        let (_, sum) = while_loop(|(x, _)| x.gt(-9.0), thrice, &(array(7.5f32), array(0.0f32)));
        assert_fails(eval(&sum), &["log: it made", "step 1 of the iterate", "step 2 of the while"]);
    });
}

#[test]
fn loops_and_branches_discard_nans_and_make_them_in_derivatives() {
    debug_nans(|| {
        let xs = array([-1.0f32, 4.0, 0.0, 9.0]);
        let last = |xs: &Array| scan(|_, x: &Array| (x.sqrt(), ()), &array(0.0f32), xs).0;
        assert_eq!(values(&last(&xs)), [3.0]);

        let total =
            |xs: &Array| scan(|s, x: &Array| (s + (x * x).sqrt(), ()), &array(0.0f32), xs).0;
        assert_fails(eval(&grad(total)(&xs)), &["its derivative made", "step 2 of the scan"]);

        let choice =
            |flag: bool| cond(&array(flag), |x: &Array| x.sqrt(), checkpoint(Array::log), &xs);
        assert_fails(eval(&choice(true)), &["sqrt: it made"]);
        assert_fails(eval(&choice(false)), &["log: it made"]);
    });
}
