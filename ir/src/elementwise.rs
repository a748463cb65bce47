//! The elementwise functions: their names, their dtypes, and the value of each on one element.

use crate::{DType, Kind, Op, Scalar, complex, named_enum, special};

named_enum! {
    /// An elementwise function of one operand.
    pub enum Unary {
        /// `-x`. Integers wrap.
        Neg = "neg",
        /// `|x|`, which is real. Integers wrap.
        Abs = "abs",
        /// The real part of a complex number.
        Real = "real",
        /// The imaginary part of a complex number.
        Imag = "imag",
        /// The conjugate of a complex number.
        Conj = "conj",
        /// The logical or bitwise complement.
        Not = "not",
        /// The square root, correctly rounded.
        Sqrt = "sqrt",
        /// `e` to the power `x`.
        Exp = "exp",
        /// The natural logarithm.
        Log = "log",
        /// The sine.
        Sin = "sin",
        /// The cosine.
        Cos = "cos",
        /// The hyperbolic tangent.
        Tanh = "tanh",
        /// `x` rounded down.
        Floor = "floor",
        /// `x` rounded towards zero.
        Trunc = "trunc",
        /// The nearest whole number, or the even one of two.
        Rint = "rint",
        /// `exp(x) - 1`, without cancellation.
        Expm1 = "expm1",
        /// `log(1 + x)`, without rounding the sum.
        Log1p = "log1p",
        /// 2 to the power `x`.
        Exp2 = "exp2",
        /// The logarithm to base 2.
        Log2 = "log2",
        /// The logarithm to base 10.
        Log10 = "log10",
        /// The tangent.
        Tan = "tan",
        /// The inverse sine.
        Asin = "asin",
        /// The inverse cosine.
        Acos = "acos",
        /// The inverse tangent.
        Atan = "atan",
        /// The hyperbolic sine.
        Sinh = "sinh",
        /// The hyperbolic cosine.
        Cosh = "cosh",
        /// The inverse hyperbolic sine.
        Asinh = "asinh",
        /// The inverse hyperbolic cosine.
        Acosh = "acosh",
        /// The inverse hyperbolic tangent.
        Atanh = "atanh",
        /// The real cube root.
        Cbrt = "cbrt",
        /// The error function.
        Erf = "erf",
        /// `1 - erf(x)`, without cancellation.
        Erfc = "erfc",
        /// The inverse of the error function.
        Erfinv = "erfinv",
        /// The logarithm of the gamma function's magnitude.
        Lgamma = "lgamma",
        /// The derivative of [`Self::Lgamma`]. It is ∓∞ at ±0, and NaN at the other poles.
        Digamma = "digamma",
    }
}

named_enum! {
    /// An elementwise function of two operands. Integer results wrap.
    pub enum Binary {
        /// `a + b`.
        Add = "add",
        /// `a - b`.
        Sub = "sub",
        /// `a * b`.
        Mul = "mul",
        /// `a / b`, on floats.
        Div = "div",
        /// NumPy's `a // b`. An integer divided by zero gives zero.
        FloorDiv = "floor_div",
        /// NumPy's `a % b`, which has the sign of `b`. An integer modulo zero gives zero.
        Mod = "mod",
        /// C's `pow` on floats. On integers a negative exponent gives the truncated quotient,
        /// and zero for a base of zero.
        Pow = "pow",
        /// The angle of the point `(b, a)`, as in C.
        Atan2 = "atan2",
        /// `sqrt(a² + b²)`, without overflow or underflow on the way.
        Hypot = "hypot",
        /// The magnitude of `a` with the sign bit of `b`.
        CopySign = "copysign",
        /// Hurwitz's zeta function: the sum of `(b + k)^-a` over `k = 0, 1, ...`. It is NaN unless
        /// `a` is whole and in `2..65536`, and has no derivative in `a`.
        ///
        /// Every derivative of [`Unary::Digamma`] is a multiple of it.
        Zeta = "zeta",
        /// `a` if it is NaN or greater than `b`, else `b`.
        Max = "max",
        /// `a` if it is NaN or less than `b`, else `b`.
        Min = "min",
        /// Logical or bitwise and.
        And = "and",
        /// Logical or bitwise or.
        Or = "or",
        /// Logical or bitwise exclusive or.
        Xor = "xor",
        /// `a << b` on integers. An amount that is negative or past the width gives zero.
        Shl = "shl",
        /// `a >> b` on integers, which rounds down. An amount that is negative or past the width
        /// leaves only the sign.
        Shr = "shr",
    }
}

