//! Element types.

use crate::{Complex32, Complex64, bf16, f16, named_enum};

named_enum! {
    /// The type of an array's elements.
    pub enum DType {
        /// A truth value, stored as one byte that is 0 or 1.
        Bool = "bool",
        /// A signed 8-bit integer.
        I8 = "i8",
        /// A signed 16-bit integer.
        I16 = "i16",
        /// A signed 32-bit integer.
        I32 = "i32",
        /// A signed 64-bit integer.
        I64 = "i64",
        /// An unsigned 8-bit integer.
        U8 = "u8",
        /// An unsigned 16-bit integer.
        U16 = "u16",
        /// An unsigned 32-bit integer.
        U32 = "u32",
        /// An unsigned 64-bit integer.
        U64 = "u64",
        /// An IEEE 754 half.
        F16 = "f16",
        /// The upper half of an IEEE 754 single.
        BF16 = "bf16",
        /// An IEEE 754 single.
        F32 = "f32",
        /// An IEEE 754 double.
        F64 = "f64",
        /// Two singles, 64 bits in all, as NumPy counts. Its Rust type is [`Complex32`].
        Complex64 = "complex64",
        /// Two doubles, 128 bits in all. Its Rust type is [`Complex64`].
        Complex128 = "complex128",
    }
}

/// A family of dtypes, in the order of promotion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Truth values.
    Bool,
    /// Integers, signed or not.
    Int,
    /// Real floating-point numbers.
    Float,
    /// Complex floating-point numbers.
    Complex,
}

impl DType {
    /// The family that this dtype belongs to.
    pub const fn kind(self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 => Kind::Float,
            Self::Complex64 | Self::Complex128 => Kind::Complex,
            _ => Kind::Int,
        }
    }

    /// The bytes in one element.
    pub const fn size(self) -> usize {
        crate::with_element!(self, T => size_of::<T>())
    }

    /// Whether this is an unsigned integer.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether this is a 16-bit float, which computes in `f32` and rounds.
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The dtype that this one computes in: `f32` for a half float, and otherwise itself.
    pub const fn working(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    /// Whether this is `complex64` or `complex128`.
    pub const fn is_complex(self) -> bool {
        matches!(self.kind(), Kind::Complex)
    }

    /// Whether values of this dtype carry derivatives.
    pub const fn is_differentiable(self) -> bool {
        matches!(self.kind(), Kind::Float | Kind::Complex)
    }

    /// The dtype of the real part, which for a real dtype is itself.
    pub const fn real(self) -> Self {
        match self {
            Self::Complex64 => Self::F32,
            Self::Complex128 => Self::F64,
            real => real,
        }
    }

    /// The narrowest complex dtype that loses nothing of a float or complex dtype.
    pub const fn complex(self) -> Self {
        if matches!(self.real(), Self::F64) { Self::Complex128 } else { Self::Complex64 }
    }
}

/// A Rust type that is the element of one [`DType`].
pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern + Send + Sync {
    /// The dtype of arrays of this type.
    const DTYPE: DType;

    /// The elements in some aligned bytes. By default each is checked, which takes linear time.
    #[doc(hidden)]
    fn all_in(bytes: &[u8]) -> &[Self] {
        bytemuck::checked::cast_slice(bytes)
    }
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Element for $rust {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn all_in(bytes: &[u8]) -> &[Self] {
                bytemuck::cast_slice(bytes)
            }
        })*
    };
}
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64);
elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64);
elements!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);
elements!(Complex32 => Complex64, Complex64 => Complex128);

/// Evaluates an expression with a type alias bound to the Rust type of a dtype.
///
/// ```
/// use jounce_ir::{DType, with_element};
/// assert_eq!(with_element!(DType::F64, T => size_of::<T>()), 8);
/// ```
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element!(
            @arms $dtype, $T, $body,
            Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F16 $crate::f16, BF16 $crate::bf16, F32 f32, F64 f64,
            Complex64 $crate::Complex32, Complex128 $crate::Complex64
        )
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $rust;
                $body
            })*
        }
    };
}
