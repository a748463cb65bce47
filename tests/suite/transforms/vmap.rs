//! `vmap`, against plain loops over the lanes.

use jounce::prelude::*;
use jounce::stats;

use super::{assert_fails, values};

/// Distinct `f32` values between -1 and 1.
fn numbers<const N: usize>(shape: [usize; N]) -> Array {
    let elements = (0..shape.iter().product()).map(|i: usize| (1.7 * i as f32 + 0.4).sin());
    Array::from_vec(elements.collect(), shape)
}

/// Checks each lane of `actual` against `f` of that lane of `x`. Every lane runs one program.
#[track_caller]
fn assert_lanes<X: Tree, Y: Tree>(actual: &Y, f: impl Fn(&X) -> Y, x: &X) {
    eval(actual).unwrap();
    let size = x.leaves()[0].shape()[0];
    let lane = |x: &Array, i: usize| {
        let (all, shape) = (values(x), &x.shape()[1..]);
        let own = Array::from_vec(all[i * all.len() / size..][..all.len() / size].to_vec(), shape);
        let own = own.astype(x.dtype());
        eval(&own).map(|()| own).unwrap()
    };
    for i in 0..size {
        let expected = f(&Tree::map(x, |x| lane(x, i)));
        eval(&expected).unwrap();
        for (leaf, (a, e)) in actual.leaves().into_iter().zip(expected.leaves()).enumerate() {
            assert_eq!(a.shape(), [&[size], &e.shape()[..]].concat(), "leaf {leaf}");
            let (a, e) = (values(&lane(a, i)), values(e));
            let near = |(a, e): (&f64, &f64)| a == e || (a - e).abs() <= 1e-4 * e.abs().max(1.0);
            assert!(a.iter().zip(&e).all(near), "leaf {leaf}, lane {i}: {a:?} is not {e:?}");
        }
    }
}

#[track_caller]
fn assert_like_a_loop<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X) {
    assert_lanes(&vmap(&f)(x), &f, x);
}

fn csr() -> Array {
    array([[0.5f32, 0.0, -1.5], [0.0, 0.0, 0.0], [0.0, 0.25, 2.0]]).to_storage(Storage::Csr)
}

#[test]
fn composites_agree_with_a_loop() {
    let (w, edges) = (numbers([3, 4]), array([-0.5f32, 0.0, 0.5]));
    let f = |(x, i): &(Array, Array)| {
        let z = complex(x, x.flip(0)).exp();
        vec![
            w.matmul(x).softmax(0).matmul(&w).cumsum(0),
            w.take(i, 1) + x.sort(0).take(i, 0),
            x.scatter_add(0, i, x.slice(s![..2])),
            edges.searchsorted(x, Side::Left),
            z.dot(z.conj()).real(),
            w.clone(),
        ]
    };
    assert_like_a_loop(f, &(numbers([3, 4]), array([[0i64, -1], [2, 2], [3, 1]])));
}

#[test]
fn axes_are_chosen_for_all_leaves_or_for_each() -> Result<()> {
    let x = array([[1, 2, 3], [4, 5, 6]]);
    assert_eq!(vmap_axes(|x: &Array| x.cumsum(0), -1, 1)(&x).to_string(), "[[1 2 3]\n [5 7 9]]");

    // A shared argument can be read, and a shared result is not stacked.
    let f = |(n, a, b): &(Array, Array, Array)| (a * n.item::<i32>().unwrap() + b, n + 1);
    let mapped = vmap_axes(f, [None, Some(0), Some(1)], vec![Some(-1), None]);
    let (y, n) = mapped(&(array(10), array([1, 2, 3]), x));
    assert_eq!((y.to_string(), n.item::<i32>()?), ("[[11 22 33]\n [14 25 36]]".into(), 11));
    Ok(())
}

#[test]
fn there_may_be_one_lane_or_none() {
    let f = vmap(|x: &Array| cond(&x.sum(..).gt(0.0), |x| x.max(..), |x| x.min(..), x));
    assert_eq!(values(&f(&array([[1.0f32, 2.0]]))), [2.0]);
    let none = f(&zeros([0, 2]));
    assert_eq!((none.shape().len(), values(&none)), (1, vec![]));
}

#[test]
fn per_example_gradients_agree_with_a_loop() {
    let weights = (numbers([3, 4]), numbers([4]));
    let slopes = |(x, y): &(Array, Array)| {
        grad(|(w, v): &(Array, Array)| (x.matmul(w).tanh().dot(v) - y).square())(&weights)
    };
    assert_like_a_loop(slopes, &(numbers([2, 3]), numbers([2])));
}

