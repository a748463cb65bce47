//! Fourier transforms, as the sums that define them.

use std::f64::consts::FRAC_PI_2;

use super::{at, with};
use crate::{Complex64, Fourier, Scalar, Tensor};

/// One element of the transform of `x` along an axis.
pub(super) fn element(op: &Fourier, axis: usize, x: &Tensor, index: &[usize]) -> Scalar {
    let entry = |j: usize| at(x, &with(index, axis, j)).to::<Complex64>();
    let len = match op {
        Fourier::ToReal(len) => len.fixed().expect("every name has a value"),
        _ => x.sizes()[axis],
    };
    let term = |j: usize| {
        let z = match op {
            Fourier::ToReal(_) if (2 * j).is_multiple_of(len) => entry(j).re.into(),
            Fourier::ToReal(_) if 2 * j > len => entry(len - j).conj(),
            _ => entry(j),
        };
        let forward = matches!(op, Fourier::Forward | Fourier::FromReal);
        turned(z, if forward { len - j } else { j } * index[axis], len)
    };
    Scalar::new((0..len).map(term).sum::<Complex64>())
}

/// `z exp(2πi steps / len)`. Whole quarter turns are exact.
fn turned(z: Complex64, steps: usize, len: usize) -> Complex64 {
    let (quarters, rest) = (4 * (steps % len) / len, 4 * (steps % len) % len);
    let z = (0..quarters).fold(z, |z, _| Complex64::new(-z.im, z.re));
    if rest == 0 { z } else { z * Complex64::cis(FRAC_PI_2 * rest as f64 / len as f64) }
}
