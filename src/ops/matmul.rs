//! Matrix products.

use jounce_ir::{DType, Dim, Op, Result, Shape};

use super::broadcast::{differ, merge};
use super::operand::Operand;
use super::refusal;
use crate::array::{Array, named};

impl Array {
    /// The matrix product, like NumPy's `@`.
    ///
    /// The last two axes are the matrices and the rest broadcast. A vector is a row on the left
    /// and a column on the right, and the result lacks that axis.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let a = array([[1.0, 2.0], [3.0, 4.0]]);
    /// assert_eq!(a.matmul(array([1.0, 1.0])).to_string(), "[3. 7.]");
    /// assert_eq!(ones([5, 1, 2, 3]).matmul(ones([4, 3, 6])).shape(), [5, 4, 2, 6]);
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: impl Operand) -> Self {
        named("matmul", || {
            let [a, b] = self.promoted_with(other)?;
            multiply_as_numbers(&a, &b, product)
        })
    }
}

/// A sum of products in the dtype of the operands. Of truth values, it is whether any is true.
pub(super) fn multiply_as_numbers(
    a: &Array,
    b: &Array,
    multiply: impl FnOnce(&Array, &Array) -> Result<Array>,
) -> Result<Array> {
    let dtype = a.ty()?.dtype;
    // Rounding never brings a count of true products back to zero, as wrapping could.
    let numbers = if dtype == DType::Bool { DType::F32 } else { dtype };
    Ok(multiply(&a.astype(numbers), &b.astype(numbers))?.astype(dtype))
}

/// An operand's axes by their part in the product.
struct Factor<'a> {
    batch: &'a [Dim],
    /// The axis that the result keeps. A vector has none.
    outer: Option<&'a Dim>,
    /// The axis that is summed over.
    inner: &'a Dim,
}

impl<'a> Factor<'a> {
    fn left(shape: &'a [Dim]) -> Option<Self> {
        match shape {
            [] => None,
            [inner] => Some(Self { batch: &[], outer: None, inner }),
            [batch @ .., outer, inner] => Some(Self { batch, outer: Some(outer), inner }),
        }
    }

    fn right(shape: &'a [Dim]) -> Option<Self> {
        match shape {
            [batch @ .., inner, outer] => Some(Self { batch, outer: Some(outer), inner }),
            _ => Self::left(shape),
        }
    }
}

fn product(a: &Array, b: &Array) -> Result<Array> {
    let (lhs, rhs) = (&a.ty()?.shape, &b.ty()?.shape);
    let refuse = |why: &str| refusal(format!("cannot multiply {lhs} by {rhs}: {why}"));
    let (Some(left), Some(right)) = (Factor::left(lhs), Factor::right(rhs)) else {
        return Err(refuse("each needs an axis; use `*` for a scalar"));
    };
    if differ(left.inner, right.inner) {
        return Err(refuse(&format!(
            "the left has {} columns but the right has {} rows; transpose or reshape one so they \
             agree",
            left.inner, right.inner
        )));
    }
    let batch =
        merge(left.batch, right.batch).ok_or_else(|| refuse("the batch axes do not broadcast"))?;

    if a.is_sparse() && lhs.rank() == 2 && !right.batch.is_empty() {
        return with_each(a, b);
    }
    let b = if right.outer.is_some() { b.clone() } else { b.expand_dims(1) };
    let (a, b) = if right.batch.is_empty() {
        // Every row meets the same matrix, so one large product does for the whole batch.
        let rows: Shape = left.batch.iter().chain(left.outer).cloned().collect();
        (a.with_shape(Shape::from_iter([rows.elements(), left.inner.clone()]))?, b)
    } else {
        let a = if left.outer.is_some() { a.clone() } else { a.expand_dims(0) };
        (batched(&a, &batch)?, batched(&b, &batch)?)
    };
    let shape = batch.iter().chain(left.outer).chain(right.outer).cloned().collect();
    Array::apply(Op::Matmul, &[&a, &b]).with_shape(shape)
}

/// The product of one matrix with each of a batch, as one wide product. Broadcasting the matrix
/// would make it dense.
fn with_each(matrix: &Array, batch: &Array) -> Result<Array> {
    let side_by_side = matrix.tensordot(batch, ([1], [-2]));
    let last = side_by_side.ty()?.rank() - 1;
    side_by_side.permuted(&(1..last).chain([0, last]).collect::<Vec<_>>())
}

/// Broadcasts the axes that come before the last two.
fn batched(matrices: &Array, batch: &[Dim]) -> Result<Array> {
    let shape = &matrices.ty()?.shape;
    let shape: Shape = batch.iter().chain(&shape[shape.rank() - 2..]).cloned().collect();
    Ok(matrices.broadcast_to(shape))
}
