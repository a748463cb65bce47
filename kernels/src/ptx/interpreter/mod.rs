//! A driver for tests, which interprets PTX text where there is no card.
//!
//! It knows the instructions that the printer emits, with the meaning that the PTX ISA gives them,
//! and refuses all others. It is stricter than a card: a stray or misaligned access, a race in
//! shared memory, and a barrier or shuffle that some threads miss are errors, and fresh memory is
//! poisoned. It leaves the checking of types to `ptxas`.

mod arithmetic;
mod decode;
mod machine;
mod memory;
mod parse;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};

use jounce_ir::{Error, Result};

use self::decode::Kernel;
use self::memory::{CAPACITY, Global};
use super::driver::{Call, Driver, Pointer};
use super::portable_limits;
use crate::gpu::backend::Limits;
use crate::gpu::cache::lock;

/// The threads in a warp.
const WARP: usize = 32;
/// The most threads in a group.
const MOST_THREADS: usize = 1024;
/// The most bytes of shared memory that a kernel may declare.
const MOST_SHARED: usize = 48 << 10;

/// One register in each thread of a warp. Whoever reads it ignores the bits above its own type.
type Row = [u64; WARP];

/// A result whose error is a cause that has yet to be given its kernel and line.
type Outcome<T = ()> = Result<T, String>;

/// An imaginary `sm_80` card, which does its work as soon as it is queued.
#[derive(Default)]
pub struct Interpreter {
    memory: Mutex<Global>,
}

fn error(cause: impl Into<String>) -> Error {
    Error::new("ptx", cause)
}

fn error_at(kernel: &str, line: usize, cause: &str) -> Error {
    error(format!("kernel {kernel}, line {line}: {cause}"))
}

impl Driver for Interpreter {
    type Kernel = Arc<Kernel>;
    type Replay = ();

    fn description(&self) -> String {
        "PTX interpreter".into()
    }

    fn limits(&self) -> Limits {
        Limits {
            // Few, so that small tests reach the schedules for large arrays.
            resident_threads: 8192,
            array_bytes: CAPACITY,
            allocation_bytes: CAPACITY,
            ..portable_limits()
        }
    }

    fn allocate(&self, bytes: usize) -> Result<Pointer> {
        lock(&self.memory).allocate(bytes).map_err(error)
    }

    fn free(&self, pointer: Pointer) {
        lock(&self.memory).free(pointer);
    }

    fn upload(&self, bytes: &[u8], to: Pointer) -> Result<()> {
        lock(&self.memory).bytes(to, bytes.len()).map_err(error)?.copy_from_slice(bytes);
        Ok(())
    }

    fn download(&self, from: Pointer, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(lock(&self.memory).bytes(from, bytes.len()).map_err(error)?);
        Ok(())
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn load(&self, ptx: &str, entry: &str) -> Result<Self::Kernel> {
        parse::kernel(ptx, entry).map(Arc::new)
    }

    fn launch<'a>(
        &self,
        (): &mut (),
        _bases: &[Pointer],
        calls: &dyn Fn() -> Vec<Call<'a, Self::Kernel>>,
    ) -> Result<()>
    where
        Self::Kernel: 'a,
    {
        calls().into_iter().try_for_each(|call| match call {
            Call::Kernel { kernel, groups, threads, args } => {
                machine::launch(kernel, groups, threads as usize, &args, &mut lock(&self.memory))
            }
            Call::Product(..) => Err(error("the interpreter has no library of products")),
        })
    }
}
