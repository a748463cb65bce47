//! Solves with a triangle.

use faer::{Conj, MatMut, MatRef};
use pulp::Arch;

use super::blocks::{copy, divide};
use crate::Threads;
use crate::linalg::Number;
use crate::product::Factor;

/// The most rows that are solved without halving them.
const BASE: usize = 16;
/// The columns that those are solved for at once.
const STRIP: usize = 32;

/// Whether there is no zero on the diagonal.
pub(super) fn is_regular<T: Number>(t: MatRef<T>) -> bool {
    (0..t.nrows()).all(|i| t[(i, i)] != T::zeroed())
}

/// One triangle of a square matrix.
#[derive(Clone, Copy)]
pub(super) struct Triangle<'a, T> {
    matrix: MatRef<'a, T>,
    lower: bool,
    /// Whether the diagonal counts as ones.
    unit: bool,
    conj: Conj,
}

impl<'a, T: Number> Triangle<'a, T> {
    pub fn new(matrix: MatRef<'a, T>, lower: bool) -> Self {
        Self { matrix, lower, unit: false, conj: Conj::No }
    }

    pub fn unit(self) -> Self {
        Self { unit: true, ..self }
    }

    pub fn conjugate(self) -> Self {
        Self { conj: Conj::Yes, ..self }
    }

    pub fn adjoint(self) -> Self {
        Self { matrix: self.matrix.transpose(), lower: !self.lower, ..self.conjugate() }
    }

    /// Solves in place.
    pub fn solve(self, b: MatMut<T>, threads: Threads) {
        let products = b.nrows() * b.nrows() * b.ncols();
        threads.by_columns(b, products, &|_, b| self.halve(b));
    }

    fn halve(self, b: MatMut<T>) {
        let n = b.nrows();
        if n <= BASE {
            return self.substitute(b);
        }
        let half = (n / 2).next_multiple_of(BASE);
        let (top, above, below, bottom) = self.matrix.split_at(half, half);
        let (head, tail) = b.split_at_row_mut(half);
        let ((first, mut known), between, (second, mut rest)) = if self.lower {
            ((top, head), below, (bottom, tail))
        } else {
            ((bottom, tail), above, (top, head))
        };
        Self { matrix: first, ..self }.halve(known.as_mut());
        let solved = Factor(known.as_ref(), Conj::No);
        Threads::ONE.subtract(rest.as_mut(), Factor(between, self.conj), solved);
        Self { matrix: second, ..self }.halve(rest);
    }

    fn substitute(self, mut b: MatMut<T>) {
        let (n, width) = b.shape();
        let mut t = [[T::zeroed(); BASE]; BASE];
        let mut square = MatMut::from_row_major_array_mut(&mut t).submatrix_mut(0, 0, n, n);
        match self.conj {
            Conj::No => square.copy_from(self.matrix),
            Conj::Yes => square.copy_from(self.matrix.conjugate()),
        }
        if width < 4 {
            return self.in_strips::<1>(&t, b);
        }
        Arch::new().dispatch(
            #[inline(always)]
            || self.in_strips::<STRIP>(&t, b.as_mut()),
        );
    }

    /// Solves for `W` columns at a time, with the row at hand in registers.
    #[inline(always)]
    fn in_strips<const W: usize>(self, t: &[[T; BASE]; BASE], mut b: MatMut<T>) {
        let ((n, width), mut x) = (b.shape(), [[T::zeroed(); W]; BASE]);
        for start in (0..width).step_by(W) {
            let strip = b.as_mut().subcols_mut(start, W.min(width - start));
            let sizes = strip.shape();
            copy(MatMut::from_row_major_array_mut(&mut x).get_mut(..n, ..sizes.1), strip.as_ref());
            for step in 0..n {
                let (i, known) =
                    if self.lower { (step, 0..step) } else { (n - 1 - step, n - step..n) };
                let mut row = x[i];
                for (&factor, solved) in t[i][known.clone()].iter().zip(&x[known]) {
                    for j in 0..W {
                        row[j] -= factor * solved[j];
                    }
                }
                if !self.unit {
                    divide(&mut row, t[i][i]);
                }
                x[i] = row;
            }
            copy(strip, MatRef::from_row_major_array(&x).get(..n, ..sizes.1));
        }
    }
}
