//! What a step is, and how much it does.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jounce_ir::{
    Control, DType, Entries, Fourier, Graph, Node, Op, Origin, ScatterMode, Shape, Value,
};

use super::{Call, ProfileRow};
use crate::cpu::routines::Factoring;
use crate::fusion::{Launch, Plan, Step};
use crate::kernel::Inst;
use crate::layout::Layout;

/// A step of a plan, which is described when a profile first meets it.
pub struct Label {
    step: Step,
    /// The bytes in the arrays that it takes whole.
    whole: usize,
    call: OnceLock<Call>,
}

impl Label {
    /// `arrays` are those of the step's plan.
    pub fn new(step: &Step, arrays: &[usize]) -> Self {
        Self { step: step.clone(), whole: whole_bytes(step, arrays), call: OnceLock::new() }
    }

    /// Adds one call of the whole step to this thread's profile.
    pub fn record(&self, time: Duration) {
        self.call.get_or_init(|| Call::new(describe(&self.step, self.whole))).record(time);
    }
}

/// All the steps of a plan as one, for a device that runs them together.
pub fn whole_plan(plan: &Plan, device: &str) -> Call {
    let mut all = ProfileRow::default();
    let mut names = Vec::new();
    for step in &plan.steps {
        let row = describe(step, whole_bytes(step, &plan.arrays));
        all.origins.extend(row.origins);
        all.bytes = all.bytes.saturating_add(row.bytes);
        all.operations = all.operations.saturating_add(row.operations);
        names.push(if let Step::Routine { op, .. } = step { op.name() } else { "kernel" });
    }
    Call::new(ProfileRow { ops: tally(names), sizes: format!("on {device}"), ..all })
}

fn whole_bytes(step: &Step, arrays: &[usize]) -> usize {
    match step {
        Step::Kernel(_) => 0,
        Step::Routine { result, .. } => arrays[*result],
        Step::Control { .. } => step.arrays().iter().map(|&array| arrays[array]).sum(),
    }
}

/// `whole` is the bytes in the arrays that it takes whole.
pub fn describe(step: &Step, whole: usize) -> ProfileRow {
    match step {
        Step::Kernel(launch) => kernel(launch),
        Step::Routine { op, operands, result, origin } => {
            let shapes: Vec<_> = operands.iter().map(|x| format!("{:?}", x.2.sizes)).collect();
            ProfileRow {
                ops: op.name().into(),
                sizes: format!("{}{}", operands[0].1, shapes.join(" ")),
                origins: origin.iter().copied().collect(),
                bytes: routine_bytes(op, operands, operands[0].0 == *result, whole) as u64,
                operations: routine_operations(op, operands) as u64,
                ..ProfileRow::default()
            }
        }
        Step::Control { op, .. } => ProfileRow { bytes: whole as u64, ..control(op) },
    }
}

fn kernel(Launch { kernel, outer, bindings, origins }: &Launch) -> ProfileRow {
    let (rows, timing) = (outer.iter().product::<usize>(), kernel.timing());
    let reduces = |inst: usize, op| matches!(kernel.body[inst], Inst::Reduce(own, _) if own == op);
    let (mut names, mut operations) = (Vec::new(), 0);
    for (inst, timing) in kernel.body.iter().zip(timing) {
        let (name, each, varies) = match *inst {
            Inst::Map(ref op, ..) => (op.name(), per_element(op), timing.varies),
            Inst::Reduce(op, _) => (op.name(), 1, true),
            // This only joins the rows of a reduction that has been counted.
            Inst::Accumulate { op, value, .. } if reduces(value, op) => continue,
            Inst::Accumulate { op, .. } => (op.name(), 1, timing.varies),
            _ => continue,
        };
        names.push(name);
        let own = product([each, rows, if varies { kernel.row_len() } else { 1 }]);
        operations = own.saturating_add(operations);
    }

    let sizes = [&outer[..], &kernel.inner].concat();
    let in_memory = || kernel.ports.iter().zip(bindings).filter(|(_, b)| b.array.is_some());
    let bytes = in_memory().map(|(port, binding)| {
        let strides = binding.strides.iter().chain(&port.strides[1..]).copied();
        distinct(sizes.iter().copied().zip(strides)) * port.dtype.size()
    });
    let dtype = in_memory().next_back().map(|(port, _)| port.dtype.to_string());
    ProfileRow {
        ops: if names.is_empty() { "copy".into() } else { tally(names) },
        sizes: format!("{}{sizes:?}", dtype.unwrap_or_default()),
        origins: origins.clone(),
        bytes: bytes.sum::<usize>() as u64,
        operations: operations as u64,
        ..ProfileRow::default()
    }
}

type Operands = [(usize, DType, Layout)];

/// `result` is in bytes.
fn routine_bytes(op: &Op, operands: &Operands, in_place: bool, result: usize) -> usize {
    let bytes = |i: usize| distinct(operands[i].2.axes()) * operands[i].1.size();
    let from = |first: usize| (first..operands.len()).map(bytes).sum::<usize>();
    // Of a table, only the chosen rows are touched.
    match op {
        Op::Gather { .. } | Op::Slice { .. } => from(1) + 2 * result,
        Op::Scatter { mode, .. } if in_place => {
            let rows = operands[2].2.elements() * operands[2].1.size();
            from(1) + rows * if *mode == ScatterMode::Add { 2 } else { 1 }
        }
        _ => from(0) + result,
    }
}

