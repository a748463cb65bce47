//! Operators that regroup, join, repeat and pad.

use super::Rule::{Many, One};
use super::{Node, Table, product};
use crate::import::error;
use crate::import::onnx::node::{axis, dims, fixed};
use crate::{Array, Dim, Pad, Result, arange, array, concatenate};

pub const TABLE: Table = &[
    ("Reshape", One(reshape)),
    ("Flatten", One(flatten)),
    ("Squeeze", One(squeeze)),
    ("Unsqueeze", One(unsqueeze)),
    ("Transpose", One(transpose)),
    ("Expand", One(expand)),
    ("Tile", One(tile)),
    ("Concat", One(|n| Ok(concatenate(n.inputs_from(0)?, n.required::<i64>("axis")?)))),
    ("Split", Many(split)),
    ("Pad", One(pad)),
    ("CenterCropPad", One(center_crop_pad)),
    ("DepthToSpace", One(depth_to_space)),
    ("SpaceToDepth", One(|n| Ok(n.input(0)?.space_to_depth(n.required::<usize>("blocksize")?)))),
];

fn reshape(n: &Node) -> Result<Array> {
    let (x, mut shape) = (n.input(0)?, n.sizes(1)?);
    if !n.get("allowzero", false)? {
        for (axis, dim) in shape.iter_mut().enumerate().filter(|(_, dim)| dim.fixed() == Some(0)) {
            let missing = || error(format!("{} has no axis {axis} for a 0 to copy", x.dims()));
            *dim = x.dims().get(axis).ok_or_else(missing)?.clone();
        }
    }
    Ok(x.reshape(shape))
}

fn flatten(n: &Node) -> Result<Array> {
    let (x, at) = (n.input(0)?, n.get("axis", 1)?);
    let at = if at == x.ndim() as i64 { x.ndim() } else { axis(at, x.ndim())? };
    Ok(as_matrix(x, at))
}

/// The axes before `at` as rows, and the rest as columns.
pub fn as_matrix(x: &Array, at: usize) -> Array {
    let (rows, columns) = x.dims().split_at(at);
    x.reshape([product(rows), product(columns)])
}

fn squeeze(n: &Node) -> Result<Array> {
    let x = n.input(0)?;
    // To the runtimes, an attribute that is an empty list is none.
    match n.moved("axes", 13, 1)?.filter(|axes| n.opset() >= 13 || !axes.is_empty()) {
        Some(axes) => {
            // A reshape checks a named length when the graph runs.
            let axes = axes.iter().map(|&a| axis(a, x.ndim())).collect::<Result<Vec<_>>>()?;
            let kept = x.dims().iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
            Ok(x.reshape(kept.map(|(_, dim)| dim).collect::<Vec<_>>()))
        }
        // Whether a named length is 1 would decide the rank.
        None => x.dims().iter().try_for_each(|dim| fixed(dim).map(drop)).map(|()| x.squeeze(..)),
    }
}

fn unsqueeze(n: &Node) -> Result<Array> {
    let (x, axes) = (n.input(0)?, n.moved("axes", 13, 1)?.ok_or_else(|| error("it has no axes"))?);
    let rank = x.ndim() + axes.len();
    let mut axes = axes.iter().map(|&a| axis(a, rank)).collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    ensure!(axes.is_sorted_by(|a, b| a < b), "{axes:?} names an axis twice");
    Ok(axes.into_iter().fold(x.clone(), |x, axis| x.expand_dims(axis)))
}

fn transpose(n: &Node) -> Result<Array> {
    let x = n.input(0)?;
    Ok(n.attribute::<Vec<i64>>("perm")?.map_or_else(|| x.t(), |order| x.transpose(order)))
}

/// Unlike in `broadcast_to`, a length of 1 in the shape keeps the array's.
fn expand(n: &Node) -> Result<Array> {
    let (x, wanted) = (n.input(0)?, n.sizes(1)?);
    let mut shape = x.dims()[..x.ndim().saturating_sub(wanted.len())].to_vec();
    shape.extend(wanted);
    for (dim, own) in shape.iter_mut().rev().zip(x.dims().iter().rev()) {
        if dim.fixed() == Some(1) {
            *dim = own.clone();
        }
    }
    Ok(x.broadcast_to(shape))
}

fn tile(n: &Node) -> Result<Array> {
    let (x, counts) = (n.input(0)?, n.sizes(1)?);
    ensure!(counts.len() == x.ndim(), "{counts:?} is not a count for each axis of {}", x.dims());
    Ok(x.tile(counts))
}

