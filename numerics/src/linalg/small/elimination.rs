//! Cholesky and LU factors, and solves with them. Each function that can fail returns one in the
//! lanes that do.

use super::grid::Grid;
use super::lanes::{Lanes, Reals};

#[inline(always)]
pub(super) fn cholesky<V: Lanes>(a: &Grid<V>, l: &mut Grid<V>, zero: V::Real) -> V::Real {
    let (one, mut failed) = (zero.splat(1.0), zero);
    for j in 0..a.rows {
        let mut pivot = a[(j, j)].re();
        for k in 0..j {
            pivot = pivot - l[(j, k)].norm_sqr();
        }
        failed = V::Real::select(pivot.above(zero), failed, one);
        let root = pivot.sqrt();
        let shrink = one / root;
        l[(j, j)] = V::real(root);
        for i in j + 1..a.rows {
            let mut x = a[(i, j)];
            for k in 0..j {
                x = x - l[(i, k)] * l[(j, k)].conj();
            }
            l[(i, j)] = x.scale(shrink);
            l[(j, i)] = V::real(zero);
        }
    }
    failed
}

/// Solves in place with one triangle of `t`, whose diagonal counts as ones if `unit`.
#[inline(always)]
pub(super) fn substitute<V: Lanes>(
    t: &Grid<V>,
    b: &mut Grid<V>,
    lower: bool,
    unit: bool,
    zero: V::Real,
) -> V::Real {
    let (n, mut failed) = (t.rows, zero);
    for step in 0..n {
        let (i, known) = if lower { (step, 0..step) } else { (n - 1 - step, n - step..n) };
        let pivot = t[(i, i)];
        failed = failed.flag(pivot.abs1().equals(zero));
        for j in 0..b.columns {
            let mut x = b[(i, j)];
            for k in known.clone() {
                x = x - t[(i, k)] * b[(k, j)];
            }
            b[(i, j)] = if unit { x } else { x / pivot };
        }
    }
    failed
}

#[inline(always)]
pub(super) fn lu<V: Lanes>(a: &mut Grid<V>, lu: &mut Grid<V>) {
    let (m, n) = (a.rows, a.columns);
    for i in 0..m {
        for (to, from) in lu.row(i).iter_mut().zip(a.row(i)) {
            *to = *from;
        }
        lu[(i, n)] = lu[(i, n)].like(i as f64);
    }
    for k in 0..m.min(n) {
        let mut largest = lu[(k, k)].abs1();
        let mut row = largest.splat(k as f64);
        for i in k + 1..m {
            let size = lu[(i, k)].abs1();
            row = V::Real::select(size.above(largest), row.splat(i as f64), row);
            largest = largest.max(size);
        }
        for i in k + 1..m {
            let chosen = row.equals(row.splat(i as f64));
            let [top, other] = lu.two_rows(k, i);
            for (x, y) in top.iter_mut().zip(other) {
                (*x, *y) = (V::select(chosen, *y, *x), V::select(chosen, *x, *y));
            }
        }
        // Below a pivot of zero there are only zeros.
        let pivot = V::select(largest.equals(row.splat(0.0)), lu[(k, k)].like(1.0), lu[(k, k)]);
        for i in k + 1..m {
            let [top, other] = lu.two_rows(k, i);
            let factor = other[k] / pivot;
            other[k] = factor;
            for (x, &above) in other[k + 1..n].iter_mut().zip(&top[k + 1..n]) {
                *x = *x - factor * above;
            }
        }
    }
}

/// Solves in place with the result of [`lu`].
#[inline(always)]
pub(super) fn solve<V: Lanes>(
    lu: &mut Grid<V>,
    b: &mut Grid<V>,
    adjoint: bool,
    room: &mut [V],
    zero: V::Real,
) -> V::Real {
    if adjoint {
        for i in 0..lu.rows {
            for j in 0..i + 1 {
                (lu[(i, j)], lu[(j, i)]) = (lu[(j, i)].conj(), lu[(i, j)].conj());
            }
        }
    } else {
        permute(lu, b, false, room);
    }
    substitute(lu, b, true, !adjoint, zero);
    let failed = substitute(lu, b, false, adjoint, zero);
    if adjoint {
        permute(lu, b, true, room);
    }
    failed
}

/// Puts rows in the order of the last column of `lu`, or `back` from it.
#[inline(always)]
fn permute<V: Lanes>(lu: &Grid<V>, b: &mut Grid<V>, back: bool, mut room: &mut [V]) {
    let (n, before) = (b.rows, Grid::take(&mut room, [b.rows, b.columns]));
    before.cells.copy_from_slice(b.cells);
    for i in 0..n {
        let number = lu[(i, n)].re();
        for row in 0..n {
            let chosen = number.equals(number.splat(row as f64));
            let (to, from) = if back { (row, i) } else { (i, row) };
            for j in 0..b.columns {
                b[(to, j)] = V::select(chosen, before[(from, j)], b[(to, j)]);
            }
        }
    }
}
