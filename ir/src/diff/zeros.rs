//! Where forward mode can stand in for reverse mode, with the same values at singular points.

use crate::dependence::{Dependence, destination};
use crate::{Binary, Compare, Graph, Kind, Node, Op, Unary, Value};

/// Why a tangent may have zeros that stand for no dependence at all.
///
/// Reverse mode drops whatever arrives at such a place. Forward mode would multiply the zero by
/// later slopes, and make a NaN of an infinite one, as in `sqrt(relu(x))`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Zeros {
    None,
    /// It is one where a divisor, or the base or exponent of a power, would have been zero.
    Guarded,
    /// It is joined to a constant along this axis. A product that sums over it has no such zeros.
    Joined(usize),
    /// It is chosen, or else a constant.
    Masked,
}

impl Zeros {
    /// Those of a value that has both kinds.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Joined(a), Self::Joined(b)) if a != b => Self::Masked,
            _ => self.max(other),
        }
    }

    /// What the zeros of the operand at `position` are in a node's result.
    fn through(self, graph: &Graph, node: &Node, position: usize) -> Self {
        let Self::Joined(axis) = self else { return self };
        match (destination(graph, node, position, axis), &node.op) {
            (Some(axis), _) => Self::Joined(axis),
            (None, Op::Concat(_) | Op::Pad { .. }) => self,
            (None, Op::Matmul) => Self::None,
            (None, _) => Self::Masked,
        }
    }
}

/// Whether both modes give the same derivative of `output`.
pub(super) fn modes_agree(graph: &Graph, dependence: &Dependence, output: Value) -> bool {
    let mut known = vec![Some(Zeros::None); graph.value_count()];
    for node in graph.nodes() {
        for result in node.results().filter(|&result| dependence.of(result).is_some()) {
            let is_plain = node.operands.iter().chain([&result]).all(|&x| is_plain(graph, x));
            known[result.index()] = zeros_of(graph, dependence, node, &known).filter(|_| is_plain);
        }
    }
    known[output.index()].is_some()
}

/// The zeros of the tangent of a node's result, unless the modes may differ there.
fn zeros_of(
    graph: &Graph,
    dependence: &Dependence,
    node: &Node,
    known: &[Option<Zeros>],
) -> Option<Zeros> {
    let x = &node.operands[..];
    let given = x.iter().enumerate().try_fold(Zeros::None, |all, (position, x)| {
        Some(all.and(known[x.index()]?.through(graph, node, position)))
    })?;
    let has_fixed = |x: &[Value]| x.iter().any(|&x| dependence.of(x).is_none());
    let unless_above = |most: Zeros, x: Value| (known[x.index()] <= Some(most)).then_some(given);
    match node.op {
        Op::Select if is_guard(graph, x) => Some(given.and(Zeros::Guarded)),
        Op::Select if has_fixed(&x[1..]) => Some(Zeros::Masked),
        Op::Binary(Binary::Max | Binary::Min) if has_fixed(x) => Some(Zeros::Masked),
        Op::Concat(axis) if has_fixed(x) => Some(given.and(Zeros::Joined(axis))),
        Op::Pad { axis, .. } => Some(given.and(Zeros::Joined(axis))),
        Op::Binary(Binary::Div | Binary::Zeta) => unless_above(Zeros::Guarded, x[1]),
        Op::Binary(Binary::Pow) => {
            unless_above(Zeros::None, x[0]).and(unless_above(Zeros::Guarded, x[1]))
        }
        Op::Unary(Unary::Log) => unless_above(Zeros::Guarded, x[0]),
        Op::Unary(op) if !op.has_finite_slope() => unless_above(Zeros::None, x[0]),
        Op::Broadcast { .. } | Op::Reshape(_) | Op::Permute(_) | Op::Slice { .. } => Some(given),
        Op::Concat(_) | Op::Reduce(..) | Op::Matmul => Some(given),
        // Loops and custom rules may differ between the modes, and lookups have sparse gradients.
        ref op => op.is_elementwise().then_some(given),
    }
}

/// Whether a select's operands put one in place of a zero, as the rules do to avoid a pole.
fn is_guard(graph: &Graph, x: &[Value]) -> bool {
    let is = |x: Value, number: f64| graph.constant(x).is_some_and(|x| x.to::<f64>() == number);
    let finds_zero = |condition: Value| {
        let test = graph.producer(condition).filter(|node| node.op == Op::Compare(Compare::Eq));
        test.is_some_and(|test| test.operands.iter().any(|&x| is(x, 0.0)))
    };
    let both = graph.producer(x[0]).filter(|node| node.op == Op::Binary(Binary::And));
    is(x[1], 1.0) && both.map_or(&x[..1], |node| &node.operands).iter().any(|&c| finds_zero(c))
}

/// Whether a value is real and dense.
pub(super) fn is_plain(graph: &Graph, value: Value) -> bool {
    let ty = graph.ty(value);
    ty.dtype.kind() != Kind::Complex && !ty.storage.is_sparse()
}
