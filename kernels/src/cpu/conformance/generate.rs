//! Random functions whose every result is defined, NaN payloads aside.

use fastrand::Rng;
use jounce_ir::{Compare, DType};

use super::interpret::Argument;
use crate::cpu::vector::{Access, Expr, Function, Loop, Stmt, Ty};
use crate::lanes::{Carry, Lane, LaneOp, Reg, lane_of};

/// The most arguments that a function has.
pub const MAX_ARGS: usize = 96;

/// The proportions of a function.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// The most steps in a block. Each makes a few statements.
    pub steps: usize,
    /// Of a hundred steps, how many are loops, and how many are loads or stores.
    pub loops: usize,
    pub accesses: usize,
    pub max_carries: usize,
    /// How many of the latest values an operand is drawn from, which sets the register pressure.
    pub reach: usize,
}

/// A function for registers of so many bytes, and its arguments.
pub fn generate(rng: &mut Rng, bytes: usize, recipe: Recipe) -> (Function, Vec<Argument>) {
    use DType::{Bool, F32, F64, I32, I64};
    let choices: [&[DType]; 6] = [
        &[F32],
        &[F64],
        &[F32, I32, Bool],
        &[F32, I32, Bool],
        &[F64, I64, Bool],
        &[F32, I32, F64, I64, Bool],
    ];
    let dtypes = choices[rng.usize(..choices.len())];
    let lanes = bytes / if dtypes.contains(&F64) { 8 } else { 4 };
    let function = Function { lanes, ..Function::default() };
    let (args, scope) = (Vec::new(), Scope::default());
    let mut generator = Generator { rng, recipe, dtypes, function, args, scope, depth: 0 };
    generator.block();
    (generator.function, generator.args)
}

/// A cell's contents: mostly tame, so that results do not all end up infinite, or an edge case.
pub fn bits(rng: &mut Rng, dtype: DType) -> u64 {
    const FLOATS: [f64; 10] =
        [0.0, -0.0, 0.5, -2.5, 1e-40, 1e-310, 3e38, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    const INTEGERS: [i64; 7] = [0, 1, -1, i32::MIN as i64, i32::MAX as i64, i64::MIN, i64::MAX];
    let (float, integer) = match rng.u8(..12) {
        0 => (FLOATS[rng.usize(..FLOATS.len())], INTEGERS[rng.usize(..INTEGERS.len())]),
        1 | 2 => (rng.i8(-3..4).into(), rng.i64(-3..4)),
        3 => ((rng.i64(..) >> rng.u8(..64)) as f64, rng.i64(..)),
        _ => (8.0 * rng.f64() - 4.0, rng.i64(..) >> rng.u8(..64)),
    };
    match dtype {
        DType::Bool => rng.bool().into(),
        DType::I32 => (integer as u32).into(),
        DType::I64 => integer as u64,
        DType::F32 => (float as f32).to_bits().into(),
        DType::F64 => float.to_bits(),
        DType::U8 => rng.u8(..).into(),
        DType::U16 => rng.u16(..).into(),
        _ => unreachable!("{dtype} is not a cell"),
    }
}

/// The registers that are visible.
#[derive(Clone, Default)]
struct Scope {
    vectors: Vec<Reg>,
    /// Words that are small enough to index with.
    indices: Vec<Reg>,
    /// Words of any size.
    words: Vec<Reg>,
    /// Addresses, with what lies there.
    bases: Vec<(Reg, DType)>,
}

struct Generator<'a> {
    rng: &'a mut Rng,
    recipe: Recipe,
    dtypes: &'static [DType],
    /// Its body is the block that is being written.
    function: Function,
    args: Vec<Argument>,
    scope: Scope,
    depth: usize,
}

