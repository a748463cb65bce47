//! When the calls that have collectives in them run.
//!
//! Other work waits for a read, which one rank may make and another not. So these calls never wait
//! for one. Outside any trace they run at once. Inside one they join its list, all of which goes
//! into its region in order, and the call of that region is then such a call itself.

use std::cell::RefCell;
use std::sync::Arc;

use jounce_ir::{Builder, Error, Graph, Op, Result};

use crate::array::Array;
use crate::eager;
use crate::placement::Placement;
use crate::record::is_recording;
use crate::region::Region;
use crate::tape::Tape;

thread_local! {
    /// The traces whose functions are running, from the outermost, each with its calls so far.
    static OPEN: RefCell<Vec<(u64, Vec<Array>)>> = const { RefCell::new(Vec::new()) };
}

/// Starts the list of a trace.
pub(crate) fn open(trace: u64) {
    OPEN.with_borrow_mut(|open| open.push((trace, Vec::new())));
}

/// Ends the list of a trace, and returns it.
pub(crate) fn close(trace: u64) -> Vec<Array> {
    OPEN.with_borrow_mut(|open| {
        let place = open.iter().rposition(|(own, _)| *own == trace);
        place.map_or_else(Vec::new, |place| open.remove(place).1)
    })
}

/// Whether running this graph at once would leave its collectives out of a trace.
#[inline]
pub(crate) fn must_be_traced(graph: &Graph) -> bool {
    graph.communicates() && OPEN.with_borrow(|open| !open.is_empty())
}

/// Makes a call of this graph. The other ranks find out if it fails with collectives still to come.
#[inline]
pub(crate) fn calling<T>(graph: &Graph, call: impl FnOnce() -> Result<T>) -> Result<T> {
    if graph.communicates() { jounce_kernels::collectively(call) } else { call() }
}

/// The results of a region that communicates.
#[cold]
pub(crate) fn call(
    graph: &Arc<Graph>,
    operands: &[&Array],
    placement: &Placement,
) -> Result<Vec<Array>> {
    let trace = OPEN.with_borrow(|open| open.last().map(|(trace, _)| *trace));
    let waits = trace.is_some() || operands.iter().any(|x| x.0.lineage.symbolic);
    let has_history = is_recording() && operands.iter().any(|x| x.0.starts_history());
    let operands = operands.iter().copied().cloned().collect();
    let region = Region { graph: graph.clone(), operands, placement: placement.clone() };
    match (waits, has_history) {
        (false, false) => run(&region),
        (false, true) => run_with_history(&region),
        (true, false) => pending(&region, trace),
        (true, true) => pending_with_history(&region, trace),
    }
}

fn run(region: &Region) -> Result<Vec<Array>> {
    if region.graph.outputs().is_empty() {
        return run(&with_a_result(region)?).map(|_| Vec::new());
    }
    let results = pending(region, None)?;
    eager::compute(&results)?;
    Ok(results)
}

/// Runs a region, and gives its results the history of its replay.
fn run_with_history(region: &Region) -> Result<Vec<Array>> {
    let bare = |first: &Region| run(first)?.iter().map(Array::bare_value).collect();
    let (values, replay) = region.with_replay(bare)?;
    let results = pending(&replay, None)?;
    for (result, value) in results.iter().zip(values) {
        result.0.store(value.buffer()?);
    }
    Ok(results)
}

/// The results of a call, which joins the list of `trace`, the innermost one, if there is one.
fn pending(region: &Region, trace: Option<u64>) -> Result<Vec<Array>> {
    let operands: Vec<_> = region.operands.iter().collect();
    let (call, results) =
        Array::pending_call(&region.graph, &operands, &region.placement, trace.unwrap_or(0))?;
    if trace.is_some() {
        OPEN.with_borrow_mut(|open| open.last_mut().expect("it is still open").1.push(call));
    }
    Ok(results)
}

/// Like [`pending`], with only the replay in the history, which a backward pass computes again.
fn pending_with_history(region: &Region, trace: Option<u64>) -> Result<Vec<Array>> {
    let bare = |first: &Region| {
        let cut = |x: &Array| if x.0.starts_history() { x.detach() } else { x.clone() };
        let operands = first.operands.iter().map(cut).collect();
        pending(&Region { operands, ..first.clone() }, trace)
    };
    pending(&region.with_replay(bare)?.1, trace)
}

/// The same work, with a result for a read to ask for.
fn with_a_result(region: &Region) -> Result<Region> {
    let graph = region.derived(&"with a result", || {
        let mut builder = Builder::default();
        let inputs = builder.inputs_like(&region.graph);
        builder.inline(&region.graph, &inputs)?;
        let done = builder.apply(Op::Const(true.into()), &[]);
        Ok(builder.finish([done]))
    })?;
    let placement = Placement::on(region.placement.device);
    Ok(Region { graph, operands: region.operands.clone(), placement })
}

/// Refuses a read that would run a collective of a trace, which the trace then runs again.
#[inline]
pub(crate) fn require_untraced(tape: &Tape) -> Result<()> {
    if tape.effects.iter().any(|&at| tape.steps[at as usize].array.0.lineage.trace != 0) {
        let cause = "the array depends on a collective in a traced function, which runs only \
                     after the function returns; return the array and read it outside";
        return Err(Error::new("read", cause));
    }
    Ok(())
}
