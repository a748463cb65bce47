//! Faults that users of other array compilers have met. Values follow NumPy and gradients PyTorch.

use jounce::prelude::*;

use super::agree::on_wgpu;
use super::ways::{changed, exact, fails, near, satisfies};

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;

/// The gradient of the sum of `f`.
fn slope(f: impl Fn(&Array) -> Array, x: &Array) -> Array {
    grad(|x: &Array| f(x).sum(..))(x)
}

/// The Hessian of a function of `len` elements.
fn hessian(f: impl Fn(&Array) -> Array, x: &Array, len: usize) -> Array {
    stack((0..len).map(|row| slope(|x| slope(&f, x).slice(s![row]), x)), 0)
}

/// The first element to the power of the second.
fn power(pair: &Array) -> Array {
    pair.slice(s![0]).pow(pair.slice(s![1]))
}

#[test]
fn rewrites_keep_nan_infinity_and_the_sign_of_zero() {
    exact([array([NAN, INF, -2.0])], |[x]| x * 0.0, array([NAN, NAN, -0.0]));
    exact([array(-0.0f32)], |[x]| 1.0 / (x + 0.0), array(INF));
    exact([array(1e30f32)], |[x]| (x * x).abs().sqrt(), array(INF));
    exact([array([-0.0f32, 2.0, -1.0])], |[x]| x.cumprod(0), array([-0.0f32, -0.0, 0.0]));
    exact([array([NAN, -0.0, -INF])], |[x]| x.sign(), array([NAN, 0.0, -1.0]));
}

#[test]
fn every_node_rounds_or_wraps_to_its_own_dtype() {
    let shifted = |[x]: [&Array; 1]| {
        let y = x * 0.3;
        (&y - y.max(..)).exp()
    };
    exact([array([7e10f32, 1e10])], shifted, array([1.0f32, 0.0]));
    let round_trip = |[x]: [&Array; 1]| x.astype(DType::F32).astype(DType::F64);
    exact([array([16777217.0, 1e39])], round_trip, array([16777216.0, f64::INFINITY]));
    let product = |[a, b]: [&Array; 2]| (a * b).astype(DType::I64);
    exact([array(100_000), array(30_000)], product, array(-1_294_967_296i64));
    let product = |[a, b]: [&Array; 2]| (a * b).astype(DType::I32);
    exact([array(100i8), array(3i8)], product, array(44));
    let through_half = |[x]: [&Array; 1]| x.astype(DType::F16).astype(DType::F32);
    exact([array([0.1f32, 2049.0, 7e4])], through_half, array([819.0 / 8192.0, 2048.0, INF]));
}

#[test]
fn constants_keep_their_bits() {
    for c in [NAN, -INF] {
        exact([array([2.0f32, -2.0])], |[x]| select(x.gt(0), x, c), array([2.0, c]));
    }
    exact([array(1.0f32)], |[x]| stack([1.0 / (x * 0.0), 1.0 / (x * -0.0)], 0), array([INF, -INF]));
    let odd = 9_007_199_254_740_993i64;
    exact([array([0i64, 2])], |[x]| x + odd, array([odd, odd + 2]));
}

#[test]
fn an_overlapping_assignment_reads_the_old_values() {
    let shift = |[x]: [&Array; 1]| changed(x, |y| y.set(s![1..], x.slice(s![..-1])));
    exact([array([1.0f32, 2.0, 3.0, 4.0])], shift, array([1.0f32, 1.0, 2.0, 3.0]));

    let counts: Vec<i32> = (0..1 << 21).collect();
    let shifted: Vec<i32> = counts.iter().map(|&i| (i - 1).max(0)).collect();
    exact([arange(counts.len())], |[x]| shift([&x.astype(DType::I32)]), array(&shifted));

    let mut state = array(counts);
    hybridize_mut(|x: &mut Array, (): &()| x.set(s![1..], x.slice(s![..-1])))(&mut state, &());
    assert!(state.to_vec::<i32>().unwrap() == shifted);
}

#[test]
fn a_later_call_leaves_an_earlier_result_alone() {
    let next = hybridize(|x: &Array| x + 1);
    let (a, b) = (next(&array(1.0f32)), next(&array(5.0f32)));
    assert_eq!((a.item(), b.item()), (Ok(2.0f32), Ok(6.0f32)));
}

