use std::collections::BTreeSet;

use super::*;
use crate::{Axes, Binary, Compare, DType, Reduction, Scalar, Unary, Value, verify};

#[test]
fn graphs_are_valid_and_cover_every_primitive_and_dtype() {
    let (mut ops, mut dtypes, mut lengths) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for seed in 0..300 {
        let (graph, inputs) = graph(seed);
        verify(&graph).unwrap();
        let expected = Expected::of(&graph, &inputs).unwrap();
        assert!(!expected.0.is_empty() && expected.0.iter().all(Estimate::is_sharp), "seed {seed}");
        assert_eq!(expected.check(&interpret(&graph, &inputs).unwrap()), Ok(()), "seed {seed}");
        for node in graph.live_nodes() {
            ops.insert(node.op.name());
            dtypes.extend(node.results().map(|value| graph.ty(value).dtype));
        }
        lengths.extend(inputs.iter().flat_map(|input| input.sizes().to_vec()));
    }
    let families = Unary::ALL.len() + Binary::ALL.len() + Compare::ALL.len() + Reduction::ALL.len();
    assert_eq!(ops.len(), families + 24, "{ops:?}");
    assert_eq!(dtypes.len(), DType::ALL.len());
    assert!(lengths.contains(&0) && lengths.last() >= Some(&300));
}

#[test]
fn a_seed_gives_one_graph() {
    assert_eq!(graph(5), graph(5));
    assert_ne!(graph(5), graph(6));
}

/// Builds a node as another back end might: sums run backwards in their own dtype, and elementary
/// functions are two epsilons off.
fn rounded_otherwise(b: &mut Builder, op: &Op, x: &[Value]) -> Value {
    let y = b.apply(op.clone(), x);
    let ty = b.ty(y).clone();
    match op {
        Op::Unary(op) if !op.is_exact() => {
            let epsilon = if ty.dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
            let factor = b.full(Scalar::of(ty.dtype, 1.0 + 2.0 * epsilon), &ty.shape);
            b.binary(Binary::Mul, y, factor)
        }
        Op::Reduce(Reduction::Sum, axes) if b.ty(x[0]).shape.elements().fixed() != Some(0) => {
            axes.iter().rev().fold(x[0], |x, axis| {
                let ones = b.full(Scalar::of(ty.dtype, 1.0), &b.ty(x).shape.clone());
                let running = b.apply(Op::Recurrence { axis, reverse: true }, &[ones, x]);
                let start = b.apply(Op::Const(0i64.into()), &[]);
                let total = b.apply(Op::Slice { axis, len: 1.into(), step: 1 }, &[running, start]);
                b.apply(Op::Reshape(b.ty(x).shape.without(Axes::one(axis))), &[total])
            })
        }
        _ => y,
    }
}

#[test]
fn other_roundings_pass() {
    for seed in 300..600 {
        let (graph, inputs) = graph(seed);
        let other = graph.rewrite(|b, node, x| rounded_otherwise(b, &node.op, x));
        let verdict =
            Expected::of(&graph, &inputs).unwrap().check(&interpret(&other, &inputs).unwrap());
        assert_eq!(verdict, Ok(()), "seed {seed}");
    }
}

#[test]
fn a_slight_fault_is_caught() {
    let (mut changed, mut caught) = (0, 0);
    for seed in 600..800 {
        let (graph, inputs) = graph(seed);
        let faulty = graph.rewrite(|b, node, x| {
            let y = b.apply(node.op.clone(), x);
            let ty = b.ty(y).clone();
            let factor = b.full(Scalar::of(ty.dtype, 1.0001), &ty.shape);
            if node.op == Op::Binary(Binary::Mul) { b.binary(Binary::Mul, y, factor) } else { y }
        });
        let actual = interpret(&faulty, &inputs).unwrap();
        changed += usize::from(actual != interpret(&graph, &inputs).unwrap());
        caught += usize::from(Expected::of(&graph, &inputs).unwrap().check(&actual).is_err());
    }
    assert!(changed > 30 && caught * 10 >= changed * 9, "caught {caught} of {changed}");
}

#[test]
fn exact_results_must_have_the_sign_of_zero() {
    let mut b = Builder::default();
    let input = Tensor::new(&[2], &[f32::NAN, 0.0]);
    let x = b.input(input.ty());
    let y = b.apply(Op::Unary(Unary::Neg), &[x]);
    let inputs = [input];
    let verdict = Expected::of(&b.finish([y]), &inputs).unwrap().check(&inputs);
    assert_eq!(verdict.unwrap_err(), "output 0: element 1 of f32[2] is 0.0, not -0.0 ± 0.0e0");
}

#[test]
fn a_flushed_ratio_excuses_only_the_quotients_that_take_it() {
    let numbers = |parts: [(f32, f32); 2]| {
        [Tensor::new(&[2], &parts.map(|(re, im)| crate::Complex32::new(re, im)))]
    };
    let z = numbers([(1.65, f32::MIN), (1.0, -2.0)]);
    let mut builder = Builder::default();
    let x = builder.input(z[0].ty());
    let quotient = builder.binary(Binary::Div, x, x);
    let graph = builder.finish([quotient]);

    let flushed = numbers([(1.0, 0.0), (1.0, -0.0)]);
    assert!(Expected::of(&graph, &z).unwrap().check(&flushed).is_err());
    let expected = Expected::flushing(&graph, &z).unwrap();
    assert_eq!(expected.check(&flushed), Ok(()));
    assert!(expected.check(&numbers([(1.0001, 0.0), (1.0, -0.0)])).is_err());
    assert!(expected.check(&numbers([(1.0, 0.0), (1.0, 0.0)])).is_err());
}
