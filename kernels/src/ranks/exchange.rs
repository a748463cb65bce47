//! One collective, a piece at a time.
//!
//! In a reduction each rank receives one part of every operand, reduces those, and sends the result
//! to all. So each element is computed once, and every rank has the same bits.

use std::borrow::Cow;

use bytemuck::cast_slice;
use jounce_ir::{
    Axes, Binary, Builder, Collective, Dim, Error, Exchange, Op, Reduction, Result, Storage, Type,
};

use super::{RANKS, Ranks, agree, take_turn};
use crate::buffer::scratch::zeros;
use crate::buffer::vec_with_room;
use crate::cpu::routines::entries;
use crate::stages::Recent;
use crate::{Buffer, Device, Program};

/// The most bytes that one rank sends another at a time. Such a part stays in cache.
const PART: usize = 256 << 10;
/// The most bytes in the parts of all ranks, which MPI counts in 32 bits.
const ROUND: usize = 256 << 20;

/// The bytes in a whole part: a power of two.
fn whole_part(ranks: &dyn Ranks) -> usize {
    PART.min(ROUND / ranks.count().next_power_of_two())
}

/// The step of a program that runs a collective.
pub struct Exchanger {
    op: Collective,
    operand: Type,
    /// What all ranks must agree on.
    account: String,
    /// Where the result goes.
    device: Device,
    /// The code that reduces the parts of all ranks, by the bytes of one.
    reducers: Recent<Program>,
}

impl Exchanger {
    pub fn new(op: Collective, operand: Type, device: Device) -> Self {
        let mut account = format!("{} of {operand}", op.exchange.name());
        if op.exchange.has_root() {
            account += &format!(" with the root {}", op.root);
        }
        if op.packing != 0 {
            account +=
                &format!(" (a tree whose shapes and devices have the digest {:08x})", op.packing);
        }
        Self { op, operand, account, device, reducers: Recent::new() }
    }

