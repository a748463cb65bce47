//! The builder that derivative rules write to. It tidies each node as it is added, so that waste
//! in one derivative is not multiplied by the next.

use std::ops::{Deref, DerefMut};

use super::Tangent;
use crate::{
    Axes, Binary, Builder, Compare, Dim, Graph, Op, Reduction, Result, Scalar, Shape, Storage,
    Type, Unary, Value, Values,
};

/// A [`Builder`] with the arithmetic of derivatives.
///
/// Adding a node can fail: rules bring dimensions together that the function never compared, and so
/// may find that its open constraints contradict each other.
pub(super) struct Algebra {
    builder: Builder,
    pub regions: super::extract::Regions,
    /// Whether sums collect [like terms](super::terms).
    pub is_collecting: bool,
}

impl Algebra {
    pub fn new(builder: Builder) -> Self {
        Self { builder, regions: Default::default(), is_collecting: false }
    }

    /// For tangents that are to be differentiated again in the same direction.
    pub fn collecting(builder: Builder) -> Self {
        Self { is_collecting: true, ..Self::new(builder) }
    }

    pub fn finish(self, outputs: impl IntoIterator<Item = Value>) -> Graph {
        self.builder.finish(outputs)
    }

    /// Adds a node. An elementwise op on broadcasts is computed before it is repeated.
    pub fn emit(&mut self, op: Op, operands: &[Value]) -> Result<Value> {
        let shared = op.is_elementwise().then(|| self.shared_broadcast(operands)).flatten();
        let Some((shape, axes)) = shared else { return self.without_fallback(op, operands) };
        let small = shape.without(axes);
        let mut sources = Values::new();
        for &operand in operands {
            let source = self.producer(operand).expect("it is a broadcast").operands[0];
            let is_scalar = self.ty(source).rank() == 0;
            let spread = if is_scalar { Axes::all(small.rank()) } else { Axes::default() };
            sources.push(self.broadcast(source, &small, spread)?);
        }
        let result = self.try_apply(op, &sources)?[0];
        self.broadcast(result, &shape, axes)
    }

    /// The one broadcast that makes all the operands, if each of the rest repeats a scalar.
    fn shared_broadcast(&self, operands: &[Value]) -> Option<(Shape, Axes)> {
        let mut shared: Option<(&Shape, Axes)> = None;
        for &operand in operands {
            let Op::Broadcast { shape, axes } = &self.producer(operand)?.op else { return None };
            let from_scalar = |axes: Axes| axes.len() == shape.rank();
            match shared {
                Some((_, other)) if other == *axes || from_scalar(*axes) => {}
                Some((_, other)) if !from_scalar(other) => return None,
                _ => shared = Some((shape, *axes)),
            }
        }
        shared.map(|(shape, axes)| (shape.clone(), axes))
    }

    pub fn shape(&self, value: Value) -> Shape {
        self.ty(value).shape.clone()
    }

    /// A dense array with the dtype and shape of `like` whose elements are all `number`.
    pub fn number(&mut self, number: f64, like: Value) -> Value {
        let Type { dtype, shape, .. } = self.ty(like).clone();
        self.full(Scalar::of(dtype, number), &shape)
    }

    /// The real number that every element is, if the graph says so.
    pub fn as_number(&self, value: Value) -> Option<f64> {
        let [re, im] = self.constant(value)?.parts().map(Scalar::to);
        (im == 0.0).then_some(re)
    }

    /// A tangent as a value, for ops that need every operand. Zeros are stored like the primal.
    pub fn or_zeros(&mut self, tangent: Tangent, primal: Value) -> Result<Value> {
        if let Some(tangent) = tangent {
            return Ok(tangent);
        }
        let zeros = self.number(0.0, primal);
        if self.storage(primal).is_sparse() { self.mask(zeros, primal) } else { Ok(zeros) }
    }

    /// Tangents with exactly the shapes of `primals`, from which an open constraint may part them.
    /// Each is made dense unless `allowed` holds for the primal's storage and its own.
    pub fn typed_like(
        &mut self,
        tangents: &[Tangent],
        primals: &[Value],
        allowed: impl Fn(Storage, Storage) -> bool,
    ) -> Result<Vec<Value>> {
        let typed = |(&tangent, &primal)| {
            self.origin = self.producer(primal).and_then(|node| node.origin);
            let mut value = self.or_zeros(tangent, primal)?;
            if !allowed(self.storage(primal), self.storage(value)) {
                value = self.dense(value)?;
            }
            self.relabel(value, self.shape(primal))
        };
        tangents.iter().zip(primals).map(typed).collect()
    }

    /// The first operand of the node that makes `value`, if its op passes `test`.
    pub fn operand_of(&self, value: Value, test: impl Fn(&Op) -> bool) -> Option<Value> {
        self.producer(value).filter(|node| test(&node.op)).map(|node| node.operands[0])
    }

