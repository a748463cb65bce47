//! Which call of the user's a node or an error stems from.

use std::cell::Cell;
use std::hash::Hash;
use std::panic::Location;
use std::path::Path;

use jounce_ir::{Origin, Result};

use super::Array;

thread_local! {
    static CURRENT: Cell<Option<Origin>> = const { Cell::new(None) };
    /// The innermost transform that is tracing a function.
    static TRANSFORM: Cell<Option<Origin>> = const { Cell::new(None) };
}

/// The outermost op that is being built on this thread.
#[inline]
pub(crate) fn current() -> Option<Origin> {
    CURRENT.get()
}

/// What to blame for a call of the public function `name`.
#[track_caller]
#[inline]
pub(crate) fn caller(name: &'static str) -> Option<Origin> {
    if let Some(outer) = current() {
        return Some(outer);
    }
    let at = Location::caller();
    Some(Origin::new(name, if at.file().ends_with("function.rs") { users_line(at) } else { at }))
}

/// An op that is passed by name, as in `vmap(linalg::inv)`, is called from the standard library.
/// The transform's line is then the one that the user wrote.
#[cold]
fn users_line(at: &'static Location<'static>) -> &'static Location<'static> {
    let is_passed = Path::new(at.file()).ends_with("core/src/ops/function.rs");
    TRANSFORM.get().filter(|_| is_passed).map_or(at, |transform| transform.at)
}

/// Makes a transform the innermost one, and returns the one that was.
pub(crate) fn replace_transform(transform: Option<Origin>) -> Option<Origin> {
    TRANSFORM.replace(transform)
}

/// An origin as part of a key. Its addresses are quicker to write than its texts.
#[inline]
pub(crate) fn site(origin: Option<Origin>) -> impl Hash {
    origin.map(|origin| (origin.op.as_ptr(), std::ptr::from_ref(origin.at)))
}

/// Runs the body of a public op. Its nodes and its error are blamed on the caller, unless the
/// op is part of a composite.
#[track_caller]
#[inline]
pub(crate) fn named(name: &'static str, build: impl FnOnce() -> Result<Array>) -> Array {
    let origin = caller(name);
    let _restore = Restore(CURRENT.replace(origin));
    build().unwrap_or_else(|error| Array::failed(error.at(origin)))
}

/// Like [`named`], for an op with several results. Each carries the error.
#[track_caller]
pub(crate) fn named_parts<const N: usize>(
    name: &'static str,
    build: impl FnOnce() -> Result<[Array; N]>,
) -> [Array; N] {
    try_named(name, build)
        .unwrap_or_else(|error| std::array::from_fn(|_| Array::failed(error.clone())))
}

/// Like [`named`], for any result. An error is returned, with the caller's line.
#[track_caller]
pub(crate) fn try_named<T>(name: &'static str, build: impl FnOnce() -> Result<T>) -> Result<T> {
    let origin = caller(name);
    let _restore = Restore(CURRENT.replace(origin));
    build().map_err(|error| error.at(origin))
}

struct Restore(Option<Origin>);

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}
