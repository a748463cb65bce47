//! The cotangent of an array from which many small slices are taken.
//!
//! Padding each slice's cotangent costs the whole array, so a loop over the entries would cost the
//! square of their number. One scatter places them all.

use super::Algebra;
use crate::{Axes, Binary, Compare, Dim, Op, Result, Scalar, ScatterMode, Value};

/// So many slices of one array are padded, since pads fuse and a scatter does not.
pub(super) const PADDED: usize = 16;
/// Padding costs little in a smaller array, which a loop may also keep in registers.
const MIN_ELEMENTS: usize = 1024;
/// A slice is small if its axis holds at least this many like it.
const MIN_FRACTION: usize = 8;

/// The cotangent of the entries `start + i * step` along an axis.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    pub axis: usize,
    pub start: Value,
    pub step: i64,
    pub cotangent: Value,
}

impl Patch {
    /// Whether this is a small part of a large dense array.
    pub fn is_small(&self, g: &Algebra, whole: Value) -> bool {
        let sizes = |x| g.ty(x).shape.fixed().filter(|_| !g.storage(x).is_sparse());
        sizes(self.cotangent).zip(sizes(whole)).is_some_and(|(part, whole)| {
            whole.iter().product::<usize>() >= MIN_ELEMENTS
                && part[self.axis] <= whole[self.axis] / MIN_FRACTION
        })
    }

    pub fn padded(&self, g: &mut Algebra, whole: Value) -> Result<Value> {
        let Self { axis, start, step, cotangent } = *self;
        let len = g.ty(whole).shape[axis].clone();
        g.emit(Op::Pad { axis, len, step }, &[cotangent, start])
    }

    fn indices(&self, g: &mut Algebra) -> Result<Value> {
        let counts = g.emit(Op::Iota(g.ty(self.cotangent).shape[self.axis].clone()), &[])?;
        let shape = g.shape(counts);
        let step = g.full(Scalar::new(self.step), &shape);
        let start = g.broadcast(self.start, &shape, Axes::all(1))?;
        let offsets = g.binary(Binary::Mul, counts, step);
        Ok(g.binary(Binary::Add, start, offsets))
    }
}

/// The sum of patches along one axis, in the shape of `whole`.
pub(super) fn scatter(g: &mut Algebra, whole: Value, patches: &[Patch]) -> Result<Value> {
    let axis = patches[0].axis;
    let indices = patches.iter().map(|patch| patch.indices(g)).collect::<Result<Vec<_>>>()?;
    let indices = g.emit(Op::Concat(0), &indices)?;
    let indices = never_from_the_end(g, indices, &g.shape(whole)[axis])?;
    let updates: Vec<_> = patches.iter().map(|patch| patch.cotangent).collect();
    let updates = g.emit(Op::Concat(axis), &updates)?;
    let zeros = g.number(0.0, whole);
    let [zeros, updates] = [zeros, updates].map(|x| g.move_axis(x, axis, 0));
    let sum =
        g.emit(Op::Scatter { batch: 0, mode: ScatterMode::Add }, &[zeros, indices, updates])?;
    Ok(g.move_axis(sum, 0, axis))
}

/// A negative entry of a slice is out of range, where a scatter would count it from the end.
fn never_from_the_end(g: &mut Algebra, indices: Value, len: &Dim) -> Result<Value> {
    let (zero, len, shape) = (g.number(0.0, indices), g.size(len)?, g.shape(indices));
    let is_negative = g.compare(Compare::Lt, indices, zero)?;
    let beyond = g.broadcast(len, &shape, Axes::all(1))?;
    g.select(is_negative, beyond, indices)
}
