//! Collectives among the processes of a job, on the host's memory.
//!
//! A [`Ranks`] only moves bytes. [`agree`] first checks that all ranks run the same collective,
//! and [`exchange`] then does it, with the CPU's own code for the arithmetic.

mod agree;
mod cores;
mod exchange;

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};

pub use agree::collectively;
pub(crate) use cores::share_of_cores;
pub(crate) use exchange::Exchanger;

/// The processes of a job, as one of them sees them. Calls never overlap, all ranks make the same
/// ones in the same order, and none has a slice of over 256 MiB.
pub trait Ranks: Sync {
    /// The number of this process, from zero.
    fn rank(&self) -> usize;

    /// How many processes there are.
    fn count(&self) -> usize;

    /// Fills `all` with the `own` bytes of each rank in turn.
    fn all_gather(&self, own: &[u8], all: &mut [u8]);

    /// Sends rank `r` part `r` of `sent`, and fills part `r` of `received` from it.
    fn all_to_all(&self, sent: &[u8], received: &mut [u8]);

    /// Overwrites `bytes` with those of the root.
    fn broadcast(&self, root: usize, bytes: &mut [u8]);

    /// Prints the cause and ends every process of the job.
    fn abort(&self, cause: &str) -> !;
}

static RANKS: OnceLock<&dyn Ranks> = OnceLock::new();

/// Held for the whole of a collective.
static TURN: Mutex<()> = Mutex::new(());

/// Makes collectives run among these ranks. Only the first call counts.
pub fn join_ranks(ranks: &'static dyn Ranks) {
    RANKS.get_or_init(|| ranks);
}

/// Waits until every rank has called this. Ends the job if one starts a collective instead, which
/// would otherwise wait for ever.
pub fn leave_ranks() {
    let Some(&ranks) = RANKS.get() else { return };
    let turn = TURN.try_lock();
    if let Err(TryLockError::WouldBlock) = turn {
        ranks.abort(&format!("rank {} exits in the middle of a collective", ranks.rank()));
    }
    agree::to_leave(ranks).unwrap_or_else(|error| ranks.abort(&error.cause));
}

fn take_turn() -> MutexGuard<'static, ()> {
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}
