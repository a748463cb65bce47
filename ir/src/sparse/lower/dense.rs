//! Dense arrays: values whose type is dense, and the dense forms of the others.

use super::emitter::{listed, number};
use super::pattern::Stored;
use super::{Lowering, Step, Whole};
use crate::{
    Axes, Binary, Dim, Entries, Fallback, Graph, Node, Op, Reduction, Scalar, Shape, Sparse,
    Storage, Unary, Value,
};

impl Lowering<'_> {
    /// A value as a dense array, whatever its type. The op that asks is to blame for the memory.
    pub(super) fn dense(&mut self, value: Value) -> Step<Value> {
        if let Some(node) = self.source.producer(value)
            && node.op == Op::Matmul
            && self.storage(node.operands[0]) == Storage::Csc
            && !self.is_built(value)
        {
            self.bypassed.push(value);
            return self.dense_product(node);
        }
        Ok(match self.whole(value)? {
            Whole::Dense(dense) => dense,
            Whole::Stored(stored) => self.fill(stored, &self.source.ty(value).shape),
        })
    }

    /// An array of zeros with the stored values put in.
    pub(super) fn fill(&mut self, x: Stored, shape: &Shape) -> Value {
        let dtype = self.out.ty(x.values).dtype;
        let zeros = self.out.zeros(dtype, shape);
        let places = self.out.places(x.pattern);
        self.out.set_at(zeros, &places, x.values)
    }

    pub(super) fn build_dense(&mut self, node: &Node) -> Step<Value> {
        let x = &node.operands[..];
        let is_sparse = |i: usize| self.storage(x[i]).is_sparse();
        match node.op {
            Op::Sparse(Sparse::Extract(_)) => self.extract(node),
            Op::Sparse(_) => {
                self.note_expansion(node);
                self.dense(x[0])
            }
            Op::Matmul if self.source.ty(x[0]).rank() == 2 => self.dense_product(node),
            Op::Reduce(Reduction::Sum, axes) if is_sparse(0) => self.sum(x[0], axes),
            Op::Binary(op @ (Binary::Add | Binary::Sub)) if is_sparse(0) != is_sparse(1) => {
                self.note_expansion(node);
                self.add_to_dense(op, x[0], x[1])
            }
            Op::Gather { batch: 0 } if self.storage(x[0]) == Storage::RowSparse => {
                let rows = self.picked_rows(node)?;
                let picked = self.sample(x[0], &[rows])?;
                Ok(self.out.reshape(picked, self.source.ty(node.result()).shape.clone()))
            }
            _ => {
                let operands = self.operands(node, x)?;
                Ok(self.out.apply(node.op.clone(), &operands))
            }
        }
    }

    /// Notes that a node's dense result has the shape of its sparse operand.
    fn note_expansion(&mut self, node: &Node) {
        if let Some(&x) = node.operands.iter().find(|&&x| self.storage(x).is_sparse()) {
            self.expansions.insert(node.result(), Fallback::of(node, self.source.ty(x)));
        }
    }

    fn extract(&mut self, node: &Node) -> Step<Value> {
        let (x, lists) = (node.operands[0], self.operands(node, &node.operands[1..])?);
        let ty = self.source.ty(x);
        let places = self.out.checked_coordinates(&lists, &ty.shape);
        // With more places than there are to pick from, a sample would repeat work.
        let choices = ty.shape[..places.len()].iter().fold(Dim::int(1), |all, len| &all * len);
        let repeats = (&self.out.len(places[0]) - &choices).never_negative();
        let is_plain = ty.storage == Storage::Dense && !self.may_fall_back[x.index()];
        if is_plain && (repeats || self.is_built(x)) {
            let table = self.dense(x)?;
            return Ok(self.out.gather_at(table, &places));
        }
        self.sample(x, &places)
    }

    /// `a + b` or `a - b`, of which one is sparse. Only its places are written.
    fn add_to_dense(&mut self, op: Binary, a: Value, b: Value) -> Step<Value> {
        let sparse_first = self.storage(a).is_sparse();
        let (sparse, dense) = if sparse_first { (a, b) } else { (b, a) };
        let (mut dense, sparse) = (self.dense(dense)?, self.stored(sparse)?);
        let places = self.out.places(sparse.pattern);
        let old = self.out.gather_at(dense, &places);
        let (left, right) = if sparse_first { (sparse.values, old) } else { (old, sparse.values) };
        let new = self.out.binary(op, left, right);
        if sparse_first && op == Binary::Sub {
            let zeros = self.out.zeros_like(dense);
            dense = self.out.binary(op, zeros, dense);
        }
        Ok(self.out.set_at(dense, &places, new))
    }

    fn sum(&mut self, value: Value, axes: Axes) -> Step<Value> {
        let (x, ty) = (self.stored(value)?, self.source.ty(value));
        let shape = ty.shape.without(axes);
        if ty.storage == Storage::RowSparse || axes.is_empty() {
            let sums = self.out.reduce(Reduction::Sum, x.values, axes);
            return Ok(if axes.contains(0) {
                sums
            } else {
                self.fill(x.pattern.with(sums), &shape)
            });
        }
        if number(&shape.elements()) == 1 {
            let total = self.out.reduce(Reduction::Sum, x.values, Axes::one(0));
            return Ok(self.out.reshape(total, shape));
        }
        let of_lines = axes.contains(usize::from(ty.storage == Storage::Csr));
        if !ty.dtype.is_complex() {
            return Ok(self.matrix_sums(x, of_lines));
        }
        // A complex product with one would make NaN of an infinite part.
        let parts = [Unary::Real, Unary::Imag].map(|part| {
            let values = self.out.apply(Op::Unary(part), &[x.values]);
            self.matrix_sums(x.pattern.with(values), of_lines)
        });
        Ok(self.out.apply(Op::Complex, &parts))
    }

    /// The sum of each line of a csr or csc matrix, or the sums across them.
    fn matrix_sums(&mut self, x: Stored, of_lines: bool) -> Value {
        let ([values, mut indices, indptr], layout) = (x.compressed(), x.pattern.layout);
        let (mut op, mut len) = (Entries::TransposedProduct(Dim::int(layout.width)), layout.lines);
        if of_lines {
            (op, len, indices) = (Entries::Product, 1, self.out.int(0, indices));
        }
        let dtype = self.out.ty(values).dtype;
        let ones = self.out.full(Scalar::of(dtype, 1.0), &listed(Dim::int(len), &[Dim::int(1)]));
        let sums = self.out.entries(op, &[values, indices, indptr, ones]);
        self.out.merge(sums, 2)
    }
}

/// For each value, whether building it may make a sparse array dense, which a sample would avoid.
pub(super) fn may_fall_back(graph: &Graph) -> Vec<bool> {
    let mut may = vec![false; graph.value_count()];
    // The results of a region are whole, whatever is asked of them.
    for node in graph.nodes().iter().filter(|node| !matches!(node.op, Op::Control(_))) {
        let takes_sparse = match &node.op {
            Op::Sparse(op) => *op != Sparse::Convert(Storage::Dense),
            op => matches!(op, Op::Matmul | Op::Reduce(Reduction::Sum, _)),
        };
        let risky = |&x: &Value| match graph.ty(x).storage {
            Storage::Dense => may[x.index()],
            _ => !takes_sparse,
        };
        may[node.result().index()] = node.operands.iter().any(risky);
    }
    may
}
