//! The linear recurrence `y[i] = a[i] * y[i - 1] + b[i]`, with its running value kept wide.

use std::array;
use std::ops::Range;

use super::number::Number;
use super::operand::{Output, Source};
use super::{Along, split};

/// The most columns that advance together.
const COLUMNS: usize = 512;
/// The rows that advance together along a last axis, so that each need not wait for its own sum.
const ROWS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Recurrence {
    pub along: Along,
    pub reverse: bool,
}

impl Recurrence {
    pub fn run<T: Number>(&self, a: Source<T>, b: Source<T>, output: &mut Output<T>) {
        let Along { len, inner, .. } = self.along;
        let block = len * inner;
        // A running sum need not wait for a multiplication.
        let a = Some(a).filter(|a| !matches!(*a, Source::Repeated(one) if one == T::ONE));
        split::by_rows(output, block, 2 * self.along.elements(), |outers, output| {
            let range = outers.start * block..outers.end * block;
            let (a, b) = (a.map(|a| a.range(range.clone())), b.range(range));
            if inner == 1 {
                let grouped = output.len() - output.len() % (ROWS * len);
                self.rows::<T, ROWS>(a, b, 0..grouped, output);
                return self.rows::<T, 1>(a, b, grouped..output.len(), output);
            }
            let mut running = [T::Wide::ZERO; COLUMNS];
            for (outer, output) in output.chunks_exact_mut(block).enumerate() {
                let range = outer * block..(outer + 1) * block;
                self.columns(
                    a.map(|a| a.range(range.clone())),
                    b.range(range),
                    &mut running,
                    output,
                );
            }
        });
    }

    /// Runs along the rows that make up a range, `N` at a time.
    fn rows<T: Number, const N: usize>(
        &self,
        a: Option<Source<T>>,
        b: Source<T>,
        range: Range<usize>,
        output: &mut Output<T>,
    ) {
        let len = self.along.len;
        for range in range.step_by(N * len).map(|start| start..start + N * len) {
            let (a, b) = (a.map(|a| a.range(range.clone())), b.range(range.clone()));
            match self.reverse {
                false => together::<T, N>(a, b, len, 0..len, &mut output[range]),
                true => together::<T, N>(a, b, len, (0..len).rev(), &mut output[range]),
            }
        }
    }

    fn columns<T: Number>(
        &self,
        a: Option<Source<T>>,
        b: Source<T>,
        running: &mut [T::Wide],
        output: &mut Output<T>,
    ) {
        let Along { len, inner, .. } = self.along;
        for first in (0..inner).step_by(COLUMNS) {
            let running = &mut running[..COLUMNS.min(inner - first)];
            for step in 0..len {
                let start = if self.reverse { len - 1 - step } else { step } * inner + first;
                if step == 0 {
                    b.zip(start, running, |y, b| *y = b.widen());
                } else {
                    if let Some(a) = a {
                        a.zip(start, running, |y, a| *y = y.times(a.widen()));
                    }
                    b.zip(start, running, |y, b| *y = y.plus(b.widen()));
                }
                output[start..].iter_mut().zip(&*running).for_each(|(out, &y)| {
                    out.write(T::narrow(y));
                });
            }
        }
    }
}

/// `N` rows of `len` elements, whose running values stay in registers.
fn together<T: Number, const N: usize>(
    a: Option<Source<T>>,
    b: Source<T>,
    len: usize,
    mut order: impl Iterator<Item = usize>,
    output: &mut Output<T>,
) {
    let Some(first) = order.next() else { return };
    let places = |i: usize| -> [usize; N] { array::from_fn(|row| row * len + i) };
    let start = places(first).map(|at| output[at].write(b.get(at)).widen());
    let mut finish = |mut running: [T::Wide; N], i: usize| {
        for (y, at) in running.iter_mut().zip(places(i)) {
            *y = y.plus(b.get(at).widen());
            output[at].write(T::narrow(*y));
        }
        running
    };
    match a {
        Some(a) => order.fold(start, |y, i| {
            finish(array::from_fn(|row| y[row].times(a.get(row * len + i).widen())), i)
        }),
        None => order.fold(start, finish),
    };
}
