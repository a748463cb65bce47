//! Discrete Fourier transforms of any length, with NumPy's names and PyTorch's gradients.
//!
//! The functions take NumPy's defaults. For its other arguments, start from [`options`].
//!
//! ```
//! use jounce::fft::{self, Norm};
//! use jounce::prelude::*;
//!
//! let x = array([[1.0f32, 2.0], [3.0, 4.0]]);
//! assert_eq!(fft::fft2(&x).real().to_vec::<f32>()?, [10.0, -2.0, -4.0, 0.0]);
//! assert_eq!(fft::options().n(8).axis(0).norm(Norm::Ortho).rfft(&x).shape(), [5, 2]);
//! # Ok::<(), jounce::Error>(())
//! ```

mod frequencies;
mod transform;

use jounce_ir::Shape;

use crate::array::{Array, named};
use crate::{Integer, ToDim, ToShape};
pub use frequencies::*;
use transform::{Kind, Rank};

/// Which of a transform and its inverse is divided by the number of points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Norm {
    /// The inverse.
    #[default]
    Backward,
    /// Each, by the square root. This makes both unitary.
    Ortho,
    /// The forward transform.
    Forward,
}

/// NumPy's optional arguments. Each transform is a method of it. See [`options`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    lengths: Option<Shape>,
    axes: Option<Vec<i64>>,
    norm: Norm,
}

/// The default arguments of a transform, to be changed.
///
/// ```
/// # use jounce::prelude::*;
/// let columns = fft::options().n(3).axis(0);
/// assert_eq!(columns.irfft(&columns.rfft(&ones([3, 2]))).shape(), [3, 2]);
/// assert_eq!(fft::options().s([4, 6]).axes([2, 0]).rfftn(&ones([2, 3, 5])).shape(), [4, 3, 4]);
/// ```
pub fn options() -> Options {
    Options::default()
}

impl Options {
    /// Sets the number of points. The input is cut short or padded with zeros to suit it.
    #[must_use]
    pub fn n(self, points: impl ToDim) -> Self {
        self.s([points])
    }

    /// Sets the number of points along each of the axes, which are by default the last so many.
    /// In the 2-d and n-d transforms, `-1` stands for the length of the input.
    #[must_use]
    pub fn s(self, points: impl ToShape) -> Self {
        Self { lengths: Some(points.to_shape()), ..self }
    }

    /// Sets the axis to transform along.
    #[must_use]
    pub fn axis(self, axis: impl Integer) -> Self {
        self.axes([axis])
    }

    /// Sets the axes to transform along. A real transform halves the last of the list.
    #[must_use]
    pub fn axes<T: Integer>(self, axes: impl AsRef<[T]>) -> Self {
        Self { axes: Some(axes.as_ref().iter().map(|axis| axis.to_i64()).collect()), ..self }
    }

    /// Sets the scaling.
    #[must_use]
    pub fn norm(self, norm: Norm) -> Self {
        Self { norm, ..self }
    }
}

/// Defines each transform as a function and as a method of [`Options`].
macro_rules! transforms {
    ($($(#[$doc:meta])* $name:ident: $kind:ident, $rank:ident;)*) => {
        $($(#[$doc])*
        #[track_caller]
        pub fn $name(x: &Array) -> Array {
            options().$name(x)
        })*

        impl Options {
            $(#[doc = concat!("[`", stringify!($name), "()`] with these arguments.")]
            #[track_caller]
            pub fn $name(&self, x: &Array) -> Array {
                named(stringify!($name), || self.transform(x, Kind::$kind, Rank::$rank))
            })*
        }
    };
}

transforms! {
    /// The transform along the last axis: `y[k] = Σ x[j] exp(-2πi jk / N)`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::fft(&array([1, 2, 3, 4])).real().to_string(), "[10. -2. -2. -2.]");
    /// ```
    fft: Forward, One;

    /// The inverse of [`fft()`].
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::ifft(&array([8, 0, 0, 0])).real().to_string(), "[2. 2. 2. 2.]");
    /// ```
    ifft: Backward, One;

    /// The first `N / 2 + 1` terms of the [`fft()`] of a real array. The rest are their conjugates.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::rfft(&array([1, 2, 3, 4])).real().to_string(), "[10. -2. -2.]");
    /// ```
    rfft: FromReal, One;

    /// The inverse of [`rfft()`]. `M` terms give `2 (M - 1)` points, unless [`Options::n`] is set.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::irfft(&fft::rfft(&array([1, 2, 3, 4]))).to_string(), "[1. 2. 3. 4.]");
    /// ```
    irfft: ToReal, One;

    /// The transform along the last two axes.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::fft2(&ones([2, 2])).abs().to_string(), "[[4. 0.]\n [0. 0.]]");
    /// ```
    fft2: Forward, Two;

    /// The inverse of [`fft2()`].
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::ifft2(&ones([2, 2])).abs().to_string(), "[[1. 0.]\n [0. 0.]]");
    /// ```
    ifft2: Backward, Two;

    /// [`rfft()`] along the last axis, and [`fft()`] along the one before.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::rfft2(&ones([5, 8, 8])).shape(), [5, 8, 5]);
    /// ```
    rfft2: FromReal, Two;

    /// The inverse of [`rfft2()`]. The last axis has an even length, unless [`Options::s`] is set.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::irfft2(&ones([5, 8, 5])).shape(), [5, 8, 8]);
    /// ```
    irfft2: ToReal, Two;

    /// The transform along all axes.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::fftn(&ones([2, 2, 2])).abs().max(..).to_string(), "8.0");
    /// ```
    fftn: Forward, Any;

    /// The inverse of [`fftn()`].
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::ifftn(&ones([2, 2, 2])).abs().max(..).to_string(), "1.0");
    /// ```
    ifftn: Backward, Any;

    /// [`rfft()`] along the last axis, and [`fft()`] along all others.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::rfftn(&ones([4, 4, 4])).shape(), [4, 4, 3]);
    /// ```
    rfftn: FromReal, Any;

    /// The inverse of [`rfftn()`]. The last axis has an even length, unless [`Options::s`] is set.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(fft::irfftn(&ones([4, 4, 3])).shape(), [4, 4, 4]);
    /// ```
    irfftn: ToReal, Any;
}
