//! Forward mode: the JVP rule of each primitive, with those of elementwise functions in
//! [`elementwise`](super::elementwise).
//!
//! A rule is linear in its tangents and builds nothing for a zero. It makes its factors from primal
//! values alone, so that all tangents share them. No rule conjugates.

use smallvec::SmallVec;

use super::elementwise::{binary, product, unary};
use super::flow::Flow;
use super::{Algebra, Tangent, collective, custom, flagged, linalg, sparse, terms};
use crate::{
    Axes, Binary, Compare, Control, Dim, Error, Node, Op, Origin, Reduction, Result, ScatterMode,
    Unary, Value, Values,
};

/// The derivative along one direction. It remembers each value's tangent, so asking for the
/// tangent of a tangent visits only the nodes that the last round added.
pub(super) struct Derivation {
    /// By value; `None` until the tangent is known.
    known: Vec<Option<Tangent>>,
}

impl Derivation {
    /// The direction in which each of `varied` moves by its seed, and other inputs stay. A csr
    /// or csc input moves only on its pattern.
    pub fn new(g: &mut Algebra, varied: &[Value], seeds: &[Value]) -> Result<Self> {
        let mut known = vec![None; g.value_count()];
        for (&input, &seed) in varied.iter().zip(seeds) {
            let seed = if g.storage(input).is_compressed() { g.mask(seed, input)? } else { seed };
            known[input.index()] = Some(g.ty(input).dtype.is_differentiable().then_some(seed));
        }
        Ok(Self { known })
    }

    /// Adds the tangents of `roots` to the graph.
    pub fn tangents(&mut self, g: &mut Algebra, roots: &[Value]) -> Result<Vec<Tangent>> {
        self.known.resize(g.value_count(), None);
        let (pending, needed) = self.pending(g, roots);
        for index in pending {
            let node = &g.nodes()[index];
            let (results, d): (_, SmallVec<[_; 4]>) =
                (node.results(), node.operands.iter().map(|&v| self.of(v)).collect());
            if d.iter().any(Option::is_some) {
                let node = node.clone();
                g.origin = node.origin.map(Origin::differentiated);
                self.step(g, &node, &d, &needed)?;
            }
            for result in results.filter(|result| needed[result.index()]) {
                self.known[result.index()].get_or_insert(None);
            }
        }
        Ok(roots.iter().map(|&root| self.of(root)).collect())
    }

    /// The tangent of a value that has been visited.
    pub fn of(&self, value: Value) -> Tangent {
        self.known.get(value.index()).copied().flatten().flatten()
    }

    pub fn set(&mut self, value: Value, tangent: Tangent) {
        if self.known.len() <= value.index() {
            self.known.resize(value.index() + 1, None);
        }
        self.known[value.index()] = Some(tangent);
    }

    /// Finds the needed tangents of a node's results, given `d`, those of its operands.
    fn step(&mut self, g: &mut Algebra, node: &Node, d: &[Tangent], needed: &[bool]) -> Result<()> {
        if let Op::Collective(op) | Op::Replay(op) = node.op {
            let ends = [node.operands[0], node.result()];
            let tangent = through(g, d[0], |g, dx| collective::tangent(g, op, ends, dx))?;
            self.set(node.result(), tangent);
            return Ok(());
        }
        if node.op.communicates() {
            return Err(collective::inside_control(node));
        }
        let Op::Control(control) = &node.op else {
            let tangent = sparse::with_any_storage(g, node, d, |g, d| rule(g, node, d))?;
            self.set(node.result(), tangent);
            return Ok(());
        };
        if let Control::Custom { .. } = **control {
            let tangents = custom::tangents(g, node, d)?;
            node.results().zip(tangents).for_each(|(y, dy)| self.set(y, dy));
            return Ok(());
        }
        let wanted: Vec<_> = node.results().map(|result| needed[result.index()]).collect();
        self.joint(g, control, node, d, &wanted)
    }

