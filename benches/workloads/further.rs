//! Workloads from other fields, which show whether the yardstick's speed carries over.
//!
//! Each is the plain formula, and matches `benches/peers/further.py` line for line.

use std::f64::consts::SQRT_2;

use jounce::prelude::*;

use crate::Workload;
use crate::data::{fill, fill_index, layers};
use crate::formulas::derivative;
use crate::measure::{Bench, Measurement};
use crate::networks::mlp;

pub const FURTHER: &[(&str, Workload)] = &[
    ("greeks", greeks),
    ("mixture_grad", mixture_grad),
    ("heat_stencil", heat_stencil),
    ("rnn_grad", rnn_grad),
    ("attention", attention),
    ("kmeans_step", kmeans_step),
    ("particle_push", particle_push),
    ("logistic_grad", logistic_grad),
    ("clipped_grads", clipped_grads),
    ("asian_option", asian_option),
    ("image_filter", image_filter),
    ("hmm_forward", hmm_forward),
];

/// The Black-Scholes price of each call, then its delta, vega, theta and gamma.
fn greeks(bench: &Bench) -> Result<Measurement> {
    let normal_cdf = |x: &Array| 0.5 * (1.0 + (x / SQRT_2).erf());
    let price = |(spot, vol, time): &(Array, Array, Array)| {
        let spread = vol * time.sqrt();
        let d1 = ((spot / 100.0).log() + (0.03 + vol * vol / 2.0) * time) / &spread;
        spot * normal_cdf(&d1) - 100.0 * (-0.03 * time).exp() * normal_cdf(&(&d1 - spread))
    };
    let [spot, vol, time] =
        [1, 2, 3].map(|seed| fill(seed, &[bench.scaled(100_003)], 1.0).astype(DType::F64));
    bench.time((100.0 + 30.0 * spot, 0.3 + 0.2 * vol, 1.1 + time), |xs| {
        let gamma =
            derivative(&|spot| price(&(spot.clone(), xs.1.clone(), xs.2.clone())), 2, &xs.0);
        (price(xs), grad(|p| price(p).sum(..))(xs), gamma)
    })
}

/// The log likelihood of a mixture of 10 diagonal Gaussians in 6 dimensions.
fn mixture_grad(bench: &Bench) -> Result<Measurement> {
    let params = (fill(1, &[10], 1.0), fill(2, &[10, 6], 2.0), fill(3, &[10, 6], 0.3));
    bench.time((params, fill(4, &[bench.scaled(20_000), 6], 3.0)), |(params, x)| {
        let likelihood = |(logits, means, log_scales): &(Array, Array, Array)| {
            let z = (x.expand_dims(1) - means) * (-log_scales).exp();
            let each = logits.log_softmax(-1) - log_scales.sum(-1) - 0.5 * (&z * &z).sum(-1);
            each.logsumexp(1).mean(..)
        };
        value_and_grad(likelihood)(params)
    })
}

/// Twenty explicit steps of the heat equation, with zeros around the grid.
fn heat_stencil(bench: &Bench) -> Result<Measurement> {
    let step = |u: &Array| {
        let p = u.pad([(1, 1)], 0);
        let vertical = p.slice(s![..-2, 1..-1]) + p.slice(s![2.., 1..-1]);
        u + 0.2 * (vertical + p.slice(s![1..-1, ..-2]) + p.slice(s![1..-1, 2..]) - 4.0 * u)
    };
    bench.time(fill(1, &[bench.scaled(501), 499], 1.0), |u| iterate(20, step, u))
}

fn rnn_grad(bench: &Bench) -> Result<Measurement> {
    let batch = bench.scaled(32).max(1);
    let params = vec![fill(1, &[24, 96], 0.3), fill(2, &[96, 96], 0.15), fill(3, &[96], 0.1)];
    let inputs = (params, fill(4, &[batch, 96], 1.0), fill(5, &[100, batch, 24], 1.0));
    bench.time(inputs, |(params, start, xs)| {
        let loss = |p: &Vec<Array>| {
            let cell = |h: &Array, x: &Array| {
                let h = (x.matmul(&p[0]) + h.matmul(&p[1]) + &p[2]).tanh();
                (h.clone(), h)
            };
            scan(cell, start, xs).1.pow(2).mean(..)
        };
        value_and_grad(loss)(params)
    })
}

/// Causal attention with 8 heads.
fn attention(bench: &Bench) -> Result<Measurement> {
    let tokens = (bench.scale.sqrt() * 384.0) as usize;
    let [q, key, v] = [1, 2, 3].map(|seed| fill(seed, &[8, tokens, 64], 1.0));
    bench.time((q, key, v, Array::arange(tokens, DType::I32)), |(q, key, v, places)| {
        let scores = q.matmul(key.swapaxes(1, 2)) / 8.0;
        select(places.expand_dims(1).ge(places), scores, f32::NEG_INFINITY).softmax(-1).matmul(v)
    })
}

