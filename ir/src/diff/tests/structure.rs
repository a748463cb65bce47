//! Signatures, origins, named dimensions, splitting and size.

use std::panic::Location;

use super::{all, numbers, parse, run};
use crate::diff::{Algebra, Derivation};
use crate::{Binary, Builder, DType, Graph, Op, Origin, Tensor, Type, Unary, jvp, split, vjp};

fn output_types(graph: &Graph) -> Vec<String> {
    graph.outputs().iter().map(|&value| graph.ty(value).to_string()).collect()
}

#[test]
fn derivatives_have_exactly_the_types_of_their_primals() {
    let graph =
        parse("a = input f32[n]; b = input f32[m]; c = input i32[k]; y = add a b; return y c");
    assert_eq!(
        output_types(&jvp(&graph, &[false, true, true]).unwrap())[2..],
        ["f32[n]", "i32[k]"]
    );
    let reverse = vjp(&graph, &all(3), &[true, false]).unwrap();
    assert_eq!(reverse.inputs().len(), 4);
    assert_eq!(output_types(&reverse)[2..], ["f32[n]", "f32[m]", "i32[k]"]);
    assert!(reverse.constraints().contains(&graph.constraints()[0]));
}

#[test]
fn bad_requests_are_errors() {
    let graph = parse(
        "a = input f32[n]; b = input f32[3]; c = input f32[4]; s = add a b; y = add s c; return y",
    );
    let message = |result: crate::Result<Graph>| result.unwrap_err().to_string();
    assert_eq!(message(jvp(&graph, &[true])), "jvp: got 1 flags for the graph's 3 inputs");
    assert_eq!(message(vjp(&graph, &all(3), &[])), "vjp: got 0 flags for the graph's 1 outputs");
    // No `n` is both 3 and 4.
    assert_eq!(message(jvp(&graph, &[false, true, true])), "add: expected f32[3], but got f32[4]");
}

#[test]
fn nodes_keep_the_origin_of_what_they_differentiate() {
    let mut b = Builder::default();
    let mut y = b.input(Type::scalar(DType::F64));
    for (name, op) in [("first", Unary::Sin), ("second", Unary::Log)] {
        b.origin = Some(Origin::new(name, Location::caller()));
        y = b.apply(Op::Unary(op), &[y]);
    }
    let reverse = vjp(&b.finish([y]), &[true], &[true]).unwrap();
    let origins: Vec<_> =
        reverse.nodes().iter().map(|n| (n.op.name(), n.origin.unwrap().op)).collect();
    let expected = [
        ("sin", "first"),
        ("log", "second"),
        ("cos", "first"),
        ("div", "second"),
        ("mul", "first"),
    ];
    assert_eq!(origins, expected);
}

#[test]
fn split_saves_the_sources_of_views_and_nothing_unread() {
    let graph = parse(
        "x = input f32[n,3]; w = input f32[3,4]; k = const 2:i32; c = cast k dtype=f32
         two = broadcast c [n,4] axes=[0,1]; h = matmul x w; s = mul h two; t = tanh s
         m = reduce_sum t axes=[0]; b = broadcast m [n,4] axes=[0]; y = mul t b; return y",
    );
    let (first, second) = split(&vjp(&graph, &all(2), &[true]).unwrap(), 2, 1);
    let ops: Vec<_> =
        first.outputs()[1..].iter().map(|&v| first.producer(v).unwrap().op.name()).collect();
    assert_eq!(ops, ["reduce_sum", "tanh"]);
    assert_eq!(first.nodes().len(), graph.nodes().len());
    assert_eq!(second.inputs().len(), 5);
    assert!(second.nodes().iter().all(|node| node.op != Op::Unary(Unary::Tanh)));
}

#[test]
fn a_long_chain_needs_no_stack() {
    let mut b = Builder::default();
    let x = b.input(Type::scalar(DType::F64));
    let y = (0..100_000).fold(x, |y, _| b.binary(Binary::Add, y, x));
    let graph = b.finish([y]);
    let inputs = [2.0, 1.0].map(|number| Tensor::new(&[], &[number]));
    assert_eq!(numbers(&run(&jvp(&graph, &[true]).unwrap(), &inputs)[1]), [100_001.0]);
    let (_, second) = split(&vjp(&graph, &[true], &[true]).unwrap(), 1, 1);
    assert_eq!(numbers(&run(&second, &inputs)[0]), [100_001.0]);
}

#[test]
fn one_derivation_repeats_at_polynomial_cost() {
    let graph = parse("x = input f64[]; e = exp x; y = mul x e; return y");
    let mut b = Builder::default();
    let inputs = b.inputs_like(&graph);
    let (mut y, one) = (b.inline(&graph, &inputs).unwrap()[0], b.apply(Op::Const(1.0.into()), &[]));
    let mut g = Algebra::new(b);
    let mut derivation = Derivation::new(&mut g, &inputs, &[one]).unwrap();
    for _ in 0..20 {
        y = derivation.tangents(&mut g, &[y]).unwrap()[0].unwrap();
    }
    let graph = g.finish([y]);
    assert!(graph.nodes().len() <= 20 * 20);
    // The derivative of order n is (x + n) e^x.
    assert_eq!(numbers(&run(&graph, &[Tensor::new(&[], &[0.0])])[0]), [20.0]);
}
