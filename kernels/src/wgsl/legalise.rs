//! The WGSL expression that gives each lane operation's bits.
//!
//! WGSL lets a compiler assume that there are no NaNs, infinities or signed zeros, and reassociate
//! and contract at will. So float constants and rounded results are hidden from it, behind an
//! exclusive or with a zero that arrives at run time, and NaNs are told by their bits.

use jounce_ir::Compare;

use super::doubles;
use super::library::{Library, type_name, unsigned_name};
use crate::lanes::{Lane, LaneOp, Reg};

/// How a driver's compiler departs from what the shader IR means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub single: Floats,
    /// Unless doubles have to be emulated.
    pub double: Option<Floats>,
    /// Whether it ends long loops early, as old versions of lavapipe do without a word. Shaders
    /// then have one more binding, where they report it.
    pub cuts_loops: bool,
}

/// How a driver computes with floats of one width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Floats {
    pub fma: Fma,
    /// Whether quotients and square roots are correctly rounded. A GPU tends to multiply by a
    /// reciprocal, which leaves `41 / 41` below one and would make `41 % 41` come out as 41.
    pub divides_well: bool,
}

/// A way to multiply and add with one rounding. WGSL allows `fma` two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fma {
    Native,
    /// In doubles, for singles.
    Wide,
    /// With the factors split into halves.
    Split,
}

impl Floats {
    const FAITHFUL: Self = Self { fma: Fma::Native, divides_well: true };
}

impl Dialect {
    pub const FAITHFUL: Self =
        Self { single: Floats::FAITHFUL, double: Some(Floats::FAITHFUL), cuts_loops: false };

    /// How it computes in a lane, if that is a float which it has.
    fn floats(self, lane: Lane) -> Option<Floats> {
        match lane {
            Lane::F32 => Some(self.single),
            Lane::F64 => self.double,
            Lane::Mask | Lane::I32 | Lane::I64 => None,
        }
    }
}

/// What is known of a register.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Fact {
    #[default]
    Nothing,
    /// It is a constant, and no NaN.
    Constant,
    /// It was loaded from shared memory.
    Shared,
}

pub struct Legaliser<'a> {
    types: &'a [Lane],
    dialect: Dialect,
    facts: Vec<Fact>,
    pub library: Library,
}

/// The name of a register.
pub fn name(reg: Reg) -> String {
    format!("r{}", reg.0)
}

/// A number's bits, as an unsigned integer.
pub fn to_bits(lane: Lane, value: &str) -> String {
    format!("bitcast<{}>({value})", unsigned_name(lane))
}

pub fn from_bits(lane: Lane, bits: &str) -> String {
    format!("bitcast<{}>({bits})", type_name(lane))
}

/// The 64 bits of two words.
pub fn join(low: &str, high: &str) -> String {
    format!("u64({low}) | (u64({high}) << 32)")
}

impl<'a> Legaliser<'a> {
    pub fn new(types: &'a [Lane], dialect: Dialect) -> Self {
        let facts = vec![Fact::default(); types.len()];
        Self { types, dialect, facts, library: Library::default() }
    }

    pub fn note_shared(&mut self, reg: Reg) {
        self.facts[reg.index()] = Fact::Shared;
    }

    /// The expression for a register that holds these bits.
    pub fn constant(&mut self, reg: Reg, bits: u64) -> String {
        let (text, is_nan) = match self.types[reg.index()] {
            Lane::Mask => ((bits != 0).to_string(), false),
            Lane::I32 => (format!("i32({})", bits as i32), false),
            // The magnitude of the lowest integer is no literal.
            Lane::I64 if bits as i64 == i64::MIN => (format!("i64({} - 1)", i64::MIN + 1), false),
            Lane::I64 => (format!("i64({})", bits as i64), false),
            Lane::F32 => {
                (format!("bitcast<f32>({bits:#x}u ^ zero)"), f32::from_bits(bits as u32).is_nan())
            }
            Lane::F64 => {
                (format!("bitcast<f64>({bits:#x}lu ^ u64(zero))"), f64::from_bits(bits).is_nan())
            }
        };
        if !is_nan {
            self.facts[reg.index()] = Fact::Constant;
        }
        text
    }

    /// See [`Expr::Swap`](crate::gpu::shader::Expr::Swap).
    pub fn swap(&mut self, reg: Reg, distance: usize) -> String {
        match self.types[reg.index()] {
            lane @ (Lane::I64 | Lane::F64) => {
                let args = format!("{}, {distance}", to_bits(lane, &name(reg)));
                from_bits(lane, &self.library.call("swap", Lane::F64, &args))
            }
            _ => format!("subgroupShuffleXor({}, {distance}u)", name(reg)),
        }
    }

