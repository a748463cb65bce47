//! Factorisations and solves: their values, derivatives and batched forms.

use fastrand::Rng;

use super::{all, check, numbers, parse, run};
use crate::Linalg::{self, *};
use crate::{
    Binary, Builder, Complex64, DType, Dim, Graph, Model, NanSearch, Op, Scalar, Shape, Tensor,
    Type, Unary, Value, batch, interpret, jvp, simplify, vjp,
};

/// Square, tall, wide, 1 × 1 and empty.
const SIZES: [(usize, usize); 6] = [(3, 3), (4, 2), (2, 3), (1, 1), (0, 0), (2, 0)];

fn fits(op: Linalg, (m, n): (usize, usize)) -> bool {
    m == n || matches!(op, Lu | Qr | Svd | Svdvals) || op == QrFull && m < n
}

fn rows(b: &mut Builder, x: Value, start: Dim, len: &Dim) -> Value {
    let start = b.apply(Op::Size(start), &[]);
    b.apply(Op::Slice { axis: b.ty(x).rank() - 2, len: len.clone(), step: 1 }, &[x, start])
}

fn conj(b: &mut Builder, x: Value) -> Value {
    if b.ty(x).dtype.is_complex() { b.apply(Op::Unary(Unary::Conj), &[x]) } else { x }
}

/// An op on `a` and, for a solve, on `right`.
fn apply(b: &mut Builder, op: Linalg, a: Value, right: Value) -> Value {
    let mut operands = vec![a];
    operands.extend(op.takes_lu().then(|| b.apply(Op::Linalg(Lu), &[a])));
    operands.extend(op.is_solve().then_some(right));
    b.apply(Op::Linalg(op), &operands)
}

/// A function of the `f64` parts of two operands, whose results are real and do not depend on
/// the phases of vectors.
fn function(op: Linalg, shape: &Shape, complex: bool) -> Graph {
    let mut b = Builder::default();
    let [a, right] = [(); 2].map(|()| {
        let parts = [(); 2].map(|()| b.input(Type::new(DType::F64, shape.clone())));
        if complex { b.apply(Op::Complex, &parts) } else { parts[0] }
    });
    let y = apply(&mut b, op, a, right);
    let [.., m, n] = &shape[..] else { unreachable!() };
    let one = Dim::int(1);
    let mut results = vec![y];
    if let Eigh | Svd = op {
        let (u, last) = (rows(&mut b, y, Dim::int(0), m), &b.ty(y).shape[shape.rank() - 2] - &one);
        let v = if op == Svd { rows(&mut b, y, m.clone(), n) } else { u };
        let (first, len) = (rows(&mut b, v, Dim::int(0), &n.minimum(&one)), n.minimum(&one));
        let weights = conj(&mut b, first);
        let weights = b.move_axis(weights, shape.rank() - 1, shape.rank() - 2);
        let top = rows(&mut b, u, Dim::int(0), &len);
        let (of_u, of_v) = (conj(&mut b, top), conj(&mut b, v));
        let moduli = [b.binary(Binary::Mul, top, of_u), b.binary(Binary::Mul, v, of_v)];
        let column = b.apply(Op::Matmul, &[u, weights]);
        results = vec![rows(&mut b, y, last, &one), moduli[0], moduli[1], column];
    }
    let parts = |y| match complex {
        true => [Unary::Real, Unary::Imag].map(|part| b.apply(Op::Unary(part), &[y])).to_vec(),
        false => vec![y],
    };
    let outputs: Vec<_> = results.into_iter().flat_map(parts).collect();
    b.finish(outputs)
}

/// Inputs for [`function`]. The diagonal of the first grows, so it is definite and values differ.
fn inputs(op: Linalg, sizes: &[usize], rng: &mut Rng) -> Vec<Tensor> {
    let &[m, n] = sizes.last_chunk().unwrap();
    let tensor = |input| {
        let element = |k: usize| {
            // Elimination must swap rows.
            let i = if op == Lu || op.takes_lu() { m - 1 - k / n % m } else { k / n % m };
            let shift = if input == 0 && i == k % n { 2.0 + i as f64 } else { 0.0 };
            Scalar::new(shift + rng.f64() - 0.5)
        };
        Tensor::collect(DType::F64, sizes, (0..sizes.iter().product()).map(element))
    };
    (0..4).map(tensor).collect()
}

