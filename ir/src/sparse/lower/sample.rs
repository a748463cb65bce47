//! Samples: the elements of a value at some places, computed without the rest.

use super::checks::Span;
use super::emitter::{listed, number};
use super::{Lowering, Places, Step, Whole};
use crate::{Axes, Binary, Dim, Node, Op, ScatterMode, Shape, Side, Sparse, Storage, Value};

/// Past this many samples for each value of the source, values are built whole. Without a limit,
/// every path through a stencil would have places of its own.
const SAMPLES_PER_VALUE: usize = 32;

impl Lowering<'_> {
    pub(super) fn build_sample(&mut self, value: Value, places: &[Value]) -> Step<Value> {
        if let Some(node) = self.source.producer(value)
            && self.storage(value) == Storage::Dense
            && !matches!(node.op, Op::Control(_))
        {
            // A view is free to look through, even if it is built too.
            let is_view = matches!(node.op, Op::Broadcast { .. } | Op::Permute(_));
            let affordable = self.samples.len() < SAMPLES_PER_VALUE * self.source.value_count();
            if affordable
                && (is_view || !self.is_built(value))
                && self.source.ty(value).shape.fixed().is_some()
                && let Some(sample) = self.sample_node(node, places)?
            {
                self.bypassed.extend((!is_view).then_some(value));
                return Ok(sample);
            }
        }
        self.read(value, places)
    }

    /// Takes a sample from the whole value.
    fn read(&mut self, value: Value, places: &[Value]) -> Step<Value> {
        Ok(match self.whole(value)? {
            Whole::Dense(dense) => self.out.gather_at(dense, places),
            Whole::Stored(stored) => self.out.look_up(stored, self.source.ty(value), places),
        })
    }

    /// A sample of a node's result from samples of its operands, if there is a rule for that.
    fn sample_node(&mut self, node: &Node, places: &[Value]) -> Step<Option<Value>> {
        let (x, depth) = (&node.operands[..], places.len());
        let shape = &self.source.ty(node.result()).shape;
        if x.iter().any(|&x| self.source.ty(x).shape.fixed().is_none()) {
            return Ok(None);
        }
        // The axis of the sample that stands for one of the value.
        let inner = |axis: usize| axis + 1 - depth;
        Ok(Some(match &node.op {
            op if op.is_elementwise() => self.sample_elementwise(node, places)?,
            Op::Sparse(Sparse::Convert(_)) => self.sample(x[0], places)?,
            Op::Broadcast { axes, .. } => self.sample_broadcast(node, *axes, places)?,
            Op::Reshape(_) => return self.sample_reshape(x[0], shape, places),
            Op::Permute(order) if order[..depth].iter().all(|&axis| axis < depth) => {
                let mut moved = Places::from(places);
                order.iter().zip(places).for_each(|(&axis, &list)| moved[axis] = list);
                let sample = self.sample(x[0], &moved)?;
                let rest = order[depth..].iter().map(|&axis| inner(axis));
                self.out.permute(sample, &std::iter::once(0).chain(rest).collect::<Vec<_>>())
            }
            Op::Reduce(reduction, axes)
                if axes.below(depth).is_empty() && !self.storage(x[0]).is_compressed() =>
            {
                let sample = self.sample(x[0], places)?;
                self.out.reduce(*reduction, sample, axes.iter().map(inner).collect())
            }
            &Op::Slice { axis, step, .. } | &Op::Pad { axis, step, .. } if axis < depth => {
                self.sample_span(node, axis, step, places)?
            }
            Op::Slice { .. } | Op::Pad { .. } => {
                let mut op = node.op.clone();
                if let Op::Slice { axis, .. } | Op::Pad { axis, .. } = &mut op {
                    *axis = inner(*axis);
                }
                let operands = [self.sample(x[0], places)?, self.operand(node, x[1])?];
                self.out.apply(op, &operands)
            }
            Op::Concat(axis) if *axis < depth => self.sample_concat(node, *axis, places)?,
            Op::Concat(axis) => {
                let parts = self.each(x, |pass, &part| pass.sample(part, places))?;
                self.out.apply(Op::Concat(inner(*axis)), &parts)
            }
            Op::Matmul if shape.rank() == 2 => return self.sample_product(node, places),
            Op::Gather { batch: 0 } if self.source.ty(x[1]).rank() == 1 => {
                let (rows, mut moved) = (self.picked_rows(node)?, Places::from(places));
                moved[0] = self.out.gather(rows, places[0]);
                self.sample(x[0], &moved)?
            }
            Op::Scatter { batch: 0, mode } if depth == 1 => {
                self.sample_scattered_rows(node, *mode, places[0])?
            }
            Op::Scatter { batch: 0, mode } if self.source.ty(x[1]).rank() == 1 => {
                self.sample_scatter(node, *mode, places)?
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn sample_elementwise(&mut self, node: &Node, places: &[Value]) -> Step<Value> {
        let operands = self.each(&node.operands, |pass, &x| pass.sample(x, places))?;
        Ok(self.out.apply(node.op.clone(), &operands))
    }

    /// The zeros of a sample of a node's result.
    fn zero_sample(&mut self, node: &Node, places: &[Value]) -> Value {
        let ty = self.source.ty(node.result());
        let shape = listed(self.out.len(places[0]), &ty.shape[places.len()..]);
        self.out.zeros(ty.dtype, &shape)
    }

    fn sample_broadcast(&mut self, node: &Node, axes: Axes, places: &[Value]) -> Step<Value> {
        let (x, depth) = (node.operands[0], places.len());
        let kept: Places = (!axes).below(depth).iter().map(|axis| places[axis]).collect();
        // With an axis dropped the places repeat, so it is less work to build the small operand.
        let small = match kept.len() {
            0 => self.operand(node, x)?,
            len if len < depth && !self.may_fall_back[x.index()] => self.read(x, &kept)?,
            _ => self.sample(x, &kept)?,
        };
        let rest = axes.iter().filter(|&axis| axis >= depth).map(|axis| axis + 1 - depth);
        let axes = rest.chain(kept.is_empty().then_some(0)).collect();
        let shape = &self.source.ty(node.result()).shape[depth..];
        let shape = listed(self.out.len(places[0]), shape);
        Ok(self.out.broadcast(small, shape, axes))
    }

    /// The rule applies if the axes that have coordinates hold as much as some first axes of `x`.
    fn sample_reshape(&mut self, x: Value, to: &Shape, places: &[Value]) -> Step<Option<Value>> {
        let (from, (outer, rest)) = (&self.source.ty(x).shape, to.split_at(places.len()));
        let size = |dims: &[Dim]| dims.iter().map(number).product::<i64>();
        let mut moved = Places::from(places);
        if !from.starts_with(outer) {
            let depth = (1..=from.rank()).find(|&depth| size(&from[..depth]) == size(outer));
            let Some(depth) = depth else { return Ok(None) };
            let offsets = self.out.offsets(places, outer);
            let coordinates = |axis: usize| {
                let slices = self.out.by(Binary::FloorDiv, offsets, size(&from[axis + 1..depth]));
                if axis == 0 {
                    slices
                } else {
                    self.out.by(Binary::Mod, slices, number(&from[axis]))
                }
            };
            moved = (0..depth).map(coordinates).collect();
        }
        let sample = self.sample(x, &moved)?;
        Ok(Some(self.out.reshape(sample, listed(self.out.len(sample), rest))))
    }

    /// The entries that a slice reads or a pad writes.
    pub(super) fn span(&mut self, node: &Node, axis: usize, step: i64) -> Step<Span> {
        let start = self.operand(node, node.operands[1])?;
        let [from, to] =
            [node.operands[0], node.result()].map(|x| number(&self.source.ty(x).shape[axis]));
        let (len, size) = if matches!(node.op, Op::Slice { .. }) { (to, from) } else { (from, to) };
        Ok(self.out.span(start, step, len, size))
    }

    fn sample_span(&mut self, node: &Node, axis: usize, step: i64, at: &[Value]) -> Step<Value> {
        let (x, span) = (node.operands[0], self.span(node, axis, step)?);
        if let Op::Slice { .. } = node.op {
            let mut moved = Places::from(at);
            moved[axis] = self.out.on_axis(span, at[axis]);
            return self.sample(x, &moved);
        }
        let (entries, inside) = self.out.in_span(span, at[axis]);
        let zeros = self.zero_sample(node, at);
        let part = self.sample_part(x, at, axis, entries, inside)?;
        Ok(part.map_or(zeros, |part| self.out.select(inside, part, zeros)))
    }

    fn sample_concat(&mut self, node: &Node, axis: usize, places: &[Value]) -> Step<Value> {
        let mut first = 0;
        let parts = self.each(&node.operands, |pass, &x| {
            let len = number(&pass.source.ty(x).shape[axis]);
            let entries = pass.out.by(Binary::Add, places[axis], -first);
            let inside = pass.out.within(entries, 0, len);
            first += len;
            Ok(pass.sample_part(x, places, axis, entries, inside)?.map(|part| (inside, part)))
        })?;
        let zeros = self.zero_sample(node, places);
        let parts = parts.into_iter().flatten();
        Ok(parts.fold(zeros, |rest, (inside, part)| self.out.select(inside, part, rest)))
    }

    /// A sample with other coordinates on one axis, of which only those `inside` are in range and
    /// count. There is none if the axis is empty.
    fn sample_part(
        &mut self,
        x: Value,
        places: &[Value],
        axis: usize,
        entries: Value,
        inside: Value,
    ) -> Step<Option<Value>> {
        if number(&self.source.ty(x).shape[axis]) == 0 {
            return Ok(None);
        }
        let mut moved = Places::from(places);
        moved[axis] = self.out.only(inside, entries);
        self.sample(x, &moved).map(Some)
    }

    /// The rows that a gather reads or a scatter writes, as one list.
    pub(super) fn picked_rows(&mut self, node: &Node) -> Step<Value> {
        let indices = self.operand(node, node.operands[1])?;
        let asker = std::mem::replace(&mut self.out.origin, node.origin);
        let rows = self.out.checked_indices(indices, &self.source.ty(node.operands[0]).shape[0]);
        self.out.origin = asker;
        Ok(rows)
    }

    /// Scatters into the sample itself. Updates to other rows go to a spare one.
    fn sample_scattered_rows(
        &mut self,
        node: &Node,
        mode: ScatterMode,
        rows: Value,
    ) -> Step<Value> {
        let x = &node.operands[..];
        let distinct = self.out.distinct(rows, number(&self.source.ty(x[0]).shape[0]) as usize);
        let (targets, updates) = (self.picked_rows(node)?, self.operand(node, x[2])?);
        let old = self.sample(x[0], &[distinct])?;
        let (table, (positions, _)) = (self.out.padded(old), self.out.find(distinct, targets));
        let updates = self.out.merge(updates, self.source.ty(x[1]).rank());
        let table = self.out.scatter(mode, table, positions, updates);
        if distinct == rows {
            return Ok(self.out.head(table, self.out.len(rows)));
        }
        let positions = self.out.search(distinct, rows);
        Ok(self.out.gather(table, positions))
    }

    /// Pairs each place with the updates to its row, in their order, and samples only those.
    fn sample_scatter(&mut self, node: &Node, mode: ScatterMode, places: &[Value]) -> Step<Value> {
        let targets = self.picked_rows(node)?;
        let order = self.out.argsort(targets);
        let sorted = self.out.gather(targets, order);
        let [starts, ends] = [Side::Left, Side::Right]
            .map(|side| self.out.apply(Op::Search(side), &[sorted, places[0]]));
        let [_, owners, ranks] = self.out.ranges(starts, ends);
        let mut sources: Places =
            places.iter().map(|&list| self.out.gather(list, owners)).collect();
        sources[0] = self.out.gather(order, ranks);
        let old = self.sample(node.operands[0], places)?;
        let updates = self.sample(node.operands[2], &sources)?;
        Ok(self.out.scatter(mode, old, owners, updates))
    }
}
