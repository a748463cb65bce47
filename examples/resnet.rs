//! Classifies an image with a pretrained ResNet-18, which it downloads once.
//!
//! `cargo run --release --example resnet -- [IMAGE.npy]`
//!
//! The image is `[height, width, 3]`: bytes, or floats from 0 to 1, ideally 224 on a side. Without
//! one, it classifies a spiral. The classes are numbered as in ImageNet.

#[path = "models/resnet.rs"]
mod resnet;

use std::process::ExitCode;

use jounce::io;
use jounce::prelude::*;
use resnet::{PRETRAINED, ResNet};

fn spiral() -> Array {
    let line = Array::linspace(-1.0, 1.0, 224, DType::F32);
    let [y, x] = meshgrid([&line, &line], Indexing::Ij);
    let shade = (x.hypot(&y) * 30.0 + y.arctan2(&x)).sin() * 0.5 + 0.5;
    shade.expand_dims(-1).broadcast_to([224, 224, 3])
}

/// A batch of one image, with the mean and deviation that the model was trained on.
fn normalised(image: &Array) -> Result<Array> {
    let shape = image.try_shape()?;
    if !matches!(shape[..], [_, _, 3]) {
        let cause = format!("the image is {shape:?}, but must be [height, width, 3]");
        return Err(jounce::Error::new("resnet", cause));
    }
    let white = if image.dtype() == DType::U8 { 255.0 } else { 1.0 };
    let (mean, deviation) = (array([0.485f32, 0.456, 0.406]), array([0.229f32, 0.224, 0.225]));
    Ok(((image.astype(DType::F32) / white - mean) / deviation).moveaxis(-1, 0).expand_dims(0))
}

fn run() -> Result<()> {
    let image = std::env::args_os().nth(1).map_or_else(|| Ok(spiral()), io::load_npy)?;
    let images = normalised(&image)?;
    let classify = hybridize(|(model, images): &(ResNet, Array)| model.forward(images).softmax(-1));
    let (chances, classes) = classify(&(ResNet::load(PRETRAINED)?, images)).topk(5, -1);
    for (class, chance) in classes.to_vec::<i64>()?.iter().zip(chances.to_vec::<f32>()?) {
        println!("class {class:3}  {:5.1}%", 100.0 * chance);
    }
    Ok(())
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
