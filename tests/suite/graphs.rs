//! Explicit graphs: inference, running, executors and JSON.

use jounce::prelude::*;

use crate::eager::compilations_and_runs;
use crate::transforms::{assert_fails, values};

/// `y = (x · w + 1)²` for each row of `x`, and its mean. The 1 is a captured array.
fn model() -> Graph {
    let x = var("x", dims!["batch", "features"], DType::F32);
    let w = var("w", dims!["rows", 1], DType::F32);
    let y = (x.matmul(&w) + array([0.5f32]) * 2.0).square();
    Graph::new([("mean", y.mean(..)), ("y", y)]).unwrap()
}

fn data() -> (Array, Array) {
    (array([[1.0f32, 2.0], [0.0, 1.0]]), array([[3.0f32], [1.0]]))
}

#[test]
fn arrays_and_graphs_cross_threads() {
    fn shareable<T: Send + Sync>(value: T) -> T {
        value
    }
    let (graph, (x, w)) = shareable((model(), data()));
    let mut executor = shareable(graph.bind([("x", &x), ("w", &w)]).unwrap());
    let outputs = std::thread::spawn(move || executor.forward()).join().unwrap().unwrap();
    assert_eq!(values(&outputs["mean"]), [20.0]);
}

#[test]
fn shapes_follow_from_those_given() -> Result<()> {
    let graph = model();
    assert_eq!(graph.inputs(), ["x", "w"]);
    assert_eq!(graph.outputs(), ["mean", "y"]);
    let shapes = graph.infer([("x", [5, 3])])?;
    assert_eq!((shapes.shape("w")?, shapes.shape("y")?), (vec![3, 1], vec![5, 1]));

    let partial = graph.infer([("w", [3, 1])])?;
    assert_eq!(partial.dims("x")?, &dims!["batch", 3]);
    assert_fails(partial.shape("x"), &["[batch, 3]"]);
    assert_fails(partial.shape("z"), &["\"z\""]);
    assert_fails(graph.infer([("x", [5, 3]), ("w", [4, 1])]), &["infer", "3", "4", file!()]);
    Ok(())
}

#[test]
fn each_set_of_shapes_compiles_once() {
    let (graph, w) = (model(), data().1);
    let work = || {
        for rows in [1, 4, 0, 4, 1] {
            let x = Array::from_vec(vec![1.0f32; 2 * rows], [rows, 2]);
            assert_eq!(graph.run([("w", &w), ("x", &x)])?["y"].to_vec::<f32>()?, vec![25.0; rows]);
        }
        Ok(())
    };
    assert_eq!(compilations_and_runs(work), (3, 5));
}

#[test]
fn wrong_inputs_are_named() {
    let (graph, (x, w)) = (model(), data());
    assert_fails(graph.run([("x", &x)]), &["run", "input \"w\" is missing", file!()]);
    assert_fails(graph.run([("x", &x), ("v", &w)]), &["no input \"v\"", "[\"x\", \"w\"]"]);
    assert_fails(graph.run([("x", &x), ("w", &w), ("x", &x)]), &["\"x\" is given twice"]);
    let run = |w: Array| graph.run([("x", &x), ("w", &w)]);
    assert_fails(run(w.astype(DType::F64)), &["\"w\" is f64[2, 1]", "f32[rows, 1]"]);
    assert_fails(run(ones([2])), &["\"w\" is f32[2]"]);
    assert_fails(run(ones([2, 2])), &["axis 1 of input 1", "1 \"w\""]);
    assert_fails(run(ones([3, 1])), &["features is 2", "rows is 3"]);
    assert_fails(run(w.sum(7)), &["sum", "7"]);
    assert_fails(run(w).unwrap().get("z"), &["no output \"z\""]);
}

