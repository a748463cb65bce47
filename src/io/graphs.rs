//! A graph in a JSON file.

use std::io::Read;
use std::path::Path;

use jounce_ir::{Model, Result};

use super::{Fault, Input, fail, on_file};
use crate::Graph;
use crate::array::caller;

/// Reads a file that holds what [`Graph::to_json`] gave. A file over the limit of size is refused
/// unread.
///
/// ```
/// # use jounce::{io, prelude::*};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("graph.json");
/// let graph = Graph::new([("y", var("x", dims!["n"], DType::F32).tanh())])?;
/// io::write(&path, graph.to_json())?;
/// assert_eq!(io::load_graph(&path)?.inputs(), ["x"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn load_graph(path: impl AsRef<Path>) -> Result<Graph> {
    let path = path.as_ref();
    on_file("load_graph", caller("load_graph"), path, || read(path))
}

fn read(path: &Path) -> Result<Graph, Fault> {
    let (input, mut bytes) = (Input::open(path, Model::MAX_JSON)?, Vec::new());
    bytes.try_reserve_exact(input.len.unwrap_or(0) as usize)?;
    input.into_text().read_to_end(&mut bytes)?;
    let text = str::from_utf8(&bytes).map_err(|error| error.to_string());
    text.and_then(|text| Graph::from_json(text).map_err(|error| error.cause))
        .or_else(|cause| fail(format!("this is not a valid graph: {cause}")))
}
