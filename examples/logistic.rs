//! Trains logistic regression on a libsvm file, with sparse features and sparse gradients.
//!
//! `cargo run --release --example logistic -- [TRAINING FILE [TEST FILE]]`

use std::env;
use std::process::ExitCode;

use jounce::prelude::*;

const HEART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/heart_scale");
const BATCH: usize = 32;
const MIN_EPOCHS: usize = 5;
const MIN_STEPS: usize = 3000;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// A csr matrix with a row per example, and a column of ±1 that says which class each is in.
#[derive(Clone, Tree)]
struct Examples {
    features: Array,
    signs: Array,
}

impl Examples {
    fn new((features, labels): &(Array, Array), positive: f64) -> Self {
        let signs = select(labels.eq(positive), 1.0, -1.0).expand_dims(1);
        Self { features: features.astype(DType::F32), signs }
    }

    /// How far each example is on the right side of the boundary.
    fn margins(&self, model: &Model) -> Array {
        (self.features.matmul(&model.weights) + &model.bias) * &self.signs
    }

    fn loss(&self, model: &Model) -> Array {
        (-self.margins(model)).softplus().mean(..)
    }

    fn report(&self, name: &str, model: &Model) -> Result<()> {
        let (loss, accuracy) = (self.loss(model), self.margins(model).gt(0).mean(..));
        println!("{name} loss {:.4}, accuracy {:.4}", loss.item::<f32>()?, accuracy.item::<f32>()?);
        Ok(())
    }
}

#[derive(Clone, Tree)]
struct Model {
    weights: Array,
    bias: Array,
}

/// One over the mean square of each feature's stored values, which makes its unit irrelevant.
fn step_scales(features: &Array) -> Array {
    let (uses, squares) = (features.ne(0).sum(0), features.square_sum(0));
    select(squares.gt(0), uses / &squares, 0).expand_dims(1)
}

fn fit(examples: &Examples) -> Result<Model> {
    let (count, width) = (examples.signs.size(), examples.features.shape()[1]);
    let scales = step_scales(&examples.features);

    // Compiled once, however many entries a batch has. The gradient of the weights is row-sparse,
    // so the update touches only the features that the batch has.
    let step = hybridize_mut(|model: &mut Model, (batch, rate): &(Examples, Array)| {
        let slopes = grad(|model: &Model| batch.loss(model))(model);
        model.weights -= slopes.weights * &scales * rate;
        model.bias -= slopes.bias * rate;
    });

    // Files are often sorted by class.
    let mut order: Vec<i64> = (0..).take(count).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut order);
    let shuffled = examples.map(|x| x.take(array(&order), 0));
    eval(&shuffled)?;

    let mut model = Model { weights: zeros([width, 1]), bias: zeros(()) };
    let (size, steps) = (BATCH.min(count), MIN_STEPS.max(MIN_EPOCHS * count / BATCH));
    for done in 0..steps {
        let start = (done * size % count).min(count - size);
        let batch = shuffled.map(|x| x.slice(s![start..start + size]));
        step(&mut model, &(batch, array(0.3 * (1.0 - done as f32 / steps as f32))));
    }
    println!("trained for {steps} steps on {count} examples with {width} features");
    eval(&model).map(|()| model)
}

fn run(paths: &[String]) -> Outcome {
    let files = match paths {
        [] => sparse::read_libsvm_files([HEART])?.to_vec(),
        [training] => sparse::read_libsvm_files([training])?.to_vec(),
        [training, test] => sparse::read_libsvm_files([training, test])?.to_vec(),
        _ => return Err("usage: logistic [TRAINING FILE [TEST FILE]]".into()),
    };
    let classes = concatenate(files.iter().map(|(_, labels)| labels), 0).unique().to_vec()?;
    let [_, positive] = classes[..] else {
        return Err(format!("expected 2 different labels, found {}", classes.len()).into());
    };
    let sets: Vec<_> = files.iter().map(|file| Examples::new(file, positive)).collect();
    if sets.iter().any(|set| set.signs.size() == 0) {
        return Err("a file has no examples".into());
    }
    let model = sparse::forbid_fallbacks(|| fit(&sets[0]))?;
    Ok(["training", "test"]
        .iter()
        .zip(&sets)
        .try_for_each(|(name, set)| set.report(name, &model))?)
}

fn main() -> ExitCode {
    let outcome = run(&env::args().skip(1).collect::<Vec<_>>());
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
