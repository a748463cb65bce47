//! Sparse arrays.

mod cases;
mod storage;
mod updates;
