//! The ranks of `MPI_COMM_WORLD`, through rsmpi.

#![allow(unsafe_code)] // Part of MPI is reached only through its C interface.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use jounce_kernels::{Ranks, join_ranks, leave_ranks};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use mpi::{Threading, environment};

use super::launch::Launch;

/// A copy of the world, so that no other user of MPI in the process sees these messages.
struct World {
    all: SimpleCommunicator,
    rank: usize,
    count: usize,
}

// SAFETY: a communicator is a handle, which MPI lets any thread use at `Threading::Serialized`,
// and the calls that `Ranks` makes of it never overlap.
unsafe impl Sync for World {}

/// MPICH's `MPI_Abort` ends in `exit`, and so runs [`finish`], which may then call MPI no more.
static IS_ABORTING: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> c_int;
}

/// Joins the job, if there is one, and returns this rank and the number of ranks.
pub(super) fn join(launch: Launch) -> Result<Option<(usize, usize)>, String> {
    if !environment::is_initialized() {
        if launch == Launch::Alone {
            return Ok(None);
        }
        // Dropping the universe would finish MPI.
        std::mem::forget(mpi::initialize_with_threading(Threading::Serialized));
        atexit(finish);
    }
    if environment::threading_support() < Threading::Serialized {
        return Err("MPI must be initialised with Threading::Serialized or Multiple".into());
    }
    let all = SimpleCommunicator::world().duplicate();
    let (rank, count) = (all.rank() as usize, all.size() as usize);
    if launch == Launch::Several && count == 1 {
        let cause = "this is one of several ranks, but MPI sees no other: use the launcher of the \
                     MPI library that the program was built with, or `srun --mpi=pmix`";
        return Err(cause.into());
    }
    join_ranks(Box::leak(Box::new(World { all, rank, count })));
    Ok(Some((rank, count)))
}

extern "C" fn finish() {
    if !IS_ABORTING.load(Ordering::Relaxed) && !environment::is_finalized() {
        leave_ranks();
        // SAFETY: MPI is running, and the process is ending with no collective under way.
        unsafe { mpi::ffi::MPI_Finalize() };
    }
}

impl Ranks for World {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.count
    }

    fn all_gather(&self, own: &[u8], all: &mut [u8]) {
        self.all.all_gather_into(own, all);
    }

    fn all_to_all(&self, sent: &[u8], received: &mut [u8]) {
        self.all.all_to_all_into(sent, received);
    }

    fn broadcast(&self, root: usize, bytes: &mut [u8]) {
        self.all.process_at_rank(root as c_int).broadcast_into(bytes);
    }

    fn abort(&self, cause: &str) -> ! {
        super::job::report(cause);
        IS_ABORTING.store(true, Ordering::Relaxed);
        self.all.abort(1)
    }
}
