//! The cotangents of a loop's fixed operands, which are sums over its steps.
//!
//! Most terms are added up in carries. But a sum of thin matrix products is one large product, and
//! a sum of scatters is one scatter. Those are made after the loop from their stacked operands, so
//! that no step has to touch all of a large array.

use super::Step;
use crate::diff::pullback::Keep;
use crate::diff::{Algebra, Tangent};
use crate::{
    Binary, Dim, Node, Op, Result, ScatterMode, Shape, Sparse, Type, Unary, Value, Values,
};

/// A sum of fewer elements stays in the loop, where it is cheaper than a stack.
const LARGE: usize = 256;

/// How much of a value's sum over the steps is left until after the loop.
#[derive(Clone, Copy, PartialEq)]
enum Deferred {
    Nothing,
    Part,
    All,
}

pub(super) struct Totals {
    /// Values of the step that the loop adds up.
    pub summed: Vec<Value>,
    /// Values of the step that the loop stacks.
    pub stacked: Vec<Value>,
    /// The positions of the nodes whose sums are made after the loop, last first.
    after: Vec<usize>,
}

impl Totals {
    pub fn new(step: &Step, gradients: &[Tangent]) -> Self {
        let graph = step.graph();
        let deferred = deferred(step);
        let mut totals = Self { summed: Vec::new(), stacked: Vec::new(), after: Vec::new() };
        let mut wanted = vec![false; graph.value_count()];
        gradients.iter().flatten().for_each(|gradient| wanted[gradient.index()] = true);
        for (index, node) in graph.nodes().iter().enumerate().rev() {
            if node.results().any(|y| wanted[y.index()] && deferred[y.index()] != Deferred::Nothing)
            {
                let (terms, factors) = roles(node);
                wanted[node.result().index()] = false;
                terms.iter().for_each(|term| wanted[term.index()] = true);
                totals.stacked.extend(factors.iter().map(|&factor| viewed(step, factor).0));
                totals.after.push(index);
            }
        }
        let values =
            graph.inputs().iter().copied().chain(graph.nodes().iter().flat_map(Node::results));
        totals.summed = values.filter(|&v| wanted[v.index()] && !is_zero(step, v)).collect();
        totals
    }

    /// The sums of `gradients`, given the loop's sums and stacks.
    pub fn finish(
        &self,
        g: &mut Algebra,
        step: &Step,
        gradients: &[Tangent],
        sums: &[Value],
        mut stacks: &[Value],
    ) -> Result<Vec<Tangent>> {
        let mut totals = vec![None; step.graph().value_count()];
        self.summed.iter().zip(sums).for_each(|(term, &sum)| totals[term.index()] = Some(sum));
        for node in self.after.iter().rev().map(|&index| &step.graph().nodes()[index]) {
            let (terms, factors) = roles(node);
            let own;
            (stacks, own) = stacks.split_at(stacks.len() - factors.len());
            g.origin = node.origin;
            let factors = factors.iter().zip(own).map(|(&x, &stack)| view(g, step, x, stack));
            let factors = factors.collect::<Result<Values>>()?;
            let terms: Vec<_> = terms.iter().map(|term| totals[term.index()]).collect();
            totals[node.result().index()] = total(g, step, node, &terms, &factors)?;
        }
        Ok(gradients.iter().map(|gradient| gradient.and_then(|v| totals[v.index()])).collect())
    }
}

fn is_zero(step: &Step, value: Value) -> bool {
    step.graph().constant(value).is_some_and(|number| !number.to::<bool>())
}

/// The operands of a deferred node that are summed, and those that are stacked.
fn roles(node: &Node) -> (&[Value], &[Value]) {
    match node.op {
        Op::Matmul | Op::Sparse(Sparse::Assemble(..)) => (&[], &node.operands),
        Op::Scatter { .. } => node.operands.split_at(1),
        Op::Sparse(_) => (&node.operands[..1], &[]),
        _ => (&node.operands, &[]),
    }
}

