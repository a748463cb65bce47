//! Loops, branches and checkpoints, against plain loops and finite differences.

use std::cell::RefCell;

use jounce::prelude::*;

use super::{assert_fails, values};

#[track_caller]
pub(super) fn assert_close(actual: &Array, expected: &Array) {
    assert_eq!(actual.shape(), expected.shape());
    let (actual, expected) = (values(actual), values(expected));
    let close = |(a, e): (&f64, &f64)| (a - e).abs() <= 1e-4 * e.abs().max(1.0);
    assert!(actual.iter().zip(&expected).all(close), "{actual:?} is not {expected:?}");
}

fn recurrent(w: &Array, h: &Array, x: &Array) -> (Array, Array) {
    let next = (h.matmul(&(w * 0.5)) + x).tanh();
    (next.clone(), (next * x).sum(..))
}

#[test]
fn a_scan_and_its_gradient_match_a_plain_loop() {
    let w = array([[0.5f32, -1.0], [0.25, 0.75]]);
    let xs = array([[1.0f32, 0.5], [-0.5, 0.25], [0.1, -0.3]]);
    for reverse in [false, true] {
        let scanned = |(w, xs): &(Array, Array)| {
            let step = |h: &Array, x: &Array| recurrent(w, h, x);
            if reverse { scan_reverse(step, &ones([2]), xs) } else { scan(step, &ones([2]), xs) }
        };
        let plain = |(w, xs): &(Array, Array)| {
            let (mut h, mut ys) = (ones([2]), vec![zeros(()); 3]);
            for i in if reverse { [2, 1, 0] } else { [0, 1, 2] } {
                (h, ys[i]) = recurrent(w, &h, &xs.slice(s![i]));
            }
            (h, stack(&ys, 0))
        };
        let loss = |(h, ys): (Array, Array)| h.sum(..) + (ys * array([1.0f32, 2.0, 3.0])).sum(..);
        let x = (w.clone(), xs.clone());
        let actual = (scanned(&x), grad(|x| loss(scanned(x)))(&x));
        let expected = (plain(&x), grad(|x| loss(plain(x)))(&x));
        eval(&(actual.clone(), expected.clone())).unwrap();
        actual.leaves().iter().zip(expected.leaves()).for_each(|(a, e)| assert_close(a, e));
    }
}

#[test]
fn nested_loops_branches_and_checkpoints_match_finite_differences() -> Result<()> {
    let f = |a: &Array| {
        let step = |x: &Array| cond(&x.gt(0.6), |x: &Array| x * a, |x: &Array| (x + a).sin(), x);
        iterate(2, checkpoint(|x: &Array| iterate(2, step, x)), a)
    };
    check_grads(f, &array(0.7f32), 1)
}

#[test]
fn a_while_loop_has_forward_derivatives_only() -> Result<()> {
    let power = |a: &Array| while_loop(|x: &Array| x.lt(100.0), |x: &Array| x * a, &ones(()));
    let (value, slope) = jvp(power, &array(3.0f32), &ones(()));
    assert_eq!(values(&stack([&value, &slope], 0)), [243.0, 405.0]);
    assert_fails(grad(power)(&array(3.0f32)).item::<f32>(), &["while_loop", "reverse"]);
    Ok(())
}

#[test]
fn the_graph_does_not_grow_with_the_steps() -> Result<()> {
    let size = |steps: usize| -> Result<usize> {
        let y = iterate(steps, |x: &Array| x.sin() * x, &var("x", dims![4], DType::F32));
        Ok(Graph::new([("y", y)])?.gradient("y", ["x"])?.to_json().matches("\"op\"").count())
    };
    assert_eq!(size(100)?, size(100_000)?);
    Ok(())
}

#[test]
fn eager_calls_compile_and_differentiate_once() -> Result<()> {
    let step = |i: u8| {
        let (rate, shift) = (f64::from(i) + 0.5, array([f32::from(i)]));
        let f = |x: &Array| iterate(3, |x: &Array| x * rate + &shift, x).sum(..);
        assert_close(&grad(f)(&ones([1])), &array([rate.powi(3) as f32]));
    };
    (0..2).for_each(step);
    let warm = jounce::stats();
    (2..6).for_each(step);
    let now = jounce::stats();
    assert_eq!(now.compilations, warm.compilations);
    assert_eq!(now.differentiations, warm.differentiations);
    Ok(())
}

#[test]
fn code_that_does_not_run_cannot_fault() {
    let (table, index, x) = (array([1.0f32, 2.0]), array(7i64), array(5.0f32));
    let look_up = hybridize(|i: &Array| table.take(i, 0));
    let faulty = |x: &Array| x + table.take(&index, 0) + look_up(&index);
    let results = [
        &cond(&index.lt(2), faulty, Array::clone, &x),
        &while_loop(|x: &Array| x.lt(0.0), faulty, &x),
        &iterate(0, faulty, &x),
    ];
    assert_eq!(values(&stack(results, 0)), [5.0; 3]);
    let taken = cond(&index.gt(2), faulty, Array::clone, &x);
    assert_fails(taken.item::<f32>(), &["index 7 is out of range", file!()]);
}

