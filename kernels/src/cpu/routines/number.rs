//! The arithmetic that routines need of an element.

use std::ops::{Add, BitAnd, BitOr, Mul};

use jounce_ir::{Complex32, Complex64, Element, bf16, f16};

/// An element that adds and multiplies. Integers wrap.
pub(super) trait Number: Element + PartialEq + bytemuck::Zeroable {
    /// The type of running values, in which rounding errors do not build up.
    type Wide: Number;

    const ZERO: Self;
    const ONE: Self;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;
}

macro_rules! numbers {
    ($plus:ident, $times:ident, $zero:literal, $one:literal: $($ty:ident),*) => {
        $(numbers!($plus, $times, $zero, $one, $ty in $ty, |x| x, |x| x);)*
    };
    ($plus:ident, $times:ident, $zero:expr, $one:expr, $ty:ident in $wide:ident, $widen:expr, $narrow:expr) => {
        impl Number for $ty {
            type Wide = $wide;

            const ZERO: Self = $zero;
            const ONE: Self = $one;

            #[inline]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            #[inline]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }

            #[inline]
            fn widen(self) -> $wide {
                let widen: fn(Self) -> $wide = $widen;
                widen(self)
            }

            #[inline]
            fn narrow(wide: $wide) -> Self {
                let narrow: fn($wide) -> Self = $narrow;
                narrow(wide)
            }
        }
    };
}

numbers!(bitor, bitand, false, true: bool);
numbers!(wrapping_add, wrapping_mul, 0, 1: i8, i16, i32, i64, u8, u16, u32, u64);
numbers!(add, mul, 0.0, 1.0: f64);
numbers!(add, mul, 0.0, 1.0, f32 in f64, f64::from, |x| x as f32);
numbers!(add, mul, f16::ZERO, f16::ONE, f16 in f32, f32::from, f16::from_f32);
numbers!(add, mul, bf16::ZERO, bf16::ONE, bf16 in f32, f32::from, bf16::from_f32);
numbers!(add, mul, Self::ZERO, Self::ONE, Complex64 in Complex64, |z| z, |z| z);
numbers!(
    add, mul, Self::ZERO, Self::ONE, Complex32 in Complex64,
    |z| Complex64::new(z.re.into(), z.im.into()),
    |z| Self::new(z.re as f32, z.im as f32)
);
