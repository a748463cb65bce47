//! NumPy's surface: every op on arrays, written once in terms of the primitives.
//!
//! An op's body runs inside [`named`](crate::array::named), so that whatever fails in it, at any
//! depth, is reported under the op's name at the user's line. It works on dimensions, never on
//! sizes, and so serves arrays with named dimensions too.

/// Returns an error with a formatted cause unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($cause:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::ops::refusal(format!($($cause)*)));
        }
    };
}
pub(crate) use ensure;

/// Invokes a macro with the list of Rust types that are elements of arrays.
macro_rules! for_elements {
    ($define:ident) => {
        $define!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);
        $define!(jounce_ir::f16, jounce_ir::bf16, jounce_ir::Complex32, jounce_ir::Complex64);
    };
}

/// Invokes a macro with the list of Rust types that may state a size, an axis or an index.
macro_rules! for_integers {
    ($define:ident) => {
        $define!(i32, i64, isize, usize);
    };
}

// Arguments, and how they are brought into line.
mod axes;
mod broadcast;
mod operand;
mod promote;
mod sizes;

// The ops.
mod advanced;
mod arithmetic;
mod assign;
mod blocks;
mod compare;
mod complex;
mod counting;
mod create;
mod diagonals;
mod einsum;
mod elementary;
mod gather;
mod join;
mod matmul;
mod operators;
mod pad;
mod piecewise;
mod products;
pub mod random;
mod ranges;
mod reduce;
mod repeat;
mod reshape;
mod rounding;
mod running;
mod slice;
mod softmax;
mod sort;
mod special;
mod split;
mod statistics;
mod trigonometric;
mod window;

pub use axes::{Integer, Keep, ToAxes};
pub(crate) use broadcast::{differ, merge};
pub use create::Nested;
pub(crate) use gather::as_indices;
pub(crate) use join::promoted;
pub use operand::Operand;
pub(crate) use operand::{Arg, as_array};
pub use pad::Padding;
pub use products::AxisPairs;
pub(crate) use promote::inexact;
pub use ranges::Steps;
pub use sizes::{ToDim, ToShape};
pub use slice::{SliceItem, SliceRange};
pub use split::Sections;

/// The names that formulas use, which the prelude exports. Every other op is a method.
pub mod functions {
    pub use super::arithmetic::{floor_divide, power};
    pub use super::axes::keep;
    pub use super::compare::select;
    pub use super::complex::complex;
    pub use super::create::{array, full, full_like, ones, ones_like, zeros, zeros_like};
    pub use super::create::{empty, empty_like};
    pub use super::diagonals::eye;
    pub use super::einsum::einsum;
    pub use super::join::{concatenate, stack};
    pub use super::pad::Pad;
    pub use super::ranges::{arange, linspace, one_hot};
    pub use super::repeat::{Indexing, meshgrid};
    pub use super::slice::{Ellipsis, NewAxis};
    pub use jounce_ir::Side;
}

/// An error in an op's arguments. `named` supplies the op's name and the user's line.
pub(crate) fn refusal(cause: impl Into<String>) -> jounce_ir::Error {
    jounce_ir::Error::new("op", cause)
}
