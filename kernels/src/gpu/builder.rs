//! Builds shaders, with operators for the arithmetic of indices.

use std::cell::RefCell;
use std::ops;

use jounce_ir::{Compare, DType, Op, Scalar};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::shader::{Block, Carry, Cells, Expr, Memory, Port, Shader, Stmt};
use crate::lanes::{Body, Lane, LaneOp, Lanes, Reg};
use crate::math;

/// A shader under construction. It computes no value twice in one scope.
pub struct Builder(RefCell<State>);

struct State {
    shader: Shader,
    constants: FxHashMap<Reg, u64>,
    /// The shader's body, then that of each open block.
    scopes: Vec<Scope>,
}

#[derive(Default)]
struct Scope {
    body: Vec<Stmt>,
    known: FxHashMap<(Lane, Expr), Reg>,
}

/// A register. Operators take another of its type, or a number; `/` and `%` truncate.
#[derive(Clone, Copy)]
pub struct Num<'a> {
    b: &'a Builder,
    pub reg: Reg,
}

pub type Nums<'a> = Vec<Num<'a>>;

impl Builder {
    pub fn new(threads: usize) -> Self {
        let shader = Shader { threads, ..Shader::default() };
        let scopes = vec![Scope::default()];
        Self(RefCell::new(State { shader, constants: FxHashMap::default(), scopes }))
    }

    pub fn finish(&self) -> Shader {
        let state = &mut *self.0.borrow_mut();
        Shader { body: state.scopes.remove(0).body, ..std::mem::take(&mut state.shader) }
    }

    /// Adds a port of cells that take so many bytes, and are `lane` in a register.
    pub fn port(&self, lane: Lane, cell: usize) -> Memory {
        let ports = &mut self.0.borrow_mut().shader.ports;
        ports.push(Port { lane, cell, written: false });
        Memory::Port(ports.len() - 1)
    }

    pub fn shared(&self, lane: Lane, len: usize) -> Memory {
        let shared = &mut self.0.borrow_mut().shader.shared;
        shared.push((lane, len));
        Memory::Shared(shared.len() - 1)
    }

