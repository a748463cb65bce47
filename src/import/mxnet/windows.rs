//! Operators on images and volumes: convolution, pooling and resampling.

use super::call::axis_of;
use super::layers::axes_from;
use super::{Call, Single, Table};
use crate::import::arrays::along;
use crate::import::budget;
use crate::nn::{self, Window};
use crate::prelude::*;
use crate::{Dim, Shape};

pub(super) const OPS: Table<Single> = &[
    ("Convolution Convolution_v1", |c| channels_first(c, convolution)),
    ("Deconvolution", |c| channels_first(c, deconvolution)),
    ("Pooling", |c| channels_first(c, |c, x, _| pooling(c, x, false))),
    ("Pooling_v1", |c| channels_first(c, |c, x, _| pooling(c, x, true))),
    ("_contrib_AdaptiveAvgPooling2D", |c| {
        let size = match c.list::<usize>("output_size")?[..] {
            [] => vec![1, 1],
            [side] => vec![side, side],
            ref size => size.to_vec(),
        };
        budget::add_nodes(size.iter().sum())?;
        let x = c.input(0)?;
        Ok(if size == [1, 1] { x.mean(keep([2, 3])) } else { nn::adaptive_avg_pool(&x, &size) })
    }),
    ("LRN", local_response_norm),
    ("UpSampling", upsampling),
    ("Pad pad", |c| {
        let (x, widths) = (c.input(0)?, c.required::<Vec<usize>>("pad_width")?);
        ensure!(widths.len() == 2 * x.ndim(), "pad_width does not fit the shape {}", x.dims());
        let widths: Vec<_> = widths.chunks(2).map(|pair| (pair[0], pair[1])).collect();
        let value = c.or("constant_value", 0.0)?;
        Ok(match c.choice("mode", &["constant", "edge", "reflect"])? {
            "edge" => x.pad(widths, Pad::Edge),
            "reflect" => x.pad(widths, Pad::Reflect),
            _ => x.pad(widths, value),
        })
    }),
];

/// Runs a layer on its input with the channels on axis 1. It is told if they were last.
fn channels_first(
    c: &mut Call,
    layer: fn(&mut Call, &Array, bool) -> Result<Array>,
) -> Result<Array> {
    let layout = c.choice("layout", &["NCHW", "NCW", "NCDHW", "NHWC", "NWC", "NDHWC"])?;
    let x = c.input(0)?;
    axis_of(2, &x)?;
    if layout.ends_with('C') {
        return Ok(layer(c, &x.moveaxis(-1, 1), true)?.moveaxis(1, -1));
    }
    layer(c, &x, false)
}

/// An attribute with a number for each spatial axis of `x`.
fn per_axis(c: &mut Call, key: &'static str, default: usize, x: &Array) -> Result<Vec<usize>> {
    let (list, rank) = (c.list(key)?, x.try_ndim()? - 2);
    if list.iter().all(|&item| item == default) {
        return Ok(vec![default; rank]);
    }
    ensure!(list.len() == rank, "{key} = {list:?} does not fit the shape {}", x.dims());
    Ok(list)
}

fn window(c: &mut Call, x: &Array) -> Result<Window> {
    Ok(Window {
        stride: per_axis(c, "stride", 1, x)?,
        padding: per_axis(c, "pad", 0, x)?.into_iter().map(|pad| (pad, pad)).collect(),
        dilation: per_axis(c, "dilate", 1, x)?,
    })
}

/// The weight, as `[first, second, kernel..]`.
fn filters(c: &mut Call, x: &Array, [first, second]: [Dim; 2], is_last: bool) -> Result<Array> {
    let mut shape = vec![first, second];
    shape.extend(per_axis(c, "kernel", 0, x)?.into_iter().map(Dim::from));
    if !is_last {
        return c.weight(1, shape, x);
    }
    shape[1..].rotate_left(1);
    Ok(c.weight(1, shape, x)?.moveaxis(-1, 1))
}

