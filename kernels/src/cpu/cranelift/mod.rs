//! The complete code generator: any function of the vector IR, on any x86-64 or AArch64 CPU,
//! with 128-bit vectors.
//!
//! Every register is one 128-bit value. Numbers narrower than the widest lie in its low lanes, and
//! the lanes above them hold anything. A mask spreads its lanes over the whole value, each all
//! ones or all zeros.

mod access;
mod libcalls;
mod ops;
#[cfg(test)]
mod tests;
mod translate;

use std::fmt::Display;
use std::sync::LazyLock;

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use jounce_ir::{Error, Result};

use super::vector::Function;

/// The bytes in a vector.
pub const BYTES: usize = 16;

/// Compiles a function for this CPU. The code can be loaded at any address of this process.
pub fn compile(function: &Function) -> Result<Vec<u8>> {
    compile_for(function, host()?)
}

/// A function in Cranelift's text form, CLIF.
pub fn text(function: &Function) -> Result<String> {
    Ok(translate::translate(function, host()?).to_string())
}

fn host() -> Result<&'static dyn TargetIsa> {
    static HOST: LazyLock<Result<OwnedTargetIsa>> =
        LazyLock::new(|| configure(cranelift_native::builder().map_err(failure)?));
    HOST.as_deref().map_err(Error::clone)
}

/// The oldest CPU of the host's family. It lacks instructions, so Cranelift takes other paths and
/// calls functions.
#[cfg(test)]
pub fn oldest() -> OwnedTargetIsa {
    configure(cranelift_native::builder_with_options(false).unwrap()).unwrap()
}

fn configure(target: isa::Builder) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for (name, value) in [
        // The vector IR arrives scheduled, so the mid-end would only cost time.
        ("opt_level", "none"),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("unwind_info", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(failure)?;
    }
    target.finish(settings::Flags::new(flags)).map_err(failure)
}

pub fn compile_for(function: &Function, isa: &dyn TargetIsa) -> Result<Vec<u8>> {
    let mut context = Context::for_function(translate::translate(function, isa));
    let compiled = context
        .compile(isa, &mut ControlPlane::default())
        .map_err(|error| failure(format!("{:?}", error.inner)))?;
    let mut code = compiled.code_buffer().to_vec();
    for relocation in compiled.buffer.relocs() {
        libcalls::resolve(&mut code, relocation)?;
    }
    Ok(code)
}

fn failure(cause: impl Display) -> Error {
    Error::new("compile", format!("Cranelift failed: {cause}"))
}
