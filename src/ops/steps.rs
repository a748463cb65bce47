//! Arguments that state a start, a stop and a step.

use jounce_ir::{DType, Dim, Element, Kind, Result, Scalar};

use super::operand::Arg;
use super::ranges::iota;
use super::sizes::ToDim;
use crate::Array;

/// What [`arange`](crate::arange) counts through: a stop (an integer or a [`Dim`]), `(start, stop)` or
/// `(start, stop, step)`.
pub trait Steps {
    /// The values, as `i64` or `f64`.
    #[doc(hidden)]
    fn values(self) -> Result<Array>;
}

impl<T: ToDim> Steps for T {
    fn values(self) -> Result<Array> {
        Ok(iota(self.to_dim().maximum(&Dim::int(0))))
    }
}

impl<T: Element> Steps for (T, T) {
    fn values(self) -> Result<Array> {
        progression(self.0.into(), self.1.into(), Scalar::new(1))
    }
}

impl<T: Element> Steps for (T, T, T) {
    fn values(self) -> Result<Array> {
        progression(self.0.into(), self.1.into(), self.2.into())
    }
}

fn progression(start: Scalar, stop: Scalar, step: Scalar) -> Result<Array> {
    ensure!(!start.dtype().is_complex(), "cannot count in {}", start.dtype());
    ensure!(step.to::<bool>(), "the step is zero");
    let (len, dtype) = if start.dtype().kind() < Kind::Float {
        // The span may not fit in 64 bits even when the values do.
        let [start, stop, step] = [start, stop, step].map(Scalar::integer);
        let len = (stop - start + step - step.signum()) / step;
        let last = start + (len - 1) * step;
        ensure!(len <= 0 || i64::try_from(last).is_ok(), "the value {last} does not fit in i64");
        (Dim::int(len.clamp(0, i64::MAX.into()) as i64), DType::I64)
    } else {
        let len = ((stop.to::<f64>() - start.to::<f64>()) / step.to::<f64>()).ceil();
        ensure!(len.is_finite(), "cannot count from {start} to {stop} in steps of {step}");
        (Dim::int(len.max(0.0) as i64), DType::F64)
    };
    Ok(iota(len).astype(dtype) * Arg::Scalar(step) + Arg::Scalar(start))
}
