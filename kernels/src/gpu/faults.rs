//! How shaders report singular and indefinite matrices.
//!
//! A script has one array of flags, which starts out clear. Its first word says whether any matrix
//! has failed, so a run without a fault reads back only that. Each matrix then has a word for each
//! [`Flag`]. Threads that write to one word all write a one.

use jounce_ir::{DType, Linalg, Origin, Result};

use super::backend::{Allocation, Backend};
use super::builder::Num;
use super::draft::{Array, Draft};
use super::script::Script;
use crate::lanes::Lane;

#[derive(Clone, Copy, PartialEq)]
pub enum Flag {
    /// It holds a NaN or an infinity, so its result is NaN and a failure is no error.
    NotFinite,
    Failed,
}

const FLAGS: usize = 2;

/// The matrices that a script watches.
pub struct Faults {
    /// The array of flags.
    pub array: usize,
    stacks: Vec<Stack>,
    words: usize,
}

/// The matrices of one op.
struct Stack {
    op: Linalg,
    batch: Vec<usize>,
    origin: Option<Origin>,
}

/// Where the flags of a stack begin.
#[derive(Clone, Copy)]
pub struct Flags {
    array: usize,
    start: usize,
}

/// The flags of one matrix, connected to a shader.
pub struct Bound<'a> {
    draft: &'a Draft,
    array: Array<'a>,
    first: Num<'a>,
}

impl Script<'_> {
    /// Makes room for the flags of an op, whose matrices have these batch axes.
    pub fn watch(&mut self, op: Linalg, batch: &[usize], origin: Option<Origin>) -> Flags {
        let mut faults = self.faults.take().unwrap_or_else(|| Faults {
            array: self.temporary(0),
            stacks: Vec::new(),
            words: 1,
        });
        let flags = Flags { array: faults.array, start: faults.words };
        faults.words += FLAGS * batch.iter().product::<usize>();
        faults.stacks.push(Stack { op, batch: batch.into(), origin });
        self.arrays[faults.array] = faults.words * size_of::<u32>();
        self.faults = Some(faults);
        flags
    }
}

impl Faults {
    /// Waits for the flags, and returns the error of the first matrix that has failed.
    pub fn judge(&self, backend: &dyn Backend, flags: &Allocation) -> Result<()> {
        let read = |count: usize| {
            let mut words = vec![0u32; count];
            backend.download(flags, bytemuck::cast_slice_mut(&mut words)).map(|()| words)
        };
        if read(1)? == [0] {
            return Ok(());
        }
        let words = read(self.words)?;
        let mut matrices = words[1..].chunks(FLAGS);
        let fails = |m: &[u32]| m[Flag::Failed as usize] > m[Flag::NotFinite as usize];
        self.stacks.iter().try_for_each(|Stack { op, batch, origin }| {
            let first = matrices.by_ref().take(batch.iter().product()).position(fails);
            first.map_or(Ok(()), |position| Err(op.failure(batch, position).at(*origin)))
        })
    }
}

impl Flags {
    pub fn bind<'a>(self, draft: &'a Draft, matrix: Num<'a>) -> Bound<'a> {
        let first = draft.argument(Lane::I64, self.start) + matrix.to(Lane::I64) * FLAGS;
        Bound { draft, array: draft.array(self.array, DType::U32), first }
    }
}

impl<'a> Bound<'a> {
    /// Raises a flag in the threads whose mask is set.
    pub fn raise(&self, flag: Flag, mask: Num<'a>) {
        let [zero, one] = [0, 1].map(|n| self.draft.int(Lane::I32, n));
        self.draft.only_if(Some(mask), || {
            self.array.store(self.first + flag as usize, one);
            if flag == Flag::Failed {
                self.array.store(zero, one);
            }
        });
    }

    pub fn is_raised(&self, flag: Flag) -> Num<'a> {
        !self.array.load(self.first + flag as usize).eq(0)
    }
}
