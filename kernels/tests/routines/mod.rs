//! Routines against the interpreter, bit for bit, at sizes that reach each of a GPU's schedules.

mod entries;

use fastrand::Rng;
use jounce_ir::{Complex64, DType, Graph, Kind, Scalar, Tensor, interpret};

use super::{buffers, tensors, ways};

/// Runs `body` on inputs with these names. Returns the graph, its inputs and its outputs.
fn run(inputs: &[(&str, &Tensor)], body: &str) -> (Graph, Vec<Tensor>, Vec<Tensor>) {
    let declare = |(name, x): &(&str, &Tensor)| format!("{name} = input {}\n", x.ty());
    let graph: Graph = (inputs.iter().map(declare).collect::<String>() + body).parse().unwrap();
    let inputs: Vec<_> = inputs.iter().map(|&(_, x)| x.clone()).collect();
    let program = ways()[0].compile(&graph).unwrap_or_else(|error| panic!("{error}\n{graph}"));
    let outputs = program.run(&buffers(&inputs).iter().collect::<Vec<_>>()).unwrap();
    let outputs = tensors(&graph, &outputs);
    (graph, inputs, outputs)
}

fn check(inputs: &[(&str, &Tensor)], body: &str) {
    let (graph, inputs, outputs) = run(inputs, body);
    let is_nan = |x: Scalar| x.dtype().kind() == Kind::Float && x.to::<f64>().is_nan();
    let differ = |(x, y): &(Scalar, Scalar)| x.bytes() != y.bytes() && !(is_nan(*x) && is_nan(*y));
    for (k, (actual, expected)) in
        outputs.iter().zip(interpret(&graph, &inputs).unwrap()).enumerate()
    {
        let pairs = actual.iter().zip(expected.iter());
        if let Some((i, (x, y))) = pairs.enumerate().find(|(_, pair)| differ(pair)) {
            panic!("element {i} of output {k} is {x}, not {y}\n{graph}");
        }
    }
}

fn tensor(dtype: DType, sizes: &[usize], element: impl FnMut(usize) -> Scalar) -> Tensor {
    Tensor::collect(dtype, sizes, (0..sizes.iter().product()).map(element))
}

/// Numbers whose parts are drawn by `part`.
fn numbers(dtype: DType, sizes: &[usize], mut part: impl FnMut() -> f64) -> Tensor {
    tensor(dtype, sizes, |_| match dtype.kind() {
        Kind::Bool => Scalar::new(part() > 0.0),
        Kind::Int => Scalar::new(part() as i64),
        Kind::Float => Scalar::new(part()),
        Kind::Complex => Scalar::new(Complex64::new(part(), part())),
    })
}

fn ordinary(rng: &mut Rng, dtype: DType, sizes: &[usize]) -> Tensor {
    numbers(dtype, sizes, || rng.f64() * 200.0 - 100.0)
}

/// Ties, both zeros, both NaNs and the ends of the range.
fn awkward(rng: &mut Rng, dtype: DType, sizes: &[usize]) -> Tensor {
    const SPECIAL: [f64; 6] = [0.0, 1.0, 127.0, 2e9, f64::INFINITY, f64::NAN];
    numbers(dtype, sizes, || {
        let size = if rng.bool() { SPECIAL[rng.usize(..SPECIAL.len())] } else { rng.f64() * 4e4 };
        if rng.bool() { size } else { -size }
    })
}

fn indices(rng: &mut Rng, size: usize, sizes: &[usize]) -> Tensor {
    tensor(DType::I64, sizes, |_| Scalar::new(rng.i64(-(size as i64)..size as i64)))
}

/// A dtype of each size.
const SIZED: [DType; 5] = [DType::U8, DType::BF16, DType::F32, DType::I64, DType::Complex128];

#[test]
fn gathers_read_any_layout() {
    let rng = &mut Rng::with_seed(1);
    for dtype in SIZED {
        for row in [1, 6, 16] {
            let (x, i) = (ordinary(rng, dtype, &[3, 7, row]), indices(rng, 3, &[3, 5, 9]));
            let body = "t = permute x [1,2,0]
                        u = permute x [0,2,1]
                        j = permute i [0,2,1]
                        one = const 1:i64
                        s = slice x one axis=1 len=3 step=2
                        a = gather x i batch=1
                        b = gather t j batch=0
                        c = gather u i batch=0
                        d = gather s j batch=1
                        return a b c d";
            check(&[("x", &x), ("i", &i)], body);
        }
    }
}

#[test]
fn slices_and_pads_start_anywhere() {
    let rng = &mut Rng::with_seed(2);
    for dtype in SIZED {
        let x = ordinary(rng, dtype, &[9, 11, 4]);
        let body = "a = slice x start axis=1 len=3 step=2
                    b = slice x start axis=0 len=2 step=-3
                    c = pad x start axis=1 len=40 step=3
                    d = pad x start axis=2 len=6 step=-1
                    e = slice x start axis=1 len=1 step=9000000000
                    return a b c d e";
        for start in [3, 5] {
            check(&[("x", &x), ("start", &Tensor::new(&[], &[start as i64]))], body);
        }
    }
}

#[test]
fn empty_operands_are_not_read() {
    let x = ordinary(&mut Rng::with_seed(3), DType::F32, &[5]);
    let (none, i) = (Tensor::new::<f32>(&[0], &[]), Tensor::new::<i64>(&[0], &[]));
    check(
        &[("x", &x), ("none", &none), ("i", &i), ("start", &Tensor::new(&[], &[-7i64]))],
        "a = scatter_add x i none batch=0
         b = pad none start axis=0 len=4 step=2
         c = search_left none x
         return a b c",
    );
}

