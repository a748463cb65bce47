//! The JVP rules of the elementwise functions. Each formula is holomorphic where its function is,
//! so it serves complex values too, unless `complex` has a rule of its own.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};

use super::forward::through;
use super::{Algebra, Tangent, complex};
use crate::{Binary, Compare, Kind, Op, Result, Unary, Value};

/// The tangent of `y = op(x)`.
pub(super) fn unary(g: &mut Algebra, op: Unary, x: Value, y: Value, dx: Value) -> Result<Value> {
    if g.ty(x).dtype.is_complex()
        && let Some(tangent) = complex::unary(g, op, x, y, dx)?
    {
        return Ok(tangent);
    }
    let slope = match op {
        Unary::Real | Unary::Imag | Unary::Conj => unreachable!("the operand is complex"),
        Unary::Floor | Unary::Trunc | Unary::Rint => unreachable!("a flat op has no tangent"),
        Unary::Not => unreachable!("integers have no tangents"),
        Unary::Neg => return Ok(g.neg(dx)),
        Unary::Log => return g.div(dx, x),
        Unary::Abs => sign(g, x)?,
        Unary::Exp => y,
        Unary::Sqrt => {
            let half = g.number(0.5, y);
            g.div(half, y)?
        }
        Unary::Sin => g.emit(Op::Unary(Unary::Cos), &[x])?,
        Unary::Cos => {
            let sine = g.emit(Op::Unary(Unary::Sin), &[x])?;
            g.neg(sine)
        }
        Unary::Tanh => {
            let (one, square) = (g.number(1.0, y), g.mul(y, y)?);
            g.emit(Op::Binary(Binary::Sub), &[one, square])?
        }
        Unary::Expm1 => call(g, Unary::Exp, x)?,
        Unary::Exp2 => times(g, LN_2, y)?,
        Unary::Log1p => {
            let sum = plus(g, 1.0, x)?;
            return g.div(dx, sum);
        }
        Unary::Log2 => over(g, LOG2_E, x)?,
        Unary::Log10 => over(g, LOG10_E, x)?,
        Unary::Tan => one_plus_square(g, y)?,
        Unary::Asin | Unary::Acos => {
            let square = one_minus_square(g, x)?;
            let root = call(g, Unary::Sqrt, square)?;
            over(g, if op == Unary::Asin { 1.0 } else { -1.0 }, root)?
        }
        Unary::Atan => {
            let sum = one_plus_square(g, x)?;
            over(g, 1.0, sum)?
        }
        Unary::Sinh => call(g, Unary::Cosh, x)?,
        Unary::Cosh => call(g, Unary::Sinh, x)?,
        Unary::Asinh => {
            let one = g.number(1.0, x);
            let root = g.emit(Op::Binary(Binary::Hypot), &[x, one])?;
            over(g, 1.0, root)?
        }
        Unary::Acosh => {
            // One root of `x² - 1` would overflow.
            let (below, above) = (plus(g, -1.0, x)?, plus(g, 1.0, x)?);
            let (below, above) = (call(g, Unary::Sqrt, below)?, call(g, Unary::Sqrt, above)?);
            let root = g.mul(below, above)?;
            over(g, 1.0, root)?
        }
        Unary::Atanh => {
            let difference = one_minus_square(g, x)?;
            over(g, 1.0, difference)?
        }
        Unary::Cbrt => {
            let square = g.mul(y, y)?;
            over(g, 1.0 / 3.0, square)?
        }
        Unary::Erf | Unary::Erfc => {
            let square = g.mul(x, x)?;
            let exponent = g.neg(square);
            let bell = call(g, Unary::Exp, exponent)?;
            times(g, if op == Unary::Erf { FRAC_2_SQRT_PI } else { -FRAC_2_SQRT_PI }, bell)?
        }
        Unary::Erfinv => {
            let square = g.mul(y, y)?;
            let growth = call(g, Unary::Exp, square)?;
            times(g, 1.0 / FRAC_2_SQRT_PI, growth)?
        }
        Unary::Lgamma => call(g, Unary::Digamma, x)?,
        Unary::Digamma => {
            let two = g.number(2.0, x);
            g.emit(Op::Binary(Binary::Zeta), &[two, x])?
        }
    };
    g.mul(dx, slope)
}

fn sign(g: &mut Algebra, x: Value) -> Result<Value> {
    let [below, zero, above] = [-1.0, 0.0, 1.0].map(|number| g.number(number, x));
    let (negative, positive) = (g.compare(Compare::Lt, x, zero)?, g.compare(Compare::Lt, zero, x)?);
    let rest = g.select(negative, below, zero)?;
    g.select(positive, above, rest)
}

