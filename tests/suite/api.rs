//! The public API, by example. What is not shown here follows the same habits and NumPy's names.

use jounce::prelude::*;

#[track_caller]
fn assert_near(actual: &Array, expected: &[f64]) {
    let actual = actual.astype(DType::F64).to_vec::<f64>().unwrap();
    assert_eq!(actual.len(), expected.len());
    for (a, e) in actual.iter().zip(expected) {
        assert!((a - e).abs() <= 1e-4 * e.abs().max(1.0), "{actual:?} is not {expected:?}");
    }
}

#[test]
fn eager_code_reads_like_numpy() -> Result<()> {
    let x = array([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    let y = (10.0 - &x * 2.0) / ones([3]); // owned, borrowed or scalar, on either side
    assert_eq!(y.shape(), [2, 3]);
    assert_eq!(y.dtype(), DType::F32); // a scalar never widens an array
    assert_eq!(y.sum(..).item::<f32>()?, 18.0);
    assert_eq!(x.max(-1).to_vec::<f32>()?, [3.0, 6.0]);
    assert_eq!(x.mean(keep([0, 1])).shape(), [1, 1]);
    assert_eq!(x.matmul(&x.t()).reshape([-1]).to_vec::<f32>()?, [14.0, 32.0, 32.0, 77.0]);
    assert_eq!(x.slice(s![-1, ..;2, NewAxis]).shape(), [2, 1]);
    assert_near(&select(x.gt(4.0), &x, 0.0).sum(0), &[0.0, 5.0, 6.0]);
    assert_eq!(zeros([2, 0, 2]).sum(..).item::<f32>()?, 0.0);
    assert_eq!(Array::from_vec(vec![1i64, 2], [2, 1]).dtype(), DType::I64);
    Ok(())
}

#[test]
fn eager_loops_compile_once() -> Result<()> {
    let mut w = ones([4]);
    let mut step = |rate: f64| {
        w = &w - grad(|w: &Array| (w * w).sum(..))(&w) * rate;
        eval(&w)
    };
    (1..4).try_for_each(|i| step(0.1 / f64::from(i)))?;
    let warm = jounce::stats().compilations; // counted per thread
    (4..50).try_for_each(|i| step(0.1 / f64::from(i)))?;
    assert_eq!(jounce::stats().compilations, warm);
    Ok(())
}

#[test]
fn an_error_travels_to_the_read_and_names_its_line() {
    let (bad, line) = (ones([2, 3]).matmul(&ones([4, 5])), line!());
    let message = (bad + 1.0).tanh().to_vec::<f32>().unwrap_err().to_string();
    for part in ["matmul", "[2, 3]", "[4, 5]", &format!("{}:{line}", file!())] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn derivatives_nest_to_any_order() {
    let fourth = grad(grad(grad(grad(|x: &Array| x.tanh()))));
    assert_near(&fourth(&array(0.5f32)), &[3.952220]);

    // The same on values: a gradient is an unevaluated array like any other.
    let x = array([1.0f32, 2.0]).with_grad();
    let slope = record(|| gradients(&x.pow(3.0).sum(..), &x));
    assert_near(&gradients(&record(|| slope.sum(..)), &x), &[6.0, 12.0]);
}

#[test]
fn backward_fills_attached_gradients() -> Result<()> {
    let x = array([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]).with_grad();
    let picked = record(|| x.gather(1, &array([[0i64, 2], [1, 0]])));
    assert_near(&picked, &[1.0, 3.0, 5.0, 4.0]);
    picked.backward()?; // the head gradient defaults to ones
    assert_near(&x.grad(), &[1.0, 0.0, 1.0, 1.0, 1.0, 0.0]);
    Ok(())
}

#[derive(Clone, Tree)]
struct Line {
    weight: Array,
    bias: Array,
}

#[test]
fn a_hybridized_step_trains_a_struct() {
    let step = hybridize(|(line, x, y): &(Line, Array, Array)| {
        let loss = |l: &Line| (x * &l.weight + &l.bias - y).square().mean(..);
        let (value, slopes) = value_and_grad(loss)(line);
        (value, line.zip_map(&slopes, |p, g| p - g * 0.1))
    });
    let x = array([-1.0f32, 0.0, 1.0]);
    let y = &x * 3.0 + 2.0;
    let mut line = Line { weight: zeros([1]), bias: zeros([1]) };
    for _ in 0..200 {
        (_, line) = step(&(line, x.clone(), y.clone()));
    }
    assert_near(&concatenate([&line.weight, &line.bias], 0), &[3.0, 2.0]);
}

#[test]
fn state_updates_in_place_and_clones_keep_their_value() {
    let descend = hybridize_mut(|w: &mut Array, slope: &Array| *w -= slope * 0.5);
    let mut w = ones([2]);
    let before = w.clone();
    descend(&mut w, &array([1.0f32, 2.0]));
    assert_near(&w, &[0.5, 0.0]);
    assert_near(&before, &[1.0, 1.0]);
}

#[test]
fn explicit_graphs_infer_bind_run_and_export() -> Result<()> {
    let x = var("x", dims!["batch", 2], DType::F32);
    let w = var("w", dims!["features", 1], DType::F32);
    let graph = Graph::new([("y", x.matmul(&w).square())])?;
    assert_eq!(graph.infer([("x", [5, 2])])?.shape("w")?, [2, 1]);

    let graph = Graph::from_json(&graph.to_json())?;
    let (x, w) = (array([[1.0f32, 2.0]]), array([[3.0f32], [4.0]]));
    assert_near(&graph.run([("x", &x), ("w", &w)])?["y"], &[121.0]);

    let mut executor = graph.bind([("x", &x), ("w", &w)])?.with_grads(["w"])?;
    assert_near(&executor.forward()?["y"], &[121.0]);
    assert_near(&executor.backward([("y", &ones([1, 1]))])?["w"], &[22.0, 44.0]);

    let derived = graph.gradient("y", ["w"])?; // of the sum of y; a graph like any other
    assert_near(&derived.run([("x", &x), ("w", &w)])?["w_grad"], &[22.0, 44.0]);
    Ok(())
}

#[test]
fn complex_gradients_point_uphill() -> Result<()> {
    let z = array(Complex32::new(3.0, 4.0));
    let slope = grad(|z: &Array| (z * z.conj()).real())(&z);
    assert_eq!(slope.item::<Complex32>()?, Complex32::new(6.0, 8.0));

    let through_complex = grad(|x: &Array| (x * Complex64::new(0.0, 2.5)).imag());
    assert_eq!(through_complex(&array(1.0f32)).item::<f32>()?, 2.5);
    Ok(())
}

#[test]
fn sparse_inputs_give_sparse_gradients() {
    let x = array([[0.0f32, 2.0, 0.0], [0.0, 3.0, 0.0]]).to_storage(Storage::Csr);
    let slope = grad(|w: &Array| x.matmul(w).sum(..))(&ones([3, 1]));
    assert_eq!(slope.storage(), Storage::RowSparse);
    assert_near(&slope.to_storage(Storage::Dense), &[0.0, 5.0, 0.0]);
}

#[test]
fn transforms_compose() {
    let x = array([1.0f32, 2.0]);
    let cubes = |x: &Array| x.pow(3.0).sum(..);
    assert_near(&jvp(cubes, &x, &ones([2])).1, &[15.0]);
    assert_near(&hessian(cubes)(&x), &[6.0, 0.0, 0.0, 12.0]);
    assert_near(&vmap(grad(cubes))(&x), &[3.0, 12.0]);

    // Orders 0 to 3 along one direction.
    let orders = derivatives(|x: &Array| x.pow(3.0), &x, &ones([2]), 3);
    assert_near(&stack(&orders, 0), &[1.0, 8.0, 3.0, 12.0, 6.0, 12.0, 6.0, 6.0]);

    let product = |xs: &Array| scan(|p: &Array, x: &Array| (p * x, ()), &array(1.0f32), xs).0;
    assert_near(&grad(product)(&array([2.0f32, 3.0, 4.0])), &[12.0, 8.0, 6.0]);
}

#[test]
fn a_missing_device_is_an_error() -> Result<()> {
    let x = ones([2]);
    for name in ["cpu", "wgpu", "cuda"] {
        match Device::open(name) {
            Ok(device) => assert_near(&(x.to(&device) + 1.0), &[2.0, 2.0]),
            Err(error) => assert!(name != "cpu" && error.to_string().contains(name)),
        }
    }
    Ok(())
}
