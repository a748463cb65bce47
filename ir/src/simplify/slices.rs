//! Rules for slices, pads and concatenations.

use super::views::axis_without;
use super::{Simplifier, has_zero};
use crate::{Dim, Op, Scalar, Type, Value, Values};

/// The entries `start + i * step` for `i` in `0..len`, known to lie within an axis.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Span {
    axis: usize,
    start: i64,
    step: i64,
    len: i64,
}

impl Span {
    fn lowest(self) -> i64 {
        self.start.min(self.last())
    }

    fn highest(self) -> i64 {
        self.start.max(self.last())
    }

    fn last(self) -> i64 {
        self.start.saturating_add(self.step.saturating_mul(self.len - 1))
    }

    /// The same entries as a span of those of `outer`, if it has them all.
    fn within(self, outer: Self) -> Option<Self> {
        let divide = |distance: i64| (distance % outer.step == 0).then(|| distance / outer.step);
        let step = if self.len == 1 { 1 } else { divide(self.step)? };
        let inner = Self { start: divide(self.start - outer.start)?, step, ..self };
        (inner.lowest() >= 0 && inner.highest() < outer.len).then_some(inner)
    }

    fn is_whole(self, size: &Dim) -> bool {
        self.step == 1 && size.as_int() == Some(self.len)
    }
}

impl Simplifier<'_> {
    /// The entries of a slice or pad, if they are known and in range.
    pub(super) fn span(&self, op: &Op, operands: &[Value]) -> Option<Span> {
        let (axis, step, len, size) = match op {
            Op::Slice { axis, len, step } => (*axis, *step, len, &self.shape(operands[0])[*axis]),
            Op::Pad { axis, len, step } => (*axis, *step, &self.shape(operands[0])[*axis], len),
            _ => return None,
        };
        let len = len.as_int()?;
        let start = if len == 0 { 0 } else { self.builder.constant(operands[1])?.to() };
        let span = Span { axis, start, step: if len > 1 { step } else { 1 }, len };
        (len == 0 || span.lowest() >= 0 && span.highest() < size.as_int()?).then_some(span)
    }

    fn emit_slice(&mut self, x: Value, Span { axis, start, step, len }: Span) -> Value {
        let start = self.builder.apply(Op::Const(start.into()), &[]);
        self.emit(Op::Slice { axis, len: Dim::int(len), step }, &[x, start])
    }

    pub(super) fn slice(&mut self, x: Value, span: Span) -> Option<Value> {
        // An empty slice that is not yet a constant has an operand that can fail.
        if span.len == 0 {
            return None;
        }
        let Type { dtype, shape, .. } = self.builder.ty(x);
        if span.is_whole(&shape[span.axis]) {
            return Some(x);
        }
        let ty = Type::new(*dtype, shape.with_dim(span.axis, &Dim::int(span.len)));
        if let Some((mut source, axes)) = self.as_broadcast(x) {
            if !axes.contains(span.axis) {
                let axis = axis_without(span.axis, axes);
                source = self.emit_slice(source, Span { axis, ..span });
            }
            return Some(self.emit_broadcast(source, &ty.shape, axes));
        }
        let (op, args) = self.definition(x)?;
        if op == Op::Concat(span.axis) {
            return self.slice_of_concat(&args, span);
        }
        let inner = self.span(&op, &args).filter(|inner| inner.axis == span.axis)?;
        if let Op::Slice { .. } = op {
            let (start, step) = (inner.start + span.start * inner.step, span.step * inner.step);
            return Some(self.emit_slice(args[0], Span { start, step, ..span }));
        }
        if let Some(span) = span.within(inner) {
            return Some(self.emit_slice(args[0], span));
        }
        let apart = span.highest() < inner.lowest() || inner.highest() < span.lowest();
        (apart && self.can_drop(&[x])).then(|| self.zeros(&ty))
    }

    fn slice_of_concat(&mut self, parts: &[Value], span: Span) -> Option<Value> {
        let mut start = 0;
        for (i, &part) in parts.iter().enumerate() {
            let len = self.shape(part)[span.axis].as_int()?;
            if let Some(span) = span.within(Span { start, len, step: 1, ..span }) {
                let alone = self.can_drop(&parts[..i]) && self.can_drop(&parts[i + 1..]);
                return alone.then(|| self.emit_slice(part, span));
            }
            start += len;
        }
        None
    }

    pub(super) fn pad(&mut self, x: Value, span: Span, len: &Dim) -> Option<Value> {
        let Type { dtype, shape, .. } = self.builder.ty(x);
        let ty = Type::new(*dtype, shape.with_dim(span.axis, len));
        let is_zero = self.builder.constant(x) == Some(Scalar::of(ty.dtype, 0.0));
        if (is_zero || span.len == 0) && self.can_drop(&[x]) {
            return Some(self.zeros(&ty));
        }
        (span.len > 0 && span.is_whole(len)).then_some(x)
    }

    /// The constant that fills a pad but for its first entry along an axis, or its last in reverse.
    pub(super) fn constant_past_first(
        &mut self,
        x: Value,
        axis: usize,
        reverse: bool,
    ) -> Option<Scalar> {
        let (op @ Op::Pad { .. }, args) = self.definition(x)? else { return None };
        let len = self.shape(x)[axis].as_int()? - 1;
        let rest = Span { axis, start: (!reverse).into(), step: 1, len };
        self.builder.constant(args[0]).filter(|_| self.span(&op, &args) == Some(rest))
    }

    pub(super) fn concat(&mut self, parts: &[Value], axis: usize) -> Option<Value> {
        let mut matters =
            |part: &Value| !(has_zero(&self.shape(*part)[axis..=axis]) && self.can_drop(&[*part]));
        let kept: Values = parts.iter().copied().filter(&mut matters).collect();
        match kept[..] {
            [] => return None,
            [only] => return Some(only),
            _ if kept.len() < parts.len() => return Some(self.emit(Op::Concat(axis), &kept)),
            _ => {}
        }
        let constant = self.builder.constant(parts[0])?;
        parts.iter().all(|&part| self.builder.constant(part) == Some(constant)).then(|| {
            let len = parts.iter().fold(Dim::int(0), |len, &part| &len + &self.shape(part)[axis]);
            self.full(constant, &self.shape(parts[0]).with_dim(axis, &len))
        })
    }
}
