//! Tasks: the ops that do work, with every view folded into their operands.

use std::cmp::Reverse;
use std::sync::Arc;

use jounce_ir::{Axes, Control, DType, Graph, Node, Op, Origin, Reduction, Scalar, Unary, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::Accepts;
use super::clusters::sizes;
use super::group::MIN_ROW_WITH_EDGES;
use super::joins::{self, Join, Stretch, fixed_start};
use crate::layout::{Layout, Sizes};

/// A strided array that is read this many times over is worth packing first.
const PACK_AT_REPEATS: usize = 8;

/// The tasks of a graph. Each reads only earlier ones, copies made for recomputation aside.
pub struct Tasks {
    /// The graph's inputs come first.
    pub list: Vec<Task>,
    /// The task that is each output.
    pub outputs: Vec<usize>,
}

/// Something that has `len` elements in row-major order, whether or not they reach memory.
#[derive(Clone)]
pub struct Task {
    pub work: Work,
    pub dtype: DType,
    pub len: usize,
    pub operands: SmallVec<[View; 2]>,
    pub origin: Option<Origin>,
}

#[derive(Clone)]
pub enum Work {
    Input,
    /// An elementwise op.
    Map(Op),
    /// The operand, in row-major order.
    Copy,
    /// The operand, written to its place in the task `whole`.
    Part {
        whole: usize,
        place: Layout,
    },
    /// An array that its operands, which are parts or an op with regions, fill.
    Whole,
    /// A reduction of the operand.
    Reduce(Reduction, Along),
    /// An op with precompiled code.
    Routine(Op),
    /// An op that owns regions. So many tasks after it are its results.
    Control(Arc<Control>, usize),
}

/// What a reduction combines, when its operand is cut into rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Along {
    /// The elements of each row, which has this length.
    Rows(usize),
    /// The rows, which have this length.
    Columns(usize),
    /// Everything.
    All,
}

/// An array whose elements are found in a source.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct View {
    pub source: Source,
    pub layout: Layout,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    /// The same value everywhere.
    Const(Scalar),
    /// Each element is its own position.
    Positions(DType),
    Task(usize),
    /// The memory of a complex task, as twice as many real numbers.
    Parts(usize),
}

impl View {
    pub fn task(&self) -> Option<usize> {
        match self.source {
            Source::Task(task) | Source::Parts(task) => Some(task),
            Source::Const(_) | Source::Positions(_) => None,
        }
    }

    fn constant(value: Scalar, sizes: &[usize]) -> Self {
        let layout = Layout::default().broadcast(sizes, Axes::all(sizes.len()));
        Self { source: Source::Const(value), layout }
    }

    /// The real (0) or imaginary (1) parts of a complex array.
    fn part(&self, part: usize) -> Self {
        let source = match self.source {
            Source::Const(value) => Source::Const(value.parts()[part]),
            Source::Task(task) => Source::Parts(task),
            Source::Positions(_) | Source::Parts(_) => unreachable!("the array is complex"),
        };
        Self { source, layout: self.layout.part(part) }
    }

    fn with(&self, layout: Layout) -> Self {
        Self { source: self.source, layout }
    }
}

impl Task {
    /// Whether it runs in a kernel.
    pub fn is_fusable(&self) -> bool {
        !matches!(self.work, Work::Input | Work::Whole | Work::Routine(..) | Work::Control(..))
    }

    /// The number of elements that its loop visits.
    pub fn extent(&self) -> usize {
        self.operands[0].layout.elements()
    }
}

impl Tasks {
    /// `n`, if the view is the whole of a task in order, with each element `n` times in a row.
    pub fn repeats(&self, view: &View) -> Option<usize> {
        let Source::Task(task) = view.source else { return None };
        let (len, repeats) = (self.list[task].len, view.layout.repeats()?);
        (len.checked_mul(repeats) == Some(view.layout.elements())).then_some(repeats)
    }

