//! Forward and backward passes over a graph whose inputs are bound.

use std::collections::BTreeMap;

use jounce_ir::{Binary, Error, Op, Result, Storage, Type, split};

use super::named::Names;
use super::var::require_untraced;
use super::{Graph, Outputs, Plan};
use crate::array::{Array, caller};
use crate::compiled::Compiled;
use crate::effects::must_be_traced;
use crate::eval;
use crate::nans::{Watch, debugs_nans};
use crate::placement::common_device;
use crate::region::{Derivative, Region};

/// A [`Graph`] with an array tied to each input. [`Graph::bind`] makes one.
///
/// ```
/// # use jounce::prelude::*;
/// let w = var("w", dims![2], DType::F32);
/// let graph = Graph::new([("loss", (&w * &w).sum(..))])?;
/// let mut executor = graph.bind([("w", &array([1.0f32, 2.0]))])?.with_grads(["w"])?;
/// assert_eq!(executor.forward()?["loss"].item::<f32>()?, 5.0);
/// assert_eq!(executor.backward([])?["w"].to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
pub struct Executor {
    graph: Graph,
    inputs: Vec<Array>,
    /// The graph for the shapes and the device of `inputs`.
    plan: Plan,
    /// The gradients that were asked for, by the position of their input.
    gradients: BTreeMap<usize, Gradient>,
    passes: Option<Passes>,
    /// What the last forward pass kept for the backward one, unless an input has changed since.
    saved: Option<Vec<Array>>,
    /// The counter of the random draws in that forward pass.
    counter: Option<Array>,
}

/// What is asked of one input's gradient.
#[derive(Default)]
struct Gradient {
    /// The storage to convert it to.
    storage: Option<Storage>,
    /// Whether it is added to those before it.
    adds: bool,
    /// The sum of those, if there are any.
    total: Option<Array>,
}

/// The two halves of the derivative that has a head gradient for every float output, stored like
/// that output.
struct Passes {
    forward: Compiled,
    backward: Compiled,
}

impl Executor {
    pub(super) fn new(graph: &Graph, inputs: &[&Array]) -> Result<Self> {
        let inputs = inputs.iter().copied().map(bound).collect::<Result<Vec<_>>>()?;
        let plan = graph.plan(&inputs.iter().collect::<Vec<_>>())?.clone();
        Ok(Self {
            graph: graph.clone(),
            inputs,
            plan,
            gradients: BTreeMap::new(),
            passes: None,
            saved: None,
            counter: None,
        })
    }

