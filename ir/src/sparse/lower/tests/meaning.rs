//! Every rule gives what the dense computation does.

use super::{assert_means_the_same, gradients, lowered, parse};
use crate::{DType, Graph, lower_sparse, random};

const SPARSE: [&str; 3] = ["csr", "csc", "row_sparse"];
const ANY: [&str; 4] = ["csr", "csc", "row_sparse", "dense"];

/// The graphs whose inputs `a` and `b` have these types in each pair of storages.
fn graphs(left: (&[&str], &str), right: (&[&str], &str), body: &str) -> Vec<Graph> {
    let pairs = left.0.iter().flat_map(|a| right.0.iter().map(move |b| (a, b)));
    let graph = |(a, b)| {
        let text = format!("a = input {a} {}; b = input {b} {}; {body}", left.1, right.1);
        parse(&text.replace("input dense", "input"))
    };
    pairs.map(graph).filter(|graph| lower_sparse(graph).unwrap().is_some()).collect()
}

/// Checks the graphs and their derivatives up to an order, below which there is no fallback.
fn check(graphs: Vec<Graph>, orders: usize, without_fallbacks: usize) {
    for mut graph in graphs {
        for order in 0..=orders {
            let fallbacks = lowered(&graph).fallbacks;
            assert!(order >= without_fallbacks || fallbacks.is_empty(), "{graph}{fallbacks:?}");
            assert_means_the_same(&graph);
            graph = gradients(&graph);
        }
    }
}

#[test]
fn elementwise_ops_on_each_pair_of_storages() {
    let arithmetic = "s = add a b; d = sub a b; p = mul a b; q = mul s p; return s d p q";
    for ty in ["f64[4,3]", "complex128[3,3]"] {
        check(graphs((&ANY, ty), (&ANY, ty), arithmetic), 1, 1);
    }
    for ty in ["f64[0,3]", "f64[3,0]", "f16[4,3]", "i32[4,3]"] {
        check(graphs((&ANY, ty), (&ANY, ty), arithmetic), 0, 1);
    }
    let masks = "l = lt a b; n = ne a b; c = and l n; o = or l n; m = max a b; s = select l a b
                 return c o m s";
    check(graphs((&SPARSE, "f64[4,3]"), (&SPARSE, "f64[4,3]"), masks), 0, 1);
    let smooth = "s = sin a; t = tanh s; q = div t b; r = mul q a; u = add r s; return u";
    check(graphs((&["csr", "csc"], "f64[4,3]"), (&["dense"], "f64[4,3]"), smooth), 2, 3);
}

#[test]
fn products_of_each_pair_of_storages() {
    let body = "p = matmul a b; q = mul p p; d = to_storage p storage=dense; return q d";
    for (a, b) in [("f64[4,3]", "f64[3,2]"), ("complex128[2,3]", "complex128[3,1]")] {
        check(graphs((&["csr", "csc"], a), (&["dense"], b), body), 2, 3);
        check(graphs((&["dense"], a), (&["csr", "csc"], b), body), 2, 3);
        check(graphs((&["csr", "csc", "dense"], a), (&["row_sparse"], b), body), 2, 3);
        check(graphs((&["row_sparse"], a), (&["dense"], b), body), 2, 3);
        check(graphs((&SPARSE, a), (&SPARSE, b), body), 1, 0);
    }
    for (a, b) in [("[0,3]", "[3,2]"), ("[2,0]", "[0,2]"), ("[2,3]", "[3,0]")] {
        check(graphs((&ANY, &format!("f64{a}")), (&ANY, &format!("f64{b}")), body), 1, 0);
    }
    let only_dense = "p = matmul a b; d = to_storage p storage=dense; return d";
    check(
        graphs((&["csc"], "bf16[4,3]"), (&["dense", "row_sparse"], "bf16[3,2]"), only_dense),
        0,
        1,
    );
}

#[test]
fn conversions_and_sums() {
    let convert = ANY.map(|to| format!("{to} = to_storage a storage={to};")).concat();
    let convert = format!("{convert} return csr csc row_sparse dense");
    let sums = "r = reduce_sum a axes=[1]; c = reduce_sum a axes=[0]; t = reduce_sum a axes=[0,1]
                n = reduce_sum a axes=[]; return r c t n";
    let unused = (&["dense"][..], "f64[]");
    for ty in ["f64[4,3]", "complex128[2,3]", "f64[1,3]", "f64[0,2]", "f64[2,0]", "i8[3,3]"] {
        check(graphs((&ANY, ty), unused, &convert), 1, 2);
        check(graphs((&SPARSE, ty), unused, sums), 1, 2);
    }
    check(graphs((&ANY, "bool[4,3]"), unused, &convert), 0, 1);
    let higher = "p = permute a [0,2,1]; r = reshape p [4,6]; s = reduce_sum p axes=[0,2]
                  t = reduce_sum p axes=[1]; return r s t";
    check(graphs((&["row_sparse"], "f64[4,2,3]"), unused, higher), 1, 2);
}

