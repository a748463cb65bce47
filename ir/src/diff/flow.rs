//! Which operands each result of an op with regions depends on.

use std::rc::Rc;
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::Memo;
use crate::{Binary, Control, Graph, Node, Op, Unary, Value};

/// What passes from an operand to a result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Flow {
    /// Anything at all.
    Data,
    /// A tangent.
    Slope,
}

/// For each result, the positions of the operands that it depends on.
#[derive(Clone)]
pub(super) struct Sources {
    operands: usize,
    sets: Rc<[FixedBitSet]>,
}

impl Sources {
    /// For each result, whether it depends on one of these operands.
    pub fn reached(&self, operands: &[bool]) -> Vec<bool> {
        self.sets.iter().map(|set| set.ones().any(|i| operands[i])).collect()
    }

    /// For each operand, whether one of these results depends on it.
    pub fn needed(&self, results: &[bool]) -> Vec<bool> {
        let mut needed = vec![false; self.operands];
        let sets = self.sets.iter().zip(results).filter(|(_, flag)| **flag);
        sets.flat_map(|(set, _)| set.ones()).for_each(|i| needed[i] = true);
        needed
    }
}

impl Memo {
    /// The sources of a node's results. A loop's hold for any number of steps.
    pub fn sources(&self, node: &Node, flow: Flow) -> Sources {
        let operands = node.operands.len();
        let of = |region| self.region_sources(region, flow).sets.to_vec();
        let sets = match &node.op {
            Op::Call(body) => of(body),
            Op::Control(control) => match &**control {
                Control::Checkpoint(body) => of(body),
                Control::Scan { body, fixed, carries, .. } => repeated(of(body), *fixed, *carries),
                Control::While { test, body } => {
                    let (mut sets, verdict) = (of(body), of(test));
                    sets.iter_mut().for_each(|set| set.union_with(&verdict[0]));
                    let carries = sets.len();
                    repeated(sets, operands - carries, carries)
                }
                Control::Cond([yes, no]) => {
                    let either = |(yes, no): (&FixedBitSet, &FixedBitSet)| {
                        let condition = (flow == Flow::Data).then_some(0);
                        yes.union(no).map(|i| i + 1).chain(condition).collect()
                    };
                    of(yes).iter().zip(&of(no)).map(either).collect()
                }
                Control::Custom { .. } => vec![(0..operands).collect(); node.results().len()],
            },
            _ => vec![(0..operands).collect()],
        };
        Sources { operands, sets: sets.into() }
    }

    /// For each value of a graph, whether it depends on one of `values`.
    pub fn dependents(&self, graph: &Graph, values: &[Value]) -> Vec<bool> {
        let mut depends = vec![false; graph.value_count()];
        values.iter().for_each(|value| depends[value.index()] = true);
        for node in graph.nodes() {
            if !node.operands.iter().any(|operand| depends[operand.index()]) {
                continue;
            }
            if node.op.regions().next().is_none() {
                depends[node.result().index()] = true;
                continue;
            }
            let operands: Vec<_> = node.operands.iter().map(|x| depends[x.index()]).collect();
            let reached = self.sources(node, Flow::Data).reached(&operands);
            node.results().zip(reached).for_each(|(y, flag)| depends[y.index()] = flag);
        }
        depends
    }

    /// The sources of a region's outputs among its inputs.
    pub fn region_sources(&self, region: &Arc<Graph>, flow: Flow) -> Sources {
        self.sources.get_or((region.clone(), flow), || {
            let mut sets = vec![FixedBitSet::new(); region.value_count()];
            let passes = |value| flow == Flow::Data || region.ty(value).dtype.is_differentiable();
            for (i, &input) in region.inputs().iter().enumerate().filter(|(_, x)| passes(**x)) {
                sets[input.index()].grow_and_insert(i);
            }
            for node in region.nodes().iter().filter(|n| flow == Flow::Data || !is_flat(&n.op)) {
                let sources = self.sources(node, flow);
                for (result, positions) in node.results().zip(&*sources.sets) {
                    let mut set = FixedBitSet::new();
                    for i in positions.ones().filter(|_| passes(result)) {
                        set.union_with(&sets[node.operands[i].index()]);
                    }
                    sets[result.index()] = set;
                }
            }
            let sets = region.outputs().iter().map(|output| sets[output.index()].clone()).collect();
            Sources { operands: region.inputs().len(), sets }
        })
    }
}

/// The flow of data through regions, for other transforms.
#[derive(Default)]
pub(crate) struct DataFlow(Memo);

impl DataFlow {
    /// For each result of a node, whether it depends on one of these operands.
    pub fn through_node(&self, node: &Node, operands: &[bool]) -> Vec<bool> {
        self.0.sources(node, Flow::Data).reached(operands)
    }

    /// For each output of a region, whether it depends on one of these inputs.
    pub fn through_region(&self, region: &Arc<Graph>, inputs: &[bool]) -> Vec<bool> {
        self.0.region_sources(region, Flow::Data).reached(inputs)
    }
}

/// Whether an op's result has no tangent, whatever its dtype.
pub(super) fn is_flat(op: &Op) -> bool {
    use Unary::{Floor, Rint, Trunc};
    matches!(op, Op::Detach | Op::Unary(Floor | Trunc | Rint) | Op::Binary(Binary::FloorDiv))
}

/// The sources of a loop's results, given those of one step. It is Warshall's closure.
fn repeated(mut sets: Vec<FixedBitSet>, fixed: usize, carries: usize) -> Vec<FixedBitSet> {
    for carry in 0..carries {
        sets[carry].grow_and_insert(fixed + carry);
        let through = sets[carry].clone();
        let readers = sets.iter_mut().filter(|set| set.contains(fixed + carry));
        readers.for_each(|set| set.union_with(&through));
    }
    sets
}
