//! Statements, loops and words, as Cranelift IR.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32X4, F64X2, I32X4, I64, I64X2};
use cranelift_codegen::ir::{
    self, AbiParam, Block, BlockArg, InstBuilder, MemFlagsData, Type, Value,
};
use cranelift_codegen::isa::TargetIsa;

use super::BYTES;
use crate::cpu::vector::{Expr, Function, Loop, Stmt, Ty};
use crate::lanes::{Lane, Reg};

pub(super) fn translate(function: &Function, isa: &dyn TargetIsa) -> ir::Function {
    let mut clif = ir::Function::new();
    clif.signature.call_conv = isa.default_call_conv();
    clif.signature.params.push(AbiParam::new(I64));
    let entry = clif.dfg.make_block();
    let args = clif.dfg.append_block_param(entry, I64);
    let mut translator = Translator {
        at: FuncCursor::new(&mut clif),
        lanes: function.lanes,
        types: &function.types,
        bindings: vec![Binding::Constant(0); function.types.len()],
        args,
        cold: false,
    };
    translator.enter(entry);
    translator.statements(&function.body);
    translator.at.ins().return_(&[]);
    clif
}

/// What a register stands for.
#[derive(Clone, Copy)]
enum Binding {
    Value(Value),
    /// Made afresh at each use, so that it never occupies a machine register for long.
    Constant(u64),
}

pub(super) struct Translator<'a> {
    pub at: FuncCursor<'a>,
    pub lanes: usize,
    types: &'a [Ty],
    bindings: Vec<Binding>,
    args: Value,
    /// Whether the code at the cursor rarely runs.
    cold: bool,
}

/// The 128-bit vector of a scalar type.
pub(super) fn vector_of(scalar: Type) -> Type {
    scalar.by(BYTES as u32 / scalar.bytes()).expect("every scalar has a 128-bit vector")
}

/// The integer type of a size.
pub(super) fn int(bytes: usize) -> Type {
    Type::int_with_byte_size(bytes as u16).expect("sizes are small powers of two")
}

