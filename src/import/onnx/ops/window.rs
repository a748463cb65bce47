//! Convolution and pooling.

use super::Rule::{Like, Many, One};
use super::{MAX_WINDOW, Node, Table, along, positions, product, wide};
use crate::import::budget;
use crate::import::onnx::node::{dims, fixed};
use crate::nn::{self, Window};
use crate::{Array, DType, Dim, Result, concatenate, keep};

pub const TABLE: Table = &[
    ("Conv", One(|n| Ok(biased(convolve(n, n.input(0)?, n.input(1)?)?, n.optional(2))))),
    ("ConvTranspose", One(conv_transpose)),
    ("CausalConvWithState", Many(causal_conv)),
    ("MaxPool", Many(max_pool)),
    ("AveragePool", Like(average_pool)),
    ("LpPool", Like(lp_pool)),
    ("GlobalAveragePool", Like(|n| Ok(wide(n, 0)?.mean(keep(spatial_axes(n)?))))),
    ("GlobalMaxPool", One(|n| Ok(n.input(0)?.max(keep(spatial_axes(n)?))))),
    ("GlobalLpPool", Like(global_lp_pool)),
];

fn spatial_axes(n: &Node) -> Result<Vec<usize>> {
    Ok((2..n.input(0)?.ndim()).collect())
}

/// Adds a bias for each channel.
pub fn biased(y: Array, bias: Option<&Array>) -> Array {
    match (bias, y.try_ndim()) {
        (Some(bias), Ok(rank)) => y + along(bias, 1, rank),
        _ => y,
    }
}

/// A node's window, with an entry for each spatial axis.
struct Geometry {
    lengths: Vec<Dim>,
    size: Vec<usize>,
    window: Window,
    auto_pad: &'static str,
}

impl Geometry {
    /// With the padding that is spelled out.
    fn stated(n: &Node, x: &Array, size: Vec<usize>) -> Result<Self> {
        let (shape, axes) = (x.try_dims()?, size.len());
        ensure!(shape.rank() == axes + 2, "a window of {size:?} does not fit {shape}");
        let (stride, dilation) =
            (n.get("strides", vec![1; axes])?, n.get("dilations", vec![1; axes])?);
        let pads: Vec<usize> = n.get("pads", vec![0; 2 * axes])?;
        ensure!(
            [stride.len() * 2, dilation.len() * 2, pads.len()] == [2 * axes; 3],
            "its strides, dilations and pads are not for {axes} axes"
        );
        ensure!(
            size.iter().chain(&stride).chain(&dilation).all(|&x| (1..=MAX_WINDOW).contains(&x)),
            "a size, stride or dilation of its window is not from 1 to {MAX_WINDOW}"
        );
        let auto_pad = n.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
        ensure!(auto_pad == "NOTSET" || pads.iter().all(|&x| x == 0), "it has pads and auto_pad");
        let padding = (0..axes).map(|axis| (pads[axis], pads[axes + axis])).collect();
        let window = Window { stride, padding, dilation };
        Ok(Self { lengths: shape[2..].to_vec(), size, window, auto_pad })
    }

    /// With the padding that `auto_pad` asks for.
    fn padded(n: &Node, x: &Array, size: Vec<usize>) -> Result<Self> {
        let mut geometry = Self::stated(n, x, size)?;
        for axis in (0..geometry.size.len()).filter(|_| geometry.auto_pad.starts_with("SAME")) {
            let stride = geometry.window.stride[axis];
            let len = if stride == 1 { 1 } else { fixed(&geometry.lengths[axis])? };
            let last_stretch = (len + stride - 1) % stride + 1;
            let total = geometry.span(axis).saturating_sub(last_stretch);
            geometry.window.padding[axis] = halves(total, geometry.auto_pad == "SAME_UPPER");
        }
        Ok(geometry)
    }

    fn span(&self, axis: usize) -> usize {
        (self.size[axis] - 1) * self.window.dilation[axis] + 1
    }

    /// The window of a pooling node. With `ceil_mode`, more padding completes a last window,
    /// unless that would start beyond the input.
    fn rounded(&self, n: &Node) -> Result<Window> {
        let mut window = self.window.clone();
        if !n.get("ceil_mode", false)? || self.auto_pad.starts_with("SAME") {
            return Ok(window);
        }
        for (axis, (before, after)) in window.padding.iter_mut().enumerate() {
            let (stride, span) = (self.window.stride[axis], self.span(axis));
            if stride > 1 {
                let end = fixed(&self.lengths[axis])? + *before;
                let mut last = (end + *after).saturating_sub(span).next_multiple_of(stride);
                if last >= end {
                    last = last.saturating_sub(stride);
                }
                *after = (last + span).saturating_sub(end);
            }
        }
        Ok(window)
    }
}

/// Splits padding between two sides.
fn halves(total: usize, is_more_after: bool) -> (usize, usize) {
    let (less, more) = (total / 2, total - total / 2);
    if is_more_after { (less, more) } else { (more, less) }
}

fn kernel_size(n: &Node, weights: &Array) -> Result<Vec<usize>> {
    let size = weights.try_dims()?.iter().skip(2).map(fixed).collect::<Result<Vec<_>>>()?;
    ensure!(
        n.get("kernel_shape", size.clone())? == size,
        "kernel_shape is not that of the weights"
    );
    Ok(size)
}

/// The convolution that a node's attributes describe.
pub fn convolve(n: &Node, x: &Array, weights: &Array) -> Result<Array> {
    let geometry = Geometry::padded(n, x, kernel_size(n, weights)?)?;
    Ok(nn::conv(x, weights, &geometry.window, n.get("group", 1usize)?))
}

