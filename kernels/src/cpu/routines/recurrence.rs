//! The linear recurrence `y[i] = a[i] * y[i - 1] + b[i]`, with its running value kept wide.

use super::number::Number;
use super::operand::{Output, Source};
use super::{Along, split};

/// The most columns that advance together.
const COLUMNS: usize = 512;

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
            let mut running = [T::Wide::ZERO; COLUMNS];
            for (outer, output) in outers.zip(output.chunks_exact_mut(block)) {
                let range = outer * block..(outer + 1) * block;
                let (a, b) = (a.map(|a| a.range(range.clone())), b.range(range));
                match (inner, self.reverse) {
                    (1, false) => column(a, b, 0..len, output),
                    (1, true) => column(a, b, (0..len).rev(), output),
                    _ => self.columns(a, b, &mut running, output),
                }
            }
        });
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

/// One column alone, whose running value stays in a register.
fn column<T: Number>(
    a: Option<Source<T>>,
    b: Source<T>,
    mut order: impl Iterator<Item = usize>,
    output: &mut Output<T>,
) {
    let Some(first) = order.next() else { return };
    let start = output[first].write(b.get(first)).widen();
    let mut finish = |carried: T::Wide, i: usize| {
        let y = carried.plus(b.get(i).widen());
        output[i].write(T::narrow(y));
        y
    };
    match a {
        Some(a) => order.fold(start, |y, i| finish(y.times(a.get(i).widen()), i)),
        None => order.fold(start, finish),
    };
}
