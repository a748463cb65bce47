//! Running a graph, by a plan for the types of its inputs.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use jounce_ir::{Dim, Error, Result, Shape};

use super::named::Names;
use super::{Graph, Outputs};
use crate::array::{Array, caller};
use crate::cache::Key;
use crate::compiled::Compiled;
use crate::effects::{calling, must_be_traced};
use crate::placement::{Placement, common_device};
use crate::shared::{Entry, Replicate};
use crate::stream;
use crate::trace::needs_history;
use crate::tree::Leaves;

/// The graph for one set of input shapes, on one device.
#[derive(Clone)]
pub(super) struct Plan {
    pub(super) placement: Placement,
    pub(super) ir: Arc<jounce_ir::Graph>,
    compiled: Arc<OnceLock<Compiled>>,
    /// This thread's copy of that.
    replica: OnceLock<Compiled>,
    /// The names of the outputs, which every result holds on to.
    outputs: Names,
}

impl Replicate for Plan {
    fn replicate(&self) -> Self {
        Self { replica: OnceLock::new(), outputs: self.outputs.replicate(), ..self.clone() }
    }
}

impl Plan {
    /// Compiles the graph, unless another thread has.
    #[cold]
    fn compile(&self, constants: &[Array]) -> Result<&Compiled> {
        let compiled = match self.compiled.get() {
            Some(compiled) => compiled,
            None => {
                let compiled = Compiled::new(&self.ir, constants, &self.placement)?;
                self.compiled.get_or_init(|| compiled)
            }
        };
        Ok(self.replica.get_or_init(|| compiled.replicate()))
    }
}

impl Graph {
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
        calling(&self.0.ir, || outputs.and_then(|()| self.apply(&arranged)))
            .map_err(|error| error.at(origin))
    }

    #[inline]
    pub(super) fn apply(&self, inputs: &[&Array]) -> Result<Outputs> {
        let plan = self.plan(inputs)?;
        match self.counter()? {
            None => self.apply_plan(&plan, inputs),
            Some(counter) => self.apply_plan(&plan, &[inputs, &[&counter]].concat()),
        }
    }

    /// The counter for one run, if the graph draws.
    #[inline]
    pub(super) fn counter(&self) -> Result<Option<Array>> {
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
        let compiled = plan.replica.get().map_or_else(|| plan.compile(&self.0.constants), Ok)?;
        Ok(Outputs::new(&plan.outputs, compiled.run(inputs)?))
    }

    pub(super) fn operands<'a>(
        &'a self,
        inputs: impl IntoIterator<Item = &'a Array>,
    ) -> Leaves<'a> {
        inputs.into_iter().chain(&self.0.constants).collect()
    }

    #[inline]
    pub(super) fn plan(&self, inputs: &[&Array]) -> Result<Entry<'_, Plan>> {
        let mut key = Key::default();
        for input in inputs {
            key.add(input.ty()?);
        }
        let device = common_device(inputs.iter().copied())?.or(self.0.device);
        key.add(&device);
        self.0.plans.get(&key, || {
            let (ir, placement) = (self.specialize(inputs)?, Placement::on(device));
            let (compiled, replica) = Default::default();
            Ok(Plan { ir, placement, compiled, replica, outputs: self.0.outputs.clone() })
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
            return Ok(Arc::new(rename(ir, shapes)?));
        }
        Ok(Arc::new(ir.specialize(&self.solve(shapes.cloned().map(Some))?)?))
    }
}

/// The graph in terms of the shapes that its first inputs are given.
///
/// A name belongs to one use of a graph: a second use may bind it to another length, and the
/// caller's `n` is not the graph's `n`. What the shapes must still satisfy is left to the call.
fn rename<'a>(
    graph: &jounce_ir::Graph,
    given: impl Iterator<Item = &'a Shape>,
) -> Result<jounce_ir::Graph> {
    let mut lengths = BTreeMap::new();
    for (&input, shape) in graph.inputs().iter().zip(given) {
        for (declared, length) in graph.ty(input).shape.iter().zip(shape.iter()) {
            if let Some(name) = declared.names().into_iter().find(|n| Dim::named(n) == *declared) {
                lengths.entry(name).or_insert(length);
            }
        }
    }
    graph.with_dims(&|dim| dim.substitute(&|name| lengths.get(name).copied().cloned()))
}
