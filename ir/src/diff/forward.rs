//! Forward mode: the JVP rule of each primitive.
//!
//! A rule is linear in its tangents and builds nothing for a zero. It makes its factors from primal
//! values alone, so that all tangents share them. No rule conjugates.

use smallvec::SmallVec;

use super::flow::Flow;
use super::{
    Algebra, Tangent, collective, complex, custom, flagged, functions, linalg, sparse, terms,
};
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
        (Op::Fourier(..), _) => linear(g, node, d)?,
        (Op::Const(_) | Op::Size(_) | Op::Iota(_) | Op::Compare(_) | Op::Detach, _) => {
            return Ok(None);
        }
        (Op::Unary(Unary::Floor | Unary::Trunc | Unary::Rint), _) => return Ok(None),
        (Op::Argsort { .. } | Op::Search(_), _) => return Ok(None),
        (Op::Sort, _) => return through(g, d[0], |g, dx| sort(g, x[0], dx)),
        (Op::Sparse(op), _) => return through(g, d[0], |g, dx| sparse::tangent(g, op, x, dx)),
        (Op::Entries(op), _) => return Err(Error::new(op.name(), "has no derivative")),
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
        (
            Op::Select
            | Op::Complex
            | Op::Cast(_)
            | Op::Broadcast { .. }
            | Op::Reshape(_)
            | Op::Permute(_)
            | Op::Slice { .. }
            | Op::Pad { .. }
            | Op::Concat(_)
            | Op::Reduce(Reduction::Sum, _)
            | Op::Gather { .. }
            | Op::Scatter { .. },
            _,
        ) => linear(g, node, d)?,
    };
    Ok(Some(tangent))
}

/// Applies a linear map to a tangent, unless it is zero.
fn through(
    g: &mut Algebra,
    tangent: Tangent,
    map: impl FnOnce(&mut Algebra, Value) -> Result<Value>,
) -> Result<Tangent> {
    tangent.map(|tangent| map(g, tangent)).transpose()
}