/// The updates are not whole, so a sum in another order would differ.
#[test]
fn scatters_apply_updates_in_order() {
    let rng = &mut Rng::with_seed(4);
    let narrow = [DType::I8, DType::F16, DType::U64, DType::F64, DType::Complex64];
    let cases = narrow.into_iter().flat_map(|dtype| [(dtype, 9, 20), (dtype, 9, 40)]);
    for (dtype, size, count) in cases.chain([(DType::F32, 1, 33), (DType::F32, 700, 2100)]) {
        let (x, i) = (ordinary(rng, dtype, &[2, size, 3]), indices(rng, size, &[2, count]));
        check(
            &[("x", &x), ("i", &i), ("u", &ordinary(rng, dtype, &[3, count, 2]))],
            "t = permute u [2,1,0]
             a = scatter_add x i t batch=1
             b = scatter_set x i t batch=1
             return a b",
        );
    }
}

fn check_order(rng: &mut Rng, dtype: DType, [rows, len]: [usize; 2]) {
    check(
        &[("x", &awkward(rng, dtype, &[len, rows])), ("v", &awkward(rng, dtype, &[rows, 40]))],
        &format!(
            "t = permute x [1,0]
             s = sort t
             down = argsort t len={} reverse=true
             left = search_left s v
             right = search_right s v
             return s down left right",
            len.div_ceil(9)
        ),
    );
}

#[test]
fn every_dtype_sorts() {
    let rng = &mut Rng::with_seed(5);
    DType::ALL.iter().for_each(|&dtype| check_order(rng, dtype, [3, 100]));
}

#[test]
fn rows_of_any_length_sort() {
    let rng = &mut Rng::with_seed(6);
    for sizes in [[5, 1], [300, 3], [3, 512], [2, 2049], [1, 9000]] {
        check_order(rng, DType::F32, sizes);
    }
    check_order(rng, DType::Complex128, [1, 2500]);
    let x = awkward(rng, DType::I16, &[1, 6500]);
    check(&[("x", &x)], "up = argsort x len=6500 reverse=false\nreturn up");
}

/// Factors that are units and whole terms keep every order of evaluation exact.
#[test]
fn recurrences_cross_runs_and_blocks() {
    let rng = &mut Rng::with_seed(7);
    let shapes = [[70, 32, 1], [5, 33, 1], [2, 2049, 1], [2, 700, 3], [1, 2200, 17], [1, 70, 33]];
    let others = [DType::I8, DType::U64, DType::F64, DType::Complex64, DType::Complex128];
    let cases = shapes.map(|sizes| (DType::F32, sizes)).into_iter();
    for (dtype, sizes) in cases.chain(others.map(|dtype| (dtype, [1, 1100, 2]))) {
        let turn = if dtype.is_complex() { Complex64::I } else { Complex64::ONE };
        let a = tensor(dtype, &sizes, |_| match rng.u8(..3) {
            0 => Scalar::new(turn),
            1 => Scalar::new(-1),
            _ => Scalar::new(1),
        });
        check(
            &[("a", &a), ("b", &numbers(dtype, &sizes, || rng.i8(-3..4).into()))],
            &format!(
                "one = const 1:i32
                 unit = cast one dtype={dtype}
                 ones = broadcast unit {sizes:?} axes=[0,1,2]
                 y = recurrence a b axis=1 reverse=true
                 sums = recurrence ones b axis=1 reverse=false
                 return y sums"
            ),
        );
    }
}

#[test]
fn running_products_overflow_only_where_their_values_do() {
    const LEN: usize = 2100;
    let (inf, big) = (f64::INFINITY, 100f64.exp2());
    // The first value, the usual factor, and the exceptions.
    let rows = [
        (0.0, -big, &[(0, f64::NAN)][..]),
        (1.0, 1.0, &[(0, inf), (20, 0.0), (21, big), (2060, big), (2061, big)]),
        (1.0 / big, 1.0, &[(40, big), (41, big), (2050, 1.0 / big), (2051, 1.0 / big)]),
        (3.0, -1.0, &[(13, inf), (2055, inf)]),
        (3.0, 1.0, &[(70, inf), (2070, 0.0)]),
        (0.0, 1.0, &[(70, inf)]),
        (1.0, 2.0, &[]),
    ];
    for dtype in [DType::F32, DType::F64] {
        let a = tensor(dtype, &[rows.len(), LEN], |i| {
            let (_, usual, exceptions) = rows[i / LEN];
            Scalar::new(exceptions.iter().find(|e| e.0 == i % LEN).map_or(usual, |e| e.1))
        });
        let term = |i: usize| if i.is_multiple_of(LEN) { rows[i / LEN].0 } else { -0.0 };
        let b = tensor(dtype, a.sizes(), |i| Scalar::new(term(i)));
        check(&[("a", &a), ("b", &b)], "y = recurrence a b axis=1 reverse=false\nreturn y");
    }
}

/// Summed in order in `f32`, the last is off by 1 part in 7,000.
#[test]
fn long_running_sums_stay_accurate() {
    let (_, _, outputs) = run(
        &[("a", &Tensor::new(&[], &[1f32])), ("b", &Tensor::new(&[], &[0.1f32]))],
        "ones = broadcast a [100000] axes=[0]
         terms = broadcast b [100000] axes=[0]
         y = recurrence ones terms axis=0 reverse=false
         return y",
    );
    for (i, sum) in outputs[0].iter().enumerate() {
        assert!((sum.to::<f64>() / (0.1 * (i + 1) as f64) - 1.0).abs() < 1e-6, "{i} gave {sum}");
    }
}
