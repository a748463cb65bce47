//! Arguments of the form `NAME=VALUE`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use clap::Args;
use jounce::{Dim, Graph, Shape};

use crate::Result;
use crate::stored::Arrays;

#[derive(Args)]
pub struct ShapeArgs {
    /// The shape of an input; may be repeated
    #[arg(long = "shape", value_name = "NAME=3,5", value_parser = parse_shape)]
    pub given: Vec<(String, Shape)>,
}

impl ShapeArgs {
    /// The shapes of the inputs that are given here, or else are among `arrays`.
    pub fn known<'a>(&'a self, arrays: &'a Arrays) -> Result<BTreeMap<&'a str, Vec<usize>>> {
        require_distinct("--shape", &self.given)?;
        let mut shapes: BTreeMap<_, _> = arrays.iter().map(|(k, x)| (&**k, x.shape())).collect();
        for (name, shape) in &self.given {
            let named = || format!("--shape {name}: {shape} must be all numbers");
            shapes.insert(name, shape.fixed().ok_or_else(named)?);
        }
        Ok(shapes)
    }

    /// Like [`Self::known`], with the shapes that follow from those, which must be all the others.
    pub fn of_every_input<'g>(
        &self,
        graph: &'g Graph,
        arrays: &Arrays,
    ) -> Result<Vec<(&'g str, Vec<usize>)>> {
        let shapes = graph.infer(self.known(arrays)?)?;
        let settled = |name: &'g String| -> Result<_> {
            let dims = shapes.dims(name)?;
            let open = || format!("the input {name:?} is {dims}; give --shape {name}=SIZE,...");
            Ok((name.as_str(), dims.fixed().ok_or_else(open)?))
        };
        graph.inputs().iter().map(settled).collect()
    }
}

/// Refuses a name that is repeated, of which only the last would count.
pub fn require_distinct<T>(option: &str, given: &[(String, T)]) -> Result {
    let mut seen = BTreeSet::new();
    match given.iter().find(|(name, _)| !seen.insert(name)) {
        Some((name, _)) => Err(format!("the input {name:?} is given twice with {option}").into()),
        None => Ok(()),
    }
}

/// Parses `x=3,5` or `x=batch,5`. Nothing after the sign is the shape of a scalar.
fn parse_shape(text: &str) -> Result<(String, Shape), String> {
    let (name, dims) = text.rsplit_once('=').ok_or("expected NAME=SIZES, such as x=3,5")?;
    let dims = dims.trim().split_terminator(',').map(|dim| parse_dim(dim.trim()));
    let shape: Shape = dims.collect::<Result<_, _>>()?;
    shape.check_limits()?;
    Ok((name.into(), shape))
}

fn parse_dim(text: &str) -> Result<Dim, String> {
    let is_name = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match text.parse() {
        Ok(size @ 0..) => Ok(Dim::int(size)),
        _ if is_name => Ok(Dim::named(text)),
        _ => Err(format!("{text:?} is neither a size nor a name")),
    }
}

/// Parses `x=path`.
pub fn parse_named_file(text: &str) -> Result<(String, PathBuf), String> {
    let (name, file) = text.split_once('=').ok_or("expected NAME=FILE.npy")?;
    Ok((name.into(), file.into()))
}