impl Generator<'_> {
    fn block(&mut self) {
        let first = self.scope.vectors.len();
        for _ in 0..self.rng.usize(1..=self.recipe.steps) {
            let dtype = self.pick(self.dtypes);
            match self.rng.usize(..100).checked_sub(self.recipe.loops) {
                None if self.depth < 3 => self.repeat(),
                Some(roll) if roll < self.recipe.accesses / 2 => {
                    let value = self.operand(dtype);
                    self.store(value);
                }
                Some(roll) if roll < self.recipe.accesses => drop(self.leaf(dtype)),
                _ => {
                    let value = self.operation(dtype);
                    self.scope.vectors.push(value);
                }
            }
        }
        let made = self.scope.vectors[first..].to_vec();
        for value in made.into_iter().rev().take(self.recipe.reach) {
            if self.chance(2) {
                self.store(value);
            }
        }
    }

    fn repeat(&mut self) {
        let is_branch = self.chance(3);
        let (start, end, step) = if is_branch {
            let mask = self.operand(DType::Bool);
            (self.word(Expr::Word(0)), self.word(Expr::Any(mask)), self.pick(&[1, 2]))
        } else {
            let (start, step) = (self.rng.i64(-4..4), self.pick(&[1, 1, 3, 16]));
            let end = start + self.rng.i64(-1..=3 * i64::from(step));
            (self.number(start), self.number(end), step)
        };
        let mut carries = Vec::new();
        for _ in 0..self.rng.usize(..=self.recipe.max_carries) {
            let dtype = self.pick(self.dtypes);
            let (init, value) = (self.operand(dtype), self.reg(Ty::Vector(lane_of(dtype))));
            carries.push(Carry { value, init, next: value });
        }
        let counter = self.reg(Ty::Word);
        // Each lane counts up from its own number, and the loop ends when the first reaches 3.
        let turns = (is_branch && self.dtypes.contains(&DType::I32) && self.chance(2)).then(|| {
            let ty = Ty::Vector(Lane::I32);
            (self.define(ty, Expr::LaneNumbers), self.reg(ty))
        });

        let (outer_scope, outer_body) =
            (self.scope.clone(), std::mem::take(&mut self.function.body));
        self.scope.vectors.extend(carries.iter().map(|carry| carry.value));
        self.scope.indices.push(counter);
        self.depth += 1;
        self.block();
        for carry in &mut carries {
            let dtype = self.dtype(carry.value);
            carry.next = self.operand(dtype);
            if self.chance(2) {
                let op = if dtype == DType::Bool { LaneOp::Xor } else { LaneOp::Add };
                carry.next = self.op(op, &[carry.value, carry.next]);
            }
        }
        let again = turns.map(|(init, value)| {
            let [one, limit] = [1, 3].map(|n| self.define(Ty::Vector(Lane::I32), Expr::Const(n)));
            let next = self.op(LaneOp::Add, &[value, one]);
            carries.push(Carry { value, init, next });
            self.op(LaneOp::Compare(Compare::Lt), &[next, limit])
        });
        self.depth -= 1;
        self.scope = outer_scope;
        self.scope.vectors.extend(carries.iter().map(|carry| carry.value));

        let (body, cold) = (std::mem::replace(&mut self.function.body, outer_body), self.chance(3));
        self.function.body.push(Stmt::Loop(Loop {
            counter,
            start,
            end,
            step,
            carries,
            cold,
            again,
            body,
        }));
    }

    /// An operation with a result of some type.
    fn operation(&mut self, dtype: DType) -> Reg {
        use LaneOp::*;
        let lane = lane_of(dtype);
        let other = self.dtypes.iter().copied().filter(|&other| other != DType::Bool);
        let other = self.pick(&other.collect::<Vec<_>>());
        let op = self.pick(match lane {
            Lane::Mask => &[And, Or, Xor, Not, Select],
            Lane::I32 | Lane::I64 => &[
                Add,
                Sub,
                Mul,
                Div,
                Neg,
                Abs,
                Min,
                Max,
                And,
                Or,
                Xor,
                Not,
                Shl,
                ShrUnsigned,
                ShrSigned,
                MulHigh,
                Select,
            ],
            Lane::F32 | Lane::F64 => &[
                Add, Add, Sub, Mul, Div, Fma, Fma, Fma, Fma, Sqrt, Neg, Abs, Min, Max, Floor,
                Trunc, And, Or, Xor, Select,
            ],
        });
        match self.rng.u8(..12) {
            ..6 if lane == Lane::Mask => self.comparison(other),
            0 if other != dtype => self.conversion(other, dtype),
            1 if other != dtype && other.size() == dtype.size() => {
                let value = self.exact_operand(other);
                self.op(Bitcast(lane), &[value])
            }
            2 if self.chance(2) => {
                let (pair, lanes) =
                    ([self.operand(dtype), self.operand(dtype)], self.function.lanes);
                let reach = self.pick(&[lanes, 2 * lanes]) as u8;
                let order = std::array::from_fn(|_| self.rng.u8(..reach));
                self.define(Ty::Vector(lane), Expr::Shuffle(pair, order))
            }
            2 => {
                let distance = 1 << self.rng.u32(..self.function.lanes.ilog2());
                let value = self.operand(dtype);
                self.define(Ty::Vector(lane), Expr::Swap(value, distance))
            }
            _ => self.apply(if op == MulHigh && lane == Lane::I64 { Mul } else { op }, dtype),
        }
    }

    /// Applies an operation to operands that keep its contract.
    fn apply(&mut self, op: LaneOp, dtype: DType) -> Reg {
        use LaneOp::*;
        let args = match op {
            Sqrt | Neg | Abs | Floor | Trunc | Not => vec![self.operand(dtype)],
            Fma => vec![self.operand(dtype), self.operand(dtype), self.operand(dtype)],
            Select => vec![self.operand(DType::Bool), self.operand(dtype), self.operand(dtype)],
            And | Or | Xor => vec![self.exact_operand(dtype), self.exact_operand(dtype)],
            Shl | ShrUnsigned | ShrSigned => vec![self.operand(dtype), self.shift_amount(dtype)],
            Div if !dtype.is_differentiable() => vec![self.operand(dtype), self.divisor(dtype)],
            _ => vec![self.operand(dtype), self.operand(dtype)],
        };
        self.op(op, &args)
    }

    fn comparison(&mut self, dtype: DType) -> Reg {
        let compare = self.pick(&[Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le]);
        self.apply(LaneOp::Compare(compare), dtype)
    }

    fn conversion(&mut self, from: DType, to: DType) -> Reg {
        let mut value = self.operand(from);
        if from.is_differentiable() && !to.is_differentiable() {
            let limit: f64 = if to == DType::I32 { 2e9 } else { 9e18 };
            for (op, limit) in [(LaneOp::Max, -limit), (LaneOp::Min, limit)] {
                let single = (limit as f32).to_bits().into();
                let limit =
                    self.constant(from, if from == DType::F32 { single } else { limit.to_bits() });
                value = self.op(op, &[value, limit]);
            }
        }
        self.op(LaneOp::Convert(lane_of(to)), &[value])
    }

    fn shift_amount(&mut self, dtype: DType) -> Reg {
        let width = 8 * dtype.size() as u64;
        if self.chance(2) {
            let amount = self.rng.u64(..width);
            return self.constant(dtype, amount);
        }
        let args = [self.operand(dtype), self.constant(dtype, width - 1)];
        self.op(LaneOp::And, &args)
    }

    /// An integer that is neither 0 nor -1: one bit is set and another is cleared.
    fn divisor(&mut self, dtype: DType) -> Reg {
        let (value, three, one) =
            (self.operand(dtype), self.constant(dtype, 3), self.constant(dtype, 1));
        let value = self.op(LaneOp::Or, &[value, three]);
        self.op(LaneOp::Xor, &[value, one])
    }

    /// An operand whose every bit is defined, which a NaN's are not.
    fn exact_operand(&mut self, dtype: DType) -> Reg {
        let value = self.operand(dtype);
        if !dtype.is_differentiable() {
            return value;
        }
        let is_number = self.op(LaneOp::Compare(Compare::Eq), &[value, value]);
        let args = [is_number, value, self.constant(dtype, 0)];
        self.op(LaneOp::Select, &args)
    }

    fn operand(&mut self, dtype: DType) -> Reg {
        let recent = self.scope.vectors.iter().copied().rev().take(self.recipe.reach);
        let fitting: Vec<Reg> = recent.filter(|&reg| self.dtype(reg) == dtype).collect();
        if fitting.is_empty() || self.chance(5) { self.leaf(dtype) } else { self.pick(&fitting) }
    }

    /// A value that is made of no other vector.
    fn leaf(&mut self, dtype: DType) -> Reg {
        let cell = self.cell(dtype);
        let (ty, is_integer) =
            (Ty::Vector(lane_of(dtype)), matches!(dtype, DType::I32 | DType::I64));
        let expr = match self.rng.u8(..12) {
            0 if is_integer => Expr::LaneNumbers,
            1 | 2 if is_integer => Expr::Splat(self.any_word()),
            3 => Expr::Const(0),
            4..7 => Expr::Const(bits(self.rng, dtype)),
            _ => Expr::Load(self.access(cell, true)),
        };
        let value = self.define(ty, expr);
        // A value that stays out of the scope has one use.
        if self.chance(2) {
            self.scope.vectors.push(value);
        }
        value
    }

    fn store(&mut self, value: Reg) {
        let cell = self.cell(self.dtype(value));
        let access = self.access(cell, false);
        self.function.body.push(Stmt::Store(access, value));
    }

    /// A cell that goes through the lanes of `dtype`.
    fn cell(&mut self, dtype: DType) -> DType {
        if dtype == DType::I32 { self.pick(&[dtype, dtype, DType::U8, DType::U16]) } else { dtype }
    }

    fn access(&mut self, cell: DType, is_load: bool) -> Access {
        let lanes = self.function.lanes as i64;
        let stride = match self.rng.u8(..10) {
            0 if is_load => 0,
            1 => -1,
            2 | 3 => self.pick(&[2, 3, 4, 5, 7, 8, 9, 67, -2, -3, -4, -19]),
            _ => 1,
        };
        let count = if self.chance(4) { lanes } else { self.rng.i64(1..=lanes) };
        let count = self.chance(3).then(|| self.number(count));
        let (mut base, mut index) = (self.base(cell), (!self.chance(4)).then(|| self.index()));
        if self.chance(16) {
            // An index near the limit of a displacement, or far past it, and a base to make up.
            let far = self.pick(&[1 << 31, -1 << 31, 1 << 40]) / cell.size() as i64;
            let far = self.number(far);
            (base, index) =
                (self.word(Expr::AddScaled(base, far, -(cell.size() as i64))), Some(far));
        }
        Access { cell, base, index, offset: self.rng.i32(-40..40), stride, count }
    }

    /// Mostly a new buffer, whose ends the access then marks.
    fn base(&mut self, cell: DType) -> Reg {
        let visible = self.scope.bases.iter().filter(|base| base.1 == cell).map(|base| base.0);
        let visible: Vec<Reg> = visible.collect();
        let is_full = self.args.len() + self.dtypes.len() + 3 >= MAX_ARGS;
        if !visible.is_empty() && (is_full || self.chance(3)) {
            return self.pick(&visible);
        }
        let alike =
            self.args.iter().position(|arg| matches!(arg, Argument::Buffer(c) if *c == cell));
        let mut base = match alike.filter(|_| is_full) {
            Some(index) => self.word(Expr::Arg(index)),
            None => self.argument(Argument::Buffer(cell)),
        };
        if self.chance(2) {
            let (row, cells) = (self.index(), self.pick(&[1, 2, 5, -3]));
            base = self.word(Expr::AddScaled(base, row, cells * cell.size() as i64));
        }
        self.scope.bases.push((base, cell));
        base
    }

    fn index(&mut self) -> Reg {
        if !self.scope.indices.is_empty() && !self.chance(4) {
            return self.pick(&self.scope.indices.clone());
        }
        let word = self.any_word();
        let index = self.word(Expr::AndWord(word, 63));
        self.scope.indices.push(index);
        index
    }

    fn any_word(&mut self) -> Reg {
        let words = [&self.scope.words[..], &self.scope.indices].concat();
        let number = bits(self.rng, DType::I64) as i64;
        let word = match self.rng.choice(&words).copied().zip(self.rng.choice(&words).copied()) {
            Some((a, b)) if !self.chance(3) => {
                let expr = match self.rng.u8(..6) {
                    0 => Expr::AddScaled(a, b, number),
                    1 => Expr::AddScaled(a, b, self.pick(&[1, 2, 4, 8])),
                    2 => Expr::AndWord(a, number),
                    3 => Expr::MinWord(a, b),
                    4 if self.dtypes.contains(&DType::Bool) => Expr::Any(self.operand(DType::Bool)),
                    _ => return a,
                };
                self.word(expr)
            }
            _ => self.number(number),
        };
        self.scope.words.push(word);
        word
    }

    /// A word that is a constant, or that is known only at run time.
    fn number(&mut self, number: i64) -> Reg {
        if self.chance(2) && self.args.len() < MAX_ARGS / 2 {
            return self.argument(Argument::Word(number));
        }
        self.word(Expr::Word(number))
    }

    fn argument(&mut self, argument: Argument) -> Reg {
        self.args.push(argument);
        self.word(Expr::Arg(self.args.len() - 1))
    }

    fn constant(&mut self, dtype: DType, bits: u64) -> Reg {
        self.define(Ty::Vector(lane_of(dtype)), Expr::Const(bits))
    }

    fn op(&mut self, op: LaneOp, args: &[Reg]) -> Reg {
        let lane = op.result(lane_of(self.dtype(args[args.len() - 1])));
        self.define(Ty::Vector(lane), Expr::Lanes(op, args.into()))
    }

    fn word(&mut self, expr: Expr) -> Reg {
        self.define(Ty::Word, expr)
    }

    fn define(&mut self, ty: Ty, expr: Expr) -> Reg {
        let reg = self.reg(ty);
        self.function.body.push(Stmt::Let(reg, expr));
        reg
    }

    fn reg(&mut self, ty: Ty) -> Reg {
        self.function.types.push(ty);
        Reg(self.function.types.len() as u32 - 1)
    }

    fn dtype(&self, reg: Reg) -> DType {
        let holds = |dtype: &DType| self.function.types[reg.index()] == Ty::Vector(lane_of(*dtype));
        self.dtypes.iter().copied().find(holds).unwrap_or(DType::Bool)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn chance(&mut self, one_in: u32) -> bool {
        self.rng.u32(..one_in) == 0
    }
}