fn routine_operations(op: &Op, operands: &Operands) -> usize {
    let elements = |i: usize| operands[i].2.elements();
    let columns = |i: usize| operands[i].2.sizes.last().copied().unwrap_or(1);
    let multiply_add = if operands[0].1.is_complex() { 8 } else { 2 };
    match op {
        Op::Matmul => product([multiply_add, elements(0), columns(1)]),
        Op::Conv(op) => {
            let [a, b] = [0, 1].map(|i| Shape::of(&operands[i].2.sizes));
            let result = op.result_shape(&a, &b);
            let [_, w, y] = op.by_role([a, b], result).map(|x| x.fixed().unwrap_or_default());
            product(y.iter().chain(&w[..w.len() - 2]).copied().chain([multiply_add]))
        }
        Op::Recurrence { .. } => multiply_add * elements(0),
        // By convention 5 N log₂ N, and half of that on real points.
        Op::Fourier(op, axis) => {
            let points = operands[0].2.sizes[*axis] as f64;
            let (points, each) = match op {
                Fourier::Forward | Fourier::Backward => (points, 5.0),
                Fourier::FromReal => (points, 2.5),
                Fourier::ToReal(_) => (2.0 * points, 5.0),
            };
            (each * points.log2()) as usize * elements(0)
        }
        Op::Scatter { mode: ScatterMode::Add, .. } => elements(2),
        Op::Entries(Entries::Product | Entries::TransposedProduct(_)) => {
            product([multiply_add, elements(0), columns(3)])
        }
        Op::Entries(Entries::SampledProduct) => product([multiply_add, elements(2), columns(0)]),
        Op::Linalg(op) => {
            let count: usize = operands[0].2.sizes.iter().rev().skip(2).product();
            let each = Factoring::problem(*op, |i| &operands[i].2).operations();
            product([multiply_add / 2, count, each])
        }
        _ => 0,
    }
}

/// A loop that runs as one function.
fn control(control: &Arc<Control>) -> ProfileRow {
    let (op, mut origins) = (Op::Control(control.clone()), Vec::new());
    let operations = of_regions(&op, &mut origins) as u64;
    let sizes = match &**control {
        Control::Scan { len, .. } => format!("{len} steps"),
        _ => String::new(),
    };
    ProfileRow { ops: op.name().into(), sizes, origins, operations, ..ProfileRow::default() }
}

/// Collects the origins in an op's regions, and returns their operations. The data decides how
/// much a while loop or a branch does, so those count none.
fn of_regions(op: &Op, origins: &mut Vec<Origin>) -> usize {
    let mut once = 0;
    for region in op.regions() {
        for node in region.nodes() {
            let own = node_operations(region, node);
            origins.extend(node.origin.filter(|_| own > 0));
            once = own.saturating_add(of_regions(&node.op, origins)).saturating_add(once);
        }
    }
    match op {
        Op::Control(control) => match &**control {
            Control::Scan { len, .. } => product([once, len.fixed().unwrap_or(0)]),
            Control::While { .. } | Control::Cond(_) => 0,
            Control::Checkpoint(_) | Control::Custom { .. } => once,
        },
        _ => once,
    }
}

fn node_operations(graph: &Graph, node: &Node) -> usize {
    let elements = |value: Value| graph.ty(value).shape.elements().fixed().unwrap_or(0);
    match &node.op {
        Op::Reduce(..) => elements(node.operands[0]),
        Op::Matmul => {
            let depth = graph.ty(node.operands[0]).shape.last().and_then(|dim| dim.fixed());
            product([2, elements(node.result()), depth.unwrap_or(0)])
        }
        op if op.is_elementwise() => per_element(op) * elements(node.result()),
        _ => 0,
    }
}

/// An outline counts the work of graphs that are far too large to run.
fn product(factors: impl IntoIterator<Item = usize>) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}

fn per_element(op: &Op) -> usize {
    if matches!(op, Op::Fma) { 2 } else { 1 }
}

/// The elements on some axes, given as sizes and strides, without those that only repeat.
fn distinct(axes: impl Iterator<Item = (usize, isize)>) -> usize {
    axes.map(|(size, stride)| if stride == 0 { size.min(1) } else { size }).product()
}

/// Each name once, in order, after its count if it is repeated.
fn tally(names: Vec<&str>) -> String {
    let mut counts: Vec<(&str, usize)> = Vec::new();
    for name in names {
        match counts.iter_mut().find(|entry| entry.0 == name) {
            Some(entry) => entry.1 += 1,
            None => counts.push((name, 1)),
        }
    }
    let text = |(name, count): (&str, usize)| match count {
        1 => name.to_string(),
        _ => format!("{count} {name}"),
    };
    counts.into_iter().map(text).collect::<Vec<_>>().join(", ")
}
