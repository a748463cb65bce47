//! Random graphs on sparse matrices. Their elements are whole numbers, so that sums are exact in any
//! order.

use fastrand::Rng;
use jounce_ir::{DType, Graph, Kind, Scalar, Storage, Tensor, Type, interpret, random};

use super::stages::{contents, parse, values};
use super::{for_seeds, gradient};

/// The greatest sum that is sure to be exact.
fn exact_up_to(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => 256.0,
        DType::F16 => 2048.0,
        // Integers wrap, and 64-bit floats leave room for a gradient.
        _ => f64::from(1 << 24),
    }
}

/// The parts of an input. A list holds indices.
fn input(ty: &Type, rng: &mut Rng) -> Vec<Tensor> {
    let sizes = ty.shape.fixed().unwrap();
    let (len, density) = (sizes[0] as i64, rng.choice([0.0, 0.05, 0.3, 0.3, 1.0]).unwrap());
    let elements = (0..sizes.iter().product()).map(|_: usize| match ty.rank() {
        1 => Scalar::new(rng.i64(-len..len)),
        _ if ty.storage.is_sparse() && rng.f64() >= density => Scalar::new(0.0),
        _ if ty.dtype.is_complex() => {
            Scalar::from_parts([(); 2].map(|()| f64::from(rng.i8(-2..3)).into()))
        }
        _ => Scalar::new(rng.i64(-3..4)),
    });
    let dense = Tensor::collect(ty.dtype, &sizes, elements);
    let (whole, storage) = (ty.stored(Storage::Dense), ty.storage);
    let convert =
        parse(&format!("x = input {whole}; y = to_storage x storage={storage}; return y"));
    interpret(&convert, &[dense]).unwrap()
}

fn draw(seed: u64) -> (Graph, Vec<Vec<Tensor>>) {
    let mut rng = Rng::with_seed(!seed);
    let dtype = *rng.choice(&DType::ALL[1..]).unwrap();
    assert_ne!(dtype.kind(), Kind::Bool);
    let len = rng.choice([3, 3, 4, 7, 16, 17, 35]).unwrap();
    let mut graph = random::sparse_graph(seed, dtype, len, exact_up_to(dtype));
    if dtype.real() == DType::F64 {
        graph = gradient(&graph);
    }
    let inputs = graph.inputs().iter().map(|&value| input(graph.ty(value), &mut rng)).collect();
    (graph, inputs)
}

#[test]
fn random_sparse_graphs_agree_with_the_interpreter() {
    for_seeds(40, |seed, ways| {
        let (graph, inputs) = draw(seed);
        let program = ways[seed as usize % ways.len()].compile(&graph).unwrap();
        let actual = contents(&program.run(&values(&inputs).iter().collect::<Vec<_>>()).unwrap());
        let expected = interpret(&graph, &inputs.concat()).unwrap();
        assert_eq!(actual.len(), expected.len());
        // The sign of a zero depends on the order of a sum.
        let numbers = |x: &Tensor| x.iter().flat_map(Scalar::parts).map(Scalar::to).collect();
        for (bytes, expected) in actual.into_iter().zip(&expected) {
            assert_eq!(bytes.len(), expected.bytes().len(), "seed {seed}\n{graph}");
            let actual = Tensor::from_bytes(expected.dtype(), expected.sizes(), bytes);
            let [actual, expected]: [Vec<f64>; 2] = [&actual, expected].map(numbers);
            assert_eq!(actual, expected, "seed {seed}\n{graph}");
        }
    });
}
