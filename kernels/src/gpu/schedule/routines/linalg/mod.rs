//! Cholesky factorisations and solves.
//!
//! Each inspects its matrices, works in a temporary one block of the diagonal after another, and
//! copies the result out. Most of the work on a large matrix is in products. Arrays are seen as
//! `[matrices, rows, columns]`.

mod blocks;

use std::ops::Range;

use jounce_ir::{Linalg, Origin};

use self::blocks::BLOCK;
use super::view::View;
use super::{Job, entry};
use crate::gpu::builder::Num;
use crate::gpu::draft::Draft;
use crate::gpu::faults::{Flag, Flags};
use crate::gpu::schedule::{Operand, product};
use crate::lanes::LaneOp;

/// Schedules an op that a GPU [has](crate::gpu::has_routine).
pub fn schedule(job: &mut Job, op: Linalg, operands: &[Operand], origin: Option<Origin>) {
    let sizes = &operands[0].2.sizes;
    if sizes.contains(&0) {
        return;
    }
    let rank = sizes.len();
    let flags = job.script.watch(op, &sizes[..rank - 2], origin);
    let stack = |operand| job.view(operand, &[rank - 2, rank - 1]);
    match (op, &operands.iter().map(stack).collect::<Vec<_>>()[..]) {
        (Linalg::Cholesky, [a]) => cholesky(job, a, flags),
        (Linalg::SolveLower | Linalg::SolveUpper, [t, b]) => {
            let t = Triangle { is_upper: op == Linalg::SolveUpper, ..Triangle::lower(t) };
            let [lower, upper] = [t.matrices.clone(), t.matrices.transposed()];
            inspect(job, if t.is_upper { &upper } else { &lower }, flags, Reads::Triangle);
            let x = job.temporary(b.dtype, b.sizes());
            job.copy(b, &x);
            t.solve(job, &x);
            deliver(job, &x, flags, false);
        }
        (Linalg::Solve | Linalg::SolveAdjoint, [_, lu, b]) => {
            solve(job, lu, b, flags, op == Linalg::SolveAdjoint);
        }
        _ => unreachable!("the host runs {op}"),
    }
}

fn cholesky(job: &mut Job, a: &View<3>, flags: Flags) {
    inspect(job, a, flags, Reads::Hermitian);
    let (l, len) = (job.temporary(a.dtype, a.sizes()), a.sizes()[1]);
    job.copy(a, &l);
    for Round { block, done, next } in rounds(len) {
        let (diagonal, below) = (l.block(&block, &block), block.end..len);
        blocks::factorise(job, &diagonal, flags);
        // `x dᴴ = a` is `conj(d) xᵀ = aᵀ`.
        let diagonal = Triangle { is_conjugate: true, ..Triangle::lower(&diagonal) };
        if !below.is_empty() {
            blocks::substitute(job, &diagonal, &l.block(&below, &block).transposed());
            let adjoint = conjugate(job, l.block(&next, &done).transposed());
            subtract_product(job, &l.block(&below, &next), [&l.block(&below, &done), &adjoint]);
        }
    }
    deliver(job, &l, flags, true);
}

/// With `p a = l u`, solves by `u⁻¹ l⁻¹ p b`, or for the adjoint by `pᵀ conj(l⁻ᵀ u⁻ᵀ conj(b))`.
fn solve(job: &mut Job, lu: &View<3>, b: &View<3>, flags: Flags, is_adjoint: bool) {
    let len = lu.sizes()[1];
    let (factors, order) = (lu.block(&(0..len), &(0..len)), lu.block(&(0..len), &(len..len + 1)));
    inspect(job, &factors, flags, Reads::All);
    let factors = if is_adjoint { factors.transposed() } else { factors };
    let lower = Triangle { has_unit_diagonal: !is_adjoint, ..Triangle::lower(&factors) };
    let upper = Triangle { is_upper: true, has_unit_diagonal: is_adjoint, ..lower.clone() };
    let mut x = job.temporary(b.dtype, b.sizes());
    if is_adjoint {
        job.copy_or_conjugate(b, &x, true);
    } else {
        permute(job, [b, &x], &order, false);
    }
    lower.solve(job, &x);
    upper.solve(job, &x);
    if is_adjoint {
        let (solved, permuted) = (conjugate(job, x), job.temporary(b.dtype, b.sizes()));
        permute(job, [&solved, &permuted], &order, true);
        x = permuted;
    }
    deliver(job, &x, flags, false);
}

/// One triangle of each matrix in a stack.
#[derive(Clone)]
struct Triangle {
    matrices: View<3>,
    is_upper: bool,
    /// Whether ones stand in for the diagonal.
    has_unit_diagonal: bool,
    /// Whether its elements are to be conjugated. Only a single block may ask for that.
    is_conjugate: bool,
}

impl Triangle {
    fn lower(matrices: &View<3>) -> Self {
        let matrices = matrices.clone();
        Self { matrices, is_upper: false, has_unit_diagonal: false, is_conjugate: false }
    }

