//! Reverse mode: the transpose rule of each primitive that a JVP rule applies to tangents.
//!
//! A transpose is the adjoint under the real inner product. So it conjugates the fixed operand
//! of a product, a quotient or a recurrence, and a real operand gets the real part of a cotangent.

use super::cotangents::{Cotangents, Product, Term};
use super::patches::Patch;
use super::scan::Scan;
use super::{Algebra, Tangent, collective, custom, linalg, pullback, sparse};
use crate::{
    Axes, Binary, Compare, Control, Dim, Error, Node, Op, Reduction, Result, Scalar, ScatterMode,
    Shape, Sparse, Unary, Value, inverse_order,
};

/// Given that `outputs` are linear in `inputs`, pulls a cotangent of each back to the inputs.
pub(super) fn transpose(
    g: &mut Algebra,
    inputs: &[Value],
    outputs: &[Tangent],
    cotangents: &[Value],
) -> Result<Vec<Tangent>> {
    let linear = g.regions.memo.dependents(g, inputs);
    let is_linear = |&index: &usize| g.nodes()[index].results().any(|y| linear[y.index()]);
    let nodes: Vec<_> = (0..g.nodes().len()).filter(is_linear).collect();

    let mut pass = Transposer { sums: Cotangents::new(linear.len()), linear, g };
    for (&output, &cotangent) in outputs.iter().zip(cotangents) {
        if let Some(output) = output {
            pass.give(output, |_| Ok(cotangent))?;
        }
    }
    for index in nodes.into_iter().rev() {
        let node = pass.g.nodes()[index].clone();
        pass.g.origin = node.origin;
        if let Op::Control(control) = &node.op {
            pass.control(control, &node)?;
        } else if let Some(cotangent) = pass.sums.take(pass.g, node.result())? {
            pass.rule(&node, cotangent)?;
        }
    }
    inputs.iter().map(|&input| pass.sums.take(pass.g, input)).collect()
}

struct Transposer<'a> {
    g: &'a mut Algebra,
    /// By value: whether it depends on a tangent. The others are fixed.
    linear: Vec<bool>,
    sums: Cotangents,
}

