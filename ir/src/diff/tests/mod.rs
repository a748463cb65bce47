//! Derivatives are checked against central differences in the interpreter.

mod kinks;
mod lean;
mod linalg;
mod loops;
mod rules;
mod structure;

use fastrand::Rng;

use crate::{DType, Graph, Scalar, Tensor, interpret, jvp, split, verify, vjp};

const STEP: f64 = 1e-6;

/// Parses a graph whose lines may end in semicolons.
fn parse(text: &str) -> Graph {
    text.replace(';', "\n").parse().unwrap_or_else(|error| panic!("{error} in {text}"))
}

fn run(graph: &Graph, inputs: &[Tensor]) -> Vec<Tensor> {
    verify(graph).unwrap();
    interpret(graph, inputs).unwrap_or_else(|error| panic!("{error} in\n{graph}"))
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.iter().map(Scalar::to).collect()
}

fn all(count: usize) -> Vec<bool> {
    vec![true; count]
}

/// A random direction for each tensor whose flag is set.
fn directions(rng: &mut Rng, tensors: &[Tensor], flags: &[bool]) -> Vec<Tensor> {
    let chosen = tensors.iter().zip(flags).filter(|(_, flag)| **flag);
    let like = |(x, _): (&Tensor, _)| {
        Tensor::collect(x.dtype(), x.sizes(), x.iter().map(|_| (rng.f64() * 2.0 - 1.0).into()))
    };
    chosen.map(like).collect()
}

/// The inner product of the `f64` tensors, and the sum of its terms' magnitudes.
fn dot<'a>(a: &[Tensor], b: impl IntoIterator<Item = &'a Tensor>) -> (f64, f64) {
    let floats = a.iter().zip(b).filter(|(a, _)| a.dtype() == DType::F64);
    let terms =
        floats.flat_map(|(a, b)| numbers(a).into_iter().zip(numbers(b)).map(|(a, b)| a * b));
    terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()))
}

/// The outputs after the `f64` inputs in `wrt` have moved by `step` along their tangents.
fn moved(
    graph: &Graph,
    inputs: &[Tensor],
    wrt: &[bool],
    tangents: &[Tensor],
    step: f64,
) -> Vec<Tensor> {
    let mut inputs = inputs.to_vec();
    let varied = inputs.iter_mut().zip(wrt).filter(|(_, flag)| **flag).map(|(x, _)| x);
    for (x, dx) in varied.zip(tangents).filter(|(x, _)| x.dtype() == DType::F64) {
        let sums: Vec<_> =
            numbers(x).iter().zip(numbers(dx)).map(|(x, dx)| x + step * dx).collect();
        *x = Tensor::new(x.sizes(), &sums);
    }
    run(graph, &inputs)
}

/// Checks every mix of the two modes up to `order`: forward mode against central differences,
/// reverse mode against forward mode, and its split against the whole.
fn check(graph: &Graph, inputs: &[Tensor], wrt: &[bool], order: usize, rng: &mut Rng) {
    let outputs = run(graph, inputs);
    let (count, seeded) = (outputs.len(), all(outputs.len()));
    let (tangents, cotangents) = (directions(rng, inputs, wrt), directions(rng, &outputs, &seeded));

    let (forward, forward_inputs) = (jvp(graph, wrt).unwrap(), [inputs, &tangents].concat());
    let pushed = run(&forward, &forward_inputs);
    assert_eq!(pushed[..count], outputs, "{forward}");
    let [above, below] = [STEP, -STEP].map(|step| moved(graph, inputs, wrt, &tangents, step));
    for (i, tangent) in pushed[count..].iter().enumerate() {
        assert_eq!(tangent.ty(), outputs[i].ty());
        let (found, above, below) = (numbers(tangent), numbers(&above[i]), numbers(&below[i]));
        let scale = found.iter().chain(&above).fold(1.0, |scale, x| x.abs().max(scale));
        for ((found, above), below) in found.iter().zip(above).zip(below) {
            let expected = (above - below) / (2.0 * STEP);
            assert!(
                (found - expected).abs() <= 1e-6 * scale,
                "output {i} has the tangent {found}, not {expected}:\n{forward}"
            );
        }
    }

    let (reverse, reverse_inputs) =
        (vjp(graph, wrt, &seeded).unwrap(), [inputs, &cotangents].concat());
    let pulled = run(&reverse, &reverse_inputs);
    assert_eq!(pulled[..count], outputs, "{reverse}");
    assert!(pulled[count..].iter().map(Tensor::ty).eq(tangents.iter().map(Tensor::ty)));
    let ((left, size), (right, _)) =
        (dot(&pushed[count..], &cotangents), dot(&pulled[count..], &tangents));
    assert!((left - right).abs() <= 1e-11 * size.max(1.0), "{left} is not {right}:\n{reverse}");

    let (first, second) = split(&reverse, inputs.len(), count);
    let early = run(&first, inputs);
    let late = run(&second, &[inputs, &early[count..], &cotangents].concat());
    assert_eq!([&early[..count], &late].concat(), pulled, "{first}\n{second}");

    if order > 1 {
        for (graph, inputs) in [(forward, forward_inputs), (reverse, reverse_inputs)] {
            check(&graph, &inputs, &all(inputs.len()), order - 1, rng);
        }
    }
}
