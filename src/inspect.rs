//! Ways to look inside: counters, and dumps and profiles of the programs that run.

use std::cell::{Cell, RefCell};

use jounce_ir::{Graph, Result};
use jounce_kernels::profile::Profile;
use jounce_kernels::{Device, Dump, Program};

/// What one thread has done since it started. See [`stats`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Programs compiled.
    pub compilations: u64,
    /// Kernels turned into machine code for the CPU. Programs share identical kernels.
    pub kernels: u64,
    /// Graphs differentiated.
    pub differentiations: u64,
    /// Programs run.
    pub runs: u64,
    /// Ops that ran by making a sparse operand dense. See
    /// [`forbid_fallbacks`](crate::sparse::forbid_fallbacks).
    pub fallbacks: u64,
    /// Factorisations that the CPU ran for a GPU, with a copy each way: `lu`, `qr`, `eigh` and
    /// `svd`, also within other ops. A batch counts once.
    pub host_steps: u64,
}

thread_local! {
    static COMPILATIONS: Cell<u64> = const { Cell::new(0) };
    static DIFFERENTIATIONS: Cell<u64> = const { Cell::new(0) };
    static RUNS: Cell<u64> = const { Cell::new(0) };
    static FALLBACKS: Cell<u64> = const { Cell::new(0) };
    static DUMPS: RefCell<Option<Vec<Dump>>> = const { RefCell::new(None) };
}

/// Counts the work of the calling thread. In a loop that has warmed up, only `runs` should grow,
/// and the counts of what a run does: `fallbacks` and `host_steps`.
pub fn stats() -> Stats {
    Stats {
        compilations: COMPILATIONS.get(),
        kernels: jounce_kernels::kernels_compiled(),
        differentiations: DIFFERENTIATIONS.get(),
        runs: RUNS.get(),
        fallbacks: FALLBACKS.get(),
        host_steps: jounce_kernels::host_steps(),
    }
}

/// Returns the graph, kernels and generated code of each program that `work` runs on this thread,
/// whether through a read, a hybridized function or a [`Graph`](crate::Graph).
///
/// ```
/// # use jounce::prelude::*;
/// let y = (array([1.0f32, 2.0]) * 3.0).tanh();
/// let dumps = jounce::dump(|| eval(&y));
/// assert!(dumps[0].graph.contains("tanh"));
/// println!("{}\n{}", dumps[0].kernels, dumps[0].code);
/// ```
pub fn dump<T>(work: impl FnOnce() -> T) -> Vec<Dump> {
    struct Restore(Option<Vec<Dump>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            DUMPS.set(self.0.take());
        }
    }
    let _restore = Restore(DUMPS.replace(Some(Vec::new())));
    work();
    DUMPS.take().unwrap_or_default()
}

/// Times each kernel, routine and loop that `work` runs on this thread, through any front end, and
/// names the lines that it came from. On a GPU a row is a whole program, and each is waited for.
///
/// ```
/// # use jounce::prelude::*;
/// let x = array([1.0f32, 2.0, 3.0]);
/// let f = hybridize(|x: &Array| (x * x).tanh());
/// let profile = jounce::profile(|| (0..10).try_for_each(|_| eval(&f(&x))));
/// assert_eq!((profile.rows[0].calls, profile.rows[0].operations), (10, 60));
/// println!("{profile}");
/// ```
pub fn profile<T>(work: impl FnOnce() -> T) -> Profile {
    jounce_kernels::profile::take(|| drop(work()))
}

/// Compiles a graph with concrete shapes, for the default device unless one is given.
pub(crate) fn compile(graph: &Graph, device: Option<Device>) -> Result<Program> {
    COMPILATIONS.set(COMPILATIONS.get() + 1);
    Program::compile(graph, device.map_or_else(Device::chosen, Ok)?)
}

pub(crate) fn count_differentiation() {
    DIFFERENTIATIONS.set(DIFFERENTIATIONS.get() + 1);
}

/// Takes note of a program that is about to run, or refuses it for its fallbacks.
#[inline]
pub(crate) fn running(program: &Program) -> Result<&Program> {
    if let [first, ..] = program.fallbacks() {
        crate::sparse::permit(first)?;
        FALLBACKS.set(FALLBACKS.get() + program.fallbacks().len() as u64);
    }
    RUNS.set(RUNS.get() + 1);
    DUMPS.with_borrow_mut(|dumps| dumps.iter_mut().for_each(|dumps| dumps.push(program.dump())));
    Ok(program)
}
