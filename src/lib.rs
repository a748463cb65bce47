//! A lazy array graph compiler with derivatives of any order.
//!
//! You write NumPy-style formulas on one [`Array`] type. Ops check their arguments and compute
//! nothing; a read fuses and compiles all the pending work, for the CPU or a GPU [`Device`].
//!
//! ```
//! use jounce::prelude::*;
//!
//! let (x, y) = (array([[1.0f32, 0.0], [1.0, 2.0]]), array([1.0f32, 5.0]));
//! let loss = |w: &Array| (x.matmul(w) - &y).square().mean(..);
//!
//! // A step of gradient descent, traced and compiled once.
//! let step = hybridize(|w: &Array| w - grad(&loss)(w) * 0.1);
//! let w = (0..500).fold(zeros([2]), |w, _| step(&w));
//! assert!(loss(&w).item::<f32>()? < 1e-6);
//! # Ok::<(), jounce::Error>(())
//! ```
//!
//! An op with bad arguments does not panic. It returns an array that carries the [`Error`] and your
//! line, and the first read ([`Array::item`], [`Array::to_vec`], [`eval`]) returns that.
//!
//! # Where to look
//!
//! | For | See |
//! |---|---|
//! | Making arrays | [`array()`], [`zeros`], [`Array::from_vec`], [`random`] |
//! | Ops, slices and reads | the methods of [`Array`], and [`s!`] |
//! | Derivatives | [`grad`], [`jvp`], [`vjp`], [`jacobian`], [`derivatives`], [`record()`] |
//! | Batches, loops and branches | [`vmap`], [`scan`], [`while_loop`], [`cond`] |
//! | Compiling a function once | [`hybridize()`], [`hybridize_mut`] |
//! | Named inputs and dimensions, JSON | [`var`], [`Graph`] |
//! | Models as structs of arrays | [`Tree`](trait@Tree), [`nn`], [`optim`], [`io`] |
//! | Numerics | [`linalg`], [`fft`], [`sparse`] |
//! | Finding a fault or a slow step | [`debug_nans`], [`check_grads`], [`profile`], [`dump`] |
//!
//! The manual, in the `docs` folder of the source, has a page on each of these.
//!
//! # Features
//!
//! | Feature | Default | Gives |
//! |---|---|---|
//! | `cuda` | yes | NVIDIA GPUs, through their driver alone |
//! | `wgpu` | yes | GPUs through Vulkan, Metal and DirectX 12 |
//! | `import` | yes | Models from ONNX and MXNet |
//! | `cli` | yes | The `jounce` command |
//! | `hub` | no | Downloads from huggingface.co, in [`hub`] |
//! | `ndarray` | no | Conversion from and to the arrays of that crate |
//! | `mpi` | no | Several processes, in [`distributed`] |

// `derive(Tree)` names the crate as its users do.
extern crate self as jounce;

mod array;
mod cache;
mod check;
mod compiled;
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

/// Every page of the manual, so that its snippets run as tests.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident: $path:literal,)*) => {$(
            #[doc = include_str!($path)]
            struct $name;
        )*};
    }

    pages! {
        Readme: "../README.md",
        Architecture: "../docs/architecture.md",
        Command: "../docs/command.md",
        Complex: "../docs/complex.md",
        Derivatives: "../docs/derivatives.md",
        Devices: "../docs/devices.md",
        Distributed: "../docs/distributed.md",
        Extending: "../docs/extending.md",
        Fft: "../docs/fft.md",
        Files: "../docs/files.md",
        Floats: "../docs/floats.md",
        FrontEnds: "../docs/front-ends.md",
        Import: "../docs/import.md",
        Install: "../docs/install.md",
        JsonFormat: "../docs/json-format.md",
        Kinks: "../docs/kinks.md",
        Limits: "../docs/limits.md",
        Linalg: "../docs/linalg.md",
        Loops: "../docs/loops.md",
        Nn: "../docs/nn.md",
        Numpy: "../docs/numpy.md",
        Optim: "../docs/optim.md",
        Performance: "../docs/performance.md",
        Random: "../docs/random.md",
        Sparse: "../docs/sparse.md",
        Testing: "../docs/testing.md",
        Vmap: "../docs/vmap.md",
    }
}
