//! Dense layers, normalisations and activations, as they are in inference.

use std::f64::consts::FRAC_1_SQRT_2;

use super::call::axis_of;
use super::{Call, Single, Table};
use crate::import::arrays::{along, product};
use crate::prelude::*;
use crate::{Dim, ToShape};

pub(super) const OPS: Table<Single> = &[
    ("FullyConnected", fully_connected),
    ("BatchNorm BatchNorm_v1 CuDNNBatchNorm _contrib_SyncBatchNorm", batch_norm),
    ("_contrib_BatchNormWithReLU", |c| Ok(batch_norm(c)?.relu())),
    ("LayerNorm", |c| {
        let x = c.input(0)?;
        let axis = c.axis("axis", -1, &x)?;
        let y = standardise(&x, &[axis], c.or("eps", 1e-5)?);
        scale_and_shift(c, &y, axis)
    }),
    ("InstanceNorm", |c| {
        let x = c.input(0)?;
        let y = standardise(&x, &axes_from(2, &x)?, c.or("eps", 1e-3)?);
        scale_and_shift(c, &y, 1)
    }),
    ("GroupNorm", group_norm),
    ("L2Normalization", |c| {
        let x = c.input(0)?;
        let axes = match c.choice("mode", &["instance", "channel", "spatial"])? {
            "instance" => axes_from(1, &x)?,
            "channel" => vec![1],
            _ => axes_from(2, &x)?,
        };
        Ok(&x / (x.square().sum(keep(axes)) + c.or("eps", 1e-10)?).sqrt())
    }),
    ("LeakyReLU", leaky_relu),
    ("Dropout", dropout),
    ("softmax", |c| softmax(c, |x, axis| x.softmax(axis))),
    ("softmin", |c| softmax(c, |x, axis| x.softmin(axis))),
    ("log_softmax", |c| softmax(c, |x, axis| x.log_softmax(axis))),
    ("SoftmaxActivation", |c| {
        let is_last = c.choice("mode", &["instance", "channel"])? == "instance";
        Ok(c.input(0)?.softmax(if is_last { -1 } else { 1 }))
    }),
];

/// The axes of `x` from `first` on, of which there must be one.
pub(super) fn axes_from(first: i64, x: &Array) -> Result<Vec<usize>> {
    Ok((axis_of(first, x)?..x.ndim()).collect())
}

/// A matrix with a row for each entry of the first axis.
pub(super) fn flatten(x: &Array) -> Result<Array> {
    axis_of(0, x)?;
    Ok(if x.ndim() == 2 { x.clone() } else { x.reshape((&x.dims()[0], product(&x.dims()[1..]))) })
}

fn fully_connected(c: &mut Call) -> Result<Array> {
    let x = c.input(0)?;
    let x = if c.or("flatten", true)? { flatten(&x)? } else { x };
    let (features, hidden) = (axis_of(-1, &x)?, Dim::int(c.required("num_hidden")?));
    let y = x.matmul(c.weight(1, (&hidden, &x.dims()[features]), &x)?.t());
    if c.flag("no_bias")? {
        return Ok(y);
    }
    // A row-sparse bias is a column.
    let bias = c.weight_or(2, &hidden, &x)?;
    let is_column = *bias.dims() == (&hidden, 1).to_shape();
    Ok(y + if is_column {
        bias.to_storage(Storage::Dense).flatten()
    } else {
        c.weight(2, hidden, &x)?
    })
}

/// Input `i`, which has an element for each entry of an axis of `x`, ready to broadcast.
fn per_entry(c: &mut Call, i: usize, x: &Array, axis: usize) -> Result<Array> {
    Ok(along(&c.weight(i, &x.try_dims()?[axis], x)?, axis, x.ndim()))
}

fn standardise(x: &Array, axes: &[usize], eps: f64) -> Array {
    (x - x.mean(keep(axes))) * (x.var(keep(axes)) + eps).rsqrt()
}

