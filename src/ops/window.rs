//! NumPy's basic indexing: what the integers and ranges of an index leave of each axis.

use std::ops::Range;

use jounce_ir::{DType, Dim, Result, Shape, Storage};

use super::broadcast::differ;
use super::refusal;
use super::slice::{Item, SliceItem};
use crate::Array;

/// The entries `start + i * step` of an axis, for `i` in `0..len`.
pub(super) struct Cut {
    pub axis: usize,
    pub start: Dim,
    pub len: Dim,
    pub step: i64,
}

impl Cut {
    fn entry(axis: usize, index: &Dim, shape: &Shape) -> Result<Self> {
        let start = from_end(index, &shape[axis]);
        if let (Some(start), Some(size)) = (start.as_int(), shape[axis].as_int()) {
            ensure!(
                (0..size).contains(&start),
                "index {index} is out of range for axis {axis} of {shape}"
            );
        }
        Ok(Self { axis, start, len: Dim::int(1), step: 1 })
    }

    /// A bound is clamped only on the side where it would add entries. On the other it leaves none
    /// anyway, and this way `1..` and `..-1` get the same expression for their length.
    fn range(axis: usize, bounds: [&Option<Dim>; 2], step: i64, size: &Dim) -> Result<Self> {
        ensure!(step != 0, "the step on axis {axis} is zero");
        let [start, stop] = bounds.map(|bound| bound.as_ref().map(|bound| from_end(bound, size)));
        let at_least =
            |bound: Option<Dim>, low: Dim| bound.map_or(low.clone(), |b| b.maximum(&low));
        let at_most = |bound: Option<Dim>, top: Dim| bound.map_or(top.clone(), |b| b.minimum(&top));
        let (start, stop) = if step > 0 {
            (at_least(start, Dim::int(0)), at_most(stop, size.clone()))
        } else {
            (at_most(start, size - &Dim::int(1)), at_least(stop, Dim::int(-1)))
        };
        let len = steps_across(&start, &stop, step);
        Ok(match len.fixed() {
            Some(0) => Self { axis, start: Dim::int(0), len, step: 1 },
            Some(1) => Self { axis, start, len, step: 1 },
            _ => Self { axis, start, len, step },
        })
    }

    pub fn take(&self, x: &Array) -> Array {
        x.entries(self.axis, &self.start, &self.len, self.step)
    }
}

/// What a list of items picks from a shape, before its arrays have their say.
pub(super) struct Window {
    /// One for each axis that is not taken whole.
    pub cuts: Vec<Cut>,
    /// The shape of the slice: without the axes indexed by an integer, and with the new ones.
    pub shape: Shape,
    /// Each array among the items, with the axes of `shape` that it indexes.
    pub arrays: Vec<(Array, Range<usize>)>,
    /// Whether some other item stands between two of the arrays and integers.
    pub separated: bool,
}

impl Window {
    pub fn new(items: &[SliceItem], shape: &Shape) -> Result<Self> {
        let items = items.iter().map(|item| &item.0);
        let indexed = items.clone().map(Item::axes).sum::<Result<usize>>()?;
        let ellipses = items.clone().filter(|item| matches!(item, Item::Ellipsis)).count();
        ensure!(indexed <= shape.rank(), "{indexed} indices are too many for the shape {shape}");
        ensure!(ellipses <= 1, "only one Ellipsis is allowed");

        let (mut cuts, mut dims, mut arrays, mut axis) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for item in items.clone() {
            match item {
                Item::At(index) => cuts.push(Cut::entry(axis, index, shape)?),
                Item::Range { start, stop, step } => {
                    let cut = Cut::range(axis, [start, stop], *step, &shape[axis])?;
                    dims.push(cut.len.clone());
                    cuts.push(cut);
                }
                Item::Array(array) => {
                    let first = dims.len();
                    dims.extend_from_slice(indexed_by(array, axis, shape)?);
                    arrays.push((array.clone(), first..dims.len()));
                }
                Item::NewAxis => dims.push(Dim::int(1)),
                Item::Ellipsis => {
                    let skipped = &shape[axis..][..shape.rank() - indexed];
                    dims.extend_from_slice(skipped);
                    axis += skipped.len();
                }
            }
            axis += item.axes()?;
        }
        dims.extend_from_slice(&shape[axis..]);
        cuts.retain(|cut| {
            (cut.start.as_int(), cut.step, &cut.len) != (Some(0), 1, &shape[cut.axis])
        });
        let picks = items.map(|item| matches!(item, Item::At(_) | Item::Array(_)));
        let separated = picks.skip_while(|&is| !is).skip_while(|&is| is).any(|is| is);
        let shape: Shape = dims.into_iter().collect();
        shape.check_limits().map_err(refusal)?;
        Ok(Self { cuts, shape, arrays, separated })
    }

    /// The part of `x` inside the window.
    pub fn take(&self, x: &Array) -> Result<Array> {
        let block = self.cuts.iter().fold(x.clone(), |x, cut| cut.take(&x));
        let part = block.with_shape(self.shape.clone())?;
        // Asking for one row of a sparse array is asking for it dense, and is no fallback.
        if block.is_sparse() && !part.is_sparse() && self.shape.rank() < block.ty()?.rank() {
            return block.to_storage(Storage::Dense).with_shape(self.shape.clone());
        }
        Ok(part)
    }
}

impl Item {
    /// How many axes it indexes, counting none for an ellipsis.
    fn axes(&self) -> Result<usize> {
        Ok(match self {
            Self::Array(mask) if mask.ty()?.dtype == DType::Bool => mask.ty()?.rank(),
            Self::At(_) | Self::Range { .. } | Self::Array(_) => 1,
            Self::NewAxis | Self::Ellipsis => 0,
        })
    }
}

/// The dimensions, from `axis` on, that an array indexes. A 0-d mask indexes a new one.
fn indexed_by<'a>(array: &Array, axis: usize, shape: &'a Shape) -> Result<&'a [Dim]> {
    static NEW: [Dim; 1] = [Dim::int(1)];
    let ty = array.ty()?;
    if ty.dtype != DType::Bool {
        return Ok(&shape[axis..=axis]);
    }
    let dims = &shape[axis..][..ty.rank()];
    ensure!(
        !dims.iter().zip(ty.shape.iter()).any(|(a, b)| differ(a, b)),
        "the mask {} does not match {shape} from axis {axis}",
        ty.shape
    );
    Ok(if dims.is_empty() { &NEW } else { dims })
}

fn from_end(position: &Dim, size: &Dim) -> Dim {
    if position.as_int().is_some_and(i64::is_negative) { position + size } else { position.clone() }
}

/// How many of `start + i * step` come before `stop`.
fn steps_across(start: &Dim, stop: &Dim, step: i64) -> Dim {
    let span = if step > 0 { stop - start } else { start - stop };
    let stride = step.saturating_abs();
    (&span.maximum(&Dim::int(0)) + &Dim::int(stride - 1)).floor_div(&Dim::int(stride))
}
