//! The rewrite that gives each float a shadow.

use std::sync::Arc;

use super::clock::{Clock, control, regions};
use super::{MADE, SUPPLIED, TAKEN};
use crate::{
    Axes, Binary, Builder, Compare, Control, DType, Dim, Entries, Graph, Node, Op, Reduction,
    Result, Shape, Type, Value,
};

/// A value, and its shadow if its dtype has NaNs.
type Pair = (Value, Option<Value>);

/// The graph from the inputs of a dense graph to the shadows of its outputs.
pub(super) fn graph(source: &Graph, clock: Clock) -> Result<Graph> {
    let mut pass = Pass { b: Builder::default(), clock };
    let inputs = pass.b.inputs_like(source);
    let inputs: Vec<_> = inputs.into_iter().map(|input| pass.supplied(input)).collect();
    let start = pass.number(0);
    let outputs = pass.run(source, &inputs, start)?;
    Ok(pass.b.finish(outputs.into_iter().filter_map(|(_, shadow)| shadow)))
}

struct Pass {
    b: Builder,
    clock: Clock,
}

/// Each value, followed by its shadow.
fn flat(pairs: &[Pair]) -> Vec<Value> {
    pairs.iter().flat_map(|&(value, shadow)| [value].into_iter().chain(shadow)).collect()
}

impl Pass {
    /// Copies a region in, for a run that begins at the tick `start`.
    fn run(&mut self, graph: &Graph, inputs: &[Pair], start: Value) -> Result<Vec<Pair>> {
        let mut map = vec![None; graph.value_count()];
        graph.inputs().iter().zip(inputs).for_each(|(old, &new)| map[old.index()] = Some(new));
        let pairs = |map: &[Option<Pair>], old: &[Value]| -> Vec<Pair> {
            old.iter().filter_map(|value| map[value.index()]).collect()
        };
        let mut elapsed = 0;
        for node in graph.live_nodes() {
            let now = self.later(start, elapsed);
            elapsed += self.clock.ticks(node);
            let results = self.node(node, &pairs(&map, &node.operands), now)?;
            node.results().zip(results).for_each(|(old, new)| map[old.index()] = Some(new));
        }
        Ok(pairs(&map, graph.outputs()))
    }

    fn node(&mut self, node: &Node, x: &[Pair], now: Value) -> Result<Vec<Pair>> {
        match (control(&node.op), &regions(&node.op)[..]) {
            (_, []) => Ok(vec![self.primitive(node, x, now)?]),
            (Some(Control::Scan { .. } | Control::While { .. }), &[body]) => {
                self.repeat(&node.op, body, x, now)
            }
            (_, &[yes, no]) => {
                let branches = [self.branch(yes, 0)?, self.branch(no, self.clock.span(yes))?];
                let operands = [&[x[0].0, now], &flat(&x[1..])[..]].concat();
                let results = self.b.try_apply(Control::Cond(branches).into(), &operands)?;
                Ok(self.paired(&results))
            }
            (_, body) => self.run(body[0], x, now),
        }
    }

    /// `(start, pairs..) -> (pairs..)`, for a run that begins `delay` ticks after `start`.
    fn branch(&self, region: &Graph, delay: i64) -> Result<Arc<Graph>> {
        let (mut pass, start) = self.nested();
        let inputs = pass.parameters(region, region.inputs());
        let start = pass.later(start, delay);
        let outputs = pass.run(region, &inputs, start)?;
        Ok(Arc::new(pass.b.finish(flat(&outputs))))
    }

