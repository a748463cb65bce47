//! Operators on single elements.

use super::Rule::{Binary, Like, Many, One, Unary};
use super::{Node, Table, wide};
use crate::import::arrays::is_constant;
use crate::import::error;
use crate::import::onnx::node::only;
use crate::{Array, DType, Result, nn, select};

pub const TABLE: Table = &[
    ("Add", Binary(|a, b| a + b)),
    ("Sub", Binary(|a, b| a - b)),
    ("Mul", Binary(|a, b| a * b)),
    ("Div", Binary(divide)),
    ("Mod", One(modulo)),
    ("Pow", Like(power)),
    ("Neg", Unary(Array::negative)),
    ("Abs", Unary(Array::abs)),
    ("Sign", Unary(Array::sign)),
    ("Reciprocal", Unary(Array::reciprocal)),
    ("Floor", Unary(Array::floor)),
    ("Ceil", Unary(Array::ceil)),
    ("Round", Unary(Array::rint)),
    ("Sqrt", Unary(Array::sqrt)),
    ("Exp", Unary(Array::exp)),
    ("Log", Unary(Array::log)),
    ("Expm1", Unary(Array::expm1)),
    ("Log1p", Unary(Array::log1p)),
    ("Erf", Like(|n| Ok(n.input(0)?.erf()))),
    ("Sin", Unary(Array::sin)),
    ("Cos", Unary(Array::cos)),
    ("Tan", Unary(Array::tan)),
    ("Asin", Unary(Array::arcsin)),
    ("Acos", Unary(Array::arccos)),
    ("Atan", Unary(Array::arctan)),
    ("Sinh", Unary(Array::sinh)),
    ("Cosh", Unary(Array::cosh)),
    ("Tanh", Unary(Array::tanh)),
    ("Asinh", Unary(Array::arcsinh)),
    ("Acosh", Unary(Array::arccosh)),
    ("Atanh", Unary(Array::arctanh)),
    ("Max", One(|n| fold(n, |a, b| a.maximum(b)))),
    ("Min", One(|n| fold(n, |a, b| a.minimum(b)))),
    ("Sum", One(|n| fold(n, |a, b| a + b))),
    ("Mean", One(|n| Ok(fold(n, |a, b| a + b)? / n.input_count()))),
    ("Clip", One(clip)),
    // Comparisons and logic.
    ("Equal", Binary(|a, b| a.eq(b))),
    ("Less", Binary(|a, b| a.lt(b))),
    ("LessOrEqual", Binary(|a, b| a.le(b))),
    ("Greater", Binary(|a, b| a.gt(b))),
    ("GreaterOrEqual", Binary(|a, b| a.ge(b))),
    ("IsNaN", Unary(Array::isnan)),
    ("IsInf", One(is_inf)),
    ("Not", Unary(Array::logical_not)),
    ("And", Binary(|a, b| a.logical_and(b))),
    ("Or", Binary(|a, b| a.logical_or(b))),
    ("Xor", Binary(|a, b| a.logical_xor(b))),
    ("Where", One(|n| Ok(select(n.input(0)?, n.input(1)?, n.input(2)?)))),
    ("BitwiseNot", Unary(|x| !x)),
    ("BitwiseAnd", Binary(|a, b| a & b)),
    ("BitwiseOr", Binary(|a, b| a | b)),
    ("BitwiseXor", Binary(|a, b| a ^ b)),
    ("BitShift", One(shift)),
    // Copies.
    ("Identity", Unary(Array::clone)),
    ("Cast", One(|n| cast(n, n.dtype("to")?.ok_or_else(|| error("it has no dtype"))?))),
    ("CastLike", One(|n| cast(n, n.input(1)?.dtype()))),
    ("Dropout", Many(dropout)),
    // Activations.
    ("Relu", Unary(Array::relu)),
    ("Sigmoid", Unary(Array::sigmoid)),
    ("Softplus", Unary(Array::softplus)),
    ("Softsign", Unary(nn::softsign)),
    ("Mish", Unary(nn::mish)),
    ("Gelu", Like(gelu)),
    ("Swish", Like(|n| with_alpha(n, 1.0, |x, alpha| x * (x * alpha).sigmoid()))),
    ("LeakyRelu", Like(|n| with_alpha(n, 0.01, nn::leaky_relu))),
    ("PRelu", Binary(|x, slope| nn::leaky_relu(x, slope))),
    ("ThresholdedRelu", Like(|n| with_alpha(n, 1.0, |x, alpha| select(x.gt(alpha), x, 0)))),
    ("Elu", Like(|n| with_alpha(n, 1.0, nn::elu))),
    ("Celu", Like(|n| with_alpha(n, 1.0, nn::celu))),
    ("Selu", Like(selu)),
    ("HardSigmoid", Like(hard_sigmoid)),
    ("HardSwish", Unary(nn::hard_swish)),
    ("Shrink", Like(shrink)),
];

