//! WGSL, and the back end that runs it through wgpu.
//!
//! `bindings` fits a dispatch's arrays into a device's bindings, `legalise`, `cells` and
//! `doubles` say how to do what WGSL lacks, and `print` writes the text. None of those needs wgpu.

// Without the back end, nothing reads where the bindings lie.
#![cfg_attr(not(feature = "wgpu"), allow(dead_code))]

#[cfg(feature = "wgpu")]
mod aliases;
#[cfg(feature = "wgpu")]
mod backend;
mod bindings;
mod cells;
#[cfg(feature = "wgpu")]
mod context;
mod doubles;
mod legalise;
mod library;
#[cfg(feature = "wgpu")]
mod pipeline;
mod print;
#[cfg(feature = "wgpu")]
mod probe;
#[cfg(feature = "wgpu")]
mod steps;
#[cfg(all(test, feature = "wgpu"))]
mod tests;

use jounce_ir::{Error, Result};

#[cfg(feature = "wgpu")]
pub use self::backend::{list, open};
use self::bindings::{Bindings, Capacity};
use self::legalise::Dialect;
use crate::gpu::backend::{Limits, Place};
use crate::gpu::script::{Command, Dispatch};

const PORTABLE: Capacity = Capacity { bindings: 8, bytes: 128 << 20 };

/// What WebGPU promises of every device, with `f64`.
pub fn portable_limits() -> Limits {
    Limits {
        threads: 256,
        shared_bytes: 16 << 10,
        subgroup: 1,
        resident_threads: 1 << 16,
        array_bytes: PORTABLE.bytes,
        allocation_bytes: 256 << 20,
        f64: true,
        tensor_cores: false,
        library_products: false,
    }
}

/// The WGSL of some commands, for a device with [`portable_limits`].
pub fn text(commands: &[Command], places: &[Place]) -> Result<String> {
    let module = |command| {
        let dispatch = dispatch_of(command)?;
        let bindings = Bindings::new(dispatch, places, PORTABLE)?;
        let text = print::module(&dispatch.shader, &bindings.pattern, Dialect::FAITHFUL)?;
        Ok(titled(dispatch.name, &text))
    };
    commands.iter().map(module).collect()
}

fn titled(name: &str, module: &str) -> String {
    format!("// {name}\n{module}\n")
}

fn dispatch_of(command: &Command) -> Result<&Dispatch> {
    match command {
        Command::Dispatch(dispatch) => Ok(dispatch),
        Command::Product(_) => Err(error("there is no library of matrix products")),
    }
}

fn error(cause: impl Into<String>) -> Error {
    Error::new("wgpu", cause)
}
