//! Masks: making, combining and using them.
//!
//! AVX-512 has a register with a bit per lane, where the bits past the last lane mean nothing.
//! AVX2 has a vector with all ones in the lanes that are set. It keeps the width of the numbers
//! that it came from until it meets the other width.

use iced_x86::Code;
use jounce_ir::Compare;

use super::{Selector, width};
use crate::cpu::wide::Isa;
use crate::cpu::wide::machine::Operand::{self, Byte, Reg, RegOrMem};
use crate::cpu::wide::machine::{Inst, Size, Value};
use crate::cpu::wide::opcodes::{self, ByLane};
use crate::lanes::{self, Lane, LaneOp};

/// A bitwise operation, on vectors and on mask registers.
type Logic = (&'static ByLane, Code);

const AND: Logic = (&opcodes::AND, Code::VEX_Kandw_kr_kr_kr);
const AND_NOT: Logic = (&opcodes::AND_NOT, Code::VEX_Kandnw_kr_kr_kr);
const OR: Logic = (&opcodes::OR, Code::VEX_Korw_kr_kr_kr);
const XOR: Logic = (&opcodes::XOR, Code::VEX_Kxorw_kr_kr_kr);

impl Selector<'_> {
    /// An operation whose operands are all masks.
    pub(super) fn mask_op(&mut self, op: LaneOp, args: &[lanes::Reg]) -> Value {
        let (first, last) = (self.value(args[0]), self.value(args[args.len() - 1]));
        match op {
            LaneOp::And => self.logic(AND, first, last),
            LaneOp::Or => self.logic(OR, first, last),
            LaneOp::Xor => self.logic(XOR, first, last),
            LaneOp::Not => self.not(first),
            LaneOp::Select => {
                let chosen = self.value(args[1]);
                let (set, clear) =
                    (self.logic(AND, first, chosen), self.logic(AND_NOT, first, last));
                self.logic(OR, set, clear)
            }
            _ => unreachable!("{op:?} takes numbers, not masks"),
        }
    }

    fn logic(&mut self, (on_vectors, on_masks): Logic, a: Value, b: Value) -> Value {
        if self.isa == Isa::Avx512 {
            return self.define(Size::Mask, Inst::new(on_masks, &[Reg(a), Reg(b)]));
        }
        let lane = if a.size == b.size && a.size == Size::Xmm { Lane::I32 } else { self.widest };
        let (a, b) = (self.mask_for(a, lane), self.mask_for(b, lane));
        self.binary(on_vectors, lane, a, b)
    }

    fn not(&mut self, mask: Value) -> Value {
        if self.isa == Isa::Avx512 {
            return self.define(Size::Mask, Inst::new(Code::VEX_Knotw_kr_kr, &[Reg(mask)]));
        }
        let ones = self.pattern(mask.size, u64::MAX);
        self.binary(&opcodes::XOR, Lane::Mask, mask, ones)
    }

    /// A mask in the form that goes with numbers of some type.
    pub(super) fn mask_for(&mut self, mask: Value, lane: Lane) -> Value {
        match (mask.size, self.size(lane)) {
            (Size::Xmm, Size::Ymm) => self.emit(opcodes::I32_TO_I64, Size::Ymm, &[RegOrMem(mask)]),
            (Size::Ymm, Size::Xmm) => self.low_halves(mask),
            _ => mask,
        }
    }

    /// Clears the zero flag if any lane is set.
    pub(super) fn test_any(&mut self, mask: Value) {
        let code = match (self.isa, self.lanes) {
            (Isa::Avx2, _) => opcodes::TEST.code(self.isa, mask.size),
            (Isa::Avx512, 8) => Code::VEX_Kortestb_kr_kr,
            (Isa::Avx512, _) => Code::VEX_Kortestw_kr_kr,
        };
        self.effect(Inst::new(code, &[Reg(mask), Reg(mask)]));
    }

    /// The mask of the lanes below a count, for numbers of some type.
    pub(super) fn first_lanes(&mut self, count: Value, lane: Lane) -> Value {
        if let Some(count) = self.known(count) {
            return self.constant_mask(lane, |number| (number as i64) < count);
        }
        let lane = if self.isa == Isa::Avx2 && width(lane) == 8 { Lane::I64 } else { Lane::I32 };
        if let Some(made) = self.count_masks.iter().find(|made| (made.0, made.1) == (count, lane)) {
            return made.2;
        }
        let (numbers, counts) = (self.lane_numbers(lane), self.splat(count, lane));
        let mask = self.compare(Compare::Lt, lane, numbers, counts);
        self.count_masks.push((count, lane, mask));
        mask
    }

    pub(super) fn compare_regs(&mut self, compare: Compare, a: lanes::Reg, b: lanes::Reg) -> Value {
        let lane = self.lane(a);
        if !opcodes::COMPARE.of(lane).exists(self.isa) {
            let (a, b) = (self.value(a), self.value(b));
            return self.compare_integers(compare, lane, a, b);
        }
        // A constant goes last, where it can stay in memory.
        let swapped = self.bits(a).is_some();
        let (a, b) = if swapped { (b, a) } else { (a, b) };
        let (a, b) = (self.value(a), self.source(b));
        self.compare_by(predicate(compare, lane, swapped), lane, a, b)
    }

    pub(super) fn compare(&mut self, compare: Compare, lane: Lane, a: Value, b: Value) -> Value {
        if opcodes::COMPARE.of(lane).exists(self.isa) {
            self.compare_by(predicate(compare, lane, false), lane, a, RegOrMem(b))
        } else {
            self.compare_integers(compare, lane, a, b)
        }
    }

    fn compare_by(&mut self, predicate: u8, lane: Lane, a: Value, b: Operand) -> Value {
        let size = if self.isa == Isa::Avx512 { Size::Mask } else { a.size };
        self.define(
            size,
            self.inst(opcodes::COMPARE.of(lane), a.size, &[Reg(a), b, Byte(predicate)]),
        )
    }

    /// AVX2 has only `==` and `>`.
    fn compare_integers(&mut self, compare: Compare, lane: Lane, a: Value, b: Value) -> Value {
        let mask = match compare {
            Compare::Eq | Compare::Ne => self.binary(&opcodes::EQUAL, lane, a, b),
            Compare::Lt => self.binary(&opcodes::GREATER, lane, b, a),
            Compare::Le => self.binary(&opcodes::GREATER, lane, a, b),
        };
        if matches!(compare, Compare::Ne | Compare::Le) { self.not(mask) } else { mask }
    }

    pub(super) fn select_regs(&mut self, mask: lanes::Reg, a: lanes::Reg, b: lanes::Reg) -> Value {
        let (lane, mask) = (self.lane(a), self.value(mask));
        if self.bits(b) == Some(0) {
            let a = self.source(a);
            return self.keep(lane, mask, a);
        }
        if self.bits(a) == Some(0) && self.isa == Isa::Avx2 {
            let operands = [Reg(self.mask_for(mask, lane)), self.source(b)];
            return self.emit(opcodes::AND_NOT.of(lane), self.size(lane), &operands);
        }
        let (a, b) = (self.source(a), self.value(b));
        self.blend(lane, mask, a, b)
    }

    /// `a` where the mask is set, else `b`.
    pub(super) fn blend(&mut self, lane: Lane, mask: Value, a: Operand, b: Value) -> Value {
        let (blend, mask) = (opcodes::BLEND.of(lane), self.mask_for(mask, lane));
        match self.isa {
            Isa::Avx2 => self.emit(blend, b.size, &[Reg(b), a, Reg(mask)]),
            Isa::Avx512 => self.define(b.size, self.inst(blend, b.size, &[Reg(b), a]).masked(mask)),
        }
    }

    /// `a` where the mask is set, else zero.
    pub(super) fn keep(&mut self, lane: Lane, mask: Value, a: Operand) -> Value {
        if self.isa == Isa::Avx512 {
            let zero = self.constant(lane, 0);
            return self.blend(lane, mask, a, zero);
        }
        let mask = self.mask_for(mask, lane);
        self.emit(opcodes::AND.of(lane), mask.size, &[Reg(mask), a])
    }
}

/// The immediate of a comparison, whose operands may have changed places.
fn predicate(compare: Compare, lane: Lane, swapped: bool) -> u8 {
    // For floats the plain negations would hold for NaN, so they take the ordered `>` and `>=`.
    let ordered = if lane.is_float() { 8 } else { 0 };
    match (compare, swapped) {
        (Compare::Eq, _) => 0,
        (Compare::Ne, _) => 4,
        (Compare::Lt, false) => 1,
        (Compare::Le, false) => 2,
        (Compare::Lt, true) => 6 + ordered,
        (Compare::Le, true) => 5 + ordered,
    }
}
