//! Eigenvalues and singular values, by faer. Both return whether they converge.

use std::sync::OnceLock;

use faer::dyn_stack::StackReq;
use faer::linalg::evd::{
    ComputeEigenvectors, SelfAdjointEvdParams, self_adjoint_evd, self_adjoint_evd_scratch,
};
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams};
use faer::traits::math_utils::{conj, eps, mul_real};
use faer::{Auto, MatMut, MatRef, Par, Spec};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::blocks::{Room, column_mut, copy, largest, magnitude, needs, scratch};
use super::householder;
use crate::Threads;
use crate::linalg::Number;
use crate::memory::{self, OutOfMemory};
use crate::product::{Factor, claim_packing_memory};

/// The fewest rows at which faer gains from threads.
const PARALLEL_FROM: usize = 256;
/// The fewest rows at which faer divides and conquers.
const DIVIDED_FROM: usize = 128;

/// Dividing and conquering is fast, but where a part of the matrix is so small that its squares
/// underflow, faer's may fail to converge or give vectors that are not orthogonal. The QR iteration
/// then takes over. `job` is told from how many rows to divide, and returns whether it has succeeded.
fn with_fallback(
    threads: Threads,
    rows: usize,
    job: &mut (dyn FnMut(Par, usize) -> Result<bool, OutOfMemory> + Send),
) -> Result<bool, OutOfMemory> {
    in_parallel(threads, rows, &mut |par| {
        Ok(job(par, DIVIDED_FROM)? || rows >= DIVIDED_FROM && job(par, usize::MAX)?)
    })
}

/// Whether `vᴴ v` leaves one vector of random signs as it is, which costs little beside finding `v`.
fn is_orthonormal<T: Number>(v: MatRef<T>) -> Result<bool, OutOfMemory> {
    let (m, n) = v.shape();
    if m == 0 {
        return Ok(true);
    }
    let sign = |i: usize| {
        let bits = (i as u64).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        T::of(if bits >> 63 == 0 { 1.0 } else { -1.0 })
    };
    let (mut signs, mut image) = (memory::collect((0..n).map(sign))?, memory::zeros::<T>(m)?);
    let x = MatMut::from_column_major_slice_mut(&mut signs, n, 1);
    let mut y = MatMut::from_column_major_slice_mut(&mut image, m, 1);
    Threads::ONE.multiply(y.as_mut(), Factor::plain(v), Factor::plain(x.as_ref()));
    Threads::ONE.subtract(x, Factor::adjoint(v), Factor::plain(y.as_ref()));
    Ok(largest(&signs) < 64.0 * (m as f64).sqrt() * eps::<T::Part>().widen().re)
}

/// The parts of faer's jobs wait for each other, which those of the caller's pool may not. So it
/// has threads of its own, which start on first use and sleep between calls.
fn in_parallel(
    threads: Threads,
    rows: usize,
    job: &mut (dyn FnMut(Par) -> Result<bool, OutOfMemory> + Send),
) -> Result<bool, OutOfMemory> {
    static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();
    let start = || {
        let builder = ThreadPoolBuilder::new().num_threads(threads.count);
        let pool = builder.thread_name(|i| format!("jounce-faer-{i}")).build().ok()?;
        pool.broadcast(|_| claim_packing_memory()).iter().all(Result::is_ok).then_some(pool)
    };
    let is_shared = threads.count > 1 && rows >= PARALLEL_FROM;
    match is_shared.then(|| POOL.get_or_init(start).as_ref()).flatten() {
        Some(pool) => pool.install(|| job(Par::rayon(threads.count))),
        None => claim_packing_memory().and_then(|()| job(Par::Seq)),
    }
}

