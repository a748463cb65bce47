//! A flat copy of the nodes behind some arrays, which is both a cache key and, on a miss, the
//! source of an IR graph.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jounce_ir::{Axes, Builder, Error, Graph, Op, Origin, Result, Type, Value, Values};
use jounce_kernels::{Device, profile};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::array::{Array, Node, Source, site};
use crate::cache::{Key, lock};
use crate::nans::debugs_nans;
use crate::placement::Placement;
use crate::sparse::forbids_fallbacks;

/// The longest tape whose memory is kept for the next walk.
const MAX_SPARE_STEPS: usize = 4096;

thread_local! {
    static SPARE: Cell<Option<Box<Tape>>> = const { Cell::new(None) };
}

/// Nodes in the order in which a breadth-first walk meets them. That order depends only on the
/// structure, and takes one visit per node; a topological one is worked out only when needed.
#[derive(Default)]
pub(crate) struct Tape {
    pub(crate) steps: Vec<Step>,
    /// All that the code of the steps depends on, apart from the device and the values of
    /// constants.
    pub(crate) key: Key,
    /// The positions of the results.
    pub(crate) outputs: Vec<u32>,
    /// The positions of the steps that communicate, in the order in which they were built.
    pub(crate) effects: Vec<u32>,
    /// Where the steps run; see [`Placement::device`].
    pub(crate) device: Option<Device>,
    /// Nodes that have a position but no step yet.
    queue: VecDeque<Array>,
    /// For each position, how many operands of steps refer to it.
    uses: Vec<u32>,
    edges: Vec<u32>,
    positions: FxHashMap<usize, u32>,
}

pub(crate) struct Step {
    pub(crate) array: Array,
    /// Whether the walk stopped here.
    pub(crate) is_input: bool,
    edges: Range<u32>,
}

