//! Transforms of contiguous lines, by rustfft and realfft.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftPlanner};

use super::{Kind, Real, scratch};

/// A transform of one length. It takes real and complex arrays alike as their real numbers.
pub(super) enum Line<T> {
    Complex(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

impl<T: Real> Line<T> {
    pub fn new(kind: Kind, len: usize) -> Self {
        match kind {
            Kind::Forward => Self::Complex(FftPlanner::new().plan_fft_forward(len)),
            Kind::Backward => Self::Complex(FftPlanner::new().plan_fft_inverse(len)),
            Kind::FromReal => Self::FromReal(RealFftPlanner::new().plan_fft_forward(len)),
            Kind::ToReal => Self::ToReal(RealFftPlanner::new().plan_fft_inverse(len)),
        }
    }

    /// The elements in a line of the input, and in one of the output.
    pub fn elements(&self) -> [usize; 2] {
        match self {
            Self::Complex(fft) => [fft.len(); 2],
            Self::FromReal(fft) => [fft.len(), fft.complex_len()],
            Self::ToReal(fft) => [fft.complex_len(), fft.len()],
        }
    }

    /// The real numbers in those.
    pub fn numbers(&self) -> [usize; 2] {
        let [from, to] = self.elements();
        match self {
            Self::Complex(_) => [2 * from, 2 * to],
            Self::FromReal(_) => [from, 2 * to],
            Self::ToReal(_) => [2 * from, to],
        }
    }

    /// The real numbers of scratch memory that [`Self::apply`] takes.
    pub fn scratch_len(&self) -> usize {
        2 * match self {
            Self::Complex(fft) => fft.get_outofplace_scratch_len(),
            Self::FromReal(fft) => fft.get_scratch_len(),
            Self::ToReal(fft) => fft.get_scratch_len(),
        }
    }

    /// Transforms some lines, and spoils them.
    pub fn apply(&self, input: &mut [T], output: &mut [T], scratch: &mut [T]) {
        let ([from, to], scratch) = (self.numbers(), cast_slice_mut(scratch));
        let outcome = match self {
            Self::Complex(fft) => {
                let (input, output) = (cast_slice_mut(input), cast_slice_mut(output));
                return fft.process_outofplace_with_scratch(input, output, scratch);
            }
            Self::FromReal(fft) => lines(input, from, output, to)
                .try_for_each(|(x, y)| fft.process_with_scratch(x, cast_slice_mut(y), scratch)),
            Self::ToReal(fft) => lines(input, from, output, to).try_for_each(|(x, y)| {
                let x: &mut [Complex<T>] = cast_slice_mut(x);
                x[0].im = T::zero();
                if to % 2 == 0 {
                    x[to / 2].im = T::zero();
                }
                fft.process_with_scratch(x, y, scratch)
            }),
        };
        outcome.expect("the lines have the planned lengths");
    }

    /// Transforms some lines, and leaves them as they are.
    pub fn apply_to_shared(&self, input: &[T], output: &mut [T]) {
        if let Self::Complex(fft) = self {
            return scratch::with(
                [2 * fft.get_immutable_scratch_len()],
                |[scratch]: [&mut [T]; 1]| {
                    let (input, output) = (cast_slice(input), cast_slice_mut(output));
                    fft.process_immutable_with_scratch(input, output, cast_slice_mut(scratch));
                },
            );
        }
        let [from, to] = self.numbers();
        scratch::with([from, self.scratch_len()], |[copy, scratch]| {
            for (x, y) in input.chunks_exact(from).zip(output.chunks_exact_mut(to)) {
                copy.copy_from_slice(x);
                self.apply(copy, y, scratch);
            }
        });
    }
}

fn lines<'a, T>(
    input: &'a mut [T],
    from: usize,
    output: &'a mut [T],
    to: usize,
) -> impl Iterator<Item = (&'a mut [T], &'a mut [T])> {
    input.chunks_exact_mut(from).zip(output.chunks_exact_mut(to))
}
