//! Limits on the size of gradients. Sparse ones stay sparse.

use super::{Parameters, components, widened};
use crate::array::named;
use crate::ops::ensure;
use crate::{Array, Tree, add_n, zeros};

/// The Euclidean norm of all the leaves together, apart from frozen and integer ones.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(optim::global_norm(&(array([3.0f32]), array([0.0f32, 4.0]))).item::<f32>()?, 5.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn global_norm(gradients: &impl Tree) -> Array {
    norm(&Parameters::of(gradients).get(gradients))
}

#[track_caller]
fn norm(arrays: &[Array]) -> Array {
    named("global_norm", || {
        let squares = arrays.iter().flat_map(components).map(|x| widened(&x).square().sum(..));
        Ok(if arrays.is_empty() { zeros(()) } else { add_n(squares).sqrt() })
    })
}

/// Scales all the gradients by one factor, if that is needed to bring their [`global_norm`] down
/// to `limit`, like PyTorch's `clip_grad_norm_`.
///
/// ```
/// # use jounce::prelude::*;
/// let clipped = optim::clip_by_norm(&array([30.0f32, 40.0]), 5.0);
/// assert_eq!(clipped.round(3).to_string(), "[3. 4.]");
/// ```
#[track_caller]
pub fn clip_by_norm<T: Tree>(gradients: &T, limit: f64) -> T {
    let factor = named("clip_by_norm", || {
        ensure!(limit >= 0.0, "the limit is {limit}, not 0 or more");
        Ok((limit / (global_norm(gradients) + 1e-6)).minimum(1.0))
    });
    let scale = |x: &Array| (widened(x) * &factor).astype(x.0.ty.dtype);
    let mut clipped = gradients.clone();
    Parameters::of(gradients).visit_mut(&mut clipped, |leaf| *leaf = scale(leaf));
    clipped
}

/// Brings each element of the gradients into `-limit..=limit`, like PyTorch's `clip_grad_value_`.
/// The parts of a complex number are clipped separately.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(optim::clip_by_value(&array([-3.0f32, 1.0]), 2.0).to_string(), "[-2.  1.]");
/// ```
#[track_caller]
pub fn clip_by_value<T: Tree>(gradients: &T, limit: f64) -> T {
    let (chosen, mut clipped) = (Parameters::of(gradients), gradients.clone());
    let mut slopes = chosen.get(gradients);
    for slope in &mut slopes {
        *slope = named("clip_by_value", || {
            ensure!(limit >= 0.0, "the limit is {limit}, not 0 or more");
            Ok(slope.map_parts(|part| part.clip(-limit, limit)))
        });
    }
    chosen.set(&mut clipped, slopes);
    clipped
}
