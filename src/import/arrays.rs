//! What the translations of both formats need of arrays and shapes.

use crate::{Array, Dim, ToShape};

/// The number of elements on some axes.
pub fn product(dims: &[Dim]) -> Dim {
    dims.to_shape().elements()
}

/// A vector as an array of `rank` axes that runs along `axis`.
pub fn along(vector: &Array, axis: usize, rank: usize) -> Array {
    (axis + 1..rank).fold(vector.clone(), |x, _| x.expand_dims(-1))
}

/// Whether an array can be read at import. A read would find out too, but only after a walk over
/// all that the array depends on.
pub fn is_constant(x: &Array) -> bool {
    !x.0.lineage.is_tracked()
}
