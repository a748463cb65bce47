//! A lazy array graph compiler with derivatives of any order.

// `derive(Tree)` names the crate as its users do.
extern crate self as jounce;

mod array;
mod cache;
mod check;
pub mod distributed;
mod eager;
mod effects;
pub mod fft;
mod graph;
pub mod hub;
mod hybridize;
mod immediate;
#[cfg(feature = "import")]
pub mod import;
mod inspect;
pub mod io;
pub mod linalg;
mod nans;
pub mod nn;
mod ops;
pub mod optim;
mod placement;
mod print;
mod record;
mod region;
mod shared;
pub mod sparse;
mod stream;
mod tape;
mod trace;
mod transforms;
mod tree;

pub use array::{Array, eval};
pub use cache::clear_caches;
pub use check::check_grads;
pub use graph::{Executor, Graph, Outputs, Shapes, var};
pub use hybridize::{hybridize, hybridize_mut};
pub use inspect::{Stats, dump, profile, stats};
pub use jounce_derive::Tree;
pub use jounce_ir::{Complex32, Complex64, bf16, f16};
pub use jounce_ir::{DType, Dim, Element, Error, Origin, Result, Shape, Storage};
pub use jounce_kernels::profile::{Profile, ProfileRow};
pub use jounce_kernels::{Device, Dump, Outline, OutlineStep, Producer, Target};
pub use nans::debug_nans;
pub use ops::functions::*;
pub use ops::random;
pub use ops::{AxisPairs, Padding, Sections};
pub use ops::{
    Integer, Keep, Nested, Operand, SliceItem, SliceRange, Steps, ToAxes, ToDim, ToShape,
};
pub use record::{gradients, record};
pub use sparse::add_n;
pub use transforms::{MappedAxes, vmap, vmap_axes};
pub use transforms::{
    checkpoint, cond, custom_jvp, custom_vjp, derivatives, iterate, scan, scan_reverse, while_loop,
};
pub use transforms::{grad, jvp, value_and_grad, vjp};
pub use transforms::{grad_with_aux, value_and_grad_with_aux};
pub use transforms::{hessian, hvp, jacobian, laplacian};
pub use tree::{Frozen, Label, Labeller, Tree};

/// Everything that a typical program needs: `use jounce::prelude::*;`.
pub mod prelude {
    pub use crate::ops::functions::*;
    pub use crate::optim::{self, Optimiser};
    pub use crate::{Array, DType, Device, Graph, Result, Tree, dims, eval, s, var};
    pub use crate::{Complex32, Complex64, bf16, f16, hybridize, hybridize_mut};
    pub use crate::{Storage, add_n, linalg, nn, random, sparse};
    pub use crate::{check_grads, derivatives, grad, gradients, jvp, record, value_and_grad, vjp};
    pub use crate::{checkpoint, custom_jvp, custom_vjp};
    pub use crate::{cond, iterate, scan, scan_reverse, while_loop};
    pub use crate::{debug_nans, grad_with_aux, value_and_grad_with_aux};
    pub use crate::{distributed, fft};
    pub use crate::{hessian, hvp, jacobian, laplacian};
    pub use crate::{vmap, vmap_axes};
}

#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../docs/devices.md")]
    struct Devices;

    #[doc = include_str!("../docs/distributed.md")]
    struct Distributed;

    #[doc = include_str!("../README.md")]
    struct Readme;

    #[doc = include_str!("../docs/files.md")]
    struct Files;

    #[doc = include_str!("../docs/front-ends.md")]
    struct FrontEnds;

    #[doc = include_str!("../docs/derivatives.md")]
    struct Derivatives;

    #[doc = include_str!("../docs/loops.md")]
    struct Loops;

    #[doc = include_str!("../docs/linalg.md")]
    struct LinearAlgebra;

    #[doc = include_str!("../docs/nn.md")]
    struct NeuralNetworks;

    #[doc = include_str!("../docs/optim.md")]
    struct Optimisers;

    #[doc = include_str!("../docs/vmap.md")]
    struct Vmap;

    #[doc = include_str!("../docs/random.md")]
    struct Random;

    #[doc = include_str!("../docs/complex.md")]
    struct ComplexNumbers;

    #[doc = include_str!("../docs/fft.md")]
    struct Fourier;

    #[doc = include_str!("../docs/sparse.md")]
    struct Sparse;

    #[doc = include_str!("../docs/import.md")]
    struct Import;

    #[doc = include_str!("../docs/extending.md")]
    struct Extending;
}
