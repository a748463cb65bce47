//! The compiler of jounce, from an IR graph to code that runs: fusion, kernels and devices.
//!
//! This crate knows nothing of derivatives or of the `Array` type.

mod buffer;
mod cpu;
mod dense;
mod device;
mod emit;
mod fusion;
mod gpu;
mod kernel;
mod lanes;
mod layout;
mod math;
mod memory;
mod outline;
pub mod profile;
mod program;
mod ptx;
mod ranks;
mod room;
mod stages;
mod wgsl;
mod widen;

pub use buffer::{Buffer, require_room, vec_with_room};
pub use cpu::generator::{Generator, clear_kernel_cache, kernels_compiled};
pub use cpu::pool::threads;
pub use device::Device;
pub use emit::{Target, emit};
pub use outline::{Outline, OutlineStep, Producer, outline};
pub use program::{Buffers, Dump, Program};
pub use ranks::{Ranks, collectively, join_ranks, leave_ranks};
pub use stages::host_steps;
