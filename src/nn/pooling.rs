//! Maxima, sums and means over windows.

use jounce_ir::{DType, Dim, Result, Scalar, Shape};

use super::window::{Combine, MAX_SLICES, Window, per_axis};
use crate::array::{Array, named};
use crate::ops::{ensure, inexact};
use crate::{Tree, arange, concatenate, keep, select};

/// The greatest entry of each window of `[batch, channels, ..]`, or NaN if it has one.
///
/// The gradient goes to the first of equal maxima. The stride is 1 unless `window` sets it.
///
/// ```
/// # use jounce::{nn, prelude::*};
/// let halved = nn::max_pool(&array([[[1, 5, 4, 2]]]), &[2], &nn::Window::new().stride([2]));
/// assert_eq!(halved.to_string(), "[[[5 4]]]");
/// ```
#[track_caller]
pub fn max_pool(x: &Array, size: &[usize], window: &Window) -> Array {
    named("max_pool", || {
        let dtype = x.ty()?.dtype;
        ensure!(!dtype.is_complex(), "complex numbers have no maximum");
        let lowest = Array::constant(Scalar::lowest(dtype), Shape::of(&[]));
        // `maximum` would share the gradient between equal entries.
        pool(x, size, window, &lowest, |best, next| {
            select(next.gt(&best).logical_or(next.isnan()), next, best)
        })
    })
}

/// The sum of each window of `[batch, channels, ..]`. The stride is 1 unless `window` sets it.
///
/// ```
/// # use jounce::{nn, prelude::*};
/// let sums = nn::sum_pool(&array([[[1, 5, 4]]]), &[2], &nn::Window::new());
/// assert_eq!(sums.to_string(), "[[[6 9]]]");
/// ```
#[track_caller]
pub fn sum_pool(x: &Array, size: &[usize], window: &Window) -> Array {
    named("sum_pool", || {
        let dtype = x.ty()?.dtype;
        ensure!(dtype != DType::Bool, "takes numbers, not bool");
        Ok(sums(x, size, window)?.astype(dtype))
    })
}

/// The mean of each window of `[batch, channels, ..]`, in which padding counts as zeros. The stride
/// is 1 unless `window` sets it.
///
/// ```
/// # use jounce::{nn, prelude::*};
/// let means = nn::avg_pool(&array([[[2.0, 6.0]]]), &[2], &nn::Window::new().padding([1]));
/// assert_eq!(means.to_string(), "[[[1. 4. 3.]]]");
/// ```
#[track_caller]
pub fn avg_pool(x: &Array, size: &[usize], window: &Window) -> Array {
    named("avg_pool", || {
        let ty = x.ty()?;
        let count: f64 = window.slides(&ty.shape, size)?.iter().map(|s| s.size as f64).product();
        let dtype = inexact(ty.dtype);
        Ok((sums(&x.astype(dtype), size, window)? / count).astype(dtype))
    })
}

/// The means of `[batch, channels, ..]` over windows that give it the spatial size `out`.
///
/// Window `i` of `m` on an axis of length `n` runs from `⌊in/m⌋` up to `⌈(i + 1)n/m⌉`.
///
/// ```
/// # use jounce::{nn, prelude::*};
/// assert_eq!(nn::adaptive_avg_pool(&array([[[1.0, 3.0, 7.0]]]), &[2]).to_string(), "[[[2. 5.]]]");
/// ```
#[track_caller]
pub fn adaptive_avg_pool(x: &Array, out: &[usize]) -> Array {
    named("adaptive_avg_pool", || {
        let ty = x.ty()?;
        let axes = Window::new().slides(&ty.shape, out)?.len();
        let out = per_axis("size", out, axes, 1)?;
        if out.iter().all(|&count| count == 1) {
            return Ok(x.mean(keep((2..2 + axes).collect::<Vec<_>>())));
        }
        (2..).zip(out).try_fold(x.clone(), |x, (axis, count)| means_along(&x, axis, count))
    })
}

