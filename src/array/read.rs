//! Reads: the calls that make pending work run.

use std::borrow::Cow;

use jounce_ir::{Element, Error, Result, Storage, Tensor};
use jounce_kernels::{Buffer, Device, vec_with_room};

use super::{Array, caller};
use crate::{Tree, eager};

/// Computes every array of a tree, as one program on each device, and waits for the results. A
/// transposed array stays a view of what it transposes.
///
/// ```
/// # use jounce::prelude::*;
/// let x = array([1.0f32, 2.0]);
/// let moments = (x.mean(..), x.square().mean(..));
/// eval(&moments)?;
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn eval(tree: &impl Tree) -> Result<()> {
    let origin = caller("eval");
    let mut leaves = crate::tree::leaves(tree);
    let mut bases = Vec::new();
    leaves.retain(|leaf| leaf.as_transposed().map(|(_, base)| bases.push(base)).is_none());
    let arrays = leaves.iter().copied().chain(&bases);
    eager::compute(arrays.clone()).and_then(|()| wait(arrays)).map_err(|error| error.at(origin))
}

/// Waits for the GPUs that some computed arrays lie on.
#[inline]
fn wait<'a>(arrays: impl Iterator<Item = &'a Array>) -> Result<()> {
    let mut idle = Device::CPU;
    for device in arrays.filter_map(|array| array.0.value.get()).map(Buffer::device) {
        if std::mem::replace(&mut idle, device) != device {
            device.wait()?;
        }
    }
    Ok(())
}

/// A copy, or an error if there is no memory for one.
#[inline]
pub(super) fn copied<T: Copy>(elements: &[T]) -> Result<Vec<T>> {
    let mut copy = vec_with_room(elements.len())?;
    copy.extend_from_slice(elements);
    Ok(copy)
}

impl Array {
    /// The elements, computed if need be.
    pub(crate) fn buffer(&self) -> Result<Buffer> {
        self.value().cloned()
    }

    #[inline]
    pub(crate) fn value(&self) -> Result<&Buffer> {
        if !self.0.is_computed() {
            eager::compute([self])?;
        }
        Ok(self.0.value.get().expect("a read stores its targets"))
    }

    /// The computed value, without any history or gradient.
    pub(crate) fn bare_value(&self) -> Result<Self> {
        Ok(Self::computed(self.ty()?.clone(), self.buffer()?, self.placement()))
    }

    /// The array itself if it is dense, and otherwise its value with the zeros spelled out.
    #[inline]
    pub(crate) fn spelled_out(&self) -> Result<Cow<'_, Self>> {
        if !self.is_sparse() {
            return Ok(Cow::Borrowed(self));
        }
        let dense = self.bare_value()?.to_storage(Storage::Dense);
        // The conversion is part of the caller's read, which takes the blame.
        dense.value().map_err(|error| Error { origin: None, ..error })?;
        Ok(Cow::Owned(dense))
    }

    pub(crate) fn to_tensor(&self) -> Result<Tensor> {
        let bytes = copied(self.spelled_out()?.value()?.bytes()?)?;
        Ok(Tensor::from_bytes(self.try_dtype()?, &self.try_shape()?, bytes))
    }

    /// The elements in row-major order. `T` must be the type of the elements.
    #[track_caller]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let origin = caller("to_vec");
        self.spelled_out().and_then(|x| copied(x.elements()?)).map_err(|error| error.at(origin))
    }

    /// The elements in row-major order, where they lie in memory. `T` must be their type. An array
    /// on a GPU keeps a copy on the host for this. A sparse array is an error.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([[1, 2], [3, 4]]).t();
    /// assert_eq!(x.as_slice::<i32>(), Ok(&[1, 3, 2, 4][..]));
    /// ```
    #[track_caller]
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        let origin = caller("as_slice");
        self.elements().map_err(|error| error.at(origin))
    }

    /// The only element. `T` must be its type.
    #[track_caller]
    pub fn item<T: Element>(&self) -> Result<T> {
        let origin = caller("item");
        let dims = self.try_dims()?;
        if dims.iter().any(|dim| dim.fixed().is_some_and(|size| size != 1)) {
            let cause = format!("the array has the shape {dims}, not just one element");
            return Err(Error::new("item", cause).at(origin));
        }
        self.spelled_out().and_then(|x| Ok(x.elements()?[0])).map_err(|error| error.at(origin))
    }

    pub(super) fn elements<T: Element>(&self) -> Result<&[T]> {
        let (have, want) = (self.try_dtype()?, T::DTYPE);
        if have != want {
            let cause = format!("the elements are {have}, not {want}; convert them with astype");
            return Err(Error::new("read", cause));
        }
        if self.is_sparse() {
            let cause = format!(
                "the array ({}) does not hold its zeros; convert it with to_storage",
                self.0.ty
            );
            return Err(Error::new("read", cause));
        }
        Ok(T::all_in(self.value()?.bytes()?))
    }
}
