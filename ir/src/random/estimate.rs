//! Running error analysis: each value with a bound on how far any correct evaluation is from it.

use smallvec::SmallVec;

use super::run;
use crate::{
    Axes, Binary, Compare, DType, Kind, Op, Reduction, Result, Scalar, ScatterMode, Tensor, Unary,
    bf16, evaluate, f16,
};

/// The distance allowed between two implementations of an elementary function, in units of the
/// dtype's epsilon.
const ELEMENTARY_ERROR: f64 = 6.0;

/// The bound of an element that could be anything.
const UNKNOWN: f64 = f64::INFINITY;

#[derive(Clone)]
pub(super) struct Estimate {
    pub value: Tensor,
    /// Per element, on the absolute error. Zero asks for the same bits. It is zero or [`UNKNOWN`]
    /// for whatever is not a finite float. Of a complex error it bounds the modulus.
    bounds: Vec<f64>,
}

/// The limits of a float dtype.
struct Precision {
    epsilon: f64,
    /// The least normal number, which covers an underflow or a zero of the other sign.
    tiny: f64,
    /// Below this, no rounding leads to an overflow.
    huge: f64,
}

impl Precision {
    fn of(dtype: DType) -> Option<Self> {
        if dtype.is_complex() {
            // A complex operation is several real ones.
            let Self { epsilon, tiny, huge } = Self::of(dtype.real())?;
            return Some(Self { epsilon: 4.0 * epsilon, tiny: 4.0 * tiny, huge: huge / 2.0 });
        }
        let (epsilon, tiny, max) = match dtype {
            DType::F16 => (f16::EPSILON.into(), f16::MIN_POSITIVE.into(), f16::MAX.into()),
            DType::BF16 => (bf16::EPSILON.into(), bf16::MIN_POSITIVE.into(), bf16::MAX.into()),
            DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into(), f32::MAX.into()),
            DType::F64 => (f64::EPSILON, f64::MIN_POSITIVE, f64::MAX),
            _ => return None,
        };
        Some(Self { epsilon, tiny, huge: max / 2.0 })
    }
}

impl Estimate {
    pub fn within(value: Tensor, bound: f64) -> Self {
        let bounds = vec![bound; value.iter().len()];
        Self { value, bounds }
    }

    /// The result of an op without regions.
    pub fn apply(op: &Op, args: &[&Self]) -> Result<Self> {
        let value = run(op, &args.iter().map(|arg| arg.value.clone()).collect::<Vec<_>>())?;
        let exact_args = args.iter().all(|arg| arg.is_exact());
        if op.is_elementwise() {
            let bound = |(i, y)| {
                let args: SmallVec<[_; 3]> =
                    args.iter().map(|x| (x.value.get(i), x.bounds[i])).collect();
                let inherited = if exact_args { 0.0 } else { inherited_error(op, &args, y) };
                if args[0].0.dtype().is_complex() {
                    return with_complex_error(op, &args, y, inherited);
                }
                with_own_error(op, args[args.len() - 1].0, y, inherited)
            };
            let bounds = value.iter().enumerate().map(bound).collect();
            return Ok(Self { value, bounds });
        }
        let Some(precision) = Precision::of(value.dtype()) else {
            return Ok(Self::within(value, if exact_args { 0.0 } else { UNKNOWN }));
        };
        let bounds = match op {
            Op::Reduce(Reduction::Max | Reduction::Min, axes) => {
                extremum_error(*axes, args[0], &value, &precision)?
            }
            Op::Reduce(..) | Op::Recurrence { .. } | Op::Matmul => {
                polynomial_error(op, args, &value, &precision)?
            }
            _ if exact_args => return Ok(Self::within(value, 0.0)),
            Op::Sort => return Ok(Self::within(value, UNKNOWN)),
            Op::Scatter { mode: ScatterMode::Add, .. } => {
                polynomial_error(op, args, &value, &precision)?
            }
            _ => run_on(op, args, |_, bound| bound)?,
        };
        Ok(Self { value, bounds })
    }

