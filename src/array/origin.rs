//! Which call of the user's a node or an error stems from.

use std::cell::Cell;
use std::panic::Location;

use jounce_ir::{Origin, Result};

use super::Array;

thread_local! {
    static CURRENT: Cell<Option<Origin>> = const { Cell::new(None) };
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
    current().or(Some(Origin::new(name, Location::caller())))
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
