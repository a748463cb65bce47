//! Convolutions of `f32` and `f64` in x86-64 vectors, which run along the result's channels.
//!
//! Each is one or more [`Contraction`]s: products whose left matrix, the patches, is never made.
//! The weights are read in any layout, and packed a few kilobytes at a time just before their use.

mod contraction;
mod geometry;
mod margins;
mod pack;
#[cfg(test)]
mod tests;
mod tile;
mod winograd;

use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};
use std::fmt;

use jounce_ir::{Conv, DType, Result, Role, Shape};

use super::simd::Vector;
use crate::layout::Layout;
use geometry::Geometry;
use winograd::Winograd;

#[derive(Clone, Debug)]
pub(super) struct Convolution {
    geometry: Geometry,
    dtype: DType,
    avx512: bool,
    winograd: Option<Winograd>,
}

impl Convolution {
    /// Whether this CPU has the routine for a dtype.
    pub fn exists(dtype: DType) -> bool {
        matches!(dtype, DType::F32 | DType::F64)
            && is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
    }

    pub fn accepts(op: &Conv, operand: usize, layout: &Layout) -> bool {
        // A transposed convolution packs across the output's channels, which must then be adjacent.
        let is_any = op.result == Role::Output && operand == 1;
        is_any || layout.elements() == 0 || layout.is_contiguous()
    }

    pub fn plan(op: &Conv, dtype: DType, operands: [&Layout; 2]) -> Self {
        assert!(Self::exists(dtype), "{} on {dtype} is written out", op.result);
        let [a, b] = operands.map(|layout| Shape::of(&layout.sizes));
        let sizes = op.result_shape(&a, &b).fixed().expect("shapes are concrete");
        let geometry = Geometry::new(op, operands, &sizes);
        let winograd = Winograd::plan(&geometry);
        Self { geometry, dtype, avx512: is_x86_feature_detected!("avx512f"), winograd }
    }

    /// # Safety
    /// As for [`Routine::run`](super::Routine::run).
    pub unsafe fn run(&self, operands: [*const u8; 2], result: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise, and `plan` has checked the CPU.
        unsafe {
            match (self.avx512, self.dtype) {
                (true, DType::F32) => self.run_in::<__m512>(operands, result),
                (true, _) => self.run_in::<__m512d>(operands, result),
                (false, DType::F32) => self.run_in::<__m256>(operands, result),
                (false, _) => self.run_in::<__m256d>(operands, result),
            }
        }
    }

    /// # Safety
    /// As for [`Self::run`], and `V` must be a vector of the planned dtype that the CPU has.
    unsafe fn run_in<V: Vector>(&self, [a, b]: [*const u8; 2], result: *mut u8) -> Result<()> {
        let Self { geometry, dtype, .. } = self;
        let (left, right) = if geometry.result == Role::Input { (b, a) } else { (a, b) };
        let mut arrays = Arrays { left: left.cast(), right: right.cast(), result: result.cast() };
        // SAFETY: the caller's promise. Contractions stay within the arrays that were planned.
        unsafe {
            if geometry.is_empty() {
                result.write_bytes(0, geometry.layout(geometry.result).elements() * dtype.size());
                return Ok(());
            }
            if let Some(winograd) = &self.winograd
                && winograd.run::<V>(arrays)?
            {
                return Ok(());
            }
            let margins = geometry.margins(dtype.size());
            let padded = margins.copy(left)?;
            if let Some(padded) = &padded {
                arrays.left = padded.as_ptr().cast();
            }
            geometry.contractions(&margins, |each| each.run::<V>(arrays))
        }
    }
}

impl fmt::Display for Convolution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, w, y] = [Role::Input, Role::Weights, Role::Output]
            .map(|role| Shape::of(&self.geometry.layout(role).sizes));
        write!(f, "{x} * {w} = {y}{}", if self.winograd.is_some() { " by Winograd" } else { "" })
    }
}

/// Where the factors and the result start. Vectors run along the columns of the last two.
#[derive(Clone, Copy)]
struct Arrays<T> {
    left: *const T,
    right: *const T,
    result: *mut T,
}

// SAFETY: threads only read the factors, and write parts of the result that do not overlap.
unsafe impl<T> Sync for Arrays<T> {}

impl<T> Arrays<T> {
    fn offset(&self, [left, right, result]: [isize; 3]) -> Self {
        Self {
            left: self.left.wrapping_offset(left),
            right: self.right.wrapping_offset(right),
            result: self.result.wrapping_offset(result),
        }
    }
}
