//! Sparse products, with no atomics. The numbers of entries and of rows are arguments, so one
//! shader serves them all.

use jounce_ir::{DType, Entries, Reduction};

use super::element::{add, multiply};
use super::view::View;
use super::{Job, bisect, unravel};
use crate::gpu::builder::{Num, Nums};
use crate::gpu::draft::Draft;
use crate::gpu::schedule::across::{Exchange, Total};
use crate::gpu::schedule::{Operand, THREADS};
use crate::lanes::Lane;

/// The terms in a block, and the blocks in a block of the next level.
const BLOCK: usize = 256;

/// The threads whose reads of neighbouring elements a card serves together.
const WARP: usize = 32;

pub fn schedule(job: &mut Job, op: &Entries, operands: &[Operand]) {
    if operands.iter().any(|operand| operand.2.elements() == 0) {
        return job.clear(operands[0].1);
    }
    let (list, table) = (|x| job.view::<1>(x, &[]), |x| job.view::<2>(x, &[1]));
    match (op, operands) {
        (Entries::Rows(len), [indptr]) => {
            let indptr = list(indptr);
            let result = job.output(DType::I64, [len.fixed().expect("shapes are concrete")]);
            job.each("entry_rows", result.sizes(), |draft, [entry]| {
                let row = row_of(draft, &indptr, entry);
                result.numbers(draft).store([entry], &[row.to(Lane::I64)]);
            });
        }
        (Entries::Product, [values, indices, indptr, x]) => {
            let [values, indices, indptr] = [values, indices, indptr].map(list);
            Product { values, indices, indptr, x: table(x) }.schedule(job);
        }
        (Entries::SampledProduct, [a, b, rows, columns]) => {
            let (tables, indices) = ([a, b].map(table), [rows, columns].map(list));
            sampled_product(job, &tables, &indices);
        }
        _ => unreachable!("there is no routine for {}", op.name()),
    }
}

/// A csr matrix times a dense one.
///
/// Blocks of entries that lie inside one row are summed first, and then blocks of those. A row
/// takes the largest blocks that fit it. So a long row is shared among many threads, and its
/// rounding errors do not build up.
struct Product {
    values: View<1>,
    indices: View<1>,
    indptr: View<1>,
    x: View<2>,
}

impl Product {
    fn schedule(&self, job: &mut Job) {
        let ([entries], [_, width], dtype) = (self.values.sizes(), self.x.sizes(), self.x.dtype);
        // Columns fill a warp if they can. Rows are too short to give more than 8 threads work.
        let team = (WARP / width.next_power_of_two()).clamp(1, 8);
        let blocks = job.temporary(dtype, [entries.div_ceil(BLOCK), width]);
        let large = job.temporary(dtype, [entries.div_ceil(BLOCK * BLOCK), width]);
        let result = job.output(dtype, [self.indptr.sizes()[0] - 1, width]);

        sums(job, "sparse_blocks", &blocks, team, |member, [block, column]| {
            let (draft, start) = (member.draft, block * BLOCK);
            let row_end = self.offset(draft, row_of(draft, &self.indptr, start) + 1);
            let len = (start + BLOCK).le(row_end).select(draft.int(start.lane(), BLOCK as i64), 0);
            member.sum(len, |i| self.term(draft, start + i, column))
        });
        sums(job, "sparse_large_blocks", &large, team, |member, [block, column]| {
            let (draft, start) = (member.draft, block * BLOCK);
            let len = (draft.argument(start.lane(), blocks.sizes()[0]) - start).min(BLOCK);
            member.sum(len, |i| blocks.numbers(draft).load([start + i, column]))
        });
        sums(job, "sparse_product", &result, team, |member, [row, column]| {
            let draft = member.draft;
            let span = [row, row + 1].map(|row| self.offset(draft, row));
            let (terms, span) = member.sum_edges(span, |entry| self.term(draft, entry, column));
            let (small, [start, end]) =
                member.sum_edges(span, |block| blocks.numbers(draft).load([block, column]));
            let rest = member.sum(end - start, |i| large.numbers(draft).load([start + i, column]));
            add(&add(&terms, &small), &rest)
        });
    }

    /// The first entry of a row.
    fn offset<'a>(&self, draft: &'a Draft, row: Num<'a>) -> Num<'a> {
        index_at(draft, &self.indptr, row, self.values.sizes()[0])
    }

    fn term<'a>(&self, draft: &'a Draft, entry: Num<'a>, column: Num<'a>) -> Nums<'a> {
        let row = index_at(draft, &self.indices, entry, self.x.sizes()[0] - 1);
        let value = self.values.numbers(draft).load([entry]);
        multiply(&value, &self.x.numbers(draft).load([row, column]))
    }
}

