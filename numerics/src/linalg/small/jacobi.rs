//! Eigenvalues and singular values by Jacobi's rotations, which need no branch that depends on a
//! matrix. Both return one in the lanes that do not converge.

use super::grid::Grid;
use super::householder;
use super::lanes::{Lanes, Mask, Reals};

/// Convergence is quadratic, and takes about ten.
const MAX_SWEEPS: usize = 60;

/// The rotation that makes a Hermitian matrix of two rows diagonal.
#[derive(Clone, Copy)]
struct Rotation<V: Lanes> {
    cos: V::Real,
    sin: V,
    /// What moves from the first diagonal element to the second.
    shift: V::Real,
}

impl<V: Lanes> Rotation<V> {
    /// Where `off` is worth removing from a matrix whose largest element is about one.
    #[inline(always)]
    fn is_needed([p, q]: [V::Real; 2], off: V, tolerance: f64) -> Mask<V> {
        let least = (p * q).abs1() * p.splat(tolerance * tolerance);
        off.norm_sqr().above(least.max(p.splat(V::Real::EPSILON.powi(4))))
    }

    /// Does nothing in the lanes where it is not `needed`.
    #[inline(always)]
    fn new([p, q]: [V::Real; 2], off: V, needed: Mask<V>) -> Self {
        let (zero, one, size) = (p.splat(0.0), p.splat(1.0), off.norm_sqr());
        let gap = (q - p) * p.splat(0.5);
        let ratio = gap.sign() / (gap.abs1() + (gap * gap + size).sqrt());
        let ratio = V::Real::select(needed, ratio, zero);
        let shift = size * ratio;
        let cos = one / (one + shift * ratio).sqrt();
        Self { cos, sin: off.scale(ratio * cos), shift }
    }

    #[inline(always)]
    fn of(self, x: V, y: V) -> (V, V) {
        (x.scale(self.cos) - y * self.sin.conj(), x * self.sin + y.scale(self.cos))
    }

    #[inline(always)]
    fn turn_columns(self, a: &mut Grid<V>, p: usize, q: usize) {
        for i in 0..a.rows {
            (a[(i, p)], a[(i, q)]) = self.of(a[(i, p)], a[(i, q)]);
        }
    }
}

/// Every pair of `n` columns. Neighbours in this order mostly share no column, so the CPU can
/// overlap their roots and divisions.
#[inline(always)]
fn pairs(n: usize) -> impl Iterator<Item = (usize, usize)> {
    let with_sum =
        move |sum: usize| ((sum + 1).saturating_sub(n)..sum.div_ceil(2)).map(move |p| (p, sum - p));
    (0..n).flat_map(move |sum| with_sum(sum).chain(with_sum(sum + n)))
}

#[inline(always)]
pub(super) fn eigh<V: Lanes>(
    a: &mut Grid<V>,
    result: &mut Grid<V>,
    vectors: bool,
    zero: V::Real,
) -> V::Real {
    let n = a.rows;
    for i in 0..n {
        for j in 0..i {
            a[(j, i)] = a[(i, j)].conj();
        }
    }
    let (magnitude, mut turned) = (a.normalise(zero), zero);
    let [mut v, mut values] = result.split(if vectors { n } else { 0 });
    v.set_identity();
    for _ in 0..MAX_SWEEPS {
        turned = zero;
        for (p, q) in pairs(n) {
            let (diagonal, off) = ([a[(p, p)].re(), a[(q, q)].re()], a[(p, q)]);
            let needed = Rotation::is_needed(diagonal, off, V::Real::EPSILON / 2.0);
            if !zero.flag(needed).any() {
                continue;
            }
            turned = turned.flag(needed);
            let rotation = Rotation::new(diagonal, off, needed);
            for i in (0..n).filter(|&i| i != p && i != q) {
                let (x, y) = rotation.of(a[(i, p)], a[(i, q)]);
                (a[(i, p)], a[(i, q)], a[(p, i)], a[(q, i)]) = (x, y, x.conj(), y.conj());
            }
            a[(p, p)] = V::real(diagonal[0] - rotation.shift);
            a[(q, q)] = V::real(diagonal[1] + rotation.shift);
            a[(p, q)] = V::select(needed, V::real(zero), off);
            a[(q, p)] = a[(p, q)].conj();
            rotation.turn_columns(&mut v, p, q);
        }
        if !turned.any() {
            break;
        }
    }
    for j in 0..n {
        values[(0, j)] = a[(j, j)].scale(magnitude);
    }
    sort_columns(result, false);
    turned
}

