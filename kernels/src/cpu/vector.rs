//! The vector IR: loop nests over vectors, which both CPU code generators read.
//!
//! A [`Function`] becomes `extern "C" fn(args: *const usize)`. It is in static single assignment
//! form, and a register is visible from its definition to the end of the enclosing loop body.
//! All scheduling is done by the time a function is built, so a generator only selects
//! instructions and allocates registers.

use jounce_ir::DType;
use smallvec::SmallVec;

use crate::lanes::{Carry, Lane, LaneOp, Reg};

/// The most lanes that a vector has.
pub const MAX_LANES: usize = 16;

/// A kernel's code, for any width of vector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    /// The lanes in every vector: a power of two, at least 2, such that the widest type in use
    /// fills one machine register. Narrower types then fill part of one.
    pub lanes: usize,
    /// The type of each register.
    pub types: Vec<Ty>,
    /// The statements, in order.
    pub body: Vec<Stmt>,
}

impl Function {
    /// Whether any vector has 64-bit lanes.
    pub fn is_wide(&self) -> bool {
        self.types.iter().any(|ty| matches!(ty, Ty::Vector(lane) if lane.is_wide()))
    }
}

/// The type of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// One signed 64-bit integer: an address, a counter or a count.
    Word,
    /// One value per lane.
    Vector(Lane),
}

/// A step of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stmt {
    /// Defines a register.
    Let(Reg, Expr),
    /// Writes a vector, and touches no other byte.
    Store(Access, Reg),
    /// Repeats statements.
    Loop(Loop),
}

/// `for counter in (start..end).step_by(step) { body }`, which may run zero times.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// A word that the loop defines.
    pub counter: Reg,
    /// A word.
    pub start: Reg,
    /// A word.
    pub end: Reg,
    /// A positive step.
    pub step: i32,
    /// The values handed from one iteration to the next.
    pub carries: Vec<Carry>,
    /// Whether the loop nearly always runs zero times, so that its body should cost the code
    /// around it no registers.
    pub cold: bool,
    /// A mask of the body: an iteration after which any lane of it is set does not advance the
    /// counter. Only a loop from a constant zero to an [`Expr::Any`] has one.
    pub again: Option<Reg>,
    /// The statements of one iteration.
    pub body: Vec<Stmt>,
}

/// A computation of one register.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// The word `args[index]`. It never changes, so it can be read again instead of being kept.
    Arg(usize),
    /// A constant word.
    Word(i64),
    /// The word `a + b * scale`, wrapping.
    AddScaled(Reg, Reg, i64),
    /// The word `a & bits`.
    AndWord(Reg, i64),
    /// The smaller of two words.
    MinWord(Reg, Reg),
    /// The word 1 if any lane of a mask is set, else 0.
    Any(Reg),

    /// The same bits in every lane. A mask is 0 or 1.
    Const(u64),
    /// A word in every lane, wrapped to an integer lane type.
    Splat(Reg),
    /// Each lane's own number, as an integer lane type.
    LaneNumbers,
    /// An operation on each lane.
    Lanes(LaneOp, SmallVec<[Reg; 3]>),
    /// Lane `i` gets lane `i ^ distance` of a vector of numbers. The distance is a power of two
    /// below the lane count. Horizontal reductions are made of this.
    Swap(Reg, usize),
    /// Lane `i` gets lane `order[i]` of two vectors of numbers laid end to end.
    Shuffle([Reg; 2], [u8; MAX_LANES]),
    /// Reads a vector. It may also read the gaps between the cells that take part, but no byte
    /// outside their span. Lanes past the access's count are zero.
    Load(Access),
}

/// A place in memory for each lane: lane `i` is at `base + (index + offset + i * stride)` cells.
/// Nothing is aligned beyond one cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// What lies there, which is a [cell](crate::lanes::cell_of). A `bool` is a byte in memory
    /// and a mask in a register.
    pub cell: DType,
    /// A word: an address.
    pub base: Reg,
    /// A word: a number of cells.
    pub index: Option<Reg>,
    /// A number of cells.
    pub offset: i32,
    /// The cells from one lane to the next: 1 for a plain vector, 0 to load one cell into every
    /// lane, or anything else, negative included. A store never has 0.
    pub stride: i64,
    /// A word from 1 to the lane count, often a constant: only so many lanes take part.
    /// `None` is all of them.
    pub count: Option<Reg>,
}
