//! Working memory that each thread keeps, so that a transform neither allocates nor clears any.

use std::cell::Cell;

use bytemuck::{Pod, cast_slice_mut};

use crate::memory::{OutOfMemory, zeros};

/// The bytes in a cache line.
const LINE: usize = 64;

/// The most bytes that a thread keeps.
const KEPT: usize = 16 << 20;

thread_local! {
    static MEMORY: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
}

/// Lends arrays of these lengths, which start on cache lines and hold any numbers.
pub(super) fn with<T: Pod, const N: usize, R>(
    lens: [usize; N],
    job: impl FnOnce([&mut [T]; N]) -> R,
) -> Result<R, OutOfMemory> {
    let padded = |len: usize| (len * size_of::<T>()).next_multiple_of(LINE);
    let bytes = lens.into_iter().map(padded).sum::<usize>() + LINE;
    // A thread that is ending has lost its own.
    let mut memory = MEMORY.try_with(Cell::take).unwrap_or_default();
    if size_of_val(&memory[..]) < bytes {
        drop(memory);
        memory = zeros(bytes / size_of::<u64>())?;
    }
    let all: &mut [u8] = cast_slice_mut(&mut memory);
    let skipped = all.as_ptr().addr().wrapping_neg() % LINE;
    let mut rest = &mut all[skipped..];
    let result = job(lens.map(|len| {
        let array = rest.split_off_mut(..padded(len)).expect("there is room for all");
        &mut cast_slice_mut(array)[..len]
    }));
    if size_of_val(&memory[..]) <= KEPT {
        _ = MEMORY.try_with(|kept| kept.set(memory));
    }
    Ok(result)
}
