//! Functions that turn one function of arrays into another.

mod branch;
pub(crate) mod closure;
mod custom;
mod gradients;
mod jacobians;
mod loops;
mod orders;
mod vmap;

pub use branch::cond;
pub use custom::{checkpoint, custom_jvp, custom_vjp};
pub use gradients::{grad, grad_with_aux, jvp, value_and_grad, value_and_grad_with_aux, vjp};
pub(crate) use gradients::{is_differentiable, seeds};
pub use jacobians::{hessian, hvp, jacobian, laplacian};
pub use loops::{iterate, scan, scan_reverse, while_loop};
pub use orders::derivatives;
pub use vmap::{MappedAxes, vmap, vmap_axes};
