//! The innermost loops for floats on x86-64, with their sums in registers.

use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};

use super::arithmetic::{Arithmetic, Isa, Portable, Spans, Task, Vectorised};
use super::{Matrix, Table};
use crate::cpu::routines::number::Number;
use crate::cpu::routines::operand::Output;
use crate::cpu::routines::prefetch;
use crate::cpu::routines::simd::Vector;

macro_rules! floats {
    ($($float:ty: $avx512:ty, $avx2:ty;)*) => {$(
        impl Vectorised for $float {
            unsafe fn dispatch<J: Task<Self>>(isa: Isa, task: J) -> J::Outcome {
                // SAFETY: the caller's promise.
                unsafe {
                    match isa {
                        Isa::Avx512 => with_avx512::<$avx512, J>(task),
                        Isa::Avx2 => with_avx2::<$avx2, J>(task),
                        Isa::Portable => task.run::<Portable<Self>>(),
                    }
                }
            }
        }
    )*};
}
floats! {
    f32: __m512, __m256;
    f64: __m512d, __m256d;
}

/// # Safety
/// As for [`Task::run`], and the CPU must have AVX-512.
#[target_feature(enable = "avx512f")]
unsafe fn with_avx512<V: Vector, J: Task<V::Element>>(task: J) -> J::Outcome {
    // SAFETY: the caller's promise.
    unsafe { task.run::<Vectors<V>>() }
}

/// # Safety
/// As for [`Task::run`], and the CPU must have AVX2 and FMA.
#[target_feature(enable = "avx2,fma")]
unsafe fn with_avx2<V: Vector, J: Task<V::Element>>(task: J) -> J::Outcome {
    // SAFETY: the caller's promise.
    unsafe { task.run::<Vectors<V>>() }
}

struct Vectors<V>(V);

impl<T: Number, V: Vector<Element = T>> Arithmetic<T> for Vectors<V> {
    const LANES: Option<usize> = Some(V::LANES);

    #[inline(always)]
    unsafe fn combine(a: Matrix<T>, spans: impl Spans, x: Table<T>, sums: &mut Output<T>) {
        for start in (0..x.width).step_by(8 * V::LANES) {
            let spans = spans.clone();
            // SAFETY: the caller's promise, and each tile's last vector starts inside the row.
            unsafe {
                match (x.width - start).div_ceil(V::LANES) {
                    1 => tile::<V, 1>(a, spans, x, start, sums),
                    2 => tile::<V, 2>(a, spans, x, start, sums),
                    3 => tile::<V, 3>(a, spans, x, start, sums),
                    4 => tile::<V, 4>(a, spans, x, start, sums),
                    5 => tile::<V, 5>(a, spans, x, start, sums),
                    6 => tile::<V, 6>(a, spans, x, start, sums),
                    7 => tile::<V, 7>(a, spans, x, start, sums),
                    _ => tile::<V, 8>(a, spans, x, start, sums),
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn add_scaled(old: *const T, value: T, x: &[T], new: *mut T) {
        let (len, x) = (x.len(), x.as_ptr());
        // SAFETY: the caller's promise, and the mask keeps the last vector inside the rows.
        unsafe {
            let (value, mut i) = (V::splat(value), 0);
            while i + V::LANES <= len {
                V::store(new.add(i), V::fma(value, V::load(x.add(i)), V::load(old.add(i))));
                i += V::LANES;
            }
            if i < len {
                let mask = V::mask(len - i);
                let (x, old) = (V::load_some(x.add(i), mask), V::load_some(old.add(i), mask));
                V::store_some(new.add(i), mask, V::fma(value, x, old));
            }
        }
    }

    #[inline(always)]
    unsafe fn dot(a: &[T], b: &[T]) -> T {
        let (len, a, b) = (a.len(), a.as_ptr(), b.as_ptr());
        // SAFETY: the caller's promise, and the mask keeps the last vector inside the slices.
        unsafe {
            let (mut sum, mut i) = (V::splat(T::ZERO), 0);
            while i + V::LANES < len {
                sum = V::fma(V::load(a.add(i)), V::load(b.add(i)), sum);
                i += V::LANES;
            }
            let mask = V::mask(len - i);
            V::sum(V::fma(V::load_some(a.add(i), mask), V::load_some(b.add(i), mask), sum))
        }
    }

    #[inline(always)]
    unsafe fn total(x: &[T]) -> T {
        let (len, x) = (x.len(), x.as_ptr());
        // SAFETY: the caller's promise, and the mask keeps the last vector inside the slice.
        unsafe {
            let (mut sum, mut i) = (V::splat(T::ZERO), 0);
            while i + V::LANES < len {
                sum = V::add(sum, V::load(x.add(i)));
                i += V::LANES;
            }
            V::sum(V::add(sum, V::load_some(x.add(i), V::mask(len - i))))
        }
    }
}

/// [`Arithmetic::combine`] for up to `N` vectors of columns, from column `start`.
///
/// # Safety
/// As for that, and there must be more than `N - 1` vectors of columns from `start` on.
#[inline(always)]
unsafe fn tile<V: Vector, const N: usize>(
    a: Matrix<V::Element>,
    spans: impl Spans,
    x: Table<V::Element>,
    start: usize,
    output: &mut Output<V::Element>,
) {
    let (len, last) = ((x.width - start).min(N * V::LANES), (N - 1) * V::LANES);
    let is_ragged = !x.width.is_multiple_of(V::LANES) && !x.width.is_power_of_two();
    // SAFETY: the caller's promise, and the mask keeps the last vector inside the rows.
    unsafe {
        let mask = V::mask(len - last);
        for (span, output) in spans.zip(output.chunks_exact_mut(x.width)) {
            let mut sums = [V::splat(Number::ZERO); N];
            for ((&value, &index), &upcoming) in a.terms(span, prefetch::distance::<V>(N)) {
                let upcoming = x.address(upcoming).wrapping_add(start);
                prefetch::lines(upcoming, (N * size_of::<V>()).div_ceil(prefetch::LINE));
                if is_ragged {
                    prefetch::lines(upcoming.wrapping_add(len - 1), 1);
                }
                let (value, row) = (V::splat(value), x.row(index).as_ptr().add(start));
                for (j, sum) in sums[..N - 1].iter_mut().enumerate() {
                    *sum = V::fma(value, V::load(row.add(j * V::LANES)), *sum);
                }
                sums[N - 1] = V::fma(value, V::load_some(row.add(last), mask), sums[N - 1]);
            }
            let to = output.as_mut_ptr().add(start).cast::<V::Element>();
            for (j, &sum) in sums[..N - 1].iter().enumerate() {
                V::store(to.add(j * V::LANES), sum);
            }
            V::store_some(to.add(last), mask, sums[N - 1]);
        }
    }
}
