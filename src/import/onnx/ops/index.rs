//! Operators that read and write by position.

use super::Rule::{Many, One};
use super::shape::axes_or_all;
use super::{Node, Table, along, positions};
use crate::import::error;
use crate::import::onnx::node::{axis, fixed, only};
use crate::{Array, Dim, Result, SliceItem, SliceRange, select};

pub const TABLE: Table = &[
    ("Slice", One(slice)),
    ("Gather", One(|n| Ok(n.input(0)?.take(n.input(1)?, n.axis(0)?)))),
    ("GatherElements", One(gather_elements)),
    ("GatherND", One(|n| Ok(n.input(0)?.slice(coordinates(n, n.get("batch_dims", 0)?)?)))),
    ("Scatter", One(scatter_elements)),
    ("ScatterElements", One(scatter_elements)),
    ("ScatterND", One(|n| scatter(n, coordinates(n, 0)?))),
    ("TensorScatter", One(tensor_scatter)),
    ("ReverseSequence", One(reverse_sequence)),
    ("TopK", Many(top_k)),
];

/// What a `Slice` takes of one axis.
struct Cut {
    axis: usize,
    start: Dim,
    end: Dim,
    step: i64,
}

fn cuts(n: &Node) -> Result<Vec<Cut>> {
    let bounds = |name, i| match n.opset() {
        ..10 => Ok(n.required::<Vec<i64>>(name)?.into_iter().map(Dim::int).collect()),
        _ => n.sizes(i),
    };
    let (starts, ends) = (bounds("starts", 1)?, bounds("ends", 2)?);
    let axes = n.moved("axes", 10, 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let axes = axes_or_all(Some(axes), n.input(0)?.ndim())?;
    let steps = n.given(4, Node::ints)?.unwrap_or_else(|| vec![1; axes.len()]);
    ensure!(
        [starts.len(), ends.len(), steps.len()] == [axes.len(); 3],
        "its starts, ends, axes and steps differ in number"
    );
    let cut = |(((axis, start), end), step)| Cut { axis, start, end, step };
    Ok(axes.into_iter().zip(starts).zip(ends).zip(steps).map(cut).collect())
}

fn slice(n: &Node) -> Result<Array> {
    let x = n.input(0)?;
    let mut items = vec![SliceItem::from(..); x.ndim()];
    for Cut { axis, start, end, step } in cuts(n)? {
        let len = &x.dims()[axis];
        // Exporters write "to the end" as a huge number, which would clutter a named length.
        let is_open = len.fixed().is_none()
            && end.as_int().is_some_and(|end| end.saturating_mul(step.signum()) >= i32::MAX.into());
        let start = from_start(&start, len);
        // Going down, ONNX starts at entry 0 where NumPy would take nothing.
        let is_before = step < 0 && (&start + len).as_int().is_some_and(i64::is_negative);
        let start = if is_before { Dim::int(0) } else { start };
        items[axis] =
            if is_open { (start..).step(step) } else { (start..from_start(&end, len)).step(step) };
    }
    Ok(x.slice(items))
}

/// A slice counts only negative numbers from the end, so this does it for named bounds.
fn from_start(bound: &Dim, len: &Dim) -> Dim {
    if bound.as_int().is_some() {
        return bound.clone();
    }
    let is_negative = (&Dim::int(0) - bound).maximum(&Dim::int(0)).minimum(&Dim::int(1));
    bound + &(&is_negative * len)
}

/// The first position and the step of a `Slice` of a vector, if it takes anything.
pub fn slice_of_vector(n: &Node, len: usize) -> Option<(i64, i64)> {
    let (Cut { start, step, .. }, len) = (only(cuts(n).ok()?).ok()?, len as i64);
    let start = start.as_int()?;
    Some(((if start < 0 { start + len } else { start }).min(len - 1).max(0), step))
}

fn gather_elements(n: &Node) -> Result<Array> {
    let (x, indices, axis) = (n.input(0)?, n.input(1)?, n.axis(0)?);
    let others: Vec<_> = (0..x.ndim()).filter(|&other| other != axis).collect();
    Ok(x.slice_like(indices, others).gather(axis, indices))
}

fn scatter_elements(n: &Node) -> Result<Array> {
    let (indices, axis) = (n.input(1)?, n.axis(0)?);
    ensure!(indices.ndim() == n.input(0)?.ndim(), "the indices and the data differ in rank");
    let item = |(other, len)| match other == axis {
        true => indices.into(),
        false => positions(len, other, indices.ndim()).into(),
    };
    scatter(n, indices.dims().iter().enumerate().map(item).collect())
}

/// An index for each leading axis of the data: `batch` counted ones, then those in input 1.
fn coordinates(n: &Node, batch: usize) -> Result<Vec<SliceItem>> {
    let (rank, indices) = (n.input(0)?.ndim(), n.input(1)?);
    let (depth, outer) =
        indices.dims().split_last().ok_or_else(|| error("indices need an axis"))?;
    let depth = fixed(depth)?;
    ensure!(
        batch <= outer.len() && depth > 0 && batch + depth <= rank,
        "the indices {} do not fit data of {rank} axes",
        indices.dims()
    );
    let counted = (0..batch).map(|axis| positions(&outer[axis], axis, outer.len()));
    Ok(counted.chain((0..depth).map(|i| indices.take(i, -1))).map(SliceItem::from).collect())
}

fn scatter(n: &Node, items: Vec<SliceItem>) -> Result<Array> {
    let (mut x, updates) = (n.input(0)?.clone(), n.input(2)?);
    match n.choice("reduction", &["none", "add"])? {
        "add" => x.add_at(items, updates),
        _ => x.set(items, updates),
    }
    Ok(x)
}

/// Writes a stretch of each sequence in a batch, as into a key-value cache.
fn tensor_scatter(n: &Node) -> Result<Array> {
    let (cache, update, axis) = (n.input(0)?, n.input(1)?, n.axis(-2)?);
    let rank = cache.ndim();
    ensure!(update.ndim() == rank, "the update and the cache differ in rank");
    let steps = positions(&update.dims()[axis], axis, rank);
    let mut places = n.optional(2).into_iter().fold(steps, |x, starts| x + along(starts, 0, rank));
    if n.choice("mode", &["linear", "circular"])? == "circular" {
        places %= &cache.dims()[axis];
    }
    Ok(cache.scatter(axis, places.broadcast_like(update), update))
}

fn reverse_sequence(n: &Node) -> Result<Array> {
    let x = n.input(0)?;
    let time = axis(n.get("time_axis", 0)?, x.ndim())?;
    let lengths = along(n.input(1)?, axis(n.get("batch_axis", 1)?, x.ndim())?, x.ndim());
    let steps = positions(&x.dims()[time], time, x.ndim());
    Ok(x.gather(time, select(steps.lt(&lengths), &lengths - 1 - &steps, &steps).broadcast_like(x)))
}

fn top_k(n: &Node) -> Result<Vec<Array>> {
    n.ignore(&["sorted"]);
    let (x, axis) = (n.input(0)?, n.axis(-1)?);
    let k = if n.opset() < 10 { Dim::int(n.required("k")?) } else { only(n.sizes(1)?)? };
    // Both of these reverse the order, and neither overflows.
    let reversed = || if x.dtype().is_differentiable() { -x } else { !x };
    let indices = if n.get("largest", true)? { x.clone() } else { reversed() }.topk(k, axis).1;
    Ok(vec![x.gather(axis, &indices), indices])
}
