//! The `.params` file: a list of arrays, and then a list of their names, all little-endian.

use bytemuck::Pod;
use jounce_ir::MAX_RANK;

use super::Weights;
use crate::import::{budget, error, files};
use crate::{Array, DType, Result, sparse};

const LIST: u64 = 0x112;
/// An array starts with one of these, or in the oldest files with its rank. The first has lengths
/// of 64 bits, the second adds sparse storage, and the third allows a rank of 0.
const V1: u32 = 0xF993_FAC8;
const V2: u32 = 0xF993_FAC9;
const V3: u32 = 0xF993_FACA;

/// The element types, in the order of their codes.
pub(super) const DTYPES: [(&str, DType); 13] = [
    ("float32", DType::F32),
    ("float64", DType::F64),
    ("float16", DType::F16),
    ("uint8", DType::U8),
    ("int32", DType::I32),
    ("int8", DType::I8),
    ("int64", DType::I64),
    ("bool", DType::Bool),
    ("int16", DType::I16),
    ("uint16", DType::U16),
    ("uint32", DType::U32),
    ("uint64", DType::U64),
    ("bfloat16", DType::BF16),
];

/// The arrays by name, without the prefixes `arg:` and `aux:`.
///
/// The names come last, so a truncated file has lost them. MXNet saves in the order of the symbol's
/// `variables`, and an error then names the tensor from those.
pub(super) fn read(bytes: &[u8], variables: &[&str]) -> Result<Weights> {
    let mut file = Reader(bytes);
    let Ok([LIST, _, count]) = file.number::<[u64; 3]>() else {
        return Err(error("the parameters are not a list of MXNet arrays"));
    };
    let mut arrays = Vec::new();
    for i in 0..count {
        budget::add_nodes(1)?;
        arrays.push(file.array().map_err(|fault| {
            let name = probable_name(bytes, i, count, variables);
            error(format!("in tensor {} of {count}{name}, {}", i + 1, fault.cause))
        })?);
    }
    let names = file.names().map_err(|fault| error(format!("in the names, {}", fault.cause)))?;
    ensure!(names.len() == arrays.len(), "there are {count} tensors, but {} names", names.len());

    let mut weights = Weights::new();
    for (name, array) in names.into_iter().zip(arrays) {
        let Some(array) = array else { continue };
        array.check().map_err(|fault| error(format!("in the tensor {name:?}, {}", fault.cause)))?;
        weights.insert(name.into(), array);
    }
    Ok(weights)
}

/// The name of a damaged tensor, in brackets.
fn probable_name(bytes: &[u8], position: u64, count: u64, variables: &[&str]) -> String {
    // Each try may read to the end of the file.
    const MAX_TRIES: usize = 64;
    let starts = bytes.windows(8).enumerate().filter(|(_, word)| *word == count.to_le_bytes());
    let mut lists =
        starts.rev().take(MAX_TRIES).filter_map(|(start, _)| Reader(&bytes[start..]).names().ok());
    if let Some(name) = lists.find_map(|names| names.get(position as usize).copied()) {
        return format!(" ({name:?})");
    }
    let is_input = |name: &str| name.starts_with("data") || name.ends_with("label");
    let weights: Vec<_> = variables.iter().filter(|name| !is_input(name)).collect();
    match weights.get(position as usize) {
        Some(name) if weights.len() as u64 == count => format!(" ({name:?} in the symbol's order)"),
        _ => String::new(),
    }
}

/// The bytes that are left.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        let missing = len.saturating_sub(self.0.len());
        self.0.split_off(..len).ok_or_else(|| error(format!("the file ends {missing} bytes early")))
    }

    fn number<T: Pod>(&mut self) -> Result<T> {
        self.bytes(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    fn names(&mut self) -> Result<Vec<&'a str>> {
        let count = self.number::<u64>()?;
        ensure!(count <= budget::MAX_NODES as u64, "there are {count}");
        let name = |_| {
            let len = self.number::<u64>()?;
            let name = str::from_utf8(self.bytes(len as usize)?);
            let name = name.map_err(|_| error("one is not UTF-8"))?;
            Ok(name.strip_prefix("arg:").or(name.strip_prefix("aux:")).unwrap_or(name))
        };
        (0..count).map(name).collect()
    }

    fn lengths<T: Pod + Into<i64>>(&mut self, rank: u32) -> Result<Vec<usize>> {
        ensure!(rank as usize <= MAX_RANK, "it has over {MAX_RANK} axes");
        let length = |_| {
            let length: i64 = self.number::<T>()?.into();
            length.try_into().map_err(|_| error(format!("an axis has the length {length}")))
        };
        (0..rank).map(length).collect()
    }

    fn shape(&mut self) -> Result<Vec<usize>> {
        let rank = self.number()?;
        self.lengths::<i64>(rank)
    }

    fn elements(&mut self, code: u32, shape: &[usize]) -> Result<Array> {
        let unknown = || error(format!("the dtype has the unknown code {code}"));
        let &(_, dtype) = DTYPES.get(code as usize).ok_or_else(unknown)?;
        let len = shape.iter().fold(dtype.size(), |len, &size| len.saturating_mul(size));
        files::array(dtype, shape, self.bytes(len)?)
    }

    /// The next array, unless it is an empty handle.
    fn array(&mut self) -> Result<Option<Array>> {
        let version = self.number()?;
        let storage: u32 = if matches!(version, V2 | V3) { self.number()? } else { 0 };
        ensure!(storage <= 2, "the storage has the unknown code {storage}");
        let stored_shape = if storage == 0 { None } else { Some(self.shape()?) };
        let shape = match version {
            V1 | V2 | V3 => self.shape()?,
            rank => self.lengths::<u32>(rank)?,
        };
        if shape.is_empty() && version != V3 {
            return Ok(None);
        }
        let [_device_type, _device, dtype] = self.number::<[u32; 3]>()?;
        // The code of a storage happens to be its number of index arrays.
        let headers = (0..storage).map(|_| Ok((self.number()?, self.shape()?)));
        let headers: Vec<_> = headers.collect::<Result<_>>()?;
        let data = self.elements(dtype, stored_shape.as_ref().unwrap_or(&shape))?;
        let indices = headers.iter().map(|(dtype, shape)| self.elements(*dtype, shape));
        Ok(Some(match &indices.collect::<Result<Vec<_>>>()?[..] {
            [rows] => sparse::row_sparse(data, rows, shape),
            // An array with no entries may not have marks either.
            [marks, _] if marks.try_size()? == 0 && data.try_size()? == 0 => {
                budget::add_bytes(shape.first().map_or(0, |rows| rows.saturating_mul(8)))?;
                sparse::zeros(crate::Storage::Csr, shape, data.dtype())
            }
            [marks, columns] => sparse::csr(data, columns, marks, shape),
            _ => data,
        }))
    }
}