#[test]
fn a_later_run_leaves_an_earlier_result_alone() -> Result<()> {
    let graph = Graph::new([("y", var("x", dims![], DType::F32) + 1), ("c", ones(()) + 1)])?;
    let mut executor = graph.bind([("x", &array(0.0f32))])?;
    let overwrite = hybridize_mut(|x: &mut Array, (): &()| *x *= 10);
    let mut results = Vec::new();
    for x in [array(1.0f32), array(5.0f32)] {
        executor.set("x", &x)?;
        let [run, forward] = [graph.run([("x", &x)])?, executor.forward()?];
        let mut constant = graph.run([("x", &x)])?["c"].clone();
        overwrite(&mut constant, &());
        results.push([&x + 1, run["y"].clone(), forward["y"].clone(), constant]);
        eval(&results)?;
    }
    let found: Result<Vec<f32>> = results.concat().iter().map(Array::item).collect();
    assert_eq!(found?, [2.0, 2.0, 2.0, 20.0, 6.0, 6.0, 6.0, 20.0]);
    Ok(())
}

#[test]
fn two_draws_are_not_merged() {
    random::seed(2);
    let spread = |[x]: [&Array; 1]| (x + random::uniform(10_000) - random::uniform(10_000)).var(..);
    satisfies([zeros(())], spread, |found| (found.item::<f32>().unwrap() - 1.0 / 6.0).abs() < 0.01);
}

#[test]
fn a_draw_added_to_a_constant_is_not_folded() -> Result<()> {
    let x = var("x", dims![], DType::F32);
    let graph = Graph::new([("x2", x), ("y", ones(4) + random::uniform(4))])?;
    let run = || graph.run([("x", &array(0.0f32))]).unwrap()["y"].clone();
    let eager = || ones(4) + random::uniform(4);
    let five = |draw: &dyn Fn() -> Array| {
        random::seed(3);
        [(); 5].map(|()| draw().to_vec::<f32>().unwrap())
    };
    let results = five(&eager);
    assert!((0..5).all(|i| !results[..i].contains(&results[i])));
    assert_eq!(five(&run), results);

    let in_new_thread = || {
        let twice = || [run(), run()].map(|y| y.to_vec::<f32>().unwrap());
        std::thread::scope(|scope| scope.spawn(twice).join().unwrap())
    };
    let results = [in_new_thread(), in_new_thread()].concat();
    assert!((0..4).all(|i| !results[..i].contains(&results[i])));
    Ok(())
}

#[test]
fn gradients_at_kinks_and_ties() {
    exact([zeros([2])], |[x]| slope(|x| x.norm(..), x), zeros([2]));
    near([array(0.0f32)], |[x]| slope(Array::abs, x), array(0.0f32));
    near([array([-1.0f32, 0.0, 1.0])], |[x]| slope(Array::relu, x), array([0.0f32, 0.0, 1.0]));
    near([array([5.0f32, 1.0, 5.0])], |[x]| slope(|x| x.max(..), x), array([0.5f32, 0.0, 0.5]));
    let greater = |pair: &Array| pair.slice(s![0]).maximum(pair.slice(s![1]));
    near([array([2.0f32, 2.0])], |[x]| slope(greater, x), array([0.5f32, 0.5]));
    for exponent in [0.0f32, 2.0] {
        near([array([0.0, exponent])], |[x]| slope(power, x), zeros([2]));
        near([array(0.0f32)], |[x]| slope(|x| x.pow(exponent), x), zeros(()));
    }
    near([array([0.0f32, 0.5, 1.0])], |[x]| slope(|x| x.clip(0, 1), x), array([0.0f32, 1.0, 0.0]));
    let guarded = |x: &Array| select(x.gt(0), select(x.gt(0), x, 1).log(), x);
    near([array([0.0f32, 2.0])], |[x]| slope(guarded, x), array([1.0f32, 0.5]));
    let unguarded = |x: &Array| select(x.gt(0), x.log(), x);
    let allowed = |g: Array| select(g.isnan(), array([1.0f32, NAN]), g);
    near([array([0.0f32, 2.0])], |[x]| allowed(slope(unguarded, x)), array([1.0f32, 0.5]));
}

