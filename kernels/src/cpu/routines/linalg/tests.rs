//! Factorisations and solves, judged by their residuals in double precision.

use fastrand::Rng;
use jounce_ir::{Op, Scalar, Tensor};

use super::*;
use crate::Buffer;
use crate::cpu::routines::Routine;

const DTYPES: [DType; 4] = [DType::F32, DType::F64, DType::Complex64, DType::Complex128];
const ONE: Complex64 = Complex64::ONE;

#[derive(Clone, Debug, PartialEq)]
struct Matrix {
    m: usize,
    n: usize,
    cells: Vec<Complex64>,
}

impl Matrix {
    fn new(m: usize, n: usize, mut cell: impl FnMut(usize, usize) -> Complex64) -> Self {
        Self { m, n, cells: (0..m * n).map(|at| cell(at / n, at % n)).collect() }
    }

    fn random(rng: &mut Rng, dtype: DType, m: usize, n: usize) -> Self {
        let mut part = || f64::from(rng.i8(..)) / 128.0;
        Self::new(m, n, |_, _| Complex64::new(part(), part() * f64::from(dtype.is_complex())))
    }

    fn identity(n: usize) -> Self {
        Self::new(n, n, |i, j| f64::from(i == j).into())
    }

    fn at(&self, i: usize, j: usize) -> Complex64 {
        self.cells[i * self.n + j]
    }

    fn map(&self, f: impl Fn(usize, usize, Complex64) -> Complex64) -> Self {
        Self::new(self.m, self.n, |i, j| f(i, j, self.at(i, j)))
    }

    fn rows(&self, first: usize, m: usize) -> Self {
        Self::new(m, self.n, |i, j| self.at(first + i, j))
    }

    fn transposed(&self) -> Self {
        Self::new(self.n, self.m, |i, j| self.at(j, i))
    }

    fn adjoint(&self) -> Self {
        self.transposed().map(|_, _, x| x.conj())
    }

    /// One triangle, and `other` in the rest.
    fn triangle(&self, lower: bool, other: f64) -> Self {
        self.map(|i, j, x| if i == j || (j < i) == lower { x } else { other.into() })
    }

    fn times(&self, b: &Self) -> Self {
        Self::new(self.m, b.n, |i, j| (0..b.m).map(|k| self.at(i, k) * b.at(k, j)).sum())
    }

    fn largest(&self) -> f64 {
        self.cells.iter().map(|x| x.norm()).fold(0.0, f64::max)
    }

    /// Within a rounding error for each row and column, relative to `size`.
    #[track_caller]
    fn assert_near(&self, other: &Self, size: f64, dtype: DType) {
        let epsilon = if dtype.real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let bound = 4.0 * (self.m + self.n + 2) as f64 * epsilon * size;
        assert_eq!((self.m, self.n), (other.m, other.n));
        for (x, y) in self.cells.iter().zip(&other.cells) {
            assert!((x - y).norm() <= bound, "{x} is not {y}: {dtype}, {} by {}", self.m, self.n);
        }
    }

    #[track_caller]
    fn assert_orthonormal(&self, dtype: DType) {
        self.adjoint().times(self).assert_near(&Self::identity(self.n), 1.0, dtype);
    }
}

/// Runs an op on stacks, which lie in memory `transposed` or not.
fn run(op: Linalg, dtype: DType, stacks: &[&[Matrix]], transposed: bool) -> Result<Vec<Matrix>> {
    let store = |stack: &&[Matrix]| {
        let stored: Vec<_> =
            stack.iter().map(|a| if transposed { a.transposed() } else { a.clone() }).collect();
        let sizes = [stored.len(), stored[0].m, stored[0].n];
        let cells: Vec<_> = stored.iter().flat_map(|a| &a.cells).map(|&x| Scalar::new(x)).collect();
        let memory = Buffer::from_bytes(Tensor::collect(dtype, &sizes, cells).bytes()).unwrap();
        (
            memory,
            Layout::contiguous(&sizes).permute(if transposed { &[0, 2, 1] } else { &[0, 1, 2] }),
        )
    };
    let operands: Vec<_> = stacks.iter().map(store).collect();
    let views: Vec<_> = operands.iter().map(|(_, layout)| (dtype, layout)).collect();
    let (count, [m, n]) = (stacks[0].len(), Factoring::problem(op, |i| views[i].1).result());
    let result = Buffer::uninit(count * m * n * dtype.size())?;
    let firsts: Vec<_> = operands.iter().map(|(memory, _)| memory.as_ptr().cast_const()).collect();
    // SAFETY: the operands have the planned layouts, and the result has room.
    unsafe { Routine::plan(&Op::Linalg(op), &views).run(&firsts, result.as_ptr())? };
    let result = Tensor::from_bytes(dtype, &[count, m, n], result.bytes()?.to_vec());
    let mut cells = result.iter().map(Scalar::to::<Complex64>);
    Ok((0..count).map(|_| Matrix::new(m, n, |_, _| cells.next().unwrap())).collect())
}

