//! Which dtype an op computes in. The rules are PyTorch's.

use jounce_ir::{DType, Kind, Result};

use super::operand::Arg;

/// How much say an operand has in the width of the result.
enum Say {
    Scalar,
    ZeroDimensional,
    Dimensioned,
}

/// The dtype in which operands meet. It is of the highest kind among them. Of the operands of
/// that kind, those with the most say decide its width.
pub(super) fn promote<'a>(args: impl IntoIterator<Item = Arg<'a>>) -> Result<DType> {
    let mut by_say = [None; 3];
    for arg in args {
        let (say, dtype) = match arg {
            Arg::Array(array) => {
                let ty = array.ty()?;
                (if ty.rank() == 0 { Say::ZeroDimensional } else { Say::Dimensioned }, ty.dtype)
            }
            Arg::Scalar(value) => (Say::Scalar, default_of(value.dtype().kind())),
            Arg::Size(_) => (Say::Scalar, default_of(Kind::Int)),
        };
        let slot = &mut by_say[say as usize];
        *slot = Some(slot.map_or(dtype, |other| join(other, dtype)));
    }
    let overrule = |weak: DType, strong: DType| match (weak.kind(), strong.kind()) {
        (Kind::Complex, Kind::Float) => strong.complex(),
        (lesser, greater) if lesser > greater => weak,
        _ => strong,
    };
    Ok(by_say.into_iter().flatten().reduce(overrule).unwrap_or(DType::Bool))
}

/// The promotion table, for two operands with equal say.
fn join(a: DType, b: DType) -> DType {
    if a == b {
        return a;
    }
    let [low, high] = if (a.kind(), a.size()) < (b.kind(), b.size()) { [a, b] } else { [b, a] };
    match (low.kind(), high.kind()) {
        (Kind::Float, Kind::Complex) => high.max(low.complex()),
        (Kind::Float, Kind::Float) if high.is_half() => DType::F32,
        (Kind::Int, Kind::Int) if low.is_unsigned() != high.is_unsigned() => {
            let (signed, unsigned) = if low.is_unsigned() { (high, low) } else { (low, high) };
            // The narrowest dtype that holds both. As in NumPy, no integer does with `u64`.
            let wider = [DType::I16, DType::I32, DType::I64].into_iter();
            wider
                .filter(|&dtype| dtype >= signed)
                .find(|d| d.size() > unsigned.size())
                .unwrap_or(DType::F64)
        }
        _ => high,
    }
}

/// The dtype that stands for a kind when nothing asks for a width.
pub(super) fn default_of(kind: Kind) -> DType {
    match kind {
        Kind::Bool => DType::Bool,
        Kind::Int => DType::I64,
        Kind::Float => DType::F32,
        Kind::Complex => DType::Complex64,
    }
}

/// The dtype of a result that has a fraction, such as a quotient or a logarithm.
pub(crate) fn inexact(dtype: DType) -> DType {
    if dtype.kind() < Kind::Float { default_of(Kind::Float) } else { dtype }
}

/// The dtype of a sum or product of many elements.
pub(super) fn accumulator(dtype: DType) -> DType {
    match dtype.kind() {
        Kind::Int if dtype.is_unsigned() => DType::U64,
        Kind::Bool | Kind::Int => default_of(Kind::Int),
        Kind::Float | Kind::Complex => dtype,
    }
}
