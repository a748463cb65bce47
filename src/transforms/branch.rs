//! A branch that is taken when the program runs.

use jounce_ir::{Control, Storage};

use super::closure::{Closures, require_alike, require_truth};
use super::finish;
use crate::array::{Array, caller};
use crate::tree::{self, Leaves, Tree};

/// Gives `if_true(x)` if `condition`, a 0-d bool, holds, and otherwise `if_false(x)`.
///
/// Both functions are traced, on arrays that have no values, but only one runs. So unlike with
/// [`select`](crate::select), the other costs nothing, cannot fault, and puts no NaN into a
/// derivative. Their results must agree in structure, shapes and dtypes. A leaf that they store
/// in different ways is dense.
///
/// ```
/// # use jounce::prelude::*;
/// let f = |x: &Array| cond(&x.gt(0.0), |x: &Array| x.sqrt(), |x: &Array| -x, x);
/// assert_eq!(grad(f)(&array(-4.0f32)).item::<f32>()?, -1.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn cond<X: Tree, Y: Tree>(
    condition: &Array,
    if_true: impl FnOnce(&X) -> Y,
    if_false: impl FnOnce(&X) -> Y,
    x: &X,
) -> Y {
    let origin = caller("cond");
    let (closures, (yes, no)) = Closures::run(origin, |trace| {
        let x = trace.parameters(x);
        (if_true(&x), if_false(&x))
    });
    let record = || {
        require_truth(condition, "the condition")?;
        require_alike(&yes, &no, ["the first branch", "the second"])?;
        closures.forbid_seeds()?;
        let (yes, no) = (tree::leaves(&yes), tree::leaves(&no));
        let lifted = closures.lift_once(&[&yes[..], &no[..]].concat())?;
        let inputs = &lifted.region.operands;
        let operands: Leaves = [condition].into_iter().chain(inputs).collect();
        lifted.record(2u8, &operands, || {
            let storages: Vec<_> = yes.iter().zip(&no).map(|(a, b)| common_storage(a, b)).collect();
            let branch = |first| lifted.part(0..inputs.len(), first, &storages);
            Ok(Control::Cond([branch(0)?, branch(yes.len())?]))
        })
    };
    finish(&yes, record(), origin)
}

fn common_storage(Array(a): &Array, Array(b): &Array) -> Storage {
    if a.ty.storage == b.ty.storage { a.ty.storage } else { Storage::Dense }
}
