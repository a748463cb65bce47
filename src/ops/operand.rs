//! Operands: arrays, owned or borrowed, and scalars.

use std::borrow::Cow;

use jounce_ir::{DType, Dim, Kind, Op, Result, Scalar, Shape};

use super::broadcast::{common_shape, stretch};
use super::promote::promote;
use crate::array::{Array, named};
use crate::sparse::keeping_zero;

/// What an op takes where NumPy takes an array: an [`Array`], a Rust scalar, a [`Dim`] (as an
/// integer scalar), or a reference to any of them.
///
/// Operands broadcast as in NumPy and are promoted as in PyTorch: a scalar may raise the kind of
/// the result (bool, integer, float) but never its width.
///
/// ```
/// # use jounce::prelude::*;
/// let counts = array([1i32, 2]);
/// assert_eq!((&counts + 1i64).dtype(), DType::I32);
/// assert_eq!((&counts * 0.5).dtype(), DType::F32);
/// assert_eq!((counts + array([0.5f64])).dtype(), DType::F64);
/// ```
pub trait Operand {
    #[doc(hidden)]
    fn arg(&self) -> Arg<'_>;
}

/// An operand with its Rust type erased, so that an op's body is compiled once.
#[derive(Clone, Copy)]
pub enum Arg<'a> {
    Array(&'a Array),
    Scalar(Scalar),
    /// A dimension with a name in it.
    Size(&'a Dim),
}

impl<'a> Arg<'a> {
    /// The operand cast to `dtype` and broadcast to `shape`.
    pub(super) fn conform(self, dtype: DType, shape: &Shape) -> Result<Cow<'a, Array>> {
        match self {
            Self::Array(array) => stretch(cast(Cow::Borrowed(array), dtype)?, shape),
            Self::Scalar(value) => {
                Ok(Cow::Owned(Array::constant(narrow(value, dtype)?, shape.clone())))
            }
            Self::Size(dim) => {
                let size = Array::apply(Op::Size(dim.clone()), &[]);
                stretch(cast(Cow::Owned(size), dtype)?, shape)
            }
        }
    }

    /// The operand cast to `dtype`, in its own shape.
    pub(super) fn cast(self, dtype: DType) -> Result<Cow<'a, Array>> {
        match self {
            Self::Array(array) => cast(Cow::Borrowed(array), dtype),
            Self::Scalar(_) | Self::Size(_) => self.conform(dtype, &Shape::default()),
        }
    }
}

/// Applies an elementwise op to two operands, broadcast together.
///
/// `choose` maps their promoted dtype to the primitive and the dtype that it computes in.
pub(super) fn pairwise(a: Arg, b: Arg, choose: impl FnOnce(DType) -> (Op, DType)) -> Result<Array> {
    let (op, dtype) = choose(promote([a, b])?);
    let shape = common_shape(&[a, b])?;
    keeping_zero(&[a, b], || {
        Ok(Array::apply(op, &[&*a.conform(dtype, &shape)?, &*b.conform(dtype, &shape)?]))
    })
}

/// An operand as an array. A scalar takes the default dtype of its kind.
pub(crate) fn as_array(arg: Arg) -> Result<Array> {
    Ok(arg.cast(promote([arg])?)?.into_owned())
}

/// The body of an elementwise composite of `args`, which stays sparse if it keeps zero at zero.
#[track_caller]
pub(super) fn composite(
    name: &'static str,
    args: &[Arg],
    build: impl FnOnce() -> Result<Array>,
) -> Array {
    named(name, || keeping_zero(args, build))
}

fn cast(array: Cow<'_, Array>, dtype: DType) -> Result<Cow<'_, Array>> {
    if array.ty()?.dtype == dtype {
        return Ok(array);
    }
    Ok(Cow::Owned(Array::apply(Op::Cast(dtype), &[&array])))
}

/// Casts a scalar, unless it is an integer that would wrap: `x < 2^32` must not become `x < 0`.
fn narrow(value: Scalar, dtype: DType) -> Result<Scalar> {
    let narrowed = value.cast(dtype);
    let integers = value.dtype().kind() == Kind::Int && dtype.kind() == Kind::Int;
    ensure!(
        !integers || narrowed.integer() == value.integer(),
        "the scalar {value} does not fit in {dtype}; cast the array to a wider dtype"
    );
    Ok(narrowed)
}

impl Operand for Array {
    fn arg(&self) -> Arg<'_> {
        Arg::Array(self)
    }
}

impl Operand for Dim {
    fn arg(&self) -> Arg<'_> {
        self.as_int().map_or(Arg::Size(self), |size| Arg::Scalar(size.into()))
    }
}

impl Operand for usize {
    fn arg(&self) -> Arg<'_> {
        Arg::Scalar((*self as u64).into())
    }
}

impl Operand for Arg<'_> {
    fn arg(&self) -> Arg<'_> {
        *self
    }
}

impl<T: Operand> Operand for &T {
    fn arg(&self) -> Arg<'_> {
        T::arg(self)
    }
}

macro_rules! scalar_operands {
    ($($scalar:ty),*) => {$(
        impl Operand for $scalar {
            fn arg(&self) -> Arg<'_> {
                Arg::Scalar(Scalar::new(*self))
            }
        }
    )*};
}
for_elements!(scalar_operands);
