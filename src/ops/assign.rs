//! Assigning and adding by an index.

use jounce_ir::{Axes, DType, Dim, Op, Result, ScatterMode, Shape};

use super::advanced::{Picks, assigned_value, scatter};
use super::compare::select;
use super::operand::{Arg, Operand};
use super::ranges::iota;
use super::slice::SliceItem;
use super::window::{Cut, Window};
use crate::array::{Array, named};

/// From this many positions on, joining the pieces around a window may beat scattering into it.
const MANY_POSITIONS: usize = 4096;

impl Array {
    /// Assigns to what [`slice`](Self::slice) would read. The value is broadcast to that and cast
    /// to the array's dtype, and of several values for one place the last wins. Only this handle
    /// changes: its clones keep their value. After an error, [`recover`](Self::recover) gives the
    /// old value back.
    ///
    /// A lone mask is not read if the value is the same for all its entries, so that works in a
    /// graph too.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let mut x = array([1, 2, 3, 4]);
    /// x.set(s![1..], x.slice(s![..-1]));
    /// assert_eq!(x.to_string(), "[1 1 2 3]");
    /// x.set(s![x.lt(2)], 0);
    /// assert_eq!(x.to_string(), "[0 0 2 3]");
    /// ```
    #[track_caller]
    pub fn set(&mut self, items: impl AsRef<[SliceItem]>, value: impl Operand) {
        let new = named("set", || self.updated(items.as_ref(), ScatterMode::Set, value.arg()));
        // A pending value may hold the array, which could then not be overwritten.
        drop(value);
        self.assign(new);
    }

    /// Like [`set`](Self::set), but adds, as NumPy's `add.at` does: a place that is picked several
    /// times gets every value.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let mut x = array([0, 0, 0]);
    /// x.add_at(s![array([2, 0, 2])], 5);
    /// assert_eq!(x.to_string(), "[ 5  0 10]");
    /// ```
    #[track_caller]
    pub fn add_at(&mut self, items: impl AsRef<[SliceItem]>, value: impl Operand) {
        let new = named("add_at", || {
            let (items, mode) = (items.as_ref(), ScatterMode::Add);
            if self.ty()?.dtype != DType::Bool {
                return self.updated(items, mode, value.arg());
            }
            let truths = value.arg().cast(DType::Bool)?;
            let counts = self.astype(DType::I64).updated(items, mode, truths.arg())?;
            Ok(counts.astype(DType::Bool).replacing(self))
        });
        drop(value);
        self.assign(new);
    }

    fn updated(&self, items: &[SliceItem], mode: ScatterMode, value: Arg) -> Result<Self> {
        let (dtype, window) = (self.ty()?.dtype, Window::new(items, &self.ty()?.shape)?);
        let part = window.take(self)?;
        let everywhere = || {
            let value = assigned_value(value, dtype, &window.shape)?;
            Result::<Self>::Ok(if mode == ScatterMode::Add { &part + value } else { value })
        };
        let (part, leads_back) = if let Some(mask) = lone_mask(&window, value)? {
            (select(mask, everywhere()?, &part), true)
        } else if let Some(picks) = Picks::new(&window)? {
            (picks.update(&part, mode, value)?, picks.is_in_order())
        } else {
            (everywhere()?, false)
        };
        if window.cuts.is_empty() && leads_back && window.shape == self.ty()?.shape {
            return Ok(part);
        }
        self.with_part(&window.cuts, &part)
    }

    /// The array with new elements inside the cuts, at about the cost of one copy.
    fn with_part(&self, cuts: &[Cut], part: &Self) -> Result<Self> {
        let shape = &self.ty()?.shape;
        let block = cuts.iter().fold(shape.clone(), |s, cut| s.with_dim(cut.axis, &cut.len));
        let part = part.with_shape(block.clone())?;
        let (Some(first), Some(last)) = (cuts.first(), cuts.last()) else {
            return Ok(part.replacing(self));
        };
        let axes = first.axis..last.axis + 1;
        let count = |shape: &Shape| {
            shape[axes.clone()].iter().cloned().collect::<Shape>().elements().fixed()
        };
        if let (Some(inside), Some(all)) = (count(&block), count(shape))
            && inside >= MANY_POSITIONS.max(all / 8)
            && cuts.iter().all(|cut| cut.step == 1 && cut.start.fixed().is_some())
        {
            return Ok(self.joined_around(cuts, &part)?.replacing(self));
        }
        let entries = |axis: usize| match cuts.iter().find(|cut| cut.axis == axis) {
            Some(cut) => entries(cut, &shape[axis]),
            None => iota(shape[axis].clone()),
        };
        let positions = (first.axis + 1..=last.axis).fold(entries(first.axis), |outer, axis| {
            outer.expand_dims(-1) * &shape[axis] + entries(axis)
        });
        scatter(self, &axes, &positions, ScatterMode::Set, part.arg())
    }

    /// Joins `part` with what lies before and after each cut. Their steps are 1.
    fn joined_around(&self, cuts: &[Cut], part: &Self) -> Result<Self> {
        let Some((cut, inner)) = cuts.split_first() else { return Ok(part.clone()) };
        let (axis, end) = (cut.axis, &cut.start + &cut.len);
        let before = Cut { axis, start: Dim::int(0), len: cut.start.clone(), step: 1 };
        let after = Cut { axis, len: &self.ty()?.shape[axis] - &end, start: end, step: 1 };
        let middle = cut.take(self).joined_around(inner, part)?;
        Ok(Self::apply(Op::Concat(axis), &[&before.take(self), &middle, &after.take(self)]))
    }

    /// The same value, in a node from which [`recover`](Self::recover) finds `old`.
    fn replacing(&self, old: &Self) -> Self {
        select(true, self, old)
    }
}

/// The entries of a cut on an axis of length `size`.
fn entries(cut: &Cut, size: &Dim) -> Array {
    if size.fixed().is_some() && cut.start.fixed().is_some() && cut.len.fixed().is_some() {
        return iota(cut.len.clone()) * cut.step + &cut.start;
    }
    // Only a slice checks entries whose range is not yet known.
    Cut { axis: 0, start: cut.start.clone(), len: cut.len.clone(), step: cut.step }
        .take(&iota(size.clone()))
}

/// The mask, spread over the window, if it is the only array of the index and the value has no
/// axis that runs along the entries that it picks.
fn lone_mask(window: &Window, value: Arg) -> Result<Option<Array>> {
    let [(mask, axes)] = &window.arrays[..] else { return Ok(None) };
    let rank = if let Arg::Array(value) = value { value.ty()?.rank() } else { 0 };
    if mask.ty()?.dtype != DType::Bool || rank > window.shape.rank() - axes.end {
        return Ok(None);
    }
    let others = (!axes.clone().collect::<Axes>()).below(window.shape.rank());
    Ok(Some(mask.broadcast_to(window.shape.without(others)).repeat_along(others, &window.shape)))
}
