//! Instruction selection: from the vector IR to x86 instructions on virtual registers.
//!
//! This file walks the statements. Constants, arguments and loads with one user emit
//! nothing where they are defined, so that their users can take them as operands.

mod arithmetic;
mod cells;
mod constants;
mod convert;
mod emulate;
mod folding;
mod loops;
mod masks;
mod memory;
mod strided;
mod words;

use jounce_ir::{Error, Result};
use rustc_hash::FxHashMap;

use self::constants::Constant;
use super::Isa;
use super::machine::Operand::{self, Mem, RegOrMem};
use super::machine::{Address, Declaration, Home, Inst, Program, Size, Step, Value};
use super::opcodes::Opcode;
use crate::cpu::vector::{Expr, Function, Stmt, Ty};
use crate::lanes::{Lane, Reg};

/// Selects the instructions of a function.
pub fn select(function: &Function, isa: Isa) -> Result<Program> {
    let widest = match function.lanes {
        lanes if lanes == isa.bytes() / 8 => Lane::I64,
        lanes if lanes == isa.bytes() / 4 && !function.is_wide() => Lane::I32,
        lanes => {
            let cause = format!("{lanes} lanes of the widest type do not fill an {isa:?} register");
            return Err(Error::new("compile", cause));
        }
    };
    let mut selector = Selector {
        function,
        isa,
        lanes: function.lanes,
        widest,
        program: Program::default(),
        bindings: vec![Binding::Constant(0); function.types.len()],
        foldable: folding::foldable(function),
        constants: FxHashMap::default(),
        count_masks: Vec::new(),
    };
    selector.program.steps.reserve(function.types.len() + function.types.len() / 2);
    selector.program.values.reserve(function.types.len() + function.types.len() / 2);
    selector.block(&function.body);
    Ok(selector.program)
}

/// What a register of the vector IR has become.
#[derive(Clone, Copy)]
enum Binding {
    Value(Value),
    /// The bits of a word, or of each lane.
    Constant(u64),
    /// A load that its only user makes.
    Load(Address),
    /// Whether any lane of this mask is set. A loop can branch on that without making a word.
    Any(Value),
}

struct Selector<'a> {
    function: &'a Function,
    isa: Isa,
    lanes: usize,
    /// The integer type whose lanes fill a register.
    widest: Lane,
    program: Program,
    bindings: Vec<Binding>,
    foldable: Vec<bool>,
    constants: FxHashMap<Constant, Value>,
    /// The masks in scope that were made from run-time counts, each after its count and lane type.
    count_masks: Vec<(Value, Lane, Value)>,
}

impl Selector<'_> {
    fn block(&mut self, body: &[Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::Let(reg, expr) => self.bindings[reg.index()] = self.expr(*reg, expr),
                Stmt::Store(access, reg) => self.store(access, *reg),
                Stmt::Loop(info) => self.vector_loop(info),
            }
        }
    }

    fn expr(&mut self, reg: Reg, expr: &Expr) -> Binding {
        Binding::Value(match *expr {
            Expr::Word(word) => return Binding::Constant(word as u64),
            Expr::Const(bits) => return Binding::Constant(bits),
            Expr::Any(mask) => return Binding::Any(self.value(mask)),
            Expr::Load(ref access) => return self.load(access, self.foldable[reg.index()]),
            Expr::Arg(index) => self.declare(Size::Word, Some(Home::Arg(index as i32))),
            Expr::AddScaled(a, b, scale) => {
                let (a, b) = (self.value(a), self.value(b));
                self.add_scaled(a, b, scale)
            }
            Expr::AndWord(a, bits) => {
                let a = self.value(a);
                self.and_word(a, bits)
            }
            Expr::MinWord(a, b) => {
                let (a, b) = (self.value(a), self.value(b));
                self.min_word(a, b)
            }
            Expr::Splat(word) => {
                let word = self.value(word);
                self.splat(word, self.lane(reg))
            }
            Expr::LaneNumbers => self.lane_numbers(self.lane(reg)),
            Expr::Lanes(op, ref args) => self.lane_op(op, args),
            Expr::Shuffle(pair, ref order) => self.shuffle(pair, &order[..self.lanes]),
            Expr::Swap(vector, distance) => {
                let vector = self.value(vector);
                self.swap(vector, distance * width(self.lane(reg)))
            }
        })
    }

    fn lane(&self, reg: Reg) -> Lane {
        match self.function.types[reg.index()] {
            Ty::Vector(lane) => lane,
            Ty::Word => Lane::I64,
        }
    }

    /// The register that holds a vector of numbers.
    fn size(&self, lane: Lane) -> Size {
        Size::holding(self.lanes * width(lane))
    }

    /// The bits of a register, if it is a constant.
    fn bits(&self, reg: Reg) -> Option<u64> {
        match self.bindings[reg.index()] {
            Binding::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// A register's value, for which whatever was put off is emitted.
    fn value(&mut self, reg: Reg) -> Value {
        match (self.bindings[reg.index()], self.function.types[reg.index()]) {
            (Binding::Value(value), _) => value,
            (Binding::Constant(bits), Ty::Word) => self.word(bits as i64),
            (Binding::Constant(bits), Ty::Vector(lane)) => self.constant(lane, bits),
            (Binding::Any(mask), _) => self.any_as_word(mask),
            (Binding::Load(address), _) => self.load_put_off(address, self.lane(reg)),
        }
    }

    /// A register as the one operand of an instruction that may be in memory.
    fn source(&mut self, reg: Reg) -> Operand {
        match self.bindings[reg.index()] {
            Binding::Load(address) => Mem(address),
            _ => RegOrMem(self.value(reg)),
        }
    }

    /// Operands of which the allocator may leave any in memory. Only one load can be folded.
    fn sources<const N: usize>(&mut self, regs: [Reg; N]) -> [Operand; N] {
        let mut folded = false;
        regs.map(|reg| {
            let operand = if folded { RegOrMem(self.value(reg)) } else { self.source(reg) };
            folded |= matches!(operand, Mem(_));
            operand
        })
    }

    fn declare(&mut self, size: Size, home: Option<Home>) -> Value {
        self.program.values.push(Declaration { size, home });
        Value { id: self.program.values.len() as u32 - 1, size }
    }

    fn inst(&self, opcode: Opcode, size: Size, operands: &[Operand]) -> Inst {
        Inst::new(opcode.code(self.isa, size), operands)
    }

    /// Emits an instruction that has no result.
    fn effect(&mut self, inst: Inst) {
        self.program.steps.push(Step::Inst(inst));
    }

    /// Emits an instruction with a new result.
    fn define(&mut self, size: Size, inst: Inst) -> Value {
        self.define_low(size, size, inst)
    }

    /// Emits an instruction that writes the low part of a new result, which zeroes the rest.
    fn define_low(&mut self, size: Size, low: Size, inst: Inst) -> Value {
        let result = self.declare(size, None);
        self.effect(Inst { result: Some(result.view(low)), ..inst });
        result
    }

    /// Emits a vector instruction whose largest register is its result.
    fn emit(&mut self, opcode: Opcode, size: Size, operands: &[Operand]) -> Value {
        self.define(size, self.inst(opcode, size, operands))
    }
}

/// The bytes in a lane of numbers.
fn width(lane: Lane) -> usize {
    if lane.is_wide() { 8 } else { 4 }
}