impl Translator<'_> {
    /// The type of the values that hold these lanes.
    pub fn vector(&self, lane: Lane) -> Type {
        match lane {
            Lane::Mask => vector_of(int(BYTES / self.lanes)),
            Lane::I32 => I32X4,
            Lane::I64 => I64X2,
            Lane::F32 => F32X4,
            Lane::F64 => F64X2,
        }
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.at.func.dfg.value_type(value)
    }

    fn register_type(&self, reg: Reg) -> Type {
        match self.types[reg.index()] {
            Ty::Word => I64,
            Ty::Vector(lane) => self.vector(lane),
        }
    }

    /// The bits of a register, if it is a constant.
    pub fn known(&self, reg: Reg) -> Option<u64> {
        match self.bindings[reg.index()] {
            Binding::Constant(bits) => Some(bits),
            Binding::Value(_) => None,
        }
    }

    pub fn value(&mut self, reg: Reg) -> Value {
        match (self.bindings[reg.index()], self.types[reg.index()]) {
            (Binding::Value(value), _) => value,
            (Binding::Constant(bits), Ty::Word) => self.at.ins().iconst(I64, bits as i64),
            (Binding::Constant(bit), Ty::Vector(Lane::Mask)) => {
                self.constant(self.vector(Lane::Mask), |_| bit.wrapping_neg())
            }
            (Binding::Constant(bits), Ty::Vector(lane)) => {
                self.constant(self.vector(lane), |_| bits)
            }
        }
    }

    /// A vector with the given bits in each lane.
    pub fn constant(&mut self, ty: Type, bits: impl Fn(usize) -> u64) -> Value {
        let size = ty.lane_type().bytes() as usize;
        let bytes = (0..BYTES).map(|byte| bits(byte / size).to_le_bytes()[byte % size]);
        let handle = self.at.func.dfg.constants.insert(bytes.collect());
        self.at.ins().vconst(ty, handle)
    }

    /// A word in every lane of an integer vector.
    pub fn splat(&mut self, ty: Type, mut word: Value) -> Value {
        if ty.lane_type() != I64 {
            word = self.at.ins().ireduce(ty.lane_type(), word);
        }
        self.at.ins().splat(ty, word)
    }

    /// The word `a + b * scale`, in the form that folds into an address.
    pub fn add_scaled(&mut self, a: Value, b: Value, scale: i64) -> Value {
        let scaled = match scale {
            1 => b,
            2.. if scale.count_ones() == 1 => self.at.ins().ishl_imm_u(b, i64::from(scale.ilog2())),
            _ => self.at.ins().imul_imm_s(b, scale),
        };
        self.at.ins().iadd(a, scaled)
    }

    fn statements(&mut self, statements: &[Stmt]) {
        for statement in statements {
            match statement {
                Stmt::Let(reg, expr) => self.bindings[reg.index()] = self.expr(*reg, expr),
                Stmt::Store(access, reg) => self.store(access, *reg),
                Stmt::Loop(repeated) => self.repeat(repeated),
            }
        }
    }

    fn expr(&mut self, result: Reg, expr: &Expr) -> Binding {
        let ty = self.register_type(result);
        Binding::Value(match *expr {
            Expr::Word(word) => return Binding::Constant(word as u64),
            Expr::Const(bits) => return Binding::Constant(bits),
            Expr::Arg(index) => {
                let offset = (index * size_of::<usize>()) as i32;
                self.at.ins().load(I64, MemFlagsData::trusted(), self.args, offset)
            }
            Expr::AddScaled(a, b, scale) => {
                let (a, b) = (self.value(a), self.value(b));
                self.add_scaled(a, b, scale)
            }
            Expr::AndWord(word, bits) => {
                let word = self.value(word);
                self.at.ins().band_imm_s(word, bits)
            }
            Expr::MinWord(a, b) => {
                let (a, b) = (self.value(a), self.value(b));
                self.at.ins().smin(a, b)
            }
            Expr::Any(mask) => {
                let mask = self.value(mask);
                let any = self.at.ins().vany_true(mask);
                self.at.ins().uextend(I64, any)
            }
            Expr::Splat(word) => {
                let word = self.value(word);
                self.splat(ty, word)
            }
            Expr::LaneNumbers => self.constant(ty, |lane| lane as u64),
            Expr::Lanes(op, ref args) => self.lane_op(op, args, ty),
            Expr::Swap(vector, distance) => {
                let vector = self.value(vector);
                self.shuffle(ty, [vector; 2], |lane| lane ^ distance)
            }
            Expr::Shuffle(pair, order) => {
                // The lanes in use may fill only the low half of each vector.
                let (pair, lanes) = (pair.map(|reg| self.value(reg)), self.lanes);
                self.shuffle(ty, pair, |lane| {
                    let from = usize::from(order[lane % lanes]);
                    from / lanes * ty.lane_count() as usize + from % lanes
                })
            }
            Expr::Load(ref access) => self.load(access),
        })
    }

    /// Tests before the first iteration and after each, so that an iteration takes one branch.
    fn repeat(&mut self, repeated: &Loop) {
        let carried = || repeated.carries.iter().map(|carry| carry.value);
        let blocks = [self.at.func.dfg.make_block(), self.at.func.dfg.make_block()];
        let start = self.value(repeated.start);
        self.branch(blocks, start, repeated.end, repeated.carries.iter().map(|carry| carry.init));

        let was_cold = self.cold;
        self.cold |= repeated.cold;
        self.enter(blocks[0]);
        self.bind_parameters(blocks[0], [repeated.counter].into_iter().chain(carried()));
        self.statements(&repeated.body);
        let counter = self.value(repeated.counter);
        let mut next = self.at.ins().iadd_imm_s(counter, i64::from(repeated.step));
        if let Some(again) = repeated.again {
            let again = self.value(again);
            let any = self.at.ins().vany_true(again);
            next = self.at.ins().select(any, counter, next);
        }
        self.branch(blocks, next, repeated.end, repeated.carries.iter().map(|carry| carry.next));

        self.cold = was_cold;
        self.enter(blocks[1]);
        self.bind_parameters(blocks[1], carried());
    }

    /// Hands the carries to a loop's body if the counter is below the end, or else to its exit.
    fn branch(
        &mut self,
        [body, exit]: [Block; 2],
        counter: Value,
        end: Reg,
        carries: impl Iterator<Item = Reg>,
    ) {
        let mut args = vec![BlockArg::Value(counter)];
        args.extend(carries.map(|reg| BlockArg::Value(self.value(reg))));
        let end = self.value(end);
        let more = self.at.ins().icmp(IntCC::SignedLessThan, counter, end);
        self.at.ins().brif(more, body, &args, exit, &args[1..]);
    }

    fn enter(&mut self, block: Block) {
        self.at.insert_block(block);
        if self.cold {
            self.at.func.layout.set_cold(block);
        }
    }

    fn bind_parameters(&mut self, block: Block, regs: impl Iterator<Item = Reg>) {
        for reg in regs {
            let ty = self.register_type(reg);
            let parameter = self.at.func.dfg.append_block_param(block, ty);
            self.bindings[reg.index()] = Binding::Value(parameter);
        }
    }
}