fn scale_and_shift(c: &mut Call, x: &Array, axis: usize) -> Result<Array> {
    c.forbid("output_mean_var")?;
    Ok((x * per_entry(c, 1, x, axis)? + per_entry(c, 2, x, axis)?).astype(x.dtype()))
}

fn batch_norm(c: &mut Call) -> Result<Array> {
    c.allow(&["momentum", "use_global_stats", "ndev", "key"]);
    c.forbid("output_mean_var")?;
    let x = c.input(0)?;
    let axis = c.axis("axis", 1, &x)?;
    let gamma = per_entry(c, 1, &x, axis)?;
    let (beta, mean) = (per_entry(c, 2, &x, axis)?, per_entry(c, 3, &x, axis)?);
    let scale = (per_entry(c, 4, &x, axis)? + c.or("eps", 1e-3)?).rsqrt();
    let scale = if c.or("fix_gamma", true)? { scale } else { scale * gamma };
    Ok(((&x - mean) * scale + beta).astype(x.dtype()))
}

fn group_norm(c: &mut Call) -> Result<Array> {
    let (x, groups) = (c.input(0)?, Dim::int(c.or("num_groups", 1)?));
    let (dims, channels) = (x.dims(), axis_of(1, &x)?);
    let size = &dims[channels].floor_div(&groups) * &product(&dims[2..]);
    let y = standardise(&x.reshape((&dims[0], &groups, size)), &[2], c.or("eps", 1e-5)?);
    // MXNet 1 has a scale for each group, and MXNet 2 for each channel.
    if c.weight_or(1, &groups, &x)?.dims()[..] == [groups] {
        return Ok(scale_and_shift(c, &y, 1)?.reshape(dims));
    }
    scale_and_shift(c, &y.reshape(dims), 1)
}

fn leaky_relu(c: &mut Call) -> Result<Array> {
    const SELU: [f64; 2] = [1.050_700_987_355_480_5, 1.673_263_242_354_377_2];
    let (x, slope) = (c.input(0)?, c.or("slope", 0.25)?);
    let mean_slope = f64::midpoint(c.or("lower_bound", 0.125)?, c.or("upper_bound", 0.334)?);
    let leaky = |below: Array| select(x.gt(0), &x, below);
    // Where it is not chosen, the exponential must not overflow, or its gradient would be NaN.
    let exponential = |scale: f64| leaky(select(x.gt(0), 0.0, &x).expm1() * scale);
    Ok(match c.choice("act_type", &["leaky", "elu", "gelu", "prelu", "rrelu", "selu"])? {
        "leaky" => leaky(&x * slope),
        "rrelu" => leaky(&x * mean_slope),
        "elu" => exponential(slope),
        "selu" => exponential(SELU[1]) * SELU[0],
        "gelu" => &x * 0.5 * ((&x * FRAC_1_SQRT_2).erf() + 1.0),
        _ => {
            let axis = axis_of(i64::from(x.ndim() > 1), &x)?;
            let slopes = c.weight_or(1, &x.dims()[axis], &x)?;
            leaky(&x * if slopes.ndim() == 1 { along(&slopes, axis, x.ndim()) } else { slopes })
        }
    })
}

fn dropout(c: &mut Call) -> Result<Array> {
    let (x, kept, shared) = (c.input(0)?, 1.0 - c.or("p", 0.5)?, c.list::<i64>("axes")?);
    if c.choice("mode", &["training", "always"])? == "training" {
        return Ok(x);
    }
    let mut shape = x.dims().to_vec();
    for axis in shared {
        shape[axis_of(axis, &x)?] = Dim::int(1);
    }
    Ok(select(random::bernoulli(kept, shape), &x / kept, 0.0))
}

fn softmax(c: &mut Call, function: fn(&Array, i64) -> Array) -> Result<Array> {
    c.forbid("use_length")?;
    let x = c.input(0)?;
    let x = x.astype(c.or("dtype", x.dtype())?);
    let x = c.get::<f64>("temperature")?.into_iter().fold(x, |x, temperature| x / temperature);
    Ok(function(&x, c.or("axis", -1)?))
}
