//! Derivatives of high order.

use jounce_ir::Error;

use super::seeds;
use crate::array::caller;
use crate::region::Derivative;
use crate::trace::Trace;
use crate::tree::{self, Tree};

/// The highest order. The graph of a single product has a million nodes by then.
const MAX_ORDER: usize = 1000;

/// Returns `f(x)` and its derivatives along `direction`, up to `order`.
///
/// Entry `k` is the `k`th derivative of `t ↦ f(x + t · direction)` at zero. Its cost grows as the
/// square of `k`, and all entries share their work. `direction` is like the tangent of
/// [`jvp`](crate::jvp). An order above 1,000 is an error.
///
/// ```
/// # use jounce::prelude::*;
/// let orders = derivatives(|x: &Array| x * x * x, &array(2.0f32), &array(1.0f32), 4);
/// assert_eq!(stack(&orders, 0).to_vec::<f32>()?, [8.0, 12.0, 12.0, 6.0, 0.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn derivatives<X: Tree, Y: Tree>(
    f: impl FnOnce(&X) -> Y,
    x: &X,
    direction: &X,
    order: usize,
) -> Vec<Y> {
    let origin = caller("derivatives");
    let mut trace = Trace::with_values(origin);
    let y = f(&trace.parameters(x));
    if order > MAX_ORDER {
        let cause = format!("the order is {order}, but may be at most {MAX_ORDER}");
        return vec![tree::failed(&y, Error::new("derivatives", cause).at(origin)); MAX_ORDER + 1];
    }
    let results = trace.region(&tree::leaves(&y)).and_then(|region| {
        let wrt = region.first_operands(trace.len());
        let seeds = seeds(x, direction, "direction")?;
        region.differentiate(&Derivative::Orders { wrt: &wrt, order }, &seeds)
    });
    match results {
        Ok((values, slopes)) => {
            let count = values.len();
            let mut leaves = values.into_iter().chain(slopes);
            (0..=order)
                .map(|_| tree::rebuild(&y, leaves.by_ref().take(count).collect::<Vec<_>>()))
                .collect()
        }
        Err(error) => vec![tree::failed(&y, error.at(origin)); order + 1],
    }
}