#[test]
fn guards_do_not_corrupt_higher_derivatives() {
    let expected = array([[0.0, 0.25], [0.25, 4f64.ln().powi(2)]]);
    near([array([4.0, 0.0])], |[x]| hessian(power, x, 2), expected);
    let expected = array([[0.0f32, 7.0, 0.0], [7.0, 0.0, 0.0], [0.0; 3]]);
    near([array([0.0f32, 0.0, 7.0])], |[x]| hessian(|x| x.prod(..), x, 3), expected);

    let orders = |f: fn(&Array) -> Array, x: &Array| {
        let first = |x: &Array| slope(f, x);
        let second = |x: &Array| slope(first, x);
        let third = |x: &Array| slope(second, x);
        stack([first(x), second(x), third(x), slope(third, x)], 0)
    };
    near([array(2.0f32)], |[x]| orders(|x| 3 * x.log(), x), array([1.5f32, -0.75, 0.75, -1.125]));
    near([array(0.0)], |[x]| orders(Array::sigmoid, x), array([0.25, 0.0, -0.125, 0.0]));
}

#[test]
fn complex_gradients_conjugate_and_real_inputs_take_the_real_part() {
    let c = Complex32::new;
    near([array(c(1.0, 2.0))], |[z]| slope(|z| z.abs().pow(2), z), array(c(2.0, 4.0)));
    exact([array(c(1.0, 2.0))], |[z]| slope(|z| (z * c(2.0, 5.0)).real(), z), array(c(2.0, -5.0)));
    exact([array(1.0f32)], |[x]| slope(|x| (x * c(2.0, 5.0)).imag(), x), array(5.0f32));
}

#[test]
fn complex_functions_scale_first_and_mind_the_sign_of_zero() {
    let c = Complex32::new;
    let is_one = |found: &Array| {
        found.to_vec::<Complex32>().unwrap().iter().all(|z| (z - 1.0).norm() <= 1e-6)
    };
    satisfies([array([c(3e30, 4e30), c(1e-30, 1e-30)])], |[z]| z / z, is_one);
    near([array(c(3e30, 4e30))], |[z]| z.abs(), array(5e30f32));
    exact(
        [array([c(-9.0, 0.0), c(-9.0, -0.0)])],
        |[z]| z.sqrt(),
        array([c(0.0, 3.0), c(0.0, -3.0)]),
    );
}

#[test]
fn exponentials_do_not_overflow() {
    near([array([-200.0f32, -20.0, 200.0])], |[x]| x.sigmoid(), array([0.0, 2.0611537e-9f32, 1.0]));
    near([array([-200.0f32, 200.0])], |[x]| slope(Array::sigmoid, x), zeros([2]));
    let rows = array([[INF, 0.0], [-INF, -INF], [1e4, -INF]]);
    exact([rows], |[x]| x.logsumexp(1), array([INF, -INF, 1e4]));
    exact([array([1e4, -INF])], |[x]| x.softmax(0), array([1.0f32, 0.0]));
}

#[test]
fn empty_and_zero_dimensional_arrays() {
    let factors = || [zeros([2, 0]), zeros([0, 3])];
    exact(factors(), |[a, b]| a.matmul(b), zeros([2, 3]));
    exact(factors(), |[a, b]| slope(|a| a.matmul(b), a), zeros([2, 0]));
    exact(factors(), |[a, b]| slope(|b| a.matmul(b), b), zeros([0, 3]));

    exact([zeros([0])], |[x]| x.sum(..), array(0.0f32));
    exact([zeros([0])], |[x]| x.prod(..), array(1.0f32));
    exact([zeros([0])], |[x]| x.mean(..), array(NAN));
    exact([zeros([0])], |[x]| stack([x.all(..), x.any(..)], 0), array([true, false]));
    exact([zeros([2, 0])], |[x]| x.cumsum(1).flip(1), zeros([2, 0]));
    fails([zeros([0])], |[x]| x.max(..), "no elements");
    fails([zeros([0])], |[x]| x.argmin(..), "no elements");
    exact([], |[]| zeros([2, 0]).softmax(1), zeros([2, 0]));
    exact([], |[]| zeros([0]).logsumexp(0), array(-INF));

    exact([array(5.0f32)], |[x]| x.flip(..), array(5.0f32));
    exact([array(5.0f32)], |[x]| x.cumsum(..), array([5.0f32]));
    exact([array(5.0f32)], |[x]| x.argmax(..), array(0i64));
}

