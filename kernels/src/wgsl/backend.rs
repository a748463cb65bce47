//! The back end on wgpu: finds adapters, opens one, and moves data to and from it.

use std::sync::{Arc, OnceLock, mpsc};

use jounce_ir::Result;
use wgpu::{BufferUsages, DeviceType, Features};

use super::aliases::Variants;
use super::bindings::Capacity;
use super::context::{Block, Context};
use super::legalise::Dialect;
use super::pipeline::Compiler;
use super::{error, portable_limits, probe};
use crate::gpu::backend::{ALIGN, Allocation, Backend, Executable, Limits, Place};
use crate::gpu::script::Command;

/// The adapters, with the fastest kinds first.
fn adapters() -> &'static [wgpu::Adapter] {
    static ADAPTERS: OnceLock<Vec<wgpu::Adapter>> = OnceLock::new();
    ADAPTERS.get_or_init(|| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        // A user's debug build is no reason to load the driver's validation layers.
        descriptor.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(descriptor.with_env());
        let mut adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
        adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        });
        adapters
    })
}

fn name(adapter: &wgpu::Adapter) -> String {
    let info = adapter.get_info();
    format!("{} on {:?}", info.name, info.backend)
}

/// The names of the adapters, in the order of their numbers.
pub fn list() -> Vec<String> {
    adapters().iter().map(name).collect()
}

/// Opens an adapter.
pub fn open(number: usize) -> Result<Box<dyn Backend>> {
    let is_portable = match std::env::var("JOUNCE_WGPU_LIMITS").unwrap_or_default().as_str() {
        "" => false,
        "default" => true,
        other => {
            return Err(error(format!(
                "JOUNCE_WGPU_LIMITS can only be \"default\", not {other:?}"
            )));
        }
    };
    Ok(Box::new(Gpu::open(number, is_portable)?))
}

/// An open adapter. Its clones share it.
#[derive(Clone)]
pub struct Gpu {
    name: String,
    limits: Limits,
    pub capacity: Capacity,
    pub context: Arc<Context>,
    pub compiler: Arc<Compiler>,
}

impl Gpu {
    /// With WebGPU's default limits and no subgroups if `is_portable`, else with all that it has.
    pub fn open(number: usize, is_portable: bool) -> Result<Self> {
        let adapter = adapters().get(number).ok_or_else(|| match adapters().len() {
            0 => error("there is no adapter: no Vulkan, Metal or DirectX 12 driver was found"),
            count => error(format!("there is no adapter {number}: the last is {}", count - 1)),
        })?;
        let (name, info) = (name(adapter), adapter.get_info());
        if !adapter.features().contains(Features::SHADER_INT64) {
            return Err(error(format!("{name} lacks 64-bit integers")));
        }
        let mut wanted = Features::SHADER_INT64 | Features::SHADER_F64;
        let has_fixed_subgroups = info.subgroup_min_size == info.subgroup_max_size;
        wanted.set(Features::SUBGROUP, has_fixed_subgroups && !is_portable);
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wanted,
            required_limits: if is_portable { wgpu::Limits::default() } else { adapter.limits() },
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))
            .map_err(|why| error(format!("cannot open {name}: {why}")))?;
        let (limits, capacity) = limits_of(&device, &info);
        if limits.threads < 256 || limits.shared_bytes < 16 << 10 {
            return Err(error(format!("{name} lacks groups of 256 threads that share 16 KiB")));
        }
        let context = Arc::new(Context::new(device, queue));
        let compiler = Arc::new(Compiler::new(Dialect::FAITHFUL));
        let mut gpu = Self { name, limits, capacity, context, compiler };
        let dialect = probe::dialect(&gpu)?;
        if dialect.cuts_loops {
            let cut = gpu.context.storage(ALIGN)?;
            gpu.context.cut.get_or_init(|| cut);
            gpu.capacity.bindings -= 1;
        }
        Ok(Self { compiler: Arc::new(Compiler::new(dialect)), ..gpu })
    }

    fn read(&self, from: &Block, bytes: &mut [u8]) -> Result<()> {
        let (context, from) = (&self.context, &from.buffer);
        let size = bytes.len().next_multiple_of(4);
        let copy = &context.block(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?.buffer;
        let failure = |why: &dyn std::fmt::Display| error(format!("cannot read an array: {why}"));
        context.checked("read an array", || {
            let submission = context
                .submit(|encoder| encoder.copy_buffer_to_buffer(from, 0, copy, 0, size as u64))?;
            // Whichever thread polls the device runs the callback.
            let (sender, receiver) = mpsc::channel();
            copy.map_async(wgpu::MapMode::Read, .., move |mapped| drop(sender.send(mapped)));
            context.wait(submission)?;
            receiver.recv().map_err(|why| failure(&why))?.map_err(|why| failure(&why))?;
            let view = copy.get_mapped_range(..).map_err(|why| failure(&why))?;
            bytes.copy_from_slice(&view[..bytes.len()]);
            Ok(())
        })
    }

    /// Fails once any loop has been cut short, since its result may have spread to any array.
    fn check_loops(&self) -> Result<()> {
        let mut cut = [0; 4];
        self.context.cut.get().map_or(Ok(()), |block| self.read(block, &mut cut))?;
        if cut == [0; 4] {
            return Ok(());
        }
        Err(error(format!(
            "{} ended a long loop early, so its results are wrong: use a newer driver",
            self.name
        )))
    }
}

