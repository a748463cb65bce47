//! Fourier transforms, factorisations and solves against the interpreter, at sizes that reach each
//! of a GPU's schedules.

use fastrand::Rng;
use jounce_ir::{Complex64, DType, Graph, Result, Scalar, Tensor, interpret};
use jounce_kernels::{Buffer, Device, host_steps};

use super::{buffers, device, tensors, ways};

const DTYPES: [DType; 4] = [DType::F32, DType::F64, DType::Complex64, DType::Complex128];

fn parse(inputs: &[Tensor], body: &str) -> Graph {
    let declare = |(name, x): (&str, &Tensor)| format!("{name} = input {}\n", x.ty());
    let head: String = ["a", "b"].into_iter().zip(inputs).map(declare).collect();
    (head + body).parse().unwrap()
}

fn run(graph: &Graph, inputs: &[Tensor]) -> Result<Vec<Buffer>> {
    let program = ways()[0].compile(graph).unwrap_or_else(|error| panic!("{error}\n{graph}"));
    let outputs = program.run(&buffers(inputs).iter().collect::<Vec<_>>())?;
    assert!(outputs.iter().all(|output| output.device() == device()));
    Ok(outputs.into_vec())
}

/// Compares a body on the inputs `a` and `b` with the interpreter, errors included.
fn check(inputs: &[Tensor], body: &str) {
    let graph = parse(inputs, body);
    match (run(&graph, inputs), interpret(&graph, inputs)) {
        (Ok(actual), Ok(expected)) => compare(&graph, &actual, expected),
        (actual, expected) => assert_eq!(actual.err(), expected.err(), "{graph}"),
    }
}

/// NaNs are in the same places, and numbers agree to a few roundings of the greatest.
fn compare(graph: &Graph, actual: &[Buffer], expected: Vec<Tensor>) {
    for (k, (actual, expected)) in tensors(graph, actual).iter().zip(expected).enumerate() {
        let unit = if actual.dtype().real() == DType::F32 { 6e-8 } else { 1.1e-16 };
        let [actual, expected] = [actual, &expected].map(|x| Vec::from_iter(x.iter().map(wide)));
        let bound = 32.0 * unit * expected.iter().map(|y| y.norm()).fold(0.0, f64::max);
        for (i, (x, y)) in actual.into_iter().zip(expected).enumerate() {
            let agrees = if y.is_nan() { x.is_nan() } else { (x - y).norm() <= bound };
            assert!(agrees, "element {i} of output {k} is {x}, not {y}\n{graph}");
        }
    }
}

fn wide(x: Scalar) -> Complex64 {
    x.to()
}

fn random(dtype: DType, sizes: &[usize]) -> Tensor {
    let mut rng = Rng::with_seed(sizes.iter().sum::<usize>() as u64);
    let element = |_| Scalar::new(Complex64::new(rng.f64() - 0.5, rng.f64() - 0.5));
    Tensor::collect(dtype, sizes, (0..sizes.iter().product()).map(element))
}

/// A tensor with each element changed, given its position.
fn changed(x: &Tensor, change: impl Fn(usize, Complex64) -> Complex64) -> Tensor {
    let element = |(i, x)| Scalar::new(change(i, wide(x)));
    Tensor::collect(x.dtype(), x.sizes(), x.iter().enumerate().map(element))
}

/// Well-conditioned matrices, whose two triangles are unrelated and each positive definite.
fn dominant(dtype: DType, batch: &[usize], len: usize) -> Tensor {
    let on_diagonal = |i: usize| (i % (len * len)).is_multiple_of(len + 1);
    let shift = |i, x| if on_diagonal(i) { x + 1.0 + 2.0 * (len as f64).sqrt() } else { x };
    changed(&random(dtype, &[batch, &[len, len]].concat()), shift)
}

#[test]
fn fourier_transforms_take_any_length() {
    for real in [DType::F32, DType::F64] {
        for len in [1, 2, 4, 7, 11, 60, 128, 202] {
            let inputs = [random(real.complex(), &[2, len, 3]), random(real, &[3, len])];
            let body = format!(
                "f = fft a axis=1\ng = ifft a axis=1\nh = rfft b axis=1
                 t = permute a [1,2,0]
                 even = irfft t axis=0 len={}\nodd = irfft t axis=0 len={}
                 return f g h even odd",
                (2 * len - 2).max(1),
                2 * len - 1
            );
            check(&inputs, &body);
        }
    }
}

const TRIANGLES: &str = "l = cholesky a\nx = solve_lower a b\ny = solve_upper a b\nreturn l x y";
const SOLVES: &str = "f = lu a\nx = solve a f b\ny = solve_adjoint a f b\nreturn x y";

#[test]
fn triangles_are_factorised_and_solved() {
    for dtype in DTYPES {
        for (batch, len, columns) in [(3, 1, 1), (20, 5, 3), (2, 32, 1), (2, 0, 1), (0, 3, 2)] {
            let inputs = [dominant(dtype, &[batch], len), random(dtype, &[batch, len, columns])];
            check(&inputs, TRIANGLES);
        }
    }
}

