//! Tensors in a model's file, or in files beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use bytemuck::Pod;
use prost::bytes::Bytes;

use super::{error, is_unsupported, proto, unsupported};
use crate::{Array, DType, Element, Result, bf16, f16};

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

/// The value of a tensor of the model at this path.
pub fn read(tensor: &proto::Tensor, model: &Path) -> Result<Array> {
    decode(tensor, model).map_err(|fault| match is_unsupported(&fault) {
        true => fault,
        false => error(format!("the tensor {:?}: {}", tensor.name, fault.cause)),
    })
}

fn decode(tensor: &proto::Tensor, model: &Path) -> Result<Array> {
    let (dtype, dims) = (dtype(tensor.dtype.into())?, &tensor.dims);
    let size = dims
        .iter()
        .try_fold(dtype.size(), |size, &len| size.checked_mul(len.try_into().ok()?))
        .ok_or_else(|| error(format!("{dims:?} is not a possible shape")))?;
    let check = |found: u64| {
        ensure!(found == size as u64, "{dtype}{dims:?} takes {size} bytes, but there are {found}");
        Ok(())
    };
    let bytes = match &tensor.raw {
        _ if tensor.is_external => external(&tensor.external, model, size as u64, check)?,
        Some(raw) => raw.clone(),
        None => listed(tensor, dtype).into(),
    };
    check(bytes.len() as u64)?;
    let array = match dtype {
        DType::Bool => Array::from_vec(bytes.iter().map(|&byte| byte != 0).collect(), dims),
        DType::I8 => elements::<i8>(&bytes, dims),
        DType::I16 => elements::<i16>(&bytes, dims),
        DType::I32 => elements::<i32>(&bytes, dims),
        DType::I64 => elements::<i64>(&bytes, dims),
        DType::U8 => elements::<u8>(&bytes, dims),
        DType::U16 => elements::<u16>(&bytes, dims),
        DType::U32 => elements::<u32>(&bytes, dims),
        DType::U64 => elements::<u64>(&bytes, dims),
        DType::F16 => elements::<f16>(&bytes, dims),
        DType::BF16 => elements::<bf16>(&bytes, dims),
        DType::F32 => elements::<f32>(&bytes, dims),
        DType::F64 => elements::<f64>(&bytes, dims),
        other => return Err(unsupported(other.to_string())),
    };
    array.check().map(|()| array)
}

fn elements<T: Element + Pod>(bytes: &[u8], dims: &[i64]) -> Array {
    let mut elements = vec![<T as bytemuck::Zeroable>::zeroed(); bytes.len() / size_of::<T>()];
    bytemuck::cast_slice_mut(&mut elements).copy_from_slice(bytes);
    Array::from_vec(elements, dims)
}

/// The bytes of elements that are stored as a list of numbers, which may be wider than they are.
fn listed(tensor: &proto::Tensor, dtype: DType) -> Vec<u8> {
    let size = dtype.size();
    match dtype {
        DType::F32 => bytemuck::cast_slice(&tensor.floats).to_vec(),
        DType::F64 => bytemuck::cast_slice(&tensor.doubles).to_vec(),
        DType::I64 => bytemuck::cast_slice(&tensor.int64s).to_vec(),
        DType::U32 | DType::U64 => {
            tensor.uint64s.iter().flat_map(|x| x.to_le_bytes().into_iter().take(size)).collect()
        }
        _ => tensor.int32s.iter().flat_map(|x| x.to_le_bytes().into_iter().take(size)).collect(),
    }
}

/// Reads `size` bytes of another file, once `check` has passed the number that it really has.
fn external(
    entries: &[proto::Entry],
    model: &Path,
    size: u64,
    check: impl Fn(u64) -> Result<()>,
) -> Result<Bytes> {
    let entry = |key: &str| entries.iter().find(|entry| entry.key == key).map(|e| e.value.as_str());
    let number = |key: &str, default: u64| {
        let parse = |text: &str| text.parse().map_err(|_| error(format!("its {key} is {text:?}")));
        entry(key).map_or(Ok(default), parse)
    };
    let location = entry("location").ok_or_else(|| error("its data has no location"))?;
    let failed = |cause: std::io::Error| error(format!("cannot read {location:?}: {cause}"));
    let mut file = File::open(beside(model, location)?).map_err(failed)?;
    let (offset, length) = (number("offset", 0)?, number("length", size)?);
    check(length)?;
    check(length.min(file.metadata().map_err(failed)?.len().saturating_sub(offset)))?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset)).map_err(failed)?;
    file.take(length).read_to_end(&mut bytes).map_err(failed)?;
    Ok(bytes.into())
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
