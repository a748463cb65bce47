//! Turns a kernel into vector loops.
//!
//! The last axis is vectorised: an inner one if there is any, else the rows themselves. A value
//! that is the same along a row is held in every lane.

mod address;

use jounce_ir::{DType, Op, Reduction};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::builder::Builder;
use super::passes::{self, Pass};
use super::vector::{Access, Function, MAX_LANES};
use crate::kernel::{Inst, Kernel};
use crate::lanes::{LaneOp, Lanes, Reg};
use crate::math;
use address::{Addresses, Chunk};
pub use address::{FIRST_PORT, ROWS, SCRATCH};

/// The most terms that one accumulator takes in a row. Longer sums are blocked, for accuracy.
pub const MAX_TERMS: usize = 256;
/// Up to so much work, a row is straight-line code, and its values stay in registers.
const MAX_UNROLLED_COST: usize = 256;
/// Past so much work, a loop has no separate copy for its last, partial vector.
const MAX_DUPLICATED_COST: usize = 400;

/// Returns the code for vectors of so many bytes, and the bytes of scratch memory that it needs.
pub fn schedule(kernel: &Kernel, vector_bytes: usize) -> (Function, usize) {
    let has_wide_dtype = (0..kernel.body.len()).any(|inst| kernel.dtype(inst).size() > 4);
    (!has_wide_dtype)
        .then(|| Scheduler::run(kernel, vector_bytes / 4))
        .filter(|(narrow, _)| !narrow.is_wide())
        .unwrap_or_else(|| Scheduler::run(kernel, vector_bytes / 8))
}

/// A running result for each reduction of a pass.
type Totals = Vec<Reg>;

struct Scheduler<'a> {
    kernel: &'a Kernel,
    lanes: usize,
    b: Builder,
    at: Addresses<'a>,
    /// When a row is straight-line code, each instruction's value at each offset in the row.
    held: Option<FxHashMap<(usize, usize), Reg>>,
    /// Each instruction's value in the chunks at hand, or its one value for the row.
    values: Vec<SmallVec<[Reg; 4]>>,
    /// The dtype that each instruction's registers stand for; see [`Kernel::register_dtypes`].
    dtypes: Vec<DType>,
}

impl<'a> Scheduler<'a> {
    fn run(kernel: &'a Kernel, lanes: usize) -> (Function, usize) {
        let (b, at) = (Builder::new(lanes), Addresses::new(kernel));
        let values = vec![SmallVec::new(); kernel.body.len()];
        let mut this =
            Self { kernel, lanes, b, at, held: None, values, dtypes: kernel.register_dtypes() };
        if kernel.inner.is_empty() {
            this.across_rows();
        } else {
            this.along_rows();
        }
        (this.b.finish(), this.at.scratch_bytes)
    }

    /// One loop whose lanes are consecutive rows.
    fn across_rows(&mut self) {
        let pass = Pass { each: (0..self.kernel.body.len()).collect(), ..Pass::default() };
        let (zero, rows) = (self.b.word(0), self.b.arg(ROWS));
        let (mut totals, mut done) = (self.identities(&pass.each), zero);
        if self.kernel.cost() <= MAX_DUPLICATED_COST {
            let unroll = self.unroll(&pass);
            done = self.b.round_down(rows, self.lanes * unroll);
            totals = self.full_vectors(&pass, zero, done, unroll);
        }
        let open = self.b.begin(done, rows, self.lanes, &totals);
        let (left, lanes) = (self.b.add_scaled(rows, open.counter(), -1), self.b.word(self.lanes));
        let chunk =
            Chunk { start: open.counter(), offset: 0, count: Some(self.b.min_word(left, lanes)) };
        let mut next = open.carried();
        self.chunks(&pass, &[chunk], &mut next);
        let totals = self.b.end(open, &next);
        let totals = self.across_lanes(&pass.each, totals);
        self.accumulate_totals(&pass.each, &totals);
    }

