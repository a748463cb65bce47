//! What the blocked algorithms are made of: copies, products and scratch memory.

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::traits::math_utils::{min_positive, mul_real};
use faer::{Accum, MatMut, MatRef};
use pulp::Arch;

use crate::Threads;
use crate::linalg::Number;
use crate::memory::OutOfMemory;
use crate::product::{Factor, product};

/// The fewest multiplications that repay handing a part to another thread.
const PRODUCTS_PER_PART: usize = 1 << 17;

/// Scratch memory that lasts through a stack.
#[derive(Default)]
pub(super) struct Room(Option<MemBuffer>);

impl Room {
    pub fn stack(&mut self, needs: StackReq) -> Result<&mut MemStack, OutOfMemory> {
        let bytes = needs.unaligned_bytes_required();
        let held = self.0.take().filter(|held| held.len() >= bytes);
        let memory = held.or_else(|| MemBuffer::try_new(StackReq::new::<u8>(bytes)).ok());
        Ok(MemStack::new(self.0.insert(memory.ok_or(OutOfMemory(bytes))?)))
    }
}

/// What [`scratch`] takes for a matrix.
pub(super) fn needs<T>(rows: usize, columns: usize) -> StackReq {
    StackReq::new_aligned::<T>(pitch::<T>(rows) * columns, 64)
}

/// Makes a column-major matrix of zeros, and what is left of the stack.
macro_rules! scratch {
    ($matrix:ident, $stack:ident = $rows:expr, $columns:expr) => {
        let (rows, columns) = ($rows, $columns);
        let pitch = super::blocks::pitch::<T>(rows);
        #[allow(unused_variables, reason = "the last matrix leaves a stack too")]
        let (mut cells, $stack) = $stack.make_aligned_with(pitch * columns, 64, |_| T::zeroed());
        let mut $matrix = MatMut::from_column_major_slice_mut(&mut cells[..], pitch, columns)
            .subrows_mut(0, rows);
    };
}
pub(super) use scratch;

/// An odd number of cache lines, so that the elements of a row do not compete for a cache set.
pub(super) fn pitch<T>(rows: usize) -> usize {
    let line = 64 / size_of::<T>();
    (rows.div_ceil(line) | 1) * line
}

#[inline(always)]
pub(super) fn column<T>(a: MatRef<'_, T>, j: usize) -> &[T] {
    a.col(j).try_as_col_major().expect("columns are contiguous").as_slice()
}

#[inline(always)]
pub(super) fn column_mut<T>(a: MatMut<'_, T>, j: usize) -> &mut [T] {
    a.col_mut(j).try_as_col_major_mut().expect("columns are contiguous").as_slice_mut()
}

/// The largest size of a real or imaginary part. A NaN counts as infinite.
pub(super) fn largest<T: Number>(x: &[T]) -> f64 {
    // Without their signs, floats are in the order of their bits, and NaNs come last.
    let size = Arch::new().dispatch(
        #[inline(always)]
        || {
            if size_of::<T::Part>() == 4 {
                let bits = bytemuck::cast_slice::<T, i32>(x).iter();
                f32::from_bits(bits.fold(0, |most, x| most.max(x & i32::MAX)) as u32).into()
            } else {
                let bits = bytemuck::cast_slice::<T, i64>(x).iter();
                f64::from_bits(bits.fold(0, |most, x| most.max(x & i64::MAX)) as u64)
            }
        },
    );
    if size.is_nan() { f64::INFINITY } else { size }
}

/// `y -= factor x`.
pub(super) fn subtract_multiple<T: Number>(y: &mut [T], x: &[T], factor: T) {
    Arch::new().dispatch(
        #[inline(always)]
        move || y.iter_mut().zip(x).for_each(move |(y, &x)| *y -= factor * x),
    );
}