/// What can be deferred of each value. A loop that is to keep little stacks nothing for this.
fn deferred(step: &Step) -> Vec<Deferred> {
    let graph = step.graph();
    let mut deferred = vec![Deferred::Nothing; graph.value_count()];
    for node in graph.nodes().iter().filter(|_| step.keep == Keep::Residuals) {
        let (x, (terms, factors)) = (&node.operands, roles(node));
        let is_all = |&v: &Value| deferred[v.index()] == Deferred::All || is_zero(step, v);
        let worthwhile = || is_thin(graph.ty(node.result()), factors.iter().map(|&v| graph.ty(v)));
        let defers = match node.op {
            Op::Matmul => {
                let varies = x.iter().all(|factor| step.varies[factor.index()]);
                varies && graph.ty(x[0]).rank() == 2 && worthwhile()
            }
            Op::Scatter { batch: 0, mode: ScatterMode::Add } => worthwhile(),
            Op::Sparse(Sparse::Assemble(..)) => !graph.ty(x[0]).storage.is_sparse(),
            // A term left in the loop would lose the mask, and be computed everywhere.
            Op::Sparse(Sparse::Mask) => is_all(&x[0]) && outside(step, x[1]).is_some(),
            Op::Binary(Binary::Add | Binary::Sub)
            | Op::Unary(Unary::Neg)
            | Op::Permute(_)
            | Op::Reshape(_) => x.iter().any(|term| deferred[term.index()] != Deferred::Nothing),
            _ => false,
        };
        if defers {
            let all = terms.iter().all(is_all);
            deferred[node.result().index()] = if all { Deferred::All } else { Deferred::Part };
        }
    }
    deferred
}

/// Whether a large result is made from dense factors that are smaller, or may be.
fn is_thin<'a>(result: &Type, mut factors: impl Iterator<Item = &'a Type> + Clone) -> bool {
    let size = |ty: &Type| ty.shape.elements().fixed();
    let stacked: Option<usize> = factors.clone().map(size).sum();
    factors.all(|factor| !factor.storage.is_sparse())
        && size(result).is_none_or(|len| len >= LARGE && stacked.is_none_or(|other| other <= len))
}

/// The operand of the loop that a value of the step is, if it is a fixed one.
fn outside(step: &Step, value: Value) -> Option<Value> {
    step.fixed.iter().find(|&&(inner, _)| inner == value).map(|&(_, outer)| outer)
}

/// The value that a factor is a view of, which may be stacked already, and the views, last first.
fn viewed(step: &Step, mut value: Value) -> (Value, Vec<&Op>) {
    let mut views = Vec::new();
    while let Some(node) = step.graph().producer(value)
        && matches!(node.op, Op::Permute(_) | Op::Reshape(_) | Op::Unary(Unary::Conj))
        && !step.graph().ty(node.operands[0]).storage.is_sparse()
    {
        views.push(&node.op);
        value = node.operands[0];
    }
    (value, views)
}

/// The stack of a factor, given that of the value that it views.
fn view(g: &mut Algebra, step: &Step, factor: Value, stack: Value) -> Result<Value> {
    viewed(step, factor).1.into_iter().rev().try_fold(stack, |stack, op| match op {
        Op::Permute(order) => {
            g.permute(stack, [0].into_iter().chain(order.iter().map(|axis| axis + 1)).collect())
        }
        Op::Reshape(shape) => {
            g.reshape(stack, [&step.len].into_iter().chain(shape.iter()).cloned().collect())
        }
        _ => g.conj(stack),
    })
}

/// The sum of a node's result over the steps, given the sums and the stacks of its operands.
fn total(
    g: &mut Algebra,
    step: &Step,
    node: &Node,
    sums: &[Tangent],
    stacks: &[Value],
) -> Result<Tangent> {
    let total = match (&node.op, sums) {
        (Op::Binary(Binary::Add), &[a, b]) => return g.add_tangents(a, b),
        (Op::Binary(Binary::Sub), &[a, b]) => return g.sub_tangents(a, b),
        (Op::Matmul, _) => {
            let left = g.permute(stacks[0], vec![0, 2, 1])?;
            let (left, right) = (joined(g, left)?, joined(g, stacks[1])?);
            let left = g.permute(left, vec![1, 0])?;
            g.matmul(left, right)?
        }
        (Op::Sparse(Sparse::Assemble(..)), _) => {
            let parts = stacks.iter().map(|&x| joined(g, x)).collect::<Result<Values>>()?;
            g.emit(node.op.clone(), &parts)?
        }
        (Op::Scatter { .. }, &[base]) => {
            let base = g.stored_as(base, step.graph().ty(node.result()))?;
            g.emit(node.op.clone(), &[base, stacks[0], stacks[1]])?
        }
        (op, &[Some(sum)]) => {
            let pattern = node.operands.get(1).and_then(|&pattern| outside(step, pattern));
            g.emit(op.clone(), &[sum].into_iter().chain(pattern).collect::<Values>())?
        }
        _ => return Ok(None),
    };
    Ok(Some(total))
}

/// A stack with its first two axes made one.
fn joined(g: &mut Algebra, stack: Value) -> Result<Value> {
    let shape = g.shape(stack);
    let rows: Dim = &shape[0] * &shape[1];
    g.reshape(stack, [rows].into_iter().chain(shape[2..].iter().cloned()).collect::<Shape>())
}
