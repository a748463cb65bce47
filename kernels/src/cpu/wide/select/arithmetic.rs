//! Lane operations on numbers.

use super::{Selector, width};
use crate::cpu::wide::machine::Operand::{self, Byte, RegOrMem};
use crate::cpu::wide::machine::{Form, Inst, Value};
use crate::cpu::wide::opcodes::{self, ByLane};
use crate::lanes::{Lane, LaneOp, Reg};

/// Rounding modes, with the bit that keeps an inexact result from being flagged.
const DOWN: u8 = 0b1001;
const TOWARDS_ZERO: u8 = 0b1011;

impl Selector<'_> {
    pub(super) fn lane_op(&mut self, op: LaneOp, args: &[Reg]) -> Value {
        let (a, b) = (args[0], args[args.len() - 1]);
        let lane = self.lane(b);
        let is_float = lane.is_float();
        let sign = 1 << (8 * width(lane) - 1);
        match op {
            _ if lane == Lane::Mask => self.mask_op(op, args),
            LaneOp::Compare(compare) => self.compare_regs(compare, a, b),
            LaneOp::Select => self.select_regs(a, args[1], b),
            LaneOp::Convert(to) => self.convert(a, to),
            LaneOp::Bitcast(_) => self.value(a),

            LaneOp::Mul | LaneOp::Min | LaneOp::Max | LaneOp::Abs | LaneOp::ShrSigned
                if lane == Lane::I64 && !opcodes::MUL.of(lane).exists(self.isa) =>
            {
                self.emulate_i64(op, a, b)
            }
            LaneOp::Add => self.commutative(&opcodes::ADD, a, b),
            LaneOp::Mul => self.commutative(&opcodes::MUL, a, b),
            LaneOp::And => self.commutative(&opcodes::AND, a, b),
            LaneOp::Or => self.commutative(&opcodes::OR, a, b),
            LaneOp::Xor => self.commutative(&opcodes::XOR, a, b),
            LaneOp::Sub => self.ordered(&opcodes::SUB, a, b),
            LaneOp::Min => self.ordered(&opcodes::MIN, a, b),
            LaneOp::Max => self.ordered(&opcodes::MAX, a, b),
            LaneOp::Div if is_float => self.ordered(&opcodes::DIV, a, b),
            LaneOp::Div if lane == Lane::I32 => self.divide_i32(a, b),
            LaneOp::Div => self.divide_i64(a, b),
            LaneOp::Fma => self.fma([a, args[1], b]),
            LaneOp::MulHigh => self.multiply_high(a, b),
            LaneOp::Shl => self.shift(&opcodes::SHL, &opcodes::SHL_BY, a, b),
            LaneOp::ShrUnsigned => self.shift(&opcodes::SHR, &opcodes::SHR_BY, a, b),
            LaneOp::ShrSigned => self.shift(&opcodes::SAR, &opcodes::SAR_BY, a, b),

            LaneOp::Sqrt => self.unary(&opcodes::SQRT, a, None),
            LaneOp::Floor => self.unary(&opcodes::ROUND, a, Some(DOWN)),
            LaneOp::Trunc => self.unary(&opcodes::ROUND, a, Some(TOWARDS_ZERO)),
            LaneOp::Not => self.with_constant(&opcodes::XOR, u64::MAX, a),
            LaneOp::Abs if is_float => self.with_constant(&opcodes::AND, !sign, a),
            LaneOp::Abs => self.unary(&opcodes::ABS, a, None),
            LaneOp::Neg if is_float => self.with_constant(&opcodes::XOR, sign, a),
            LaneOp::Neg => {
                let operands = [Operand::Reg(self.constant(lane, 0)), self.source(a)];
                self.emit(opcodes::SUB.of(lane), self.size(lane), &operands)
            }
        }
    }

    /// An instruction on two values of one size, taken as lanes of some type.
    pub(super) fn binary(&mut self, op: &ByLane, lane: Lane, a: Value, b: Value) -> Value {
        self.emit(op.of(lane), a.size, &[Operand::Reg(a), RegOrMem(b)])
    }

    fn unary(&mut self, op: &ByLane, a: Reg, immediate: Option<u8>) -> Value {
        let (lane, source) = (self.lane(a), self.source(a));
        let mut inst = self.inst(op.of(lane), self.size(lane), &[source]);
        inst.operands[1] = immediate.map(Byte);
        self.define(self.size(lane), inst)
    }

    fn ordered(&mut self, op: &ByLane, a: Reg, b: Reg) -> Value {
        let (lane, operands) = (self.lane(a), [Operand::Reg(self.value(a)), self.source(b)]);
        self.emit(op.of(lane), self.size(lane), &operands)
    }

    fn commutative(&mut self, op: &ByLane, a: Reg, b: Reg) -> Value {
        let operands = self.sources([a, b]);
        self.either_way(op, self.lane(a), operands)
    }

    fn with_constant(&mut self, op: &ByLane, bits: u64, a: Reg) -> Value {
        let lane = self.lane(a);
        let operands = [self.source(a), RegOrMem(self.constant(lane, bits))];
        self.either_way(op, lane, operands)
    }

    fn either_way(&mut self, op: &ByLane, lane: Lane, operands: [Operand; 2]) -> Value {
        let size = self.size(lane);
        self.define(size, self.inst(op.of(lane), size, &operands).form(Form::Commutes))
    }

    fn fma(&mut self, args: [Reg; 3]) -> Value {
        let (lane, operands) = (self.lane(args[0]), self.sources(args));
        let size = self.size(lane);
        let [order_132, order_213, order_231] =
            [&opcodes::FMA_132, &opcodes::FMA_213, &opcodes::FMA_231]
                .map(|order| order.of(lane).code(self.isa, size));
        self.define(size, Inst::new(order_132, &operands).form(Form::Fma { order_213, order_231 }))
    }

    fn shift(&mut self, by_lanes: &ByLane, by_immediate: &ByLane, a: Reg, amount: Reg) -> Value {
        let Some(amount) = self.bits(amount) else { return self.ordered(by_lanes, a, amount) };
        let (lane, a) = (self.lane(a), self.value(a));
        self.emit(by_immediate.of(lane), a.size, &[Operand::Reg(a), Byte(amount as u8)])
    }
}
