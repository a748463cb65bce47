//! The few vector instructions that products and convolutions are made of, at each x86-64 width.

use std::arch::x86_64::*;

use super::number::Number;

/// A vector of floats.
///
/// # Safety
/// Every method needs the CPU features of its vector, and those with a pointer need their lanes
/// to be valid there.
pub(super) trait Vector: Copy {
    type Element: Number;
    /// A choice of the first few lanes.
    type Mask: Copy;

    const LANES: usize = size_of::<Self>() / size_of::<Self::Element>();
    /// The vectors across a tile of six rows, whose sums fill three quarters of the registers.
    const ACROSS: usize = size_of::<Self>() / 16;

    unsafe fn splat(value: Self::Element) -> Self;
    unsafe fn half() -> Self;
    unsafe fn add(a: Self, b: Self) -> Self;
    unsafe fn sub(a: Self, b: Self) -> Self;
    /// `a * b + c`.
    unsafe fn fma(a: Self, b: Self, c: Self) -> Self;
    unsafe fn load(from: *const Self::Element) -> Self;
    unsafe fn store(to: *mut Self::Element, x: Self);
    /// Chooses from none to all of the lanes.
    unsafe fn mask(lanes: usize) -> Self::Mask;
    /// Reads the chosen lanes, and makes the others zero.
    unsafe fn load_some(from: *const Self::Element, mask: Self::Mask) -> Self;
    unsafe fn store_some(to: *mut Self::Element, mask: Self::Mask, x: Self);
    /// The sum of all lanes.
    unsafe fn sum(x: Self) -> Self::Element;
    /// The lanes of `a` and `b` in turns.
    unsafe fn zip(a: Self, b: Self) -> [Self; 2];
}

/// Runs an `#[inline(always)]` closure as a function of its own, compiled for the features of `V`.
///
/// # Safety
/// The CPU must have those features.
#[inline(always)]
pub(super) unsafe fn with_features<V: Vector, R>(body: impl FnOnce() -> R) -> R {
    #[inline(never)]
    #[target_feature(enable = "avx512f")]
    fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(never)]
    #[target_feature(enable = "avx2,fma")]
    fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    // SAFETY: the caller's promise.
    unsafe { if const { size_of::<V>() == 64 } { with_avx512(body) } else { with_avx2(body) } }
}

/// Transposes the square that the first [`Vector::LANES`] vectors form.
///
/// # Safety
/// The CPU must have the features of `V`.
#[inline(always)]
pub(super) unsafe fn transposed<V: Vector>(mut square: [V; 16]) -> [V; 16] {
    // Each perfect shuffle moves one bit of an element's column into its lane.
    for _ in 0..V::LANES.ilog2() {
        let before = square;
        for j in 0..V::LANES / 2 {
            // SAFETY: the caller's promise.
            [square[2 * j], square[2 * j + 1]] =
                unsafe { V::zip(before[j], before[j + V::LANES / 2]) };
        }
    }
    square
}

/// Implements [`Vector`]. The methods that are not one intrinsic are written like closures, but
/// are plain expressions: a closure would not inherit the CPU features of its caller.
macro_rules! vector {
    ($vector:ty, $element:ty, $mask:ty:
     $splat:ident, $add:ident, $sub:ident, $fma:ident, $load:ident, $store:ident, $store_some:ident,
     mask: |$lanes:ident| $make_mask:expr,
     load_some: |$from:ident, $chosen:ident| $load_some:expr,
     sum: |$x:ident| $sum:expr,
     zip: |$a:ident, $b:ident| $zip:expr,) => {
        impl Vector for $vector {
            type Element = $element;
            type Mask = $mask;

            methods! {
                splat(value: $element) -> Self { $splat(value) }
                half() -> Self { $splat(0.5) }
                add(a: Self, b: Self) -> Self { $add(a, b) }
                sub(a: Self, b: Self) -> Self { $sub(a, b) }
                fma(a: Self, b: Self, c: Self) -> Self { $fma(a, b, c) }
                load(from: *const $element) -> Self { $load(from) }
                store(to: *mut $element, x: Self) { $store(to, x) }
                mask($lanes: usize) -> $mask { $make_mask }
                load_some($from: *const $element, $chosen: $mask) -> Self { $load_some }
                store_some(to: *mut $element, mask: $mask, x: Self) { $store_some(to, mask, x) }
                sum($x: Self) -> $element { $sum }
                zip($a: Self, $b: Self) -> [Self; 2] { $zip }
            }
        }
    };
}

