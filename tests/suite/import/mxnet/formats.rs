//! The forms that the two files have had, and the types of variables.

use serde_json::{Value, json};

use super::*;

/// A symbol whose last node is its output.
pub(super) fn symbol(nodes: Value) -> Vec<u8> {
    let last = nodes.as_array().unwrap().len() - 1;
    json!({"nodes": nodes, "heads": [[last, 0]]}).to_string().into_bytes()
}

pub(super) fn variable(name: &str) -> Value {
    json!({"op": "null", "name": name, "inputs": []})
}

pub(super) fn node(op: &str, attributes: Value, inputs: &[usize]) -> Value {
    let inputs: Vec<_> = inputs.iter().map(|&input| [input, 0, 0]).collect();
    json!({"op": op, "name": "it", "attrs": attributes, "inputs": inputs})
}

fn stored(name: &str, params: &[u8]) -> Array {
    let model =
        mxnet_from_bytes(&symbol(json!([variable(name)])), Some(params), &Options::default());
    model.unwrap().weights[name].clone()
}

/// A file of arrays that each hold the one number 4, after a header of 32-bit words.
fn params(header: &[u32], names: &[&str]) -> Vec<u8> {
    let count = names.len() as u64;
    let mut bytes = [0x112, 0, count].map(u64::to_le_bytes).concat();
    for _ in names {
        let words = header.iter().copied().chain([1, 0, 0, 4f32.to_bits()]);
        bytes.extend(words.flat_map(u32::to_le_bytes));
    }
    bytes.extend(count.to_le_bytes());
    for name in names {
        bytes.extend((name.len() as u64).to_le_bytes().into_iter().chain(name.bytes()));
    }
    bytes
}

