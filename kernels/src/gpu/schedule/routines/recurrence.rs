//! The linear recurrence `y[i] = a[i] * y[i - 1] + b[i]`, as a blocked scan.
//!
//! A thread takes a run of a line, and a team of threads in one group takes a block of runs. Each
//! thread composes the maps of its run, the team scans those, and each thread then goes through its
//! run again from the value before it. The maps of a long line's blocks make a shorter recurrence,
//! which is solved first. So rounding errors grow with the logarithm of the length.

use jounce_ir::DType;

use super::affine::Affine;
use super::view::{Bound, View};
use super::{Job, select, unravel, unravel_within};
use crate::gpu::backend::Limits;
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::Draft;
use crate::gpu::schedule::{Operand, THREADS};
use crate::gpu::shader::Memory;
use crate::lanes::Lane;

/// The entries of a thread that is part of a team.
const RUN: usize = 8;
/// One thread takes a whole line of up to this length.
const SHORT_LINE: usize = 32;
/// The same, if there are enough columns to keep the device busy.
const SHORT_COLUMN: usize = 256;
/// The neighbouring columns that fill a memory transaction.
const COLUMNS: usize = 32;

pub fn schedule(job: &mut Job, axis: usize, reverse: bool, [a, b]: [&Operand; 2]) {
    let [a, b] = [a, b].map(|x| job.view::<3>(x, &[axis, axis + 1]));
    let result = job.output(b.dtype, b.sizes());
    let [factors, terms, result] = [a, b, result].map(|x| if reverse { x.reversed(1) } else { x });
    solve(job, &Maps { factors, exponents: None, terms }, &result);
}

fn solve(job: &mut Job, maps: &Maps, result: &View<3>) {
    let blocking = Blocking::new(result.sizes(), job.script.limits);
    let block_ends = (blocking.blocks > 1).then(|| {
        let [outer, _, inner] = blocking.sizes;
        let [factors, exponents, terms, ends] =
            [result.dtype, DType::I32, result.dtype, result.dtype]
                .map(|dtype| job.temporary(dtype, [outer, blocking.blocks, inner]));
        let totals = Maps { factors, exponents: Some(exponents), terms };
        blocking.dispatch(job, "blocks", maps, |worker| worker.store_total(&totals));
        solve(job, &totals, &ends);
        ends
    });
    blocking.dispatch(job, "recurrence", maps, |worker| worker.finish(block_ends.as_ref(), result));
}

/// Arrays of the parts of [`Affine`] maps, as `[outer, len, inner]`.
struct Maps {
    factors: View<3>,
    exponents: Option<View<3>>,
    terms: View<3>,
}

/// How lines are divided among threads.
#[derive(Clone, Copy)]
struct Blocking {
    sizes: [usize; 3],
    /// The neighbouring lines that consecutive threads take.
    abreast: usize,
    /// The entries in a run.
    run: usize,
    /// The runs in a block.
    team: usize,
    /// The blocks in a line.
    blocks: usize,
}

impl Blocking {
    fn new(sizes @ [outer, len, inner]: [usize; 3], limits: &Limits) -> Self {
        let has_many_columns = inner >= COLUMNS && outer * inner >= limits.resident_threads / 4;
        if len <= if has_many_columns { SHORT_COLUMN } else { SHORT_LINE } {
            return Self { sizes, abreast: 1, run: len.next_power_of_two(), team: 1, blocks: 1 };
        }
        let abreast = inner.min(COLUMNS).next_power_of_two();
        let team = len.div_ceil(RUN).next_power_of_two().min(THREADS / abreast);
        Self { sizes, abreast, run: RUN, team, blocks: len.div_ceil(team * RUN) }
    }

    fn dispatch(self, job: &mut Job, name: &'static str, maps: &Maps, body: impl FnOnce(&Worker)) {
        let Self { sizes: [outer, len, inner], abreast, run, team, blocks } = self;
        let (draft, lane, lines) = (&Draft::new(THREADS), job.lane, outer * inner);
        let threads = [lines.div_ceil(abreast), blocks, team, abreast];
        let number = draft.group().to(lane) * THREADS + draft.thread().to(lane);
        // The blocks of a long line fill whole groups, so their count need not be compiled in.
        let [bundle, block, seat, beside] = if blocks > 1 {
            unravel_within(draft, number, threads)
        } else {
            unravel(number, threads)
        };
        let len = draft.argument(lane, len);
        let line = bundle * abreast + beside;
        let start = (block * team + seat) * run;
        body(&Worker {
            draft,
            blocking: self,
            factors: maps.factors.numbers(draft),
            exponents: maps.exponents.as_ref().map(|exponents| exponents.numbers(draft)),
            terms: maps.terms.numbers(draft),
            has_line: line.lt(lines),
            line: unravel(line.min(lines - 1), [outer, inner]),
            block,
            seat,
            start,
            len,
            end: (start + run).min(len),
        });
        let groups = threads.iter().product::<usize>().div_ceil(THREADS);
        job.script.commands.push(draft.finish(name, groups));
    }
}