    /// Asks for the gradients of these inputs. Each [`Self::backward`] gives its own.
    #[track_caller]
    pub fn with_grads<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let origin = caller("with_grads");
        self.request(names.into_iter().map(|name| (name, None)), false)
            .map_err(|error| error.at(origin))
    }

    /// Like [`Self::with_grads`], with each gradient converted to a storage. That holds also if
    /// [`Self::with_added_grads`] follows.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let graph = Graph::new([("y", var("w", dims![3], DType::F32).relu())])?;
    /// let executor = graph.bind([("w", &array([-1.0f32, 2.0, -3.0]))])?;
    /// let mut executor = executor.with_grads_as([("w", Storage::RowSparse)])?;
    /// executor.forward()?;
    /// assert_eq!(executor.backward([])?["w"].indices().to_vec::<i64>()?, [1]);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn with_grads_as<'a>(
        self,
        wrt: impl IntoIterator<Item = (&'a str, Storage)>,
    ) -> Result<Self> {
        let origin = caller("with_grads_as");
        let wrt = wrt.into_iter().map(|(name, storage)| (name, Some(storage)));
        self.request(wrt, false).map_err(|error| error.at(origin))
    }

    /// Asks for the gradients of these inputs. Each [`Self::backward`] adds to those before it,
    /// until [`Self::zero_grads`].
    #[track_caller]
    pub fn with_added_grads<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let origin = caller("with_added_grads");
        self.request(names.into_iter().map(|name| (name, None)), true)
            .map_err(|error| error.at(origin))
    }

    fn request<'a>(
        mut self,
        wrt: impl IntoIterator<Item = (&'a str, Option<Storage>)>,
        adds: bool,
    ) -> Result<Self> {
        for (position, storage) in self.graph.requests(wrt)? {
            let gradient = self.gradients.entry(position).or_default();
            *gradient = Gradient { storage: storage.or(gradient.storage), adds, total: None };
        }
        Ok(Self { passes: None, saved: None, ..self })
    }

    /// For each input of the IR graph, whether it gets a gradient.
    fn wrt(&self) -> Vec<bool> {
        (0..self.plan.ir.inputs().len()).map(|i| self.gradients.contains_key(&i)).collect()
    }

    /// Starts the gradients that are added up from zero again.
    pub fn zero_grads(&mut self) {
        self.gradients.values_mut().for_each(|gradient| gradient.total = None);
    }

    /// Ties another array of the same shape, dtype and storage to an input. It may store another
    /// count of entries.
    #[track_caller]
    pub fn set(&mut self, name: &str, array: &Array) -> Result<()> {
        let origin = caller("set");
        let position = self.graph.0.inputs.position(name).map_err(|error| error.at(origin))?;
        let (have, want) = (array.ty()?, self.inputs[position].ty()?);
        if have != want {
            let cause = format!("the input {name:?} is bound as {want}, not {have}; bind again");
            return Err(Error::new("set", cause).at(origin));
        }
        self.rebind(position, array).map_err(|error| error.at(origin))
    }

    fn rebind(&mut self, position: usize, array: &Array) -> Result<()> {
        let array = bound(array)?;
        if array.placement() != self.inputs[position].placement() {
            let mut inputs: Vec<_> = self.inputs.iter().collect();
            inputs[position] = &array;
            let plan = self.graph.plan(&inputs)?.clone();
            if plan.placement.device != self.plan.placement.device {
                // The totals so far follow their consumer to the new device.
                for total in self.gradients.values_mut().flat_map(|gradient| &mut gradient.total) {
                    *total = Array::from_buffer(total.0.ty.clone(), total.buffer()?);
                }
                (self.plan, self.passes) = (plan, None);
            }
        }
        (self.inputs[position], self.saved) = (array, None);
        Ok(())
    }

    /// Computes the outputs, and saves what [`Self::backward`] needs.
    #[track_caller]
    pub fn forward(&mut self) -> Result<Outputs> {
        let origin = caller("forward");
        let communicates = self.plan.ir.communicates();
        let mut run = || self.run_forward();
        if communicates { jounce_kernels::collectively(run) } else { run() }
            .map_err(|e| e.at(origin))
    }

    fn require_at_once(&self) -> Result<()> {
        let cause = "a traced function cannot hold the collectives of an executor; use Graph::run";
        if must_be_traced(&self.plan.ir) { Err(Error::new("executor", cause)) } else { Ok(()) }
    }

    fn run_forward(&mut self) -> Result<Outputs> {
        self.require_at_once()?;
        let names = &self.graph.0.outputs;
        if self.gradients.is_empty() {
            return self.graph.apply(&self.inputs.iter().collect::<Vec<_>>());
        }
        let passes = match &self.passes {
            Some(passes) => passes,
            None => self.passes.insert(self.compile()?),
        };
        let counter = self.graph.counter()?;
        let mut outputs: Vec<_> =
            passes.forward.run(&self.graph.operands(self.inputs.iter().chain(&counter)))?.collect();
        self.counter = counter;
        self.saved = Some(outputs.split_off(names.len()));
        Ok(Outputs::new(names, outputs))
    }

    fn compile(&self) -> Result<Passes> {
        let both = Derivative::Reverse { wrt: &self.wrt(), seeded: &self.float_outputs() };
        let heads = self.output_types().filter(|ty| ty.dtype.is_differentiable());
        let heads: Vec<_> = heads.map(|ty| ty.storage).collect();
        let (forward, backward) = split(
            &both.of(&self.plan.ir, &heads)?,
            self.plan.ir.inputs().len(),
            self.plan.ir.outputs().len(),
        );
        Ok(Passes {
            forward: Compiled::new(&forward.into(), &[], &self.plan.placement)?
                .watching(Watch::First(self.plan.ir.outputs().len())),
            backward: Compiled::new(&backward.into(), &[], &self.plan.placement)?,
        })
    }

    fn output_types(&self) -> impl Iterator<Item = &Type> {
        self.plan.ir.outputs().iter().map(|&output| self.plan.ir.ty(output))
    }

    fn float_outputs(&self) -> Vec<bool> {
        self.output_types().map(|ty| ty.dtype.is_differentiable()).collect()
    }

    /// Returns the gradients that were asked for, by input name, for the last forward pass.
    ///
    /// `heads` holds the gradients of the outputs, in any storage. An output that is left out takes
    /// no part, and no heads at all means ones for every float output.
    #[track_caller]
    pub fn backward<'a>(
        &mut self,
        heads: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> Result<Outputs> {
        let origin = caller("backward");
        let slopes = self.heads(heads).and_then(|heads| self.slopes(&heads));
        slopes.and_then(|slopes| self.add_up(slopes)).map_err(|error| error.at(origin))
    }

    /// The gradient of each output that takes part.
    fn heads<'a>(
        &self,
        heads: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> Result<Vec<Option<Array>>> {
        let heads = self.graph.0.outputs.arrange(heads)?;
        let is_default = heads.iter().all(Option::is_none);
        let head = |((head, name), &output): ((Option<&Array>, &String), _)| {
            let want = self.plan.ir.ty(output);
            let Some(head) = head else {
                let takes_part = is_default && want.dtype.is_differentiable();
                return Ok(takes_part.then(|| Array::filled(want, 1.0)));
            };
            let have = head.ty()?;
            if have.stored(want.storage) != *want || !want.dtype.is_differentiable() {
                let cause =
                    format!("the output {name:?} is {want}, and cannot have a head of {have}");
                return Err(Error::new("backward", cause));
            }
            common_device(self.inputs.iter().chain([head]))?;
            bound(head).map(Some)
        };
        heads.into_iter().zip(self.graph.outputs()).zip(self.plan.ir.outputs()).map(head).collect()
    }

    fn slopes(&self, heads: &[Option<Array>]) -> Result<Vec<Array>> {
        let (Some(passes), Some(saved)) = (&self.passes, &self.saved) else {
            let cause = "there is no forward pass to go back over; call with_grads, then forward";
            return Err(Error::new("backward", cause));
        };
        self.require_at_once()?;
        let seeded: Vec<_> = heads.iter().map(Option::is_some).collect();
        let mut operands = self.graph.operands(self.inputs.iter().chain(&self.counter));
        let is_expected = |(head, ty): (&Option<Array>, &Type)| match head {
            Some(head) => head.0.ty.storage == ty.storage,
            None => !ty.dtype.is_differentiable(),
        };
        let is_planned = heads.iter().zip(self.output_types()).all(is_expected);
        let communicates = self.plan.ir.communicates();
        if communicates && !is_planned {
            let cause = "a graph with collectives needs no heads, or one for each float output in \
                         that output's storage";
            return Err(Error::new("backward", cause));
        }
        if is_planned && (communicates || !debugs_nans()) {
            operands.extend(saved.iter().chain(heads.iter().flatten()));
            return Ok(passes.backward.run(&operands)?.collect());
        }
        // Zeros for the missing heads would turn an infinite slope of those outputs into NaN, and
        // heads in another storage may be too large to convert. A saved NaN would hide its source.
        let operands = operands.into_iter().cloned().collect();
        let region = Region {
            graph: self.plan.ir.clone(),
            operands,
            placement: self.plan.placement.clone(),
        };
        let reverse = Derivative::Reverse { wrt: &self.wrt(), seeded: &seeded };
        Ok(region.differentiate(&reverse, &heads.iter().flatten().collect::<Vec<_>>())?.1)
    }

    fn add_up(&mut self, mut slopes: Vec<Array>) -> Result<Outputs> {
        for (slope, gradient) in slopes.iter_mut().zip(self.gradients.values()) {
            if let Some(storage) = gradient.storage {
                *slope = slope.to_storage(storage);
            }
            if let Some(total) = &gradient.total {
                *slope = Array::apply(Op::Binary(Binary::Add), &[total, slope]);
            }
        }
        eval(&slopes)?;
        for (slope, gradient) in slopes.iter().zip(self.gradients.values_mut()) {
            gradient.total = gradient.adds.then(|| slope.clone());
        }
        let names =
            self.gradients.keys().map(|&input| self.graph.inputs()[input].clone()).collect();
        Ok(Outputs::new(&Names::new("gradient", names)?, slopes))
    }
}

/// What an executor keeps of an array.
fn bound(array: &Array) -> Result<Array> {
    require_untraced(array)?;
    array.bare_value()
}
