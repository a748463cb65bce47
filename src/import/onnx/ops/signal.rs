//! Fourier transforms and their windows. ONNX holds complex numbers as a last axis of two parts.

use std::f64::consts::TAU;

use super::Rule::{Like, One};
use super::{Node, Table, positions, wide};
use crate::import::error;
use crate::import::onnx::node::{axis, dims, only};
use crate::import::onnx::unsupported;
use crate::{Array, DType, Dim, Result, arange, complex, fft, stack};

pub const TABLE: Table = &[
    ("DFT", Like(transform)),
    ("STFT", Like(short_time_transform)),
    ("HannWindow", One(|n| cosine_window(n, [0.5, 0.5, 0.0]))),
    ("HammingWindow", One(hamming_window)),
    ("BlackmanWindow", One(|n| cosine_window(n, [0.42, 0.5, 0.08]))),
];

/// An input without its last axis, as real or complex numbers.
fn signal(x: Array) -> Result<Array> {
    let signal = match x.dims().last().and_then(Dim::fixed) {
        Some(1) => x.squeeze(-1),
        Some(2) => complex(x.take(0, -1), x.take(1, -1)),
        _ => return Err(error(format!("the last axis of {} is not 1 or 2 parts", x.dims()))),
    };
    signal.check().map(|()| signal)
}

fn parts(z: &Array) -> Array {
    stack([z.real(), z.imag()], -1)
}

fn transform(n: &Node) -> Result<Array> {
    let at = match n.opset() {
        ..20 => n.get("axis", 1)?,
        _ => n.given(2, Node::ints)?.map_or(Ok(-2), only)?,
    };
    // ONNX holds even the zeros of a spectrum to 1e-7, which `f32` cannot reach beside large terms.
    let x = signal(n.input(0)?.astype(DType::F64))?;
    let mut options = fft::options().axis(axis(at, n.input(0)?.ndim())?);
    if let Some(len) = n.given(1, Node::sizes)? {
        options = options.n(only(len)?);
    }
    Ok(match (n.get("inverse", false)?, n.get("onesided", false)?) {
        (false, false) => parts(&options.fft(&x)),
        (false, true) => parts(&options.rfft(&x)),
        // ONNX's case for it expects NumPy's rounding errors, which a closer result misses.
        (true, false) => return Err(unsupported("a two-sided inverse")),
        (true, true) => options.irfft(&x).expand_dims(-1),
    })
}

fn short_time_transform(n: &Node) -> Result<Array> {
    let (x, step, window) = (signal(wide(n, 0)?)?, only(n.sizes(1)?)?, n.optional(2));
    let [_, total] = dims(&x)?;
    let len = match (n.given(3, Node::sizes)?, window) {
        (Some(len), _) => only(len)?,
        (None, Some(window)) => window.dims().elements(),
        (None, None) => total.clone(),
    };
    ensure!(step.as_int().is_none_or(|step| step > 0), "its step, {step}, is not positive");
    let count = &(total - &len).floor_div(&step) + &Dim::int(1);
    let frames = x.take(positions(&count, 0, 2) * step + arange(len), 1);
    let frames = window.into_iter().fold(frames, |frames, window| frames * window);
    Ok(parts(&if n.get("onesided", true)? { fft::rfft(&frames) } else { fft::fft(&frames) }))
}

fn hamming_window(n: &Node) -> Result<Array> {
    let (alpha, beta) = if n.opset() < 29 { (25.0 / 46.0, 21.0 / 46.0) } else { (0.54, 0.46) };
    cosine_window(n, [n.get("alpha", alpha)?, n.get("beta", beta)?, 0.0])
}

fn cosine_window(n: &Node, [a, b, c]: [f64; 3]) -> Result<Array> {
    let size = only(n.sizes(0)?)?;
    let period = &size - &Dim::int((!n.get("periodic", true)?).into());
    let dtype = n.dtype("output_datatype")?.unwrap_or(DType::F32);
    let working = if dtype == DType::F64 { dtype } else { DType::F32 };
    let angle = Array::arange(&size, working) * TAU / period;
    Ok((a - angle.cos() * b + (angle * 2.0).cos() * c).astype(dtype))
}
