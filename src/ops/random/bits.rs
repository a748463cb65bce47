//! Random words, and uniform fractions made of them.

use jounce_ir::{Axes, DType, Op, Result, Shape, Word};

use crate::ops::ranges::positions;
use crate::ops::refusal;
use crate::{Array, s, stream};

/// One draw. Its key is the stream's key applied to its counter, and the words of an element are
/// that key applied to the element's index.
pub(super) struct Draw {
    key: [Array; 2],
    index: [Array; 2],
}

impl Draw {
    /// Takes the next counter of the stream.
    pub(super) fn new(shape: &Shape) -> Result<Self> {
        shape.check_limits().map_err(refusal)?;
        let key = next_key()?.map(|word| word.broadcast_to(shape));

        let index = positions(shape, Axes::all(shape.rank()))?;
        let upper = match shape.elements().as_int() {
            Some(..=0xffff_ffff) => Array::zeros(shape, DType::U32),
            _ => (&index >> 32).astype(DType::U32),
        };
        Ok(Self { key, index: [upper, index.astype(DType::U32)] })
    }

    /// Two `u32` words for each element. Each `block` below 2^16 gives others, since an index
    /// has at most 48 bits.
    pub(super) fn words(&self, block: u32) -> [Array; 2] {
        let Self { key: [k0, k1], index: [upper, lower] } = self;
        let upper = if block == 0 { upper } else { &(upper + (block << 16)) };
        encrypt([k0, k1, upper, lower])
    }

    /// The [`Self::words`] of a block as one `u64`.
    pub(super) fn long_word(&self, block: u32) -> Array {
        let [upper, lower] = self.words(block).map(|word| word.astype(DType::U64));
        upper << 32 | lower
    }

    /// Fractions in `[0, 1)` that have this many binary digits, as `f32` if that holds them and
    /// else as `f64`.
    pub(super) fn fractions(&self, digits: u32) -> Array {
        // The leading digits of a word that follows `skipped` digits. Signed words convert fastest.
        let leading = |word: Array, skipped: u32, count: u32, dtype| {
            (word >> (32 - count)).astype(DType::I32).astype(dtype) * half_to(skipped + count)
        };
        let [first, second] = self.words(0);
        if digits <= f32::MANTISSA_DIGITS {
            return leading(first ^ second, 0, digits, DType::F32);
        }
        first.astype(DType::F64) * half_to(32) + leading(second, 32, digits - 32, DType::F64)
    }

    /// Fractions in `(0, 1)`, symmetric about one half: `f64` for that dtype, and else `f32`.
    pub(super) fn open_fractions(&self, dtype: DType) -> Array {
        let digits = digits(dtype).max(f32::MANTISSA_DIGITS);
        self.fractions(digits - 1) + half_to(digits)
    }
}

/// The stream's key applied to its next counter.
fn next_key() -> Result<[Array; 2]> {
    let stream::Counter { state, offset } = stream::take(1)?;
    let [k0, k1, upper, lower] = [0, 1, 2, 3].map(|word| state.slice(s![word]));
    let lower = if offset == 0 { lower } else { lower + offset };
    Ok(encrypt([&k0, &k1, &upper, &lower]))
}

/// Takes the next counter, and returns the first state of a stream that is independent of this one.
pub(crate) fn fork() -> Result<Array> {
    let ([k0, k1], zero) = (next_key()?, Array::zeros((), DType::U32));
    Ok(crate::stack([&k0, &k1, &zero, &zero], 0))
}

/// The binary digits in the significand of a dtype, or of `f32` if it is not a float.
pub(super) fn digits(dtype: DType) -> u32 {
    match dtype {
        DType::F16 => jounce_ir::f16::MANTISSA_DIGITS,
        DType::BF16 => jounce_ir::bf16::MANTISSA_DIGITS,
        DType::F64 => f64::MANTISSA_DIGITS,
        _ => f32::MANTISSA_DIGITS,
    }
}

fn half_to(power: u32) -> f64 {
    1.0 / (1u64 << power) as f64
}

fn encrypt(key_and_block: [&Array; 4]) -> [Array; 2] {
    [Word::First, Word::Second].map(|word| Array::apply(Op::Threefry(word), &key_and_block))
}
