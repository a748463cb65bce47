//! Fused kernels: elementwise work, with any reductions along rows, columns and everything.
//!
//! A row's reductions finish within its group. Those across rows leave a partial result for each
//! group, and further kernels combine these.

use jounce_ir::Reduction;
use smallvec::smallvec;

use super::across::{Exchange, Total};
use super::body::{self, Body, Run};
use super::tiling::{Needs, Tiling};
use crate::fusion::{Binding, Launch};
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::Draft;
use crate::gpu::script::Script;
use crate::kernel::{Inst, Kernel, Port, Timing};
use crate::lanes::Lane;

/// What an instruction is to the schedule.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Computed or stored once per row.
    Row,
    /// Computed or stored at each element.
    Element,
    /// Combines the elements of a row.
    RowTotal(Reduction),
    /// A [`Self::RowTotal`] that only goes into a grand total, which takes the elements instead.
    Skipped,
    /// Accumulates one result for each column.
    Columns(Reduction),
    /// Accumulates one result, from each element or else from each row.
    Total { op: Reduction, each: bool },
}

fn roles(kernel: &Kernel, timing: &[Timing]) -> Vec<Role> {
    let body = &kernel.body;
    let is_total = |user: &Inst, reduction| {
        matches!(*user, Inst::Accumulate { op, port, .. }
            if op == reduction && !kernel.ports[port].moves_within_rows())
    };
    let is_skipped = |id: usize| match body[id] {
        Inst::Reduce(op, _) => {
            body.iter().all(|user| !user.args().contains(&id) || is_total(user, op))
        }
        _ => false,
    };
    let role = |(id, inst): (usize, &Inst)| match *inst {
        Inst::Reduce(..) if is_skipped(id) => Role::Skipped,
        Inst::Reduce(op, _) => Role::RowTotal(op),
        Inst::Accumulate { op, .. } if timing[id].varies => Role::Columns(op),
        Inst::Accumulate { op, value, .. } => {
            Role::Total { op, each: kernel.inner.is_empty() || is_skipped(value) }
        }
        _ if timing[id].varies || kernel.inner.is_empty() => Role::Element,
        _ => Role::Row,
    };
    body.iter().enumerate().map(role).collect()
}

pub fn schedule(script: &mut Script, launch: &Launch) {
    let Launch { kernel, outer, bindings, .. } = launch;
    let timing = kernel.timing();
    let mut roles = roles(kernel, &timing);
    let any = |test: fn(&Role) -> bool| roles.iter().any(test);
    let (whole_rows, columns) =
        (any(|r| matches!(r, Role::RowTotal(_))), any(|r| matches!(r, Role::Columns(_))));
    let totals = any(|role| matches!(role, Role::Total { .. }));

    // Where rows mean nothing, all elements are one row.
    let is_per_row = |(inst, role): (&Inst, &Role)| match role {
        Role::Row => matches!(inst, Inst::Store { .. }),
        _ => matches!(role, Role::Total { each: false, .. }),
    };
    let has_rows = whole_rows || columns || kernel.body.iter().zip(&roles).any(is_per_row);
    if !has_rows {
        roles.iter_mut().filter(|role| **role == Role::Row).for_each(|role| *role = Role::Element);
    }
    let sizes = [&outer[..], &kernel.inner].concat();
    let row_axes = if has_rows { outer.len() } else { 0 };
    let (rows, row_len) = (sizes[..row_axes].iter().product(), sizes[row_axes..].iter().product());
    let (last_axis, cost) = (sizes[sizes.len() - 1], kernel.cost());
    let needs = Needs { rows, row_len, last_axis, cost, whole_rows, columns, totals };
    let tiling = Tiling::new(&needs, script.limits);

    let groups = tiling.bands * tiling.segments;
    let mut merges = [Merge::new(tiling.bands, row_len), Merge::new(groups, 1)];
    let mut targets = vec![0; roles.len()];
    for (id, inst) in kernel.body.iter().enumerate() {
        if let Inst::Accumulate { op, port, .. } = *inst {
            let merge = &mut merges[usize::from(matches!(roles[id], Role::Total { .. }))];
            let result = bindings[port].array.expect("a result is an array");
            targets[id] = merge.partial(script, op, kernel.dtype(id), result);
        }
    }

    let (draft, lane) = (Draft::new(tiling.threads()), body::lane(script, launch));
    let writer = Writer {
        b: &draft,
        kernel,
        body: Body::new(&draft, launch, lane, None),
        exchange: Exchange::new(&draft, tiling.threads(), script.limits),
        axes: [0..row_axes, row_axes..sizes.len()],
        place: Place::new(&draft, lane, &needs, &tiling),
        timing,
        roles,
        targets,
        needs,
        tiling,
    };
    writer.write();
    let name = if whole_rows {
        "rows"
    } else if columns || totals {
        "totals"
    } else {
        "elementwise"
    };
    script.commands.push(draft.finish(name, groups));
    for merge in merges.into_iter().filter(|merge| !merge.launch.bindings.is_empty()) {
        schedule(script, &merge.launch);
    }
}