/// Divides by a number, even one whose square or reciprocal would overflow.
#[inline(always)]
pub(super) fn divide<T: Number>(row: &mut [T], divisor: T) {
    if T::IS_REAL {
        return row.iter_mut().for_each(|x| *x /= divisor);
    }
    let shrink = T::Part::of(1.0 / magnitude::<T>(largest(&[divisor])));
    let divisor = mul_real(&divisor, &shrink);
    row.iter_mut().for_each(|x| *x = mul_real(&(*x / divisor), &shrink));
}

/// A power of two near a size, whose reciprocal is finite and normal.
pub(super) fn magnitude<T: Number>(size: f64) -> f64 {
    let least = min_positive::<T::Part>().widen().re;
    f64::from_bits(size.to_bits() & f64::INFINITY.to_bits()).clamp(least, 1.0 / least)
}

/// Copies a matrix, in strips that stay in cache if that transposes it.
pub(super) fn copy<T: Number>(mut to: MatMut<T>, from: MatRef<T>) {
    const STRIP: usize = 8;
    let (m, n) = from.shape();
    if m.min(n) < STRIP {
        return to.copy_from(from);
    }
    if to.row_stride() != 1 {
        return copy(to.transpose_mut(), from.transpose());
    }
    if from.row_stride() == 1 {
        return (0..n).for_each(|j| column_mut(to.as_mut(), j).copy_from_slice(column(from, j)));
    }
    let whole = m - m % STRIP;
    for i in (0..whole).step_by(STRIP) {
        let rows: [&[T]; STRIP] = std::array::from_fn(|k| &column(from.transpose(), i + k)[..n]);
        let strip = to.as_mut().subrows_mut(i, STRIP).try_as_col_major_mut();
        for (j, cells) in (0..n).zip(strip.expect("columns are contiguous").col_iter_mut()) {
            let cells = &mut cells.as_slice_mut()[..STRIP];
            cells.iter_mut().zip(&rows).for_each(|(cell, row)| *cell = row[j]);
        }
    }
    to.get_mut(whole.., ..).copy_from(from.get(whole.., ..));
}

impl Threads {
    /// Calls `job` on runs of columns and the number of their first, given about how many
    /// multiplications there are in all.
    pub(super) fn by_columns<T: Number>(
        self,
        a: MatMut<T>,
        products: usize,
        job: &(dyn Fn(usize, MatMut<T>) + Sync),
    ) {
        let units = a.ncols().div_ceil(16);
        let parts = (products / PRODUCTS_PER_PART).min(units).min(self.count);
        if parts <= 1 {
            return job(0, a);
        }
        let threads = Self { count: parts, ..self };
        let mut rest = Some(a);
        let runs = threads.shares(units).map(|units| {
            let columns = rest.take().expect("it is put back");
            let len = columns.ncols().min(16 * units.len());
            let (run, others) = columns.split_at_col_mut(len);
            rest = Some(others);
            (16 * units.start, run)
        });
        threads.each(runs, |(start, run)| job(start, run));
    }

    /// `c = a b`.
    pub(super) fn multiply<T: Number>(self, c: MatMut<T>, a: Factor<T>, b: Factor<T>) {
        self.product(c, Accum::Replace, a, b, T::of(1.0));
    }

    /// `c -= a b`.
    pub(super) fn subtract<T: Number>(self, c: MatMut<T>, a: Factor<T>, b: Factor<T>) {
        self.product(c, Accum::Add, a, b, T::of(-1.0));
    }

    fn product<T: Number>(self, c: MatMut<T>, accum: Accum, a: Factor<T>, b: Factor<T>, sign: T) {
        let (m, n) = c.shape();
        if m > n || (m == n && c.row_stride() != 1 && c.col_stride() == 1) {
            let [a, b] = [a, b].map(|Factor(x, conj)| Factor(x.transpose(), conj));
            return self.product(c.transpose_mut(), accum, b, a, sign);
        }
        self.by_columns(c, m * n * a.0.ncols(), &|start, c| {
            let right = b.0.subcols(start, c.ncols());
            product(c, accum, a, Factor(right, b.1), sign);
        });
    }
}
