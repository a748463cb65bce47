//! PTX, and the back end that runs it through the CUDA driver.

#[cfg(any(feature = "cuda", feature = "ptx-interpreter"))]
mod backend;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(any(feature = "cuda", feature = "ptx-interpreter"))]
pub mod driver;
#[cfg(feature = "ptx-interpreter")]
mod interpreter;
mod printer;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashSet;

use crate::gpu::backend::Limits;
use crate::gpu::script::{Command, Dispatch};
#[cfg(any(feature = "cuda", feature = "ptx-interpreter"))]
use {crate::gpu::backend::Backend, backend::PtxBackend, jounce_ir::Result};

/// The limits of an `sm_80` card without cuBLAS.
pub fn portable_limits() -> Limits {
    Limits {
        threads: 1024,
        shared_bytes: 48 << 10,
        subgroup: 32,
        // An A100 has 108 multiprocessors.
        resident_threads: 108 * 2048,
        array_bytes: isize::MAX as usize,
        allocation_bytes: isize::MAX as usize,
        f64: true,
        tensor_cores: true,
        library_products: false,
    }
}

/// The PTX module of some commands, with one entry point for each distinct shader.
pub fn text(commands: &[Command]) -> String {
    let mut seen = FxHashSet::default();
    let distinct = dispatches(commands).filter(|dispatch| seen.insert(&dispatch.shader));
    let entries: Vec<_> = (distinct.enumerate())
        .map(|(number, dispatch)| (printer::entry_name(dispatch.name, number), &*dispatch.shader))
        .collect();
    printer::module(entries.iter().map(|(name, shader)| (name.as_str(), *shader)))
}

/// The names of the cards, in the order of their numbers.
#[cfg(feature = "cuda")]
pub fn list() -> Vec<String> {
    cuda::names().unwrap_or_default()
}

/// Opens a card.
#[cfg(feature = "cuda")]
pub fn open(number: usize) -> Result<Box<dyn Backend>> {
    Ok(Box::new(PtxBackend::new(cuda::Cuda::open(number)?)))
}

/// Opens the interpreter, behind the same back end as a card.
#[cfg(feature = "ptx-interpreter")]
pub fn open_interpreter() -> Result<Box<dyn Backend>> {
    Ok(Box::new(PtxBackend::new(interpreter::Interpreter::default())))
}

fn dispatches(commands: &[Command]) -> impl Iterator<Item = &Dispatch> {
    commands.iter().filter_map(|command| match command {
        Command::Dispatch(dispatch) => Some(dispatch),
        Command::Product(_) => None,
    })
}
