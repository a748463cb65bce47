//! Sparse arrays.

mod cases;
mod derivatives;
mod files;
mod graphs;
mod scipy;
mod storage;
mod updates;
