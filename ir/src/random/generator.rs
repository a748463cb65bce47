//! The state of a graph being drawn, and the ways to find operands.
//!
//! Each node is evaluated as it is drawn. One that is ill-typed, too large or too ill-conditioned
//! to check is refused, which ends the move that wanted it.

use std::sync::Arc;

use fastrand::Rng;

use super::data::{self, one_of};
use super::estimate::Estimate;
use crate::{Axes, Builder, DType, Graph, Op, Scalar, Shape, Tensor, Value, infer};

const MAX_NODES: usize = 40;

/// The most elements in a value, which keeps the interpreter quick.
const MAX_SIZE: usize = 6_000;
const MAX_SMOOTH_SIZE: usize = 64;

/// How far the float inputs of a smooth graph can move without meeting a jump.
const SMOOTH_RADIUS: f64 = 1e-4;

/// The greatest magnitude in a smooth graph.
const SMOOTH_LIMIT: f64 = 30.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Harsh,
    Smooth,
}

pub(super) struct Generator {
    pub rng: Rng,
    pub style: Style,
    builder: Builder,
    inputs: Vec<Tensor>,
    /// By value.
    known: Vec<Estimate>,
    /// The few lengths that this graph's axes take, so that its shapes often agree.
    lengths: [usize; 3],
    /// The results of the moves so far.
    pool: Vec<Value>,
}

impl Generator {
    pub fn new(seed: u64, style: Style) -> Self {
        let mut rng = Rng::with_seed(seed);
        let lengths = [(); 3].map(|()| match style {
            _ if rng.u8(..40) == 0 => 0,
            Style::Harsh => one_of(&mut rng, &[1, 2, 2, 3, 3, 4, 5, 5, 8, 16, 17, 33, 70]),
            Style::Smooth => rng.usize(1..=4),
        });
        let builder = Builder::default();
        Self {
            rng,
            style,
            builder,
            inputs: Vec::new(),
            known: Vec::new(),
            lengths,
            pool: Vec::new(),
        }
    }

    pub fn with_lengths_up_to(self, most: usize) -> Self {
        Self { lengths: self.lengths.map(|len| len.min(most)), ..self }
    }

    pub fn generate(mut self) -> (Graph, Vec<Tensor>) {
        let (dtype, sizes) = (self.any_dtype(), self.first_sizes());
        let first = self.fresh(dtype, &sizes).expect("the first shape is within the limit");
        self.pool.push(first);
        let wanted = self.rng.usize(3..=MAX_NODES);
        for _ in 0..10 * MAX_NODES {
            let x = self.pick();
            let result = self.any_move(x).filter(|result| !self.pool.contains(result));
            self.pool.extend(result);
            if self.builder.nodes().len() >= wanted && self.pool.len() > 1 {
                break;
            }
        }
        let outputs = self.outputs();
        let graph = self.builder.finish(outputs);
        (if self.rng.u8(..16) == 0 { as_call(graph) } else { graph }, self.inputs)
    }

    fn first_sizes(&mut self) -> Vec<usize> {
        if self.style == Style::Harsh && self.one_in(8) {
            self.lengths = [(); 3].map(|()| self.rng.usize(1..=4));
            let mut sizes = vec![self.rng.usize(300..=1500), self.any_length()];
            sizes.truncate(self.rng.usize(1..=4));
            self.rng.shuffle(&mut sizes);
            return sizes;
        }
        let rank = one_of(&mut self.rng, &[0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4]);
        let mut sizes = self.any_sizes(rank);
        while !self.can_hold(&sizes) {
            sizes.pop();
        }
        sizes
    }

    /// The results that no other uses, and a few values of any sort.
    fn outputs(&mut self) -> Vec<Value> {
        let mut needed = vec![false; self.known.len()];
        let mut outputs = Vec::new();
        for node in self.builder.nodes().iter().rev() {
            let is_used = needed[node.result().index()];
            if is_used || self.pool.contains(&node.result()) {
                outputs.extend((!is_used).then(|| node.result()));
                node.operands.iter().for_each(|operand| needed[operand.index()] = true);
            }
        }
        while self.one_in(2) {
            outputs.push(Value(self.rng.u32(..self.known.len() as u32)));
        }
        outputs.retain(|&v| self.style == Style::Harsh || self.dtype(v) == DType::F64);
        self.rng.shuffle(&mut outputs);
        outputs
    }

    /// Adds a node, unless it is refused.
    pub fn node(&mut self, op: Op, operands: &[Value]) -> Option<Value> {
        let types: Vec<_> = operands.iter().map(|&v| self.builder.ty(v)).collect();
        let sizes = infer(&op, &types, &mut Vec::new()).ok()?[0].shape.fixed()?;
        let depth = if op == Op::Matmul { types[0].shape.last()?.fixed()? } else { 1 };
        let work = depth * sizes.iter().product::<usize>();
        if !self.can_hold(&sizes) || work > 8 * MAX_SIZE || self.builder.nodes().len() == MAX_NODES
        {
            return None;
        }
        let args: Vec<_> = operands.iter().map(|v| &self.known[v.index()]).collect();
        let estimate = Estimate::apply(&op, &args).ok().filter(Estimate::is_sharp)?;
        if self.style == Style::Smooth && !estimate.elements().all(|(x, _)| x.abs() <= SMOOTH_LIMIT)
        {
            return None;
        }
        let value = self.builder.apply(op, operands);
        if value.index() == self.known.len() {
            self.known.push(estimate);
        }
        Some(value)
    }

    pub fn can_hold(&self, sizes: &[usize]) -> bool {
        let most = if self.style == Style::Smooth { MAX_SMOOTH_SIZE } else { MAX_SIZE };
        sizes.len() <= 5 && sizes.iter().map(|&size| size.max(1)).product::<usize>() <= most
    }

