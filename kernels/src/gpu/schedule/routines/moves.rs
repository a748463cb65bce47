//! Gathers, slices and pads: a thread fetches each element of the result.

use super::view::View;
use super::{Job, entry};
use crate::gpu::schedule::Operand;

pub fn gather(job: &mut Job, batch: usize, x: &Operand, indices: &Operand) {
    let table: View<3> = job.view(x, &[batch, batch + 1]).packed();
    if table.is_empty() {
        return job.clear(x.1);
    }
    let indices: View<2> = job.view(indices, &[batch]);
    let ([batches, size, row], [_, count]) = (table.sizes(), indices.sizes());
    let result = job.output(table.dtype, [batches, count, row]);
    job.each("gather", result.sizes(), |draft, [batch, i, column]| {
        let at = entry(draft, indices.numbers(draft).get([batch, i]), size, i.lane());
        let element = table.cells(draft).load([batch, at, column]);
        result.cells(draft).store([batch, i, column], &element);
    });
}

/// The attributes of a slice or a pad.
pub struct Window {
    pub axis: usize,
    pub len: usize,
    pub step: i64,
    pub pads: bool,
}

impl Window {
    pub fn schedule(&self, job: &mut Job, x: &Operand, start: &Operand) {
        let source: View<3> = job.view(x, &[self.axis, self.axis + 1]).packed();
        if source.is_empty() {
            return job.clear(x.1);
        }
        let (start, [outer, size, inner]) = (job.view::<1>(start, &[]), source.sizes());
        let result = job.output(source.dtype, [outer, self.len, inner]);
        // Any step that is longer than the whole axis has the same effect.
        let whole = if self.pads { self.len } else { size } as i64;
        let step = self.step.clamp(-whole, whole) as isize;
        let name = if self.pads { "pad" } else { "slice" };
        job.each(name, result.sizes(), |draft, [outer, at, inner]| {
            let [whole, size] = [whole as usize, size].map(|n| draft.argument(at.lane(), n));
            let start = start.numbers(draft).get([at]).to(at.lane()).max(0).min(whole);
            let source = source.cells(draft);
            let element = if self.pads {
                let from = (at - start) / step;
                let is_hit = (from * step).eq(at - start) & !from.lt(0) & from.lt(size);
                draft.when(is_hit, &source.zero(), || source.load([outer, from, inner]))
            } else {
                source.load([outer, (start + at * step).max(0).min(size - 1), inner])
            };
            result.cells(draft).store([outer, at, inner], &element);
        });
    }
}
