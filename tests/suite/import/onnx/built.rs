//! Models that are put together here: corners of operators, and small files that ask for much.

use jounce::import::{Model, Options, onnx};
use jounce::prelude::*;

type Bytes = Vec<u8>;

fn varint(mut value: u64) -> Bytes {
    let mut bytes = Vec::new();
    while value >= 128 {
        bytes.push(value as u8 | 128);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn int(tag: u64, value: i64) -> Bytes {
    [varint(tag << 3), varint(value as u64)].concat()
}

fn field(tag: u64, bytes: impl AsRef<[u8]>) -> Bytes {
    [&varint(tag << 3 | 2), &varint(bytes.as_ref().len() as u64), bytes.as_ref()].concat()
}

fn attribute(name: &str, kind: i64, value: Bytes) -> Bytes {
    field(5, [field(1, name), int(20, kind), value].concat())
}

fn ints(name: &str, values: &[i64]) -> Bytes {
    attribute(name, 7, values.iter().flat_map(|&value| int(8, value)).collect())
}

/// The fields of a node that is written as `OUTPUT OPERATOR INPUT...`.
fn node_fields(text: &str, attributes: &[Bytes]) -> Bytes {
    let tags = [2, 4].into_iter().chain(std::iter::repeat(1));
    let words = tags.zip(text.split(' ')).flat_map(|(tag, word)| field(tag, word));
    words.chain(attributes.concat()).collect()
}

fn node(text: &str, attributes: &[Bytes]) -> Bytes {
    field(1, node_fields(text, attributes))
}

fn constant(name: &str, values: &[i64]) -> Bytes {
    node(&format!("{name} Constant"), &[ints("value_ints", values)])
}

/// A subgraph with these inputs and outputs.
fn subgraph(name: &str, inputs: &[&str], nodes: &[Bytes], outputs: &[&str]) -> Bytes {
    let list = |tag, names: &[&str]| names.iter().flat_map(|x| field(tag, field(1, x))).collect();
    attribute(name, 5, field(6, [nodes.concat(), list(11, inputs), list(12, outputs)].concat()))
}

/// A model from the floats `x` to `y`. Its `parts` are those of its graph.
fn model(opset: i64, shape: &[i64], parts: &[Bytes]) -> Bytes {
    let dims: Bytes = shape.iter().flat_map(|&len| field(1, int(1, len))).collect();
    let ty = field(2, field(1, [int(1, 1), field(2, dims)].concat()));
    let ends = [field(11, [field(1, "x"), ty].concat()), field(12, field(1, "y"))];
    [field(7, [parts.concat(), ends.concat()].concat()), field(8, int(2, opset))].concat()
}

fn import(model: &[u8]) -> Result<Model> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("model.onnx"), model).unwrap();
    std::fs::write(folder.path().join("data"), vec![0; 1 << 18]).unwrap();
    onnx(folder.path().join("model.onnx"), &Options::default())
}

#[track_caller]
fn refuses(model: &[u8], words: &str) {
    let cause = import(model).unwrap_err().cause;
    assert!(cause.contains(words), "{cause}");
}

/// `y` is `state`, doubled until the count of earlier steps is `last`.
fn doubling(state: &str, last: i64) -> Bytes {
    let nodes = [constant("last", &[last]), node("on Less i last", &[]), node("t Add s s", &[])];
    let body = subgraph("body", &["i", "was_on", "s"], &nodes, &["on", "t"]);
    let (limit, looped) = (constant("most", &[i64::MAX]), format!("y Loop most yes {state}"));
    [limit, node("yes Equal most most", &[]), node(&looped, &[body])].concat()
}

