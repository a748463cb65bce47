//! Factorisations and solves, by textbook algorithms on complex `f64`.

mod direct;
mod jacobi;
mod matrix;

use crate::diff::definition;
use crate::{Complex64, Linalg, Result, Scalar, Tensor, interpret};
use matrix::Matrix;

/// The result, which has these sizes, of an op on each matrix.
pub(super) fn run(op: Linalg, args: &[&Tensor], sizes: &[usize]) -> Result<Tensor> {
    if op.is_composite() {
        let inputs = [args[0].clone(), args[1].clone()];
        let graph = definition(op, &inputs[0].ty(), &inputs[1].ty());
        return Ok(interpret(&graph, &inputs)?.remove(0));
    }
    let (batch, &[rows, columns]) = sizes.split_last_chunk().expect("the result is a matrix");
    let mut elements = Vec::new();
    for position in 0..batch.iter().product() {
        let operand = |x: &Tensor| {
            let &[rows, columns] = x.sizes().last_chunk().expect("the operand is a matrix");
            Matrix::new(rows, columns, |i, j| x.get((position * rows + i) * columns + j).to())
        };
        let a = read(op, operand(args[usize::from(op.takes_lu())]));
        let result = if a.is_finite() {
            one(op, a, &operand(args[args.len() - 1])).ok_or_else(|| op.failure(batch, position))?
        } else {
            // The rows keep their order, so that their numbers are still indices.
            let numbers_rows = |j| op == Linalg::Lu && j == a.columns;
            let nan = Complex64::new(f64::NAN, f64::NAN);
            Matrix::new(rows, columns, |i, j| if numbers_rows(j) { (i as f64).into() } else { nan })
        };
        elements.extend(result.elements);
    }
    Ok(Tensor::collect(args[0].dtype(), sizes, elements.into_iter().map(Scalar::new)))
}

/// The matrix that an op takes its operand for.
fn read(op: Linalg, a: Matrix) -> Matrix {
    match op {
        Linalg::Cholesky | Linalg::Eigh | Linalg::Eigvalsh => a.mirrored(),
        Linalg::SolveLower => a.only(|i, j| i >= j),
        Linalg::SolveUpper => a.only(|i, j| i <= j),
        _ => a,
    }
}

/// The result for one finite matrix, unless the op fails. Only solves use `b`.
fn one(op: Linalg, a: Matrix, b: &Matrix) -> Option<Matrix> {
    use Linalg::*;
    match op {
        Cholesky => direct::cholesky(&a),
        SolveLower | SolveUpper => direct::substitute(&a, b, op == SolveLower),
        Lu => Some(direct::lu(&a)),
        Solve | SolveAdjoint => direct::solve(&a, b, op == SolveAdjoint),
        Qr | QrFull => {
            let kept = if op == Qr { a.rows.min(a.columns) } else { a.rows };
            let (q, r) = direct::qr(a);
            Some(q.above(r.adjoint().map(|x| x.conj())).first_columns(kept))
        }
        Eigh => jacobi::eigh(&a).map(|(vectors, values)| vectors.above(values)),
        Eigvalsh => jacobi::eigh(&a).map(|(_, values)| values),
        Svd => jacobi::svd(&a).map(|(u, v, values)| u.above(v).above(values)),
        Svdvals => jacobi::svd(&a).map(|(.., values)| values),
        Det | DetSign | LogAbsDet | Adjugate => unreachable!("{op} is composite"),
    }
}