    /// The positions, in order, of the nodes with tangents that `roots` need and are not known, and
    /// for each value whether its tangent is one of those.
    fn pending(&self, g: &Algebra, roots: &[Value]) -> (Vec<usize>, Vec<bool>) {
        let mut needed = vec![false; g.value_count()];
        let need = |needed: &mut [bool], values: &[Value]| {
            for &v in values {
                needed[v.index()] =
                    g.ty(v).dtype.is_differentiable() && self.known[v.index()].is_none();
            }
        };
        need(&mut needed, roots);
        let mut pending = Vec::new();
        for (index, node) in g.nodes().iter().enumerate().rev() {
            if node.op == Op::Detach || !node.results().any(|result| needed[result.index()]) {
                continue;
            }
            if let Op::Control(_) = node.op {
                let wanted: Vec<_> = node.results().map(|result| needed[result.index()]).collect();
                let operands = g.regions.memo.sources(node, Flow::Slope).needed(&wanted);
                need(&mut needed, &flagged(&node.operands, &operands));
            } else if let Op::Linalg(op) = node.op {
                need(&mut needed, &linalg::varied(op, node));
            } else if let Op::Replay(_) = node.op {
                need(&mut needed, &node.operands[..1]);
            } else {
                need(&mut needed, &node.operands);
            }
            pending.push(index);
        }
        pending.reverse();
        (pending, needed)
    }
}

/// The tangent of a node's result, given its operands' tangents `d`, which are not all zero.
fn rule(g: &mut Algebra, node: &Node, d: &[Tangent]) -> Result<Tangent> {
    if let Some(collected) = terms::tangent(g, node, d)? {
        return Ok(Some(collected));
    }
    let (x, y) = (&node.operands[..], node.result());
    let tangent = match (&node.op, d) {
        (Op::Linalg(op), _) => return linalg::tangent(g, *op, node, d),
        (Op::Slice { .. }, _) if let Some(factor) = linalg::of_one_factor(g, node, d[0]) => factor,
        (Op::Const(_) | Op::Size(_) | Op::Iota(_) | Op::Compare(_) | Op::Detach, _) => {
            return Ok(None);
        }
        (Op::Unary(Unary::Floor | Unary::Trunc | Unary::Rint), _) => return Ok(None),
        (Op::Argsort { .. } | Op::Search(_), _) => return Ok(None),
        (Op::Sort, _) => return through(g, d[0], |g, dx| sort(g, x[0], dx)),
        (Op::Sparse(op), _) => return through(g, d[0], |g, dx| sparse::tangent(g, op, x, dx)),
        (Op::Threefry(_), _) => unreachable!("integers have no tangents"),
        (Op::Control(_), _) => unreachable!("it may have several results"),
        (Op::Collective(_) | Op::Replay(_), _) => unreachable!("this rule may be tried twice"),
        (Op::Call(_), _) => unreachable!("calls are inlined first"),
        (Op::Unary(op), _) => return through(g, d[0], |g, dx| unary(g, *op, x[0], y, dx)),
        (Op::Binary(op), _) => return binary(g, *op, [x[0], x[1]], y, [d[0], d[1]]),
        (Op::Fma, _) => {
            let product = product(g, [x[0], x[1]], [d[0], d[1]])?;
            return g.add_tangents(product, d[2]);
        }
        (Op::Matmul, _) => {
            let left = through(g, d[0], |g, da| g.matmul(da, x[1]))?;
            let right = through(g, d[1], |g, db| g.matmul(x[0], db))?;
            return g.add_tangents(left, right);
        }
        (Op::Conv(_), _) => {
            let left = through(g, d[0], |g, da| g.emit(node.op.clone(), &[da, x[1]]))?;
            let right = through(g, d[1], |g, db| g.emit(node.op.clone(), &[x[0], db]))?;
            return g.add_tangents(left, right);
        }
        (Op::Recurrence { axis, reverse }, _) => {
            return recurrence(g, *axis, *reverse, x[0], y, [d[0], d[1]]);
        }
        (Op::Reduce(Reduction::Prod, axes), _) => {
            return through(g, d[0], |g, dx| reduce_prod(g, *axes, x[0], dx));
        }
        (Op::Reduce(Reduction::Max | Reduction::Min, axes), _) => {
            return through(g, d[0], |g, dx| reduce_extremum(g, *axes, x[0], y, dx));
        }
        (Op::Scatter { mode: ScatterMode::Add, .. }, [dx, _, None]) => return Ok(*dx),
        (op, _) if op.is_linear() => linear(g, node, d)?,
        (op, _) => return Err(Error::new(op.name(), "has no derivative")),
    };
    Ok(Some(tangent))
}

/// Applies a linear map to a tangent, unless it is zero.
pub(super) fn through(
    g: &mut Algebra,
    tangent: Tangent,
    map: impl FnOnce(&mut Algebra, Value) -> Result<Value>,
) -> Result<Tangent> {
    tangent.map(|tangent| map(g, tangent)).transpose()
}

