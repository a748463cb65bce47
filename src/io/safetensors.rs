//! The safetensors format, and our convention for the arrays that it has no type for.
//!
//! A `complex128` tensor is `F64` with a last axis of 2. A sparse array `a` is the tensors `a.data`,
//! `a.indices` and, if it has one, `a.indptr`. The metadata gives the true type of each such array.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use jounce_ir::{DType, Storage, Type, room_for_json};
use jounce_kernels::require_room;
use safetensors::tensor::{Dtype, TensorInfo};
use serde_json::{Map, Value, json};

use super::input::{Input, MAX_FILE, Seekable};
use super::{ByteOrder, Fault, Named, atomic, byte_len, compute, declared_type, fail};
use super::{read_elements, require_distinct, write_elements};
use crate::{Array, sparse};

const METADATA: &str = "__metadata__";
const VERSION_KEY: &str = "jounce.version";
const VERSION: &str = "1";
/// Followed by the name of an array.
const TYPE_KEY: &str = "jounce.type.";
const PARTS: [&str; 3] = ["data", "indices", "indptr"];

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

fn stored_dtype(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U8 => Dtype::U8,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 | DType::Complex128 => Dtype::F64,
        DType::Complex64 => Dtype::C64,
    }
}

/// The names of the tensors that hold an array.
fn tensor_names(name: &str, storage: Storage) -> Vec<String> {
    if !storage.is_sparse() {
        return vec![name.to_owned()];
    }
    PARTS[..storage.part_count()].iter().map(|part| format!("{name}.{part}")).collect()
}

pub(super) fn write(path: &Path, arrays: &Named) -> Result<(), Fault> {
    compute(arrays)?;
    let mut metadata = Map::from_iter([(VERSION_KEY.into(), VERSION.into())]);
    let mut tensors = Vec::new();
    for (name, array) in arrays {
        let Type { dtype, storage, .. } = *array.ty()?;
        if storage.is_sparse() || dtype == DType::Complex128 {
            let shape = array.try_shape()?;
            let ty = json!({ "dtype": dtype.name(), "shape": shape, "storage": storage.name() });
            metadata.insert(format!("{TYPE_KEY}{name}"), ty.to_string().into());
        }
        for (index, name) in tensor_names(name, storage).into_iter().enumerate() {
            let part = if storage.is_sparse() { array.part(index)? } else { (*array).clone() };
            tensors.push((name, part));
        }
    }
    require_distinct(tensors.iter().map(|(name, _)| &**name).chain([METADATA]))?;
    // With the widest elements first, every tensor is aligned.
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.0.ty.dtype.size()));
    let header = header(&tensors, metadata)?;
    atomic::replace(path, &mut |file| {
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        tensors.iter().try_for_each(|(_, tensor)| write_elements(file, tensor))
    })
}

fn header(tensors: &[(String, Array)], metadata: Map<String, Value>) -> Result<Vec<u8>, Fault> {
    let (mut entries, mut end) = (Map::from_iter([(METADATA.into(), metadata.into())]), 0);
    for (name, tensor) in tensors {
        let (ty, mut shape, start) = (tensor.ty()?, tensor.try_shape()?, end);
        shape.extend((ty.dtype == DType::Complex128).then_some(2));
        end += byte_len(ty);
        let info = TensorInfo { dtype: stored_dtype(ty.dtype), shape, data_offsets: (start, end) };
        entries.insert(name.clone(), json!(info));
    }
    let mut header = Value::from(entries).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > MAX_HEADER {
        return fail(format!("the tensors need a header over the limit of {MAX_HEADER} bytes"));
    }
    Ok(header)
}

/// An open file whose header has been checked against its length.
pub(super) struct Reader {
    input: Box<dyn Seekable>,
    /// Where the tensors' offsets count from.
    start: u64,
    tensors: BTreeMap<String, TensorInfo>,
    pub(super) metadata: BTreeMap<String, String>,
    /// The arrays that the metadata gives a type.
    special: BTreeMap<String, Type>,
}

impl Reader {
    pub(super) fn open(path: &Path) -> Result<Self, Fault> {
        let (mut input, len) = Input::open(path, MAX_FILE)?.into_seekable()?;
        let (mut entries, start) = read_header(&mut input, len)?;
        let metadata: Option<_> =
            serde_json::from_value(entries.remove(METADATA).unwrap_or_default())
                .or_else(|error| fail(format!("the metadata is invalid: {error}")))?;
        let metadata = metadata.unwrap_or_default();
        let special = special_types(&metadata)?;
        let parse = |(name, entry): (String, Value)| match serde_json::from_value(entry) {
            Ok(info) => Ok((name, info)),
            Err(error) => Err(Fault(error.to_string()).in_tensor(&name)),
        };
        let tensors = entries.into_iter().map(parse).collect::<Result<_, _>>()?;
        check_offsets(&tensors, len - start)?;
        Ok(Self { input, start, tensors, metadata, special })
    }

    /// The names of the arrays.
    pub(super) fn names(&self) -> BTreeSet<String> {
        let mut names: BTreeSet<_> = self.tensors.keys().cloned().collect();
        for (name, ty) in &self.special {
            tensor_names(name, ty.storage).iter().for_each(|part| _ = names.remove(part));
        }
        names.extend(self.special.keys().cloned());
        names
    }

    pub(super) fn ty(&self, name: &str) -> Result<Type, Fault> {
        self.special.get(name).map_or_else(|| self.tensor_type(name, false), |ty| Ok(ty.clone()))
    }

