//! NumPy's file of several arrays: a zip archive of npy files.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::path::Path;

use jounce_ir::{DType, Result};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Fault, Named, atomic, compute, fail, named_leaves, npy, on_file, open};
use crate::Tree;
use crate::array::{Array, caller};

/// Deflate cannot shrink anything by more than this.
const MAX_COMPRESSION: u64 = 1032;

/// Writes each leaf of a tree under its [name](Tree::labels), like `numpy.savez`. A lone array has
/// no name, and is called `arr_0`. Each is stored as by [`save_npy`](super::save_npy).
///
/// ```
/// # use jounce::{io, prelude::*};
/// # use std::collections::BTreeMap;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("data.npz");
/// io::save_npz(&path, &BTreeMap::from([("x", array([1, 2])), ("y", array(0.5f32))]))?;
/// assert_eq!(io::load_npz(&path)?["y"].item::<f32>()?, 0.5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn save_npz(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    let path = path.as_ref();
    on_file("save_npz", caller("save_npz"), path, || write(path, &named_leaves(tree)?))
}

/// Reads what `numpy.savez` or `numpy.savez_compressed` wrote.
#[track_caller]
pub fn load_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, Array>> {
    let path = path.as_ref();
    on_file("load_npz", caller("load_npz"), path, || read(path))
}

impl From<ZipError> for Fault {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            error => Self(error.to_string()),
        }
    }
}

fn write(path: &Path, arrays: &Named) -> Result<(), Fault> {
    compute(arrays)?;
    atomic::replace(path, &mut |file| {
        let mut archive = ZipWriter::new(file);
        for (name, array) in arrays {
            let name = if name.is_empty() && arrays.len() == 1 { "arr_0" } else { name };
            // Zip64 is needed from 4 GiB on. The margin is for the header.
            let most_bytes = array.try_size()? * array.try_dtype()?.size().max(DType::F32.size());
            let options = SimpleFileOptions::default()
                .compression_method(CompressionMethod::Stored)
                .large_file(most_bytes >= 1 << 31);
            archive.start_file(format!("{name}.npy"), options)?;
            npy::write(&mut archive, array).map_err(|fault| fault.in_tensor(name))?;
        }
        archive.finish()?;
        Ok(())
    })
}

fn read(path: &Path) -> Result<BTreeMap<String, Array>, Fault> {
    let (file, file_len) = open(path)?;
    let mut archive = ZipArchive::new(BufReader::new(file))
        .or_else(|error| fail(format!("this is not an npz file, or is truncated ({error})")))?;
    let names = archive.file_names().map(|name| Ok(name?.into_owned()));
    let names: Vec<String> = names.collect::<Result<_, Fault>>()?;
    let mut arrays = BTreeMap::new();
    for (index, name) in names.iter().enumerate().filter(|(_, name)| !name.ends_with('/')) {
        let name = name.strip_suffix(".npy").unwrap_or(name);
        let array = read_entry(&mut archive, index, file_len).map_err(|f| f.in_tensor(name))?;
        if arrays.insert(name.to_owned(), array).is_some() {
            return fail(format!("more than one tensor is called {name:?}"));
        }
    }
    Ok(arrays)
}

fn read_entry(
    archive: &mut ZipArchive<impl Read + io::Seek>,
    index: usize,
    file_len: u64,
) -> Result<Array, Fault> {
    let mut entry = archive.by_index(index)?;
    let growth = if entry.compression() == CompressionMethod::Stored { 1 } else { MAX_COMPRESSION };
    // The sizes are only what the archive claims.
    let len = entry.size().min(entry.compressed_size().min(file_len).saturating_mul(growth));
    let array = npy::read(&mut entry, len)?;
    // The checksum is compared at the end.
    io::copy(&mut entry, &mut io::sink())?;
    Ok(array)
}