/// Checks stacks of each dtype and shape: a plain matrix, a huge one, a tiny one, and for
/// `singular` ones of rank one and zero, one with orthogonal columns and a graded one.
fn for_stacks(shapes: &[[usize; 2]], singular: bool, check: impl Fn(DType, Vec<Matrix>, bool)) {
    let rng = &mut Rng::with_seed(1);
    for (round, dtype) in DTYPES.into_iter().enumerate() {
        let huge = 2f64.powi(if dtype.real() == DType::F32 { 100 } else { 900 });
        for (index, &[m, n]) in shapes.iter().enumerate() {
            let a = Matrix::random(rng, dtype, m, n);
            let mut stack = vec![a.clone()];
            if m * n < 1500 {
                stack.extend([huge, 1.0 / huge].map(|scale| a.map(|_, _, x| x * scale)));
                if singular {
                    stack.extend([a.map(|_, j, _| a.at(0, j)), a.map(|_, _, x| x * 0.0)]);
                    stack.push(a.map(|i, j, _| ONE * f64::from(i + j + 1 == m)));
                    stack.push(a.map(|i, j, x| x * 0.5f64.powi((i + 2 * j) as i32)));
                }
            }
            if m * n < 30 {
                stack.extend((0..9).map(|_| Matrix::random(rng, dtype, m, n)));
            }
            check(dtype, stack, (round / 2 + round + index) % 2 == 0);
        }
    }
}

const SQUARES: [[usize; 2]; 8] =
    [[0; 2], [1; 2], [2; 2], [5; 2], [16; 2], [17; 2], [35; 2], [70; 2]];
const OBLONGS: [[usize; 2]; 14] = [
    [0, 3],
    [3, 0],
    [0, 20],
    [20, 0],
    [1, 1],
    [4, 4],
    [7, 3],
    [2, 6],
    [16, 16],
    [1, 20],
    [20, 1],
    [19, 19],
    [20, 45],
    [50, 37],
];

/// A positive definite matrix about as large as `a`.
fn definite(a: &Matrix) -> Matrix {
    let size = a.largest().max(f64::MIN_POSITIVE).log2().ceil().exp2() * 4.0 * a.m as f64;
    a.map(|i, j, x| x + a.at(j, i).conj() + size * f64::from(i == j))
}

#[test]
fn cholesky_reads_the_lower_triangle() {
    for_stacks(&SQUARES, false, |dtype, stack, transposed| {
        let stack: Vec<_> = stack.iter().map(definite).collect();
        let given: Vec<_> = stack.iter().map(|a| a.triangle(true, f64::NAN)).collect();
        for (a, l) in stack.iter().zip(run(Linalg::Cholesky, dtype, &[&given], transposed).unwrap())
        {
            assert_eq!(l, l.triangle(true, 0.0));
            l.times(&l.adjoint()).assert_near(a, a.largest(), dtype);
        }
    });
}

#[test]
fn solves_leave_small_residuals() {
    for_stacks(&SQUARES, false, |dtype, stack, transposed| {
        let (rng, n) = (&mut Rng::with_seed(2), stack[0].m);
        let right = [1, 3, 37, 0][(n + usize::from(transposed)) % 4];
        let b: Vec<_> = stack.iter().map(|_| Matrix::random(rng, dtype, n, right)).collect();
        let check = |op, operands: &[&[Matrix]], matrix: &dyn Fn(usize) -> Matrix| {
            for (i, x) in run(op, dtype, operands, transposed).unwrap().iter().enumerate() {
                matrix(i).times(x).assert_near(&b[i], matrix(i).largest() * x.largest(), dtype);
            }
        };
        let lu = run(Linalg::Lu, dtype, &[&stack], transposed).unwrap();
        check(Linalg::Solve, &[&stack, &lu, &b], &|i| stack[i].clone());
        check(Linalg::SolveAdjoint, &[&stack, &lu, &b], &|i| stack[i].adjoint());
        for (op, lower) in [(Linalg::SolveLower, true), (Linalg::SolveUpper, false)] {
            let t: Vec<_> = stack.iter().map(|a| definite(a).triangle(lower, f64::NAN)).collect();
            check(op, &[&t, &b], &|i| t[i].triangle(lower, 0.0));
        }
    });
}

#[test]
fn lu_factors_any_matrix() {
    for_stacks(&OBLONGS, true, |dtype, stack, transposed| {
        for (a, lu) in stack.iter().zip(run(Linalg::Lu, dtype, &[&stack], transposed).unwrap()) {
            let (m, n, k) = (a.m, a.n, a.m.min(a.n));
            let l = Matrix::new(m, k, |i, j| if i == j { ONE } else { lu.at(i, j) })
                .triangle(true, 0.0);
            let u = Matrix::new(k, n, |i, j| lu.at(i, j)).triangle(false, 0.0);
            assert!(l.largest() < 1.5);
            let permuted = a.map(|i, j, _| a.at(lu.at(i, n).re as usize, j));
            l.times(&u).assert_near(&permuted, a.largest(), dtype);
        }
    });
}

