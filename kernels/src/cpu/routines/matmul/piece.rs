//! A product that its caller runs on one thread, a block of rows or of terms at a time.

use jounce_ir::{DType, with_element};

use super::{Matmul, Product};
#[cfg(target_arch = "x86_64")]
use super::{Method, vectors::Vectors};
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

    /// The kernels that pack the right operand, if there is only one and that pays.
    #[cfg(target_arch = "x86_64")]
    fn packer(&self) -> Option<Vectors> {
        let Matmul { product, method: Method::Vectors(vectors), batches, .. } = &self.matmul else {
            return None;
        };
        let packs = batches[0].elements() == 1 && vectors.packed_bytes(self.dtype, product) > 0;
        packs.then_some(*vectors)
    }

    /// The room that [`Self::pack`] needs, which is none if the right operand is read where it lies.
    pub fn packed_bytes(&self) -> usize {
        #[cfg(target_arch = "x86_64")]
        if let Some(vectors) = self.packer() {
            return vectors.packed_bytes(self.dtype, &self.matmul.product);
        }
        0
    }

    /// Prepares a right operand that many blocks of rows share. Returns what [`Self::rows`] takes
    /// in its place.
    ///
    /// # Safety
    /// `b` must be the first element of an operand with the planned layout, and `room` must have
    /// [`Self::packed_bytes`] bytes that start a cache line.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub unsafe fn pack(&self, b: *const u8, room: *mut u8) -> *const u8 {
        #[cfg(target_arch = "x86_64")]
        if let Some(vectors) = self.packer() {
            with_element!(self.dtype, T => {
                let product = self.matmul.product.at::<T>(std::ptr::null(), b.cast(), room.cast());
                // SAFETY: the caller's promise; packing does not read the left operand.
                unsafe { vectors.pack(&product) }
            });
            return room;
        }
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
                #[cfg(target_arch = "x86_64")]
                if let Some(vectors) = self.packer() {
                    return vectors.run_packed(&Product { m: rows, ..first });
                }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Buffer;

    /// Small whole numbers, whose sums are exact in any order.
    fn matrix(rows: usize, columns: usize, transposed: bool) -> (Vec<f32>, Layout) {
        let strides = if transposed { [1, rows as isize] } else { [columns as isize, 1] };
        let values = (0..rows * columns).map(|i| (i * i % 11) as f32 - 5.0).collect();
        (values, Layout::from_axes([rows, columns].into_iter().zip(strides), 0))
    }

    #[test]
    fn blocks_of_rows_or_terms_give_the_whole_product() {
        let shapes = [
            [100, 3, 530],
            [100, 140, 70],
            [9, 33, 1],
            [2, 40, 20],
            [1, 531, 270],
            [1, 34, 4100],
            [9, 530, 140],
        ];
        for ([m, k, n], form) in shapes.into_iter().flat_map(|s| (0..4).map(move |form| (s, form)))
        {
            let ((a, left), (b, right)) = (matrix(m, k, form & 1 > 0), matrix(k, n, form & 2 > 0));
            let at = |x: &[f32], layout: &Layout, i: usize, j: usize| {
                x[i * layout.strides[0] as usize + j * layout.strides[1] as usize..].as_ptr()
            };
            let piece = Piece::plan(DType::F32, &left, &right);
            let room = Buffer::uninit(piece.packed_bytes()).unwrap();
            let (mut by_rows, mut by_terms) = (vec![f32::NAN; m * n], vec![f32::NAN; m * n]);
            // SAFETY: every block lies within the matrices.
            let expected: Vec<f32> = unsafe {
                let packed = piece.pack(b.as_ptr().cast(), room.as_ptr());
                for row in (0..m).step_by(37) {
                    let (a, result) = (at(&a, &left, row, 0), by_rows[row * n..].as_mut_ptr());
                    piece.rows(37.min(m - row), a.cast(), packed, result.cast());
                }
                for term in (0..k).step_by(25) {
                    let operands = [at(&a, &left, 0, term).cast(), at(&b, &right, term, 0).cast()];
                    piece.terms(25.min(k - term), operands, by_terms.as_mut_ptr().cast(), term > 0);
                }
                let term = |i, t| *at(&a, &left, i / n, t) * *at(&b, &right, t, i % n);
                (0..m * n).map(|i| (0..k).map(|t| term(i, t)).sum()).collect()
            };
            assert!(by_rows == expected && by_terms == expected, "{left:?} x {right:?}");
        }
    }
}