    pub fn dtype(&self, view: &View) -> DType {
        match view.source {
            Source::Const(value) => value.dtype(),
            Source::Positions(dtype) => dtype,
            Source::Task(task) => self.list[task].dtype,
            Source::Parts(task) => self.list[task].dtype.real(),
        }
    }
}

pub fn lower(graph: &Graph, accepts: Accepts) -> Tasks {
    let tasks = Tasks { list: Vec::new(), outputs: Vec::new() };
    let mut lowering = Lowering { tasks, accepts, copies: FxHashMap::default(), origin: None };
    let mut views = vec![View::constant(false.into(), &[]); graph.value_count()];
    for &input in graph.inputs() {
        let ty = graph.ty(input);
        views[input.index()] =
            lowering.push(Work::Input, ty.dtype, &sizes(graph, input), smallvec![]);
    }
    let nodes = graph.live_nodes();
    let nested = joins::nested(graph, &nodes);
    for node in nodes {
        if let Op::Concat(_) | Op::Pad { .. } | Op::Reshape(_) = node.op {
            let result = node.result();
            if nested[result.index()] {
                continue;
            }
            if let Some(parts) = parts(graph, result, &nested, &views) {
                views[result.index()] =
                    lowering.join(parts, graph.ty(result).dtype, &sizes(graph, result));
                continue;
            }
        }
        lowering.origin = node.origin;
        let operands = node.operands.iter().map(|operand| views[operand.index()].clone()).collect();
        if let Op::Control(op) = &node.op {
            let control = lowering.control(op, &operands, node.results().len());
            for (result, ty) in node.results().map(|result| (result, graph.ty(result))) {
                views[result.index()] = lowering.push(
                    Work::Whole,
                    ty.dtype,
                    &sizes(graph, result),
                    smallvec![control.clone()],
                );
            }
            continue;
        }
        views[node.result().index()] = lowering.node(graph, node, operands);
    }
    for output in graph.outputs() {
        lowering.origin = graph.producer(*output).and_then(|node| node.origin);
        let whole = lowering.materialise(&views[output.index()]);
        lowering.tasks.outputs.extend(whole.task());
    }
    lowering.tasks
}

/// What fills a join, and the joins `nested` in it, each with its place in the whole.
fn parts(
    graph: &Graph,
    whole: Value,
    nested: &[bool],
    views: &[View],
) -> Option<Vec<(View, Layout)>> {
    Join::of(graph, graph.producer(whole)?)?;
    let zero = Scalar::of(graph.ty(whole).dtype, 0.0);
    let mut pending = vec![(Some(whole), Layout::contiguous(&sizes(graph, whole)))];
    let mut parts = Vec::new();
    while let Some((value, place)) = pending.pop() {
        match value {
            _ if place.elements() == 0 => {}
            None => parts.push((View::constant(zero, &place.sizes), place)),
            Some(x) if x != whole && !nested[x.index()] => {
                parts.push((views[x.index()].clone(), place))
            }
            Some(x) => {
                let node = graph.producer(x).expect("it is a join or a reshape");
                let Some(Join { axis, stretches, reversed }) = Join::of(graph, node) else {
                    let place = place.reshape(&sizes(graph, node.operands[0]));
                    pending.push((Some(node.operands[0]), place.expect("only axes of 1 change")));
                    continue;
                };
                for &Stretch { start, len, source } in stretches.iter().rev() {
                    let place = place.slice(axis, start, len, 1);
                    match source.map(|source| &views[source.index()]) {
                        Some(view) if reversed => {
                            parts.push((
                                view.with(view.layout.slice(axis, len - 1, len, -1)),
                                place,
                            ));
                        }
                        _ => pending.push((source, place)),
                    }
                }
            }
        }
    }
    Some(parts)
}

type Views = SmallVec<[View; 2]>;

struct Lowering {
    tasks: Tasks,
    accepts: Accepts,
    copies: FxHashMap<View, View>,
    /// That of the node at hand.
    origin: Option<Origin>,
}