#[inline(always)]
pub(super) fn svd<V: Lanes>(
    a: &Grid<V>,
    result: &mut Grid<V>,
    vectors: bool,
    mut room: &mut [V],
    zero: V::Real,
) -> V::Real {
    // The tall one of `a` and `aᴴ`, above the product of the rotations, above the values.
    let (is_wide, long, k) = (a.rows < a.columns, a.rows.max(a.columns), result.columns);
    let mut work = Grid::take(&mut room, [long + if vectors { k } else { 0 } + 1, k]);
    let last = work.rows - 1;
    let [mut columns, mut values] = work.split(last);
    let [mut tall, mut v] = columns.split(long);
    for i in 0..long {
        for j in 0..k {
            tall[(i, j)] = if is_wide { a[(j, i)].conj() } else { a[(i, j)] };
        }
    }
    let magnitude = tall.normalise(zero);
    v.set_identity();
    let failed = orthogonalise(&mut columns, long, zero);
    for j in 0..k {
        values[(0, j)] = V::real(length(&columns, long, j, zero) * magnitude);
    }
    sort_columns(&mut work, true);

    let [mut tall, mut rest] = work.split(long);
    let [v, values] = rest.split(last - long);
    let [mut both, result_values] = result.split(result.rows - 1);
    result_values.cells.copy_from_slice(values.cells);
    if vectors {
        let [left, right] = both.split(a.rows);
        let (mut u, result_v) = if is_wide { (right, left) } else { (left, right) };
        result_v.cells.copy_from_slice(v.cells);
        // Dividing by the lengths would not give columns that are orthonormal at a low rank.
        householder::factor(&mut tall, &mut u, room);
        for j in 0..k {
            let sign = tall[(j, j)].re().sign();
            for i in 0..long {
                u[(i, j)] = u[(i, j)].scale(sign);
            }
        }
    }
    failed
}

/// Turns pairs of columns until their first `rows` are orthogonal.
#[inline(always)]
fn orthogonalise<V: Lanes>(a: &mut Grid<V>, rows: usize, zero: V::Real) -> V::Real {
    let (tolerance, mut turned) = ((rows as f64).sqrt() * V::Real::EPSILON, zero);
    for _ in 0..MAX_SWEEPS {
        turned = zero;
        for (p, q) in pairs(a.columns) {
            let (mut squares, mut off) = ([zero; 2], V::real(zero));
            for i in 0..rows {
                let (x, y) = (a[(i, p)], a[(i, q)]);
                squares = [squares[0] + x.norm_sqr(), squares[1] + y.norm_sqr()];
                off = off + x.conj() * y;
            }
            let needed = Rotation::is_needed(squares, off, tolerance);
            if zero.flag(needed).any() {
                turned = turned.flag(needed);
                Rotation::new(squares, off, needed).turn_columns(a, p, q);
            }
        }
        if !turned.any() {
            break;
        }
    }
    turned
}

/// The length of the first `rows` of a column, however short.
#[inline(always)]
fn length<V: Lanes>(a: &Grid<V>, rows: usize, column: usize, zero: V::Real) -> V::Real {
    let (mut largest, mut squares) = (zero, zero);
    for i in 0..rows {
        largest = largest.max(a[(i, column)].abs1());
    }
    let shrink = zero.splat(1.0) / largest.magnitude();
    for i in 0..rows {
        squares = squares + a[(i, column)].scale(shrink).norm_sqr();
    }
    squares.sqrt() * largest.magnitude()
}

/// Orders the columns by the last row.
#[inline(always)]
fn sort_columns<V: Lanes>(a: &mut Grid<V>, descending: bool) {
    let last = a.rows - 1;
    for round in 0..a.columns {
        for q in (1 + round % 2..a.columns).step_by(2) {
            let (x, y) = (a[(last, q - 1)].re(), a[(last, q)].re());
            a.swap_columns(if descending { y.above(x) } else { x.above(y) }, q - 1, q);
        }
    }
}
