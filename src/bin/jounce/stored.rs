//! A graph in a file, and the weights beside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jounce::{Array, Graph, io};

use crate::Result;

pub type Arrays = BTreeMap<String, Array>;

pub struct Stored {
    path: PathBuf,
    pub graph: Graph,
    /// Each is the value of an input.
    pub weights: Arrays,
}

impl Stored {
    pub fn read(path: &Path) -> Result<Self> {
        let graph = io::load_graph(path).map_err(|error| {
            let hint = " (a model from ONNX or MXNet needs `jounce import` first)";
            error.cause + if path.is_file() { hint } else { "" }
        })?;
        let beside = weights_file(path);
        let mut all = if beside.exists() { io::load(beside)? } else { Arrays::new() };
        let weights = graph.inputs().iter().filter_map(|name| all.remove_entry(name)).collect();
        Ok(Self { path: path.into(), graph, weights })
    }

    pub fn files(&self) -> Vec<PathBuf> {
        vec![self.path.clone(), weights_file(&self.path)]
    }
}

fn weights_file(graph: &Path) -> PathBuf {
    graph.with_extension("safetensors")
}

/// Writes a graph and its weights, which came from the files `sources`.
pub fn write(path: &Path, graph: &Graph, weights: &Arrays, sources: &[PathBuf]) -> Result {
    let beside = weights_file(path);
    if beside == path || path.is_dir() {
        return Err(format!("{} cannot hold a graph; name a .json file", path.display()).into());
    }
    if !weights.is_empty() && path.exists() && !path.is_file() {
        let hint = "the weights cannot lie beside it; name a .json file";
        return Err(format!("{} is not a file, so {hint}", path.display()).into());
    }
    refuse_to_overwrite(path, sources)?;
    refuse_to_overwrite(&beside, sources)?;
    // A published model often has its PyTorch weights beside its ONNX file, under this very name.
    let is_ours = |file| io::metadata(file).is_ok_and(|all| all.contains_key("jounce.version"));
    if beside.exists() && !path.exists() && !is_ours(&beside) {
        let other = beside.display();
        return Err(format!("the weights would replace {other}; choose another name").into());
    }
    // The weights go first, so that a new graph is never without them. Even a graph that has none
    // must not be left with those of an older one.
    if !weights.is_empty() || beside.exists() {
        io::save(&beside, weights)?;
    }
    Ok(io::write(path, graph.try_to_json()?)?)
}

pub fn refuse_to_overwrite(output: &Path, sources: &[PathBuf]) -> Result {
    let Some(target) = output.canonicalize().ok().filter(|path| path.is_file()) else {
        return Ok(());
    };
    match sources.iter().find(|source| source.canonicalize().is_ok_and(|path| path == target)) {
        Some(source) => {
            Err(format!("the output would replace the input {}", source.display()).into())
        }
        None => Ok(()),
    }
}
