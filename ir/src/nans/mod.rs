//! Finding where the NaNs in a graph's results come from.
//!
//! The graph is rewritten so that each float has a shadow: an `i64` of its shape, which is zero for
//! a number and says of a NaN when it was made. Shadows go where their elements go, so a NaN that
//! is discarded leaves no mark. The new graph is an ordinary one, and runs on any back end.
//!
//! Time is counted in ticks. A primitive takes one, and a loop those of its body for each step, so
//! a tick names a node and the step of each loop around it.

mod clock;
mod shadow;

use crate::{Error, Graph, Result, lower_sparse};
use clock::Clock;

/// The shadow of a NaN in an input or a constant. Where NaNs meet, the greatest shadow goes on.
const SUPPLIED: i64 = 1;
/// Less the tick: the shadow of a supplied NaN, after the first op that took it.
const TAKEN: i64 = 1 << 61;
/// Less the tick: the shadow of a NaN that an op made from operands that had none.
const MADE: i64 = 1 << 62;

/// The search for the source of the NaNs in the first outputs of a graph.
pub struct NanSearch {
    source: Graph,
    clock: Clock,
    /// Takes the graph's inputs, with each sparse one as its [parts](crate::Storage::parts), and
    /// gives `i64` arrays. Their greatest element is the verdict.
    pub shadows: Graph,
}

impl NanSearch {
    /// Prepares the search in the first `outputs` outputs.
    pub fn new(graph: &Graph, outputs: usize) -> Result<Self> {
        let mut builder = crate::Builder::default();
        let inputs = builder.inputs_like(graph);
        let results = builder.inline(graph, &inputs)?;
        let source = builder.finish(results.into_iter().take(outputs));
        let source = lower_sparse(&source)?.map_or(source, |lowered| lowered.graph);
        let clock = Clock::fitting(&source);
        Ok(Self { shadows: shadow::graph(&source, clock)?, source, clock })
    }

    /// Whether a verdict is that an op made a NaN, and not that one was handed in.
    pub fn blames_an_op(verdict: i64) -> bool {
        verdict > TAKEN
    }

    /// A verdict in words.
    pub fn error(&self, verdict: i64) -> Error {
        let supplied = "a NaN came in by an input or a constant";
        let tick = match verdict {
            0 => return Error::new("debug_nans", "a result has a NaN that a second run lacks"),
            SUPPLIED => return Error::new("debug_nans", format!("{supplied}, and is in a result")),
            _ if Self::blames_an_op(verdict) => MADE - verdict,
            _ => TAKEN - verdict,
        };
        let place = self.clock.place(&self.source, tick);
        let is_derivative = place.origin.is_some_and(|origin| origin.derivative);
        let (who, op) = (if is_derivative { "its derivative" } else { "it" }, place.op);
        let what = match Self::blames_an_op(verdict) {
            true => format!("{who} made a NaN, by `{op}` on operands that have none"),
            false => format!("{supplied}, and {who} was the first to take it"),
        };
        let steps: String = place.steps.iter().rev().map(|step| format!(", in {step}")).collect();
        Error::new(op, what + &steps).at(place.origin)
    }
}
