//! Lets the last stage overwrite the state, as a program of one stage does. Nothing can fail after
//! it, so an error still leaves the state whole.

use jounce_ir::{Builder, Graph, Result, Value};
use rustc_hash::FxHashMap;

use super::partition::{Job, Part};
use super::ports::dense_places;

/// Finds the inputs of `source` that `last` reads, and whose outputs of the same number it makes.
/// Returns their numbers, and moves them to the front of its operands and its results.
///
/// `split` is the graph that `last` is a part of.
pub fn align(source: &Graph, split: &Graph, last: &mut Part) -> Result<Vec<usize>> {
    let Part { job: Job::Fixed(graph), operands, results } = last else { return Ok(Vec::new()) };
    let places = |values: &[Value]| values.iter().copied().zip(0..).collect::<FxHashMap<_, _>>();
    let (mut read, mut made) = (places(operands), places(results));
    // An input that is also an output has to outlive the stage.
    split.outputs().iter().for_each(|output| _ = read.remove(output));

    let pairs = dense_places(source, source.inputs()).zip(dense_places(source, source.outputs()));
    let pair = |(number, (input, output)): (usize, (Option<usize>, Option<usize>))| {
        let (old, new) = (split.inputs()[input?], split.outputs()[output?]);
        let operand = *read.get(&old).filter(|_| split.ty(old) == split.ty(new))?;
        Some((number, (operand, made.remove(&new)?)))
    };
    let (numbers, (olds, news)): (Vec<_>, (Vec<_>, Vec<_>)) =
        pairs.enumerate().filter_map(pair).unzip();

    let (olds, news) = (with_the_rest(olds, operands.len()), with_the_rest(news, results.len()));
    let (mut b, mut inputs) = (Builder::default(), operands.clone());
    olds.iter().for_each(|&i| inputs[i] = b.input(split.ty(operands[i]).clone()));
    let outputs = b.inline(graph, &inputs)?;
    *graph = b.finish(news.iter().map(|&i| outputs[i]));
    *operands = olds.iter().map(|&i| operands[i]).collect();
    *results = news.iter().map(|&i| results[i]).collect();
    Ok(numbers)
}

/// Some of the numbers below `len`, and then the others.
fn with_the_rest(mut first: Vec<usize>, len: usize) -> Vec<usize> {
    let mut is_left = vec![true; len];
    first.iter().for_each(|&i| is_left[i] = false);
    first.extend((0..len).filter(|&i| is_left[i]));
    first
}