fn conv_transpose(n: &Node) -> Result<Array> {
    let (x, weights) = (n.input(0)?, n.input(1)?);
    let geometry = Geometry::stated(n, x, kernel_size(n, weights)?)?;
    let (axes, mut window) = (geometry.size.len(), geometry.window.clone());
    let mut extra: Vec<usize> = n.get("output_padding", vec![0; axes])?;
    let wanted: Option<Vec<usize>> = n.attribute("output_shape")?;
    ensure!(
        extra.len() == axes && wanted.as_ref().is_none_or(|shape| shape.len() == axes),
        "its output_padding and output_shape are not for {axes} axes"
    );
    for (axis, extra) in extra.iter_mut().enumerate() {
        let stride = window.stride[axis];
        // Both lengths leave out what the strides between entries add, unless one is stated.
        let (full, wanted) = match &wanted {
            Some(shape) => {
                let steps = fixed(&geometry.lengths[axis])?.saturating_sub(1);
                (steps.saturating_mul(stride).saturating_add(geometry.span(axis)), shape[axis])
            }
            None if geometry.auto_pad.starts_with("SAME") => (geometry.span(axis), stride),
            None => continue,
        };
        let full = full.saturating_add(*extra);
        window.padding[axis] =
            halves(full.saturating_sub(wanted), geometry.auto_pad == "SAME_UPPER");
        *extra += wanted.saturating_sub(full);
    }
    let y = nn::conv_transpose(x, weights, &window, n.get("group", 1usize)?, &extra);
    Ok(biased(y, n.optional(2)))
}

/// A convolution of each channel over its past, and the entries that the next call will need.
fn causal_conv(n: &Node) -> Result<Vec<Array>> {
    let (x, weights) = (n.input(0)?, n.input(1)?);
    let ([batch, channels, len], [_, _, size]) = (dims(x)?, dims(weights)?);
    let silence = || Array::zeros([batch, channels, &(size - &Dim::int(1))], x.dtype());
    let history = concatenate([&n.optional(3).map_or_else(silence, Array::clone), x], 2);
    let y = nn::conv(&history, weights, &Window::default(), fixed(channels)?);
    let y = biased(y, n.optional(2));
    let y = match n.choice("activation", &["none", "silu", "swish"])? {
        "none" => y,
        _ => y.sigmoid() * y,
    };
    Ok(vec![y, history.slice_axis(2, len..)])
}

fn pooling(n: &Node) -> Result<(Geometry, Window)> {
    let geometry = Geometry::padded(n, n.input(0)?, n.required("kernel_shape")?)?;
    budget::add_nodes(geometry.size.iter().sum())?;
    let window = geometry.rounded(n)?;
    Ok((geometry, window))
}

fn max_pool(n: &Node) -> Result<Vec<Array>> {
    let (x, (geometry, window)) = (n.input(0)?, pooling(n)?);
    let (y, is_column_major) =
        (nn::max_pool(x, &geometry.size, &window), n.get("storage_order", false)?);
    if !n.has_output(1) {
        return Ok(vec![y]);
    }
    let (shape, rank) = (x.dims(), x.ndim());
    let stride = |axis: usize| match is_column_major && axis >= 2 {
        true => product(&shape[2..axis]),
        false => product(&shape[axis + 1..]),
    };
    let offset = |axis| positions(&shape[axis], axis, rank) * stride(axis);
    let places = (1..rank).fold(offset(0), |sum, axis| sum + offset(axis));
    let mut lines = y.try_dims()?.to_vec();
    lines.push(product(&geometry.size.iter().map(|&len| len.into()).collect::<Vec<_>>()));
    let values = nn::windows(&x.astype(DType::F64), &geometry.size, &window, f64::NEG_INFINITY);
    let places = nn::windows(&places, &geometry.size, &window, -1).reshape(&lines);
    Ok(vec![y, places.pick(values.reshape(&lines).argmax(-1), -1)])
}

fn average_pool(n: &Node) -> Result<Array> {
    let (x, (geometry, window)) = (wide(n, 0)?, pooling(n)?);
    let counts_padding = n.get("count_include_pad", false)?;
    // The entries that count are ones, and the rest of the padding is left to the pooling.
    let (mut counted, mut uncounted) = (vec![Dim::int(1); 2], window.clone());
    for (axis, len) in geometry.lengths.iter().enumerate() {
        let (before, after) = if counts_padding { geometry.window.padding[axis] } else { (0, 0) };
        let padding = &mut uncounted.padding[axis];
        let after = after.min(padding.1);
        *padding = (padding.0 - before, padding.1 - after);
        counted.push(len + &Dim::from(before + after));
    }
    if uncounted.padding.iter().all(|&padding| padding == (0, 0)) {
        return Ok(nn::avg_pool(&x, &geometry.size, &window));
    }
    let counts = nn::sum_pool(&Array::ones(counted, x.dtype()), &geometry.size, &uncounted);
    Ok(nn::sum_pool(&x, &geometry.size, &window) / counts)
}

fn lp_pool(n: &Node) -> Result<Array> {
    let (p, (geometry, window)) = (n.get("p", 2i64)? as f64, pooling(n)?);
    Ok(nn::sum_pool(&wide(n, 0)?.abs().pow(p), &geometry.size, &window).pow(1.0 / p))
}

fn global_lp_pool(n: &Node) -> Result<Array> {
    let p = n.get("p", 2i64)? as f64;
    Ok(wide(n, 0)?.abs().pow(p).sum(keep(spatial_axes(n)?)).pow(1.0 / p))
}
