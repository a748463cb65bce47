//! Margins around an array.

use jounce_ir::{Axes, Dim, Result};

use super::axes::Integer;
use super::compare::select;
use super::join::concatenate;
use super::operand::{Arg, Operand};
use super::ranges::iota;
use crate::array::{Array, Source, named};

/// Margins that [`Array::pad`] takes from the array itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pad {
    /// The entry at the edge, repeated.
    Edge,
    /// The mirror image about the entry at the edge. A margin that is wider than the axis goes
    /// back and forth.
    Reflect,
}

/// What [`Array::pad`] fills margins with: a [`Pad`], or a scalar or 0-d array.
pub trait Padding {
    #[doc(hidden)]
    fn fill(&self) -> Fill<'_>;
}

/// A [`Padding`] with its Rust type erased.
#[derive(Clone, Copy)]
pub enum Fill<'a> {
    Constant(Arg<'a>),
    Own(Pad),
}

impl Padding for Pad {
    fn fill(&self) -> Fill<'_> {
        Fill::Own(*self)
    }
}

impl<T: Operand> Padding for T {
    fn fill(&self) -> Fill<'_> {
        Fill::Constant(self.arg())
    }
}

impl Array {
    /// Adds margins. `widths` has a `(before, after)` pair for each axis, or one pair for all.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([1, 2, 3]);
    /// assert_eq!(x.pad([(1, 2)], 0).to_string(), "[0 1 2 3 0 0]");
    /// assert_eq!(x.pad([(1, 2)], Pad::Edge).to_string(), "[1 1 2 3 3 3]");
    /// assert_eq!(x.pad([(1, 4)], Pad::Reflect).to_string(), "[2 1 2 3 2 1 2 3]");
    /// ```
    #[track_caller]
    pub fn pad<T: Integer>(&self, widths: impl AsRef<[(T, T)]>, padding: impl Padding) -> Self {
        named("pad", || {
            let (shape, widths) = (&self.ty()?.shape, widths.as_ref());
            ensure!(
                widths.len() == 1 || widths.len() == shape.rank(),
                "the shape {shape} takes one pair of widths or one for each axis, not {}",
                widths.len()
            );
            let widths = widths.iter().map(|(before, after)| (before.to_i64(), after.to_i64()));
            for (before, after) in widths.clone() {
                ensure!(
                    before.min(after) >= 0,
                    "the widths ({before}, {after}) must not be negative"
                );
            }
            let fill = padding.fill();
            if let Fill::Constant(value) = fill {
                let value = value.cast(self.ty()?.dtype)?;
                let own = &value.ty()?.shape;
                ensure!(own.is_empty(), "the value has the shape {own}, but must be a scalar");
                let is_unused = shape.is_empty() || widths.clone().all(|pair| pair == (0, 0));
                if is_unused && !matches!(value.0.source, Source::Constant(_)) {
                    // The array itself, with any fault of the value.
                    return Ok(select(false, &*value, self));
                }
            }
            let mut axes = (0..shape.rank()).zip(widths.cycle());
            axes.try_fold(self.clone(), |x, (axis, (before, after))| {
                x.pad_axis(axis, before, after, fill)
            })
        })
    }

    fn pad_axis(&self, axis: usize, before: i64, after: i64, fill: Fill) -> Result<Self> {
        if (before, after) == (0, 0) {
            return Ok(self.clone());
        }
        // The margin before an axis is the one after it, seen in a mirror.
        let mirrored = self.flip(axis).margin_after(axis, before, fill)?;
        let first = if let Fill::Own(Pad::Reflect) = fill { mirrored.flip(axis) } else { mirrored };
        Ok(concatenate([&first, self, &self.margin_after(axis, after, fill)?], axis))
    }

    fn margin_after(&self, axis: usize, width: i64, fill: Fill) -> Result<Self> {
        let (ty, one) = (self.ty()?, Dim::int(1));
        let (len, shape) = (&ty.shape[axis], ty.shape.with_dim(axis, &Dim::int(width)));
        let last = len - &one;
        Ok(match fill {
            Fill::Constant(value) => value.cast(ty.dtype)?.broadcast_to(shape),
            Fill::Own(_) if len.fixed() == Some(0) => {
                return Err(super::refusal(format!(
                    "axis {axis} of {} is empty, so only a constant can pad it",
                    ty.shape
                )));
            }
            Fill::Own(Pad::Edge) => {
                let edge = self.entries(axis, &last, &one, 1).squeeze(axis);
                edge.repeat_along(Axes::one(axis), &shape)
            }
            Fill::Own(Pad::Reflect) if last.as_int().is_some_and(|last| width <= last) => {
                self.entries(axis, &(&last - &one), &shape[axis], -1)
            }
            Fill::Own(Pad::Reflect) => {
                let period = (&last + &last).maximum(&one);
                let phase = (iota(shape[axis].clone()) + len) % &period;
                self.take(phase.minimum(-&phase + period), axis)
            }
        })
    }
}
