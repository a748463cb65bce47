//! Transforms of contiguous lines, by rustfft and realfft.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftPlanner};

use super::pairs::Pairs;
use super::{Kind, Real, Threads};
use crate::memory::{self, OutOfMemory};

/// The fewest real points for which [`Pairs`] is faster than realfft.
const MIN_PAIRED: usize = 64;

/// A transform of one length. It takes real and complex arrays alike as their real numbers.
pub(super) struct Line<T> {
    pub kind: Kind,
    len: usize,
    method: Method<T>,
}

enum Method<T> {
    Complex(Arc<dyn Fft<T>>),
    Paired(Arc<dyn Fft<T>>, Pairs<T>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

impl<T: Real> Line<T> {
    pub fn new(kind: Kind, len: usize) -> Result<Self, OutOfMemory> {
        let is_real = matches!(kind, Kind::FromReal | Kind::ToReal);
        let is_paired = is_real && len >= MIN_PAIRED && len.is_multiple_of(2);
        let pairs = is_paired.then(|| Pairs::new(kind, len)).transpose()?;
        let points = if is_paired { len / 2 } else { len };
        memory::check::<Complex<T>>(planning_room(points))?;
        let sign = if kind.is_forward() { FftDirection::Forward } else { FftDirection::Inverse };
        let complex = || FftPlanner::new().plan_fft(points, sign);
        let method = match (kind, pairs) {
            (_, Some(pairs)) => Method::Paired(complex(), pairs),
            (Kind::Forward | Kind::Backward, _) => Method::Complex(complex()),
            (Kind::FromReal, _) => Method::FromReal(RealFftPlanner::new().plan_fft_forward(len)),
            (Kind::ToReal, _) => Method::ToReal(RealFftPlanner::new().plan_fft_inverse(len)),
        };
        Ok(Self { kind, len, method })
    }

    /// The elements in a line of the input, and in one of the output.
    pub fn elements(&self) -> [usize; 2] {
        let terms_if = |kind| if self.kind == kind { self.len / 2 + 1 } else { self.len };
        [terms_if(Kind::ToReal), terms_if(Kind::FromReal)]
    }

    /// The real numbers in those.
    pub fn numbers(&self) -> [usize; 2] {
        let ([from, to], parts) = (self.elements(), |real| if self.kind == real { 1 } else { 2 });
        [from * parts(Kind::FromReal), to * parts(Kind::ToReal)]
    }

    /// The real numbers of scratch memory that [`Self::apply`] takes.
    pub fn scratch_len(&self) -> usize {
        let copy = self.numbers()[0];
        match &self.method {
            Method::Complex(fft) => 2 * fft.get_immutable_scratch_len(),
            Method::Paired(fft, _) => 2 * fft.get_immutable_scratch_len() + self.len,
            Method::FromReal(fft) => 2 * fft.get_scratch_len() + copy,
            Method::ToReal(fft) => 2 * fft.get_scratch_len() + copy,
        }
    }

    /// Transforms some lines.
    pub fn apply(&self, input: &[T], output: &mut [T], scratch: &mut [T]) {
        let [from, to] = self.numbers();
        if let Method::Complex(fft) = &self.method {
            return complex(&**fft, input, output, scratch);
        }
        for (x, y) in input.chunks_exact(from).zip(output.chunks_exact_mut(to)) {
            self.real(x, y, scratch).expect("the lines have the planned lengths");
        }
    }

    fn real(&self, x: &[T], y: &mut [T], scratch: &mut [T]) -> Result<(), realfft::FftError> {
        let len = self.len;
        match &self.method {
            Method::Complex(_) => unreachable!("it takes all lines at once"),
            Method::Paired(fft, pairs) if self.kind == Kind::FromReal => {
                complex(&**fft, x, &mut y[..len], scratch);
                pairs.split(cast_slice_mut(y), Threads::ONE);
            }
            Method::Paired(fft, pairs) => {
                let (terms, scratch) = scratch.split_at_mut(len);
                pairs.join(cast_slice(x), cast_slice_mut(terms), Threads::ONE);
                complex(&**fft, terms, y, scratch);
            }
            Method::FromReal(fft) => {
                let (x, scratch) = copied(x, scratch);
                fft.process_with_scratch(x, cast_slice_mut(y), scratch)?;
            }
            Method::ToReal(fft) => {
                let (x, scratch) = copied(x, scratch);
                let terms: &mut [Complex<T>] = cast_slice_mut(x);
                terms[0].im = T::zero();
                if len.is_multiple_of(2) {
                    terms[len / 2].im = T::zero();
                }
                fft.process_with_scratch(terms, y, scratch)?;
            }
        }
        Ok(())
    }
}

/// The most complex numbers that rustfft holds while it plans. What has no small factor may become
/// a convolution, with five arrays of up to three times its length.
fn planning_room(points: usize) -> usize {
    let mut rough = points;
    for factor in [2, 3, 5, 7, 11] {
        while rough > 1 && rough.is_multiple_of(factor) {
            rough /= factor;
        }
    }
    2 * points + 15 * rough
}

fn complex<T: Real>(fft: &dyn Fft<T>, input: &[T], output: &mut [T], scratch: &mut [T]) {
    let (input, output) = (cast_slice(input), cast_slice_mut(output));
    fft.process_immutable_with_scratch(input, output, cast_slice_mut(scratch));
}

/// A copy of `x` for realfft to spoil, and the rest of `scratch`.
fn copied<'a, T: Real>(x: &[T], scratch: &'a mut [T]) -> (&'a mut [T], &'a mut [Complex<T>]) {
    let (rest, copy) = scratch.split_at_mut(scratch.len() - x.len());
    copy.copy_from_slice(x);
    (copy, cast_slice_mut(rest))
}
