//! Convolutions over any number of spatial axes.

use jounce_ir::{Conv as Primitive, Dim, Result, Role, Shape};

use super::checks::require_shape;
use super::init;
use super::window::{Slide, Window, per_axis};
use crate::Tree;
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
        let slides = window.slides(shape, &size)?;
        let places = (2..).zip(&slides).map(|(axis, slide)| slide.places(shape, axis));
        convolve(Role::Output, &x, &weight, &slides, places.collect::<Result<_>>()?, g)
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
        let [x, weight] = x.promoted_with(weight)?;
        let size = kernel_size(&x, &weight, groups)?;
        let (shape, kernels, g) = (&x.ty()?.shape, &weight.ty()?.shape, &Dim::from(groups));
        ensure!(
            !differ(&shape[1], &kernels[0]),
            "the input {shape} has {} channels, but the weight {kernels} takes {}",
            shape[1],
            kernels[0]
        );
        let slides = window.slides(shape, &size)?;
        let extra = per_axis("output padding", output_padding, size.len(), 0)?;
        let len = |(axis, (slide, extra)): (usize, (&Slide, usize))| {
            let last = &(&shape[axis] - &Dim::int(1)) * &Dim::from(slide.stride);
            let len = &(&last + &Dim::from(slide.span() + extra))
                - &Dim::from(slide.before + slide.after);
            ensure!(
                len.as_int().is_none_or(|len| len > 0),
                "the padding leaves nothing of axis {axis} of {shape}"
            );
            Ok(len)
        };
        let lens = (2..).zip(slides.iter().zip(extra)).map(len).collect::<Result<_>>()?;
        convolve(Role::Input, &x, &weight, &slides, lens, g)
    })
}

/// Applies the primitive, which has its channels last and its groups on an axis of their own.
fn convolve(
    result: Role,
    x: &Array,
    weight: &Array,
    slides: &[Slide],
    shape: Shape,
    groups: &Dim,
) -> Result<Array> {
    let (given, kernels) = (&x.ty()?.shape, &weight.ty()?.shape);
    let split = [groups.clone(), kernels[0].floor_div(groups), kernels[1].clone()];
    let [taken, made] =
        if result == Role::Output { [&split[2], &split[1]] } else { [&split[1], &split[2]] };
    let pixels = |spatial: &[Dim], channels: &[Dim]| [&given[..1], spatial, channels].concat();
    let x = x.moveaxis(1, -1).reshape(pixels(&given[2..], &[groups.clone(), taken.clone()]));
    let order: Vec<_> = (3..=kernels.rank()).chain([2, 0, 1]).collect();
    let weight = weight.reshape([&split, &kernels[2..]].concat()).transpose(order);
    let joined = pixels(&shape, &[groups * made]);
    let slide =
        |s: &Slide| jounce_ir::Slide { stride: s.stride, dilation: s.dilation, padding: s.before };
    let op = Primitive { result, shape, slides: slides.iter().map(slide).collect() };
    let operands = op.operands().map(|role| if role == Role::Weights { &weight } else { &x });
    Ok(Array::apply(op.into(), &operands).reshape(joined).moveaxis(-1, 1))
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

/// A convolution and a bias. See [`conv`].
///
/// ```
/// # use jounce::prelude::*;
/// let layer = nn::Conv::new(3, 8, [3, 3]).window(nn::Window::new().stride([2]).padding([1]));
/// assert_eq!(layer.forward(&ones([4, 3, 32, 32])).shape(), [4, 8, 16, 16]);
/// assert_eq!(nn::Conv::new(3, 8, [5]).forward(&ones([4, 3, 32])).shape(), [4, 8, 28]);
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Conv {
    /// Of shape `[out, in / groups, size..]`.
    pub weight: Array,
    /// Of shape `[out]`.
    pub bias: Option<Array>,
    /// The strides, padding and dilation.
    pub window: Window,
    /// The number of groups of channels.
    pub groups: usize,
}

impl Conv {
    /// Draws the weight and the bias as PyTorch does. `size` has an entry for each spatial axis.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize, size: impl AsRef<[usize]>) -> Self {
        Self::grouped(inputs, outputs, size, 1)
    }

    /// A layer whose groups of channels do not mix. With a group for each input it is depthwise.
    #[track_caller]
    pub fn grouped(
        inputs: usize,
        outputs: usize,
        size: impl AsRef<[usize]>,
        groups: usize,
    ) -> Self {
        let (weight, bias) = draw("Conv", [outputs, inputs], size.as_ref(), groups, outputs);
        Self { weight, bias: Some(bias), window: Window::new(), groups }
    }

    /// Sets the strides, padding and dilation.
    pub fn window(self, window: Window) -> Self {
        Self { window, ..self }
    }

    /// The layer with no bias.
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// Maps `[batch, in, ..]` to `[batch, out, places..]`.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Array {
        let Self { weight, bias, window, groups } = self;
        named("Conv", || biased(conv(x, weight, window, *groups), bias.as_ref()))
    }
}

