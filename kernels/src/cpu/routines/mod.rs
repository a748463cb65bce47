//! Precompiled steps of a program: the ops that gain nothing from generated code.

#![allow(unsafe_code)] // Reads raw addresses, and uses vector instructions.

#[cfg(target_arch = "x86_64")]
mod conv;
pub mod entries;
mod fourier;
mod linalg;
mod lookup;
mod matmul;
mod number;
mod operand;
mod prefetch;
mod recurrence;
#[cfg(target_arch = "x86_64")]
mod simd;
mod sort;
mod split;
#[cfg(test)]
mod tests;
mod window;

use std::fmt;

use jounce_ir::{DType, Op, Result, with_element};

use crate::layout::{Along, Layout};
#[cfg(target_arch = "x86_64")]
use conv::Convolution;
use entries::{Sparse, Vectorised};
use fourier::Transform;
pub use linalg::Factoring;
use lookup::Lookup;
use matmul::Matmul;
pub use matmul::Piece;
use operand::{Operand, output};
use recurrence::Recurrence;
use sort::{Keyed, Sorting};
use window::Window;

/// One op, planned for the shapes and layouts of its operands.
#[derive(Clone, Debug)]
pub struct Routine {
    name: &'static str,
    /// Of the first operand.
    dtype: DType,
    plan: Plan,
}

#[derive(Clone, Debug)]
enum Plan {
    Matmul(Box<Matmul>),
    #[cfg(target_arch = "x86_64")]
    Conv(Box<Convolution>),
    Gather(Lookup),
    Scatter(Lookup, jounce_ir::ScatterMode, [Operand; 2]),
    Recurrence(Recurrence, [Operand; 2]),
    Sorting(Sorting),
    Slice(Window),
    Fourier(Transform),
    Pad(Window, Operand),
    Sparse(Sparse),
    Linalg(Box<Factoring>),
}

impl Routine {
    /// Whether this CPU has a routine for convolutions of a dtype.
    pub fn convolves(dtype: DType) -> bool {
        cfg_select! {
            target_arch = "x86_64" => Convolution::exists(dtype),
            _ => {
                _ = dtype;
                false
            }
        }
    }

    /// Whether a routine reads this operand of `op` where it lies. It reads any contiguous one.
    pub fn accepts(op: &Op, operand: usize, layout: &Layout) -> bool {
        match (op, operand) {
            (Op::Matmul, _) => true,
            #[cfg(target_arch = "x86_64")]
            (Op::Conv(op), _) => Convolution::accepts(op, operand, layout),
            (Op::Linalg(op), _) => Factoring::accepts(*op, operand, layout),
            (Op::Gather { batch } | Op::Scatter { batch, .. }, 1) => {
                Lookup::accepts(*batch, layout)
            }
            (Op::Recurrence { .. }, _) | (Op::Scatter { .. }, 0 | 2) | (Op::Pad { .. }, 0) => {
                Operand::of(layout).is_some()
            }
            _ => matches!(Operand::of(layout), Some(Operand::Dense(_))),
        }
    }

    /// Plans an op that has a variant in [`Plan`].
    ///
    /// # Panics
    /// On any other op, or a layout that [`Self::accepts`] refuses.
    pub fn plan(op: &Op, operands: &[(DType, &Layout)]) -> Self {
        let layout = |i: usize| operands[i].1;
        let accepted = (0..operands.len()).all(|i| Self::accepts(op, i, layout(i)));
        assert!(accepted, "{} cannot read {operands:?} in place", op.name());
        let operand = |i| Operand::of(layout(i)).expect("the layout is accepted");
        let (dtype, sizes) = (operands[0].0, &layout(0).sizes[..]);
        let plan = match *op {
            Op::Matmul => Plan::Matmul(Matmul::plan(dtype, layout(0), layout(1)).into()),
            #[cfg(target_arch = "x86_64")]
            Op::Conv(ref op) => Plan::Conv(Convolution::plan(op, dtype, [0, 1].map(layout)).into()),
            Op::Gather { batch } => Plan::Gather(Lookup::new(batch, sizes, layout(1))),
            Op::Scatter { batch, mode } => {
                let lookup = Lookup::new(batch, sizes, layout(1));
                Plan::Scatter(lookup, mode, [operand(0), operand(2)])
            }
            Op::Recurrence { axis, reverse } => {
                let recurrence = Recurrence { along: Along::new(sizes, axis), reverse };
                Plan::Recurrence(recurrence, [operand(0), operand(1)])
            }
            Op::Fourier(ref op, axis) => {
                Plan::Fourier(Transform::new(op, dtype, Along::new(sizes, axis)))
            }
            Op::Slice { axis, ref len, step } | Op::Pad { axis, ref len, step } => {
                let len = len.fixed().expect("shapes are concrete");
                let along = Along::new(sizes, axis);
                if matches!(op, Op::Slice { .. }) {
                    Plan::Slice(Window { whole: along, len, step })
                } else {
                    let window = Window { whole: Along { len, ..along }, len: along.len, step };
                    Plan::Pad(window, operand(0))
                }
            }
            Op::Sort | Op::Argsort { .. } | Op::Search(_) => {
                Plan::Sorting(Sorting::plan(op, sizes, &layout(operands.len() - 1).sizes))
            }
            Op::Linalg(op) => Plan::Linalg(Factoring::plan(op, dtype, layout).into()),
            Op::Entries(ref op) => Plan::Sparse(Sparse::plan(op, layout)),
            _ => panic!("there is no routine for {}", op.name()),
        };
        Self { name: op.name(), dtype, plan }
    }

