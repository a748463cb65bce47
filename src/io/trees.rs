//! Trees to and from safetensors files, by the names of their leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jounce_ir::Result;

use super::safetensors::{self, Reader};
use super::{Fault, Named, fail, named_leaves, on_file};
use crate::Tree;
use crate::array::{Array, Source, caller};

/// PyTorch's batch norm saves a count that has no effect on its results.
const IGNORED_FIELD: &str = "num_batches_tracked";

/// Writes each leaf of a tree under its [name](Tree::labels), as safetensors.
///
/// Plain fields, such as numbers and strings, are not saved.
#[track_caller]
pub fn save(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    let path = path.as_ref();
    on_file("save", caller("save"), path, || safetensors::write(path, &named_leaves(tree)?))
}

/// Reads every array of a safetensors file.
#[track_caller]
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Array>> {
    let path = path.as_ref();
    on_file("load", caller("load"), path, || read_all(path))
}

/// The notes in the header of a safetensors file, such as `format` or `jounce.version`.
#[track_caller]
pub fn metadata(path: impl AsRef<Path>) -> Result<BTreeMap<String, String>> {
    let path = path.as_ref();
    on_file("metadata", caller("metadata"), path, || Ok(Reader::open(path)?.metadata))
}

/// Gives each leaf of a tree the value of the tensor with its [name](Tree::labels). A leaf keeps
/// its device, and its mark from [`with_grad`](Array::with_grad).
///
/// It is an error, which leaves the tree as it was, if a tensor is missing or has another shape,
/// dtype or storage than its leaf. So is a tensor that has no leaf, apart from PyTorch's
/// `num_batches_tracked`; [`load_part`] allows those.
#[track_caller]
pub fn load_into(path: impl AsRef<Path>, tree: &mut impl Tree) -> Result<()> {
    let path = path.as_ref();
    let arrays = on_file("load_into", caller("load_into"), path, || {
        read_leaves(path, named_leaves(tree)?, None)
    })?;
    replace_leaves(tree, arrays);
    Ok(())
}

/// Like [`load_into`], for a tree that is the part called `prefix` of what was saved. Tensors that
/// have no leaf are skipped, and `prefix` may be empty.
///
/// ```
/// # use jounce::{io, prelude::*};
/// # use std::collections::BTreeMap;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("net.safetensors");
/// io::save(&path, &BTreeMap::from([("body", vec![ones([2])]), ("head", vec![ones([3])])]))?;
/// let mut body = vec![zeros([2])];
/// io::load_part(&path, "body", &mut body)?;
/// assert_eq!(body[0].to_vec::<f32>()?, [1.0, 1.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn load_part(path: impl AsRef<Path>, prefix: &str, tree: &mut impl Tree) -> Result<()> {
    let path = path.as_ref();
    let arrays = on_file("load_part", caller("load_part"), path, || {
        read_leaves(path, named_leaves(tree)?, Some(prefix))
    })?;
    replace_leaves(tree, arrays);
    Ok(())
}

fn replace_leaves(tree: &mut impl Tree, arrays: Vec<Array>) {
    let mut arrays = arrays.into_iter();
    tree.visit_mut(&mut |leaf| *leaf = arrays.next().expect("there is an array for each leaf"));
}

fn read_all(path: &Path) -> Result<BTreeMap<String, Array>, Fault> {
    let mut file = Reader::open(path)?;
    file.names().into_iter().map(|name| Ok((name.clone(), file.read(&name)?))).collect()
}

/// The new value of each leaf, from the whole file or from a `part` of it.
fn read_leaves(path: &Path, mut leaves: Named, part: Option<&str>) -> Result<Vec<Array>, Fault> {
    if let Some(prefix) = part.filter(|prefix| !prefix.is_empty()) {
        let prefix = prefix.strip_suffix('.').unwrap_or(prefix);
        for (name, _) in &mut leaves {
            *name = if name.is_empty() { prefix.into() } else { format!("{prefix}.{name}") };
        }
    }
    let mut file = Reader::open(path)?;
    match_names(&leaves, file.names(), part.is_some())?;
    for (name, leaf) in &leaves {
        let (stored, wanted) = (file.ty(name)?, leaf.ty()?);
        if stored != *wanted {
            return fail(format!("tensor {name:?} is {stored}, but its leaf is {wanted}"));
        }
    }
    let read = |(name, leaf): &(String, &Array)| {
        in_place_of(leaf, file.read(name)?).map_err(|error| Fault::from(error).in_tensor(name))
    };
    leaves.iter().map(read).collect()
}

fn match_names(leaves: &Named, mut stored: BTreeSet<String>, is_part: bool) -> Result<(), Fault> {
    let names = leaves.iter().map(|(name, _)| name);
    let missing: Vec<_> = names.filter(|&name| !stored.remove(name)).collect();
    let is_needed = |name: &&String| name.rsplit('.').next() != Some(IGNORED_FIELD);
    let unused: Vec<_> = stored.iter().filter(is_needed).collect();
    match (missing.is_empty(), unused.is_empty()) {
        (false, true) => fail(format!("the file has no tensor {}", list(&missing))),
        (false, false) => {
            fail(format!("the file has no tensor {}; it has {}", list(&missing), list(&unused)))
        }
        (true, false) if !is_part => {
            fail(format!("the tree has no leaf {}; load_part skips such tensors", list(&unused)))
        }
        (true, _) => Ok(()),
    }
}

fn list(names: &[&String]) -> String {
    const SHOWN: usize = 8;
    let shown = Vec::from_iter(names.iter().take(SHOWN).map(|name| format!("{name:?}"))).join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

/// `value`, placed and tracked as `leaf` is.
fn in_place_of(leaf: &Array, value: Array) -> Result<Array> {
    let placed = leaf.placement().map(|device| value.to(&device)).unwrap_or(value);
    let tracked = match leaf.0.source {
        Source::Leaf(_, None) => placed.with_grad(),
        Source::Leaf(_, Some(storage)) => placed.with_grad_as(storage),
        _ => placed,
    };
    tracked.check().map(|()| tracked)
}