    /// Adds a parameter.
    pub fn param(&self, lane: Lane) -> Num<'_> {
        let index = self.0.borrow().shader.params.len();
        self.0.borrow_mut().shader.params.push(lane);
        self.pure(lane, Expr::Param(index))
    }

    pub fn thread(&self) -> Num<'_> {
        self.pure(Lane::I32, Expr::Thread)
    }

    pub fn group(&self) -> Num<'_> {
        self.pure(Lane::I32, Expr::Group)
    }

    /// An integer constant, or the bits of any other.
    pub fn int(&self, lane: Lane, value: i64) -> Num<'_> {
        let is_narrow = matches!(lane, Lane::I32 | Lane::F32);
        let bits = if is_narrow { u64::from(value as u32) } else { value as u64 };
        let constant = self.pure(lane, Expr::Const(bits));
        self.0.borrow_mut().constants.insert(constant.reg, bits);
        constant
    }

    pub fn float(&self, lane: Lane, value: f64) -> Num<'_> {
        self.scalar(Scalar::of(if lane == Lane::F32 { DType::F32 } else { DType::F64 }, value))
    }

    pub fn scalar(&self, value: Scalar) -> Num<'_> {
        self.num(math::constant(&mut &*self, value))
    }

    /// An elementwise op whose last operand has the dtype `operand`.
    pub fn apply(&self, op: &Op, operand: DType, args: &[Num]) -> Num<'_> {
        self.num(math::emit(&mut &*self, op, operand, &regs(args)))
    }

    pub fn num(&self, reg: Reg) -> Num<'_> {
        Num { b: self, reg }
    }

    /// Reads `count` consecutive cells; see [`Cells`].
    pub fn load_cells(&self, memory: Memory, index: Num, count: usize) -> Nums<'_> {
        let lane = match memory {
            Memory::Port(port) => self.0.borrow().shader.ports[port].lane,
            Memory::Shared(array) => self.0.borrow().shader.shared[array].0,
        };
        let values: Nums = (0..count).map(|_| self.fresh(lane)).collect();
        self.push(Stmt::Load(Cells { memory, index: index.reg, regs: regs(&values) }));
        values
    }

    pub fn store_cells(&self, memory: Memory, index: Num, values: &[Num]) {
        if let Memory::Port(port) = memory {
            self.0.borrow_mut().shader.ports[port].written = true;
        }
        self.push(Stmt::Store(Cells { memory, index: index.reg, regs: regs(values) }));
    }

    pub fn load(&self, memory: Memory, index: Num) -> Num<'_> {
        self.load_cells(memory, index, 1)[0]
    }

    pub fn store(&self, memory: Memory, index: Num, value: Num) {
        self.store_cells(memory, index, &[value]);
    }

    pub fn barrier(&self) {
        self.push(Stmt::Barrier);
    }

    /// See [`Expr::Swap`].
    pub fn swap(&self, value: Num, distance: usize) -> Num<'_> {
        let swapped = self.fresh(value.lane());
        self.push(Stmt::Let(swapped.reg, Expr::Swap(value.reg, distance)));
        swapped
    }

    /// See [`Stmt::Mma`].
    pub fn mma(&self, dtype: DType, a: [Num; 4], b: [Num; 2], c: [Num; 4]) -> [Num<'_>; 4] {
        let d = [(); 4].map(|()| self.fresh(Lane::F32));
        let reg = |value: Num| value.reg;
        self.push(Stmt::Mma { dtype, d: d.map(reg), a: a.map(reg), b: b.map(reg), c: c.map(reg) });
        d
    }

    /// Folds `body(counter, values)` over `(start..end).step_by(step)`.
    pub fn fold<'a>(
        &'a self,
        [start, end, step]: [Num<'a>; 3],
        init: &[Num<'a>],
        body: impl FnOnce(Num<'a>, &[Num<'a>]) -> Nums<'a>,
    ) -> Nums<'a> {
        let counter = self.fresh(start.lane());
        let (block, values) = self.block(init, |values| body(counter, values));
        let [counter, start, end, step] = [counter, start, end, step].map(|value| value.reg);
        self.push(Stmt::Loop { counter, start, end, step, block });
        values
    }

    /// `body()` in the threads whose mask is set, and `otherwise` in the rest.
    pub fn when<'a>(
        &'a self,
        mask: Num<'a>,
        otherwise: &[Num<'a>],
        body: impl FnOnce() -> Nums<'a>,
    ) -> Nums<'a> {
        let (block, values) = self.block(otherwise, |_| body());
        self.push(Stmt::If(mask.reg, block));
        values
    }

    /// Runs `body` in the threads whose mask is set, or in all if there is none.
    pub fn only_if<'a>(&'a self, mask: Option<Num<'a>>, body: impl FnOnce()) {
        let Some(mask) = mask else { return body() };
        self.when(mask, &[], || {
            body();
            Nums::new()
        });
    }

    fn block<'a>(
        &'a self,
        init: &[Num<'a>],
        body: impl FnOnce(&[Num<'a>]) -> Nums<'a>,
    ) -> (Block, Nums<'a>) {
        let values: Nums = init.iter().map(|value| self.fresh(value.lane())).collect();
        self.0.borrow_mut().scopes.push(Scope::default());
        let next = body(&values);
        assert_eq!(next.len(), init.len());
        let carry = |i: usize| Carry { value: values[i].reg, init: init[i].reg, next: next[i].reg };
        let body = self.0.borrow_mut().scopes.pop().expect("a block is open").body;
        (Block { carries: (0..init.len()).map(carry).collect(), body }, values)
    }

    fn emit(&self, op: LaneOp, args: &[Num]) -> Num<'_> {
        let lane = op.result(args[args.len() - 1].lane());
        self.pure(lane, Expr::Lanes(op, regs(args).into_iter().collect()))
    }

    /// What takes no register is defined at the top, where every block can see it.
    fn pure(&self, lane: Lane, expr: Expr) -> Num<'_> {
        let key = (lane, expr);
        if let Some(&reg) = self.0.borrow().scopes.iter().find_map(|scope| scope.known.get(&key)) {
            return self.num(reg);
        }
        let value = self.fresh(lane);
        let scopes = &mut self.0.borrow_mut().scopes;
        let depth = if matches!(key.1, Expr::Lanes(..)) { scopes.len() - 1 } else { 0 };
        scopes[depth].body.push(Stmt::Let(value.reg, key.1.clone()));
        scopes[depth].known.insert(key, value.reg);
        value
    }

    fn fresh(&self, lane: Lane) -> Num<'_> {
        let types = &mut self.0.borrow_mut().shader.types;
        types.push(lane);
        self.num(Reg(types.len() as u32 - 1))
    }

    fn push(&self, stmt: Stmt) {
        self.0.borrow_mut().scopes.last_mut().expect("the shader is open").body.push(stmt);
    }
}

fn regs(values: &[Num]) -> SmallVec<[Reg; 4]> {
    values.iter().map(|value| value.reg).collect()
}

impl Lanes for &Builder {
    fn lane(&self, reg: Reg) -> Lane {
        self.0.borrow().shader.types[reg.index()]
    }

    fn constant(&mut self, lane: Lane, bits: u64) -> Reg {
        self.int(lane, bits as i64).reg
    }

    fn known(&self, reg: Reg) -> Option<u64> {
        self.0.borrow().constants.get(&reg).copied()
    }

    fn op(&mut self, op: LaneOp, args: &[Reg]) -> Reg {
        self.emit(op, &args.iter().map(|&reg| self.num(reg)).collect::<Nums>()).reg
    }