    /// Allows for zero in place of what is subnormal, or was so before it was rounded.
    pub fn or_flushed(mut self) -> Self {
        // An `f16` is computed as an `f32`, which is normal.
        let precision =
            Precision::of(self.value.dtype()).filter(|_| self.value.dtype() != DType::F16);
        let Some(Precision { tiny, .. }) = precision else { return self };
        let is_tiny = |part: Scalar| part.to::<f64>() != 0.0 && part.to::<f64>().abs() <= tiny;
        for (x, bound) in self.value.iter().zip(&mut self.bounds) {
            if x.parts().into_iter().any(is_tiny) {
                *bound += if number(x).is_finite() { 2.0 * tiny } else { UNKNOWN };
            }
            // A complex division takes the ratio of the parts, and loses the lesser if that flushes.
            let [re, im] = x.parts().map(|part| part.to::<f64>().abs());
            if number(x).is_finite() && re.min(im) < tiny * re.max(im) {
                *bound += re.min(im);
            }
        }
        self
    }

    pub fn is_exact(&self) -> bool {
        self.bounds.iter().all(|&bound| bound == 0.0)
    }

    /// The greatest magnitude among the finite elements, or one if that is more.
    pub fn scale(&self) -> f64 {
        self.elements().map(|(x, _)| x.abs()).filter(|x| x.is_finite()).fold(1.0, f64::max)
    }

    /// Whether the bounds are close enough to expose a wrong result.
    pub fn is_sharp(&self) -> bool {
        let limit = self.scale() / 100.0;
        self.bounds.iter().all(|&bound| bound <= limit)
    }

    /// Each element, as its [`number`], with its bound.
    pub fn elements(&self) -> impl Iterator<Item = (f64, f64)> {
        self.value.iter().map(number).zip(self.bounds.iter().copied())
    }

    pub fn check(&self, actual: &Tensor) -> Result<(), String> {
        let ty = self.value.ty();
        if actual.ty() != ty {
            return Err(format!("expected {ty}, but got {}", actual.ty()));
        }
        for (i, (expected, actual)) in self.value.iter().zip(actual.iter()).enumerate() {
            let bound = self.bounds[i];
            if distance(expected, actual) > bound {
                return Err(format!(
                    "element {i} of {ty} is {actual}, not {expected} ± {bound:.1e}"
                ));
            }
        }
        Ok(())
    }
}

/// A real value itself, or the modulus of a complex one.
fn number(x: Scalar) -> f64 {
    let [re, im] = x.parts().map(Scalar::to::<f64>);
    if x.dtype().is_complex() { re.hypot(im) } else { re }
}

/// Zero only for the same bits or two NaNs, and finite only between finite floats.
fn distance(a: Scalar, b: Scalar) -> f64 {
    if a.dtype().is_complex() {
        let [re, im] = [0, 1].map(|part| distance(a.parts()[part], b.parts()[part]));
        return if re + im == 0.0 || number(a).is_finite() { re.hypot(im) } else { UNKNOWN };
    }
    let (x, y) = (a.to::<f64>(), b.to::<f64>());
    if a == b || x.is_nan() && y.is_nan() {
        0.0
    } else if a.dtype().kind() == Kind::Float && x.is_finite() && y.is_finite() {
        (x - y).abs().max(f64::from_bits(1))
    } else {
        UNKNOWN
    }
}

