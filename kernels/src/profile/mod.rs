//! Where the time goes: a row for each step that runs while a profile is being taken.
//!
//! Whatever runs steps asks [`is_on`] once, and if so hands each step's time to its `Label`.

mod label;
mod table;

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use jounce_ir::Origin;
use rustc_hash::FxHashMap;

pub(crate) use label::{Label, describe, whole_plan};

/// The steps that ran during some work. Printing it gives a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The steps, slowest first.
    pub rows: Vec<ProfileRow>,
    /// The time of all the work, with its tracing, compiling and whatever else is not a step.
    pub elapsed: Duration,
}

/// One step, summed over its calls. Steps with the same ops, sizes and lines share a row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProfileRow {
    /// The ops of a kernel, such as `2 mul, exp`, or the name of a routine, loop or host stage.
    pub ops: String,
    /// What it works on. Where that is known only at run time, it is of the largest call.
    pub sizes: String,
    /// The calls that it came from, in the order of their lines, with derivatives last in each file.
    pub origins: Vec<Origin>,
    /// How often it ran.
    pub calls: u64,
    /// The time on the clock, however many threads shared the work.
    pub time: Duration,
    /// The bytes that it reads and writes, from whichever cache. Each element of an operand or a
    /// result counts once.
    pub bytes: u64,
    /// Its arithmetic. An elementwise op counts one for each element, be it `add` or `exp`, and a
    /// multiply-add counts two.
    pub operations: u64,
}

impl Profile {
    /// The time of all the steps.
    pub fn time(&self) -> Duration {
        self.rows.iter().map(|row| row.time).sum()
    }

    /// A row's part of the time of all the steps, from 0 to 1.
    pub fn share(&self, row: &ProfileRow) -> f64 {
        per_nanosecond(row.time.as_nanos() as u64, self.time())
    }
}

impl ProfileRow {
    /// The rate of its bytes, in GB/s.
    pub fn gigabytes_per_second(&self) -> f64 {
        per_nanosecond(self.bytes, self.time)
    }

    /// The rate of its operations, in Gop/s.
    pub fn gigaops_per_second(&self) -> f64 {
        per_nanosecond(self.operations, self.time)
    }
}

fn per_nanosecond(count: u64, time: Duration) -> f64 {
    if time.is_zero() { 0.0 } else { count as f64 / time.as_nanos() as f64 }
}

/// One call of a step.
pub(crate) struct Call {
    row: ProfileRow,
    /// Hashes of what names its row: the ops with the lines, and the sizes.
    name: u64,
    sizes: u64,
}

/// The rows so far, each with the bytes of its largest call.
type Rows = FxHashMap<(u64, Option<u64>), (ProfileRow, u64)>;

thread_local! {
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static SIZES_VARY: Cell<bool> = const { Cell::new(false) };
    static ROWS: RefCell<Rows> = RefCell::default();
}

/// Whether this thread is taking a profile.
#[inline]
pub fn is_on() -> bool {
    IS_ON.get()
}

/// Times the steps that `work` runs on this thread. Those of a profile within it are not included.
pub fn take(work: impl FnOnce()) -> Profile {
    struct Restore(bool, Rows);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ON.set(self.0);
            ROWS.set(std::mem::take(&mut self.1));
        }
    }
    let _restore = Restore(IS_ON.replace(true), ROWS.take());
    let ((), elapsed) = timed(work);
    let mut rows: Vec<_> = ROWS.take().into_values().map(|(row, _)| row).collect();
    rows.sort_by_key(|row| Reverse(row.time));
    Profile { rows, elapsed }
}

/// The result of some work, and how long it took.
pub(crate) fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

/// Runs steps whose sizes are known only at run time, so that each has one row for all sizes.
pub(crate) fn at_any_size<T>(work: impl FnOnce() -> T) -> T {
    let outer = SIZES_VARY.replace(true);
    let result = work();
    SIZES_VARY.set(outer);
    result
}

impl Call {
    /// `row` has no calls and no time yet.
    pub fn new(mut row: ProfileRow) -> Self {
        row.origins.sort_by_key(|o| (o.at.file(), o.derivative, o.at.line(), o.at.column(), o.op));
        row.origins.dedup();
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let name = hasher.hash_one((&row.ops, &row.origins));
        Self { name, sizes: hasher.hash_one((&row.sizes, row.bytes, row.operations)), row }
    }

    /// Adds it to this thread's profile.
    pub fn record(&self, time: Duration) {
        let Self { row: call, name, sizes } = self;
        let key = (*name, (!SIZES_VARY.get()).then_some(*sizes));
        let empty = || (ProfileRow { bytes: 0, operations: 0, ..call.clone() }, call.bytes);
        ROWS.with_borrow_mut(|rows| {
            let (row, largest) = rows.entry(key).or_insert_with(empty);
            if call.bytes > *largest {
                (row.sizes, *largest) = (call.sizes.clone(), call.bytes);
            }
            row.calls += 1;
            row.time += time;
            row.bytes += call.bytes;
            row.operations += call.operations;
        });
    }
}
