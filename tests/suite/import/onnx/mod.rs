//! ONNX models. `tools/onnx_cases.py` writes those in `models`, and what is expected of them.

mod bad_files;
mod built;
mod conformance;
mod exports;

use std::path::PathBuf;

use jounce::prelude::*;

fn path(file: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/suite/import/onnx/models", file].iter().collect()
}

/// Requires the same dtype and shape, the same integers, and floats within the tolerances.
fn compare(found: &Array, expected: &Array, relative: f64, absolute: f64) -> Result<(), String> {
    let ty = |x: &Array| format!("{}{}", x.dtype(), x.dims());
    if ty(found) != ty(expected) {
        return Err(format!("{} is not {}", ty(found), ty(expected)));
    }
    let failed = |error: jounce::Error| error.to_string();
    let mismatch = if found.dtype().is_differentiable() {
        let floats = |x: &Array| x.astype(DType::F64).to_vec::<f64>().map_err(failed);
        let is_close = |a: f64, b: f64| {
            let is_near = b.is_finite() && (a - b).abs() <= absolute + relative * b.abs();
            is_near || a == b || a.is_nan() && b.is_nan()
        };
        let mut pairs = floats(found)?.into_iter().zip(floats(expected)?);
        pairs.find(|&(a, b)| !is_close(a, b)).map(|(a, b)| format!("{a} is not {b}"))
    } else {
        let ints = |x: &Array| x.astype(DType::I64).to_vec::<i64>().map_err(failed);
        let mut pairs = ints(found)?.into_iter().zip(ints(expected)?);
        pairs.find(|(a, b)| a != b).map(|(a, b)| format!("{a} is not {b}"))
    };
    mismatch.map_or(Ok(()), Err)
}
