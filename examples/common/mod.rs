//! What the examples share: a small network and a progress bar.

use indicatif::{ProgressBar, ProgressStyle};
use jounce::prelude::*;

/// A result with any error, for `main` to print.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Random layers, given the width of the input and of each of them.
pub fn layers(widths: &[usize]) -> Vec<nn::Linear> {
    // Weights of variance 1 / inputs keep the size of the signal from layer to layer.
    let layer = |pair: &[usize]| nn::Linear {
        weight: nn::init::lecun_uniform([pair[1], pair[0]]),
        bias: Some(zeros(pair[1])),
    };
    widths.windows(2).map(layer).collect()
}

/// Applies the layers in turn, with `tanh` between them.
pub fn forward(layers: &[nn::Linear], x: &Array) -> Array {
    layers[1..].iter().fold(layers[0].forward(x), |h, layer| layer.forward(&h.tanh()))
}

/// Calls `step` so many times, under a progress bar that shows the loss it returns.
pub fn train(steps: u64, mut step: impl FnMut() -> Array) -> Outcome {
    let style = ProgressStyle::with_template("training {bar:40} {pos}/{len} {elapsed} {msg}")?;
    let bar = ProgressBar::new(steps).with_style(style);
    let mut loss = f32::NAN;
    for _ in bar.wrap_iter(0..steps) {
        loss = step().item()?;
        bar.set_message(format!("loss {loss:.2e}"));
    }
    println!("trained for {steps} steps in {:.1?}, to a loss of {loss:.2e}", bar.elapsed());
    Ok(())
}
