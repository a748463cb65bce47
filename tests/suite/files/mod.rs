//! Saving and loading. `tools/file_cases.py` writes the files in `data/`.

mod atomic;
mod graphs;
mod labels;
mod limits;
mod numpy;
mod safetensors;

use std::path::PathBuf;

use jounce::prelude::*;

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/suite/files/data", name].iter().collect()
}

/// A folder that is removed at the end of the test, and a path in it.
fn scratch(name: &str) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    (folder, path)
}

/// The script's `sample`.
fn sample(dtype: DType) -> Array {
    fn of<T: jounce::Element>(element: impl Fn(u8) -> T) -> Array {
        Array::from_vec((0..6).map(element).collect(), [2, 3])
    }
    match dtype {
        DType::Bool => of(|i| i != 0),
        DType::I8 => of(u8::cast_signed),
        DType::I16 => of(i16::from),
        DType::I32 => of(i32::from),
        DType::I64 => of(i64::from),
        DType::U8 => of(|i| i),
        DType::U16 => of(u16::from),
        DType::U32 => of(u32::from),
        DType::U64 => of(u64::from),
        DType::F16 => of(f16::from),
        DType::BF16 => of(bf16::from),
        DType::F32 => of(f32::from),
        DType::F64 => of(f64::from),
        DType::Complex64 => of(|i| Complex32::new(i.into(), 0.0 - f32::from(i))),
        DType::Complex128 => of(|i| Complex64::new(i.into(), 0.0 - f64::from(i))),
    }
}

#[track_caller]
fn assert_same(got: &Array, want: &Array) {
    let facts = |x: &Array| (x.dtype(), x.shape(), x.storage(), x.to_string());
    assert_eq!(facts(got), facts(want));
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, words: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(words), "{message}");
}

/// `bytes` with the first `old` changed to `new`, which has the same length.
fn patched(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let start = bytes.windows(old.len()).position(|part| part == old.as_bytes()).unwrap();
    let mut bytes = bytes.to_vec();
    bytes[start..][..old.len()].copy_from_slice(new.as_bytes());
    bytes
}
