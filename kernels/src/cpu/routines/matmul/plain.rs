//! The products that work on every CPU.

use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef};
use jounce_numerics::product::{self, Factor};

use super::product::{Matrix, Product};
use crate::cpu::routines::number::Number;
use crate::cpu::routines::operand::{Source, dense, output};

/// # Safety
/// The product must be valid.
pub(super) unsafe fn library<T: ComplexField + Number>(product: &Product<T>) {
    for Product { m, n, k, a, b, c, .. } in product.each() {
        // SAFETY: the caller's promise. With `Accum::Replace` the result is only written.
        let (a, b, c) = unsafe {
            let view = |x: Matrix<T>, rows, columns| {
                MatRef::from_raw_parts(x.first, rows, columns, x.strides[0], x.strides[1])
            };
            let c = MatMut::from_raw_parts_mut(c.first, m, n, c.strides[0], c.strides[1]);
            (view(a, m, k), view(b, k, n), c)
        };
        let accum = if product.add { Accum::Add } else { Accum::Replace };
        product::product(c, accum, Factor::plain(a), Factor::plain(b), T::ONE);
    }
}

/// # Safety
/// The product must be valid, and the rows of its result contiguous.
pub(super) unsafe fn looped<T: Number>(product: &Product<T>) {
    let rows = product.each().flat_map(|one| (0..one.m).map(move |i| (one, i)));
    for (Product { n, k, a, b, c, .. }, i) in rows {
        // SAFETY: the caller's promise; every index is within its axis.
        unsafe {
            let row = output(c.at(i, 0), n);
            let sums = if product.add {
                row.assume_init_mut()
            } else {
                Source::Repeated(T::ZERO).copy_to(0, row)
            };
            if b.strides[1] == 1 && n > 1 {
                for term in 0..k {
                    let (factor, row) = (*a.at(i, term), Source::Dense(dense(b.at(term, 0), n)));
                    row.zip(0, sums, |sum, x| *sum = sum.plus(factor.times(x)));
                }
            } else {
                for (j, sum) in sums.iter_mut().enumerate() {
                    let terms = (0..k).map(|term| (*a.at(i, term)).times(*b.at(term, j)));
                    *sum = terms.fold(*sum, T::plus);
                }
            }
        }
    }
}