fn sampled_product(job: &mut Job, tables: &[View<2>; 2], indices: &[View<1>; 2]) {
    let width = tables[0].sizes()[1];
    let team = if width > WARP * BLOCK { THREADS } else { width.next_power_of_two().min(WARP) };
    let result = job.output(tables[0].dtype, [indices[0].sizes()[0], 1]);
    sums(job, "sampled_product", &result, team, |member, [entry, _]| {
        let draft = member.draft;
        let rows = [0, 1].map(|i| index_at(draft, &indices[i], entry, tables[i].sizes()[0] - 1));
        member.sum(draft.int(entry.lane(), width as i64), |column| {
            let [a, b] = [0, 1].map(|i| tables[i].numbers(draft).load([rows[i], column]));
            multiply(&a, &b)
        })
    });
}

/// One of some indices, clamped to `0..=most`.
fn index_at<'a>(draft: &'a Draft, indices: &View<1>, at: Num<'a>, most: usize) -> Num<'a> {
    indices.numbers(draft).get([at]).to(at.lane()).max(0).min(draft.argument(at.lane(), most))
}

/// The row that an entry is in.
fn row_of<'a>(draft: &'a Draft, indptr: &View<1>, entry: Num<'a>) -> Num<'a> {
    // The last row needs no test: an entry that is in no earlier one is in it.
    let (lane, tested) = (entry.lane(), indptr.sizes()[0].saturating_sub(2));
    let bits = draft.argument(lane, (usize::BITS - tested.leading_zeros()) as usize);
    bisect(draft, [draft.int(lane, 0), draft.argument(lane, tested)], bits, |row| {
        indptr.numbers(draft).get([row + 1]).to(lane).le(entry)
    })
}

/// Dispatches a team of neighbouring threads for each element of `result`, which becomes the sum
/// of their shares. The size of a team is a power of two.
fn sums(
    job: &mut Job,
    name: &'static str,
    result: &View<2>,
    team: usize,
    share: impl for<'a> FnOnce(&Member<'a>, [Num<'a>; 2]) -> Nums<'a>,
) {
    let (draft, lane, count) = (&Draft::new(THREADS), job.lane, result.sizes().iter().product());
    let (thread, teams) = (draft.thread().to(lane), THREADS / team);
    let element = draft.group().to(lane) * teams + thread / team;
    let (exists, index) =
        (element.lt(draft.argument(lane, count)), unravel(element, result.sizes()));
    let (dtype, result) = (result.dtype.real(), result.numbers(draft));
    let member = Member { draft, team, rank: thread % team, zero: result.zero() };
    let shares = draft.when(exists, &member.zero, || share(&member, index));
    let total = |value| Total { op: Reduction::Sum, dtype, value };
    let mut totals: Vec<_> = shares.into_iter().map(total).collect();
    Exchange::new(draft, THREADS, job.script.limits).combine(&mut totals, 0..team.ilog2());
    let sum: Nums = totals.iter().map(|total| total.value).collect();
    draft.only_if(Some(exists & member.rank.eq(0)), || result.store(index, &sum));
    job.script.commands.push(draft.finish(name, count.div_ceil(teams)));
}

/// One thread of a team.
struct Member<'a> {
    draft: &'a Draft,
    team: usize,
    rank: Num<'a>,
    zero: Nums<'a>,
}

impl<'a> Member<'a> {
    /// This thread's share of the sum of terms `0..len`.
    fn sum(&self, len: Num<'a>, term: impl FnOnce(Num<'a>) -> Nums<'a>) -> Nums<'a> {
        let step = self.draft.int(len.lane(), self.team as i64);
        self.draft.fold([self.rank, len, step], &self.zero, |i, sum| add(sum, &term(i)))
    }

    /// Its share of the terms of a span that are in no whole block, and the span of whole blocks.
    fn sum_edges(
        &self,
        [start, end]: [Num<'a>; 2],
        term: impl FnOnce(Num<'a>) -> Nums<'a>,
    ) -> (Nums<'a>, [Num<'a>; 2]) {
        let first = (start + (BLOCK - 1)) / BLOCK;
        let last = (end / BLOCK).max(first);
        let skipped = (last - first) * BLOCK;
        let sum = self.sum(end - start - skipped, |i| {
            let at = start + i;
            term(at.lt(first * BLOCK).select(at, at + skipped))
        });
        (sum, [first, last])
    }
}
