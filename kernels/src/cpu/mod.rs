//! The CPU back end.

mod blocks;
mod builder;
mod code;
#[cfg(test)]
mod conformance;
mod cranelift;
pub mod generator;
pub mod launch;
mod looping;
mod native;
mod passes;
pub mod pool;
pub mod program;
mod region;
mod reuse;
pub mod routines;
mod schedule;
mod staging;
mod vector;
mod wide;
