//! Reductions, recurrences and matrix products, as elementwise ops on their terms.

use jounce_ir::{Axes, Binary, DType, Kind, Op, Reduction};

use super::cuts::{Pieces, chunks};
use super::elements::{Array, Element, Emitter};
use super::views::Shaped;
use crate::layout::Along;

/// The most running sums that a product keeps, so that their latencies overlap.
const MAX_CHAINS: usize = 4;

impl Emitter {
    pub fn reduce(
        &mut self,
        op: Reduction,
        axes: Axes,
        dtype: DType,
        (sizes, x): Shaped,
    ) -> Option<Array> {
        let (mut sizes, mut x) = (sizes.to_vec(), self.cast(x, dtype, dtype.working())?);
        for axis in axes.iter() {
            x = self.reduce_axis(op, dtype.working(), x, Along::new(&sizes, axis))?;
            sizes[axis] = 1;
        }
        self.cast(&x, dtype.working(), dtype)
    }

    /// Folds the far half of an axis onto the near one until one entry is left.
    fn reduce_axis(
        &mut self,
        op: Reduction,
        dtype: DType,
        mut x: Array,
        Along { outer, mut len, inner }: Along,
    ) -> Option<Array> {
        if x.is_empty() {
            let is_defined = matches!(op, Reduction::Sum | Reduction::Prod);
            return is_defined.then(|| vec![Element::constant(op.identity(dtype)); outer * inner]);
        }
        while len > 1 {
            let half = len.next_power_of_two() / 2;
            let (rows, folded) = (x.chunks(len * inner), (len - half) * inner);
            let [near, far] = [0, half * inner].map(|start| {
                rows.clone().flat_map(|row| &row[start..][..folded]).copied().collect::<Array>()
            });
            let totals = self.map_all(&Op::Binary(op.combiner()), dtype, &[&near, &far])?;
            let rows = totals.chunks(folded).zip(rows);
            x = rows
                .flat_map(|(totals, row)| totals.iter().chain(&row[folded..half * inner]))
                .copied()
                .collect();
            len = half;
        }
        if op.needs_identity(dtype) {
            let start = vec![Element::constant(op.identity(dtype)); x.len()];
            return self.map_all(&Op::Binary(op.combiner()), dtype, &[&x, &start]);
        }
        Some(x)
    }

    pub fn recurrence(
        &mut self,
        axis: usize,
        reverse: bool,
        dtype: DType,
        [(sizes, a), (_, b)]: [Shaped; 2],
    ) -> Option<Array> {
        let (Along { outer, len, inner }, working) = (Along::new(sizes, axis), dtype.working());
        let (a, mut y) = (self.cast(a, dtype, working)?, self.cast(b, dtype, working)?);
        let places = |step: usize| {
            let entry = if reverse { len - 1 - step } else { step };
            (0..outer * inner).map(move |i| (i / inner * len + entry) * inner + i % inner)
        };
        for step in 1..len {
            let at = |x: &Array, step| places(step).map(|i| x[i]).collect::<Array>();
            let scaled = self.map_all(
                &Op::Binary(Binary::Mul),
                working,
                &[&at(&a, step), &at(&y, step - 1)],
            )?;
            let next =
                self.map_all(&Op::Binary(Binary::Add), working, &[&scaled, &at(&y, step)])?;
            places(step).zip(next).for_each(|(i, element)| y[i] = element);
        }
        self.cast(&y, working, dtype)
    }

    pub fn matmul(&mut self, dtype: DType, [a, b]: [Shaped; 2], pieces: &Pieces) -> Option<Array> {
        let (&[.., m, k], &[.., n]) = (a.0, b.0) else { return None };
        let (count, working) = (pieces.last().map_or(0, |piece| piece.end), dtype.working());
        self.spend(count * k)?;
        let (a, b) = (self.cast(a.1, dtype, working)?, self.cast(b.1, dtype, working)?);
        // The factors of the `j`th term of the `i`th result.
        let factors =
            |(i, j): (usize, usize)| (a[i / n * k + j], b[(i / (m * n) * k + j) * n + i % n]);
        let mul = Op::Binary(Binary::Mul);
        let sums = if dtype.kind() != Kind::Float || k == 0 || k >= 4 * count {
            let terms = (0..count * k).map(|term| (term / k, term % k));
            let (a, b): (Array, Array) = terms.map(factors).unzip();
            let products = self.map_all(&mul, working, &[&a, &b])?;
            self.reduce_axis(
                Reduction::Sum,
                working,
                products,
                Along { outer: count, len: k, inner: 1 },
            )?
        } else {
            let (chains, mut sums) = ((k / 3).clamp(1, MAX_CHAINS), Vec::<Array>::new());
            for j in 0..k {
                let (a, b): (Array, Array) = (0..count).map(|i| factors((i, j))).unzip();
                let (a, b) = ((working, &a[..]), (working, &b[..]));
                match sums.get_mut(j % chains) {
                    Some(sum) => *sum = self.map(&Op::Fma, &[a, b, (working, sum)], pieces)?,
                    // One chain starts from zero, so that a sum of negative zeros is positive.
                    None if j + 1 == chains && k > 1 => {
                        let zero = vec![Element::constant(Reduction::Sum.identity(working)); count];
                        sums.push(self.map(&Op::Fma, &[a, b, (working, &zero)], pieces)?);
                    }
                    None => sums.push(self.map(&mul, &[a, b], pieces)?),
                }
            }
            while let [a, b, ..] = &sums[..] {
                let sum =
                    self.map(&Op::Binary(Binary::Add), &[(working, a), (working, b)], pieces)?;
                sums.drain(..2);
                sums.push(sum);
            }
            sums.pop()?
        };
        self.cast(&sums, working, dtype)
    }

    fn cast(&mut self, x: &[Element], from: DType, to: DType) -> Option<Array> {
        if from == to { Some(x.to_vec()) } else { self.map_all(&Op::Cast(to), from, &[x]) }
    }

    fn map_all(&mut self, op: &Op, dtype: DType, operands: &[&[Element]]) -> Option<Array> {
        let pieces = chunks(0..operands[0].len(), self.lanes);
        self.map(op, &operands.iter().map(|&x| (dtype, x)).collect::<Vec<_>>(), &pieces)
    }
}
