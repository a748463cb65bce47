//! Drops the results, carries and operands of regions that no output depends on.
//!
//! Need spreads through all regions at once and marks each value once, so that a loop within loops
//! does not search for its fixed point many times over.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{Builder, Control, Graph, Node, Op, Value, Values};

/// Prunes a graph that has no calls and no custom rules. A node that communicates stays whole.
pub(super) fn prune(graph: &Graph) -> Graph {
    let mut needs = Needs::new(graph);
    // Other nodes may need the names that these define.
    let defines = |node: &&Node| node.op.defines().is_some();
    let definitions = graph.nodes().iter().filter(defines).map(Node::result);
    let effects = graph.nodes().iter().filter(|node| node.op.communicates());
    let roots = definitions.chain(effects.flat_map(Node::results));
    needs.add(graph.outputs().iter().copied().chain(roots).collect());
    needs.rebuild(&vec![true; graph.inputs().len()], &vec![true; graph.outputs().len()])
}

/// What is known to be needed of a graph.
struct Needs<'a> {
    graph: &'a Graph,
    values: Vec<bool>,
    /// By the first result of each node that has regions.
    controls: FxHashMap<Value, ControlNeeds<'a>>,
}

struct ControlNeeds<'a> {
    regions: Vec<Needs<'a>>,
    operands: Vec<bool>,
}

impl<'a> Needs<'a> {
    fn new(graph: &'a Graph) -> Self {
        Self { graph, values: vec![false; graph.value_count()], controls: FxHashMap::default() }
    }

    /// Marks some values and all that they depend on. Returns the numbers of the inputs that were
    /// not needed before.
    fn add(&mut self, mut pending: Vec<Value>) -> Vec<usize> {
        let mut inputs = Vec::new();
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut self.values[value.index()], true) {
                continue;
            }
            match self.graph.producer(value) {
                None => inputs.extend(self.graph.inputs().binary_search(&value)),
                Some(node @ Node { op: Op::Control(op), .. }) if !node.op.communicates() => {
                    let first = node.results().next().expect("it has this result");
                    let needs =
                        self.controls.entry(first).or_insert_with(|| ControlNeeds::new(node));
                    let carries = op.carries(node.operands.len());
                    for operand in needs.add(op, value.index() - first.index(), &carries) {
                        pending.push(node.operands[operand]);
                        // What one step reads, the step before must give.
                        if carries.contains(&operand) {
                            pending.extend(node.results().nth(operand - carries.start));
                        }
                    }
                }
                Some(node) => pending.extend(&node.operands),
            }
        }
        inputs
    }

    /// The graph with only some of its inputs and outputs.
    fn rebuild(&self, inputs: &[bool], outputs: &[bool]) -> Graph {
        let (graph, mut b) = (self.graph, Builder::default());
        graph.constraints().iter().for_each(|constraint| b.constrain(constraint.clone()));
        let mut map = vec![Value(u32::MAX); graph.value_count()];
        for input in kept(graph.inputs(), inputs) {
            map[input.index()] = b.input(graph.ty(input).clone());
        }
        for node in graph.nodes() {
            let needed = &self.values[node.results.start as usize..node.results.end as usize];
            let Some(first) = node.results().next().filter(|_| needed.contains(&true)) else {
                continue;
            };
            let (op, operands) = match (&node.op, self.controls.get(&first)) {
                (Op::Control(op), Some(needs)) => (
                    needs.rebuild(op, needed).into(),
                    kept(&node.operands, &needs.operands).collect(),
                ),
                (op, _) => (op.clone(), node.operands.clone()),
            };
            b.origin = node.origin;
            let operands: Values = operands.iter().map(|x| map[x.index()]).collect();
            let results = b.apply_all(op, &operands);
            for (old, new) in node.results().filter(|x| self.values[x.index()]).zip(results) {
                map[old.index()] = new;
            }
        }
        b.finish(kept(graph.outputs(), outputs).map(|output| map[output.index()]))
    }
}

impl<'a> ControlNeeds<'a> {
    fn new(node: &'a Node) -> Self {
        let regions = node.op.regions().map(|region| Needs::new(region)).collect();
        Self { regions, operands: vec![false; node.operands.len()] }
    }

    /// Marks a result. Returns the numbers of the operands that were not needed before.
    fn add(&mut self, op: &Control, result: usize, carries: &Range<usize>) -> Vec<usize> {
        let conditions = usize::from(matches!(op, Control::Cond(_)));
        let mut operands: Vec<_> = (0..conditions).chain(carries.clone().nth(result)).collect();
        for (i, needs) in self.regions.iter_mut().enumerate() {
            let is_test = i == 0 && matches!(op, Control::While { .. });
            let output = needs.graph.outputs()[if is_test { 0 } else { result }];
            operands.extend(needs.add(vec![output]).into_iter().map(|input| conditions + input));
        }
        operands.retain(|&operand| !std::mem::replace(&mut self.operands[operand], true));
        operands
    }

    fn rebuild(&self, op: &Control, results: &[bool]) -> Control {
        let x = &self.operands[..];
        let region = |i: usize, inputs, outputs| self.regions[i].rebuild(inputs, outputs).into();
        let count = |range: Range<usize>| x[range].iter().filter(|&&needed| needed).count();
        match *op {
            Control::Scan { fixed, carries, ref len, reverse, .. } => Control::Scan {
                body: region(0, x, results),
                fixed: count(0..fixed),
                carries: count(fixed..fixed + carries),
                len: len.clone(),
                reverse,
            },
            Control::While { .. } => {
                Control::While { test: region(0, x, &[true]), body: region(1, x, results) }
            }
            Control::Cond(_) => Control::Cond([0, 1].map(|i| region(i, &x[1..], results))),
            Control::Checkpoint(_) => Control::Checkpoint(region(0, x, results)),
            Control::Custom { .. } => unreachable!("it has been inlined"),
        }
    }
}

fn kept<'a>(values: &'a [Value], keep: &'a [bool]) -> impl Iterator<Item = Value> + 'a {
    values.iter().zip(keep).filter(|&(_, &keep)| keep).map(|(&value, _)| value)
}