fn split(n: &Node) -> Result<Vec<Array>> {
    let (x, axis, parts) = (n.input(0)?, n.axis(0)?, n.output_count());
    let len = &x.dims()[axis];
    let given = match n.opset() {
        ..13 => n.attribute::<Vec<i64>>("split")?.map(|l| l.into_iter().map(Dim::int).collect()),
        _ => n.given(1, Node::sizes)?,
    };
    ensure!(n.get("num_outputs", parts)? == parts, "num_outputs is not its number of outputs");
    let lengths: Vec<Dim> = given.unwrap_or_else(|| {
        let each = (len + &Dim::int(parts as i64 - 1)).floor_div(&parts.into());
        let end = |i: usize| (&each * &i.into()).minimum(len);
        (0..parts).map(|i| &end(i + 1) - &end(i)).collect()
    });
    let total = lengths.iter().fold(Dim::int(0), |sum, part| &sum + part);
    let is_negative = |part: &Dim| part.as_int().is_some_and(i64::is_negative);
    ensure!(
        lengths.len() == parts && !lengths.iter().any(is_negative),
        "{lengths:?} are not the lengths of {parts} parts"
    );
    // The reshape checks the total, when the graph runs if need be.
    let (x, mut start) = (x.reshape(x.dims().with_dim(axis, &total)), Dim::int(0));
    let part = |len: &Dim| {
        let end = &start + len;
        x.slice_axis(axis, std::mem::replace(&mut start, end.clone())..end)
    };
    Ok(lengths.iter().map(part).collect())
}

/// The listed axes, or all.
pub fn axes_or_all(listed: Option<Vec<i64>>, rank: usize) -> Result<Vec<usize>> {
    let Some(listed) = listed else { return Ok((0..rank).collect()) };
    let axes = listed.iter().map(|&a| axis(a, rank)).collect::<Result<Vec<_>>>()?;
    ensure!((0..axes.len()).all(|i| !axes[..i].contains(&axes[i])), "{listed:?} repeats an axis");
    Ok(axes)
}

fn pad(n: &Node) -> Result<Array> {
    let x = n.input(0)?;
    let (widths, value) = match n.opset() {
        ..11 => {
            let widths = n.required::<Vec<i64>>("pads")?.into_iter().map(Dim::int).collect();
            (widths, array(n.get("value", 0.0)? as f32))
        }
        _ => (n.sizes(1)?, n.optional(2).map_or(array(false), |value| value.reshape(()))),
    };
    let axes = axes_or_all(n.given(3, Node::ints)?, x.ndim())?;
    ensure!(widths.len() == 2 * axes.len(), "{widths:?} is not two widths for each axis");
    let mode = n.choice("mode", &["constant", "edge", "reflect", "wrap"])?;
    axes.iter().enumerate().try_fold(x.clone(), |x, (i, &axis)| {
        pad_axis(&x, axis, [&widths[i], &widths[axes.len() + i]], mode, &value)
    })
}

/// A negative width crops.
fn pad_axis(x: &Array, axis: usize, widths: [&Dim; 2], mode: &str, value: &Array) -> Result<Array> {
    let (zero, shape) = (Dim::int(0), x.try_dims()?);
    if widths == [&zero; 2] {
        return Ok(x.clone());
    }
    let [start, cut] = widths.map(|width| (&zero - width).maximum(&zero));
    let [before, after] = widths.map(|width| width.maximum(&zero));
    let end = &shape[axis] - &cut;
    ensure!((&end - &start).as_int().is_none_or(|len| len >= 0), "it crops more than there is");
    let kept = x.slice_axis(axis, start..end);
    let len = &kept.try_dims()?[axis];
    Ok(match mode {
        "constant" => {
            let margin = |width| Array::full(shape.with_dim(axis, width), value, x.dtype());
            concatenate([&margin(&before), &kept, &margin(&after)], axis)
        }
        "wrap" => kept.take((arange(&(&before + len) + &after) - &before) % len, axis),
        _ => {
            let mut widths = vec![(0, 0); shape.rank()];
            widths[axis] = (fixed(&before)?, fixed(&after)?);
            kept.pad(widths, if mode == "edge" { Pad::Edge } else { Pad::Reflect })
        }
    })
}

fn center_crop_pad(n: &Node) -> Result<Array> {
    let (x, lengths) = (n.input(0)?, n.sizes(1)?);
    let axes = axes_or_all(n.attribute("axes")?, x.ndim())?;
    ensure!(lengths.len() == axes.len(), "{lengths:?} is not a length for each axis");
    axes.into_iter().zip(lengths).try_fold(x.clone(), |y, (axis, len)| {
        let growth = fixed(&len)? as i64 - fixed(&x.dims()[axis])? as i64;
        let widths = [growth / 2, growth - growth / 2].map(Dim::int);
        pad_axis(&y, axis, widths.each_ref(), "constant", &array(false))
    })
}

fn depth_to_space(n: &Node) -> Result<Array> {
    let (x, block) = (n.input(0)?, n.required::<usize>("blocksize")?);
    if n.choice("mode", &["DCR", "CRD"])? == "DCR" {
        return Ok(x.depth_to_space(block));
    }
    let ([batch, channels, height, width], area) = (dims(x)?, Dim::from(block * block));
    let groups = x.reshape([batch, &channels.floor_div(&area), &area, height, width]);
    Ok(groups.swapaxes(1, 2).reshape_like(x).depth_to_space(block))
}
