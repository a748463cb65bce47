//! A whole small loop as one function, whose state stays in registers.
//!
//! The body is unrolled over its elements. An array is a list of where each element is, so a view
//! only reorders that list, and costs a shuffle where an op needs its elements in other lanes.

#![allow(unsafe_code)] // Hands raw addresses to generated code.

mod control;
mod cuts;
mod elements;
mod region;
mod sums;
#[cfg(test)]
mod tests;
mod views;

use std::sync::Arc;

use jounce_ir::{Control, Dim, Result, Type};

use super::generator::{Compiled, Generator, Source};
use super::region::Addresses;

/// The most elements in an array of the body.
const MAX_ELEMENTS: usize = 1024;
/// The most elements in all the arrays of the body, and in the terms of its products.
const MAX_WORK: usize = 1 << 16;
/// The most registers of vector IR, cold paths included. Compile time goes with this, and a step
/// of a larger body takes long enough to hide the cost of launching kernels.
const MAX_REGISTERS: usize = 6000;

/// The function's arguments are the number of steps, the operands and then the results.
const STEPS: usize = 0;
const FIRST_OPERAND: usize = 1;

/// A scan or a while loop as machine code.
pub struct Loop {
    compiled: Arc<Compiled>,
    steps: usize,
    /// The number of operands and results.
    arrays: usize,
}

impl Loop {
    /// Compiles a simplified op whose regions have only dense arrays of known sizes, for a generator
    /// that this CPU runs. There is no code unless the op is a small loop in which nothing needs a
    /// routine or may fault.
    pub fn new(op: &Control, generator: Generator) -> Result<Option<Self>> {
        let (mut any_length, mut steps) = (op.clone(), 0);
        let arrays = match op {
            Control::Scan { body, .. } | Control::While { body, .. } => {
                body.inputs().len() + body.outputs().len()
            }
            _ => return Ok(None),
        };
        if let Control::Scan { len, .. } = &mut any_length {
            steps = std::mem::replace(len, Dim::int(0)).fixed().expect("shapes are concrete");
        }
        let schedule = |bytes| Some((control::function(op, bytes)?, 0));
        let compiled = generator.cached(Source::Loop(any_length), schedule)?;
        Ok(compiled.map(|compiled| Self { compiled, steps, arrays }))
    }

    /// The bytes of working memory that a run needs, for the function's arguments.
    pub fn workspace(&self) -> usize {
        (FIRST_OPERAND + self.arrays) * size_of::<usize>()
    }

    /// Fills the results `y` from the operands `x`.
    ///
    /// # Safety
    /// Each address is that of a whole array of its type, and `workspace` is aligned for words and
    /// has [`Self::workspace`] bytes. Neither that nor a result overlaps anything else, except that
    /// a carry's result may have the address of its first value.
    pub unsafe fn run(&self, x: Addresses, y: Addresses, workspace: usize) {
        let args = workspace as *mut usize;
        let addresses =
            [x, y].into_iter().flat_map(|all| (0..all.list.len()).map(move |i| all.get(i)));
        // SAFETY: the caller's promise. The code reads every carry before it writes anything.
        unsafe {
            args.add(STEPS).write(self.steps);
            addresses.zip(FIRST_OPERAND..).for_each(|(address, i)| args.add(i).write(address));
            self.compiled.code.call(args);
        }
    }

    /// The machine code as text.
    pub fn disassemble(&self) -> String {
        self.compiled.code.disassemble()
    }
}

/// The number of elements of an array that a body may hold.
fn count(ty: &Type) -> Option<usize> {
    let sizes = || ty.shape.iter().map(Dim::fixed);
    // An empty array is held to the limit too, since a sum over its empty axis has all the rest.
    let small = |count: &usize| *count <= MAX_ELEMENTS;
    sizes().try_fold(1, |count, size| size?.max(1).checked_mul(count).filter(small))?;
    sizes().product()
}
