//! Sparse arrays: csr and csc matrices, and row-sparse arrays of any rank.
//!
//! A sparse array is an [`Array`](crate::Array) with another [`Storage`](crate::Storage), and every
//! op takes it. One that has no sparse form works by making it dense, which
//! [`stats`](crate::stats) counts and [`forbid_fallbacks`] makes an error.

mod construct;
mod fallbacks;
mod files;
mod ops;
mod parts;
mod sampling;

use std::cell::Cell;
use std::thread::LocalKey;

pub use crate::graph::sparse_var as var;
pub use construct::*;
pub use fallbacks::forbid_fallbacks;
pub(crate) use fallbacks::{forbids_fallbacks, permit};
pub use files::{read_libsvm, read_libsvm_files, read_matrix_market};
pub use ops::*;
pub(crate) use sampling::{is_sampling, keeping_zero};

/// Runs `work` with a flag of this thread set.
pub(crate) fn with_flag<T>(flag: &'static LocalKey<Cell<bool>>, work: impl FnOnce() -> T) -> T {
    struct Restore(&'static LocalKey<Cell<bool>>, bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    let _restore = Restore(flag, flag.replace(true));
    work()
}
