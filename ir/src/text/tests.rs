use expect_test::expect;

use crate::{Builder, Graph, MAX_NESTING, Op, Scalar};

/// Every primitive that has attributes, as `Display` writes it.
pub(crate) const EVERY_OP: &str = r#"x0 = input f32[n,3]
x1 = input f32["two words",2*k-1]
x2 = input i64[4]
v0 = const -1.5e-7:f32
v1 = size len=floordiv(n,2)+min(k,3)*max(n,k)
v2 = iota len=n
v3 = broadcast v0 [n,3] axes=[0,1]
v4 = fma x0 v3 v3
v5 = lt v4 x0
v6 = select v5 v4 x0
v7 = permute v6 [1,0]
v8 = reshape v7 [3*n]
v9 = slice v8 v1 axis=0 len=2 step=-1
v10 = pad v9 v1 axis=0 len=n+1 step=2
v11 = concat v8 v10 axis=0
v12 = recurrence v11 v11 axis=0 reverse=true
v13 = gather v12 x2 batch=0
v14 = scatter_add v12 x2 v13 batch=0
v15 = matmul x0 x1
v16 v17 = call v14 {
  x0 = input f32[4*n+1]
  v0 = reduce_max x0 axes=[0]
  v1 = cast v0 dtype=f64
  v2 = detach v1
  v3 = tanh v2
  return v3 x0
}
require 3 = "two words"
return v2 v15 v16
"#;

#[test]
fn text_reads_back_as_it_was_written() {
    let graph: Graph = EVERY_OP.parse().unwrap();
    crate::verify(&graph).unwrap();
    assert_eq!(graph.to_string(), EVERY_OP);
    assert_eq!(EVERY_OP.replace('\n', " # note\r\n\r\n").parse(), Ok(graph));
}

/// Every primitive that is about storage.
pub(crate) const SPARSE_OPS: &str = "x0 = input csr f32[m,4]
x1 = input row_sparse f64[5,2,2]
x2 = input f32[k]
x3 = input i64[k]
v0 = to_storage x0 storage=dense
v1 = mask v0 x0
v2 = restrict v0 v1
v3 = wrap x2 x3 [9] storage=row_sparse
v4 = assemble x2 x3 x3 [m,4] storage=csc
v5 = extract x1 x3 storage=row_sparse
return v2 v3 v4 v5
";

#[test]
fn sparse_and_lowered_graphs_read_back() {
    let lowered = r#"x0 = input f32[n]
x1 = input i64[n]
x2 = input i64[4]
x3 = input f32[3,2]
x4 = input bool[n]
v0 = nonzero x4 len=a
v1 = distinct x1 len=b bound=3
v2 = require x1 x4 x1 cause="entry #{at} is \"{value}\""
v3 = entry_rows x2 len=n
v4 = sparse_product x0 v2 x2 x3
v5 = transposed_product x0 v2 x2 x3 len=3
v6 = sampled_product v4 v5 v3 v2
return v0 v1 v6
"#;
    for text in [SPARSE_OPS, lowered] {
        assert_eq!(text.parse::<Graph>().unwrap().to_string(), text);
    }
    let error = "x = input csr f32[3]\nreturn x".parse::<Graph>().unwrap_err();
    assert_eq!(error.cause, "line 1: csr storage needs two axes, but the shape is [3]");
}

/// A graph that returns special values and thousands of random bit patterns.
pub(crate) fn awkward_constants() -> Graph {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut values: Vec<Scalar> = vec![true.into(), i64::MIN.into(), i32::MAX.into()];
    // Read as an `f64` and then rounded, the shortest text of this one gives its neighbour.
    values.push(7.038531e-26f32.into());
    for special in [0.0, f64::INFINITY, f64::NAN, 5e-324] {
        values.extend([special, -special].map(Scalar::new));
        values.extend([special as f32, -special as f32].map(Scalar::new));
    }
    for _ in 0..2000 {
        values.push(f32::from_bits(rng.u32(..)).into());
        values.push(f64::from_bits(rng.u64(..)).into());
    }
    let mut builder = Builder::default();
    let outputs: Vec<_> = values.iter().map(|&v| builder.apply(Op::Const(v), &[])).collect();
    builder.finish(outputs)
}

#[test]
fn constants_keep_every_bit() {
    let graph = awkward_constants();
    assert!(graph.to_string().parse() == Ok(graph));
}

#[test]
fn errors_name_the_line() {
    let errors: String = [
        "y = neg z",
        "x = neg x",
        "y = frobnicate x",
        "y = neg x axis=0",
        "y = concat x",
        "y = reduce_sum x axes=[64]",
        "y = reduce_sum x axes=[1]",
        "y z = neg x",
        "y = const 1e39:f32",
        "y = const 2147483648:i32",
        "y = input f8[]",
        "y = input f32[-1]",
        "y = input f32[n+]",
        "y = neg x)",
        "return x",
        "y = call x {",
    ]
    .map(|line| format!("x = input f32[2]\n{line}\nreturn x").parse::<Graph>())
    .map(|result| format!("{}\n", result.unwrap_err()))
    .concat();
    expect![[r#"
        parse: line 2: z is not defined
        parse: line 2: x is defined twice
        parse: line 2: there is no primitive named "frobnicate"
        parse: line 2: neg has an attribute that it does not take
        parse: line 2: concat needs `axis`
        parse: line 2: the axes [64] must increase, and stay below 64
        parse: line 2: reduce_sum: axis 1 is out of range for the shape [2]
        parse: line 2: there are 2 names for 1 results
        parse: line 2: "1e39" is not a value of f32
        parse: line 2: "2147483648" is not a value of i32
        parse: line 2: there is no dtype named "f8"
        parse: line 2: the shape [-1] has a negative size
        parse: line 2: expected a name, but found "]"
        parse: line 2: expected another line, but found ")"
        parse: line 3: expected nothing after `return`, but found "return x"
        parse: line 3: x is not defined
    "#]]
    .assert_eq(&errors);
}

#[test]
fn nesting_is_limited() {
    let nested = |n| format!("{}return\n{}", "_ = call {\n".repeat(n), "}\nreturn\n".repeat(n));
    let graph: Graph = nested(MAX_NESTING).parse().unwrap();
    assert_eq!(graph.to_string().parse(), Ok(graph));
    assert!(nested(100_000).parse::<Graph>().unwrap_err().cause.contains("limit of 32"));
}
