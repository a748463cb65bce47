//! Ops that cut along one axis at a time.

use jounce_ir::{DType, Dim, Op, Result};

use super::axes::{Integer, ToAxes, axis_of};
use super::broadcast::differ;
use super::join::concatenate;
use super::sizes::{ToDim, ToShape};
use super::slice::{SliceItem, SliceRange};
use crate::array::{Array, named};

/// The most equal parts of a split. Each is an array of its own, so a wild count must not be tried.
const MAX_PARTS: i64 = 1 << 20;

/// Where [`Array::split`] cuts: an integer is a number of equal parts, and an array, slice or `Vec`
/// lists the positions at which a new part begins.
pub trait Sections {
    #[doc(hidden)]
    fn cuts(&self) -> Cuts;
}

/// [`Sections`] with their Rust type erased.
pub enum Cuts {
    Equal(i64),
    At(Vec<Dim>),
}

impl Array {
    /// Cuts an axis into parts. After an error, each part carries it.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let halves = arange(4).split(2, 0);
    /// assert_eq!(halves[1].to_string(), "[2 3]");
    /// let parts = arange(6).split([1, -2], 0);
    /// assert_eq!(parts[1].to_string(), "[1 2 3]");
    /// ```
    #[track_caller]
    pub fn split(&self, sections: impl Sections, axis: impl Integer) -> Vec<Self> {
        let cuts = sections.cuts();
        let count = match &cuts {
            Cuts::Equal(count @ 1..=MAX_PARTS) => *count as usize,
            Cuts::Equal(_) => 1,
            Cuts::At(positions) => positions.len() + 1,
        };
        let mut parts = Vec::with_capacity(count);
        // A closure would hide the caller's line from `named`.
        for i in 0..count {
            parts.push(named("split", || {
                let axis = axis_of(axis, &self.ty()?.shape)?;
                match &cuts {
                    Cuts::Equal(count) => self.equal_part(i, *count, axis),
                    Cuts::At(positions) => {
                        let start = if i == 0 { &Dim::int(0) } else { &positions[i - 1] };
                        Ok(match positions.get(i) {
                            Some(stop) => self.slice_axis(axis, start..stop),
                            None => self.slice_axis(axis, start..),
                        })
                    }
                }
            }));
            if parts[i].check().is_err() {
                return vec![parts.swap_remove(i); count];
            }
        }
        parts
    }

    /// A range of one axis, with bounds as in [`s!`](crate::s).
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1, 2, 3], [4, 5, 6]]).slice_axis(-1, 1..).to_string(), "[[2 3]\n [5 6]]");
    /// ```
    #[track_caller]
    pub fn slice_axis(&self, axis: impl Integer, range: impl SliceRange) -> Self {
        named("slice_axis", || {
            let mut items = vec![SliceItem::from(..); axis_of(axis, &self.ty()?.shape)?];
            items.push(range.step(1));
            Ok(self.slice(items))
        })
    }

    /// The start of each of these axes, as long as the same axis of `model`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(ones([4, 5]).slice_like(&ones([2, 3]), ..).shape(), [2, 3]);
    /// assert_eq!(ones([4, 5]).slice_like(&ones([2, 3]), -1).shape(), [4, 3]);
    /// ```
    #[track_caller]
    pub fn slice_like(&self, model: &Self, axes: impl ToAxes) -> Self {
        named("slice_like", || {
            let (shape, like) = (&self.ty()?.shape, &model.ty()?.shape);
            let along = axes.along(shape)?;
            ensure!(
                !along.unspecified || shape.rank() == like.rank(),
                "{shape} and {like} differ in rank, so name the axes to cut"
            );
            along.axes.iter().try_fold(self.clone(), |x, axis| {
                let len = &like[axis_of(axis, like)?];
                ensure!(
                    !(&shape[axis] - len).as_int().is_some_and(i64::is_negative),
                    "axis {axis} of {shape} is shorter than that of {like}"
                );
                Ok(x.entries(axis, &Dim::int(0), len, 1))
            })
        })
    }

    /// Moves entries `shift` places on along each of the axes, or with `..` through the flattened
    /// array. Those that leave at one end come back at the other.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(arange(5).roll(2, 0).to_string(), "[3 4 0 1 2]");
    /// ```
    #[track_caller]
    pub fn roll(&self, shift: impl ToDim, axes: impl ToAxes) -> Self {
        named("roll", || {
            let (shape, shift) = (&self.ty()?.shape, shift.to_dim());
            let along = axes.along(shape)?;
            if along.unspecified {
                return self.flatten().rolled(&shift, 0)?.with_shape(shape.clone());
            }
            along.axes.iter().try_fold(self.clone(), |x, axis| x.rolled(&shift, axis))
        })
    }

    /// The entries `start + i * step` of an axis, for `i` in `0..len`. Nothing is clamped.
    ///
    /// The start is an operand, so that a window that moves does not compile again at each place.
    pub(crate) fn entries(&self, axis: usize, start: &Dim, len: &Dim, step: i64) -> Self {
        let start = Self::full((), start, DType::I64);
        Self::apply(Op::Slice { axis, len: len.clone(), step }, &[self, &start])
    }

    fn equal_part(&self, part: usize, count: i64, axis: usize) -> Result<Self> {
        ensure!(
            (1..=MAX_PARTS).contains(&count),
            "cannot make {count} parts: 1 to 2^20 are possible"
        );
        let (shape, count) = (&self.ty()?.shape, Dim::int(count));
        let len = shape[axis].floor_div(&count);
        let covered = &len * &count;
        ensure!(
            !differ(&covered, &shape[axis]),
            "axis {axis} of {shape} does not divide into {count} equal parts"
        );
        // On a named axis, this leaves the constraint that nothing remains.
        let whole = self.broadcast_to(shape.with_dim(axis, &covered));
        Ok(whole.entries(axis, &(&len * &Dim::from(part)), &len, 1))
    }

    fn rolled(&self, shift: &Dim, axis: usize) -> Result<Self> {
        let (len, zero) = (&self.ty()?.shape[axis], Dim::int(0));
        let wrapped = match (shift.as_int(), len.as_int()) {
            (Some(shift), Some(len)) => Dim::int(shift.checked_rem_euclid(len).unwrap_or(0)),
            // The bounds matter only on an empty axis, where the quotient is zero.
            _ => (shift - &(&shift.floor_div(len) * len)).minimum(len).maximum(&zero),
        };
        let rest = len - &wrapped;
        let parts = [self.entries(axis, &rest, &wrapped, 1), self.entries(axis, &zero, &rest, 1)];
        Ok(concatenate(parts, axis))
    }
}

impl<T: ToDim> Sections for [T] {
    fn cuts(&self) -> Cuts {
        Cuts::At(self.to_shape().to_vec())
    }
}

impl<T: ToDim, const N: usize> Sections for [T; N] {
    fn cuts(&self) -> Cuts {
        self[..].cuts()
    }
}

impl<T: ToDim> Sections for Vec<T> {
    fn cuts(&self) -> Cuts {
        self[..].cuts()
    }
}

impl<S: Sections + ?Sized> Sections for &S {
    fn cuts(&self) -> Cuts {
        S::cuts(self)
    }
}

macro_rules! integer_sections {
    ($($integer:ty),*) => {$(
        impl Sections for $integer {
            fn cuts(&self) -> Cuts {
                Cuts::Equal(self.to_i64())
            }
        }
    )*};
}
for_integers!(integer_sections);