    pub fn name(&self) -> &'static str {
        self.op.exchange.name()
    }

    pub fn run(&self, x: &Buffer) -> Result<Buffer> {
        if self.op.ranks == 1 {
            return Ok(x.clone());
        }
        let (ranks, x) = (self.ranks()?, x.to(Device::CPU)?);
        let account = match self.operand.shape.has_names() {
            true => Cow::Owned(format!("{} in {} bytes", self.account, x.len())),
            false => Cow::Borrowed(&self.account),
        };
        let agree = |number| agree::to_run(ranks, &account, number);

        let result = if self.operand.storage == Storage::Dense {
            // Coming before the agreement, a lack of room for the result is an ordinary error.
            Buffer::zeroed(self.result_bytes(x.len()), |result| {
                let (x, _turn) = (x.bytes()?, take_turn());
                agree(0)?;
                or_abort(ranks, self.dense(ranks, x, result));
                Ok(())
            })?
        } else {
            let _turn = take_turn();
            let index_bytes = agree(x.parts()[1].len())?;
            or_abort(ranks, self.sum_of_rows(ranks, x.parts(), &index_bytes))
        };
        result.to(self.device)
    }

    fn result_bytes(&self, operand: usize) -> usize {
        match self.op.exchange {
            Exchange::Gather => operand * self.op.ranks,
            Exchange::Scatter => operand / self.op.ranks,
            _ => operand,
        }
    }

    fn ranks(&self) -> Result<&'static dyn Ranks> {
        let (ranks, wanted) = (RANKS.get().copied(), self.op.ranks);
        ranks.filter(|ranks| ranks.count() == wanted).ok_or_else(|| {
            let job = match ranks {
                Some(ranks) => format!("the job has {}", ranks.count()),
                None => "this process is alone, or has not called distributed::size() yet".into(),
            };
            Error::new(self.name(), format!("the graph is for {wanted} ranks, but {job}"))
        })
    }

    fn dense(&self, ranks: &dyn Ranks, x: &[u8], result: &mut [u8]) -> Result<()> {
        let Collective { exchange, root, .. } = self.op;
        match exchange {
            Exchange::Sum | Exchange::Max | Exchange::Min => self.all_reduce(ranks, x, result)?,
            Exchange::ToRoot => {
                self.all_reduce(ranks, x, result)?;
                if ranks.rank() != root {
                    result.fill(0);
                }
            }
            Exchange::Gather => all_gather(ranks, x, result)?,
            Exchange::Scatter => self.reduce_scatter(ranks, x, result)?,
            Exchange::FromRoot => {
                if ranks.rank() == root {
                    result.copy_from_slice(x);
                }
                result.chunks_mut(whole_part(ranks)).for_each(|piece| ranks.broadcast(root, piece));
            }
        }
        Ok(())
    }

    fn all_reduce(&self, ranks: &dyn Ranks, x: &[u8], result: &mut [u8]) -> Result<()> {
        let count = ranks.count();
        let round = count * whole_part(ranks);
        for (piece, result) in x.chunks(round).zip(result.chunks_mut(round)) {
            let padded = count * self.part_for(piece.len().div_ceil(count));
            if padded == piece.len() {
                ranks.all_gather(self.reduce_part(ranks, piece)?.bytes()?, result);
            } else {
                let mut room = zeros(padded)?;
                room[..piece.len()].copy_from_slice(piece);
                ranks.all_gather(self.reduce_part(ranks, &room)?.bytes()?, &mut room);
                result.copy_from_slice(&room[..piece.len()]);
            }
        }
        Ok(())
    }

    fn reduce_scatter(&self, ranks: &dyn Ranks, x: &[u8], result: &mut [u8]) -> Result<()> {
        let (len, whole) = (result.len(), whole_part(ranks));
        for (start, result) in (0..).step_by(whole).zip(result.chunks_mut(whole)) {
            let (used, part) = (result.len(), self.part_for(result.len()));
            let mut parts = zeros(ranks.count() * part)?;
            for (to, from) in parts.chunks_mut(part).zip(x.chunks(len)) {
                to[..used].copy_from_slice(&from[start..][..used]);
            }
            result.copy_from_slice(&self.reduce_part(ranks, &parts)?.bytes()?[..used]);
        }
        Ok(())
    }

    /// The bytes of a part that holds so many. Having few sizes keeps the reducers few.
    fn part_for(&self, bytes: usize) -> usize {
        bytes.next_power_of_two().max(self.operand.dtype.size())
    }

    /// Sends each rank one of `parts`, and reduces those that this rank gets.
    fn reduce_part(&self, ranks: &dyn Ranks, parts: &[u8]) -> Result<Buffer> {
        let received = Buffer::zeroed(parts.len(), |received| {
            ranks.all_to_all(parts, received);
            Ok(())
        })?;
        let part = parts.len() / ranks.count();
        let reducer = self.reducers.get(&[part], || self.reducer(part))?;
        Ok(reducer.run(&[&received])?.remove(0))
    }

    fn reducer(&self, part: usize) -> Result<Program> {
        let reduction = match self.op.exchange.combiner() {
            Some(Binary::Max) => Reduction::Max,
            Some(Binary::Min) => Reduction::Min,
            _ => Reduction::Sum,
        };
        let (mut b, dtype) = (Builder::default(), self.operand.dtype);
        let shape = [self.op.ranks, part / dtype.size()];
        let parts = b.input(Type::new(dtype, shape.into_iter().map(Dim::from).collect()));
        let reduced = b.try_apply(Op::Reduce(reduction, Axes::all(1)), &[parts])?;
        Program::compile(&b.finish(reduced), Device::CPU)
    }

    /// The sum of row-sparse arrays, which stores each row that some rank does.
    fn sum_of_rows(&self, ranks: &dyn Ranks, x: &[Buffer], lens: &[usize]) -> Result<Buffer> {
        let shape = self.operand.shape.fixed().expect("a sparse array has a fixed shape");
        let row = shape[1..].iter().product::<usize>() * self.operand.dtype.size();
        let (values, indices) = (x[0].bytes()?, x[1].bytes()?);

        let longest = lens.iter().copied().max().unwrap_or(0);
        let mut padded = zeros(longest)?;
        padded[..indices.len()].copy_from_slice(indices);
        let lists = Buffer::zeroed(lens.len() * longest, |all| all_gather(ranks, &padded, all))?;
        let count = lens.iter().sum::<usize>() / size_of::<i64>();
        let mut keys = vec_with_room(count)?;
        for (rank, &len) in lens.iter().enumerate() {
            keys.extend_from_slice(cast_slice(&lists.bytes()?[rank * longest..][..len]));
        }
        let union = entries::distinct(&keys, shape[0])?;

        let rows: &[i64] = cast_slice(union.bytes()?);
        let spread = Buffer::zeroed(rows.len() * row, |spread| {
            for (i, index) in cast_slice::<_, i64>(indices).iter().enumerate() {
                let place = rows.partition_point(|other| other < index);
                spread[place * row..][..row].copy_from_slice(&values[i * row..][..row]);
            }
            Ok(())
        })?;
        let sums =
            Buffer::zeroed(spread.len(), |sums| self.all_reduce(ranks, spread.bytes()?, sums))?;
        Buffer::from_parts(vec![sums, union])
    }
}

fn all_gather(ranks: &dyn Ranks, x: &[u8], result: &mut [u8]) -> Result<()> {
    let whole = whole_part(ranks);
    let mut room = zeros(ranks.count() * x.len().min(whole))?;
    for (start, part) in (0..).step_by(whole).zip(x.chunks(whole)) {
        let parts = &mut room[..ranks.count() * part.len()];
        ranks.all_gather(part, parts);
        for (to, from) in result.chunks_mut(x.len()).zip(parts.chunks(part.len())) {
            to[start..][..part.len()].copy_from_slice(from);
        }
    }
    Ok(())
}

/// The other ranks are in the middle of the collective, where no error can reach them.
fn or_abort<T>(ranks: &dyn Ranks, outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|error| ranks.abort(&error.to_string()))
}
