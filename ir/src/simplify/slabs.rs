//! Multiplies all the slices of a scan by a fixed matrix at once, before the loop. One large
//! product reads the matrix once, where each step would read it again.

use super::Simplifier;
use super::control::stacked;
use crate::sparse::has_sparse;
use crate::{Builder, Dim, Graph, Node, Op, Shape, Value};

/// A smaller matrix costs a step less than reading the product back would.
const MIN_ELEMENTS: usize = 1024;
/// How many times larger than the slices their products may be. The gates of an LSTM need four.
const MAX_GROWTH: usize = 4;

impl Simplifier<'_> {
    /// The body with such products as further slices, if it has any. They are added to `xs`.
    pub(super) fn multiply_slabs(
        &mut self,
        body: &Graph,
        fixed: &[Value],
        xs: &mut Vec<Value>,
        len: &Dim,
    ) -> Option<Graph> {
        // Sparse ops cannot leave their region.
        if self.depth == 0 || has_sparse(body) {
            return None;
        }
        let (stacks, caller) = (xs.clone(), self.builder.origin);
        let products = body.nodes().iter().filter(|node| node.op == Op::Matmul);
        let mut done = Vec::new();
        for node in products {
            self.builder.origin = node.origin;
            if let Some(stack) = self.slab_product(body, node, fixed, &stacks, len) {
                done.push(node.result());
                xs.push(stack);
            }
        }
        self.builder.origin = caller;
        (!done.is_empty()).then(|| {
            body.rewrite(|b: &mut Builder, node, operands| {
                match done.binary_search(&node.result()) {
                    Ok(_) => b.input(body.ty(node.result()).clone()),
                    Err(_) => b.apply(node.op.clone(), operands),
                }
            })
        })
    }

    /// The stacked results of `slice · matrix`, or of `matrix · slice` for a column.
    fn slab_product(
        &mut self,
        body: &Graph,
        node: &Node,
        fixed: &[Value],
        xs: &[Value],
        len: &Dim,
    ) -> Option<Value> {
        let sizes =
            |i: usize| <[usize; 2]>::try_from(body.ty(node.operands[i]).shape.fixed()?).ok();
        let ([m, k], [_, n]) = (sizes(0)?, sizes(1)?);
        let stack = |i: usize| {
            let (input, _) =
                input_beneath(body, node.operands[i], |op| matches!(op, Op::Reshape(_)))?;
            xs.get(input.checked_sub(body.inputs().len() - xs.len())?).copied()
        };
        let (stack, side, rows, columns) = match (stack(0), stack(1)) {
            (Some(stack), _) => (stack, 1, m, n),
            (_, Some(stack)) if n == 1 => (stack, 0, 1, m),
            _ => return None,
        };
        let is_view = |op: &Op| matches!(op, Op::Reshape(_) | Op::Permute(_));
        let (input, view) = input_beneath(body, node.operands[side], is_view)?;
        let mut matrix = *fixed.get(input)?;
        let ty = stacked(body.ty(node.result()), len);
        if k * columns < MIN_ELEMENTS
            || columns > MAX_GROWTH * k
            || ty.shape.check_limits().is_err()
        {
            return None;
        }
        for op in view.into_iter().chain((side == 0).then(|| Op::Permute([1, 0].into()))) {
            matrix = self.emit(op, &[matrix]);
        }
        let slab =
            self.emit(Op::Reshape(Shape::from_iter([len * &Dim::from(rows), k.into()])), &[stack]);
        let product = self.emit(Op::Matmul, &[slab, matrix]);
        Some(self.emit(Op::Reshape(ty.shape), &[product]))
    }
}

/// The number of the input that a value is, or that it is one such view of, and that view.
fn input_beneath(
    graph: &Graph,
    value: Value,
    is_view: fn(&Op) -> bool,
) -> Option<(usize, Option<Op>)> {
    let view = graph.producer(value).filter(|node| is_view(&node.op));
    let input = graph.inputs().binary_search(&view.map_or(value, |node| node.operands[0])).ok()?;
    Some((input, view.map(|node| node.op.clone())))
}
