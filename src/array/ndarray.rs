//! Conversion from and to the arrays of the `ndarray` crate.

use jounce_ir::{Element, Error, Result, Shape, Type};
use jounce_kernels::require_room;
use ndarray::{ArrayBase, ArrayD, ArrayViewD, Data, Dimension, ShapeError};

use super::read::copied;
use super::{Array, Buffer, caller, named};

impl Array {
    /// A view of the elements where they lie in memory. `T` must be their type. It needs the
    /// `ndarray` feature.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([[1, 2], [3, 4]]);
    /// assert_eq!(x.as_ndarray::<i32>()?[[1, 0]], 3);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn as_ndarray<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        let origin = caller("as_ndarray");
        self.view().map_err(|error| error.at(origin))
    }

    /// A copy of the elements. `T` must be their type. It needs the `ndarray` feature.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = Array::from(ndarray::array![[1, 2], [3, 4]].t());
    /// assert_eq!(x.to_ndarray::<i32>()?, ndarray::array![[1, 3], [2, 4]].into_dyn());
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn to_ndarray<T: Element>(&self) -> Result<ArrayD<T>> {
        let origin = caller("to_ndarray");
        let copy = |x: &Self| {
            let elements = copied(x.elements()?)?;
            ArrayD::from_shape_vec(x.try_shape()?, elements).map_err(misshapen)
        };
        self.spelled_out().and_then(|x| copy(&x)).map_err(|error| error.at(origin))
    }

    fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        let elements = self.elements()?;
        ArrayViewD::from_shape(self.try_shape()?, elements).map_err(misshapen)
    }
}

fn misshapen(error: ShapeError) -> Error {
    Error::new("read", error.to_string())
}

/// Copies an array or view of any layout.
impl<S: Data<Elem: Element>, D: Dimension> From<&ArrayBase<S, D>> for Array {
    #[track_caller]
    fn from(source: &ArrayBase<S, D>) -> Self {
        named("from", || {
            let shape = Shape::of(source.shape());
            shape.check_limits().map_err(|cause| Error::new("from", cause))?;
            // A broadcast view may be far larger than its memory, so it is broadcast again here.
            let mut distinct = source.view();
            distinct.slice_each_axis_inplace(|axis| match axis.stride {
                0 => (..axis.len.min(1)).into(),
                _ => (..).into(),
            });
            if !distinct.is_standard_layout() {
                require_room(distinct.len() * size_of::<S::Elem>())?;
            }
            let packed = distinct.as_standard_layout();
            let buffer = Buffer::from_slice(packed.as_slice().expect("the layout is standard"))?;
            let ty = Type::new(S::Elem::DTYPE, Shape::of(packed.shape()));
            Ok(Self::from_buffer(ty, buffer).broadcast_to(shape))
        })
    }
}

/// Copies an array or view of any layout.
impl<S: Data<Elem: Element>, D: Dimension> From<ArrayBase<S, D>> for Array {
    #[track_caller]
    fn from(source: ArrayBase<S, D>) -> Self {
        Self::from(&source)
    }
}
