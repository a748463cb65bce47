//! Branches and loops, whose subgraphs are traced once.

use std::cell::RefCell;

use super::Rule::{Many, Values};
use super::{Node, Table};
use crate::import::arrays::is_constant;
use crate::import::onnx::node::only;
use crate::import::onnx::sizes::Value;
use crate::import::onnx::{proto, unsupported};
use crate::{Array, DType, Dim, Error, Result, arange, array, cond, eval, scan, while_loop};

pub const TABLE: Table =
    &[("If", Values(branch)), ("Scan", Many(scan_axes)), ("Loop", Many(repeat))];

/// Runs a node's subgraphs inside traced closures, which cannot fail, and keeps the first error.
struct Tracer<'n, 'a, 'm> {
    node: &'n Node<'a, 'm>,
    fault: RefCell<Option<Error>>,
}

impl<'n, 'a, 'm> Tracer<'n, 'a, 'm> {
    fn new(node: &'n Node<'a, 'm>) -> Self {
        Self { node, fault: RefCell::new(None) }
    }

    /// The subgraph's outputs, or none if it fails.
    fn run(&self, graph: &'m proto::Graph, inputs: &[&[Array]]) -> Vec<Value> {
        let is_failed = inputs.concat().iter().try_for_each(Array::check);
        let inputs = inputs.concat().into_iter().map(Value::from).collect();
        is_failed.and_then(|()| self.node.scope.subgraph(graph, inputs)).unwrap_or_else(|fault| {
            self.fault.borrow_mut().get_or_insert(fault);
            Vec::new()
        })
    }

    /// The results of the traced op. What it objects to, such as a carry that grows, is valid ONNX.
    fn finish(&self, results: Vec<Array>) -> Result<Vec<Array>> {
        self.fault.take().map_or(Ok(()), Err)?;
        results.iter().try_for_each(Array::check).map_err(|fault| unsupported(fault.cause))?;
        Ok(results)
    }
}

fn arrays(values: impl IntoIterator<Item = Value>) -> Vec<Array> {
    values.into_iter().map(|value| value.array).collect()
}

/// Splits a body's outputs into `count` that are carried and the rest.
fn carried(mut outputs: Vec<Array>, count: usize) -> (Vec<Array>, Vec<Array>) {
    let rest = outputs.split_off(count.min(outputs.len()));
    (outputs, rest)
}

fn branch(n: &Node) -> Result<Vec<Value>> {
    let (yes, no) = (n.required("then_branch")?, n.required("else_branch")?);
    if let Some(truth) = n.value(0)?.truth() {
        return n.scope.subgraph(if truth { yes } else { no }, Vec::new());
    }
    let tracer = Tracer::new(n);
    let side = |graph| arrays(tracer.run(graph, &[]));
    let results = cond(&n.input(0)?.reshape(()), |()| side(yes), |()| side(no), &());
    Ok(tracer.finish(results)?.into_iter().map(Value::from).collect())
}

fn scan_axes(n: &Node) -> Result<Vec<Array>> {
    supported!(n.opset() >= 9, "opset {}", n.opset());
    let (body, scanned): (&proto::Graph, usize) =
        (n.required("body")?, n.required("num_scan_inputs")?);
    ensure!((1..=n.input_count()).contains(&scanned), "it cannot scan {scanned} of its inputs");
    let states = n.input_count() - scanned;
    ensure!(body.outputs.len() >= states, "its body has too few outputs");
    let (first, xs) = carried(n.inputs_from(0)?, states);
    // Each array's axis of time, and whether it runs backwards.
    let layouts = |role: &str, count: usize| -> Result<Vec<(i64, i64)>> {
        let axes: Vec<i64> = n.get(&format!("scan_{role}_axes"), vec![0; count])?;
        let directions: Vec<i64> = n.get(&format!("scan_{role}_directions"), vec![0; count])?;
        ensure!([axes.len(), directions.len()] == [count; 2], "it scans {count} {role}s");
        Ok(axes.into_iter().zip(directions).collect())
    };
    let orient = |x: Array, direction| if direction == 0 { x } else { x.flip(0) };
    let xs = xs.iter().zip(layouts("input", scanned)?);
    let xs: Vec<_> =
        xs.map(|(x, (axis, direction))| orient(x.moveaxis(axis, 0), direction)).collect();

    let tracer = Tracer::new(n);
    let step = |state: &Vec<_>, x: &Vec<_>| carried(arrays(tracer.run(body, &[state, x])), states);
    let (last, ys) = scan(step, &first, &xs);
    let ys = ys.into_iter().zip(layouts("output", body.outputs.len() - states)?);
    let ys = ys.map(|(y, (axis, direction))| orient(y, direction).moveaxis(0, axis));
    tracer.finish(last.into_iter().chain(ys).collect())
}