#[test]
fn arrays_load_in_every_dtype_and_storage() {
    let params = read("dtypes.params");
    let names = ["float16", "float32", "float64", "uint8", "int8", "int32", "int64", "bool"];
    let text = |name| {
        let array = stored(name, &params);
        let entries = array.to_string().replace(['[', ']', '.', '\n'], "");
        format!(
            "{} {} {}",
            array.dtype(),
            array.storage(),
            Vec::from_iter(entries.split_whitespace()).join("")
        )
    };
    let sparse = ["csr", "row_sparse", "empty_csr", "empty_row_sparse"];
    let lines: Vec<_> = names.into_iter().chain(sparse).map(text).collect();
    expect_test::expect![[r#"
        f16 dense 000102
        f32 dense 000102
        f64 dense 000102
        u8 dense 000102
        i8 dense 000102
        i32 dense 000102
        i64 dense 000102
        bool dense FalseFalseFalseTrueFalseTrue
        f32 csr 000102
        f32 row_sparse 000102
        f32 csr 000000
        f32 row_sparse 000000"#]]
    .assert_eq(&lines.join("\n"));
}

#[test]
fn arrays_load_in_every_version() {
    let versions: [(&[u32], &[usize]); 4] = [
        (&[2, 1, 1], &[1, 1]),
        (&[0xF993_FAC8, 1, 1, 0], &[1]),
        (&[0xF993_FAC9, 0, 1, 1, 0], &[1]),
        (&[0xF993_FACA, 0, 0], &[]),
    ];
    for (header, shape) in versions {
        let array = stored("w", &params(header, &["arg:w"]));
        assert_eq!((&array.shape()[..], array.as_slice::<f32>().unwrap()), (shape, &[4.0][..]));
    }
}

#[test]
fn old_symbols_load() {
    let nodes = json!([
        {"op": "null", "name": "data", "param": {}, "inputs": [], "backward_source_id": -1},
        variable("gamma"),
        variable("beta"),
        {"op": "BatchNorm", "name": "bn", "param": {"eps": "0"}, "attr": {"note": "mine"},
         "inputs": [[0, 0], [1, 0], [2, 0]]},
        {"op": "_RMinusScalar", "name": "y", "attr": {"scalar": "1", "lr_mult": "2"},
         "inputs": [[3, 0]]},
    ]);
    let names = ["arg:gamma", "arg:beta", "aux:bn_moving_mean", "aux:bn_moving_var"];
    let options = Options::default().shape("data", [1, 1]);
    let model = mxnet_from_bytes(&symbol(nodes), Some(&params(&[1, 1], &names)), &options).unwrap();
    let outputs = model.run([("data", &array([[10.0f32]]))]).unwrap();
    assert_eq!(outputs["y_output"].item::<f32>().unwrap(), 1.0 - ((10.0 - 4.0) / 2.0 + 4.0));
}

#[test]
fn weights_and_labels_follow_from_the_data() {
    let nodes = json!([
        variable("data"),
        variable("weight"),
        variable("bias"),
        node("FullyConnected", json!({"num_hidden": "3"}), &[0, 1, 2]),
        variable("label"),
        node("SoftmaxOutput", json!({}), &[3, 4]),
    ]);
    let options = Options::default().shape("data", dims!["n", 2, 4]);
    let graph = mxnet_from_bytes(&symbol(nodes), None, &options).unwrap().graph;
    let shapes = graph.infer([("data", [5, 2, 4])]).unwrap();
    let shapes = ["weight", "bias", "label"].map(|name| shapes.shape(name).unwrap());
    assert_eq!(shapes, [vec![3, 8], vec![3], vec![5]]);
}

#[test]
fn dropout_that_is_always_on_draws_at_each_run() {
    let attributes = json!({"p": "0.75", "mode": "always", "axes": "(0,)"});
    let symbol = symbol(json!([variable("x"), node("Dropout", attributes, &[0])]));
    let model = mxnet_from_bytes(&symbol, None, &Options::default().shape("x", [2, 400])).unwrap();
    let run = || model.run([("x", &ones([2, 400]))]).unwrap()["it_output"].to_vec::<f32>().unwrap();
    let y = run();
    assert!(y != run() && y[..400] == y[400..] && y.iter().all(|&y| y == 0.0 || y == 4.0));
    assert!((100..300).contains(&y.iter().filter(|&&y| y == 4.0).count()));
}

#[test]
fn only_a_gradient_needs_the_label() -> Result<()> {
    let nodes =
        json!([variable("x"), variable("label"), node("SoftmaxOutput", json!({}), &[0, 1])]);
    let model =
        mxnet_from_bytes(&symbol(nodes), None, &Options::default().shape("x", dims!["n", 2]))?;
    let x = zeros([1, 2]);
    assert_eq!(model.run([("x", &x)])?["it_output"].to_vec::<f32>()?, [0.5, 0.5]);

    let derived = Model { graph: model.graph.gradient("it_output", ["x"])?, ..model.clone() };
    assert_eq!(derived.run([("x", &x)]).unwrap_err().cause, "the input \"label\" is missing");
    let _ = jounce::vjp(
        |x: &Array| {
            assert!(model.run([("x", x)]).is_err());
            x.clone()
        },
        &x,
    );
    Ok(())
}

/// The expected values are those of MXNet 1.9.1.
#[test]
fn the_first_pooling_counts_its_padding() -> Result<()> {
    let x = -(Array::arange(16, DType::F32) + 1).reshape([1, 1, 4, 4]);
    let pool = |kind| -> Result<Vec<f32>> {
        let attributes = json!({"kernel": "(3, 3)", "stride": "(2, 2)", "pad": "(1, 1)",
            "pool_type": kind, "pooling_convention": "full"});
        let symbol = symbol(json!([variable("x"), node("Pooling_v1", attributes, &[0])]));
        let model = mxnet_from_bytes(&symbol, None, &Options::default().shape("x", x.dims()))?;
        (&model.run([("x", &x)])?["it_output"] * 9).rint().to_vec()
    };
    assert_eq!(pool("max")?, [0.0, 0.0, 0.0, 0.0, -54.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!(pool("avg")?, [-14.0, -30.0, -12.0, -57.0, -99.0, -36.0, -27.0, -45.0, -16.0]);
    Ok(())
}