fn assert_close(found: &[Tensor], expected: &[Tensor], context: impl std::fmt::Debug) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!(found.ty(), expected.ty(), "{context:?}");
        let gaps = found
            .iter()
            .zip(expected.iter())
            .map(|(a, b)| a.to::<Complex64>() - b.to::<Complex64>());
        let [found, expected] = [found, expected].map(|x| x.iter().collect::<Vec<_>>());
        for gap in gaps {
            assert!(gap.norm() < 1e-11, "{context:?}: {found:?} is not {expected:?}");
        }
    }
}

fn cases() -> impl Iterator<Item = (Linalg, (usize, usize), bool)> {
    let sized = Linalg::ALL.iter().flat_map(|&op| SIZES.map(|size| (op, size)));
    let fitting = sized.filter(|&(op, size)| fits(op, size));
    fitting.flat_map(|(op, size)| [false, true].map(|complex| (op, size, complex)))
}

#[test]
fn every_op_has_two_derivatives() {
    let rng = &mut Rng::with_seed(1);
    for (op, (m, n), complex) in cases() {
        println!("{op} {m} {n} {complex}");
        let graph = function(op, &Shape::of(&[m, n]), complex);
        check(&graph, &inputs(op, &[m, n], rng), &all(4), 2, rng);
    }
}

#[test]
fn derivatives_hold_for_any_named_sizes() {
    let rng = &mut Rng::with_seed(2);
    for (op, (m, n), complex) in cases().filter(|&(op, (m, n), _)| op != QrFull || m == n) {
        println!("{op} {m} {n} {complex}");
        let columns = if fits(op, (2, 1)) { "n" } else { "m" };
        let shape = ["batch", "m", columns].map(Dim::named).into_iter().collect();
        check(&function(op, &shape, complex), &inputs(op, &[2, m, n], rng), &all(4), 1, rng);
    }
}

#[test]
fn gradients_survive_batching_simplifying_and_storing() {
    let rng = &mut Rng::with_seed(3);
    for (op, (m, n), complex) in cases().filter(|&(_, (m, _), _)| m > 1) {
        let graph = function(op, &Shape::of(&[m, n]), complex);
        let stacked = function(op, &Shape::of(&[2, m, n]), complex);
        let mut x = inputs(op, &[2, m, n], rng);
        x.extend(run(&stacked, &x));
        let [one, both] = [graph, stacked].map(|f| vjp(&f, &all(4), &all(x.len() - 4)).unwrap());
        let expected = run(&both, &x);
        let mapped = batch(&one, &Dim::int(2), &all(x.len())).unwrap();
        assert_close(&run(&mapped, &x), &expected, op);
        let simple = simplify(&both);
        assert!(Linalg::ALL.iter().all(|&op| !op.is_composite() || count(&simple, op) == 0));
        assert_close(&run(&simple, &x), &expected, op);
        assert_eq!(run(&both.to_string().parse().unwrap(), &x), expected);
        let names = |count: usize| (0..count).map(|i| format!("x{i}")).collect();
        let (inputs, outputs) = (names(x.len()), names(expected.len()));
        let model = Model { graph: both, inputs, outputs, draws: 0, constants: Vec::new() };
        assert_eq!(run(&Model::from_json(&model.to_json()).unwrap().graph, &x), expected);
    }
}

fn count(graph: &Graph, op: Linalg) -> usize {
    graph.nodes().iter().filter(|node| node.op == Op::Linalg(op)).count()
}

/// The gradient of a function with one output, given its cotangent.
fn gradient(graph: &Graph) -> Graph {
    vjp(graph, &all(graph.inputs().len()), &all(graph.outputs().len())).unwrap()
}

/// An op on one operand, which is also the right-hand side.
fn plain(op: Linalg, ty: Type) -> Graph {
    let mut b = Builder::default();
    let a = b.input(ty);
    let y = apply(&mut b, op, a, a);
    b.finish([y])
}

fn matrix<const N: usize>(rows: &[[f64; N]]) -> Tensor {
    Tensor::new(&[rows.len(), N], rows.as_flattened())
}

fn value(op: Linalg, a: &Tensor) -> Tensor {
    run(&plain(op, a.ty()), std::slice::from_ref(a)).remove(0)
}

