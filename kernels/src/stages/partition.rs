//! Groups the nodes of a graph into few stages.
//!
//! Time goes in rounds of three: a stage of fixed sizes, one of varying sizes, and the host's steps.
//! Each node takes the first time of its kind at which its operands exist. Constants and views
//! *float*: every stage that reads one has a copy, so that they still cost nothing.
//! A collective also waits for the one before it, since all ranks must keep to one order.

use std::collections::BinaryHeap;

use jounce_ir::{
    Binary, Builder, DType, Dim, Graph, Node, Op, Origin, Type, Value, Values, simplify,
};
use rustc_hash::FxHashMap;

use super::host::{Action, HostStep, Split};

/// A stage that is not compiled yet.
pub struct Part {
    pub job: Job,
    pub operands: Vec<Value>,
    pub results: Vec<Value>,
}

/// The graphs are simplified.
pub enum Job {
    Fixed(Graph),
    Varying(Graph),
    Host(Action, Option<Origin>),
}

/// The place of a time within its round.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Fixed,
    Varying,
    Host,
}

const ROUND: usize = 3;

impl Kind {
    /// The first time of this kind from `time` on.
    fn from(self, time: usize) -> usize {
        time + (self as usize + ROUND - time % ROUND) % ROUND
    }

    /// The last time of this kind up to `time`. There is one.
    fn until(self, time: usize) -> usize {
        time - (time - self as usize) % ROUND
    }
}

enum Event<'a> {
    Node(&'a Node),
    Host(usize, &'a HostStep),
}

/// Returns the stages in the order in which they run.
pub fn partition(split: &Split) -> Vec<Part> {
    let Split { graph, steps } = split;
    let (mut events, mut done) = (Vec::new(), 0);
    for (index, step) in steps.iter().enumerate() {
        events.extend(graph.nodes()[done..step.position].iter().map(Event::Node));
        events.push(Event::Host(index, step));
        done = step.position;
    }
    events.extend(graph.nodes()[done..].iter().map(Event::Node));

    let mut timetable = Timetable::earliest(graph, &events);
    timetable.delay(&events);
    timetable.parts(&events)
}

fn floats(graph: &Graph, node: &Node) -> bool {
    use Op::{Broadcast, Const, Iota, Permute, Reshape, Size};
    // A stage that sees an index clamped need not check it.
    let clamps = matches!(node.op, Op::Binary(Binary::Min | Binary::Max))
        && *graph.ty(node.result()) == Type::scalar(DType::I64);
    clamps
        || matches!(
            node.op,
            Const(_) | Size(_) | Iota(_) | Broadcast { .. } | Reshape(_) | Permute(_)
        )
}

struct Timetable<'a> {
    graph: &'a Graph,
    /// When each value is made, or for a floating one, from when it can be.
    times: Vec<usize>,
    kinds: Vec<Kind>,
    /// The time of each host step.
    steps: Vec<usize>,
    /// A time of the host's that no other follows.
    end: usize,
}

impl<'a> Timetable<'a> {
    fn earliest(graph: &'a Graph, events: &[Event]) -> Self {
        let count = graph.value_count();
        let (times, kinds) = (vec![0; count], vec![Kind::Fixed; count]);
        let mut this = Self { graph, times, kinds, steps: Vec::new(), end: 0 };
        let mut defined = FxHashMap::<&str, usize>::default();
        let mut last_collective = 0;
        for event in events {
            let (results, time, kind) = match event {
                Event::Node(node) => {
                    let names = node.op.dims().iter().flat_map(Dim::names);
                    let named = names.filter_map(|name| defined.get(name).copied());
                    let operands = node.operands.iter().map(|x| this.times[x.index()]);
                    let (ready, kind) = (operands.chain(named).max().unwrap_or(0), this.kind(node));
                    (
                        node.results().collect(),
                        if floats(graph, node) { ready } else { kind.from(ready) },
                        kind,
                    )
                }
                Event::Host(_, step) => {
                    let ready = step.operands.iter().map(|&x| this.stored(x)).max();
                    let mut time = Kind::Host.from(ready.unwrap_or(0));
                    if step.action.communicates() {
                        time = time.max(last_collective);
                        last_collective = time;
                    }
                    let names = step.action.defines().into_iter().flat_map(Dim::names);
                    defined.extend(names.map(|name| (name, time)));
                    this.steps.push(time);
                    (step.results.clone(), time, Kind::Host)
                }
            };
            for result in results {
                (this.times[result.index()], this.kinds[result.index()]) = (time, kind);
            }
            this.end = this.end.max(Kind::Host.from(kind.from(time)));
        }
        this
    }

