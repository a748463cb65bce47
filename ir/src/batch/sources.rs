//! Which operands each result of a loop or a branch depends on, and so whether it is mapped.
//!
//! Each region is summed up once. Batching a body again until its carries settle would cost time
//! exponential in the depth of nested loops.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use crate::{Control, Graph, Op};

/// For each output of the regions seen so far, the inputs that it depends on.
#[derive(Default)]
pub(super) struct Sources(FxHashMap<*const Graph, Rc<[FixedBitSet]>>);

impl Sources {
    /// Flags the results that depend on a flagged operand.
    pub fn mapped_results(&mut self, op: &Control, operands: &[bool]) -> Vec<bool> {
        reached(&self.of_control(op), operands)
    }

    /// Flags the outputs that depend on a flagged input.
    pub fn mapped_outputs(&mut self, graph: &Graph, inputs: &[bool]) -> Vec<bool> {
        reached(&self.of_graph(graph), inputs)
    }

    fn of_graph(&mut self, graph: &Graph) -> Rc<[FixedBitSet]> {
        if let Some(known) = self.0.get(&std::ptr::from_ref(graph)) {
            return known.clone();
        }
        let mut sets = vec![FixedBitSet::new(); graph.value_count()];
        for (i, input) in graph.inputs().iter().enumerate() {
            sets[input.index()].grow_and_insert(i);
        }
        for node in graph.live_nodes() {
            let results = match &node.op {
                Op::Call(region) => Some(self.of_graph(region)),
                Op::Control(op) => Some(self.of_control(op).into()),
                _ => None,
            };
            for (i, result) in node.results().enumerate() {
                let mut set = FixedBitSet::new();
                let add = |operand: usize| set.union_with(&sets[node.operands[operand].index()]);
                match &results {
                    Some(results) => results[i].ones().for_each(add),
                    None => (0..node.operands.len()).for_each(add),
                }
                sets[result.index()] = set;
            }
        }
        let outputs: Rc<[_]> = graph.outputs().iter().map(|y| sets[y.index()].clone()).collect();
        self.0.insert(graph, outputs.clone());
        outputs
    }

    fn of_control(&mut self, op: &Control) -> Vec<FixedBitSet> {
        match op {
            Control::Scan { body, fixed, carries, .. } => {
                over_steps(self.of_graph(body).to_vec(), *fixed, *carries)
            }
            Control::While { test, body } => {
                let test = &self.of_graph(test)[0];
                let step: Vec<_> = self.of_graph(body).iter().map(|carry| carry | test).collect();
                let carries = step.len();
                over_steps(step, body.inputs().len() - carries, carries)
            }
            Control::Cond([yes, no]) => {
                let (yes, no) = (self.of_graph(yes), self.of_graph(no));
                let operands = |(a, b): (_, &FixedBitSet)| {
                    std::iter::once(0).chain(b.union(a).map(|input| input + 1)).collect()
                };
                yes.iter().zip(no.iter()).map(operands).collect()
            }
            Control::Checkpoint(body) => self.of_graph(body).to_vec(),
            // The rule may use operands that the body does not.
            Control::Custom { body, .. } => {
                vec![(0..body.inputs().len()).collect(); body.outputs().len()]
            }
        }
    }
}

fn reached(sets: &[FixedBitSet], flags: &[bool]) -> Vec<bool> {
    sets.iter().map(|set| set.ones().any(|source| flags[source])).collect()
}

/// The sources of a loop's results after any number of steps, given those after one.
fn over_steps(mut sets: Vec<FixedBitSet>, fixed: usize, carries: usize) -> Vec<FixedBitSet> {
    // Warshall's closure, over the paths that lead through each carry in turn.
    for carry in 0..carries {
        sets[carry].grow_and_insert(fixed + carry);
        let through = sets[carry].clone();
        let users = sets.iter_mut().filter(|set| set.contains(fixed + carry));
        users.for_each(|set| set.union_with(&through));
    }
    sets
}