    pub fn input(&mut self, tensor: Tensor) -> Value {
        let moves = self.style == Style::Smooth && tensor.dtype().is_differentiable();
        self.known.push(Estimate::within(tensor.clone(), if moves { SMOOTH_RADIUS } else { 0.0 }));
        let value = self.builder.input(tensor.ty());
        self.inputs.push(tensor);
        value
    }

    /// A new input.
    pub fn fresh(&mut self, dtype: DType, sizes: &[usize]) -> Option<Value> {
        if !self.can_hold(sizes) {
            return None;
        }
        if self.style == Style::Smooth && dtype.is_complex() {
            let parts = [self.fresh(dtype.real(), sizes)?, self.fresh(dtype.real(), sizes)?];
            return self.node(Op::Complex, &parts);
        }
        let draw = if self.style == Style::Smooth { data::generic } else { data::harsh };
        let tensor = draw(&mut self.rng, dtype, sizes);
        Some(self.input(tensor))
    }

    /// A result to build on, most often the last.
    pub fn pick(&mut self) -> Value {
        let back = if self.one_in(3) { self.rng.usize(..self.pool.len()) } else { 0 };
        self.pool[self.pool.len() - 1 - back]
    }

    /// Some earlier value that passes `test`.
    pub fn find(&mut self, test: impl Fn(&Tensor) -> bool) -> Option<Value> {
        let fits: Vec<_> =
            (0..self.known.len() as u32).filter(|&i| test(&self.known[i as usize].value)).collect();
        self.rng.choice(fits).map(Value)
    }

    /// A value of a given type: an old one, perhaps adapted, or else a new one.
    pub fn operand(&mut self, dtype: DType, sizes: &[usize]) -> Option<Value> {
        let reused = match self.rng.u8(..10) {
            0..4 => self.find(|x| (x.dtype(), x.sizes()) == (dtype, sizes)),
            4 => self.find(|x| x.sizes() == sizes).and_then(|x| self.cast(x, dtype)),
            5 => {
                let count = sizes.iter().product();
                let x = self.find(|x| (x.dtype(), x.iter().len()) == (dtype, count));
                x.and_then(|x| self.node(Op::Reshape(Shape::of(sizes)), &[x]))
            }
            6 | 7 if !sizes.is_empty() => self.repeated(dtype, sizes),
            8 => {
                let constant = data::constant(&mut self.rng, dtype);
                self.full(constant, sizes)
            }
            _ => None,
        };
        reused.or_else(|| self.fresh(dtype, sizes))
    }

    /// A value of the type of `x`.
    pub fn partner(&mut self, x: Value) -> Option<Value> {
        self.operand(self.dtype(x), &self.sizes(x))
    }

    /// A broadcast of a smaller value, or of positions.
    fn repeated(&mut self, dtype: DType, sizes: &[usize]) -> Option<Value> {
        let axes = self.some_axes(sizes.len());
        let source = match Shape::of(sizes).without(axes) {
            rest if rest.rank() == 1 && self.one_in(4) => {
                let positions = self.node(Op::Iota(rest[0].clone()), &[])?;
                self.cast(positions, dtype)?
            }
            rest if rest.is_empty() && self.one_in(4) => {
                let length = self.any_length();
                let size = self.node(Op::Size(length.into()), &[])?;
                self.cast(size, dtype)?
            }
            rest => self.operand(dtype, &rest.fixed()?)?,
        };
        self.node(Op::Broadcast { shape: Shape::of(sizes), axes }, &[source])
    }

    pub fn full(&mut self, value: Scalar, sizes: &[usize]) -> Option<Value> {
        let scalar = self.node(Op::Const(value), &[])?;
        if sizes.is_empty() {
            return Some(scalar);
        }
        self.node(
            Op::Broadcast { shape: Shape::of(sizes), axes: Axes::all(sizes.len()) },
            &[scalar],
        )
    }

    pub fn cast(&mut self, x: Value, dtype: DType) -> Option<Value> {
        if self.dtype(x) == dtype { Some(x) } else { self.node(Op::Cast(dtype), &[x]) }
    }

    pub fn dtype(&self, x: Value) -> DType {
        self.builder.ty(x).dtype
    }

    pub fn sizes(&self, x: Value) -> Vec<usize> {
        self.known[x.index()].value.sizes().to_vec()
    }

    pub fn one_in(&mut self, n: u8) -> bool {
        self.rng.u8(..n) == 0
    }

    pub fn any_dtype(&mut self) -> DType {
        match (self.style, self.one_in(3)) {
            (Style::Smooth, _) => DType::F64,
            (Style::Harsh, true) => DType::F32,
            (Style::Harsh, false) => one_of(&mut self.rng, DType::ALL),
        }
    }

    pub fn any_length(&mut self) -> usize {
        one_of(&mut self.rng, &self.lengths)
    }

    pub fn any_sizes(&mut self, rank: usize) -> Vec<usize> {
        (0..rank).map(|_| self.any_length()).collect()
    }

    /// At least one axis, if there is any.
    pub fn some_axes(&mut self, rank: usize) -> Axes {
        let certain = self.rng.choice(0..rank);
        (0..rank).filter(|&axis| Some(axis) == certain || self.one_in(3)).collect()
    }
}

/// The same function as one call.
fn as_call(graph: Graph) -> Graph {
    let mut builder = Builder::default();
    let inputs = builder.inputs_like(&graph);
    let outputs = builder.try_apply(Op::Call(Arc::new(graph)), &inputs);
    builder.finish(outputs.expect("the inputs are the region's"))
}