/// How far the operands' errors can move `y`. Where an op is monotonic in each operand, the
/// extremes lie at the corners of their ranges.
fn inherited_error(op: &Op, args: &[(Scalar, f64)], y: Scalar) -> f64 {
    let (x, bound) = (|i: usize| number(args[i].0), |i: usize| args[i].1);
    if args.iter().all(|arg| arg.1 == 0.0) {
        return 0.0;
    }
    let may_be_zero = |i: usize| bound(i) > 0.0 && x(i).abs() <= bound(i);
    let may_jump = match op {
        // Branch points and poles lie at zero and on the unit circle.
        _ if args[0].0.dtype().is_complex() && !op.is_exact(args[0].0.dtype()) => {
            bound(0) > 0.0 && x(0).min((x(0) - 1.0).abs()) <= 4.0 * bound(0)
        }
        Op::Unary(Unary::Sin | Unary::Cos) => return bound(0),
        Op::Binary(Binary::FloorDiv | Binary::Mod) => true,
        Op::Unary(Unary::Tan) => libm::cos(x(0)).abs() <= bound(0),
        Op::Unary(Unary::Lgamma | Unary::Digamma) => x(0) <= bound(0),
        Op::Binary(Binary::Zeta) => bound(0) > 0.0 || x(1) <= bound(1),
        Op::Binary(Binary::Atan2) => may_be_zero(0) || may_be_zero(1),
        Op::Binary(Binary::Div | Binary::CopySign) => may_be_zero(1),
        Op::Binary(Binary::Pow) => x(0) <= bound(0),
        Op::Compare(Compare::Eq | Compare::Ne) => (x(0) - x(1)).abs() <= bound(0) + bound(1),
        Op::Cast(DType::Bool) => may_be_zero(0),
        _ => false,
    };
    if may_jump || args.iter().any(|arg| arg.1 == UNKNOWN) {
        return UNKNOWN;
    }
    let parts = if args.iter().any(|arg| arg.0.dtype().is_complex()) { 2 } else { 1 };
    let corner = |signs: usize| {
        let moved = |(i, &(value, bound)): (usize, &(Scalar, f64))| {
            let shift = |part: usize| {
                let (x, up) = (value.parts()[part], signs >> (parts * i + part) & 1 == 1);
                Scalar::of(x.dtype(), x.to::<f64>() + if up { bound } else { -bound })
            };
            match bound {
                0.0 => value,
                _ if value.dtype().is_complex() => Scalar::from_parts([0, 1].map(shift)),
                _ => shift(0),
            }
        };
        evaluate(op, &args.iter().enumerate().map(moved).collect::<SmallVec<[_; 3]>>())
    };
    let spread =
        (0..1 << (parts * args.len())).map(|signs| distance(y, corner(signs))).fold(0.0, f64::max);
    match Precision::of(y.dtype()) {
        Some(precision) if spread > 0.0 || y.to::<f64>() == 0.0 => spread.max(precision.tiny),
        _ => spread,
    }
}

/// Adds the error of an elementary function to what its result inherits.
fn with_own_error(op: &Op, last_operand: Scalar, y: Scalar, inherited: f64) -> f64 {
    // The sign of a NaN is unspecified.
    if *op == Op::Binary(Binary::CopySign) && last_operand.to::<f64>().is_nan() {
        return UNKNOWN;
    }
    let exact = op.is_exact(y.dtype());
    // The gamma functions have an absolute error near their zeros, and cancel for negative arguments.
    let least = match op {
        Op::Unary(Unary::Lgamma | Unary::Digamma) | Op::Binary(Binary::Zeta)
            if last_operand.to::<f64>() < 0.0 =>
        {
            return UNKNOWN;
        }
        Op::Unary(Unary::Lgamma | Unary::Digamma) => 1.0,
        _ => 0.0,
    };
    let magnitude = y.to::<f64>().abs() + inherited + least;
    match Precision::of(y.dtype()) {
        Some(precision) if !exact && magnitude.is_finite() => {
            let own = ELEMENTARY_ERROR * precision.epsilon * magnitude + precision.tiny;
            if magnitude < precision.huge { inherited + own } else { UNKNOWN }
        }
        _ => inherited,
    }
}

/// The same for complex operands. A result is accurate beside its modulus, not in each part, and
/// rounding keeps even a product from being monotonic.
fn with_complex_error(op: &Op, args: &[(Scalar, f64)], y: Scalar, inherited: f64) -> f64 {
    let (z, last) = (args[0].0, args[args.len() - 1].0);
    let Some(precision) = Precision::of(y.dtype()) else { return inherited };
    let rounds = matches!(op, Op::Binary(_)) && inherited > 0.0;
    if op.is_exact(z.dtype()) && !rounds {
        return inherited;
    }
    // These round an exponent, whose absolute error is the result's relative one.
    let growth = match op {
        Op::Unary(Unary::Exp2) => number(z),
        Op::Binary(Binary::Pow) => number(last) * (number(z).ln().abs() + 4.0),
        _ => 0.0,
    };
    let magnitude = number(y) + inherited;
    let own = ELEMENTARY_ERROR * precision.epsilon * (1.0 + growth) * magnitude + precision.tiny;
    if magnitude + own < precision.huge { inherited + own } else { UNKNOWN }
}

