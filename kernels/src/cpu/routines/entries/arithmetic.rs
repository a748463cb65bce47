//! The innermost loops of the sparse products, and the choice of instructions for them.

use std::marker::PhantomData;
use std::ops::Range;

use jounce_ir::{Complex32, Complex64, bf16, f16};

use super::{Matrix, Table, clear};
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

    /// Vectors that are much wider than a row would often read a second cache line in vain.
    pub fn for_rows_of<T>(self, width: usize) -> Self {
        match (self, width * size_of::<T>()) {
            #[cfg(target_arch = "x86_64")]
            (Self::Avx512, ..=32) => Self::Avx2,
            _ => self,
        }
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }
}

/// One thread's share of a product.
pub(in super::super) trait Task<T> {
    /// A `Result` if it allocates.
    type Outcome;

    /// It must be inlined, and call `A` from no closure, to be compiled for the caller's features.
    ///
    /// # Safety
    /// The CPU must have the features of `A`, and the task's tables must not be empty.
    unsafe fn run<A: Arithmetic<T>>(self) -> Self::Outcome;
}

/// An element that picks its own [`Arithmetic`].
pub(in super::super) trait Vectorised: Number {
    /// # Safety
    /// The CPU must have `isa`, and the task's tables must not be empty.
    unsafe fn dispatch<J: Task<Self>>(_isa: Isa, task: J) -> J::Outcome {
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

/// The entries of some rows.
pub(in super::super) trait Spans: Iterator<Item = Range<usize>> + Clone {}
impl<I: Iterator<Item = Range<usize>> + Clone> Spans for I {}

/// Loops along dense rows.
///
/// # Safety
/// Every method needs the CPU features of its implementation.
pub(in super::super) trait Arithmetic<T> {
    /// The elements in a vector, if it has vectors of its own.
    const LANES: Option<usize> = None;

    /// Writes a row of `sums` for each span: the rows of `x`, weighted by its entries. `x` must not
    /// be empty.
    unsafe fn combine(a: Matrix<T>, spans: impl Spans, x: Table<T>, sums: &mut Output<T>);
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
    unsafe fn combine(a: Matrix<T>, spans: impl Spans, x: Table<T>, sums: &mut Output<T>) {
        let distance = prefetch::distance::<T>(x.width);
        for (span, sum) in spans.zip(clear(sums).chunks_exact_mut(x.width)) {
            for ((&value, &index), &upcoming) in a.terms(span, distance) {
                prefetch::row(x.address(upcoming), x.width);
                // SAFETY: the table is not empty.
                let row = unsafe { x.row(index) };
                sum.iter_mut().zip(row).for_each(|(sum, &x)| *sum = sum.plus(value.times(x)));
            }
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
