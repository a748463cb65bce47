//! Copies of the right operand, laid out as tiles read them.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

use super::{Kernel, strip};
use crate::cpu::routines::matmul::product::{Matrix, Product};
use crate::cpu::routines::number::Number;
use crate::cpu::routines::simd::{Vector, transposed};

/// The bytes of room for a block of the operand, which is meant to stay in the L2 cache.
pub(super) const ROOM: usize = 512 << 10;

#[repr(C, align(64))]
struct Room([u8; ROOM]);

/// This thread's room. It is the same for every product, and so stays in this core's cache.
#[inline]
pub(super) fn room<T>() -> *mut T {
    thread_local!(static OWN: Box<MaybeUninit<UnsafeCell<Room>>> = Box::new_uninit());
    // A product that runs while its thread's locals are being dropped leaks a room of its own.
    let first = OWN.try_with(|room| UnsafeCell::raw_get(room.as_ptr()));
    first.unwrap_or_else(|_| Box::leak(Box::<Room>::new_uninit()).as_mut_ptr()).cast()
}

/// The first strip of a packed right operand. The others follow as if in a batch.
#[inline(always)]
pub(super) fn strips<V: Vector>(first: *mut V::Element, [k, n]: [usize; 2]) -> Matrix<V::Element> {
    let pitch = strip::width::<V>().min(n.next_multiple_of(V::LANES));
    Matrix { first, strides: [pitch as isize, 1], next: (k * pitch) as isize }
}

/// Copies each right operand to [`strips`] at its result's address.
pub(super) struct Right;

impl Kernel for Right {
    #[inline(always)]
    unsafe fn run<V: Vector>(self, products: &Product<V::Element>) {
        for Product { n, k, b, c, .. } in products.each() {
            let (packed, width) = (strips::<V>(c.first, [k, n]), strip::width::<V>());
            let to = |term, column: usize| packed.nth(column / width).from(term, column % width);
            // SAFETY: masks keep reads within the operand, and strips are whole vectors wide.
            unsafe {
                if b.strides[1] == 1 {
                    let (whole, mask) = (n - n % V::LANES, V::mask(n % V::LANES));
                    for term in 0..k {
                        for column in (0..whole).step_by(V::LANES) {
                            V::store(to(term, column).first, V::load(b.at(term, column)));
                        }
                        if whole < n {
                            V::store(to(term, whole).first, V::load_some(b.at(term, whole), mask));
                        }
                    }
                    continue;
                }
                for column in (0..n).step_by(V::LANES) {
                    let sizes = [k, V::LANES.min(n - column)];
                    if b.strides[0] == 1 && k * sizes[1] > 3 * V::LANES {
                        transpose::<V>(b.from(0, column), to(0, column), sizes);
                    } else {
                        elements(b.from(0, column), to(0, column), sizes);
                    }
                }
            }
        }
    }
}

/// Turns up to a vector's worth of contiguous columns into rows of one vector each.
///
/// # Safety
/// `from` must have these sizes and `to` a whole vector in each row, and the CPU have the vectors.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn transpose<V: Vector>(
    from: Matrix<V::Element>,
    to: Matrix<V::Element>,
    [rows, columns]: [usize; 2],
) {
    for row in (0..rows).step_by(V::LANES) {
        let height = V::LANES.min(rows - row);
        // SAFETY: the mask keeps reads within the rows, and spare lanes repeat the last column.
        unsafe {
            let mut square = [V::splat(V::Element::ZERO); 16];
            for j in 0..V::LANES {
                square[j] = V::load_some(from.at(row, j.min(columns - 1)), V::mask(height));
            }
            let square = transposed(square);
            for i in 0..V::LANES {
                if i < height {
                    V::store(to.at(row + i, 0), square[i]);
                }
            }
        }
    }
}

/// Copies a matrix of any strides.
///
/// # Safety
/// Both must be valid at these sizes.
#[inline(always)]
pub(super) unsafe fn elements<T: Copy>(from: Matrix<T>, to: Matrix<T>, sizes: [usize; 2]) {
    for j in 0..sizes[1] {
        for i in 0..sizes[0] {
            // SAFETY: the caller's promise that both have these sizes.
            unsafe { to.at(i, j).write(*from.at(i, j)) };
        }
    }
}
