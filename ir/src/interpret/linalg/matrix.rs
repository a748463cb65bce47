//! The dense complex matrix that the reference algorithms work on.

use std::ops::{Index, IndexMut};

use crate::Complex64;

/// Elements in row-major order.
#[derive(Clone)]
pub(super) struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub elements: Vec<Complex64>,
}

impl Matrix {
    pub fn new(rows: usize, columns: usize, element: impl Fn(usize, usize) -> Complex64) -> Self {
        let elements = (0..rows * columns).map(|k| element(k / columns, k % columns)).collect();
        Self { rows, columns, elements }
    }

    pub fn identity(size: usize) -> Self {
        Self::new(size, size, |i, j| f64::from(i == j).into())
    }

    pub fn row(values: &[f64]) -> Self {
        Self::new(1, values.len(), |_, j| values[j].into())
    }

    pub fn map(&self, map: impl Fn(Complex64) -> Complex64) -> Self {
        Self::new(self.rows, self.columns, |i, j| map(self[(i, j)]))
    }

    /// This matrix with zeros at the places that are not to be kept.
    pub fn only(&self, keep: impl Fn(usize, usize) -> bool) -> Self {
        let element = |i, j| if keep(i, j) { self[(i, j)] } else { Complex64::ZERO };
        Self::new(self.rows, self.columns, element)
    }

    pub fn adjoint(&self) -> Self {
        Self::new(self.columns, self.rows, |i, j| self[(j, i)].conj())
    }

    /// The Hermitian matrix that has this lower triangle.
    pub fn mirrored(&self) -> Self {
        Self::new(self.rows, self.columns, |i, j| match i.cmp(&j) {
            std::cmp::Ordering::Less => self[(j, i)].conj(),
            std::cmp::Ordering::Equal => self[(i, i)].re.into(),
            std::cmp::Ordering::Greater => self[(i, j)],
        })
    }

    /// These columns, in this order.
    pub fn pick(&self, columns: &[usize]) -> Self {
        Self::new(self.rows, columns.len(), |i, j| self[(i, columns[j])])
    }

    pub fn first_columns(&self, count: usize) -> Self {
        Self::new(self.rows, count, |i, j| self[(i, j)])
    }

    pub fn above(mut self, below: Self) -> Self {
        self.rows += below.rows;
        self.elements.extend(below.elements);
        self
    }

    pub fn is_finite(&self) -> bool {
        self.elements.iter().all(|x| x.is_finite())
    }

    /// The length of a column from the row `first` on, without overflow or underflow.
    pub fn length(&self, column: usize, first: usize) -> f64 {
        (first..self.rows).fold(0.0, |length, i| self[(i, column)].norm().hypot(length))
    }
}

impl Index<(usize, usize)> for Matrix {
    type Output = Complex64;

    fn index(&self, (i, j): (usize, usize)) -> &Complex64 {
        &self.elements[i * self.columns + j]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut Complex64 {
        &mut self.elements[i * self.columns + j]
    }
}

/// `a / b`, which does not square `b`, and rounds once if `b` is real.
pub(super) fn divide(a: Complex64, b: Complex64) -> Complex64 {
    let scale = b.re.abs().max(b.im.abs());
    a / (b / scale) / scale
}