#[test]
fn no_derivative_factorises_again() {
    let ty = Type::new(DType::F64, Shape::of(&[3, 3]));
    let twice = simplify(&gradient(&gradient(&plain(Solve, ty.clone()))));
    assert_eq!(count(&twice, Lu), 1, "{twice}");
    let of_log = simplify(&gradient(&plain(LogAbsDet, ty.clone())));
    assert_eq!([Lu, Solve, SolveAdjoint].map(|op| count(&of_log, op)), [1, 0, 1]);
    for (values, whole) in [(Eigvalsh, Eigh), (Svdvals, Svd)] {
        let graph = simplify(&gradient(&plain(values, ty.clone())));
        let products = graph.nodes().iter().filter(|node| node.op == Op::Matmul).count();
        assert_eq!([count(&graph, values), count(&graph, whole), products], [0, 1, 1], "{graph}");
    }
}

#[test]
fn the_lanes_of_a_shared_matrix_become_columns() {
    let rng = &mut Rng::with_seed(4);
    for op in [SolveLower, SolveUpper, Solve, SolveAdjoint] {
        let graph = function(op, &Shape::of(&[3, 3]), true);
        let (shared, each) = (inputs(op, &[3, 3], rng), inputs(op, &[2, 3, 3], rng));
        let mapped = batch(&graph, &Dim::int(2), &[false, false, true, true]).unwrap();
        let solve = mapped.nodes().iter().find(|node| node.op == Op::Linalg(op)).unwrap();
        assert_eq!(mapped.ty(solve.result()).shape, Shape::of(&[3, 6]));
        let twice = |x: &Tensor| Tensor::collect(DType::F64, &[2, 3, 3], x.iter().chain(x.iter()));
        let repeated = [twice(&shared[0]), twice(&shared[1]), each[2].clone(), each[3].clone()];
        let expected = run(&function(op, &Shape::of(&[2, 3, 3]), true), &repeated);
        assert_eq!(run(&mapped, &[&shared[..2], &each[2..]].concat()), expected);
    }
}

#[test]
fn values_are_those_of_lapack() {
    let a = matrix(&[[3.0, 1.0], [4.0, 2.0]]);
    let cases = [
        (Lu, matrix(&[[4.0, 2.0, 1.0], [0.75, -0.5, 0.0]])),
        (Qr, matrix(&[[-0.6, -0.8], [-0.8, 0.6], [-5.0, 0.0], [-2.2, 0.4]])),
        (Solve, matrix(&[[1.0, 0.0], [0.0, 1.0]])),
        (SolveAdjoint, matrix(&[[-5.0, -3.0], [4.5, 2.5]])),
        (SolveLower, matrix(&[[1.0, 1.0 / 3.0], [0.0, 1.0 / 3.0]])),
        (SolveUpper, matrix(&[[1.0 / 3.0, 0.0], [2.0, 1.0]])),
        (Eigvalsh, matrix(&[[2.5 - 16.25f64.sqrt(), 2.5 + 16.25f64.sqrt()]])),
        (Svdvals, matrix(&[[1.0, -1.0].map(|sign| (15.0 + sign * 221f64.sqrt()).sqrt())])),
        (Det, matrix(&[[2.0]])),
        (DetSign, matrix(&[[1.0]])),
        (LogAbsDet, matrix(&[[2f64.ln()]])),
        (Adjugate, matrix(&[[2.0, -1.0], [-4.0, 3.0]])),
    ];
    for (op, expected) in cases {
        assert_close(&[value(op, &a)], &[expected], op);
    }
    let l = value(Cholesky, &matrix(&[[4.0, f64::NAN], [2.0, 10.0]]));
    assert_eq!(l, matrix(&[[2.0, 0.0], [1.0, 3.0]]));
    let wide_range = matrix(&[[1e200, 0.0, 0.0], [0.0, 1e200, 0.0], [0.0, 0.0, -1e-300]]);
    assert!((numbers(&value(Det, &wide_range))[0] / -1e100 - 1.0).abs() < 1e-12);
}

