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

/// The results of a region that communicates.
#[cold]
pub(crate) fn call(
    graph: &Arc<Graph>,
    operands: &[&Array],
    placement: &Placement,
) -> Result<Vec<Array>> {
    if let Some(trace) = OPEN.with_borrow(|open| open.last().map(|(trace, _)| *trace)) {
        let (call, results) = Array::pending_call(graph, operands, placement, trace)?;
        OPEN.with_borrow_mut(|open| open.last_mut().expect("it is still open").1.push(call));
        return Ok(results);
    }
    if operands.iter().any(|x| x.0.lineage.symbolic) {
        return Ok(Array::pending_call(graph, operands, placement, 0)?.1);
    }
    let operands = operands.iter().copied().cloned().collect();
    let region = Region { graph: graph.clone(), operands, placement: placement.clone() };
    if is_recording() && region.operands.iter().any(|x| x.0.starts_history()) {
        return run_with_history(&region);
    }
    run(&region)
}

fn run(region: &Region) -> Result<Vec<Array>> {
    if region.graph.outputs().is_empty() {
        return run(&with_a_result(region)?).map(|_| Vec::new());
    }
    let results = pending(region)?;
    eager::compute(&results)?;
    Ok(results)
}

/// Runs a region, and gives its results the history of its replay.
fn run_with_history(region: &Region) -> Result<Vec<Array>> {
    let bare = |first: &Region| run(first)?.iter().map(Array::bare_value).collect();
    let (values, replay) = region.with_replay(bare)?;
    let results = pending(&replay)?;
    for (result, value) in results.iter().zip(values) {
        result.0.store(value.buffer()?);
    }
    Ok(results)
}

fn pending(Region { graph, operands, placement }: &Region) -> Result<Vec<Array>> {
    Ok(Array::pending_call(graph, &operands.iter().collect::<Vec<_>>(), placement, 0)?.1)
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
