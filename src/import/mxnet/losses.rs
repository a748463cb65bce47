//! Output layers. Each gives a prediction, but its gradient is that of a loss, whatever gradient
//! comes from above.

use super::call::{agree, axis_of};
use super::layers::axes_from;
use super::{Call, Single, Table};
use crate::Dim;
use crate::import::arrays::product;
use crate::prelude::*;

pub(super) const OPS: Table<Single> = &[
    ("SoftmaxOutput Softmax", softmax_output),
    ("LinearRegressionOutput", |c| regression(c, Array::clone, Array::clone)),
    ("LogisticRegressionOutput", |c| regression(c, Array::sigmoid, Array::clone)),
    ("MAERegressionOutput", |c| regression(c, Array::clone, |error| select(error.gt(0), 1, -1))),
    ("MakeLoss make_loss", make_loss),
    ("softmax_cross_entropy", |c| {
        let x = c.input(0)?;
        let labels = c.input_or(1, &x.dims()[axis_of(0, &x)?], &x)?;
        Ok(-x.log_softmax(-1).pick(labels.astype(DType::I64), -1).sum(..).reshape(1))
    }),
];

/// `predict(x)`, whose gradient in `x` is `slope(prediction, label, head_gradient)`.
fn output_layer(
    x: &Array,
    label: &Array,
    predict: &dyn Fn(&Array) -> Array,
    slope: &dyn Fn(&Array, &Array, &Array) -> Array,
) -> Array {
    let rule = |(x, label): &(Array, Array), y: &Array, head: &Array| {
        (slope(y, label, head).astype(x.dtype()), zeros_like(label))
    };
    custom_vjp(|(x, _): &(Array, Array)| predict(x), rule)(&(x.clone(), label.clone()))
}

fn softmax_output(c: &mut Call) -> Result<Array> {
    let x = c.input(0)?;
    let (dims, last) = (x.dims(), axis_of(-1, &x)?);
    // All three forms are a softmax along the middle one of three axes.
    let (is_multi, preserves) = (c.flag("multi_output")?, c.flag("preserve_shape")?);
    let (axes, label_shape) = match (is_multi, preserves) {
        (true, _) => (vec![axis_of(1, &x)?], [&dims[..1], &dims[2..]].concat()),
        (false, true) => (vec![last], dims[..last].to_vec()),
        (false, false) => (axes_from(1, &x)?, dims[..1].to_vec()),
    };
    let (first, end) = (axes[0], axes[0] + axes.len());
    let [rows, classes, places] = [&dims[..first], &dims[first..end], &dims[end..]].map(product);
    let label = c.input_or(1, &label_shape, &x)?;

    let (scale, smoothing) = (c.or("grad_scale", 1.0)?, c.or("smooth_alpha", 0.0)?);
    ensure!(!is_multi || smoothing == 0.0, "smooth_alpha with multi_output is not supported");
    let (ignored, ignores) = (c.or("ignore_label", -1.0)? as i64, c.flag("use_ignore")?);
    let normalization = c.choice("normalization", &["null", "batch", "valid"])?;
    let uses_head = c.flag("out_grad")?;
    let are_probabilities = agree(label.dims(), dims) && label.dims()[first].as_int() != Some(1);
    let label = if are_probabilities { label } else { label.reshape((&rows, 1, &places)) };
    label.check()?;

    let of_classes = |y: &Array, label: &Array| {
        let label = label.astype(DType::I64);
        let is_hot = label.eq(Array::arange(&classes, DType::I64).expand_dims(1));
        let number = |value: f64| Array::full((), value, y.dtype());
        let cold = number(smoothing) / (&classes - &Dim::int(1)).maximum(&Dim::int(1));
        let slope = y.reshape((&rows, &classes, &places)) - select(is_hot, 1.0 - smoothing, cold);
        let slope = if ignores { select(label.eq(ignored), 0.0, slope) } else { slope };
        let slope = match normalization {
            "valid" => slope / label.ne(ignored).sum(..).maximum(1),
            "batch" => slope / (&rows * &places),
            _ => slope / &places,
        };
        slope.reshape(dims)
    };
    let slope = |y: &Array, label: &Array, head: &Array| {
        let slope = if are_probabilities { y - label } else { of_classes(y, label) } * scale;
        if uses_head { slope * head } else { slope }
    };
    Ok(output_layer(&x, &label, &|x| x.softmax(&axes), &slope))
}

fn regression(
    c: &mut Call,
    predict: fn(&Array) -> Array,
    slope: fn(&Array) -> Array,
) -> Result<Array> {
    let (x, scale) = (c.input(0)?, c.or("grad_scale", 1.0)?);
    axis_of(0, &x)?;
    let (dims, width) = (x.dims(), product(&x.dims()[1..]));
    let is_column = dims.rank() == 2 && width.as_int() == Some(1);
    let label = c.input_or(1, if is_column { &dims[..1] } else { &dims[..] }, &x)?;
    let label = label.to_storage(Storage::Dense).reshape(dims);
    label.check()?;
    let slope = |y: &Array, label: &Array, _: &Array| {
        slope(&(y - label)).astype(y.dtype()) * scale / &width
    };
    Ok(output_layer(&x, &label, &predict, &slope))
}

fn make_loss(c: &mut Call) -> Result<Array> {
    let (x, scale, least) = (c.input(0)?, c.or("grad_scale", 1.0)?, c.or("valid_thresh", 0.0)?);
    let normalization = c.choice("normalization", &["null", "batch", "valid"])?;
    let rows = &product(&x.dims()[..axis_of(-1, &x)?]);
    let slope = |y: &Array, _: &Array, _: &Array| match normalization {
        "valid" => full_like(y, scale) / y.gt(least).sum(..).maximum(1),
        "batch" => full_like(y, scale) / rows,
        _ => full_like(y, scale),
    };
    Ok(output_layer(&x, &zeros(()), &Array::clone, &slope))
}
