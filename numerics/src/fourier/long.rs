//! One long transform as many short ones, which stay in cache and share out among threads.
//!
//! This is the four-step method. The points are a matrix. Its columns are transformed, turned by
//! twiddle factors and stored as rows; the columns of that matrix are then transformed in place.
//! Real points go in pairs, as half as many complex ones.

use std::f64::consts::TAU;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;

use super::line::Line;
use super::tiles::{self, WIDTH};
use super::{Kind, Real, Threads, Transform, by_blocks, scratch};

/// The fewest complex points that gain from being cut.
const MIN_POINTS: usize = 1 << 16;

/// The shortest side of their matrix.
const MIN_SIDE: usize = 2 * WIDTH;

pub(super) struct Long<T> {
    kind: Kind,
    /// The sides of the matrix of points.
    rows: usize,
    columns: usize,
    first: Line<T>,
    second: Line<T>,
    /// The twiddle factors of column `j` are row `j / WIDTH` of these times row `j % WIDTH` of
    /// `fine`. One table would be as large as the array.
    coarse: Vec<Complex<T>>,
    fine: Vec<Complex<T>>,
    /// For real points, the factors of [`unpaired`], up to the middle term.
    pairing: Vec<Complex<T>>,
}

impl<T: Real> Long<T> {
    /// The plan, if the length is great enough and has two large factors.
    pub fn new(kind: Kind, len: usize) -> Option<Self> {
        let is_real = matches!(kind, Kind::FromReal | Kind::ToReal);
        let points = if is_real { len / 2 } else { len };
        if points < MIN_POINTS || is_real && len % 2 == 1 {
            return None;
        }
        let rows = (MIN_SIDE..=points.isqrt()).rfind(|&rows| points.is_multiple_of(rows))?;
        let columns = points / rows;
        let (direction, sign) = match kind {
            Kind::Forward | Kind::FromReal => (Kind::Forward, -1.0),
            Kind::Backward | Kind::ToReal => (Kind::Backward, 1.0),
        };
        let table = |count: usize, step: usize| {
            let steps = (0..count).flat_map(|j| (0..rows).map(move |k| j * step * k));
            steps.map(|steps| root(sign, steps, points)).collect()
        };
        // A further quarter turn saves a product with `i`.
        let pairing = (0..=points / 2).map(|k| root(sign, 2 * k + points, 2 * len));
        Some(Self {
            kind,
            rows,
            columns,
            first: Line::new(direction, rows),
            second: Line::new(direction, columns),
            coarse: table(columns.div_ceil(WIDTH), WIDTH),
            fine: table(WIDTH, 1),
            pairing: if is_real { pairing.collect() } else { Vec::new() },
        })
    }

    fn complex(&self, input: &[Complex<T>], output: &mut [Complex<T>], threads: Threads) {
        let Self { rows, columns, .. } = *self;
        let mut rest = &mut *output;
        let shares = threads.shares(columns.div_ceil(WIDTH)).map(|tiles| {
            let len = rest.len().min(tiles.len() * WIDTH * rows);
            (tiles.start, rest.split_off_mut(..len).expect("it is no longer"))
        });
        threads.each(shares, |(first, output)| {
            scratch::with([2 * WIDTH * rows, self.first.scratch_len()], |[lines, scratch]| {
                for (tile, output) in (first..).zip(output.chunks_mut(WIDTH * rows)) {
                    let lines = &mut lines[..2 * output.len()];
                    let row = |i: usize| &input[i * columns + tile * WIDTH..];
                    tiles::gather(row, rows, cast_slice_mut(lines));
                    self.first.apply(lines, cast_slice_mut(output), scratch);
                    self.twiddle(tile, output);
                }
            });
        });
        tiles::transform(&self.second, None::<&[Complex<T>]>, output, rows, threads);
    }

