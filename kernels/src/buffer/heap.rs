//! The memory of a GPU, on loan from a pool.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use jounce_ir::{Error, Result};

use super::recycle::{Pool, size_class};
use crate::device::Gpu;
use crate::gpu::backend::{ALIGN, Allocation};

/// The most bytes that a GPU's pool keeps idle.
const MOST_IDLE: usize = 32 << 30;

/// The free allocations of one GPU. The last to be freed is used first, so a loop meets the same
/// addresses again and its launches can be replayed.
pub(crate) struct Heap(Mutex<Pool<Allocation>>);

/// An allocation with undefined contents, which goes back to its pool when dropped.
pub(crate) struct Lease {
    pub gpu: &'static Gpu,
    capacity: usize,
    allocation: Option<Allocation>,
}

impl Heap {
    pub fn new() -> Self {
        Self(Mutex::new(Pool::new(MOST_IDLE)))
    }

    fn pool(&self) -> MutexGuard<'_, Pool<Allocation>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lease {
    /// Room for at least `len` bytes.
    pub fn new(gpu: &'static Gpu, len: usize) -> Result<Self> {
        let most = gpu.backend.limits().allocation_bytes / ALIGN * ALIGN;
        let refuse = |why: &str| {
            Error::new("allocate", format!("cannot allocate {len} bytes on {}: {why}", gpu.device))
        };
        if len > most {
            return Err(refuse(&format!("its limit for one allocation is {most} bytes")));
        }
        let class = size_class(len.max(ALIGN)).and_then(|len| len.checked_next_multiple_of(ALIGN));
        let capacity = class.map_or(most, |class| class.min(most));
        let allocation = gpu.heap.pool().take(capacity, |_| gpu.backend.allocate(capacity));
        let allocation = allocation.map_err(|error| refuse(&error.cause))?;
        Ok(Self { gpu, capacity, allocation: Some(allocation) })
    }

    pub fn allocation(&self) -> &Allocation {
        self.allocation.as_ref().expect("it is held until the lease ends")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(allocation) = self.allocation.take() {
            self.gpu.heap.pool().give(allocation, self.capacity, Instant::now());
        }
    }
}