fn kmeans_step(bench: &Bench) -> Result<Measurement> {
    let inputs = (fill(1, &[bench.scaled(30_000), 12], 1.0), fill(2, &[20, 12], 1.0));
    bench.time(inputs, |(x, centres)| {
        let nearest = (x.expand_dims(1) - centres).pow(2).sum(-1).argmin(1);
        let members = one_hot(nearest, 20);
        members.t().matmul(x) / (members.sum(0).expand_dims(1) + 1e-6)
    })
}

/// A Boris step of charged particles in the field of a magnetic monopole.
fn particle_push(bench: &Bench) -> Result<Measurement> {
    let cross = |a: &Array, b: &Array| {
        let term = |i: usize, j: usize| a.slice(s![.., i]) * b.slice(s![.., j]);
        stack([(1, 2), (2, 0), (0, 1)].map(|(i, j)| term(i, j) - term(j, i)), 1)
    };
    let [x, v] = [1, 2].map(|seed| fill(seed, &[bench.scaled(100_001), 3], 1.0));
    bench.time((x, v), |(x, v)| {
        let r2 = (x * x).sum(keep(-1)) + 0.1;
        let t = 0.05 * x / (&r2 * r2.sqrt());
        let s = 2.0 * &t / (1.0 + (&t * &t).sum(keep(-1)));
        let v = v + cross(&(v + cross(v, &t)), &s);
        (x + 0.1 * &v, v)
    })
}

/// Logistic regression on standardised features, which are stored one to a row.
fn logistic_grad(bench: &Bench) -> Result<Measurement> {
    let n = bench.scaled(20_011);
    let inputs = (fill(1, &[37], 1.0), fill(2, &[37, n], 3.0), fill_index(3, &[n], 2));
    bench.time(inputs.map(|x| x.astype(DType::F64)), |(w, features, y)| {
        let loss = |w: &Array| {
            let x = features.t();
            let centred = &x - x.mean(keep(0));
            let logits = (&centred / (&centred * &centred).mean(keep(0)).sqrt()).matmul(w);
            (logits.softplus() - y * &logits).mean(..)
        };
        value_and_grad(loss)(w)
    })
}

/// The mean of the gradients of single examples, each scaled to a norm below 1.
fn clipped_grads(bench: &Bench) -> Result<Measurement> {
    let n = bench.scaled(512);
    let examples = (fill(1, &[n, 30], 1.0), fill(2, &[n, 5], 1.0));
    bench.time((layers(&[30, 50, 50, 5]), examples), |(params, examples)| {
        let clipped = |(x, y): &(Array, Array)| {
            let grads = grad(|p: &Vec<Array>| (mlp(p, x, Array::tanh) - y).pow(2).sum(..))(params);
            let norm = grads.iter().fold(array(1f32), |sum, g| sum + (g * g).sum(..)).sqrt();
            grads.map(|g| g / &norm)
        };
        vmap(clipped)(examples).map(|g| g.mean(0))
    })
}

/// The price over paths of 252 given shocks, with its derivatives by spot and volatility.
fn asian_option(bench: &Bench) -> Result<Measurement> {
    let inputs = (array([100f32, 0.2]), fill(1, &[bench.scaled(4000), 252], 1.732));
    bench.time(inputs, |(market, shocks)| {
        let price = |p: &Array| {
            let (spot, vol) = (&p.slice(s![0]), &p.slice(s![1]));
            let paths =
                spot * ((0.03 - vol * vol / 2.0) / 252.0 + vol * 0.063 * shocks).cumsum(1).exp();
            (paths.mean(1) - 100.0).relu().mean(..)
        };
        value_and_grad(price)(market)
    })
}

/// From bytes of RGB to linear light, then to luma and chroma, then a 3 by 3 blur.
fn image_filter(bench: &Bench) -> Result<Measurement> {
    let colours = array([[0.299f32, -0.169, 0.5], [0.587, -0.331, -0.419], [0.114, 0.5, -0.081]]);
    let image = fill_index(1, &[bench.scaled(481), 641, 3], 256).astype(DType::U8);
    bench.time((image, colours), |(image, colours)| {
        let c = image.astype(DType::F32) / 255.0;
        let x = select(c.lt(0.04045), &c / 12.92, ((&c + 0.055) / 1.055).pow(2.4)).matmul(colours);
        let x = (x.slice(s![..-2]) + 2.0 * x.slice(s![1..-1]) + x.slice(s![2..])) / 4.0;
        (x.slice(s![.., ..-2]) + 2.0 * x.slice(s![.., 1..-1]) + x.slice(s![.., 2..])) / 4.0
    })
}

/// The log likelihood of each sequence under a hidden Markov model of 13 states.
fn hmm_forward(bench: &Bench) -> Result<Measurement> {
    let batch = bench.scaled(64).max(1);
    let inputs =
        (fill(1, &[13, 13], 2.0), fill(2, &[batch, 13], 1.0), fill(3, &[200, batch, 13], 2.0));
    bench.time(inputs, |(logits, start, emissions)| {
        let moves = logits.log_softmax(-1);
        let step = |alpha: &Array, emission: &Array| {
            ((alpha.expand_dims(2) + &moves).logsumexp(1) + emission, ())
        };
        scan(step, start, emissions).0.logsumexp(1)
    })
}
