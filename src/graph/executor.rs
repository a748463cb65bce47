//! Forward and backward passes over a graph whose inputs are bound.

use std::sync::Arc;

use jounce_ir::{Binary, Error, Op, Result, split};

use super::named::Names;
use super::var::require_untraced;
use super::{Graph, Outputs, Plan};
use crate::array::{Array, caller};
use crate::eval;
use crate::hybridize::Compiled;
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
    plan: Arc<Plan>,
    /// For each input of its IR, whether it gets a gradient.
    wrt: Vec<bool>,
    /// For each named input whose gradients are added up, the total so far.
    totals: Vec<Option<Array>>,
    passes: Option<Passes>,
    /// What the last forward pass kept for the backward one, unless an input has changed since.
    saved: Option<Vec<Array>>,
    /// The counter of the random draws in that forward pass.
    counter: Option<Array>,
}

/// The two halves of the derivative that has a head gradient for every float output.
struct Passes {
    forward: Compiled,
    backward: Compiled,
}

impl Executor {
    pub(super) fn new(graph: &Graph, inputs: &[&Array]) -> Result<Self> {
        let inputs = inputs.iter().copied().map(bound).collect::<Result<Vec<_>>>()?;
        let plan = graph.plan(&inputs.iter().collect::<Vec<_>>())?;
        let (wrt, totals) = (vec![false; plan.ir.inputs().len()], vec![None; inputs.len()]);
        Ok(Self {
            graph: graph.clone(),
            inputs,
            plan,
            wrt,
            totals,
            passes: None,
            saved: None,
            counter: None,
        })
    }

    /// Asks for the gradients of these inputs. Each [`Self::backward`] gives its own.
    #[track_caller]
    pub fn with_grads<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let origin = caller("with_grads");
        self.request(names, false).map_err(|error| error.at(origin))
    }

    /// Asks for the gradients of these inputs. Each [`Self::backward`] adds to those before it,
    /// until [`Self::zero_grads`].
    #[track_caller]
    pub fn with_added_grads<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let origin = caller("with_added_grads");
        self.request(names, true).map_err(|error| error.at(origin))
    }

    fn request<'a>(mut self, names: impl IntoIterator<Item = &'a str>, add: bool) -> Result<Self> {
        let flags = self.graph.differentiable_inputs(names)?;
        for position in (0..flags.len()).filter(|&position| flags[position]) {
            self.wrt[position] = true;
            self.totals[position] = add.then(|| Array::filled(&self.inputs[position].0.ty, 0.0));
        }
        Ok(Self { passes: None, saved: None, ..self })
    }

    /// Starts the gradients that are added up from zero again.
    pub fn zero_grads(&mut self) {
        self.totals.iter_mut().flatten().for_each(|total| *total = Array::filled(&total.0.ty, 0.0));
    }

    /// Ties another array of the same shape and dtype to an input.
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
            let plan = self.graph.plan(&inputs)?;
            if plan.placement.device != self.plan.placement.device {
                // The totals so far follow their consumer to the new device.
                let moved =
                    |total: &Array| Ok(Array::from_buffer(total.0.ty.clone(), total.buffer()?));
                let totals = self.totals.iter().map(|total| total.as_ref().map(moved).transpose());
                (self.totals, self.plan, self.passes) =
                    (totals.collect::<Result<_>>()?, plan, None);
            }
        }
        (self.inputs[position], self.saved) = (array, None);
        Ok(())
    }

    /// Computes the outputs, and saves what [`Self::backward`] needs.
    #[track_caller]
    pub fn forward(&mut self) -> Result<Outputs> {
        let origin = caller("forward");
        self.run_forward().map_err(|error| error.at(origin))
    }

    fn run_forward(&mut self) -> Result<Outputs> {
        let names = &self.graph.0.outputs;
        if !self.wrt.contains(&true) {
            let outputs = self.graph.apply(&self.inputs.iter().collect::<Vec<_>>())?;
            return Ok(Outputs::new(names, outputs));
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
        let both = Derivative::Reverse { wrt: &self.wrt, seeded: &self.float_outputs() };
        let (forward, backward) = split(
            &both.of(&self.plan.ir, &[])?,
            self.plan.ir.inputs().len(),
            self.plan.ir.outputs().len(),
        );
        Ok(Passes {
            forward: Compiled::new(&forward, &[], &self.plan.placement)?,
            backward: Compiled::new(&backward, &[], &self.plan.placement)?,
        })
    }

    fn float_outputs(&self) -> Vec<bool> {
        self.plan
            .ir
            .outputs()
            .iter()
            .map(|&output| self.plan.ir.ty(output).dtype.is_differentiable())
            .collect()
    }

    /// Returns the gradients that were asked for, by input name, for the last forward pass.
    ///
    /// `heads` holds the gradients of the outputs. An output that is left out takes no part, and
    /// no heads at all means ones for every float output.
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
            if have != want || !want.dtype.is_differentiable() {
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
        let seeded: Vec<_> = heads.iter().map(Option::is_some).collect();
        let mut operands = self.graph.operands(self.inputs.iter().chain(&self.counter));
        if seeded == self.float_outputs() {
            operands.extend(saved.iter().chain(heads.iter().flatten()));
            return Ok(passes.backward.run(&operands)?.collect());
        }
        // Zeros for the missing heads would turn an infinite slope of those outputs into NaN.
        let operands = operands.into_iter().cloned().collect();
        let region = Region {
            graph: self.plan.ir.clone(),
            operands,
            placement: self.plan.placement.clone(),
        };
        let reverse = Derivative::Reverse { wrt: &self.wrt, seeded: &seeded };
        Ok(region.differentiate(&reverse, &heads.iter().flatten().collect::<Vec<_>>())?.1)
    }

    fn add_up(&mut self, mut slopes: Vec<Array>) -> Result<Outputs> {
        let positions = (0..self.wrt.len()).filter(|&position| self.wrt[position]);
        for (slope, position) in slopes.iter_mut().zip(positions.clone()) {
            if let Some(total) = &self.totals[position] {
                *slope = Array::apply(Op::Binary(Binary::Add), &[total, slope]);
            }
        }
        eval(&slopes)?;
        for (slope, position) in slopes.iter().zip(positions) {
            if let Some(total) = &mut self.totals[position] {
                *total = slope.clone();
            }
        }
        let names = self.graph.0.inputs.flagged(&self.wrt).cloned().collect();
        Ok(Outputs::new(&Names::new("gradient", names)?, slopes))
    }
}

/// What an executor keeps of an array.
fn bound(array: &Array) -> Result<Array> {
    require_untraced(array)?;
    array.bare_value()
}