#[test]
fn slices_and_pads() {
    for (axis, start, len, step) in
        [(0, 1, 3, 1), (0, 4, 3, -2), (1, 0, 2, 3), (1, 3, 4, -1), (0, 9, 0, 1), (1, 9, 0, 2)]
    {
        let body = format!(
            "i = const {start}:i64; s = slice a i axis={axis} len={len} step={step}; q = mul s s
             p = pad q i axis={axis} len=6 step={step}; t = permute p [1,0]; return s p t"
        );
        check(graphs((&["csr", "csc"], "f64[5,4]"), (&["dense"], "i64[]"), &body), 2, 3);
        check(graphs((&["row_sparse"], "f64[5,4]"), (&["dense"], "i64[]"), &body), 1, 0);
    }
    let moving = "i = abs b; s = slice a i axis=0 len=2 step=1; p = pad s i axis=1 len=7 step=1
                  return s p";
    check(graphs((&SPARSE, "f64[5,4]"), (&["dense"], "i64[]"), moving), 1, 2);
}

#[test]
fn gathers_and_joins() {
    let gather = "g = gather a b batch=0; s = mul g g; return s";
    for indices in ["i64[6]", "i64[0]"] {
        check(graphs((&["csr"], "f64[4,3]"), (&["dense"], indices), gather), 2, 3);
    }
    check(graphs((&SPARSE, "f64[4,3]"), (&["dense"], "i64[2,3]"), gather), 1, 0);
    let join = "c = concat a b a axis=0; s = mul c c; return s";
    for storage in ["csr", "row_sparse"] {
        check(graphs((&[storage], "f64[2,3]"), (&[storage], "f64[3,3]"), join), 2, 3);
    }
    check(graphs((&ANY, "f64[2,3]"), (&ANY, "f64[0,3]"), join), 1, 0);
    let many = format!("c = concat {} axis=0; return c", "a b ".repeat(70));
    check(graphs((&["csr"], "f64[1,2]"), (&["csr"], "f64[2,2]"), &many), 0, 1);
}

#[test]
fn assemblies_and_extractions() {
    for storage in SPARSE {
        let lists = if storage == "row_sparse" { "b" } else { "b c" };
        let body = format!(
            "c = input i64[7]; e = extract a {lists} storage={storage}; s = mul e e
             m = assemble s {lists} [4,3] storage={storage}; return e m"
        );
        check(graphs((&ANY, "f64[4,3]"), (&["dense"], "i64[7]"), &body), 2, 1);
    }
}

#[test]
fn dense_values_are_sampled_through_each_op() {
    let bodies = [
        "r = reduce_sum b axes=[1]; x = broadcast r [4,3] axes=[1]",
        "r = reduce_max b axes=[0]; x = broadcast r [4,3] axes=[0]",
        "t = permute b [1,0]; u = reshape t [2,2,3]; v = neg u; x = reshape v [4,3]",
        "t = broadcast b [4,2,3] axes=[1]; u = permute t [0,2,1]; x = reduce_sum u axes=[2]",
        "t = permute b [1,0]; p = matmul t b; x = matmul b p",
        "o = const 1:i64; s = slice b o axis=1 len=2 step=-1; x = pad s o axis=1 len=3 step=1",
        "o = const 1:i64; s = slice b o axis=0 len=2 step=2; x = concat s s axis=0",
        "o = const 2:i64; c = concat b b axis=1; x = slice c o axis=1 len=3 step=1",
        "i = input i64[4]; x = gather b i batch=0",
        "i = input i64[4]; s = neg b; x = scatter_add s i b batch=0",
        "i = input i64[4]; s = neg b; x = scatter_set s i b batch=0",
    ];
    for body in bodies {
        let body = format!(
            "{body}; m = mask x a; j = input i64[3]; e = extract x j storage=row_sparse; return m e"
        );
        check(graphs((&SPARSE, "f64[4,3]"), (&ANY, "f64[4,3]"), &body), 0, 0);
        let body = body.replace("return m e", "return m");
        check(graphs((&SPARSE, "f64[4,3]"), (&["dense"], "f64[4,3]"), &body), 1, 1);
    }
}

#[test]
fn scatters_into_zeros_become_row_sparse() {
    let body = "i = input i64[2,2]; u = input f64[2,2,3]; o = const 0:f64
                z = broadcast o [9,3] axes=[0,1]; s = scatter_add z i u batch=0
                t = scatter_set b i u batch=0; d = sub s t; e = add d a
                r = to_storage e storage=row_sparse; n = to_storage z storage=row_sparse
                return r n";
    check(graphs((&ANY, "f64[9,3]"), (&ANY, "f64[9,3]"), body), 0, 0);
}

#[test]
fn random_compositions() {
    for seed in random::seeds(100) {
        check(vec![random::sparse_graph(seed, DType::F64, 3, 1e9)], 1, 0);
    }
}
