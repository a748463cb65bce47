//! An even number of real points, taken in pairs as half as many complex ones.
//!
//! Terms `k` and `-k` of either transform follow from the same two of the other. realfft has this
//! step too, but without vectors or threads, and only for an input that it may spoil.

use num_complex::Complex;

use super::{Kind, Real, Threads, root, vectorised};
use crate::memory::{self, OutOfMemory};

pub(super) struct Pairs<T> {
    /// Those of [`crossed`], up to the middle term.
    factors: Vec<Complex<T>>,
    scale: T,
}

impl<T: Real> Pairs<T> {
    /// For a real transform of `len` points.
    pub fn new(kind: Kind, len: usize) -> Result<Self, OutOfMemory> {
        // A further quarter turn saves a product with `i`.
        let factors = memory::collect((0..len / 4 + 1).map(|k| root(kind, 4 * k + len, 4 * len)))?;
        Ok(Self { factors, scale: T::of(if kind == Kind::FromReal { 0.5 } else { 1.0 }) })
    }

    /// Turns the transform of the pairs, and one spare term after it, into that of the points.
    pub fn split(&self, terms: &mut [Complex<T>], threads: Threads) {
        let (last, terms) = terms.split_last_mut().expect("there is a spare term");
        let Complex { re, im } = terms[0];
        (terms[0], *last) = ((re + im).into(), (re - im).into());
        self.cross(None, terms, threads);
    }

    /// The transform of the pairs, from that of the points.
    pub fn join(&self, input: &[Complex<T>], terms: &mut [Complex<T>], threads: Threads) {
        let (first, last) = (input[0].re, input[terms.len()].re);
        terms[0] = Complex::new(first + last, first - last);
        self.cross(Some(input), terms, threads);
    }

    /// Applies [`crossed`] to all terms but the first, from `input` or in place.
    fn cross(&self, input: Option<&[Complex<T>]>, terms: &mut [Complex<T>], threads: Threads) {
        let (len, scale) = (terms.len(), self.scale);
        if len % 2 == 0 {
            terms[len / 2] = input.unwrap_or(terms)[len / 2].conj() * (scale + scale);
        }
        let mut rest = &mut terms[1..];
        let shares = threads.shares((len - 1) / 2).map(|share| {
            let low = rest.split_off_mut(..share.len()).expect("the shares add up");
            let high = rest.split_off_mut(rest.len() - share.len()..).expect("the shares add up");
            (share.start + 1, low, high)
        });
        threads.each(shares, |(first, low, high)| {
            if let Some(input) = input {
                low.copy_from_slice(&input[first..][..low.len()]);
                high.copy_from_slice(&input[len + 1 - first - low.len()..][..low.len()]);
            }
            vectorised(
                #[inline(always)]
                || cross_all(low, high, &self.factors[first..], scale),
            );
        });
    }
}

/// Crosses `low` with the reverse of `high`.
#[inline(always)]
fn cross_all<T: Real>(low: &mut [Complex<T>], high: &mut [Complex<T>], w: &[Complex<T>], scale: T) {
    for ((a, b), &factor) in low.iter_mut().zip(high.iter_mut().rev()).zip(w) {
        let (x, y) = crossed(*a, *b, factor);
        (*a, *b) = (x * scale, y * scale);
    }
}

/// Takes terms `k` and `-k` of the transform of the pairs to twice those of the points. With the
/// conjugate factor it goes the other way.
#[inline(always)]
fn crossed<T: Real>(a: Complex<T>, b: Complex<T>, factor: Complex<T>) -> (Complex<T>, Complex<T>) {
    let (even, odd) = (a + b.conj(), (a - b.conj()) * factor);
    (even + odd, (even - odd).conj())
}
