//! A product that its caller runs on one thread, a block of rows or of terms at a time.

use jounce_ir::{DType, with_element};

use super::{Matmul, Product};
use crate::layout::Layout;

/// A product, planned for blocks of about the sizes of its layouts. A block may have any number of
/// rows or of terms, and has the planned strides. Its result is contiguous.
#[derive(Clone, Debug)]
pub struct Piece {
    dtype: DType,
    matmul: Matmul,
}

impl Piece {
    /// Plans `a @ b`, with or without batch axes.
    pub fn plan(dtype: DType, a: &Layout, b: &Layout) -> Self {
        Self { dtype, matmul: Matmul::plan(dtype, a, b) }
    }

    /// The room that [`Self::pack`] needs, which is none if the right operand is read where it lies.
    pub fn packed_bytes(&self) -> usize {
        0
    }

    /// Prepares a right operand that many blocks of rows share. Returns what [`Self::rows`] takes
    /// in its place.
    ///
    /// # Safety
    /// `b` must be the first element of an operand with the planned layout, and `room` must have
    /// [`Self::packed_bytes`] bytes that start a cache line.
    pub unsafe fn pack(&self, b: *const u8, _room: *mut u8) -> *const u8 {
        b
    }

    /// Writes `rows` rows of the result, counted through all batches. With batch axes, there may be
    /// no more than were planned.
    ///
    /// # Safety
    /// `a` and `result` must be the block's first elements, and `b` come from [`Self::pack`].
    /// Nothing else may use the result meanwhile.
    pub unsafe fn rows(&self, rows: usize, a: *const u8, b: *const u8, result: *mut u8) {
        let Matmul { product, method, batches, .. } = &self.matmul;
        with_element!(self.dtype, T => {
            let first = product.at::<T>(a.cast(), b.cast(), result.cast());
            // SAFETY: the caller's promise.
            unsafe {
                if batches[0].elements() == 1 {
                    method.run(&Product { m: rows, ..first });
                } else {
                    self.matmul.run_rows(&first, 0..rows);
                }
            }
        })
    }

    /// Writes the sums of `terms` terms to the result, or adds them to it.
    ///
    /// # Safety
    /// The product must have no batch axes, and `terms` be positive. `a` and `b` must be the block's
    /// first elements, not packed. Nothing else may use the result meanwhile.
    pub unsafe fn terms(&self, terms: usize, [a, b]: [*const u8; 2], result: *mut u8, add: bool) {
        let Matmul { product, method, .. } = &self.matmul;
        with_element!(self.dtype, T => {
            let first = product.at::<T>(a.cast(), b.cast(), result.cast());
            // SAFETY: the caller's promise.
            unsafe { method.run(&Product { k: terms, add, ..first }) };
        })
    }
}

impl std::fmt::Display for Piece {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "matmul {} {}", self.dtype, self.matmul)
    }
}
