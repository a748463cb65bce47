//! Writes each group of tasks as a step.

use jounce_ir::{Axes, DType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::group::Group;
use super::space::Space;
use super::tasks::{Along, Source, Tasks, View, Work};
use super::{Binding, Launch, Plan, Step};
use crate::kernel::{Inst, Kernel, Port};
use crate::layout::{Layout, Sizes};

/// From this length on, one call of a kernel per run of the last axis costs next to nothing.
const LONG_AXIS: usize = 4096;
/// Fewer rows than this do not divide evenly among threads, so long ones are split as well.
const FEW_ROWS: usize = 16;

pub fn extract(tasks: &Tasks, groups: &[Group]) -> Plan {
    let stored = stored(tasks, groups);
    let step = |group: &Group| {
        if let Some(space) = &group.space {
            let launch = Writer::new(tasks, &stored, space).write(&group.tasks);
            return (!launch.kernel.body.is_empty()).then_some(Step::Kernel(launch));
        }
        let result = group.tasks[0];
        let task = &tasks.list[result];
        if let Work::Control(op, results) = &task.work {
            let operands = task.operands.iter().filter_map(View::task).collect();
            let results = (result + 1..).take(*results).collect();
            return Some(Step::Control { op: op.clone(), operands, results });
        }
        let Work::Routine(op) = task.work.clone() else { return None };
        let operand = |view: &View| {
            (view.task().expect("routines read memory"), tasks.dtype(view), view.layout.clone())
        };
        Some(Step::Routine {
            op,
            operands: task.operands.iter().map(operand).collect(),
            result,
            origin: task.origin,
        })
    };
    Plan {
        arrays: tasks.list.iter().map(|task| task.len * task.dtype.size()).collect(),
        inputs: tasks.list.iter().take_while(|task| matches!(task.work, Work::Input)).count(),
        steps: groups.iter().filter_map(step).collect(),
        outputs: tasks.outputs.clone(),
    }
}

/// Marks the outputs, and the tasks that another group reads.
fn stored(tasks: &Tasks, groups: &[Group]) -> Vec<bool> {
    let mut home = vec![usize::MAX; tasks.list.len()];
    let mut stored = vec![false; tasks.list.len()];
    for (index, group) in groups.iter().enumerate() {
        for &task in &group.tasks {
            home[task] = index;
            for source in tasks.list[task].operands.iter().filter_map(View::task) {
                stored[source] |= home[source] != index;
            }
        }
    }
    tasks.outputs.iter().for_each(|&output| stored[output] = true);
    stored
}

struct Writer<'a> {
    tasks: &'a Tasks,
    stored: &'a [bool],
    space: &'a Space,
    sizes: Sizes,
    launch: Launch,
    /// The instruction that holds each task of the group.
    values: FxHashMap<usize, usize>,
    ports: FxHashMap<(Option<usize>, DType, Layout), usize>,
    /// The instructions that take no other, so that each is written once.
    leaves: FxHashMap<Inst, usize>,
}

impl<'a> Writer<'a> {
    fn new(tasks: &'a Tasks, stored: &'a [bool], space: &'a Space) -> Self {
        let sizes = space.sizes();
        let inner_axes = match (space.row, &sizes[..]) {
            (Some(row), _) => (1..sizes.len())
                .find(|count| sizes[sizes.len() - count..].iter().product::<usize>() == row)
                .expect("a row ends at a cut"),
            (None, &[_, .., last]) => usize::from(last < LONG_AXIS || space.len / last >= FEW_ROWS),
            (None, _) => 0,
        };
        let (outer, inner) = sizes.split_at(sizes.len() - inner_axes);
        let kernel = Kernel { inner: inner.into(), ..Kernel::default() };
        let launch =
            Launch { kernel, outer: outer.into(), bindings: Vec::new(), origins: Vec::new() };
        let (values, ports, leaves) = Default::default();
        Self { tasks, stored, space, sizes, launch, values, ports, leaves }
    }

    fn write(mut self, group: &[usize]) -> Launch {
        let mut live = FxHashSet::default();
        for &task in group.iter().rev() {
            if self.stored[task] || live.contains(&task) {
                live.insert(task);
                live.extend(self.tasks.list[task].operands.iter().filter_map(View::task));
            }
        }
        group.iter().filter(|task| live.contains(task)).for_each(|&task| self.task(task));
        self.launch
    }

    fn task(&mut self, id: usize) {
        let task = &self.tasks.list[id];
        self.launch.origins.extend(task.origin);
        let args: smallvec::SmallVec<_> =
            task.operands.iter().map(|view| self.read(view)).collect();
        let value = match task.work {
            Work::Map(ref op) => self.push(Inst::Map(op.clone(), task.dtype, args)),
            Work::Copy => args[0],
            Work::Reduce(op, Along::Rows(_)) => self.push(Inst::Reduce(op, args[0])),
            Work::Reduce(op, along) => {
                let mut value = args[0];
                let within_rows =
                    task.extent() == self.space.len && !self.launch.kernel.inner.is_empty();
                if along == Along::All && within_rows {
                    value = self.push(Inst::Reduce(op, value));
                }
                let sizes = [self.space.len / task.len, task.len];
                let layout = Layout::contiguous(&[task.len]).broadcast(&sizes, Axes::one(0));
                let port = self.port(Some(id), task.dtype, &layout);
                self.push(Inst::Accumulate { op, port, value });
                return;
            }
            Work::Part { whole, ref place } => return self.store(whole, place, args[0]),
            Work::Input | Work::Whole | Work::Routine(..) | Work::Control(..) => {
                unreachable!("not fusable")
            }
        };
        self.values.insert(id, value);
        if self.stored[id] {
            self.store(id, &Layout::contiguous(&[task.len]), value);
        }
    }

    fn read(&mut self, view: &View) -> usize {
        let dtype = self.tasks.dtype(view);
        let leaf = match view.source {
            Source::Task(task) if let Some(&value) = self.values.get(&task) => return value,
            Source::Task(task) | Source::Parts(task) => {
                Inst::Load(self.port(Some(task), dtype, &view.layout))
            }
            Source::Positions(_) => Inst::Position(self.port(None, dtype, &view.layout)),
            Source::Const(value) => Inst::Const(value),
        };
        if let Some(&value) = self.leaves.get(&leaf) {
            return value;
        }
        let value = self.push(leaf.clone());
        self.leaves.insert(leaf, value);
        value
    }

    fn store(&mut self, array: usize, layout: &Layout, value: usize) {
        let port = self.port(Some(array), self.tasks.list[array].dtype.real(), layout);
        self.push(Inst::Store { port, value });
    }

    /// The port for a view that has an element for each element of the space, or for each row.
    fn port(&mut self, array: Option<usize>, dtype: DType, layout: &Layout) -> usize {
        let repeated = [(self.space.len / layout.elements(), 0)];
        let layout = Layout::from_axes(layout.axes().chain(repeated), layout.offset);
        let layout = layout.reshape(&self.sizes).expect("the space is cut to fit each view");
        let Launch { kernel, outer, bindings, .. } = &mut self.launch;
        *self.ports.entry((array, dtype, layout)).or_insert_with_key(|(.., layout)| {
            let strides = layout.strides[..outer.len()].into();
            bindings.push(Binding { array, offset: layout.offset, strides });
            kernel.ports.push(Port { dtype, strides: layout.strides[outer.len() - 1..].into() });
            bindings.len() - 1
        })
    }

    fn push(&mut self, inst: Inst) -> usize {
        self.launch.kernel.body.push(inst);
        self.launch.kernel.body.len() - 1
    }
}
