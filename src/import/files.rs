//! Reading a model's files, and the arrays in them.

use std::io::Read;
use std::path::Path;

use super::error;
use crate::io::{self, ByteOrder, Fault, Input};
use crate::{Array, DType, Result};

/// The contents of a file or a pipe of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let contents = || -> Result<_, Fault> {
        let (mut input, mut bytes) = (Input::open(path, limit)?, Vec::new());
        bytes.try_reserve_exact(path.metadata()?.len() as usize)?;
        input.read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    contents().map_err(|Fault(cause)| error(format!("cannot read {}: {cause}", path.display())))
}

/// An array of little-endian elements. The caller has checked that `input` holds them all.
pub fn array(dtype: DType, sizes: &[usize], mut input: impl Read) -> Result<Array> {
    io::declared_type(dtype, sizes)
        .and_then(|ty| io::read_elements(&mut input, ty, ByteOrder::Little))
        .map_err(|Fault(cause)| error(cause))
}
