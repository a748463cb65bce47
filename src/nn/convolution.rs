//! Convolutions over any number of spatial axes.

use jounce_ir::{DType, Dim, Op, Result, Shape};

use super::window::{Window, per_axis, windows};
use crate::array::{Array, named};
use crate::ops::{differ, ensure, refusal};

/// Correlates `[batch, in, ..]` with the kernels `[out, in / groups, size..]`, which gives
/// `[batch, out, places..]`, like PyTorch's `conv1d`, `conv2d` and `conv3d`.
///
/// ```
/// # use jounce::{nn, prelude::*};
/// let (x, kernel) = (array([[[1.0, 4.0, 9.0]]]), array([[[-1.0, 1.0]]]));
/// assert_eq!(nn::conv(&x, &kernel, &nn::Window::new(), 1).to_string(), "[[[3. 5.]]]");
/// ```
#[track_caller]
pub fn conv(x: &Array, weight: &Array, window: &Window, groups: usize) -> Array {
    named("conv", || {
        let [x, weight] = x.promoted_with(weight)?;
        let size = kernel_size(&x, &weight, groups)?;
        let (shape, kernels, g) = (&x.ty()?.shape, &weight.ty()?.shape, &Dim::from(groups));
        ensure!(
            !differ(&shape[1], &(&kernels[1] * g)),
            "the input {shape} has {} channels, but the weight {kernels} takes {} in each of \
             {groups} groups",
            shape[1],
            kernels[1]
        );
        let patches = windows(&x, &size, window, Array::zeros((), x.dtype()));
        let places = &patches.ty()?.shape[2..shape.rank()];
        let (n, p) = (&shape[0], &places.iter().cloned().collect::<Shape>().elements());
        let (c, o, k) = (&kernels[1], &kernels[0].floor_div(g), &Shape::of(&size).elements());
        let rows = patches.reshape([n, g, c, p, k]).transpose([1, 0, 3, 2, 4]);
        let columns = weight.reshape([g, o, &(c * k)]).swapaxes(1, 2);
        let y = rows.reshape([g, &(n * p), &(c * k)]).matmul(columns);
        let y = y.reshape([g, n, p, o]).transpose([1, 0, 3, 2]);
        y.with_shape([n, &kernels[0]].into_iter().chain(places).cloned().collect())
    })
}

/// The transpose of [`conv`] in its input, like PyTorch's `conv_transpose2d`. It takes
/// `[batch, in, ..]` and the kernels `[in, out / groups, size..]`.
///
/// The window's padding is cut from the result, and `output_padding` is added at its end.
///
/// ```
/// # use jounce::{nn, prelude::*};
/// let (x, kernel) = (array([[[1.0, 2.0]]]), array([[[1.0, 3.0]]]));
/// let doubled = nn::conv_transpose(&x, &kernel, &nn::Window::new().stride([2]), 1, &[]);
/// assert_eq!(doubled.to_string(), "[[[1. 3. 2. 6.]]]");
/// ```
#[track_caller]
pub fn conv_transpose(
    x: &Array,
    weight: &Array,
    window: &Window,
    groups: usize,
    output_padding: &[usize],
) -> Array {
    named("conv_transpose", || {
        let size = kernel_size(x, weight, groups)?;
        let (shape, kernels, g) = (&x.ty()?.shape, &weight.ty()?.shape, &Dim::from(groups));
        ensure!(
            !differ(&shape[1], &kernels[0]),
            "the input {shape} has {} channels, but the weight {kernels} takes {}",
            shape[1],
            kernels[0]
        );
        let slides = window.slides(shape, &size)?;
        let extra = per_axis("output padding", output_padding, size.len(), 0)?;
        let mut spread = x.clone();
        for (axis, (slide, extra)) in (2..).zip(slides.iter().zip(extra)) {
            let (one, margin) = (Dim::int(1), slide.span() - 1);
            let reach = &(&(&shape[axis] - &one) * &Dim::from(slide.stride)) + &one;
            let len = &reach + &Dim::from(2 * margin + extra);
            let kept = &len - &Dim::from(slide.before + slide.after);
            ensure!(
                kept.as_int().is_none_or(|kept| kept > margin as i64),
                "the padding leaves nothing of axis {axis}"
            );
            let pad = Op::Pad { axis, len, step: slide.stride as i64 };
            spread = Array::apply(pad, &[&spread, &Array::full((), margin, DType::I64)]);
            spread = spread.entries(axis, &Dim::from(slide.before), &kept, 1);
        }
        let (c, o, k) = (&kernels[0].floor_div(g), &kernels[1], &Shape::of(&size).elements());
        let mirrored = weight.reshape([g, c, o, k]).swapaxes(1, 2).flip(3);
        let mirrored = mirrored.with_shape(kernels.with_dim(0, &(g * o)).with_dim(1, c))?;
        Ok(conv(&spread, &mirrored, &Window::new().dilation(window.dilation.clone()), groups))
    })
}

/// Checks what both directions ask of their operands, and returns the window's size.
fn kernel_size(x: &Array, weight: &Array, groups: usize) -> Result<Vec<usize>> {
    let (shape, kernels) = (&x.ty()?.shape, &weight.ty()?.shape);
    ensure!(
        shape.rank() >= 3 && shape.rank() == kernels.rank(),
        "the input {shape} and the weight {kernels} need two axes for batch and channels, and then \
         equally many spatial ones"
    );
    ensure!(
        groups > 0 && kernels[0].fixed().is_none_or(|len| len.is_multiple_of(groups)),
        "the first axis of the weight {kernels} does not divide into {groups} groups"
    );
    let size = kernels[2..].iter().map(Dim::fixed).collect::<Option<_>>();
    size.ok_or_else(|| {
        refusal(format!("the spatial sizes of the weight {kernels} must be numbers"))
    })
}
