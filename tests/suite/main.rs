//! Tests of the public API, in one binary so that they link once.

#[rustfmt::skip]
#[allow(clippy::needless_borrows_for_generic_args, reason = "operands may be owned or borrowed")]
mod api;
mod buffers;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod capped;
mod collective_order;
mod collective_rules;
mod command;
mod complex;
mod devices;
mod downloads;
mod eager;
mod fft;
mod files;
mod graphs;
mod hybridize;
mod import;
mod linalg;
mod nn;
mod ops;
mod optim;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod out_of_memory;
mod profile;
mod random;
#[cfg(feature = "mpi")]
mod ranks;
mod recovery;
mod sparse;
mod threads;
mod transforms;