/// With no rows, all that a kernel does is to leave each total at its identity.
pub fn schedule_empty(script: &mut Script, launch: &Launch) {
    for (port, op) in launch.totals() {
        let (dtype, array) = (launch.kernel.ports[port].dtype, launch.bindings[port].array);
        let len = script.arrays[array.expect("a result is an array")] / dtype.size();
        let kernel = Kernel {
            ports: vec![Port { dtype, strides: smallvec![1] }],
            body: vec![Inst::Const(op.identity(dtype)), Inst::Store { port: 0, value: 0 }],
            ..Kernel::default()
        };
        let bindings = vec![Binding { array, offset: 0, strides: smallvec![1] }];
        schedule(script, &Launch { kernel, outer: smallvec![len], bindings, origins: Vec::new() });
    }
}

/// A kernel that combines `count` partial results of `len` elements, for any number of results.
struct Merge {
    launch: Launch,
}

impl Merge {
    fn new(count: usize, len: usize) -> Self {
        let inner = [len].into_iter().filter(|&len| len > 1).collect();
        let kernel = Kernel { inner, ..Kernel::default() };
        Self {
            launch: Launch {
                kernel,
                outer: smallvec![count],
                bindings: Vec::new(),
                origins: Vec::new(),
            },
        }
    }

    /// The array to leave the partial results in, which is the result's own if there is just one.
    fn partial(
        &mut self,
        script: &mut Script,
        op: Reduction,
        dtype: jounce_ir::DType,
        result: usize,
    ) -> usize {
        let Launch { kernel, outer, bindings, .. } = &mut self.launch;
        if outer[0] == 1 {
            return result;
        }
        let (len, port, value) = (kernel.row_len(), bindings.len(), kernel.body.len());
        let partial = script.temporary(outer[0] * len * dtype.size());
        for (array, stride) in [(partial, len as isize), (result, 0)] {
            bindings.push(Binding { array: Some(array), offset: 0, strides: smallvec![stride] });
            let strides = [stride].into_iter().chain(kernel.inner.iter().map(|_| 1)).collect();
            kernel.ports.push(Port { dtype, strides });
        }
        kernel.body.extend([Inst::Load(port), Inst::Accumulate { op, port: port + 1, value }]);
        partial
    }
}

/// Where a thread is in its tiling.
struct Place<'a> {
    /// Along its row of threads, and down its group.
    x: Num<'a>,
    y: Num<'a>,
    segment: Num<'a>,
    band: Num<'a>,
    /// The number of rows and of runs in a row, where the tiling overshoots them.
    rows: Option<Num<'a>>,
    runs: Option<Num<'a>>,
}

impl<'a> Place<'a> {
    fn new(b: &'a Draft, lane: Lane, needs: &Needs, t: &Tiling) -> Self {
        let (thread, group, zero) = (b.thread().to(lane), b.group().to(lane), b.int(lane, 0));
        let (segment, band) = match (t.segments, t.bands) {
            (1, _) => (zero, group),
            (_, 1) => (group, zero),
            _ => (group % t.segments, group / t.segments),
        };
        let bound = |count, covered| (count != covered).then(|| b.argument(lane, count));
        Self {
            x: thread & (t.width - 1),
            y: if t.height == 1 { zero } else { thread >> t.width.ilog2() as usize },
            segment,
            band,
            rows: bound(needs.rows, t.bands * t.height * t.turns),
            runs: bound(needs.row_len / t.run, t.segments * t.width * t.unroll * t.rounds),
        }
    }
}

/// A number held below a bound, and whether it was below it anyway.
fn bounded<'a>(number: Num<'a>, bound: Option<Num<'a>>) -> (Num<'a>, Option<Num<'a>>) {
    bound.map_or((number, None), |bound| (number.min(bound - 1), Some(number.lt(bound))))
}

fn both<'a>(a: Option<Num<'a>>, b: Option<Num<'a>>) -> Option<Num<'a>> {
    a.into_iter().chain(b).reduce(|a, b| a & b)
}

/// The running results of each instruction.
type Totals<'a> = Vec<Vec<Total<'a>>>;

struct Writer<'a> {
    b: &'a Draft,
    kernel: &'a Kernel,
    body: Body<'a>,
    exchange: Exchange<'a>,
    /// The axes that number the rows, and those within a row.
    axes: [std::ops::Range<usize>; 2],
    place: Place<'a>,
    timing: Vec<Timing>,
    roles: Vec<Role>,
    /// The array that each accumulation writes.
    targets: Vec<usize>,
    needs: Needs,
    tiling: Tiling,
}

