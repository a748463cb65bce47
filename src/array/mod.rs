//! The array type.

mod assign;
mod build;
mod in_place;
#[cfg(feature = "ndarray")]
mod ndarray;
mod node;
mod origin;
mod read;
mod transposed;

use std::sync::Arc;

use jounce_ir::{DType, Error, Op, Result, Shape, Type};
pub(crate) use jounce_kernels::Buffer;

pub(crate) use node::{Lineage, Node, Source};
pub(crate) use origin::{caller, current, named, named_parts, replace_transform, site, try_named};
pub use read::eval;

/// An n-dimensional array: a cheap, immutable handle to a value that is computed, pending, or
/// symbolic.
///
/// Ops check their arguments at once and compute nothing. A read ([`item`](Self::item),
/// [`to_vec`](Self::to_vec), printing, [`eval`]) runs all the pending work as one fused program.
///
/// An op that is given bad arguments returns an array that carries the error. The error flows
/// through later ops and comes out of the first read, or of [`check`](Self::check).
#[derive(Clone)]
pub struct Array(pub(crate) Arc<Node>);

impl Array {
    #[inline]
    pub(crate) fn ty(&self) -> Result<&Type> {
        match &self.0.source {
            Source::Failed(error) => Err(Error::clone(error)),
            _ => Ok(&self.0.ty),
        }
    }

    /// Returns the error that this array carries, if any. It computes nothing, so a fault that
    /// depends on values, such as an index out of range, shows only in a read.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.ty().map(drop)
    }

    /// The type of the elements.
    ///
    /// # Panics
    /// If [`Self::try_dtype`] gives an error.
    #[track_caller]
    pub fn dtype(&self) -> DType {
        or_panic(self.try_dtype())
    }

    /// The type of the elements, or the error that this array carries.
    pub fn try_dtype(&self) -> Result<DType> {
        Ok(self.ty()?.dtype)
    }

    /// The length of each axis, which may be an expression over names.
    ///
    /// # Panics
    /// If [`Self::try_dims`] gives an error.
    #[track_caller]
    pub fn dims(&self) -> &Shape {
        or_panic(self.try_dims())
    }

    /// The length of each axis, or the error that this array carries.
    pub fn try_dims(&self) -> Result<&Shape> {
        Ok(&self.ty()?.shape)
    }

    /// The length of each axis, as numbers.
    ///
    /// # Panics
    /// If [`Self::try_shape`] gives an error.
    #[track_caller]
    pub fn shape(&self) -> Vec<usize> {
        or_panic(self.try_shape())
    }

    /// The length of each axis. It is an error if the array carries one, or if a length has a
    /// name in it.
    pub fn try_shape(&self) -> Result<Vec<usize>> {
        let dims = self.try_dims()?;
        let named = || Error::new("shape", format!("{dims} has named dimensions; use dims()"));
        dims.fixed().ok_or_else(named)
    }

    /// The number of axes.
    ///
    /// # Panics
    /// If [`Self::try_ndim`] gives an error.
    #[track_caller]
    pub fn ndim(&self) -> usize {
        or_panic(self.try_ndim())
    }

    /// The number of axes, or the error that this array carries.
    pub fn try_ndim(&self) -> Result<usize> {
        Ok(self.ty()?.rank())
    }

    /// The number of elements.
    ///
    /// # Panics
    /// If [`Self::try_size`] gives an error.
    #[track_caller]
    pub fn size(&self) -> usize {
        or_panic(self.try_size())
    }

    /// The number of elements, or the error of [`Self::try_shape`].
    pub fn try_size(&self) -> Result<usize> {
        Ok(self.try_shape()?.iter().product())
    }

    /// The same value, through which no derivative flows.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let slope = grad(|x: &Array| x * x.detach())(&array(3.0f32));
    /// assert_eq!(slope.item::<f32>()?, 3.0);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn detach(&self) -> Self {
        named("detach", || {
            Ok(match self.0.value.get() {
                Some(value) if self.0.lineage.trace == 0 => {
                    Self::computed(self.0.ty.clone(), value.clone(), self.placement())
                }
                _ => Self::apply(Op::Detach, &[self]),
            })
        })
    }
}

#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
