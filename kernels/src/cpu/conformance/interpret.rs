//! A plain interpreter of the vector IR, on memory that exists wherever it is touched.

use std::collections::BTreeMap;

use jounce_ir::DType;

use crate::cpu::vector::{Access, Expr, Function, Loop, Stmt, Ty};
use crate::lanes::reference::apply;
use crate::lanes::{Lane, Reg};

/// The address bits above this number the buffers.
const BUFFER_SHIFT: u32 = 48;

/// What a function is given.
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Word(i64),
    Buffer(DType),
}

/// A cell that was read or written.
#[derive(Clone, Copy)]
pub struct Cell {
    pub before: u64,
    pub after: u64,
}

/// The cells of one buffer that were touched, by their distance in bytes from its base.
pub type Touched = BTreeMap<i64, Cell>;

/// Runs a function and returns what it touched, per argument. `fresh` makes up a cell's contents.
pub fn interpret(
    function: &Function,
    args: &[Argument],
    fresh: &mut dyn FnMut(DType) -> u64,
) -> Vec<Touched> {
    let values = vec![Vec::new(); function.types.len()];
    let memory = vec![Touched::new(); args.len()];
    let mut machine = Machine { function, args, fresh, values, memory };
    machine.block(&function.body);
    machine.memory
}

struct Machine<'a> {
    function: &'a Function,
    args: &'a [Argument],
    fresh: &'a mut dyn FnMut(DType) -> u64,
    /// The bits of each register's lanes. A word has one.
    values: Vec<Vec<u64>>,
    memory: Vec<Touched>,
}

impl Machine<'_> {
    fn block(&mut self, body: &[Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::Let(reg, expr) => self.values[reg.index()] = self.expr(*reg, expr),
                Stmt::Store(access, reg) => {
                    let low_bits = u64::MAX >> (64 - 8 * access.cell.size());
                    for lane in 0..self.count(access) {
                        self.cell(access, lane).after = self.values[reg.index()][lane] & low_bits;
                    }
                }
                Stmt::Loop(info) => self.repeat(info),
            }
        }
    }

    fn repeat(&mut self, info: &Loop) {
        self.set_carries(info, info.carries.iter().map(|carry| carry.init));
        let mut counter = self.word(info.start);
        while counter < self.word(info.end) {
            self.values[info.counter.index()] = vec![counter as u64];
            self.block(&info.body);
            if !info.again.is_some_and(|mask| self.values[mask.index()].contains(&1)) {
                counter += i64::from(info.step);
            }
            self.set_carries(info, info.carries.iter().map(|carry| carry.next));
        }
    }

    fn set_carries(&mut self, info: &Loop, sources: impl Iterator<Item = Reg>) {
        let values: Vec<_> = sources.map(|reg| self.values[reg.index()].clone()).collect();
        for (carry, value) in info.carries.iter().zip(values) {
            self.values[carry.value.index()] = value;
        }
    }

    fn expr(&mut self, reg: Reg, expr: &Expr) -> Vec<u64> {
        let lanes = 0..self.function.lanes;
        let word = match expr {
            Expr::Arg(index) => match self.args[*index] {
                Argument::Word(word) => word,
                Argument::Buffer(_) => (*index as i64) << BUFFER_SHIFT,
            },
            Expr::Word(word) => *word,
            Expr::AddScaled(a, b, by) => {
                self.word(*a).wrapping_add(self.word(*b).wrapping_mul(*by))
            }
            Expr::AndWord(a, bits) => self.word(*a) & bits,
            Expr::MinWord(a, b) => self.word(*a).min(self.word(*b)),
            Expr::Any(mask) => self.values[mask.index()].contains(&1).into(),
            _ => return lanes.map(|lane| self.lane_of(reg, expr, lane)).collect(),
        };
        vec![word as u64]
    }

    fn lane_of(&mut self, reg: Reg, expr: &Expr, lane: usize) -> u64 {
        match expr {
            Expr::Const(bits) => *bits,
            Expr::Splat(word) if self.lane(reg) == Lane::I32 => (self.word(*word) as u32).into(),
            Expr::Splat(word) => self.word(*word) as u64,
            Expr::LaneNumbers => lane as u64,
            Expr::Lanes(op, args) => {
                let bits: Vec<u64> =
                    args.iter().map(|arg| self.values[arg.index()][lane]).collect();
                apply(*op, self.lane(args[args.len() - 1]), &bits)
            }
            Expr::Swap(vector, distance) => self.values[vector.index()][lane ^ distance],
            Expr::Shuffle(pair, order) => {
                let (from, lanes) = (usize::from(order[lane]), self.function.lanes);
                self.values[pair[from / lanes].index()][from % lanes]
            }
            Expr::Load(access) if lane < self.count(access) => self.cell(access, lane).after,
            Expr::Load(_) => 0,
            _ => unreachable!("{expr:?} is a word"),
        }
    }

    fn cell(&mut self, access: &Access, lane: usize) -> &mut Cell {
        let index = access.index.map_or(0, |index| self.word(index));
        let cells = index + i64::from(access.offset) + lane as i64 * access.stride;
        let address = self.word(access.base) + cells * access.cell.size() as i64;
        let buffer = (address + (1 << (BUFFER_SHIFT - 1))) >> BUFFER_SHIFT;
        self.memory[buffer as usize].entry(address - (buffer << BUFFER_SHIFT)).or_insert_with(
            || {
                let bits = (self.fresh)(access.cell);
                Cell { before: bits, after: bits }
            },
        )
    }

    fn count(&self, access: &Access) -> usize {
        access.count.map_or(self.function.lanes, |count| self.word(count) as usize)
    }

    fn word(&self, reg: Reg) -> i64 {
        self.values[reg.index()][0] as i64
    }

    fn lane(&self, reg: Reg) -> Lane {
        match self.function.types[reg.index()] {
            Ty::Vector(lane) => lane,
            Ty::Word => panic!("{reg:?} is a word"),
        }
    }
}