#[test]
fn maps_nest_with_each_other_and_with_derivatives() -> Result<()> {
    let (a, b) = (array([1.0f32, 2.0]), array([3.0f32, 4.0, 5.0]));
    let table = |a: &Array| vmap(|a: &Array| vmap(|b: &Array| a * a * b)(&b))(a);
    assert_eq!(values(&table(&a)), [3.0, 4.0, 5.0, 12.0, 16.0, 20.0]);
    assert_eq!(values(&grad(|a: &Array| table(a).sum(..))(&a)), [24.0, 48.0]);

    let slope = grad(|k: &Array| vmap(|b: &Array| k * k * b)(&b).sum(..));
    assert_eq!(values(&vmap(slope)(&a)), [24.0, 48.0]);
    check_grads(|k: &Array| vmap(|b: &Array| (k * b).sin())(&b), &a, 2)
}

#[test]
fn a_mapped_function_is_built_once() -> Result<()> {
    let f = vmap(grad(|x: &Array| x.tanh().sum(..)));
    eval(&f(&numbers([2, 3])))?;
    let before = stats();
    eval(&f(&numbers([2, 3])))?;
    let after = stats();
    assert_eq!(after.differentiations, before.differentiations);
    assert_eq!((after.compilations, after.runs), (before.compilations, before.runs + 1));
    Ok(())
}

#[test]
fn results_belong_on_the_device_of_the_argument() {
    let y = vmap(|x: &Array| (x.clone(), x * 2.0))(&ones(2).to(&Device::CPU));
    assert_eq!((y.0.device(), y.1.device()), (Device::CPU, Device::CPU));
    assert_eq!(values(&y.1), [2.0, 2.0]);
}

#[test]
fn a_graph_with_a_named_size_survives_json() -> Result<()> {
    let f = |x: &Array| cond(&x.sum(..).gt(0.0), |x| x.cumsum(0), |x| -x, x);
    let (x, k) = (var("x", dims!["n", 2], DType::F32), var("k", dims!["m"], DType::F32));
    let y = vmap(|(x, k): &(Array, Array)| f(x) * k)(&(x, k));
    let graph = Graph::from_json(&Graph::new([("y", y)])?.to_json())?;
    let x = array([[1.0f32, 2.0], [-3.0, 1.0]]);
    let y = &graph.run([("x", &x), ("k", &array([1.0f32, 10.0]))])?["y"];
    assert_eq!(values(y), [1.0, 3.0, 30.0, -10.0]);
    assert!(graph.run([("x", &x), ("k", &ones(3))]).is_err());
    Ok(())
}

#[test]
fn loops_and_their_gradients_agree_with_a_loop() {
    let w = numbers([2, 2]);
    let loss = |xs: &Array| {
        let step = checkpoint(|(h, x): &(Array, Array)| (w.matmul(h) + x).tanh());
        let (last, all) = scan(|h, x| (step(&(h.clone(), x.clone())), h * x), &ones(2), xs);
        last.sum(..) + all.sum(..)
    };
    let x = numbers([3, 4, 2]);
    assert_like_a_loop(value_and_grad(loss), &x);
    assert_lanes(&grad(|x: &Array| vmap(loss)(x).sum(..))(&x), grad(loss), &x);
}

#[test]
fn each_lane_leaves_a_while_loop_in_its_own_time() {
    let table = array([2.0f32, 3.0, 5.0]);
    let product = |(i, x): &(Array, Array)| {
        let next = |(i, x): &(Array, Array)| (i + 1, x * table.take(i, 0));
        while_loop(|(i, _)| i.lt(3), next, &(i.clone(), x.clone())).1
    };
    let (i, x) = (array([0i64, 2, 7]), array([1.0f32, 2.0, 3.0]));
    let (y, slope) = jvp(|x: &Array| vmap(product)(&(i.clone(), x.clone())), &x, &ones(3));
    assert_eq!([values(&y), values(&slope)], [[30.0, 10.0, 3.0], [30.0, 5.0, 1.0]]);

    let halved = vmap(|x: &Array| while_loop(|x| x.gt(1.0), |x| x / 2.0, x));
    assert_eq!(values(&halved(&array([12.0f32, 0.25, 2.0]))), [0.75, 0.25, 1.0]);
}