/// One thread. If it lies beyond the array it reads the last line or entry, and writes nothing.
struct Worker<'a> {
    draft: &'a Draft,
    blocking: Blocking,
    factors: Bound<'a, 3>,
    exponents: Option<Bound<'a, 3>>,
    terms: Bound<'a, 3>,
    has_line: Num<'a>,
    line: [Num<'a>; 2],
    block: Num<'a>,
    /// Its number in its team.
    seat: Num<'a>,
    start: Num<'a>,
    end: Num<'a>,
    /// The entries in a line.
    len: Num<'a>,
}

impl<'a> Worker<'a> {
    fn index(&self, at: Num<'a>) -> [Num<'a>; 3] {
        [self.line[0], at, self.line[1]]
    }

    fn map(&self, at: Num<'a>) -> Affine<'a> {
        let index = self.index(at);
        let exponent = self.exponents.as_ref().map(|exponents| exponents.get(index));
        Affine { factor: self.factors.load(index), exponent, term: self.terms.load(index) }
    }

    /// The range of a loop from `first` to the end of the run.
    fn onwards(&self, first: Num<'a>) -> [Num<'a>; 3] {
        [first, self.end, self.draft.int(first.lane(), 1)]
    }

    /// Leaves in shared memory, for each thread, the map from its block's start to its run's end.
    fn scan(&self) -> Board<'a> {
        let (b, Blocking { abreast, team, .. }) = (self.draft, self.blocking);
        let first = self.map(self.start.min(self.len - 1)).with_exponent(b).registers();
        let own = b.fold(self.onwards(self.start + 1), &first, |at, total| {
            Affine::from_registers(total).then(b, &self.map(at), self.start.eq(0)).registers()
        });
        let board = Board::new(b, &own, abreast);
        board.post(&own);
        let [zero, rounds, one] = [0, team.ilog2().into(), 1].map(|n| b.int(Lane::I32, n));
        let seat = self.seat.to(Lane::I32);
        b.fold([zero, rounds, one], &own, |round, own| {
            let distance = one << round;
            let own = b.when(distance.le(seat), own, || {
                let is_first = self.block.eq(0) & seat.lt(distance * 2);
                board.read(distance).then(b, &Affine::from_registers(own), is_first).registers()
            });
            b.barrier();
            board.post(&own);
            own
        });
        board
    }

    /// Writes the map of the whole block.
    fn store_total(&self, totals: &Maps) {
        let (b, board, index) = (self.draft, self.scan(), self.index(self.block));
        b.only_if(Some(self.has_line & self.seat.eq(self.blocking.team - 1)), || {
            let total = board.read(b.int(Lane::I32, 0));
            totals.factors.numbers(b).store(index, &total.factor);
            totals.terms.numbers(b).store(index, &total.term);
            if let Some((exponents, exponent)) = totals.exponents.as_ref().zip(total.exponent) {
                exponents.numbers(b).store(index, &[exponent]);
            }
        });
    }

    /// Writes the values of the run, given the last value of each block.
    fn finish(&self, block_ends: Option<&View<3>>, result: &View<3>) {
        let (b, is_in_first_block) = (self.draft, self.block.eq(0));
        let mut before = match block_ends {
            Some(ends) => ends.numbers(b).load(self.index((self.block - 1).max(0))),
            None => self.terms.zero(),
        };
        if self.blocking.team > 1 {
            let board = self.scan();
            before = b.when(!self.seat.eq(0), &before, || {
                let earlier = board.read(b.int(Lane::I32, 1));
                select(is_in_first_block, &earlier.term, &earlier.apply(b, &before))
            });
        }
        b.only_if(Some(self.has_line), || {
            b.fold(self.onwards(self.start), &before, |at, before| {
                let map = self.map(at);
                let y = select(at.eq(0), &map.term, &map.apply(b, before));
                result.numbers(b).store(self.index(at), &y);
                y
            });
        });
    }
}

/// A map for each thread, in shared memory.
struct Board<'a> {
    draft: &'a Draft,
    registers: Vec<Memory>,
    /// The distance between the threads of neighbouring seats.
    stride: usize,
}

impl<'a> Board<'a> {
    fn new(draft: &'a Draft, model: &[Num], stride: usize) -> Self {
        let registers = model.iter().map(|value| draft.shared(value.lane(), THREADS)).collect();
        Self { draft, registers, stride }
    }

    /// Sets this thread's map, and waits for the others to set theirs.
    fn post(&self, map: &[Num<'a>]) {
        for (&array, &value) in self.registers.iter().zip(map) {
            self.draft.store(array, self.draft.thread(), value);
        }
        self.draft.barrier();
    }

    /// The map of the thread that sits so many seats earlier.
    fn read(&self, seats: Num<'a>) -> Affine<'a> {
        let thread = self.draft.thread() - seats * self.stride;
        let load = |&array: &Memory| self.draft.load(array, thread);
        Affine::from_registers(&self.registers.iter().map(load).collect::<Nums>())
    }
}
