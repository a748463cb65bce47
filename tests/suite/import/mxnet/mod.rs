//! MXNet's exports, against the outputs and gradients that MXNet 1.9.1 computed for them.
//!
//! `tools/mxnet_cases.py` writes the models but for `mlp`, `convnet` and `sparse`.

mod errors;
mod formats;

use std::collections::BTreeMap;
use std::path::PathBuf;

use jounce::import::{Model, Options, mxnet, mxnet_from_bytes};
use jounce::prelude::*;

fn path(file: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/suite/import/mxnet/models", file].iter().collect()
}

fn read(file: &str) -> Vec<u8> {
    std::fs::read(path(file)).unwrap()
}

fn load(name: &str) -> Model {
    let params = path(&format!("{name}-0000.params"));
    mxnet(path(&format!("{name}-symbol.json")), Some(&params), &Options::default()).unwrap()
}

fn expected(name: &str) -> BTreeMap<String, Array> {
    jounce::io::load_npz(path(&format!("{name}-io.npz"))).unwrap()
}

fn numbers(x: &Array) -> Vec<f64> {
    let x = x.to_storage(Storage::Dense);
    x.to_vec().unwrap_or_else(|_| x.to_vec::<f32>().unwrap().into_iter().map(f64::from).collect())
}

/// The places where two arrays differ by more than 1e-4, in words.
fn differences(name: &str, have: &Array, want: &Array) -> Vec<String> {
    assert_eq!((have.shape(), have.dtype()), (want.shape(), want.dtype()), "{name}");
    let pairs = numbers(have).into_iter().zip(numbers(want)).enumerate();
    let close = |a: f64, b: f64| (a - b).abs() <= 1e-4;
    let far = pairs.filter(|&(_, (a, b))| !close(a, b));
    far.map(|(i, (a, b))| format!("{name}[{i}] is {a}, not {b}")).collect()
}

#[track_caller]
fn assert_matches(model: &Model, expected: &BTreeMap<String, Array>) {
    let declared = model.graph.infer::<[usize; 0]>([]).unwrap();
    let input =
        |name| expected[&format!("input.{name}")].to_storage(declared.storage(name).unwrap());
    let inputs: Vec<_> = model.inputs().map(input).collect();
    let slopes = expected.iter().filter_map(|(key, x)| Some((key.strip_prefix("grad.")?, x)));
    let executor = model.graph.bind(model.with_weights(model.inputs().zip(&inputs))).unwrap();
    let mut executor = executor.with_grads(slopes.clone().map(|slope| slope.0)).unwrap();

    let (outputs, mut faults, mut heads) = (executor.forward().unwrap(), Vec::new(), Vec::new());
    for (i, (name, output)) in outputs.iter().enumerate() {
        faults.extend(differences(name, output, &expected[&format!("output.{i}")]));
        heads.push((name, &expected[&format!("out_grad.{i}")]));
    }
    let found = executor.backward(heads).unwrap();
    faults.extend(slopes.flat_map(|(name, want)| differences(name, &found[name], want)));
    assert!(faults.is_empty(), "{faults:#?}");
}

fn saved_and_loaded(model: &Model) -> Model {
    Model { graph: Graph::from_json(&model.graph.to_json()).unwrap(), ..model.clone() }
}

fn input_shape(model: &Model) -> String {
    model.graph.infer::<[usize; 0]>([]).unwrap().dims("data").unwrap().to_string()
}

#[test]
fn gluon_exports_match_with_no_shapes_given() {
    for (name, shape) in [("mlp", "[batch, 20]"), ("convnet", "[batch, 3, height, width]")] {
        let model = load(name);
        assert_eq!(input_shape(&model), shape);
        assert_matches(&model, &expected(name));
        assert_matches(&saved_and_loaded(&model), &expected(name));
    }
}

#[test]
fn a_sparse_export_matches_and_stays_sparse() {
    let (model, mut expected) = (load("sparse"), expected("sparse"));
    assert_eq!(model.weights["weight"].storage(), Storage::RowSparse);
    // The gradient in a csr input is masked to its pattern, so MXNet's whole one needs a dense input.
    let symbol = String::from_utf8(read("sparse-symbol.json")).unwrap();
    let symbol = symbol.replace(r#"type__": "2""#, r#"type__": "0""#);
    let params = read("sparse-0000.params");
    let dense = mxnet_from_bytes(symbol.as_bytes(), Some(&params), &Options::default()).unwrap();
    assert_matches(&dense, &expected);

    let masked = &expected["grad.data"] * expected["input.data"].ne(0);
    expected.insert("grad.data".into(), masked);
    sparse::forbid_fallbacks(|| {
        assert_matches(&model, &expected);
        assert_matches(&saved_and_loaded(&model), &expected);
    });
}

macro_rules! families {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            let name = stringify!($name);
            assert_matches(&saved_and_loaded(&load(name)), &expected(name));
        }
    )*};
}
families!(arithmetic, tensors, images, losses, recurrent);