#[test]
fn factors_are_orthonormal_and_multiply_back() {
    let rng = &mut Rng::with_seed(5);
    for (op, m, n) in [(Eigh, 6, 6), (Svd, 6, 4), (Svd, 3, 5), (Qr, 5, 3), (QrFull, 5, 3)] {
        for rank in [0, 1, 6] {
            let mut random = || Complex64::new(rng.f64() - 0.5, rng.f64() - 0.5);
            let basis: Vec<_> = (0..6 * rank).map(|_| random()).collect();
            let at = |i: usize, j: usize| -> Complex64 {
                basis.chunks(6).map(|vector| vector[i] * vector[j].conj()).sum()
            };
            let a = Tensor::new(&[m, n], &(0..m * n).map(|k| at(k / n, k % n)).collect::<Vec<_>>());
            let y = value(op, &a);
            let k = y.sizes()[1];
            let y = |i: usize, l: usize| y.get(i * k + l).to::<Complex64>();
            let right = |j, l| match op {
                Eigh => y(m, l) * y(j, l).conj(),
                Svd => y(m + n, l) * y(m + j, l).conj(),
                _ => y(m + j, l),
            };
            for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let product: Complex64 = (0..k).map(|l| y(i, l) * right(j, l)).sum();
                assert!((product - at(i, j)).norm() < 1e-13, "{op} of rank {rank}");
            }
            for (p, q) in (0..k).flat_map(|p| (0..k).map(move |q| (p, q))) {
                let inner: Complex64 = (0..m).map(|i| y(i, p).conj() * y(i, q)).sum();
                assert!((inner - f64::from(p == q)).norm() < 1e-13, "{op} of rank {rank}");
            }
        }
    }
}

#[test]
fn a_failure_names_its_matrix_and_nan_stays_in_its_own() {
    let stack = |x: f64| Tensor::new(&[2, 2, 1, 1], &[1.0, 1.0, x, 1.0]);
    for (op, what) in
        [(Cholesky, "not positive definite"), (Solve, "singular"), (SolveUpper, "singular")]
    {
        let error = interpret(&plain(op, stack(0.0).ty()), &[stack(0.0)]).unwrap_err();
        assert_eq!(error.to_string(), format!("{op}: the matrix at batch index [1, 0] is {what}"));
    }
    for (&op, bad) in Linalg::ALL.iter().flat_map(|op| [(op, f64::NAN), (op, f64::INFINITY)]) {
        let y = numbers(&value(op, &stack(bad)));
        let is_nan: Vec<_> = y.chunks(y.len() / 4).map(|matrix| matrix[0].is_nan()).collect();
        assert_eq!(is_nan, [false, false, true, false], "{op}");
    }
}

fn singular_matrices() -> [Tensor; 6] {
    [
        matrix(&[[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, 1.0]]),
        matrix(&[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]),
        matrix(&[[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.0, 0.0, 0.0]]),
        matrix(&[[1.0; 3]; 3]),
        matrix(&[[0.0; 2]; 2]),
        matrix(&[[0.0]]),
    ]
}

#[test]
fn a_singular_determinant_has_two_derivatives() {
    let rng = &mut Rng::with_seed(6);
    for a in singular_matrices() {
        for complex in [false, true] {
            let graph = function(Det, &a.ty().shape, complex);
            check(&graph, &vec![a.clone(); 4], &all(4), 2, rng);
        }
    }
}

#[test]
fn a_third_derivative_of_the_determinant_is_right_or_not_finite() {
    let along_identity = |a: Tensor| {
        let identity = matrix(&[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]);
        let (mut graph, mut x) = (plain(Det, a.ty()), vec![a]);
        for order in 0..3 {
            graph = jvp(&graph, &[vec![true], vec![false; order]].concat()).unwrap();
            x.push(identity.clone());
        }
        numbers(run(&graph, &x).last().unwrap())[0]
    };
    let third = along_identity(matrix(&[[2.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 1.0, 2.0]]));
    assert!((third - 6.0).abs() < 1e-12, "{third}");
    assert!(singular_matrices().into_iter().take(4).all(|a| !along_identity(a).is_finite()));
}

#[test]
fn a_derivative_that_does_not_exist_is_no_fault() {
    let a = matrix(&[[0.0, 1.0], [0.0, 2.0]]);
    for op in [Lu, Qr, LogAbsDet] {
        let results = run(&jvp(&plain(op, a.ty()), &[true]).unwrap(), &[a.clone(), a.clone()]);
        assert!(numbers(&results[1]).iter().any(|x| x.is_nan()), "{op}");
    }
    let tall = plain(QrFull, Type::new(DType::F64, Shape::of(&[3, 2])));
    assert!(jvp(&tall, &[true]).unwrap_err().cause.contains("complete a basis"));
}