    fn repeat(&mut self, times: u32, values: &[Reg], body: Body) -> Vec<Reg> {
        let b = *self;
        let nums = |regs: &[Reg]| regs.iter().map(|&reg| b.num(reg)).collect::<Nums>();
        let range = [0, times.into(), 1].map(|bound| b.int(Lane::I32, bound));
        regs(&b.fold(range, &nums(values), |_, now| nums(&body(self, &regs(now))))).into_vec()
    }

    fn rarely(&mut self, mask: Reg, values: &[Reg], body: Body) -> Vec<Reg> {
        let b = *self;
        let nums = |regs: &[Reg]| regs.iter().map(|&reg| b.num(reg)).collect::<Nums>();
        regs(&b.when(b.num(mask), &nums(values), || nums(&body(self, values)))).into_vec()
    }
}

/// A register, or an integer that takes the type of the register it meets.
pub trait Operand<'a> {
    fn beside(self, other: Num<'a>) -> Num<'a>;
}

impl<'a> Operand<'a> for Num<'a> {
    fn beside(self, _: Num<'a>) -> Num<'a> {
        self
    }
}

macro_rules! integer_operands {
    ($($int:ty),*) => {$(
        impl<'a> Operand<'a> for $int {
            fn beside(self, other: Num<'a>) -> Num<'a> {
                debug_assert!(matches!(other.lane(), Lane::I32 | Lane::I64));
                other.b.int(other.lane(), self as i64)
            }
        }
    )*};
}
integer_operands!(i32, isize, usize);

impl<'a> Num<'a> {
    pub fn lane(self) -> Lane {
        self.b.lane(self.reg)
    }

    /// The value of an integer constant.
    pub fn known(self) -> Option<i64> {
        let bits = self.b.known(self.reg)?;
        match self.lane() {
            Lane::I32 => Some((bits as i32).into()),
            Lane::I64 => Some(bits as i64),
            Lane::Mask | Lane::F32 | Lane::F64 => None,
        }
    }

    /// Applies a lane operation to this register and others.
    pub fn op(self, op: LaneOp, others: &[Self]) -> Self {
        self.b.emit(op, &[&[self], others].concat())
    }

    /// Like [`Self::op`], but leaves out integer arithmetic that changes nothing.
    fn binary(self, op: LaneOp, other: impl Operand<'a>) -> Self {
        use LaneOp::{Add, Div, Mul, Sub};
        let other = other.beside(self);
        match (op, self.known(), other.known()) {
            (Add | Sub, _, Some(0)) | (Mul | Div, _, Some(1)) | (Mul | Div, Some(0), _) => self,
            (Add, Some(0), _) | (Mul, Some(1), _) | (Mul, _, Some(0)) => other,
            (Add, Some(a), Some(b)) => self.b.int(self.lane(), a.wrapping_add(b)),
            (Mul, Some(a), Some(b)) => self.b.int(self.lane(), a.wrapping_mul(b)),
            _ => self.op(op, &[other]),
        }
    }

    pub fn lt(self, other: impl Operand<'a>) -> Self {
        self.binary(LaneOp::Compare(Compare::Lt), other)
    }

    pub fn le(self, other: impl Operand<'a>) -> Self {
        self.binary(LaneOp::Compare(Compare::Le), other)
    }

    pub fn eq(self, other: impl Operand<'a>) -> Self {
        self.binary(LaneOp::Compare(Compare::Eq), other)
    }

    pub fn min(self, other: impl Operand<'a>) -> Self {
        self.binary(LaneOp::Min, other)
    }

    pub fn max(self, other: impl Operand<'a>) -> Self {
        self.binary(LaneOp::Max, other)
    }

    /// `then` where this mask is set, else `otherwise`.
    pub fn select(self, then: Self, otherwise: impl Operand<'a>) -> Self {
        self.op(LaneOp::Select, &[then, otherwise.beside(then)])
    }

    /// The same bits as the other number type of their width.
    pub fn bitcast(self, lane: Lane) -> Self {
        if lane == self.lane() { self } else { self.op(LaneOp::Bitcast(lane), &[]) }
    }

    /// The number as another type.
    pub fn to(self, lane: Lane) -> Self {
        if lane == self.lane() { self } else { self.op(LaneOp::Convert(lane), &[]) }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {
        $(impl<'a, T: Operand<'a>> ops::$trait<T> for Num<'a> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(LaneOp::$op, other)
            }
        })*
    };
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Shl shl Shl, Shr shr ShrSigned);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl<'a, T: Operand<'a>> ops::Rem<T> for Num<'a> {
    type Output = Self;
    fn rem(self, other: T) -> Self {
        let divisor = other.beside(self);
        if divisor.known() == Some(1) { 0.beside(self) } else { self - self / divisor * divisor }
    }
}

impl ops::Not for Num<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.op(LaneOp::Not, &[])
    }
}
