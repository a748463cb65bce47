//! `jounce import`.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use jounce::import::{self, Options};
use jounce::{hub, io};

use crate::arguments::{ShapeArgs, parse_named_file, require_distinct};
use crate::{Result, stored};

/// Where a published model usually keeps its ONNX export.
const ONNX_FILES: [&str; 2] = ["onnx/model.onnx", "model.onnx"];

#[derive(Args)]
pub struct Import {
    /// An ONNX file, MXNet's NAME-symbol.json, a folder, or a name on huggingface.co
    model: PathBuf,
    /// MXNet's weights [default: NAME-0000.params, or the only other epoch's]
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// The file within a folder or a named model [default: onnx/model.onnx or model.onnx]
    #[arg(long)]
    file: Option<String>,
    #[command(flatten)]
    shapes: ShapeArgs,
    /// Make an input a constant, as one that decides a shape must be; may be repeated
    #[arg(long = "value", value_name = "NAME=FILE.npy", value_parser = parse_named_file)]
    values: Vec<(String, PathBuf)>,
    /// Where the graph goes; the weights go beside it
    #[arg(short, long, value_name = "NAME.json")]
    output: PathBuf,
}

impl Import {
    pub fn execute(self) -> Result {
        require_distinct("--shape", &self.shapes.given)?;
        require_distinct("--value", &self.values)?;
        let path = self.locate()?;
        let mut sources = vec![path.clone()];
        let mut options = Options::default();
        for (name, shape) in &self.shapes.given {
            options = options.shape(name, shape);
        }
        for (name, file) in &self.values {
            options = options.value(name, io::load_npy(file)?);
            sources.push(file.clone());
        }
        self.refuse_to_replace_data()?;
        let model = if is_json(&path)? {
            let params =
                self.params.map_or_else(|| default_params(&path), |file| Ok(Some(file)))?;
            sources.extend(params.clone());
            import::mxnet(&path, params.as_deref(), &options)?
        } else if self.params.is_some() {
            return Err(format!("--params is for MXNet, and {} is not JSON", path.display()).into());
        } else {
            import::onnx(&path, &options)?
        };
        stored::write(&self.output, &model.graph, &model.weights, &sources)
    }

    /// Only the importer knows which files an ONNX model keeps its data in. None of them is JSON.
    fn refuse_to_replace_data(&self) -> Result {
        let has_contents = self.output.metadata().is_ok_and(|old| old.is_file() && old.len() > 0);
        if has_contents && !is_json(&self.output)? {
            let other = self.output.display();
            return Err(format!("the graph would replace {other}, which is not one").into());
        }
        Ok(())
    }

    /// The file that holds the model's graph.
    fn locate(&self) -> Result<PathBuf> {
        if let Some(file) = &self.file {
            return Ok(hub::file(&self.model, file)?);
        }
        if self.model.is_file() {
            return Ok(self.model.clone());
        }
        // A mistyped path should not be sent to a server.
        let is_name = self.model.is_relative()
            && self.model.components().count() == 2
            && !self.model.extension().is_some_and(|end| end == "onnx" || end == "json");
        if !is_name && !self.model.is_dir() {
            return Err(format!("there is no file or folder {}", self.model.display()).into());
        }
        let [usual, other] = ONNX_FILES;
        let found = hub::file(&self.model, usual)
            .or_else(|error| hub::file(&self.model, other).map_err(|_| error));
        Ok(found.map_err(|error| format!("{}; --file names another", error.cause))?)
    }
}

/// MXNet's symbol is a JSON object. No ONNX file starts with a brace.
fn is_json(path: &Path) -> Result<bool> {
    let file = File::open(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut bytes = BufReader::new(file).bytes().map_while(Result::ok);
    let is_leading = |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
    Ok(bytes.find(|byte| !is_leading(byte)) == Some(b'{'))
}

/// The `NAME-EPOCH.params` beside `NAME-symbol.json`, if there is any.
fn default_params(symbol: &Path) -> Result<Option<PathBuf>> {
    let name = symbol.file_name().and_then(|name| name.to_str()?.strip_suffix("symbol.json"));
    let Some(name) = name else { return Ok(None) };
    let is_epoch = |file: &String| {
        let epoch = file.strip_prefix(name).and_then(|rest| rest.strip_suffix(".params"));
        epoch.is_some_and(|epoch| epoch.parse::<u32>().is_ok())
    };
    let entries = fs::read_dir(symbol.with_file_name(".")).into_iter().flatten().flatten();
    let files = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut epochs: Vec<_> = files.filter(is_epoch).collect();
    epochs.sort();
    match epochs.first() {
        Some(first) if epochs.len() > 1 && *first != format!("{name}0000.params") => {
            Err(format!("choose one of {epochs:?} with --params").into())
        }
        first => Ok(first.map(|file| symbol.with_file_name(file))),
    }
}
