//! Normalisations and losses.

use super::Rule::{Like, Many};
use super::shape::axes_or_all;
use super::{Node, Table, along, wide};
use crate::import::onnx::unsupported;
use crate::{Array, DType, Dim, Result, keep, ones_like, select};

pub const TABLE: Table = &[
    ("BatchNormalization", Many(batch_norm)),
    ("LayerNormalization", Many(layer_norm)),
    ("RMSNormalization", Many(rms_norm)),
    ("InstanceNormalization", Like(instance_norm)),
    ("GroupNormalization", Like(group_norm)),
    ("MeanVarianceNormalization", Like(mean_variance_norm)),
    ("LpNormalization", Like(lp_norm)),
    ("LRN", Like(local_response_norm)),
    ("NegativeLogLikelihoodLoss", Like(|n| likelihood_loss(n, &wide(n, 0)?))),
    ("SoftmaxCrossEntropyLoss", Many(cross_entropy_loss)),
];

fn epsilon(n: &Node) -> Result<f64> {
    n.get("epsilon", 1e-5)
}

/// Input 0 in the precision that the node asks for its statistics.
fn stashed(n: &Node) -> Result<Array> {
    let x = wide(n, 0)?;
    Ok(if n.dtype("stash_type")? == Some(DType::F64) { x.astype(DType::F64) } else { x })
}

/// The array with mean 0 and variance 1 over the axes, its mean, and the factor that scaled it.
fn standardized(x: &Array, axes: &[usize], epsilon: f64) -> [Array; 3] {
    let mean = x.mean(keep(axes));
    let centered = x - &mean;
    let factor = (centered.square().mean(keep(axes)) + epsilon).rsqrt();
    [centered * &factor, mean, factor]
}

/// Input `i`, which has an entry for each channel of input 0.
fn per_channel(n: &Node, i: usize) -> Result<Array> {
    Ok(along(&wide(n, i)?, 1, n.input(0)?.ndim()))
}

fn batch_norm(n: &Node) -> Result<Vec<Array>> {
    supported!(n.get("spatial", true)?, "spatial = 0");
    let (x, dtype, momentum) = (wide(n, 0)?, n.input(0)?.dtype(), n.get("momentum", 0.9)?);
    let (scale, bias, epsilon) = (per_channel(n, 1)?, per_channel(n, 2)?, epsilon(n)?);
    if !n.get("training_mode", false)? {
        let factor = scale * (per_channel(n, 4)? + epsilon).rsqrt();
        return Ok(vec![((x - per_channel(n, 3)?) * factor + bias).astype(dtype)]);
    }
    let axes: Vec<_> = (0..x.ndim()).filter(|&axis| axis != 1).collect();
    let [y, ..] = standardized(&x, &axes, epsilon);
    let blend =
        |old: &Array, new: Array| (old * momentum + new * (1.0 - momentum)).astype(old.dtype());
    let (mean, variance) = (blend(n.input(3)?, x.mean(&axes)), blend(n.input(4)?, x.var(&axes)));
    Ok(vec![(y * scale + bias).astype(dtype), mean, variance])
}

fn trailing_axes(n: &Node) -> Result<Vec<usize>> {
    Ok((n.axis(-1)?..n.input(0)?.ndim()).collect())
}

fn layer_norm(n: &Node) -> Result<Vec<Array>> {
    let [y, mean, factor] = standardized(&stashed(n)?, &trailing_axes(n)?, epsilon(n)?);
    let y = n.optional(2).into_iter().fold(y * n.input(1)?, |y, bias| y + bias);
    let stash = n.dtype("stash_type")?.unwrap_or(DType::F32);
    Ok(vec![y.astype(n.input(0)?.dtype()), mean.astype(stash), factor.astype(stash)])
}

fn rms_norm(n: &Node) -> Result<Vec<Array>> {
    let (x, scale) = (stashed(n)?, n.input(1)?);
    let factor = (x.square().mean(keep(trailing_axes(n)?)) + epsilon(n)?).rsqrt();
    Ok(vec![(x * factor * scale).astype(scale.dtype())])
}