/// The expected values are ONNX Runtime's.
#[test]
fn corners_match_the_runtime() -> Result<()> {
    let x = array([[[1.0f32, 5.0, 2.0, 4.0, 3.0]]]);
    let run = |opset, part| -> Result<Array> {
        Ok(import(&model(opset, &[1, 1, 5], &[part]))?.run([("x", &x)])?["y"].clone())
    };
    assert_eq!(run(13, doubling("x", 3))?.to_vec::<f32>()?, [16.0, 80.0, 32.0, 64.0, 48.0]);
    let on_constants = [constant("c", &[3]), doubling("c", 3)].concat();
    assert_eq!(run(13, on_constants)?.to_vec::<i64>()?, [48]);
    assert_eq!(run(11, node("y Squeeze x", &[ints("axes", &[])]))?.shape(), [5]);
    let window = [
        ints("kernel_shape", &[2]),
        ints("strides", &[2]),
        attribute("ceil_mode", 2, int(3, 1)),
        attribute("auto_pad", 3, field(4, "VALID")),
    ];
    assert_eq!(run(12, node("y MaxPool x", &window))?.to_vec::<f32>()?, [5.0, 4.0, 3.0]);
    Ok(())
}

#[test]
fn constants_cannot_take_for_ever() {
    let sum =
        [constant("n", &[1 << 47]), node("c ConstantOfShape n", &[]), node("s ReduceSum c", &[])];
    let square = [constant("n", &[8000, 8000]), node("c ConstantOfShape n", &[])];
    for parts in [
        [sum.concat(), node("y Add x s", &[])],
        [sum.concat(), node("y Reshape x s", &[])],
        [square.concat(), node("y MatMul c c", &[])],
        [constant("c", &[1]), doubling("c", i64::MAX)],
    ] {
        refuses(&model(13, &[1], &parts), "constants is over the limit");
    }
}

#[test]
fn nodes_and_bytes_cannot_multiply() {
    let window = [ints("kernel_shape", &[65536; 8]), ints("pads", &[32768; 16])];
    refuses(&model(13, &[1; 10], &[node("y MaxPool x", &window)]), "limit of 500000 nodes");
    refuses(&model(13, &[1], &[field(1, "").repeat(500_001)]), "limit of 500000 nodes");

    // Each function calls the next one twice, and the last holds a large constant.
    let function = |i: usize| {
        let call =
            |text: &str| field(7, node_fields(&text.replace('f', &format!("f{}", i + 1)), &[]));
        let tensor = [int(1, 1 << 16), int(2, 2), field(9, vec![0; 1 << 16])].concat();
        let nodes = match i {
            30 => field(7, node_fields("y Constant", &[attribute("value", 4, field(5, tensor))])),
            _ => [call("z f"), call("y f")].concat(),
        };
        field(25, [field(1, format!("f{i}")), field(5, "y"), nodes].concat())
    };
    let functions = (0..=30).flat_map(function).collect();
    refuses(&[model(13, &[1], &[node("y f0", &[])]), functions].concat(), "expands to over");

    let location = field(13, [field(1, "location"), field(2, "data")].concat());
    let tensor = field(5, [int(1, 1 << 18), int(2, 2), location, int(14, 1)].concat());
    refuses(&model(13, &[1], &[tensor.repeat(1000)]), "expands to over");
}

#[test]
fn arithmetic_on_a_named_size_may_outgrow_its_formula() {
    let named = field(2, field(1, [int(1, 1), field(2, field(1, field(2, "n")))].concat()));
    let mut parts = vec![field(11, [field(1, "z"), named].concat()), node("s0 Shape z", &[])];
    parts.push(constant("two", &[2]));
    parts.extend((0..400).map(|i| node(&format!("s{} Div s{i} two", i + 1), &[])));
    parts.push(node("y Identity s400", &[]));
    assert_eq!(import(&model(13, &[1], &parts)).unwrap().graph.outputs(), ["y"]);
}

#[test]
fn nesting_and_rank_have_limits() {
    let nest = |inner, _| node("y If x", &[subgraph("then_branch", &[], &[inner], &["y"])]);
    refuses(&model(13, &[1], &[(0..200).fold(Vec::new(), nest)]), "nest over 32 deep");
    refuses(&model(13, &[1; 65], &[]), "over 64 axes");
    refuses(&model(13, &[1], &[field(5, [int(1, 1).repeat(65), int(2, 1)].concat())]), "64 axes");
}