#[test]
fn a_branch_sends_no_nan_to_the_lanes_that_do_not_take_it() {
    let x = array([4.0f32, -1.0, 0.0]);
    let f = |k: &Array, x: &Array| cond(&x.gt(0.0), |x| (k * x).sqrt(), |x| k * x, x);
    let total = |(k, x): &(Array, Array)| vmap(|x: &Array| f(k, x))(x).sum(..);
    let (dk, dx) = grad(total)(&(array(4.0f32), x.clone()));
    assert_eq!([values(&dk), values(&dx)], [vec![-0.5], vec![0.5, 4.0, 4.0]]);
    let each = vmap(grad(|x: &Array| f(&array(4.0f32), x)))(&x);
    assert_eq!(values(&each), [0.5, 4.0, 4.0]);
}

#[test]
fn custom_rules_hold_in_each_lane() {
    type Pair = (Array, Array);
    let product = |(k, x): &Pair| k * x;
    let clipped =
        custom_vjp(product, |(k, x): &Pair, _, c: &Array| ((c * x).minimum(2.0), c * k * 10.0));
    let doubled = custom_jvp(product, |(k, x): &Pair, _, (dk, dx): &Pair| (k * dx + dk * x) * 2.0);
    let slopes = |f: &dyn Fn(&Pair) -> Array| {
        let total = |(k, x): &Pair| vmap(|x: &Array| f(&(k.clone(), x.clone())))(x).sum(..);
        let (dk, dx) = grad(total)(&(array(3.0f32), array([1.0f32, 5.0])));
        [values(&dk), values(&dx)].concat()
    };
    assert_eq!(slopes(&clipped), [3.0, 30.0, 30.0]);
    assert_eq!(slopes(&doubled), [12.0, 6.0, 6.0]);
}

#[test]
fn shared_sparse_operands_stay_sparse() {
    let (a, x, table) = (csr(), numbers([2, 3]), numbers([5, 2]));
    sparse::forbid_fallbacks(|| {
        assert_like_a_loop(value_and_grad(|x: &Array| a.matmul(x).tanh().matmul(&a).sum(..)), &x);
        let slope = grad(|a: &Array| vmap(|x: &Array| a.matmul(x))(&x).square().sum(..))(&a);
        let plain = grad(|a: &Array| a.matmul(x.t()).square().sum(..))(&a);
        assert_eq!((slope.storage(), values(&slope)), (Storage::Csr, values(&plain)));

        let words = array([[4i64, 1], [1, -1]]);
        let slope = grad(|t: &Array| vmap(|i: &Array| t.embedding(i))(&words).sum(..))(&table);
        assert_eq!([values(&slope.indices()), values(&slope.data())], [vec![1., 4.], vec![2.; 4]]);
    });
}

#[test]
fn per_example_gradients_of_sparse_arrays_agree_with_a_loop() {
    let (a, table) = (csr(), numbers([4, 3]));
    let slopes = |(x, i): &(Array, Array)| {
        let loss = |(a, t): &(Array, Array)| t.embedding(i).matmul(a.matmul(x)).sin().sum(..);
        grad(loss)(&(a.clone(), table.clone()))
    };
    assert_like_a_loop(slopes, &(numbers([2, 3]), array([[3i64, 3], [0, -1]])));
}

#[test]
fn mapped_sparse_arrays_keep_their_patterns() {
    let (a, infinite) = (csr(), full([3, 3], f32::INFINITY));
    let f = |(v, i): &(Array, Array)| {
        let wrapped = sparse::csr(v, array([0i64, 2]), array([0i64, 1, 1, 2]), [3, 3]);
        let listed = sparse::from_triplets(v, i, array([1i64, 1]), [3, 3]);
        let slope = grad(|m: &Array| m.matmul(numbers([3, 2])).sum(..));
        vec![
            slope(&(&wrapped + listed.t())),
            slope(&(&wrapped * &a)),
            &a * (&infinite + v.sum(..)),
            sparse::row_sparse(v, i, [3]),
            sparse::from_rows(v, i, [3]).retain(array([2i64])),
        ]
    };
    assert_like_a_loop(f, &(array([[0.0f32, 2.0], [3.0, 0.0]]), array([[0i64, 2], [1, 2]])));

    let stray = vmap(|i: &Array| sparse::from_rows(ones(1), i, [3]))(&array([[3i64], [0]]));
    assert_fails(eval(&stray), &["index 3", "length 3"]);
}

