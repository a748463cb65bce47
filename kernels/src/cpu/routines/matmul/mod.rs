//! Batched matrix products: the choice of a method, and the split over threads.

mod piece;
mod plain;
mod product;
#[cfg(target_arch = "x86_64")]
mod vectors;

use std::fmt;
use std::ops::Range;

use jounce_ir::{Complex32, Complex64, DType, Result};

use super::number::Number;
use super::operand::{dense, output};
use super::split;
use crate::Buffer;
use crate::cpu::pool;
use crate::layout::Layout;
pub use piece::Piece;
use product::{Matrix, Product};

/// A batch of products, planned.
#[derive(Clone, Debug)]
pub(super) struct Matmul {
    /// One product of the batch, with no addresses yet.
    product: Product<()>,
    /// Where each product's operands start.
    batches: [Layout; 2],
    method: Method,
    split: Split,
    parts: usize,
}

/// What computes one product on one thread.
#[derive(Clone, Copy, Debug)]
enum Method {
    /// A loop, for integers and for empty sums.
    Plain,
    /// faer, which packs both operands and blocks for every cache.
    Library,
    /// Our own kernels, which have next to no fixed cost and pack less.
    #[cfg(target_arch = "x86_64")]
    Vectors(vectors::Vectors),
}

/// What the threads share out.
#[derive(Clone, Copy, Debug)]
enum Split {
    /// The result's rows, through all batches.
    Rows,
    Columns,
    /// The terms of every sum. The partial sums are then added in order.
    Terms,
}

impl Split {
    /// The most parts that are worth making.
    fn units(self, count: usize, product: &Product<()>) -> usize {
        match self {
            Self::Rows => count * product.m,
            Self::Columns => product.n / 16,
            Self::Terms => product.k / 64,
        }
    }

    /// About the elements that a thread fetches from other cores, or leaves for them to fetch. The
    /// kernels before and after share out each array along its outermost axis.
    fn traffic(self, product: &Product<()>, parts: usize) -> usize {
        let &Product { m, n, k, a, b, c, .. } = product;
        let cut = |x: Matrix<()>, sizes: [usize; 2], axis: usize| {
            let outermost = x.strides[axis].unsigned_abs() >= x.strides[1 - axis].unsigned_abs();
            if outermost { 0 } else { sizes[0] * sizes[1] / parts }
        };
        match self {
            Self::Rows => k * n + cut(a, [m, k], 0),
            Self::Columns => m * k + cut(b, [k, n], 1) + cut(c, [m, n], 1),
            // Partial sums are written, fetched and added.
            Self::Terms => (m * n).saturating_mul(3) + cut(a, [m, k], 1) + cut(b, [k, n], 0),
        }
    }
}

impl Matmul {
    pub fn plan(dtype: DType, a: &Layout, b: &Layout) -> Self {
        let (product, batches) = Product::of(a, b);
        let (count, Product { m, n, k, .. }) = (batches[0].elements(), product);
        let moved = (m * k + k * n + m * n).saturating_mul(dtype.size()) / 32;
        let computed = (m * n).saturating_mul(k).saturating_mul(dtype.size()) / 128;
        let cycles = (moved + computed + 30).saturating_mul(count);
        let plan = |split: Split| (split, split::parts(split.units(count, &product), cycles));
        let cost = |&(split, parts): &(Split, usize)| {
            let bytes = split.traffic(&product, parts).saturating_mul(dtype.size());
            (cycles / parts).saturating_add(bytes / 16)
        };
        let splits = if count == 1 {
            &[Split::Rows, Split::Columns, Split::Terms][..]
        } else {
            &[Split::Rows]
        };
        let (split, parts) =
            splits.iter().copied().map(plan).min_by_key(cost).expect("rows always do");
        let method = Method::choose(dtype, &product);
        Self { product, batches, method, split, parts }
    }

