//! Reverse mode through a long scan inside a checkpoint. It runs as a loop over blocks of steps,
//! which keeps the carries between the blocks, and the residuals of one block at a time.

use std::sync::Arc;

use super::Scan;
use crate::diff::pullback::{Keep, Request, arguments, placed};
use crate::diff::{Algebra, Tangent};
use crate::{Builder, Dim, Graph, Node, Op, Result, Shape, Type, Value};

/// The steps in a block of a loop whose length is a name: the best for 65,536 steps.
const NAMED_BLOCK: usize = 256;

/// A loop of fewer steps keeps all its carries, which are hardly more.
const SHORT: usize = 16;

/// The number of steps in a block, unless the loop is too short to gain by blocks.
pub(super) fn size(len: &Dim) -> Option<Dim> {
    len.fixed().map_or(Some(NAMED_BLOCK), |len| (len >= SHORT).then(|| len.isqrt())).map(Dim::from)
}

/// Like [`Scan::cotangents`], in blocks of this size.
pub(super) fn cotangents(
    g: &mut Algebra,
    scan: &Scan,
    size: Dim,
    node: &Node,
    linear: &[bool],
    c: &[Tangent],
) -> Result<Vec<Tangent>> {
    let types: Vec<_> = node.operands.iter().map(|&operand| g.ty(operand).clone()).collect();
    let (memo, blocked) = (g.regions.memo.clone(), Arc::new(blocked(scan, &size, &types)?));
    let pullback = Request::new(g, linear, c, Keep::Carries).of(&memo, &blocked)?;
    let mut outputs = g.inline(&pullback.graph, &arguments(&node.operands, linear, c))?.into_iter();
    for (old, new) in node.results().zip(placed(&pullback.primals, &mut outputs)) {
        new.inspect(|&new| g.supersede(old, new));
    }
    Ok(placed(&pullback.gradients, outputs))
}

/// The same function as the scan: a loop over the whole blocks, and one over the steps left.
fn blocked(scan: &Scan, size: &Dim, types: &[Type]) -> Result<Graph> {
    let mut g = Algebra::new(Builder::default());
    let x: Vec<_> = types.iter().map(|ty| g.input(ty.clone())).collect();
    let (whole, xs) = x.split_at(scan.fixed + scan.carries);
    let count = scan.len.floor_div(size);
    let covered = &count * size;
    let rest = &scan.len - &covered;
    let zero = Dim::int(0);
    // The blocks run first, so in reverse they are at the end.
    let (blocks_at, rest_at) = if scan.reverse { (&rest, &zero) } else { (&zero, &covered) };

    let mut operands = whole.to_vec();
    for &x in xs {
        let part = g.slice(x, 0, blocks_at, covered.clone())?;
        operands.push(regrouped(&mut g, part, 1, &[count.clone(), size.clone()])?);
    }
    let outer = Scan { body: block(scan, size, types)?.into(), len: count, ..scan.clone() };
    let mut results = g.try_apply(outer.into(), &operands)?;
    for y in &mut results[scan.carries..] {
        *y = regrouped(&mut g, *y, 2, std::slice::from_ref(&covered))?;
    }
    if rest.fixed() == Some(0) {
        return Ok(g.finish(results));
    }

    let mut operands = [&whole[..scan.fixed], &results[..scan.carries]].concat();
    for &x in xs {
        operands.push(g.slice(x, 0, rest_at, rest.clone())?);
    }
    let mut last = g.try_apply(Scan { len: rest.clone(), ..scan.clone() }.into(), &operands)?;
    for (y, &first) in last.iter_mut().zip(&results).skip(scan.carries) {
        *y = g.emit(Op::Concat(0), &if scan.reverse { [*y, first] } else { [first, *y] })?;
    }
    Ok(g.finish(last))
}

/// The region that runs one block of a scan whose operands have these types.
fn block(scan: &Scan, size: &Dim, types: &[Type]) -> Result<Graph> {
    let mut b = Builder::default();
    let (whole, xs) = types.split_at(scan.fixed + scan.carries);
    let blocks = xs.iter().map(|x| Type::new(x.dtype, x.shape.with_dim(0, size)));
    let x: Vec<_> = whole.iter().cloned().chain(blocks).map(|ty| b.input(ty)).collect();
    let results = b.try_apply(Scan { len: size.clone(), ..scan.clone() }.into(), &x)?;
    Ok(b.finish(results))
}

/// `x` with these lengths in place of its first axes.
fn regrouped(g: &mut Algebra, x: Value, axes: usize, lengths: &[Dim]) -> Result<Value> {
    let shape: Shape = lengths.iter().chain(&g.ty(x).shape[axes..]).cloned().collect();
    g.reshape(x, shape)
}
