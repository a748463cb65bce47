//! The workloads that differentiate a neural network.

use jounce::prelude::*;

use crate::data::{fill, fill_index, layers};
use crate::formulas::{derivative, gelu_of, layer_norm, slope};
use crate::measure::{Bench, Measurement};

type Params = Vec<Array>;
/// A function of columns of places and times.
type Field<'a> = &'a dyn Fn(&Array, &Array) -> Array;

pub fn mlp(params: &[Array], x: &Array, activation: fn(&Array) -> Array) -> Array {
    let affine = |h: &Array, layer: &[Array]| h.matmul(&layer[0]) + &layer[1];
    let (hidden, last) = params.split_at(params.len() - 2);
    affine(&hidden.chunks(2).fold(x.clone(), |h, layer| activation(&affine(&h, layer))), last)
}

fn cross_entropy(logits: &Array, one_hot: &Array) -> Array {
    -(logits.log_softmax(-1) * one_hot).sum(..) / logits.shape()[0]
}

fn adam_update(p: &Array, g: &Array, mean: &Array, var: &Array) -> (Array, Array, Array) {
    let (mean, var) = (0.9 * mean + 0.1 * g, 0.999 * var + 0.001 * g * g);
    (p - 1e-3 * &mean / (var.sqrt() + 1e-8), mean, var)
}

/// Times the loss, then every new parameter with its two new Adam moments. Under `mpirun` each rank
/// has a whole batch, and they average their gradients.
fn training_step<D: Tree>(
    bench: &Bench,
    params: Params,
    data: D,
    loss: impl Fn(&Params, &D) -> Array,
) -> Result<Measurement> {
    let (means, variances) = (params.map(zeros_like), params.map(zeros_like));
    bench.time((params, means, variances, data), |(params, means, variances, data)| {
        let (value, grads) = value_and_grad(|p: &Params| loss(p, data))(params);
        let grads = distributed::average(&grads);
        let update = |i: usize| adam_update(&params[i], &grads[i], &means[i], &variances[i]);
        (value, (0..params.len()).map(update).collect::<Vec<_>>())
    })
}

/// A network's parameters, and a batch of inputs with their labels.
fn classifier(rows: usize) -> (Params, (Array, Array)) {
    let labels = one_hot(fill_index(2, &[rows], 10), 10);
    (layers(&[784, 256, 128, 10]), (fill(1, &[rows, 784], 1.0), labels))
}

pub fn mlp_step(bench: &Bench) -> Result<Measurement> {
    let (params, batch) = classifier(bench.scaled(128));
    training_step(bench, params, batch, |p, (x, y)| cross_entropy(&mlp(p, x, Array::relu), y))
}

pub fn block_step(bench: &Bench) -> Result<Measurement> {
    let (batch, tokens, width, heads) = (bench.scaled(8).max(1), 128, 256, 4);
    let (gain, square) = (&[width][..], &[width, width][..]);
    let (up, down) = (&[width, 4 * width][..], &[4 * width, width][..]);
    let shapes = [gain, gain, square, square, square, square, gain, gain, up, down];
    let param = |(seed, shape)| fill(seed, shape, if shape == gain { 1.0 } else { 0.06 });
    let params = (100..).zip(shapes).map(param).collect();

    training_step(bench, params, fill(1, &[batch, tokens, width], 1.0), |p, x| {
        let [g1, b1, wq, wk, wv, wo, g2, b2, up, down] = std::array::from_fn(|i| &p[i]);
        let h = layer_norm(x, g1, b1);
        let [q, key, v] =
            [wq, wk, wv].map(|w| h.matmul(w).reshape((batch, tokens, heads, -1)).swapaxes(1, 2));
        let mixed = (q.matmul(key.swapaxes(2, 3)) / 8.0).softmax(-1).matmul(v);
        let x = x + mixed.swapaxes(1, 2).reshape([batch, tokens, width]).matmul(wo);
        let x = &x + gelu_of(&layer_norm(&x, g2, b2).matmul(up)).matmul(down);
        (&x * &x).mean(..)
    })
}

pub fn hvp(bench: &Bench) -> Result<Measurement> {
    let (params, batch) = classifier(bench.scaled(128));
    let direction: Params = (200..).zip(&params).map(|(s, p)| fill(s, &p.shape(), 1.0)).collect();
    bench.time((params, direction, batch), |(params, direction, (x, y))| {
        let gradient = grad(|p: &Params| cross_entropy(&mlp(p, x, Array::tanh), y));
        jvp(gradient, params, direction).1
    })
}

fn physics_step(
    bench: &Bench,
    residual: fn(Field, &Array, &Array) -> Array,
) -> Result<Measurement> {
    let column = |seed| fill(seed, &[bench.scaled(2048), 1], 1.0);
    training_step(bench, layers(&[2, 64, 64, 64, 1]), (column(1), column(2)), |p, (x, t)| {
        let u = |x: &Array, t: &Array| mlp(p, &concatenate([x, t], 1), Array::tanh);
        residual(&u, x, t).pow(2).mean(..)
    })
}

pub fn burgers_step(bench: &Bench) -> Result<Measurement> {
    physics_step(bench, |u, x, t| {
        let along_x = |order| derivative(&|x| u(x, t), order, x);
        slope(|t| u(x, t), t) + u(x, t) * along_x(1) - 0.01 * along_x(2)
    })
}

pub fn kuramoto_step(bench: &Bench) -> Result<Measurement> {
    physics_step(bench, |u, x, t| {
        let along_x = |order| derivative(&|x| u(x, t), order, x);
        slope(|t| u(x, t), t) + u(x, t) * along_x(1) + along_x(2) + along_x(4)
    })
}