/// The tangent of `y = op(a, b)`.
pub(super) fn binary(
    g: &mut Algebra,
    op: Binary,
    x: [Value; 2],
    y: Value,
    d: [Tangent; 2],
) -> Result<Tangent> {
    let ([a, b], [da, db]) = (x, d);
    match op {
        Binary::FloorDiv | Binary::And | Binary::Or | Binary::Xor => Ok(None),
        Binary::Shl | Binary::Shr => Ok(None),
        Binary::Add => g.add_tangents(da, db),
        Binary::Sub => g.sub_tangents(da, db),
        Binary::Mul => product(g, x, d),
        Binary::Div => {
            let through_b = through(g, db, |g, db| g.mul(db, y))?;
            let top = g.sub_tangents(da, through_b)?;
            let is_reciprocal = g.as_number(a) == Some(1.0);
            through(g, top, |g, top| if is_reciprocal { g.mul(top, y) } else { g.div(top, b) })
        }
        Binary::Mod => {
            let through_b = through(g, db, |g, db| {
                let quotient = g.emit(Op::Binary(Binary::FloorDiv), &x)?;
                g.mul(db, quotient)
            })?;
            g.sub_tangents(da, through_b)
        }
        Binary::Pow => {
            let da = da.filter(|_| g.as_number(b) != Some(0.0));
            let through_a = through(g, da, |g, da| pow_by_base(g, a, b, da))?;
            let through_b = through(g, db, |g, db| pow_by_exponent(g, a, b, y, db))?;
            g.add_tangents(through_a, through_b)
        }
        Binary::Atan2 => {
            let through_a = scaled(g, da, |g| atan2_slope(g, b, x))?;
            let through_b = scaled(g, db, |g| atan2_slope(g, a, x))?;
            g.sub_tangents(through_a, through_b)
        }
        Binary::Hypot => {
            let through_a = scaled(g, da, |g| hypot_slope(g, a, y))?;
            let through_b = scaled(g, db, |g| hypot_slope(g, b, y))?;
            g.add_tangents(through_a, through_b)
        }
        Binary::CopySign => scaled(g, da, |g| {
            let (before, after) = (sign(g, a)?, sign(g, y)?);
            g.mul(before, after)
        }),
        Binary::Zeta => scaled(g, db, |g| zeta_slope(g, a, b)),
        Binary::Max | Binary::Min => {
            let (low, high) = if op == Binary::Max { (a, b) } else { (b, a) };
            let through_a = through(g, da, |g, da| unless_less(g, low, high, da))?;
            let through_b = through(g, db, |g, db| unless_less(g, high, low, db))?;
            g.add_tangents(through_a, through_b)
        }
    }
}

pub(super) fn product(
    g: &mut Algebra,
    [a, b]: [Value; 2],
    [da, db]: [Tangent; 2],
) -> Result<Tangent> {
    if da == db {
        let slope = g.add(a, b)?;
        return through(g, da, |g, da| g.mul(da, slope));
    }
    let through_a = through(g, da, |g, da| g.mul(da, b))?;
    let through_b = through(g, db, |g, db| g.mul(db, a))?;
    g.add_tangents(through_a, through_b)
}

/// Zero where `a < b`, half of the tangent at a tie, and all of it elsewhere.
fn unless_less(g: &mut Algebra, a: Value, b: Value, tangent: Value) -> Result<Value> {
    let (tie, half, one) =
        (g.compare(Compare::Eq, a.min(b), a.max(b))?, g.number(0.5, a), g.number(1.0, a));
    let share = g.select(tie, half, one)?;
    let (shared, loses) = (g.mul(tangent, share)?, g.compare(Compare::Lt, a, b)?);
    g.masked(shared, loses, false)
}

/// `da * b * a^(b-1)`. The guard covers `0^0` alone: a wider one would spoil the next derivative.
fn pow_by_base(g: &mut Algebra, a: Value, b: Value, da: Value) -> Result<Value> {
    let power = match g.as_number(b) {
        Some(1.0) => return Ok(da),
        Some(2.0) => a,
        Some(3.0) => g.mul(a, a)?,
        Some(exponent) => {
            let lower = g.number(exponent - 1.0, b);
            g.emit(Op::Binary(Binary::Pow), &[a, lower])?
        }
        None => {
            let (singular, one) = (zero_base(g, a, Compare::Eq, b)?, g.number(1.0, b));
            let lower = g.emit(Op::Binary(Binary::Sub), &[b, one])?;
            let lower = g.select(singular, one, lower)?;
            g.emit(Op::Binary(Binary::Pow), &[a, lower])?
        }
    };
    let slope = g.mul(b, power)?;
    g.mul(da, slope)
}

