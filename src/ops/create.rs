//! Arrays from Rust data, and arrays filled with one value.
//!
//! A free function makes the default dtype. The associated function of the same name on
//! [`Array`] takes the dtype last.

use jounce_ir::{DType, Element, Kind, Op, Shape, Type};

use super::nested::Nested;
use super::operand::Operand;
use super::promote::{default_of, promote};
use super::refusal;
use super::sizes::ToShape;
use crate::array::{Array, Buffer, named};
use crate::sparse;

/// Copies a scalar, or Rust arrays, slices and `Vec`s nested to any depth. The dtype is that of
/// the Rust elements.
///
/// ```
/// # use jounce::prelude::*;
/// let x = array([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
/// assert_eq!(x.shape(), [2, 3]);
/// assert_eq!(array(vec![true, false]).dtype(), DType::Bool);
/// ```
#[track_caller]
pub fn array<T: Nested>(data: T) -> Array {
    named("array", || {
        let mut sizes = Vec::new();
        T::measure(Some(&data), &mut sizes);
        let count = sizes.iter().fold(1, |count, &size| size.saturating_mul(count));
        let mut elements = jounce_kernels::vec_with_room(count)?;
        data.append_to(&mut elements, &sizes)?;
        Ok(Array::from_vec(elements, sizes))
    })
}

/// An `f32` array to be filled in. Until then it holds zeros, which cost nothing where they are
/// overwritten. [`Array::empty`] takes a dtype.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(empty([2, 3]).shape(), [2, 3]);
/// ```
#[track_caller]
pub fn empty(shape: impl ToShape) -> Array {
    Array::empty(shape, default_of(Kind::Float))
}

/// An `f32` array of zeros. [`Array::zeros`] takes a dtype.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(zeros([2]).to_string(), "[0. 0.]");
/// ```
#[track_caller]
pub fn zeros(shape: impl ToShape) -> Array {
    Array::zeros(shape, default_of(Kind::Float))
}

/// An `f32` array of ones. [`Array::ones`] takes a dtype.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(ones([2]).to_string(), "[1. 1.]");
/// ```
#[track_caller]
pub fn ones(shape: impl ToShape) -> Array {
    Array::ones(shape, default_of(Kind::Float))
}

/// An array filled with a value: `f32` for a float, `i64` for an integer. [`Array::full`] takes a
/// dtype.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(full([2], 7).to_string(), "[7 7]");
/// ```
#[track_caller]
pub fn full(shape: impl ToShape, value: impl Operand) -> Array {
    named("full", || Ok(Array::full(shape, &value, promote([value.arg()])?)))
}

/// An [`empty`] array with the shape and dtype of another.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(empty_like(&array([3, 4])).dtype(), DType::I32);
/// ```
#[track_caller]
pub fn empty_like(model: &Array) -> Array {
    named("empty_like", || Ok(zeros_like(model)))
}

/// Zeros with the shape, dtype and storage of another array.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(zeros_like(&array([3, 4])).to_string(), "[0 0]");
/// ```
#[track_caller]
pub fn zeros_like(model: &Array) -> Array {
    named("zeros_like", || model.ty().map(|ty| sparse::zeros(ty.storage, &ty.shape, ty.dtype)))
}

/// Ones with the shape and dtype of another array.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(ones_like(&array([3, 4])).to_string(), "[1 1]");
/// ```
#[track_caller]
pub fn ones_like(model: &Array) -> Array {
    named("ones_like", || Ok(full_like(model, 1)))
}

/// A value in the shape and dtype of another array.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(full_like(&array([3.0, 4.0]), 7).to_string(), "[7. 7.]");
/// ```
#[track_caller]
pub fn full_like(model: &Array, value: impl Operand) -> Array {
    named("full_like", || model.ty().map(|ty| Array::full(&ty.shape, value, ty.dtype)))
}

impl Array {
    /// Gives a shape to elements in row-major order. One length may be -1, for what remains.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(Array::from_vec(vec![1, 2, 3, 4], [-1, 2]).to_string(), "[[1 2]\n [3 4]]");
    /// ```
    #[track_caller]
    pub fn from_vec<T: Element>(elements: Vec<T>, shape: impl ToShape) -> Self {
        named("from_vec", || {
            let shape = super::reshape::complete(shape.to_shape(), &Shape::of(&[elements.len()]))?;
            ensure!(shape.fixed().is_some(), "data needs a shape of numbers, not {shape}");
            Ok(Self::from_buffer(Type::new(T::DTYPE, shape), Buffer::from_slice(&elements)?))
        })
    }

    /// The same value in a buffer of its own, which is filled at once. Derivatives flow through it.
    /// In a traced function or a graph, where there are no buffers yet, it does nothing.
    ///
    /// An array never changes under another handle, so `clone` is as safe and costs nothing.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([1, 2]);
    /// assert_ne!(x.copy().as_slice::<i32>()?.as_ptr(), x.as_slice::<i32>()?.as_ptr());
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn copy(&self) -> Self {
        named("copy", || {
            let (shape, lineage) = (&self.ty()?.shape, self.0.lineage);
            if lineage.symbolic || lineage.trace != 0 {
                return Ok(self.clone());
            }
            let buffer = self.value().and_then(|value| value.copy_to(value.device()))?;
            // The node is there for `record`, and has its value from the start.
            let copy = Self::apply(Op::Reshape(shape.clone()), &[self]);
            copy.0.store(buffer);
            Ok(copy)
        })
    }

    /// [`empty`] of any dtype.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(Array::empty([2], DType::U8).dtype(), DType::U8);
    /// ```
    #[track_caller]
    pub fn empty(shape: impl ToShape, dtype: DType) -> Self {
        named("empty", || Ok(Self::zeros(shape, dtype)))
    }

    /// [`zeros`] of any dtype.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(Array::zeros([2], DType::Bool).to_string(), "[False False]");
    /// ```
    #[track_caller]
    pub fn zeros(shape: impl ToShape, dtype: DType) -> Self {
        named("zeros", || Ok(Self::full(shape, 0, dtype)))
    }

    /// [`ones`] of any dtype.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(Array::ones([2], DType::I32).to_string(), "[1 1]");
    /// ```
    #[track_caller]
    pub fn ones(shape: impl ToShape, dtype: DType) -> Self {
        named("ones", || Ok(Self::full(shape, 1, dtype)))
    }

    /// [`full`] of any dtype.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(Array::full((), 0.1, DType::F64).item::<f64>(), Ok(0.1));
    /// ```
    #[track_caller]
    pub fn full(shape: impl ToShape, value: impl Operand, dtype: DType) -> Self {
        named("full", || {
            let shape = shape.to_shape();
            shape.check_limits().map_err(refusal)?;
            Ok(value.arg().conform(dtype, &shape)?.into_owned())
        })
    }
}
