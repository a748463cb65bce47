//! The code of a region, which runs on addresses that its owner chooses.

#![allow(unsafe_code)] // Works on raw addresses.

use jounce_ir::{Graph, Result};
use rustc_hash::FxHashMap;

use super::generator::Generator;
use super::launch::Address;
use super::program::{ARENA, Code, FIRST_INPUT};
use crate::dense::Processor;
use crate::memory::ALIGN;

/// A compiled region. Its table of addresses is that of its code, with one more entry for each
/// output that is a copy of something else.
pub struct Region {
    pub code: Code,
    inputs: usize,
    /// The place of each output in the table, and the length of that.
    outputs: Vec<usize>,
    places: usize,
    /// Inputs that are outputs too, and outputs that repeat an earlier one.
    before: Vec<Transfer>,
    after: Vec<Transfer>,
}

/// So many bytes, between two places of the table.
struct Transfer {
    from: usize,
    to: usize,
    bytes: usize,
}

/// Where the operands or the results of a step lie during a run.
#[derive(Clone, Copy)]
pub struct Addresses<'a> {
    pub list: &'a [Address],
    pub bases: &'a [usize],
}

impl Addresses<'_> {
    #[inline]
    pub fn get(self, index: usize) -> usize {
        self.list[index].resolve(self.bases)
    }

    pub fn skip(self, count: usize) -> Self {
        Self { list: &self.list[count..], ..self }
    }
}

/// A region with its memory and its table of addresses.
pub struct Frame<'a> {
    region: &'a Region,
    table: &'a mut [usize],
}

impl Region {
    /// Compiles a simplified graph. Also says for each of some pairs `(input, output)`, no two of
    /// which have either in common, whether the two may have one address.
    pub fn new(
        graph: &Graph,
        pairs: &[(usize, usize)],
        generator: Generator,
    ) -> Result<(Self, Vec<bool>)> {
        let processor = Processor::Cpu(generator);
        let mut plan = processor.fuse(&processor.adapt(graph.clone())?.0);
        let arrays = std::mem::take(&mut plan.outputs);
        let mut results = FxHashMap::default();
        for (output, &array) in arrays.iter().enumerate().filter(|&(_, &a)| a >= plan.inputs) {
            results.entry(array).or_insert_with(|| {
                plan.outputs.push(array);
                (output, FIRST_INPUT + plan.inputs + plan.outputs.len() - 1)
            });
        }

        let (mut before, mut after, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        let mut places = FIRST_INPUT + plan.inputs + plan.outputs.len();
        for (output, array) in arrays.iter().enumerate() {
            let (list, from) = match results.get(array) {
                Some(&(first, place)) if first == output => {
                    outputs.push(place);
                    continue;
                }
                Some(&(_, place)) => (&mut after, place),
                None => (&mut before, FIRST_INPUT + array),
            };
            list.push(Transfer { from, to: places, bytes: plan.arrays[*array] });
            outputs.push(places);
            places += 1;
        }

        let wishes: Vec<_> = pairs.iter().map(|&(input, output)| (input, arrays[output])).collect();
        let inputs = plan.inputs;
        let (code, granted) = Code::of_region(plan, &wishes, generator)?;
        let may_share = |(&(input, output), granted): (&(usize, usize), bool)| match results
            .get(&arrays[output])
        {
            Some(&(first, _)) => granted || first != output,
            None => arrays[output] == input,
        };
        let shared = pairs.iter().zip(granted).map(may_share).collect();
        Ok((Self { code, inputs, outputs, places, before, after }, shared))
    }

    /// The bytes that a frame needs: a whole number of cache lines.
    pub fn scratch(&self) -> usize {
        self.table_bytes() + self.code.scratch().next_multiple_of(ALIGN)
    }

    fn table_bytes(&self) -> usize {
        (self.places * size_of::<usize>()).next_multiple_of(ALIGN)
    }

    /// # Safety
    /// `memory` starts a cache line, and has [`Self::scratch`] bytes that only the frame uses.
    #[inline]
    pub unsafe fn frame(&self, memory: usize) -> Frame<'_> {
        // SAFETY: the caller's promise. The table is initialised before it is borrowed.
        let table = unsafe {
            (memory as *mut usize).write_bytes(0, self.places);
            std::slice::from_raw_parts_mut(memory as *mut usize, self.places)
        };
        table[ARENA] = memory + self.table_bytes();
        Frame { region: self, table }
    }

    /// Runs it once.
    ///
    /// # Safety
    /// As for [`Self::frame`] and [`Frame::run`].
    pub unsafe fn call(&self, x: Addresses, y: Addresses, memory: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        let mut frame = unsafe { self.frame(memory) };
        (0..self.inputs).for_each(|i| *frame.input(i) = x.get(i));
        (0..self.outputs.len()).for_each(|i| *frame.output(i) = y.get(i));
        // SAFETY: the caller's promise.
        unsafe { frame.run() }
    }
}

impl Frame<'_> {
    /// The address of an input.
    #[inline]
    pub fn input(&mut self, input: usize) -> &mut usize {
        &mut self.table[FIRST_INPUT + input]
    }

    /// The address of an output.
    #[inline]
    pub fn output(&mut self, output: usize) -> &mut usize {
        &mut self.table[self.region.outputs[output]]
    }

    /// Exchanges the addresses of an input and an output.
    #[inline]
    pub fn swap(&mut self, input: usize, output: usize) {
        self.table.swap(FIRST_INPUT + input, self.region.outputs[output]);
    }

    /// # Safety
    /// Each input and output has the address of a whole array of its type. An output overlaps
    /// nothing else, unless it is an input that [`Region::new`] allowed.
    #[inline]
    pub unsafe fn run(&self) -> Result<()> {
        let copy_all = |copies: &[Transfer]| {
            // SAFETY: the caller's promise.
            copies
                .iter()
                .for_each(|c| unsafe { copy(self.table[c.from], self.table[c.to], c.bytes) });
        };
        copy_all(&self.region.before);
        // SAFETY: the caller's promise.
        unsafe { self.region.code.run_at(self.table) }?;
        copy_all(&self.region.after);
        Ok(())
    }
}

/// # Safety
/// Both have so many bytes, and are the same or do not overlap.
#[inline]
pub unsafe fn copy(from: usize, to: usize, bytes: usize) {
    if from != to {
        // SAFETY: the caller's promise.
        unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, bytes) };
    }
}
