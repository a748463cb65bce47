//! The one thread pool, built for fork-joins that last microseconds.
//!
//! Part `i` of a job goes to thread `i` when it can, so that consecutive kernels find their rows
//! in that core's cache. But any thread takes a part that nobody has claimed, so a job never waits
//! for a worker that is asleep, descheduled or busy with another caller's job.

#![allow(unsafe_code)] // Lends a job on the caller's stack to other threads.

use std::any::Any;
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{hint, ptr};

use jounce_ir::{Error, Result};

use crate::ranks::share_of_cores;

/// How long a thread spins for work before it sleeps: longer than the serial stretches within a
/// program, and short enough that an idle process costs nothing.
const SPIN: Duration = Duration::from_micros(200);

/// The most threads that `JOUNCE_THREADS` can ask for.
const MAX_THREADS: usize = 1024;

/// The least work, in CPU cycles, that repays handing a part to another thread.
pub const CYCLES_PER_PART: usize = 8000;

static POOL: LazyLock<&Pool> = LazyLock::new(|| Pool::leak(threads()));

/// The number of threads that share large work, the caller's included: `JOUNCE_THREADS` if that
/// is a positive number, or else the available parallelism, which the ranks of one machine divide.
pub fn threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| {
        let asked = std::env::var("JOUNCE_THREADS").ok().and_then(|text| text.trim().parse().ok());
        let share = || share_of_cores(thread::available_parallelism().map_or(1, NonZero::get));
        asked.map_or_else(share, NonZero::get).min(MAX_THREADS)
    });
    *THREADS
}

/// Calls `job` once for each part in `0..parts`, in parallel, and returns when all are done.
///
/// Parts must not wait for each other, since one thread may run them all. A panic in a part is
/// resumed on the caller.
#[inline]
pub fn run(parts: usize, job: &(dyn Fn(usize) + Sync)) {
    if parts == 1 { job(0) } else { POOL.run(parts, job) }
}

/// Like [`run`], for parts that may fail.
pub fn try_run(parts: usize, job: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let faults = Faults::default();
    run(parts, &|part| faults.note(part, job(part)));
    faults.first()
}

/// The error of the first part of a job that fails, in whichever order the parts end.
#[derive(Default)]
pub struct Faults(Mutex<Option<(usize, Error)>>);

impl Faults {
    #[inline]
    pub fn note(&self, part: usize, outcome: Result<()>) {
        if let Err(error) = outcome {
            let mut first = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if first.as_ref().is_none_or(|&(other, _)| part < other) {
                *first = Some((part, error));
            }
        }
    }

    #[inline]
    pub fn first(self) -> Result<()> {
        let first = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        first.map_or(Ok(()), |(_, error)| Err(error))
    }
}

struct Pool {
    /// Whether a job holds the workers. A second job runs on its caller alone.
    busy: AtomicBool,
    /// The jobs that are running, with the workers or without.
    jobs: AtomicUsize,
    /// The mailbox of worker `i`, which is thread `i + 1` of a job.
    slots: Box<[Slot]>,
}

/// Counts a job until it returns or unwinds.
struct Running<'a>(&'a AtomicUsize);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// A mailbox on cache lines of its own. It goes from empty to holding a job, to `CLAIMED`, and
/// to empty again once that share of the job is done.
#[derive(Default)]
#[repr(align(128))]
struct Slot {
    job: AtomicPtr<()>,
    asleep: AtomicBool,
    /// Started on first use. If the system refuses a thread, the others take its share.
    worker: OnceLock<Option<Thread>>,
}

const EMPTY: *mut () = ptr::null_mut();
const CLAIMED: *mut () = ptr::without_provenance_mut(1);

/// Lives on the caller's stack until every slot is empty again.
struct Job<'a> {
    run: &'a (dyn Fn(usize) + Sync),
    parts: usize,
    shares: usize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    fn run_share(&self, share: usize) {
        let parts = (share..self.parts).step_by(self.shares);
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| parts.for_each(self.run))) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
        }
    }
}