impl Tape {
    /// Lends out an empty tape, whose memory is reused so that a cache hit allocates nothing.
    #[inline]
    pub(crate) fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let mut tape = SPARE.take().unwrap_or_default();
        let result = work(&mut tape);
        if tape.uses.len() <= MAX_SPARE_STEPS {
            tape.clear();
            SPARE.set(Some(tape));
        }
        result
    }

    pub(crate) fn clear(&mut self) {
        self.steps.clear();
        self.key.clear();
        self.outputs.clear();
        self.effects.clear();
        self.device = None;
        self.queue.clear();
        self.uses.clear();
        self.edges.clear();
        self.positions.clear();
    }

    /// The number of nodes that have a position.
    pub(crate) fn len(&self) -> usize {
        self.uses.len()
    }

    /// Gives an array a position, unless it has one, and returns it.
    #[inline]
    pub(crate) fn add(&mut self, array: &Array) -> u32 {
        let next = self.uses.len() as u32;
        match self.positions.entry(Arc::as_ptr(&array.0).addr()) {
            Entry::Occupied(known) => return *known.get(),
            Entry::Vacant(free) => free.insert(next),
        };
        self.enqueue(array)
    }

    /// Adds a result.
    pub(crate) fn add_output(&mut self, array: &Array) -> Result<()> {
        array.check()?;
        let position = self.add(array);
        self.outputs.push(position);
        Ok(())
    }

    #[inline]
    fn enqueue(&mut self, array: &Array) -> u32 {
        self.queue.push_back(array.clone());
        self.uses.push(0);
        self.uses.len() as u32 - 1
    }

    /// Adds all that the arrays added so far depend on, stopping where `is_input` says.
    ///
    /// `is_input` must hold for every computed node that is not tracked.
    #[inline]
    pub(crate) fn walk(&mut self, is_input: impl Fn(&Node) -> bool) -> Result<()> {
        let names_lines = forbids_fallbacks() || debugs_nans() || profile::is_on();
        while let Some(array) = self.queue.pop_front() {
            let start = self.edges.len() as u32;
            let is_input = is_input(&array.0) || !self.follow(&array.0, &is_input)?;
            if !is_input {
                self.device = self.device.max(array.placement());
                if array.0.communicates() {
                    self.effects.push(self.steps.len() as u32);
                }
            }
            let step = Step { array, is_input, edges: start..self.edges.len() as u32 };
            describe(&step, &self.edges[start as usize..], names_lines, &mut self.key);
            self.steps.push(step);
        }
        if !self.effects.is_empty() {
            self.order_effects();
        }
        Ok(())
    }

    #[cold]
    fn order_effects(&mut self) {
        self.effects.sort_by_key(|&position| self.steps[position as usize].array.0.place);
        self.key.add(&7u8);
        self.key.add(&self.effects);
    }

    /// Adds the operands of a node. Returns false if another thread has just computed it, and so
    /// made it an input.
    #[inline]
    fn follow(&mut self, node: &Node, is_input: impl Fn(&Node) -> bool) -> Result<bool> {
        if let Source::Constant(_) = node.source {
            return Ok(true);
        }
        let operands = lock(&node.operands);
        if operands.is_empty() {
            return if is_input(node) { Ok(false) } else { has_value(node).map(|()| true) };
        }
        for operand in operands.iter() {
            // A node with one owner cannot be met again, unless through its call.
            let is_private = Arc::strong_count(&operand.0) == 1
                && !matches!(operand.0.source, Source::Result(_));
            let position = if is_private { self.enqueue(operand) } else { self.add(operand) };
            self.uses[position as usize] += 1;
            self.edges.push(position);
        }
        Ok(true)
    }

    /// Whether anything besides this tape and its nodes holds the node at a position.
    #[inline]
    pub(crate) fn is_live(&self, position: usize) -> bool {
        Arc::strong_count(&self.steps[position].array.0) > self.uses[position] as usize + 1
    }

    /// The arrays at which the walk stopped, in the order of the graph's inputs.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Array> {
        self.steps.iter().filter(|step| step.is_input).map(|step| &step.array)
    }

    /// Where the steps run, and where the outputs belong.
    pub(crate) fn placement(&self) -> Placement {
        let device = |&position: &u32| self.steps[position as usize].array.placement();
        Placement::new(self.device, self.outputs.iter().map(device))
    }

    /// The positions of the operands of a step.
    pub(crate) fn operands(&self, position: usize) -> impl DoubleEndedIterator<Item = usize> {
        let Range { start, end } = self.steps[position].edges;
        self.edges[start as usize..end as usize].iter().map(|&operand| operand as usize)
    }

    /// The regions that the key names by address. A cache entry must keep them alive, or another
    /// region could come to have the same address.
    pub(crate) fn regions(&self) -> Vec<Arc<Graph>> {
        let region = |step: &Step| match &step.array.0.source {
            Source::Call { region, .. } => Some(region.clone()),
            _ => None,
        };
        self.steps.iter().filter_map(region).collect()
    }

    /// Every position, each after those of its operands. The steps that communicate are in the order
    /// in which they were built, and while NaNs are debugged so are the others.
    pub(crate) fn topological_order(&self) -> Vec<usize> {
        let mut order = Vec::with_capacity(self.len());
        let mut entered = vec![false; self.len()];
        let mut stack: Vec<_> = (0..self.len()).rev().map(|position| (position, false)).collect();
        if debugs_nans() {
            stack.sort_by_key(|&(position, _)| Reverse(self.steps[position].array.0.place));
        }
        stack.extend(self.effects.iter().rev().map(|&position| (position as usize, false)));
        while let Some((position, is_ready)) = stack.pop() {
            if is_ready {
                order.push(position);
            } else if !std::mem::replace(&mut entered[position], true) {
                stack.push((position, true));
                stack.extend(self.operands(position).rev().map(|operand| (operand, false)));
            }
        }
        order
    }

    /// The graph of the tape. Its inputs are [`Self::inputs`], and then a scalar for each of the
    /// constants at the positions `promoted`.
    pub(crate) fn graph(&self, promoted: &[usize]) -> Result<Graph> {
        let mut builder = Builder::default();
        let mut values = vec![Values::new(); self.len()];
        for (position, step) in self.steps.iter().enumerate().filter(|(_, step)| step.is_input) {
            values[position].push(builder.input(step.array.0.ty.clone()));
        }
        for &position in promoted {
            let Type { dtype, shape, .. } = &self.steps[position].array.0.ty;
            let mut value = builder.input(Type::scalar(*dtype));
            if !shape.is_empty() {
                let spread = Op::Broadcast { shape: shape.clone(), axes: Axes::all(shape.rank()) };
                value = builder.apply(spread, &[value]);
            }
            values[position].push(value);
        }
        for position in self.topological_order() {
            if values[position].is_empty() {
                let node = &self.steps[position].array.0;
                let index = if let Source::Result(index) = node.source { index } else { 0 };
                let operands: Values = self.operands(position).map(|p| values[p][index]).collect();
                values[position] = emit(&mut builder, node, &operands)?;
            }
        }
        Ok(builder.finish(self.outputs.iter().map(|&position| values[position as usize][0])))
    }
}

