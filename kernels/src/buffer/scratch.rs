//! Working memory whose size follows from the data. Like [`vec_with_room`], these never abort.

use bytemuck::Zeroable;
use jounce_ir::Result;
use jounce_numerics::OutOfMemory;

use super::{out_of_memory, recycle, vec_with_room};

/// A vector of `len` zeros.
pub fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    let new = || bytemuck::try_zeroed_vec(len).ok();
    recycle::beside_pool(bytes, new).ok_or_else(|| out_of_memory(bytes))
}

/// A vector of the items.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut vector = vec_with_room(items.len())?;
    vector.extend(items);
    Ok(vector)
}

/// Does work that allocates by itself. If memory runs out, free blocks make way for another attempt.
pub fn retrying<T>(mut work: impl FnMut() -> Result<T, OutOfMemory>) -> Result<T> {
    work().or_else(|_| {
        recycle::release();
        work().map_err(|OutOfMemory(bytes)| out_of_memory(bytes))
    })
}
