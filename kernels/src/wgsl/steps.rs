//! Commands with their pipelines, which run as one submission.

use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use jounce_ir::Result;
use lru::LruCache;
use smallvec::SmallVec;
use wgpu::BufferUsages;

use super::backend::Gpu;
use super::bindings::{Bindings, Source, Staged};
use super::context::{Block, Context};
use super::pipeline::Pipeline;
use super::{dispatch_of, titled};
use crate::gpu::backend::{ALIGN, Place};
use crate::gpu::cache::lock;
use crate::gpu::script::Command;

/// A loop's arrays tend to take turns in a few allocations.
const BIND_GROUPS: NonZeroUsize = NonZeroUsize::new(4).unwrap();

pub struct Steps {
    context: Arc<Context>,
    steps: Vec<Step>,
    uniforms: Block,
    /// Runs can share these, since the queue takes one submission at a time.
    scratch: Vec<Block>,
}

struct Step {
    name: &'static str,
    pipeline: Arc<Pipeline>,
    bindings: Bindings,
    /// Its bytes of the uniforms.
    uniforms: Range<usize>,
    grid: [u32; 2],
    /// By the ids of the blocks that they bind.
    bind_groups: Mutex<LruCache<SmallVec<[u64; 8]>, wgpu::BindGroup>>,
}

impl Steps {
    pub fn new(
        Gpu { context, compiler, capacity, .. }: &Gpu,
        commands: &[Command],
        places: &[Place],
    ) -> Result<Self> {
        let (mut bound, mut keys, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for command in commands {
            let dispatch = dispatch_of(command)?;
            let bindings = Bindings::new(dispatch, places, *capacity)?;
            keys.push((dispatch.shader.clone(), bindings.pattern.clone()));
            names.push(dispatch.name);
            bound.push((dispatch, bindings));
        }
        let pipelines = compiler.pipelines(context, &keys, &names)?;
        let side = context.device.limits().max_compute_workgroups_per_dimension;
        let (mut steps, mut bytes) = (Vec::new(), Vec::<u8>::new());
        for ((dispatch, bindings), pipeline) in bound.into_iter().zip(pipelines) {
            let start = bytes.len();
            bytes.extend(bytemuck::cast_slice(&bindings.uniforms));
            let uniforms = start..bytes.len();
            bytes.resize(bytes.len().next_multiple_of(ALIGN), 0);
            let rows = (dispatch.groups as u32).div_ceil(side);
            let grid = [(dispatch.groups as u32).div_ceil(rows), rows];
            let (name, bind_groups) = (dispatch.name, Mutex::new(LruCache::new(BIND_GROUPS)));
            steps.push(Step { name, pipeline, bindings, uniforms, grid, bind_groups });
        }
        let uniforms =
            context.block(bytes.len(), BufferUsages::UNIFORM | BufferUsages::COPY_DST)?;
        context.checked("upload the kernels' arguments", || {
            context.queue.write_buffer(&uniforms.buffer, 0, &bytes);
            Ok(())
        })?;
        let scratch = scratch_sizes(&steps).into_iter().map(|bytes| context.storage(bytes));
        Ok(Self {
            context: context.clone(),
            scratch: scratch.collect::<Result<_>>()?,
            steps,
            uniforms,
        })
    }

    /// Queues all steps, as one submission.
    pub fn launch(&self, blocks: &[&Block]) -> Result<()> {
        let submit = || self.context.submit(|encoder| self.record(encoder, blocks));
        self.context.checked("run the program", submit).map(drop)
    }

    pub fn code(&self) -> String {
        self.steps.iter().map(|step| titled(step.name, &step.pipeline.text)).collect()
    }

    fn bind_group(&self, step: &Step, blocks: &[&Block]) -> wgpu::BindGroup {
        let windows = step.bindings.windows.iter().map(|window| match window.source {
            Source::Allocation(allocation) => (blocks[allocation], &window.bytes),
            Source::Scratch(scratch) => (&self.scratch[scratch], &window.bytes),
        });
        let ids = windows.clone().map(|(block, _)| block.id).collect();
        let create = || {
            let all = [(&self.uniforms, &step.uniforms)].into_iter().chain(windows);
            let all = all.chain(self.context.cut.get().map(|cut| (cut, &(0..4))));
            let entries: Vec<_> =
                (0..).zip(all).map(|(i, (block, at))| entry(i, block, at)).collect();
            self.context.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: Some(step.name),
                layout: &step.pipeline.layout,
                entries: &entries,
            })
        };
        lock(&step.bind_groups).get_or_insert(ids, create).clone()
    }

    fn record(&self, encoder: &mut wgpu::CommandEncoder, blocks: &[&Block]) {
        let ends = |staged: &Staged| {
            let array = (&blocks[staged.place.allocation].buffer, staged.place.offset as u64);
            let copy = (&self.scratch[staged.scratch].buffer, staged.offset as u64);
            (array, copy, staged.place.bytes as u64)
        };
        // Copies cannot be made within a pass, so a step that stages arrays has its own.
        let is_direct = |step: &Step| step.bindings.staged.is_empty();
        for steps in self.steps.chunk_by(|a, b| is_direct(a) && is_direct(b)) {
            let staged = &steps[0].bindings.staged;
            for (array, copy, bytes) in staged.iter().map(ends) {
                encoder.copy_buffer_to_buffer(array.0, array.1, copy.0, copy.1, bytes);
            }
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for step in steps {
                pass.set_pipeline(&step.pipeline.compute);
                pass.set_bind_group(0, &self.bind_group(step, blocks), &[]);
                pass.dispatch_workgroups(step.grid[0], step.grid[1], 1);
            }
            drop(pass);
            for (array, copy, bytes) in staged.iter().filter(|staged| staged.written).map(ends) {
                encoder.copy_buffer_to_buffer(copy.0, copy.1, array.0, array.1, bytes);
            }
        }
    }
}

fn entry<'a>(binding: u32, block: &'a Block, bytes: &Range<usize>) -> wgpu::BindGroupEntry<'a> {
    let (offset, size) = (bytes.start as u64, NonZeroU64::new(bytes.len() as u64));
    let window = wgpu::BufferBinding { buffer: &block.buffer, offset, size };
    wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(window) }
}

/// The most bytes that any step needs in each scratch buffer.
fn scratch_sizes(steps: &[Step]) -> Vec<usize> {
    let mut sizes = Vec::new();
    for staged in steps.iter().flat_map(|step| &step.bindings.staged) {
        sizes.resize(sizes.len().max(staged.scratch + 1), 0);
        sizes[staged.scratch] = sizes[staged.scratch].max(staged.offset + staged.place.bytes);
    }
    sizes
}
