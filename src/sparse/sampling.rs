//! Dense formulas that are only ever evaluated at a pattern.
//!
//! `relu` is a `select` on `x <= 0`, which is dense for a sparse `x`. Restricting the formula to
//! the pattern of `x` makes it sparse again, and lowering then computes its steps only there. So
//! those steps must never be stored, and are marked as they are built.

use std::cell::Cell;
use std::sync::Arc;

use jounce_ir::{DType, Op, Result, Scalar, Sparse, evaluate};

use crate::array::{Array, Source};
use crate::cache::lock;
use crate::ops::Arg;

thread_local! {
    static SAMPLING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the nodes that this thread builds are steps of such a formula.
#[inline]
pub(crate) fn is_sampling() -> bool {
    SAMPLING.get()
}

/// Builds such a formula.
pub(super) fn sampled<T>(build: impl FnOnce() -> T) -> T {
    super::with_flag(&SAMPLING, build)
}

/// Builds an elementwise function of `args`. The result is sparse if all the arrays among them
/// are, and the function keeps zero at zero with these scalars.
#[inline]
pub(crate) fn keeping_zero(args: &[Arg], build: impl FnOnce() -> Result<Array>) -> Result<Array> {
    let mut arrays = arrays(args).peekable();
    let are_sparse = arrays.peek().is_some() && arrays.all(Array::is_sparse);
    // Within a larger formula, only the whole needs to keep zero.
    if !are_sparse || is_sampling() {
        return build();
    }
    restrict_if_zero(sampled(build)?, args)
}

#[cold]
fn restrict_if_zero(mut result: Array, args: &[Arg]) -> Result<Array> {
    if result.ty()?.storage.is_sparse() {
        return Ok(result);
    }
    if at_zero(&result).is_some_and(|value| !value.to::<bool>()) {
        return Ok(result.restricted_to(&joint_pattern(args)));
    }
    if let Some(node) = Arc::get_mut(&mut result.0) {
        node.is_sampled = false;
    }
    Ok(result.computed_if_due())
}

fn arrays<'a>(args: &[Arg<'a>]) -> impl Iterator<Item = &'a Array> {
    args.iter().filter_map(|arg| if let Arg::Array(array) = *arg { Some(array) } else { None })
}

/// An array that stores whatever one of the sparse operands does.
fn joint_pattern(args: &[Arg]) -> Array {
    let join = |a: Array, b: Array| match Arc::ptr_eq(&a.0, &b.0) {
        true => a,
        false => a.astype(DType::Bool) | b.astype(DType::Bool),
    };
    arrays(args).cloned().reduce(join).expect("an operand is sparse")
}

/// The value of a formula where its sparse operands store nothing, if that is one known scalar.
/// The recursion is as deep as one composite.
fn at_zero(x: &Array) -> Option<Scalar> {
    match &x.0.source {
        _ if x.is_sparse() => Some(Scalar::of(x.0.ty.dtype, 0.0)),
        Source::Constant(value) => Some(*value),
        Source::Op(op) if x.0.is_sampled && op.is_elementwise() => {
            let operands = lock(&x.0.operands).clone();
            Some(evaluate(op, &operands.iter().map(at_zero).collect::<Option<Vec<_>>>()?))
        }
        _ => None,
    }
}

impl Array {
    /// This array, which is zero wherever `pattern` stores nothing, stored like it.
    pub(super) fn restricted_to(&self, pattern: &Self) -> Self {
        Self::apply(Op::Sparse(Sparse::Restrict), &[self, pattern])
    }
}
