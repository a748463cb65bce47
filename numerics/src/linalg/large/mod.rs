//! Large matrices, one at a time and in blocks.

mod blocks;
mod elimination;
mod householder;
mod spectral;
mod triangular;

use faer::{MatMut, MatRef};

use super::{Batch, Failed, Number, Problem, Stack, Task};
use blocks::{Room, copy, largest};

pub(super) fn compute<T: Number>(batch: Batch<T>) -> Result<(), Failed> {
    let Batch { problem, count, a, b, mut results, threads } = batch;
    let ([rows, columns], room) = (problem.result(), &mut Room::default());
    for position in 0..count {
        let result = results.split_off_mut(..rows * columns).expect("each matrix has a result");
        let a = first(a.skip(position), problem.sizes);
        let b = first(b.skip(position), [a.nrows(), problem.right]);
        let size = largest_read(&problem, a);
        if !size.is_finite() {
            fill_with_nan(&problem, result);
            continue;
        }
        let mut x = MatMut::from_row_major_slice_mut(result, rows, columns);
        let succeeded = match problem.task {
            Task::Cholesky => elimination::cholesky(a, x, room, threads)?,
            Task::Triangular { lower } => {
                copy(x.as_mut(), b);
                triangular::Triangle::new(a, lower).solve(x, threads);
                triangular::is_regular(a)
            }
            Task::Lu => {
                elimination::lu(a, result, room, threads)?;
                true
            }
            Task::Solve { adjoint } => elimination::solve(a, b, x, adjoint, room, threads)?,
            Task::Qr { .. } => {
                let (q, r) = x.split_at_row_mut(a.nrows());
                householder::qr(a, q, r.transpose_mut(), room, threads)?;
                true
            }
            Task::Eigh { .. } => spectral::eigh(a, size, x, room, threads)?,
            Task::Svd { .. } => spectral::svd(a, size, x, room, threads)?,
        };
        if !succeeded {
            return Err(Failed::Matrix(position));
        }
    }
    Ok(())
}

fn first<T>(stack: Stack<'_, T>, [m, n]: [usize; 2]) -> MatRef<'_, T> {
    match stack.strides {
        _ if m == 0 || n == 0 => MatRef::from_row_major_slice(&[], m, n),
        [_, down, 1] => MatRef::from_row_major_slice_with_stride(stack.elements, m, n, down),
        [.., across] => MatRef::from_column_major_slice_with_stride(stack.elements, m, n, across),
    }
}

/// The largest part that the task reads, which is not finite if any is not.
fn largest_read<T: Number>(problem: &Problem, a: MatRef<T>) -> f64 {
    let is_hermitian = matches!(problem.task, Task::Cholesky | Task::Eigh { .. });
    let is_whole = !is_hermitian && !matches!(problem.task, Task::Triangular { .. });
    let is_lower = is_hermitian || problem.task == Task::Triangular { lower: true };
    let (lines, leads) =
        if a.col_stride() == 1 { (a.transpose(), is_lower) } else { (a, !is_lower) };
    let mut size = 0f64;
    for i in (0..lines.ncols()).filter(|_| lines.nrows() > 0) {
        let line = blocks::column(lines, i);
        let here = if is_whole {
            largest(line)
        } else {
            let diagonal = if is_hermitian { T::of(line[i].widen().re) } else { line[i] };
            let beside = if leads { &line[..i] } else { &line[i + 1..] };
            largest(beside).max(largest(&[diagonal]))
        };
        size = size.max(here);
    }
    size
}

/// Row numbers stay valid.
fn fill_with_nan<T: Number>(problem: &Problem, result: &mut [T]) {
    result.fill(T::of(f64::NAN));
    if problem.task == Task::Lu {
        elimination::number_rows(result, problem.result()[1]);
    }
}
