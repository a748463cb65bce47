//! Products that pair any axes of two arrays. As in NumPy, none conjugates an operand.

use jounce_ir::{Axes, Dim, Op, Reduction, Result, Shape};

use super::axes::{Integer, ToAxes, axis_of};
use super::broadcast::{differ, with_rank};
use super::matmul::multiply_as_numbers;
use super::operand::Operand;
use super::promote::promote;
use super::sizes::ToShape;
use crate::array::{Array, named};

/// The axes that [`Array::tensordot`] sums over: an integer `n` pairs the last `n` axes of the left
/// with the first `n` of the right, and a tuple of two lists pairs those that it names.
pub trait AxisPairs {
    #[doc(hidden)]
    fn pairs(&self, left: &Shape, right: &Shape) -> Result<Vec<[usize; 2]>>;
}

impl Array {
    /// NumPy's `dot`: the sum of products over the last axis of the left, and the second to last
    /// or only axis of the right. With a scalar it multiplies.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 2]).dot(array([3, 4])).to_string(), "11");
    /// assert_eq!(ones([2, 3]).dot(ones([5, 3, 4])).shape(), [2, 5, 4]);
    /// ```
    #[track_caller]
    pub fn dot(&self, other: impl Operand) -> Self {
        named("dot", || {
            let [a, b] = self.promoted_with(other)?;
            Ok(match (a.ty()?.rank(), b.ty()?.rank()) {
                (0, _) | (_, 0) => a.tensordot(b, 0),
                (left, right) => a.tensordot(b, ([left - 1], [right.saturating_sub(2)])),
            })
        })
    }

    /// The matrix of the products of each element of the left with each of the right.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 2]).outer(array([3, 4])).to_string(), "[[3 4]\n [6 8]]");
    /// ```
    #[track_caller]
    pub fn outer(&self, other: impl Operand) -> Self {
        named("outer", || {
            let [a, b] = self.promoted_with(other)?;
            Ok(a.flatten().tensordot(b.flatten(), 0))
        })
    }

    /// The sum of products over pairs of axes. The result has the other axes of the left, then
    /// those of the right.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let (a, b) = (ones([2, 3, 4]), ones([3, 4, 5]));
    /// assert_eq!(a.tensordot(&b, 2).shape(), [2, 5]);
    /// assert_eq!(a.tensordot(&b, ([1], [0])).shape(), [2, 4, 4, 5]);
    /// ```
    #[track_caller]
    pub fn tensordot(&self, other: impl Operand, axes: impl AxisPairs) -> Self {
        named("tensordot", || {
            let [a, b] = self.promoted_with(other)?;
            let (left, right) = (&a.ty()?.shape, &b.ty()?.shape);
            let summed = axes.pairs(left, right)?;
            for &[i, j] in &summed {
                ensure!(
                    !differ(&left[i], &right[j]),
                    "cannot sum over axis {i} of {left} and axis {j} of {right}: their lengths differ"
                );
            }
            contract([&a, &b], &[], &summed)
        })
    }

    /// The Kronecker product: the right array, scaled by each element of the left, in blocks.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 10]).kron(array([1, 2, 3])).to_string(), "[ 1  2  3 10 20 30]");
    /// ```
    #[track_caller]
    pub fn kron(&self, other: impl Operand) -> Self {
        named("kron", || {
            let [a, b] = self.promoted_with(other)?;
            let (left, right, one) = (&a.ty()?.shape, &b.ty()?.shape, Dim::int(1));
            let rank = left.rank().max(right.rank());
            let lengths = || with_rank(left, rank).zip(with_rank(right, rank));
            let blocks = a.with_shape(lengths().flat_map(|(a, _)| [a, one.clone()]).collect())?;
            let within = b.with_shape(lengths().flat_map(|(_, b)| [one.clone(), b]).collect())?;
            (blocks * within).with_shape(lengths().map(|(a, b)| &a * &b).collect())
        })
    }

    /// Both operands as arrays of one dtype.
    pub(crate) fn promoted_with(&self, other: impl Operand) -> Result<[Self; 2]> {
        let dtype = promote([self.arg(), other.arg()])?;
        Ok([self.astype(dtype), other.arg().cast(dtype)?.into_owned()])
    }
}

