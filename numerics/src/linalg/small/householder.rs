//! QR factors, by LAPACK's reflectors `1 - τ v vᴴ`.

use super::grid::Grid;
use super::lanes::{Lanes, Reals};

#[inline(always)]
pub(super) fn qr<V: Lanes>(a: &mut Grid<V>, result: &mut Grid<V>, room: &mut [V]) {
    let [mut q, mut r] = result.split(a.rows);
    factor(a, &mut q, room);
    for j in 0..r.rows {
        for i in 0..r.columns {
            r[(j, i)] = if i <= j { a[(i, j)] } else { r[(j, i)].like(0.0) };
        }
    }
}

/// Fills `q`, and leaves `r` in the upper triangle of `a`.
#[inline(always)]
pub(super) fn factor<V: Lanes>(a: &mut Grid<V>, q: &mut Grid<V>, room: &mut [V]) {
    let steps = a.rows.min(a.columns);
    let (taus, v) = room.split_at_mut(steps);
    for (k, tau) in taus.iter_mut().enumerate() {
        *tau = reflector(a, k);
        reflect(tail(a, k, v), tau.conj(), a, k, k + 1);
    }
    q.set_identity();
    for (k, &tau) in taus.iter().enumerate().rev() {
        reflect(tail(a, k, v), tau, q, k, k);
    }
}

/// Replaces column `k` from the diagonal down with its image and the tail of `v`. Returns `τ`.
#[inline(always)]
fn reflector<V: Lanes>(a: &mut Grid<V>, k: usize) -> V {
    let head = a[(k, k)];
    let (zero, one) = (head.re().splat(0.0), head.re().splat(1.0));
    let mut rest = head.abs_im();
    for i in k + 1..a.rows {
        rest = rest.max(a[(i, k)].abs1());
    }
    let (is_done, magnitude) = (rest.equals(zero), rest.max(head.abs1()).magnitude());
    let (shrink, mut squares) = (one / magnitude, zero);
    for i in k..a.rows {
        squares = squares + a[(i, k)].scale(shrink).norm_sqr();
    }
    let (alpha, beta) = (head.scale(shrink), -head.re().sign() * squares.sqrt());
    let gap = alpha - V::real(beta);
    let factor = V::select(is_done, V::real(zero), gap.conj().scale(one / gap.norm_sqr()));
    for i in k + 1..a.rows {
        a[(i, k)] = a[(i, k)].scale(shrink) * factor;
    }
    a[(k, k)] = V::select(is_done, head, V::real(beta * magnitude));
    V::select(is_done, V::real(zero), gap.scale(-one / beta))
}

/// Copies column `k` below the diagonal.
#[inline(always)]
fn tail<'a, V: Lanes>(a: &Grid<V>, k: usize, room: &'a mut [V]) -> &'a [V] {
    let tail = &mut room[..a.rows - k - 1];
    for (i, x) in tail.iter_mut().enumerate() {
        *x = a[(k + 1 + i, k)];
    }
    tail
}

/// Reflects the columns from `first` on. `v` is one in row `k`, and `tail` below that.
#[inline(always)]
fn reflect<V: Lanes>(tail: &[V], tau: V, a: &mut Grid<V>, k: usize, first: usize) {
    for j in first..a.columns {
        let mut along = a[(k, j)];
        for (i, v) in tail.iter().enumerate() {
            along = along + v.conj() * a[(k + 1 + i, j)];
        }
        along = along * tau;
        a[(k, j)] = a[(k, j)] - along;
        for (i, &v) in tail.iter().enumerate() {
            a[(k + 1 + i, j)] = a[(k + 1 + i, j)] - v * along;
        }
    }
}