impl Transposer<'_> {
    /// Adds to the cotangent of `target`, unless it is fixed.
    fn give(
        &mut self,
        target: Value,
        term: impl FnOnce(&mut Algebra) -> Result<Value>,
    ) -> Result<()> {
        if !self.linear[target.index()] {
            return Ok(());
        }
        let term = Term::Plain(term(self.g)?);
        self.sums.add(self.g, target, term)
    }

    /// Like [`Self::give`], for a term that rearranges `c`, and may or may not keep it sparse.
    fn give_moved(
        &mut self,
        target: Value,
        c: Value,
        moved: impl Fn(&mut Algebra, Value) -> Result<Value>,
    ) -> Result<()> {
        let map = |g: &mut Algebra, c: &[Tangent]| c[0].map(|c| moved(g, c)).transpose();
        self.give(target, |g| Ok(sparse::sparse_if_possible(g, &[Some(c)], map)?.unwrap_or(c)))
    }

    /// Like [`Self::give`], for a term that is an elementwise multiple of `c`.
    fn give_within(
        &mut self,
        target: Value,
        c: Value,
        term: impl FnOnce(&mut Algebra) -> Result<Value>,
    ) -> Result<()> {
        self.give(target, |g| term(g).and_then(|term| g.within(term, c)))
    }

    /// Passes the cotangents of a node that has regions on to its linear operands.
    fn control(&mut self, control: &Control, node: &Node) -> Result<()> {
        let c = node.results().map(|y| self.sums.take(self.g, y)).collect::<Result<Vec<_>>>()?;
        if c.iter().all(Option::is_none) {
            return Ok(());
        }
        let linear: Vec<_> = node.operands.iter().map(|x| self.linear[x.index()]).collect();
        let terms = match control {
            Control::Custom { .. } => custom::cotangents(self.g, node, &linear, &c)?,
            Control::Checkpoint(body) => pullback::checkpoint(self.g, body, node, &linear, &c)?,
            Control::Cond(_) if linear[0] => return Err(not_linear(node)),
            Control::Cond(branches) => pullback::cond(self.g, branches, node, &linear, &c)?,
            &Control::Scan { ref body, fixed, carries, ref len, reverse } => {
                let scan = Scan { body: body.clone(), fixed, carries, len: len.clone(), reverse };
                scan.cotangents(self.g, node, &linear, &c)?
            }
            Control::While { .. } => {
                let cause = "has no derivative in reverse mode, since its number of steps is not \
                             known in advance; use jvp, or scan with a bound on the steps, or \
                             give the loop a rule with custom_vjp";
                return Err(Error::new(control.name(), cause).at(node.origin));
            }
        };
        let mut terms = node.operands.iter().zip(terms).filter_map(|(&x, term)| Some((x, term?)));
        terms.try_for_each(|(x, term)| self.give(x, |_| Ok(term)))
    }

    /// Whether a tangent reaches an operand in which the node is not linear. Only a user's rule
    /// can do that.
    fn misuses_tangent(&self, node: &Node) -> bool {
        let any = |x: &[Value]| x.iter().any(|x| self.linear[x.index()]);
        let x = &node.operands[..];
        match node.op {
            Op::Binary(Binary::Mul) | Op::Matmul | Op::Conv(_) | Op::Fma => {
                any(&x[..1]) && any(&x[1..2])
            }
            Op::Recurrence { .. } => any(&x[..1]),
            Op::Binary(Binary::Div) => any(&x[1..]),
            Op::Sparse(ref op) => *op != Sparse::Restrict && any(&x[1..]),
            Op::Linalg(op) => !op.is_solve() || any(&x[..x.len() - 1]),
            Op::Cast(to) => !to.is_differentiable(),
            ref op => op.steering_operand().is_some_and(|i| any(&x[i..=i])),
        }
    }

    /// Passes `c`, the cotangent of a node's result, on to its linear operands.
    fn rule(&mut self, node: &Node, c: Value) -> Result<()> {
        if self.misuses_tangent(node) {
            return Err(not_linear(node));
        }
        let x = &node.operands[..];
        let first = self.g.ty(x[0]).clone();
        let needs_dense = matches!(
            node.op,
            Op::Reduce(..)
                | Op::Recurrence { .. }
                | Op::Collective(_)
                | Op::Gather { .. }
                | Op::Scatter { mode: ScatterMode::Set, .. }
        );
        let c = if needs_dense { self.g.dense(c)? } else { c };
        match node.op {
            Op::Linalg(op) => self.give(x[x.len() - 1], |g| linalg::cotangent(g, op, x, c)),
            Op::Fourier(ref op, axis) => {
                self.give(x[0], |g| super::fourier::cotangent(g, op, axis, x[0], c))
            }
            Op::Collective(op) if let Some(back) = collective::transposed(op) => {
                self.give(x[0], |g| g.emit(back.into(), &[c]))
            }
            Op::Unary(Unary::Neg) => self.give(x[0], |g| Ok(g.neg(c))),
            Op::Detach => self.give(x[0], |g| g.emit(Op::Detach, &[c])),
            Op::Unary(Unary::Conj) => self.give(x[0], |g| g.conj(c)),
            Op::Unary(part @ (Unary::Real | Unary::Imag)) => self.give_within(x[0], c, |g| {
                let zero = g.number(0.0, c);
                g.emit(Op::Complex, &if part == Unary::Real { [c, zero] } else { [zero, c] })
            }),
            Op::Complex => {
                self.give(x[0], |g| g.emit(Op::Unary(Unary::Real), &[c]))?;
                self.give(x[1], |g| g.emit(Op::Unary(Unary::Imag), &[c]))
            }
            Op::Binary(op @ (Binary::Add | Binary::Sub)) => {
                self.give(x[0], |_| Ok(c))?;
                self.give(x[1], |g| Ok(g.neg_if(op == Binary::Sub, c)))
            }
            Op::Binary(Binary::Mul) => self.product(x, [Product::Elementwise; 2], c),
            Op::Fma => {
                self.give(x[2], |_| Ok(c))?;
                self.product(x, [Product::Elementwise; 2], c)
            }
            Op::Matmul => self.product(x, [Product::FactorRight, Product::FactorLeft], c),
            Op::Conv(ref op) => (0..2).try_for_each(|side| {
                self.give(x[side], |g| super::conv::cotangent(g, op, x, side, c))
            }),
            Op::Binary(Binary::Div) => {
                self.give_within(x[0], c, |g| g.conj(x[1]).and_then(|b| g.div(c, b)))
            }
            Op::Recurrence { axis, reverse } => self.give(x[1], |g| {
                let factors = g.conj(x[0]).and_then(|a| g.lagged(a, axis, !reverse))?;
                g.emit(Op::Recurrence { axis, reverse: !reverse }, &[factors, c])
            }),
            Op::Select => {
                self.give_within(x[1], c, |g| g.masked(c, x[0], true))?;
                self.give_within(x[2], c, |g| g.masked(c, x[0], false))
            }
            Op::Cast(_) => self.give(x[0], |g| g.emit(Op::Cast(first.dtype), &[c])),
            Op::Broadcast { axes, .. } => self.give(x[0], |g| g.sum(c, axes)),
            Op::Reduce(Reduction::Sum, axes) => {
                self.give(x[0], |g| g.broadcast(c, &first.shape, axes))
            }
            Op::Reshape(ref shape) => self
                .give_moved(x[0], c, |g, c| g.reshape_from(c, shape.clone(), first.shape.clone())),
            Op::Permute(ref order) => {
                self.give_moved(x[0], c, |g, c| g.permute(c, inverse_order(order)))
            }
            Op::Slice { axis, step, .. } => {
                self.sums.add_patch(self.g, x[0], Patch { axis, start: x[1], step, cotangent: c })
            }
            Op::Pad { axis, step, .. } => {
                let len = first.shape[axis].clone();
                self.give(x[0], |g| g.emit(Op::Slice { axis, len, step }, &[c, x[1]]))
            }
            Op::Concat(axis) => self.concat(x, axis, c),
            Op::Gather { batch } => {
                self.sums.add(self.g, x[0], Term::Scattered { batch, indices: x[1], updates: c })
            }
            Op::Scatter { batch, mode: ScatterMode::Add } => {
                self.give(x[0], |_| Ok(c))?;
                self.give_moved(x[2], c, |g, c| g.emit(Op::Gather { batch }, &[c, x[1]]))
            }
            Op::Scatter { batch, mode: ScatterMode::Set } => {
                self.give(x[0], |g| {
                    let zeros = g.number(0.0, x[2]);
                    g.emit(node.op.clone(), &[c, x[1], zeros])
                })?;
                self.give(x[2], |g| gather_last(g, batch, c, x[1]))
            }
            Op::Sparse(ref op) => self.give(x[0], |g| sparse::cotangent(g, op, x, c)),
            Op::Const(_)
            | Op::Size(_)
            | Op::Iota(_)
            | Op::Unary(_)
            | Op::Binary(_)
            | Op::Compare(_)
            | Op::Threefry(_)
            | Op::Reduce(..)
            | Op::Sort
            | Op::Argsort { .. }
            | Op::Search(_)
            | Op::Entries(_)
            | Op::Collective(_)
            | Op::Replay(_)
            | Op::Control(_)
            | Op::Call(_) => Err(not_linear(node)),
        }
    }

    /// One operand of a product is linear. `kinds` has the product that reaches each.
    fn product(&mut self, x: &[Value], kinds: [Product; 2], cotangent: Value) -> Result<()> {
        let side = usize::from(self.linear[x[1].index()]);
        if !self.linear[x[side].index()] {
            return Ok(());
        }
        let factor = self.g.conj(x[1 - side])?;
        let term = Term::Product { kind: kinds[side], cotangent, factor };
        self.sums.add(self.g, x[side], term)
    }

    fn concat(&mut self, parts: &[Value], axis: usize, c: Value) -> Result<()> {
        let mut start = Dim::int(0);
        for &part in parts {
            let len = self.g.ty(part).shape[axis].clone();
            self.give(part, |g| g.slice(c, axis, &start, len.clone()))?;
            start = &start + &len;
        }
        Ok(())
    }
}