impl Lowering {
    fn node(&mut self, graph: &Graph, node: &Node, mut x: Views) -> View {
        let (dtype, sizes) = (graph.ty(node.result()).dtype, sizes(graph, node.result()));
        let zero = Scalar::of(dtype, 0.0);
        if sizes.contains(&0) && !node.op.can_fault() {
            return View::constant(zero, &sizes);
        }
        match node.op {
            Op::Const(value) => View::constant(value, &sizes),
            Op::Iota(_) => {
                View { source: Source::Positions(dtype), layout: Layout::contiguous(&sizes) }
            }
            // Counting in 32 bits from the start lets a kernel keep its full width.
            Op::Cast(DType::I32 | DType::U32) if matches!(x[0].source, Source::Positions(_)) => {
                View { source: Source::Positions(dtype), layout: x[0].layout.clone() }
            }
            Op::Broadcast { axes, .. } => x[0].with(x[0].layout.broadcast(&sizes, axes)),
            Op::Permute(ref order) => x[0].with(x[0].layout.permute(order)),
            Op::Reshape(_) => match x[0].layout.reshape(&sizes) {
                Some(layout) => x[0].with(layout),
                None => self.materialise(&x[0]).with(Layout::contiguous(&sizes)),
            },
            Op::Slice { axis, step, .. }
                if let Source::Const(start) = x[1].source
                    && let Some(start) =
                        fixed_start(start, sizes[axis], step, x[0].layout.sizes[axis]) =>
            {
                x[0].with(x[0].layout.slice(axis, start, sizes[axis], step as isize))
            }
            Op::Reduce(op, axes) => self.reduce(op, axes, &x[0], &sizes),
            Op::Unary(Unary::Real) => x[0].part(0),
            Op::Unary(Unary::Imag) => x[0].part(1),
            Op::Complex => self.interleave(x, dtype, &sizes),
            ref op if op.is_elementwise() => {
                x.iter_mut().for_each(|operand| self.pack(operand));
                self.push(Work::Map(op.clone()), dtype, &sizes, x)
            }
            ref op => {
                for (i, operand) in x.iter_mut().enumerate() {
                    self.put_in_memory(operand);
                    if !(self.accepts)(op, i, &operand.layout) {
                        *operand = self.materialise(operand);
                    }
                }
                self.push(Work::Routine(op.clone()), dtype, &sizes, x)
            }
        }
    }

    fn control(&mut self, op: &Arc<Control>, x: &Views, results: usize) -> View {
        let wholes = x.iter().map(|operand| self.materialise(operand)).collect();
        self.push(Work::Control(op.clone(), results), DType::Bool, &[], wholes)
    }

    /// An array that these parts fill, each at its place.
    fn join(&mut self, mut parts: Vec<(View, Layout)>, dtype: DType, sizes: &[usize]) -> View {
        // Long rows come first, so that their kernel is there for the edges to join.
        let is_long = |(size, stride)| size >= MIN_ROW_WITH_EDGES && stride == 1;
        parts.sort_by_cached_key(|(_, place)| {
            !place.merged().axes().next_back().is_some_and(is_long)
        });
        let whole = self.tasks.list.len() + parts.len();
        let place = |(part, place): (View, Layout)| {
            let sizes = place.sizes.clone();
            self.push(Work::Part { whole, place }, self.tasks.dtype(&part), &sizes, smallvec![part])
        };
        let placed = parts.into_iter().map(place).collect();
        self.push(Work::Whole, dtype, sizes, placed)
    }

    /// A complex array with these real and imaginary parts.
    fn interleave(&mut self, parts: Views, dtype: DType, sizes: &[usize]) -> View {
        let layout = Layout::contiguous(sizes);
        self.join(parts.into_iter().zip([0, 1].map(|i| layout.part(i))).collect(), dtype, sizes)
    }