/// A transposed convolution and a bias. See [`conv_transpose`].
///
/// ```
/// # use jounce::prelude::*;
/// let layer = nn::ConvTranspose::new(8, 3, [2, 2]).window(nn::Window::new().stride([2]));
/// assert_eq!(layer.forward(&ones([4, 8, 16, 16])).shape(), [4, 3, 32, 32]);
/// ```
#[derive(Clone, Debug, Tree)]
pub struct ConvTranspose {
    /// Of shape `[in, out / groups, size..]`.
    pub weight: Array,
    /// Of shape `[out]`.
    pub bias: Option<Array>,
    /// The strides, padding and dilation of the convolution that it transposes.
    pub window: Window,
    /// The number of groups of channels.
    pub groups: usize,
    /// The entries added at the end of each spatial axis, by default none.
    pub output_padding: Vec<usize>,
}

impl ConvTranspose {
    /// Draws the weight and the bias as PyTorch does. `size` has an entry for each spatial axis.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize, size: impl AsRef<[usize]>) -> Self {
        Self::grouped(inputs, outputs, size, 1)
    }

    /// A layer whose groups of channels do not mix.
    #[track_caller]
    pub fn grouped(
        inputs: usize,
        outputs: usize,
        size: impl AsRef<[usize]>,
        groups: usize,
    ) -> Self {
        let (weight, bias) =
            draw("ConvTranspose", [inputs, outputs], size.as_ref(), groups, outputs);
        Self { weight, bias: Some(bias), window: Window::new(), groups, output_padding: Vec::new() }
    }

    /// Sets the strides, padding and dilation.
    pub fn window(self, window: Window) -> Self {
        Self { window, ..self }
    }

    /// Sets the entries added at the end of each spatial axis.
    pub fn output_padding(self, output_padding: impl Into<Vec<usize>>) -> Self {
        Self { output_padding: output_padding.into(), ..self }
    }

    /// The layer with no bias.
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// Maps `[batch, in, ..]` to `[batch, out, ..]`.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Array {
        let Self { weight, bias, window, groups, output_padding } = self;
        named("ConvTranspose", || {
            biased(conv_transpose(x, weight, window, *groups, output_padding), bias.as_ref())
        })
    }
}

/// A weight `[first, second / groups, size..]` and a bias `[outputs]`.
#[track_caller]
fn draw(
    layer: &'static str,
    [first, second]: [usize; 2],
    size: &[usize],
    groups: usize,
    outputs: usize,
) -> (Array, Array) {
    let shape = [&[first, second / groups.max(1)], size].concat();
    let fan_in = shape[1..].iter().copied().fold(1, usize::saturating_mul);
    let weight = named(layer, || {
        ensure!(
            groups > 0 && first.is_multiple_of(groups) && second.is_multiple_of(groups),
            "{first} and {second} channels do not both divide into {groups} groups"
        );
        Ok(init::fan_in_uniform(&shape, fan_in))
    });
    (weight, init::fan_in_uniform(outputs, fan_in))
}

fn biased(y: Array, bias: Option<&Array>) -> Result<Array> {
    let Some(bias) = bias else { return Ok(y) };
    let shape = &y.ty()?.shape;
    require_shape("bias", bias, &shape[1..2])?;
    let mut aligned = vec![Dim::int(1); shape.rank() - 1];
    aligned[0] = shape[1].clone();
    Ok(&y + bias.reshape(aligned))
}
