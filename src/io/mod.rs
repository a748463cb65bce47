//! Arrays in files: safetensors for trees of weights, NumPy's npy and npz, and graphs.
//!
//! Every save is atomic: after a crash the file is either the old one or the new one, and whole.
//!
//! ```
//! # use jounce::{io, prelude::*};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("layer.safetensors");
//! #[derive(Clone, Tree)]
//! struct Layer {
//!     weight: Array,
//! }
//!
//! io::save(&path, &Layer { weight: array([1.0f32, 2.0]) })?;
//! let mut layer = Layer { weight: zeros([2]) };
//! io::load_into(&path, &mut layer)?;
//! assert_eq!(layer.weight.to_vec::<f32>()?, [1.0, 2.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod atomic;
mod graphs;
mod input;
mod npy;
mod npz;
mod safetensors;
mod trees;

use std::collections::{BTreeSet, TryReserveError};
use std::fmt::Display;
use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use jounce_ir::{DType, Error, Origin, Result, Shape, Type};
use jounce_kernels::{Buffer, Device};

pub use graphs::load_graph;
pub(crate) use input::{Input, MAX_FILE};
pub use npy::{load_npy, save_npy};
pub use npz::{load_npz, save_npz};
pub use trees::{load, load_into, load_part, metadata, save};

use crate::array::{Array, caller};
use crate::{Tree, eager};

/// Like [`std::fs::write`], but atomic, as every save here is.
#[track_caller]
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    let (path, contents) = (path.as_ref(), contents.as_ref());
    on_file("write", caller("write"), path, || {
        atomic::replace(path, &mut |file| Ok(file.write_all(contents)?))
    })
}

/// What went wrong with a file, which is yet to be named.
pub(crate) struct Fault(pub(crate) String);

impl Fault {
    fn in_tensor(self, name: &str) -> Self {
        Self(format!("tensor {name:?}: {}", self.0))
    }
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self(cause)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error.cause)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self(match error.kind() {
            ErrorKind::UnexpectedEof => "the file is truncated".into(),
            _ => error.to_string(),
        })
    }
}

impl From<TryReserveError> for Fault {
    fn from(_: TryReserveError) -> Self {
        Self("out of memory".into())
    }
}

pub(crate) fn fail<T>(cause: impl Display) -> Result<T, Fault> {
    Err(Fault(cause.to_string()))
}

/// Does some work on a file, and names the file in its error.
pub(crate) fn on_file<T>(
    op: &'static str,
    origin: Option<Origin>,
    path: &Path,
    work: impl FnOnce() -> Result<T, Fault>,
) -> Result<T> {
    work().map_err(|Fault(cause)| Error::new(op, format!("{}: {cause}", path.display())).at(origin))
}

/// The leaves of a tree, each with its name.
type Named<'a> = Vec<(String, &'a Array)>;

fn named_leaves(tree: &impl Tree) -> Result<Named<'_>, Fault> {
    pair_up(tree.labels(), tree.leaves())
}

fn pair_up(labels: Vec<crate::Label>, leaves: Vec<&Array>) -> Result<Named<'_>, Fault> {
    if labels.len() != leaves.len() {
        return fail(format!("the tree has {} leaves but labels {}", leaves.len(), labels.len()));
    }
    require_distinct(labels.iter().map(|label| &*label.name))?;
    let named: Named = labels.into_iter().map(|label| label.name).zip(leaves).collect();
    for (name, leaf) in &named {
        leaf.check().map_err(|error| Fault(error.to_string()).in_tensor(name))?;
        if leaf.0.lineage.symbolic || leaf.0.lineage.trace != 0 {
            return fail(format!("tensor {name:?} is symbolic or being traced, so has no value"));
        }
    }
    Ok(named)
}

fn require_distinct<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<(), Fault> {
    let mut seen = BTreeSet::new();
    match names.find(|&name| !seen.insert(name)) {
        Some(name) => fail(format!("more than one tensor is called {name:?}")),
        None => Ok(()),
    }
}

/// Computes all that is to be saved as one program.
fn compute(arrays: &Named) -> Result<(), Fault> {
    eager::compute(arrays.iter().map(|(_, array)| *array)).map_err(|error| Fault(error.to_string()))
}

/// The type that a header declares, if an array can have it.
pub(crate) fn declared_type(dtype: DType, sizes: &[usize]) -> Result<Type, Fault> {
    if let Some(size) = sizes.iter().find(|&&size| size > jounce_ir::MAX_ELEMENTS) {
        return fail(format!("an axis of length {size} is too large"));
    }
    let ty = Type::new(dtype, Shape::of(sizes));
    ty.check()?;
    Ok(ty)
}

fn byte_len(ty: &Type) -> usize {
    ty.shape.iter().filter_map(|dim| dim.fixed()).product::<usize>() * ty.dtype.size()
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

fn swap_bytes(bytes: &mut [u8], dtype: DType) {
    bytes.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
}

/// Reads straight into the array's own memory, so the file's alignment does not matter.
pub(crate) fn read_elements(
    input: &mut dyn Read,
    ty: Type,
    order: ByteOrder,
) -> Result<Array, Fault> {
    let buffer = Buffer::from_pieces(byte_len(&ty), |piece| {
        input.read_exact(piece)?;
        if ty.dtype == DType::Bool {
            piece.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        } else if order != ByteOrder::NATIVE {
            swap_bytes(piece, ty.dtype);
        }
        Ok::<_, Fault>(())
    })?;
    Ok(Array::from_buffer(ty, buffer))
}

/// Writes the elements of a dense array, little-endian.
fn write_elements(output: &mut dyn Write, array: &Array) -> Result<(), Fault> {
    // Unlike a read, this leaves no copy of a GPU's array on the host.
    let buffer = array.value()?.to(Device::CPU)?;
    if ByteOrder::NATIVE == ByteOrder::Little {
        return Ok(output.write_all(buffer.bytes()?)?);
    }
    let mut bytes = buffer.bytes()?.to_vec();
    swap_bytes(&mut bytes, array.0.ty.dtype);
    Ok(output.write_all(&bytes)?)
}
