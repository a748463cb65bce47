//! How a window slides over the spatial axes of `[batch, channels, ..]`.

use jounce_ir::{Dim, Result, Shape};

use crate::array::{Array, named};
use crate::ops::{Operand, ensure};
use crate::{Tree, arange, stack};

/// The most that a size, stride, dilation or margin may be, so that their products cannot overflow.
const MAX_SETTING: usize = jounce_ir::Slide::LIMIT;

/// The most slices that one step takes of an axis. Each is a node, so longer work is done otherwise.
pub(super) const MAX_SLICES: usize = 64;

/// How many neighbouring entries of a longer window are combined first.
const RUN: usize = 8;

/// How the window of a convolution or a pooling moves.
///
/// Each field has an entry for each spatial axis, one entry for all, or none for the default.
///
/// ```
/// # use jounce::{nn, prelude::*};
/// let window = nn::Window::new().stride([2]).padding([1, 0]);
/// assert_eq!(nn::max_pool(&ones([1, 3, 8, 8]), &[3], &window).shape(), [1, 3, 4, 3]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Tree)]
pub struct Window {
    /// The distance between windows, by default 1.
    pub stride: Vec<usize>,
    /// The margins before and after the input, by default none.
    pub padding: Vec<(usize, usize)>,
    /// The distance between the entries of a window, by default 1.
    pub dilation: Vec<usize>,
}

