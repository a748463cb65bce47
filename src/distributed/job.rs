//! Which process of which job this is.

use std::io::{self, Write};
use std::process;
use std::sync::LazyLock;

use super::launch::Launch;

/// The rank of this process, and the number of ranks.
static JOB: LazyLock<(usize, usize)> = LazyLock::new(|| {
    // Copies that each took themselves for the whole job would train apart and write the same files.
    join(Launch::of_process()).unwrap_or_else(|cause| {
        report(&cause);
        process::exit(1)
    })
});

/// The number of this process among those of its job, from zero. Without a launcher it is 0.
///
/// The first use of this module starts MPI, and the end of the process finishes it. If a launcher
/// has started several processes that cannot reach each other, as without the feature `mpi`, each
/// that it has told of the others prints why and exits.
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

fn join(launch: Launch) -> Result<(usize, usize), String> {
    #[cfg(feature = "mpi")]
    if let Some(job) = super::mpi::join(launch)? {
        return Ok(job);
    }
    if launch == Launch::Several {
        return Err(
            "this is one of several ranks, but it was built without the feature `mpi`".into()
        );
    }
    Ok((0, 1))
}
