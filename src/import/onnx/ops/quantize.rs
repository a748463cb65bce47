//! Quantised arithmetic on whole bytes.

use super::Rule::{Many, One};
use super::window::{biased, convolve};
use super::{Node, Table, along};
use crate::import::onnx::node::axis;
use crate::import::onnx::tensor;
use crate::{Array, DType, Result, select};

pub const TABLE: Table = &[
    ("QuantizeLinear", One(quantize)),
    ("DequantizeLinear", One(dequantize)),
    ("DynamicQuantizeLinear", Many(dynamic_quantize)),
    ("MatMulInteger", One(|n| integer_matmul(n, [0, 2], [1, 3]))),
    ("ConvInteger", One(|n| integer_conv(n, [0, 2], [1, 3]))),
    ("QLinearMatMul", One(quantized_matmul)),
    ("QLinearConv", One(quantized_conv)),
];

/// A scale or zero point, which is for all of input 0, for each entry of an axis, or for blocks.
fn spread(n: &Node, parameter: &Array) -> Result<Array> {
    let (x, at, block) = (n.input(0)?, n.get("axis", 1)?, n.get("block_size", 0usize)?);
    if parameter.dims().elements().fixed() == Some(1) {
        return Ok(parameter.reshape(()));
    }
    let axis = axis(at, x.ndim())?;
    Ok(match block {
        0 => along(parameter, axis, x.ndim()),
        _ => parameter.repeat(block, axis).slice_like(x, axis),
    })
}

/// An attribute for a dtype, in which 0 stands for none.
fn stated_dtype(n: &Node, name: &str) -> Result<Option<DType>> {
    n.attribute(name)?.filter(|&code| code != 0).map(tensor::dtype).transpose()
}

/// Rounds and shifts. The cast from a float saturates.
fn rounded(x: &Array, zero: &Array) -> Result<Array> {
    let dtype = zero.try_dtype()?;
    supported!(!dtype.is_differentiable(), "quantising to {dtype}");
    Ok((x.rint().astype(DType::F32) + zero).astype(dtype))
}

fn quantize(n: &Node) -> Result<Array> {
    n.ignore(&["saturate"]);
    let dtype = stated_dtype(n, "output_dtype")?.unwrap_or(DType::U8);
    let zero = n.optional(2).map_or(Ok(Array::zeros((), dtype)), |zero| spread(n, zero))?;
    let precision = stated_dtype(n, "precision")?.unwrap_or(n.input(1)?.dtype());
    rounded(&(n.input(0)?.astype(precision) / spread(n, n.input(1)?)?.astype(precision)), &zero)
}

fn dequantize(n: &Node) -> Result<Array> {
    let (x, scale) = (n.input(0)?.astype(DType::F32), n.input(1)?);
    let zero = n.optional(2).map_or(Ok(Array::zeros((), DType::F32)), |zero| spread(n, zero))?;
    Ok(((x - zero) * spread(n, scale)?)
        .astype(stated_dtype(n, "output_dtype")?.unwrap_or(scale.dtype())))
}

fn dynamic_quantize(n: &Node) -> Result<Vec<Array>> {
    let x = n.input(0)?;
    let (low, high) = (x.min(..).minimum(0), x.max(..).maximum(0));
    let scale = select(high.eq(&low), 1, (&high - &low) / 255.0);
    let zero = (-low / &scale).rint().astype(DType::U8);
    Ok(vec![rounded(&(x / &scale), &zero)?, scale, zero])
}

/// A parameter with an entry for each place along `axis` of `rank`, or one for all.
fn each(parameter: &Array, axis: usize, rank: usize) -> Array {
    let is_list = parameter.ndim() == 1 && parameter.dims()[0].fixed() != Some(1);
    if is_list { along(parameter, axis, rank) } else { parameter.clone() }
}

/// An input less its zero point, given their numbers. The zero points run along `axis` of `rank`.
fn centered(n: &Node, [x, zero]: [usize; 2], axis: usize, rank: usize) -> Result<Array> {
    let x = n.input(x)?.astype(DType::I32);
    Ok(n.optional(zero).map_or(x.clone(), |zero| x - each(zero, axis, rank).astype(DType::I32)))
}

fn integer_matmul(n: &Node, a: [usize; 2], b: [usize; 2]) -> Result<Array> {
    Ok(centered(n, a, 0, 2)?.matmul(centered(n, b, 1, 2)?))
}

fn integer_conv(n: &Node, x: [usize; 2], weights: [usize; 2]) -> Result<Array> {
    let rank = n.input(0)?.ndim();
    convolve(n, &centered(n, x, 1, rank)?, &centered(n, weights, 0, rank)?)
}

/// Brings sums of products to the output's scale and zero point, inputs 6 and 7.
fn requantized(n: &Node, sums: &Array, a: &Array, b: &Array) -> Result<Array> {
    let factor = a.astype(DType::F32) * b.astype(DType::F32) / n.input(6)?.astype(DType::F32);
    rounded(&(sums.astype(DType::F32) * factor), n.input(7)?)
}

fn quantized_matmul(n: &Node) -> Result<Array> {
    requantized(n, &integer_matmul(n, [0, 2], [3, 5])?, &each(n.input(1)?, 0, 2), n.input(4)?)
}

fn quantized_conv(n: &Node) -> Result<Array> {
    let sums = biased(integer_conv(n, [0, 2], [3, 5])?, n.optional(8));
    requantized(n, &sums, n.input(1)?, &each(n.input(4)?, 1, n.input(0)?.ndim()))
}