    fn twiddle(&self, tile: usize, lines: &mut [Complex<T>]) {
        let coarse = &self.coarse[tile * self.rows..][..self.rows];
        for (line, fine) in lines.chunks_exact_mut(self.rows).zip(self.fine.chunks_exact(self.rows))
        {
            line.iter_mut().zip(coarse).zip(fine).for_each(|((z, a), b)| *z = *z * (a * b));
        }
    }

    fn of_real(&self, input: &[Complex<T>], output: &mut [Complex<T>], threads: Threads) {
        let points = input.len();
        self.complex(input, &mut output[..points], threads);
        let Complex { re, im } = output[0];
        (output[0], output[points]) = ((re + im).into(), (re - im).into());
        self.unpair(None, &mut output[..points], T::of(0.5), threads);
    }

    fn to_real(&self, input: &[Complex<T>], output: &mut [Complex<T>], threads: Threads) {
        let points = output.len();
        scratch::with([points], |[paired]| {
            let (first, last) = (input[0].re, input[points].re);
            paired[0] = Complex::new(first + last, first - last);
            self.unpair(Some(input), paired, T::one(), threads);
            self.complex(paired, output, threads);
        });
    }

    /// Applies [`unpaired`] to all terms but the first, from `input` or in place.
    fn unpair(
        &self,
        input: Option<&[Complex<T>]>,
        terms: &mut [Complex<T>],
        scale: T,
        threads: Threads,
    ) {
        let (points, pairs) = (terms.len(), (terms.len() - 1) / 2);
        if points % 2 == 0 {
            let middle = input.unwrap_or(terms)[points / 2];
            terms[points / 2] = middle.conj() * (scale + scale);
        }
        let mut rest = &mut terms[1..];
        let shares = threads.shares(pairs).map(|share| {
            let low = rest.split_off_mut(..share.len()).expect("the shares add up");
            let high = rest.split_off_mut(rest.len() - share.len()..).expect("the shares add up");
            (share.start + 1, low, high)
        });
        threads.each(shares, |(first, low, high)| {
            if let Some(input) = input {
                low.copy_from_slice(&input[first..][..low.len()]);
                high.copy_from_slice(&input[points + 1 - first - low.len()..][..low.len()]);
            }
            for ((a, b), &w) in
                low.iter_mut().zip(high.iter_mut().rev()).zip(&self.pairing[first..])
            {
                [*a, *b] = unpaired(*a, *b, w).map(|z| z * scale);
            }
        });
    }
}

impl<T: Real> Transform for Long<T> {
    fn run(&self, input: &[u8], output: &mut [u8], threads: Threads) {
        let points = self.rows * self.columns;
        let from = points + usize::from(self.kind == Kind::ToReal);
        let to = points + usize::from(self.kind == Kind::FromReal);
        let lines = |input: &[Complex<T>], output: &mut [Complex<T>], threads| {
            for (x, y) in input.chunks_exact(from).zip(output.chunks_exact_mut(to)) {
                match self.kind {
                    Kind::Forward | Kind::Backward => self.complex(x, y, threads),
                    Kind::FromReal => self.of_real(x, y, threads),
                    Kind::ToReal => self.to_real(x, y, threads),
                }
            }
        };
        by_blocks((cast_slice(input), from), (cast_slice_mut(output), to), threads, lines);
    }
}

/// Takes terms `k` and `-k` of the transform of paired points to twice those of the real points.
/// With the conjugate factor it goes the other way.
#[inline]
fn unpaired<T: Real>(a: Complex<T>, b: Complex<T>, factor: Complex<T>) -> [Complex<T>; 2] {
    let (even, odd) = (a + b.conj(), (a - b.conj()) * factor);
    [even + odd, (even - odd).conj()]
}

/// `exp(±2πi steps / len)`, for less than one turn.
fn root<T: Real>(sign: f64, steps: usize, len: usize) -> Complex<T> {
    // An angle nearer to zero is rounded less.
    let steps = if 2 * steps > len { -((len - steps) as f64) } else { steps as f64 };
    let (sin, cos) = (sign * TAU * steps / len as f64).sin_cos();
    Complex::new(T::of(cos), T::of(sin))
}
