//! A kernel's instructions, on a run of consecutive elements.

use std::ops::Range;

use jounce_ir::DType;

use crate::fusion::{Binding, Launch};
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::{Array, Draft, index_lane};
use crate::gpu::script::Script;
use crate::kernel::{Inst, Port};
use crate::lanes::{Lane, lane_of};
use crate::layout::Layout;

/// A launch's ports, as views on its outer and then its inner axes.
pub fn layouts(launch: &Launch) -> Vec<Layout> {
    let sizes = || launch.outer.iter().chain(&launch.kernel.inner).copied();
    let ports = launch.kernel.ports.iter().zip(&launch.bindings);
    let layout = |(port, binding): (&Port, &Binding)| {
        let strides = binding.strides.iter().chain(&port.strides[1..]).copied();
        Layout::from_axes(sizes().zip(strides), binding.offset)
    };
    ports.map(layout).collect()
}

/// The integers that number a launch's elements and the cells of its arrays.
pub fn lane(script: &Script, launch: &Launch) -> Lane {
    let farthest = |layout: &Layout| {
        let reach = layout.axes().map(|(size, stride)| (size - 1) * stride.unsigned_abs());
        layout.elements().max(layout.offset + reach.sum::<usize>())
    };
    let arrays =
        launch.bindings.iter().filter_map(|binding| Some(script.arrays[binding.array?] / 8));
    index_lane(layouts(launch).iter().map(farthest).chain(arrays).max().unwrap_or(0))
}

/// Some consecutive elements along the last axis. The first is at a multiple of their number.
#[derive(Clone)]
pub struct Run<'a> {
    /// The first one's place along each axis.
    pub index: Nums<'a>,
    pub len: usize,
    /// Whether this thread is to write them. If not, `index` is still in range.
    pub writes: Option<Num<'a>>,
}

/// A launch, connected to a shader.
pub struct Body<'a> {
    draft: &'a Draft,
    launch: &'a Launch,
    layouts: Vec<Layout>,
    /// The first cell of each port, and its array if the shader touches that.
    ports: Vec<(Num<'a>, Option<Array<'a>>)>,
}

impl<'a> Body<'a> {
    /// Connects each port that is loaded or stored, apart from `unbound`.
    pub fn new(draft: &'a Draft, launch: &'a Launch, lane: Lane, unbound: Option<usize>) -> Self {
        let Launch { kernel, bindings, .. } = launch;
        let (mut dtypes, mut used) = (kernel.register_dtypes(), vec![None; bindings.len()]);
        for (id, inst) in kernel.body.iter().enumerate() {
            match *inst {
                Inst::Load(port) if unbound == Some(port) => dtypes[id] = kernel.dtype(id),
                Inst::Load(port) => used[port] = Some(dtypes[id]),
                Inst::Store { port, value } => used[port] = Some(dtypes[value]),
                _ => {}
            }
        }
        let connect = |port: usize| {
            let Binding { array, offset, .. } = bindings[port];
            let first = draft.offset(lane, offset);
            (first, array.zip(used[port]).map(|(array, dtype)| draft.array(array, dtype)))
        };
        Self {
            draft,
            launch,
            layouts: layouts(launch),
            ports: (0..bindings.len()).map(connect).collect(),
        }
    }

    /// The place along some axes of the element with a row-major number among them.
    pub fn unravel(&self, mut number: Num<'a>, axes: Range<usize>) -> Nums<'a> {
        let mut index = Nums::new();
        for &size in self.layouts[0].sizes[axes.clone()].iter().skip(1).rev() {
            index.push(number % size);
            number = number / size;
        }
        // The first size stays out of the shader, which so serves every number of rows.
        index.extend((!axes.is_empty()).then_some(number));
        index.reverse();
        index
    }

    /// Runs the whole of a kernel that reduces nothing, with `values` in place of one port's.
    pub fn run_with(&self, run: &Run<'a>, port: usize, values: &[Num<'a>]) {
        let mut known = Vec::new();
        for (id, inst) in self.launch.kernel.body.iter().enumerate() {
            let is_given = *inst == Inst::Load(port);
            known.push(if is_given { values.to_vec() } else { self.inst(id, run, &known) });
        }
    }

    /// Emits an instruction that is not a reduction. A value is one number per element of the run,
    /// or one for all.
    pub fn inst(&self, id: usize, run: &Run<'a>, known: &[Nums<'a>]) -> Nums<'a> {
        let (b, kernel) = (self.draft, &self.launch.kernel);
        match kernel.body[id] {
            Inst::Const(value) => vec![b.scalar(value)],
            Inst::Position(port) => {
                self.cells(port, run, 1).map(|cell| cell.to(lane_of(kernel.dtype(id)))).collect()
            }
            Inst::Load(port) => {
                let (array, width) = self.array(port, run);
                self.cells(port, run, width).flat_map(|cell| array.load_run(cell, width)).collect()
            }
            Inst::Map(ref op, _, ref args) => {
                let dtype = kernel.dtype(args[args.len() - 1]);
                let len = args.iter().map(|&arg| known[arg].len()).max().unwrap_or(1);
                let nth = |i| args.iter().map(|&arg| element(&known[arg], i)).collect::<Nums>();
                (0..len).map(|i| b.apply(op, dtype, &nth(i))).collect()
            }
            Inst::Store { port, value } => {
                let (array, width) = self.array(port, run);
                let values: Nums = (0..run.len).map(|i| element(&known[value], i)).collect();
                b.only_if(run.writes, || {
                    let cells = self.cells(port, run, width);
                    cells
                        .zip(values.chunks(width))
                        .for_each(|(cell, part)| array.store_run(cell, part));
                });
                Nums::new()
            }
            Inst::Reduce(..) | Inst::Accumulate { .. } => unreachable!("the schedule reduces"),
        }
    }

    /// A port's array, and how many of a run's elements can be moved at once.
    fn array(&self, port: usize, run: &Run) -> (Array<'a>, usize) {
        let array = self.ports[port].1.expect("the port is connected");
        (array, width(&self.layouts[port], array.dtype, run.len))
    }

    /// The cell of every `step`-th element of a run, or just one if they share it.
    fn cells(
        &self,
        port: usize,
        run: &Run<'a>,
        step: usize,
    ) -> impl Iterator<Item = Num<'a>> + use<'a> {
        let strides = &self.layouts[port].strides;
        let places = run.index.iter().zip(strides);
        let first = places.fold(self.ports[port].0, |cell, (&at, &stride)| cell + at * stride);
        let stride = strides[strides.len() - 1];
        (0..if stride == 0 { 1 } else { run.len })
            .step_by(step)
            .map(move |i| first + i as isize * stride)
    }
}

/// One element's share of a value.
pub fn element<'a>(value: &[Num<'a>], i: usize) -> Num<'a> {
    value[i.min(value.len() - 1)]
}

/// The most elements, up to `len`, that are consecutive and aligned wherever a run starts.
fn width(layout: &Layout, dtype: DType, len: usize) -> usize {
    let Some((1, outer)) = layout.strides.split_last() else { return 1 };
    let starts = outer.iter().fold(layout.offset, |bits, stride| bits | stride.unsigned_abs());
    1 << (starts | len | (16 / dtype.size())).trailing_zeros()
}