impl<'a> Writer<'a> {
    fn write(&self) {
        let t = self.tiling;
        let start = |(id, role): (usize, &Role)| match *role {
            Role::Total { op, .. } => vec![Total::new(self.b, op, self.kernel.dtype(id))],
            Role::Columns(op) if t.rounds == 1 => {
                vec![Total::new(self.b, op, self.kernel.dtype(id)); t.unroll * t.run]
            }
            _ => Vec::new(),
        };
        let mut totals: Totals = self.roles.iter().enumerate().map(start).collect();
        self.repeat(t.turns, &mut totals, &mut |turn, totals| {
            self.row((self.place.band * t.turns + turn) * t.height + self.place.y, totals);
        });

        let (row_bits, bits) = (t.width.ilog2(), t.threads().ilog2());
        self.combine(&mut totals, row_bits..bits, |role| matches!(role, Role::Columns(_)));
        self.combine(&mut totals, 0..bits, |role| matches!(role, Role::Total { .. }));
        for (id, totals) in totals.iter().enumerate().filter(|(_, totals)| !totals.is_empty()) {
            let values: Nums = totals.iter().map(|total| total.value).collect();
            if let Role::Total { .. } = self.roles[id] {
                let target = self.b.array(self.targets[id], self.kernel.dtype(id));
                self.b.only_if(Some(self.b.thread().eq(0)), || {
                    target.store(self.b.group(), values[0])
                });
            } else {
                self.store_columns(id, self.zero(), &values);
            }
        }
    }

    fn row(&self, row: Num<'a>, totals: &mut Totals<'a>) {
        let (t, count) = (self.tiling, self.roles.len());
        let (row, in_range) = bounded(row, self.place.rows);
        let row_index = self.body.unravel(row, self.axes[0].clone());
        let is_first = Some((self.place.x | self.place.segment).eq(0));
        let index = [row_index.clone(), vec![self.zero(); self.axes[1].len()]].concat();
        let whole_row = Run { index, len: 1, writes: both(in_range, is_first) };
        // What is known of the row, and in straight-line code of each of its runs too.
        let mut known = vec![vec![Nums::new(); count]; t.unroll];

        for pass in 0..=self.timing.iter().map(|timing| timing.pass).max().unwrap_or(0) {
            for id in (0..count).filter(|&id| self.pass(id) == pass) {
                match self.roles[id] {
                    Role::Row => {
                        let value = self.body.inst(id, &whole_row, &known[0]);
                        known.iter_mut().for_each(|known| known[id] = value.clone());
                    }
                    Role::Total { each: false, .. } => {
                        self.take_in(
                            &mut totals[id][0],
                            known[0][self.source(id)][0],
                            whole_row.writes,
                        );
                    }
                    Role::RowTotal(op) => {
                        totals[id] = vec![Total::new(self.b, op, self.kernel.dtype(id))]
                    }
                    _ => {}
                }
            }
            let work = self.work(pass, &known[0]);
            if work.is_empty() {
                continue;
            }
            self.repeat(t.rounds, totals, &mut |round, totals| {
                let mut looped = (t.rounds > 1).then(|| known.clone());
                let known = looped.as_mut().unwrap_or(&mut known);
                self.elements(&work, (&row_index, in_range), round, known, totals);
            });
            let is_row_total = |role: &Role| matches!(role, Role::RowTotal(_));
            self.combine(totals, 0..t.width.ilog2(), is_row_total);
            for id in (0..count).filter(|&id| is_row_total(&self.roles[id])) {
                if let Some(total) = totals[id].pop() {
                    known.iter_mut().for_each(|known| known[id] = vec![total.value]);
                }
            }
        }
    }

    /// The instructions that a pass runs at each element: its own effects, and what they need.
    fn work(&self, pass: usize, known: &[Nums]) -> Vec<usize> {
        let mut needed = vec![false; known.len()];
        for (id, inst) in self.kernel.body.iter().enumerate().rev() {
            let is_effect = match self.roles[id] {
                Role::Element => matches!(inst, Inst::Store { .. }),
                Role::RowTotal(_) | Role::Columns(_) | Role::Total { each: true, .. } => true,
                _ => false,
            };
            needed[id] |= is_effect && self.pass(id) == pass;
            if needed[id] {
                inst.args().iter().for_each(|&arg| needed[arg] |= known[arg].is_empty());
            }
        }
        (0..needed.len()).filter(|&id| needed[id] && self.roles[id] != Role::Skipped).collect()
    }