    pub fn op(&mut self, op: LaneOp, args: &[Reg]) -> String {
        let lane = self.types[args[args.len() - 1].index()];
        let is_float = lane.is_float();
        let [a, b, c] = [0, 1, 2].map(|i| args.get(i).copied().map(name).unwrap_or_default());
        if self.dialect.double.is_none()
            && let Some(emulated) = doubles::op(op, lane, [&a, &b, &c])
        {
            return emulated;
        }
        let is_rough = self.dialect.floats(lane).is_some_and(|floats| !floats.divides_well);
        let (signed, unsigned) = (type_name(lane), unsigned_name(lane));
        let bitwise = |symbol: &str| match lane {
            Lane::Mask if symbol == "^" => format!("{a} != {b}"),
            _ if is_float => {
                from_bits(lane, &format!("{} {symbol} {}", to_bits(lane, &a), to_bits(lane, &b)))
            }
            _ => format!("{a} {symbol} {b}"),
        };
        match op {
            LaneOp::Add => self.rounded(lane, format!("{a} + {b}")),
            LaneOp::Sub | LaneOp::Div => {
                let symbol = if op == LaneOp::Sub { '-' } else { '/' };
                let is_constant = |reg: &Reg| self.facts[reg.index()] == Fact::Constant;
                let may_cancel = is_float && !args.iter().any(is_constant);
                let b = if may_cancel { self.library.call("copy", lane, &b) } else { b };
                let value = if op == LaneOp::Div && is_rough {
                    self.library.call("divide", lane, &format!("{a}, {b}"))
                } else {
                    format!("{a} {symbol} {b}")
                };
                self.rounded(lane, value)
            }
            LaneOp::Mul => self.rounded(lane, format!("{a} * {b}")),
            LaneOp::Sqrt if is_rough => {
                let root = self.library.call("root", lane, &a);
                self.rounded(lane, root)
            }
            LaneOp::Sqrt => self.rounded(lane, format!("sqrt({a})")),
            LaneOp::Convert(to) => self.rounded(to, format!("{}({a})", type_name(to))),
            LaneOp::Fma => self.fma(lane, args, &format!("{a}, {b}, {c}")),
            LaneOp::Neg if is_float => self.library.call("negate", lane, &a),
            LaneOp::Neg => format!("-{a}"),
            LaneOp::Abs => format!("abs({a})"),
            LaneOp::Min if is_float => {
                format!("select({b}, {a}, {})", self.compare(Compare::Lt, args[0], args[1]))
            }
            LaneOp::Max if is_float => {
                format!("select({b}, {a}, {})", self.compare(Compare::Lt, args[1], args[0]))
            }
            LaneOp::Min => format!("min({a}, {b})"),
            LaneOp::Max => format!("max({a}, {b})"),
            // Without AVX-512, lavapipe takes every double over 2²⁴ for a whole number.
            LaneOp::Floor | LaneOp::Trunc if lane == Lane::F64 => {
                self.library.call("whole", lane, &format!("{a}, {}", op == LaneOp::Floor))
            }
            LaneOp::Floor => format!("floor({a})"),
            LaneOp::Trunc => format!("trunc({a})"),
            LaneOp::And => bitwise("&"),
            LaneOp::Or => bitwise("|"),
            LaneOp::Xor => bitwise("^"),
            LaneOp::Not if lane == Lane::Mask => format!("!{a}"),
            LaneOp::Not => format!("~{a}"),
            LaneOp::Shl => format!("{a} << u32({b})"),
            LaneOp::ShrSigned => format!("{a} >> u32({b})"),
            LaneOp::ShrUnsigned => format!("{signed}({unsigned}({a}) >> u32({b}))"),
            LaneOp::MulHigh => format!("i32((u64(u32({a})) * u64(u32({b}))) >> 32)"),
            LaneOp::Compare(op) => self.compare(op, args[0], args[1]),
            LaneOp::Select => format!("select({c}, {b}, {a})"),
            LaneOp::Bitcast(to) => from_bits(to, &a),
        }
    }

    /// A result that has to be rounded before anything else is done with it.
    fn rounded(&mut self, lane: Lane, value: String) -> String {
        match lane {
            Lane::F32 | Lane::F64 => self.library.call("hide", lane, &value),
            Lane::Mask | Lane::I32 | Lane::I64 => value,
        }
    }

    fn fma(&mut self, lane: Lane, regs: &[Reg], args: &str) -> String {
        // Factors from shared memory are a matrix product's tiles, and its sums may round any way.
        if regs[..2].iter().all(|reg| self.facts[reg.index()] == Fact::Shared) {
            return format!("fma({args})");
        }
        let value = match self.dialect.floats(lane).expect("the device has these floats").fma {
            Fma::Native => format!("fma({args})"),
            Fma::Wide => self.library.call("wide_fma", Lane::F64, args),
            Fma::Split => return self.library.call("split_fma", lane, args),
        };
        self.rounded(lane, value)
    }

    fn compare(&mut self, op: Compare, a: Reg, b: Reg) -> String {
        let lane = self.types[a.index()];
        let (symbol, unless_nan) = match op {
            Compare::Eq => ("==", "& !"),
            Compare::Ne => ("!=", "| "),
            Compare::Lt => ("<", "& !"),
            Compare::Le => ("<=", "& !"),
        };
        let is_emulated = lane == Lane::F64 && self.dialect.double.is_none();
        let key = |reg| if is_emulated { doubles::key(&name(reg)) } else { name(reg) };
        let mut text = format!("({} {symbol} {})", key(a), key(b));
        for &reg in &[a, b][usize::from(a == b)..] {
            if lane.is_float() && self.facts[reg.index()] != Fact::Constant {
                text += &format!(" {unless_nan}{}", self.library.call("nan", lane, &name(reg)));
            }
        }
        text
    }
}