/// Multiplies two arrays of one dtype with pairs of their axes lined up, and sums over the `summed`
/// pairs. The result has the `batch` axes, the others of the left, then the others of the right.
pub(super) fn contract(
    operands: [&Array; 2],
    batch: &[[usize; 2]],
    summed: &[[usize; 2]],
) -> Result<Array> {
    let [a, b] = [0, 1].map(|side| Grouped::new(operands[side], side, batch, summed));
    let (a, b) = (a?, b?);
    let shape: Shape = [&a.batch[..], &a.free, &b.free].concat().to_shape();
    // A product with no sum, or with no element used twice, is better off in a fused kernel.
    if summed.is_empty() {
        let units = |free: &Shape| vec![Dim::int(1); free.rank()];
        let left = a.array.with_shape([&a.batch[..], &a.free, &units(&b.free)].concat().to_shape());
        let right =
            b.array.with_shape([&b.batch[..], &units(&a.free), &b.free].concat().to_shape());
        return Ok(left? * right?);
    }
    // On named axes, this leaves the constraint that each pair is equal, and not just the totals.
    let right = b.array.broadcast_to([&b.batch[..], &a.summed, &b.free].concat());
    multiply_as_numbers(&a.array, &right, |left, right| {
        if a.free.is_empty() && b.free.is_empty() {
            let axes = (batch.len()..batch.len() + summed.len()).collect();
            return Ok((left.unhalved()? * right.unhalved()?).fold(Reduction::Sum, axes));
        }
        let matrices = |x: &Array, rows: &Shape, columns: &Shape| {
            let batch = x.ty()?.shape[..batch.len()].iter().cloned();
            x.with_shape(batch.chain([rows.elements(), columns.elements()]).collect())
        };
        let (left, right) =
            (matrices(left, &a.free, &a.summed)?, matrices(right, &a.summed, &b.free)?);
        Array::apply(Op::Matmul, &[&left, &right]).with_shape(shape)
    })
}

/// An operand of [`contract`] with its axes in the order of a matrix product: batch, free and
/// summed on the left, and batch, summed and free on the right.
struct Grouped {
    array: Array,
    batch: Shape,
    free: Shape,
    summed: Shape,
}

impl Grouped {
    fn new(x: &Array, side: usize, batch: &[[usize; 2]], summed: &[[usize; 2]]) -> Result<Self> {
        let shape = &x.ty()?.shape;
        let own = |pairs: &[[usize; 2]]| pairs.iter().map(|pair| pair[side]).collect::<Vec<_>>();
        let (batch, summed) = (own(batch), own(summed));
        let paired: Axes = batch.iter().chain(&summed).copied().collect();
        let free: Vec<_> = (!paired).below(shape.rank()).iter().collect();
        let order =
            if side == 0 { [&batch[..], &free, &summed] } else { [&batch[..], &summed, &free] };
        let lengths = |axes: &[usize]| axes.iter().map(|&axis| shape[axis].clone()).collect();
        Ok(Self {
            array: x.permuted(&order.concat())?,
            batch: lengths(&batch),
            free: lengths(&free),
            summed: lengths(&summed),
        })
    }
}

impl<L> AxisPairs for (L, L)
where
    L: IntoIterator<Item: Integer> + Clone,
{
    fn pairs(&self, left: &Shape, right: &Shape) -> Result<Vec<[usize; 2]>> {
        let (left, right) =
            (listed_axes(self.0.clone(), left)?, listed_axes(self.1.clone(), right)?);
        ensure!(left.len() == right.len(), "cannot pair the axes {left:?} with {right:?}");
        Ok(left.into_iter().zip(right).map(Into::into).collect())
    }
}

/// The axes that a list names, in its order.
fn listed_axes(list: impl IntoIterator<Item: Integer>, shape: &Shape) -> Result<Vec<usize>> {
    let list: Vec<_> = list.into_iter().collect();
    list.along(shape)?;
    list.into_iter().map(|axis| axis_of(axis, shape)).collect()
}

macro_rules! counted_pairs {
    ($($integer:ty),*) => {$(
        impl AxisPairs for $integer {
            fn pairs(&self, left: &Shape, right: &Shape) -> Result<Vec<[usize; 2]>> {
                last_with_first(self.to_i64(), left, right)
            }
        }
    )*};
}
for_integers!(counted_pairs);

fn last_with_first(count: i64, left: &Shape, right: &Shape) -> Result<Vec<[usize; 2]>> {
    let most = left.rank().min(right.rank()).to_i64();
    ensure!((0..=most).contains(&count), "cannot sum over {count} axes of {left} and {right}");
    let count = count as usize;
    Ok((0..count).map(|i| [left.rank() - count + i, i]).collect())
}
