//! Refuses work that cannot fit in memory. A system that overcommits would grant the memory, and
//! then kill the process that fills it.

#![allow(unsafe_code)] // Asks the C library for the size of memory.

use std::fs::read_to_string;
use std::path::Path;
use std::sync::LazyLock;

use jounce_ir::{Error, Fallback, Result};

use crate::Device;

/// Any machine has this much, so a small program never asks how much there is.
const SURELY_THERE: usize = 32 << 20;

/// The host's limit, if this many bytes are over it.
pub fn exceeded_limit(bytes: usize) -> Option<usize> {
    (bytes > SURELY_THERE && bytes > *MEMORY).then(|| *MEMORY)
}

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

/// The bytes of physical memory, or the limit of the process's control group if that is less, and
/// of swap.
static MEMORY: LazyLock<usize> = LazyLock::new(|| {
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = groups.lines().filter_map(|line| group_limit(Path::new("/sys/fs/cgroup"), line));
    let memory = limits.chain(physical_memory()).min().unwrap_or(usize::MAX);
    // Where swap grows on demand, as on macOS, it counts as much as memory.
    memory.saturating_add(swap().unwrap_or(memory))
});

/// The least limit on the group that a line of `/proc/self/cgroup` names, and on those above it.
/// A container may see its own group as the root.
fn group_limit(mount: &Path, line: &str) -> Option<usize> {
    let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
    let (root, file) = match controllers {
        "" => (mount.to_owned(), "memory.max"),
        "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
        _ => return None,
    };
    let limit = |group| read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
    Path::new(group).ancestors().filter_map(limit).min()
}

fn swap() -> Option<usize> {
    let sizes = read_to_string("/proc/meminfo").ok()?;
    let line = sizes.lines().find_map(|line| line.strip_prefix("SwapTotal:"))?;
    line.split_whitespace().next()?.parse::<usize>().ok()?.checked_mul(1024)
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_has_the_least_limit_of_those_that_hold_it() {
        let mount = std::env::temp_dir().join(format!("jounce-groups-{}", std::process::id()));
        let files = [
            ("jobs/memory.max", "2000\n"),
            ("jobs/ours/memory.max", "max\n"),
            ("jobs/small/memory.max", "1000\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ];
        for (file, limit) in files {
            std::fs::create_dir_all(mount.join(file).parent().unwrap()).unwrap();
            std::fs::write(mount.join(file), limit).unwrap();
        }
        let lines =
            ["0::/jobs/ours", "0::/jobs/small", "0::/", "4:memory:/docker/1f", "1:cpu:/jobs"];
        let limits = lines.map(|line| group_limit(&mount, line));
        std::fs::remove_dir_all(mount).unwrap();
        assert_eq!(limits, [Some(2000), Some(1000), None, Some(3000), None]);
    }
}
