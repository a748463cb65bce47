//! Graphs to and from JSON.

use jounce_ir::{Model, Result, room_for_json};
use jounce_kernels::require_room;

use super::var::Lifted;
use super::{Graph, constants};
use crate::array::{Array, caller, or_panic};

impl Graph {
    /// The graph and its constants as versioned JSON.
    ///
    /// # Panics
    /// If [`Self::try_to_json`] gives an error.
    #[track_caller]
    pub fn to_json(&self) -> String {
        or_panic(self.try_to_json())
    }

    /// Like [`Self::to_json`]. It is an error if the text is too large for [`Self::from_json`] to
    /// load, or if there is no memory for it. Writing takes up to five times the size of the
    /// constants.
    #[track_caller]
    pub fn try_to_json(&self) -> Result<String> {
        let origin = caller("to_json");
        self.text().map_err(|error| error.at(origin))
    }

    fn text(&self) -> Result<String> {
        let (graph, constants) = constants::take_apart(&self.0.ir, &self.0.constants)?;
        let model = Model {
            graph,
            inputs: self.inputs().to_vec(),
            draws: self.0.draws,
            constants: constants.iter().map(Array::to_tensor).collect::<Result<_>>()?,
            outputs: self.outputs().to_vec(),
        };
        require_room(model.room_to_write())?;
        let text = model.to_json();
        Model::check_json_size(&text).map(|()| text)
    }

    /// Loads and verifies what [`Self::to_json`] wrote.
    pub fn from_json(json: &str) -> Result<Self> {
        Model::check_json_size(json)?;
        require_room(room_for_json(json.as_bytes()))?;
        let Model { graph, inputs, draws, constants, outputs } = Model::from_json(json)?;
        let constants = constants.iter().map(Array::from_tensor).collect::<Result<_>>()?;
        let (ir, constants) = constants::put_together(graph, constants)?;
        Self::from_parts(Lifted { ir, inputs, draws, constants, device: None }, outputs)
    }
}
