//! Elements, and how they get into registers and out to memory.
//!
//! A register that holds `n` elements repeats them across its lanes. So a scalar needs no
//! broadcast, and no lane holds anything that could be slow or take a cold path by itself.

use std::ops::Range;

use jounce_ir::{DType, Op, Scalar};
use smallvec::SmallVec;

use super::cuts::{Pieces, chunks};
use super::{MAX_REGISTERS, MAX_WORK};
use crate::cpu::builder::Builder;
use crate::cpu::vector::{Access, MAX_LANES};
use crate::lanes::{Reg, cell_of};
use crate::math;

/// Where one real number is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    /// The bytes of a scalar.
    Constant([u8; 8]),
    /// In `lane` of a register, and again every `period` lanes.
    Held { reg: Reg, lane: u8, period: u8 },
    /// So many cells into a row of an operand.
    Cell(Row, u16),
}

/// An array in memory, or one step's slice of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Row {
    pub base: Reg,
    /// A word: the cells before it.
    pub index: Option<Reg>,
}

/// The elements of an array in row-major order. A complex one has all its real parts first.
pub type Array = Vec<Element>;

impl Element {
    pub fn constant(value: Scalar) -> Self {
        let mut bytes = [0; 8];
        bytes[..value.dtype().size()].copy_from_slice(&value.bytes()[..value.dtype().size()]);
        Self::Constant(bytes)
    }

    /// The elements of a register that holds so many.
    pub fn all_in(reg: Reg, count: usize) -> impl Iterator<Item = Self> {
        (0..count as u8).map(move |lane| Self::Held { reg, lane, period: count as u8 })
    }
}

/// The real numbers in each element of a dtype.
pub fn planes(dtype: DType) -> usize {
    1 + usize::from(dtype.is_complex())
}

impl Row {
    /// The `count` elements that lie here.
    pub fn array(self, dtype: DType, count: usize) -> Array {
        let planes = planes(dtype);
        let plane = |part| (0..count).map(move |i| Element::Cell(self, (i * planes + part) as u16));
        (0..planes).flat_map(plane).collect()
    }
}

/// A function under construction.
pub struct Emitter {
    pub b: Builder,
    pub lanes: usize,
    work: usize,
}

impl Emitter {
    pub fn new(lanes: usize) -> Self {
        Self { b: Builder::new(lanes), lanes, work: 0 }
    }

    /// Accounts for so many more elements, unless the function has grown too large.
    pub fn spend(&mut self, elements: usize) -> Option<()> {
        self.work += elements;
        (self.work <= MAX_WORK && self.b.size() <= MAX_REGISTERS).then_some(())
    }

    /// Applies an elementwise op to each piece of its operands, which have these real dtypes.
    pub fn map(
        &mut self,
        op: &Op,
        operands: &[(DType, &[Element])],
        pieces: &Pieces,
    ) -> Option<Array> {
        let mut result = Array::with_capacity(operands[0].1.len());
        for piece in pieces {
            self.spend(0)?;
            let is_uniform = |x: &[Element]| x.iter().all(|element| *element == x[0]);
            let uniform = operands.iter().all(|(_, x)| is_uniform(&x[piece.clone()]));
            let gather = |&(dtype, x): &(DType, &[Element])| self.gather(dtype, &x[piece.clone()]);
            let args: SmallVec<[Reg; 4]> = operands.iter().map(gather).collect();
            let reg = math::emit(&mut self.b, op, operands[operands.len() - 1].0, &args);
            let period = if uniform { 1 } else { piece.len() as u8 };
            result.extend((0..piece.len() as u8).map(|i| Element::Held {
                reg,
                lane: i % period,
                period,
            }));
        }
        Some(result)
    }

    /// A register that holds these elements, of which there is at least one.
    pub fn gather(&mut self, dtype: DType, elements: &[Element]) -> Reg {
        let mut held: SmallVec<[Element; MAX_LANES]> = elements.into();
        for i in 0..held.len() {
            match held[i] {
                Element::Constant(bytes) => {
                    let value = Scalar::from_bytes(dtype, &bytes[..dtype.size()]);
                    let reg = math::constant(&mut self.b, value);
                    let same = held.iter_mut().filter(|other| **other == Element::Constant(bytes));
                    same.for_each(|other| *other = Element::Held { reg, lane: 0, period: 1 });
                }
                Element::Cell(row, _) => self.load(dtype, row, &mut held),
                Element::Held { .. } => {}
            }
        }
        // For each lane, its register and the lane there, which is the same one if possible.
        let source = |i: usize| match held[i % held.len()] {
            Element::Held { reg, lane, period } if i as u8 % period == lane => (reg, i as u8),
            Element::Held { reg, lane, .. } => (reg, lane),
            _ => unreachable!("every element has been brought into a register"),
        };
        self.merge((0..self.lanes).map(source).collect())
    }