#[test]
fn indices_wrap_once_and_slices_clamp() {
    let picks = array([2, 2, 0, -1]);
    exact([ones([3]), picks], |[x, i]| slope(|x| x.slice(s![i]), x), array([1.0f32, 0.0, 3.0]));
    for (len, index) in [(3, 3), (3, -4), (0, 0)] {
        fails([ones([len]), array([index])], |[x, i]| x.take(i, 0), "out of range");
        fails([ones([len]), array([index])], |[x, i]| x.scatter_add(0, i, 1), "out of range");
        fails([ones([len]), array([index])], |[x, i]| x.slice(s![i]), "out of range");
        fails([ones([len])], |[x]| x.slice(s![index]), "out of range");
    }
    fails([ones([3]), array(3)], |[x, i]| x.pad([(0, 0)], x.take(i, 0)), "out of range");
    for label in [3, -4, -100] {
        fails([array([label])], |[labels]| one_hot(labels, 3), "out of range");
    }
    exact([array([-1])], |[labels]| one_hot(labels, 3), array([[0.0f32, 0.0, 1.0]]));
    exact([arange(5)], |[x]| x.slice(s![0..0]), arange(0));
    exact([arange(5)], |[x]| x.slice(s![3..-1;-1]), arange(0));
    exact([arange(5)], |[x]| x.slice(s![7..]), arange(0));
    exact([arange(5)], |[x]| x.slice(s![3..;-2]), array([3i64, 1]));
    exact([arange(5)], |[x]| x.slice(s![..;i64::MIN]), array([4i64]));
}

/// The reference walks the axis as Python's `slice.indices` does.
#[test]
fn every_small_slice_picks_what_python_does() {
    let bounds = || -5..=5i64;
    for (size, step) in [0, 1, 4].into_iter().flat_map(|n| [-3, -1, 1, 2].map(|step| (n, step))) {
        let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
        let place = |bound: i64| (if bound < 0 { bound + size } else { bound }).clamp(low, high);
        let x = array((0..size).collect::<Vec<i64>>());
        for (start, stop) in bounds().flat_map(|start| bounds().map(move |stop| (start, stop))) {
            let walk = (0..).map(|i| place(start) + i * step);
            let expected: Vec<_> = walk.take_while(|i| (place(stop) - i) * step > 0).collect();
            let found = x.slice(s![start..stop;step]).to_vec::<i64>();
            assert_eq!(found, Ok(expected), "{start}:{stop}:{step} of {size}");
        }
    }
}

#[test]
fn division_and_casts_have_one_result_on_all_hardware() {
    exact([array([7, -7]), array(0)], |[a, b]| a.floor_div(b), array([0, 0]));
    exact([array([7, -7]), array(0)], |[a, b]| a % b, array([0, 0]));
    exact([array(i32::MIN), array(-1)], |[a, b]| a.floor_div(b), array(i32::MIN));
    exact([array(i32::MIN), array(-1)], |[a, b]| a % b, array(0));
    for dtype in [DType::I32, DType::F32] {
        let of = |pair: [i32; 2]| array(pair).astype(dtype);
        exact([of([-9, 9]), of([4, -4])], |[a, b]| a.floor_div(b), of([-3, -3]));
        exact([of([-9, 9]), of([4, -4])], |[a, b]| a % b, of([3, -3]));
    }
    let shifts = || [array([5, -5]), array([32, 40])];
    exact(shifts(), |[a, b]| a << b, array([0, 0]));
    exact(shifts(), |[a, b]| a >> b, array([0, -1]));
    let saturated = array([0, i32::MAX, i32::MIN, i32::MAX, -1]);
    exact([array([NAN, INF, -INF, 3e9, -1.9])], |[x]| x.astype(DType::I32), saturated);
}

