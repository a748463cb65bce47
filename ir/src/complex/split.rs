//! The pass that leaves no complex arithmetic in a graph.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::{Parts, expand, is_involved};
use crate::{
    Axes, Builder, Dim, Graph, Op, Reduction, Scalar, Shape, Type, Unary, Value, Values,
    simplify_outside,
};

/// Returns the same function with its complex arithmetic done on real and imaginary parts, if it
/// has any. The graph must be simplified, and its shapes all numbers.
///
/// Of the elementwise ops and reductions, only `real`, `imag` and `complex` still meet a complex
/// value, and none is concatenated or padded. Parts that no output needs are gone. Regions are
/// left as they are.
pub fn split_complex(graph: &Graph) -> Option<Graph> {
    graph.values.iter().any(|(ty, _)| ty.dtype.is_complex()).then(|| {
        simplify_outside(
            &graph.rewrite(|builder, node, operands| split(builder, &node.op, operands)),
        )
    })
}

fn split(b: &mut Builder, op: &Op, operands: &[Value]) -> Value {
    let is_complex = operands.first().is_some_and(|&x| b.ty(x).dtype.is_complex());
    match op {
        _ if op.is_elementwise() && is_involved(op, b.ty(operands[operands.len() - 1]).dtype) => {
            elementwise(b, op, operands)
        }
        Op::Reduce(Reduction::Prod, axes) if is_complex => product(b, operands[0], *axes),
        Op::Reduce(Reduction::Sum, _) | Op::Concat(_) | Op::Pad { .. } if is_complex => {
            on_each_part(b, op, operands)
        }
        // A view of an array that is whole stays whole, which costs nothing.
        Op::Broadcast { .. } | Op::Reshape(_) | Op::Permute(_) | Op::Slice { .. }
            if joined(b, operands[0]).is_some() =>
        {
            on_each_part(b, op, operands)
        }
        _ => b.apply(op.clone(), operands),
    }
}

/// The parts that a value was put together from, if it was.
fn joined(b: &Builder, z: Value) -> Option<[Value; 2]> {
    let node = b.producer(z).filter(|node| node.op == Op::Complex)?;
    Some([node.operands[0], node.operands[1]])
}

fn parts(b: &mut Builder, z: Value) -> [Value; 2] {
    joined(b, z)
        .unwrap_or_else(|| [Unary::Real, Unary::Imag].map(|op| b.apply(Op::Unary(op), &[z])))
}

fn elementwise(b: &mut Builder, op: &Op, operands: &[Value]) -> Value {
    let shape = b.ty(operands[0]).shape.clone();
    let operand = |&x: &Value| match b.ty(x).dtype {
        dtype if dtype.is_complex() => Parts::Two(parts(b, x), dtype.real()),
        dtype => Parts::One(x, dtype),
    };
    let operands: SmallVec<[_; 3]> = operands.iter().map(operand).collect();
    let builder = RefCell::new(b);
    let apply = |op: Op, operands: &[Value]| match op {
        Op::Const(scalar) => builder.borrow_mut().full(scalar, &shape),
        _ => builder.borrow_mut().apply(op, operands),
    };
    match expand(&apply, op, &operands) {
        Parts::One(value, _) => value,
        // Made of real values, each part would lack the faults of the other. The selections stay
        // only where there can be any, since an index out of range is never hidden.
        Parts::Two([re, im], _) if operands.iter().all(|x| matches!(x, Parts::One(..))) => {
            let always = apply(Op::Const(true.into()), &[]);
            let parts =
                [[re, im], [im, re]].map(|[own, other]| apply(Op::Select, &[always, own, other]));
            apply(Op::Complex, &parts)
        }
        Parts::Two(parts, _) => apply(Op::Complex, &parts),
    }
}

/// Applies an op that is linear over the reals to each part of its complex operands.
fn on_each_part(b: &mut Builder, op: &Op, operands: &[Value]) -> Value {
    let results = [0, 1].map(|part| {
        let of = |&x: &Value| if b.ty(x).dtype.is_complex() { parts(b, x)[part] } else { x };
        let operands: Values = operands.iter().map(of).collect();
        b.apply(op.clone(), &operands)
    });
    b.apply(Op::Complex, &results)
}

/// A product, as the last of the running products.
fn product(b: &mut Builder, z: Value, axes: Axes) -> Value {
    let Type { dtype, shape, .. } = b.ty(z).clone();
    let (kept, count) = (shape.without(axes), shape.without(!axes).elements());
    let count = count.as_int().expect("shapes are concrete");
    if count <= 1 {
        let [re, im] = parts(b, z);
        let re = b.apply(Op::Reduce(Reduction::Prod, axes), &[re]);
        let im = b.apply(Op::Reduce(Reduction::Sum, axes), &[im]);
        return b.apply(Op::Complex, &[re, im]);
    }
    let order = (!axes).below(shape.rank()).iter().chain(axes.iter()).collect();
    let rows = |len: i64| Shape::from_iter([kept.elements(), Dim::int(len)]);
    let column = |b: &mut Builder, x: Value, start: i64| {
        let start = b.apply(Op::Const(start.into()), &[]);
        split(b, &Op::Slice { axis: 1, len: Dim::int(1), step: 1 }, &[x, start])
    };
    let factors = split(b, &Op::Permute(order), &[z]);
    let factors = split(b, &Op::Reshape(rows(count)), &[factors]);
    // Adding a negative zero changes nothing, not even the sign of a zero.
    let nothing = Scalar::from_parts([Scalar::of(dtype.real(), -0.0); 2]);
    let terms = [column(b, factors, 0), b.full(nothing, &rows(count - 1))];
    let terms = split(b, &Op::Concat(1), &terms);
    let running = b.apply(Op::Recurrence { axis: 1, reverse: false }, &[factors, terms]);
    let last = column(b, running, count - 1);
    b.apply(Op::Reshape(kept), &[last])
}