#[test]
fn work_on_captures_alone_stays_outside_a_scan() -> Result<()> {
    let w = var("w", dims![2], DType::F32);
    let json = Graph::new([("y", iterate(3, |x: &Array| x * w.exp(), &w))])?.to_json();
    assert!(json.find("\"exp\"").unwrap() < json.find("\"scan\"").unwrap(), "{json}");
    Ok(())
}

#[test]
fn recording_and_hybridizing_see_through_a_loop() -> Result<()> {
    let cube = |w: &Array| iterate(3, |x: &Array| x * w, &ones(()));
    let w = array(2.0f32).with_grad();
    record(|| cube(&w)).backward()?;
    assert_eq!(w.grad().item::<f32>()?, 12.0);

    let descend = hybridize_mut(|w: &mut Array, (): &()| *w -= grad(cube)(w) * 0.125);
    let mut w = array(2.0f32);
    descend(&mut w, &());
    assert_eq!(w.item::<f32>()?, 0.5);
    hybridize_mut(|w: &mut Array, (): &()| *w = iterate(1, |x: &Array| x.expand_dims(0), w))(
        &mut w,
        &(),
    );
    assert_fails(w.check(), &["iterate", "leaf 0"]);
    assert_eq!(w.recover().item::<f32>()?, 0.5);
    Ok(())
}

#[test]
fn sparse_arrays_are_captured_and_carried() {
    let shift = array([[0.0f32, 2.0], [1.0, 0.0]]).to_storage(Storage::Csr);
    let step = |(x, m, _): &(Array, Array, Array)| (shift.matmul(x), m * 2.0, m.clone());
    let (x, m, dense) = iterate(2, step, &(array([1.0f32, 3.0]), shift.clone(), zeros([2, 2])));
    assert_eq!((m.storage(), dense.storage()), (Storage::Csr, Storage::Dense));
    assert_eq!((values(&x), values(&dense)), (vec![2.0, 6.0], vec![0.0, 4.0, 2.0, 0.0]));
    assert_eq!(values(&m.data()), [8.0, 4.0]);

    let filled = iterate(2, |m: &Array| m.to_storage(Storage::Dense), &shift);
    assert_fails(filled.check(), &["leaf 0", "csr", "to_storage"]);
    let either = cond(&array(true), Array::clone, |_| ones([2, 2]), &shift);
    assert_eq!((either.storage(), values(&either)), (Storage::Dense, vec![0.0, 2.0, 1.0, 0.0]));
}

#[test]
fn a_named_length_is_stored_renamed_and_differentiated() -> Result<()> {
    let xs = var("xs", dims!["n", "k"], DType::F32);
    let init = ones([&xs.dims()[1]]);
    let (product, before) = scan(|p: &Array, x: &Array| (p * x, p.clone()), &init, &xs);
    let count = iterate(&xs.dims()[0], |c: &Array| c + 1.0, &zeros(()));
    assert_fails(count.item::<f32>(), &["named dimension"]);
    let json = Graph::new([("product", product), ("before", before), ("count", count)])?.to_json();
    let graph = Graph::from_json(&json)?;
    assert_eq!(graph.to_json(), json);
    assert_eq!(graph.infer([("xs", [5, 2])])?.shape("before")?, [5, 2]);
    assert!(graph.emit(jounce::Target::Wgsl, [("xs", [5, 2])])?.contains("@compute"));

    // The inner names are bound to outer ones, the other way round.
    let inner = graph.run([("xs", &var("x", dims!["k", "n"], DType::F32))])?;
    let outer = Graph::new([("y", &inner["product"] * &inner["count"])])?;
    let x = array([[2.0f32], [3.0], [4.0]]);
    assert_eq!(
        values(&outer.gradient("y", ["x"])?.run([("x", &x)])?["x_grad"]),
        [36.0, 24.0, 18.0]
    );
    let mut executor = outer.bind([("x", &x)])?.with_grads(["x"])?;
    assert_eq!(values(&executor.forward()?["y"]), [72.0]);
    assert_eq!(values(&executor.backward([("y", &ones([1]))])?["x"]), [36.0, 24.0, 18.0]);
    Ok(())
}

