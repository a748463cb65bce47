//! Derivatives of high order, and gradients of pointwise functions.

use expect_test::expect;
use jounce::prelude::*;

use super::{assert_fails, values};

type Function<'a> = &'a dyn Fn(&Array) -> Array;

fn nested(f: Function, order: usize, x: &Array) -> Array {
    if order == 0 { f(x) } else { grad(|x: &Array| nested(f, order - 1, x).sum(..))(x) }
}

fn quotient(x: &Array) -> Array {
    (-x * x / 2.0).exp() * (3.0 * x).sin() / (1.0 + x * x)
}

/// The function that has this name in `tools/high_orders.py`.
fn function(name: &str, x: &Array) -> Array {
    match name {
        "quotient" => quotient(x),
        "composition" => (x * x).sin().exp(),
        "power" => (1.0 + x).pow(2.5) + x.pow(x),
        "roots" => (1.0 + x * x).sqrt() + (2.0 + x).cbrt(),
        "logarithms" => (2.0 + x.cos()).log() + x.log1p(),
        "tangents" => x.tan() + (2.0 * x).tanh(),
        "hyperbolic" => x.sinh() * (2.0 * x).cosh(),
        "arcs" => x.arcsin() + (2.0 * x).arctan(),
        "areas" => x.arcsinh() + (2.0 + x).arccosh() + (x / 2.0).arctanh(),
        "special" => x.erf() + (3.0 + x).lgamma(),
        "sigmoid" => x.sigmoid(),
        _ => panic!("no function is called {name}"),
    }
}

/// The ops of the simplified graph that computes `y`, other than views and constants.
fn ops(y: &impl Tree) -> Vec<String> {
    let dumps = jounce::dump(|| eval(y).unwrap());
    let graph: jounce_ir::Graph = dumps.last().unwrap().graph.parse().unwrap();
    let is_work = |name: &&str| !["const", "broadcast", "reshape", "permute"].contains(name);
    graph.nodes().iter().map(|node| node.op.name()).filter(is_work).map(String::from).collect()
}

fn spread(shape: &[usize]) -> Array {
    let numbers: Vec<_> =
        (0..shape.iter().product()).map(|i: usize| (i as f64 + 1.0).sin()).collect();
    array(numbers).reshape(shape)
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-10 * b.abs().max(1e-3);
    assert!(found.iter().zip(expected).all(is_close), "{what}: {found:?} is not {expected:?}");
}

#[test]
fn twelve_orders_match_sympy() {
    let x = array([0.375f64]);
    for line in include_str!("orders.txt").lines() {
        let (name, numbers) = line.split_once(' ').unwrap();
        let expected: Vec<f64> = numbers.split(' ').map(|word| word.parse().unwrap()).collect();
        let f = |x: &Array| function(name, x);
        let (orders, last) = (stack(derivatives(f, &x, &ones_like(&x), 12), 0), nested(&f, 12, &x));
        eval(&(orders.clone(), last.clone())).unwrap();
        assert_close(&values(&orders), &expected, name);
        assert_close(&values(&last), &expected[12..], name);
    }
}

#[test]
fn order_sixteen_is_small() {
    let x = array([0.375f64, 1.0]);
    let direct = derivatives(quotient, &x, &ones_like(&x), 16).remove(16);
    let by_nesting = nested(&quotient, 16, &x);
    let counts = [ops(&direct).len(), ops(&by_nesting).len()];
    assert!(counts[0] < 1000 && counts[1] <= 2 * counts[0], "{counts:?}");
    expect!["[455, 440]"].assert_eq(&format!("{counts:?}"));
    assert_close(&values(&by_nesting), &values(&direct), "nested");
}

