use std::panic::Location;
use std::sync::Arc;

use expect_test::expect;
use serde_json::{Value as Json, json};

use crate::text::tests::{EVERY_OP, SPARSE_OPS, awkward_constants};
use crate::{
    Builder, DType, Graph, MAX_NESTING, Model, Op, Origin, Shape, Sizes, Tensor, Type, Unary,
    interpret, simplify,
};

/// A file of version 1. It must load for ever, so never edit it.
const VERSION_1: &str = include_str!("version_1.json");

fn named(graph: Graph) -> Model {
    let names = |prefix, count| (0..count).map(|i| format!("{prefix}{i}")).collect();
    let (inputs, outputs) = (names("x", graph.inputs().len()), names("y", graph.outputs().len()));
    Model { graph, inputs, draws: 0, constants: Vec::new(), outputs }
}

fn round_trip(model: &Model) -> Model {
    let text = model.to_json();
    let loaded = Model::from_json(&text).unwrap();
    assert_eq!(loaded.to_json(), text);
    loaded
}

/// The error for [`VERSION_1`] with the value at a JSON pointer replaced.
fn error_with(pointer: &str, value: Json) -> String {
    let mut file: Json = serde_json::from_str(VERSION_1).unwrap();
    *file.pointer_mut(pointer).unwrap() = value;
    Model::from_json(&file.to_string()).unwrap_err().to_string()
}

#[test]
fn a_file_of_version_1_loads_and_runs() {
    let model = Model::from_json(VERSION_1).unwrap();
    assert_eq!((&model.inputs[..], &model.outputs[..]), (&["x".into()][..], &["y".into()][..]));
    let x = Tensor::new(&[2, 2], &[1.0f32, 2.0, 3.0, 4.0]);
    let y = interpret(&model.graph, &[x, model.constants[0].clone()]).unwrap();
    // `(x @ [[1], [-2]] * 0.5)[::-1]`
    assert_eq!(y, [Tensor::new(&[2, 1], &[-2.5f32, -1.5])]);
    let parse = |text: &str| serde_json::from_str::<Json>(text).unwrap();
    assert_eq!(parse(&model.to_json()), parse(VERSION_1));
}

#[test]
fn every_op_and_constant_survives() {
    for graph in [EVERY_OP.parse().unwrap(), SPARSE_OPS.parse().unwrap(), awkward_constants()] {
        let model = named(graph);
        assert!(round_trip(&model) == model);
    }
}