#[test]
fn qr_factors_any_matrix() {
    for_stacks(&OBLONGS, true, |dtype, stack, transposed| {
        let op = if transposed == dtype.is_complex() { Linalg::Qr } else { Linalg::QrFull };
        for (a, both) in stack.iter().zip(run(op, dtype, &[&stack], transposed).unwrap()) {
            let (q, r) = (both.rows(0, a.m), both.rows(a.m, a.n).transposed());
            assert_eq!(r, r.triangle(false, 0.0));
            q.assert_orthonormal(dtype);
            q.times(&r).assert_near(a, a.largest(), dtype);
        }
    });
}

#[test]
fn qr_has_the_same_signs_at_any_size() {
    for dtype in DTYPES {
        let small = Matrix::random(&mut Rng::with_seed(3), dtype, 12, 12);
        let large = Matrix::new(20, 12, |i, j| if i < 12 { small.at(i, j) } else { 0.0.into() });
        let [small, large] = [small, large].map(|a| {
            let m = a.m;
            run(Linalg::Qr, dtype, &[&[a]], false).unwrap()[0].rows(m, 12)
        });
        small.assert_near(&large, 10.0, dtype);
    }
}

/// Checks vectors above a row of values, and that the values alone are the same.
fn check_spectrum(a: &Matrix, [u, v]: [&Matrix; 2], values: [&Matrix; 2], dtype: DType) {
    u.assert_orthonormal(dtype);
    v.assert_orthonormal(dtype);
    let size = values[0].largest();
    u.map(|_, j, x| x * values[0].at(0, j)).times(&v.adjoint()).assert_near(a, size, dtype);
    values[0].assert_near(values[1], size, dtype);
}

#[test]
fn eigh_factors_any_hermitian_matrix() {
    for_stacks(&SQUARES, true, |dtype, stack, transposed| {
        let stack: Vec<_> = stack.iter().map(|a| a.map(|i, j, x| x + a.at(j, i).conj())).collect();
        let given: Vec<_> = stack.iter().map(|a| a.triangle(true, f64::NAN)).collect();
        let [all, alone] = [Linalg::Eigh, Linalg::Eigvalsh]
            .map(|op| run(op, dtype, &[&given], transposed).unwrap());
        for (i, a) in stack.iter().enumerate() {
            let (v, values) = (all[i].rows(0, a.m), all[i].rows(a.m, 1));
            assert!(values.cells.is_sorted_by(|x, y| x.re <= y.re));
            check_spectrum(a, [&v, &v], [&values, &alone[i]], dtype);
        }
    });
}

#[test]
fn svd_factors_any_matrix() {
    for_stacks(&OBLONGS, true, |dtype, stack, transposed| {
        let [all, alone] =
            [Linalg::Svd, Linalg::Svdvals].map(|op| run(op, dtype, &[&stack], transposed).unwrap());
        for (i, a) in stack.iter().enumerate() {
            let (u, v, values) =
                (all[i].rows(0, a.m), all[i].rows(a.m, a.n), all[i].rows(a.m + a.n, 1));
            assert!(values.cells.is_sorted_by(|x, y| x.re >= y.re && y.re >= 0.0));
            check_spectrum(a, [&u, &v], [&values, &alone[i]], dtype);
        }
    });
}

#[test]
fn a_matrix_that_is_not_finite_spoils_only_its_own_result() {
    use Linalg::*;
    for (n, bad) in [(3, f64::NAN), (4, f64::INFINITY), (17, f64::INFINITY), (18, f64::NAN)] {
        let good = definite(&Matrix::random(&mut Rng::with_seed(4), DType::F32, n, n));
        let spoilt = good.map(|i, j, x| if (i, j) == (2, 1) { bad.into() } else { x });
        for op in [Cholesky, SolveLower, Lu, Qr, Eigh, Eigvalsh, Svd, Svdvals] {
            let run = |stack: &[Matrix]| {
                let operands = [stack; 2];
                run(op, DType::F32, &operands[..1 + usize::from(op == SolveLower)], false).unwrap()
            };
            let results = run(&[spoilt.clone(), good.clone()]);
            assert!(results[0].at(0, 0).is_nan(), "{op:?}");
            assert_eq!(results[1..], run(std::slice::from_ref(&good)), "{op:?}");
        }
    }
}

#[test]
fn the_first_matrix_that_fails_is_named() {
    for (n, count) in [(2, 900), (17, 12)] {
        let mut stack = vec![Matrix::identity(n); count];
        stack[10].cells[n * n - 1] = 0.0.into();
        stack[count - 1] = stack[10].clone();
        let lu = run(Linalg::Lu, DType::F64, &[&stack], false).unwrap();
        let cases: [(Linalg, &[&[Matrix]]); 4] = [
            (Linalg::Cholesky, &[&stack]),
            (Linalg::SolveUpper, &[&stack, &stack]),
            (Linalg::Solve, &[&stack, &lu, &stack]),
            (Linalg::SolveAdjoint, &[&stack, &lu, &stack]),
        ];
        for (op, operands) in cases {
            assert_eq!(run(op, DType::F64, operands, false), Err(op.failure(&[count], 10)));
        }
    }
}
