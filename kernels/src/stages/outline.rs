//! The outline of a program that runs in stages.

use jounce_ir::{Graph, Result, Value};
use rustc_hash::FxHashMap;

use super::host::{self, Action};
use super::partition::{Job, Part, partition};
use super::{patch, varying};
use crate::outline::{Outline, OutlineStep, Producers, distinct};

/// Adds the steps of `graph`, which is `source` lowered, and returns the producers of the outputs.
pub fn outline(
    source: &Graph,
    graph: &Graph,
    inputs: Producers,
    outline: &mut Outline,
) -> Result<Producers> {
    let scatters = patch::find(source, graph).into_iter().flat_map(|(_, chain)| chain).collect();
    let split = host::split(graph, &scatters, false)?;
    let mut known: FxHashMap<Value, _> = split.graph.inputs().iter().copied().zip(inputs).collect();
    for Part { job, operands, results } in partition(&split) {
        let reads = operands.iter().map(|x| known.get(x).cloned().unwrap_or_default()).collect();
        let made = match job {
            Job::Fixed(graph) => outline.add_dense(graph, reads)?,
            Job::Varying(graph) => outline.add_dense(varying::sample(&graph)?, reads)?,
            Job::Host(Action::Dense(graph), _) => outline.add_dense(graph, reads)?,
            Job::Host(action, _) => {
                let (ops, sizes, reads) = (name(&action).into(), String::new(), reads.concat());
                let step = outline.add(OutlineStep { is_kernel: false, ops, sizes, reads });
                vec![vec![step]; results.len()]
            }
        };
        known.extend(results.into_iter().zip(made));
    }

    let mut parts = split.graph.outputs().iter().map(|x| known.get(x).into_iter().flatten());
    let output = |&output: &Value| {
        let ty = source.ty(output);
        let count = ty.storage.parts(ty.dtype, &ty.shape, &0.into()).len();
        let producers = parts.by_ref().take(count).flatten().copied();
        distinct(producers.collect())
    };
    Ok(source.outputs().iter().map(output).collect())
}

fn name(action: &Action) -> &'static str {
    match action {
        Action::Patch { op, .. } => op.name(),
        Action::Drive(driver) => driver.name,
        Action::Collective(op, _) => op.exchange.name(),
        Action::Require(_) => "check",
        Action::Nonzero(_) => "nonzero",
        Action::Distinct(..) => "distinct",
        Action::Ranks => "ranks",
        Action::Count(_) => "count",
        Action::Pack => "pack",
        Action::Part(_) | Action::Indices(_) => "unpack",
        Action::Dense(_) | Action::Factorise(_) => "call",
    }
}
