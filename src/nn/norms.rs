//! Normalisation. Each works in 32 bits or more, and returns the dtype of its input.

use jounce_ir::{Dim, Result, Shape};

use super::checks::{conflict, in_reals, real_dtype, require_fraction, require_shape};
use crate::array::{Array, named, named_parts};
use crate::ops::ensure;
use crate::{Frozen, ToShape, Tree, array, keep, ones, zeros};

/// PyTorch's default for what is added to a variance.
const EPS: f64 = 1e-5;

/// Gives the last `axes` axes of `x` a mean of 0 and a variance of 1, then scales and shifts them.
/// `weight` and `bias` have the shape of those axes.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::layer_norm(&array([1.0, 5.0]), 1, None, None, 0.0).to_string(), "[-1.  1.]");
/// ```
#[track_caller]
pub fn layer_norm(
    x: &Array,
    axes: usize,
    weight: Option<&Array>,
    bias: Option<&Array>,
    eps: f64,
) -> Array {
    named("layer_norm", || {
        let axes = last_axes(x, axes, weight, bias)?;
        in_reals(x, |x| Ok(affine(standardized(x, &axes, eps), weight, bias)))
    })
}

/// Divides the last `axes` axes of `x` by their root mean square, then scales them. `weight` has
/// the shape of those axes.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::rms_norm(&array([2.0, -2.0]), 1, None, 0.0).to_string(), "[ 1. -1.]");
/// ```
#[track_caller]
pub fn rms_norm(x: &Array, axes: usize, weight: Option<&Array>, eps: f64) -> Array {
    named("rms_norm", || {
        let axes = last_axes(x, axes, weight, None)?;
        in_reals(x, |x| Ok(affine(over_rms(x, &axes, eps), weight, None)))
    })
}

/// Splits the channels of `x`, which is `[batch, channels, ..]`, into `groups`, and standardises
/// each group of each example. `weight` and `bias` are `[channels]`. With a group for each
/// channel, this is instance normalisation.
///
/// ```
/// # use jounce::prelude::*;
/// let y = nn::group_norm(&array([[1.0, 5.0, 8.0, 4.0]]), 2, None, None, 0.0);
/// assert_eq!(y.to_string(), "[[-1.  1.  1. -1.]]");
/// ```
#[track_caller]
pub fn group_norm(
    x: &Array,
    groups: usize,
    weight: Option<&Array>,
    bias: Option<&Array>,
    eps: f64,
) -> Array {
    named("group_norm", || {
        let channels = Channels::of(x)?;
        let (shape, count) = (channels.0, &channels.0[1]);
        ensure!(
            groups > 0 && count.fixed().is_none_or(|count| count % groups == 0),
            "the {count} channels of the input {shape} do not divide into {groups} groups"
        );
        let groups = Dim::from(groups);
        let members = &count.floor_div(&groups) * &shape[2..].to_shape().elements();
        in_reals(x, |x| {
            let grouped = x.reshape((&shape[0], groups, members));
            channels.affine(standardized(&grouped, &[2], eps).reshape(shape), weight, bias)
        })
    })
}

/// Standardises each channel of `x`, which is `[batch, channels, ..]`, by the given mean and
/// variance, then scales and shifts it. All four vectors are `[channels]`.
///
/// Inference passes running statistics, and training those of [`batch_moments`].
///
/// ```
/// # use jounce::prelude::*;
/// let y = nn::batch_norm(&array([[7.0]]), &array([1.0]), &array([4.0]), None, None, 0.0);
/// assert_eq!(y.to_string(), "[[3.]]");
/// ```
#[track_caller]
pub fn batch_norm(
    x: &Array,
    mean: &Array,
    variance: &Array,
    weight: Option<&Array>,
    bias: Option<&Array>,
    eps: f64,
) -> Array {
    named("batch_norm", || {
        let channels = Channels::of(x)?;
        let mean = channels.aligned("mean", mean)?;
        let inverse_deviation = (channels.aligned("variance", variance)? + eps).rsqrt();
        let scale = channels.affine(inverse_deviation, weight, None)?;
        in_reals(x, |x| channels.affine((x - mean) * scale, None, bias))
    })
}

/// The mean and the biased variance of each channel of `x`, which is `[batch, channels, ..]`. They
/// are `f32` if `x` has 16-bit floats.
///
/// ```
/// # use jounce::prelude::*;
/// let (mean, variance) = nn::batch_moments(&array([[1.0], [5.0]]));
/// assert_eq!(format!("{mean} {variance}"), "[3.] [4.]");
/// ```
#[track_caller]
pub fn batch_moments(x: &Array) -> (Array, Array) {
    let moments = named_parts("batch_moments", || {
        let axes: Vec<_> = (0..Channels::of(x)?.0.rank()).filter(|&axis| axis != 1).collect();
        let x = x.astype(real_dtype(x)?).unhalved()?;
        Ok([x.mean(&axes), x.var(&axes)])
    });
    moments.into()
}

