//! Determinants.

use jounce_ir::Linalg;

use super::matrices::{in_floats, one_in_floats, pivoted, primitive, side};
use crate::{Array, Tree};

/// A determinant as `sign * exp(logabsdet)`.
#[derive(Clone, Debug, Tree)]
pub struct Slogdet {
    /// The determinant over its magnitude, or zero for a singular matrix.
    pub sign: Array,
    /// The logarithm of the magnitude, which is real, and `-inf` for a singular matrix.
    pub logabsdet: Array,
}

/// The determinant. Its first and second derivatives hold at singular matrices too.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(linalg::det(&array([[1.0, 3.0], [2.0, 4.0]])).to_string(), "-2.0");
/// ```
#[track_caller]
pub fn det(a: &Array) -> Array {
    one_in_floats("det", [a], |[a]| {
        side(a)?;
        Ok(primitive(Linalg::Det, &[a, &pivoted(a)]).squeeze([-2, -1]))
    })
}

/// The sign and the logarithm of the determinant, which do not overflow when it does.
///
/// ```
/// # use jounce::prelude::*;
/// let linalg::Slogdet { sign, logabsdet } = linalg::slogdet(&(eye(101) * -10.0));
/// assert!((sign.eq(-1) & logabsdet.allclose(101.0 * 10f64.ln())).item::<bool>()?);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn slogdet(a: &Array) -> Slogdet {
    let [sign, logabsdet] = in_floats("slogdet", [a], |[a]| {
        side(a)?;
        let lu = pivoted(a);
        let part = |op| primitive(op, &[a, &lu]).squeeze([-2, -1]);
        Ok([part(Linalg::DetSign), part(Linalg::LogAbsDet).real()])
    });
    Slogdet { sign, logabsdet }
}