impl Window {
    /// A window of adjacent entries that visits every place inside the input.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the distance between windows.
    pub fn stride(self, stride: impl Into<Vec<usize>>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// Sets equal margins on both sides.
    pub fn padding(self, padding: impl Into<Vec<usize>>) -> Self {
        Self { padding: padding.into().into_iter().map(|width| (width, width)).collect(), ..self }
    }

    /// Sets margins as `(before, after)`.
    pub fn uneven_padding(self, padding: impl Into<Vec<(usize, usize)>>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// Sets the distance between the entries of a window.
    pub fn dilation(self, dilation: impl Into<Vec<usize>>) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// The movement of a window of `size` along each spatial axis of `shape`.
    pub(super) fn slides(&self, shape: &Shape, size: &[usize]) -> Result<Vec<Slide>> {
        ensure!(shape.rank() >= 3, "the input is {shape}, but needs [batch, channels, length, ..]");
        ensure!(!size.is_empty(), "the window has no size");
        let axes = shape.rank() - 2;
        let size = per_axis("size", size, axes, 1)?;
        let stride = per_axis("stride", &self.stride, axes, 1)?;
        let dilation = per_axis("dilation", &self.dilation, axes, 1)?;
        let (before, after): (Vec<_>, Vec<_>) = self.padding.iter().copied().unzip();
        let before = per_axis("padding", &before, axes, 0)?;
        let after = per_axis("padding", &after, axes, 0)?;
        let slide = |i: usize| Slide {
            size: size[i],
            stride: stride[i],
            dilation: dilation[i],
            before: before[i],
            after: after[i],
        };
        Ok((0..axes).map(slide).collect())
    }
}

/// A setting for each of `axes` spatial axes. Its default is also the least that it may be.
pub(super) fn per_axis(
    what: &str,
    given: &[usize],
    axes: usize,
    least: usize,
) -> Result<Vec<usize>> {
    ensure!(
        given.len() <= 1 || given.len() == axes,
        "the {what} has {} entries, but the input has {axes} spatial axes",
        given.len()
    );
    ensure!(
        given.iter().all(|value| (least..=MAX_SETTING).contains(value)),
        "the {what} is {given:?}, but must lie between {least} and {MAX_SETTING}"
    );
    Ok((0..axes).map(|axis| *given.get(axis).or(given.first()).unwrap_or(&least)).collect())
}

/// The movement of a window along one axis.
#[derive(Clone, Copy)]
pub(super) struct Slide {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

impl Slide {
    /// The distance that a window covers.
    pub fn span(&self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    /// How many windows fit along an axis of `shape`.
    pub fn places(&self, shape: &Shape, axis: usize) -> Result<Dim> {
        let padded = &shape[axis] + &Dim::from(self.before + self.after);
        ensure!(
            padded.fixed().is_none_or(|padded| padded >= self.span()),
            "the window covers {} entries, but axis {axis} of {shape} has {padded} with its padding",
            self.span()
        );
        let stride = Dim::from(self.stride);
        Ok((&(&padded + &stride) - &Dim::from(self.span())).floor_div(&stride))
    }

    /// Combines the entries of each window along an axis, in order. `combine` is associative.
    pub fn fold(&self, x: &Array, axis: usize, fill: &Array, combine: Combine) -> Result<Array> {
        let (padded, places) = self.padded(x, axis, fill)?;
        Ok(self.fold_padded(&padded, axis, &places, combine))
    }

    /// The entries of each window along an axis, on a new last axis.
    fn unfold(&self, x: &Array, axis: usize, fill: &Array) -> Result<Array> {
        let (padded, places) = self.padded(x, axis, fill)?;
        if self.size <= MAX_SLICES {
            return Ok(stack((0..self.size).map(|i| self.tap(&padded, axis, &places, i)), -1));
        }
        let starts = arange(places).expand_dims(1) * self.stride;
        Ok(padded.take(starts + arange(self.size) * self.dilation, axis).moveaxis(axis + 1, -1))
    }

    /// `x` with its margins along an axis, and the number of windows there.
    fn padded(&self, x: &Array, axis: usize, fill: &Array) -> Result<(Array, Dim)> {
        let shape = &x.ty()?.shape;
        // If a named length turns out too short, the first window is then out of range.
        let places = self.places(shape, axis)?.maximum(&Dim::int(1));
        let mut widths = vec![(0, 0); shape.rank()];
        widths[axis] = (self.before, self.after);
        Ok((x.pad(widths, fill), places))
    }

    /// What entry `i` of the window sees at each place.
    fn tap(&self, padded: &Array, axis: usize, places: &Dim, i: usize) -> Array {
        padded.entries(axis, &Dim::from(i * self.dilation), places, self.stride as i64)
    }

    /// A long window is a shorter one over runs of entries, so the graph grows with its logarithm.
    fn fold_padded(&self, padded: &Array, axis: usize, places: &Dim, combine: Combine) -> Array {
        let tap = |i| self.tap(padded, axis, places, i);
        if self.size <= MAX_SLICES {
            return (1..self.size).map(tap).fold(tap(0), combine);
        }
        let within = Self { size: RUN, stride: 1, ..*self };
        let across = Self { size: self.size / RUN, dilation: self.dilation * RUN, ..*self };
        let last = &(places - &Dim::int(1)) * &Dim::from(self.stride);
        let runs = within.fold_padded(padded, axis, &(&last + &across.span().into()), combine);
        let whole_runs = across.fold_padded(&runs, axis, places, combine);
        (across.size * RUN..self.size).map(tap).fold(whole_runs, combine)
    }
}

/// Joins what the earlier entries of a window give with what the next ones do.
pub(super) type Combine = fn(Array, Array) -> Array;

/// The windows of `[batch, channels, ..]`, as `[batch, channels, places.., size..]`. The padding
/// holds `fill`.
///
/// ```
/// # use jounce::{nn, prelude::*};
/// let pairs = nn::windows(&array([[[1, 2, 3]]]), &[2], &nn::Window::new(), 0);
/// assert_eq!(pairs.squeeze(..).to_string(), "[[1 2]\n [2 3]]");
/// ```
#[track_caller]
pub fn windows(x: &Array, size: &[usize], window: &Window, fill: impl Operand) -> Array {
    named("windows", || {
        let ty = x.ty()?;
        let fill = Array::full((), fill, ty.dtype);
        let mut slides = (2..).zip(window.slides(&ty.shape, size)?);
        slides.try_fold(x.clone(), |x, (axis, slide)| slide.unfold(&x, axis, &fill))
    })
}
