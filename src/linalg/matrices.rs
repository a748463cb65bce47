//! What the functions share: their dtypes, and small ops on stacks of matrices.

use jounce_ir::{Axes, DType, Dim, Kind, Linalg, Op, Result, Shape, Type};

use crate::array::{Array, Lineage, Source, named_parts};
use crate::ops::{differ, ensure, inexact, merge, promoted, refusal};
use crate::select;

/// The body of a public function. `build` gets the operands as floats or complex numbers of one
/// dtype, 32 bits or wider, and its results are rounded if the operands had 16.
#[track_caller]
pub(super) fn in_floats<const M: usize, const N: usize>(
    name: &'static str,
    operands: [&Array; M],
    build: impl FnOnce(&[Array; M]) -> Result<[Array; N]>,
) -> [Array; N] {
    named_parts(name, || {
        let operands = promoted(&operands)?;
        let dtype = inexact(operands[0].ty()?.dtype);
        let results = build(&std::array::from_fn(|i| operands[i].astype(dtype.working())))?;
        let is_float = |x: &Array| x.ty().is_ok_and(|ty| ty.dtype.kind() == Kind::Float);
        Ok(results.map(|x| if dtype.is_half() && is_float(&x) { x.astype(dtype) } else { x }))
    })
}

/// [`in_floats`] for one result.
#[track_caller]
pub(super) fn one_in_floats<const M: usize>(
    name: &'static str,
    operands: [&Array; M],
    build: impl FnOnce(&[Array; M]) -> Result<Array>,
) -> Array {
    let [result] = in_floats(name, operands, |operands| Ok([build(operands)?]));
    result
}

pub(super) fn primitive(op: Linalg, operands: &[&Array]) -> Array {
    Array::apply(Op::Linalg(op), operands)
}

/// The packed LU factors, for the primitives whose derivative goes through `a` instead.
pub(super) fn pivoted(a: &Array) -> Array {
    primitive(Linalg::Lu, &[&a.detach()])
}

/// The batch axes, the rows and the columns.
pub(super) fn layout(a: &Array) -> Result<(&[Dim], &Dim, &Dim)> {
    let shape = &a.ty()?.shape;
    match &shape[..] {
        [batch @ .., rows, columns] => Ok((batch, rows, columns)),
        _ => Err(refusal(format!("needs a matrix or a stack of them, not the shape {shape}"))),
    }
}

/// The side of square matrices.
pub(super) fn side(a: &Array) -> Result<&Dim> {
    let (_, rows, columns) = layout(a)?;
    ensure!(!differ(rows, columns), "needs square matrices, not {}", a.ty()?.shape);
    Ok(rows)
}

pub(super) fn rows(a: &Array, start: &Dim, len: &Dim) -> Result<Array> {
    Ok(block(a, layout(a)?.0.len(), start, len))
}

pub(super) fn columns(a: &Array, start: &Dim, len: &Dim) -> Result<Array> {
    Ok(block(a, layout(a)?.0.len() + 1, start, len))
}

/// A derivative must see which factor is taken, to leave out the others, which may have none. But
/// a trace makes an operand of all that does not depend on its arguments, so the start has the
/// lineage of `a`.
fn block(a: &Array, axis: usize, start: &Dim, len: &Dim) -> Array {
    let start = Source::Op(Op::Size(start.clone()));
    let start = Array::derived(Type::scalar(DType::I64), start, Lineage::after(&[a], 0, None), &[]);
    Array::apply(Op::Slice { axis, len: len.clone(), step: 1 }, &[a, &start])
}

/// The conjugate transpose.
pub(super) fn adjoint(a: &Array) -> Array {
    a.swapaxes(-1, -2).conj()
}

/// An identity matrix in the place of each square matrix.
pub(super) fn identity_like(a: &Array) -> Result<Array> {
    let n = side(a)?;
    Ok(Array::eye(n, n, 0, a.ty()?.dtype).broadcast_like(a))
}

/// One value for each matrix, ready to broadcast against the matrices.
pub(super) fn per_matrix(x: &Array) -> Array {
    x.expand_dims(-1).expand_dims(-1)
}

/// Broadcasts the axes that come before the last two.
pub(super) fn with_batch(a: &Array, batch: &[Dim]) -> Result<Array> {
    let (_, rows, columns) = layout(a)?;
    Ok(a.broadcast_to(batch.iter().chain([rows, columns]).cloned().collect::<Shape>()))
}

/// The greatest of numbers that are not negative, which is zero if there are none.
pub(super) fn largest(x: &Array, axes: Axes) -> Result<Array> {
    let shape = &x.ty()?.shape;
    let may_be_empty = |axis| axes.contains(axis) && shape[axis].fixed().is_none_or(|len| len == 0);
    let widths: Vec<_> = (0..shape.rank()).map(|axis| (0, i32::from(may_be_empty(axis)))).collect();
    let padded = if axes.iter().any(may_be_empty) { x.pad(widths, 0) } else { x.clone() };
    Ok(padded.max(axes.iter().collect::<Vec<_>>()))
}

/// [`largest`] along the last axis.
pub(super) fn largest_in_row(x: &Array) -> Result<Array> {
    largest(x, Axes::one(x.ty()?.rank() - 1))
}

/// `x` with ones for its zeros, as a divisor whose quotient is not used there.
pub(super) fn nonzero(x: &Array) -> Array {
    select(x.eq(0), 1, x)
}

/// The right-hand sides of a system of equations.
pub(super) struct Sides {
    /// The sides as the columns of matrices.
    pub(super) columns: Array,
    /// The batch axes of the solution.
    pub(super) batch: Shape,
    is_vector: bool,
}

impl Sides {
    /// As in NumPy 2, `b` is a vector only if it has one axis.
    pub(super) fn new(a: &Array, b: &Array) -> Result<Self> {
        let ((batch, equations, _), lhs, rhs) = (layout(a)?, &a.ty()?.shape, &b.ty()?.shape);
        let refuse = |why: &str| refusal(format!("cannot solve {lhs} for the sides {rhs}: {why}"));
        let columns = match rhs.rank() {
            0 => return Err(refuse("they must be a vector or matrices")),
            1 => b.expand_dims(1),
            _ => b.clone(),
        };
        let (own_batch, given, _) = layout(&columns)?;
        if differ(equations, given) {
            let hint =
                if rhs.rank() > 1 { "; a batch of vectors needs a last axis of 1" } else { "" };
            return Err(refuse(&format!("the left has {equations} rows, the right {given}{hint}")));
        }
        let batch =
            merge(batch, own_batch).ok_or_else(|| refuse("the batch axes do not broadcast"))?;
        Ok(Self { columns, batch, is_vector: rhs.rank() == 1 })
    }

    /// Takes from a result the axis that the sides lacked.
    pub(super) fn finish(&self, x: Array) -> Array {
        if self.is_vector { x.squeeze(-1) } else { x }
    }
}
