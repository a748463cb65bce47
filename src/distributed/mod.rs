//! Data-parallel training across the processes of an MPI job, its *ranks*.
//!
//! Every rank runs the same program on its own part of the data. Jobs of several ranks need the
//! feature `mpi` and a launcher such as `mpirun`; without one, the program is a job of one rank.

mod collectives;
mod job;
mod launch;
#[cfg(feature = "mpi")]
mod mpi;
mod shard;
mod trees;

pub use collectives::{
    all_gather, all_reduce, all_reduce_max, all_reduce_min, broadcast, reduce_scatter,
};
pub use job::{rank, size};
pub use shard::{shard, shard_random, shard_range};
pub use trees::{average, replicate};