#[test]
fn derivatives_take_trees_and_leave_captures_differentiable() {
    let pair = (array(2.0f64), array(3.0f64));
    let direction = (array(1.0f64), array(-2.0f64));
    // (2 + t)² (3 - 2t) = 12 + 4t - 5t² - 2t³
    let orders =
        derivatives(|(a, b): &(Array, Array)| (a * a * b, a.gt(0.0)), &pair, &direction, 4);
    let products: Vec<_> = orders.into_iter().map(|(product, _)| product).collect();
    assert_eq!(values(&stack(&products, 0)), [12.0, 4.0, -10.0, -12.0, 0.0]);

    // The third derivative is (w v)³ at zero.
    let third = |(w, v): &(Array, Array)| {
        derivatives(|x: &Array| (w * x).exp(), &array(0.0f64), v, 3).remove(3)
    };
    let (by_w, by_v) = grad(third)(&pair);
    assert_eq!([values(&by_w), values(&by_v)].concat(), [324.0, 216.0]);
}

#[test]
fn derivatives_are_built_once_and_name_bad_input() {
    let x = array([1.0f32, 2.0]);
    let scaled = |k: f64| derivatives(|x: &Array| (k * x).sin(), &x, &x, 3);
    scaled(2.0);
    let before = jounce::stats().differentiations;
    scaled(5.0);
    assert_eq!(jounce::stats().differentiations, before);

    assert_eq!(derivatives(Array::sin, &x, &x, 0).len(), 1);
    assert_fails(eval(&derivatives(Array::sin, &x, &ones([3]), 2)[2]), &["direction", "f32[3]"]);
    assert_fails(eval(&derivatives(Array::sin, &x, &x, usize::MAX)[0]), &["order", "1000"]);
}

#[test]
fn coefficients_do_not_overflow_in_half_precision() {
    // The binomial coefficients of this order reach 184,756.
    let (x, direction) = (array(0.0f32).astype(DType::F16), array(0.75f32).astype(DType::F16));
    let last = derivatives(|x: &Array| x.exp() * x.expm1(), &x, &direction, 20).remove(20);
    let expected = 1.5f64.powi(20) - 0.75f64.powi(20);
    assert!((values(&last)[0] / expected - 1.0).abs() < 0.02, "{last}");
}

/// `grad` chooses its mode, and `vjp` is always reverse mode.
#[test]
fn gradients_agree_with_reverse_mode() {
    let (square, tall) = (spread(&[3, 3]), spread(&[4, 3]));
    let losses: [(&str, &[usize], Function); 19] = [
        ("mean", &[3, 3], &|x| 2.0 - (x * x).sin().mean(..) * 3.0 + x.exp().sum(0).sum(..)),
        ("transposed", &[3, 3], &|x| (x.swapaxes(0, 1) * &square).sin().sum(..)),
        ("unit axes", &[3, 1, 3], &|x| {
            (x.swapaxes(0, 2) * &square.reshape([3, 1, 3])).sin().sum(..)
        }),
        ("repeated", &[3], &|x| (x * &tall).sin().sum(..)),
        ("rows", &[4, 1], &|x| {
            concatenate([x, &tall.slice(s![.., 1..])], 1).matmul(&square).tanh().sum(..)
        }),
        ("0-d", &[], &|x| (x * &square).matmul(x + &square).max(..).sin()),
        ("own transpose", &[3, 3], &|x| (x * x.swapaxes(0, 1) * &square).sum(..)),
        ("outer", &[3], &|x| (x.reshape([3, 1]) * x * &square).sum(..)),
        ("mixed rows", &[3, 1], &|x| square.matmul(x).sin().sum(..)),
        ("mixed columns", &[3, 3], &|x| x.matmul(&square).sin().sum(..)),
        ("regrouped", &[4, 3], &|x| (x.reshape([3, 4]).sum(1)).sin().sum(..)),
        ("shifted", &[3], &|x| (x.slice(s![..;-1]) * x.exp()).sum(..)),
        ("centred", &[3], &|x| (x - x.mean(..)).exp().sum(..)),
        ("product of sums", &[3], &|x| x.sum(..) * x.sin().sum(..)),
        ("weighted sums", &[3, 3], &|x| (x.sum(0) * square.sum(1)).sum(..)),
        ("masked pole", &[3, 3], &|x| (2.0 * x.relu()).sqrt().sum(..)),
        ("joined pole", &[3, 1], &|x| concatenate([&x.exp(), &zeros_like(x)], 1).sqrt().sum(..)),
        ("pole in a fixed row", &[1, 1], &|x| {
            let rows = concatenate([x, &zeros_like(x)], 0).matmul(square.slice(s![..1]));
            rows.square().sum(1).sqrt().sum(..)
        }),
        ("pole on a step", &[3, 3], &|x| select(x.gt(0.5), x, x.abs().floor()).sqrt().sum(..)),
    ];
    let both = losses.map(|(_, shape, loss)| {
        let x = spread(shape);
        (grad(loss)(&x), vjp(loss, &x).1(&array(1.0f64)))
    });
    eval(&both.to_vec()).unwrap();
    for ((name, ..), (found, expected)) in losses.iter().zip(both) {
        assert_eq!(found.shape(), expected.shape(), "{name}");
        assert_close(&values(&found), &values(&expected), name);
    }
}

