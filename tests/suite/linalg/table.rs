//! The cases of `expected.txt`, which `tools/linalg_cases.py` writes from the same formulas.

use jounce::linalg::{Norm, Triangle};
use jounce::prelude::*;
use linalg::*;

use super::mismatch;
use crate::ops::table::file::parse_array;
use crate::ops::ways::Way;

const INF: f64 = f64::INFINITY;

fn formula(name: &str, operands: &[Array]) -> Vec<Array> {
    let (a, b) = (&operands[0], &operands[operands.len() - 1]);
    let leaves = |parts: Vec<&Array>| parts.into_iter().cloned().collect();
    let squared = |x: &Array| (x * x.conj()).real();
    match name {
        "solve" => vec![solve(a, b), inv(a)],
        "triangular" => {
            [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper]
                .map(|triangle| solve_triangular(a, b, triangle))
                .into()
        }
        "cholesky" => vec![cholesky(a), cho_solve(&cholesky(a), b)],
        "lu" => leaves(lu(a).leaves()),
        "qr" => leaves(qr(a).leaves()),
        "qr_complete" => leaves(qr_complete(a).leaves()),
        "svd" => {
            let Svd { u, s, vh } = svd(a);
            vec![s, u.matmul(&vh), squared(&u), squared(&vh), svdvals(a)]
        }
        "eigh" => {
            let Eigh { values, vectors } = eigh(a);
            let phases = vectors.slice_axis(-2, ..1).sum(keep(-2)).conj();
            vec![values, vectors * phases, eigvalsh(a)]
        }
        "det" => leaves((det(a), slogdet(a)).leaves()),
        "power" => [0, 5, -2].map(|n| matrix_power(a, n)).into(),
        "expm" => vec![expm(a)],
        "pinv" => vec![pinv(a), matrix_rank(a)],
        "lstsq" => leaves(lstsq(a, b).leaves()[..3].to_vec()),
        "vector_norm" => {
            [0.0, 1.0, 2.0, 3.0, 4.0, 0.5, -1.0, INF, -INF].map(|p| vector_norm(a, p, -1)).into()
        }
        "matrix_norm" => {
            let orders = [1.0, -1.0, 2.0, -2.0, INF, -INF].map(Norm::Order);
            [Norm::Frobenius, Norm::Nuclear]
                .iter()
                .chain(&orders)
                .map(|&p| matrix_norm(a, p))
                .collect()
        }
        "cond" => {
            [2.into(), (-2).into(), 1.into(), Norm::Frobenius].map(|p| linalg::cond(a, p)).into()
        }
        _ => panic!("{name} is not a formula"),
    }
}

/// The sum of the results, where element `k` of result `i` has a weight of `i + k` radians.
fn loss(results: &[Array]) -> Array {
    let term = |(i, y): (usize, &Array)| {
        let weights = (0..y.size()).map(|k| Complex64::cis(-((i + k) as f64)));
        (y * Array::from_vec(weights.collect(), y.shape())).real().sum(..)
    };
    results.iter().enumerate().map(term).reduce(|a, b| a + b).unwrap()
}

struct Case {
    label: &'static str,
    tolerance: f64,
    operands: Vec<Array>,
    expected: Vec<Array>,
}

/// The cases of one kind and formula. The first four values are one case in each dtype.
fn cases(kind: &str, name: &str) -> Vec<Case> {
    let prefix = format!("{kind} {name} ");
    let parse = |line: &'static str| {
        let [label, operands, expected] = line.split(" -> ").collect::<Vec<_>>()[..] else {
            panic!("cannot read {line:?}");
        };
        let arrays = |text: &str| text.split(" ; ").map(parse_array).collect::<Vec<_>>();
        let (operands, expected) = (arrays(operands), arrays(expected));
        let is_single = operands[0].dtype().real() == DType::F32;
        let epsilon = if is_single { f32::EPSILON.into() } else { f64::EPSILON };
        let roundings: f64 = label.split(' ').nth(2).unwrap().parse().unwrap();
        Case { label, tolerance: roundings * epsilon, operands, expected }
    };
    let lines = include_str!("expected.txt").lines().filter(|line| line.starts_with(&prefix));
    let cases: Vec<_> = lines.map(parse).collect();
    assert!(cases.len() >= 2, "{prefix}lacks cases");
    cases
}

impl Case {
    /// Runs `f` on the operands one way, and lists what is wrong with its results.
    fn faults(&self, way: Way, f: impl Fn(&[Array]) -> Vec<Array>) -> Vec<String> {
        let faults = match way.run(&self.operands, &f) {
            Err(error) => vec![error.to_string()],
            Ok(found) => {
                assert_eq!(found.len(), self.expected.len(), "{}", self.label);
                let fault = |(found, expected): (&Array, &Array)| {
                    assert_eq!(found.dtype(), expected.dtype(), "{}", self.label);
                    mismatch(found, expected, self.tolerance, 1.0)
                };
                found.iter().zip(&self.expected).filter_map(fault).collect()
            }
        };
        faults.iter().map(|fault| format!("{}, {way:?}: {fault}", self.label)).collect()
    }
}

fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Named dimensions serve every case of `f64`, empty or not, and the other dtypes run eagerly.
fn values(name: &str) {
    assert_none(cases("value", name).iter().flat_map(|case| {
        let is_named = case.operands[0].dtype() == DType::F64;
        let way = if is_named { Way::JsonWithNamedDimensions } else { Way::Eager };
        case.faults(way, |operands| formula(name, operands))
    }));
}

fn gradients(name: &str) {
    let slopes =
        |operands: &[Array]| grad(|x: &Vec<_>| loss(&formula(name, x)))(&operands.to_vec());
    let cases = cases("gradient", name);
    assert_none(cases.iter().flat_map(|case| case.faults(Way::Eager, slopes)));

    // The second lane has other operands, so that lanes cannot be mixed up unseen.
    assert_none(cases[0].faults(Way::Eager, |operands| {
        let lanes = operands.iter().map(|x| stack([x * 0.5, x.clone()], 0)).collect();
        vmap(|x: &Vec<_>| slopes(x))(&lanes).map(|slope| slope.slice(s![1]))
    }));
}

/// At the last complex case whose rank a small step keeps.
fn second_derivatives(name: &str) {
    let cases = cases("gradient", name);
    let case = cases.iter().rfind(|case| !case.label.contains(" d4x3")).unwrap();
    check_grads(|x: &Vec<_>| loss(&formula(name, x)), &case.operands, 2).unwrap();
}

macro_rules! formulas {
    ($($name:ident)*) => {$(
        mod $name {
            #[test]
            fn values_match_numpy() {
                super::values(stringify!($name));
            }

            #[test]
            fn gradients_match_pytorch() {
                super::gradients(stringify!($name));
            }

            #[test]
            fn second_derivatives_hold() {
                super::second_derivatives(stringify!($name));
            }
        }
    )*};
}
formulas!(solve triangular cholesky lu qr qr_complete svd eigh det power expm pinv lstsq);
formulas!(vector_norm matrix_norm cond);
