//! Fourier transforms along one axis of a contiguous array.
//!
//! rustfft and realfft transform contiguous lines. This module shares lines among threads, brings
//! columns into line, and cuts a long transform into short ones.

mod line;
mod long;
mod pairs;
mod scratch;
#[cfg(test)]
mod tests;
mod tiles;

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use rustfft::FftNum;

use crate::Threads;
use crate::memory::OutOfMemory;
use line::Line;
use long::Long;

/// Which transform to take. None scales its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// With `exp(-2πi jk / N)`.
    Forward,
    /// With `exp(2πi jk / N)`.
    Backward,
    /// From `N` real points to the first `N / 2 + 1` terms of [`Self::Forward`].
    FromReal,
    /// From such terms back to real points. Imaginary parts that must be zero are ignored.
    ToReal,
}

impl Kind {
    fn is_forward(self) -> bool {
        matches!(self, Self::Forward | Self::FromReal)
    }
}

/// A transform along the middle axis of arrays of the shape `[any, points or terms, inner]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// Which transform.
    pub kind: Kind,
    /// Whether numbers are made of `f64` and not of `f32`.
    pub is_double: bool,
    /// The number of points `N`, at least one.
    pub len: usize,
    /// The length of the last axis, at least one.
    pub inner: usize,
}

/// The tables for one [`Problem`].
#[derive(Clone)]
pub struct Plan(Arc<dyn Transform>);

impl Plan {
    /// Plans a problem, or shares a plan for it that is still in use. A plan is freed with its last
    /// user, so the cache of them is as bounded as the programs that hold them.
    pub fn new(problem: Problem) -> Result<Self, OutOfMemory> {
        static LIVE: Mutex<BTreeMap<Problem, Weak<dyn Transform>>> = Mutex::new(BTreeMap::new());
        let live = || LIVE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(shared) = live().get(&problem).and_then(Weak::upgrade) {
            return Ok(Self(shared));
        }
        let plan =
            if problem.is_double { planned::<f64>(problem)? } else { planned::<f32>(problem)? };
        let mut live = live();
        live.retain(|_, plan| plan.strong_count() > 0);
        live.insert(problem, Arc::downgrade(&plan));
        Ok(Self(plan))
    }

    /// Fills `output` with the transforms of `input`, and reads nothing that `output` held. The
    /// result does not depend on the number of threads.
    ///
    /// # Panics
    /// If the two are not aligned arrays of the planned shapes.
    pub fn run(
        &self,
        input: &[u8],
        output: &mut [u8],
        threads: Threads,
    ) -> Result<(), OutOfMemory> {
        self.0.run(input, output, threads)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Plan")
    }
}

/// `f32` or `f64`.
trait Real: FftNum + Pod {
    fn of(value: f64) -> Self {
        Self::from_f64(value).expect("floats convert")
    }
}

impl Real for f32 {}
impl Real for f64 {}

/// `exp(∓2πi steps / len)`, with the sign of a kind of transform, for less than one turn.
fn root<T: Real>(kind: Kind, steps: usize, len: usize) -> Complex<T> {
    // An angle nearer to zero is rounded less.
    let steps = if 2 * steps > len { -((len - steps) as f64) } else { steps as f64 };
    let (sin, cos) = (TAU * steps / len as f64).sin_cos();
    Complex::new(T::of(cos), T::of(if kind.is_forward() { -sin } else { sin }))
}

/// Runs a job, which must be inlined, with the widest vectors that the CPU has.
#[inline(always)]
fn vectorised(job: impl FnOnce()) {
    pulp::Arch::new().dispatch(job);
}

trait Transform: Send + Sync {
    fn run(&self, input: &[u8], output: &mut [u8], threads: Threads) -> Result<(), OutOfMemory>;
}

fn planned<T: Real>(
    Problem { kind, len, inner, .. }: Problem,
) -> Result<Arc<dyn Transform>, OutOfMemory> {
    if inner > 1 {
        return Ok(Arc::new(Columns { line: Line::<T>::new(kind, len)?, inner }));
    }
    Ok(match Long::<T>::new(kind, len)? {
        Some(long) => Arc::new(long),
        None => Arc::new(Line::<T>::new(kind, len)?),
    })
}

/// Shares out `input` and `output` in blocks of these sizes. If that would leave threads idle, the
/// blocks go in turn, and `job` is given the threads for each.
fn by_blocks<I: Sync, O: Send>(
    (input, from): (&[I], usize),
    (output, to): (&mut [O], usize),
    threads: Threads,
    job: impl Fn(&[I], &mut [O], Threads) -> Result<(), OutOfMemory> + Sync,
) -> Result<(), OutOfMemory> {
    let even = output.len() / to / threads.count * threads.count;
    let (shared, rest) = output.split_at_mut(even * to);
    threads.by_rows(shared, to, |blocks, output| {
        job(&input[blocks.start * from..blocks.end * from], output, Threads::ONE)
    })?;
    if rest.is_empty() { Ok(()) } else { job(&input[even * from..], rest, threads) }
}

impl<T: Real> Transform for Line<T> {
    fn run(&self, input: &[u8], output: &mut [u8], threads: Threads) -> Result<(), OutOfMemory> {
        let (input, [from, to]) = (cast_slice::<_, T>(input), self.numbers());
        threads.by_rows(cast_slice_mut(output), to, |rows, output| {
            let input = &input[rows.start * from..rows.end * from];
            scratch::with([self.scratch_len()], |[scratch]| self.apply(input, output, scratch))
        })
    }
}

/// Transforms along an axis that is not the last.
struct Columns<T> {
    line: Line<T>,
    inner: usize,
}

impl<T: Real> Columns<T> {
    /// `I` and `O` are the elements of the input and the output.
    fn run_as<I: Pod + Sync, O: Pod + Send>(
        &self,
        input: &[u8],
        output: &mut [u8],
        all: Threads,
    ) -> Result<(), OutOfMemory> {
        let [from, to] = self.line.elements().map(|len| len * self.inner);
        let blocks = |input: &[I], output: &mut [O], threads| {
            tiles::transform(&self.line, Some(input), output, self.inner, threads)
        };
        by_blocks((cast_slice(input), from), (cast_slice_mut(output), to), all, blocks)
    }
}

impl<T: Real> Transform for Columns<T> {
    fn run(&self, input: &[u8], output: &mut [u8], threads: Threads) -> Result<(), OutOfMemory> {
        match self.line.kind {
            Kind::Forward | Kind::Backward => {
                self.run_as::<Complex<T>, Complex<T>>(input, output, threads)
            }
            Kind::FromReal => self.run_as::<T, Complex<T>>(input, output, threads),
            Kind::ToReal => self.run_as::<Complex<T>, T>(input, output, threads),
        }
    }
}
