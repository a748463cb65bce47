//! Arguments that name axes.

use std::ops::RangeFull;

use jounce_ir::{Axes, Dim, MAX_RANK, Result, Shape};

use crate::Array;

/// A Rust integer that states an axis or a step.
pub trait Integer: Copy {
    /// The value, saturated: one that large is out of range wherever it is used.
    fn to_i64(self) -> i64;
}

/// The axes that an op works along: `..` for all, an integer, an array, slice or `Vec` of
/// integers, or any of these inside [`keep`]. A negative axis counts from the end.
///
/// ```
/// # use jounce::prelude::*;
/// let x = ones([2, 3, 4]);
/// assert!(x.sum(..).shape().is_empty());
/// assert_eq!(x.sum(-1).shape(), [2, 3]);
/// assert_eq!(x.sum([0, 2]).shape(), [3]);
/// ```
pub trait ToAxes {
    #[doc(hidden)]
    fn along(&self, shape: &Shape) -> Result<Along>;
}

/// Axes that a reduction keeps with length 1. See [`keep`].
#[derive(Clone, Copy, Debug)]
pub struct Keep<A>(A);

/// Makes a reduction keep these axes with length 1, like NumPy's `keepdims`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(ones([2, 3]).sum(keep(-1)).shape(), [2, 1]);
/// ```
pub fn keep<A: ToAxes>(axes: A) -> Keep<A> {
    Keep(axes)
}

/// An axes argument, checked against a shape.
#[derive(Clone, Copy)]
pub struct Along {
    pub(crate) axes: Axes,
    /// Whether the argument was `..`, which to some ops means more than a list of every axis.
    pub(super) unspecified: bool,
    pub(crate) keep: bool,
}

impl Along {
    /// Gives the result of reducing an array of this shape the axes that the caller keeps.
    pub(super) fn finish(self, reduced: Array, shape: &Shape) -> Result<Array> {
        if !self.keep {
            return Ok(reduced);
        }
        let length =
            |axis| if self.axes.contains(axis) { Dim::int(1) } else { shape[axis].clone() };
        reduced.with_shape((0..shape.rank()).map(length).collect())
    }
}

/// The axis of `shape` that an integer names.
pub(super) fn axis_of(axis: impl Integer, shape: &Shape) -> Result<usize> {
    wrap(axis.to_i64(), shape.rank(), shape)
}

/// The place that an integer names for an axis to be inserted in `shape`.
pub(super) fn new_axis_of(axis: impl Integer, shape: &Shape) -> Result<usize> {
    ensure!(shape.rank() < MAX_RANK, "one more axis would be over the limit of {MAX_RANK}");
    wrap(axis.to_i64(), shape.rank() + 1, shape)
}

fn wrap(axis: i64, places: usize, shape: &Shape) -> Result<usize> {
    let places = places.to_i64();
    ensure!((-places..places).contains(&axis), "axis {axis} is out of range for the shape {shape}");
    Ok(axis.rem_euclid(places) as usize)
}

impl ToAxes for RangeFull {
    fn along(&self, shape: &Shape) -> Result<Along> {
        Ok(Along { axes: Axes::all(shape.rank()), unspecified: true, keep: false })
    }
}

impl<T: Integer> ToAxes for [T] {
    fn along(&self, shape: &Shape) -> Result<Along> {
        let axes: Axes = self.iter().map(|&axis| axis_of(axis, shape)).collect::<Result<_>>()?;
        ensure!(
            axes.len() == self.len(),
            "{:?} names an axis of {shape} twice",
            self.iter().map(|axis| axis.to_i64()).collect::<Vec<_>>()
        );
        Ok(Along { axes, unspecified: false, keep: false })
    }
}

impl<T: Integer, const N: usize> ToAxes for [T; N] {
    fn along(&self, shape: &Shape) -> Result<Along> {
        self[..].along(shape)
    }
}

impl<T: Integer> ToAxes for Vec<T> {
    fn along(&self, shape: &Shape) -> Result<Along> {
        self[..].along(shape)
    }
}

impl<A: ToAxes> ToAxes for Keep<A> {
    fn along(&self, shape: &Shape) -> Result<Along> {
        Ok(Along { keep: true, ..self.0.along(shape)? })
    }
}

impl<A: ToAxes + ?Sized> ToAxes for &A {
    fn along(&self, shape: &Shape) -> Result<Along> {
        A::along(self, shape)
    }
}

macro_rules! integer_axes {
    ($($integer:ty),*) => {$(
        impl Integer for $integer {
            fn to_i64(self) -> i64 {
                (self as i128).min(i64::MAX.into()) as i64
            }
        }

        impl ToAxes for $integer {
            fn along(&self, shape: &Shape) -> Result<Along> {
                [*self].along(shape)
            }
        }
    )*};
}
for_integers!(integer_axes);