    /// A loop over rows that holds a loop nest for each pass.
    fn along_rows(&mut self) {
        let kernel = self.kernel;
        let passes = passes::plan(kernel);
        if kernel.inner.len() == 1 && self.is_unrolled(kernel.row_len()) {
            self.held = Some(FxHashMap::default());
        } else {
            passes.kept.iter().for_each(|&inst| self.at.reserve(inst));
        }

        let once: Vec<usize> = passes.list.iter().flat_map(|pass| pass.once.clone()).collect();
        let (zero, rows, init) = (self.b.word(0), self.b.arg(ROWS), self.identities(&once));
        let open = self.b.begin(zero, rows, 1, &init);
        self.at.counters.push(open.counter());
        let mut next = open.carried();
        let mut totals_left = &mut next[..];
        for pass in &passes.list {
            let count = self.reductions(&pass.once).count();
            let totals = totals_left.split_off_mut(..count).expect("each reduction has a total");
            let whole_row = Chunk { start: zero, offset: 0, count: None };
            self.chunks(&Pass { each: pass.once.clone(), ..Pass::default() }, &[whole_row], totals);
            if !pass.each.is_empty() {
                let totals = self.inner_axes(pass, &kernel.inner);
                let results = self.across_lanes(&pass.each, totals);
                for ((inst, _), result) in self.reductions(&pass.each).zip(results) {
                    self.values[inst] = SmallVec::from_elem(result, 1);
                }
            }
        }
        self.at.counters.pop();
        let totals = self.b.end(open, &next);
        self.accumulate_totals(&once, &totals);
    }

    fn inner_axes(&mut self, pass: &Pass, sizes: &[usize]) -> Totals {
        let (&size, rest) = sizes.split_first().expect("a row has axes");
        let zero = self.b.word(0);
        if rest.is_empty() {
            return self.span(pass, zero, size);
        }
        self.blocks(pass, zero, size, &mut |this, counter| {
            this.at.counters.push(counter);
            let totals = this.inner_axes(pass, rest);
            this.at.counters.pop();
            totals
        })
    }

    /// Combines the totals of `block` at each of `count` consecutive numbers from `first`.
    fn blocks(
        &mut self,
        pass: &Pass,
        first: Reg,
        count: usize,
        block: &mut dyn FnMut(&mut Self, Reg) -> Totals,
    ) -> Totals {
        let group = if count > MAX_TERMS { count.isqrt() } else { 1 };
        let (zero, groups, init) =
            (self.b.word(0), self.b.word(count / group), self.identities(&pass.each));
        let open = self.b.begin(zero, groups, 1, &init);
        let start = self.b.add_scaled(first, open.counter(), group as isize);
        let part =
            if group == 1 { block(self, start) } else { self.blocks(pass, start, group, block) };
        let next = self.combine_all(&pass.each, &open.carried(), &part);
        let totals = self.b.end(open, &next);
        if count.is_multiple_of(group) {
            return totals;
        }
        let start = self.b.add_scaled(first, groups, group as isize);
        let rest = self.blocks(pass, start, count % group, block);
        self.combine_all(&pass.each, &totals, &rest)
    }

    /// Runs a pass on `len` elements of the vectorised axis.
    fn span(&mut self, pass: &Pass, start: Reg, len: usize) -> Totals {
        let (lanes, unroll) = (self.lanes, self.unroll(pass));
        let (step, block) = (lanes * unroll, lanes * unroll * MAX_TERMS);
        let zero = self.b.word(0);
        if len >= 2 * block && self.reductions(&pass.each).next().is_some() {
            let whole = self.blocks(pass, zero, len / block, &mut |this, number| {
                let start = this.b.add_scaled(start, number, block as isize);
                this.span(pass, start, block)
            });
            let done = self.b.word(len - len % block);
            let start = self.b.add_scaled(start, done, 1);
            let rest = self.span(pass, start, len % block);
            return self.combine_all(&pass.each, &whole, &rest);
        }
        let looped = if self.is_unrolled(len) { 0 } else { len - len % step };
        let mut totals = self.identities(&pass.each);
        if looped > 0 {
            let looped = self.b.word(looped);
            let end = self.b.add_scaled(start, looped, 1);
            totals = self.full_vectors(pass, start, end, unroll);
        }
        for offset in (looped..len).step_by(lanes) {
            let count = (len - offset < lanes).then(|| self.b.word(len - offset));
            self.chunks(pass, &[Chunk { start, offset, count }], &mut totals);
        }
        totals
    }