named_enum! {
    /// An elementwise comparison. With a NaN operand only `Ne` holds.
    pub enum Compare {
        /// `a == b`.
        Eq = "eq",
        /// `a != b`.
        Ne = "ne",
        /// `a < b`.
        Lt = "lt",
        /// `a <= b`.
        Le = "le",
    }
}

impl Unary {
    /// Whether the function is defined on this dtype.
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            _ if dtype.is_complex() => self.takes_complex(),
            Self::Real | Self::Imag | Self::Conj => false,
            Self::Neg | Self::Abs => dtype.kind() != Kind::Bool,
            Self::Not => dtype.kind() <= Kind::Int,
            _ => dtype.kind() == Kind::Float,
        }
    }

    /// The dtype of the result for an operand of this dtype.
    pub fn result(self, dtype: DType) -> DType {
        if matches!(self, Self::Abs | Self::Real | Self::Imag) { dtype.real() } else { dtype }
    }

    /// Whether every back end gives the interpreter's bits. The rest are within a few ULP of it.
    pub fn is_exact(self) -> bool {
        use Unary::*;
        matches!(self, Neg | Abs | Not | Sqrt | Floor | Trunc | Rint | Real | Imag | Conj)
    }

    /// Whether the slope is known to be finite all along the real line.
    pub(crate) fn has_finite_slope(self) -> bool {
        use Unary::*;
        matches!(self, Neg | Abs | Exp | Exp2 | Expm1 | Erf | Erfc)
            || matches!(self, Sin | Cos | Tan | Atan | Sinh | Cosh | Tanh | Asinh)
    }
}

impl Binary {
    /// Whether the function is defined on this dtype.
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            _ if dtype.is_complex() => self.takes_complex(),
            Self::Add | Self::Sub | Self::Mul | Self::FloorDiv | Self::Mod | Self::Pow => {
                dtype.kind() != Kind::Bool
            }
            Self::Max | Self::Min => true,
            Self::And | Self::Or | Self::Xor => dtype.kind() <= Kind::Int,
            Self::Shl | Self::Shr => dtype.kind() == Kind::Int,
            Self::Div | Self::Atan2 | Self::Hypot | Self::CopySign | Self::Zeta => {
                dtype.kind() == Kind::Float
            }
        }
    }

    /// Whether every back end gives the interpreter's bits on this dtype.
    pub fn is_exact(self, dtype: DType) -> bool {
        use Binary::*;
        match self {
            Add | Sub | Mul | Div | FloorDiv | Mod | CopySign | Max | Min => true,
            And | Or | Xor | Shl | Shr => true,
            Pow | Atan2 | Hypot | Zeta => dtype.kind() == Kind::Int,
        }
    }
}

