//! Graphs to and from JSON.

use jounce_ir::{Model, Result};
use jounce_kernels::require_room;

use super::var::Lifted;
use super::{Graph, constants};
use crate::array::{Array, caller, or_panic};

/// The memory that writing takes for each byte of a constant: a copy, its base64, and that again
/// in a text that grows by doubling. None of those allocations can report a failure.
const WRITING: usize = 5;

/// The memory that a node takes while it is written.
const NODE_BYTES: usize = 2048;

impl Graph {
    /// The graph and its constants as versioned JSON.
    ///
    /// # Panics
    /// If [`Self::try_to_json`] gives an error.
    #[track_caller]
    pub fn to_json(&self) -> String {
        or_panic(self.try_to_json())
    }

    /// Like [`Self::to_json`]. It is an error if there is no memory for the text, which takes up
    /// to five times the size of the constants while it is written.
    #[track_caller]
    pub fn try_to_json(&self) -> Result<String> {
        let origin = caller("to_json");
        self.model().map(|model| model.to_json()).map_err(|error| error.at(origin))
    }

    fn model(&self) -> Result<Model> {
        let (graph, constants) = constants::take_apart(&self.0.ir, &self.0.constants)?;
        let sizes = constants.iter().map(|constant| Ok(constant.value()?.len()));
        require_room(WRITING * sizes.sum::<Result<usize>>()? + NODE_BYTES * graph.nodes().len())?;
        Ok(Model {
            graph,
            inputs: self.inputs().to_vec(),
            draws: self.0.draws,
            constants: constants.iter().map(Array::to_tensor).collect::<Result<_>>()?,
            outputs: self.outputs().to_vec(),
        })
    }

    /// Loads and verifies what [`Self::to_json`] wrote.
    pub fn from_json(json: &str) -> Result<Self> {
        require_room(Model::room_to_load(json)?)?;
        let Model { graph, inputs, draws, constants, outputs } = Model::from_json(json)?;
        let constants = constants.iter().map(Array::from_tensor).collect::<Result<_>>()?;
        let (ir, constants) = constants::put_together(graph, constants)?;
        Self::from_parts(Lifted { ir, inputs, draws, constants, device: None }, outputs)
    }
}
