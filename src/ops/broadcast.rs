//! NumPy's broadcasting, made explicit. A name broadcasts against a literal 1 and must equal
//! anything else.

use std::borrow::Cow;

use jounce_ir::{Axes, Dim, Op, Result, Shape};

use super::operand::Arg;
use super::refusal;
use super::sizes::ToShape;
use crate::array::{Array, named};

impl Array {
    /// Repeats the array to fill `shape`, by NumPy's rules of broadcasting.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[1], [2]]).broadcast_to([2, 2]).to_string(), "[[1 1]\n [2 2]]");
    /// ```
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl ToShape) -> Self {
        named("broadcast_to", || Ok(stretch(Cow::Borrowed(self), &shape.to_shape())?.into_owned()))
    }

    /// Repeats the array to fill the shape of another.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(ones([3]).broadcast_like(&zeros([2, 3])).shape(), [2, 3]);
    /// ```
    #[track_caller]
    pub fn broadcast_like(&self, model: &Self) -> Self {
        named("broadcast_like", || Ok(self.broadcast_to(&model.ty()?.shape)))
    }

    /// Repeats the array along the `axes` of `shape`, which it lacks. This undoes a reduction's
    /// change of shape.
    pub(super) fn repeat_along(&self, axes: Axes, shape: &Shape) -> Self {
        Self::apply(Op::Broadcast { shape: shape.clone(), axes }, &[self])
    }
}

/// The shape that all the operands broadcast to.
pub(super) fn common_shape<'a>(args: &[Arg<'a>]) -> Result<Cow<'a, Shape>> {
    let mut common = Cow::<Shape>::Owned(Shape::default());
    for &arg in args {
        let Arg::Array(array) = arg else { continue };
        let shape = &array.ty()?.shape;
        if common.is_empty() {
            common = Cow::Borrowed(shape);
        } else if *common != *shape {
            common = merge(&common, shape).map(Cow::Owned).ok_or_else(|| {
                refusal(format!(
                    "cannot broadcast {common} and {shape} together: from the last axis back, \
                     lengths must be equal or one of them 1"
                ))
            })?;
        }
    }
    Ok(common)
}

/// The shape that two shapes broadcast to, unless they cannot.
pub(crate) fn merge(a: &[Dim], b: &[Dim]) -> Option<Shape> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let (leading, shared) = long.split_at(long.len() - short.len());
    let pairs = shared.iter().zip(short);
    if pairs.clone().any(|(a, b)| !is_one(a) && !is_one(b) && differ(a, b)) {
        return None;
    }
    // Of two lengths that must turn out equal, a number says more than a name.
    let prefers_second = |a: &Dim, b: &Dim| is_one(a) || (!is_one(b) && b.as_int().is_some());
    let merged = pairs.map(|(a, b)| if prefers_second(a, b) { b } else { a });
    Some(leading.iter().chain(merged).cloned().collect())
}

/// Broadcasts an array to a shape. One that has the shape already costs nothing.
pub(super) fn stretch<'a>(array: Cow<'a, Array>, shape: &Shape) -> Result<Cow<'a, Array>> {
    let own = &array.ty()?.shape;
    if own == shape {
        return Ok(array);
    }
    shape.check_limits().map_err(refusal)?;
    let mut pairs = own.iter().rev().zip(shape.iter().rev());
    ensure!(
        own.rank() <= shape.rank() && pairs.all(|(from, to)| is_one(from) || !differ(from, to)),
        "cannot broadcast {own} to {shape}"
    );
    // The primitive only adds axes, so those of length 1 that grow are dropped first.
    let added = shape.rank() - own.rank();
    let grows = |&axis: &usize| is_one(&own[axis]) && !is_one(&shape[added + axis]);
    let grown: Axes = (0..own.rank()).filter(grows).collect();
    let axes = (0..added).chain(grown.iter().map(|axis| added + axis)).collect();
    Ok(Cow::Owned(if grown.is_empty() {
        array.repeat_along(axes, shape)
    } else {
        array.with_shape(own.without(grown))?.repeat_along(axes, shape)
    }))
}

/// The lengths of a shape, after as many leading 1s as bring it up to `rank`.
pub(super) fn with_rank(shape: &Shape, rank: usize) -> impl Iterator<Item = Dim> {
    std::iter::repeat_n(Dim::int(1), rank - shape.rank()).chain(shape.iter().cloned())
}

pub(super) fn is_one(dim: &Dim) -> bool {
    dim.as_int() == Some(1)
}

/// Whether two dimensions are unequal whatever their names stand for. Inference keeps a
/// constraint for a pair that only may be.
pub(crate) fn differ(a: &Dim, b: &Dim) -> bool {
    a != b && (a - b).as_int().is_some()
}
