//! The workloads that are one formula, or its derivative.

use jounce::prelude::*;

use crate::data::fill;
use crate::measure::{Bench, Measurement};

pub fn gelu_of(x: &Array) -> Array {
    0.5 * x * (1.0 + (0.7978845608 * (x + 0.044715 * x * x * x)).tanh())
}

pub fn layer_norm(x: &Array, gain: &Array, bias: &Array) -> Array {
    let centred = x - x.mean(keep(-1));
    &centred / ((&centred * &centred).mean(keep(-1)) + 1e-5).sqrt() * gain + bias
}

/// The derivative of a function that treats each element, or each row, by itself.
pub fn slope(f: impl Fn(&Array) -> Array, x: &Array) -> Array {
    grad(|x: &Array| f(x).sum(..))(x)
}

/// The `order`-th such derivative, by nesting.
pub fn derivative(f: &dyn Fn(&Array) -> Array, order: u32, x: &Array) -> Array {
    if order == 0 { f(x) } else { slope(|x| derivative(f, order - 1, x), x) }
}

pub fn tiny(bench: &Bench) -> Result<Measurement> {
    let inputs = (fill(1, &[16], 1.0), fill(2, &[16], 1.0));
    bench.time(inputs, |(x, y)| ((x * y + 1.0) * x - y / 3.0).tanh() * 0.5 + (-x).exp())
}

pub fn gelu(bench: &Bench) -> Result<Measurement> {
    bench.time(fill(1, &[bench.scaled(1 << 20)], 4.0), gelu_of)
}

pub fn softmax(bench: &Bench) -> Result<Measurement> {
    bench.time(fill(1, &[bench.scaled(1024), 1024], 4.0), |x| x.softmax(-1))
}

pub fn layernorm_grad(bench: &Bench) -> Result<Measurement> {
    let shape = [bench.scaled(2048), 512];
    let params = vec![fill(1, &shape, 1.0), fill(2, &[512], 1.0), fill(3, &[512], 1.0)];
    bench.time((params, fill(4, &shape, 1.0)), |(params, dy)| {
        value_and_grad(|p: &Vec<Array>| (layer_norm(&p[0], &p[1], &p[2]) * dy).sum(..))(params)
    })
}

pub fn matmul(bench: &Bench) -> Result<Measurement> {
    let inputs = (fill(1, &[bench.scaled(1024), 1024], 1.0), fill(2, &[1024, 1024], 1.0));
    bench.time(inputs, |(a, b)| a.matmul(b))
}

pub fn order6(bench: &Bench) -> Result<Measurement> {
    let f = |x: &Array| (-x * x / 2.0).exp() * (3.0 * x).sin() / (1.0 + x * x);
    bench.time(fill(1, &[bench.scaled(1 << 16)], 2.0), |x| derivative(&f, 6, x))
}

pub fn pair_forces(bench: &Bench) -> Result<Measurement> {
    let energy = |x: &Array| {
        let gap = x.slice(s![.., NewAxis, ..]) - x.slice(s![NewAxis, .., ..]);
        let inverse = 1.0 / ((&gap * &gap).sum(-1) + 0.5);
        let sixth = &inverse * &inverse * &inverse;
        (&sixth * &sixth - &sixth).sum(..)
    };
    let bodies = (bench.scale.sqrt() * 1024.0) as usize;
    bench.time(fill(1, &[bodies, 3], 5.0), value_and_grad(energy))
}

/// The gradient through RK4 steps of a damped, driven pendulum chain.
pub fn ode_grad(bench: &Bench) -> Result<Measurement> {
    let params = vec![fill(1, &[8], 0.5) + 1.0, fill(2, &[8], 0.1) + 0.2, fill(3, &[8], 0.3)];
    let steps = bench.scaled(1000);
    bench.time((params, fill(4, &[16], 1.0)), |(params, state)| {
        let loss = |p: &Vec<Array>| {
            let slope = |s: &Array| {
                let (angles, speeds) = (s.slice(s![..8]), s.slice(s![8..]));
                concatenate([&speeds, &(&p[2] - &p[0] * angles.sin() - &p[1] * &speeds)], 0)
            };
            let rk4 = |s: &Array| {
                let a = slope(s);
                let b = slope(&(s + 0.005 * &a));
                let c = slope(&(s + 0.005 * &b));
                s + 0.01 / 6.0 * (a + 2.0 * b + 2.0 * &c + slope(&(s + 0.01 * &c)))
            };
            iterate(steps, rk4, state).square().sum(..)
        };
        value_and_grad(loss)(params)
    })
}

pub fn complex_grad(bench: &Bench) -> Result<Measurement> {
    let shape = [bench.scaled(1 << 18)];
    let [z, w] = [1, 3].map(|seed| complex(fill(seed, &shape, 1.0), fill(seed + 1, &shape, 1.0)));
    bench.time((z, w), |(z, w)| {
        let loss = |z: &Array| {
            let r = z * z * w + z.exp() * w.conj() - Complex32::new(1.0, 2.0);
            (&r * r.conj()).real().sum(..)
        };
        value_and_grad(loss)(z)
    })
}
