//! Factorisations, solves, matrix functions and norms, under NumPy's and SciPy's names.
//!
//! The last two axes of an array are a matrix, and those before them a batch. Integers become
//! `f32`, and 16-bit floats are computed in `f32`. Derivatives have any order.
//!
//! ```
//! # use jounce::prelude::*;
//! let a = array([[2.0, 0.0], [1.0, 4.0]]);
//! assert_eq!(linalg::solve(&a, &array([2.0, 9.0])).to_string(), "[1. 2.]");
//! assert!(grad(linalg::det)(&a).allclose(array([[4.0, -1.0], [0.0, 2.0]])).item::<bool>()?);
//! # Ok::<(), jounce::Error>(())
//! ```

mod determinant;
mod factors;
mod least_squares;
mod matrices;
mod norms;
mod powers;
mod solve;

pub use determinant::*;
pub use factors::*;
pub use least_squares::*;
pub use norms::*;
pub use powers::*;
pub use solve::*;