    pub(super) fn read(&mut self, name: &str) -> Result<Array, Fault> {
        let ty = self.ty(name)?;
        let mut parts = Vec::new();
        for (index, part) in tensor_names(name, ty.storage).iter().enumerate() {
            let part_type = self.tensor_type(part, index == 0 && ty.dtype == DType::Complex128)?;
            let offset = self.start + self.tensors[part].data_offsets.0 as u64;
            self.input.seek(SeekFrom::Start(offset))?;
            let elements = read_elements(&mut self.input, part_type, ByteOrder::Little);
            parts.push(elements.map_err(|fault| fault.in_tensor(part))?);
        }
        assemble(&ty, &parts).map_err(|fault| fault.in_tensor(name))
    }

    /// The type of a tensor, which may hold pairs that stand for `complex128`.
    fn tensor_type(&self, name: &str, has_pairs: bool) -> Result<Type, Fault> {
        let Some(info) = self.tensors.get(name) else {
            return fail(format!("tensor {name:?} is missing"));
        };
        let dtype = DType::ALL.iter().find(|&&dtype| stored_dtype(dtype) == info.dtype);
        let ty = match (dtype, &info.shape[..]) {
            (Some(DType::F64), [sizes @ .., 2]) if has_pairs => {
                declared_type(DType::Complex128, sizes)
            }
            (Some(&dtype), sizes) => declared_type(dtype, sizes),
            (None, _) => fail(format!("the dtype {} is not supported", info.dtype)),
        };
        let ty = ty.map_err(|fault| fault.in_tensor(name))?;
        let (need, have) = (byte_len(&ty), info.data_offsets.1 - info.data_offsets.0);
        if need != have {
            return fail(format!("tensor {name:?} is {ty}, which takes {need} bytes, not {have}"));
        }
        Ok(ty)
    }
}

/// The entries of the header, and where it ends.
fn read_header(input: &mut dyn Read, file_len: u64) -> Result<(Map<String, Value>, u64), Fault> {
    let mut len = [0; 8];
    input.read_exact(&mut len)?;
    let len = u64::from_le_bytes(len);
    if len > MAX_HEADER {
        return fail("this is not a safetensors file, or its header is over the limit of 100 MB");
    }
    if 8 + len > file_len {
        return fail("the file is truncated inside its header");
    }
    let mut header = Vec::new();
    input.take(len).read_to_end(&mut header)?;
    require_room(room_for_json(&header))?;
    let entries = serde_json::from_slice(&header)
        .or_else(|error| fail(format!("the header is not that of a safetensors file: {error}")))?;
    Ok((entries, 8 + len))
}

/// The tensors must cover the data exactly, so a file never loads as more than its size.
fn check_offsets(tensors: &BTreeMap<String, TensorInfo>, len: u64) -> Result<(), Fault> {
    let mut spans: Vec<_> = tensors.iter().map(|(name, info)| (info.data_offsets, name)).collect();
    spans.sort();
    let mut covered = 0;
    for ((start, end), name) in spans {
        if start != covered || end < start {
            return fail(format!("tensor {name:?} has the bytes {start}..{end}, not {covered}.."));
        }
        if end as u64 > len {
            let missing = end as u64 - len;
            return fail(format!("the file is truncated: tensor {name:?} lacks {missing} bytes"));
        }
        covered = end;
    }
    match len - covered as u64 {
        0 => Ok(()),
        extra => fail(format!("{extra} bytes follow the last tensor")),
    }
}

fn special_types(metadata: &BTreeMap<String, String>) -> Result<BTreeMap<String, Type>, Fault> {
    if let Some(version) = metadata.get(VERSION_KEY).filter(|&version| version != VERSION) {
        return fail(format!(
            "format version {version} needs a newer jounce; this reads {VERSION}"
        ));
    }
    let mut types = BTreeMap::new();
    for (key, text) in metadata {
        let Some(name) = key.strip_prefix(TYPE_KEY) else { continue };
        let invalid = || Fault(format!("the metadata has the invalid type {text}")).in_tensor(name);
        types.insert(name.to_owned(), parse_type(text).ok_or_else(invalid)?);
    }
    Ok(types)
}

fn parse_type(text: &str) -> Option<Type> {
    let fields: Value = serde_json::from_str(text).ok()?;
    let dtype = DType::from_name(fields["dtype"].as_str()?)?;
    let sizes: Vec<usize> = serde_json::from_value(fields["shape"].clone()).ok()?;
    let storage = Storage::from_name(fields["storage"].as_str()?)?;
    Some(declared_type(dtype, &sizes).ok()?.stored(storage)).filter(|ty| ty.check().is_ok())
}

/// The array that some tensors hold. The constructors check a sparse one's indices.
fn assemble(ty: &Type, parts: &[Array]) -> Result<Array, Fault> {
    let array = match ty.storage {
        Storage::Dense => parts[0].clone(),
        Storage::Csr => sparse::csr(&parts[0], &parts[1], &parts[2], &ty.shape),
        Storage::Csc => sparse::csc(&parts[0], &parts[1], &parts[2], &ty.shape),
        Storage::RowSparse => sparse::row_sparse(&parts[0], &parts[1], &ty.shape),
    };
    match array.ty()? {
        found if found == ty => Ok(array.bare_value()?),
        found => fail(format!("it is {found}, but the metadata says {ty}")),
    }
}