/// `db * y * ln a`, which is zero for a base of zero unless the exponent is negative.
fn pow_by_exponent(g: &mut Algebra, a: Value, b: Value, y: Value, db: Value) -> Result<Value> {
    let mut base = a;
    if g.as_number(a).is_none_or(|a| a == 0.0) {
        let (singular, one) = (zero_base(g, a, Compare::Le, b)?, g.number(1.0, a));
        base = g.select(singular, one, a)?;
    }
    let log = g.emit(Op::Unary(Unary::Log), &[base])?;
    let slope = g.mul(y, log)?;
    g.mul(db, slope)
}

/// Where `a` is zero and `0 relation b` holds. A complex `b` is ordered by its real part.
fn zero_base(g: &mut Algebra, a: Value, relation: Compare, b: Value) -> Result<Value> {
    let zero = g.number(0.0, a);
    let ordered = relation != Compare::Eq && g.ty(b).dtype.is_complex();
    let b = if ordered { g.emit(Op::Unary(Unary::Real), &[b])? } else { b };
    let origin = g.number(0.0, b);
    let both = [g.compare(Compare::Eq, zero, a)?, g.compare(relation, origin, b)?];
    g.emit(Op::Binary(Binary::And), &both)
}

/// Multiplies a tangent by a slope, which is not built if the tangent is zero.
fn scaled(
    g: &mut Algebra,
    tangent: Tangent,
    slope: impl FnOnce(&mut Algebra) -> Result<Value>,
) -> Result<Tangent> {
    through(g, tangent, |g, tangent| slope(g).and_then(|slope| g.mul(tangent, slope)))
}

/// The slope of `zeta(s, x)` in `x`, which is `-s zeta(s + 1, x)`.
fn zeta_slope(g: &mut Algebra, s: Value, x: Value) -> Result<Value> {
    let (next, minus_s) = match g.as_number(s) {
        Some(known) => (g.number(known + 1.0, s), g.number(-known, s)),
        None => (plus(g, 1.0, s)?, g.neg(s)),
    };
    let zeta = g.emit(Op::Binary(Binary::Zeta), &[next, x])?;
    g.mul(minus_s, zeta)
}

/// The slope of `hypot(a, b)` in one of its operands, `side`. It is zero at the origin.
pub(super) fn hypot_slope(g: &mut Algebra, side: Value, hypot: Value) -> Result<Value> {
    let radius = one_for_zero(g, hypot)?;
    g.div(side, radius)
}

/// `side / (a² + b²)`, with no square that could overflow. It is zero at the origin.
fn atan2_slope(g: &mut Algebra, side: Value, sides: [Value; 2]) -> Result<Value> {
    let hypot = g.emit(Op::Binary(Binary::Hypot), &sides)?;
    let (cosine, radius) = (hypot_slope(g, side, hypot)?, one_for_zero(g, hypot)?);
    g.div(cosine, radius)
}

fn one_for_zero(g: &mut Algebra, x: Value) -> Result<Value> {
    let (zero, one) = (g.number(0.0, x), g.number(1.0, x));
    let is_zero = g.compare(Compare::Eq, x, zero)?;
    g.select(is_zero, one, x)
}

fn call(g: &mut Algebra, op: Unary, x: Value) -> Result<Value> {
    g.emit(Op::Unary(op), &[x])
}

fn plus(g: &mut Algebra, number: f64, x: Value) -> Result<Value> {
    let number = g.number(number, x);
    g.add(number, x)
}

fn times(g: &mut Algebra, number: f64, x: Value) -> Result<Value> {
    let number = g.number(number, x);
    g.mul(number, x)
}

fn over(g: &mut Algebra, number: f64, x: Value) -> Result<Value> {
    let number = g.number(number, x);
    g.div(number, x)
}

fn is_real(g: &Algebra, x: Value) -> bool {
    g.ty(x).dtype.kind() == Kind::Float
}

fn one_plus_square(g: &mut Algebra, x: Value) -> Result<Value> {
    let square = g.mul(x, x)?;
    plus(g, 1.0, square)
}

/// For real values it is rounded once, so that it keeps its precision beside ±1.
fn one_minus_square(g: &mut Algebra, x: Value) -> Result<Value> {
    let (minus_x, one) = (g.neg(x), g.number(1.0, x));
    if is_real(g, x) {
        return g.emit(Op::Fma, &[minus_x, x, one]);
    }
    let minus_square = g.mul(minus_x, x)?;
    g.add(one, minus_square)
}