#[test]
fn a_file_cannot_hide_sizes_in_a_region() {
    let json = r#"{"version": 1, "inputs": ["x"], "outputs": ["y"], "constants": [], "graph": {
        "inputs": [{"dtype": "f32", "shape": [3]}], "constraints": [], "outputs": [1],
        "nodes": [{"op": "checkpoint", "args": [0], "region": {
            "inputs": [{"dtype": "f32", "shape": ["m"]}], "constraints": [], "outputs": [1],
            "nodes": [{"op": "reshape", "args": [0], "shape": [4]}]}}]}}"#;
    assert_fails(Graph::from_json(json), &["regions", "m"]);
    assert!(Graph::from_json(&json.replace("[4]", "[3, 1]")).is_ok());
}

#[test]
fn whatever_can_be_nested_can_be_loaded() -> Result<()> {
    fn nested(depth: usize, x: &Array) -> Array {
        if depth == 0 { x.sin() } else { iterate(2, |x: &Array| nested(depth - 1, x), x) }
    }
    let x = var("x", dims![], DType::F32);
    Graph::from_json(&Graph::new([("y", nested(32, &x))])?.to_json())?;
    assert_fails(nested(33, &x).check(), &["iterate", "limit of 32"]);
    Ok(())
}

#[test]
fn a_scan_draws_what_a_plain_loop_does() {
    let step = |x: &Array| x * random::uniform(2) + random::uniform(2);
    random::seed(1);
    let plain = stack([&(0..3).fold(ones([2]), |x, _| step(&x)), &random::uniform(2)], 0);
    random::seed(1);
    assert_close(&stack([&iterate(3, step, &ones([2])), &random::uniform(2)], 0), &plain);

    // The slope of a product of draws is that product, if the backward pass sees the same ones.
    let scale = checkpoint(|x: &Array| x * (random::uniform(()) + 1.0));
    let (value, slope) = value_and_grad(|x: &Array| iterate(3, &scale, x))(&ones(()));
    assert_close(&slope, &value);
}

#[test]
fn the_stream_does_not_depend_on_what_runs() {
    let run = |steps: i32| {
        random::seed(2);
        let push = |(i, x): &(Array, Array)| {
            (i + 1, concatenate([&x.slice(s![1..]), &random::uniform(1)], 0))
        };
        let (_, drawn) = while_loop(|(i, _)| i.lt(array(steps)), push, &(array(0), zeros([3])));
        let branch = cond(&array(steps > 2), |()| random::uniform(1), |()| zeros([1]), &());
        values(&concatenate([&drawn, &branch, &random::uniform(1)], 0))
    };
    let (short, mut long) = (run(1), run(3));
    assert_eq!((short[2], short[4]), (long[0], long[4]));
    long.sort_by(f64::total_cmp);
    assert!(long[0] > 0.0 && long.windows(2).all(|pair| pair[0] < pair[1]), "{long:?}");
    let seeded = cond(
        &array(true),
        |()| {
            random::seed(1);
            ones(())
        },
        |()| ones(()),
        &(),
    );
    assert_fails(seeded.check(), &["cond", "seed"]);
}

#[test]
fn bad_loops_and_branches_name_their_cause() {
    let (x, here) = (ones([2]), file!());
    let (widened, line) = (iterate(2, |c: &Array| c.astype(DType::I32), &x), line!());
    assert_fails(widened.check(), &["leaf 0", "f32[2]", "i32[2]", &format!("{here}:{line}")]);
    let grown =
        while_loop(|_| array(true), |c: &Vec<Array>| [&c[..], c].concat(), &vec![x.clone()]);
    assert_fails(grown[0].check(), &["while_loop", "length", here]);
    assert_fails(iterate(-1, Array::clone, &x).check(), &["steps is -1", here]);

    let keep = |c: &Array, _: &Vec<Array>| (c.clone(), ());
    let scanned = |xs: Vec<Array>| scan(keep, &x, &xs).0.check();
    assert_fails(
        scanned(vec![ones([3]), ones([4, 2])]),
        &["3 slices", "leaf 1", "f32[4, 2]", here],
    );
    assert_fails(scanned(vec![ones(())]), &["leaf 0", "no axis"]);
    assert_fails(scanned(vec![]), &["use iterate"]);

    let branch =
        |condition: Array| cond(&condition, Array::clone, |x: &Array| x.sum(..), &x).check();
    assert_fails(branch(array(true)), &["f32[2] in the first", "f32[] in the second", here]);
    assert_fails(branch(x.gt(0.0)), &["bool[2]", "0-d bool"]);
    assert_fails(while_loop(|x: &Array| x.sum(..), Array::clone, &x).check(), &["test is f32[]"]);

    let escaped = RefCell::new(x.clone());
    let leak = |c: &Array| {
        assert_fails(c.to_vec::<f32>(), &["iterate", "no values", here]);
        escaped.replace(c * 2.0)
    };
    iterate(2, leak, &x).check().unwrap();
    assert_fails(escaped.borrow().to_vec::<f32>(), &["escaped", "iterate", here]);
}