/// A linear op is its own derivative. Its conditions, starts and indices stay as they are.
fn linear(g: &mut Algebra, node: &Node, d: &[Tangent]) -> Result<Value> {
    let operand = |(&x, &dx): (&Value, &Tangent)| {
        if g.ty(x).dtype.is_differentiable() { g.or_zeros(dx, x) } else { Ok(x) }
    };
    let operands = node.operands.iter().zip(d).map(operand).collect::<Result<Values>>()?;
    match &node.op {
        Op::Reshape(shape) => g.reshape_from(operands[0], g.shape(node.operands[0]), shape.clone()),
        Op::Permute(order) => g.permute(operands[0], order.to_vec()),
        Op::Select => {
            let condition = g.whole_condition(operands[0])?;
            g.select(condition, operands[1], operands[2])
        }
        op => g.emit(op.clone(), &operands),
    }
}

/// The mean of the tangents of the elements that attain `y`. If `y` is NaN, those are the NaNs.
fn reduce_extremum(g: &mut Algebra, axes: Axes, x: Value, y: Value, dx: Value) -> Result<Value> {
    let ty = g.ty(x).clone();
    let extremum = g.broadcast(y, &ty.shape, axes)?;
    let either = [g.compare(Compare::Eq, x, extremum)?, g.compare(Compare::Ne, x, x)?];
    let attains = g.emit(Op::Binary(Binary::Or), &either)?;
    let (ones, chosen) = (g.emit(Op::Cast(ty.dtype), &[attains])?, g.masked(dx, attains, true)?);
    let (count, total) = (g.sum(ones, axes)?, g.sum(chosen, axes)?);
    g.div(total, count)
}

/// Weighs each tangent by the product of the other elements, one axis at a time. Nothing is
/// divided, so zeros need no guard.
fn reduce_prod(g: &mut Algebra, axes: Axes, mut x: Value, mut dx: Value) -> Result<Value> {
    for axis in axes.iter().rev() {
        let others = product_of_others(g, x, axis)?;
        let weighted = g.mul(dx, others)?;
        dx = g.sum(weighted, Axes::one(axis))?;
        x = g.emit(Op::Reduce(Reduction::Prod, Axes::one(axis)), &[x])?;
    }
    Ok(dx)
}

/// For each entry, the product of the others along an axis.
pub(super) fn product_of_others(g: &mut Algebra, x: Value, axis: usize) -> Result<Value> {
    let (before, after) = (product_before(g, x, axis, false)?, product_before(g, x, axis, true)?);
    g.mul(before, after)
}

/// For each entry, the product of those that come before it in the given direction.
fn product_before(g: &mut Algebra, x: Value, axis: usize, reverse: bool) -> Result<Value> {
    let ty = g.ty(x).clone();
    let positions = g.emit(Op::Iota(ty.shape[axis].clone()), &[])?;
    let first = if reverse { &ty.shape[axis] - &Dim::int(1) } else { Dim::int(0) };
    let first = g.size(&first)?;
    let first = g.broadcast(first, &g.shape(positions), Axes::one(0))?;
    let is_first = g.compare(Compare::Eq, positions, first)?;
    let impulse = g.emit(Op::Cast(ty.dtype), &[is_first])?;
    let impulse = g.broadcast(impulse, &ty.shape, (!Axes::one(axis)).below(ty.rank()))?;
    let factors = g.lagged(x, axis, reverse)?;
    g.emit(Op::Recurrence { axis, reverse }, &[factors, impulse])
}

/// `dy[i] = a[i] * dy[i-1] + (da[i] * y[i-1] + db[i])`: the same recurrence, driven by other terms.
fn recurrence(
    g: &mut Algebra,
    axis: usize,
    reverse: bool,
    a: Value,
    y: Value,
    [da, db]: [Tangent; 2],
) -> Result<Tangent> {
    let through_a = through(g, da, |g, da| {
        let (da, previous) = (g.trim(da, axis, !reverse)?, g.trim(y, axis, reverse)?);
        let (terms, len) = (g.mul(da, previous)?, g.ty(y).shape[axis].clone());
        g.untrim(terms, axis, !reverse, len)
    })?;
    let terms = g.add_tangents(through_a, db)?;
    through(g, terms, |g, terms| g.emit(Op::Recurrence { axis, reverse }, &[a, terms]))
}

/// Each tangent goes where its element does.
fn sort(g: &mut Algebra, x: Value, dx: Value) -> Result<Value> {
    let batch = g.ty(x).rank() - 1;
    let len = g.ty(x).shape[batch].clone();
    let positions = g.emit(Op::Argsort { len, reverse: false }, &[x])?;
    g.emit(Op::Gather { batch }, &[dx, positions])
}
