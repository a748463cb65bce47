//! Models from other frameworks, as [`Graph`]s that run, differentiate and save like any other.

/// Returns an error of importing unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($cause:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::import::error(format!($($cause)+)));
        }
    }};
}

mod arrays;
mod budget;
mod files;
mod mxnet;
mod onnx;

use std::collections::{BTreeMap, BTreeSet};

pub use mxnet::{mxnet, mxnet_from_bytes};
pub use onnx::onnx;

use crate::trace::needs_history;
use crate::{Array, Error, Graph, Outputs, Producer, Result, Shape, ToShape, sparse};

/// An imported model.
#[derive(Clone, Debug)]
pub struct Model {
    /// What the model computes. Each weight is an input of it, so it has a gradient.
    pub graph: Graph,
    /// The trained value of each weight, by the name of its input.
    pub weights: BTreeMap<String, Array>,
}

impl Model {
    /// Keeps the weights that `graph` uses.
    fn new(graph: Graph, mut weights: BTreeMap<String, Array>) -> Self {
        let weights = graph.inputs().iter().filter_map(|name| weights.remove_entry(name)).collect();
        Self { graph, weights }
    }

    /// The names of the inputs that are not weights.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        let names = self.graph.inputs().iter().map(String::as_str);
        names.filter(|&name| !self.weights.contains_key(name))
    }

    /// `inputs` and the weights: all that [`Graph::run`] needs, for the graph or a gradient of it.
    pub fn with_weights<'a>(
        &'a self,
        inputs: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> impl Iterator<Item = (&'a str, &'a Array)> {
        inputs.into_iter().chain(self.weights.iter().map(|(name, array)| (name.as_str(), array)))
    }

    /// Computes the outputs from these inputs and the weights. An input that no output reads may
    /// be left out: see [`Self::placeholders`].
    #[track_caller]
    pub fn run<'a>(
        &'a self,
        inputs: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> Result<Outputs> {
        let given: Vec<_> = self.with_weights(inputs).collect();
        let unread = self.unread(&given).unwrap_or_default();
        self.graph.run(given.into_iter().chain(unread.iter().map(|(name, x)| (name.as_str(), x))))
    }

    /// Zeros for the inputs that are not among these and that no output reads, such as the label
    /// of an MXNet output layer. Finding them takes about as long as compiling, so a loop should
    /// do it once, and pass them on.
    ///
    /// There are none while an input or a weight is being traced, as a gradient may read them.
    pub fn placeholders<'a>(
        &'a self,
        inputs: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> BTreeMap<String, Array> {
        self.unread(&Vec::from_iter(self.with_weights(inputs))).unwrap_or_default()
    }

    /// What is wrong with the given arrays is left for the run to report.
    fn unread(&self, given: &[(&str, &Array)]) -> Option<BTreeMap<String, Array>> {
        let names = self.graph.inputs();
        if given.len() >= names.len() || given.iter().any(|(_, x)| needs_history(x)) {
            return None;
        }
        let shape = |&(name, x): &(_, &Array)| Some((name, x.try_shape().ok()?));
        let given: BTreeMap<&str, _> = given.iter().map(shape).collect::<Option<_>>()?;
        let shapes = self.graph.infer(given.clone()).ok()?;
        let outline = self.graph.outline(given.clone()).ok()?;
        let sources = outline.steps.iter().map(|step| &step.reads).chain(&outline.outputs);
        let read: BTreeSet<_> = sources.flatten().collect();
        let is_unread = |&(i, name): &(usize, &String)| {
            !given.contains_key(name.as_str()) && !read.contains(&Producer::Input(i))
        };
        let zeros = |(_, name): (usize, &String)| {
            let (storage, dtype) = (shapes.storage(name).ok()?, shapes.dtype(name).ok()?);
            Some((name.clone(), sparse::zeros(storage, shapes.shape(name).ok()?, dtype)))
        };
        names.iter().enumerate().filter(is_unread).map(zeros).collect()
    }
}

/// What a model's file leaves open about its inputs.
///
/// ```
/// # use jounce::prelude::*;
/// let options = jounce::import::Options::default()
///     .shape("image", dims!["batch", 3, 224, 224])
///     .value("axes", array([2i64, 3]));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    shapes: BTreeMap<String, Shape>,
    values: BTreeMap<String, Array>,
}

impl Options {
    /// Gives an input's shape, in numbers or names.
    pub fn shape(mut self, input: impl Into<String>, shape: impl ToShape) -> Self {
        self.shapes.insert(input.into(), shape.to_shape());
        self
    }

    /// Fixes an input's value, so that it is a constant of the graph and no longer an input.
    /// An input that decides a shape or an axis may need this.
    pub fn value(mut self, input: impl Into<String>, value: Array) -> Self {
        self.values.insert(input.into(), value);
        self
    }

    /// Runs an import within the limits, towards which the given values count as files do.
    fn limit(&self, import: impl FnOnce() -> Result<Model>) -> Result<Model> {
        // One that fails says so where it is used.
        self.values.values().for_each(|value| drop(crate::eval(value)));
        let bytes = |x: &Array| Some(x.try_size().ok()?.saturating_mul(x.dtype().size()));
        budget::within(|| {
            self.values.values().filter_map(bytes).for_each(budget::add_file);
            import()
        })
    }

    /// Refuses a setting for anything but these inputs, as it is probably a misspelling.
    fn check_names(&self, inputs: &[&str]) -> Result<()> {
        let mut names = self.shapes.keys().chain(self.values.keys());
        match names.find(|name| !inputs.contains(&name.as_str())) {
            Some(name) => Err(error(format!("there is no input {name:?} in {inputs:?}"))),
            None => Ok(()),
        }
    }
}

/// An error of importing.
fn error(cause: impl Into<String>) -> Error {
    Error::new("import", cause)
}

/// Fails with all of a model's unsupported operators at once, if it has any. An entry is the
/// operator's name, followed by the form in brackets if only that is unsupported.
fn refuse_unsupported(operators: impl IntoIterator<Item = String>) -> Result<()> {
    let operators = Vec::from_iter(BTreeSet::from_iter(operators));
    match operators.len() {
        0 => Ok(()),
        1 => Err(error(format!("unsupported operator: {}", operators[0]))),
        _ => Err(error(format!("unsupported operators: {}", operators.join(", ")))),
    }
}
