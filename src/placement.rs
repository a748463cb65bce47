//! Which device an array belongs to.
//!
//! An array is placed by [`Array::to`], and passes its device on to all that is computed from it.
//! One that was never placed suits any consumer. Placement says where work runs; a buffer that is
//! needed elsewhere than it lies is copied by the program that reads it.

use jounce_ir::{Error, Result};
use jounce_kernels::Device;
use smallvec::SmallVec;

use crate::array::{Array, Lineage, Source, named};
use crate::trace::needs_history;

/// Where a function runs, and where its results belong. `None` is no device in particular.
#[derive(Clone)]
pub(crate) struct Placement {
    /// A function is one program, so one that spans devices runs on the last in their order.
    pub(crate) device: Option<Device>,
    /// Empty if all results belong where the function runs.
    results: SmallVec<[Option<Device>; 16]>,
}

impl Placement {
    /// Of a function that has all its work and results on one device.
    pub(crate) fn on(device: Option<Device>) -> Self {
        Self { device, results: SmallVec::new() }
    }

    /// Of a function that has work on `device`, and results on these.
    pub(crate) fn new(
        device: Option<Device>,
        results: impl Iterator<Item = Option<Device>>,
    ) -> Self {
        let results: SmallVec<_> = results.collect();
        Self { device: results.iter().copied().fold(device, Ord::max), results }
    }

    #[inline]
    pub(crate) fn result(&self, index: usize) -> Option<Device> {
        self.results.get(index).copied().unwrap_or(self.device)
    }
}

/// The device of those among some arrays that are placed. It is an error if they differ.
#[inline]
pub(crate) fn common_device<'a>(
    arrays: impl IntoIterator<Item = &'a Array>,
) -> Result<Option<Device>> {
    let mut placed = arrays.into_iter().filter_map(Array::placement);
    let Some(first) = placed.next() else { return Ok(None) };
    match placed.find(|&device| device != first) {
        None => Ok(Some(first)),
        Some(other) => Err(mixed(first, other)),
    }
}

#[cold]
fn mixed(first: Device, other: Device) -> Error {
    Error::new("device", format!("the arrays are on {first} and on {other}; move one with to"))
}

impl Array {
    /// The device that the array has been placed on, or else the default device.
    ///
    /// If `JOUNCE_DEVICE` names one that does not open, this is the CPU and every read says why.
    pub fn device(&self) -> Device {
        self.placement().or_else(|| Device::chosen().ok()).unwrap_or(Device::CPU)
    }

    /// The same value, placed on `device`. All that is computed from it is computed there.
    ///
    /// An array that was never placed goes to the device of whatever it is combined with, but
    /// combining arrays that are placed on different devices is an error. A derivative flows
    /// through this call, and a gradient belongs where its argument does.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let device = Device::open("cuda").or_else(|_| Device::open("cpu"))?;
    /// let y = array([1.0f32, 2.0]).to(&device) + ones([2]);
    /// assert_eq!((y.device(), y.to_vec::<f32>()?), (device, vec![2.0, 3.0]));
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn to(&self, device: &Device) -> Self {
        named("to", || {
            let ty = self.ty()?;
            Ok(match self.placement() {
                Some(own) if own == *device => self.clone(),
                _ if needs_history(self) => self.placed(*device),
                None if !self.0.is_computed() => self.placed(*device),
                _ => Self::computed(ty.clone(), self.value()?.to(*device)?, Some(*device)),
            })
        })
    }

    #[inline]
    pub(crate) fn placement(&self) -> Option<Device> {
        self.0.lineage.device
    }

    /// Zeros with the type and the placement of this array.
    pub(crate) fn zero_gradient(&self) -> Self {
        let zeros =
            if self.is_sparse() { crate::zeros_like(self) } else { Self::filled(&self.0.ty, 0.0) };
        self.beside(zeros)
    }

    /// An array that is not placed, with the placement of this one.
    pub(crate) fn beside(&self, other: Self) -> Self {
        self.placement().map(|device| other.placed(device)).unwrap_or(other)
    }

    /// A pending node for the same value on `device`.
    fn placed(&self, device: Device) -> Self {
        let mut lineage = Lineage::after(&[self], 1, Some(device));
        lineage.recorded &= self.0.ty.dtype.is_differentiable();
        Self::derived(self.0.ty.clone(), Source::Placed, lineage, &[self])
    }
}
