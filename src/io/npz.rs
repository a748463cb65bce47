//! NumPy's file of several arrays: a zip archive of npy files.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use jounce_ir::{DType, Result};
use jounce_kernels::require_room;
use zip::read::{ArchiveOffset, Config};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Fault, Input, MAX_FILE, Named, atomic, compute, fail, named_leaves, npy, on_file};
use crate::Tree;
use crate::array::{Array, caller};

/// Deflate cannot shrink anything by more than this.
const MAX_COMPRESSION: u64 = 1032;

const MAX_ARRAYS: u64 = 1_000_000;

/// More memory than an array takes, besides its elements, in the directory and once it is read.
const ROOM_PER_ARRAY: usize = 2048;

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
    check_count(arrays.len() as u64)?;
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
    let (mut file, file_len) = Input::open(path, MAX_FILE)?.into_seekable()?;
    let count = zip64_count(&mut file).unwrap_or(0);
    check_count(count)?;
    require_room(count as usize * ROOM_PER_ARRAY)?;
    // From 2 GiB on, Python writes zip64 end records that the plain one does not announce. A search
    // for the archive's start can take their 76 bytes for a prefix, which no npz file has.
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let mut archive = ZipArchive::with_config(config, BufReader::new(file))
        .or_else(|error| fail(format!("this is not an npz file, or is truncated ({error})")))?;
    require_room(archive.len() * ROOM_PER_ARRAY)?;
    let names = archive.file_names().map(|name| Ok(name?.into_owned()));
    let names: Vec<String> = names.collect::<Result<_, Fault>>()?;
    let (mut arrays, mut unread) = (BTreeMap::new(), file_len);
    for (index, name) in names.iter().enumerate().filter(|(_, name)| !name.ends_with('/')) {
        let name = name.strip_suffix(".npy").unwrap_or(name);
        let array = read_entry(&mut archive, index, &mut unread).map_err(|f| f.in_tensor(name))?;
        if arrays.insert(name.to_owned(), array).is_some() {
            return fail(format!("more than one tensor is called {name:?}"));
        }
    }
    Ok(arrays)
}

fn check_count(count: u64) -> Result<(), Fault> {
    if count > MAX_ARRAYS {
        return fail(format!("{count} arrays are over the limit of {MAX_ARRAYS}"));
    }
    Ok(())
}

/// The number of entries in the zip64 end record, which an archive of more than 65,535 needs.
/// `ZipArchive` allocates for them all before it tells their number.
fn zip64_count(file: &mut (impl Read + Seek)) -> Option<u64> {
    // The record, its locator and the plain end record.
    let mut end = [0; 56 + 20 + 22];
    file.seek(SeekFrom::End(-(end.len() as i64))).and_then(|_| file.read_exact(&mut end)).ok()?;
    let count = end[32..].first_chunk().filter(|_| end.starts_with(b"PK\x06\x06"))?;
    Some(u64::from_le_bytes(*count))
}

/// `unread` is how many of the file's bytes no entry has used yet. Entries that share their bytes
/// could make a small file load as any size.
fn read_entry(
    archive: &mut ZipArchive<impl Read + Seek>,
    index: usize,
    unread: &mut u64,
) -> Result<Array, Fault> {
    let mut entry = archive.by_index(index)?;
    let Some(rest) = unread.checked_sub(entry.compressed_size()) else {
        return fail("the entries overlap, or the file is truncated");
    };
    *unread = rest;
    let growth = if entry.compression() == CompressionMethod::Stored { 1 } else { MAX_COMPRESSION };
    // The size is only what the archive claims.
    let len = entry.size().min(entry.compressed_size() * growth);
    let array = npy::read(&mut entry, len)?;
    // The checksum is compared at the end.
    io::copy(&mut entry, &mut io::sink())?;
    Ok(array)
}
