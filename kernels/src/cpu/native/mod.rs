//! A whole small loop as one function, whose state stays in registers.
//!
//! The body is unrolled over its elements. An array is a list of where each element is, so a view
//! only reorders that list, and costs a shuffle where an op needs its elements in other lanes.

#![allow(unsafe_code)] // Hands the addresses of checked buffers to generated code.

mod control;
mod cuts;
mod elements;
mod region;
mod sums;
#[cfg(test)]
mod tests;
mod views;

use std::sync::Arc;

use jounce_ir::{Control, Dim, Error, Graph, Result, Type, Value};
use smallvec::SmallVec;

use super::generator::{Compiled, Generator, Source};
use crate::{Buffer, Buffers, Device};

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
    /// The bytes of each operand and of each result.
    operands: Vec<usize>,
    results: Vec<usize>,
}

impl Loop {
    /// Compiles a simplified loop, unless it is too large, is not all dense arrays of known sizes,
    /// or has an op that needs a routine or may fault.
    pub fn new(op: &Control, generator: Generator) -> Result<Option<Self>> {
        let Some((steps, operands, results)) = interface(op).filter(|_| generator.available())
        else {
            return Ok(None);
        };
        let mut any_length = op.clone();
        if let Control::Scan { len, .. } = &mut any_length {
            *len = Dim::int(0);
        }
        let schedule = |bytes| Some((control::function(op, bytes)?, 0));
        let compiled = generator.cached(Source::Loop(any_length), schedule)?;
        Ok(compiled.map(|compiled| Self { compiled, steps, operands, results }))
    }

    /// The results of the loop, given its operands.
    pub fn run(&self, inputs: &[&Buffer]) -> Result<Buffers> {
        let (given, expected) = (inputs.iter().map(|input| input.len()), &self.operands);
        if !given.clone().eq(expected.iter().copied()) {
            let given: Vec<_> = given.collect();
            let cause = format!("expected inputs of {expected:?} bytes, not {given:?}");
            return Err(Error::new("run", cause));
        }
        let mut args: SmallVec<[usize; 32]> = SmallVec::from_slice(&[self.steps]);
        for input in inputs {
            args.push(input.on(Device::CPU)?.as_ptr() as usize);
        }
        let results = self.results.iter().map(|&bytes| Buffer::uninit(bytes));
        let results = results.collect::<Result<Buffers>>()?;
        args.extend(results.iter().map(|result| result.as_ptr() as usize));
        // SAFETY: this CPU runs the generator's code. Each buffer is on the host and has the size
        // of its array, and the code writes only to the results, which are fresh.
        unsafe { self.compiled.code.call(args.as_ptr()) };
        Ok(results)
    }

    /// The machine code as text.
    pub fn disassemble(&self) -> String {
        self.compiled.code.disassemble()
    }
}

/// The number of steps of a scan, and the bytes of a loop's operands and results.
fn interface(op: &Control) -> Option<(usize, Vec<usize>, Vec<usize>)> {
    let (body, steps, whole_operands, whole_results): (&Graph, _, _, _) = match op {
        Control::Scan { body, fixed, carries, len, .. } => {
            (body, len.fixed()?, fixed + carries, *carries)
        }
        Control::While { body, .. } => (body, 0, body.inputs().len(), body.outputs().len()),
        _ => return None,
    };
    let bytes = |values: &[Value], whole: usize| -> Option<Vec<usize>> {
        let of = |(i, &value)| {
            let (ty, rows) = (body.ty(value), if i < whole { 1 } else { steps });
            (count(ty)? * ty.dtype.size()).checked_mul(rows)
        };
        values.iter().enumerate().map(of).collect()
    };
    Some((steps, bytes(body.inputs(), whole_operands)?, bytes(body.outputs(), whole_results)?))
}

/// The number of elements of an array that a body may hold.
fn count(ty: &Type) -> Option<usize> {
    let small = |size: usize| (size <= MAX_ELEMENTS).then_some(size);
    let count = ty.shape.iter().try_fold(1, |count, dim| small(count * small(dim.fixed()?)?));
    count.filter(|_| ty.storage == jounce_ir::Storage::Dense)
}
