//! QR factors, by blocks `1 - v t vᴴ` of LAPACK's reflectors.
//!
//! faer's QR has other signs, and drops columns that are nearly dependent.

use faer::dyn_stack::{MemStack, StackReq};
use faer::traits::math_utils::{conj, mul_real};
use faer::{ColRef, MatMut, MatRef};

use super::blocks::{
    Room, column, column_mut, copy, largest, magnitude, needs, scratch, subtract_multiple,
};
use crate::Threads;
use crate::linalg::Number;
use crate::memory::OutOfMemory;
use crate::product::Factor;

/// The most reflectors that are found without halving them.
const PANEL: usize = 8;

/// The reflectors in a block.
fn block(steps: usize) -> usize {
    if steps < 512 { 32 } else { 64 }
}

/// Fills `q` and `r`, which start as zeros. `q` may have no columns.
pub(super) fn qr<T: Number>(
    a: MatRef<T>,
    mut q: MatMut<T>,
    mut r: MatMut<T>,
    room: &mut Room,
    threads: Threads,
) -> Result<(), OutOfMemory> {
    let (m, n) = a.shape();
    let (steps, width) = (m.min(n), block(m.min(n)));
    let update = needs::<T>(width, n.max(q.ncols()));
    let stack = room.stack(StackReq::all_of(&[
        needs::<T>(m, n),
        needs::<T>(width, steps),
        update,
        update,
    ]))?;
    scratch!(work, stack = m, n);
    scratch!(ts, stack = width, steps);
    copy(work.as_mut(), a);
    let blocks = (0..steps).step_by(width).map(|start| (start, width.min(steps - start)));
    for (start, len) in blocks.clone() {
        let (mut v, mut rest) = work.as_mut().get_mut(start.., start..).split_at_col_mut(len);
        let mut t = ts.as_mut().submatrix_mut(0, start, len, len);
        let (square, beside) =
            r.as_mut().submatrix_mut(start, start, len, n - start).split_at_col_mut(len);
        factor(v.as_mut(), t.as_mut(), square, stack, threads);
        reflect(v.as_ref(), Factor::adjoint(t.as_ref()), rest.as_mut(), stack, threads);
        copy(beside, rest.as_ref().subrows(0, len));
    }
    if q.ncols() == 0 {
        return Ok(());
    }
    q.as_mut().diagonal_mut().fill(T::of(1.0));
    for (start, len) in blocks.rev() {
        let (v, t) = (
            work.as_ref().get(start.., start..start + len),
            ts.as_ref().submatrix(0, start, len, len),
        );
        reflect(v, Factor::plain(t), q.as_mut().get_mut(start.., start..), stack, threads);
    }
    Ok(())
}

/// `c -= v t vᴴ c`.
fn reflect<T: Number>(
    v: MatRef<T>,
    t: Factor<T>,
    c: MatMut<T>,
    stack: &mut MemStack,
    threads: Threads,
) {
    scratch!(along, stack = v.ncols(), c.ncols());
    scratch!(scaled, stack = v.ncols(), c.ncols());
    threads.multiply(along.as_mut(), Factor::adjoint(v), Factor::plain(c.as_ref()));
    threads.multiply(scaled.as_mut(), t, Factor::plain(along.as_ref()));
    threads.subtract(c, Factor::plain(v), Factor::plain(scaled.as_ref()));
}

/// Replaces columns with their reflectors, ones and zeros included, and fills the upper triangles
/// of `t` and `r`.
fn factor<T: Number>(
    v: MatMut<T>,
    t: MatMut<T>,
    r: MatMut<T>,
    stack: &mut MemStack,
    threads: Threads,
) {
    if v.ncols() <= PANEL {
        return factor_panel(v, t, r);
    }
    let half = (v.ncols() / 2).next_multiple_of(PANEL);
    let (mut left, mut right) = v.split_at_col_mut(half);
    let (mut t_left, mut t_both, _, mut t_right) = t.split_at_mut(half, half);
    let (r_left, r_both, _, r_right) = r.split_at_mut(half, half);
    factor(left.as_mut(), t_left.as_mut(), r_left, stack, threads);
    reflect(left.as_ref(), Factor::adjoint(t_left.as_ref()), right.as_mut(), stack, threads);
    let (mut top, mut right) = right.split_at_row_mut(half);
    copy(r_both, top.as_ref());
    top.fill(T::zeroed());
    factor(right.as_mut(), t_right.as_mut(), r_right, stack, threads);

    scratch!(overlap, stack = half, right.ncols());
    scratch!(scaled, stack = half, right.ncols());
    threads.multiply(
        overlap.as_mut(),
        Factor::adjoint(left.as_ref().get(half.., ..)),
        Factor::plain(right.as_ref()),
    );
    threads.multiply(
        scaled.as_mut(),
        Factor::plain(t_left.as_ref()),
        Factor::plain(overlap.as_ref()),
    );
    threads.subtract(
        t_both.as_mut(),
        Factor::plain(scaled.as_ref()),
        Factor::plain(t_right.as_ref()),
    );
}

/// [`factor`], a column at a time.
fn factor_panel<T: Number>(mut v: MatMut<T>, mut t: MatMut<T>, mut r: MatMut<T>) {
    let n = v.ncols();
    for k in 0..n {
        let (above, below) = column_mut(v.as_mut(), k).split_at_mut(k);
        for (i, x) in above.iter_mut().enumerate() {
            r[(i, k)] = std::mem::replace(x, T::zeroed());
        }
        let tau;
        (r[(k, k)], tau) = reflector(below);

        let mut overlaps = [T::zeroed(); PANEL];
        let row = MatMut::from_row_major_slice_mut(&mut overlaps[..n], 1, n);
        let lower = v.as_ref().get(k.., ..);
        Threads::ONE.multiply(row, Factor::adjoint(lower.subcols(k, 1)), Factor::plain(lower));
        for i in 0..k {
            let terms = (i..k).map(|j| t[(i, j)] * conj(&overlaps[j]));
            t[(i, k)] = -tau * terms.fold(T::zeroed(), |sum, x| sum + x);
        }
        t[(k, k)] = tau;

        let (done, mut rest) = v.as_mut().get_mut(k.., ..).split_at_col_mut(k + 1);
        let reflector = column(done.as_ref(), k);
        for (j, &overlap) in overlaps[k + 1..n].iter().enumerate() {
            subtract_multiple(column_mut(rest.as_mut(), j), reflector, conj(&tau) * overlap);
        }
    }
}

/// Replaces a column with its reflector `v`. Returns what is left of it, and `τ`.
fn reflector<T: Number>(x: &mut [T]) -> (T, T) {
    let (head, tail) = x.split_first_mut().expect("a column reaches the diagonal");
    let (first, rest) = (std::mem::replace(head, T::of(1.0)), largest(tail));
    if rest == 0.0 && first.widen().im == 0.0 {
        return (first, T::zeroed());
    }
    let magnitude = magnitude::<T>(rest.max(largest(&[first])));
    let shrink = T::Part::of(1.0 / magnitude);
    tail.iter_mut().for_each(|x| *x = mul_real(x, &shrink));
    let alpha = first.widen().unscale(magnitude);
    let norm = (alpha.norm_sqr() + ColRef::from_slice(tail).squared_norm_l2().widen().re).sqrt();
    let beta = if alpha.re < 0.0 { norm } else { -norm };
    let factor = T::narrow((alpha - beta).inv());
    tail.iter_mut().for_each(|x| *x *= factor);
    (T::of(beta * magnitude), T::narrow((beta - alpha).unscale(beta)))
}
