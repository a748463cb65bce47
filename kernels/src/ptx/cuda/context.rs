//! A card's primary context, and the one stream that all work goes through.

use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard};

use cudarc::driver::result;
use cudarc::driver::sys::{self, CUcontext, CUdevice, CUstream, CUstream_flags};
use jounce_ir::Result;

use super::blas::{Api, Blas};
use super::{check, error, explain};
use crate::gpu::cache::lock;

/// All that was made in a context keeps it alive.
pub struct Context {
    device: CUdevice,
    raw: CUcontext,
    queue: Mutex<Queue>,
}

// SAFETY: any thread may use the driver's handles once it has bound their context. The stream and
// the cuBLAS handle are behind a lock.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

/// The stream. Its lock keeps other threads' work out of a capture.
pub struct Queue {
    pub stream: CUstream,
    library: Option<&'static Api>,
    blas: Option<Blas>,
}

impl Context {
    pub fn new(device: CUdevice, library: Option<&'static Api>) -> Result<Self> {
        // SAFETY: the driver gave us this device.
        let raw = explain("open the card", unsafe { result::primary_ctx::retain(device) })?;
        let queue = Mutex::new(Queue { stream: null_mut(), library, blas: None });
        let context = Self { device, raw, queue };
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: `queue` makes the context current, and the pointer is to a field that is locked.
        let status = unsafe { sys::cuStreamCreate(&mut context.queue()?.stream, flags) };
        check("create a stream", status)?;
        Ok(context)
    }

    /// Makes this the calling thread's context. Other libraries may change that between our calls.
    pub fn bind(&self) -> Result<()> {
        // SAFETY: the context is retained until `self` is dropped.
        check("use the card", unsafe { sys::cuCtxSetCurrent(self.raw) })
    }

    /// Binds the context, and locks its queue.
    pub fn queue(&self) -> Result<MutexGuard<'_, Queue>> {
        self.bind()?;
        Ok(lock(&self.queue))
    }

    /// Like [`Self::queue`], and waits until all its work is done.
    pub fn idle_queue(&self) -> Result<MutexGuard<'_, Queue>> {
        let queue = self.queue()?;
        queue.wait()?;
        Ok(queue)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Ok(mut queue) = self.queue() {
            let _ = queue.wait();
            queue.blas = None;
            if !queue.stream.is_null() {
                // SAFETY: the stream is ours, and is not used again.
                unsafe { sys::cuStreamDestroy_v2(queue.stream) };
            }
        }
        // SAFETY: this matches the one retention in `new`.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

impl Queue {
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream lives as long as its queue.
        check("finish the queued work", unsafe { sys::cuStreamSynchronize(self.stream) })
    }

    /// cuBLAS takes long to start, so that waits for the first product.
    pub fn blas(&mut self) -> Result<&Blas> {
        match &mut self.blas {
            Some(blas) => Ok(blas),
            empty => {
                let library = self.library.ok_or_else(|| error("cuBLAS is not installed"))?;
                Ok(empty.insert(Blas::new(library, self.stream)?))
            }
        }
    }
}
