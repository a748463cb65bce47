//! Simplification: local rewrites that keep every bit of every result, NaN payloads aside.

mod control;
mod elementwise;
mod loops;
mod products;
mod prune;
mod slabs;
mod slices;
mod spectra;
mod views;

#[cfg(test)]
mod tests;

use smallvec::smallvec;

use self::prune::prune;
use crate::diff::definition;
use crate::{
    Axes, Builder, Collective, Control, Dim, Entries, Exchange, Graph, Node, Op, Scalar, Shape,
    Type, Value, Values, infer,
};

/// Returns the same function with less work in it.
///
/// The result has no call, no `detach`, no `size` of a number and no dead node. An array that
/// views and exact elementwise ops make of constants is one broadcast constant. So is an empty
/// result, unless computing it may meet an index out of range: such an error is never hidden.
///
/// Collectives keep their number and order, except that those of one rank are dropped.
///
/// [Composite](crate::Linalg::is_composite) ops are written out, and no matrix is factorised both
/// with and without its vectors.
///
/// Regions are simplified too. Constants move into them, invariant work moves out of loops, and
/// what no output needs of them is dropped. No custom rule is left, nor a checkpoint that is the
/// only one of its graph.
///
/// Open constraints make equal shapes look different, so a graph that has any only loses its
/// calls, `detach`es, sizes of numbers and dead nodes. So does a region that has sparse values.
pub fn simplify(graph: &Graph) -> Graph {
    let first = pass(graph, Round::First);
    if !first.nodes().iter().any(|node| matches!(node.op, Op::Control(_))) {
        return first;
    }
    prune(&pass(&prune(&first), Round::Second)).without_dead_nodes()
}

/// Like [`simplify`], but ops that own regions stay as they are. A pass that has rewritten only what
/// is outside them can rely on nothing else coming out.
pub fn simplify_outside(graph: &Graph) -> Graph {
    pass(graph, Round::Outside)
}

fn pass(graph: &Graph, round: Round) -> Graph {
    let mut builder = Builder::default();
    let inputs = builder.inputs_like(graph);
    simplify_region(builder, graph, &inputs, true, round)
}

/// A graph that has regions is simplified twice.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    First,
    /// Calls and dead results no longer hide how many checkpoints there are.
    Second,
    /// The regions are done.
    Outside,
}

/// Ends a builder with the simplest form of a graph, given its inputs there.
fn simplify_region(
    mut builder: Builder,
    graph: &Graph,
    inputs: &[Value],
    rewrites: bool,
    round: Round,
) -> Graph {
    let depth = if rewrites && graph.constraints().is_empty() { MAX_DEPTH } else { 0 };
    let outputs = Simplifier { builder: &mut builder, fallible: &mut Vec::new(), depth, round }
        .inline(graph, inputs);
    let simplified = builder.finish(outputs).without_dead_nodes();
    if rewrites { spectra::share(products::swap_transposed(simplified)) } else { simplified }
}

/// How deep rules may call on rules. This bounds the work per node, whatever chain is behind it.
const MAX_DEPTH: usize = 12;
/// Rules do not look into a node with more operands, or each of its users would visit them all.
const MAX_OPERANDS: usize = 256;

/// Adds nodes in their simplest form. Each rule returns what stands for a node, if it applies.
struct Simplifier<'a> {
    builder: &'a mut Builder,
    /// For the first values of the builder, whether computing them can fail.
    fallible: &'a mut Vec<bool>,
    /// How much deeper rules may still go.
    depth: usize,
    round: Round,
}

