//! Rules for the ops that own regions: what moves into a region, and when none is needed.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::views::renumber;
use super::{Simplifier, simplify_region};
use crate::sparse::has_sparse;
use crate::{Axes, Builder, Control, Dim, Graph, Node, Op, Type, Value, Values};

/// For each input of a region, the value outside that it always has, if there is one.
type Bindings = [Option<Value>];

impl Simplifier<'_> {
    /// `is_lone` says that the node's graph has no other checkpoint.
    pub(super) fn control(&mut self, op: &Control, x: &[Value], is_lone: bool) -> Values {
        match op {
            Control::Custom { body, .. } => self.inline(body, x).into(),
            // Alone, it saves no memory, and would only keep ops from fusing.
            Control::Checkpoint(body) if is_lone && can_inline(body) => self.inline(body, x).into(),
            Control::Checkpoint(body) => {
                let ([body], operands) = self.enter([body], &bound(x, 0));
                self.apply(Control::Checkpoint(body.into()), &operands)
            }
            Control::Cond([yes, no]) => {
                let taken = self.builder.constant(x[0]).map(|c| if c.to() { yes } else { no });
                if let Some(branch) = taken.filter(|branch| can_inline(branch)) {
                    return self.inline(branch, &x[1..]).into();
                }
                let (branches, operands) = self.enter([yes, no], &bound(&x[1..], 0));
                self.apply(Control::Cond(branches.map(Arc::new)), &[&x[..1], &operands].concat())
            }
            Control::While { test, body } => {
                let (fixed, carries) = x.split_at(x.len() - body.outputs().len());
                let ([test, body], fixed) = self.enter([test, body], &bound(fixed, carries.len()));
                if test.constant(test.outputs()[0]) == Some(false.into()) {
                    return carries.into();
                }
                self.while_loop(&test, &body, &fixed, carries)
            }
            &Control::Scan { ref body, fixed, carries, ref len, reverse } => {
                let (whole, xs) = x.split_at(fixed + carries);
                let (fixed, carries) = whole.split_at(fixed);
                match len.as_int() {
                    Some(0) if self.can_drop(fixed) && self.can_drop(xs) => {
                        let stack = |&y: &Value| self.zeros(&stacked(body.ty(y), len));
                        let ys = body.outputs()[carries.len()..].iter().map(stack);
                        carries.iter().copied().chain(ys).collect()
                    }
                    Some(1) if can_inline(body) => self.one_step(body, whole, xs, carries.len()),
                    _ => {
                        let slices: Vec<_> = xs.iter().map(|&x| self.constant_slice(x)).collect();
                        let varying = xs.iter().zip(&slices).filter(|(_, slice)| slice.is_none());
                        let mut xs: Vec<_> = varying.map(|(&x, _)| x).collect();
                        let bindings = [bound(fixed, carries.len()), slices].concat();
                        let ([body], fixed) = self.enter([body], &bindings);
                        let body = self.multiply_slabs(&body, &fixed, &mut xs, len).unwrap_or(body);
                        self.scan(&body, [&fixed, carries, &xs], len, reverse)
                    }
                }
            }
        }
    }

    pub(super) fn apply(&mut self, op: Control, operands: &[Value]) -> Values {
        self.builder.apply_all(op.into(), operands)
    }

    fn one_step(&mut self, body: &Graph, whole: &[Value], xs: &[Value], carries: usize) -> Values {
        let mut inputs = whole.to_vec();
        for &x in xs {
            inputs.push(self.emit(Op::Reshape(self.shape(x).without(Axes::one(0))), &[x]));
        }
        let mut results = self.inline(body, &inputs);
        for y in &mut results[carries..] {
            let shape = stacked(self.builder.ty(*y), &Dim::int(1)).shape;
            *y = self.emit(Op::Reshape(shape), &[*y]);
        }
        results.into()
    }

    /// What each slice of `x` along its first axis is, if `x` only repeats it.
    fn constant_slice(&mut self, x: Value) -> Option<Value> {
        let (source, axes) = self.as_broadcast(x).filter(|(_, axes)| axes.contains(0))?;
        let (shape, first) = (self.shape(x).clone(), Axes::one(0));
        let is_dense = !self.builder.ty(source).storage.is_sparse();
        is_dense.then(|| self.emit_broadcast(source, &shape.without(first), renumber(axes, first)))
    }

    /// Simplifies regions that have the same inputs. Constants and broadcasts among the bound ones
    /// move inside. Returns the regions, and the operands that they take before the unbound inputs.
    fn enter<const N: usize>(
        &mut self,
        regions: [&Arc<Graph>; N],
        bindings: &Bindings,
    ) -> ([Graph; N], Vec<Value>) {
        let (outer, mut places) = (&*self.builder, FxHashMap::default());
        let mut operands = Vec::new();
        for &value in bindings.iter().flatten() {
            if let (Some(root), _) = unwrap(outer, value) {
                places.entry(root).or_insert_with(|| {
                    operands.push(root);
                    operands.len() - 1
                });
            }
        }
        let simplified = regions.map(|region| {
            let mut b = Builder::default();
            b.origin = outer.origin;
            let roots: Vec<_> = operands.iter().map(|&x| b.input(outer.ty(x).clone())).collect();
            let input = |(&own, binding): (&Value, &Option<Value>)| {
                let Some(value) = *binding else { return b.input(region.ty(own).clone()) };
                let (root, nodes) = unwrap(outer, value);
                let wrap =
                    |x: Option<Value>, node: &&Node| Some(b.apply(node.op.clone(), x.as_slice()));
                let root = root.map(|root| roots[places[&root]]);
                nodes.iter().rev().fold(root, wrap).expect("a value has a root or a node")
            };
            let inputs: Vec<_> = region.inputs().iter().zip(bindings).map(input).collect();
            let rewrites = self.depth > 0 && !has_sparse(region);
            simplify_region(b, region, &inputs, rewrites, self.round)
        });
        (simplified, operands)
    }
}

/// Sparse ops are lowered with the region that holds them, so they cannot leave it.
fn can_inline(region: &Graph) -> bool {
    !has_sparse(region)
}

/// Bindings to some values, and then so many unbound inputs.
fn bound(values: &[Value], unbound: usize) -> Vec<Option<Value>> {
    values.iter().copied().map(Some).chain(std::iter::repeat_n(None, unbound)).collect()
}

/// The value that `value` is a broadcast of, unless that is a constant too, and the nodes that lead
/// back to it.
fn unwrap(graph: &Graph, value: Value) -> (Option<Value>, Vec<&Node>) {
    let (mut root, mut nodes) = (Some(value), Vec::new());
    while let Some(node) = root.and_then(|root| graph.producer(root))
        && matches!(node.op, Op::Const(_) | Op::Iota(_) | Op::Broadcast { .. })
        && node.op.dims().iter().all(|dim| dim.as_int().is_some())
        && node.operands.iter().all(|&x| !graph.ty(x).storage.is_sparse())
    {
        root = node.operands.first().copied();
        nodes.push(node);
    }
    (root, nodes)
}

/// The type of `len` slices.
pub(super) fn stacked(slice: &Type, len: &Dim) -> Type {
    Type::new(slice.dtype, std::iter::once(len).chain(slice.shape.iter()).cloned().collect())
}
