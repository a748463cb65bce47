//! Files that are damaged, mismatched or beyond the importer.

use expect_test::expect;
use serde_json::{Value, json};

use super::formats::{node, symbol, variable};
use super::*;

fn refusal(symbol: &[u8], params: Option<&[u8]>, options: &Options) -> String {
    mxnet_from_bytes(symbol, params, options).unwrap_err().to_string()
}

#[test]
fn what_is_unsupported_is_named() {
    let shaped = Options::default().shape("x", [2, 3]);
    let one = |op, attributes| symbol(json!([variable("x"), node(op, attributes, &[0])]));
    let many = ["ROIPooling", "Custom", "relu", "Custom"].map(|op| node(op, json!({}), &[0]));
    let errors = [
        refusal(&symbol([&[variable("x")], &many[..]].concat().into()), None, &shaped),
        refusal(&one("relu", json!({"slope": "2"})), None, &shaped),
        refusal(&one("softmax", json!({"use_length": "True"})), None, &shaped),
        refusal(&one("Activation", json!({"act_type": "mish"})), None, &shaped),
        refusal(&one("sum", json!({"axis": "(0, x)"})), None, &shaped),
        refusal(&one("relu", json!({})), None, &Options::default()),
        refusal(&one("relu", json!({})), None, &Options::default().shape("y", [1])),
        refusal(&symbol(json!([node("relu", json!({}), &[0])])), None, &shaped),
    ];
    expect![[r#"
        import: unsupported operators: Custom, ROIPooling
        import: in the relu "it", slope = 2 is not supported
        import: in the softmax "it", use_length = True is not supported
        import: in the Activation "it", act_type = mish is not supported
        import: in the sum "it", axis = "(0, x)" is not a valid tuple
        import: in the relu "it", the input "x" needs a shape, as in --shape x=3,5
        import: there is no input "y" in ["x"]
        import: an input of "it" is not an earlier node"#]]
    .assert_eq(&errors.join("\n"));
}

#[test]
fn a_truncated_or_mismatched_file_names_the_tensor() {
    let (symbol, params) = (read("mlp-symbol.json"), read("mlp-0000.params"));
    let text = String::from_utf8(symbol.clone()).unwrap();
    let (none, mut damaged) = (Options::default(), params.clone());
    // The dtype of the first tensor.
    damaged[60] = 99;
    let errors = [
        refusal(&symbol, Some(&params[..3000]), &none),
        refusal(&symbol, Some(&damaged), &none),
        refusal(&symbol, Some(&symbol), &none),
        refusal(&symbol, Some(&read("convnet-0000.params")), &none),
        refusal(text.replace("(16, 0)", "(17, 0)").as_bytes(), Some(&params), &none),
        refusal(&symbol, Some(&params), &Options::default().shape("data", [4, 21])),
    ];
    expect![[r#"
        import: in tensor 3 of 6 ("mlp_dense1_weight" in the symbol's order), the file ends 1872 bytes early
        import: in tensor 1 of 6 ("mlp_dense0_weight"), the dtype has the unknown code 99
        import: the parameters are not a list of MXNet arrays
        import: in the FullyConnected "mlp_dense0_fwd", the tensor "mlp_dense0_weight" is not among the parameters (with no shape given, "data" is [batch, features])
        import: in the FullyConnected "mlp_dense1_fwd", the tensor "mlp_dense1_weight" has the shape [16, 32], but the symbol says (17, 0) (with no shape given, "data" is [batch, features])
        import: in the FullyConnected "mlp_dense0_fwd", the tensor "mlp_dense0_weight" has the shape [32, 20], not [32, 21]"#]].assert_eq(&errors.join("\n"));
}

#[test]
fn no_damage_to_the_parameters_panics() {
    let (symbol, params) = (read("sparse-symbol.json"), read("sparse-0000.params"));
    for at in 0..params.len() {
        refusal(&symbol, Some(&params[..at]), &Options::default());
    }
    for at in 0..100 {
        let mut damaged = params.clone();
        damaged[at] ^= 0x81;
        drop(mxnet_from_bytes(&symbol, Some(&damaged), &Options::default()));
    }
}

#[test]
fn no_attribute_or_rank_panics() {
    let odd = ["0", "-1", "()", "(0, 0)", "(-4, 0, 0)", "True", "70"];
    let shapes: [&[usize]; 5] = [&[], &[2], &[0, 2], &[2, 2, 2], &[1, 2, 3, 3]];
    let (mut random, mut refused) = (fastrand::Rng::with_seed(0), 0);
    for name in ["convnet", "tensors", "images", "losses", "recurrent"] {
        let model: Value = serde_json::from_slice(&read(&format!("{name}-symbol.json"))).unwrap();
        let operators = model["nodes"].as_array().unwrap().iter().filter(|n| n["op"] != "null");
        for operator in operators.flat_map(|operator| [operator; 10]) {
            let mut attributes = operator["attrs"].as_object().cloned().unwrap_or_default();
            let count = 2 * attributes.len() + 1;
            if let Some(value) = attributes.values_mut().nth(random.usize(..count)) {
                *value = random.choice(odd).into();
            }
            let inputs = Vec::from_iter(0..operator["inputs"].as_array().unwrap().len().min(5));
            let mut nodes = ["x", "a", "b", "c", "d"].map(variable).to_vec();
            nodes.push(node(operator["op"].as_str().unwrap(), attributes.into(), &inputs));
            let mut options = Options::default();
            for name in &["x", "a", "b"][..random.usize(1..=3)] {
                options = options.shape(*name, random.choice(shapes).unwrap());
            }
            refused +=
                usize::from(mxnet_from_bytes(&symbol(nodes.into()), None, &options).is_err());
        }
    }
    assert!(refused > 500);
}

#[test]
fn a_small_symbol_cannot_ask_for_much() {
    let named = Options::default().shape("x", dims!["n", "c", "h", "w"]);
    let rnn = json!({"mode": "gru", "num_layers": "100000000", "state_size": "1"});
    for (op, attributes) in [
        ("split", json!({"num_outputs": "16000000"})),
        ("Pooling", json!({"kernel": "(16000000, 1)"})),
        ("LRN", json!({"nsize": "16000001"})),
        ("_contrib_AdaptiveAvgPooling2D", json!({"output_size": "16000000"})),
        ("RNN", rnn),
    ] {
        let symbol = symbol(json!([variable("x"), node(op, attributes, &[0])]));
        assert_eq!(
            refusal(&symbol, None, &named),
            "import: the model is over the limit of 500000 nodes"
        );
    }
    let ones = node("_ones", json!({"shape": "(16000000, 16000000)"}), &[]);
    let sum = symbol(json!([ones, node("sum", json!({}), &[0])]));
    assert!(refusal(&sum, None, &Options::default()).contains("constants is over the limit"));
    let long = symbol(json!([variable(&"x".repeat(5000))]));
    assert!(refusal(&long, None, &Options::default()).contains("limit of 4096 bytes"));
}
