//! Finds the shape of a loaded string by Newton's method, whose error is squared by each step.

use jounce::prelude::*;

const JOINTS: usize = 15;
const WEIGHT: f64 = 0.1;

/// The energy of a string under constant tension, with weights at these heights and its ends at zero.
fn energy(heights: &Array) -> Array {
    let end = array([0.0f64]);
    let rises = concatenate([heights, &end], 0) - concatenate([&end, heights], 0);
    (1.0 + rises.square()).sqrt().sum(..) + WEIGHT * heights.sum(..)
}

#[derive(Clone, Tree)]
struct Search {
    solution: Array,
    residual: Array,
    direction: Array,
}

/// Solves `matrix x = target` by conjugate gradients. The matrix is positive definite.
fn solve(matrix: &Array, target: &Array) -> Array {
    let improve = |Search { solution, residual, direction }: &Search| {
        let (image, size) = (matrix.matmul(direction), residual.dot(residual));
        let distance = &size / direction.dot(&image);
        let residual = residual - &distance * image;
        Search {
            solution: solution + distance * direction,
            direction: &residual + residual.dot(&residual) / size * direction,
            residual,
        }
    };
    let is_rough = |search: &Search| search.residual.norm(..).gt(1e-12 * target.norm(..));
    let start = Search {
        solution: zeros_like(target),
        residual: target.clone(),
        direction: target.clone(),
    };
    while_loop(is_rough, improve, &start).solution
}

fn main() -> Result<()> {
    let step = hybridize(|x: &Array| x - solve(&hessian(energy)(x), &grad(energy)(x)));
    let mut heights = zeros([JOINTS]).astype(DType::F64);
    for i in 1..=6 {
        heights = step(&heights);
        println!("step {i}: force {:.1e}", grad(energy)(&heights).norm(..).item::<f64>()?);
    }

    // Each link carries the weights between it and the middle, which gives the sine of its slope.
    let sines = (0..=JOINTS / 2).map(|link| WEIGHT * (link as f64 + 0.5));
    let exact: f64 = sines.map(|sine| sine.asin().tan()).sum();
    let sag = -heights.min(..).item::<f64>()?;
    println!("sag {sag:.12} (exactly {exact:.12})");
    println!("error {:.1e}", (sag - exact).abs());
    Ok(())
}
