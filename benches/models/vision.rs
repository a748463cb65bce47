//! Convolutional networks, as in `benches/peers/vision.py`.

#[path = "../../examples/models/resnet.rs"]
mod resnet;

use jounce::prelude::*;
use nn::{BatchNorm, Conv, Linear, MaxPool, Window, loss};
use optim::{Optimiser, Sgd};

use crate::Outcome;
use crate::data::{fill, fill_index};
use crate::measure::{Bench, Measurement};
use resnet::{PRETRAINED, ResNet};

pub fn resnet18(bench: &Bench, batch: usize) -> Outcome<Measurement> {
    let inputs = (ResNet::load(PRETRAINED)?, fill(1, &[batch, 3, 224, 224], 1.0));
    let forward = hybridize(|(model, images): &(ResNet, Array)| model.forward(images));
    bench.time(|| Ok(forward(&inputs)))
}

/// Three stages of convolution, batch norm, ReLU and max pooling, and then a linear layer.
#[derive(Clone, Tree)]
struct Classifier {
    stages: [(Conv, BatchNorm); 3],
    head: Linear,
}

impl Classifier {
    fn forward(&mut self, images: &Array) -> Array {
        let x = self.stages.iter_mut().fold(images.clone(), |x, (conv, norm)| {
            MaxPool::new([2]).forward(&norm.forward(&conv.forward(&x), true).relu())
        });
        self.head.forward(&x.reshape([-1, 128 * 4 * 4]))
    }
}

/// A step of SGD with momentum on 64 images of 32×32 pixels.
pub fn conv_step(bench: &Bench) -> Outcome<Measurement> {
    let stage = |seed, inputs, outputs| {
        let conv = Conv::new(inputs, outputs, [3, 3]).window(Window::new().padding([1]));
        (filled(seed, conv), BatchNorm::new(outputs))
    };
    let model = Classifier {
        stages: [stage(10, 3, 32), stage(11, 32, 64), stage(12, 64, 128)],
        head: Linear { weight: fill(13, &[10, 2048], 0.02), bias: Some(zeros(10)) },
    };
    let step =
        hybridize_mut(|(model, sgd): &mut (Classifier, Sgd), (x, labels): &(Array, Array)| {
            let objective = |model: &Classifier| {
                let mut model = model.clone();
                (loss::cross_entropy(&model.forward(x), labels).mean(..), model)
            };
            let ((loss, moved), slopes) = value_and_grad_with_aux(objective)(model);
            *model = moved;
            sgd.update(model, &slopes);
            (loss, model.stages[0].0.weight.clone())
        });
    let sgd = Sgd::with_momentum(&model, 0.01, 0.9);
    let (mut state, batch) =
        ((model, sgd), (fill(1, &[64, 3, 32, 32], 1.0), fill_index(2, &[64], 10)));
    eval(&state).and(eval(&batch))?;
    bench.time(|| Ok(step(&mut state, &batch)))
}

/// Four of MobileNet's pairs of a depthwise and a pointwise convolution, on 8 images of 112×112.
pub fn depthwise(bench: &Bench) -> Outcome<Measurement> {
    let pair = |(seed, (inputs, outputs, stride)): (u64, (usize, usize, usize))| {
        let window = Window::new().stride([stride]).padding([1]);
        let each = Conv::grouped(inputs, inputs, [3, 3], inputs).window(window);
        [filled(seed, each), filled(seed + 1, Conv::new(inputs, outputs, [1, 1]))]
    };
    let widths = [(32, 64, 2), (64, 128, 1), (128, 128, 2), (128, 256, 1)];
    let layers: Vec<_> = (10..).step_by(2).zip(widths).flat_map(pair).collect();
    let inputs = (layers, fill(1, &[8, 32, 112, 112], 1.0));
    let forward = hybridize(|(layers, x): &(Vec<Conv>, Array)| {
        layers.iter().fold(x.clone(), |x, layer| layer.forward(&x).relu()).mean([2, 3])
    });
    bench.time(|| Ok(forward(&inputs)))
}

/// The layer with no bias, and a weight of variance `2 / fan_in`.
fn filled(seed: u64, layer: Conv) -> Conv {
    let shape = layer.weight.shape();
    let scale = (6.0 / shape[1..].iter().product::<usize>() as f64).sqrt() as f32;
    Conv { weight: fill(seed, &shape, scale), bias: None, ..layer }
}
