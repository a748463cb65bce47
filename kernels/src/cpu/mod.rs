//! The CPU back end.

mod builder;
mod code;
#[cfg(test)]
mod conformance;
mod cranelift;
pub mod generator;
pub mod launch;
pub mod native;
mod passes;
pub mod pool;
pub mod program;
pub mod routines;
mod schedule;
mod staging;
mod vector;
mod wide;
