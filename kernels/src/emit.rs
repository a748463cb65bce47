//! The code of a graph as text, with no need for a device.

use jounce_ir::{Graph, Result};

use crate::Program;
use crate::cpu::generator::{Generator, list_clif};
use crate::gpu::program::{ptx_text, wgsl_text};

/// A language for generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// PTX, for NVIDIA cards from `sm_80` on.
    Ptx,
    /// WGSL, within the default limits of WebGPU.
    Wgsl,
    /// Cranelift's IR, for this CPU with 128-bit vectors. Precompiled routines, such as matrix
    /// products, have none.
    Clif,
}

/// The source text of all the kernels of a graph, at typical counts of entries if it has sparse
/// values. It needs no device.
pub fn emit(source: &Graph, target: Target) -> Result<String> {
    match target {
        Target::Ptx => ptx_text(source),
        Target::Wgsl => wgsl_text(source),
        // A stage with run-time sizes compiles nothing until it runs or is dumped.
        Target::Clif => {
            list_clif(|| Program::compile_with(source, Generator::Cranelift).map(|p| p.dump()))
        }
    }
}