#[test]
fn large_triangles_go_by_blocks() {
    for (dtype, batch, len, columns) in [(DType::F32, 1, 161, 70), (DType::Complex128, 2, 65, 1)] {
        check(&[dominant(dtype, &[batch], len), random(dtype, &[batch, len, columns])], TRIANGLES);
    }
}

#[test]
fn triangles_lie_in_any_layout() {
    let inputs = [dominant(DType::F64, &[2, 3], 34), random(DType::F64, &[2, 34])];
    let views = "t = permute a [1,0,3,2]\nc = broadcast b [3,2,34,2] axes=[0,3]";
    let ops = "l = cholesky t\nx = solve_lower t c\ny = solve_upper t c\nreturn l x y";
    check(&inputs, &format!("{views}\n{ops}"));
}

#[test]
fn solves_follow_the_pivots() {
    for (dtype, len) in [(DType::F32, 5), (DType::Complex128, 5), (DType::Complex128, 33)] {
        let a = dominant(dtype, &[2], len);
        let rolled = changed(&a, |i, _| wide(a.get((i + 2 * len) % (2 * len * len))));
        check(&[rolled, random(dtype, &[2, len, 1])], SOLVES);
    }
}

#[test]
fn the_first_failed_matrix_is_named() {
    let a = dominant(DType::F32, &[2, 3], 4);
    // The second row of two matrices is zero, and the first matrix is not a number.
    let spoil = |i: usize, x| match (i / 16, i % 16 / 4) {
        (0, _) => f64::NAN.into(),
        (4 | 5, 1) => 0.0.into(),
        _ => x,
    };
    let inputs = [changed(&a, spoil), random(DType::F32, &[2, 3, 4, 2])];
    for op in ["cholesky a", "solve_lower a b", "solve_upper a b", "solve a f b"] {
        let body = format!("f = lu a\ny = {op}\nreturn y");
        let error = run(&parse(&inputs, &body), &inputs).expect_err(op);
        assert!(error.cause.contains("batch index [1, 1]"), "{error}");
        check(&inputs, &body);
    }
    // Only the last pivot, which is in a later block, shows this one to be indefinite.
    let a = dominant(DType::F64, &[2], 34);
    let inputs = [changed(&a, |i, x| if i == 2 * 34 * 34 - 1 { 1e-3.into() } else { x })];
    let error = run(&parse(&inputs, "l = cholesky a\nreturn l"), &inputs).unwrap_err();
    assert_eq!(error.cause, "the matrix at batch index [1] is not positive definite");
}

#[test]
fn a_matrix_that_is_not_finite_spoils_only_itself() {
    for dtype in [DType::F32, DType::Complex128] {
        let spoil = |i: usize, x| match (i / 9, i % 9) {
            (0, 1) | (1, 7) | (2, 8) => f64::NAN.into(),
            (2, 0) => 0.0.into(),
            (3, 4) => f64::INFINITY.into(),
            _ => x,
        };
        let inputs = [changed(&dominant(dtype, &[5], 3), spoil), random(dtype, &[5, 3, 2])];
        check(&inputs, TRIANGLES);
        check(&inputs, SOLVES);
    }
}

#[test]
fn the_host_factorises_for_a_gpu_and_counts_it() {
    let inputs = [dominant(DType::F64, &[2], 3), random(DType::F64, &[2, 3, 1])];
    let steps = |body: &str| {
        let before = host_steps();
        check(&inputs, body);
        host_steps() - before
    };
    let each = u64::from(device() != Device::CPU);
    assert_eq!(steps(TRIANGLES), 0);
    assert_eq!(steps(SOLVES), each);
    assert_eq!(steps("q = qr a\ne = eigvalsh a\ns = svdvals a\nreturn q e s"), 3 * each);
    let body = "p = input f64[2,3,3]\ne = eigvalsh p\nr = reshape e [2,3]
                w = broadcast r [2,3,3] axes=[1]\nq = add p w\nreturn q";
    let looped =
        format!("y = scan a {{\n{body}\n}} len=4 reverse=false fixed=0 carries=1\nreturn y");
    assert_eq!(steps(&looped), 4 * each);
}

#[test]
fn one_program_serves_any_batch() {
    let head = "a = input complex64[n,3,3]\nb = input complex64[n,3,2]";
    let body = "l = cholesky a\nf = lu a\nx = solve a f b\nz = fft x axis=1\nreturn l z";
    let program = ways()[0].compile(&format!("{head}\n{body}").parse().unwrap()).unwrap();
    for n in [0, 1, 13] {
        let inputs = [dominant(DType::Complex64, &[n], 3), random(DType::Complex64, &[n, 3, 2])];
        let graph = parse(&inputs, body);
        let outputs = program.run(&buffers(&inputs).iter().collect::<Vec<_>>()).unwrap();
        compare(&graph, &outputs, interpret(&graph, &inputs).unwrap());
    }
}
