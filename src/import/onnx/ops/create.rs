//! Operators that make arrays from attributes and sizes.

use super::Rule::{Like, One};
use super::{Node, Table, along, positions};
use crate::import::onnx::node::{axis, dims, only};
use crate::import::onnx::unsupported;
use crate::{Array, DType, Dim, Result, ToShape, arange, array, select};

pub const TABLE: Table = &[
    ("Constant", One(constant)),
    ("ConstantOfShape", One(constant_of_shape)),
    ("Shape", One(|n| Ok(Array::zeros(shape_entries(n)?.to_shape(), DType::Bool).shape_array()))),
    ("Size", One(|n| Ok(n.input(0)?.size_array().reshape(())))),
    ("Range", Like(range)),
    ("EyeLike", One(eye_like)),
    ("OneHot", One(one_hot)),
    ("Trilu", One(triangle)),
];

fn constant(n: &Node) -> Result<Array> {
    let floats = |list: Vec<f64>| array(list.into_iter().map(|x| x as f32).collect::<Vec<_>>());
    let forms = [
        n.tensor("value")?,
        n.attribute::<i64>("value_int")?.map(array),
        n.attribute::<Vec<i64>>("value_ints")?.map(array),
        n.attribute::<f64>("value_float")?.map(|x| array(x as f32)),
        n.attribute("value_floats")?.map(floats),
    ];
    forms.into_iter().flatten().next().ok_or_else(|| unsupported("strings and sparse tensors"))
}

fn constant_of_shape(n: &Node) -> Result<Array> {
    let value = n.tensor("value")?.unwrap_or_else(|| array(0.0f32));
    Ok(Array::full(n.sizes(0)?, value.reshape(()), value.dtype()))
}

/// The lengths that a `Shape` node lists.
pub fn shape_entries(n: &Node) -> Result<Vec<Dim>> {
    let dims = n.input(0)?.dims();
    let rank = dims.rank() as i64;
    let clamp = |i: i64| (if i < 0 { i + rank } else { i }).clamp(0, rank) as usize;
    let (start, end) = (clamp(n.get("start", 0)?), clamp(n.get("end", rank)?));
    Ok(dims[start..end.max(start)].to_vec())
}

fn range(n: &Node) -> Result<Array> {
    n.ignore(&["stash_type"]);
    if n.input(0)?.dtype().is_differentiable() {
        let float = |i| only(n.floats(i)?);
        return Ok(Array::arange((float(0)?, float(1)?, float(2)?), DType::F64));
    }
    let (start, stop, step) = (only(n.sizes(0)?)?, only(n.sizes(1)?)?, only(n.ints(2)?)?);
    ensure!(step != 0, "the step is zero");
    let (span, stride) = (&(&stop - &start) * &Dim::int(step.signum()), step.saturating_abs());
    let len = (&span + &Dim::int(stride - 1)).floor_div(&Dim::int(stride));
    Ok(arange(len) * step + start)
}

fn eye_like(n: &Node) -> Result<Array> {
    let x = n.input(0)?;
    let [rows, columns] = dims(x)?;
    Ok(Array::eye(rows, columns, n.get("k", 0i64)?, n.dtype("dtype")?.unwrap_or(x.dtype())))
}

/// A label that is out of range is on nowhere.
fn one_hot(n: &Node) -> Result<Array> {
    let (labels, depth, values) = (n.input(0)?, only(n.sizes(1)?)?, n.input(2)?);
    let rank = labels.ndim() + 1;
    let axis = axis(n.get("axis", -1)?, rank)?;
    let labels = labels.astype(DType::I64).expand_dims(axis);
    let labels =
        if n.opset() < 11 { labels } else { select(labels.lt(0), &labels + &depth, &labels) };
    Ok(select(labels.eq(positions(&depth, axis, rank)), values.take(1, 0), values.take(0, 0)))
}

fn triangle(n: &Node) -> Result<Array> {
    let x = n.input(0)?;
    let [.., rows, columns] = &x.dims()[..] else { return Err(unsupported("a vector")) };
    let offset = n.optional(1).map_or(array(0i64), |k| k.reshape(()));
    let diagonal = arange(columns) - along(&arange(rows), 0, 2);
    let is_kept = if n.get("upper", true)? { diagonal.ge(offset) } else { diagonal.le(offset) };
    Ok(select(is_kept, x, Array::zeros((), x.dtype())))
}