    /// A loop on pairs, whose first fixed operand is its start and whose first carry counts steps.
    fn repeat(&mut self, op: &Op, body: &Graph, x: &[Pair], now: Value) -> Result<Vec<Pair>> {
        let (fixed, carries) = match control(op) {
            Some(&Control::Scan { fixed, carries, .. }) => (fixed, carries),
            _ => (x.len() - body.outputs().len(), body.outputs().len()),
        };
        let last = self.clock.steps(op) - 1;
        let rewrite = |region: &Arc<Graph>, is_body: bool| -> Result<_> {
            let (builder, step, outputs) = self.step(region, fixed, last)?;
            Ok(Arc::new(builder.finish(is_body.then_some(step).into_iter().chain(outputs))))
        };
        let op = match control(op) {
            Some(Control::Scan { body, len, reverse, .. }) => Control::Scan {
                body: rewrite(body, true)?,
                fixed: 1 + flat(&x[..fixed]).len(),
                carries: 1 + flat(&x[fixed..][..carries]).len(),
                len: len.clone(),
                reverse: *reverse,
            },
            Some(Control::While { test, body }) => {
                Control::While { test: rewrite(test, false)?, body: rewrite(body, true)? }
            }
            _ => unreachable!("only loops repeat"),
        };
        let first = self.number(0);
        let operands = [vec![now], flat(&x[..fixed]), vec![first], flat(&x[fixed..])].concat();
        let results = self.b.try_apply(op.into(), &operands)?;
        Ok(self.paired(&results[1..]))
    }

    /// A region of a loop: its nodes, the next count, which stops at `last`, and its outputs.
    fn step(
        &self,
        region: &Graph,
        fixed: usize,
        last: i64,
    ) -> Result<(Builder, Value, Vec<Value>)> {
        let (mut pass, start) = self.nested();
        let mut inputs = pass.parameters(region, &region.inputs()[..fixed]);
        let count = pass.b.input(Type::scalar(DType::I64));
        inputs.extend(pass.parameters(region, &region.inputs()[fixed..]));

        let (span, last) = (pass.number(self.clock.span(region)), pass.number(last));
        let elapsed = pass.b.binary(Binary::Mul, count, span);
        let start = pass.b.binary(Binary::Add, start, elapsed);
        let outputs = pass.run(region, &inputs, start)?;
        let next = pass.later(count, 1);
        let next = pass.b.binary(Binary::Min, next, last);
        Ok((pass.b, next, flat(&outputs)))
    }

    /// The pass for a region, and that region's first input, a tick.
    fn nested(&self) -> (Self, Value) {
        let mut b = Builder::default();
        let start = b.input(Type::scalar(DType::I64));
        (Self { b, clock: self.clock }, start)
    }

    fn parameters(&mut self, graph: &Graph, inputs: &[Value]) -> Vec<Pair> {
        let parameter = |&input: &Value| {
            let ty = graph.ty(input);
            let shadow =
                ty.dtype.is_differentiable().then(|| Type::new(DType::I64, ty.shape.clone()));
            (self.b.input(ty.clone()), shadow.map(|ty| self.b.input(ty)))
        };
        inputs.iter().map(parameter).collect()
    }

    /// The inverse of [`flat`].
    fn paired(&self, values: &[Value]) -> Vec<Pair> {
        let mut values = values.iter().copied();
        let pair = || {
            let value = values.next()?;
            Some((value, self.has_nans(value).then(|| values.next()).flatten()))
        };
        std::iter::from_fn(pair).collect()
    }

    fn primitive(&mut self, node: &Node, x: &[Pair], now: Value) -> Result<Pair> {
        let operands: Vec<_> = x.iter().map(|&(value, _)| value).collect();
        let y = self.b.try_apply(node.op.clone(), &operands)?[0];
        if !self.has_nans(y) || matches!(node.op, Op::Const(_)) {
            return Ok(self.supplied(y));
        }
        let shape = self.b.ty(y).shape.clone();
        let inherited = self.inherited(&node.op, x, &shape)?;
        let [made, mut taken] = [MADE, TAKEN].map(|base| {
            let base = self.number(base);
            let mark = self.b.binary(Binary::Sub, base, now);
            self.spread(mark, &shape, Axes::all(shape.rank()))
        });
        // The spreading of a constant has no line of the user's to show.
        if node.origin.is_none() {
            taken = inherited;
        }
        let (kept, zero) = (self.b.binary(Binary::Max, inherited, taken), self.zeros(&shape));
        let is_new = self.b.apply(Op::Compare(Compare::Eq), &[inherited, zero]);
        let mark = self.b.apply(Op::Select, &[is_new, made, kept]);
        Ok((y, Some(self.where_nan(y, mark))))
    }