    fn kind(&self, node: &Node) -> Kind {
        let varies = |&x: &Value| {
            self.graph.ty(x).shape.has_names()
                || self.is_floating(x) && self.kinds[x.index()] == Kind::Varying
        };
        let has_name = node.op.has_names();
        if has_name || node.operands.iter().any(varies) { Kind::Varying } else { Kind::Fixed }
    }

    fn is_floating(&self, value: Value) -> bool {
        self.graph.producer(value).is_some_and(|node| floats(self.graph, node))
    }

    /// When a value reaches memory, if it has to.
    fn stored(&self, value: Value) -> usize {
        self.kinds[value.index()].from(self.times[value.index()])
    }

    /// Moves an elementwise op to its first reader if the two can fuse, and a patch to as late as
    /// it can be, so that the other readers of its table come first.
    fn delay(&mut self, events: &[Event]) {
        let mut deadlines = vec![self.end; self.times.len()];
        let need = |this: &Self, deadlines: &mut [usize], values: &[Value], time: usize| {
            for &x in values {
                let is_copied = this.is_floating(x) && Kind::Host.from(time) == time;
                let time = if is_copied { this.stored(x) } else { time };
                deadlines[x.index()] = deadlines[x.index()].min(time);
            }
        };
        need(self, &mut deadlines, self.graph.outputs(), self.end);
        for event in events.iter().rev() {
            match *event {
                Event::Node(node) => {
                    let result = node.result().index();
                    let deadline = deadlines[result];
                    if node.op.is_elementwise()
                        && !floats(self.graph, node)
                        && self.kinds[result].from(deadline) == deadline
                    {
                        self.times[result] = deadline;
                    }
                    let time = if floats(self.graph, node) { deadline } else { self.times[result] };
                    need(self, &mut deadlines, &node.operands, time);
                }
                Event::Host(index, step) => {
                    if let Action::Patch { .. } = step.action {
                        self.steps[index] = Kind::Host.until(deadlines[step.results[0].index()]);
                    }
                    need(self, &mut deadlines, &step.operands, self.steps[index]);
                }
            }
        }
    }

    /// Works backwards, so that each stage knows which of its values later ones want.
    fn parts(&self, events: &[Event]) -> Vec<Part> {
        let mut agenda: Vec<Vec<&Event>> = vec![Vec::new(); self.end + 1];
        for event in events {
            match *event {
                Event::Node(node) => agenda[self.stored(node.result())].push(event),
                Event::Host(index, _) => agenda[self.steps[index]].push(event),
            }
        }
        let (mut parts, mut wanted) = (Vec::new(), vec![false; self.times.len()]);
        self.graph.outputs().iter().for_each(|output| wanted[output.index()] = true);
        for (time, events) in agenda.iter().enumerate().rev() {
            let (first, mut results) = (parts.len(), Vec::new());
            for event in events.iter().rev() {
                match event {
                    Event::Node(node) => {
                        results.extend(node.results().filter(|x| wanted[x.index()]))
                    }
                    Event::Host(_, step) => parts.push(Part {
                        job: Job::Host(step.action.clone(), step.origin),
                        operands: step.operands.to_vec(),
                        results: step.results.to_vec(),
                    }),
                }
            }
            if !results.is_empty() {
                results.reverse();
                parts.push(self.device_part(time, results));
            }
            let operands = parts[first..].iter().flat_map(|part: &Part| &part.operands);
            operands.for_each(|operand| wanted[operand.index()] = true);
        }
        parts.reverse();
        parts
    }

    /// The stage that makes some values at their time.
    fn device_part(&self, time: usize, results: Vec<Value>) -> Part {
        let own_node = |x: Value| {
            self.graph
                .producer(x)
                .filter(|node| floats(self.graph, node) || self.times[x.index()] == time)
        };
        let (mut values, mut pending) = (Vec::new(), BinaryHeap::from(results.clone()));
        while let Some(value) = pending.pop() {
            if values.last() != Some(&value) {
                values.push(value);
                pending.extend(own_node(value).into_iter().flat_map(|node| &node.operands));
            }
        }
        let (mut b, mut map, mut operands) = (Builder::default(), FxHashMap::default(), Vec::new());
        for &value in values.iter().rev() {
            let copy = if let Some(node) = own_node(value) {
                b.origin = node.origin;
                b.apply(node.op.clone(), &node.operands.iter().map(|x| map[x]).collect::<Values>())
            } else {
                operands.push(value);
                b.input(self.graph.ty(value).clone())
            };
            map.insert(value, copy);
        }
        let graph = simplify(&b.finish(results.iter().map(|result| map[result])));
        let is_fixed = Kind::Fixed.from(time) == time;
        Part {
            job: if is_fixed { Job::Fixed(graph) } else { Job::Varying(graph) },
            operands,
            results,
        }
    }
}