#[test]
fn repeated_values_have_a_gradient_and_their_vectors_have_none() {
    let identity = matrix(&[[1.0, 0.0], [0.0, 1.0]]);
    for (op, last) in [(Eigh, 2), (Svd, 4)] {
        let gradient = |start: i64, len: usize| {
            let mut b = Builder::default();
            let a = b.input(identity.ty());
            let y = apply(&mut b, op, a, a);
            let factor = rows(&mut b, y, Dim::int(start), &len.into());
            let ones = matrix(&vec![[1.0; 2]; len]);
            run(&gradient(&b.finish([factor])), &[identity.clone(), ones]).remove(1)
        };
        assert_close(&[gradient(last, 1)], std::slice::from_ref(&identity), op);
        assert!(numbers(&gradient(0, 2)).iter().any(|x| !x.is_finite()));
    }
}

#[test]
fn an_adjugate_is_finite_where_the_determinant_or_the_inverse_is_not() {
    for (size, coupling) in [(1e200, 1e200), (1e-200, 1e-200), (1e-200, 1.0)] {
        let found = numbers(&value(Adjugate, &matrix(&[[size, coupling], [0.0, size]])));
        let errors = found.iter().zip([size, -coupling, 0.0, size]).map(|(a, b)| (a - b).abs());
        assert!(errors.sum::<f64>() < 1e-12 * coupling, "{found:?}");
    }
}

#[test]
fn loops_keep_the_derivatives_at_singular_matrices() {
    let graph = parse(
        "x0 = input f64[3,3]; x1 = input f64[1,1]
        v0 = scan x0 x1 {
          x0 = input f64[3,3]; x1 = input f64[1,1]
          v0 = reshape x1 []; v1 = broadcast v0 [3,3] axes=[0,1]; v2 = mul x0 v1
          v3 = lu v2; v4 = det v2 v3; v5 = add v4 x1
          return v5
        } fixed=1 carries=1 len=2 reverse=false
        return v0",
    );
    let [a, ..] = singular_matrices();
    check(&graph, &[a, matrix(&[[0.5]])], &all(2), 2, &mut Rng::with_seed(7));
}

#[test]
fn a_lane_does_not_fail_in_a_branch_that_it_does_not_take() {
    let graph = parse(
        "x0 = input bool[]; x1 = input f64[1,1]
        v0 = cond x0 x1 { ; x0 = input f64[1,1]; v0 = cholesky x0; return v0
        } { ; x0 = input f64[1,1]; return x0
        }
        return v0",
    );
    let mapped = batch(&graph, &Dim::int(2), &all(2)).unwrap();
    let x = [Tensor::new(&[2], &[false, true]), Tensor::new(&[2, 1, 1], &[-1.0, 4.0])];
    assert_eq!(numbers(&run(&mapped, &x)[0]), [-1.0, 2.0]);
}

#[test]
fn a_sparse_matrix_is_solved_as_a_dense_one() {
    let graph = parse(
        "x0 = input f64[3,3]; x1 = input f64[3,3]
        v0 = to_storage x0 storage=csr; v1 = to_storage x1 storage=csc
        v2 = lu v0; v3 = solve v0 v2 v1; v4 = det v0 v2; v5 = eigvalsh v0; v6 = solve_lower v0 v1
        return v3 v4 v5 v6",
    );
    let rng = &mut Rng::with_seed(8);
    check(&graph, &inputs(Eigh, &[3, 3], rng)[..2], &all(2), 2, rng);
}

#[test]
fn a_nan_is_traced_within_its_own_matrix() {
    let graph = parse(
        "x0 = input f64[2,1,1]; v0 = sqrt x0; v1 = cholesky v0; v2 = const 0:i64
        v3 = slice v1 v2 axis=0 len=1 step=1; return v3",
    );
    let shadows = NanSearch::new(&graph, 1).unwrap().shadows;
    for (x, is_made) in [([f64::NAN, -1.0], false), ([-1.0, f64::NAN], true)] {
        let verdict = run(&shadows, &[Tensor::new(&[2, 1, 1], &x)])[0].get(0).to();
        assert_eq!(NanSearch::blames_an_op(verdict), is_made);
    }
}
