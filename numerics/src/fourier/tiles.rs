//! Transforms of columns, a few at a time: a tile of them is copied into lines that stay in cache.

use std::array;
use std::ops::Range;

use bytemuck::{Pod, cast_slice_mut};

use super::line::Line;
use super::{Real, Threads, scratch, vectorised};
use crate::memory::{self, OutOfMemory};

/// The side of the squares that are transposed in registers.
const SIDE: usize = 4;

/// The columns of a tile are a multiple of this, so that it uses whole cache lines.
pub(super) const WIDTH: usize = 16;

/// About the bytes in a tile of short columns.
const TILE_BYTES: usize = 16 << 10;

/// Transforms the columns of some matrices that have `inner` of them, from `input` or in place.
pub(super) fn transform<T: Real, I: Pod + Sync, O: Pod + Send>(
    line: &Line<T>,
    input: Option<&[I]>,
    output: &mut [O],
    inner: usize,
    threads: Threads,
) -> Result<(), OutOfMemory> {
    let ([from, to], [read, written]) = (line.elements(), line.numbers());
    let width = (TILE_BYTES / (from * size_of::<I>()) / WIDTH).max(1) * WIDTH;
    let width = width.min(inner.div_ceil(threads.count));
    let band =
        |block: usize, columns: Range<usize>, rows: &mut [&mut [O]], arrays: &mut Arrays<T>| {
            let [lines, results, scratch] = arrays;
            for first in (0..columns.len()).step_by(width) {
                let count = width.min(columns.len() - first);
                let (lines, results) =
                    (&mut lines[..count * read], &mut results[..count * written]);
                match input {
                    Some(input) => {
                        let corner = &input[block * from * inner + columns.start + first..];
                        gather(|i| &corner[i * inner..][..count], from, cast_slice_mut(lines));
                    }
                    None => gather(|i| &rows[i][first..][..count], from, cast_slice_mut(lines)),
                }
                line.apply(lines, results, scratch);
                vectorised(
                    #[inline(always)]
                    || scatter(cast_slice_mut(results), rows, first..first + count),
                );
            }
        };
    let lens = [width * read, width * written, line.scratch_len()];
    let blocks = output.chunks_exact_mut(to * inner).enumerate();
    if threads.count == 1 {
        let mut rows = memory::with_capacity(to)?;
        return scratch::with(lens, |mut arrays| {
            for (block, output) in blocks {
                rows.clear();
                rows.extend(output.chunks_exact_mut(inner));
                band(block, 0..inner, &mut rows, &mut arrays);
            }
        });
    }
    for (block, output) in blocks {
        threads.try_each(
            bands(output, inner, width, threads)?.into_iter(),
            |(columns, mut rows)| {
                scratch::with(lens, |mut arrays| band(block, columns, &mut rows, &mut arrays))
            },
        )?;
    }
    Ok(())
}

/// Room for the lines of a tile, for their transforms, and for the transform's own use.
type Arrays<'a, T> = [&'a mut [T]; 3];

/// Some columns of a matrix, and their part of each row.
type Band<'a, T> = (Range<usize>, Vec<&'a mut [T]>);

/// Cuts a matrix into a band of whole tiles for each thread.
fn bands<T>(
    matrix: &mut [T],
    inner: usize,
    width: usize,
    threads: Threads,
) -> Result<Vec<Band<'_, T>>, OutOfMemory> {
    let mut rows = memory::collect(matrix.chunks_exact_mut(inner))?;
    let band = |tiles: Range<usize>| {
        let columns = tiles.start * width..inner.min(tiles.end * width);
        let parts = rows.iter_mut().map(|row| row.split_off_mut(..columns.len()));
        let parts = memory::collect(parts.map(|part| part.expect("the bands add up")))?;
        Ok((columns, parts))
    };
    threads.shares(inner.div_ceil(width)).map(band).collect()
}

/// Copies the columns of `len` rows into consecutive lines.
pub(super) fn gather<'a, T: Pod>(row: impl Fn(usize) -> &'a [T], len: usize, lines: &mut [T]) {
    vectorised(
        #[inline(always)]
        || gather_squares(row, len, lines),
    );
}

#[inline(always)]
fn gather_squares<'a, T: Pod>(row: impl Fn(usize) -> &'a [T], len: usize, lines: &mut [T]) {
    let count = lines.len() / len;
    let (whole_rows, whole_columns) = (len / SIDE * SIDE, count / SIDE * SIDE);
    for i in (0..whole_rows).step_by(SIDE) {
        let rows: [&[T]; SIDE] = array::from_fn(|r| &row(i + r)[..count]);
        for j in (0..whole_columns).step_by(SIDE) {
            let square = transposed(rows.map(|row| &row[j..]));
            for (c, column) in square.iter().enumerate() {
                lines[(j + c) * len + i..][..SIDE].copy_from_slice(column);
            }
        }
        for j in whole_columns..count {
            lines[j * len + i..][..SIDE].copy_from_slice(&rows.map(|row| row[j]));
        }
    }
    for i in whole_rows..len {
        lines[i..].iter_mut().step_by(len).zip(row(i)).for_each(|(slot, &x)| *slot = x);
    }
}

/// Copies consecutive lines into some columns of `rows`.
#[inline(always)]
fn scatter<T: Pod>(lines: &[T], rows: &mut [&mut [T]], columns: Range<usize>) {
    let (len, whole_columns) = (rows.len(), columns.len() / SIDE * SIDE);
    let (groups, rest) = rows.as_chunks_mut::<SIDE>();
    for (i, group) in (0..).step_by(SIDE).zip(groups) {
        let mut rows = group.each_mut().map(|row| &mut row[columns.clone()]);
        for j in (0..whole_columns).step_by(SIDE) {
            let square = transposed(array::from_fn(|c| &lines[(j + c) * len + i..]));
            for (row, part) in rows.iter_mut().zip(&square) {
                row[j..][..SIDE].copy_from_slice(part);
            }
        }
        for j in whole_columns..columns.len() {
            rows.iter_mut().zip(&lines[j * len + i..]).for_each(|(row, &x)| row[j] = x);
        }
    }
    for (i, row) in (len - rest.len()..).zip(rest) {
        let column = lines[i..].iter().step_by(len);
        row[columns.clone()].iter_mut().zip(column).for_each(|(slot, &x)| *slot = x);
    }
}

/// The transpose of the square with which these rows start.
#[inline(always)]
fn transposed<T: Pod>(rows: [&[T]; SIDE]) -> [[T; SIDE]; SIDE] {
    let square = rows.map(|row| *row.first_chunk::<SIDE>().expect("the square is whole"));
    array::from_fn(|j| array::from_fn(|i| square[i][j]))
}