/// Requires a number of channels. If `x` has a name for them, that is left as a constraint.
fn with_channels(x: &Array, channels: &Dim) -> Array {
    if x.dims()[1].as_int().is_some() {
        x.clone()
    } else {
        x.broadcast_to(x.dims().with_dim(1, channels))
    }
}

fn add_bias(c: &mut Call, y: Array, lacks_by_default: bool) -> Result<Array> {
    if c.or("no_bias", lacks_by_default)? {
        return Ok(y);
    }
    Ok(along(&c.weight(2, &y.try_dims()?[1], &y)?, 1, y.ndim()) + y)
}

fn convolution(c: &mut Call, x: &Array, is_last: bool) -> Result<Array> {
    let (count, groups) = (Dim::int(c.required("num_filter")?), c.or("num_group", 1usize)?);
    let weight = filters(c, x, [count, x.dims()[1].floor_div(&groups.into())], is_last)?;
    let x = with_channels(x, &(&weight.dims()[1] * &groups.into()));
    let y = nn::conv(&x, &weight, &window(c, &x)?, groups);
    add_bias(c, y, false)
}

fn deconvolution(c: &mut Call, x: &Array, is_last: bool) -> Result<Array> {
    let (count, groups) = (Dim::int(c.required("num_filter")?), c.or("num_group", 1usize)?);
    let weight = filters(c, x, [x.dims()[1].clone(), count.floor_div(&groups.into())], is_last)?;
    let (window, extra) = (window(c, x)?, per_axis(c, "adj", 0, x)?);
    let (target, x) = (per_axis(c, "target_shape", 0, x)?, with_channels(x, &weight.dims()[0]));
    if target.contains(&0) {
        return add_bias(c, nn::conv_transpose(&x, &weight, &window, groups, &extra), true);
    }
    // A target overrides the padding, and takes the middle of the whole result.
    let window = Window { padding: Vec::new(), ..window };
    let mut y = nn::conv_transpose(&x, &weight, &window, groups, &[]);
    for (axis, length) in (2..).zip(target.into_iter().map(Dim::from)) {
        let surplus = &y.try_dims()?[axis] - &length;
        ensure!(surplus.as_int().is_none_or(|n| n >= 0), "target_shape is too large");
        let start = (&surplus + &Dim::int(1)).floor_div(&Dim::int(2));
        y = y.slice_axis(axis, &start..&(&start + &length));
    }
    add_bias(c, y, true)
}