macro_rules! methods {
    ($($name:ident($($arg:ident: $ty:ty),*) $(-> $result:ty)? { $body:expr })*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe, reason = "some masks are plain integers")]
        unsafe fn $name($($arg: $ty),*) $(-> $result)? {
            // SAFETY: the caller vouches for the CPU and for the memory.
            unsafe { $body }
        }
    )*};
}

vector! {
    __m512, f32, __mmask16:
    _mm512_set1_ps, _mm512_add_ps, _mm512_sub_ps, _mm512_fmadd_ps,
    _mm512_loadu_ps, _mm512_storeu_ps, _mm512_mask_storeu_ps,
    mask: |lanes| ((1u32 << lanes) - 1) as u16,
    load_some: |from, mask| _mm512_maskz_loadu_ps(mask, from),
    sum: |x| _mm512_reduce_add_ps(x),
    zip: |a, b| {
        let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
        [_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b)]
    },
}

vector! {
    __m512d, f64, __mmask8:
    _mm512_set1_pd, _mm512_add_pd, _mm512_sub_pd, _mm512_fmadd_pd,
    _mm512_loadu_pd, _mm512_storeu_pd, _mm512_mask_storeu_pd,
    mask: |lanes| ((1u32 << lanes) - 1) as u8,
    load_some: |from, mask| _mm512_maskz_loadu_pd(mask, from),
    sum: |x| _mm512_reduce_add_pd(x),
    zip: |a, b| {
        let low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
        let high = _mm512_add_epi64(low, _mm512_set1_epi64(4));
        [_mm512_permutex2var_pd(a, low, b), _mm512_permutex2var_pd(a, high, b)]
    },
}

vector! {
    __m256, f32, __m256i:
    _mm256_set1_ps, _mm256_add_ps, _mm256_sub_ps, _mm256_fmadd_ps,
    _mm256_loadu_ps, _mm256_storeu_ps, _mm256_maskstore_ps,
    mask: |lanes| {
        let numbers = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
        _mm256_cmpgt_epi32(_mm256_set1_epi32(lanes as i32), numbers)
    },
    load_some: |from, mask| _mm256_maskload_ps(from, mask),
    sum: |x| {
        let x = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps::<1>(x));
        let x = _mm_add_ps(x, _mm_movehl_ps(x, x));
        _mm_cvtss_f32(_mm_add_ss(x, _mm_movehdup_ps(x)))
    },
    zip: |a, b| {
        let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
        [_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high)]
    },
}

vector! {
    __m256d, f64, __m256i:
    _mm256_set1_pd, _mm256_add_pd, _mm256_sub_pd, _mm256_fmadd_pd,
    _mm256_loadu_pd, _mm256_storeu_pd, _mm256_maskstore_pd,
    mask: |lanes| {
        _mm256_cmpgt_epi64(_mm256_set1_epi64x(lanes as i64), _mm256_setr_epi64x(0, 1, 2, 3))
    },
    load_some: |from, mask| _mm256_maskload_pd(from, mask),
    sum: |x| {
        let x = _mm_add_pd(_mm256_castpd256_pd128(x), _mm256_extractf128_pd::<1>(x));
        _mm_cvtsd_f64(_mm_add_sd(x, _mm_unpackhi_pd(x, x)))
    },
    zip: |a, b| {
        let (low, high) = (_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
        [_mm256_permute2f128_pd::<0x20>(low, high), _mm256_permute2f128_pd::<0x31>(low, high)]
    },
}
