//! `jounce bench`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use jounce::prelude::*;

use crate::arguments::ShapeArgs;
use crate::inputs::{self, InputArgs};
use crate::stored::{Arrays, Stored};
use crate::{Result, print};

const MIN_CALLS: usize = 3;
const MAX_CALLS: usize = 100_000;

#[derive(Args)]
pub struct Bench {
    /// The graph; inputs that are not given are random floats, or zeros if they are integers
    #[arg(value_name = "NAME.json")]
    graph: Option<PathBuf>,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    shapes: ShapeArgs,
    /// How long to repeat each graph for
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds")
}

struct Timing {
    /// This includes compiling.
    first: Duration,
    /// The calls after it, fastest first.
    later: Vec<Duration>,
}

impl Timing {
    fn median(&self) -> Duration {
        self.later[self.later.len() / 2]
    }
}

impl Bench {
    pub fn execute(self) -> Result {
        random::seed(0);
        match &self.graph {
            Some(path) => self.time_stored(&Stored::read(path)?),
            None if self.inputs.files().next().is_some() || !self.shapes.given.is_empty() => {
                Err("--input and --shape need a graph".to_owned().into())
            }
            None => self.time_built_in(),
        }
    }

    fn print_device(&self) -> Result {
        let device = self.inputs.device()?;
        print(&format!("device      {device}: {}\n", device.description()))
    }

    fn time_stored(&self, stored: &Stored) -> Result {
        let graph = &stored.graph;
        let arrays = self.complete(graph, self.inputs.read(stored)?)?;
        let timing = self.time(graph, &arrays)?;
        let (median, best, calls) = (timing.median(), timing.later[0], timing.later.len());
        self.print_device()?;
        print(&format!("first call  {:.2?}, with compiling\n", timing.first))?;
        print(&format!("median      {median:.2?} of {calls} calls; the best took {best:.2?}\n"))?;
        let profile = jounce::profile(|| inputs::run(graph, &arrays));
        print(&format!("\n{}\n", profile.to_string().trim_end()))
    }

    fn time_built_in(&self) -> Result {
        self.print_device()?;
        print(&format!("\n{:44}{:>12}{:>12}\n", "case (f32)", "first call", "median"))?;
        for (name, graph) in built_in()? {
            let timing = self.time(&graph, &self.complete(&graph, Arrays::new())?)?;
            print(&format!("{name:44}{:>12.2?}{:>12.2?}\n", timing.first, timing.median()))?;
        }
        Ok(())
    }

    /// Makes up the inputs that are missing.
    fn complete(&self, graph: &Graph, mut arrays: Arrays) -> Result<Arrays> {
        let declared = inputs::declared(graph)?;
        for (name, shape) in self.shapes.of_every_input(graph, &arrays)? {
            let (dtype, storage) = (declared.dtype(name)?, declared.storage(name)?);
            arrays.entry(name.into()).or_insert_with(|| made_up(&shape, dtype, storage));
        }
        self.inputs.place(arrays)
    }

    fn time(&self, graph: &Graph, arrays: &Arrays) -> Result<Timing> {
        let call = || {
            let start = Instant::now();
            inputs::run(graph, arrays).map(|_| start.elapsed())
        };
        let (first, start, mut later) = (call()?, Instant::now(), Vec::new());
        while later.len() < MIN_CALLS || (later.len() < MAX_CALLS && start.elapsed() < self.seconds)
        {
            later.push(call()?);
        }
        later.sort();
        Ok(Timing { first, later })
    }
}

/// A sparse array has one entry or row in a hundred. Zero is the one index that every table has.
fn made_up(shape: &[usize], dtype: DType, storage: Storage) -> Array {
    if !dtype.is_differentiable() {
        return sparse::zeros(storage, shape, dtype);
    }
    let values = random::normal(shape);
    let mut places = shape.to_vec();
    match storage {
        Storage::Dense => return values.astype(dtype),
        Storage::RowSparse => places[1..].fill(1),
        Storage::Csr | Storage::Csc => {}
    }
    select(random::bernoulli(0.01, places), values, 0.0).astype(dtype).to_storage(storage)
}

fn built_in() -> jounce::Result<[(&'static str, Graph); 5]> {
    let input = |name, shape: &[usize]| var(name, jounce::Shape::of(shape), DType::F32);
    let graph = |y: Array| Graph::new([("y", y)]);
    let wave = |x: Array| (x.sin() * x.tanh() + x.square()).sum(..);
    let hidden = input("x", &[256, 784]).matmul(input("w", &[784, 256])).tanh();
    let loss = hidden.matmul(input("v", &[256, 10])).square().mean(..);
    Ok([
        ("sin(x) tanh(x) + x^2, summed over 8", graph(wave(input("x", &[8])))?),
        ("sin(x) tanh(x) + x^2, summed over 4,000,000", graph(wave(input("x", &[4_000_000])))?),
        ("softmax of 1024 x 1024", graph(input("x", &[1024, 1024]).softmax(-1))?),
        ("product of 512 x 512", graph(input("a", &[512, 512]).matmul(input("b", &[512, 512])))?),
        ("gradient of a 784-256-10 network, 256 rows", graph(loss)?.gradient("y", ["w", "v"])?),
    ])
}