fn instance_norm(n: &Node) -> Result<Array> {
    let x = wide(n, 0)?;
    let [y, ..] = standardized(&x, &Vec::from_iter(2..x.ndim()), epsilon(n)?);
    Ok(y * per_channel(n, 1)? + per_channel(n, 2)?)
}

fn group_norm(n: &Node) -> Result<Array> {
    let (x, groups) = (stashed(n)?, Dim::from(n.required::<usize>("num_groups")?));
    let [batch, channels, rest @ ..] = &x.dims()[..] else { return Err(unsupported("a vector")) };
    let members = channels.floor_div(&groups);
    let grouped = x.reshape([batch, &groups, &(&members * &super::product(rest))]);
    let [y, ..] = standardized(&grouped, &[2], epsilon(n)?);
    // Before opset 21, the scale and the bias have an entry for each group.
    let spread = |i| -> Result<Array> {
        let entries = wide(n, i)?;
        Ok(along(&if n.opset() < 21 { entries.repeat(&members, 0) } else { entries }, 1, x.ndim()))
    };
    Ok(y.reshape_like(&x) * spread(1)? + spread(2)?)
}

fn mean_variance_norm(n: &Node) -> Result<Array> {
    let x = wide(n, 0)?;
    let axes = keep(axes_or_all(Some(n.get("axes", vec![0, 2, 3])?), x.ndim())?);
    Ok((&x - x.mean(&axes)) / (x.std(&axes) + 1e-9))
}

fn lp_norm(n: &Node) -> Result<Array> {
    let (x, axis) = (wide(n, 0)?, keep(n.axis(-1)?));
    let norm = match n.get("p", 2i64)? {
        1 => x.abs().sum(axis),
        2 => x.norm(axis),
        p => return Err(unsupported(format!("p = {p}"))),
    };
    Ok(x / select(norm.eq(0), 1, &norm))
}

fn local_response_norm(n: &Node) -> Result<Array> {
    let (x, size) = (wide(n, 0)?, n.required::<usize>("size")?);
    let [batch, channels, rest @ ..] = &x.dims()[..] else { return Err(unsupported("a vector")) };
    ensure!(size > 0, "its size is 0");
    // The channels become a spatial axis, to be summed over a window.
    let squares = x.square().reshape([batch, &Dim::int(1), channels, &super::product(rest)]);
    let padding = vec![((size - 1) / 2, size / 2), (0, 0)];
    let window = crate::nn::Window { padding, ..Default::default() };
    let mean = crate::nn::avg_pool(&squares, &[size, 1], &window).reshape_like(&x);
    Ok(x / (mean * n.get("alpha", 1e-4)? + n.get("bias", 1.0)?).pow(n.get("beta", 0.75)?))
}

fn likelihood_loss(n: &Node, log_probabilities: &Array) -> Result<Array> {
    let labels = n.input(1)?.astype(DType::I64);
    let is_counted = match n.attribute::<i64>("ignore_index")? {
        Some(ignored) => labels.ne(ignored),
        None => Array::ones(labels.try_dims()?, DType::Bool),
    };
    let labels = select(&is_counted, &labels, 0);
    let picked = log_probabilities.pick(&labels, 1);
    let weights = n.optional(2).map_or_else(|| ones_like(&picked), |w| w.take(&labels, 0));
    let losses = select(&is_counted, -picked * &weights, 0);
    Ok(match n.choice("reduction", &["mean", "sum", "none"])? {
        "mean" => losses.sum(..) / select(is_counted, weights, 0).sum(..),
        "sum" => losses.sum(..),
        _ => losses,
    })
}

fn cross_entropy_loss(n: &Node) -> Result<Vec<Array>> {
    let (logs, dtype) = (wide(n, 0)?.log_softmax(1), n.input(0)?.dtype());
    Ok(vec![likelihood_loss(n, &logs)?.astype(dtype), logs.astype(dtype)])
}