/// A loop is a scan if its number of steps is known, so that it has gradients in reverse mode.
fn repeat(n: &Node) -> Result<Vec<Array>> {
    let (body, first): (&proto::Graph, _) = (n.required("body")?, n.inputs_from(2)?);
    ensure!(body.outputs.len() > first.len(), "its body has too few outputs");
    let stacks = body.outputs.len() > first.len() + 1;
    let starts = n.optional_value(1).is_none_or(|condition| condition.truth() == Some(true));
    let steps = match n.optional_value(0) {
        Some(_) if stacks => Some(n.sizes(0)?),
        limit => limit.and_then(Value::entries),
    };
    // A loop that only its condition ends has the largest integer for its limit.
    let is_count = |steps: &Dim| steps.as_int().is_none_or(|steps| steps < i32::MAX.into());
    if let Some(steps) = steps.filter(|steps| starts && steps.iter().all(is_count))
        && let Some(results) = counted_loop(n, body, &first, &only(steps)?)?
    {
        return Ok(results);
    }
    supported!(!stacks, "stacking outputs for an unknown number of steps");
    conditional_loop(n, body, first)
}

/// The results of all the steps, unless the body may stop early.
fn counted_loop<'m>(
    n: &Node<'_, 'm>,
    body: &'m proto::Graph,
    first: &Vec<Array>,
    steps: &Dim,
) -> Result<Option<Vec<Array>>> {
    let (tracer, mut may_stop) = (Tracer::new(n), false);
    let step = |state: &Vec<_>, i: &Array| {
        let mut outputs = tracer.run(body, &[&[i.clone(), array(true)], state]).into_iter();
        let goes_on = outputs.next().map(|condition| condition.truth());
        may_stop = n.optional(1).is_some() && goes_on.is_some_and(|truth| truth != Some(true));
        carried(arrays(outputs), first.len())
    };
    let (last, ys) = scan(step, first, &arange(steps));
    if may_stop { Ok(None) } else { tracer.finish([last, ys].concat()).map(Some) }
}

fn conditional_loop<'m>(
    n: &Node<'_, 'm>,
    body: &'m proto::Graph,
    first: Vec<Array>,
) -> Result<Vec<Array>> {
    let [limit, condition] = [0, 1].map(|i| n.optional(i).map(|x| x.reshape(())));
    ensure!(limit.is_some() || condition.is_some(), "it never ends");
    let tracer = Tracer::new(n);
    let test = |(i, goes_on, _): &(Array, Array, Vec<Array>)| {
        let is_due = limit.as_ref().map_or(array(true), |limit| i.lt(limit));
        if condition.is_some() { is_due & goes_on } else { is_due }
    };
    let step = |(i, goes_on, state): &(Array, Array, Vec<Array>)| {
        let mut outputs =
            arrays(tracer.run(body, &[&[i.clone(), goes_on.clone()], state])).into_iter();
        (i + 1, outputs.next().unwrap_or(array(false)).reshape(()), outputs.collect())
    };
    let start = (Array::zeros((), DType::I64), condition.clone().unwrap_or(array(true)), first);
    let (steps, _, last) = while_loop(test, step, &start);
    let last = tracer.finish(last)?;
    if !is_constant(&steps) {
        return Ok(last);
    }
    // A loop on constants runs at import. One step at a time, the budget can stop it.
    let mut state = start;
    while test(&state).item()? {
        let (i, goes_on, carried) = step(&state);
        state = (i, goes_on, tracer.finish(carried)?);
        eval(&state)?;
    }
    Ok(state.2)
}
