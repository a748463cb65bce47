//! Functions that have their own way to be differentiated.

use std::cell::Cell;
use std::sync::Arc;

use jounce_ir::{Builder, Control, Error, Graph, MAX_NESTING, Result, Scalar};

use super::closure::{Closures, Lifted, require_alike, storages};
use super::{finish, is_differentiable};
use crate::array::{Array, Source, caller};
use crate::tree::{self, Leaves, Tree};

/// Returns a function that computes what `f` does. Reverse mode keeps only its argument and its
/// captures, and computes the rest again when it is needed, which trades time for memory.
///
/// `f` is traced on arrays that have no values. Its random draws are the same both times.
///
/// ```
/// # use jounce::prelude::*;
/// // The gradient holds 100 + 100 states, and not 10,000.
/// let stretch = checkpoint(|x: &Array| iterate(100, |x: &Array| x.sin(), x));
/// let slope = grad(|x: &Array| iterate(100, &stretch, x))(&array(0.0f32));
/// assert_eq!(slope.item::<f32>()?, 1.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn checkpoint<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y) -> impl Fn(&X) -> Y {
    let origin = caller("checkpoint");
    move |x| {
        let (closures, y) = Closures::run(origin, |trace| f(&trace.parameters(x)));
        let outputs = tree::leaves(&y);
        let results = closures.lift_once(&outputs).and_then(|lifted| {
            let operands: Leaves = lifted.region.operands.iter().collect();
            lifted.record(3u8, &operands, || {
                Ok(Control::Checkpoint(lifted.part(0..operands.len(), 0, &storages(&outputs))?))
            })
        });
        finish(&y, results, origin)
    }
}

/// Returns a function that computes what `f` does, and whose derivative is `rule(x, y, dx)`: the
/// tangent of the result `y`, given a tangent `dx` of the argument.
///
/// Reverse mode transposes the rule, which must then be linear in `dx`. Higher orders
/// differentiate the rule, and use it again for `y`. What `f` captures gets its derivative from `f`
/// itself. Both functions are traced on arrays that have no values.
///
/// ```
/// # use jounce::prelude::*;
/// let softplus = custom_jvp(|x: &Array| x.exp().log1p(), |x, _, dx| dx * x.sigmoid());
/// assert_eq!(grad(softplus)(&array(100.0f32)).item::<f32>()?, 1.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn custom_jvp<X: Tree, Y: Tree>(
    f: impl Fn(&X) -> Y,
    rule: impl Fn(&X, &Y, &X) -> Y,
) -> impl Fn(&X) -> Y {
    let origin = caller("custom_jvp");
    move |x| {
        let (closures, (y, dy)) = Closures::run(origin, |trace| {
            let own = trace.parameters(x);
            let y = f(&own);
            let (result, dx) = (trace.parameters(&y), trace.parameters(x));
            (y, trace_rule(|| rule(&own, &result, &dx)))
        });
        let results = dy.and_then(|dy| {
            let dy = derivatives_of(&y, &dy, ["the result", "the rule's tangent"])?;
            record(&closures, tree::leaves(x).len(), &tree::leaves(&y), &dy, false)
        });
        finish(&y, results, origin)
    }
}

/// Like [`custom_jvp`], with a rule for reverse mode: `rule(x, y, cotangent)` is the gradient with
/// respect to `x`, given that with respect to the result `y`.
///
/// The rule may be any function of the cotangent. If it is linear, forward mode works too.
///
/// ```
/// # use jounce::prelude::*;
/// let clip_gradient = custom_vjp(|x: &Array| x.clone(), |_, _, c| c.clip(-1.0, 1.0));
/// let slope = grad(|x: &Array| clip_gradient(x) * 5.0)(&array(2.0f32));
/// assert_eq!(slope.item::<f32>()?, 1.0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn custom_vjp<X: Tree, Y: Tree>(
    f: impl Fn(&X) -> Y,
    rule: impl Fn(&X, &Y, &Y) -> X,
) -> impl Fn(&X) -> Y {
    let origin = caller("custom_vjp");
    move |x| {
        let (closures, (y, dx)) = Closures::run(origin, |trace| {
            let own = trace.parameters(x);
            let y = f(&own);
            let (result, cotangent) = (trace.parameters(&y), trace.parameters(&y));
            (y, trace_rule(|| rule(&own, &result, &cotangent)))
        });
        let results = dx.and_then(|dx| {
            let dx = derivatives_of(x, &dx, ["the argument", "the rule's gradient"])?;
            record(&closures, dx.len(), &tree::leaves(&y), &dx, true)
        });
        finish(&y, results, origin)
    }
}

