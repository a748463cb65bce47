//! A matrix of vectors, which is as many matrices as a vector has lanes.

use std::ops::{Index, IndexMut};

use super::lanes::{Lanes, Mask, Reals};
use crate::linalg::Stack;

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
        for i in 0..self.rows {
            for j in 0..self.columns {
                let (cell, place) = (&mut self[(i, j)], i * down + j * across);
                for lane in 0..V::COUNT {
                    cell.set(lane, elements[lane.min(count - 1) * next + place]);
                }
            }
        }
    }

    /// Writes as many matrices as fit.
    #[inline(always)]
    pub fn store(&self, results: &mut [V::Number]) {
        for (lane, result) in (0..V::COUNT).zip(results.chunks_mut(self.cells.len().max(1))) {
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

    /// Exchanges two cells in the chosen lanes.
    #[inline(always)]
    pub fn swap(&mut self, mask: Mask<V>, a: (usize, usize), b: (usize, usize)) {
        let (x, y) = (self[a], self[b]);
        self[a] = V::select(mask, y, x);
        self[b] = V::select(mask, x, y);
    }

    #[inline(always)]
    pub fn swap_columns(&mut self, mask: Mask<V>, p: usize, q: usize) {
        for i in 0..self.rows {
            self.swap(mask, (i, p), (i, q));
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
