//! What is not built.

use super::{gradients, lowered, parse};
use crate::{Graph, Op, lower_sparse};

/// The ops whose results have at least this many elements, whatever the inputs store.
fn large(graph: &Graph, elements: usize) -> Vec<&'static str> {
    let graph = lowered(graph).graph;
    let is_large = |value| graph.ty(value).shape.elements().fixed() >= Some(elements);
    graph.nodes().iter().filter(|node| is_large(node.result())).map(|node| node.op.name()).collect()
}

fn count(graph: &Graph, op: &str) -> usize {
    lowered(graph).graph.nodes().iter().filter(|node| node.op.name() == op).count()
}

#[test]
fn only_sparse_graphs_are_lowered() {
    let named =
        parse("x = input f32[n]; y = call x {; p = input f32[n]; q = neg p; return q; }; return y");
    assert!(lower_sparse(&named).unwrap().is_none());
    let inside = "x = input f32[2,2]; y = call x {; p = input f32[2,2]
                  s = to_storage p storage=csr; q = reduce_sum s axes=[0]; return q; }; return y";
    assert_eq!(count(&parse(inside), "nonzero"), 1);
}

#[test]
fn derivatives_build_no_dense_matrix() {
    let mut graph = parse(
        "a = input csr f32[1000,1000]; x = input f32[1000,2]; i = input i64[5]; o = const 3:i64
         s = sin a; p = matmul s x; t = permute a [1,0]; q = matmul t p; r = reduce_sum q axes=[0]
         h = slice a o axis=0 len=900 step=1; u = matmul h x; g = gather s i batch=0; v = matmul g x
         return r u v",
    );
    for _ in 0..3 {
        // A dense cotangent is an input, which is read through a reshape.
        assert!(large(&graph, 900 * 1000).iter().all(|&op| op == "reshape"));
        graph = gradients(&graph);
    }
}

#[test]
fn a_step_on_a_table_touches_only_its_rows() {
    let step = parse(
        "w = input f32[1000,4]; i = input i64[8]; e = extract w i storage=row_sparse
         g = assemble e i [1000,4] storage=row_sparse; r = const 0.1:f32
         rate = broadcast r [1000,4] axes=[0,1]; d = mul rate g; n = sub w d; return n",
    );
    assert_eq!(large(&step, 1000), ["scatter_set"]);
    assert_eq!(["require", "distinct", "search_left"].map(|op| count(&step, op)), [1; 3]);
    let scatter = parse(
        "i = input i64[8]; u = input f32[8,4]; o = const 0:f32; z = broadcast o [1000,4] axes=[0,1]
         s = scatter_add z i u batch=0; d = add s s; r = to_storage d storage=row_sparse; return r",
    );
    assert_eq!(large(&scatter, 1000), [""; 0]);
}

#[test]
fn one_pattern_needs_no_merge() {
    let graph = parse("a = input csr f32[9,9]; s = sin a; p = mul a a; t = add s p; return t");
    for graph in [gradients(&graph), graph] {
        assert_eq!(["distinct", "nonzero", "search_left"].map(|op| count(&graph, op)), [0; 3]);
    }
}

#[test]
fn a_product_is_one_op() {
    let text = "a = input csr f32[9,9]; x = input f32[9,2]; p = matmul a x; return p";
    assert_eq!(lowered(&parse(text)).graph.nodes().len(), 1);
    let text = "a = input csc f32[9,9]; x = input f32[9,2]; p = matmul a x
                d = to_storage p storage=dense; return d";
    assert_eq!(lowered(&parse(text)).graph.nodes().len(), 1);
    assert_eq!(count(&parse(&format!("{text} p")), "transposed_product"), 1);
}

#[test]
fn a_value_that_is_built_anyway_is_read() {
    let text = "a = input csr f32[9,9]; x = input f32[9,9]; p = matmul x x; m = mask p a; return m";
    assert_eq!(count(&parse(text), "matmul"), 0);
    assert_eq!(count(&parse(&format!("{text} p")), "sampled_product"), 0);
}

#[test]
fn long_chains_and_stencils_stay_linear() {
    let mut text = String::from("a = input csr f32[9,9]; x0 = input f32[9,9]; o = const 1:i64;");
    for i in 0..60 {
        text += &format!(
            "s{i} = slice x{i} o axis=0 len=8 step=1; p{i} = pad s{i} o axis=0 len=9 step=1
             t{i} = permute x{i} [1,0]; x{} = add p{i} t{i};",
            i + 1
        );
    }
    let stencil = parse(&format!("{text} m = mask x60 a; return m"));
    assert!(lowered(&stencil).graph.nodes().len() < 300 * stencil.nodes().len());

    let steps: String = (0..20_000).map(|i| format!("x{} = neg x{i};", i + 1)).collect();
    let chain = parse(&format!("x0 = input csr f32[2,2]; {steps} return x20000"));
    assert!(lowered(&chain).graph.nodes().iter().all(|node| matches!(node.op, Op::Unary(_))));
}

#[test]
fn fallbacks_are_listed_in_order() {
    let graph = parse(
        "a = input csr f32[3,3]; r = input row_sparse f32[3,3]; e = exp a; p = matmul a a
         m = reduce_max r axes=[0]; c = cos a; s = mask c a; return m p e s",
    );
    let listed: Vec<_> =
        lowered(&graph).fallbacks.iter().map(|f| format!("{} {}", f.op, f.ty.storage)).collect();
    assert_eq!(listed, ["exp csr", "matmul csr", "reduce_max row_sparse"]);
}
