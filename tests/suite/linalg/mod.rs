//! `linalg` against NumPy, SciPy and PyTorch, and at the matrices where it is hard to be right.

mod degenerate;
mod errors;
mod table;

use jounce::prelude::*;

/// Asserts the same shape, and elements within `tolerance` times the largest expected one.
#[track_caller]
fn assert_close(found: &Array, expected: &Array, tolerance: f64) {
    assert_eq!(mismatch(found, expected, tolerance, 0.0), None);
}

/// How two arrays differ, if by more than `tolerance` times the largest expected magnitude, which
/// counts as at least `floor`.
fn mismatch(found: &Array, expected: &Array, tolerance: f64, floor: f64) -> Option<String> {
    let [Ok(a), Ok(b)] = [found, expected].map(elements) else {
        return Some(format!("{:?}, {:?}", eval(found), eval(expected)));
    };
    let scale = b.iter().map(|y| y.norm()).filter(|y| y.is_finite()).fold(floor, f64::max);
    let agree = a.iter().zip(&b).all(|(x, y)| x == y || (x - y).norm() <= tolerance * scale);
    let is_right = agree && found.shape() == expected.shape();
    (!is_right)
        .then(|| format!("found {:?} {a:?}, not {:?} {b:?}", found.shape(), expected.shape()))
}

/// Converted here, where it takes no program.
fn elements(x: &Array) -> Result<Vec<Complex64>> {
    jounce_ir::with_element!(x.try_dtype()?, T => {
        Ok(x.to_vec::<T>()?.into_iter().map(|x| jounce_ir::Scalar::new(x).to()).collect())
    })
}
