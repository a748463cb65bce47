//! Times factorisations, solves and Fourier transforms with their gradients, and prints a line of
//! JSON for each. `benches/peers/linalg.py` runs this beside JAX and PyTorch.
//!
//! `cargo bench --bench linalg -- [--seconds S] [--f64] [--profile] [NAME|SHAPE...]`

#[path = "workloads/data.rs"]
#[expect(dead_code, reason = "nothing here has layers")]
mod data;
#[path = "workloads/timing.rs"]
mod timing;

use std::time::Duration;

use data::fill;
use jounce::fft;
use jounce::prelude::*;

use serde_json::json;

type Shapes = &'static [&'static [usize]];
/// The results for an input and a right-hand side of the same shape.
type Function = fn(&Array, &Array) -> Vec<Array>;

const STACKS: Shapes = &[&[10_000, 4, 4], &[64, 128, 128], &[1024, 1024]];
const CASES: [(&str, Shapes, Function); 16] = [
    ("solve", STACKS, |a, b| vec![linalg::solve(a, &column(b))]),
    ("solve_triangular", STACKS, |a, b| {
        vec![linalg::solve_triangular(a, b, linalg::Triangle::Lower)]
    }),
    ("cholesky", STACKS, |a, _| vec![linalg::cholesky(a)]),
    ("lu", STACKS, |a, _| {
        let linalg::Lu { p, l, u } = linalg::lu(a);
        vec![p, l, u]
    }),
    ("qr", STACKS, |a, _| {
        let linalg::Qr { q, r } = linalg::qr(a);
        vec![q, r]
    }),
    ("svd", STACKS, |a, _| {
        let linalg::Svd { u, s, vh } = linalg::svd(a);
        vec![u, s, vh]
    }),
    ("eigh", STACKS, |a, _| {
        let linalg::Eigh { values, vectors } = linalg::eigh(a);
        vec![vectors, values]
    }),
    ("inv", STACKS, |a, _| vec![linalg::inv(a)]),
    ("det", &[STACKS[0]], |a, _| vec![linalg::det(a)]),
    ("slogdet", STACKS, |a, _| vec![linalg::slogdet(a).logabsdet]),
    ("pinv", STACKS, |a, _| vec![linalg::pinv(a)]),
    ("lstsq", STACKS, |a, b| vec![linalg::lstsq(a, &column(b)).x]),
    ("expm", STACKS, |a, _| vec![linalg::expm(a)]),
    ("fft", &[&[1 << 20], &[100_003], &[10_000, 64]], |x, _| vec![fft::fft(x)]),
    ("rfft", &[&[1024, 1024]], |x, _| vec![fft::rfft(x)]),
    ("fft2", &[&[1024, 1024]], |x, _| vec![fft::fft2(x)]),
];

fn column(b: &Array) -> Array {
    b.sum(-1).expand_dims(-1)
}

/// Noise for a transform, and well-conditioned matrices for the rest.
fn input(name: &str, shape: &[usize], dtype: DType) -> Array {
    let (noise, n) = (fill(1, shape, 1.0).astype(dtype), shape[shape.len() - 1]);
    match name {
        "rfft" => noise,
        "fft" | "fft2" => noise + fill(3, shape, 1.0).astype(dtype) * Complex32::I,
        _ => {
            let a = noise / (n as f64).sqrt() + Array::eye(n, n, 0, dtype) * 3;
            if matches!(name, "cholesky" | "eigh") { (a.swapaxes(-1, -2) + a) / 2 } else { a }
        }
    }
}

/// A number that depends on every result, but not on the signs of singular or eigenvectors.
fn loss(name: &str, results: &[Array], weights: &Array) -> Array {
    match (name, results) {
        ("svd" | "eigh", [u, s, rest @ ..]) => {
            let vh = rest.first().cloned().unwrap_or_else(|| u.swapaxes(-1, -2));
            ((u * s.square().expand_dims(-2)).matmul(vh) * weights).sum(..)
        }
        ("fft" | "rfft" | "fft2", [y]) => (y.real() * y.imag()).sum(..),
        ("qr" | "lu", [.., left, right]) => ((left + right) * weights).sum(..),
        _ => results[0].square().sum(..),
    }
}

/// The sum of the magnitudes, and one that depends on their order.
fn checksums(result: &Array) -> Result<[f64; 2]> {
    let sizes = result.abs().astype(DType::F64).to_vec::<f64>()?;
    let weighted = sizes.iter().zip((0..7).cycle()).map(|(x, k)| x * f64::from(k));
    Ok([sizes.iter().sum(), weighted.sum()])
}

struct Bench {
    budget: Duration,
    dtype: DType,
    profile: bool,
}

impl Bench {
    fn run(&self, name: &'static str, shape: &[usize], function: Function) -> Result<()> {
        let inputs = [input(name, shape, self.dtype), fill(2, shape, 1.0).astype(self.dtype)];
        eval(&inputs)?;
        for mode in ["value", "gradient"] {
            let compiled = hybridize(move |[a, b]: &[Array; 2]| match mode {
                "value" => function(a, b),
                _ => vec![grad(|a: &Array| loss(name, &function(a, b), b))(a)],
            });
            let call = || {
                let results = compiled(&inputs);
                eval(&results).map(|()| results)
            };
            let check = call()?.iter().map(checksums).collect::<Result<Vec<_>>>()?.concat();
            let us = timing::median_us(self.budget, call)?;
            println!(
                "{}",
                json!({"name": name, "shape": shape, "mode": mode, "us": us, "check": check})
            );
            if self.profile {
                eprintln!("{}", jounce::profile(|| (0..3).try_for_each(|_| call().map(drop))));
            }
        }
        Ok(())
    }
}

fn label(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let mut bench = Bench { budget: Duration::from_millis(100), dtype: DType::F32, profile: false };
    let (mut names, mut labels) = (vec![], vec![]);
    let mut args = std::env::args().skip(1);
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--bench" => {} // Cargo passes it to every benchmark.
            "--seconds" => {
                let seconds = args.next().and_then(|word| word.parse().ok());
                bench.budget =
                    Duration::try_from_secs_f64(seconds.ok_or("--seconds takes a number")?)?;
            }
            "--f64" => bench.dtype = DType::F64,
            "--profile" => bench.profile = true,
            name if CASES.iter().any(|case| case.0 == name) => names.push(arg),
            shape if CASES.iter().flat_map(|case| case.1).any(|s| label(s) == shape) => {
                labels.push(arg)
            }
            _ => return Err(format!("there is no case, shape or option {arg}").into()),
        }
    }
    let is_chosen =
        |chosen: &[String], word: &str| chosen.is_empty() || chosen.iter().any(|c| c == word);
    for (name, shapes, function) in CASES.into_iter().filter(|case| is_chosen(&names, case.0)) {
        for shape in shapes.iter().filter(|shape| is_chosen(&labels, &label(shape))) {
            bench.run(name, shape, function)?;
        }
    }
    Ok(())
}
