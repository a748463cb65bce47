//! Loads and stores that touch only the bytes of their own lanes.
//!
//! Memory is moved as integers of the cell's size, which lie in the low lanes of a vector. Only
//! [`Translator::decode`] and [`Translator::encode`] know what a cell means.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};
use jounce_ir::DType;

use super::BYTES;
use super::translate::{Translator, int, vector_of};
use crate::cpu::vector::Access;
use crate::lanes::{Reg, lane_of};

const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

/// An access with its address worked out.
struct Place {
    /// The vector of cells.
    ty: Type,
    first: Value,
    /// The bytes from one lane to the next.
    stride: i64,
    /// The lanes that may take part.
    lanes: usize,
    /// The last lane that does, if that is not known until run time.
    last: Option<Value>,
}

impl Place {
    /// The bytes of the whole access, if one instruction can move them.
    fn span(&self) -> Option<usize> {
        let cell = self.ty.lane_type().bytes() as usize;
        let whole = self.stride == cell as i64 && self.last.is_none();
        (whole && self.lanes.is_power_of_two()).then_some(self.lanes * cell)
    }
}

impl Translator<'_> {
    pub fn load(&mut self, access: &Access) -> Value {
        let place = self.place(access);
        let mut cells = match place.span() {
            Some(BYTES) => self.at.ins().load(place.ty, FLAGS, place.first, 0),
            Some(bytes) if bytes >= 4 => {
                let bits = self.at.ins().load(int(bytes), FLAGS, place.first, 0);
                let vector = self.at.ins().scalar_to_vector(vector_of(int(bytes)), bits);
                self.bitcast(place.ty, vector)
            }
            _ if place.stride == 0 && place.lanes == self.lanes => {
                let cell = self.at.ins().load(place.ty.lane_type(), FLAGS, place.first, 0);
                self.at.ins().splat(place.ty, cell)
            }
            _ => (0..place.lanes).fold(self.constant(place.ty, |_| 0), |cells, lane| {
                let address = self.address(&place, lane);
                let cell = self.at.ins().load(place.ty.lane_type(), FLAGS, address, 0);
                self.at.ins().insertlane(cells, cell, lane as u8)
            }),
        };
        if let Some(last) = place.last {
            let numbers = self.constant(place.ty, |lane| lane as u64);
            let last = self.splat(place.ty, last);
            let beyond = self.at.ins().icmp(IntCC::SignedGreaterThan, numbers, last);
            cells = self.at.ins().band_not(cells, beyond);
        }
        self.decode(access.cell, cells)
    }

    pub fn store(&mut self, access: &Access, reg: Reg) {
        let place = self.place(access);
        let value = self.value(reg);
        let cells = self.encode(access.cell, value, place.ty);
        match place.span() {
            Some(BYTES) => _ = self.at.ins().store(FLAGS, cells, place.first, 0),
            Some(bytes) => {
                let vector = self.bitcast(vector_of(int(bytes)), cells);
                let bits = self.at.ins().extractlane(vector, 0);
                self.at.ins().store(FLAGS, bits, place.first, 0);
            }
            // Backwards, so that the last lane overwrites the lanes beyond it that land on its cell.
            None => {
                for lane in (0..place.lanes).rev() {
                    let address = self.address(&place, lane);
                    let cell = self.at.ins().extractlane(cells, lane as u8);
                    self.at.ins().store(FLAGS, cell, address, 0);
                }
            }
        }
    }

    /// A register's value from its cells.
    fn decode(&mut self, cell: DType, cells: Value) -> Value {
        let ty = self.vector(lane_of(cell));
        match cell {
            DType::Bool => {
                let mask = self.at.ins().ineg(cells);
                self.resize(mask, ty)
            }
            DType::U8 => {
                let halfway = self.at.ins().uwiden_low(cells);
                self.at.ins().uwiden_low(halfway)
            }
            DType::U16 => self.at.ins().uwiden_low(cells),
            _ => self.bitcast(ty, cells),
        }
    }

    /// The cells that hold a register's value.
    fn encode(&mut self, cell: DType, value: Value, cells: Type) -> Value {
        match cell {
            DType::Bool => {
                let mask = self.resize(value, cells);
                self.at.ins().ineg(mask)
            }
            DType::U8 | DType::U16 => {
                self.shuffle(cells, [value; 2], |lane| lane * 4 % BYTES / cell.size())
            }
            _ => self.bitcast(cells, value),
        }
    }

    fn place(&mut self, access: &Access) -> Place {
        let size = access.cell.size() as i64;
        let mut first = self.value(access.base);
        if let Some(index) = access.index {
            let index = self.value(index);
            first = self.add_scaled(first, index, size);
        }
        let first = self.displace(first, i64::from(access.offset) * size);
        let (lanes, last) = match access.count.map(|count| (count, self.known(count))) {
            None => (self.lanes, None),
            Some((_, Some(count))) => (self.lanes.min(count as usize), None),
            Some((count, None)) => {
                let count = self.value(count);
                (self.lanes, Some(self.at.ins().iadd_imm_s(count, -1)))
            }
        };
        let ty = vector_of(int(access.cell.size()));
        Place { ty, first, stride: access.stride.wrapping_mul(size), lanes, last }
    }

    /// Lanes beyond the last share its address, which spares a partial access any branch.
    fn address(&mut self, place: &Place, lane: usize) -> Value {
        match place.last {
            Some(last) if lane > 0 => {
                let lane = self.at.ins().iconst(int(8), lane as i64);
                let lane = self.at.ins().smin(lane, last);
                self.add_scaled(place.first, lane, place.stride)
            }
            _ => self.displace(place.first, place.stride.wrapping_mul(lane as i64)),
        }
    }

    fn displace(&mut self, address: Value, bytes: i64) -> Value {
        if bytes == 0 { address } else { self.at.ins().iadd_imm_s(address, bytes) }
    }
}