    /// One round of a pass. The runs are interleaved, so that all their loads are in flight at once.
    fn elements(
        &self,
        work: &[usize],
        (row_index, row_in_range): (&[Num<'a>], Option<Num<'a>>),
        round: Num<'a>,
        known: &mut [Vec<Nums<'a>>],
        totals: &mut Totals<'a>,
    ) {
        let t = self.tiling;
        let run = |u| {
            let (column, in_range) = self.column(round, u);
            let index = [row_index, &self.body.unravel(column, self.axes[1].clone())].concat();
            Run { index, len: t.run, writes: both(row_in_range, in_range) }
        };
        let runs: Vec<Run> = (0..t.unroll).map(run).collect();
        for &id in work {
            let mut columns = Nums::new();
            for (u, (run, known)) in runs.iter().zip(known.iter_mut()).enumerate() {
                if self.roles[id] == Role::Element {
                    known[id] = self.body.inst(id, run, known);
                    continue;
                }
                for i in 0..t.run {
                    let value = body::element(&known[self.source(id)], i);
                    match self.roles[id] {
                        Role::Columns(_) if t.rounds > 1 => columns.push(value),
                        Role::Columns(_) => {
                            self.take_in(&mut totals[id][u * t.run + i], value, row_in_range)
                        }
                        _ => self.take_in(&mut totals[id][0], value, run.writes),
                    }
                }
            }
            // A row too long for registers is a band by itself, and so its own partial result.
            if !columns.is_empty() {
                self.store_columns(id, round, &columns);
            }
        }
    }

    /// The first column of one of a thread's runs, and whether the row has it.
    fn column(&self, round: Num<'a>, u: usize) -> (Num<'a>, Option<Num<'a>>) {
        let (t, place) = (self.tiling, &self.place);
        let number = ((place.segment * t.rounds + round) * t.unroll + u) * t.width + place.x;
        let (number, in_range) = bounded(number, place.runs);
        (number * t.run, in_range)
    }

    fn store_columns(&self, id: usize, round: Num<'a>, values: &[Num<'a>]) {
        let target = self.b.array(self.targets[id], self.kernel.dtype(id));
        for (u, values) in values.chunks(self.tiling.run).enumerate() {
            let (column, in_range) = self.column(round, u);
            let first = self.place.band * self.needs.row_len + column;
            self.b.only_if(both(in_range, Some(self.place.y.eq(0))), || {
                values.iter().enumerate().for_each(|(i, &value)| target.store(first + i, value));
            });
        }
    }

    fn take_in(&self, total: &mut Total<'a>, value: Num<'a>, counts: Option<Num<'a>>) {
        let combined = total.with(self.b, value).value;
        total.value = counts.map_or(combined, |counts| counts.select(combined, total.value));
    }

    fn combine(
        &self,
        totals: &mut Totals<'a>,
        bits: std::ops::Range<u32>,
        chosen: fn(&Role) -> bool,
    ) {
        let roles = totals.iter_mut().zip(&self.roles).filter(|(_, role)| chosen(role));
        let places: Vec<&mut Total> = roles.flat_map(|(totals, _)| totals).collect();
        let mut all: Vec<Total> = places.iter().map(|total| **total).collect();
        self.exchange.combine(&mut all, bits);
        places.into_iter().zip(all).for_each(|(place, total)| *place = total);
    }

    /// Runs `body` so many times, carrying the totals.
    fn repeat(
        &self,
        times: usize,
        totals: &mut Totals<'a>,
        body: &mut dyn FnMut(Num<'a>, &mut Totals<'a>),
    ) {
        if times == 1 {
            return body(self.zero(), totals);
        }
        let get = |totals: &Totals<'a>| {
            totals.iter().flatten().map(|total| total.value).collect::<Nums>()
        };
        let set = |totals: &mut Totals<'a>, values: &[Num<'a>]| {
            totals.iter_mut().flatten().zip(values).for_each(|(total, &value)| total.value = value);
        };
        let range = [0, times, 1].map(|bound| self.zero() + bound);
        let last = self.b.fold(range, &get(totals), |counter, values| {
            set(totals, values);
            body(counter, totals);
            get(totals)
        });
        set(totals, &last);
    }

    /// The value that a reduction takes in.
    fn source(&self, id: usize) -> usize {
        let arg = self.kernel.body[id].args()[0];
        if self.roles[arg] == Role::Skipped { self.source(arg) } else { arg }
    }

    fn pass(&self, id: usize) -> usize {
        let skipped =
            self.kernel.body[id].args().iter().find(|&&arg| self.roles[arg] == Role::Skipped);
        self.timing[*skipped.unwrap_or(&id)].pass
    }

    fn zero(&self) -> Num<'a> {
        self.b.int(self.place.x.lane(), 0)
    }
}