#[test]
fn a_bad_storage_is_an_error() {
    let json = named(SPARSE_OPS.parse().unwrap()).to_json();
    let errors = [
        (r#""csr""#, r#""coo""#),
        (r#""row_sparse""#, r#""csc""#),
        (r#""csc""#, r#""dense""#),
        (r#","storage":"dense""#, ""),
        (r#""mask""#, r#""sparse_product""#),
    ]
    .map(|(old, new)| format!("{}\n", Model::from_json(&json.replacen(old, new, 1)).unwrap_err()));
    expect![[r#"
        from_json: graph.inputs[0]: there is no storage named "coo"
        from_json: graph.inputs[1]: csc storage needs two axes, but the shape is [5, 2, 2]
        from_json: graph.nodes[4]: assemble: needs a sparse storage
        from_json: graph.nodes[0]: to_storage needs `storage`
        from_json: graph.nodes[1]: sparse_product is internal, and cannot be stored
    "#]]
    .assert_eq(&errors.concat());
}

#[test]
fn what_other_tools_would_round_is_a_string() {
    let text = "a = const 9007199254740993:i64\n b = const -inf:f32\n c = const -0.0:f64
        d = const 0.1:f32\n e = size len=9007199254740993\n return a b c d e";
    let file: Json = serde_json::from_str(&named(text.parse().unwrap()).to_json()).unwrap();
    let nodes = &file["graph"]["nodes"];
    let values = Json::from_iter((0..4).map(|i| nodes[i]["value"].clone()));
    assert_eq!(values, json!(["9007199254740993", "-inf", "-0.0", 0.1]));
    assert_eq!(nodes[4]["len"], "9007199254740993");
}

#[test]
fn tensors_are_exact_and_compact() {
    let mut rng = fastrand::Rng::with_seed(2);
    let bytes = std::iter::repeat_with(|| rng.u8(..)).take(120_000).collect();
    let constants = vec![
        Tensor::from_bytes(DType::F32, &[100, 300], bytes),
        Tensor::new(&[2], &[true, false]),
        Tensor::new::<i64>(&[0, 3], &[]),
    ];
    let mut builder = Builder::default();
    let inputs: Vec<_> = constants.iter().map(|constant| builder.input(constant.ty())).collect();
    let model = Model { inputs: Vec::new(), constants, ..named(builder.finish(inputs)) };
    assert!(round_trip(&model) == model);
    assert!(model.to_json().len() < 161_000);
}

#[test]
fn layout_does_not_matter() {
    let model = named(EVERY_OP.parse().unwrap());
    // A `Json` object sorts its keys, which puts the version last.
    let sorted = format!("{:#}", serde_json::from_str::<Json>(&model.to_json()).unwrap());
    let text = format!("\u{feff}{}\r\n", sorted.replace('\n', "\r\n"));
    assert_eq!(Model::from_json(&text), Ok(model));
}

fn call(region: Graph, builder: &mut Builder) -> crate::Value {
    let x = builder.inputs()[0];
    builder.apply(Op::Call(Arc::new(region)), &[x])
}

fn with_scalar_input() -> Builder {
    let mut builder = Builder::default();
    builder.input(Type::scalar(DType::F32));
    builder
}

#[test]
fn origins_leave_no_trace() {
    let mut outer = with_scalar_input();
    let outputs = ["one", "other"].map(|op| {
        let mut inner = with_scalar_input();
        inner.origin = Some(Origin::new(op, Location::caller()));
        let x = inner.inputs()[0];
        let y = inner.apply(Op::Unary(Unary::Sin), &[x]);
        call(inner.finish([y]), &mut outer)
    });
    assert_eq!(round_trip(&named(outer.finish(outputs))).graph.nodes().len(), 1);
}

#[test]
fn calls_of_any_depth_can_be_stored() {
    let mut graph: Graph = "x = input f32[]\n y = neg x\n return y".parse().unwrap();
    for depth in 1..MAX_NESTING + 3 {
        let mut builder = with_scalar_input();
        let y = call(graph, &mut builder);
        graph = builder.finish([y]);
        let loaded = round_trip(&named(graph.clone())).graph;
        assert_eq!(loaded == graph, depth <= MAX_NESTING);
        assert_eq!(simplify(&loaded), simplify(&graph));
    }
}

#[test]
fn errors_name_the_place() {
    let errors = [
        ("/version", json!(2)),
        ("/inputs", json!(["x", "w"])),
        ("/outputs", json!([])),
        ("/graph/inputs/0/dtype", json!("f8")),
        ("/graph/inputs/0/shape/0", json!("n +")),
        ("/graph/inputs/0/shape/0", json!(1.5)),
        ("/graph/inputs/0/shape", json!([1u64 << 40, 1u64 << 40])),
        ("/graph/inputs/0/shape", json!(vec![1; 65])),
        ("/graph/inputs/0/shape/1", json!(3)),
        ("/graph/nodes/0/op", json!("warp")),
        ("/graph/nodes/0/args/1", json!(2)),
        ("/graph/nodes/0", json!({"op": "neg", "args": [0], "colour": 1})),
        ("/graph/nodes/1/region/nodes/0/value", json!(1e39)),
        ("/graph/nodes/1/region/nodes/1/axes", json!([1, 0])),
        ("/graph/nodes/3/step", json!(0)),
        ("/graph/outputs/0", json!(99)),
        ("/constants/0/shape", json!([1, 2])),
        ("/constants/0/shape", json!([1u64 << 40])),
        ("/constants/0/data", json!("AA!A")),
        ("/constants/0", json!({"dtype": "bool", "shape": [], "data": "Ag=="})),
    ];
    let errors = errors.map(|(pointer, value)| error_with(pointer, value) + "\n").concat();
    expect![[r#"
        from_json: the file has version 2, not 1; it needs a newer jounce
        from_json: inputs: 2 names and 1 constants for 2 inputs
        from_json: outputs: 0 names for 1 outputs
        from_json: graph.inputs[0]: there is no dtype named "f8"
        from_json: graph.inputs[0]: shape[0]: expected a name, but found ""
        from_json: graph.inputs[0]: shape[0]: 1.5 is not a dimension
        from_json: graph.inputs[0]: the shape [1099511627776, 1099511627776] is over the limit of 2^48 elements
        from_json: graph.inputs[0]: 65 axes are over the limit of 64
        from_json: graph.nodes[0]: matmul: cannot multiply [n, 3] by [2, 1]: the left has 3 columns but the right has 2 rows; transpose or reshape one so they agree
        from_json: graph.nodes[0]: there is no primitive named "warp"
        from_json: graph.nodes[0]: args[1]: there is no value 2, as only 2 come before
        from_json: unknown field `colour`, expected one of `op`, `args`, `dtype`, `value`, `shape`, `order`, `axes`, `axis`, `batch`, `len`, `step`, `slides`, `reverse`, `storage`, `fixed`, `carries`, `of`, `ranks`, `root`, `packing`, `region`, `second` at line 1 column 204
        from_json: graph.nodes[1]: region.nodes[0]: 1e+39 is too large for f32
        from_json: graph.nodes[1]: region.nodes[1]: the axes [1, 0] must increase, and stay below 64
        from_json: graph.nodes[3]: slice: the step is zero
        from_json: graph.outputs[0]: there is no value 99, as only 6 come before
        from_json: constants[0]: the graph takes f32[2, 1], but this is f32[1, 2]
        from_json: constants[0]: data: f32[1099511627776] takes 4398046511104 bytes, but there are 8
        from_json: constants[0]: data: Invalid symbol 33, offset 2.
        from_json: constants[0]: data: a bool is neither 0 nor 1
    "#]].assert_eq(&errors);
}

#[test]
fn whole_numbers_may_have_a_point() {
    fn add_points(json: &mut Json) {
        match json {
            Json::Array(items) => items.iter_mut().for_each(add_points),
            Json::Object(fields) => fields.values_mut().for_each(add_points),
            Json::Number(number) => *json = json!(number.as_f64()),
            _ => {}
        }
    }
    for model in (0..50).map(|seed| named(crate::random::graph(seed).0)) {
        let mut file: Json = serde_json::from_str(&model.to_json()).unwrap();
        add_points(&mut file);
        assert_eq!(Model::from_json(&file.to_string()).unwrap().to_json(), model.to_json());
    }
    let error = error_with("/graph/nodes/0/args/1", json!(0.5));
    assert!(error.contains("floating point `0.5`, expected usize at line 1"), "{error}");
}

#[test]
fn a_syntax_error_quotes_the_text() {
    let error = Model::from_json("{\n\"version\": NaN}").unwrap_err();
    assert_eq!(error.cause, "expected value at line 2 column 12, found \"NaN}\"");
}

#[test]
fn a_region_cannot_hide_sizes_that_disagree() {
    let text = "x = input f32[3]\n y = call x {\n p = input f32[n]\n q = reshape p [4]
        return q\n }\n return y";
    let error = Model::from_json(&named(text.parse().unwrap()).to_json()).unwrap_err();
    assert!(error.cause.contains("cannot reshape [3] to [4]"), "{error}");
}

#[test]
fn growth_is_limited() {
    let deep = format!("{}n{}", "min(k,".repeat(100_000), ")".repeat(100_000));
    for dim in [deep, "n*".repeat(100_000) + "n"] {
        assert!(error_with("/graph/inputs/0/shape/0", json!(dim)).contains("limit of 1000"));
    }
    // Multiplied out, the number of elements would have 2⁶⁴ terms.
    let shape: Vec<_> = (0..64).map(|i| format!("a{i}+b{i}")).collect();
    let reshape = json!({"op": "reshape", "args": [0], "shape": shape});
    assert!(error_with("/graph/nodes/0", reshape).contains("limit of 1000"));

    let call = |node| {
        let region = json!({"inputs": [], "nodes": [node], "constraints": [], "outputs": []});
        json!({"op": "call", "args": [], "region": region})
    };
    let nested =
        |depth| (0..depth).fold(json!({"op": "iota", "args": [], "len": 1}), |n, _| call(n));
    assert!(error_with("/graph/nodes/0", nested(33)).contains("limit of 32"));
    assert!(error_with("/graph/nodes/0", nested(60)).contains("recursion limit"));
    assert!(Model::from_json(&format!("{{\"a\":{}", "[".repeat(1_000_000))).is_err());
    let too_many = Model::check_json_size(&"{".repeat(10_000_001)).unwrap_err();
    assert!(too_many.cause.contains("10000000 nodes"));
}

#[test]
fn the_room_to_write_counts_a_region_for_each_use() {
    let twice = |region: Graph, _| {
        let (mut builder, op) = (with_scalar_input(), Op::Call(Arc::new(region)));
        let x = builder.inputs()[0];
        let y = (0..2).fold(x, |y, _| builder.apply(op.clone(), &[y]));
        builder.finish([y])
    };
    let negation: Graph = "x = input f32[]\n y = neg x\n return y".parse().unwrap();
    let model = named((0..8).fold(negation, twice));
    let text = model.to_json();
    assert_eq!((model.graph.nodes().len(), text.matches("\"neg\"").count()), (2, 256));
    assert!(model.room_to_write() > text.len());
}

/// Replaces, removes or repeats something in a tree, at a random place.
fn mutate_tree(json: &mut Json, rng: &mut fastrand::Rng) {
    let descend = rng.u8(..12) > 0;
    match json {
        Json::Object(fields) if descend && !fields.is_empty() => {
            let busy =
                ["graph", "nodes", "region"].into_iter().find(|key| fields.contains_key(*key));
            let any = rng.choice(fields.keys()).unwrap().clone();
            let key = busy.filter(|_| rng.u8(..4) > 0).map_or(any, String::from);
            mutate_tree(&mut fields[&key], rng);
        }
        Json::Array(items) if !items.is_empty() => {
            let i = rng.usize(..items.len());
            match (descend, rng.bool()) {
                (true, _) => mutate_tree(&mut items[i], rng),
                (false, true) => items.push(items[i].clone()),
                (false, false) => drop(items.remove(i)),
            }
        }
        Json::Number(_) if rng.bool() => *json = json!(rng.i64(-1..8)),
        _ => {
            let words = ["n", "n-9", "k*k", "bool", "i64", "pad", "mul", "reduce_min", "nan", ""];
            let numbers = [0, 64, -1, 1 << 47, i64::MAX, i64::MIN];
            let others = [json!(null), json!([]), json!({}), json!(u64::MAX), json!(1e300)];
            let choices = [&words.map(Json::from)[..], &numbers.map(Json::from), &others].concat();
            *json = rng.choice(choices).unwrap();
        }
    }
}

fn mutate_text(text: &str, rng: &mut fastrand::Rng) -> String {
    let mut bytes = text.as_bytes().to_vec();
    let at = rng.usize(..bytes.len());
    match rng.u8(..4) {
        0 => bytes.truncate(at),
        1 => bytes[at] ^= 1 << rng.u8(..8),
        2 => bytes.insert(at, bytes[rng.usize(..bytes.len())]),
        _ => drop(bytes.remove(at)),
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Takes a model that loaded as far as it goes, and returns whether its sizes could be solved.
fn exercise(model: &Model, size: usize) -> bool {
    round_trip(model);
    simplify(&model.graph);
    let guess =
        |shape: &Shape| shape.iter().map(|d| d.substitute(&|_| Some(size.into()))).collect();
    let types: Vec<_> = model.graph.inputs().iter().map(|&input| model.graph.ty(input)).collect();
    let given: Vec<_> = types.iter().map(|ty| Some(guess(&ty.shape))).collect();
    let sizes = Sizes::solve(&model.graph, &given);
    let Ok(graph) = sizes.and_then(|sizes| model.graph.specialize(&sizes)) else { return false };
    simplify(&graph);
    true
}

#[test]
fn damaged_files_never_panic() {
    let files = [VERSION_1.into(), named(EVERY_OP.parse().unwrap()).to_json()];
    let (mut refused, mut specialized) = (0, 0);
    for seed in 0..10_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let file = rng.choice(&files).unwrap();
        let damaged = if seed % 3 == 0 {
            mutate_text(file, &mut rng)
        } else {
            let mut json = serde_json::from_str(file).unwrap();
            (0..rng.u8(1..3)).for_each(|_| mutate_tree(&mut json, &mut rng));
            json.to_string()
        };
        match Model::from_json(&damaged) {
            Ok(model) => specialized += usize::from(exercise(&model, rng.usize(1..4))),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 5000 && specialized > 100, "{refused} refused, {specialized} specialized");
}

#[test]
fn random_graphs_survive() {
    for seed in 0..200 {
        let (graph, inputs) = crate::random::graph(seed);
        let loaded = round_trip(&named(graph.clone())).graph;
        assert_eq!(interpret(&loaded, &inputs), interpret(&graph, &inputs), "seed {seed}");
        assert_eq!(loaded.to_string().parse(), Ok(loaded));
    }
}
