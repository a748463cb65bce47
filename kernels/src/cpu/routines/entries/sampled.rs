//! A product of dense matrices, at chosen places only.

use super::arithmetic::{Arithmetic, Isa, Task, Vectorised};
use super::{BLOCK, Table, clear};
use crate::cpu::routines::number::Number;
use crate::cpu::routines::operand::Output;
use crate::cpu::routines::{prefetch, split};

pub(super) fn run<T: Vectorised>(
    isa: Isa,
    tables: [Table<T>; 2],
    indices: [&[i64]; 2],
    output: &mut Output<T>,
) {
    if tables.iter().any(|table| table.elements.is_empty()) {
        clear(output);
        return;
    }
    let cycles = 2 * split::moving::<T>(output.len(), tables[0].width);
    split::by_rows(output, 1, cycles, |entries, output| {
        let indices = indices.map(|indices| &indices[entries.clone()]);
        // SAFETY: `isa` is available, and the tables are not empty.
        unsafe { T::dispatch(isa, Share { tables, indices, output }) }
    });
}

/// Some entries of the result.
struct Share<'a, T> {
    tables: [Table<'a, T>; 2],
    indices: [&'a [i64]; 2],
    output: &'a mut Output<T>,
}

impl<T: Vectorised> Task<T> for Share<'_, T> {
    type Outcome = ();

    #[inline(always)]
    unsafe fn run<A: Arithmetic<T>>(self) {
        let Self { tables: [a, b], indices: [rows, columns], output } = self;
        let places = output.iter_mut().zip(rows.iter().zip(columns));
        if a.width == 1 {
            for (slot, (&row, &column)) in places {
                // SAFETY: the tables are not empty.
                slot.write(unsafe { a.row(row)[0].times(b.row(column)[0]) });
            }
            return;
        }
        let distance = prefetch::distance::<T>(b.width);
        for (i, (slot, (&row, &column))) in places.enumerate() {
            // The rows of a csr pattern come in order, which the CPU foresees.
            if let Some(&upcoming) = columns.get(i + distance) {
                prefetch::row(b.address(upcoming), b.width);
            }
            // SAFETY: the caller's promise, and the tables are as wide as each other.
            slot.write(unsafe { dot::<T, A>(a.row(row), b.row(column)) });
        }
    }
}

/// # Safety
/// As for [`Arithmetic::dot`].
#[inline(always)]
unsafe fn dot<T: Number, A: Arithmetic<T>>(a: &[T], b: &[T]) -> T {
    if a.len() <= BLOCK {
        // SAFETY: the caller's promise.
        return unsafe { A::dot(a, b) };
    }
    let mut total = T::Wide::ZERO;
    for (a, b) in a.chunks(BLOCK).zip(b.chunks(BLOCK)) {
        // SAFETY: the caller's promise.
        total = total.plus(unsafe { A::dot(a, b) }.widen());
    }
    T::narrow(total)
}
