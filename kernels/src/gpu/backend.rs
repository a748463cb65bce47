//! What a GPU driver has to provide.

use std::any::Any;

use jounce_ir::Result;

use super::script::Command;

/// Every allocation, and every array in one, starts at a multiple of this many bytes and is padded
/// to one.
pub const ALIGN: usize = 256;

/// What the schedules must know of a device. Limits on bindings and on the shape of a grid are met
/// by the back end itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most threads in a group: at least 256.
    pub threads: usize,
    /// The most bytes that a group may share: at least 16 KiB.
    pub shared_bytes: usize,
    /// The consecutive threads that can swap registers: a power of two, and 1 if none can.
    pub subgroup: usize,
    /// About how many threads it takes to keep the device busy.
    pub resident_threads: usize,
    /// The most bytes in an array that a shader touches.
    pub array_bytes: usize,
    /// The most bytes in an allocation.
    pub allocation_bytes: usize,
    /// Whether it has `f64`. If not, its back end emulates that, for values on the way to a result.
    pub f64: bool,
    /// Whether it has [`Stmt::Mma`](super::shader::Stmt::Mma).
    pub tensor_cores: bool,
    /// Whether it runs [`Command::Product`].
    pub library_products: bool,
}

/// A block of device memory, which only its own back end can look into. Dropping it frees it once
/// the work that has been queued is done.
pub type Allocation = Box<dyn Any + Send + Sync>;

/// Where an array lies during a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// Which of the run's allocations.
    pub allocation: usize,
    pub offset: usize,
    pub bytes: usize,
}

/// An open GPU. It has one queue, which all threads share and which runs in order, so an
/// allocation can be used again as soon as its last use has been queued.
///
/// Every failure, of this call or of work queued earlier, is an error that names its cause.
pub trait Backend: Send + Sync {
    /// The hardware's name.
    fn description(&self) -> String;

    fn limits(&self) -> &Limits;

    /// Memory with undefined contents. `bytes` is a positive multiple of [`ALIGN`].
    fn allocate(&self, bytes: usize) -> Result<Allocation>;

    /// Queues a copy of `bytes`, which may have any length, to the start of an allocation.
    fn upload(&self, bytes: &[u8], to: &Allocation) -> Result<()>;

    /// Waits for the queue, and fills `bytes` from the start of an allocation.
    fn download(&self, from: &Allocation, bytes: &mut [u8]) -> Result<()>;

    /// Waits for the queue.
    fn wait(&self) -> Result<()>;

    /// Compiles commands. `places` has the place of each of their arrays.
    fn prepare(&self, commands: &[Command], places: &[Place]) -> Result<Box<dyn Executable>>;
}

/// Commands, ready to run.
pub trait Executable: Send + Sync {
    /// Queues all commands, as one submission. One allocation may stand in several positions.
    fn launch(&self, allocations: &[&Allocation]) -> Result<()>;

    /// The source text of its shaders.
    fn code(&self) -> String;
}
