//! Making it an error for an op to work by making a sparse operand dense.

use std::cell::Cell;

use jounce_ir::{Error, Fallback, Result};

thread_local! {
    static FORBIDDEN: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, in which a program that would make a sparse operand dense fails before it starts,
/// with an error that names the op and its line.
///
/// It covers what this thread computes within `work`, so read the results there. An explicit
/// [`to_storage`](crate::Array::to_storage) is allowed. Outside, [`stats`](crate::stats) counts
/// such fallbacks.
///
/// ```
/// # use jounce::prelude::*;
/// let x = array([[0.0f32, 2.0]]).to_storage(Storage::Csr);
/// assert!(sparse::forbid_fallbacks(|| eval(&x.sin())).is_ok());
/// assert!(sparse::forbid_fallbacks(|| eval(&x.cos())).is_err());
/// ```
pub fn forbid_fallbacks<T>(work: impl FnOnce() -> T) -> T {
    super::with_flag(&FORBIDDEN, work)
}

#[inline]
pub(crate) fn forbids_fallbacks() -> bool {
    FORBIDDEN.get()
}

/// The error for a fallback, if this thread forbids them.
pub(crate) fn permit(Fallback { op, origin, ty }: &Fallback) -> Result<()> {
    if !forbids_fallbacks() {
        return Ok(());
    }
    let cause = format!(
        "would make a sparse operand ({ty}) dense, and fallbacks are forbidden; convert it with \
         to_storage if that is meant"
    );
    Err(Error::new(op, cause).at(*origin))
}
