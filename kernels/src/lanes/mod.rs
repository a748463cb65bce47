//! Lane operations: the small instruction set that every target has, and that the maths is
//! written in.
//!
//! A register holds one value per lane. On a CPU the lanes are those of a vector; on a GPU they
//! are threads.

#[cfg(test)]
pub(crate) mod reference;

use jounce_ir::{Compare, DType};

/// The type of a register's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// A truth value, however the target holds one. Masks from lanes of any width mix freely.
    Mask,
    /// 32 bits; operations say whether they are signed.
    I32,
    /// 64 bits; operations say whether they are signed.
    I64,
    /// An IEEE 754 single.
    F32,
    /// An IEEE 754 double.
    F64,
}

impl Lane {
    /// Whether it holds floats.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether it has 64 bits.
    pub fn is_wide(self) -> bool {
        matches!(self, Self::I64 | Self::F64)
    }
}

/// A value in static single assignment form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub u32);

impl Reg {
    /// The index for side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An operation on each lane by itself. Operands have one type, which is the result's too unless
/// stated. None traps, and each gives the same bits on every target, NaN payloads aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LaneOp {
    /// `a + b`. Integers wrap.
    Add,
    /// `a - b`. Integers wrap.
    Sub,
    /// `a * b`. Integers wrap.
    Mul,
    /// `a / b`. Integers are signed and truncate; the caller keeps out `/ 0` and `MIN / -1`.
    Div,
    /// `a * b + c` on floats, rounded once.
    Fma,
    /// The square root of a float.
    Sqrt,
    /// `-a`. Integers wrap.
    Neg,
    /// `|a|`. Integers wrap.
    Abs,
    /// `if a < b { a } else { b }`, so a NaN on either side gives `b`. Integers are signed.
    Min,
    /// `if a > b { a } else { b }`, so a NaN on either side gives `b`. Integers are signed.
    Max,
    /// A float rounded down.
    Floor,
    /// A float rounded towards zero.
    Trunc,
    /// Bitwise and, on any type.
    And,
    /// Bitwise or, on any type.
    Or,
    /// Bitwise exclusive or, on any type.
    Xor,
    /// The bitwise complement of an integer or mask.
    Not,
    /// An integer shifted left by `b`, which is below its width.
    Shl,
    /// An integer shifted right by `b`, which is below its width, with zeros coming in.
    ShrUnsigned,
    /// An integer shifted right by `b`, which is below its width, with its sign coming in.
    ShrSigned,
    /// The upper half of the unsigned product of two `I32`.
    MulHigh,
    /// A `Mask` from two numbers. Integers are signed.
    Compare(Compare),
    /// `(mask, a, b)`: `a` where the mask is set, else `b`, on any type.
    Select,
    /// A number as another number type. Integers are signed: they extend or wrap, and round to
    /// the nearest float. A float truncates to an integer, and gives any value out of range.
    Convert(Lane),
    /// The same bits as the other number type of that width.
    Bitcast(Lane),
}

/// A value that a loop hands on. All carries of a loop are updated at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Carry {
    /// Defined by the loop: the current value in the body, and the final one after the loop.
    pub value: Reg,
    /// The value before the first iteration.
    pub init: Reg,
    /// The value for the next iteration, as it stands at the end of the body.
    pub next: Reg,
}

/// The body of a construct with carried values: it maps them to their next values.
pub type Body<'a> = &'a mut dyn FnMut(&mut dyn Lanes, &[Reg]) -> Vec<Reg>;

/// A target that lane operations can be emitted to.
pub trait Lanes {
    /// The type of a register.
    fn lane(&self, reg: Reg) -> Lane;

    /// The same bits in every lane. A mask is 0 or 1.
    fn constant(&mut self, lane: Lane, bits: u64) -> Reg;

    /// The bits of a register, if it is a constant.
    fn known(&self, reg: Reg) -> Option<u64>;

    /// Applies an operation.
    fn op(&mut self, op: LaneOp, args: &[Reg]) -> Reg;

    /// Applies `body` to `values` a fixed number of times, as a loop.
    fn repeat(&mut self, times: u32, values: &[Reg], body: Body) -> Vec<Reg>;

    /// `body` of `values` in the lanes where `mask` is set, and `values` in the others. The body
    /// is skipped when no lane needs it, so it suits a slow path.
    fn rarely(&mut self, mask: Reg, values: &[Reg], body: Body) -> Vec<Reg>;
}

impl LaneOp {
    /// The type of the result, given that of the last operand.
    pub fn result(self, last: Lane) -> Lane {
        match self {
            Self::Compare(_) => Lane::Mask,
            Self::Convert(to) | Self::Bitcast(to) => to,
            _ => last,
        }
    }
}

/// The lane type that holds a dtype in a register.
pub fn lane_of(dtype: DType) -> Lane {
    match dtype {
        DType::Bool => Lane::Mask,
        DType::I8 | DType::I16 | DType::I32 | DType::U8 | DType::U16 | DType::U32 => Lane::I32,
        DType::I64 | DType::U64 => Lane::I64,
        DType::F16 | DType::BF16 | DType::F32 => Lane::F32,
        DType::F64 => Lane::F64,
        DType::Complex64 | DType::Complex128 => unreachable!("a kernel sees only real parts"),
    }
}

/// What a target moves to and from memory for a dtype. A `u8` or `u16` cell is loaded with zeros
/// above it, and stored from the low bits of its lane.
pub fn cell_of(dtype: DType) -> DType {
    match dtype {
        DType::I8 => DType::U8,
        DType::I16 | DType::F16 | DType::BF16 => DType::U16,
        DType::U32 => DType::I32,
        DType::U64 => DType::I64,
        _ => dtype,
    }
}
