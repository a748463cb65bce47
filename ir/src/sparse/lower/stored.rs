//! The parts of each value whose type is sparse.

use super::emitter::number;
use super::pattern::{Layout, Pattern, Stored};
use super::{Lowering, Step};
use crate::{Binary, Node, Op, ScatterMode, Sparse, Storage, Type, Value};

impl Lowering<'_> {
    /// There is a rule here for each row of the table of storages.
    pub(super) fn build_stored(&mut self, node: &Node) -> Step<Stored> {
        let (x, ty) = (&node.operands[..], self.source.ty(node.result()));
        match &node.op {
            Op::Sparse(Sparse::Convert(_)) => self.convert(x[0], ty),
            Op::Sparse(Sparse::Mask | Sparse::Restrict) => {
                let pattern = self.stored(x[1])?.pattern;
                let places = self.out.places(pattern);
                Ok(pattern.with(self.sample(x[0], &places)?))
            }
            Op::Sparse(Sparse::Wrap(..)) => {
                let parts = self.operands(node, x)?;
                Ok(self.out.wrap(ty, &parts))
            }
            Op::Sparse(Sparse::Assemble(..)) => self.assemble(node, ty),
            Op::Matmul => self.row_sparse_product(node),
            Op::Permute(_) | Op::Reshape(_) => {
                let Stored { mut values, pattern } = self.stored(x[0])?;
                if ty.storage == Storage::RowSparse {
                    let count = self.out.len(values);
                    values = match &node.op {
                        Op::Permute(order) => self.out.permute(values, order),
                        _ => self.out.reshape(values, ty.shape.with_dim(0, &count)),
                    };
                }
                Ok(Pattern { layout: Layout::of(ty), ..pattern }.with(values))
            }
            &Op::Slice { axis, step, .. } | &Op::Pad { axis, step, .. } => {
                self.slice_or_pad(node, axis, step)
            }
            Op::Gather { .. } => {
                let (matrix, rows) = (self.stored(x[0])?, self.operand(node, x[1])?);
                let rows = self.out.checked_indices(rows, &self.source.ty(x[0]).shape[0]);
                Ok(self.lines(matrix, rows, ty))
            }
            Op::Concat(_) => self.concat(x, ty),
            _ => self.elementwise(node, ty),
        }
    }

    fn elementwise(&mut self, node: &Node, ty: &Type) -> Step<Stored> {
        let source = self.source;
        let sparse = node.operands.iter().filter(|&&x| source.ty(x).storage.is_sparse());
        let patterns = self.each(sparse, |pass, &x| Ok(pass.stored(x)?.pattern))?;
        let pattern = match (&node.op, &patterns[..]) {
            (Op::Binary(Binary::Mul | Binary::And), &[a, b]) => {
                let (base, other) = if a.layout.storage == ty.storage { (a, b) } else { (b, a) };
                self.out.intersection(base, other)
            }
            _ => self.out.union(ty, &patterns),
        };
        let places = self.out.places(pattern);
        Ok(pattern.with(self.sample_elementwise(node, &places)?))
    }

    fn assemble(&mut self, node: &Node, ty: &Type) -> Step<Stored> {
        let (x, layout) = (self.operands(node, &node.operands)?, Layout::of(ty));
        let places = self.out.checked_coordinates(&x[1..], &ty.shape);
        let keys = self.out.keys(layout, &places);
        let distinct = self.out.distinct(keys, layout.bound());
        let zeros = self.out.zero_rows(x[0], &self.out.len(distinct));
        let positions = self.out.search(distinct, keys);
        let sums = self.out.scatter(ScatterMode::Add, zeros, positions, x[0]);
        Ok(self.out.pattern(layout, distinct).with(sums))
    }

    fn slice_or_pad(&mut self, node: &Node, axis: usize, step: i64) -> Step<Stored> {
        let (x, start) = (self.stored(node.operands[0])?, self.operand(node, node.operands[1])?);
        let ty = self.source.ty(node.result());
        if ty.storage == Storage::RowSparse && axis > 0 {
            return Ok(x.pattern.with(self.out.apply(node.op.clone(), &[x.values, start])));
        }
        let span = self.span(node, axis, step)?;
        let (mut places, mut values) = (self.out.places(x.pattern), x.values);
        match (&node.op, ty.storage, axis) {
            (Op::Slice { len, .. }, Storage::Csr, 0) | (Op::Slice { len, .. }, Storage::Csc, 1) => {
                let entries = self.out.iota(len.clone());
                let lines = self.out.on_axis(span, entries);
                return Ok(self.lines(x, lines, ty));
            }
            (Op::Slice { .. }, ..) => {
                let (entries, inside) = self.out.in_span(span, places[axis]);
                let kept = self.out.nonzero(inside);
                places[axis] = entries;
                places = places.iter().map(|&list| self.out.gather(list, kept)).collect();
                values = self.out.gather(values, kept);
            }
            _ => places[axis] = self.out.on_axis(span, places[axis]),
        }
        Ok(self.out.arrange(ty, &places, values, step > 0))
    }

    /// The matrix of some lines of another, at a cost that the rest do not add to.
    fn lines(&mut self, x: Stored, lines: Value, ty: &Type) -> Stored {
        let [values, indices, indptr] = self.out.lines(x, lines);
        Pattern::new(ty, indices, Some(indptr)).with(values)
    }

    fn concat(&mut self, operands: &[Value], ty: &Type) -> Step<Stored> {
        let parts = self.each(operands, |pass, &x| pass.stored(x))?;
        let (mut keys, mut first, layout) = (Vec::new(), 0, Layout::of(ty));
        for (part, &x) in parts.iter().zip(operands) {
            let mut places = self.out.places(part.pattern);
            places[0] = self.out.by(Binary::Add, places[0], first);
            keys.push(self.out.keys(layout, &places));
            first += number(&self.source.ty(x).shape[0]);
        }
        let values: Vec<_> = parts.iter().map(|part| part.values).collect();
        let (keys, values) = (self.out.join(&keys), self.out.join(&values));
        Ok(self.out.pattern(layout, keys).with(values))
    }
}
