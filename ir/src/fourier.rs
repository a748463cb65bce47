//! Discrete Fourier transforms.

use crate::Dim;

/// A discrete Fourier transform along one axis. None scales its result, and the axis is not empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fourier {
    /// `(z)`: `y[k] = Σ z[j] exp(-2πi jk / N)`, on complex numbers.
    Forward,
    /// `(z)`: the same with `+2πi`.
    Backward,
    /// `(x)`: the first `N / 2 + 1` entries of [`Self::Forward`], of `f32` or `f64`.
    FromReal,
    /// `(z)`: the real result of [`Self::Backward`], of this length `N`, on the Hermitian sequence
    /// whose first `N / 2 + 1` entries are `z`. Imaginary parts that must be zero are not read.
    ToReal(Dim),
}

impl Fourier {
    /// The name in text, JSON and errors.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Forward => "fft",
            Self::Backward => "ifft",
            Self::FromReal => "rfft",
            Self::ToReal(_) => "irfft",
        }
    }
}
