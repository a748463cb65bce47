//! Loops whose body is traced once, whatever the number of steps.

use jounce_ir::{Control, Dim, Error, Origin, Result, Storage, Type};

use super::closure::{Closures, Invariants, require_alike, require_truth, storages};
use super::finish;
use crate::array::{Array, caller};
use crate::ops::{ToDim, differ, random};
use crate::stream::{self, Counter};
use crate::tree::{self, Leaves, Tree};

/// Runs `body` on each slice of `xs` along their first axis. Each step gets the carry of the one
/// before, and gives the next carry and an output. Returns the last carry and the stacked outputs.
///
/// `body` is traced once, on arrays that have no values, so the graph and the time to compile it
/// do not depend on the number of steps. It must keep the structure, shapes and dtypes of the
/// carry. The loop has derivatives of any order, in both modes.
///
/// ```
/// # use jounce::prelude::*;
/// let add = |total: &Array, x: &Array| (total + x, total.clone());
/// let (total, before) = scan(add, &array(0), &array([1, 2, 3]));
/// assert_eq!((total.item::<i32>()?, before.to_vec::<i32>()?), (6, vec![0, 1, 3]));
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn scan<C: Tree, X: Tree, Y: Tree>(
    body: impl FnOnce(&C, &X) -> (C, Y),
    init: &C,
    xs: &X,
) -> (C, Y) {
    Scan { len: common_length(xs), reverse: false, origin: caller("scan") }.run(body, init, xs)
}

/// Like [`scan`], from the last slice to the first. Each output lines up with its slice.
///
/// ```
/// # use jounce::prelude::*;
/// let add = |total: &Array, x: &Array| (total + x, total + x);
/// assert_eq!(scan_reverse(add, &array(0), &array([1, 2, 3])).1.to_vec::<i32>()?, [6, 5, 3]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn scan_reverse<C: Tree, X: Tree, Y: Tree>(
    body: impl FnOnce(&C, &X) -> (C, Y),
    init: &C,
    xs: &X,
) -> (C, Y) {
    let origin = caller("scan_reverse");
    Scan { len: common_length(xs), reverse: true, origin }.run(body, init, xs)
}

/// Applies `body` to its own result `steps` times: a [`scan`] with no slices and no outputs. In a
/// [`Graph`](crate::Graph), `steps` may be a named dimension.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(iterate(10, |x: &Array| x * 2, &array(1)).item::<i32>()?, 1024);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn iterate<C: Tree>(steps: impl ToDim, body: impl FnOnce(&C) -> C, init: &C) -> C {
    let scan = Scan { len: Ok(steps.to_dim()), reverse: false, origin: caller("iterate") };
    scan.run(|carry, ()| (body(carry), ()), init, &()).0
}

struct Scan {
    len: Result<Dim>,
    reverse: bool,
    origin: Option<Origin>,
}

impl Scan {
    fn run<C: Tree, X: Tree, Y: Tree>(
        &self,
        body: impl FnOnce(&C, &X) -> (C, Y),
        init: &C,
        xs: &X,
    ) -> (C, Y) {
        let slices = match &self.len {
            Ok(_) => Tree::map(xs, slice_like),
            Err(error) => tree::failed(xs, error.clone().at(self.origin)),
        };
        let (closures, ((next, ys), end)) = Closures::run(self.origin, |trace| {
            (body(&trace.parameters(init), &trace.parameters(&slices)), stream::take(0))
        });
        let results = self.record(&closures, [init, &next], xs, &ys, end);
        finish(&(init.clone(), ys), results, self.origin)
    }

    fn record<C: Tree>(
        &self,
        closures: &Closures,
        [init, next]: [&C; 2],
        xs: &impl Tree,
        ys: &impl Tree,
        end: Result<Counter>,
    ) -> Result<Vec<Array>> {
        let len = self.len.clone()?;
        require_kept(init, next)?;
        let state = State::of(closures, len.fixed(), end?)?;
        let (mut carries, mut outputs) = (tree::leaves(init), tree::leaves(next));
        let own = carries.len();
        carries.extend(state.as_ref().map(|state| &state.first));
        outputs.extend(state.as_ref().map(|state| &state.next));
        outputs.extend(tree::leaves(ys));

        let is_entered = len.fixed().is_some_and(|steps| steps > 0);
        let invariants = if is_entered { Invariants::Hoisted } else { Invariants::Enclosed };
        let mut lifted = closures.lift(&outputs, invariants)?;
        lifted.is_symbolic |= len.as_int().is_none();
        let xs: Vec<_> = xs.leaves().iter().map(|x| x.to_storage(Storage::Dense)).collect();
        let operands: Leaves =
            lifted.captures().iter().chain(carries.iter().copied()).chain(&xs).collect();
        let mut results =
            lifted.record((0u8, own, xs.len(), &len, self.reverse), &operands, || {
                let (slices, state) = (own..own + xs.len(), own + xs.len()..lifted.parameters);
                let mut stored = storages(&carries);
                stored.resize(outputs.len(), Storage::Dense);
                let inputs = lifted.captured().chain(0..own).chain(state).chain(slices);
                Ok(Control::Scan {
                    body: lifted.part(inputs, 0, &stored)?,
                    fixed: lifted.captures().len(),
                    carries: carries.len(),
                    len: len.clone(),
                    reverse: self.reverse,
                })
            })?;
        results.drain(own..carries.len());
        Ok(results)
    }
}

