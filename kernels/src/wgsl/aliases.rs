//! Runs in which one allocation is both an input and a result.
//!
//! WGSL forbids two bindings to share memory that is written, and wgpu does not check that. A
//! driver may then move a load from one past a store to the other. So a run that updates state in
//! place gets shaders that reach the old and the new array through one binding.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use jounce_ir::Result;
use lru::LruCache;
use rustc_hash::FxHashMap;

use super::backend::Gpu;
use super::context::Block;
use super::steps::Steps;
use crate::gpu::backend::{Allocation, Executable, Place};
use crate::gpu::cache::lock;
use crate::gpu::script::Command;

/// Which parts of a state are overwritten seldom changes from run to run.
const VARIANTS: NonZeroUsize = NonZeroUsize::new(4).unwrap();

/// Some of a run's allocations, each with one that is written and has the same memory.
type Aliases = Vec<(usize, usize)>;

/// Commands, with their steps for each way in which allocations have coincided.
pub struct Variants {
    gpu: Gpu,
    commands: Vec<Command>,
    places: Vec<Place>,
    /// The allocations that some command writes.
    written: Vec<usize>,
    distinct: Arc<Steps>,
    aliased: Mutex<LruCache<Aliases, Arc<Steps>>>,
}

impl Variants {
    pub fn new(gpu: &Gpu, commands: &[Command], places: &[Place]) -> Result<Self> {
        let arrays = commands.iter().flat_map(Command::arrays).filter(|&(_, writes)| writes);
        let mut written: Vec<_> = arrays.map(|(array, _)| places[array].allocation).collect();
        written.sort_unstable();
        written.dedup();
        Ok(Self {
            distinct: Arc::new(Steps::new(gpu, commands, places)?),
            aliased: Mutex::new(LruCache::new(VARIANTS)),
            gpu: gpu.clone(),
            commands: commands.to_vec(),
            places: places.to_vec(),
            written,
        })
    }

    /// The steps for a run on these blocks.
    pub fn steps(&self, blocks: &[&Block]) -> Result<Arc<Steps>> {
        let writers: FxHashMap<_, _> = self.written.iter().map(|&at| (blocks[at].id, at)).collect();
        let stand_in = |at: usize| writers.get(&blocks[at].id).copied().unwrap_or(at);
        let pairs = (0..blocks.len()).map(|at| (at, stand_in(at)));
        let aliases: Aliases = pairs.filter(|(at, other)| at != other).collect();
        if aliases.is_empty() {
            return Ok(self.distinct.clone());
        }
        let compile = || {
            let merge = |place: &Place| Place { allocation: stand_in(place.allocation), ..*place };
            let places: Vec<_> = self.places.iter().map(merge).collect();
            Steps::new(&self.gpu, &self.commands, &places).map(Arc::new)
        };
        lock(&self.aliased).try_get_or_insert(aliases, compile).cloned()
    }
}

impl Executable for Variants {
    fn launch(&self, allocations: &[&Allocation]) -> Result<()> {
        let blocks: Vec<_> = allocations.iter().copied().map(Block::of).collect::<Result<_>>()?;
        self.steps(&blocks)?.launch(&blocks)
    }

    fn code(&self) -> String {
        self.distinct.code()
    }
}