/// Layer normalisation over the axes of its weight. See [`layer_norm`].
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::LayerNorm::new(4).forward(&ones([2, 4])).shape(), [2, 4]);
/// ```
#[derive(Clone, Debug, Tree)]
pub struct LayerNorm {
    /// The scale, in the shape of the input's last axes.
    pub weight: Array,
    /// The shift, in the same shape.
    pub bias: Option<Array>,
    /// What is added to the variance: 1e-5 by default.
    pub eps: f64,
}

impl LayerNorm {
    /// A scale of 1 and a shift of 0 for last axes of this shape.
    #[track_caller]
    pub fn new(shape: impl ToShape) -> Self {
        Self { weight: ones(&shape), bias: Some(zeros(&shape)), eps: EPS }
    }

    /// Normalises `x`, whose shape ends in the weight's.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Array {
        let Self { weight, bias, eps } = self;
        named("LayerNorm", || {
            Ok(layer_norm(x, weight.try_ndim()?, Some(weight), bias.as_ref(), *eps))
        })
    }
}

/// Root-mean-square normalisation over the axes of its weight. See [`rms_norm`].
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::RmsNorm::new(4).forward(&ones([2, 4])).shape(), [2, 4]);
/// ```
#[derive(Clone, Debug, Tree)]
pub struct RmsNorm {
    /// The scale, in the shape of the input's last axes.
    pub weight: Array,
    /// What is added to the mean square: `f32::EPSILON` by default.
    pub eps: f64,
}

impl RmsNorm {
    /// A scale of 1 for last axes of this shape.
    #[track_caller]
    pub fn new(shape: impl ToShape) -> Self {
        Self { weight: ones(shape), eps: f32::EPSILON.into() }
    }

    /// Normalises `x`, whose shape ends in the weight's.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Array {
        let Self { weight, eps } = self;
        named("RmsNorm", || Ok(rms_norm(x, weight.try_ndim()?, Some(weight), *eps)))
    }
}

/// Group normalisation. See [`group_norm`].
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::GroupNorm::new(2, 6).forward(&ones([1, 6, 5])).shape(), [1, 6, 5]);
/// ```
#[derive(Clone, Debug, Tree)]
pub struct GroupNorm {
    /// The scale of each channel.
    pub weight: Array,
    /// The shift of each channel.
    pub bias: Array,
    /// The number of groups, which divides the number of channels.
    pub num_groups: usize,
    /// What is added to the variance: 1e-5 by default.
    pub eps: f64,
}

impl GroupNorm {
    /// A scale of 1 and a shift of 0 for each channel.
    #[track_caller]
    pub fn new(num_groups: usize, channels: usize) -> Self {
        Self { weight: ones(channels), bias: zeros(channels), num_groups, eps: EPS }
    }

    /// Normalises `x`, which is `[batch, channels, ..]`.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Array {
        let Self { weight, bias, num_groups, eps } = self;
        named("GroupNorm", || Ok(group_norm(x, *num_groups, Some(weight), Some(bias), *eps)))
    }
}

/// Batch normalisation of `[batch, channels, ..]`, with any number of further axes.
///
/// ```
/// # use jounce::prelude::*;
/// let mut norm = nn::BatchNorm::new(1);
/// norm.forward(&array([[10.0f32], [30.0]]), true);
/// assert_eq!(norm.running_mean.to_string(), "[2.]");
/// ```
#[derive(Clone, Debug, Tree)]
pub struct BatchNorm {
    /// The scale of each channel.
    pub weight: Array,
    /// The shift of each channel.
    pub bias: Array,
    /// A moving average of the means of the batches seen in training.
    pub running_mean: Frozen<Array>,
    /// A moving average of their unbiased variances.
    pub running_var: Frozen<Array>,
    /// The number of those batches, as a 0-d `i64`.
    pub num_batches_tracked: Frozen<Array>,
    /// The share of each new batch in the averages: 0.1 by default.
    pub momentum: f64,
    /// What is added to the variance: 1e-5 by default.
    pub eps: f64,
}

impl BatchNorm {
    /// A scale and a variance of 1, and a shift and a mean of 0, for each channel.
    #[track_caller]
    pub fn new(channels: usize) -> Self {
        Self {
            weight: ones(channels),
            bias: zeros(channels),
            running_mean: Frozen(zeros(channels)),
            running_var: Frozen(ones(channels)),
            num_batches_tracked: Frozen(array(0i64)),
            momentum: 0.1,
            eps: EPS,
        }
    }