    /// Computes the result, on several threads if it is large. An index out of range is an error,
    /// found before anything is written.
    ///
    /// # Safety
    ///
    /// Each operand must point at the first element of an aligned array with the planned dtype and
    /// layout. `result` must have room for the contiguous result, and overlap no operand. Only a
    /// scatter's may be its contiguous table, of which just the rows that change are written.
    pub unsafe fn run(&self, operands: &[*const u8], result: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise, for the planned dtype.
        with_element!(self.dtype, T => unsafe { self.run_as::<T>(operands, result.cast()) })
    }

    /// # Safety
    /// As for [`Self::run`], and `T` must be the planned dtype.
    unsafe fn run_as<T: Vectorised + Keyed>(
        &self,
        operands: &[*const u8],
        result: *mut T,
    ) -> Result<()> {
        let (first, second) = (operands[0].cast::<T>(), operands[operands.len().min(2) - 1]);
        // SAFETY: each length below is that of a planned layout or of the result.
        unsafe {
            match &self.plan {
                Plan::Matmul(matmul) => matmul.run(first, second.cast(), result)?,
                #[cfg(target_arch = "x86_64")]
                Plan::Conv(conv) => conv.run([operands[0], second], result.cast())?,
                Plan::Gather(lookup) => {
                    let table = operand::dense(first, lookup.table.elements());
                    let indices = operand::dense(second.cast(), lookup.stored_indices());
                    lookup.check(self.name, indices)?;
                    lookup.gather(table, indices, output(result, lookup.picked()));
                }
                Plan::Scatter(lookup, mode, [table, updates]) => {
                    let indices = operand::dense(second.cast(), lookup.stored_indices());
                    lookup.check(self.name, indices)?;
                    let table = (first != result).then(|| table.at(first));
                    let updates = updates.at(operands[2].cast());
                    let result = output(result, lookup.table.elements());
                    lookup.scatter(*mode, table, indices, updates, result)?;
                }
                Plan::Recurrence(recurrence, [a, b]) => {
                    let result = output(result, recurrence.along.elements());
                    recurrence.run(a.at(first), b.at(second.cast()), result);
                }
                Plan::Sorting(sorting) => sorting.run(first, second.cast(), result)?,
                Plan::Linalg(linalg) => linalg.run(operands, result.cast())?,
                Plan::Sparse(sparse) => sparse.run(self.name, operands, result)?,
                Plan::Fourier(transform) => transform.run(first.cast(), result.cast())?,
                Plan::Slice(window) => {
                    let start = window.check(self.name, *second.cast())?;
                    let whole = operand::dense(first, window.whole.elements());
                    window.slice(whole, start, output(result, window.elements()));
                }
                Plan::Pad(window, part) => {
                    let start = window.check(self.name, *second.cast())?;
                    window.pad(part.at(first), start, output(result, window.whole.elements()));
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ", self.name, self.dtype)?;
        match &self.plan {
            Plan::Matmul(matmul) => matmul.fmt(f),
            #[cfg(target_arch = "x86_64")]
            Plan::Conv(conv) => conv.fmt(f),
            Plan::Gather(lookup) | Plan::Scatter(lookup, ..) => {
                write!(f, "{} at {} indices", lookup.table, lookup.indices())
            }
            Plan::Linalg(linalg) => linalg.fmt(f),
            Plan::Sparse(sparse) => sparse.fmt(f),
            Plan::Sorting(sorting) => sorting.rows.fmt(f),
            Plan::Recurrence(Recurrence { along, reverse }, _) => {
                write!(f, "{along}{}", if *reverse { " in reverse" } else { "" })
            }
            Plan::Fourier(transform) => transform.along.fmt(f),
            Plan::Slice(Window { whole, len, step })
            | Plan::Pad(Window { whole, len, step }, _) => {
                write!(f, "{whole} at {len} entries, step {step}")
            }
        }
    }
}