    /// For each element of a result, the greatest shadow of the elements that it is made of.
    fn inherited(&mut self, op: &Op, x: &[Pair], shape: &Shape) -> Result<Value> {
        let shadows = x.iter().filter_map(|&(_, shadow)| shadow);
        let parts: Vec<_> = match op {
            _ if op.only_moves() || matches!(op, Op::Entries(Entries::Require(_))) => {
                let operands: Vec<_> = x.iter().map(|&(x, shadow)| shadow.unwrap_or(x)).collect();
                self.b.try_apply(op.clone(), &operands)?.to_vec()
            }
            Op::Reduce(_, axes) => shadows.map(|shadow| self.greatest(shadow, *axes)).collect(),
            Op::Matmul => {
                let (rows, columns) = (Axes::one(shape.rank() - 2), Axes::one(shape.rank() - 1));
                shadows.zip([columns, rows]).map(|(x, axes)| self.along(x, axes, shape)).collect()
            }
            Op::Recurrence { axis, .. } | Op::Fourier(_, axis) => {
                shadows.map(|shadow| self.along(shadow, Axes::one(*axis), shape)).collect()
            }
            Op::Linalg(_) => {
                let matrix = (!Axes::all(shape.rank() - 2)).below(shape.rank());
                shadows.map(|shadow| self.along(shadow, matrix, shape)).collect()
            }
            Op::Sort => {
                shadows.map(|x| self.along(x, Axes::one(shape.rank() - 1), shape)).collect()
            }
            _ if op.is_elementwise() => shadows.collect(),
            // No primitive takes a maximum by index, so any element of a scattered sum or a sparse
            // product is taken to be made of all that are added.
            Op::Scatter { .. } => {
                let shadows: Vec<_> = shadows.collect();
                vec![shadows[0], self.everywhere(shadows[1], shape)]
            }
            _ => shadows.map(|shadow| self.everywhere(shadow, shape)).collect(),
        };
        let greatest = parts.into_iter().reduce(|a, b| self.b.binary(Binary::Max, a, b));
        Ok(greatest.unwrap_or_else(|| self.zeros(shape)))
    }

    /// The greatest shadow along some axes, which may be empty.
    fn greatest(&mut self, mut shadow: Value, axes: Axes) -> Value {
        for axis in axes.iter() {
            let len = &self.b.ty(shadow).shape[axis];
            if len.fixed().is_none_or(|len| len == 0) {
                let pad = Op::Pad { axis, len: len + &Dim::int(1), step: 1 };
                let start = self.number(0);
                shadow = self.b.apply(pad, &[shadow, start]);
            }
        }
        self.b.apply(Op::Reduce(Reduction::Max, axes), &[shadow])
    }

    fn along(&mut self, shadow: Value, axes: Axes, shape: &Shape) -> Value {
        let greatest = self.greatest(shadow, axes);
        self.spread(greatest, shape, axes)
    }

    fn everywhere(&mut self, shadow: Value, shape: &Shape) -> Value {
        let greatest = self.greatest(shadow, Axes::all(self.b.ty(shadow).rank()));
        self.spread(greatest, shape, Axes::all(shape.rank()))
    }

    fn supplied(&mut self, value: Value) -> Pair {
        let shadow = self.has_nans(value).then(|| {
            let shape = self.b.ty(value).shape.clone();
            let mark = self.b.full(SUPPLIED.into(), &shape);
            self.where_nan(value, mark)
        });
        (value, shadow)
    }

    fn where_nan(&mut self, value: Value, mark: Value) -> Value {
        let is_nan = self.b.apply(Op::Compare(Compare::Ne), &[value, value]);
        let zero = self.zeros(&self.b.ty(value).shape.clone());
        self.b.apply(Op::Select, &[is_nan, mark, zero])
    }

    fn has_nans(&self, value: Value) -> bool {
        self.b.ty(value).dtype.is_differentiable()
    }

    fn spread(&mut self, value: Value, shape: &Shape, axes: Axes) -> Value {
        self.b.apply(Op::Broadcast { shape: shape.clone(), axes }, &[value])
    }

    fn zeros(&mut self, shape: &Shape) -> Value {
        self.b.full(0i64.into(), shape)
    }

    fn number(&mut self, number: i64) -> Value {
        self.b.apply(Op::Const(number.into()), &[])
    }

    fn later(&mut self, tick: Value, delay: i64) -> Value {
        let delay = self.number(delay);
        self.b.binary(Binary::Add, tick, delay)
    }
}