fn fold(n: &Node, combine: fn(&Array, &Array) -> Array) -> Result<Array> {
    Ok(n.inputs_from(1)?.iter().fold(n.input(0)?.clone(), |all, x| combine(&all, x)))
}

/// Integer quotients round towards zero.
fn divide(a: &Array, b: &Array) -> Array {
    if a.dtype().is_differentiable() {
        return a / b;
    }
    let rounded_away = (a % b).ne(0) & (a.lt(0) ^ b.lt(0));
    a.floor_div(b) + rounded_away.astype(a.dtype())
}

fn modulo(n: &Node) -> Result<Array> {
    let (a, b) = (n.input(0)?, n.input(1)?);
    Ok(match (n.get("fmod", false)?, a.dtype().is_differentiable()) {
        (false, _) => a % b,
        (true, true) => (a.abs() % b.abs()).copysign(a),
        (true, false) => a - divide(a, b) * b,
    })
}

fn power(n: &Node) -> Result<Array> {
    let (base, exponent) = (wide(n, 0)?, n.input(1)?);
    if !base.dtype().is_differentiable() {
        let dtype = if exponent.dtype().is_differentiable() { DType::F64 } else { DType::I64 };
        return Ok(base.astype(dtype).pow(exponent.astype(dtype)));
    }
    // As a scalar, a constant such as the 2 of a variance turns into multiplications.
    let is_number = exponent.ndim() == 0 && is_constant(exponent);
    let constant = is_number.then(|| exponent.item::<f32>().ok()).flatten();
    Ok(constant.map_or_else(|| base.pow(exponent), |exponent| base.pow(exponent)))
}

fn clip(n: &Node) -> Result<Array> {
    let x = n.input(0)?;
    if n.opset() < 11 {
        let limit = f64::from(f32::MAX);
        return Ok(x.clip(n.get("min", -limit)?, n.get("max", limit)?));
    }
    Ok(match (n.optional(1), n.optional(2)) {
        (Some(low), Some(high)) => x.clip(low, high),
        (Some(low), None) => x.maximum(low),
        (None, Some(high)) => x.minimum(high),
        (None, None) => x.clone(),
    })
}

fn is_inf(n: &Node) -> Result<Array> {
    let x = n.input(0)?;
    let is_wanted =
        select(x.lt(0), n.get("detect_negative", true)?, n.get("detect_positive", true)?);
    Ok(x.isinf() & is_wanted)
}

fn shift(n: &Node) -> Result<Array> {
    let (x, bits) = (n.input(0)?, n.input(1)?);
    n.required::<&str>("direction")?;
    Ok(if n.choice("direction", &["LEFT", "RIGHT"])? == "LEFT" { x << bits } else { x >> bits })
}

fn cast(n: &Node, dtype: DType) -> Result<Array> {
    // These concern 8-bit floats alone.
    n.ignore(&["saturate", "round_mode"]);
    Ok(n.input(0)?.astype(dtype))
}

fn dropout(n: &Node) -> Result<Vec<Array>> {
    n.ignore(&["ratio", "seed"]);
    let (x, has_ratio) = (n.input(0)?, n.optional(1).is_some());
    if n.given(2, Node::ints)?.map(only).transpose()?.is_some_and(|training| training != 0) {
        supported!(has_ratio && only(n.floats(1)?)? == 0.0, "training mode");
    }
    let mask = Array::ones(x.dims(), if n.opset() < 10 { x.dtype() } else { DType::Bool });
    Ok(vec![x.clone(), mask])
}

fn with_alpha(n: &Node, default: f64, rule: fn(&Array, f64) -> Array) -> Result<Array> {
    Ok(rule(&wide(n, 0)?, n.get("alpha", default)?))
}

fn selu(n: &Node) -> Result<Array> {
    Ok(with_alpha(n, 1.673_263_192_176_818_8, nn::elu)?
        * n.get("gamma", 1.050_701_022_148_132_3)?)
}

fn gelu(n: &Node) -> Result<Array> {
    let is_exact = n.choice("approximate", &["none", "tanh"])? == "none";
    Ok(if is_exact { nn::gelu(n.input(0)?) } else { nn::gelu_tanh(n.input(0)?) })
}

fn hard_sigmoid(n: &Node) -> Result<Array> {
    Ok((wide(n, 0)? * n.get("alpha", 0.2)? + n.get("beta", 0.5)?).clip(0, 1))
}

fn shrink(n: &Node) -> Result<Array> {
    let (x, bias, limit) = (wide(n, 0)?, n.get("bias", 0.0)?, n.get("lambd", 0.5)?);
    Ok(select(x.lt(-limit), &x + bias, select(x.gt(limit), &x - bias, 0)))
}
