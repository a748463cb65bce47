//! Strided views of one matrix product. Making a view is safe; only using its addresses is not.

use std::ops::Range;
use std::ptr;

use crate::layout::Layout;

/// Element `(i, j)` lies at `first + i * strides[0] + j * strides[1]`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Matrix<T> {
    pub first: *mut T,
    pub strides: [isize; 2],
    /// The distance to the next matrix of a batch.
    pub next: isize,
}

// SAFETY: a matrix is only an address, and whoever goes through it answers for that.
unsafe impl<T> Send for Matrix<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Matrix<T> {}

impl<T: Copy> Matrix<T> {
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut T {
        let [down, across] = self.strides;
        self.first.wrapping_offset(row as isize * down + column as isize * across)
    }

    /// The matrix whose first element is `(row, column)` of this one.
    #[inline(always)]
    pub fn from(self, row: usize, column: usize) -> Self {
        Self { first: self.at(row, column), ..self }
    }

    /// A later matrix of the batch.
    #[inline(always)]
    pub fn nth(self, index: usize) -> Self {
        Self { first: self.first.wrapping_offset(index as isize * self.next), ..self }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }
}

/// A batch of `c[m, n] = a[m, k] * b[k, n]`. It is *valid* if `a` and `b` can be read, and `c` can
/// be written and is used by nothing else. An axis of length one has stride one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Product<T> {
    /// The products in the batch.
    pub count: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: Matrix<T>,
    pub b: Matrix<T>,
    pub c: Matrix<T>,
    /// Whether the sums are added to what `c` holds.
    pub add: bool,
}

impl Product<()> {
    /// One product of a batch, and where each operand's matrices start. Products that share their
    /// right operand become one, if their left operands are evenly spaced rows.
    pub fn of(a: &Layout, b: &Layout) -> (Self, [Layout; 2]) {
        let rank = a.sizes.len() - 2;
        let leading =
            |layout: &Layout, axes| Layout::from_axes(layout.axes().take(axes), 0).merged();
        let axis = |layout: &Layout, i: usize| (layout.sizes[rank + i], layout.strides[rank + i]);
        let (mut batches, mut rows) = ([leading(a, rank), leading(b, rank)], axis(a, 0));
        let stacked = leading(a, rank + 1);
        if stacked.sizes.len() == 1 && batches[1].strides.iter().all(|&stride| stride == 0) {
            (batches, rows) = (Default::default(), (stacked.sizes[0], stacked.strides[0]));
        }
        let (m, k, n) = (rows.0, axis(a, 1).0, axis(b, 1).0);
        let next = batches.each_ref().map(|starts| starts.strides.last().copied().unwrap_or(0));
        let matrix = |axes: [(usize, isize); 2], next| Matrix {
            next,
            first: ptr::null_mut(),
            strides: axes.map(|(size, stride)| if size == 1 { 1 } else { stride }),
        };
        let (a, b) =
            (matrix([rows, axis(a, 1)], next[0]), matrix([axis(b, 0), axis(b, 1)], next[1]));
        let c = matrix([(m, n as isize), (n, 1)], (m * n) as isize);
        (Self { count: 1, m, n, k, a, b, c, add: false }, batches)
    }
}

impl<T: Copy> Product<T> {
    /// The same shapes and strides at other addresses.
    #[inline(always)]
    pub fn at<U>(&self, a: *const U, b: *const U, c: *mut U) -> Product<U> {
        let &Self { count, m, n, k, add, .. } = self;
        let moved = |Matrix { strides, next, .. }, first| Matrix { first, strides, next };
        let (a, b) = (moved(self.a, a.cast_mut()), moved(self.b, b.cast_mut()));
        Product { count, m, n, k, a, b, c: moved(self.c, c), add }
    }

    #[inline(always)]
    pub fn cast<U>(&self) -> Product<U> {
        self.at(self.a.first.cast(), self.b.first.cast(), self.c.first.cast())
    }

    /// One product of the batch.
    #[inline(always)]
    pub fn nth(&self, i: usize) -> Self {
        Self { count: 1, a: self.a.nth(i), b: self.b.nth(i), c: self.c.nth(i), ..*self }
    }

    /// The products of the batch, one by one.
    #[inline(always)]
    pub fn each(&self) -> impl Iterator<Item = Self> {
        (0..self.count).map(|i| self.nth(i))
    }

    /// The same sums, as `cᵀ = bᵀ aᵀ`.
    #[inline(always)]
    pub fn transposed(&self) -> Self {
        let (a, b, c) = (self.b.transposed(), self.a.transposed(), self.c.transposed());
        Self { m: self.n, n: self.m, a, b, c, ..*self }
    }

    /// The product that gives some rows of the result.
    #[inline(always)]
    pub fn rows(&self, rows: Range<usize>) -> Self {
        Self {
            m: rows.len(),
            a: self.a.from(rows.start, 0),
            c: self.c.from(rows.start, 0),
            ..*self
        }
    }

    /// The product that gives some columns of the result.
    #[inline(always)]
    pub fn columns(&self, columns: Range<usize>) -> Self {
        self.transposed().rows(columns).transposed()
    }

    /// The product that gives some terms of every sum.
    #[inline(always)]
    pub fn terms(&self, terms: Range<usize>) -> Self {
        let (a, b) = (self.a.from(0, terms.start), self.b.from(terms.start, 0));
        Self { k: terms.len(), a, b, ..*self }
    }
}
