//! Index checks, which need nothing of the shaders.
//!
//! Routines clamp their indices. The graph gets one more output, with the least and the greatest
//! index of each node that can fault, and the host judges those after the launch.

use jounce_ir::{
    Axes, Binary, Builder, Dim, Error, Graph, Node, Op, Origin, Reduction, Result, Shape, Value,
    simplify,
};
use smallvec::smallvec;

/// What the indices of one node must satisfy.
pub struct Check {
    op: &'static str,
    origin: Option<Origin>,
    /// The length of the axis.
    size: Dim,
    /// How many entries the indices pick. With none, nothing is out of range.
    count: Dim,
    /// For the start of a window, the step between its entries. Other indices may count from the
    /// end.
    step: Option<i64>,
}

/// Returns the checks that a simplified graph needs. If there are any, the graph gets a last
/// output that holds two `i64` for each.
pub fn add_checks(graph: Graph) -> (Graph, Vec<Check>) {
    if graph.nodes().iter().all(|node| Check::of(&graph, node).is_none()) {
        return (graph, Vec::new());
    }
    let (mut b, mut checks, mut bounds) = (Builder::default(), Vec::new(), Vec::new());
    let inputs = b.inputs_like(&graph);
    let mut rule = |b: &mut Builder, node: &Node, operands: &[Value]| {
        if let Some(check) = Check::of(&graph, node) {
            let indices = beneath_views(b, operands[1]);
            bounds.extend([Reduction::Min, Reduction::Max].map(|op| extreme(b, op, indices)));
            checks.push(check);
        }
        Ok(smallvec![b.apply(node.op.clone(), operands)])
    };
    let mut outputs = b.splice(&graph, &inputs, &mut rule).expect("the rule cannot fail");
    outputs.push(b.apply(Op::Concat(0), &bounds));
    (simplify(&b.finish(outputs)), checks)
}

/// The error of the first check that fails, given the output that [`add_checks`] added.
pub fn judge(checks: &[Check], bounds: &[[i64; 2]]) -> Result<()> {
    checks.iter().zip(bounds).try_for_each(|(check, &bounds)| match check.stray(bounds) {
        Some(index) => {
            let size = number(&check.size) as usize;
            Err(Error::index_out_of_range(check.op, index, size).at(check.origin))
        }
        None => Ok(()),
    })
}

impl Check {
    /// The check of a node, unless it cannot fault.
    fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let size = |value, axis: usize| graph.ty(value).shape[axis].clone();
        let (&[x, indices, ..], result) = (&node.operands[..], node.result()) else { return None };
        let (size, count, step) = match node.op {
            Op::Gather { batch } | Op::Scatter { batch, .. } => {
                (size(x, batch), graph.ty(indices).shape.elements(), None)
            }
            Op::Slice { axis, step, .. } => (size(x, axis), size(result, axis), Some(step)),
            Op::Pad { axis, step, .. } => (size(result, axis), size(x, axis), Some(step)),
            _ => return None,
        };
        let check = Self { op: node.op.name(), origin: node.origin, size, count, step };
        let is_safe = check.count.fixed() == Some(0)
            || known_bounds(graph, indices).is_some_and(|bounds| check.always_holds(bounds));
        (!is_safe).then_some(check)
    }

    /// The check with each of its dimensions replaced.
    pub fn map_dims(&self, map: &impl Fn(&Dim) -> Dim) -> Self {
        Self { size: map(&self.size), count: map(&self.count), ..*self }
    }

    /// For a window, the distance from its first entry to its last.
    fn reach(&self) -> Option<Dim> {
        Some(&Dim::int(self.step?) * &(&self.count - &Dim::int(1)))
    }

    /// Whether indices within these bounds are in range, whatever the sizes are.
    fn always_holds(&self, [least, greatest]: [Dim; 2]) -> bool {
        let (low, high) = match self.reach() {
            Some(reach) if self.step > Some(0) => (least, &greatest + &reach),
            Some(reach) => (&least + &reach, greatest),
            None => (&least + &self.size, greatest),
        };
        low.never_negative() && (&(&self.size - &high) - &Dim::int(1)).never_negative()
    }

    /// An index that is out of range, given the least and the greatest.
    fn stray(&self, [least, greatest]: [i64; 2]) -> Option<i64> {
        let size = number(&self.size);
        let (ends, range) = match self.reach() {
            Some(reach) => ([least, greatest.saturating_add(number(&reach))], 0..size),
            None => ([greatest, least], -size..size),
        };
        ends.into_iter().find(|end| number(&self.count) > 0 && !range.contains(end))
    }
}

fn number(dim: &Dim) -> i64 {
    dim.as_int().expect("the sizes of a run are numbers")
}

/// Bounds on some indices that hold whatever the inputs are. They spare a program its wait.
fn known_bounds(graph: &Graph, indices: Value) -> Option<[Dim; 2]> {
    let node = graph.producer(beneath_views(graph, indices))?;
    let limit = |node: &Node| graph.constant(node.operands[1]).map(|limit| limit.to::<i64>());
    let count = match &node.op {
        Op::Binary(Binary::Mod) if let Some(len @ 1..) = limit(node) => &Dim::int(len),
        Op::Binary(Binary::Min) => {
            let inner =
                graph.producer(node.operands[0]).filter(|x| x.op == Op::Binary(Binary::Max))?;
            let (least, greatest) = (limit(inner)?, limit(node)?);
            return Some([least.min(greatest), greatest].map(Dim::int));
        }
        Op::Const(index) => return Some([(); 2].map(|()| Dim::int(index.to()))),
        Op::Size(index) => return Some([index.clone(), index.clone()]),
        Op::Iota(len) => len,
        Op::Argsort { .. } => graph.ty(node.operands[0]).shape.last()?,
        _ => return None,
    };
    Some([Dim::int(0), count - &Dim::int(1)])
}

/// The array whose elements `value` only repeats or rearranges.
fn beneath_views(graph: &Graph, mut value: Value) -> Value {
    while let Some(node) = graph.producer(value)
        && matches!(node.op, Op::Broadcast { .. } | Op::Reshape(_) | Op::Permute(_))
    {
        value = node.operands[0];
    }
    value
}

/// The least or greatest of some indices, as an `i64[1]`.
fn extreme(b: &mut Builder, op: Reduction, indices: Value) -> Value {
    let axes = Axes::all(b.ty(indices).rank());
    let one = if axes.is_empty() { indices } else { b.apply(Op::Reduce(op, axes), &[indices]) };
    b.apply(Op::Reshape(Shape::of(&[1])), &[one])
}
