//! Inputs that decide a shape or an axis, but have no value until the graph runs.
//!
//! Where the model declares the shape of the result, few values can give that shape. The node is
//! translated for each, and the input's value looks up the right result. A value that gives another
//! shape looks up [`Error::CONTRADICTION`], and the run fails.

use super::node::Node;
use super::sizes::Value;
use crate::{Array, DType, Error, Result, arange, array, select, stack};

/// The highest rank whose sets of axes are tried.
const MAX_RANK: usize = 6;

/// A value for the input, and whether the one that it has in a run means the same.
type Candidate = (Vec<i64>, Array);

/// The outputs of a node whose first has this shape, if `translate` can make them for some value.
pub fn outputs(
    node: &Node,
    shape: &[usize],
    translate: impl Fn(Vec<Option<Value>>) -> Result<Vec<Value>>,
) -> Option<Vec<Value>> {
    // A lookup of nothing checks nothing.
    if shape.contains(&0) {
        return None;
    }
    let at = usize::from(node.input_count() > 1);
    let (given, x) = (node.optional(at)?, node.optional(0)?);
    let candidates = candidates(node, &given.astype(DType::I64).flatten(), shape)?;
    let attempt = |(entries, is_meant): Candidate| {
        let mut inputs: Vec<_> =
            (0..node.input_count()).map(|i| node.optional_value(i).cloned()).collect();
        if x.dtype().is_differentiable() {
            // An infinite slope of a result that is not used must not reach the gradient.
            inputs[0] = Some(select(&is_meant, x, x.detach()).into());
        }
        let value = array(entries).reshape(given.dims());
        inputs[at] = Some(value.check().ok().map(|()| value.into())?);
        let results = translate(inputs).ok()?;
        (results.first()?.array.dims().fixed()? == shape).then_some((results, is_meant))
    };
    let (results, are_meant): (Vec<_>, Vec<_>) = candidates.into_iter().filter_map(attempt).unzip();
    let are_meant = stack(are_meant, 0);
    let which =
        select(are_meant.any(0), are_meant.astype(DType::I32).argmax(0), Error::CONTRADICTION);
    let output = |i: usize| {
        let chosen = stack(results.iter().map(|values| &values[i].array), 0).take(&which, 0);
        chosen.check().ok().map(|()| chosen.into())
    };
    (0..results.first()?.len()).map(output).collect()
}

fn candidates(node: &Node, given: &Array, shape: &[usize]) -> Option<Vec<Candidate>> {
    let (own, count) = (node.optional(0)?.dims().fixed()?, given.try_size().ok()?);
    let numbers = |sizes: &[usize]| Vec::from_iter(sizes.iter().map(|&len| len as i64));
    // The candidate `sizes`, of which those that are marked can also be written in another way.
    let either = |sizes: &[usize], is_other_way: Array| {
        let is_meant = (given.eq(array(numbers(sizes))) | is_other_way).all(..);
        Some(vec![(numbers(sizes), is_meant)]).filter(|_| sizes.len() == count)
    };
    let exactly = |sizes: &[usize]| either(sizes, array(false));
    match node.operator() {
        "Squeeze" | "CumSum" | "CumProd" => sets_of_axes(given, count, own.len()),
        name if name.starts_with("Reduce") => sets_of_axes(given, count, own.len()),
        "Unsqueeze" => sets_of_axes(given, count, shape.len()),
        "Reshape" => {
            let copies = !node.get("allowzero", false).ok()?;
            let is_copy = (0..count).map(|axis| copies && own.get(axis) == shape.get(axis));
            let is_inferred = given.eq(-1) & given.eq(-1).astype(DType::I32).sum(..).eq(1);
            either(shape, is_inferred | (given.eq(0) & array(Vec::from_iter(is_copy))))
        }
        "Expand" => {
            let sizes = &shape[shape.len().checked_sub(count)?..];
            let is_kept = |back| own.iter().rev().nth(back) == shape.iter().rev().nth(back);
            either(sizes, given.eq(1) & array(Vec::from_iter((0..count).rev().map(is_kept))))
        }
        "Tile" => {
            let counts = shape.iter().zip(&own).map(|(len, &own)| len.checked_div(own));
            exactly(&counts.collect::<Option<Vec<_>>>()?)
        }
        "TopK" => exactly(&[*shape.get(node.axis(-1).ok()?)?]),
        "ConstantOfShape" | "HannWindow" | "HammingWindow" | "BlackmanWindow" => exactly(shape),
        _ => None,
    }
}

/// Each set of `count` axes, which `given` may list in any order and count from the end.
fn sets_of_axes(given: &Array, count: usize, rank: usize) -> Option<Vec<Candidate>> {
    if rank > MAX_RANK {
        return None;
    }
    let listed = select(given.lt(0), given + rank, given);
    let is_listed = arange(rank).expand_dims(1).eq(listed).any(1);
    let candidate = |set: u32| {
        let axes = Vec::from_iter((0..rank as i64).filter(|axis| set >> axis & 1 == 1));
        let is_meant = is_listed.take(array(axes.clone()), 0).all(..);
        (axes, is_meant)
    };
    let sets = (0..1u32 << rank).filter(|set| set.count_ones() as usize == count);
    Some(sets.map(candidate).collect())
}
