//! The derivatives of factorisations and solves.
//!
//! Each rule is written in these same primitives and ordinary ops, so it holds to any order. Where
//! a formula divides by zero it gives infinity or NaN: a guard would make a wrong number of that.

mod determinant;
mod factors;
mod matrix;
mod spectra;

pub(crate) use determinant::definition;

use super::{Algebra, Tangent};
use crate::{Dim, Error, Linalg, Node, Op, Result, Value, Values};
use matrix::{Formula, Matrix};

/// The tangent of a node's result, given those of its operands.
pub(super) fn tangent(g: &mut Algebra, op: Linalg, node: &Node, d: &[Tangent]) -> Result<Tangent> {
    use Linalg::*;
    if let (QrFull, [.., rows, columns]) = (op, &g.ty(node.operands[0]).shape[..])
        && !(columns - rows).never_negative()
    {
        let cause = "has no derivative for the vectors that complete a basis, which are not \
                     unique; use the reduced form unless the matrix is known to need none";
        return Err(Error::new(op.name(), cause).at(node.origin));
    }
    Formula::build(g, |f| {
        let dense = |dx: Tangent| dx.map(|dx| f.matrix(dx).then(|g| g.dense(dx)));
        let (x, y) = (|i: usize| f.matrix(node.operands[i]), f.matrix(node.result()));
        let (a, da, db) = (x(0), dense(d[0]), dense(d[d.len() - 1]));
        let tangent = match op {
            SolveLower => a.linalg(op, &[residual(db, da.map(Matrix::lower), y)?]),
            SolveUpper => a.linalg(op, &[residual(db, da.map(Matrix::upper), y)?]),
            Solve => a.linalg(op, &[x(1).detach(), residual(db, da, y)?]),
            SolveAdjoint => {
                a.linalg(op, &[x(1).detach(), residual(db, da.map(Matrix::adjoint), y)?])
            }
            Cholesky => factors::cholesky(y, da?),
            Lu => factors::lu(y, da?),
            Qr | QrFull => factors::qr(y, da?),
            Eigh => spectra::eigh(y, da?),
            Eigvalsh => spectra::eigenvalues(a.linalg(Eigh, &[]), da?),
            Svd => spectra::svd(y, da?),
            Svdvals => spectra::singular_values(a.linalg(Svd, &[]), da?),
            Det | DetSign | LogAbsDet | Adjugate => {
                determinant::tangent(op, a, x(1).detach(), y, da?)?
            }
        };
        Some(tangent.value)
    })
}

/// `db - da x`, for which the tangent of a solution `x` solves.
fn residual<'f>(
    db: Option<Matrix<'f>>,
    da: Option<Matrix<'f>>,
    x: Matrix<'f>,
) -> Option<Matrix<'f>> {
    db.into_iter().chain(da.map(|da| -da.dot(x))).reduce(|a, b| a + b)
}

/// The cotangent of the right-hand side of a solve with these matrices, given that of its result.
pub(super) fn cotangent(g: &mut Algebra, op: Linalg, x: &[Value], c: Value) -> Result<Value> {
    use Linalg::*;
    let c = g.dense(c)?;
    Formula::build(g, |f| {
        let (a, c) = (f.matrix(x[0]), f.matrix(c));
        let cotangent = match op {
            SolveLower => a.adjoint().linalg(SolveUpper, &[c]),
            SolveUpper => a.adjoint().linalg(SolveLower, &[c]),
            Solve => a.linalg(SolveAdjoint, &[f.matrix(x[1]), c]),
            SolveAdjoint => a.linalg(Solve, &[f.matrix(x[1]), c]),
            _ => unreachable!("{op} is linear in no operand"),
        };
        cotangent.value
    })
}

/// The operands that a node's derivative goes through.
pub(super) fn varied(op: Linalg, node: &Node) -> Values {
    let mut operands = node.operands.clone();
    if op.takes_lu() {
        operands.remove(1);
    }
    operands
}

/// The tangent of a slice that is one factor of a factorisation, without those of the others.
///
/// Reverse mode would otherwise give them cotangents of zeros, which cost work, and which make NaN
/// where a factor has no derivative.
pub(super) fn of_one_factor(g: &Algebra, slice: &Node, stacked: Tangent) -> Tangent {
    let Op::Slice { axis, ref len, step: 1 } = slice.op else { return None };
    g.producer(slice.operands[0]).filter(|node| matches!(node.op, Op::Linalg(_)))?;
    let factors = g.producer(stacked?).filter(|node| node.op == Op::Concat(axis))?;
    let start = match &g.producer(slice.operands[1])?.op {
        Op::Const(start) => Dim::int(start.to()),
        Op::Size(start) => start.clone(),
        _ => return None,
    };
    let mut end = Dim::int(0);
    factors.operands.iter().copied().find(|&factor| {
        let own = &g.ty(factor).shape[axis];
        let is_it = end == start && own == len;
        end = &end + own;
        is_it
    })
}
