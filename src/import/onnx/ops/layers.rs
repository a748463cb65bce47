//! Normalisations and losses.

use super::Rule::{Like, Many};
use super::shape::axes_or_all;
use super::{MAX_WINDOW, Node, Table, product, wide};
use crate::import::budget;
use crate::import::onnx::node::fixed;
use crate::import::onnx::unsupported;
use crate::{Array, DType, Dim, Result, keep, nn, ones_like, select};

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

fn batch_norm(n: &Node) -> Result<Vec<Array>> {
    supported!(n.get("spatial", true)?, "spatial = 0");
    let (x, momentum, epsilon) = (wide(n, 0)?, n.get("momentum", 0.9)?, epsilon(n)?);
    let (scale, bias, dtype) = (n.input(1)?, n.input(2)?, n.input(0)?.dtype());
    let normalized = |mean, variance| {
        nn::batch_norm(&x, mean, variance, Some(scale), Some(bias), epsilon).astype(dtype)
    };
    let (old_mean, old_variance) = (n.input(3)?, n.input(4)?);
    if !n.get("training_mode", false)? {
        return Ok(vec![normalized(old_mean, old_variance)]);
    }
    let (mean, variance) = nn::batch_moments(&x);
    let blend =
        |old: &Array, new: &Array| (old * momentum + new * (1.0 - momentum)).astype(old.dtype());
    Ok(vec![normalized(&mean, &variance), blend(old_mean, &mean), blend(old_variance, &variance)])
}

fn trailing_axes(n: &Node) -> Result<Vec<usize>> {
    Ok((n.axis(-1)?..n.input(0)?.ndim()).collect())
}

fn layer_norm(n: &Node) -> Result<Vec<Array>> {
    let (x, axes) = (stashed(n)?, keep(trailing_axes(n)?));
    // The statistics are outputs too.
    let mean = x.mean(&axes);
    let centered = x - &mean;
    let factor = (centered.square().mean(&axes) + epsilon(n)?).rsqrt();
    let y = n.optional(2).into_iter().fold(centered * &factor * n.input(1)?, |y, bias| y + bias);
    let stash = n.dtype("stash_type")?.unwrap_or(DType::F32);
    Ok(vec![y.astype(n.input(0)?.dtype()), mean.astype(stash), factor.astype(stash)])
}

fn rms_norm(n: &Node) -> Result<Vec<Array>> {
    let (x, scale) = (stashed(n)?, n.input(1)?);
    let y = nn::rms_norm(&x, trailing_axes(n)?.len(), None, epsilon(n)?);
    Ok(vec![(y * scale).astype(scale.dtype())])
}

fn instance_norm(n: &Node) -> Result<Array> {
    let (x, scale) = (n.input(0)?, n.input(1)?);
    Ok(nn::group_norm(
        x,
        fixed(&scale.dims().elements())?,
        Some(scale),
        Some(n.input(2)?),
        epsilon(n)?,
    ))
}

fn group_norm(n: &Node) -> Result<Array> {
    let (x, groups) = (stashed(n)?, n.required::<usize>("num_groups")?);
    let channels = x.dims().get(1).ok_or_else(|| unsupported("a vector"))?;
    // Before opset 21, the scale and the bias have an entry for each group.
    let repeats = if n.opset() < 21 { channels.floor_div(&groups.into()) } else { Dim::int(1) };
    let [scale, bias] = [n.input(1)?, n.input(2)?].map(|entries| entries.repeat(&repeats, 0));
    Ok(nn::group_norm(&x, groups, Some(&scale), Some(&bias), epsilon(n)?))
}

fn mean_variance_norm(n: &Node) -> Result<Array> {
    let x = wide(n, 0)?;
    let listed = Some(n.get("axes", vec![0, 2, 3])?).filter(|axes| !axes.is_empty());
    let axes = keep(axes_or_all(listed, x.ndim())?);
    Ok((&x - x.mean(&axes)) / (x.std(&axes) + n.get("epsilon", 1e-9)?))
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
    ensure!((1..=MAX_WINDOW).contains(&size), "its size, {size}, is not from 1 to {MAX_WINDOW}");
    budget::add_nodes(size)?;
    // The channels become a spatial axis, to be summed over a window.
    let squares = x.square().reshape([batch, &Dim::int(1), channels, &product(rest)]);
    let padding = vec![((size - 1) / 2, size / 2), (0, 0)];
    let window = nn::Window { padding, ..Default::default() };
    let mean = nn::avg_pool(&squares, &[size, 1], &window).reshape_like(&x);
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
