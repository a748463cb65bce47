//! Functions that turn one function of arrays into another.

mod branch;
pub(crate) mod closure;
mod custom;
mod gradients;
mod jacobians;
mod loops;
mod orders;
mod vmap;

use jounce_ir::{Origin, Result, Type};

pub use branch::cond;
pub use custom::{checkpoint, custom_jvp, custom_vjp};
pub use gradients::{grad, grad_with_aux, jvp, value_and_grad, value_and_grad_with_aux, vjp};
pub(crate) use gradients::{is_differentiable, seeds};
pub use jacobians::{hessian, hvp, jacobian, laplacian};
pub use loops::{iterate, scan, scan_reverse, while_loop};
pub use orders::derivatives;
pub use vmap::{MappedAxes, vmap, vmap_axes};

use crate::array::Array;
use crate::ops::differ;
use crate::tree::{self, Tree};

/// Whether two types differ in more than storage. Lengths that may yet be equal do not count, since
/// the call that gets both keeps a constraint for them.
fn clash(a: &Type, b: &Type) -> bool {
    (a.dtype, a.rank()) != (b.dtype, b.rank())
        || a.shape.iter().zip(b.shape.iter()).any(|(a, b)| differ(a, b))
}

/// The structure of `like` with these leaves, or with the error in each.
pub(crate) fn finish<T: Tree>(like: &T, leaves: Result<Vec<Array>>, origin: Option<Origin>) -> T {
    match leaves {
        Ok(leaves) => tree::rebuild(like, leaves),
        Err(error) => tree::failed(like, error.at(origin)),
    }
}
