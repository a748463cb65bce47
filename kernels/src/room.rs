//! Refuses a fallback that cannot fit. A system that overcommits would grant the memory, and then
//! kill the process that fills it.

#![allow(unsafe_code)] // Asks the C library for the size of memory.

use std::sync::LazyLock;

use jounce_ir::{Error, Fallback, Result};

use crate::Device;

/// Checks that each fallback's operand fits on the device as a dense array.
pub fn for_operands(fallbacks: &[Fallback], device: Device) -> Result<()> {
    let Some(fallback) = largest(fallbacks) else { return Ok(()) };
    let limits = device.gpu().map(|gpu| gpu.backend.limits());
    let most = limits.map_or(*MEMORY, |limits| limits.array_bytes.min(limits.allocation_bytes));
    require(fallback, bytes(fallback), most, device)
}

/// Checks that the host also has room for what is computed from them: `footprint` bytes at once.
/// A GPU says so itself when it has not.
pub fn for_work(
    fallbacks: &[Fallback],
    device: Device,
    footprint: impl FnOnce() -> usize,
) -> Result<()> {
    let fallback = largest(fallbacks).filter(|_| device == Device::CPU);
    fallback.map_or(Ok(()), |fallback| require(fallback, footprint(), *MEMORY, device))
}

fn largest(fallbacks: &[Fallback]) -> Option<&Fallback> {
    // Of equal ones this is the first.
    fallbacks.iter().rev().max_by_key(|fallback| bytes(fallback))
}

fn bytes(Fallback { ty, .. }: &Fallback) -> usize {
    ty.shape.elements().fixed().unwrap_or(0) * ty.dtype.size()
}

fn require(fallback: &Fallback, needed: usize, most: usize, device: Device) -> Result<()> {
    if needed <= most {
        return Ok(());
    }
    let cause = format!(
        "making {} dense needs {needed} bytes of memory, over the limit of {most} on {device}",
        fallback.ty
    );
    Err(Error::new(fallback.op, cause).at(fallback.origin))
}

/// The bytes of physical memory, or the limit of the process's container if that is less.
static MEMORY: LazyLock<usize> = LazyLock::new(|| {
    let limit = |path: &str| std::fs::read_to_string(path).ok()?.trim().parse().ok();
    let paths = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    paths.into_iter().filter_map(limit).chain(physical_memory()).min().unwrap_or(usize::MAX)
});

#[cfg(unix)]
fn physical_memory() -> Option<usize> {
    // SAFETY: the call only reads a setting of the system.
    let ask = |name| usize::try_from(unsafe { libc::sysconf(name) }).ok();
    ask(libc::_SC_PHYS_PAGES)?.checked_mul(ask(libc::_SC_PAGESIZE)?)
}

/// Windows does not overcommit, so there the allocation itself fails.
#[cfg(not(unix))]
fn physical_memory() -> Option<usize> {
    None
}
