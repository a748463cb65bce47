//! Whole models, against ONNX Runtime's outputs and PyTorch's gradients.

use jounce::import::{Model, Options, onnx};
use jounce::prelude::*;

use super::{compare, path};

/// Checks every recorded run of a model, with the graph that JSON brings back.
fn check(name: &str) -> Model {
    let model = onnx(path(&format!("{name}.onnx")), &Options::default()).unwrap();
    let graph = Graph::from_json(&model.graph.to_json()).unwrap();
    let arrays = jounce::io::load(path(&format!("{name}.safetensors"))).unwrap();
    let part = |run: usize, role: &str| -> Vec<(&str, &Array)> {
        let prefix = format!("{run}.{role}.");
        arrays.iter().filter_map(|(key, x)| Some((key.strip_prefix(&prefix)?, x))).collect()
    };
    assert!(!part(0, "output").is_empty());
    for run in (0..).take_while(|&run| !part(run, "input").is_empty()) {
        let outputs = graph.run(model.with_weights(part(run, "input"))).unwrap();
        for (key, expected) in part(run, "output") {
            assert_eq!(compare(&outputs[key], expected, 1e-5, 1e-5), Ok(()), "{key} of run {run}");
        }
    }
    let gradients = part(0, "gradient");
    if !gradients.is_empty() {
        let derived = graph.gradient("y", gradients.iter().map(|&(key, _)| key)).unwrap();
        let outputs = derived.run(model.with_weights(part(0, "input"))).unwrap();
        for (key, expected) in gradients {
            assert_eq!(
                compare(&outputs[&format!("{key}_grad")], expected, 1e-4, 1e-5),
                Ok(()),
                "{key}"
            );
        }
    }
    model
}

fn dims(model: &Model, name: &str) -> String {
    model.graph.infer::<[usize; 0]>([]).unwrap().dims(name).unwrap().to_string()
}

#[test]
fn attention_keeps_named_sizes() {
    assert_eq!(dims(&check("attention"), "x"), "[size0, size1]");
}

#[test]
fn convolution() {
    assert_eq!(dims(&check("convolution"), "y"), "[size0, 2]");
}

#[test]
fn recurrent_layers() {
    assert_eq!(dims(&check("recurrent"), "y"), "[size0, size1, 3]");
}

#[test]
fn an_old_opset_keeps_its_meaning() {
    assert_eq!(check("old").inputs().collect::<Vec<_>>(), ["x", "unused"]);
}

#[test]
fn functions_branches_and_loops() {
    check("control");
}

#[test]
fn a_declared_shape_lets_axes_and_sizes_wait_for_the_run() {
    let model = check("declared");
    let x = array([[1.0f32, -1.0], [2.0, 3.0]]);
    let run = |graph: &Graph, axis: i64, shape: [i64; 2], sizes: [i64; 3]| {
        let (axes, shape, sizes) = (array([axis]), array(shape), array(sizes));
        let outputs =
            graph.run([("x", &x), ("axes", &axes), ("shape", &shape), ("sizes", &sizes)])?;
        eval(&outputs).map(|()| outputs)
    };
    for (axis, shape, sizes) in [
        (2, [1, 4], [3, 2, 2]),
        (0, [4, 1], [3, 2, 2]),
        (0, [0, -1], [3, 2, 2]),
        (0, [-1, -1], [3, 2, 2]),
        (0, [1, 4], [1, 2, 2]),
    ] {
        let error = run(&model.graph, axis, shape, sizes).map(drop).unwrap_err();
        assert!(error.cause.contains("contradicts the declared shape"), "{error}");
    }
    // The sums of the columns are 3 and 2. That of the first row is 0, and must not matter.
    let derived = model.graph.gradient("y", ["x"]).unwrap();
    let (outputs, slopes) = (run(&derived, 0, [1, 4], [3, 2, 2]).unwrap(), [1.0f32 / 3.0, 0.5]);
    assert_eq!(compare(&outputs["x_grad"], &array([slopes; 2]), 1e-6, 0.0), Ok(()));
}

#[test]
fn weights_in_another_file() {
    assert_eq!(check("external").weights["scale"].shape(), [3]);
}

#[test]
fn options_settle_what_the_file_leaves_open() {
    let import = |options: Options| onnx(path("open.onnx"), &options).map_err(|e| e.cause);
    assert_eq!(
        import(Options::default()).unwrap_err(),
        "unsupported operator: Reshape (input 1 must be known at import: fix the value of \
         [\"shape\"] with --value or Options::value)"
    );
    let fixed = || Options::default().value("shape", array([-1i64, 2]));
    let model = import(fixed()).unwrap();
    assert_eq!(model.inputs().collect::<Vec<_>>(), ["x", "offset"]);
    assert_eq!(dims(&model, "y"), "[3*n, 2]");
    assert_eq!(dims(&import(fixed().shape("x", [4, 6])).unwrap(), "z"), "[4]");
    assert_eq!(
        import(fixed().shape("x", [4, 5])).unwrap_err(),
        "the input \"x\" is declared as [n, 6], which does not fit [4, 5]"
    );
    assert_eq!(
        import(fixed().shape("X", [4, 6])).unwrap_err(),
        "there is no input \"X\" in [\"x\", \"offset\", \"shape\"]"
    );
    assert_eq!(
        import(fixed().value("shape", array([3.0f32, 2.0]))).unwrap_err(),
        "the input \"shape\" is i64, but its value is f32"
    );
}