    /// A loop that takes `unroll` vectors at a time, each with accumulators of its own.
    fn full_vectors(&mut self, pass: &Pass, start: Reg, end: Reg, unroll: usize) -> Totals {
        let identities = self.identities(&pass.each);
        let open = self.b.begin(start, end, self.lanes * unroll, &identities.repeat(unroll));
        let chunk = |i| Chunk { start: open.counter(), offset: i * self.lanes, count: None };
        let mut next = open.carried();
        self.chunks(pass, &(0..unroll).map(chunk).collect::<Vec<_>>(), &mut next);
        let totals = self.b.end(open, &next);
        let sets = totals.chunks(identities.len().max(1)).map(<[Reg]>::to_vec);
        sets.reduce(|a, b| self.combine_all(&pass.each, &a, &b)).unwrap_or_default()
    }

    /// Emits a pass on some chunks, interleaved so that their latencies overlap. `totals` holds
    /// one set of running results per chunk.
    fn chunks(&mut self, pass: &Pass, chunks: &[Chunk], totals: &mut [Reg]) {
        let (per_chunk, mut reduction) = (totals.len() / chunks.len(), 0);
        for &id in &pass.each {
            let inst = &self.kernel.body[id];
            let (mut values, start) = (SmallVec::new(), self.b.statements());
            let mut ends = SmallVec::<[usize; 4]>::new();
            for (i, &chunk) in chunks.iter().enumerate() {
                let nth = |&arg: &usize| *self.values[arg].get(i).unwrap_or(&self.values[arg][0]);
                if pass.restored.contains(&id) {
                    values.push(self.restore(id, chunk));
                    continue;
                }
                let args: SmallVec<[Reg; 3]> = inst.args().iter().map(nth).collect();
                if let Some(op) = self.reduction(id) {
                    let total = &mut totals[i * per_chunk + reduction];
                    *total = self.take_in(op, id, *total, args[0], chunk);
                } else if let Some(value) = self.inst(id, &args, chunk) {
                    self.keep(id, chunk, value);
                    values.push(value);
                }
                ends.push(self.b.statements());
            }
            // A function's steps wait for each other, and are too many for the CPU to see past.
            // What two chunks have in common lies outside their loop.
            if ends.len() > 1 && is_function(inst) {
                self.b.interleave(start, &ends);
            }
            reduction += usize::from(self.reduction(id).is_some());
            self.values[id] = values;
        }
    }

    /// Saves a value for later passes, if they need it.
    fn keep(&mut self, id: usize, chunk: Chunk, value: Reg) {
        if let Some(held) = &mut self.held {
            held.insert((id, chunk.offset), value);
        } else if let Some(access) = self.at.scratch(&mut self.b, id, chunk) {
            self.write(id, access, value);
        }
    }

    fn restore(&mut self, id: usize, chunk: Chunk) -> Reg {
        if let Some(held) = &self.held {
            return held[&(id, chunk.offset)];
        }
        let access = self.at.scratch(&mut self.b, id, chunk).expect("it was kept");
        self.reload(id, access)
    }

    fn reload(&mut self, id: usize, access: Access) -> Reg {
        let cell = self.b.reload(access);
        math::decode(&mut self.b, self.dtypes[id], cell)
    }

    fn inst(&mut self, id: usize, args: &[Reg], chunk: Chunk) -> Option<Reg> {
        let kernel = self.kernel;
        match kernel.body[id] {
            Inst::Const(value) => return Some(math::constant(&mut self.b, value)),
            Inst::Map(ref op, _, ref operands) => {
                let operand = kernel.dtype(operands[operands.len() - 1]);
                return Some(math::emit(&mut self.b, op, operand, args));
            }
            Inst::Load(port) => {
                let access = self.at.port(&mut self.b, port, chunk);
                let cell = self.b.load(access);
                return Some(math::decode(&mut self.b, self.dtypes[id], cell));
            }
            Inst::Position(port) => return Some(self.at.positions(&mut self.b, port, chunk)),
            Inst::Store { port, value } => {
                let access = self.at.port(&mut self.b, port, chunk);
                self.write(value, access, args[0]);
            }
            Inst::Accumulate { op, port, .. } => {
                let access = self.at.port(&mut self.b, port, chunk);
                let old = self.reload(id, access);
                let new = self.combine(op, id, old, args[0]);
                self.write(id, access, new);
            }
            Inst::Reduce(..) => unreachable!("it is kept in a register"),
        }
        None
    }

