//! The intermediate representation of jounce: types, primitives, graphs and their transforms.
//!
//! This crate knows nothing of devices, buffers or code generation.

#![forbid(unsafe_code)]

mod attributes;
mod batch;
mod builder;
mod collective;
mod complex;
mod control;
mod conv;
mod dependence;
mod diff;
mod dim;
mod dtype;
mod elementwise;
mod error;
mod fourier;
mod graph;
mod infer;
mod interpret;
mod json;
mod limits;
mod linalg;
mod model;
mod nans;
mod op;
#[cfg(any(test, feature = "random"))]
pub mod random;
mod scalar;
mod shape;
mod simplify;
mod sizes;
mod sparse;
mod special;
mod tensor;
mod text;
mod threefry;
mod verify;
mod visit;

pub use batch::batch;
pub use builder::Builder;
pub use collective::{Collective, Exchange, with_replay};
pub use complex::split_complex;
pub use control::Control;
pub use conv::{Conv, Role, Slide, expand_convolutions};
pub use diff::{derivatives, gradient, jvp, jvp_stored, split, vjp, vjp_stored};
pub use diff::{hvp, jacobian, laplacian};
pub use dim::{Dim, MAX_DIM_SIZE};
pub use dtype::{DType, Element, Kind};
pub use elementwise::{Binary, Compare, Unary, evaluate};
pub use error::{Error, Origin, Result};
pub use fourier::Fourier;
pub use graph::{Graph, Node, NodeId, Value, Values};
pub use half::{bf16, f16};
pub use infer::{Constraint, infer};
pub use interpret::interpret;
pub use json::room_for_json;
pub use limits::{MAX_NESTING, MAX_NODES};
pub use linalg::Linalg;
pub use model::Model;
pub use nans::NanSearch;
pub use num_complex::{Complex, Complex32, Complex64};
pub use op::{Op, Reduction, ScatterMode, Side};
pub use scalar::Scalar;
pub use shape::{Axes, MAX_ELEMENTS, MAX_RANK, Shape, Type, inverse_order};
pub use simplify::{simplify, simplify_outside};
pub use sizes::Sizes;
pub use sparse::{Entries, Fallback, Lowered, Sparse, Storage, lower_sparse};
pub use tensor::Tensor;
pub use threefry::{Mix, Word, threefry};
pub use verify::verify;

/// Declares a field-less enum whose variants have the names used in text, JSON and errors.
macro_rules! named_enum {
    ($(#[$meta:meta])* pub enum $enum:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $enum { $($(#[$doc])* $variant,)* }

        impl $enum {
            /// Every variant, in order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in text, JSON and errors.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The inverse of [`Self::name`].
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }

        impl std::fmt::Display for $enum {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
use named_enum;