/// Returns one element of an elementwise op's result, given the operands' elements.
///
/// Elementary functions are computed in `f64` and rounded once.
///
/// # Panics
/// If the op is not elementwise, or inference would refuse the operands.
pub fn evaluate(op: &Op, args: &[Scalar]) -> Scalar {
    match (op, args) {
        (_, [.., last]) if complex::is_involved(op, last.dtype()) => complex::evaluate(op, args),
        (Op::Unary(op), &[x]) => unary(*op, x),
        (Op::Binary(op), &[a, b]) => binary(*op, a, b),
        (Op::Compare(op), &[a, b]) => Scalar::new(match a.dtype().kind() {
            Kind::Float => compare(*op, a.to::<f64>(), b.to()),
            Kind::Bool | Kind::Int => compare(*op, a.integer(), b.integer()),
            Kind::Complex => unreachable!("complex operands are split"),
        }),
        (Op::Fma, &[a, b, c]) => match a.dtype() {
            // Through `f64` this would round twice.
            dtype if dtype.working() == DType::F32 => {
                Scalar::new(libm::fmaf(a.to(), b.to(), c.to())).cast(dtype)
            }
            dtype => Scalar::of(dtype, libm::fma(a.to(), b.to(), c.to())),
        },
        (Op::Select, &[condition, a, b]) => *if condition.to() { &a } else { &b },
        (Op::Cast(dtype), &[x]) => x.cast(*dtype),
        (Op::Detach, &[x]) => x,
        (Op::Threefry(word), &[k0, k1, x0, x1]) => Scalar::new(
            crate::threefry::<u32>([k0.to(), k1.to()], [x0.to(), x1.to()])[*word as usize],
        ),
        _ => panic!("{} is not an elementwise function of {args:?}", op.name()),
    }
}

fn unary(op: Unary, x: Scalar) -> Scalar {
    let float = |f: fn(f64) -> f64| Scalar::of(x.dtype(), f(x.to()));
    let int = |f: fn(i128) -> i128| wrap(f(x.integer()), x.dtype());
    match (op, x.dtype().kind()) {
        (Unary::Neg, Kind::Float) => float(|x| -x),
        (Unary::Neg, _) => int(|x| -x),
        (Unary::Abs, Kind::Float) => float(f64::abs),
        (Unary::Abs, _) => int(i128::abs),
        (Unary::Not, Kind::Bool) => int(|x| x ^ 1),
        (Unary::Not, _) => int(|x| !x),
        (Unary::Real | Unary::Imag | Unary::Conj, _) => panic!("{op} is not defined for {x:?}"),
        (Unary::Sqrt, _) => float(f64::sqrt),
        (Unary::Exp, _) => float(libm::exp),
        (Unary::Log, _) => float(libm::log),
        (Unary::Sin, _) => float(libm::sin),
        (Unary::Cos, _) => float(libm::cos),
        (Unary::Tanh, _) => float(libm::tanh),
        (Unary::Floor, _) => float(f64::floor),
        (Unary::Trunc, _) => float(f64::trunc),
        (Unary::Rint, _) => float(f64::round_ties_even),
        (Unary::Expm1, _) => float(libm::expm1),
        (Unary::Log1p, _) => float(libm::log1p),
        (Unary::Exp2, _) => float(libm::exp2),
        (Unary::Log2, _) => float(libm::log2),
        (Unary::Log10, _) => float(libm::log10),
        (Unary::Tan, _) => float(libm::tan),
        (Unary::Asin, _) => float(libm::asin),
        (Unary::Acos, _) => float(libm::acos),
        (Unary::Atan, _) => float(libm::atan),
        (Unary::Sinh, _) => float(libm::sinh),
        (Unary::Cosh, _) => float(libm::cosh),
        (Unary::Asinh, _) => float(libm::asinh),
        (Unary::Acosh, _) => float(special::acosh),
        (Unary::Atanh, _) => float(libm::atanh),
        (Unary::Cbrt, _) => float(libm::cbrt),
        (Unary::Erf, _) => float(libm::erf),
        (Unary::Erfc, _) => float(libm::erfc),
        (Unary::Erfinv, _) => float(special::erfinv),
        (Unary::Lgamma, _) => float(libm::lgamma),
        (Unary::Digamma, _) => float(special::digamma),
    }
}