    /// # Safety
    /// As for [`super::Routine::run`], and `T` must be the planned dtype.
    pub unsafe fn run<T: Number>(&self, a: *const T, b: *const T, result: *mut T) -> Result<()> {
        let whole = self.product.at(a, b, result);
        let Product { m, n, k, .. } = whole;
        let share = |units, part| split::share(units, self.parts, part);
        match self.split {
            Split::Rows => pool::run(self.parts, &|part| {
                // SAFETY: the parts write different rows of the caller's arrays.
                unsafe { self.run_rows(&whole, share(self.batches[0].elements() * m, part)) }
            }),
            Split::Columns => pool::run(self.parts, &|part| {
                // Whole cache lines, so that no two threads write to one.
                let lines = share(n.div_ceil(16), part);
                let columns = 16 * lines.start..n.min(16 * lines.end);
                // SAFETY: the parts write different columns of the caller's arrays.
                unsafe { self.method.run(&whole.columns(columns)) }
            }),
            Split::Terms => {
                let pitch = (m * n).next_multiple_of(16);
                let spare = Buffer::uninit((self.parts - 1) * pitch * size_of::<T>())?;
                let partial =
                    |part: usize| spare.as_ptr().cast::<T>().wrapping_add((part - 1) * pitch);
                pool::run(self.parts, &|part| {
                    let mut product = whole.terms(share(k, part));
                    if part > 0 {
                        product.c.first = partial(part);
                    }
                    // SAFETY: each part has a result of its own, and reads the caller's operands.
                    unsafe { self.method.run(&product) }
                });
                // SAFETY: part 0 has filled the result.
                let sums = unsafe { output(result, m * n).assume_init_mut() };
                let cycles = (self.parts - 1) * m * n * size_of::<T>() / 8;
                split::by_rows(sums, n, cycles, |rows, sums| {
                    for part in 1..self.parts {
                        // SAFETY: this part has filled its partial sums.
                        let terms = unsafe { dense(partial(part).add(rows.start * n), sums.len()) };
                        sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = sum.plus(term));
                    }
                });
            }
        }
        Ok(())
    }

    /// Computes some rows, counted through all batches.
    ///
    /// # Safety
    /// `first` must be the first product of the planned batch, and the rows this thread's alone.
    unsafe fn run_rows<T: Number>(&self, first: &Product<T>, rows: Range<usize>) {
        let Product { m, n, .. } = *first;
        let mut row = rows.start;
        while row < rows.end {
            let (batch, left) = (row / m, rows.end - row);
            let [a, b] = self.batches.each_ref().map(|starts| place(starts, batch));
            let (a, b) = (first.a.first.wrapping_offset(a), first.b.first.wrapping_offset(b));
            let product = first.at(a, b, first.c.first.wrapping_add(batch * m * n));
            let mut product = product.rows(row % m..m.min(row % m + left));
            if product.m == m {
                // Whole products go together for as long as their operands are evenly spaced.
                let innermost = self.batches.iter().filter_map(|starts| starts.sizes.last());
                product.count = innermost.map(|size| size - batch % size).fold(left / m, Ord::min);
            }
            // SAFETY: the caller's promise.
            unsafe { self.method.run(&product) };
            row += product.count * product.m;
        }
    }
}

/// Where the element at a row-major position lies, relative to the first.
#[inline]
fn place(layout: &Layout, mut position: usize) -> isize {
    let mut place = 0;
    for (size, stride) in layout.axes().rev() {
        if position < size {
            return place + position as isize * stride;
        }
        place += (position % size) as isize * stride;
        position /= size;
    }
    place
}

