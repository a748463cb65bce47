//! The arrays that a graph is run on.

use std::path::PathBuf;

use clap::Args;
use jounce::import::Model;
use jounce::{Array, DType, Device, Graph, Outputs, Shapes, Tree, eval, io};

use crate::Result;
use crate::arguments::{parse_named_file, require_distinct};
use crate::stored::{Arrays, Stored};

#[derive(Args)]
pub struct InputArgs {
    /// The value of an input, or of a weight in place of the stored one
    #[arg(long = "input", value_name = "NAME=FILE.npy", num_args = 1.., value_parser = parse_named_file)]
    files: Vec<(String, PathBuf)>,
    /// One of `jounce devices` [default: JOUNCE_DEVICE, or else cpu]
    #[arg(long, value_name = "D")]
    device: Option<String>,
}

impl InputArgs {
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.files.iter().map(|(_, file)| file.clone())
    }

    /// The given inputs and the weights, as the graph declares them.
    pub fn read(&self, Stored { graph, weights, .. }: &Stored) -> Result<Arrays> {
        require_distinct("--input", &self.files)?;
        let mut given = Arrays::new();
        for (name, file) in &self.files {
            if !graph.inputs().contains(name) {
                let inputs = describe(graph, |name| !weights.contains_key(name))?;
                return Err(format!("there is no input {name:?}; the graph takes {inputs}").into());
            }
            given.insert(name.clone(), io::load_npy(file)?);
        }
        let declared = declared(graph)?;
        let mut arrays = weights.clone();
        arrays.append(&mut given);
        for (name, array) in &mut arrays {
            *array = conform(name, array, &declared)?;
        }
        Ok(arrays)
    }

    pub fn device(&self) -> Result<Device> {
        Ok(self.device.as_deref().map_or_else(Device::chosen, Device::open)?)
    }

    /// The arrays, computed and on the device.
    pub fn place(&self, arrays: Arrays) -> Result<Arrays> {
        let device = self.device()?;
        let placed = arrays.map(|array| array.to(&device));
        eval(&placed)?;
        Ok(placed)
    }
}

pub fn run(graph: &Graph, inputs: &Arrays) -> Result<Outputs> {
    let outputs = graph.run(inputs.iter().map(|(name, array)| (name.as_str(), array)))?;
    eval(&outputs)?;
    Ok(outputs)
}

/// Adds zeros for the missing inputs that no output reads, and asks for the other missing ones.
pub fn complete(graph: &Graph, arrays: Arrays) -> Result<Arrays> {
    let model = Model { graph: graph.clone(), weights: arrays };
    let (mut unread, mut arrays) = (model.placeholders([]), model.weights);
    arrays.append(&mut unread);
    if graph.inputs().iter().all(|name| arrays.contains_key(name)) {
        return Ok(arrays);
    }
    let missing = describe(graph, |name| !arrays.contains_key(name))?;
    let hint = "give each input as --input NAME=FILE.npy; weights lie beside the graph";
    Err(format!("no value for {missing}; {hint}").into())
}

pub fn declared(graph: &Graph) -> Result<Shapes> {
    Ok(graph.infer::<[usize; 0]>([])?)
}

/// Lists some inputs with their types.
fn describe(graph: &Graph, is_listed: impl Fn(&String) -> bool) -> Result<String> {
    const SHOWN: usize = 10;
    let declared = declared(graph)?;
    let names: Vec<_> = graph.inputs().iter().filter(|name| is_listed(name)).collect();
    let mut items = Vec::new();
    for name in names.iter().take(SHOWN) {
        items.push(format!("{name:?} ({}{})", declared.dtype(name)?, declared.dims(name)?));
    }
    items.extend((names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN)));
    Ok(if items.is_empty() { "none".into() } else { items.join(", ") })
}

/// Checks an array against its declaration, and makes up for what an npy file cannot hold.
fn conform(name: &str, array: &Array, declared: &Shapes) -> Result<Array> {
    let (dtype, dims, have) = (declared.dtype(name)?, declared.dims(name)?, array.dtype());
    let shape_fits = dims.len() == array.ndim()
        && dims.iter().zip(array.shape()).all(|(dim, size)| dim.fixed().is_none_or(|d| d == size));
    let dtype_fits = have == dtype || (have, dtype) == (DType::F32, DType::BF16);
    if shape_fits && dtype_fits {
        return Ok(array.astype(dtype).to_storage(declared.storage(name)?));
    }
    let mut cause =
        format!("the input {name:?} is {have}{}, but the graph takes {dtype}{dims}", array.dims());
    if !dtype_fits {
        cause += &format!("; in NumPy, convert it with astype({:?})", numpy_name(dtype));
    }
    Err(cause.into())
}

fn numpy_name(dtype: DType) -> String {
    match dtype.name().split_at(1) {
        _ if dtype == DType::BF16 => "float32".into(),
        ("f", bits) => format!("float{bits}"),
        ("i", bits) => format!("int{bits}"),
        ("u", bits) => format!("uint{bits}"),
        _ => dtype.name().into(),
    }
}