#[test]
fn nan_spreads_and_functions_hold_at_their_extremes() {
    let x = || [array([2.0, NAN, 9.0])];
    exact(x(), |[x]| x.max(..), array(NAN));
    exact(x(), |[x]| x.argmax(..), array(1i64));
    exact(x(), |[x]| x.maximum(0), array([2.0, NAN, 9.0]));
    exact(x(), |[x]| x.relu(), array([2.0, NAN, 9.0]));
    exact(x(), |[x]| x.clip(3, 4), array([3.0, NAN, 4.0]));
    exact(x(), |[x]| x.clip(NAN, 4), array([NAN; 3]));
    exact([array([44.0f32, 100.0, -1e4])], |[x]| x.tanh(), array([1.0f32, 1.0, -1.0]));
    let operands = [array([-3.0f32, -3.0, -3.0, 0.0]), array([2.0f32, 3.0, 0.5, 0.0])];
    exact(operands, |[x, y]| x.pow(y), array([9.0, -27.0, NAN, 1.0]));
}

/// A running sum of ones in `f32` stops at 2^24.
#[test]
fn long_sums_are_blocked() {
    exact([ones([2])], |[x]| x.broadcast_to([20_000_000, 2]).sum(0), array([2e7f32, 2e7]));
    let data = Array::from_vec(vec![1.0f32; 40_000_000], [20_000_000, 2]);
    if let Some(sums) = read_within_limits(&data.sum(0)) {
        assert_eq!(sums, [2e7, 2e7]);
        let graph = Graph::new([("y", var("x", dims!["n", 2], DType::F32).sum(0))]).unwrap();
        assert_eq!(graph.run([("x", &data)]).unwrap()["y"].to_vec(), Ok(sums));
    }
}

/// The elements, unless they take an array of 160 MB that a wgpu device names its limit for.
fn read_within_limits(x: &Array) -> Option<Vec<f32>> {
    let is_limit =
        |cause: &str| on_wgpu() && cause.contains("160000000 bytes is over the limit of");
    x.to_vec().inspect_err(|error| assert!(is_limit(&error.cause), "{error}")).ok()
}

/// A running sum of ones in `f16` stops at 2048.
#[test]
fn halves_add_up_in_single_precision() {
    exact([Array::ones([5000, 2], DType::F16)], |[x]| x.sum(0), Array::full(2, 5000, DType::F16));
}

/// More elements than a GPU launches in one row of workgroups.
#[test]
fn a_long_range_is_right_throughout() {
    let counts = (Array::arange(20_000_000, DType::I32) + 1).to_vec::<i32>().unwrap();
    assert!(counts.into_iter().eq(1..=20_000_000));
}

/// More buffers than a GPU binds to one kernel.
#[test]
fn forty_buffers_add_up() {
    let terms: [Array; 40] = std::array::from_fn(|i| full(4, i as f32 + 1.0));
    exact(terms, |terms| terms.into_iter().fold(zeros(4), |sum, x| sum + x), full(4, 820.0));
}

/// More bytes than some GPUs bind at once.
#[test]
fn a_large_buffer_is_right_throughout() {
    if let Some(doubled) = read_within_limits(&(array(vec![1.0f32; 40_000_000]) * 2)) {
        assert!(doubled.len() == 40_000_000 && doubled.iter().all(|&x| x == 2.0));
    }
}

#[test]
fn evenly_spaced_integers_are_rounded_down() {
    assert_eq!(Array::linspace(0.0, -5.0, 4, DType::I32).to_vec(), Ok(vec![0, -2, -4, -5]));
}

#[test]
fn arange_spans_all_of_i64() {
    let half = i64::MAX / 2;
    assert_eq!(arange((0, i64::MAX, half)).to_vec(), Ok(vec![0, half, 2 * half]));
    assert_eq!(arange((i64::MAX, i64::MIN, i64::MIN)).to_vec(), Ok(vec![i64::MAX, -1]));
    assert_eq!(arange((3, 2, 5)).shape(), [0]);
}

#[test]
fn the_length_of_an_index_is_part_of_the_key() {
    for (len, sum) in [(1, 1.0f32), (3, 7.0), (2, 3.0)] {
        let x = array([1.0f32, 2.0, 4.0, 8.0]);
        exact([x], |[x]| x.slice(s![arange(len)]).sum(..), array(sum));
    }
}