/// Each dtype computes in a wider one and is then cast. That wraps integers as their own arithmetic
/// would, and for `+`, `-`, `*`, `/` and the square root it rounds floats correctly too, because
/// `f64` has more than twice their digits.
pub(crate) fn binary(op: Binary, a: Scalar, b: Scalar) -> Scalar {
    let dtype = a.dtype();
    match dtype.kind() {
        Kind::Float => Scalar::of(dtype, float_binary(op, a.to(), b.to(), dtype)),
        Kind::Bool | Kind::Int => wrap(int_binary(op, a.integer(), b.integer()), dtype),
        Kind::Complex => complex::evaluate(&Op::Binary(op), &[a, b]),
    }
}

fn float_binary(op: Binary, a: f64, b: f64, dtype: DType) -> f64 {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::FloorDiv => float_div_mod(a, b, dtype).0,
        Binary::Mod => float_div_mod(a, b, dtype).1,
        Binary::Pow => special::pow(a, b),
        Binary::Atan2 => libm::atan2(a, b),
        Binary::Hypot => libm::hypot(a, b),
        Binary::CopySign => a.copysign(b),
        Binary::Zeta => special::zeta(a, b),
        Binary::Max if a.is_nan() || a > b => a,
        Binary::Min if a.is_nan() || a < b => a,
        Binary::Max | Binary::Min => b,
        Binary::And | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr => {
            panic!("{op} is not defined for {dtype}")
        }
    }
}

/// NumPy's `divmod`, whose every step rounds to the dtype that `dtype` computes in.
fn float_div_mod(a: f64, b: f64, dtype: DType) -> (f64, f64) {
    let round = |x: f64| Scalar::of(dtype.working(), x).to::<f64>();
    let mut remainder = libm::fmod(a, b);
    if b == 0.0 {
        return (a / b, remainder);
    }
    let mut quotient = round(round(a - remainder) / b);
    if remainder == 0.0 {
        remainder = 0f64.copysign(b);
    } else if (b < 0.0) != (remainder < 0.0) {
        remainder += b;
        quotient = round(quotient - 1.0);
    }
    if quotient == 0.0 {
        return (0f64.copysign(a / b), remainder);
    }
    // The quotient is an integer but for rounding.
    let floor = quotient.floor();
    (if quotient - floor > 0.5 { floor + 1.0 } else { floor }, remainder)
}

fn wrap(value: i128, dtype: DType) -> Scalar {
    Scalar::new(value as i64).cast(dtype)
}

fn int_binary(op: Binary, a: i128, b: i128) -> i128 {
    let amount = if (0..64).contains(&b) { b } else { 64 };
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div | Binary::Atan2 | Binary::Hypot | Binary::CopySign | Binary::Zeta => {
            panic!("{op} is not defined for integers")
        }
        Binary::FloorDiv => int_div_mod(a, b).0,
        Binary::Mod => int_div_mod(a, b).1,
        Binary::Pow => int_pow(a, b),
        Binary::Max => a.max(b),
        Binary::Min => a.min(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a << amount,
        Binary::Shr => a >> amount,
    }
}

fn int_div_mod(a: i128, b: i128) -> (i128, i128) {
    if b == 0 {
        return (0, 0);
    }
    let (quotient, remainder) = (a / b, a % b);
    let rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
    if rounded_up { (quotient - 1, remainder + b) } else { (quotient, remainder) }
}

fn int_pow(base: i128, exponent: i128) -> i128 {
    if exponent < 0 && base != 1 && base != -1 {
        return 0;
    }
    (0..i64::BITS).rev().fold(1, |power: i128, bit| {
        let factor = if exponent >> bit & 1 == 1 { base } else { 1 };
        power.wrapping_mul(power).wrapping_mul(factor)
    })
}

fn compare<T: PartialOrd>(op: Compare, a: T, b: T) -> bool {
    match op {
        Compare::Eq => a == b,
        Compare::Ne => a != b,
        Compare::Lt => a < b,
        Compare::Le => a <= b,
    }
}
