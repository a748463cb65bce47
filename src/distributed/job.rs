//! Which process of which job this is.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::{env, process};

/// Where launchers say how many processes they started: Open MPI, MPICH and its kin, and Slurm.
const SIZES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// The rank of this process, and the number of ranks.
static JOB: LazyLock<(usize, usize)> = LazyLock::new(|| {
    let launched = SIZES.into_iter().find_map(|name| env::var(name).ok()?.parse().ok());
    // Copies that each took themselves for the whole job would train apart and write the same files.
    join(launched).unwrap_or_else(|cause| {
        report(&cause);
        process::exit(1)
    })
});

/// The number of this process among those of its job, from zero. Without a launcher it is 0.
///
/// The first use of this module starts MPI, and the end of the process finishes it. If a launcher
/// has started several processes that cannot reach each other, as without the feature `mpi`, each
/// prints why and exits.
///
/// ```
/// # use jounce::distributed;
/// if distributed::rank() == 0 {
///     println!("training on {} ranks", distributed::size());
/// }
/// ```
pub fn rank() -> usize {
    JOB.0
}

/// The number of processes in the job. Without a launcher it is 1.
///
/// ```
/// assert!(jounce::distributed::rank() < jounce::distributed::size());
/// ```
pub fn size() -> usize {
    JOB.1
}

/// Prints in one write, so that the lines of several ranks do not mix.
pub(super) fn report(cause: &str) {
    _ = io::stderr().write_all(format!("jounce: {cause}\n").as_bytes());
}

fn join(launched: Option<usize>) -> Result<(usize, usize), String> {
    #[cfg(feature = "mpi")]
    if let Some(job) = super::mpi::join(launched)? {
        return Ok(job);
    }
    match launched {
        Some(size @ 2..) => {
            Err(format!("this is one of {size} ranks, but it was built without the feature `mpi`"))
        }
        _ => Ok((0, 1)),
    }
}
