//! Trains a classifier of handwritten digits, exports it as a JSON graph, loads that again, and
//! measures it on digits that it has not seen.

mod common;
#[path = "common/digits.rs"]
mod digits;

use std::env;

use common::{Outcome, forward, layers, train};
use digits::{CLASSES, Digits, PIXELS};
use jounce::io;
use jounce::prelude::*;

const BATCH: usize = 64;
const STEPS: u64 = 3000;

type Model = Vec<nn::Linear>;

fn fit(digits: &Digits) -> Outcome<Model> {
    // Traced and compiled once, from the choice of rows to the update of the weights.
    let step = hybridize_mut(|(model, adam): &mut (Model, optim::Adam), digits: &Digits| {
        let Digits { images, labels } =
            digits.rows(&random::randint(0, digits.labels.size(), BATCH));
        let loss =
            |model: &Model| nn::loss::cross_entropy(&forward(model, &images), &labels).mean(..);
        let (loss, slopes) = value_and_grad(loss)(model);
        adam.update(model, &slopes);
        loss
    });
    let model = layers(&[PIXELS, 128, CLASSES]);
    let adam = optim::Adam::new(&model, 3e-3);
    let mut state = (model, adam);
    train(STEPS, || step(&mut state, digits))?;
    Ok(state.0)
}

fn main() -> Outcome {
    random::seed(0);
    let (training, held_out) = Digits::load()?.split();
    let model = fit(&training)?;

    // The same code on a variable gives a graph for any batch size, with the weights inside.
    let images = var("images", dims!["batch", PIXELS], DType::F32);
    let graph = Graph::new([("digit", forward(&model, &images).argmax(-1))])?;
    let path = env::temp_dir().join("jounce-digits.json");
    io::write(&path, graph.to_json())?;
    println!("exported the model to {}", path.display());

    let loaded = io::load_graph(&path)?;
    let guesses = &loaded.run([("images", &held_out.images)])?["digit"];
    println!("classified {} held-out digits with the loaded graph", guesses.size());
    println!("accuracy {:.2}", guesses.eq(&held_out.labels).mean(..).item::<f32>()?);
    Ok(())
}
