use std::panic::catch_unwind;
use std::sync::Arc;

use crate::{
    Builder, Control, Error, Graph, NanSearch, Op, Result, Sizes, batch, expand_convolutions,
    interpret, jvp, lower_sparse, simplify, split_complex, verify, vjp,
};

fn negation() -> Graph {
    "x = input f32[]\n y = neg x\n return y".parse().unwrap()
}

/// The graph that applies an op so many times in a row.
fn repeated(op: Op, times: usize) -> Result<Graph> {
    let mut b = Builder::default();
    let mut x = b.inputs_like(&negation());
    for _ in 0..times {
        x = b.try_apply(op.clone(), &x)?.into_vec();
    }
    Ok(b.finish(x))
}

fn refusal(text: &str) -> String {
    text.parse::<Graph>().unwrap_err().cause
}

#[test]
fn regions_that_double_with_each_level_are_refused() {
    let owners: [fn(Arc<Graph>) -> Op; 2] = [Op::Call, |body| Control::Checkpoint(body).into()];
    for owner in owners {
        let nest =
            |depth| (0..depth).try_fold(negation(), |inner, _| repeated(owner(inner.into()), 2));
        assert!(nest(23).is_ok());
        assert!(nest(24).unwrap_err().cause.contains("limit of 2^25 nodes"));
    }
}

#[test]
fn calls_nest_to_any_depth_on_a_small_stack() {
    let nest = || {
        let call = |inner: Graph, _| repeated(Op::Call(inner.into()), 1).unwrap();
        let graph = (0..20_000).fold(negation(), call);
        verify(&graph).unwrap();
        simplify(&graph)
    };
    let thread = std::thread::Builder::new().stack_size(1 << 19).spawn(nest).unwrap();
    assert_eq!(thread.join().unwrap(), negation());
}

#[test]
fn a_convolution_that_cannot_be_written_out_is_refused() {
    let conv = |input: u64, window: u64, places: u64| {
        refusal(&format!(
            "x = input i32[1,{input},1,1]\n w = input i32[{window},1,1,1]
             y = conv x w [{places}] slides=[[1,1,0]]\n return y"
        ))
    };
    assert!(conv(1 << 30, 1 << 30, 1).contains("limit of 2^25 nodes"));
    assert!(conv(1 << 40, 1 << 20, 1 << 39).contains("patches"));
}

#[test]
fn row_numbers_must_fit_their_dtype() {
    let text = |dtype| format!("a = input {dtype}[16777218,1]\n y = lu a\n return y");
    assert!(refusal(&text("f32")).contains("limit of 2^24"));
    assert!(text("f64").parse::<Graph>().is_ok());
}

#[test]
fn ops_on_entries_check_the_ranks_that_they_read() {
    for node in ["sparse_product s s s s", "sampled_product s s s s", "pack s [3] storage=csr"] {
        refusal(&format!("s = input i64[]\n y = {node}\n return y"));
    }
}

#[test]
fn a_long_chain_of_unknown_sizes_is_refused() {
    let chain: String = (0..2000).map(|i| format!("require n{i} = n{}+1\n", i + 1)).collect();
    let error = Sizes::solve(&format!("{chain}return").parse().unwrap(), &[]).unwrap_err();
    assert!(error.cause.contains("limit of 1000"), "{error}");
}

#[test]
fn a_huge_constant_is_folded_as_a_scalar_and_never_interpreted() {
    let text = "c = const 2:i64\n a = broadcast c [1099511627776] axes=[0]\n b = mul a a
        i = iota len=1099511627776\n y = add i b\n return y";
    let graph = simplify(&text.parse().unwrap());
    assert_eq!(graph.nodes().len(), 4);
    assert!(interpret(&graph, &[]).unwrap_err().cause.contains("limit of 2^24"));
}

/// The passes that stand between a graph and a back end.
fn lower(graph: &Graph) -> Result<(), Error> {
    let lowered = lower_sparse(graph)?;
    let dense = simplify(lowered.as_ref().map_or(graph, |lowered| &lowered.graph));
    NanSearch::new(&dense, 1)?;
    let dense = expand_convolutions(dense, |_| false);
    verify(&split_complex(&dense).unwrap_or(dense))
}

/// Each op with its attributes and operands at the limits is refused, or passes without a panic.
#[test]
fn no_pass_panics_at_the_limits() {
    let (most, ones) = (1u64 << 48, |count| ["1"; 64][..count].join(","));
    let dense = [format!("{},2,2", ones(62)), format!("{most},1"), format!("0,{most}")];
    let mut types = vec!["f64[16777216,16777215]".to_string(), "f64[16777215,16777215]".into()];
    types.extend(
        dense.iter().flat_map(|shape| ["f64", "complex64"].map(|t| format!("{t}[{shape}]"))),
    );
    for storage in ["csr", "csc", "row_sparse"] {
        types.extend([most, most - 1].map(|rows| format!("{storage} f32[{rows},1]")));
    }
    let mut nodes: Vec<String> =
        "mul x x;add x x;matmul x x;sort x;cholesky x;lu x;qr x;qr_full x;\
        eigh x;svd x;svdvals x;solve_lower x x;reduce_prod x axes=[0,1];reduce_max x axes=[1];\
        reduce_sum x axes=[0];recurrence x x axis=1 reverse=true;fft x axis=1;rfft x axis=0;\
        gather x s batch=0;gather x i batch=0;concat x x axis=0;permute x [1,0];\
        to_storage x storage=csc;to_storage x storage=row_sparse;to_storage x storage=dense;\
        extract x i i storage=csr;extract x i storage=row_sparse"
            .split(';')
            .map(|node| format!("y = {node}"))
            .collect();
    nodes.extend(["det x f", "solve x f x"].map(|node| format!("f = lu x\n y = {node}")));
    for (op, len) in [("slice", 1), ("slice", 3), ("pad", 3)] {
        for (start, step) in [("s", i64::MIN), ("z", i64::MAX)] {
            nodes.push(format!("y = {op} x {start} axis=0 len={len} step={step}"));
        }
    }
    let mut texts = Vec::new();
    for ty in &types {
        let inputs =
            format!("x = input {ty}\n s = input i64[]\n i = input i64[2]\n z = const 0:i64");
        texts.extend(nodes.iter().map(|node| format!("{inputs}\n {node}\n return y")));
    }
    for axes in [60, 61] {
        let (all, slides) = (ones(axes + 3), vec!["[1,1,0]"; axes].join(","));
        let conv = format!("y = conv x x [{}] slides=[{slides}]", ones(axes));
        texts.push(format!("x = input f32[{all}]\n {conv}\n return y"));
    }
    let passes = |text: &str| -> Result<()> {
        let graph: Graph = text.parse()?;
        let first: Vec<_> = (0..graph.inputs().len()).map(|i| i == 0).collect();
        let reverse = vjp(&graph, &first, &[true]);
        let derived = [jvp(&graph, &first), reverse, batch(&graph, &1.into(), &first)];
        derived.iter().flatten().chain([&graph]).for_each(|graph| drop(lower(graph)));
        Ok(())
    };
    texts.retain(|text| catch_unwind(|| passes(text)).is_err());
    assert!(texts.is_empty(), "{texts:#?}");
}