/// The length of the first axis, which all leaves must share.
fn common_length(xs: &impl Tree) -> Result<Dim> {
    let refusal = |cause: String| Error::new("scan", cause);
    let mut first: Option<(&Type, &Dim)> = None;
    for (i, x) in tree::leaves(xs).into_iter().enumerate() {
        let ty = x.ty()?;
        let no_axis = || refusal(format!("leaf {i} of xs is {ty}, which has no axis to run along"));
        let len = ty.shape.first().ok_or_else(no_axis)?;
        let (other, known) = *first.get_or_insert((ty, len));
        if differ(known, len) {
            return Err(refusal(format!(
                "leaf 0 of xs ({other}) has {known} slices, but leaf {i} ({ty}) has {len}"
            )));
        }
        if known.as_int().is_none() && len.as_int().is_some() {
            first = Some((ty, len));
        }
    }
    let empty = || refusal("xs has no arrays to give the number of steps; use iterate".into());
    first.map(|(_, len)| len.clone()).ok_or_else(empty)
}

/// An array with the type and the placement of one slice of `x`.
fn slice_like(x: &Array) -> Array {
    let Type { dtype, shape, .. } = &x.0.ty;
    x.beside(Array::filled(&Type::new(*dtype, shape[1..].iter().cloned().collect()), 0.0))
}

/// Checks that a body keeps its carry. A dense leaf stays dense, whatever the body makes of it.
fn require_kept<C: Tree>(init: &C, next: &C) -> Result<()> {
    require_alike(init, next, ["the carry", "the body's result"])?;
    for (i, (old, new)) in tree::leaves(init).into_iter().zip(tree::leaves(next)).enumerate() {
        let (old, new) = (old.ty()?, new.ty()?);
        if old.storage.is_sparse() && old.storage != new.storage {
            let cause = format!(
                "leaf {i} is {old} in the carry, but {new} in the body's result; convert one with \
                 to_storage"
            );
            return Err(Error::new("scan", cause));
        }
    }
    Ok(())
}

/// The state of the random stream, as one more carry.
struct State {
    first: Array,
    next: Array,
}

impl State {
    /// That of a body that leaves its stream at `end`, if it draws. A known number of steps takes
    /// the counters that a plain loop would. Any other takes one, as the key of a new stream.
    fn of(closures: &Closures, steps: Option<usize>, end: Counter) -> Result<Option<Self>> {
        let Some(draws) = closures.draws else { return Ok(None) };
        if let Some(all) = steps.and_then(|steps| draws.repeated(steps)) {
            return Ok(Some(Self { first: all.operand()?, next: end.into_operand() }));
        }
        closures.forbid_seeds()?;
        // Each step has an upper word of its own, and counts its draws in the lower one.
        Ok(Some(Self { first: random::fork()?, next: end.state + crate::array([0u32, 0, 1, 0]) }))
    }
}

/// Applies `body` to its own result for as long as `test` gives true, which may be never.
///
/// Both are traced once, as for [`scan`], and `test` returns a 0-d bool. The loop has derivatives
/// in forward mode. For reverse mode, bound the steps with `scan`, or give a [`custom_vjp`] rule.
///
/// ```
/// # use jounce::prelude::*;
/// let power = while_loop(|x: &Array| x.lt(100), |x: &Array| x * 2, &array(1));
/// assert_eq!(power.item::<i32>()?, 128);
/// # Ok::<(), jounce::Error>(())
/// ```
///
/// [`custom_vjp`]: crate::custom_vjp
#[track_caller]
pub fn while_loop<C: Tree>(
    test: impl FnOnce(&C) -> Array,
    body: impl FnOnce(&C) -> C,
    init: &C,
) -> C {
    let origin = caller("while_loop");
    let (closures, (goes_on, next, end)) = Closures::run(origin, |trace| {
        let carry = trace.parameters(init);
        (test(&carry), body(&carry), stream::take(0))
    });
    let record = || {
        closures.forbid_collectives()?;
        require_kept(init, &next)?;
        require_truth(&goes_on, "the result of the test")?;
        let state = State::of(&closures, None, end?)?;
        let (mut carries, mut outputs) = (tree::leaves(init), tree::leaves(&next));
        carries.extend(state.as_ref().map(|state| &state.first));
        outputs.extend(state.as_ref().map(|state| &state.next));
        outputs.push(&goes_on);

        let lifted = closures.lift(&outputs, Invariants::Enclosed)?;
        let operands: Leaves = lifted.captures().iter().chain(carries.iter().copied()).collect();
        lifted.record((1u8, carries.len()), &operands, || {
            let inputs = || lifted.captured().chain(0..lifted.parameters);
            Ok(Control::While {
                test: lifted.part(inputs(), carries.len(), &[Storage::Dense])?,
                body: lifted.part(inputs(), 0, &storages(&carries))?,
            })
        })
    };
    finish(init, record(), origin)
}