#[test]
fn a_sum_of_negative_zeros_is_positive_at_any_length() {
    for len in [2, 3, 16, 128] {
        let x = Array::from_vec(vec![-0.0f32; 100 * len], [100, len]);
        exact([x.clone()], |[x]| x.sum(1), zeros([100]));
        exact([x], |[x]| x.sum(0), zeros([len]));
    }
    let rows = Array::from_vec(vec![-0.0f32; 12], [3, 4]);
    exact([rows], |[rows]| scan(|(): &(), row: &Array| ((), row.sum(..)), &(), rows).1, zeros([3]));
}

/// Adds one `depth` times, to a constant and to the input of a graph.
fn count_and_differentiate(depth: u32) -> Result<()> {
    let count = |x: &Array| (0..depth).fold(x.clone(), |y, _| y + 1.0);
    let expected = (Ok(depth as f32), Ok(1.0f32));
    let (value, slope) = value_and_grad(count)(&zeros(()));
    assert_eq!((value.item(), slope.item()), expected);

    let graph = Graph::new([("y", count(&var("x", dims![], DType::F32)))])?;
    let mut executor = graph.bind([("x", &array(0.0f32))])?.with_grads(["x"])?;
    assert_eq!((executor.forward()?["y"].item(), executor.backward([])?["x"].item()), expected);
    Ok(())
}

#[test]
fn a_deep_graph_has_its_value_and_gradient() -> Result<()> {
    let small_stack = std::thread::Builder::new().stack_size(512 << 10);
    small_stack.spawn(|| count_and_differentiate(10_000)).unwrap().join().unwrap()
}

#[test]
#[ignore = "it compiles several programs of 100,000 ops"]
fn a_very_deep_graph_has_its_value_and_gradient() -> Result<()> {
    count_and_differentiate(100_000)
}

#[test]
fn a_rate_that_varies_is_not_compiled_in() -> Result<()> {
    let one = Array::ones((), DType::F64);
    let [w, g, t] = ["w", "g", "t"].map(|name| var(name, dims![], DType::F64));
    let graph = Graph::new([("data", &w - 1.0 / &t * g), ("constant", &w - 1.0 / &t * &one)])?;
    let run = |output: &str, w: &Array, t: f64| {
        graph.run([("w", w), ("g", &array(1.0)), ("t", &array(t))]).unwrap()[output].clone()
    };
    type Step<'a> = &'a dyn Fn(&Array, f64) -> Array;
    let steps: [Step; 3] =
        [&|w, t| w - (1.0 / t) * &one, &|w, t| run("data", w, t), &|w, t| run("constant", w, t)];
    for step in steps {
        let (mut w, before) = (Array::zeros((), DType::F64), jounce::stats().compilations);
        for t in 1..=1000 {
            w = step(&w, t.into());
            eval(&w)?;
        }
        assert_eq!(w.item(), Ok(-7.485470860550343));
        assert!(jounce::stats().compilations <= before + 3);
    }
    Ok(())
}

#[test]
fn json_keeps_inputs_that_no_constant_gives_a_dtype_to() -> Result<()> {
    let (wide, half) = (var("z", dims![2], DType::F64), var("a", dims![2], DType::F16));
    let graph = Graph::new([("wide", -wide), ("half", -half)])?;
    let loaded = Graph::from_json(&graph.to_json())?;
    assert_eq!(loaded.to_json(), graph.to_json());
    assert_eq!(loaded.inputs(), ["z", "a"]);
    let shapes = loaded.infer([("z", [2]), ("a", [2])])?;
    let dtypes = ["z", "a", "wide", "half"].map(|name| shapes.dtype(name));
    assert_eq!(dtypes, [DType::F64, DType::F16, DType::F64, DType::F16].map(Ok));
    Ok(())
}

#[test]
fn threads_compile_and_differentiate_every_way_at_once() {
    let work = |k: f32| {
        exact([array([1.0f32, 2.0])], |[x]| slope(|x| x * k * x, x), array([2.0 * k, 4.0 * k]));
    };
    std::thread::scope(|scope| (1..=8u8).for_each(|k| _ = scope.spawn(move || work(k.into()))));
}
