//! NVIDIA's driver, which is loaded at run time if the machine has one.

#![allow(unsafe_code)] // The driver has only a C interface.

mod blas;
mod context;
mod graph;
mod module;
mod order;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result};
use jounce_ir::{Error, Result};
use smallvec::SmallVec;

use self::context::{Context, Queue};
use self::graph::Graphs;
use self::module::Kernel;
use super::driver::{Call, Driver, MAX_ARGS, Pointer};
use super::printer::MAX_PARAMS_BEFORE_8_1;
use crate::gpu::backend::{Limits, Place};
use crate::gpu::script::Command;

/// The oldest driver that has every function used here. `cudarc` panics at a missing one.
const OLDEST_DRIVER: i32 = 12_000;

/// An open card.
pub struct Cuda {
    context: Arc<Context>,
    name: String,
    limits: Limits,
    max_args: usize,
}

fn error(cause: impl Into<String>) -> Error {
    Error::new("cuda", cause)
}

/// The result of a call to the driver, with an error that says what it was meant to do.
fn explain<T>(doing: &str, result: Result<T, DriverError>) -> Result<T> {
    result.map_err(|failure| {
        // The toolkit's stub of the driver fails to describe its own failures.
        let reason = match failure.error_string() {
            Ok(text) => text.to_string_lossy().into_owned(),
            Err(_) => format!("{:?}", failure.0),
        };
        error(format!("cannot {doing}: {reason}"))
    })
}

fn check(doing: &str, status: CUresult) -> Result<()> {
    explain(doing, status.result())
}

/// The newest CUDA that the driver supports, as 1000 × major + 10 × minor.
fn driver_version() -> Result<i32> {
    // SAFETY: this only loads NVIDIA's library, whose initialisers ask nothing of us.
    if !unsafe { sys::is_culib_present() } {
        return Err(error("NVIDIA's driver (libcuda) is not installed"));
    }
    let mut version = 0;
    // SAFETY: the library is there, and the pointer is to a local.
    check("read the driver's version", unsafe { sys::cuDriverGetVersion(&mut version) })?;
    Ok(version)
}

/// Starts the driver, and finds its cards.
fn devices() -> Result<Vec<CUdevice>> {
    let version = driver_version()?;
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(error(format!("the driver has CUDA {major}.{minor}, but 12.0 is needed")));
    }
    explain("start the driver", result::init())?;
    let count = explain("count the cards", result::device::get_count())?;
    (0..count).map(|number| explain("find a card", result::device::get(number))).collect()
}

fn name(device: CUdevice) -> Result<String> {
    explain("read a card's name", result::device::get_name(device))
}

/// The names of the cards, in the order of their numbers.
pub fn names() -> Result<Vec<String>> {
    devices()?.into_iter().map(name).collect()
}

fn attribute(device: CUdevice, attribute: Attribute) -> Result<usize> {
    // SAFETY: the driver gave us this device.
    let value = unsafe { result::device::get_attribute(device, attribute) };
    Ok(explain("read a card's limits", value)? as usize)
}

impl Cuda {
    pub fn open(number: usize) -> Result<Self> {
        let devices = devices()?;
        let Some(&device) = devices.get(number) else {
            return Err(error(format!("there is no card {number}: found {}", devices.len())));
        };
        let (name, read) = (name(device)?, |which| attribute(device, which));
        let generation = read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        if generation < 7 {
            return Err(error(format!(
                "{name} has compute capability {generation}, but 7 is needed"
            )));
        }
        let revision = read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let version = driver_version()?;
        let library = blas::Api::find(version, [generation, revision]);
        let context = Arc::new(Context::new(device, library)?);
        // SAFETY: the driver gave us this device.
        let memory = explain("read a card's size", unsafe { result::device::total_mem(device) })?;
        let limits = Limits {
            threads: read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            shared_bytes: read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?,
            subgroup: read(Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
            resident_threads: read(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
                * read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            array_bytes: memory,
            allocation_bytes: memory,
            f64: true,
            tensor_cores: generation >= 8,
            library_products: library.is_some(),
        };
        let max_args = if version < 12_010 { MAX_PARAMS_BEFORE_8_1 } else { MAX_ARGS };
        Ok(Self { context, name, limits, max_args })
    }
}

/// Puts calls on the queue, one by one.
fn issue(queue: &mut Queue, calls: &[Call<Kernel>]) -> Result<()> {
    calls.iter().try_for_each(|call| match call {
        Call::Kernel { kernel, groups, threads, args } => {
            let mut params: SmallVec<[*mut c_void; 16]> =
                args.iter().map(|arg| std::ptr::from_ref(arg).cast_mut().cast()).collect();
            let (function, params, stream) = (kernel.function(), params.as_mut_ptr(), queue.stream);
            let (x, width, none) = (*groups, *threads, null_mut());
            // SAFETY: there is a pointer to 64 bits for each parameter, which the driver copies
            // before it returns. The schedules keep a kernel within the arrays that it is handed.
            let status = unsafe {
                sys::cuLaunchKernel(function, x, 1, 1, width, 1, 1, 0, stream, params, none)
            };
            check("launch a kernel", status)
        }
        Call::Product(product, arrays) => queue.blas()?.multiply(product, *arrays),
    })
}

impl Driver for Cuda {
    type Kernel = Kernel;
    type Replay = Graphs;

    fn description(&self) -> String {
        self.name.clone()
    }

    fn limits(&self) -> Limits {
        self.limits.clone()
    }

    fn max_args(&self) -> usize {
        self.max_args
    }

    fn allocate(&self, bytes: usize) -> Result<Pointer> {
        let _queue = self.context.queue()?;
        // SAFETY: the context is current, and nothing reads the memory as a Rust value.
        explain(&format!("allocate {bytes} bytes"), unsafe { result::malloc_sync(bytes) })
    }

    fn free(&self, pointer: Pointer) {
        // A fault of the queue is permanent, so the next call that can report it will.
        if let Ok(_idle) = self.context.idle_queue() {
            // SAFETY: `allocate` gave this pointer, and the work that used it is done.
            unsafe { sys::cuMemFree_v2(pointer) };
        }
    }

    fn upload(&self, bytes: &[u8], to: Pointer) -> Result<()> {
        let queue = self.context.queue()?;
        // SAFETY: `bytes` stays borrowed until the queue has finished. CUDA does not promise to
        // have read pageable memory any sooner.
        let queued = unsafe { result::memcpy_htod_async(to, bytes, queue.stream) };
        queue.wait().and(explain("copy to the card", queued))
    }

    fn download(&self, from: Pointer, bytes: &mut [u8]) -> Result<()> {
        let queue = self.context.queue()?;
        // SAFETY: `bytes` stays borrowed until the queue has finished.
        let queued = unsafe { result::memcpy_dtoh_async(bytes, from, queue.stream) };
        queue.wait().and(explain("copy from the card", queued))
    }

    fn wait(&self) -> Result<()> {
        self.context.idle_queue().map(drop)
    }

    fn load(&self, ptx: &str, entry: &str) -> Result<Kernel> {
        Kernel::load(&self.context, ptx, entry)
    }

    fn replay(&self, commands: &[Command], places: &[Place]) -> Graphs {
        Graphs::new(order::Footprints::new(commands, places))
    }

    fn launch<'a>(
        &self,
        graphs: &mut Graphs,
        bases: &[Pointer],
        calls: &dyn Fn() -> Vec<Call<'a, Kernel>>,
    ) -> Result<()>
    where
        Kernel: 'a,
    {
        graphs.launch(&self.context, bases, calls)
    }
}