#[test]
fn ill_formed_graphs_and_symbolic_reads_are_errors() {
    let x = var("x", dims!["n"], DType::F32);
    assert_fails(Graph::new([("y", x.sin()), ("y", x.cos())]), &["more than one output \"y\""]);
    assert_fails(Graph::new([("y", x.sum(2))]), &["sum", "2"]);
    let twin = var("x", dims!["n"], DType::I32);
    assert_fails(Graph::new([("y", &x + twin)]), &["\"x\" is both f32[n] and i32[n]"]);
    assert_fails(x.sum(..).item::<f32>(), &["item", "variable \"x\"", file!()]);
    assert_fails(eval(&ones_like(&x).sum(..)), &["named dimension"]);
    assert_fails(x.try_shape(), &["[n]", "dims()"]);
}

#[test]
fn variables_with_one_name_are_one_input() -> Result<()> {
    let x = || var("x", dims![], DType::F32);
    let graph = Graph::new([("y", x() * x())])?.gradient("y", ["x"])?;
    assert_eq!(values(&graph.run([("x", &array(3.0f32))])?["x_grad"]), [6.0]);
    Ok(())
}

#[test]
fn gradients_are_written_or_added() -> Result<()> {
    let (x, w) = data();
    let mut executor =
        model().bind([("x", &x), ("w", &w)])?.with_grads(["x"])?.with_added_grads(["w"])?;
    assert_eq!(values(&executor.forward()?["y"]), [36.0, 4.0]);
    let (one, none) = (array(1.0f32), zeros([2, 1]));
    // The slope of the mean in x · w is [6, 2].
    let both = executor.backward([("mean", &one), ("y", &none)])?;
    assert_eq!(values(&both["x"]), [18.0, 6.0, 6.0, 2.0]);
    assert_eq!(values(&both["w"]), [6.0, 14.0]);
    let again = executor.backward([("mean", &one)])?;
    assert_eq!(values(&again["x"]), values(&both["x"]));
    assert_eq!(values(&again["w"]), [12.0, 28.0]);

    executor.zero_grads();
    executor.set("w", &zeros([2, 1]))?;
    assert_eq!(values(&executor.forward()?["mean"]), [1.0]);
    assert_eq!(values(&executor.backward([])?["w"]), [3.0, 9.0]);
    Ok(())
}

#[test]
fn an_output_without_a_head_takes_no_part() -> Result<()> {
    let x = var("x", dims![], DType::F32);
    let graph = Graph::new([("double", &x * 2.0), ("root", x.sqrt())])?;
    let mut executor = graph.bind([("x", &array(0.0f32))])?.with_grads(["x"])?;
    executor.forward()?;
    assert_eq!(values(&executor.backward([("double", &array(1.0f32))])?["x"]), [2.0]);
    Ok(())
}

#[test]
fn executors_refuse_what_does_not_fit() -> Result<()> {
    let (x, w) = data();
    let bind = || model().bind([("x", &x), ("w", &w)]);
    assert_fails(bind()?.with_grads(["v"]), &["with_grads", "no input \"v\""]);
    let mut executor = bind()?.with_grads(["w"])?;
    assert_fails(executor.backward([]), &["backward", "no forward pass", file!()]);
    executor.forward()?;
    assert_fails(executor.backward([("y", &x)]), &["\"y\" is f32[2, 1]", "f32[2, 2]"]);
    assert_fails(executor.set("w", &x), &["set", "f32[2, 1]", "f32[2, 2]"]);
    executor.set("w", &w)?;
    assert_fails(executor.backward([]), &["no forward pass"]);

    let counts = Graph::new([("y", var("n", dims![], DType::I32) + 1)])?;
    assert_fails(counts.gradient("y", ["n"]), &["\"n\" is i32[]", "no gradient"]);
    assert_fails(counts.gradient("z", []), &["no output \"z\""]);
    Ok(())
}

