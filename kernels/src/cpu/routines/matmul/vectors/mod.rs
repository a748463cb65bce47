//! Float products in x86-64 vectors, with next to no fixed cost and as little packing as pays.
//!
//! There are two kernels. *Tiles* keeps a block of the result in registers, with vectors along its
//! rows. *Dots* has vectors along the terms, which suits a result of very few columns. Either may
//! work on the transposed product, and an estimate of the cycles picks one of the four. For a large
//! right operand and few rows, tiles give way to *fetching* or *streaming*.

mod ahead;
mod dots;
mod fetching;
mod pack;
mod streaming;
mod strip;
mod tiles;

use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};

use jounce_ir::DType;

use super::product::Product;
use crate::cpu::routines::number::Number;
use crate::cpu::routines::simd::{Vector, with_features};

#[derive(Clone, Copy, Debug)]
pub(super) struct Vectors {
    avx512: bool,
    dots: bool,
    transposed: bool,
}

impl Vectors {
    /// `None` if the product is better left to the library, or the CPU lacks AVX2.
    pub fn plan(dtype: DType, product: &Product<()>) -> Option<Self> {
        let &Product { m, n, k, .. } = product;
        // The library takes a large matrix's dot products with a vector as fast as memory allows.
        let streams =
            [*product, product.transposed()].map(|p| streaming::streams(&p, dtype.size()));
        if m.min(n) == 1 && m.max(n) > 256 && m.max(n) * k > 1 << 18 && !streams.contains(&true) {
            return None;
        }
        // With AVX2, tiles reach 80 to 90% of the peak, so a wide result is left to the library.
        let thin = if product.b.strides[1] == 1 { 32 } else { 16 };
        if m.min(n) > thin && !is_x86_feature_detected!("avx512f") {
            return None;
        }
        Self::candidates(product).min_by_key(|method| method.cycles(dtype, product))
    }

    /// Every way to compute a product on this CPU.
    pub fn candidates(product: &Product<()>) -> impl Iterator<Item = Self> {
        let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let widths = [(true, is_x86_feature_detected!("avx512f")), (false, avx2)];
        let widths = widths.into_iter().filter_map(|(avx512, here)| here.then_some(avx512));
        let all = widths.flat_map(|avx512| {
            [(false, false), (false, true), (true, false), (true, true)]
                .map(|(dots, transposed)| Self { avx512, dots, transposed })
        });
        all.filter(|method| !method.dots || method.orient(product).a.strides[1] == 1)
    }

    fn orient<T: Copy>(self, product: &Product<T>) -> Product<T> {
        if self.transposed { product.transposed() } else { *product }
    }

    fn cycles(self, dtype: DType, product: &Product<()>) -> u128 {
        let Product { m, n, k, b, c, .. } = self.orient(product);
        let (m, n, k) = (m as u128, n as u128, k as u128);
        let lanes = (self.bytes() / dtype.size()) as u128;
        if self.dots {
            let packing = if b.strides[0] == 1 { 0 } else { k * n };
            return packing + m * n * (k.div_ceil(lanes) + 4);
        }
        let vectors = n.div_ceil(lanes);
        let packing = match b.strides {
            [_, 1] => 0,
            [1, _] => (k * n).min(4 * vectors * k.next_multiple_of(lanes)),
            _ => k * n,
        };
        let stores = if c.strides[1] == 1 { vectors } else { 2 * n };
        // A term takes the latency of a multiply-add at least, however few sums there are.
        packing + k * (m * vectors / 2).max(4) + m * stores * k.div_ceil(tiles::TERMS as u128)
    }

    fn bytes(self) -> usize {
        if self.avx512 { 64 } else { 32 }
    }

    /// The bytes that [`Self::pack`] writes, or none if it would not pay.
    pub fn packed_bytes(self, dtype: DType, product: &Product<()>) -> usize {
        if self.dots || self.transposed || !tiles::packs(product, dtype.size()) {
            return 0;
        }
        let strip = self.bytes() * self.bytes() / 16;
        product.k * (product.n * dtype.size()).next_multiple_of(strip)
    }

    /// # Safety
    /// The product must be valid, have terms, and have the strides and float type that were planned.
    #[inline]
    pub unsafe fn run<T: Number>(self, product: &Product<T>) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.dots {
                self.start(dots::Dots, &self.orient(product));
            } else {
                self.start(tiles::Tiles::<false>, &self.orient(product));
            }
        }
    }

    /// Packs the right operand at the result's address.
    ///
    /// # Safety
    /// As for [`Self::run`], but the result is [`Self::packed_bytes`] of room, which are not none.
    pub unsafe fn pack<T: Number>(self, product: &Product<T>) {
        // SAFETY: the caller's promise.
        unsafe { self.start(pack::Right, product) }
    }

    /// # Safety
    /// As for [`Self::run`], but the right operand's address is that of its packed copy.
    pub unsafe fn run_packed<T: Number>(self, product: &Product<T>) {
        // SAFETY: the caller's promise.
        unsafe { self.start(tiles::Tiles::<true>, product) }
    }

    /// # Safety
    /// The product must be valid for the kernel, and `T` be `f32` or `f64`.
    #[inline]
    unsafe fn start<K: Kernel, T: Number>(self, kernel: K, product: &Product<T>) {
        // SAFETY: the caller's promise, and `candidates` has checked the CPU.
        unsafe {
            match (self.avx512, T::DTYPE) {
                (true, DType::F32) => call::<K, __m512>(kernel, &product.cast()),
                (true, _) => call::<K, __m512d>(kernel, &product.cast()),
                (false, DType::F32) => call::<K, __m256>(kernel, &product.cast()),
                (false, _) => call::<K, __m256d>(kernel, &product.cast()),
            }
        }
    }
}

/// Code that is written once for every vector.
trait Kernel {
    /// # Safety
    /// The products must be valid, and the caller compiled for the features of `V`.
    unsafe fn run<V: Vector>(self, products: &Product<V::Element>);
}

/// Runs a kernel as a function of its own, compiled for the features of `V`.
///
/// # Safety
/// The products must be valid, and the CPU have those features.
#[inline(always)]
unsafe fn call<K: Kernel, V: Vector>(kernel: K, products: &Product<V::Element>) {
    // SAFETY: the caller's promise.
    unsafe {
        with_features::<V, _>(
            #[inline(always)]
            move || kernel.run::<V>(products),
        )
    }
}

/// # Safety
/// `to` must be valid, and hold a value if `add` is set.
#[inline(always)]
unsafe fn put<T: Number>(to: *mut T, sum: T, add: bool) {
    // SAFETY: the caller's promise; an element is written before it is added to.
    unsafe { to.write(if add { (*to).plus(sum) } else { sum }) };
}
