//! The kernel IR: what one fused loop nest computes, for any target.

use std::fmt;

use jounce_ir::{Binary, DType, Op, Reduction, Scalar, Unary};
use smallvec::SmallVec;

use crate::lanes::cell_of;
use crate::layout::Sizes;

/// A computation on some rows of elements. The number of rows is an argument, so one kernel serves
/// every size of batch, and any range of rows can go to a thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The axes within a row, each longer than 1. With none, a row is a single element.
    pub inner: Sizes,
    /// The arrays that it reads and writes, whose addresses are arguments.
    pub ports: Vec<Port>,
    /// What happens at each element. Instructions name earlier ones by position.
    pub body: Vec<Inst>,
}

/// How a kernel walks one array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    /// The type of the elements.
    pub dtype: DType,
    /// The elements from one row to the next, then from one entry to the next on each inner axis.
    pub strides: SmallVec<[isize; 4]>,
}

/// One step at one element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Inst {
    /// A constant.
    Const(Scalar),
    /// The element of a port.
    Load(usize),
    /// The position of a port's element, in its dtype. Its argument is a position, not an address.
    Position(usize),
    /// An elementwise op, with the dtype of its result.
    Map(Op, DType, SmallVec<[usize; 3]>),
    /// A value combined over the current row.
    Reduce(Reduction, usize),
    /// Writes a value to a port: once per row if the port does not move within rows.
    Store {
        /// Where to write.
        port: usize,
        /// What to write.
        value: usize,
    },
    /// Combines a value into a port that does not move between rows: once per row if it does not
    /// move within rows either.
    Accumulate {
        /// How to combine.
        op: Reduction,
        /// The running result.
        port: usize,
        /// What to take in.
        value: usize,
    },
}

/// When an instruction can run.
#[derive(Clone, Copy)]
pub struct Timing {
    /// How many reductions over the row it has to wait for, one after another.
    pub pass: usize,
    /// Whether its value or its effect differs between the elements of a row.
    pub varies: bool,
}

impl Port {
    /// Whether the elements of one row have different places.
    pub fn moves_within_rows(&self) -> bool {
        self.strides[1..].iter().any(|&stride| stride != 0)
    }
}

impl Inst {
    /// The instructions whose values this one takes.
    pub fn args(&self) -> &[usize] {
        match self {
            Self::Const(_) | Self::Load(_) | Self::Position(_) => &[],
            Self::Map(_, _, args) => args,
            Self::Reduce(_, value) | Self::Store { value, .. } | Self::Accumulate { value, .. } => {
                std::slice::from_ref(value)
            }
        }
    }

    /// The work per element, in the unit of [`cost`].
    pub fn cost(&self) -> usize {
        match self {
            Self::Const(_) => 0,
            Self::Map(op, ..) => cost(op),
            _ => 1,
        }
    }
}

impl Kernel {
    /// The dtype of the value that an instruction gives or writes.
    pub fn dtype(&self, inst: usize) -> DType {
        match self.body[inst] {
            Inst::Const(value) => value.dtype(),
            Inst::Map(_, dtype, _) => dtype,
            Inst::Reduce(_, value) => self.dtype(value),
            Inst::Load(port)
            | Inst::Position(port)
            | Inst::Store { port, .. }
            | Inst::Accumulate { port, .. } => self.ports[port].dtype,
        }
    }

    /// Each instruction's dtype, except that a load which is only stored again stays a cell. So a copy
    /// converts nothing, and keeps every bit.
    pub fn register_dtypes(&self) -> Vec<DType> {
        let mut dtypes = Vec::with_capacity(self.body.len());
        for (id, inst) in self.body.iter().enumerate() {
            let dtype = self.dtype(id);
            dtypes.push(if matches!(inst, Inst::Load(_)) { cell_of(dtype) } else { dtype });
            if !matches!(inst, Inst::Store { .. }) {
                inst.args().iter().for_each(|&arg| dtypes[arg] = self.dtype(arg));
            }
        }
        dtypes
    }

    /// The timing of each instruction.
    pub fn timing(&self) -> Vec<Timing> {
        let mut timing: Vec<Timing> = Vec::new();
        for inst in &self.body {
            let is_reduction = |arg: usize| matches!(self.body[arg], Inst::Reduce(..));
            let after = |&arg: &usize| timing[arg].pass + usize::from(is_reduction(arg));
            let varies = match *inst {
                Inst::Load(port)
                | Inst::Position(port)
                | Inst::Store { port, .. }
                | Inst::Accumulate { port, .. } => self.ports[port].moves_within_rows(),
                Inst::Reduce(..) => false,
                _ => inst.args().iter().any(|&arg| timing[arg].varies),
            };
            timing.push(Timing { pass: inst.args().iter().map(after).max().unwrap_or(0), varies });
        }
        timing
    }

    /// The number of elements in a row.
    pub fn row_len(&self) -> usize {
        self.inner.iter().product()
    }

    /// The work per element, in the unit of [`cost`].
    pub fn cost(&self) -> usize {
        self.body.iter().map(Inst::cost).sum()
    }
}

/// About how many additions an elementwise op takes as long as.
pub fn cost(op: &Op) -> usize {
    match op {
        Op::Unary(Unary::Sqrt) | Op::Binary(Binary::Div) => 6,
        Op::Unary(Unary::Rint) => 6,
        Op::Unary(Unary::Asinh | Unary::Acosh | Unary::Atanh | Unary::Cbrt) => 40,
        Op::Unary(Unary::Erf | Unary::Erfc | Unary::Erfinv) | Op::Binary(Binary::Atan2) => 40,
        Op::Unary(Unary::Lgamma | Unary::Digamma) => 60,
        Op::Binary(Binary::Zeta) => 100,
        Op::Unary(unary) if !unary.is_exact() => 20,
        Op::Binary(Binary::Pow | Binary::FloorDiv | Binary::Mod) => 50,
        Op::Binary(binary) if !binary.is_exact(DType::F64) => 20,
        // The two words of a block share their work.
        Op::Threefry(_) => 55,
        _ => 1,
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  rows of {:?}", self.inner)?;
        for (i, Port { dtype, strides }) in self.ports.iter().enumerate() {
            writeln!(f, "  p{i}: {dtype} by {strides:?}")?;
        }
        for (i, inst) in self.body.iter().enumerate() {
            match inst {
                Inst::Const(value) => write!(f, "  v{i} = {value}"),
                Inst::Load(port) => write!(f, "  v{i} = load p{port}"),
                Inst::Position(port) => write!(f, "  v{i} = position p{port}"),
                Inst::Map(Op::Cast(to), ..) => write!(f, "  v{i} = cast {to}"),
                Inst::Map(op, ..) => write!(f, "  v{i} = {}", op.name()),
                Inst::Reduce(op, _) => write!(f, "  v{i} = {op}"),
                Inst::Store { port, .. } => write!(f, "  store p{port}"),
                Inst::Accumulate { op, port, .. } => write!(f, "  {op} into p{port}"),
            }?;
            inst.args().iter().try_for_each(|arg| write!(f, " v{arg}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