/// Multiplies a tangent by a slope, which is not built if the tangent is zero.
fn scaled(
    g: &mut Algebra,
    tangent: Tangent,
    slope: impl FnOnce(&mut Algebra) -> Result<Value>,
) -> Result<Tangent> {
    through(g, tangent, |g, tangent| slope(g).and_then(|slope| g.mul(tangent, slope)))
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

fn unary(g: &mut Algebra, op: Unary, x: Value, y: Value, dx: Value) -> Result<Value> {
    if g.ty(x).dtype.is_complex()
        && let Some(tangent) = complex::unary(g, op, x, y, dx)?
    {
        return Ok(tangent);
    }
    let slope = match op {
        Unary::Not => unreachable!("integers have no tangents"),
        Unary::Neg => return Ok(g.neg(dx)),
        Unary::Log => return g.div(dx, x),
        Unary::Abs => sign(g, x)?,
        Unary::Exp => y,
        Unary::Sqrt => {
            let half = g.number(0.5, y);
            g.div(half, y)?
        }
        Unary::Sin => g.emit(Op::Unary(Unary::Cos), &[x])?,
        Unary::Cos => {
            let sine = g.emit(Op::Unary(Unary::Sin), &[x])?;
            g.neg(sine)
        }
        Unary::Tanh => {
            let (one, square) = (g.number(1.0, y), g.mul(y, y)?);
            g.emit(Op::Binary(Binary::Sub), &[one, square])?
        }
        _ => return functions::unary(g, op, x, y, dx),
    };
    g.mul(dx, slope)
}

fn sign(g: &mut Algebra, x: Value) -> Result<Value> {
    let [below, zero, above] = [-1.0, 0.0, 1.0].map(|number| g.number(number, x));
    let (negative, positive) = (g.compare(Compare::Lt, x, zero)?, g.compare(Compare::Lt, zero, x)?);
    let rest = g.select(negative, below, zero)?;
    g.select(positive, above, rest)
}

fn binary(
    g: &mut Algebra,
    op: Binary,
    x: [Value; 2],
    y: Value,
    d: [Tangent; 2],
) -> Result<Tangent> {
    let ([a, b], [da, db]) = (x, d);
    match op {
        Binary::FloorDiv | Binary::And | Binary::Or | Binary::Xor => Ok(None),
        Binary::Shl | Binary::Shr => Ok(None),
        Binary::Add => g.add_tangents(da, db),
        Binary::Sub => g.sub_tangents(da, db),
        Binary::Mul => product(g, x, d),
        Binary::Div => {
            let through_b = through(g, db, |g, db| g.mul(db, y))?;
            let top = g.sub_tangents(da, through_b)?;
            let is_reciprocal = g.as_number(a) == Some(1.0);
            through(g, top, |g, top| if is_reciprocal { g.mul(top, y) } else { g.div(top, b) })
        }
        Binary::Mod => {
            let through_b = through(g, db, |g, db| {
                let quotient = g.emit(Op::Binary(Binary::FloorDiv), &x)?;
                g.mul(db, quotient)
            })?;
            g.sub_tangents(da, through_b)
        }
        Binary::Pow => {
            let da = da.filter(|_| g.as_number(b) != Some(0.0));
            let through_a = through(g, da, |g, da| pow_by_base(g, a, b, da))?;
            let through_b = through(g, db, |g, db| pow_by_exponent(g, a, b, y, db))?;
            g.add_tangents(through_a, through_b)
        }
        Binary::Atan2 => {
            let through_a = scaled(g, da, |g| functions::atan2_slope(g, b, x))?;
            let through_b = scaled(g, db, |g| functions::atan2_slope(g, a, x))?;
            g.sub_tangents(through_a, through_b)
        }
        Binary::Hypot => {
            let through_a = scaled(g, da, |g| functions::hypot_slope(g, a, y))?;
            let through_b = scaled(g, db, |g| functions::hypot_slope(g, b, y))?;
            g.add_tangents(through_a, through_b)
        }
        Binary::CopySign => scaled(g, da, |g| {
            let (before, after) = (sign(g, a)?, sign(g, y)?);
            g.mul(before, after)
        }),
        Binary::Zeta => scaled(g, db, |g| functions::zeta_slope(g, a, b)),
        Binary::Max | Binary::Min => {
            let (low, high) = if op == Binary::Max { (a, b) } else { (b, a) };
            let through_a = through(g, da, |g, da| unless_less(g, low, high, da))?;
            let through_b = through(g, db, |g, db| unless_less(g, high, low, db))?;
            g.add_tangents(through_a, through_b)
        }
    }
}

fn product(g: &mut Algebra, [a, b]: [Value; 2], [da, db]: [Tangent; 2]) -> Result<Tangent> {
    if da == db {
        let slope = g.add(a, b)?;
        return through(g, da, |g, da| g.mul(da, slope));
    }
    let through_a = through(g, da, |g, da| g.mul(da, b))?;
    let through_b = through(g, db, |g, db| g.mul(db, a))?;
    g.add_tangents(through_a, through_b)
}

/// Zero where `a < b`, half of the tangent at a tie, and all of it elsewhere.
fn unless_less(g: &mut Algebra, a: Value, b: Value, tangent: Value) -> Result<Value> {
    let (tie, half, one) =
        (g.compare(Compare::Eq, a.min(b), a.max(b))?, g.number(0.5, a), g.number(1.0, a));
    let share = g.select(tie, half, one)?;
    let (shared, loses) = (g.mul(tangent, share)?, g.compare(Compare::Lt, a, b)?);
    g.masked(shared, loses, false)
}

/// `da * b * a^(b-1)`. The guard covers `0^0` alone: a wider one would spoil the next derivative.
fn pow_by_base(g: &mut Algebra, a: Value, b: Value, da: Value) -> Result<Value> {
    let power = match g.as_number(b) {
        Some(1.0) => return Ok(da),
        Some(2.0) => a,
        Some(3.0) => g.mul(a, a)?,
        Some(exponent) => {
            let lower = g.number(exponent - 1.0, b);
            g.emit(Op::Binary(Binary::Pow), &[a, lower])?
        }
        None => {
            let (singular, one) = (zero_base(g, a, Compare::Eq, b)?, g.number(1.0, b));
            let lower = g.emit(Op::Binary(Binary::Sub), &[b, one])?;
            let lower = g.select(singular, one, lower)?;
            g.emit(Op::Binary(Binary::Pow), &[a, lower])?
        }
    };
    let slope = g.mul(b, power)?;
    g.mul(da, slope)
}

/// `db * y * ln a`, which is zero for a base of zero unless the exponent is negative.
fn pow_by_exponent(g: &mut Algebra, a: Value, b: Value, y: Value, db: Value) -> Result<Value> {
    let mut base = a;
    if g.as_number(a).is_none_or(|a| a == 0.0) {
        let (singular, one) = (zero_base(g, a, Compare::Le, b)?, g.number(1.0, a));
        base = g.select(singular, one, a)?;
    }
    let log = g.emit(Op::Unary(Unary::Log), &[base])?;
    let slope = g.mul(y, log)?;
    g.mul(db, slope)
}

/// Where `a` is zero and `0 relation b` holds. A complex `b` is ordered by its real part.
fn zero_base(g: &mut Algebra, a: Value, relation: Compare, b: Value) -> Result<Value> {
    let zero = g.number(0.0, a);
    let ordered = relation != Compare::Eq && g.ty(b).dtype.is_complex();
    let b = if ordered { g.emit(Op::Unary(Unary::Real), &[b])? } else { b };
    let origin = g.number(0.0, b);
    let both = [g.compare(Compare::Eq, zero, a)?, g.compare(relation, origin, b)?];
    g.emit(Op::Binary(Binary::And), &both)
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
