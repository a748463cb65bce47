//! Tensors in a model's file, or in files beside it.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use jounce_ir::MAX_RANK;

use super::{budget, error, files, is_unsupported, proto, unsupported};
use crate::{Array, DType, Result};

/// The dtype with this number in ONNX.
pub fn dtype(code: i64) -> Result<DType> {
    Ok(match code {
        1 => DType::F32,
        2 => DType::U8,
        3 => DType::I8,
        4 => DType::U16,
        5 => DType::I16,
        6 => DType::I32,
        7 => DType::I64,
        9 => DType::Bool,
        10 => DType::F16,
        11 => DType::F64,
        12 => DType::U32,
        13 => DType::U64,
        16 => DType::BF16,
        8 => return Err(unsupported("strings")),
        14 | 15 => return Err(unsupported("complex numbers")),
        17..=20 | 24 => return Err(unsupported("8-bit floats")),
        21..=23 => return Err(unsupported("4-bit numbers")),
        25 | 26 => return Err(unsupported("2-bit integers")),
        _ => return Err(unsupported(format!("the dtype numbered {code}"))),
    })
}

/// Reads the tensors of one model.
pub struct Tensors<'a> {
    model: &'a Path,
    /// The other files that have been read from.
    opened: RefCell<BTreeSet<PathBuf>>,
}

impl<'a> Tensors<'a> {
    pub fn of(model: &'a Path) -> Self {
        Self { model, opened: RefCell::default() }
    }

    pub fn read(&self, tensor: &proto::Tensor) -> Result<Array> {
        self.decode(tensor).map_err(|fault| match is_unsupported(&fault) {
            true => fault,
            false => error(format!("the tensor {:?}: {}", tensor.name, fault.cause)),
        })
    }

    fn decode(&self, tensor: &proto::Tensor) -> Result<Array> {
        let (dtype, dims) = (dtype(tensor.dtype.into())?, &tensor.dims);
        ensure!(dims.len() <= MAX_RANK, "it has over {MAX_RANK} axes");
        let impossible = || error(format!("{dims:?} is not a possible shape"));
        let sizes = dims.iter().map(|&len| usize::try_from(len).map_err(|_| impossible()));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        let size = sizes.iter().try_fold(dtype.size(), |size, &len| size.checked_mul(len));
        let size = size.ok_or_else(impossible)?;
        let check = |found: u64| {
            ensure!(
                found == size as u64,
                "{dtype}{dims:?} takes {size} bytes, but there are {found}"
            );
            Ok(())
        };
        if tensor.is_external {
            let (file, found) = self.external(&tensor.external, size as u64)?;
            check(found)?;
            // Any number of tensors may name the same bytes.
            budget::add_bytes(size)?;
            return files::array(dtype, &sizes, file);
        }
        let bytes = tensor.raw.as_deref().map_or_else(|| listed(tensor, dtype), Cow::from);
        check(bytes.len() as u64)?;
        files::array(dtype, &sizes, &*bytes)
    }

    /// Another file at the start of a tensor, and how many bytes it has for one of this `size`.
    fn external(&self, entries: &[proto::Entry], size: u64) -> Result<(File, u64)> {
        let entry = |key: &str| entries.iter().find(|e| e.key == key).map(|e| e.value.as_str());
        let number = |key: &str, default: u64| {
            let parse =
                |text: &str| text.parse().map_err(|_| error(format!("its {key} is {text:?}")));
            entry(key).map_or(Ok(default), parse)
        };
        let location = entry("location").ok_or_else(|| error("its data has no location"))?;
        let failed = |cause: std::io::Error| error(format!("cannot read {location:?}: {cause}"));
        let path = beside(self.model, location)?;
        let mut file = File::open(&path).map_err(failed)?;
        let len = file.metadata().map_err(failed)?.len();
        if self.opened.borrow_mut().insert(path) {
            budget::add_file(len as usize);
        }
        let (offset, length) = (number("offset", 0)?.min(len), number("length", size)?);
        file.seek(SeekFrom::Start(offset)).map_err(failed)?;
        Ok((file, if length == size { size.min(len - offset) } else { length }))
    }
}

/// The bytes of elements that are stored as a list of numbers, which may be wider than they are.
fn listed(tensor: &proto::Tensor, dtype: DType) -> Cow<'_, [u8]> {
    let size = dtype.size();
    match dtype {
        DType::F32 => bytemuck::cast_slice(&tensor.floats).into(),
        DType::F64 => bytemuck::cast_slice(&tensor.doubles).into(),
        DType::I32 => bytemuck::cast_slice(&tensor.int32s).into(),
        DType::I64 => bytemuck::cast_slice(&tensor.int64s).into(),
        DType::U64 => bytemuck::cast_slice(&tensor.uint64s).into(),
        DType::U32 => tensor.uint64s.iter().flat_map(|&x| (x as u32).to_le_bytes()).collect(),
        _ => tensor.int32s.iter().flat_map(|x| x.to_le_bytes().into_iter().take(size)).collect(),
    }
}

/// The file at `location`, which must lie in the model's folder once links are followed.
fn beside(model: &Path, location: &str) -> Result<PathBuf> {
    let failed = |cause: std::io::Error| error(format!("cannot read {location:?}: {cause}"));
    let outside = || error(format!("its data, {location:?}, is outside the model's folder"));
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !Path::new(location).components().all(is_plain) {
        return Err(outside());
    }
    let folder = std::path::absolute(model).map_err(failed)?.with_file_name("");
    let file = folder.join(location).canonicalize().map_err(failed)?;
    // A download cache makes both files links into one store, which is then the model's folder.
    let is_in_store = file.parent() == model.canonicalize().map_err(failed)?.parent();
    if !is_in_store && !file.starts_with(folder.canonicalize().map_err(failed)?) {
        return Err(outside());
    }
    ensure!(file.is_file(), "its data, {location:?}, is not a file");
    Ok(file)
}
