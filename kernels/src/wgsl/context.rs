//! An open wgpu device, whose every failure is an error.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use jounce_ir::Result;
use wgpu::{BufferUsages, ErrorFilter};

use super::error;
use crate::gpu::backend::Allocation;
use crate::gpu::cache::lock;

/// The host waits when it is this many submissions ahead, since each holds on to memory.
const MAX_QUEUED: usize = 64;

pub struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Where shaders report a loop that was cut short, if the driver does that.
    pub cut: OnceLock<Block>,
    /// The first failure that no call was there to catch. No result can be trusted after it.
    fault: Arc<OnceLock<String>>,
    queued: Mutex<VecDeque<wgpu::SubmissionIndex>>,
}

/// A buffer that is freed when dropped, even if cached bind groups still name it.
pub struct Block {
    pub buffer: wgpu::Buffer,
    /// No other block ever has the same.
    pub id: u64,
}

impl Block {
    pub fn of(allocation: &Allocation) -> Result<&Self> {
        allocation.downcast_ref().ok_or_else(|| error("the memory belongs to another device"))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.buffer.destroy();
    }
}

impl Context {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let fault = Arc::new(OnceLock::new());
        let (uncaught, lost) = (fault.clone(), fault.clone());
        device.on_uncaptured_error(Arc::new(move |failure| {
            uncaught.get_or_init(|| describe(&failure));
        }));
        device.set_device_lost_callback(move |_, why| {
            lost.get_or_init(|| format!("the device was lost: {why}"));
        });
        Self { device, queue, cut: OnceLock::new(), fault, queued: Mutex::default() }
    }

    /// Makes calls to wgpu, which reports failures through scopes, callbacks and panics.
    pub fn checked<T>(&self, doing: &str, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let outcome = catch_unwind(AssertUnwindSafe(calls));
        let mut caught = None;
        for scope in scopes.into_iter().rev() {
            caught = caught.or(pollster::block_on(scope.pop()).as_ref().map(describe));
        }
        let cause = match (self.fault.get().cloned().or(caught), outcome) {
            (None, Ok(result)) => return result,
            (Some(cause), _) => cause,
            (None, Err(panic)) => {
                panic.downcast::<String>().map_or("wgpu panicked".into(), |text| *text)
            }
        };
        Err(error(format!("cannot {doing}: {cause}")))
    }

    pub fn block(&self, bytes: usize, usage: BufferUsages) -> Result<Block> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let size = bytes as u64;
        let descriptor =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let create = || Ok(self.device.create_buffer(&descriptor));
        let buffer = self.checked(&format!("allocate {bytes} bytes"), create)?;
        Ok(Block { buffer, id: NEXT_ID.fetch_add(1, Ordering::Relaxed) })
    }

    /// Memory for arrays.
    pub fn storage(&self, bytes: usize) -> Result<Block> {
        self.block(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    /// Queues what `record` encodes.
    pub fn submit(
        &self,
        record: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<wgpu::SubmissionIndex> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        let submission = self.queue.submit([encoder.finish()]);
        let submission = submission.ok_or_else(|| error("the queue refused the commands"))?;
        let mut queued = lock(&self.queued);
        queued.push_back(submission.clone());
        let oldest = if queued.len() > MAX_QUEUED { queued.pop_front() } else { None };
        drop(queued);
        oldest.map_or(Ok(()), |oldest| self.wait(oldest))?;
        Ok(submission)
    }

    pub fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: None };
        self.device.poll(wait).map(drop).map_err(|why| error(format!("cannot wait: {why}")))
    }
}

fn describe(failure: &wgpu::Error) -> String {
    match failure {
        wgpu::Error::OutOfMemory { .. } => "the device is out of memory".into(),
        wgpu::Error::Validation { description, .. } | wgpu::Error::Internal { description, .. } => {
            description.split_whitespace().collect::<Vec<_>>().join(" ")
        }
    }
}
