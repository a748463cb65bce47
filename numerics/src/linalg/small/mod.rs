//! Small matrices, one in each lane of a vector.
//!
//! No lane affects another, so a result does not depend on the rest of the stack. Where matrices
//! would take different branches, each lane selects its own outcome.

mod elimination;
mod grid;
mod householder;
mod jacobi;
mod lanes;

use pulp::{Arch, Simd, WithSimd};

use super::{Batch, Failed, Problem, Stack, Task};
use grid::Grid;
pub(super) use lanes::InLanes;
use lanes::{Lanes, Mask, Reals};

/// The most rows or columns of a small matrix.
const MAX_SIDE: usize = 16;

pub(super) fn suits(problem: &Problem) -> bool {
    let [m, n] = problem.sizes;
    // The factors of a solve have a column of row numbers beside them.
    let n = if matches!(problem.task, Task::Solve { .. }) { m } else { n };
    m.max(n).max(problem.right) <= MAX_SIDE
}

pub(super) fn compute<T: InLanes + Copy>(batch: Batch<T>) -> Result<(), Failed> {
    Arch::new().dispatch(batch)
}

impl<T: InLanes + Copy> WithSimd for Batch<'_, T> {
    type Output = Result<(), Failed>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let Batch { problem, count, a, b, results, .. } = self;
        let (zero, lanes) = (T::zeros(simd), T::Lanes::<S>::COUNT);
        let ([m, n], [rows, columns]) = (problem.sizes, problem.result());
        let mut room = vec![zero; rows * columns + 3 * (m + 1) * (n + 1) + m * problem.right];
        for first in (0..count).step_by(lanes) {
            let (count, mut room) = (lanes.min(count - first), &mut room[..]);
            let mut result = Grid::take(&mut room, [rows, columns]);
            let operands = [a.skip(first), b.skip(first)];
            let failed = group(&problem, operands, count, &mut result, room, zero.re());
            if failed.any() {
                let lane = (0..lanes).take_while(|&lane| !failed.is_positive(lane)).count();
                return Err(Failed::Matrix(first + lane));
            }
            result.store(&mut results[first * rows * columns..]);
        }
        Ok(())
    }
}

/// Computes one result in each lane. Returns one in the lanes that fail, and zero in the others.
#[inline(always)]
fn group<V: Lanes>(
    problem: &Problem,
    [a, b]: [Stack<V::Number>; 2],
    count: usize,
    result: &mut Grid<V>,
    mut room: &mut [V],
    zero: V::Real,
) -> V::Real {
    let matrix = &mut Grid::take(&mut room, problem.sizes);
    matrix.load(a, count);
    let (finite, is_tainted) = clean(problem, matrix, zero);
    if problem.right > 0 {
        result.load(b, count);
    }
    let failed = match problem.task {
        Task::Cholesky => elimination::cholesky(matrix, result, zero),
        Task::Triangular { lower } => elimination::substitute(matrix, result, lower, false, zero),
        Task::Lu => {
            elimination::lu(matrix, result);
            zero
        }
        Task::Solve { adjoint } => elimination::solve(matrix, result, adjoint, room, zero),
        Task::Qr { .. } => {
            householder::qr(matrix, result, room);
            zero
        }
        Task::Eigh { vectors } => jacobi::eigh(matrix, result, vectors, zero),
        Task::Svd { vectors } => jacobi::svd(matrix, result, vectors, room, zero),
    };
    if is_tainted {
        // Row numbers stay valid.
        let columns = result.columns - usize::from(problem.task == Task::Lu);
        for i in 0..result.rows {
            for j in 0..columns {
                result[(i, j)] = V::select(finite, result[(i, j)], V::real(zero).like(f64::NAN));
            }
        }
    }
    V::Real::select(finite, failed, zero)
}

/// Zeroes the matrices that are not finite where the task reads them. Returns the lanes of the
/// others, and whether it zeroed any.
#[inline(always)]
fn clean<V: Lanes>(problem: &Problem, a: &mut Grid<V>, zero: V::Real) -> (Mask<V>, bool) {
    let mut taint = zero;
    for i in 0..a.rows {
        if matches!(problem.task, Task::Cholesky | Task::Eigh { .. }) {
            a[(i, i)] = V::real(a[(i, i)].re());
        }
        for cell in &a.row(i)[problem.reads(i)] {
            taint = taint + cell.taint();
        }
    }
    let finite = taint.equals(zero);
    let is_tainted = V::Real::select(finite, zero, zero.splat(1.0)).any();
    if is_tainted {
        for cell in &mut *a.cells {
            *cell = V::select(finite, *cell, V::real(zero));
        }
    }
    (finite, is_tainted)
}
