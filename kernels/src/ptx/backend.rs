//! The back end that compiles shaders to PTX, and runs them through a [`Driver`].

use std::hash::BuildHasher;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{env, fs};

use jounce_ir::{Error, Result};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::driver::{Call, Driver, Pointer};
use super::{dispatches, printer};
use crate::gpu::backend::{Allocation, Backend, Executable, Limits, Place};
use crate::gpu::cache::{Cache, lock};
use crate::gpu::script::{Command, Dispatch};
use crate::gpu::shader::Shader;

/// How many kernels stay loaded after the last program that uses them has gone.
const CACHED_KERNELS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// A driver, with the kernels that it has loaded.
pub struct PtxBackend<D: Driver> {
    driver: Arc<D>,
    limits: Limits,
    kernels: Cache<Arc<Shader>, D::Kernel>,
}

/// What an [`Allocation`] holds.
struct Memory<D: Driver> {
    driver: Arc<D>,
    pointer: Pointer,
}

impl<D: Driver> Drop for Memory<D> {
    fn drop(&mut self) {
        self.driver.free(self.pointer);
    }
}

fn pointer<D: Driver>(allocation: &Allocation) -> Result<Pointer> {
    let memory = allocation.downcast_ref::<Memory<D>>();
    Ok(memory.ok_or_else(|| Error::new("cuda", "the memory belongs to another device"))?.pointer)
}

impl<D: Driver> PtxBackend<D> {
    pub fn new(driver: D) -> Self {
        let kernels = Cache::new(CACHED_KERNELS);
        Self { limits: driver.limits(), driver: Arc::new(driver), kernels }
    }

    /// The kernel of each dispatch.
    fn kernels(&self, commands: &[Command]) -> Result<Vec<D::Kernel>> {
        let dispatches: Vec<_> = dispatches(commands).collect();
        let shaders: Vec<_> = dispatches.iter().map(|dispatch| dispatch.shader.clone()).collect();
        self.kernels.get_all(&shaders, |at| self.compile(dispatches[at]))
    }

    /// Loads a shader, and leaves its text in the folder that `JOUNCE_PTX_DUMP` names, if any.
    fn compile(&self, Dispatch { name, shader, .. }: &Dispatch) -> Result<D::Kernel> {
        let (count, most) = (printer::param_count(shader), self.driver.max_args());
        if count > most {
            let cause = format!(
                "a kernel takes {count} arrays and offsets, but the driver allows {most}; \
                 stack small operands into one array"
            );
            return Err(Error::new("cuda", cause));
        }
        let entry = printer::entry_name(name, FxBuildHasher.hash_one(shader) as usize);
        let ptx = printer::module([(entry.as_str(), &**shader)]);
        if let Some(folder) = env::var_os("JOUNCE_PTX_DUMP") {
            let path = Path::new(&folder).join(format!("{entry}.ptx"));
            fs::create_dir_all(folder).and_then(|()| fs::write(&path, &ptx)).map_err(|error| {
                Error::new("JOUNCE_PTX_DUMP", format!("cannot write {}: {error}", path.display()))
            })?;
        }
        self.driver.load(&ptx, &entry)
    }
}

impl<D: Driver> Backend for PtxBackend<D> {
    fn description(&self) -> String {
        self.driver.description()
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn allocate(&self, bytes: usize) -> Result<Allocation> {
        let pointer = self.driver.allocate(bytes)?;
        Ok(Box::new(Memory { driver: self.driver.clone(), pointer }))
    }

    fn upload(&self, bytes: &[u8], to: &Allocation) -> Result<()> {
        if bytes.is_empty() { Ok(()) } else { self.driver.upload(bytes, pointer::<D>(to)?) }
    }

    fn download(&self, from: &Allocation, bytes: &mut [u8]) -> Result<()> {
        if bytes.is_empty() {
            self.wait()
        } else {
            self.driver.download(pointer::<D>(from)?, bytes)
        }
    }

    fn wait(&self) -> Result<()> {
        self.driver.wait()
    }

    fn prepare(&self, commands: &[Command], places: &[Place]) -> Result<Box<dyn Executable>> {
        Ok(Box::new(Prepared {
            replay: Mutex::new(self.driver.replay(commands, places)),
            kernels: self.kernels(commands)?,
            commands: commands.to_vec(),
            places: places.to_vec(),
            driver: self.driver.clone(),
        }))
    }
}

struct Prepared<D: Driver> {
    /// It refers to the kernels, so it is dropped before them.
    replay: Mutex<D::Replay>,
    /// One for each dispatch.
    kernels: Vec<D::Kernel>,
    commands: Vec<Command>,
    places: Vec<Place>,
    driver: Arc<D>,
}

impl<D: Driver> Prepared<D> {
    fn calls(&self, bases: &[Pointer]) -> Vec<Call<'_, D::Kernel>> {
        let address = |array: usize| {
            let Place { allocation, offset, .. } = self.places[array];
            bases[allocation] + offset as Pointer
        };
        let mut kernels = self.kernels.iter();
        let calls = self.commands.iter().map(|command| match command {
            Command::Dispatch(Dispatch { shader, groups, ports, params, .. }) => Call::Kernel {
                kernel: kernels.next().expect("each dispatch has a kernel"),
                groups: *groups as u32,
                threads: shader.threads as u32,
                args: (ports.iter().map(|&array| address(array)))
                    .chain(params.iter().map(|&param| param as u64))
                    .collect(),
            },
            Command::Product(product) => {
                let [(a, _), (b, _)] = product.operands;
                Call::Product(product, [a, b, product.result].map(address))
            }
        });
        calls.collect()
    }
}

impl<D: Driver> Executable for Prepared<D> {
    fn launch(&self, allocations: &[&Allocation]) -> Result<()> {
        let mut bases = SmallVec::<[Pointer; 32]>::with_capacity(allocations.len());
        for allocation in allocations {
            bases.push(pointer::<D>(allocation)?);
        }
        self.driver.launch(&mut lock(&self.replay), &bases, &|| self.calls(&bases))
    }

    fn code(&self) -> String {
        super::text(&self.commands)
    }
}
