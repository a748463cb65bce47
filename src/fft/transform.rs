//! A transform with NumPy's arguments, as one primitive for each axis.

use jounce_ir::{DType, Dim, Fourier, Op, Result, Shape};

use super::{Norm, Options};
use crate::ops::ensure;
use crate::{Array, ToAxes};

/// What a transform does along the last of its axes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Forward,
    Backward,
    FromReal,
    ToReal,
}

/// How many axes a transform has by default.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rank {
    One,
    Two,
    Any,
}

/// The transform along one axis.
struct Step {
    op: Fourier,
    axis: usize,
    points: Dim,
    /// The length that the axis must have before.
    taken: Dim,
}

impl Options {
    pub(super) fn transform(&self, x: &Array, kind: Kind, rank: Rank) -> Result<Array> {
        let ty = x.ty()?;
        ensure!(
            kind != Kind::FromReal || !ty.dtype.is_complex(),
            "needs a real array, not {ty}; take real() or a full transform"
        );
        let steps = self.steps(&ty.shape, kind, rank)?;
        let dtype = ty.dtype.complex();
        let x = if ty.dtype.is_complex() { x.clone() } else { x.astype(dtype.real()) };
        // Cutting first and padding last leaves the fewest lines to transform.
        let x = steps.iter().try_fold(x, |x, step| step.cut(x))?;
        let points = steps.iter().map(|step| step.points.clone()).collect::<Shape>().elements();
        let x = self.scaled(x, kind, &points)?;
        let x = if kind == Kind::FromReal { x } else { x.astype(dtype) };
        steps.iter().try_fold(x, |x, step| step.apply(x))
    }

    /// The steps, in the order in which they run.
    fn steps(&self, shape: &Shape, kind: Kind, rank: Rank) -> Result<Vec<Step>> {
        let axes = self.axes_of(shape, rank)?;
        let is_real = matches!(kind, Kind::FromReal | Kind::ToReal);
        ensure!(!is_real || !axes.is_empty(), "needs an axis to transform along");
        let (one, two) = (Dim::int(1), Dim::int(2));
        let step = |(i, &axis): (usize, &usize)| {
            let (given, is_last) = (&shape[axis], i + 1 == axes.len());
            let points = match self.lengths.as_ref().map(|lengths| &lengths[i]) {
                Some(len) if rank != Rank::One && len.as_int() == Some(-1) => given.clone(),
                Some(len) => len.clone(),
                None if is_last && kind == Kind::ToReal => &(given - &one) * &two,
                None => given.clone(),
            };
            ensure!(
                points.as_int().is_none_or(|points| points > 0),
                "cannot transform {points} points along axis {axis} of {shape}"
            );
            let op = match kind {
                Kind::FromReal if is_last => Fourier::FromReal,
                Kind::ToReal if is_last => Fourier::ToReal(points.clone()),
                Kind::Forward | Kind::FromReal => Fourier::Forward,
                Kind::Backward | Kind::ToReal => Fourier::Backward,
            };
            let is_half = matches!(op, Fourier::ToReal(_));
            let taken = if is_half { &points.floor_div(&two) + &one } else { points.clone() };
            Ok(Step { op, axis, points, taken })
        };
        let mut steps: Vec<_> = axes.iter().enumerate().map(step).collect::<Result<_>>()?;
        if kind != Kind::ToReal {
            steps.reverse();
        }
        Ok(steps)
    }

    /// The axes, in the order given, and as many as there are lengths.
    fn axes_of(&self, shape: &Shape, rank: Rank) -> Result<Vec<usize>> {
        let lengths = self.lengths.as_ref().map(Shape::rank);
        let count = match rank {
            Rank::One => 1,
            Rank::Two => 2,
            Rank::Any => lengths.unwrap_or(shape.rank()),
        };
        let axes = self.axes.clone().unwrap_or_else(|| (-(count as i64)..0).collect());
        axes.along(shape)?;
        ensure!(rank != Rank::One || axes.len() == 1, "takes one axis, not {axes:?}");
        if let Some(lengths) = &self.lengths {
            ensure!(
                lengths.rank() == axes.len(),
                "needs one length for each of the axes {axes:?}, not {lengths}"
            );
        }
        Ok(axes.iter().map(|axis| axis.rem_euclid(shape.rank() as i64) as usize).collect())
    }

    /// `x` over what the norm asks for. Dividing first cannot overflow, and fuses with the product
    /// of spectra that usually comes before an inverse transform.
    fn scaled(&self, x: Array, kind: Kind, points: &Dim) -> Result<Array> {
        let is_forward = matches!(kind, Kind::Forward | Kind::FromReal);
        if self.norm == if is_forward { Norm::Backward } else { Norm::Forward } {
            return Ok(x);
        }
        let dtype = x.try_dtype()?;
        let points = Array::full((), points, dtype.real());
        let divisor = if self.norm == Norm::Ortho { points.sqrt() } else { points };
        // A complex quotient would cost several times as much.
        Ok(x.map_parts(|part| part / &divisor))
    }
}

impl Step {
    /// Drops the entries that the step does not take.
    fn cut(&self, x: Array) -> Result<Array> {
        let given = &x.ty()?.shape[self.axis];
        let len = given.minimum(&self.taken);
        let is_whole = len == *given;
        Ok(if is_whole { x } else { at_start(Op::Slice { axis: self.axis, len, step: 1 }, &x) })
    }

    fn apply(&self, mut x: Array) -> Result<Array> {
        if x.ty()?.shape[self.axis] != self.taken {
            x = at_start(Op::Pad { axis: self.axis, len: self.taken.clone(), step: 1 }, &x);
        }
        Ok(Array::apply(Op::Fourier(self.op.clone(), self.axis), &[&x]))
    }
}

/// A slice or a pad that starts at zero.
fn at_start(op: Op, x: &Array) -> Array {
    Array::apply(op, &[x, &Array::zeros((), DType::I64)])
}
