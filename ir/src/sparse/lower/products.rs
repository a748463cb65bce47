//! Matrix products that have a sparse factor, and samples of products.

use super::emitter::{is_transpose, listed};
use super::pattern::{Layout, Stored};
use super::{Lowering, Step};
use crate::{Axes, Binary, Dim, Entries, Node, Op, Reduction, Storage, Value};

/// A matrix, or its transpose. That of a row-sparse one has a dense type, but need not be built.
#[derive(Clone, Copy)]
struct Factor {
    value: Value,
    flipped: bool,
}

/// Where to read some rows of a factor.
struct Rows {
    table: Value,
    positions: Value,
    /// Whether each row is stored, unless all are.
    found: Option<Value>,
}

impl Factor {
    fn transposed(self) -> Self {
        Self { flipped: !self.flipped, ..self }
    }
}

impl Lowering<'_> {
    fn factors(&self, node: &Node) -> [Factor; 2] {
        [node.operands[0], node.operands[1]].map(|value| match self.source.producer(value) {
            Some(Node { op, operands, .. })
                if is_transpose(op) && self.storage(operands[0]) == Storage::RowSparse =>
            {
                Factor { value: operands[0], flipped: true }
            }
            _ => Factor { value, flipped: false },
        })
    }

    /// Whether a factor stores some of its rows, and those whole.
    fn stores_rows(&self, factor: Factor) -> bool {
        self.storage(factor.value) == Storage::RowSparse && !factor.flipped
    }

    /// A factor as a dense matrix.
    fn matrix(&mut self, node: &Node, factor: Factor) -> Step<Value> {
        let matrix = self.operand(node, factor.value)?;
        Ok(if factor.flipped { self.out.transposed(matrix) } else { matrix })
    }

    fn rows(&mut self, node: &Node, factor: Factor, rows: Value) -> Step<Rows> {
        if !self.stores_rows(factor) {
            return Ok(Rows { table: self.matrix(node, factor)?, positions: rows, found: None });
        }
        let x = self.stored(factor.value)?;
        let (positions, found) = self.out.locate(x.pattern, &[rows]);
        Ok(Rows { table: self.out.padded(x.values), positions, found: Some(found) })
    }

    /// Zeros in place of the values that meet an absent row, so that even a NaN takes no part.
    fn meeting(&mut self, rows: &Rows, values: Value) -> Value {
        rows.found.map_or(values, |found| self.out.only(found, values))
    }

    /// The product of two matrices as a dense one.
    pub(super) fn dense_product(&mut self, node: &Node) -> Step<Value> {
        let [left, right] = self.factors(node);
        match [left, right].map(|factor| self.storage(factor.value).is_sparse()) {
            [true, _] => self.sparse_times(node, left, right),
            [false, true] => {
                let product = self.sparse_times(node, right.transposed(), left.transposed())?;
                Ok(self.out.transposed(product))
            }
            [false, false] => {
                let operands = self.operands(node, &node.operands)?;
                Ok(self.out.apply(Op::Matmul, &operands))
            }
        }
    }

    fn sparse_times(&mut self, node: &Node, left: Factor, right: Factor) -> Step<Value> {
        let x = self.stored(left.value)?;
        match (x.pattern.layout.storage, left.flipped) {
            (Storage::Csr, false) | (Storage::Csc, true) => {
                let [values, indices, indptr] = x.compressed();
                let rows = self.rows(node, right, indices)?;
                let operands = [self.meeting(&rows, values), rows.positions, indptr, rows.table];
                Ok(self.out.entries(Entries::Product, &operands))
            }
            (Storage::Csr | Storage::Csc, _) => {
                let operands = self.columns_and_rows(node, x, right)?;
                let len = Dim::int(x.pattern.layout.width);
                Ok(self.out.entries(Entries::TransposedProduct(len), &operands))
            }
            (_, false) => {
                let product = self.rows_times(node, x, right)?;
                let len = Dim::int(x.pattern.layout.lines);
                Ok(self.fill(product, &self.out.shape(product.values).with_dim(0, &len)))
            }
            (_, true) => {
                let rows = self.rows(node, right, x.pattern.indices)?;
                let picked = self.out.gather(rows.table, rows.positions);
                let values = self.meeting(&rows, x.values);
                Ok(self.sum_of_outer_products(values, picked))
            }
        }
    }

    /// The product whose left factor is csc or row-sparse.
    pub(super) fn row_sparse_product(&mut self, node: &Node) -> Step<Stored> {
        let [left, right] = self.factors(node);
        let x = self.stored(left.value)?;
        if self.stores_rows(left) {
            return self.rows_times(node, x, right);
        }
        let layout = Layout::of(self.source.ty(node.result()));
        let mut operands = self.columns_and_rows(node, x, right)?;
        let rows = self.out.distinct(operands[1], layout.bound());
        operands[1] = self.out.search(rows, operands[1]);
        let op = Entries::TransposedProduct(self.out.len(rows));
        Ok(self.out.pattern(layout, rows).with(self.out.entries(op, &operands)))
    }

    fn rows_times(&mut self, node: &Node, x: Stored, right: Factor) -> Step<Stored> {
        let right = self.matrix(node, right)?;
        Ok(x.pattern.with(self.out.apply(Op::Matmul, &[x.values, right])))
    }

    /// The operands of a transposed product: the lines of `x`, and the rows that they multiply.
    fn columns_and_rows(&mut self, node: &Node, x: Stored, right: Factor) -> Step<[Value; 4]> {
        let ([values, indices, indptr], table) = if self.stores_rows(right) {
            let rows = self.stored(right.value)?;
            (self.out.lines(x, rows.pattern.indices), rows.values)
        } else {
            (x.compressed(), self.matrix(node, right)?)
        };
        Ok([values, indices, indptr, table])
    }

    /// `aᵀ b`. A matrix product cannot sum over an axis whose length is a name.
    fn sum_of_outer_products(&mut self, a: Value, b: Value) -> Value {
        let dtype = self.out.ty(a).dtype;
        let shape = listed(self.out.len(a), &[a, b].map(|x| self.out.shape(x)[1].clone()));
        let [a, b] = [(a, 2), (b, 1)].map(|(x, lacks)| {
            let wide = self.out.cast(x, dtype.working());
            self.out.broadcast(wide, shape.clone(), Axes::one(lacks))
        });
        let products = self.out.binary(Binary::Mul, a, b);
        let sums = self.out.reduce(Reduction::Sum, products, Axes::one(0));
        self.out.cast(sums, dtype)
    }

    /// A sample of the product of two matrices, unless it is best read from the whole.
    pub(super) fn sample_product(&mut self, node: &Node, places: &[Value]) -> Step<Option<Value>> {
        let [left, right] = self.factors(node);
        let is_dense = |factor: Factor| self.storage(factor.value) == Storage::Dense;
        let has_rows = |factor| is_dense(factor) || self.stores_rows(factor);
        Ok(match *places {
            [_] if is_dense(left) && is_dense(right) => {
                let operands = [self.sample(left.value, places)?, self.matrix(node, right)?];
                Some(self.out.apply(Op::Matmul, &operands))
            }
            [rows, columns] if has_rows(left) && has_rows(right.transposed()) => {
                let a = self.rows(node, left, rows)?;
                let b = self.rows(node, right.transposed(), columns)?;
                let operands = [a.table, b.table, a.positions, b.positions];
                let sums = self.out.entries(Entries::SampledProduct, &operands);
                let sums = self.meeting(&a, sums);
                Some(self.meeting(&b, sums))
            }
            _ => None,
        })
    }
}
