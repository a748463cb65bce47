//! Fourier transforms, on this crate's threads.

use std::slice;
use std::sync::OnceLock;

use jounce_ir::{DType, Fourier, Result};
use jounce_numerics::Threads;
use jounce_numerics::fourier::{Kind, Plan, Problem};

use super::{Along, split};
use crate::buffer::scratch;
use crate::cpu::pool;

#[derive(Clone, Debug)]
pub(super) struct Transform {
    /// With the number of points as its length.
    pub along: Along,
    problem: Problem,
    /// Of the operand and of the result.
    bytes: [usize; 2],
    /// Made on the first run, when the arrays are known to fit in memory.
    plan: OnceLock<Plan>,
}

impl Transform {
    pub fn new(op: &Fourier, dtype: DType, operand: Along) -> Self {
        let (real, complex, given) = (dtype.real(), dtype.complex(), operand.len);
        let (kind, len, result) = match op {
            Fourier::Forward => (Kind::Forward, given, given * complex.size()),
            Fourier::Backward => (Kind::Backward, given, given * complex.size()),
            Fourier::FromReal => (Kind::FromReal, given, (given / 2 + 1) * complex.size()),
            Fourier::ToReal(len) => {
                let len = len.fixed().expect("shapes are concrete");
                (Kind::ToReal, len, len * real.size())
            }
        };
        Self {
            along: Along { len, ..operand },
            problem: Problem { kind, is_double: real == DType::F64, len, inner: operand.inner },
            bytes: [given * dtype.size(), result].map(|line| operand.outer * line * operand.inner),
            plan: OnceLock::new(),
        }
    }

    /// # Safety
    /// As for [`Routine::run`](super::Routine::run).
    pub unsafe fn run(&self, operand: *const u8, result: *mut u8) -> Result<()> {
        let [read, written] = self.bytes;
        if written == 0 {
            return Ok(());
        }
        let cycles = read.max(written) / 8 * (self.along.len.ilog2() as usize + 4) / 4;
        let threads = Threads { count: split::parts(usize::MAX, cycles), run: pool::run };
        // SAFETY: the caller's promise. The plan writes each byte of the result before it reads it.
        let (input, output) = unsafe {
            (slice::from_raw_parts(operand, read), slice::from_raw_parts_mut(result, written))
        };
        let plan = match self.plan.get() {
            Some(plan) => plan,
            None => scratch::retrying(|| Plan::new(self.problem))
                .map(|new| self.plan.get_or_init(|| new))?,
        };
        scratch::retrying(|| plan.run(input, output, threads))
    }
}