fn limits_of(device: &wgpu::Device, info: &wgpu::AdapterInfo) -> (Limits, Capacity) {
    let (limits, features) = (device.limits(), device.features());
    let aligned = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX) / ALIGN * ALIGN;
    let allocation_bytes = aligned(limits.max_buffer_size);
    // Shaders number the cells of a binding in 32 bits.
    let bytes = aligned(limits.max_storage_buffer_binding_size.min(u32::MAX.into()));
    let bindings = (limits.max_storage_buffers_per_shader_stage)
        .min(limits.max_buffers_and_acceleration_structures_per_shader_stage - 1)
        .min(limits.max_bindings_per_bind_group - 1);
    let threads =
        limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    let has_subgroups = features.contains(Features::SUBGROUP);
    let limits = Limits {
        threads: 1 << threads.ilog2(),
        shared_bytes: limits.max_compute_workgroup_storage_size as usize,
        // Any run of 32 threads lies within a larger subgroup, and no group is smaller.
        subgroup: if has_subgroups { info.subgroup_min_size.min(32) as usize } else { 1 },
        array_bytes: bytes.min(allocation_bytes),
        allocation_bytes,
        f64: features.contains(Features::SHADER_F64),
        ..portable_limits()
    };
    let capacity = Capacity { bindings: bindings as usize, bytes: limits.array_bytes };
    (limits, capacity)
}

impl Backend for Gpu {
    fn description(&self) -> String {
        self.name.clone()
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn allocate(&self, bytes: usize) -> Result<Allocation> {
        let limit = self.limits.allocation_bytes;
        if bytes > limit {
            return Err(error(format!(
                "cannot allocate {bytes} bytes: the device's limit for a buffer is {limit}"
            )));
        }
        // wgpu frees a dropped buffer only once it has seen the end of the work that used it.
        let storage = || self.context.storage(bytes);
        Ok(Box::new(storage().or_else(|_| self.wait().and_then(|()| storage()))?))
    }

    fn upload(&self, bytes: &[u8], to: &Allocation) -> Result<()> {
        let (context, to) = (&self.context, &Block::of(to)?.buffer);
        // Copies move whole words.
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        context.checked("upload an array", || {
            context.queue.write_buffer(to, 0, words);
            if !rest.is_empty() {
                let mut last = [0; 4];
                last[..rest.len()].copy_from_slice(rest);
                context.queue.write_buffer(to, words.len() as u64, &last);
            }
            // wgpu holds a copy of the data until it has been submitted.
            if bytes.len() >= 1 << 20 { context.submit(|_| {}).map(drop) } else { Ok(()) }
        })
    }

    fn download(&self, from: &Allocation, bytes: &mut [u8]) -> Result<()> {
        if bytes.is_empty() {
            return self.wait();
        }
        self.read(Block::of(from)?, bytes)?;
        self.check_loops()
    }

    fn wait(&self) -> Result<()> {
        let context = &self.context;
        context.checked("finish the queued work", || context.wait(context.submit(|_| {})?))?;
        self.check_loops()
    }

    fn prepare(&self, commands: &[Command], places: &[Place]) -> Result<Box<dyn Executable>> {
        Ok(Box::new(Variants::new(self, commands, places)?))
    }
}
