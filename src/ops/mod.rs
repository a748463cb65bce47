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
mod nested;
mod operand;
mod promote;
mod sizes;
mod steps;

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
pub(crate) use gather::as_indices;
pub(crate) use join::promoted;
pub use nested::Nested;
pub use operand::Operand;
pub(crate) use operand::{Arg, as_array};
pub use pad::Padding;
pub use products::AxisPairs;
pub(crate) use promote::inexact;
pub use sizes::{ToDim, ToShape};
pub use slice::{SliceItem, SliceRange};
pub use split::Sections;
pub use steps::Steps;

/// The names that formulas use, which the prelude exports. Every other op is a method.
///
/// The files with functions are exported whole, so that a new function is named nowhere else.
pub mod functions {
    pub use super::{arithmetic::*, compare::*, complex::*, create::*, diagonals::*};
    pub use super::{einsum::*, join::*, ranges::*, repeat::*};

    pub use super::axes::keep;
    pub use super::pad::Pad;
    pub use super::slice::{Ellipsis, NewAxis};
    pub use jounce_ir::Side;
}

/// An error in an op's arguments. `named` supplies the op's name and the user's line.
pub(crate) fn refusal(cause: impl Into<String>) -> jounce_ir::Error {
    jounce_ir::Error::new("op", cause)
}
