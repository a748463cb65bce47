//! One long transform as many short ones, which stay in cache and share out among threads.
//!
//! This is the four-step method. The points are a matrix. Its columns are transformed, turned by
//! twiddle factors and stored as rows; the columns of that matrix are then transformed in place.
//! Real points go in pairs, as half as many complex ones.

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;

use super::line::Line;
use super::pairs::Pairs;
use super::tiles::{self, WIDTH};
use super::{Kind, Real, Threads, Transform, by_blocks, root, scratch, vectorised};
use crate::memory::{self, OutOfMemory};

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
    /// For real points.
    pairs: Option<Pairs<T>>,
}

impl<T: Real> Long<T> {
    /// The plan, if the length is great enough and has two large factors.
    pub fn new(kind: Kind, len: usize) -> Result<Option<Self>, OutOfMemory> {
        let is_real = matches!(kind, Kind::FromReal | Kind::ToReal);
        let points = if is_real { len / 2 } else { len };
        if points < MIN_POINTS || is_real && len % 2 == 1 {
            return Ok(None);
        }
        let rows = (MIN_SIDE..=points.isqrt()).rfind(|&rows| points.is_multiple_of(rows));
        let Some(rows) = rows else { return Ok(None) };
        let columns = points / rows;
        let direction = if kind.is_forward() { Kind::Forward } else { Kind::Backward };
        let table = |count: usize, step: usize| {
            memory::collect(
                (0..count * rows).map(|i| root(kind, i / rows * step * (i % rows), points)),
            )
        };
        Ok(Some(Self {
            kind,
            rows,
            columns,
            first: Line::new(direction, rows)?,
            second: Line::new(direction, columns)?,
            coarse: table(columns.div_ceil(WIDTH), WIDTH)?,
            fine: table(WIDTH, 1)?,
            pairs: is_real.then(|| Pairs::new(kind, len)).transpose()?,
        }))
    }

    fn complex(
        &self,
        input: &[Complex<T>],
        output: &mut [Complex<T>],
        threads: Threads,
    ) -> Result<(), OutOfMemory> {
        let Self { rows, columns, .. } = *self;
        let mut rest = &mut *output;
        let shares = threads.shares(columns.div_ceil(WIDTH)).map(|tiles| {
            let len = rest.len().min(tiles.len() * WIDTH * rows);
            (tiles.start, rest.split_off_mut(..len).expect("it is no longer"))
        });
        threads.try_each(shares, |(first, output)| {
            scratch::with([2 * WIDTH * rows, self.first.scratch_len()], |[lines, scratch]| {
                for (tile, output) in (first..).zip(output.chunks_mut(WIDTH * rows)) {
                    let lines = &mut lines[..2 * output.len()];
                    let row = |i: usize| &input[i * columns + tile * WIDTH..];
                    tiles::gather(row, rows, cast_slice_mut(lines));
                    self.first.apply(lines, cast_slice_mut(output), scratch);
                    vectorised(
                        #[inline(always)]
                        || self.twiddle(tile, output),
                    );
                }
            })
        })?;
        tiles::transform(&self.second, None::<&[Complex<T>]>, output, rows, threads)
    }

    #[inline(always)]
    fn twiddle(&self, tile: usize, lines: &mut [Complex<T>]) {
        let coarse = &self.coarse[tile * self.rows..][..self.rows];
        for (line, fine) in lines.chunks_exact_mut(self.rows).zip(self.fine.chunks_exact(self.rows))
        {
            for ((z, &a), &b) in line.iter_mut().zip(coarse).zip(fine) {
                *z = *z * (a * b);
            }
        }
    }

    fn line(
        &self,
        input: &[Complex<T>],
        output: &mut [Complex<T>],
        threads: Threads,
    ) -> Result<(), OutOfMemory> {
        match &self.pairs {
            None => self.complex(input, output, threads),
            Some(pairs) if self.kind == Kind::FromReal => {
                self.complex(input, &mut output[..input.len()], threads)?;
                pairs.split(output, threads);
                Ok(())
            }
            Some(pairs) => scratch::with([output.len()], |[terms]| {
                pairs.join(input, terms, threads);
                self.complex(terms, output, threads)
            })?,
        }
    }
}

impl<T: Real> Transform for Long<T> {
    fn run(&self, input: &[u8], output: &mut [u8], threads: Threads) -> Result<(), OutOfMemory> {
        let points = self.rows * self.columns;
        let from = points + usize::from(self.kind == Kind::ToReal);
        let to = points + usize::from(self.kind == Kind::FromReal);
        let lines = |input: &[Complex<T>], output: &mut [Complex<T>], threads| {
            let mut lines = input.chunks_exact(from).zip(output.chunks_exact_mut(to));
            lines.try_for_each(|(x, y)| self.line(x, y, threads))
        };
        by_blocks((cast_slice(input), from), (cast_slice_mut(output), to), threads, lines)
    }
}