/// In the first version, padding is zeros that count like any entry, even towards a maximum.
fn pooling(c: &mut Call, x: &Array, is_first_version: bool) -> Result<Array> {
    let kind = c.choice("pool_type", &["max", "avg", "sum", "lp"])?;
    let convention = c.choice("pooling_convention", &["valid", "full", "same"])?;
    let (counts_padding, power) = (c.or("count_include_pad", true)?, c.or("p_value", 0i64)?);
    let sum = |x: &Array, sum: &dyn Fn(&Array) -> Array| match (kind, power) {
        ("sum", _) | (_, 1) => Ok(sum(x)),
        (_, 2) => Ok(sum(&x.square()).sqrt()),
        (_, 3) => Ok(sum(&(x.square() * x)).cbrt()),
        _ => Err(crate::import::error(format!("p_value = {power} is not supported"))),
    };
    if c.flag("global_pool")? {
        c.allow(&["kernel", "stride", "pad"]);
        let axes = axes_from(2, x)?;
        return match kind {
            "max" => Ok(x.max(keep(&axes))),
            "avg" => Ok(x.mean(keep(&axes))),
            _ => sum(x, &|x| x.sum(keep(&axes))),
        };
    }

    let (size, mut stated) = (per_axis(c, "kernel", 0, x)?, window(c, x)?);
    budget::add_nodes(size.iter().sum())?;
    let margins = [&[(0, 0); 2][..], &stated.padding].concat();
    let x = &if is_first_version { x.pad(&margins, 0) } else { x.clone() };
    x.check()?;
    if is_first_version {
        stated.padding.fill((0, 0));
    }
    ensure!(convention != "same" || (kind, x.ndim()) == ("max", 3), "only 1-d max pooling is same");
    // The other conventions round the number of windows up, as more padding at the end does.
    let overhang = |axis: usize| match convention {
        "full" => stated.stride[axis].saturating_sub(1),
        "same" => size[axis].saturating_sub(1),
        _ => 0,
    };
    let overhangs =
        Window { padding: (0..size.len()).map(|i| (0, overhang(i))).collect(), ..stated.clone() };
    let padding = stated.padding.iter().zip(&overhangs.padding).map(|(a, b)| (a.0, a.1 + b.1));
    let window = Window { padding: padding.collect(), ..stated.clone() };
    match kind {
        "max" => {
            // A window that lies wholly in the padding gives the least finite number.
            let y = nn::max_pool(x, &size, &window);
            let may_miss = window.padding.iter().zip(&size).any(|(pad, &size)| pad.1 >= size);
            let is_empty = || y.isinf() & y.lt(0);
            Ok(if may_miss { select(is_empty(), y.nan_to_num(), &y) } else { y })
        }
        "avg" if is_first_version || convention == "valid" && counts_padding => {
            Ok(nn::avg_pool(x, &size, &window))
        }
        "avg" => {
            let one = Dim::int(1);
            let ones = Array::ones(x.dims().with_dim(0, &one).with_dim(1, &one), x.dtype());
            let ones = ones.pad(margins, i32::from(counts_padding));
            Ok(nn::sum_pool(x, &size, &window) / nn::sum_pool(&ones, &size, &overhangs))
        }
        _ => sum(x, &|x| nn::sum_pool(x, &size, &window)),
    }
}

fn local_response_norm(c: &mut Call) -> Result<Array> {
    let (x, size) = (c.input(0)?, c.required::<usize>("nsize")?);
    ensure!(size % 2 == 1 && x.ndim() == 4, "it takes an odd nsize and four axes");
    budget::add_nodes(size)?;
    let padding = vec![(size / 2, size / 2), (0, 0), (0, 0)];
    let window = Window { padding, ..Window::default() };
    let sums = nn::sum_pool(&x.square().expand_dims(1), &[size, 1, 1], &window).squeeze(1);
    let norm = sums * (c.or("alpha", 1e-4)? / size as f64) + c.or("knorm", 2.0)?;
    Ok(x * norm.pow(-c.or("beta", 0.75f64)?))
}

fn upsampling(c: &mut Call) -> Result<Array> {
    c.allow(&["num_filter"]);
    let (x, scale) = (c.input(0)?, c.required::<usize>("scale")?);
    let is_sum = c.choice("multi_input_mode", &["concat", "sum"])? == "sum";
    ensure!(x.ndim() == 4, "it takes four axes, not {}", x.dims());
    if c.choice("sample_type", &["nearest", "bilinear"])? == "bilinear" {
        let (groups, side) = (c.required::<usize>("num_filter")?, 2 * scale - scale % 2);
        let weight = c.weight(1, Shape::of(&[groups, 1, side, side]), &x)?;
        let padding = vec![(scale / 2, scale / 2)];
        let window = Window { stride: vec![scale], padding, ..Window::default() };
        let x = with_channels(&x, &groups.into());
        return Ok(nn::conv_transpose(&x, &weight, &window, groups, &[]));
    }
    // Every input grows to the size of the first one's result.
    let height = &x.dims()[2] * &scale.into();
    let grow = |part: &Array| {
        let scale = height.floor_div(&part.dims()[axis_of(2, part)?]);
        Ok(part.repeat(&scale, 2).repeat(&scale, 3))
    };
    let parts = c.inputs()?.iter().map(grow).collect::<Result<Vec<_>>>()?;
    Ok(if is_sum { add_n(parts) } else { concatenate(parts, 1) })
}