#[test]
fn a_loaded_graph_works_inside_transforms_and_other_graphs() -> Result<()> {
    let (graph, (x, w)) = (Graph::from_json(&model().to_json())?, data());
    let mean = |w: &Array| graph.run([("x", &x), ("w", w)]).unwrap()["mean"].clone();
    assert_eq!(values(&grad(mean)(&w)), [6.0, 14.0]);
    assert_eq!(values(&hybridize(grad(mean))(&w)), [6.0, 14.0]);

    let outer = Graph::new([("slope", grad(mean)(&var("v", dims!["k", 1], DType::F32)))])?;
    assert_eq!(values(&outer.run([("v", &w)])?["slope"]), [6.0, 14.0]);

    let second = graph.gradient("mean", ["w"])?.gradient("w_grad", ["w"])?;
    // The column sums of the Hessian xᵀx.
    assert_eq!(values(&second.run([("x", &x), ("w", &w)])?["w_grad"]), [3.0, 7.0]);
    Ok(())
}

#[test]
fn json_keeps_names_order_dtypes_and_every_bit_of_a_constant() -> Result<()> {
    let n = var("n", dims![2], DType::I64);
    let x = var("a \"quoted\" name", dims!["rows"], DType::F64);
    let graph = Graph::new([
        ("nan", select(x.gt(0.0), &x, f64::NAN)),
        ("infinite", 1.0 / (&x * -0.0) + array(f64::NEG_INFINITY).minimum(0.0) * x.sign()),
        ("large", n + 9_007_199_254_740_993i64),
    ])?;
    let json = graph.to_json();
    assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok());
    let loaded = Graph::from_json(&json)?;
    assert_eq!(loaded.to_json(), json);
    assert_eq!(loaded.inputs(), ["n", "a \"quoted\" name"]);

    let (n, x) = (array([0i64, 2]), array([2.0f64, -2.0]));
    let outputs = loaded.run([("n", &n), ("a \"quoted\" name", &x)])?;
    assert_eq!(format!("{:?}", values(&outputs["nan"])), "[2.0, NaN]");
    assert_eq!(values(&outputs["infinite"]), [f64::NEG_INFINITY, f64::INFINITY]);
    assert_eq!(outputs["large"].to_vec::<i64>()?, [9_007_199_254_740_993, 9_007_199_254_740_995]);
    Ok(())
}

/// The limit on objects counts every brace, so a name reaches it far sooner than nodes would.
#[test]
fn a_graph_that_could_not_be_loaded_is_not_exported() -> Result<()> {
    let graph = Graph::new([("y", -var(&"{".repeat(10_000_000), dims![], DType::F32))])?;
    let message = graph.try_to_json().unwrap_err().to_string();
    assert!(message.starts_with("to_json: the text is over the limit of 10000000"), "{message}");
    Ok(())
}

#[test]
fn damaged_json_is_an_error_or_a_graph_that_runs_safely() {
    let (json, (x, w)) = (model().to_json(), data());
    for cut in (0..json.trim_end().len()).step_by(7) {
        assert!(Graph::from_json(&json[..cut]).is_err());
    }
    let mut random = fastrand::Rng::with_seed(19);
    let digits: Vec<_> = json.match_indices(|c: char| c.is_ascii_digit()).map(|(i, _)| i).collect();
    let survives = |_: &usize| {
        let mut damaged = json.clone();
        let place = digits[random.usize(..digits.len())];
        damaged.replace_range(place..=place, &random.u8(0..12).to_string());
        Graph::from_json(&damaged).and_then(|graph| graph.run([("x", &x), ("w", &w)])).is_ok()
    };
    let survivors = (0..300).filter(survives).count();
    assert!((1..300).contains(&survivors), "{survivors}");
}

#[test]
fn a_long_chain_is_exported_and_loaded_without_recursion() -> Result<()> {
    let y = (0..20_000).fold(var("x", dims![], DType::F32), |y, _| y + 1.0);
    let graph = Graph::from_json(&Graph::new([("y", y)])?.to_json())?;
    assert_eq!(values(&graph.run([("x", &array(0.0f32))])?["y"]), [20_000.0]);
    Ok(())
}