impl Method {
    fn choose(dtype: DType, product: &Product<()>) -> Self {
        if product.k > 0 && dtype.is_complex() {
            return Self::Library;
        }
        if product.k == 0 || !matches!(dtype, DType::F32 | DType::F64) {
            return Self::Plain;
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(vectors) = vectors::Vectors::plan(dtype, product) {
            return Self::Vectors(vectors);
        }
        Self::Library
    }

    /// # Safety
    /// The product must be valid, and be part of the one that this method was chosen for.
    #[inline]
    unsafe fn run<T: Number>(self, product: &Product<T>) {
        // SAFETY: the caller's promise. A cast is to the type that `T` is.
        unsafe {
            match (self, T::DTYPE) {
                #[cfg(target_arch = "x86_64")]
                (Self::Vectors(vectors), _) => vectors.run(product),
                (Self::Library, DType::F32) => plain::library(&product.cast::<f32>()),
                (Self::Library, DType::F64) => plain::library(&product.cast::<f64>()),
                (Self::Library, DType::Complex64) => plain::library(&product.cast::<Complex32>()),
                (Self::Library, DType::Complex128) => plain::library(&product.cast::<Complex64>()),
                _ => plain::looped(product),
            }
        }
    }
}

impl fmt::Display for Matmul {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, Product { m, n, k, .. }) = (self.batches[0].elements(), self.product);
        write!(f, "[{count},{m},{k}] x [{count},{k},{n}]")
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use jounce_ir::{Kind, Op};

    use super::*;
    use crate::cpu::routines::tests::{NUMBERS, View, check_each, short};
    use crate::cpu::routines::{Plan, Routine};

    /// The routine as planned, then with every method and split that could have been chosen.
    fn variants(routine: Routine) -> Vec<Routine> {
        let Plan::Matmul(planned) = &routine.plan else { unreachable!() };
        let mut methods = vec![Method::Plain];
        if routine.dtype.kind() == Kind::Float && planned.product.k > 0 {
            methods.push(Method::Library);
            #[cfg(target_arch = "x86_64")]
            methods.extend(vectors::Vectors::candidates(&planned.product).map(Method::Vectors));
        }
        let mut splits = vec![(Split::Rows, 1), (Split::Rows, 3)];
        if planned.batches[0].elements() == 1 {
            splits.extend([(Split::Columns, 2), (Split::Terms, planned.product.k.clamp(1, 3))]);
        }
        let mut all = vec![routine.clone()];
        for method in methods {
            for &(split, parts) in &splits {
                let matmul = Matmul { method, split, parts, ..Matmul::clone(planned) };
                all.push(Routine { plan: Plan::Matmul(matmul.into()), ..routine });
            }
        }
        all
    }

    fn check(rng: &mut Rng, dtype: DType, batch: &[usize], [m, k, n]: [usize; 3]) {
        let operands =
            [[m, k], [k, n]].map(|own| View::random(rng, dtype, &[batch, &own].concat()));
        assert!(check_each(&Op::Matmul, operands.into(), variants));
    }

    #[test]
    fn small_batches_in_any_layout() {
        let rng = &mut Rng::with_seed(4);
        for round in 0..600 {
            let (batch, sizes) =
                (short(rng, 2), [rng.usize(1..10), rng.usize(0..10), rng.usize(1..10)]);
            check(rng, NUMBERS[round % 4], &batch, sizes);
        }
    }

    #[test]
    fn shapes_that_cross_every_block() {
        let rng = &mut Rng::with_seed(5);
        for round in 0..240 {
            let mut sizes = [rng.usize(1..4), rng.usize(1..20), rng.usize(20..150)];
            match round % 12 {
                0 | 1 => sizes = [rng.usize(1..3), rng.usize(1..7), rng.usize(4000..4500)],
                2 | 3 => sizes[2] = rng.usize(250..600),
                4 | 5 => sizes = [rng.usize(1..6), rng.usize(48..70), rng.usize(65..140)],
                _ => {}
            }
            rng.shuffle(&mut sizes);
            check(rng, [DType::F32, DType::F64][round % 2], &[], sizes);
        }
    }

    #[test]
    fn shapes_that_are_packed_or_streamed() {
        let rng = &mut Rng::with_seed(6);
        for round in 0..2 {
            let dtype = [DType::F32, DType::F64][round % 2];
            check(rng, dtype, &[], [101, 131, 21]);
            check(rng, dtype, &[], [99, 3, 530]);
            check(rng, dtype, &[], [2, 510, 530]);
            check(rng, dtype, &[], [9, 530, 140]);
            check(rng, dtype, &[], [1, 531, 270]);
            check(rng, dtype, &[11], [7, 35, 19]);
        }
    }
}
