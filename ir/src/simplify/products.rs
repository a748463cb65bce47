//! Rules for matrix products.

use super::Simplifier;
use crate::{Axes, Binary, Builder, Graph, Node, Op, Type, Value};

impl Simplifier<'_> {
    pub(super) fn matmul(&mut self, a: Value, b: Value) -> Option<Value> {
        let Type { dtype, shape, .. } = self.builder.ty(a);
        let last = shape.rank() - 1;
        let inner = shape[last].fixed().filter(|&inner| inner <= 1)?;
        let ty = Type::new(*dtype, shape.with_dim(last, &self.shape(b)[last]));
        if inner == 0 {
            return self.can_drop(&[a, b]).then(|| self.zeros(&ty));
        }
        let factors = [(a, Axes::one(last)), (b, Axes::one(last - 1))].map(|(x, axis)| {
            let vector = self.emit(Op::Reshape(ty.shape.without(axis)), &[x]);
            self.emit_broadcast(vector, &ty.shape, axis)
        });
        Some(self.emit(Op::Binary(Binary::Mul), &factors))
    }
}

/// Turns `(a b)ᵀ` into `bᵀ aᵀ` where `a` or `b` is itself transposed, which leaves fewer
/// transposes. It runs apart from the other rules because it must know that nothing else uses the
/// product, which would then be computed twice.
pub(super) fn swap_transposed(graph: Graph) -> Graph {
    let mut uses = vec![0usize; graph.value_count()];
    let operands = graph.nodes().iter().flat_map(|node| &node.operands);
    operands.chain(graph.outputs()).for_each(|value| uses[value.index()] += 1);
    let swaps = |node: &Node| {
        node.results().next().and_then(|result| transposed(&graph, result)).is_some_and(|product| {
            let Some(Node { op: Op::Matmul, operands, .. }) = graph.producer(product) else {
                return false;
            };
            uses[product.index()] == 1 && operands.iter().any(|&x| transposed(&graph, x).is_some())
        })
    };
    if !graph.nodes().iter().any(swaps) {
        return graph;
    }
    let swapped = graph.rewrite(|builder, node, operands| {
        if !swaps(node) {
            return builder.apply(node.op.clone(), operands);
        }
        let factors = builder.producer(operands[0]).expect("it is a product").operands.clone();
        let flip = |builder: &mut Builder, x| {
            transposed(builder, x).unwrap_or_else(|| builder.apply(node.op.clone(), &[x]))
        };
        let factors = [factors[1], factors[0]].map(|x| flip(builder, x));
        builder.apply(Op::Matmul, &factors)
    });
    swapped.without_dead_nodes()
}

/// The value whose last two axes are swapped to give this one, if there is one.
fn transposed(graph: &Graph, value: Value) -> Option<Value> {
    let Node { op: Op::Permute(order), operands, .. } = graph.producer(value)? else { return None };
    let batch = order.len().checked_sub(2)?;
    order.iter().copied().eq((0..batch).chain([batch + 1, batch])).then(|| operands[0])
}
