//! The innermost loops of the sparse products, and the choice of instructions for them.

use std::marker::PhantomData;

use jounce_ir::{Complex32, Complex64, bf16, f16};

use super::{Table, clear};
use crate::cpu::routines::number::Number;
use crate::cpu::routines::operand::Output;
use crate::cpu::routines::prefetch;

/// Instructions that this CPU has.
#[derive(Clone, Copy, Debug)]
pub(in super::super) enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Portable,
}

impl Isa {
    /// From the fastest to the slowest.
    pub fn available() -> impl Iterator<Item = Self> {
        let all = [
            #[cfg(target_arch = "x86_64")]
            (Self::Avx512, is_x86_feature_detected!("avx512f")),
            #[cfg(target_arch = "x86_64")]
            (Self::Avx2, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
            (Self::Portable, true),
        ];
        all.into_iter().filter_map(|(isa, here)| here.then_some(isa))
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }
}

/// One thread's share of a product.
pub(in super::super) trait Task<T> {
    /// It must be inlined, and call `A` from no closure, to be compiled for the caller's features.
    ///
    /// # Safety
    /// The CPU must have the features of `A`, and the task's tables must not be empty.
    unsafe fn run<A: Arithmetic<T>>(self);
}

/// An element that picks its own [`Arithmetic`].
pub(in super::super) trait Vectorised: Number {
    /// # Safety
    /// The CPU must have `isa`, and the task's tables must not be empty.
    unsafe fn dispatch(_isa: Isa, task: impl Task<Self>) {
        // SAFETY: the caller's promise.
        unsafe { task.run::<Portable<Self>>() }
    }
}

macro_rules! portable {
    ($($element:ty),*) => { $(impl Vectorised for $element {})* };
}
portable!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, Complex32, Complex64);
#[cfg(not(target_arch = "x86_64"))]
portable!(f32, f64);

/// Some entries of one row, and the table whose rows they weigh.
#[derive(Clone, Copy)]
pub(in super::super) struct Terms<'a, T> {
    pub(super) values: &'a [T],
    /// One for each value, and then those of all later entries.
    pub(super) indices: &'a [i64],
    pub(super) table: Table<'a, T>,
}

impl<T> Terms<'_, T> {
    /// The row that is needed `distance` terms after term `i`, or else the last.
    #[inline(always)]
    pub(super) fn upcoming(&self, i: usize, distance: usize) -> *const T {
        self.table.address(self.indices[(i + distance).min(self.indices.len() - 1)])
    }
}

/// Loops along dense rows.
///
/// # Safety
/// Every method needs the CPU features of its implementation.
pub(in super::super) trait Arithmetic<T> {
    /// Writes the weighted sum of rows. The table must not be empty, and `sum` is as wide as it.
    unsafe fn combine(terms: Terms<T>, sum: &mut Output<T>);
    /// Writes `old + value * x` to `new`. Both are as long as `x`, and they may be the same.
    unsafe fn add_scaled(old: *const T, value: T, x: &[T], new: *mut T);
    /// The slices are as long as each other.
    unsafe fn dot(a: &[T], b: &[T]) -> T;
    unsafe fn total(x: &[T]) -> T;
}

/// Loops for any element and CPU, which the compiler may vectorise.
pub(super) struct Portable<T>(PhantomData<T>);

impl<T: Vectorised> Arithmetic<T> for Portable<T> {
    #[inline]
    unsafe fn combine(terms: Terms<T>, sum: &mut Output<T>) {
        let (distance, sum) = (prefetch::distance::<T>(sum.len()), clear(sum));
        for (i, (&value, &index)) in terms.values.iter().zip(terms.indices).enumerate() {
            prefetch::row(terms.upcoming(i, distance), sum.len());
            // SAFETY: the table is not empty.
            let row = unsafe { terms.table.row(index) };
            sum.iter_mut().zip(row).for_each(|(sum, &x)| *sum = sum.plus(value.times(x)));
        }
    }

    #[inline]
    unsafe fn add_scaled(old: *const T, value: T, x: &[T], new: *mut T) {
        // SAFETY: the caller's promise. After the copy, `new` is initialised.
        let new = unsafe {
            if old != new {
                new.copy_from(old, x.len());
            }
            std::slice::from_raw_parts_mut(new, x.len())
        };
        new.iter_mut().zip(x).for_each(|(sum, &x)| *sum = sum.plus(value.times(x)));
    }

    #[inline]
    unsafe fn dot(a: &[T], b: &[T]) -> T {
        let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
        let mut sums = [T::ZERO; 8];
        for (a, b) in a.iter().zip(b) {
            sums = std::array::from_fn(|i| sums[i].plus(a[i].times(b[i])));
        }
        let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| a.times(b));
        sums.into_iter().chain(rest).fold(T::ZERO, T::plus)
    }

    #[inline]
    unsafe fn total(x: &[T]) -> T {
        x.iter().copied().fold(T::ZERO, T::plus)
    }
}
