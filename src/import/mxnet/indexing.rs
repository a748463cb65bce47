//! Operators that take parts of arrays. Indices usually come as floats.

use super::call::axis_of;
use super::shapes::at_least_1d;
use super::{Call, Single, Table};
use crate::import::arrays::along;
use crate::import::budget;
use crate::prelude::*;
use crate::{Dim, SliceItem, SliceRange};

pub(super) const OPS: Table<Single> = &[
    ("Embedding", |c| embedding(c, false)),
    ("_contrib_SparseEmbedding", |c| embedding(c, true)),
    ("take", |c| {
        let x = c.input(0)?;
        let (axis, mode) = (c.axis("axis", 0, &x)?, c.choice("mode", &["clip", "wrap", "raise"])?);
        Ok(x.take(positions(&c.input(1)?, &x.dims()[axis], mode), axis))
    }),
    ("pick", pick),
    ("one_hot", |c| {
        let classes = Array::arange(c.required::<usize>("depth")?, DType::I64);
        let is_hot = c.input(0)?.astype(DType::I64).expand_dims(-1).eq(classes);
        let dtype = c.or("dtype", DType::F32)?;
        let value = |value: f64| Array::full((), value, dtype);
        Ok(select(is_hot, value(c.or("on_value", 1.0)?), value(c.or("off_value", 0.0)?)))
    }),
    ("_sparse_retain", |c| Ok(c.input(0)?.retain(c.input(1)?.astype(DType::I64)))),
    ("slice crop", |c| {
        let (begin, end) = (c.required::<Vec<_>>("begin")?, c.required::<Vec<_>>("end")?);
        ensure!(begin.len() == end.len(), "begin and end differ in length");
        let steps = c.list::<Option<i64>>("step")?.into_iter().chain(std::iter::repeat(None));
        let bounds = begin.into_iter().zip(end).zip(steps);
        let items = bounds.map(|((begin, end), step)| range(begin, end, step.unwrap_or(1)));
        Ok(c.input(0)?.slice(items.collect::<Vec<_>>()))
    }),
    ("slice_axis", |c| {
        let x = c.input(0)?;
        let mut items = vec![SliceItem::from(..); c.axis("axis", 0, &x)?];
        items.push(range(c.get("begin")?, c.get("end")?, 1));
        Ok(x.slice(items))
    }),
    ("slice_like", |c| {
        let (x, like, axes) = (c.input(0)?, c.input(1)?, c.list::<i64>("axes")?);
        Ok(if axes.is_empty() { x.slice_like(&like, ..) } else { x.slice_like(&like, axes) })
    }),
    ("SequenceMask", |c| {
        let value = c.or("value", 0.0)?;
        along_time(c, |x, times, lengths| {
            select(along(&times.lt(lengths), 1, x.ndim()), x, value).astype(x.dtype())
        })
    }),
    ("SequenceReverse", |c| {
        along_time(c, |x, times, lengths| {
            gather_times(x, &select(times.lt(lengths), lengths - 1 - times, times))
        })
    }),
    ("SequenceLast", |c| {
        let last = along_time(c, |x, _, lengths| gather_times(x, &(lengths - 1).expand_dims(0)))?;
        Ok(last.squeeze(c.or("axis", 0i64)?))
    }),
];

/// Indices into an axis of length `len`, with those out of range treated as `mode` says.
fn positions(indices: &Array, len: &Dim, mode: &str) -> Array {
    let indices = indices.astype(DType::I64);
    match mode {
        "clip" => indices.clip(0, len - &Dim::int(1)),
        "wrap" => indices % len,
        // A negative index would count from the end.
        _ => select(indices.lt(0), len, &indices),
    }
}

fn embedding(c: &mut Call, is_sparse: bool) -> Result<Array> {
    c.allow(&["deterministic"]);
    let indices = c.input(0)?;
    let shape = [c.required::<usize>("input_dim")?, c.required("output_dim")?];
    let like = Array::zeros((), c.or("dtype", DType::F32)?);
    let (table, rows) = (c.weight(1, shape, &like)?, positions(&indices, &shape[0].into(), "clip"));
    let is_sparse = c.or("sparse_grad", is_sparse)? || table.storage() != Storage::Dense;
    Ok(if is_sparse { table.embedding(rows) } else { table.take(rows, 0) })
}

fn pick(c: &mut Call) -> Result<Array> {
    let x = c.input(0)?;
    let (axis, mut lines) = (c.axis("axis", -1, &x)?, x.dims().to_vec());
    let len = lines.remove(axis);
    let indices = c.input_or(1, &lines, &x)?.reshape(lines);
    let picked = x.pick(positions(&indices, &len, c.choice("mode", &["clip", "wrap"])?), axis);
    Ok(if c.flag("keepdims")? { picked.expand_dims(axis) } else { at_least_1d(picked) })
}

fn range(begin: Option<i64>, end: Option<i64>, step: i64) -> SliceItem {
    match (begin, end) {
        (Some(begin), Some(end)) => (begin..end).step(step),
        (Some(begin), None) => (begin..).step(step),
        (None, Some(end)) => (..end).step(step),
        (None, None) => (..).step(step),
    }
}

pub(super) fn split(c: &mut Call) -> Result<Vec<Array>> {
    let (x, axis) = (c.input(0)?, c.or("axis", 1i64)?);
    let (count, squeezes) = (c.required::<usize>("num_outputs")?, c.flag("squeeze_axis")?);
    let (axis, mut shape) = (axis_of(axis, &x)?, x.dims().to_vec());
    let len = shape.remove(axis);
    ensure!(len.fixed().is_none_or(|len| count <= len), "{} has no {count} parts", x.dims());
    budget::add_nodes(count)?;
    let parts = x.split(count, axis).into_iter();
    Ok(parts.map(|part| if squeezes { at_least_1d(part.reshape(&shape)) } else { part }).collect())
}

/// Gives `function` the input with time first and the batch second, a column of the times, and the
/// length of each sequence.
fn along_time(c: &mut Call, function: impl Fn(&Array, &Array, &Array) -> Array) -> Result<Array> {
    let axis = usize::from(c.choice("axis", &["0", "1"])? == "1");
    let x = c.input(0)?.swapaxes(0, axis);
    axis_of(1, &x)?;
    let (steps, batch) = (&x.dims()[0], &x.dims()[1]);
    let lengths = match c.flag("use_sequence_length")? {
        true => c.input_or(1, batch, &x)?.astype(DType::I64),
        false => Array::full(batch, steps, DType::I64),
    };
    Ok(function(&x, &Array::arange(steps, DType::I64).expand_dims(1), &lengths).swapaxes(0, axis))
}

/// The entries of `x` at some times for each member of the batch.
fn gather_times(x: &Array, times: &Array) -> Array {
    x.slice(s![times, Array::arange(&x.dims()[1], DType::I64)])
}
