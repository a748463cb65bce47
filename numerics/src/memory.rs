//! Working memory whose size follows from the data. Where `Vec` would abort, these return an error.

use std::hint::black_box;

use bytemuck::Zeroable;

/// The system has refused so many bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory(pub usize);

impl OutOfMemory {
    fn of<T>(len: usize) -> Self {
        Self(len.saturating_mul(size_of::<T>()))
    }
}

/// A vector of `len` zeros.
pub fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>, OutOfMemory> {
    bytemuck::try_zeroed_vec(len).map_err(|()| OutOfMemory::of::<T>(len))
}

/// An empty vector with room for `len` items.
pub fn with_capacity<T>(len: usize) -> Result<Vec<T>, OutOfMemory> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| OutOfMemory::of::<T>(len))?;
    Ok(vector)
}

/// A vector of the items.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>, OutOfMemory> {
    let mut vector = with_capacity(items.len())?;
    vector.extend(items);
    Ok(vector)
}

/// Checks that there is room for what a library is about to allocate, since it would abort.
pub fn check<T>(len: usize) -> Result<(), OutOfMemory> {
    // An allocation that nothing uses may be optimised away.
    with_capacity::<T>(len).map(|vector| drop(black_box(vector)))
}
