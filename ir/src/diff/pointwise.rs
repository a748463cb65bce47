//! Gradients by forward mode. If each term of a sum depends on just one element of the input, the
//! gradient is the terms' tangent along ones. Nested, that costs far less than reverse mode.

use rustc_hash::FxHashMap;

use super::flow::is_flat;
use super::zeros::{is_plain, modes_agree};
use super::{Algebra, Derivation, Tangent};
use crate::dependence::Dependence;
use crate::{
    Axes, Binary, Builder, Graph, Node, Op, Origin, Reduction, Result, Shape, Unary, Value,
};

/// `(inputs..) -> (outputs.., the gradient of the sum of one output in one input)`, if forward
/// mode gives it.
pub(super) fn gradient(graph: &Graph, input: usize, output: usize) -> Result<Option<Graph>> {
    let mut builder = Builder::default();
    let inputs = builder.inputs_like(graph);
    let outputs = builder.inline(graph, &inputs)?;
    let (x, loss) = (inputs[input], outputs[output]);
    // Under an open constraint, axes with different names may be one axis.
    if builder.has_constraints() || !is_plain(&builder, x) {
        return Ok(None);
    }
    let dependence = Dependence::new(&builder, x, |node, result| {
        builder.ty(result).dtype.is_differentiable() && !is_flat(&node.op)
    });
    if dependence.of(loss).is_none() || !modes_agree(&builder, &dependence, loss) {
        return Ok(None);
    }
    let shape = builder.ty(x).shape.clone();
    let analysis = Pointwise { dependence, shape };
    let Some((terms, steps)) = analysis.terms(&builder, loss) else { return Ok(None) };

    let mut g = Algebra::collecting(builder);
    let ones = g.number(1.0, x);
    let tangents = Derivation::new(&mut g, &[x], &[ones])?.tangents(&mut g, &terms)?;
    let mut slopes = FxHashMap::default();
    for (&term, tangent) in terms.iter().zip(tangents) {
        g.origin = g.producer(term).and_then(|node| node.origin).map(Origin::differentiated);
        let slope = tangent.map(|tangent| analysis.by_element(&mut g, term, tangent));
        slopes.insert(term, slope.transpose()?);
    }
    for node in steps {
        g.origin = node.origin.map(Origin::differentiated);
        let slope = analysis.step(&mut g, &node, &slopes)?;
        slopes.insert(node.result(), slope);
    }
    let mut slope = g.or_zeros(slopes[&loss], x)?;
    let dtype = g.ty(x).dtype;
    if g.ty(slope).dtype != dtype {
        slope = g.emit(Op::Cast(dtype), &[slope])?;
    }
    Ok(Some(g.finish(outputs.into_iter().chain([slope])).without_dead_nodes()))
}

struct Pointwise {
    dependence: Dependence,
    /// That of the input.
    shape: Shape,
}

impl Pointwise {
    /// The axes of `value` that line up with those of the input, if each of its elements depends
    /// on one of the input's. Axes of length 1 are left out.
    fn axes(&self, value: Value) -> Option<Vec<usize>> {
        let axes = self.dependence.of(value)?.iter().zip(self.shape.iter());
        axes.filter(|(_, len)| len.fixed() != Some(1)).map(|(a, _)| a.map(usize::from)).collect()
    }

    /// The pointwise values whose sums make up that of `loss`, and the nodes that lead from them
    /// to it, in order.
    fn terms(&self, graph: &Graph, loss: Value) -> Option<(Vec<Value>, Vec<Node>)> {
        let (mut terms, mut steps) = (Vec::new(), Vec::new());
        let (mut stack, mut seen) = (vec![loss], vec![false; graph.value_count()]);
        while let Some(value) = stack.pop() {
            if std::mem::replace(&mut seen[value.index()], true) {
                continue;
            }
            if self.axes(value).is_some() {
                terms.push(value);
                continue;
            }
            let node = graph.producer(value).filter(|node| self.is_step(graph, node))?;
            stack.extend(node.operands.iter().filter(|&&x| self.dependence.of(x).is_some()));
            steps.push(node.clone());
        }
        steps.sort_by_key(Node::result);
        Some((terms, steps))
    }

    /// Whether the sum of a node's result is linear in the sums of its operands.
    fn is_step(&self, graph: &Graph, node: &Node) -> bool {
        let is_scale = |&x: &Value| self.dependence.of(x).is_none() && graph.ty(x).rank() == 0;
        match node.op {
            Op::Reduce(Reduction::Sum, _) | Op::Reshape(_) | Op::Permute(_) | Op::Cast(_) => true,
            Op::Unary(Unary::Neg) | Op::Binary(Binary::Add | Binary::Sub) => true,
            Op::Binary(Binary::Mul) => node.operands.iter().any(is_scale),
            Op::Binary(Binary::Div) => is_scale(&node.operands[1]),
            _ => false,
        }
    }

    /// Sums the tangent of `term` for each element of the input.
    fn by_element(&self, g: &mut Algebra, term: Value, tangent: Value) -> Result<Value> {
        let axes = self.axes(term).expect("a term is pointwise");
        let shape = g.shape(term);
        let is_summed = |&axis: &usize| !axes.contains(&axis) && shape[axis].fixed() != Some(1);
        let summed: Axes = (0..shape.rank()).filter(is_summed).collect();
        let mut slope = g.sum(tangent, summed)?;
        if !axes.is_sorted() {
            let units = (0..shape.rank()).filter(|&a| !axes.contains(&a) && !summed.contains(a));
            let order = axes.iter().copied().chain(units);
            slope =
                g.permute(slope, order.map(|axis| axis - summed.below(axis).len()).collect())?;
        }
        g.reshape(slope, self.shape.clone())
    }

    /// The gradient of the sum of a node's result, given those of its operands' sums.
    fn step(
        &self,
        g: &mut Algebra,
        node: &Node,
        slopes: &FxHashMap<Value, Tangent>,
    ) -> Result<Tangent> {
        let x = &node.operands;
        let d: Vec<_> = x.iter().map(|x| slopes.get(x).copied().flatten()).collect();
        let Some(side) = d.iter().position(Option::is_some) else { return Ok(None) };
        let slope = d[side].expect("it was found");
        let scale =
            |g: &mut Algebra| g.broadcast(x[1 - side], &self.shape, Axes::all(self.shape.rank()));
        Ok(Some(match node.op {
            Op::Binary(Binary::Add) => return g.add_tangents(d[0], d[1]),
            Op::Binary(Binary::Sub) => return g.sub_tangents(d[0], d[1]),
            Op::Binary(Binary::Mul) => scale(g).and_then(|scale| g.mul(slope, scale))?,
            Op::Binary(Binary::Div) => scale(g).and_then(|scale| g.div(slope, scale))?,
            Op::Unary(Unary::Neg) => g.neg(slope),
            Op::Cast(dtype) => g.emit(Op::Cast(dtype), &[slope])?,
            _ => slope,
        }))
    }
}
