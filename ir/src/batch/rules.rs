//! The batching rule of each primitive that has one result.

use super::{Batcher, Lanes};
use crate::{
    Axes, Binary, Conv, Dim, Error, Exchange, Op, Reduction, Result, Role, ScatterMode, Sparse,
    Value, Values,
};

impl Batcher<'_> {
    /// Applies a primitive in every lane.
    pub(super) fn apply(&mut self, op: Op, x: &[Lanes]) -> Result<Lanes> {
        if !x.iter().any(|x| x.mapped) {
            let operands: Values = x.iter().map(|x| x.value).collect();
            return self.emit(op, &operands).map(Lanes::shared);
        }
        // Such a rule may read a shared operand where it is, without a guard.
        let reads_shared = x.iter().any(|&x| !x.mapped && self.dtype(x).is_differentiable())
            && !op.is_elementwise();
        let result = self.rule(op, x)?;
        let result = self.fall_back(result)?;
        if reads_shared { self.guarded(result) } else { Ok(result) }.map(Lanes::mapped)
    }

    fn rule(&mut self, op: Op, x: &[Lanes]) -> Result<Value> {
        match (op, x) {
            (Op::Slice { axis, len, step }, &[x, start]) if start.mapped => {
                let indices = self.entries(start, step, &len, &self.shape(x)[axis])?;
                let x = self.move_lane_axis(x, axis, 0);
                let picked = self.apply(Op::Gather { batch: 0 }, &[x, indices])?;
                Ok(self.b.move_axis(picked.value, 1, axis + 1))
            }
            (Op::Pad { axis, len, step }, &[x, start]) if start.mapped => {
                let indices = self.entries(start, step, &self.shape(x)[axis], &len)?;
                let x = self.move_lane_axis(x, axis, 0);
                let zeros = self.full(self.dtype(x), 0.0, &self.shape(x).with_dim(0, &len));
                let scatter = Op::Scatter { batch: 0, mode: ScatterMode::Set };
                let placed = self.apply(scatter, &[zeros, indices, x])?;
                Ok(self.b.move_axis(placed.value, 1, axis + 1))
            }
            (op @ (Op::Slice { .. } | Op::Pad { .. }), &[x, start]) => {
                self.emit(self.shifted(op)?, &[x.value, start.value])
            }
            (Op::Matmul, &[a, b]) if !b.mapped => {
                let rows = self.shape(a).rank() - 2;
                let tall = self.fold(a, rows)?;
                let product = self.emit(Op::Matmul, &[tall, b.value])?;
                self.unfold(product, rows, &self.shape(a)[rows])
            }
            (Op::Matmul, &[a, b]) if !a.mapped => self.shared_times(a.value, b),
            (Op::Conv(op), &[a, b]) => self.conv(&op, [a, b]),
            (Op::Gather { batch }, &[table, indices]) if !table.mapped => {
                let indices = self.b.move_axis(indices.value, 0, batch);
                let picked = self.emit(Op::Gather { batch }, &[table.value, indices])?;
                Ok(self.b.move_axis(picked, batch, 0))
            }
            (op @ Op::Search(_), &[sorted, values]) if !sorted.mapped => {
                let last = self.shape(values).rank() - 1;
                let all = self.fold(values, last)?;
                let places = self.emit(op, &[sorted.value, all])?;
                self.unfold(places, last, &self.shape(values)[last])
            }
            (Op::Linalg(op), &[ref matrices @ .., b])
                if op.is_solve() && !matrices.iter().any(|x| x.mapped) =>
            {
                let last = self.shape(b).rank() - 1;
                let mut operands: Values = matrices.iter().map(|x| x.value).collect();
                operands.push(self.fold(b, last)?);
                let solutions = self.emit(Op::Linalg(op), &operands)?;
                self.unfold(solutions, last, &self.shape(b)[last])
            }
            (op @ (Op::Collective(of) | Op::Replay(of)), _) => self.collective(op, of.exchange, x),
            (Op::Sparse(Sparse::Extract(storage)), &[x, ref lists @ ..]) => {
                self.extract(storage, x, lists)
            }
            // The only other sparse op with a dense result is a conversion.
            (Op::Sparse(_), &[x, ..]) => self.spread(x),
            (op, _) => {
                let operands: Values = x.iter().map(|&x| self.spread(x)).collect::<Result<_>>()?;
                self.emit(self.shifted(op)?, &operands)
            }
        }
    }

    /// The op that does the same to operands that have the lanes as their first axis.
    fn shifted(&self, op: Op) -> Result<Op> {
        let after = |axes: Axes| axes.iter().map(|axis| axis + 1).collect();
        Ok(match op {
            Op::Broadcast { shape, axes } => {
                Op::Broadcast { shape: self.stacked(&shape)?, axes: after(axes) }
            }
            Op::Reshape(shape) => Op::Reshape(self.stacked(&shape)?),
            Op::Permute(order) => {
                Op::Permute(std::iter::once(0).chain(order.iter().map(|axis| axis + 1)).collect())
            }
            Op::Slice { axis, len, step } => Op::Slice { axis: axis + 1, len, step },
            Op::Pad { axis, len, step } => Op::Pad { axis: axis + 1, len, step },
            Op::Concat(axis) => Op::Concat(axis + 1),
            Op::Reduce(reduction, axes) => Op::Reduce(reduction, after(axes)),
            Op::Recurrence { axis, reverse } => Op::Recurrence { axis: axis + 1, reverse },
            Op::Fourier(op, axis) => Op::Fourier(op, axis + 1),
            Op::Gather { batch } => Op::Gather { batch: batch + 1 },
            Op::Scatter { batch, mode } => Op::Scatter { batch: batch + 1, mode },
            Op::Matmul | Op::Linalg(_) | Op::Sort | Op::Argsort { .. } | Op::Search(_) => op,
            _ if op.is_elementwise() => op,
            _ => return Err(Error::new("vmap", format!("cannot map {}", op.name()))),
        })
    }

    /// One exchange serves all lanes, whose axis follows that of the ranks.
    fn collective(&mut self, op: Op, exchange: Exchange, x: &[Lanes]) -> Result<Value> {
        let has_ranks = [Exchange::Scatter, Exchange::Gather].map(|own| own == exchange);
        let mut operands = Values::new();
        for (&x, has_ranks) in x.iter().zip(has_ranks) {
            let all = self.spread(x)?;
            operands.push(self.b.move_axis(all, 0, has_ranks.into()));
        }
        let result = self.emit(op, &operands)?;
        Ok(self.b.move_axis(result, has_ranks[1].into(), 0))
    }

    /// The lanes join an axis that the mapped operands share with the result, and the other lacks.
    fn conv(&mut self, op: &Conv, x: [Lanes; 2]) -> Result<Value> {
        let (last, shape) =
            (op.slides.len() + 2, op.result_shape(&self.shape(x[0]), &self.shape(x[1])));
        let shared = x.iter().position(|x| !x.mapped).map(|side| op.operands()[side]);
        let axis = |role: Role| match (shared, role) {
            (None, _) => last - 1,
            (Some(Role::Weights), _) => 0,
            (Some(Role::Output), Role::Weights) => last - 2,
            (Some(Role::Input | Role::Output), _) => last,
        };
        let mut operands = x.map(|x| x.value);
        for side in (0..2).filter(|&side| x[side].mapped) {
            operands[side] = self.fold(x[side], axis(op.operands()[side]))?;
        }
        let all = self.emit(op.clone().into(), &operands)?;
        self.unfold(all, axis(op.result), &shape[axis(op.result)])
    }

    /// One product of a shared matrix with the matrices of all lanes.
    fn shared_times(&mut self, a: Value, b: Lanes) -> Result<Value> {
        let last = self.shape(b).rank() - 1;
        let columns = self.shape(b)[last].clone();
        let is_dense = |x: &Value| !self.b.ty(*x).storage.is_sparse();
        let transposes = self.b.producer(a).filter(|node| matches!(node.op, Op::Permute(_)));
        let is_plain = is_dense(&a) && transposes.is_none_or(|node| is_dense(&node.operands[0]));
        if is_plain && columns.fixed() == Some(1) {
            // As the rows of a matrix, vectors are multiplied where they lie.
            let b = self.move_lane_axis(b, last, last - 1);
            let a = Lanes::shared(self.b.move_axis(a, last, last - 1));
            let product = self.rule(Op::Matmul, &[b, a])?;
            return Ok(self.b.move_axis(product, last + 1, last));
        }
        let wide = self.fold(b, last)?;
        let product = self.emit(Op::Matmul, &[a, wide])?;
        let product = self.convert_to_dense(product)?;
        self.unfold(product, last, &columns)
    }

    /// The entries `start + i * step`, for `i` in `0..len`, of an axis of length `size`.
    ///
    /// A gather or scatter faults past the end, but would count a negative entry from there. So
    /// the entries of the lowest lane are a slice, which faults instead.
    fn entries(&mut self, start: Lanes, step: i64, len: &Dim, size: &Dim) -> Result<Lanes> {
        let valid = if step > 0 { Dim::int(0) } else { size - &Dim::int(1) };
        let valid = self.emit(Op::Size(valid), &[])?;
        let lowest = Lanes::shared(self.extreme(Reduction::Min, start.value, valid)?);
        let axis = Lanes::shared(self.emit(Op::Iota(size.clone()), &[])?);
        let first = self.apply(Op::Slice { axis: 0, len: len.clone(), step }, &[axis, lowest])?;
        let distance = self.binary(Binary::Sub, start, lowest)?;
        let distance = self.extend(distance, &self.shape(first))?;
        self.binary(Binary::Add, first, distance)
    }
}