impl Pool {
    fn leak(threads: usize) -> &'static Self {
        let slots = (1..threads).map(|_| Slot::default()).collect();
        Box::leak(Box::new(Self { busy: AtomicBool::new(false), jobs: AtomicUsize::new(0), slots }))
    }

    fn run(&'static self, parts: usize, run: &(dyn Fn(usize) + Sync)) {
        let threads = self.slots.len() + 1;
        let (shares, others) = (parts.min(threads), self.jobs.fetch_add(1, Relaxed));
        let _running = Running(&self.jobs);
        // Once callers have half the cores, a worker would mostly take turns with one of them.
        if shares <= 1 || 2 * others >= threads || self.busy.swap(true, Acquire) {
            return (0..parts).for_each(run);
        }
        let job = Job { run, parts, shares, panic: Mutex::new(None) };
        let slots = &self.slots[..shares - 1];
        for (index, slot) in slots.iter().enumerate() {
            slot.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
            self.wake(index);
        }
        job.run_share(0);
        for index in 0..slots.len() {
            self.try_share(index);
        }
        for slot in slots {
            let done = || slot.job.load(Acquire) == EMPTY;
            // The worker may have lost its core, and may need this one.
            if !spin_until(done, || ()) {
                while !done() {
                    thread::yield_now();
                }
            }
        }
        self.busy.store(false, Release);
        if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            panic::resume_unwind(payload);
        }
    }

    fn wake(&'static self, index: usize) {
        let slot = &self.slots[index];
        let worker = slot.worker.get_or_init(|| {
            let builder = thread::Builder::new().name(format!("jounce-{}", index + 1));
            builder.spawn(move || self.work(index)).ok().map(|handle| handle.thread().clone())
        });
        if let Some(worker) = worker.as_ref().filter(|_| slot.asleep.load(SeqCst)) {
            worker.unpark();
        }
    }

    /// Runs the share that waits in a slot, unless another thread is first. Returns the number
    /// of slots that its job uses.
    fn try_share(&self, index: usize) -> Option<usize> {
        let slot = &self.slots[index];
        let claim = |job| is_job(job).then_some(CLAIMED);
        let job = slot.job.fetch_update(Acquire, Relaxed, claim).ok()?;
        // SAFETY: the job's caller does not return until this slot is empty again.
        let job = unsafe { &*job.cast::<Job>() };
        job.run_share(index + 1);
        let slots = job.shares - 1;
        slot.job.store(EMPTY, Release);
        Some(slots)
    }

    fn work(&self, index: usize) {
        let slot = &self.slots[index];
        loop {
            // With more threads than cores, an idle worker must not keep one from a busy thread.
            if !spin_until(|| is_job(slot.job.load(Relaxed)), thread::yield_now) {
                // Either `wake` sees the flag or this thread sees the job.
                slot.asleep.store(true, SeqCst);
                if !is_job(slot.job.load(SeqCst)) {
                    thread::park();
                }
                slot.asleep.store(false, Relaxed);
            }
            // Workers that are late are likely asleep, and the last to be woken are the latest.
            let slots = self.try_share(index).unwrap_or(0);
            for other in (index + 1..slots).rev() {
                if self.slots[other].asleep.load(Relaxed) {
                    self.try_share(other);
                }
            }
        }
    }
}

fn is_job(mail: *mut ()) -> bool {
    mail != EMPTY && mail != CLAIMED
}

/// Spins until `ready` holds, for at most [`SPIN`]. Returns whether it does.
fn spin_until(ready: impl Fn() -> bool, now_and_then: fn()) -> bool {
    let mut start = None;
    loop {
        for _ in 0..256 {
            if ready() {
                return true;
            }
            hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN {
            return false;
        }
        now_and_then();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_runs_each_part_once(pool: &'static Pool, parts: usize) {
        let counts: Vec<_> = (0..parts).map(|_| AtomicUsize::new(0)).collect();
        pool.run(parts, &|part| _ = counts[part].fetch_add(1, Relaxed));
        assert!(counts.iter().all(|count| count.load(Relaxed) == 1), "{counts:?}");
    }

    #[test]
    fn each_part_runs_once() {
        for threads in [1, 2, 5] {
            let pool = Pool::leak(threads);
            (0..2000).for_each(|round| assert_runs_each_part_once(pool, round % 12));
        }
    }

    #[test]
    fn callers_may_nest_and_overlap() {
        let pool = Pool::leak(3);
        let nested = || pool.run(3, &|_| assert_runs_each_part_once(pool, 4));
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..250).for_each(|_| nested()));
            }
        });
    }

    #[test]
    fn an_idle_worker_sleeps_and_wakes_for_its_part() {
        let pool = Pool::leak(2);
        for _ in 0..3 {
            let name = OnceLock::new();
            // Holding the caller in part 0 leaves part 1 to the worker.
            pool.run(2, &|part| match part {
                0 => _ = name.wait(),
                _ => name.set(thread::current().name().map(str::to_owned)).unwrap(),
            });
            assert_eq!(name.wait().as_deref(), Some("jounce-1"));
            while !pool.slots[0].asleep.load(SeqCst) {
                thread::sleep(SPIN);
            }
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_lives_on() {
        let pool = Pool::leak(3);
        for guilty in 0..3 {
            let job = |part| assert!(part != guilty, "part {part}");
            let payload = panic::catch_unwind(AssertUnwindSafe(|| pool.run(3, &job))).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&format!("part {guilty}")));
            assert_runs_each_part_once(pool, 3);
        }
    }
}