/// `size` is the largest part in the lower triangle.
pub(super) fn eigh<T: Number>(
    a: MatRef<T>,
    size: f64,
    result: MatMut<T>,
    room: &mut Room,
    threads: Threads,
) -> Result<bool, OutOfMemory> {
    let (n, last, magnitude) = (a.nrows(), result.nrows() - 1, magnitude::<T>(size));
    let (mut vectors, mut values) = result.split_at_row_mut(last);
    let wanted = if last > 0 { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let converged = with_fallback(threads, n, &mut |par, recursion_threshold| {
        let params = Spec::new(SelfAdjointEvdParams { recursion_threshold, ..Auto::<T>::auto() });
        let library = self_adjoint_evd_scratch::<T>(n, wanted, par, params);
        let stack =
            room.stack(StackReq::all_of(&[needs::<T>(n, n), needs::<T>(last, n), library]))?;
        scratch!(work, stack = n, n);
        scratch!(v, stack = last, n);
        copy_shrunk(work.as_mut(), a, magnitude);
        (0..n).for_each(|i| work[(i, i)] = T::of(work[(i, i)].widen().re));
        let values = values.as_mut().row_mut(0).transpose_mut().as_diagonal_mut();
        let wanted = (last > 0).then_some(v.as_mut());
        let outcome = self_adjoint_evd(work.as_ref(), values, wanted, par, stack, params);
        copy(vectors.as_mut(), v.as_ref());
        Ok(outcome.is_ok() && (n < recursion_threshold || is_orthonormal(v.as_ref())?))
    })?;
    scale(values.transpose_mut(), magnitude);
    Ok(converged)
}

/// `size` is the largest part in the matrix.
pub(super) fn svd<T: Number>(
    a: MatRef<T>,
    size: f64,
    result: MatMut<T>,
    room: &mut Room,
    threads: Threads,
) -> Result<bool, OutOfMemory> {
    let (last, magnitude) = (result.nrows() - 1, magnitude::<T>(size));
    if result.ncols() == 0 {
        return Ok(true);
    }
    let (vectors, mut values) = result.split_at_row_mut(last);
    let (mut u, mut v) = vectors.split_at_row_mut(last.min(a.nrows()));
    let converged = if a.nrows() >= a.ncols() {
        tall_svd(a, magnitude, [u, v, values.as_mut()], room, threads)?
    } else {
        let parts = [v.as_mut(), u.as_mut(), values.as_mut()];
        let converged = tall_svd(a.transpose(), magnitude, parts, room, threads)?;
        for part in [u, v].into_iter().filter(|_| !T::IS_REAL) {
            part.row_iter_mut().flat_map(|row| row.iter_mut()).for_each(|x| *x = conj(x));
        }
        converged
    };
    scale(values.transpose_mut(), magnitude);
    Ok(converged)
}

/// Finds the values over `magnitude`, and the vectors if there are rows for them.
fn tall_svd<T: Number>(
    a: MatRef<T>,
    magnitude: f64,
    [mut u, mut v, mut values]: [MatMut<T>; 3],
    room: &mut Room,
    threads: Threads,
) -> Result<bool, OutOfMemory> {
    let ((m, n), vectors) = (a.shape(), u.nrows() > 0);
    // From 11/6 on, faer would do this with its own QR.
    if 2 * m > 3 * n {
        let (kept, mut own) = (if vectors { n } else { 0 }, Room::default());
        let stack = own.stack(StackReq::all_of(
            &[[m, kept], [n, n], [kept, n]].map(|[rows, columns]| needs::<T>(rows, columns)),
        ))?;
        scratch!(q, stack = m, kept);
        scratch!(r, stack = n, n);
        scratch!(turn, stack = kept, n);
        householder::qr(a, q.as_mut(), r.as_mut(), room, threads)?;
        let converged = tall_svd(r.as_ref(), magnitude, [turn.as_mut(), v, values], room, threads)?;
        if vectors {
            threads.multiply(u, Factor::plain(q.as_ref()), Factor::plain(turn.as_ref()));
        }
        return Ok(converged);
    }
    let wanted = if vectors { ComputeSvdVectors::Thin } else { ComputeSvdVectors::No };
    with_fallback(threads, n, &mut |par, recursion_threshold| {
        let params = Spec::new(SvdParams { recursion_threshold, ..Auto::<T>::auto() });
        let library = svd::svd_scratch::<T>(m, n, wanted, wanted, par, params);
        let [work, left, right] = [m, u.nrows(), v.nrows()].map(|rows| needs::<T>(rows, n));
        let stack = room.stack(StackReq::all_of(&[work, left, right, library]))?;
        scratch!(work, stack = m, n);
        scratch!(left, stack = u.nrows(), n);
        scratch!(right, stack = v.nrows(), n);
        copy_shrunk(work.as_mut(), a, magnitude);
        let values = values.as_mut().row_mut(0).transpose_mut().as_diagonal_mut();
        let [l, r] = [left.as_mut(), right.as_mut()].map(|side| vectors.then_some(side));
        let outcome = svd::svd(work.as_ref(), values, l, r, par, stack, params);
        copy(u.as_mut(), left.as_ref());
        copy(v.as_mut(), right.as_ref());
        let is_direct = n < recursion_threshold;
        Ok(outcome.is_ok()
            && (is_direct || is_orthonormal(left.as_ref())? && is_orthonormal(right.as_ref())?))
    })
}

/// faer squares elements, which must neither overflow nor vanish.
fn copy_shrunk<T: Number>(mut to: MatMut<T>, from: MatRef<T>, magnitude: f64) {
    copy(to.as_mut(), from);
    scale(to, 1.0 / magnitude);
}

fn scale<T: Number>(mut a: MatMut<T>, factor: f64) {
    let factor = T::Part::of(factor);
    for j in 0..a.ncols() {
        column_mut(a.as_mut(), j).iter_mut().for_each(|x| *x = mul_real(x, &factor));
    }
}