macro_rules! pooling_layer {
    ($(#[$doc:meta])* $layer:ident, $function:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Tree)]
        pub struct $layer {
            /// The window's length on each spatial axis, or one length for all.
            pub size: Vec<usize>,
            /// The strides, padding and dilation. Strides that it leaves open are the size.
            pub window: Window,
        }

        impl $layer {
            /// Windows that lie side by side.
            pub fn new(size: impl Into<Vec<usize>>) -> Self {
                Self { size: size.into(), window: Window::new() }
            }

            /// Sets the strides, padding and dilation.
            pub fn window(self, window: Window) -> Self {
                Self { window, ..self }
            }

            /// Maps `[batch, channels, ..]` to `[batch, channels, places..]`.
            #[track_caller]
            pub fn forward(&self, x: &Array) -> Array {
                let Self { size, window } = self;
                let stride = if window.stride.is_empty() { size } else { &window.stride };
                let window = window.clone().stride(stride.clone());
                named(stringify!($layer), || Ok($function(x, size, &window)))
            }
        }
    };
}

pooling_layer! {
    /// The greatest entry of each window. See [`max_pool`].
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(nn::MaxPool::new([2]).forward(&ones([4, 3, 8, 8])).shape(), [4, 3, 4, 4]);
    /// ```
    MaxPool, max_pool
}

pooling_layer! {
    /// The mean of each window. See [`avg_pool`].
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(nn::AvgPool::new([2, 4]).forward(&ones([4, 3, 8, 8])).shape(), [4, 3, 4, 2]);
    /// ```
    AvgPool, avg_pool
}

fn means_along(x: &Array, axis: usize, count: usize) -> Result<Array> {
    let shape = &x.ty()?.shape;
    let (len, parts) = (&shape[axis], Dim::from(count));
    if let Some(len) = len.fixed().filter(|len| len.is_multiple_of(count)) {
        let mut split = shape.to_vec();
        split.splice(axis..=axis, [parts, Dim::from(len / count)]);
        return Ok(x.reshape(split).mean(axis + 1));
    }
    if count > MAX_SLICES {
        return x.in_full_precision(|x| gathered_means(x, axis, &parts));
    }
    let mean = |i: usize| {
        let start = (len * &Dim::from(i)).floor_div(&parts);
        let stop = (&(len * &Dim::from(i + 1)) + &Dim::from(count - 1)).floor_div(&parts);
        x.entries(axis, &start, &(&stop - &start), 1).mean(keep(axis))
    };
    Ok(concatenate((0..count).map(mean), axis))
}

/// [`means_along`] by one lookup, which gives each window the width of the widest.
fn gathered_means(x: &Array, axis: usize, parts: &Dim) -> Result<Array> {
    let lines = x.swapaxes(axis, -1);
    let (len, i) = (&x.ty()?.shape[axis], arange(parts).expand_dims(1));
    let (start, stop) = ((&i * len).floor_div(parts), ((i + 1) * len + parts - 1).floor_div(parts));
    let places = &start + arange(&len.floor_div(parts) + &Dim::int(2));
    let entries = select(places.lt(&stop), lines.take(places.minimum(&stop - 1), -1), 0);
    Ok((entries.sum(-1) / (stop - start).flatten()).swapaxes(axis, -1))
}

/// The sums of the windows, in `f32` for half floats.
fn sums(x: &Array, size: &[usize], window: &Window) -> Result<Array> {
    let dtype = x.ty()?.dtype.working();
    pool(&x.astype(dtype), size, window, &Array::zeros((), dtype), |sum, next| sum + next)
}

/// Folds each window one axis at a time. Starting with the last keeps the row-major order.
fn pool(
    x: &Array,
    size: &[usize],
    window: &Window,
    fill: &Array,
    combine: Combine,
) -> Result<Array> {
    let slides = window.slides(&x.ty()?.shape, size)?;
    let mut axes = slides.iter().enumerate();
    axes.try_rfold(x.clone(), |x, (axis, slide)| slide.fold(&x, axis + 2, fill, combine))
}
