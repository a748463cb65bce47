//! Sparse arrays.

mod cases;
mod files;
mod scipy;
mod storage;
mod updates;