/// Writes one step to a key.
#[inline]
fn describe(step: &Step, operands: &[u32], names_lines: bool, key: &mut Key) {
    let node = &*step.array.0;
    match &node.source {
        _ if step.is_input => key.add(&(0u8, &node.ty)),
        Source::Constant(_) => key.add(&(1u8, &node.ty)),
        // A program names the line of a fault, a NaN, a forbidden fallback or a row of a profile, so
        // each line needs its own.
        Source::Op(op) if op.can_fault() || names_lines => key.add(&(6u8, op, site(node.origin))),
        Source::Op(op) => key.add(&(2u8, op)),
        Source::Call { region, .. } => key.add(&(3u8, Arc::as_ptr(region))),
        Source::Result(index) => key.add(&(4u8, index)),
        _ => key.add(&5u8),
    }
    key.add(&operands.len());
    operands.iter().for_each(|operand| key.add(operand));
}

/// Adds a node to a graph. The operand of a call's result is that result itself.
fn emit(builder: &mut Builder, node: &Node, operands: &[Value]) -> Result<Values> {
    builder.origin = node.origin;
    match &node.source {
        Source::Constant(value) => Ok(smallvec![builder.full(*value, &node.ty.shape)]),
        Source::Op(op) => builder.try_apply(op.clone(), operands),
        Source::Call { region, .. } => builder.try_apply(Op::Call(region.clone()), operands),
        Source::Result(_) | Source::Placed | Source::Leaf(..) | Source::Parameter { .. } => {
            Ok(operands.into())
        }
        Source::Data | Source::Counter { .. } | Source::Variable { .. } | Source::Failed(_) => {
            unreachable!("a walk ends or fails at a node that nothing computes")
        }
    }
}

/// Says why a node without operands stands for no value, if it does not.
fn has_value(node: &Node) -> Result<()> {
    let of = |owner: &Option<Origin>| {
        owner.map_or(String::new(), |o| format!(" of {} (at {})", o.op, o.at))
    };
    let cause = match &node.source {
        Source::Parameter { owner, escaped } if escaped.load(Relaxed) => format!(
            "an array escaped from the function{} and has no value outside it; return it instead",
            of(owner)
        ),
        Source::Parameter { owner, .. } => format!(
            "the arguments{} have no values while its function is traced; return the array and \
             read it outside, or branch with cond or select",
            of(owner)
        ),
        Source::Variable { name, .. } => format!(
            "the array depends on the variable {name:?}, which has no value; build a Graph and \
             run it"
        ),
        _ => return Ok(()),
    };
    Err(Error::new("read", cause))
}
