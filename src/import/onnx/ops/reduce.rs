//! Reductions, running totals, and products of arrays.

use super::Rule::{Binary, Like, One, Unary};
use super::shape::{as_matrix, axes_or_all};
use super::{Node, Table, positions, product, wide};
use crate::import::budget;
use crate::import::onnx::node::{axis, only};
use crate::{Array, DType, Dim, Result, concatenate, einsum, keep, linalg};

pub const TABLE: Table = &[
    ("ReduceSum", Like(|n| reduce(n, |x, axes| x.sum(axes)))),
    ("ReduceProd", Like(|n| reduce(n, |x, axes| x.prod(axes)))),
    ("ReduceMean", Like(|n| reduce(n, |x, axes| inexact(x).mean(axes)))),
    ("ReduceMax", Like(|n| reduce(n, |x, axes| extreme(x, axes, true)))),
    ("ReduceMin", Like(|n| reduce(n, |x, axes| extreme(x, axes, false)))),
    ("ReduceSumSquare", Like(|n| reduce(n, |x, axes| x.square().sum(axes)))),
    ("ReduceL1", Like(|n| reduce(n, |x, axes| x.abs().sum(axes)))),
    ("ReduceL2", Like(|n| reduce(n, |x, axes| inexact(x).norm(axes)))),
    ("ReduceLogSum", Like(|n| reduce(n, |x, axes| inexact(x).sum(axes).log()))),
    ("ReduceLogSumExp", Like(|n| reduce(n, |x, axes| inexact(x).logsumexp(axes)))),
    ("ArgMax", One(|n| position(n, |x, axis| x.argmax(axis)))),
    ("ArgMin", One(|n| position(n, |x, axis| x.argmin(axis)))),
    ("Softmax", Like(|n| over_classes(n, |x, axis| x.softmax(axis)))),
    ("LogSoftmax", Like(|n| over_classes(n, |x, axis| x.log_softmax(axis)))),
    ("Hardmax", Like(|n| over_classes(n, hardmax))),
    ("CumSum", Like(|n| running(n, 0, |x, axis| x.cumsum(axis)))),
    ("CumProd", Like(|n| running(n, 1, |x, axis| x.cumprod(axis)))),
    ("MatMul", Binary(|a, b| a.matmul(b))),
    ("Gemm", Like(gemm)),
    ("Einsum", Like(contraction)),
    ("Det", Unary(|x| linalg::det(x))),
];

fn reduce(n: &Node, rule: fn(&Array, &[usize]) -> Array) -> Result<Array> {
    let (x, since) = (wide(n, 0)?, if n.operator() == "ReduceSum" { 13 } else { 18 });
    let is_empty_kept = n.get("noop_with_empty_axes", false)?;
    let listed = n.moved("axes", since, 1)?.unwrap_or_default();
    let axes = axes_or_all((is_empty_kept || !listed.is_empty()).then_some(listed), x.ndim())?;
    let reduced = rule(&x, &axes);
    let kept = axes.iter().fold(x.dims().clone(), |shape, &a| shape.with_dim(a, &Dim::int(1)));
    Ok(if n.get("keepdims", true)? { reduced.reshape(kept) } else { reduced })
}

/// Integers as floats that hold them exactly.
fn inexact(x: &Array) -> Array {
    if x.dtype().is_differentiable() { x.clone() } else { x.astype(DType::F64) }
}

/// Of no elements, the greatest is the least value of the dtype, and the other way round.
fn extreme(x: &Array, axes: &[usize], is_max: bool) -> Array {
    let reduced: Vec<_> = axes.iter().map(|&axis| x.dims()[axis].clone()).collect();
    if x.dtype() == DType::Bool {
        if is_max { x.any(axes) } else { x.all(axes) }
    } else if product(&reduced).fixed() == Some(0) {
        x.sum(axes).astype(DType::F32) + if is_max { f64::NEG_INFINITY } else { f64::INFINITY }
    } else if is_max {
        x.max(axes)
    } else {
        x.min(axes)
    }
}

fn position(n: &Node, first: fn(&Array, usize) -> Array) -> Result<Array> {
    let (x, axis) = (n.input(0)?, n.axis(0)?);
    let found = match n.get("select_last_index", false)? {
        true => -first(&x.flip(axis), axis) + &x.dims()[axis] - 1,
        false => first(x, axis),
    };
    Ok(if n.get("keepdims", true)? { found.expand_dims(axis) } else { found })
}

/// Before opset 13, all the axes from `axis` on count as one.
fn over_classes(n: &Node, rule: fn(&Array, usize) -> Array) -> Result<Array> {
    let (x, axis) = (wide(n, 0)?, n.axis(if n.opset() < 13 { 1 } else { -1 })?);
    if n.opset() >= 13 || axis + 1 == x.ndim() {
        return Ok(rule(&x, axis));
    }
    let rows = as_matrix(&x, axis);
    rows.check()?;
    Ok(rule(&rows, 1).reshape_like(&x))
}

fn hardmax(x: &Array, axis: usize) -> Array {
    x.argmax(keep(axis)).eq(positions(&x.dims()[axis], axis, x.ndim()))
}

fn running(n: &Node, identity: i64, rule: fn(&Array, usize) -> Array) -> Result<Array> {
    let (x, is_reversed) = (wide(n, 0)?, n.get("reverse", false)?);
    let axis = axis(only(n.ints(1)?)?, x.ndim())?;
    let orient = |x: &Array| if is_reversed { x.flip(axis) } else { x.clone() };
    let mut terms = orient(&x);
    if n.get("exclusive", false)? {
        let first = Array::full(x.dims().with_dim(axis, &Dim::int(1)), identity, x.dtype());
        terms = concatenate([first, terms], axis).slice_axis(axis, ..-1);
    }
    Ok(orient(&rule(&terms, axis)))
}

fn contraction(n: &Node) -> Result<Array> {
    // Choosing the order of the products compares the operands in pairs.
    budget::add_nodes(n.input_count().saturating_pow(2) / 8)?;
    Ok(einsum(n.required("equation")?, n.inputs_from(0)?))
}

fn gemm(n: &Node) -> Result<Array> {
    let matrix = |i, flag| -> Result<Array> {
        let x = n.input(i)?;
        supported!(x.ndim() == 2, "the shape {}", x.dims());
        Ok(if n.get(flag, false)? { x.t() } else { x.clone() })
    };
    let scaled =
        |x: &Array, factor: f64| if factor == 1.0 { x.clone() } else { inexact(x) * factor };
    let product = matrix(0, "transA")?.matmul(matrix(1, "transB")?);
    product.check()?;
    let (y, beta) = (scaled(&product, n.get("alpha", 1.0)?), n.get("beta", 1.0)?);
    Ok(match n.optional(2) {
        Some(c) if beta != 0.0 => scaled(c, beta).broadcast_like(&y) + y,
        _ => y,
    })
}