pub(super) fn not_linear(node: &Node) -> Error {
    let cause = "is applied to a tangent but is not linear in it, so reverse mode cannot \
                 transpose it; a custom_jvp rule must be linear in its tangents";
    Error::new(node.op.name(), cause).at(node.origin)
}

/// A gather that gives zeros to each index whose place a later index picks too.
fn gather_last(g: &mut Algebra, batch: usize, x: Value, indices: Value) -> Result<Value> {
    let gathered = g.emit(Op::Gather { batch }, &[x, indices])?;
    let shape = g.shape(indices);
    if shape[batch..].iter().all(|len| len.fixed() == Some(1)) {
        return Ok(gathered);
    }
    // Scatter each index's own position, and see which positions survive.
    let positions = g.emit(Op::Iota(shape.elements()), &[])?;
    let positions = g.reshape(positions, shape.clone())?;
    let places: Shape = g.ty(x).shape[..=batch].iter().cloned().collect();
    let places = g.full(Scalar::new(0i64), &places);
    let owners =
        g.emit(Op::Scatter { batch, mode: ScatterMode::Set }, &[places, indices, positions])?;
    let owners = g.emit(Op::Gather { batch }, &[owners, indices])?;
    let is_last = g.compare(Compare::Eq, owners, positions)?;
    let full = g.shape(gathered);
    let is_last = g.broadcast(is_last, &full, (shape.rank()..full.rank()).collect::<Axes>())?;
    g.masked(gathered, is_last, true)
}