/// Runs a rule, unless rules call each other without end.
fn trace_rule<T>(rule: impl FnOnce() -> T) -> Result<T> {
    thread_local! {
        /// How many rules are running, and whether that has passed the limit since the first began.
        static RULES: Cell<(usize, bool)> = const { Cell::new((0, false)) };
    }
    struct Leave(usize);
    impl Drop for Leave {
        fn drop(&mut self) {
            RULES.set((self.0, self.0 > 0 && RULES.get().1));
        }
    }
    let (depth, was_endless) = RULES.get();
    let is_endless = was_endless || depth == MAX_NESTING;
    RULES.set((depth + 1, is_endless));
    let _leave = Leave(depth);
    let cause = "the rule calls its own function without end; use the result that it is given";
    if is_endless { Err(Error::new("custom", cause)) } else { Ok(rule()) }
}

/// The leaves that a rule gives, checked. Those that belong to integers or booleans are ignored.
fn derivatives_of<T: Tree>(primal: &T, given: &T, sides: [&str; 2]) -> Result<Vec<Array>> {
    let mut primals = tree::leaves(primal).into_iter();
    let given = Tree::map(given, |leaf| match primals.next() {
        Some(own) if own.check().is_ok() && !is_differentiable(own) => own.zero_gradient(),
        _ => leaf.clone(),
    });
    require_alike(primal, &given, sides)?;
    Ok(tree::leaves(&given).into_iter().cloned().collect())
}

/// Records the node of closures whose parameters are `count` arguments, then the rule's others.
fn record(
    closures: &Closures,
    count: usize,
    y: &[&Array],
    derivatives: &[Array],
    reverse: bool,
) -> Result<Vec<Array>> {
    let outputs: Leaves = y.iter().copied().chain(derivatives).collect();
    let lifted = closures.lift_once(&outputs)?;
    let shared = || (0..count).chain(lifted.captured());
    let operands: Leaves = shared().map(|i| &lifted.region.operands[i]).collect();
    let zeros = captured_zeros(&lifted, count);
    lifted.record((4u8, count, y.len(), reverse, &zeros), &operands, || {
        let inputs = shared().chain(count..lifted.parameters);
        let rule = lifted.part(inputs, y.len(), &storages(&outputs[y.len()..]))?;
        Ok(Control::Custom {
            body: lifted.part(shared(), 0, &storages(y))?,
            rule: with_constants(&rule, &zeros)?,
            reverse,
        })
    })
}

/// The captures that are zero, by their position among the node's operands. A rule must see them
/// as constants, since adding any other fixed value would make it not linear.
fn captured_zeros(lifted: &Lifted, first: usize) -> Vec<(usize, Scalar)> {
    let zero = |(i, Array(node)): (usize, &Array)| {
        let zero = Scalar::of(node.ty.dtype, 0.0);
        let is_zero = match (&node.source, node.value.get()) {
            (Source::Constant(value), _) => *value == zero,
            (Source::Data, Some(value)) if node.ty.rank() == 0 => {
                value.bytes().is_ok_and(|bytes| bytes == zero.bytes())
            }
            _ => false,
        };
        (is_zero && node.ty.dtype.is_differentiable()).then_some((i, zero))
    };
    (first..).zip(lifted.captures()).filter_map(zero).collect()
}

/// The same region, with constants in place of the inputs at some positions.
fn with_constants(region: &Graph, constants: &[(usize, Scalar)]) -> Result<Arc<Graph>> {
    let mut builder = Builder::default();
    let mut inputs = builder.inputs_like(region);
    for &(position, value) in constants {
        inputs[position] = builder.full(value, &region.ty(region.inputs()[position]).shape);
    }
    let outputs = builder.inline(region, &inputs)?;
    Ok(Arc::new(builder.finish(outputs)))
}
