//! Conversions between lane types, and moves between lanes.

use iced_x86::Code;

use super::constants::bits_where;
use super::{Selector, width};
use crate::cpu::wide::machine::Operand::{self, Byte, Reg, RegOrMem};
use crate::cpu::wide::machine::{Inst, Size, Value};
use crate::cpu::wide::{Isa, opcodes};
use crate::lanes::{self, Lane};

/// Immediates that shuffle four elements.
const SWAP_NEIGHBOURS: u8 = 0b10_11_00_01;
const SWAP_PAIRS: u8 = 0b01_00_11_10;

impl Selector<'_> {
    pub(super) fn convert(&mut self, reg: lanes::Reg, to: Lane) -> Value {
        use Lane::{F32, F64, I32, I64};
        let from = self.lane(reg);
        let opcode = match (from, to) {
            (I32, I64) => opcodes::I32_TO_I64,
            (I32, F32) => opcodes::I32_TO_F32,
            (I32, F64) => opcodes::I32_TO_F64,
            (I64, I32) => opcodes::I64_TO_I32,
            (I64, F32) => opcodes::I64_TO_F32,
            (I64, F64) => opcodes::I64_TO_F64,
            (F32, I32) => opcodes::F32_TO_I32,
            (F32, I64) => opcodes::F32_TO_I64,
            (F32, F64) => opcodes::F32_TO_F64,
            (F64, I32) => opcodes::F64_TO_I32,
            (F64, I64) => opcodes::F64_TO_I64,
            (F64, F32) => opcodes::F64_TO_F32,
            _ => return self.value(reg),
        };
        if !opcode.exists(self.isa) {
            let value = self.value(reg);
            return match (from, to) {
                (I64, I32) => self.low_halves(value),
                (I64, F64) => self.i64_to_f64(value),
                _ => self.convert_each(value, from, to),
            };
        }
        let source = match (from, to) {
            // These two cannot broadcast an operand.
            (I32, I64) | (I64, I32) => Reg(self.value(reg)),
            _ => self.source(reg),
        };
        let larger = self.size(if width(from) > width(to) { from } else { to });
        self.define(self.size(to), self.inst(opcode, larger, &[source]))
    }

    /// The lower half of each 64-bit lane of an AVX2 register, side by side.
    pub(super) fn low_halves(&mut self, value: Value) -> Value {
        self.permute(Reg(value), Size::Ymm, |element| 2 * element % 8).view(Size::Xmm)
    }

    /// Puts each half of an integer in the mantissa of a large power of two. Taking the powers
    /// away is exact, so only the sum of the halves rounds.
    fn i64_to_f64(&mut self, value: Value) -> Value {
        const TWO_52: u64 = 0x4330_0000_0000_0000;
        const TWO_84_PLUS_63: u64 = 0x4530_0000_8000_0000;
        const ALL_THREE: u64 = 0x4530_0000_8010_0000;
        let [two_52, bias, all_three] =
            [TWO_52, TWO_84_PLUS_63, ALL_THREE].map(|bits| self.pattern(value.size, bits));
        let operands = [Reg(value), RegOrMem(two_52), Byte(0b1010_1010)];
        let low = self.emit(opcodes::BLEND_BY, value.size, &operands);
        let high = self.high_halves(value);
        let high = self.binary(&opcodes::XOR, Lane::I64, high, bias);
        let high = self.binary(&opcodes::SUB, Lane::F64, high, all_three);
        self.binary(&opcodes::ADD, Lane::F64, high, low)
    }

    /// Converts between `I64` and a float on AVX2.
    fn convert_each(&mut self, value: Value, from: Lane, to: Lane) -> Value {
        self.lane_by_lane(&[value], from, to, |this, [source, _], result| {
            let (converted, store) = if from == Lane::I64 {
                let operands = [Reg(this.pattern(Size::Xmm, 0)), source];
                let convert = Inst::new(Code::VEX_Vcvtsi2ss_xmm_xmm_rm64, &operands);
                (this.define(Size::Xmm, convert), Code::VEX_Vmovss_m32_xmm)
            } else {
                let code = match from {
                    Lane::F32 => Code::VEX_Vcvttss2si_r64_xmmm32,
                    _ => Code::VEX_Vcvttsd2si_r64_xmmm64,
                };
                (this.define(Size::Word, Inst::new(code, &[source])), Code::Mov_rm64_r64)
            };
            this.effect(Inst::new(store, &[result, Reg(converted)]));
        })
    }

    pub(super) fn splat(&mut self, word: Value, lane: Lane) -> Value {
        if let Some(word) = self.known(word) {
            return self.constant(lane, word as u64);
        }
        let low = self.emit(opcodes::LOAD_64, Size::Xmm, &[RegOrMem(word)]);
        let broadcast =
            if width(lane) == 4 { opcodes::BROADCAST_32 } else { opcodes::BROADCAST_64 };
        self.emit(broadcast, self.size(lane), &[Reg(low)])
    }

    /// Exchanges each run of so many bytes with its neighbour.
    pub(super) fn swap(&mut self, value: Value, bytes: usize) -> Value {
        let (size, value) = (value.size, Reg(value));
        match bytes {
            4 => self.emit(opcodes::SHUFFLE_32, size, &[value, Byte(SWAP_NEIGHBOURS)]),
            8 => self.emit(opcodes::SHUFFLE_32, size, &[value, Byte(SWAP_PAIRS)]),
            16 => self.emit(opcodes::SHUFFLE_64, size, &[value, Byte(SWAP_PAIRS)]),
            _ => self.emit(opcodes::SHUFFLE_128, size, &[value, value, Byte(SWAP_PAIRS)]),
        }
    }

    /// Moves the lanes of each vector into place, and then blends the two.
    pub(super) fn shuffle(&mut self, pair: [lanes::Reg; 2], order: &[u8]) -> Value {
        let (lane, lanes) = (self.lane(pair[0]), self.lanes);
        let (size, words) = (self.size(lane), width(lane) / 4);
        let side = |i: usize| usize::from(order[i]) / lanes;
        let placed = [0, 1].map(|own| {
            let from = |i: usize| if side(i) == own { usize::from(order[i]) % lanes } else { i };
            (0..lanes).any(|i| side(i) == own).then(|| {
                let value = self.value(pair[own]);
                if (0..lanes).all(|i| from(i) == i) {
                    return value;
                }
                self.permute(Reg(value), size, |word| from(word / words) * words + word % words)
            })
        });
        match placed {
            [Some(a), Some(b)] if self.isa == Isa::Avx2 => {
                let second = bits_where(lanes * words, |word| side(word / words) == 1);
                self.emit(opcodes::BLEND_BY, size, &[Reg(a), RegOrMem(b), Byte(second as u8)])
            }
            [Some(a), Some(b)] => {
                let second = self.constant_mask(lane, |i| i < lanes && side(i) == 1);
                self.blend(lane, second, RegOrMem(b), a)
            }
            [a, b] => a.or(b).expect("each lane comes from one of the two"),
        }
    }

    /// Gives each 32-bit element of the result the one of `source` that `from` names.
    pub(super) fn permute(
        &mut self,
        source: Operand,
        size: Size,
        from: impl Fn(usize) -> usize,
    ) -> Value {
        if size == Size::Xmm {
            let order = (0..4).map(|element| (from(element) as u8) << (2 * element)).sum();
            return self.emit(opcodes::SHUFFLE_32, size, &[source, Byte(order)]);
        }
        let indices = self.table(size, 4, |element| from(element) as u64);
        self.emit(opcodes::PERMUTE, size, &[Reg(indices), source])
    }
}