    /// Moves the reduced axes to whichever end lets the loop follow the operand through memory.
    fn reduce(&mut self, op: Reduction, axes: Axes, x: &View, sizes: &[usize]) -> View {
        let (dtype, layout) = (self.tasks.dtype(x), &x.layout);
        let (len, extent) = (sizes.iter().product(), layout.elements());
        if extent == 0 {
            return View::constant(op.identity(dtype), sizes);
        }
        if extent == len {
            return x.with(layout.reshape(sizes).expect("only axes of length 1 go"));
        }
        let distance = |&axis: &usize| match layout.axes().nth(axis) {
            Some((2.., stride)) if stride != 0 => stride.unsigned_abs(),
            _ => usize::MAX,
        };
        let mut reduced: Sizes = axes.iter().collect();
        reduced.sort_by_key(|axis| Reverse(distance(axis)));
        let kept: Sizes = (!axes).below(layout.sizes.len()).iter().collect();
        let nearest = |axes: &Sizes| axes.iter().map(distance).min();
        // Where the reduced axes only repeat, memory has no say, and the first axis stays outermost.
        let along_rows = match nearest(&reduced) {
            Some(usize::MAX) => !axes.contains(0),
            distance => distance <= nearest(&kept),
        };
        let (along, order) = match len {
            1 => (Along::All, [kept, reduced]),
            _ if along_rows => (Along::Rows(extent / len), [kept, reduced]),
            _ => (Along::Columns(len), [reduced, kept]),
        };
        let operand = x.with(layout.permute(&order.concat()));
        self.push(Work::Reduce(op, along), dtype, sizes, smallvec![operand])
    }

    /// Packs an operand that would be gathered element by element many times over.
    fn pack(&mut self, view: &mut View) {
        let last = view.layout.axes().rfind(|&(size, _)| size > 1);
        if view.task().is_some() && last.is_some_and(|(_, stride)| stride.abs() > 1) {
            let repeats: usize = view.layout.axes().filter(|a| a.1 == 0).map(|a| a.0).product();
            if repeats >= PACK_AT_REPEATS {
                self.materialise_distinct(view);
            }
        }
    }

    /// Gives the elements of a constant or of positions an address.
    fn put_in_memory(&mut self, view: &mut View) {
        if view.layout.elements() == 0 {
            *view = self.materialise(view);
        } else if view.task().is_none() {
            self.materialise_distinct(view);
        }
    }

    /// Copies a view's distinct elements, and leaves it broadcasting those.
    fn materialise_distinct(&mut self, view: &mut View) {
        let layout = &view.layout;
        let repeated = (0..layout.sizes.len()).filter(|&axis| layout.strides[axis] == 0).collect();
        let distinct = Layout::from_axes(layout.axes().filter(|axis| axis.1 != 0), layout.offset);
        let packed = self.materialise(&view.with(distinct));
        *view = packed.with(packed.layout.broadcast(&layout.sizes, repeated));
    }

    /// The same elements as the whole of a task.
    fn materialise(&mut self, view: &View) -> View {
        let (dtype, sizes) = (self.tasks.dtype(view), &view.layout.sizes);
        if sizes.contains(&0) {
            return self.push(Work::Whole, dtype, sizes, smallvec![]);
        }
        if self.tasks.repeats(view) == Some(1) {
            return view.with(Layout::contiguous(sizes));
        }
        if let Some(copy) = self.copies.get(view) {
            return copy.clone();
        }
        let copy = if dtype.is_complex() {
            self.interleave(smallvec![view.part(0), view.part(1)], dtype, sizes)
        } else {
            self.push(Work::Copy, dtype, sizes, smallvec![view.clone()])
        };
        self.copies.insert(view.clone(), copy.clone());
        copy
    }

    fn push(&mut self, work: Work, dtype: DType, sizes: &[usize], operands: Views) -> View {
        let layout = Layout::contiguous(sizes);
        self.tasks.list.push(Task {
            work,
            dtype,
            len: layout.elements(),
            operands,
            origin: self.origin,
        });
        View { source: Source::Task(self.tasks.list.len() - 1), layout }
    }
}
