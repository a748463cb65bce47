//! Conversions to a sparse storage.

use rustc_hash::FxHashSet;

use super::pattern::{Layout, Stored};
use super::{Lowering, Places, Step};
use crate::{Binary, Op, Sparse, Storage, Type, Unary, Value};

impl Lowering<'_> {
    pub(super) fn convert(&mut self, x: Value, to: &Type) -> Step<Stored> {
        let (from, layout) = (self.source.ty(x), Layout::of(to));
        match (from.storage, to.storage) {
            _ if from.storage == to.storage => self.stored(x),
            (Storage::Dense, Storage::RowSparse) => self.nonzero_rows(x, layout),
            (Storage::Dense, _) => {
                let mut matrix = self.dense(x)?;
                if to.storage == Storage::Csc {
                    matrix = self.out.transposed(matrix);
                }
                let flat = self.out.merge(matrix, 2);
                let keys = self.out.nonzero_rows(flat);
                Ok(self.out.pattern(layout, keys).with(self.out.gather(flat, keys)))
            }
            (Storage::RowSparse, _) => {
                let Stored { values, pattern } = self.stored(x)?;
                let flat = self.out.merge(values, 2);
                let kept = self.out.nonzero_rows(flat);
                let all = self.out.fill_rows(pattern.indices, &to.shape[1]);
                let places: Places = all.iter().map(|&list| self.out.gather(list, kept)).collect();
                let values = self.out.gather(flat, kept);
                Ok(self.out.arrange(to, &places, values, to.storage == Storage::Csr))
            }
            _ => {
                let matrix = self.stored(x)?;
                let places = self.out.places(matrix.pattern);
                if to.storage.is_compressed() {
                    return Ok(self.out.arrange(to, &places, matrix.values, false));
                }
                let rows = self.out.distinct(places[0], layout.bound());
                Ok(self.out.pattern(layout, rows).with(self.out.look_up(matrix, from, &[rows])))
            }
        }
    }

    /// The rows of a dense value that are not all zero.
    fn nonzero_rows(&mut self, x: Value, layout: Layout) -> Step<Stored> {
        let Some(writers) = self.writers(x) else {
            let table = self.dense(x)?;
            let rows = self.out.nonzero_rows(table);
            return Ok(self.out.pattern(layout, rows).with(self.out.gather(table, rows)));
        };
        let mut lists = self.each(writers, Self::written_rows)?;
        if lists.is_empty() {
            lists.push(self.out.iota(0.into()));
        }
        let written = self.out.join(&lists);
        let written = self.out.distinct(written, layout.bound());
        let table = self.sample(x, &[written])?;
        let kept = self.out.nonzero_rows(table);
        let rows = self.out.gather(written, kept);
        Ok(self.out.pattern(layout, rows).with(self.out.gather(table, kept)))
    }

    /// The scatters and row-sparse values outside whose rows `x` is zero, if the graph shows that.
    fn writers(&self, x: Value) -> Option<Vec<Value>> {
        let (mut writers, mut stack, mut seen) = (Vec::new(), vec![x], FxHashSet::default());
        let is_zero = |value| self.source.constant(value).is_some_and(|c| !c.to::<bool>());
        while let Some(value) = stack.pop() {
            if !seen.insert(value) || is_zero(value) {
                continue;
            }
            if self.storage(value) == Storage::RowSparse {
                writers.push(value);
                continue;
            }
            let node = self.source.producer(value)?;
            match &node.op {
                Op::Scatter { batch: 0, .. } => {
                    writers.push(value);
                    stack.push(node.operands[0]);
                }
                Op::Binary(Binary::Add | Binary::Sub)
                | Op::Unary(Unary::Neg | Unary::Conj | Unary::Real | Unary::Imag)
                | Op::Cast(_)
                | Op::Detach
                | Op::Sparse(Sparse::Convert(_)) => stack.extend(&node.operands),
                _ => return None,
            }
        }
        Some(writers)
    }

    fn written_rows(&mut self, writer: Value) -> Step<Value> {
        match self.source.producer(writer) {
            Some(node) if self.storage(writer) == Storage::Dense => self.picked_rows(node),
            _ => Ok(self.stored(writer)?.pattern.indices),
        }
    }
}