impl Simplifier<'_> {
    /// Adds the nodes of a graph, and returns its outputs.
    fn inline(&mut self, graph: &Graph, inputs: &[Value]) -> Vec<Value> {
        let is_checkpoint = |node: &&Node| matches!(&node.op, Op::Control(op) if matches!(**op, Control::Checkpoint(_)));
        let Self { depth, round, .. } = *self;
        let is_lone =
            round == Round::Second && graph.nodes().iter().filter(is_checkpoint).count() == 1;
        let outputs = self.builder.splice(graph, inputs, &mut |builder, node, operands| {
            let mut this = Simplifier { builder, fallible: self.fallible, depth, round };
            Ok(smallvec![match &node.op {
                Op::Control(_) if round == Round::Outside => {
                    return Ok(this.builder.apply_all(node.op.clone(), operands));
                }
                Op::Control(op) => return Ok(this.control(op, operands, is_lone)),
                &Op::Linalg(op) if op.is_composite() => {
                    let [a, lu] = [0, 1].map(|i| this.builder.ty(operands[i]));
                    this.inline(&definition(op, a, lu), operands)[0]
                }
                Op::Detach => operands[0],
                Op::Replay(_) => operands[1],
                Op::Collective(op) if op.ranks == 1 => this.alone(*op, operands[0]),
                Op::Size(dim) if let Some(size) = dim.as_int() => {
                    this.builder.apply(Op::Const(size.into()), &[])
                }
                op => this.emit(op.clone(), operands),
            }])
        });
        outputs.expect("the rule cannot fail")
    }

    fn emit(&mut self, op: Op, operands: &[Value]) -> Value {
        if self.depth > 0 {
            self.depth -= 1;
            let simpler = self.empty(&op, operands).or_else(|| self.rule(&op, operands));
            self.depth += 1;
            if let Some(value) = simpler {
                return value;
            }
        }
        self.builder.apply(op, operands)
    }

    fn rule(&mut self, op: &Op, operands: &[Value]) -> Option<Value> {
        match (op, operands) {
            _ if op.is_elementwise() => self.elementwise(op, operands),
            (Op::Iota(len), _) if is_one(len) => Some(self.full(0i64.into(), &Shape::of(&[1]))),
            (Op::Broadcast { shape, axes }, &[x]) => self.broadcast(x, shape, *axes),
            (Op::Reshape(shape), &[x]) => self.reshape(x, shape),
            (Op::Permute(order), &[x]) => self.permute(x, order),
            (Op::Slice { .. }, &[x, _]) => self.slice(x, self.span(op, operands)?),
            (Op::Pad { len, .. }, &[x, _]) => self.pad(x, self.span(op, operands)?, len),
            (Op::Concat(axis), _) => self.concat(operands, *axis),
            (Op::Reduce(reduction, axes), &[x]) => self.reduce(*reduction, x, *axes),
            (Op::Recurrence { axis, reverse }, &[a, b]) => {
                if is_one(&self.shape(b)[*axis]) && self.can_drop(&[a]) {
                    return Some(b);
                }
                // The first factor is never used, so it need not set the others apart.
                let factor = self.constant_past_first(a, *axis, *reverse)?;
                let factors = self.full(factor, &self.shape(a).clone());
                Some(self.emit(op.clone(), &[factors, b]))
            }
            (Op::Sort, &[x]) => self.shape(x).last().is_some_and(is_one).then_some(x),
            (Op::Matmul, &[a, b]) => self.matmul(a, b),
            _ => None,
        }
    }

    /// A collective of one rank only adds or removes the axis of the ranks.
    fn alone(&mut self, op: Collective, x: Value) -> Value {
        let shape = match op.exchange {
            Exchange::Gather => [Dim::int(1)].iter().chain(&self.shape(x)[..]).cloned().collect(),
            Exchange::Scatter => self.shape(x).without(Axes::one(0)),
            _ => return x,
        };
        self.emit(Op::Reshape(shape), &[x])
    }

    /// A result with no elements is a constant.
    fn empty(&mut self, op: &Op, operands: &[Value]) -> Option<Value> {
        let suspect = has_zero(op.dims()) || operands.iter().any(|&x| has_zero(self.shape(x)));
        if !suspect || self.can_fault(op, operands) || !self.can_drop(operands) {
            return None;
        }
        let types: Vec<_> = operands.iter().map(|&x| self.builder.ty(x)).collect();
        let ty = infer(op, &types, &mut Vec::new()).ok()?.pop()?;
        has_zero(&ty.shape).then(|| self.zeros(&ty))
    }

    /// Whether leaving these values uncomputed hides no run-time error.
    fn can_drop(&mut self, values: &[Value]) -> bool {
        for index in self.fallible.len()..self.builder.value_count() {
            let fallible = self.builder.producer(Value(index as u32)).is_some_and(|node| {
                node.operands.iter().any(|operand| self.fallible[operand.index()])
                    || self.can_fault(&node.op, &node.operands)
            });
            self.fallible.push(fallible);
        }
        !values.iter().any(|value| self.fallible[value.index()])
    }

    /// False only if the node's own indices are known to be in range.
    fn can_fault(&self, op: &Op, operands: &[Value]) -> bool {
        match op {
            Op::Slice { .. } | Op::Pad { .. } => self.span(op, operands).is_none(),
            Op::Gather { .. } | Op::Scatter { .. } => !has_zero(self.shape(operands[1])),
            // Not a fault, but other nodes may need the name.
            Op::Entries(op) if op.defines().is_some() => true,
            // Nor is this, but no constant can stand for it.
            Op::Entries(Entries::Pack(..)) => true,
            _ => op.can_fault(),
        }
    }

    fn shape(&self, value: Value) -> &Shape {
        &self.builder.ty(value).shape
    }

    /// The op and operands that define a value, unless it is an input or has very many operands.
    fn definition(&self, value: Value) -> Option<(Op, Values)> {
        let node = self.builder.producer(value).filter(|node| node.operands.len() <= MAX_OPERANDS);
        node.map(|node| (node.op.clone(), node.operands.clone()))
    }

    fn full(&mut self, value: Scalar, shape: &Shape) -> Value {
        self.builder.full(value, shape)
    }

    fn zeros(&mut self, ty: &Type) -> Value {
        self.full(Scalar::of(ty.dtype, 0.0), &ty.shape)
    }
}

fn is_one(dim: &Dim) -> bool {
    dim.as_int() == Some(1)
}

fn has_zero(dims: &[Dim]) -> bool {
    dims.iter().any(|dim| dim.as_int() == Some(0))
}