#[test]
fn mapping_over_a_sparse_array_is_a_fallback() {
    let sums = || vmap_axes(|column: &Array| column.sum(..), 1, 0)(&csr());
    assert_eq!(values(&sums()), [0.5, 0.25, 0.5]);
    assert_fails(sparse::forbid_fallbacks(|| eval(&sums())), &["vmap_axes", "csr f32[3, 3]"]);
    let made = vmap(|x: &Array| x.to_storage(Storage::RowSparse))(&ones([2, 2]));
    assert_fails(sparse::forbid_fallbacks(|| eval(&made)), &["to_storage", "dense"]);
}

#[test]
fn lanes_draw_what_a_loop_would() -> Result<()> {
    let f = |x: &Array| x + random::uniform(2) * random::uniform(2);
    let drawn = |work: &dyn Fn() -> Vec<f64>| {
        random::seed(3);
        [work(), work(), values(&random::uniform(2))].concat()
    };
    let (x, lane) = (zeros([2, 3, 2]), zeros(2));
    let expected = drawn(&|| (0..6).flat_map(|_| values(&f(&lane))).collect());
    let (mapped, compiled) = (vmap(vmap(f)), hybridize(vmap(vmap(f))));
    assert_eq!(drawn(&|| values(&mapped(&x))), expected);
    assert_eq!(drawn(&|| values(&compiled(&x))), expected);
    let graph = Graph::new([("y", mapped(&var("x", dims![2, 3, 2], DType::F32)))])?;
    assert_eq!(drawn(&|| values(&graph.run([("x", &x)]).unwrap()["y"])), expected);
    Ok(())
}

#[test]
fn a_mapped_loop_may_draw_and_branch_on_a_sparse_product() {
    let a = csr();
    let step =
        |x: &Array| cond(&x.sum(..).gt(0.0), |x| -a.matmul(x), |x| x + random::uniform(3), x);
    let (walk, x) = (|x: &Array| iterate(3, step, x), numbers([4, 3]));
    random::seed(5);
    let all = vmap(walk)(&x);
    sparse::forbid_fallbacks(|| eval(&all)).unwrap();
    random::seed(5);
    assert_lanes(&all, walk, &x);
}

#[test]
fn a_named_number_of_lanes_draws_distinct_numbers() -> Result<()> {
    let f = |_: &Array| stack([random::uniform(2), random::uniform(2)], 0);
    let graph = Graph::new([("y", vmap(f)(&var("x", dims!["n"], DType::F32)))])?;
    random::seed(1);
    let run = |_| values(&graph.run([("x", &zeros(5))]).unwrap()["y"]);
    let mut all: Vec<_> = (0..2).flat_map(run).collect();
    all.sort_by(f64::total_cmp);
    all.dedup();
    assert_eq!(all.len(), 40);

    // So do lanes whose draws would overflow the counter. This array is never computed.
    vmap(f)(&zeros(1usize << 31)).check()
}

#[test]
fn bad_input_is_named() {
    let add = |(a, b): &(Array, Array)| a + b;
    let pair = (ones([2, 3]), ones([4, 3]));
    let sizes = ["vmap:", "leaf 0 (f32[2, 3]) has 2", "leaf 1 (f32[4, 3]) has 4", file!()];
    assert_fails(vmap(|(a, b): &(Array, Array)| b.reshape(a.shape()))(&pair).check(), &sizes);
    assert_fails(vmap_axes(add, [1], 0)(&pair).check(), &["1 axes for the 2 leaves"]);
    assert_fails(vmap_axes(add, [1, -3], 0)(&pair).check(), &["axis -3", "leaf 1 of the argument"]);
    assert_fails(vmap_axes(add, [None::<i32>; 2], 0)(&pair).check(), &["no leaf"]);

    let x = ones(2);
    assert_fails(vmap_axes(Array::sin, 0, 1)(&x).check(), &["axis 1", "leaf 0 of the result"]);
    assert_fails(vmap_axes(Array::sin, 0, [None::<i32>])(&x).check(), &["needs an axis"]);
    assert_fails(vmap(|_: &Array| ones([1; 64]))(&x).check(), &["vmap:", "limit of 64"]);

    let kept = std::cell::RefCell::new(None);
    vmap(|x: &Array| {
        assert_fails(x.item::<f32>(), &["vmap", "no values"]);
        kept.replace(Some(x.sin()));
    })(&x);
    assert_fails(kept.take().unwrap().item::<f32>(), &["escaped", "vmap"]);
}
