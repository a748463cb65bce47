//! Factorisations and Fourier transforms of slices.
//!
//! The libraries behind them are generic, and slow to compile. This crate instantiates them once,
//! behind functions that are not generic, so that it builds beside the others.

pub mod fourier;

pub mod linalg;
mod memory;
pub mod product;
mod threads;

pub use memory::OutOfMemory;
pub use threads::Threads;
