//! Stored graphs. `docs/json-format.md` describes the format.

mod read;
mod room;
mod schema;
mod write;

#[cfg(test)]
mod tests;

pub use room::room_for_json;

use crate::{Error, Model, Result};

impl Model {
    /// The model as JSON, with exact constants and without origins or dead nodes.
    ///
    /// Loading the text and exporting it again gives the same bytes.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&write::model(self)).expect("every key is a string")
    }

    /// Loads and verifies what [`Self::to_json`] wrote. An error names the place at fault.
    pub fn from_json(text: &str) -> Result<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        read::model(text).map_err(|cause| Error::new("from_json", cause))
    }
}
