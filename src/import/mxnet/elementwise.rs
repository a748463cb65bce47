//! Operators that treat each element on its own. A result has the dtype of the first input, so
//! comparisons give ones and zeros.

use super::{Call, Single, Table, look_up};
use crate::import::arrays::along;
use crate::prelude::*;

pub(super) type Unary = fn(&Array) -> Array;
type Function = fn(&Array, &Array) -> Array;

pub(super) const UNARY: Table<Unary> = &[
    ("_copy identity", Array::clone),
    ("BlockGrad stop_gradient", Array::detach),
    ("abs", Array::abs),
    ("arccos", Array::arccos),
    ("arccosh", Array::arccosh),
    ("arcsin", Array::arcsin),
    ("arcsinh", Array::arcsinh),
    ("arctan", Array::arctan),
    ("arctanh", Array::arctanh),
    ("cbrt", Array::cbrt),
    ("ceil", Array::ceil),
    ("cos", Array::cos),
    ("cosh", Array::cosh),
    ("degrees", Array::degrees),
    ("erf", Array::erf),
    ("erfinv", Array::erfinv),
    ("exp", Array::exp),
    ("expm1", Array::expm1),
    ("fix trunc", Array::trunc),
    ("floor", Array::floor),
    ("gammaln", Array::lgamma),
    ("log", Array::log),
    ("log10", Array::log10),
    ("log1p", Array::log1p),
    ("log2", Array::log2),
    ("logical_not", Array::logical_not),
    ("negative", Array::negative),
    ("ones_like", ones_like),
    ("radians", Array::radians),
    ("rcbrt", Array::rcbrt),
    ("reciprocal", Array::reciprocal),
    ("relu", Array::relu),
    // MXNet's `rint` takes halves down, and its `round` away from zero.
    ("rint", |x| select((x - x.floor()).le(0.5), x.floor(), x.ceil())),
    ("round", |x| select((x - x.trunc()).abs().lt(0.5), x.trunc(), x.trunc() + x.sign())),
    ("rsqrt", Array::rsqrt),
    ("sigmoid", Array::sigmoid),
    ("sign", Array::sign),
    ("sin", Array::sin),
    ("sinh", Array::sinh),
    ("softsign", softsign),
    ("sqrt", Array::sqrt),
    ("square", Array::square),
    ("tan", Array::tan),
    ("tanh", Array::tanh),
    ("zeros_like", zeros_like),
];

/// Each is the stem of a family: `elemwise_mul`, `broadcast_mul`, `_mul_scalar` and so on.
const BINARY: Table<Function> = &[
    ("add plus grad_add", |a, b| a + b),
    ("sub minus", |a, b| a - b),
    ("mul", |a, b| a * b),
    ("div", |a, b| if is_float(a) { a / b } else { a.astype(DType::F64) / b }),
    ("mod", |a, b| select(b.eq(0), zeros_like(a), a % b)),
    ("power", |a, b| a.pow(b)),
    // At a tie, the whole gradient goes to the left.
    ("maximum", |a, b| select(a.ge(b) | a.isnan(), a, b)),
    ("minimum", |a, b| select(a.le(b) | a.isnan(), a, b)),
    ("hypot", |a, b| a.hypot(b)),
    ("equal", |a, b| a.eq(b)),
    ("not_equal", |a, b| a.ne(b)),
    ("greater", |a, b| a.gt(b)),
    ("greater_equal", |a, b| a.ge(b)),
    ("lesser", |a, b| a.lt(b)),
    ("lesser_equal", |a, b| a.le(b)),
    ("logical_and", |a, b| a.logical_and(b)),
    ("logical_or", |a, b| a.logical_or(b)),
    ("logical_xor", |a, b| a.logical_xor(b)),
];

pub(super) const OPS: Table<Single> = &[
    ("Activation", activation),
    ("Cast cast amp_cast", |c| Ok(c.input(0)?.astype(c.required("dtype")?))),
    ("cast_storage", |c| Ok(c.input(0)?.to_storage(c.required("stype")?))),
    ("add_n ElementWiseSum", |c| Ok(add_n(c.inputs()?))),
    ("clip", |c| Ok(clip(&c.input(0)?, c.required("a_min")?, c.required("a_max")?))),
    ("hard_sigmoid", |c| {
        Ok((c.input(0)? * c.or("alpha", 0.2)? + c.or("beta", 0.5)?).clip(0.0, 1.0))
    }),
    ("smooth_l1", |c| {
        let (x, scale) = (c.input(0)?, c.or("scalar", 1.0f64)?.powi(2));
        c.allow(&["is_int"]);
        Ok(select(x.abs().gt(1.0 / scale), x.abs() - 0.5 / scale, x.square() * (0.5 * scale)))
    }),
    ("where", |c| {
        let (a, b) = (c.input(1)?, c.input(2)?);
        let condition = c.input_or(0, a.dims(), &a)?.ne(0);
        // A vector chooses whole rows.
        let is_rows = condition.try_ndim()? == 1;
        Ok(select(if is_rows { along(&condition, 0, a.ndim()) } else { condition }, a, b))
    }),
];

pub(super) fn unary(c: &mut Call, function: Unary) -> Result<Array> {
    let x = c.input(0)?;
    Ok(function(&x).astype(x.dtype()))
}

/// An operator of two arrays, or of an array and the attribute `scalar`.
pub(super) struct Binary {
    function: Function,
    has_scalar: bool,
    is_reversed: bool,
}

impl Binary {
    /// Old files write `_rminus_scalar` as `_RMinusScalar`.
    pub fn of(op: &str) -> Option<Self> {
        let op = op.to_ascii_lowercase();
        let name = ["broadcast_", "elemwise_", "_"].iter().find_map(|p| op.strip_prefix(p))?;
        let scalar = name.strip_suffix("scalar").map(|stem| stem.trim_end_matches('_'));
        let reversed = scalar.and_then(|stem| stem.strip_prefix('r'));
        let function = look_up(BINARY, reversed.or(scalar).unwrap_or(name))?;
        Some(Self { function, has_scalar: scalar.is_some(), is_reversed: reversed.is_some() })
    }

    pub fn apply(self, c: &mut Call) -> Result<Array> {
        let [a, b] = if self.has_scalar {
            let x = c.input(0)?;
            c.allow(&["is_int"]);
            let scalar = Array::full((), c.required::<f64>("scalar")?, x.dtype());
            if self.is_reversed { [scalar, x] } else { [x, scalar] }
        } else {
            c.pair()?
        };
        let dtype = a.try_dtype()?;
        Ok((self.function)(&a, &b).astype(dtype))
    }
}

fn is_float(x: &Array) -> bool {
    x.dtype().is_differentiable()
}

fn softsign(x: &Array) -> Array {
    x / (x.abs() + 1)
}

/// The gradient passes at the bounds too.
fn clip(x: &Array, low: f64, high: f64) -> Array {
    select(x.gt(high), high, select(x.lt(low), low, x)).astype(x.dtype())
}

fn activation(c: &mut Call) -> Result<Array> {
    const KINDS: Table<Unary> = &[
        ("relu", Array::relu),
        ("sigmoid", Array::sigmoid),
        ("tanh", Array::tanh),
        ("softrelu", Array::softplus),
        ("softsign", softsign),
    ];
    let kind: String = c.required("act_type")?;
    let unknown = || crate::import::error(format!("act_type = {kind} is not supported"));
    unary(c, look_up(KINDS, &kind).ok_or_else(unknown)?)
}