    /// `value` without its outermost negation, and whether it had one.
    pub fn unsigned(&self, value: Value) -> (Value, bool) {
        match self.producer(value).map(|node| (&node.op, &node.operands[..])) {
            Some((Op::Unary(Unary::Neg), &[x])) => (x, true),
            Some((Op::Binary(Binary::Sub), &[zero, x])) if self.as_number(zero) == Some(0.0) => {
                (x, true)
            }
            _ => (value, false),
        }
    }

    /// Adds an op that sums products of its operands, with their negations moved outwards.
    fn signed_sum(&mut self, op: Op, operands: &[Value]) -> Result<Value> {
        let unsigned: Values = operands.iter().map(|&x| self.unsigned(x).0).collect();
        let negate = operands.iter().fold(false, |negate, &x| negate != self.unsigned(x).1);
        let sum = self.emit(op, &unsigned)?;
        if negate { self.zero_minus(sum) } else { Ok(sum) }
    }

    /// The negation of a sum. Terms that cancel give `0.0` whatever their signs, never `-0.0`.
    pub fn zero_minus(&mut self, sum: Value) -> Result<Value> {
        if self.storage(sum).is_sparse() {
            // A subtraction from dense zeros would be dense.
            return Ok(self.neg(sum));
        }
        let zero = self.number(0.0, sum);
        self.emit(Op::Binary(Binary::Sub), &[zero, sum])
    }

    /// `-x`. It stays outside a broadcast, where sums and products can see it.
    pub fn neg(&mut self, x: Value) -> Value {
        match self.unsigned(x) {
            (inner, true) => inner,
            _ => self.apply(Op::Unary(Unary::Neg), &[x]),
        }
    }

    pub fn neg_if(&mut self, negate: bool, x: Value) -> Value {
        if negate { self.neg(x) } else { x }
    }

    /// `a + b`, which absorbs the negation of an operand.
    pub fn add(&mut self, a: Value, b: Value) -> Result<Value> {
        if self.collects(a) && self.collects(b) {
            return self.collect(a, b);
        }
        match (self.unsigned(a), self.unsigned(b)) {
            ((a, true), (b, true)) => {
                let sum = self.emit(Op::Binary(Binary::Add), &[a.min(b), a.max(b)])?;
                self.zero_minus(sum)
            }
            (_, (b, true)) => self.emit(Op::Binary(Binary::Sub), &[a, b]),
            ((a, true), _) => self.emit(Op::Binary(Binary::Sub), &[b, a]),
            _ => self.emit(Op::Binary(Binary::Add), &[a.min(b), a.max(b)]),
        }
    }

    pub fn add_tangents(&mut self, a: Tangent, b: Tangent) -> Result<Tangent> {
        match (a, b) {
            (Some(a), Some(b)) => self.add(a, b).map(Some),
            _ => Ok(a.or(b)),
        }
    }

    pub fn sub_tangents(&mut self, a: Tangent, b: Tangent) -> Result<Tangent> {
        let minus_b = b.map(|b| self.neg(b));
        self.add_tangents(a, minus_b)
    }

    /// `a * b`. Negations move outwards, where a sum can absorb them.
    pub fn mul(&mut self, a: Value, b: Value) -> Result<Value> {
        let ((a, minus_a), (b, minus_b)) = (self.unsigned(a), self.unsigned(b));
        let product = match (self.as_number(a), self.as_number(b)) {
            (_, Some(1.0)) => a,
            (Some(1.0), _) => b,
            _ => {
                // Values may have had another order in the graph that first held this product.
                let (op, mut factors) = (Op::Binary(Binary::Mul), [a.max(b), a.min(b)]);
                if !(self.is_collecting && self.holds(&op, &factors)) {
                    factors.reverse();
                }
                self.emit(op, &factors)?
            }
        };
        Ok(self.neg_if(minus_a != minus_b, product))
    }

