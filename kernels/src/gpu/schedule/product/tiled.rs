//! Products whose groups pass the factors through shared memory, a pair of panels at a time.

use jounce_ir::DType;

use super::blocking::Blocking;
use super::factors::{Product, Reader};
use super::panel::{Panel, Shared};
use super::target::Target;
use super::unit::Worker;
use super::{divide, divide_among, repeat};
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::Draft;
use crate::gpu::script::{Command, Script};
use crate::gpu::shader::Memory;
use crate::lanes::{Lane, lane_of};

pub fn command(script: &Script, product: &Product, blocking: &Blocking, target: Target) -> Command {
    let b = &Draft::new(blocking.threads);
    let tile = Tile::new(b, target.lane(script, product), product, blocking);
    let Blocking { unit, grid, .. } = *blocking;
    let (number, member) = divide(tile.thread, unit.threads);
    let (rest, across) = divide(number, grid[1]);
    let (slice, down) = divide(rest, grid[0]);
    let panels = &[0, 1].map(|side| tile.panel(side));
    let worker = Worker { b, product, panels, unit, grid, place: [down, across], member };

    let sums = tile.multiply(&worker, slice);
    // Through shared memory the slices meet, and each thread gets consecutive results.
    let runs = worker.runs();
    for (&[row, column], sums) in runs.iter().zip(sums.chunks(sums.len() / runs.len())) {
        let cells: Nums = sums.iter().map(|sum| sum.bitcast(lane_of(tile.word))).collect();
        tile.sums().store([slice * blocking.tile()[0] + row, column], &cells);
    }
    b.barrier();
    tile.write(target);
    b.finish("product", blocking.groups(product))
}

/// The work of one group.
struct Tile<'a> {
    b: &'a Draft,
    product: &'a Product,
    blocking: &'a Blocking,
    thread: Num<'a>,
    /// Which product of the batch, which split of its terms, and the first row and column.
    matrix: Num<'a>,
    split: Num<'a>,
    corner: [Num<'a>; 2],
    memory: Memory,
    /// What the factors' cells are read as. Tensor cores take the bits of halves.
    word: DType,
}

impl<'a> Tile<'a> {
    fn new(b: &'a Draft, lane: Lane, product: &'a Product, blocking: &'a Blocking) -> Self {
        let (tiles, tile) = (blocking.tiles(product), blocking.tile());
        let (rest, across) = divide(b.group().to(lane), tiles[1]);
        let (rest, down) = divide_among(b, rest, product.count() * blocking.splits, tiles[0]);
        let (matrix, split) = divide(rest, blocking.splits);
        let word = if blocking.unit.is_tensor_core() { DType::U16 } else { product.dtype.real() };
        let memory = b.shared(lane_of(word), blocking.shared(product) * product.parts());
        let (thread, corner) = (b.thread().to(lane), [down * tile[0], across * tile[1]]);
        Self { b, product, blocking, thread, matrix, split, corner, memory, word }
    }

    fn shared(&self, start: usize, pitch: usize) -> Shared<'a> {
        Shared { b: self.b, memory: self.memory, parts: self.product.parts(), start, pitch }
    }

    fn sums(&self) -> Shared<'a> {
        self.shared(0, self.blocking.sums(self.product)[1])
    }

    /// The terms that a round takes.
    fn stride(&self) -> usize {
        self.blocking.depth * self.blocking.unit.packed()
    }

    fn panel(&self, side: usize) -> Panel<'a> {
        let &Self { b, product, blocking, .. } = self;
        let lines = blocking.tile()[side];
        let overshoots = [
            !product.sides()[side].is_multiple_of(lines),
            blocking.splits * blocking.rounds * self.stride() > product.terms(),
        ];
        let reader = Reader::new(b, product, side, self.word, self.matrix, overshoots);
        let start = side * blocking.panel(product, 0).iter().product::<usize>();
        let shared = self.shared(start, blocking.panel(product, side)[1]);
        Panel::new(shared, reader, product, blocking, (self.corner[side], lines))
    }

    /// One thread's sums. Each round's panels are on their way while the last ones are multiplied.
    fn multiply(&self, worker: &Worker<'a>, slice: Num<'a>) -> Nums<'a> {
        let (b, lane, slices) = (self.b, self.thread.lane(), self.blocking.slices());
        let Blocking { unit, depth, rounds, .. } = *self.blocking;
        let count = unit.tile[0] * unit.tile[1] * self.product.parts() / unit.threads;
        let zeros = vec![b.int(lane_of(self.product.sum_dtype()), 0); count];
        let fetch = |term| worker.panels.each_ref().map(|panel| panel.fetch(term));

        let start = self.split * (rounds * self.stride());
        let [left, right] = fetch(start);
        let init = [&zeros[..], &left, &right].concat();
        let mut last = repeat(b, lane, rounds, &init, |round, carried| {
            let (sums, fetched) = carried.split_at(count);
            let term = start + round * self.stride();
            worker.panels[0].fill(term, &fetched[..left.len()]);
            worker.panels[1].fill(term, &fetched[left.len()..]);
            b.barrier();
            let next = match rounds {
                1 => fetched.to_vec(),
                _ => b.when(round.lt(rounds - 1), fetched, || fetch(term + self.stride()).concat()),
            };
            let sums = repeat(b, lane, depth / (slices * unit.step), sums, |step, sums| {
                worker.step((step * slices + slice) * unit.step, sums)
            });
            b.barrier();
            [sums, next].concat()
        });
        last.truncate(count);
        last
    }

    /// Adds up the slices' sums, and hands over those that the result has.
    fn write(&self, target: Target) {
        let &Self { b, product, blocking, thread, .. } = self;
        let ([height, width], [rows, columns]) = (blocking.tile(), product.sides());
        let rows = b.argument(thread.lane(), rows);
        let run = target.run(product, (height * width).div_ceil(blocking.threads));
        let turns = (height * width / run).div_ceil(blocking.threads);
        repeat(b, thread.lane(), turns, &[], |turn, _| {
            let (down, across) = divide((turn * blocking.threads + thread) * run, width);
            let (row, column) = (self.corner[0] + down, self.corner[1] + across);
            b.only_if(Some(down.lt(height) & row.lt(rows) & column.lt(columns)), || {
                let matrix = self.split * product.count() + self.matrix;
                let number = (matrix * rows + row) * columns + column;
                target.write(b, product, number, &self.totals([down, across], run));
            });
            Nums::new()
        });
    }

    /// A run of the tile's sums, over all slices.
    fn totals(&self, [down, across]: [Num<'a>; 2], run: usize) -> Nums<'a> {
        let (height, lane) = (self.blocking.tile()[0], lane_of(self.product.sum_dtype()));
        let load = |slice: usize| -> Nums<'a> {
            let cells = self.sums().load([down + slice * height, across], run);
            cells.into_iter().map(|cell| cell.bitcast(lane)).collect()
        };
        let add = |sums: Nums<'a>, more| sums.into_iter().zip(more).map(|(x, y)| x + y).collect();
        (1..self.blocking.slices()).map(load).fold(load(0), add)
    }
}
