//! Small steps for rules. Those on [`Lanes`] speak of one lane, whether it is mapped or not.

use super::{Batcher, Lanes};
use crate::{
    Axes, Binary, DType, Dim, Op, Reduction, Result, Scalar, Shape, Sparse, Storage, Value,
};

impl Batcher<'_> {
    /// Adds a node as it stands.
    pub(super) fn emit(&mut self, op: Op, operands: &[Value]) -> Result<Value> {
        Ok(self.b.try_apply(op, operands)?[0])
    }

    pub(super) fn shape(&self, x: Lanes) -> Shape {
        self.b.ty(x.value).shape[usize::from(x.mapped)..].iter().cloned().collect()
    }

    pub(super) fn dtype(&self, x: Lanes) -> DType {
        self.b.ty(x.value).dtype
    }

    /// The value with its lanes as the first axis, repeated if they share it.
    pub(super) fn spread(&mut self, x: Lanes) -> Result<Value> {
        if x.mapped {
            return Ok(x.value);
        }
        let shape = self.stacked(&self.shape(x))?;
        let all = self.emit(Op::Broadcast { shape, axes: Axes::one(0) }, &[x.value])?;
        if self.b.constant(all).is_some() { Ok(all) } else { self.guarded(all) }
    }

    /// A mapped value, with no derivative in the lanes that do not count. Their cotangents are
    /// zeros, which an infinite slope makes NaN, and a shared array would get the sum of all.
    ///
    /// Both sides of the select are equal, so it costs a forward pass nothing.
    pub(super) fn guarded(&mut self, x: Value) -> Result<Value> {
        let Some(counted) = self.counted.filter(|_| self.b.ty(x).dtype.is_differentiable()) else {
            return Ok(x);
        };
        let detached = self.emit(Op::Detach, &[x])?;
        self.choose(counted, x, detached)
    }

    /// The values, of which those that are flagged are [spread](Self::spread).
    pub(super) fn values(&mut self, x: &[Lanes], mapped: &[bool]) -> Result<Vec<Value>> {
        let value = |(&x, &mapped)| if mapped { self.spread(x) } else { Ok(x.value) };
        x.iter().zip(mapped).map(value).collect()
    }

    /// The dense form of a value. Making it is a fallback, as for any op without a sparse form.
    pub(super) fn fall_back(&mut self, x: Value) -> Result<Value> {
        let ty = self.b.ty(x);
        if !ty.storage.is_sparse() {
            return Ok(x);
        }
        self.emit(Op::Broadcast { shape: ty.shape.clone(), axes: Axes::default() }, &[x])
    }

    /// The dense form of a value, by a conversion, which is no fallback.
    pub(super) fn convert_to_dense(&mut self, x: Value) -> Result<Value> {
        if !self.b.ty(x).storage.is_sparse() {
            return Ok(x);
        }
        self.emit(Op::Sparse(Sparse::Convert(Storage::Dense)), &[x])
    }

    pub(super) fn move_lane_axis(&mut self, x: Lanes, from: usize, to: usize) -> Lanes {
        let shift = usize::from(x.mapped);
        Lanes::new(self.b.move_axis(x.value, from + shift, to + shift), x.mapped)
    }

    /// A mapped value whose lanes lie end to end along what is `axis` in each.
    pub(super) fn fold(&mut self, x: Lanes, axis: usize) -> Result<Value> {
        let shape = self.shape(x);
        let spread = self.spread(x)?;
        let moved = self.b.move_axis(spread, 0, axis);
        self.emit(Op::Reshape(shape.with_dim(axis, &(self.size * &shape[axis]))), &[moved])
    }

    /// The inverse of [`Self::fold`], for an axis of length `len` in each lane.
    pub(super) fn unfold(&mut self, x: Value, axis: usize, len: &Dim) -> Result<Value> {
        let mut shape = self.b.ty(x).shape.with_dim(axis, len).to_vec();
        shape.insert(axis, self.size.clone());
        let split = self.emit(Op::Reshape(shape.into_iter().collect()), &[x])?;
        let split = self.fall_back(split)?;
        Ok(self.b.move_axis(split, axis, 0))
    }

    /// An array whose elements are all `value`.
    pub(super) fn full(&mut self, dtype: DType, value: f64, shape: &Shape) -> Lanes {
        Lanes::shared(self.b.full(Scalar::of(dtype, value), shape))
    }

    /// `x` with more axes after its own, which give it this shape.
    pub(super) fn extend(&mut self, x: Lanes, shape: &Shape) -> Result<Lanes> {
        let axes = (!Axes::all(self.shape(x).rank())).below(shape.rank());
        if axes.is_empty() {
            return Ok(x);
        }
        self.apply(Op::Broadcast { shape: shape.clone(), axes }, &[x])
    }

    /// `a` where the condition holds, else `b`. The condition has only their first axes.
    pub(super) fn select(&mut self, condition: Lanes, a: Lanes, b: Lanes) -> Result<Lanes> {
        let condition = self.extend(condition, &self.shape(a))?;
        self.apply(Op::Select, &[condition, a, b])
    }

    pub(super) fn binary(&mut self, op: Binary, a: Lanes, b: Lanes) -> Result<Lanes> {
        self.apply(Op::Binary(op), &[a, b])
    }

    /// The least or greatest of the 0-d lanes of `x` and of `bound`, for there may be no lane.
    pub(super) fn extreme(&mut self, op: Reduction, x: Value, bound: Value) -> Result<Value> {
        let bound = self.emit(Op::Reshape(Shape::of(&[1])), &[bound])?;
        let all = self.emit(Op::Concat(0), &[x, bound])?;
        self.emit(Op::Reduce(op, Axes::one(0)), &[all])
    }
}
