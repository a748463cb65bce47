//! Factorisations and solves: where the matrices lie, and the split of a stack over threads.

#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Range;

use jounce_ir::{Complex32, Complex64, DType, Linalg, Result};
use jounce_numerics::Threads;
use jounce_numerics::linalg::{Batch, Element, Failed, Problem, Stack, Task};

use super::operand::{Output, Source, dense, output};
use super::split;
use crate::buffer::scratch;
use crate::cpu::pool;
use crate::layout::{Layout, Sizes};

/// One op on a stack of matrices, planned.
#[derive(Clone, Debug)]
pub struct Factoring {
    op: Linalg,
    dtype: DType,
    problem: Problem,
    /// The lengths of the axes before the last two.
    batch: Sizes,
    /// The matrices and the right-hand sides, each with the number of its operand.
    operands: [(usize, Strided); 2],
}

/// Where the elements of a [`Stack`] lie.
#[derive(Clone, Copy, Debug, Default)]
struct Strided {
    strides: [usize; 3],
    span: usize,
}

impl Strided {
    fn of(layout: &Layout) -> Option<Self> {
        if layout.elements() == 0 {
            return Some(Self::default());
        }
        let [batch @ .., m, n] = &layout.sizes[..] else { return None };
        let stack = layout.reshape(&[batch.iter().product(), *m, *n])?;
        let (mut strides, mut span) = ([1; 3], 1);
        for (axis, (size, stride)) in stack.axes().enumerate().filter(|(_, axis)| axis.0 > 1) {
            strides[axis] = usize::try_from(stride).ok()?;
            span += (size - 1) * strides[axis];
        }
        strides[1..].contains(&1).then_some(Self { strides, span })
    }
}

impl Factoring {
    /// Matrices may be transposed, spaced out or repeated.
    pub(super) fn accepts(op: Linalg, operand: usize, layout: &Layout) -> bool {
        operand < Self::matrix_operand(op) || Strided::of(layout).is_some()
    }

    /// A solve reads the factors, and not the matrix before them.
    fn matrix_operand(op: Linalg) -> usize {
        usize::from(matches!(op, Linalg::Solve | Linalg::SolveAdjoint))
    }

    /// The task for operands with these layouts.
    pub fn problem<'a>(op: Linalg, layout: impl Fn(usize) -> &'a Layout) -> Problem {
        use Linalg::*;
        let task = match op {
            Cholesky => Task::Cholesky,
            SolveLower | SolveUpper => Task::Triangular { lower: op == SolveLower },
            Lu => Task::Lu,
            Solve | SolveAdjoint => Task::Solve { adjoint: op == SolveAdjoint },
            Qr | QrFull => Task::Qr { full: op == QrFull },
            Eigh | Eigvalsh => Task::Eigh { vectors: op == Eigh },
            Svd | Svdvals => Task::Svd { vectors: op == Svd },
            _ => unreachable!("{} is written in other ops", op.name()),
        };
        let sizes = |i: usize| *layout(i).sizes.last_chunk().expect("an operand has two axes");
        let matrix = Self::matrix_operand(op);
        let solves = matches!(task, Task::Triangular { .. } | Task::Solve { .. });
        Problem { task, sizes: sizes(matrix), right: if solves { sizes(matrix + 1)[1] } else { 0 } }
    }

    pub(super) fn plan<'a>(op: Linalg, dtype: DType, layout: impl Fn(usize) -> &'a Layout) -> Self {
        let (problem, matrix) = (Self::problem(op, &layout), Self::matrix_operand(op));
        let strided = |i| (i, Strided::of(layout(i)).expect("the layout is accepted"));
        let right = if problem.right > 0 { strided(matrix + 1) } else { Default::default() };
        let batch = layout(0).sizes[..layout(0).sizes.len() - 2].into();
        Self { op, dtype, problem, batch, operands: [strided(matrix), right] }
    }

    /// # Safety
    /// As for [`super::Routine::run`].
    pub(super) unsafe fn run(&self, operands: &[*const u8], result: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise, for the planned dtype.
        unsafe {
            match self.dtype {
                DType::F32 => self.run_as::<f32>(operands, result.cast()),
                DType::F64 => self.run_as::<f64>(operands, result.cast()),
                DType::Complex64 => self.run_as::<Complex32>(operands, result.cast()),
                _ => self.run_as::<Complex64>(operands, result.cast()),
            }
        }
    }

    /// # Safety
    /// As for [`Self::run`], and `T` must be the planned dtype.
    unsafe fn run_as<T: Element>(&self, operands: &[*const u8], result: *mut T) -> Result<()> {
        let (problem, count) = (self.problem, self.batch.iter().product::<usize>());
        let len = problem.result().iter().product::<usize>();
        // There may be any number of empty matrices, since they take no memory.
        if len == 0 && problem.sizes.contains(&0) {
            return Ok(());
        }
        let [a, b] = self.operands.map(|(i, Strided { strides, span })| {
            // SAFETY: the span is that of the operand's layout, and ends within its array.
            Stack { elements: unsafe { dense(operands[i].cast::<T>(), span) }, strides }
        });
        // SAFETY: the caller's promise.
        let results = unsafe { output(result, count * len) };

        let compute = |matrices: Range<usize>, results: &mut Output<T>, threads| {
            let (first, count) = (matrices.start, matrices.len());
            let (a, b) = (a.skip(first), b.skip(first));
            let threads = Threads { count: threads, run: pool::run };
            scratch::retrying(|| {
                let results = Source::Repeated(T::zeroed()).copy_to(0, results);
                match T::compute(Batch { problem, count, a, b, results, threads }) {
                    Ok(()) => Ok(Ok(())),
                    Err(Failed::Matrix(i)) => Ok(Err(self.op.failure(&self.batch, first + i))),
                    Err(Failed::Memory(error)) => Err(error),
                }
            })?
        };
        if len == 0 || self.shares_each_matrix(count) {
            return compute(0..count, results, pool::threads());
        }
        let cycles = problem.cycles().saturating_mul(count);
        split::try_by_rows(results, len, cycles, |matrices, results| compute(matrices, results, 1))
    }

    /// Whole matrices are the better shares, unless they would leave most threads idle.
    fn shares_each_matrix(&self, count: usize) -> bool {
        count == 1 || (2 * count <= pool::threads() && self.problem.cycles() > 1 << 22)
    }
}

impl fmt::Display for Factoring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Problem { sizes: [m, n], right, .. } = self.problem;
        write!(f, "[{},{m},{n}]", self.batch.iter().product::<usize>())?;
        if right > 0 { write!(f, " for {right} columns") } else { Ok(()) }
    }
}