    /// Stores a value of an instruction, or its first lane if all lanes have one place.
    fn write(&mut self, id: usize, mut access: Access, value: Reg) {
        if access.stride == 0 {
            (access.stride, access.count) = (1, Some(self.b.word(1)));
        }
        let cell = math::encode(&mut self.b, self.dtypes[id], value);
        self.b.store(access, cell);
    }

    /// How an instruction combines, if its running result lives in a register.
    fn reduction(&self, id: usize) -> Option<Reduction> {
        reduction(self.kernel, id)
    }

    fn reductions<'b>(
        &self,
        insts: &'b [usize],
    ) -> impl Iterator<Item = (usize, Reduction)> + use<'a, 'b> {
        let kernel = self.kernel;
        insts.iter().filter_map(move |&id| Some((id, reduction(kernel, id)?)))
    }

    fn identities(&mut self, insts: &[usize]) -> Totals {
        self.reductions(insts).map(|(id, op)| self.identity(op, id)).collect()
    }

    fn identity(&mut self, op: Reduction, id: usize) -> Reg {
        math::constant(&mut self.b, op.identity(self.kernel.dtype(id)))
    }

    fn combine(&mut self, op: Reduction, id: usize, a: Reg, b: Reg) -> Reg {
        if a == self.identity(op, id) && !op.needs_identity(self.kernel.dtype(id)) {
            return b;
        }
        math::emit(&mut self.b, &Op::Binary(op.combiner()), self.kernel.dtype(id), &[a, b])
    }

    fn combine_all(&mut self, insts: &[usize], a: &[Reg], b: &[Reg]) -> Totals {
        let pairs = self.reductions(insts).zip(a.iter().zip(b));
        pairs.map(|((id, op), (&a, &b))| self.combine(op, id, a, b)).collect()
    }

    /// Combines the lanes of a chunk that are in range into a running result.
    fn take_in(&mut self, op: Reduction, id: usize, total: Reg, value: Reg, chunk: Chunk) -> Reg {
        let combined = self.combine(op, id, total, value);
        let Some(count) = chunk.count else { return combined };
        let in_range = self.b.first_lanes(count);
        self.b.op(LaneOp::Select, &[in_range, combined, total])
    }

    /// Leaves the combination of all lanes in each.
    fn across_lanes(&mut self, insts: &[usize], mut totals: Totals) -> Totals {
        for bit in (0..self.lanes.ilog2()).rev() {
            let swapped: Totals =
                totals.iter().map(|&total| self.b.swap(total, 1 << bit)).collect();
            totals = self.combine_all(insts, &totals, &swapped);
        }
        totals
    }

    fn accumulate_totals(&mut self, insts: &[usize], totals: &[Reg]) {
        let chunk = Chunk { start: self.b.word(0), offset: 0, count: None };
        for ((id, _), &total) in self.reductions(insts).zip(totals) {
            self.inst(id, &[total], chunk);
        }
    }

    fn is_unrolled(&self, len: usize) -> bool {
        let vectors = len.div_ceil(self.lanes);
        vectors <= 1 || vectors <= 8 && vectors * self.kernel.cost() <= MAX_UNROLLED_COST
    }

    /// A short body needs several copies in flight to hide its latency, and so does one that is
    /// mostly functions. Any other has no registers to spare.
    fn unroll(&self, pass: &Pass) -> usize {
        let cost: usize = pass.each.iter().map(|&id| self.kernel.body[id].cost()).sum();
        let insts = pass.each.iter().map(|&id| &self.kernel.body[id]);
        let in_functions: usize = insts.filter(|inst| is_function(inst)).map(Inst::cost).sum();
        match (cost, self.reductions(&pass.each).count()) {
            // The widest vectors come with twice the registers.
            (..=64, ..=2) if self.lanes == MAX_LANES && 2 * in_functions >= cost => 4,
            (49..=MAX_DUPLICATED_COST, ..=4) if 3 * in_functions >= cost => 2,
            (..=12, ..=2) => 4,
            (..=48, ..=4) => 2,
            _ => 1,
        }
    }
}

/// Whether an instruction is a long chain of operations, as an elementary function is.
fn is_function(inst: &Inst) -> bool {
    inst.cost() >= 20
}

fn reduction(kernel: &Kernel, id: usize) -> Option<Reduction> {
    match kernel.body[id] {
        Inst::Reduce(op, _) => Some(op),
        Inst::Accumulate { op, port, .. } if !kernel.ports[port].moves_within_rows() => Some(op),
        _ => None,
    }
}
