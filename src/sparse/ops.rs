//! The ops that exist for the sake of sparse arrays. Each takes dense ones too.

use jounce_ir::{Error, Op, Sparse, Storage};

use super::construct::pattern_of_rows;
use super::sampling::sampled;
use crate::array::{Array, named};
use crate::ops::{Operand, ToAxes, as_array, as_indices, differ, promoted};

/// The sum of all the arrays. It is sparse if they all are.
///
/// ```
/// # use jounce::prelude::*;
/// let x = array([0, 2, 0]).to_storage(Storage::RowSparse);
/// let total = add_n([&x, &x, &x]);
/// assert_eq!((total.storage(), total.to_string()), (Storage::RowSparse, "[0 6 0]".into()));
/// ```
#[track_caller]
pub fn add_n(terms: impl IntoIterator<Item: Operand>) -> Array {
    // The iterator may be the user's code, whose errors are not this op's.
    let terms: Vec<_> = terms.into_iter().collect();
    named("add_n", || {
        if terms.is_empty() {
            return Err(Error::new("add_n", "there is no array to add"));
        }
        // A running total would merge the first pattern again for each term.
        let mut sums = promoted(&terms)?;
        while sums.len() > 1 {
            let add = |pair: &[Array]| pair[1..].iter().fold(pair[0].clone(), |a, b| a + b);
            sums = sums.chunks(2).map(add).collect();
        }
        Ok(sums.remove(0))
    })
}

/// The entries of `a.matmul(b)` that `pattern` stores, computed without the others, like PyTorch's
/// `sampled_addmm`. The values of the pattern play no part.
///
/// ```
/// # use jounce::prelude::*;
/// let pattern = array([[0, 1], [1, 0]]).to_storage(Storage::Csr);
/// let product = sparse::sampled_matmul(&pattern, array([[1], [2]]), array([[3, 4]]));
/// assert_eq!(product.to_string(), "[[0 4]\n [6 0]]");
/// ```
#[track_caller]
pub fn sampled_matmul(pattern: &Array, a: impl Operand, b: impl Operand) -> Array {
    named("sampled_matmul", || {
        let product = sampled(|| as_array(a.arg()).map(|a| a.matmul(b)))?;
        let (have, want) = (&product.ty()?.shape, &pattern.ty()?.shape);
        if have.rank() != want.rank() || have.iter().zip(want.iter()).any(|(a, b)| differ(a, b)) {
            let cause = format!("the product has the shape {have}, but the pattern {want}");
            return Err(Error::new("sampled_matmul", cause));
        }
        Ok(Array::apply(Op::Sparse(Sparse::Mask), &[&product, pattern]))
    })
}

impl Array {
    /// The row-sparse array that stores just these rows of this one. They may come in any order,
    /// and more than once.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([1, 2, 0, 4]).to_storage(Storage::RowSparse);
    /// assert_eq!(x.retain(array([3, 0])).to_string(), "[1 0 0 4]");
    /// ```
    #[track_caller]
    pub fn retain(&self, rows: impl Operand) -> Self {
        named("retain", || {
            let shape = &self.ty()?.shape;
            Storage::RowSparse.check(shape).map_err(|cause| Error::new("retain", cause))?;
            let pattern = pattern_of_rows(&as_array(rows.arg())?.flatten(), &shape[0])?;
            Ok(Self::apply(Op::Sparse(Sparse::Mask), &[self, &pattern]))
        })
    }

    /// The sum of the squares. Of a row-sparse array it is row-sparse if the axes are kept and the
    /// first is not among them.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([[0, 0], [3, 4]]).to_storage(Storage::RowSparse);
    /// let sums = x.square_sum(keep(1));
    /// assert_eq!((sums.storage(), sums.to_vec::<i64>()?), (Storage::RowSparse, vec![0, 25]));
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn square_sum(&self, axes: impl ToAxes) -> Self {
        named("square_sum", || {
            let ty = self.ty()?;
            let along = axes.along(&ty.shape)?;
            let squares = self.widened()?.square();
            if ty.storage != Storage::RowSparse || !along.keep || along.axes.contains(0) {
                return Ok(squares.sum(axes));
            }
            Ok(sampled(|| squares.sum(axes)).restricted_to(self))
        })
    }

    /// Looks up rows, like [`take`](Self::take) on axis 0, but the gradient of the table is
    /// row-sparse. The indices may have any rank.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let slope = grad(|table: &Array| table.embedding(array([7, 2, 7])).sum(..))(&ones([10, 4]));
    /// assert_eq!(slope.indices().to_string(), "[2 7]");
    /// ```
    #[track_caller]
    pub fn embedding(&self, indices: impl Operand) -> Self {
        named("embedding", || {
            let (shape, indices) = (&self.ty()?.shape, as_indices(indices.arg())?);
            let extract = Op::Sparse(Sparse::Extract(Storage::RowSparse));
            let rows = Self::apply(extract, &[self, &indices.flatten()]);
            let dims = indices.ty()?.shape.iter().chain(shape.iter().skip(1));
            rows.with_shape(dims.cloned().collect())
        })
    }
}
