//! Operators that make arrays, or regroup, join and repeat their elements.

use super::call::axis_of;
use super::layers::flatten;
use super::{Call, Single, Table};
use crate::Dim;
use crate::import::arrays::product;
use crate::import::error;
use crate::prelude::*;

pub(super) const OPS: Table<Single> = &[
    ("Flatten flatten", |c| flatten(&c.input(0)?)),
    ("Reshape reshape", reshape),
    ("reshape_like", |c| c.pair().map(|[x, like]| x.reshape_like(&like))),
    ("expand_dims", |c| Ok(c.input(0)?.expand_dims(c.required::<i64>("axis")?))),
    ("squeeze", |c| {
        let x = c.input(0)?;
        let Some(axes) = c.get::<Vec<i64>>("axis")? else {
            ensure!(!x.dims().has_names(), "which axes of {} have length 1 is open", x.dims());
            return Ok(at_least_1d(x.squeeze(..)));
        };
        Ok(at_least_1d(x.squeeze(axes)))
    }),
    ("transpose", |c| {
        let (x, axes) = (c.input(0)?, c.list::<i64>("axes")?);
        Ok(x.transpose(if axes.is_empty() { (0..x.ndim() as i64).rev().collect() } else { axes }))
    }),
    ("SwapAxis swapaxes", |c| Ok(c.input(0)?.swapaxes(c.or("dim1", 0i64)?, c.or("dim2", 0i64)?))),
    ("depth_to_space", |c| Ok(c.input(0)?.depth_to_space(c.required::<i64>("block_size")?))),
    ("space_to_depth", |c| Ok(c.input(0)?.space_to_depth(c.required::<i64>("block_size")?))),
    ("Concat concat _rnn_param_concat", |c| Ok(concatenate(c.inputs()?, c.or("dim", 1i64)?))),
    ("stack", |c| Ok(stack(c.inputs()?, c.or("axis", 0i64)?))),
    ("tile", |c| Ok(c.input(0)?.tile(c.required::<Vec<usize>>("reps")?))),
    ("repeat", |c| {
        let (x, count) = (c.input(0)?, c.required::<usize>("repeats")?);
        Ok(c.get::<i64>("axis")?.map_or_else(|| x.repeat(count, ..), |axis| x.repeat(count, axis)))
    }),
    ("reverse flip", |c| Ok(c.input(0)?.flip(c.required::<Vec<i64>>("axis")?))),
    ("broadcast_to", |c| {
        let (x, sizes) = (c.input(0)?, c.list::<usize>("shape")?);
        let changed = (0..).zip(sizes).filter(|&(_, size)| size != 0);
        broadcast_axes(&x, changed.map(|(axis, size)| (axis, size.into())))
    }),
    ("broadcast_axis broadcast_axes", |c| {
        let sizes = c.list::<usize>("size")?.into_iter().map(Dim::from);
        broadcast_axes(&c.input(0)?, c.list("axis")?.into_iter().zip(sizes))
    }),
    ("broadcast_like", |c| {
        let [x, like] = c.pair()?;
        let Some(axes) = c.get::<Vec<i64>>("lhs_axes")? else { return Ok(x.broadcast_like(&like)) };
        let size = |axis| Ok(like.dims()[axis_of(axis, &like)?].clone());
        let sizes = c.list("rhs_axes")?.into_iter().map(size).collect::<Result<Vec<_>>>()?;
        broadcast_axes(&x, axes.into_iter().zip(sizes))
    }),
    ("shape_array", |c| Ok(c.input(0)?.shape_array().astype(DType::I64))),
    ("size_array", |c| Ok(c.input(0)?.size_array().astype(DType::I64).reshape(1))),
    ("_zeros", |c| filled(c, 0.0)),
    ("_ones", |c| filled(c, 1.0)),
    ("_full", |c| c.required("value").and_then(|value| filled(c, value))),
    ("_arange", |c| {
        c.forbid("infer_range")?;
        let start: f64 = c.required("start")?;
        let (start, stop) = c.get("stop")?.map_or((0.0, start), |stop| (start, stop));
        let values = Array::arange((start, stop, c.or("step", 1.0)?), c.or("dtype", DType::F32)?);
        Ok(values.repeat(c.or("repeat", 1usize)?, 0))
    }),
];

/// MXNet has a vector of one element where NumPy has a scalar.
pub(super) fn at_least_1d(x: Array) -> Array {
    if x.try_ndim().is_ok_and(|rank| rank == 0) { x.reshape(1) } else { x }
}

/// A length of 0 is one that MXNet infers, as for the batch of a first state. It broadcasts here.
fn filled(c: &mut Call, value: f64) -> Result<Array> {
    let shape: Vec<_> = c.list::<i64>("shape")?.into_iter().map(|size| size.max(1)).collect();
    Ok(at_least_1d(Array::full(shape, value, c.or("dtype", DType::F32)?)))
}

fn broadcast_axes(x: &Array, sizes: impl Iterator<Item = (i64, Dim)>) -> Result<Array> {
    let mut shape = x.dims().to_vec();
    for (axis, size) in sizes {
        shape[axis_of(axis, x)?] = size;
    }
    Ok(x.broadcast_to(shape))
}

fn reshape(c: &mut Call) -> Result<Array> {
    let (x, mut codes) = (c.input(0)?, c.list::<i64>("shape")?);
    let (old_style, keeps_first) = (c.list::<i64>("target_shape")?, c.flag("keep_highest")?);
    if codes.is_empty() {
        codes = old_style.into_iter().map(|size| if size == 0 { -1 } else { size }).collect();
        codes.iter_mut().take(keeps_first.into()).for_each(|first| *first = 0);
    }
    let (mut dims, is_reversed) = (x.dims().to_vec(), c.flag("reverse")?);
    let misfit = error(format!("the shape {codes:?} does not fit {}", x.dims()));
    if is_reversed {
        dims.reverse();
        codes.reverse();
    }
    let mut shape = decode(&codes, &dims).ok_or(misfit)?;
    if is_reversed {
        shape.reverse();
    }
    Ok(x.reshape(shape))
}

/// Follows the codes of a reshape: 0 keeps an axis, -1 is inferred, -2 keeps all the rest, -3 joins
/// two axes, and -4 splits one into the next two lengths.
fn decode(codes: &[i64], dims: &[Dim]) -> Option<Vec<Dim>> {
    let (mut codes, mut dims, mut shape) = (codes.iter().copied(), dims.iter(), Vec::new());
    while let Some(code) = codes.next() {
        match code {
            0 => shape.push(dims.next()?.clone()),
            -2 => shape.extend(dims.by_ref().cloned()),
            -3 => shape.push(dims.next()? * dims.next()?),
            -4 => {
                let (whole, parts) = (dims.next()?, [codes.next()?, codes.next()?].map(Dim::int));
                let rest = whole.floor_div(&(&product(&parts) * &Dim::int(-1)));
                let is_open = |part: &Dim| part.as_int() == Some(-1);
                shape.extend(parts.map(|part| if is_open(&part) { rest.clone() } else { part }));
            }
            _ => {
                dims.next();
                shape.push(Dim::int(code));
            }
        }
    }
    Some(shape)
}
