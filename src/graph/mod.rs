//! The explicit front end: graphs with named inputs and outputs.

mod constants;
mod executor;
mod named;
mod outline;
mod rename;
mod var;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use jounce_ir::{Builder, Error, Model, Op, Result, Shape, Sizes, Sparse, Storage, Type};
use jounce_kernels::{Device, Target};

pub use executor::Executor;
pub use named::{Outputs, Shapes};
pub use var::{sparse_var, var};

use crate::array::{Array, caller};
use crate::cache::Key;
use crate::effects::{must_be_traced, note_failure};
use crate::hybridize::{CAPACITY, Compiled, needs_history};
use crate::placement::{Placement, common_device};
use crate::region::Derivative;
use crate::shared::{Entry, Replicate, SharedCache};
use crate::stream;
use crate::tree::Leaves;
use named::Names;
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

/// The graph for one set of input shapes, on one device.
#[derive(Clone)]
struct Plan {
    placement: Placement,
    ir: Arc<jounce_ir::Graph>,
    compiled: Arc<OnceLock<Compiled>>,
    /// The names of the outputs, which every result holds on to.
    outputs: Names,
}

impl Replicate for Plan {
    fn replicate(&self) -> Self {
        Self { outputs: self.outputs.replicate(), ..self.clone() }
    }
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
            plans: SharedCache::new(CAPACITY),
        })))
    }

    /// The names of the inputs.
    pub fn inputs(&self) -> &[String] {
        &self.0.inputs
    }

    /// The names of the outputs.
    pub fn outputs(&self) -> &[String] {
        &self.0.outputs
    }

    /// Works out the shapes and storages of the inputs and outputs from the shapes of some inputs.
    #[track_caller]
    pub fn infer<'a, S: AsRef<[usize]>>(
        &self,
        shapes: impl IntoIterator<Item = (&'a str, S)>,
    ) -> Result<Shapes> {
        let origin = caller("infer");
        let sizes = self.solve_named(shapes).map_err(|error| error.at(origin))?;
        let Inner { ir, inputs, outputs, .. } = &*self.0;
        let values = inputs.iter().zip(ir.inputs()).chain(outputs.iter().zip(ir.outputs()));
        let sized = |ty: &Type| Type { shape: sizes.apply(&ty.shape), ..*ty };
        Ok(Shapes(values.map(|(name, &v)| (name.clone(), sized(ir.ty(v)))).collect()))
    }

    /// The code of all the graph's kernels, for inputs of these shapes. It needs no device.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let graph = Graph::new([("y", var("x", dims!["n"], DType::F32).tanh())])?;
    /// assert!(graph.emit(jounce::Target::Wgsl, [("x", [1000])])?.contains("@compute"));
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn emit<'a, S: AsRef<[usize]>>(
        &self,
        target: Target,
        shapes: impl IntoIterator<Item = (&'a str, S)>,
    ) -> Result<String> {
        let origin = caller("emit");
        let ir = self.solve_named(shapes).and_then(|sizes| self.0.ir.specialize(&sizes));
        ir.and_then(|ir| jounce_kernels::emit(&ir, target)).map_err(|error| error.at(origin))
    }

    fn solve_named<'a, S: AsRef<[usize]>>(
        &self,
        shapes: impl IntoIterator<Item = (&'a str, S)>,
    ) -> Result<Sizes> {
        let given = shapes.into_iter().map(|(name, sizes)| (name, Shape::of(sizes.as_ref())));
        self.solve(self.0.inputs.arrange(given)?)
    }

    fn solve(&self, given: impl IntoIterator<Item = Option<Shape>>) -> Result<Sizes> {
        let mut given: Vec<_> = given.into_iter().collect();
        given.resize(self.0.ir.inputs().len(), None);
        Sizes::solve(&self.0.ir, &given).map_err(|mut error| {
            let numbered =
                self.inputs().iter().enumerate().map(|(i, name)| format!("{i} {name:?}"));
            error.cause += &format!("; the inputs are {}", numbered.collect::<Vec<_>>().join(", "));
            error
        })
    }

    /// Computes the outputs, given every input. A program is compiled once per set of shapes.
    /// It runs on the device of the inputs, or if none is placed, on that of its own arrays.
    ///
    /// If an input is being differentiated or is symbolic, the outputs are too, so a graph works
    /// inside [`grad`](crate::grad), [`hybridize`](crate::hybridize) and other graphs.
    #[track_caller]
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> Result<Outputs> {
        let origin = caller("run");
        let mut arranged = Leaves::new();
        let outputs = self.0.inputs.arrange_all(inputs, &mut arranged);
        outputs
            .and_then(|()| self.apply(&arranged))
            .inspect_err(|error| note_failure(&self.0.ir, error))
            .map_err(|error| error.at(origin))
    }

    #[inline]
    fn apply(&self, inputs: &[&Array]) -> Result<Outputs> {
        let plan = self.plan(inputs)?;
        match self.counter()? {
            None => self.apply_plan(&plan, inputs),
            Some(counter) => self.apply_plan(&plan, &[inputs, &[&counter]].concat()),
        }
    }

    /// The counter for one run, if the graph draws.
    #[inline]
    fn counter(&self) -> Result<Option<Array>> {
        Ok(if self.0.draws == 0 { None } else { Some(stream::take(self.0.draws)?.into_operand()) })
    }

    #[inline]
    fn apply_plan(&self, plan: &Plan, inputs: &[&Array]) -> Result<Outputs> {
        if inputs.iter().any(|input| needs_history(input)) || must_be_traced(&plan.ir) {
            let operands = self.operands(inputs.iter().copied());
            return Ok(Outputs::new(
                &plan.outputs,
                Array::call(&plan.ir, &operands, &plan.placement)?,
            ));
        }
        let compiled = match plan.compiled.get() {
            Some(compiled) => compiled,
            None => {
                let compiled = Compiled::new(&plan.ir, &self.0.constants, &plan.placement)?;
                plan.compiled.get_or_init(|| compiled)
            }
        };
        Ok(Outputs::new(&plan.outputs, compiled.run(inputs)?))
    }

    fn operands<'a>(&'a self, inputs: impl IntoIterator<Item = &'a Array>) -> Leaves<'a> {
        inputs.into_iter().chain(&self.0.constants).collect()
    }

    #[inline]
    fn plan(&self, inputs: &[&Array]) -> Result<Entry<'_, Plan>> {
        let mut key = Key::default();
        for input in inputs {
            key.add(input.ty()?);
        }
        let device = common_device(inputs.iter().copied())?.or(self.0.device);
        key.add(&device);
        self.0.plans.get(&key, || {
            let (ir, placement) = (self.specialize(inputs)?, Placement::on(device));
            Ok(Plan { ir, placement, compiled: Arc::default(), outputs: self.0.outputs.clone() })
        })
    }

    fn specialize(&self, inputs: &[&Array]) -> Result<Arc<jounce_ir::Graph>> {
        let ir = &self.0.ir;
        for ((name, input), &value) in self.inputs().iter().zip(inputs).zip(ir.inputs()) {
            let (have, want) = (input.ty()?, ir.ty(value));
            if (have.dtype, have.rank()) != (want.dtype, want.rank()) {
                let cause = format!("the input {name:?} is {have}, but is declared as {want}");
                return Err(Error::new("run", cause));
            }
            if have.storage != want.storage {
                let (have, want) = (have.storage, want.storage);
                let cause = format!(
                    "the input {name:?} is {have}, but is declared as {want}; convert it with \
                     to_storage, or declare its storage with sparse::var"
                );
                return Err(Error::new("run", cause));
            }
        }
        let shapes = inputs.iter().map(|input| &input.0.ty.shape);
        if shapes.clone().any(|shape| shape.fixed().is_none()) {
            return Ok(Arc::new(rename::rename(ir, shapes)?));
        }
        Ok(Arc::new(ir.specialize(&self.solve(shapes.cloned().map(Some))?)?))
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

    /// The graph of the gradient of the sum of `output`. It has the same inputs, and for each
    /// input `w` in `wrt` an output `w_grad`.
    #[track_caller]
    pub fn gradient<'a>(
        &self,
        output: &str,
        wrt: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self> {
        let origin = caller("gradient");
        self.differentiate(output, wrt.into_iter().map(|name| (name, None)))
            .map_err(|error| error.at(origin))
    }

    /// Like [`Self::gradient`], with each gradient converted to a storage.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let graph = Graph::new([("y", var("w", dims![3], DType::F32).relu())])?;
    /// let derived = graph.gradient_as("y", [("w", Storage::RowSparse)])?;
    /// let slopes = derived.run([("w", &array([-1.0f32, 2.0, -3.0]))])?;
    /// assert_eq!(slopes["w_grad"].indices().to_vec::<i64>()?, [1]);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn gradient_as<'a>(
        &self,
        output: &str,
        wrt: impl IntoIterator<Item = (&'a str, Storage)>,
    ) -> Result<Self> {
        let origin = caller("gradient_as");
        let wrt = wrt.into_iter().map(|(name, storage)| (name, Some(storage)));
        self.differentiate(output, wrt).map_err(|error| error.at(origin))
    }

    fn differentiate<'a>(
        &self,
        output: &str,
        wrt: impl IntoIterator<Item = (&'a str, Option<Storage>)>,
    ) -> Result<Self> {
        let Inner { ir, inputs, draws, constants, outputs, .. } = &*self.0;
        let (output, requests) = (outputs.position(output)?, self.requests(wrt)?);
        let wrt: Vec<_> = (0..ir.inputs().len()).map(|i| requests.contains_key(&i)).collect();
        self.require_float("output", &outputs[output], ir.outputs()[output])?;
        let derived = Derivative::Gradient { wrt: &wrt, output }.of(ir, &[])?;

        let mut builder = Builder::default();
        let parameters = builder.inputs_like(&derived);
        let mut slopes = builder.inline(&derived, &parameters)?.split_off(outputs.len());
        for (slope, storage) in slopes.iter_mut().zip(requests.into_values()) {
            if let Some(storage) = storage.filter(|&storage| storage != builder.ty(*slope).storage)
            {
                *slope = builder.apply(Op::Sparse(Sparse::Convert(storage)), &[*slope]);
            }
        }
        let names = inputs.flagged(&wrt).map(|name| format!("{name}_grad")).collect();
        let (ir, inputs, constants) = (builder.finish(slopes), inputs.to_vec(), constants.clone());
        Self::from_parts(
            Lifted { ir, inputs, draws: *draws, constants, device: self.0.device },
            names,
        )
    }

    /// Checks requests for gradients, and files each one's storage by the position of its input.
    fn requests<'a>(
        &self,
        wrt: impl IntoIterator<Item = (&'a str, Option<Storage>)>,
    ) -> Result<BTreeMap<usize, Option<Storage>>> {
        let request = |(name, storage): (&str, Option<Storage>)| {
            let position = self.0.inputs.position(name)?;
            let input = self.0.ir.inputs()[position];
            self.require_float("input", name, input)?;
            let fits = storage.map_or(Ok(()), |storage| storage.check(&self.0.ir.ty(input).shape));
            fits.map_err(|cause| {
                Error::new("gradient", format!("for the input {name:?}, {cause}"))
            })?;
            Ok((position, storage))
        };
        wrt.into_iter().map(request).collect()
    }

    fn require_float(&self, role: &str, name: &str, value: jounce_ir::Value) -> Result<()> {
        let ty = self.0.ir.ty(value);
        if ty.dtype.is_differentiable() {
            return Ok(());
        }
        Err(Error::new("gradient", format!("the {role} {name:?} is {ty}, which has no gradient")))
    }

    /// The graph and its constants as versioned JSON.
    pub fn to_json(&self) -> String {
        let tensor = |constant: &Array| constant.to_tensor().expect("constants are computed");
        let (graph, constants) = constants::take_apart(&self.0.ir, &self.0.constants)
            .expect("the parts of a constant fit it");
        let model = Model {
            graph,
            inputs: self.inputs().to_vec(),
            draws: self.0.draws,
            constants: constants.iter().map(tensor).collect(),
            outputs: self.outputs().to_vec(),
        };
        model.to_json()
    }

    /// Loads and verifies what [`Self::to_json`] wrote.
    pub fn from_json(json: &str) -> Result<Self> {
        let Model { graph, inputs, draws, constants, outputs } = Model::from_json(json)?;
        let constants = constants.iter().map(Array::from_tensor).collect::<Result<_>>()?;
        let (ir, constants) = constants::put_together(graph, constants)?;
        Self::from_parts(Lifted { ir, inputs, draws, constants, device: None }, outputs)
    }
}

/// The names of the inputs and outputs, and the nodes in the IR's text form.
impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph {:?} -> {:?}\n{}", self.inputs(), self.outputs(), self.0.ir)
    }
}
