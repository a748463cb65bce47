//! The explicit front end: graphs with named inputs and outputs.

mod constants;
mod executor;
mod gradient;
mod json;
mod named;
mod run;
mod sizes;
mod var;

use std::fmt;
use std::sync::Arc;

use jounce_ir::Result;
use jounce_kernels::Device;

pub use executor::Executor;
pub use named::{Outputs, Shapes};
pub use var::{sparse_var, var};

use crate::array::{Array, caller};
use crate::shared::SharedCache;
use crate::tree::Leaves;
use named::Names;
use run::Plan;
use var::Lifted;

/// A function from named inputs to named outputs, built from [`var`]s or loaded from JSON.
///
/// Its dimensions may have names, so one graph serves every batch size. Clones are cheap, and
/// share their compiled programs.
///
/// ```
/// # use jounce::prelude::*;
/// let x = var("x", dims!["batch", 2], DType::F32);
/// let graph = Graph::new([("total", x.sum(-1))])?;
/// let outputs = graph.run([("x", &array([[1.0f32, 2.0], [3.0, 4.0]]))])?;
/// assert_eq!(outputs["total"].to_vec::<f32>()?, [3.0, 7.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[derive(Clone)]
pub struct Graph(Arc<Inner>);

struct Inner {
    /// Its inputs are the named ones, then the random counter if it draws, then the constants.
    ir: Arc<jounce_ir::Graph>,
    inputs: Names,
    /// How many random counters one run takes.
    draws: u32,
    constants: Vec<Array>,
    /// Where it runs when no input is placed.
    device: Option<Device>,
    outputs: Names,
    plans: SharedCache<Plan>,
}

impl Graph {
    /// The graph that computes these outputs. Its inputs are the variables that they depend on,
    /// in order of declaration, and any other array that they use becomes a constant of it.
    ///
    /// Each run makes anew the pending [random](crate::random) draws that follow the declaration
    /// of its first variable. Earlier ones, and those that have been read, are constants.
    #[track_caller]
    pub fn new<N: Into<String>>(outputs: impl IntoIterator<Item = (N, Array)>) -> Result<Self> {
        Self::with_inputs(&[], outputs)
    }

    /// Like [`Self::new`], but these variables are inputs even if no output depends on their
    /// values. Such an input may still settle a named dimension.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = var("x", dims!["n"], DType::F32);
    /// let graph = Graph::with_inputs(&[x.clone()], [("y", ones_like(&x))])?;
    /// assert_eq!(graph.run([("x", &zeros(2))])?["y"].to_vec::<f32>()?, [1.0, 1.0]);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn with_inputs<N: Into<String>>(
        variables: &[Array],
        outputs: impl IntoIterator<Item = (N, Array)>,
    ) -> Result<Self> {
        let origin = caller("Graph::new");
        let (names, arrays): (Vec<_>, Vec<_>) =
            outputs.into_iter().map(|(name, array)| (name.into(), array)).unzip();
        var::lift(variables, &arrays)
            .and_then(|lifted| Self::from_parts(lifted, names))
            .map_err(|error| error.at(origin))
    }

    fn from_parts(
        Lifted { ir, inputs, draws, constants, device }: Lifted,
        outputs: Vec<String>,
    ) -> Result<Self> {
        Ok(Self(Arc::new(Inner {
            ir: Arc::new(ir),
            inputs: Names::new("input", inputs)?,
            draws,
            constants,
            device,
            outputs: Names::new("output", outputs)?,
            plans: SharedCache::new(),
        })))
    }

    #[cfg(feature = "import")]
    pub(crate) fn ir(&self) -> &jounce_ir::Graph {
        &self.0.ir
    }

    /// The names of the inputs.
    pub fn inputs(&self) -> &[String] {
        &self.0.inputs
    }

    /// The names of the outputs.
    pub fn outputs(&self) -> &[String] {
        &self.0.outputs
    }

    /// Ties an array to every input, for repeated forward and backward passes.
    #[track_caller]
    pub fn bind<'a>(
        &self,
        inputs: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> Result<Executor> {
        let origin = caller("bind");
        let mut arranged = Leaves::new();
        let inputs = self.0.inputs.arrange_all(inputs, &mut arranged);
        inputs.and_then(|()| Executor::new(self, &arranged)).map_err(|error| error.at(origin))
    }
}

/// The names of the inputs and outputs, and the nodes in the IR's text form.
impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph {:?} -> {:?}\n{}", self.inputs(), self.outputs(), self.0.ir)
    }
}
