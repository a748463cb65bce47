//! A large sparse array as a list of its stored elements, as SciPy prints one.

use std::fmt::Write;

use jounce_ir::{Result, Scalar, Storage};

use super::{entries, numbers};
use crate::Array;

/// A heading, and the coordinates and values of the first and last stored elements.
pub(super) fn summary(array: &Array, precision: Option<usize>) -> Result<String> {
    let (ty, data) = (array.ty()?, array.part(0)?);
    let (count, bytes, width) = (data.try_size()?, data.value()?.bytes()?, ty.dtype.size());
    let plural = if count == 1 { "" } else { "s" };
    let mut text = format!("<{ty} with {count} stored element{plural}>");
    for entry in entries(count, true) {
        let Some(at) = entry else {
            text.push_str("\n  ...");
            continue;
        };
        let place: Vec<_> = coordinates(array, at)?.iter().map(usize::to_string).collect();
        let value = Scalar::from_bytes(ty.dtype, &bytes[at * width..][..width]);
        _ = write!(text, "\n  ({})\t{}", place.join(", "), numbers::alone(value, precision));
    }
    Ok(text)
}

/// Where the element at a row-major position of the data stands in the array.
fn coordinates(array: &Array, at: usize) -> Result<Vec<usize>> {
    let index = |entry: usize| Result::<_>::Ok(array.part(1)?.as_slice::<i64>()?[entry] as usize);
    let storage = array.try_storage()?;
    if storage.is_compressed() {
        let line = array.part(2)?.as_slice::<i64>()?.partition_point(|&mark| mark <= at as i64) - 1;
        let place = if storage == Storage::Csr { [line, index(at)?] } else { [index(at)?, line] };
        return Ok(place.into());
    }
    let (mut place, mut rest) = (array.try_shape()?, at);
    for size in place[1..].iter_mut().rev() {
        (*size, rest) = (rest % *size, rest / *size);
    }
    place[0] = index(rest)?;
    Ok(place)
}