    /// Shuffles two registers into one until each lane has its source.
    fn merge(&mut self, mut sources: SmallVec<[(Reg, u8); MAX_LANES]>) -> Reg {
        // The oldest go first, so that what is the same in each step is merged before the loop.
        let mut regs: SmallVec<[Reg; MAX_LANES]> = sources.iter().map(|source| source.0).collect();
        regs.sort_unstable();
        regs.dedup();
        if regs.len() == 1 && sources.iter().zip(0..).all(|(source, i)| source.1 == i) {
            return regs[0];
        }
        loop {
            let pair = [regs[0], regs[1 % regs.len()]];
            let mut order = std::array::from_fn(|i| i as u8);
            for (&(reg, lane), from) in sources.iter().zip(&mut order) {
                if let Some(side) = pair.iter().position(|&own| own == reg) {
                    *from = (side * self.lanes) as u8 + lane;
                }
            }
            let merged = self.b.shuffle(pair, order);
            regs.retain(|reg| !pair.contains(reg) && *reg != merged);
            if regs.is_empty() && sources.iter().all(|source| pair.contains(&source.0)) {
                return merged;
            }
            regs.push(merged);
            for (source, i) in sources.iter_mut().zip(0..).filter(|(s, _)| pair.contains(&s.0)) {
                *source = (merged, i);
            }
        }
    }

    /// Loads the elements that lie in a row, in few accesses.
    fn load(&mut self, dtype: DType, row: Row, elements: &mut [Element]) {
        let cell_in_row = |element: &Element| match *element {
            Element::Cell(own, cell) if own == row => Some(usize::from(cell)),
            _ => None,
        };
        let mut cells: SmallVec<[usize; MAX_LANES]> =
            elements.iter().filter_map(cell_in_row).collect();
        cells.sort_unstable();
        cells.dedup();
        let mut left = &cells[..];
        while let [first, rest @ ..] = left {
            let gap = rest.first().map_or(1, |second| second - first);
            let spaced =
                left.iter().zip(0..).take_while(|&(&cell, i)| cell == first + i * gap).count();
            let near = left.partition_point(|cell| cell - first < self.lanes);
            let (taken, stride) = if spaced > near.max(2) { (spaced, gap) } else { (near, 1) };
            let last = left[taken - 1];
            let mut access = self.access(dtype, row, *first..first + (last - first) / stride + 1);
            access.stride = stride as i64;
            if taken == 1 {
                (access.stride, access.count) = (0, None);
            }
            let cell = self.b.load(access);
            let reg = math::decode(&mut self.b, dtype, cell);
            let period = if taken == 1 { 1 } else { self.lanes as u8 };
            for element in elements.iter_mut() {
                if let Some(cell) = cell_in_row(element).filter(|&cell| cell <= last) {
                    *element = Element::Held { reg, lane: ((cell - first) / stride) as u8, period };
                }
            }
            left = &left[taken..];
        }
    }

    /// Writes an array, a piece at a time.
    pub fn store(&mut self, dtype: DType, array: &[Element], pieces: Pieces, row: Row) {
        if dtype.is_complex() {
            let (re, im) = array.split_at(array.len() / 2);
            let cells: Array = re.iter().zip(im).flat_map(|(&re, &im)| [re, im]).collect();
            return self.store(dtype.real(), &cells, chunks(0..cells.len(), self.lanes), row);
        }
        for piece in pieces {
            let value = self.gather(dtype, &array[piece.clone()]);
            let (access, cell) =
                (self.access(dtype, row, piece), math::encode(&mut self.b, dtype, value));
            self.b.store(access, cell);
        }
    }

    fn access(&mut self, dtype: DType, Row { base, index }: Row, cells: Range<usize>) -> Access {
        let count = (cells.len() < self.lanes).then(|| self.b.word(cells.len()));
        Access { cell: cell_of(dtype), base, index, offset: cells.start as i32, stride: 1, count }
    }
}