#[test]
fn a_softmax_axis_may_be_bound_to_zero() -> Result<()> {
    let x = var("x", dims![2, "n"], DType::F32);
    let outputs = [("p", x.softmax(1)), ("log", x.log_softmax(1)), ("total", x.logsumexp(1))];
    let graph = Graph::from_json(&Graph::new(outputs)?.to_json())?;
    let none = zeros([2, 0]);
    let empty = graph.run([("x", &none)])?;
    assert_eq!((empty["p"].shape(), empty["log"].shape()), (vec![2, 0], vec![2, 0]));
    assert_eq!(values(&empty["total"]), [f64::NEG_INFINITY; 2]);
    assert_eq!(graph.gradient("total", ["x"])?.run([("x", &none)])?["x_grad"].shape(), [2, 0]);

    let low = full([2, 2], -1000.0);
    assert_eq!(values(&graph.run([("x", &low)])?["p"]), [0.5; 4]);
    assert!(!jounce::dump(|| graph.run([("x", &low)]))[0].graph.contains("pad"));
    Ok(())
}

#[test]
fn no_truth_values_have_no_greatest() -> Result<()> {
    let none = Array::zeros([0], DType::Bool);
    assert_fails(none.max(..).check(), &["max", "no elements", file!()]);
    assert_fails(none.min(0).check(), &["min", "no elements", file!()]);

    let x = var("x", dims!["n"], DType::Bool);
    let graph = Graph::new([("y", stack([x.min(0), x.max(0)], 0))])?;
    assert_fails(graph.run([("x", &none)]), &["no elements", file!()]);
    assert_eq!(graph.run([("x", &array([true, false]))])?["y"].to_vec::<bool>()?, [false, true]);
    Ok(())
}

#[test]
fn a_graph_does_not_swallow_a_derivative() {
    let x = var("x", dims![], DType::F32);
    let slope = grad(|w: &Array| {
        assert_fails(Graph::new([("y", &x * w)]), &["Graph::new", "traced", file!()]);
        let graph = Graph::new([("y", &x * &x)]).unwrap();
        assert_fails(graph.bind([("x", w)]), &["bind", "traced", file!()]);
        graph.run([("x", w)]).unwrap()["y"].clone()
    });
    assert_eq!(values(&slope(&array(3.0f32))), [6.0]);
}

#[test]
fn each_use_of_a_graph_has_its_own_names() -> Result<()> {
    let (a, b) = (var("a", dims!["n"], DType::F32), var("b", dims!["m"], DType::F32));
    let inner = Graph::new([("y", grad(|a: &Array| (a * a * &b).mean(0))(&a).sum(0))])?;
    let slope = |a: &Array, b: &Array| inner.run([("a", a), ("b", b)]).map(|y| y["y"].clone());

    let (x, z) = (var("x", dims!["n"], DType::F32), var("z", dims!["k"], DType::F32));
    let tail = x.slice(s![1..]);
    let outer = Graph::new([("y", stack([slope(&tail, &tail)?, slope(&x, &z)?], 0))])?;
    let x = array([1.0f32, 2.0, 3.0, 4.0]);
    let y = values(&outer.run([("x", &x), ("z", &ones([4]))])?["y"]);
    assert!((y[0] - 58.0 / 3.0).abs() < 1e-5 && y[1] == 5.0, "{y:?}");
    assert_fails(outer.run([("x", &x), ("z", &ones([3]))]), &["must be equal"]);
    Ok(())
}

#[test]
fn inputs_come_in_any_order_and_outputs_are_a_tree() {
    let [a, b, c] = ["a", "b", "c"].map(|name| var(name, dims![], DType::F32));
    let graph = Graph::new([("y", &a - &b * &c), ("z", a + b)]).unwrap();
    let [a, b, c] = [7.0f32, 2.0, 3.0].map(array);
    let outputs = graph.run([("a", &a), ("c", &c), ("b", &b)]).unwrap();
    let doubled = outputs.map(|output| output * 2.0);
    eval(&doubled).unwrap();
    assert_eq!((values(&doubled["y"]), values(&doubled["z"])), (vec![2.0], vec![18.0]));
    let twice = graph.run([("a", &a), ("b", &b), ("c", &c), ("b", &b)]).unwrap_err();
    assert_eq!(twice.cause, "the input \"b\" is given twice");
}
