//! Compiles shaders to pipelines, and keeps the latest.

#![allow(unsafe_code)] // Turns off wgpu's checks of loops and divisions.

use std::num::NonZeroUsize;
use std::sync::Arc;

use jounce_ir::Result;

use super::bindings::{self, Route};
use super::context::Context;
use super::legalise::Dialect;
use super::{error, print};
use crate::gpu::cache::Cache;
use crate::gpu::shader::Shader;

const CACHED: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// All that a pipeline depends on, for one device.
pub type Key = (Arc<Shader>, Vec<Route>);

pub struct Pipeline {
    pub compute: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    pub text: String,
}

pub struct Compiler {
    pub dialect: Dialect,
    cache: Cache<Key, Arc<Pipeline>>,
}

impl Compiler {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, cache: Cache::new(CACHED) }
    }

    /// The pipeline of each key, whose name goes into errors.
    pub fn pipelines(
        &self,
        context: &Context,
        keys: &[Key],
        names: &[&str],
    ) -> Result<Vec<Arc<Pipeline>>> {
        self.cache.get_all(keys, |at| self.compile(context, names[at], &keys[at]))
    }

    fn compile(&self, context: &Context, name: &str, key: &Key) -> Result<Arc<Pipeline>> {
        let (device, (shader, pattern)) = (&context.device, key);
        let text = print::module(shader, pattern, self.dialect)?;
        let doing = format!("compile the kernel `{name}`");
        let (module, messages) = shader_module(context, &doing, &text);
        let module = module.map_err(|failure| error(failure.cause + &messages))?;
        context.checked(&doing, || {
            let layout = bind_group_layout(
                device,
                bindings::count(pattern) + usize::from(self.dialect.cuts_loops),
            );
            let layouts = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                bind_group_layouts: &[Some(&layout)],
                ..Default::default()
            });
            let compute = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(name),
                layout: Some(&layouts),
                module: &module,
                entry_point: Some("main"),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            });
            Ok(Arc::new(Pipeline { compute, layout, text }))
        })
    }
}

/// A validated module, and what the compiler had to say.
fn shader_module(
    context: &Context,
    doing: &str,
    text: &str,
) -> (Result<wgpu::ShaderModule>, String) {
    let mut messages = String::new();
    let module = context.checked(doing, || {
        let source = wgpu::ShaderSource::Wgsl(text.into());
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: false,
            int_div_checks: false,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        let descriptor = wgpu::ShaderModuleDescriptor { label: None, source };
        // SAFETY: every loop of the shader IR counts up to a bound, and no integer division is by
        // zero or overflows. Accesses to memory are still checked.
        let module = unsafe { context.device.create_shader_module_trusted(descriptor, checks) };
        let info = pollster::block_on(module.get_compilation_info());
        messages.extend(info.messages.iter().flat_map(|message| ["\n", &message.message]));
        Ok(module)
    });
    (module, messages)
}

/// The uniforms, and then so many storage bindings.
fn bind_group_layout(device: &wgpu::Device, storage: usize) -> wgpu::BindGroupLayout {
    let entry = |binding| {
        let ty = match binding {
            0 => wgpu::BufferBindingType::Uniform,
            _ => wgpu::BufferBindingType::Storage { read_only: false },
        };
        let ty =
            wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
        let visibility = wgpu::ShaderStages::COMPUTE;
        wgpu::BindGroupLayoutEntry { binding, visibility, ty, count: None }
    };
    let entries: Vec<_> = (0..=storage as u32).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    })
}