    /// `a / b`. Where `b` is a square root, whose reciprocal can neither overflow nor underflow,
    /// all quotients share one division.
    pub fn div(&mut self, a: Value, b: Value) -> Result<Value> {
        let is_view = |op: &Op| matches!(op, Op::Broadcast { .. } | Op::Reshape(_));
        // A reduction that keeps its axes is reshaped twice before it is repeated.
        let mut sources = std::iter::successors(Some(b), |&v| self.operand_of(v, is_view)).take(4);
        if sources.any(|v| self.operand_of(v, |op| *op == Op::Unary(Unary::Sqrt)).is_some()) {
            let one = self.number(1.0, b);
            let reciprocal = self.emit(Op::Binary(Binary::Div), &[one, b])?;
            return self.mul(a, reciprocal);
        }
        let (a, negate) = self.unsigned(a);
        let quotient = self.emit(Op::Binary(Binary::Div), &[a, b])?;
        Ok(self.neg_if(negate, quotient))
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Result<Value> {
        self.emit(Op::Compare(op), &[a, b])
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Result<Value> {
        self.emit(Op::Select, &[condition, a, b])
    }

    /// `x` where the mask is `keep`, and elsewhere zero, even in place of a NaN.
    pub fn masked(&mut self, x: Value, mask: Value, keep: bool) -> Result<Value> {
        let zero = self.number(0.0, x);
        if keep { self.select(mask, x, zero) } else { self.select(mask, zero, x) }
    }

    pub fn sum(&mut self, x: Value, axes: Axes) -> Result<Value> {
        if axes.is_empty() {
            Ok(x)
        } else {
            self.signed_sum(Op::Reduce(Reduction::Sum, axes), &[x])
        }
    }

    pub fn matmul(&mut self, a: Value, b: Value) -> Result<Value> {
        let Some(row) = self.repeated_row(a).filter(|_| self.collects(b)) else {
            return self.signed_sum(Op::Matmul, &[a, b]);
        };
        let product = self.signed_sum(Op::Matmul, &[row, b])?;
        let shape = self.shape(a).with_dim(1, &self.shape(b)[1]);
        let product = self.reshape(product, shape.without(Axes::one(0)))?;
        self.broadcast(product, &shape, Axes::one(0))
    }

    /// One row of a matrix of constant columns, such as the tangent of a network's inputs.
    fn repeated_row(&mut self, x: Value) -> Option<Value> {
        let shape = &self.ty(x).shape;
        let has_rows = self.collects(x) && shape.rank() == 2 && shape[0].fixed() != Some(1);
        let node = self.producer(x).filter(|node| has_rows && node.op == Op::Concat(1))?;
        let column = |&part: &Value| {
            Some((self.constant(part)?, self.ty(part).shape.with_dim(0, &Dim::int(1))))
        };
        let columns: Vec<_> = node.operands.iter().map(column).collect::<Option<_>>()?;
        let parts: Values = columns.iter().map(|(x, shape)| self.full(*x, shape)).collect();
        Some(self.apply(Op::Concat(1), &parts))
    }

    pub fn broadcast(&mut self, x: Value, shape: &Shape, axes: Axes) -> Result<Value> {
        if axes.is_empty() {
            return Ok(x);
        }
        match self.constant(x) {
            Some(scalar) => Ok(self.full(scalar, shape)),
            None => self.emit(Op::Broadcast { shape: shape.clone(), axes }, &[x]),
        }
    }

    pub fn reshape(&mut self, x: Value, shape: Shape) -> Result<Value> {
        if self.ty(x).shape == shape {
            return Ok(x);
        }
        let x = self.operand_of(x, |op| matches!(op, Op::Reshape(_))).unwrap_or(x);
        if self.ty(x).shape == shape { Ok(x) } else { self.emit(Op::Reshape(shape), &[x]) }
    }

    pub fn permute(&mut self, mut x: Value, mut order: Vec<usize>) -> Result<Value> {
        if let Some(node) = self.producer(x)
            && let Op::Permute(inner) = &node.op
        {
            order.iter_mut().for_each(|axis| *axis = inner[*axis]);
            x = node.operands[0];
        }
        if order.is_sorted() { Ok(x) } else { self.emit(Op::Permute(order.into()), &[x]) }
    }

    /// The entries `start..start + len` along an axis.
    pub fn slice(&mut self, x: Value, axis: usize, start: &Dim, len: Dim) -> Result<Value> {
        let start = self.size(start)?;
        self.emit(Op::Slice { axis, len, step: 1 }, &[x, start])
    }

    /// A dimension as a 0-d value.
    pub fn size(&mut self, dim: &Dim) -> Result<Value> {
        self.emit(Op::value_of(dim), &[])
    }

    /// `x` without its first entry along an axis, or else without its last.
    pub fn trim(&mut self, x: Value, axis: usize, first: bool) -> Result<Value> {
        let len = (&self.ty(x).shape[axis] - &Dim::int(1)).maximum(&Dim::int(0));
        self.slice(x, axis, &Dim::int(first.into()), len)
    }

    /// Undoes [`Self::trim`] on an axis that had the length `len`, with a zero for the lost entry.
    pub fn untrim(&mut self, x: Value, axis: usize, first: bool, len: Dim) -> Result<Value> {
        let start = self.size(&Dim::int(first.into()))?;
        self.emit(Op::Pad { axis, len, step: 1 }, &[x, start])
    }

    /// The coefficients of a recurrence that, on each step, multiplies by the entry of `x` that it
    /// has just left.
    pub fn lagged(&mut self, x: Value, axis: usize, reverse: bool) -> Result<Value> {
        if self.constant(x).is_some() {
            return Ok(x);
        }
        let (len, rest) = (self.ty(x).shape[axis].clone(), self.trim(x, axis, reverse)?);
        self.untrim(rest, axis, !reverse, len)
    }
}

impl Deref for Algebra {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Algebra {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}