/// An extremum is as uncertain as the worst candidate, and may be either of two zeros.
fn extremum_error(axes: Axes, x: &Estimate, y: &Tensor, precision: &Precision) -> Result<Vec<f64>> {
    let worst = run_on(&Op::Reduce(Reduction::Max, axes), &[x], |_, bound| bound)?;
    let bound = |(y, worst): (Scalar, f64)| match y.to::<f64>() {
        0.0 => worst.max(precision.tiny),
        y if y.is_finite() || worst == UNKNOWN => worst,
        _ => 0.0,
    };
    Ok(y.iter().zip(worst).map(bound).collect())
}

/// The bounds for an op that only adds and multiplies, in any order. The same op on the operands'
/// magnitudes bounds every intermediate result, and so every rounding.
fn polynomial_error(
    op: &Op,
    args: &[&Estimate],
    y: &Tensor,
    precision: &Precision,
) -> Result<Vec<f64>> {
    let sizes = args[0].value.sizes();
    let any = |test: fn(f64, f64) -> bool| {
        args.iter().flat_map(|x| x.elements()).any(|(x, e)| test(x, e))
    };
    // An infinity makes the order matter if it can meet a factor that may or may not be zero.
    let (roundings, may_vanish) = match op {
        Op::Reduce(reduction, axes) => {
            (axes.iter().map(|axis| sizes[axis]).product(), *reduction == Reduction::Prod)
        }
        Op::Recurrence { axis, .. } => (2 * sizes[*axis], true),
        Op::Matmul => (sizes[sizes.len() - 1], any(|x, bound| bound > 0.0 && x.abs() <= bound)),
        _ => (args[1].bounds.len(), false),
    };
    // The parts of a complex product cancel, so the order decides between infinities and NaNs.
    let is_wild = y.dtype().is_complex() && any(|x, _| !x.is_finite());
    if is_wild || may_vanish && any(|x, _| x.is_infinite()) || any(|_, bound| bound == UNKNOWN) {
        return Ok(vec![UNKNOWN; y.iter().len()]);
    }

    let size = |x: f64| if x.is_finite() { x.abs() } else { 0.0 };
    let low = run_on(op, args, |x, _| size(x))?;
    let exact_args = args.iter().all(|arg| arg.is_exact());
    let high = if exact_args { low.clone() } else { run_on(op, args, |x, bound| size(x) + bound)? };
    let ceiling = run_on(op, args, |x, bound| (size(x) + bound).max(1.0))?;
    // The interpreter's own roundings count too, in `y`, `low` and `high`.
    let (steps, unit) = (roundings as f64, precision.epsilon / 2.0 + 2.0 * f64::EPSILON);
    let bound =
        |(i, y): (usize, Scalar)| match (ceiling[i] < precision.huge, y.to::<f64>().is_finite()) {
            (false, _) => UNKNOWN,
            (true, false) => 0.0,
            (true, true) => {
                high[i] - low[i] + (steps + 1.0) * (unit * high[i] + precision.tiny * ceiling[i])
            }
        };
    Ok(y.iter().enumerate().map(bound).collect())
}

/// Runs `op` in `f64` on a function of each float element and its bound.
fn run_on(op: &Op, args: &[&Estimate], map: impl Fn(f64, f64) -> f64) -> Result<Vec<f64>> {
    let operand = |arg: &&Estimate| {
        if !arg.value.dtype().is_differentiable() {
            return arg.value.clone();
        }
        let elements: Vec<_> = arg.elements().map(|(x, bound)| map(x, bound)).collect();
        Tensor::new(arg.value.sizes(), &elements)
    };
    Ok(run(op, &args.iter().map(operand).collect::<Vec<_>>())?.iter().map(Scalar::to).collect())
}