    /// In training, normalises `x` by its own statistics and moves the running ones towards them.
    /// Otherwise this is [`infer`](Self::infer). An input that is refused changes nothing.
    ///
    /// To differentiate, call it on a clone of the model, and return that clone as the second
    /// result of [`value_and_grad_with_aux`](crate::value_and_grad_with_aux).
    #[track_caller]
    pub fn forward(&mut self, x: &Array, training: bool) -> Array {
        if training { named("BatchNorm", || self.train(x)) } else { self.infer(x) }
    }

    /// Normalises `x` by the running statistics.
    #[track_caller]
    pub fn infer(&self, x: &Array) -> Array {
        named("BatchNorm", || Ok(self.normalize(x, &self.running_mean, &self.running_var)))
    }

    fn normalize(&self, x: &Array, mean: &Array, variance: &Array) -> Array {
        batch_norm(x, mean, variance, Some(&self.weight), Some(&self.bias), self.eps)
    }

    fn train(&mut self, x: &Array) -> Result<Array> {
        let channels = Channels::of(x)?;
        channels.require("running mean", &self.running_mean)?;
        channels.require("running variance", &self.running_var)?;
        require_fraction("momentum", self.momentum)?;
        let count = channels.0.with_dim(1, &Dim::int(1)).elements();
        ensure!(
            count.fixed().is_none_or(|count| count > 1),
            "training needs more than one value in each channel, but the input is {}",
            channels.0
        );
        let (mean, variance) = batch_moments(x);
        let y = self.normalize(x, &mean, &variance);
        y.check()?;

        let unbiased = variance * &count / (&count - &Dim::int(1));
        let moved = |old: &Array, new: Array| {
            in_reals(old, |old| Ok((old * (1.0 - self.momentum) + new * self.momentum).detach()))
        };
        *self.running_mean = moved(&self.running_mean, mean)?;
        *self.running_var = moved(&self.running_var, unbiased)?;
        *self.num_batches_tracked = &*self.num_batches_tracked + 1;
        Ok(y)
    }
}

/// The shape of an input that is `[batch, channels, ..]`.
struct Channels<'a>(&'a Shape);

impl<'a> Channels<'a> {
    fn of(x: &'a Array) -> Result<Self> {
        let shape = &x.ty()?.shape;
        ensure!(
            shape.rank() >= 2,
            "the input has the shape {shape}, but must be [batch, channels, ..]"
        );
        Ok(Self(shape))
    }

    /// Refuses a vector that lacks one element for each channel.
    fn require(&self, role: &str, vector: &Array) -> Result<()> {
        let (input, shape) = (self.0, &vector.ty()?.shape);
        ensure!(
            shape.rank() == 1 && !conflict(&shape[0], &input[1]),
            "the input {input} has {} channels, but the {role} has the shape {shape}",
            input[1]
        );
        Ok(())
    }

    /// The vector in full precision, shaped to broadcast against the input.
    fn aligned(&self, role: &str, vector: &Array) -> Result<Array> {
        self.require(role, vector)?;
        let mut dims = vec![Dim::int(1); self.0.rank() - 1];
        dims[0] = self.0[1].clone();
        vector.reshape(dims).unhalved()
    }

    fn affine(&self, x: Array, weight: Option<&Array>, bias: Option<&Array>) -> Result<Array> {
        let weight = weight.map(|weight| self.aligned("weight", weight)).transpose()?;
        let bias = bias.map(|bias| self.aligned("bias", bias)).transpose()?;
        Ok(affine(x, weight.as_ref(), bias.as_ref()))
    }
}

/// The last `count` axes of `x`, whose shape the weight and the bias must have.
fn last_axes(
    x: &Array,
    count: usize,
    weight: Option<&Array>,
    bias: Option<&Array>,
) -> Result<Vec<usize>> {
    let shape = &x.ty()?.shape;
    ensure!(
        (1..=shape.rank()).contains(&count),
        "cannot normalise the last {count} axes of the input {shape}"
    );
    let first = shape.rank() - count;
    for (role, parameter) in [("weight", weight), ("bias", bias)] {
        let Some(parameter) = parameter else { continue };
        require_shape(&format!("{role} for the input {shape}"), parameter, &shape[first..])?;
    }
    Ok((first..shape.rank()).collect())
}

/// Centring first keeps the variance's digits when the mean is large.
fn standardized(x: &Array, axes: &[usize], eps: f64) -> Array {
    over_rms(&(x - x.mean(keep(axes))), axes, eps)
}

fn over_rms(x: &Array, axes: &[usize], eps: f64) -> Array {
    x * (x.square().mean(keep(axes)) + eps).rsqrt()
}

fn affine(x: Array, weight: Option<&Array>, bias: Option<&Array>) -> Array {
    let scaled = weight.into_iter().fold(x, |x, weight| x * weight);
    bias.into_iter().fold(scaled, |x, bias| x + bias)
}