#[test]
fn a_network_has_one_stream_for_each_derivative() {
    let (x, t) = (spread(&[8, 1]), spread(&[8, 1]).cos());
    let weights = [[2, 5], [5, 5], [5, 5], [5, 1]].map(|shape| spread(&shape)).to_vec();
    eval(&(x.clone(), t.clone(), weights.clone())).unwrap();
    let loss = |w: &Vec<Array>| {
        let u = |x: &Array, t: &Array| {
            w[1..].iter().fold(concatenate([x, t], 1).matmul(&w[0]), |h, w| h.tanh().matmul(w))
        };
        let along_x = |order| nested(&|x| u(x, &t), order, &x);
        let residual =
            nested(&|t| u(&x, t), 1, &t) + u(&x, &t) * along_x(1) + along_x(2) + along_x(4);
        residual.pow(2).mean(..)
    };
    let ops = ops(&grad(loss)(&weights));
    let products = ops.iter().filter(|op| *op == "matmul").count();
    expect!["44 products in 324 ops"]
        .assert_eq(&format!("{products} products in {} ops", ops.len()));
    check_grads(loss, &weights, 1).unwrap();
}

#[test]
fn orders_through_a_loop_grow_slowly() {
    let (x, direction) = (array(1.25f64), array(1.0f64));
    let power = |x: &Array| iterate(11, |p: &Array| p * x, x);
    let last = derivatives(power, &x, &direction, 12).remove(12);
    let dumps = jounce::dump(|| assert_eq!(values(&last), [479_001_600.0]));
    assert!(dumps[0].graph.lines().count() < 200, "{}", dumps[0].graph);
}

#[test]
fn explicit_and_recorded_gradients_nest_cheaply() -> Result<()> {
    let x = array([0.375f64]).with_grad();
    let recorded = record(|| (0..12).fold(quotient(&x), |y, _| gradients(&y, &x)));
    assert!(ops(&recorded).len() < 400);

    let mut graph = Graph::new([("x_grad", quotient(&var("x", dims!["n"], DType::F64)))])?;
    for _ in 0..12 {
        graph = graph.gradient("x_grad", ["x"])?;
    }
    assert!(graph.to_json().len() < 200_000);
    assert_close(&values(&graph.run([("x", &x)])?["x_grad"]), &values(&recorded), "graph");
    Ok(())
}

#[test]
fn collecting_terms_keeps_a_long_chain_linear() {
    let chain = |x: &Array| (0..100).fold(x.clone(), |sum, _| &sum + x + &sum * x);
    let slope = grad(chain)(&array(-0.5f64));
    let count = ops(&slope).len();
    assert!(count < 1000, "{count}");
    // The chain tends to -1, whatever `x` is.
    assert!(values(&slope)[0].abs() < 1e-12);
}
