//! A matrix of vectors, which is as many matrices as a vector has lanes.

use std::ops::{Index, IndexMut};

use super::lanes::{Lanes, Mask, Reals};
use crate::linalg::Stack;

/// Those of the widest vector.
const MAX_LANES: usize = 16;

pub(super) struct Grid<'a, V> {
    pub cells: &'a mut [V],
    pub rows: usize,
    pub columns: usize,
}

impl<'a, V: Lanes> Grid<'a, V> {
    /// Takes its cells from the front of `room`.
    #[inline(always)]
    pub fn take(room: &mut &'a mut [V], [rows, columns]: [usize; 2]) -> Self {
        let cells = room.split_off_mut(..rows * columns).expect("there is room for every grid");
        Self { cells, rows, columns }
    }

    /// The first rows, and the others.
    #[inline(always)]
    pub fn split(&mut self, rows: usize) -> [Grid<'_, V>; 2] {
        let (mut rest, columns) = (&mut *self.cells, self.columns);
        [Grid::take(&mut rest, [rows, columns]), Grid::take(&mut rest, [self.rows - rows, columns])]
    }

    /// Fills the lanes from `count` matrices. Spare lanes repeat the last of them.
    #[inline(always)]
    pub fn load(&mut self, stack: Stack<V::Number>, count: usize) {
        let Stack { elements, strides: [next, down, across] } = stack;
        if self.cells.is_empty() {
            return;
        }
        // With one length for all, a place is checked once and not for each lane.
        let span = (self.rows - 1) * down + (self.columns - 1) * across + 1;
        let mut matrices = [&elements[..span]; MAX_LANES];
        for (lane, matrix) in matrices[..V::COUNT].iter_mut().enumerate() {
            *matrix = &elements[lane.min(count - 1) * next..][..span];
        }
        for i in 0..self.rows {
            for (j, cell) in self.row(i).iter_mut().enumerate() {
                for (lane, matrix) in matrices[..V::COUNT].iter().enumerate() {
                    cell.set(lane, matrix[i * down + j * across]);
                }
            }
        }
    }

    #[inline(always)]
    pub fn row(&mut self, i: usize) -> &mut [V] {
        &mut self.cells[i * self.columns..][..self.columns]
    }

    /// Row `i`, and a later one.
    #[inline(always)]
    pub fn two_rows(&mut self, i: usize, later: usize) -> [&mut [V]; 2] {
        let (head, tail) = self.cells.split_at_mut(later * self.columns);
        [&mut head[i * self.columns..][..self.columns], &mut tail[..self.columns]]
    }

    /// Writes as many matrices as fit.
    #[inline(always)]
    pub fn store(&self, results: &mut [V::Number]) {
        let len = self.cells.len();
        if let Some(all) = results.get_mut(..V::COUNT * len) {
            for (place, cell) in self.cells.iter().enumerate() {
                for lane in 0..V::COUNT {
                    all[lane * len + place] = cell.get(lane);
                }
            }
            return;
        }
        for (lane, result) in results.chunks_mut(len).enumerate() {
            for (x, cell) in result.iter_mut().zip(&*self.cells) {
                *x = cell.get(lane);
            }
        }
    }

    #[inline(always)]
    pub fn set_identity(&mut self) {
        for i in 0..self.rows {
            for j in 0..self.columns {
                self[(i, j)] = self[(i, j)].like(f64::from(i == j));
            }
        }
    }

    /// Exchanges two columns in the chosen lanes.
    #[inline(always)]
    pub fn swap_columns(&mut self, mask: Mask<V>, p: usize, q: usize) {
        for i in 0..self.rows {
            let (x, y) = (self[(i, p)], self[(i, q)]);
            (self[(i, p)], self[(i, q)]) = (V::select(mask, y, x), V::select(mask, x, y));
        }
    }

    /// Scales the largest element to about one, and returns the factor that undoes that.
    #[inline(always)]
    pub fn normalise(&mut self, zero: V::Real) -> V::Real {
        let mut largest = zero;
        for cell in &*self.cells {
            largest = largest.max(cell.abs1());
        }
        let magnitude = largest.magnitude();
        let shrink = zero.splat(1.0) / magnitude;
        for cell in &mut *self.cells {
            *cell = cell.scale(shrink);
        }
        magnitude
    }
}

impl<V> Index<(usize, usize)> for Grid<'_, V> {
    type Output = V;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &V {
        &self.cells[i * self.columns + j]
    }
}

impl<V> IndexMut<(usize, usize)> for Grid<'_, V> {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut V {
        &mut self.cells[i * self.columns + j]
    }
}
