//! Trains a classifier of handwritten digits on any number of processes, and goes on from its last
//! checkpoint if there is one.
//!
//! ```sh
//! cargo build --release --features mpi --example data_parallel
//! mpirun -n 4 target/release/examples/data_parallel [CHECKPOINT [STEPS]]
//! ```

#[allow(dead_code, reason = "its progress bar is for one process")]
mod common;
#[path = "common/digits.rs"]
mod digits;

use std::env;
use std::path::{Path, PathBuf};

use common::{Outcome, forward, layers};
use digits::{CLASSES, Digits, PIXELS};
use jounce::io;
use jounce::prelude::*;

/// The rows of a step, over all ranks.
const BATCH: usize = 96;
const STEPS: i64 = 1000;
const STEPS_PER_CHECKPOINT: i64 = 50;

type Model = Vec<nn::Linear>;

/// All that it takes to go on.
#[derive(Clone, Tree)]
struct Run {
    model: Model,
    sgd: optim::Sgd,
    random: Array,
}

/// A new run, or the one in the checkpoint. Only rank 0 has to see the file.
fn start(checkpoint: &Path) -> Outcome<Run> {
    let model = layers(&[PIXELS, 128, CLASSES]);
    let sgd = optim::Sgd::with_momentum(&model, 0.05, 0.9);
    let mut run = Run { model, sgd, random: random::state() };
    if distributed::rank() == 0 && checkpoint.exists() {
        io::load_into(checkpoint, &mut run)?;
        println!("resuming after step {}", run.sgd.steps().item::<i64>()?);
    }
    let run = distributed::replicate(&run, 0);
    random::restore(&run.random)?;
    Ok(run)
}

/// Trains until so many steps have been taken in all.
pub fn train(checkpoint: &Path, steps: i64) -> Outcome<Model> {
    random::seed(0);
    let (training, held_out) = Digits::load()?.split();
    let mut run = start(checkpoint)?;

    let step = hybridize_mut(|Run { model, sgd, .. }: &mut Run, digits: &Digits| {
        // All ranks draw the same batch, and each takes its part.
        let batch = random::randint(0, digits.labels.size(), BATCH);
        let Digits { images, labels } = digits.rows(&distributed::shard(&batch));
        let loss =
            |model: &Model| nn::loss::cross_entropy(&forward(model, &images), &labels).mean(..);
        let (loss, slopes) = distributed::average(&value_and_grad(loss)(model));
        sgd.update(model, &slopes);
        loss
    });
    for done in run.sgd.steps().item::<i64>()? + 1..=steps {
        let loss = step(&mut run, &training).item::<f32>()?;
        if distributed::rank() == 0 && (done % STEPS_PER_CHECKPOINT == 0 || done == steps) {
            run.random = random::state();
            // A save is atomic, so the job may die at any time.
            io::save(checkpoint, &run)?;
            println!("step {done}: loss {loss:.2e}");
        }
    }

    if distributed::rank() == 0 {
        let is_right = forward(&run.model, &held_out.images).argmax(-1).eq(&held_out.labels);
        let (accuracy, ranks) = (is_right.mean(..).item::<f32>()?, distributed::size());
        println!("accuracy {accuracy:.2}; ranks: {ranks}; checkpoint: {}", checkpoint.display());
    }
    Ok(run.model)
}

fn main() -> Outcome {
    let mut args = env::args().skip(1);
    let default = || env::temp_dir().join("jounce-data-parallel.safetensors");
    let checkpoint = args.next().map_or_else(default, PathBuf::from);
    let steps = args.next().map_or(Ok(STEPS), |text| text.parse());
    train(&checkpoint, steps.map_err(|_| "usage: data_parallel [CHECKPOINT [STEPS]]")?).map(drop)
}
