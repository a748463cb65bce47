//! Functions that turn one function of arrays into another.

mod gradients;

pub use gradients::{grad, jvp, value_and_grad, vjp};
pub(crate) use gradients::{is_differentiable, seeds};