    /// Overwrites right-hand sides with the solutions.
    fn solve(&self, job: &mut Job, x: &View<3>) {
        let [_, len, columns] = x.sizes();
        if columns == 0 {
            return;
        }
        // An upper triangle is a lower one from the far corner.
        let place = |at: Range<_>| if self.is_upper { len - at.end..len - at.start } else { at };
        let rows = |range: &Range<usize>| x.block(range, &(0..columns));
        for Round { block, done, next } in rounds(len) {
            let [block, done, next] = [block, done, next].map(place);
            let diagonal = Self { matrices: self.matrices.block(&block, &block), ..*self };
            blocks::substitute(job, &diagonal, &rows(&block));
            if !next.is_empty() {
                let factors = [&self.matrices.block(&next, &done), &rows(&done)];
                subtract_product(job, &rows(&next), factors);
            }
        }
    }
}

/// After `block` has been solved, what `done` contributes is taken from `next`.
struct Round {
    block: Range<usize>,
    done: Range<usize>,
    next: Range<usize>,
}

/// The order in which halving again and again would go. Its products are large, and have few
/// distinct shapes.
fn rounds(len: usize) -> impl Iterator<Item = Round> {
    (1..=len.div_ceil(BLOCK)).map(move |count| {
        let (end, width) = (count * BLOCK, BLOCK << count.trailing_zeros());
        let within = |start: usize, end: usize| start.min(len)..end.min(len);
        Round {
            block: within(end - BLOCK, end),
            done: within(end - width, end),
            next: within(end, end + width),
        }
    })
}

fn subtract_product(job: &mut Job, target: &View<3>, [left, right]: [&View<3>; 2]) {
    let (terms, left) = (job.temporary(target.dtype, target.sizes()), left.operand());
    // The right factor lies in a temporary, so it can take any batch axes.
    let (array, dtype, layout) = right.operand();
    let sizes = [&left.2.sizes[..left.2.sizes.len() - 2], &right.sizes()[1..]].concat();
    let right = (array, dtype, layout.reshape(&sizes).expect("its matrices are evenly spaced"));
    product::schedule(job.script, &[left, right], terms.operand().0);
    job.each_at_any_size("subtract", target.sizes(), |draft, at| {
        let target = target.anywhere(draft);
        target.write(at, target.read(at) - terms.anywhere(draft).read(at));
    });
}

fn conjugate(job: &mut Job, x: View<3>) -> View<3> {
    if !x.dtype.is_complex() {
        return x;
    }
    let conjugate = job.temporary(x.dtype, x.sizes());
    job.copy_or_conjugate(&x, &conjugate, true);
    conjugate
}

/// Takes rows in the order that a column of floats gives, or puts them back.
fn permute(job: &mut Job, [from, to]: [&View<3>; 2], order: &View<3>, puts_back: bool) {
    job.each_at_any_size("permute", to.sizes(), |draft, [matrix, row, column]| {
        let (lane, puts_back) = (row.lane(), draft.flag(puts_back));
        let other = order.anywhere(draft).read([matrix, row, draft.int(lane, 0)]).re;
        let other = entry(draft, other, to.sizes()[1], lane);
        let element = from.anywhere(draft).load([matrix, puts_back.select(row, other), column]);
        to.anywhere(draft).store([matrix, puts_back.select(other, row), column], &element);
    });
}

/// What an op reads of each matrix.
#[derive(Clone, Copy, PartialEq)]
enum Reads {
    /// The lower triangle, less the imaginary part of the diagonal.
    Hermitian,
    /// The lower triangle.
    Triangle,
    All,
}

/// Flags the matrices that are not finite, and those with a zero on the diagonal.
fn inspect(job: &mut Job, a: &View<3>, flags: Flags, reads: Reads) {
    job.each_at_any_size("inspect", a.sizes(), |draft, at @ [matrix, row, column]| {
        let (x, flags) = (a.anywhere(draft).read(at), flags.bind(draft, matrix));
        let float = |value| draft.float(x.re.lane(), value);
        let is_finite = |part| Num::op(part, LaneOp::Abs, &[]).lt(float(f64::INFINITY));
        let is_real = draft.flag(reads == Reads::Hermitian) & row.eq(column);
        let is_read = draft.flag(reads == Reads::All) | column.le(row);
        let is_finite = is_real & is_finite(x.re) | x.all(is_finite);
        flags.raise(Flag::NotFinite, is_read & !is_finite);
        flags.raise(Flag::Failed, row.eq(column) & x.all(|part| part.eq(float(0.0))));
    });
}

/// Copies the result out, or only its lower triangle. A matrix that is not finite gives NaN.
fn deliver(job: &mut Job, x: &View<3>, flags: Flags, is_triangle: bool) {
    let result = job.output(x.dtype, x.sizes());
    job.each_at_any_size("deliver", x.sizes(), |draft: &Draft, at @ [matrix, row, column]| {
        let is_lost = flags.bind(draft, matrix).is_raised(Flag::NotFinite);
        let is_zero = draft.flag(is_triangle) & row.lt(column);
        let element = x.anywhere(draft).read(at).map(|part| {
            let float = |value| draft.float(part.lane(), value);
            is_lost.select(float(f64::NAN), is_zero.select(float(0.0), part))
        });
        result.anywhere(draft).write(at, element);
    });
}
