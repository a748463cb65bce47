//! Loops, branches and checkpoints that the host drives: all of them on a GPU, and on the CPU those
//! that have sparse values, named sizes or collectives.
//!
//! Each region is a program of its own, and a loop's carries are that program's state. A scan's
//! state also has its `ys` and a counter, so a step finds its own slices and the host never waits.

use std::sync::Arc;

use jounce_ir::{
    Binary, Builder, Control, Error, Graph, Op, Result, Scalar, ScatterMode, Type, Value, Values,
};
use smallvec::{SmallVec, smallvec};

use crate::dense::Processor;
use crate::{Buffer, Buffers, Program};

/// What the host does with some programs, or with the graphs that they are compiled from.
#[derive(Clone)]
pub struct Driver<P> {
    pub name: &'static str,
    kind: Kind,
    pub programs: Vec<P>,
}

/// A loop's operands are its state and then the rest, and so are the inputs of its programs.
#[derive(Clone, Copy)]
enum Kind {
    /// The state starts with a counter, which is not a result.
    Scan {
        state: usize,
        steps: usize,
    },
    While {
        state: usize,
    },
    Cond,
    Checkpoint,
}

/// Whether an op's regions have only dense arrays of known sizes, and no collective.
pub fn is_dense(op: &Op) -> bool {
    let is_plain = |ty: &Type| !ty.storage.is_sparse() && !ty.shape.has_names();
    !matches!(op, Op::Sparse(_) | Op::Collective(_))
        && op.dims().iter().all(|dim| dim.as_int().is_some())
        && op.regions().all(|region| {
            region.inputs().iter().all(|&input| is_plain(region.ty(input)))
                && region.nodes().iter().all(|node| is_dense(&node.op))
        })
}

impl Driver<Arc<Graph>> {
    /// The driver of an op, and its operands. `types` are those of the op's results.
    pub fn new(
        b: &mut Builder,
        op: &Control,
        x: &[Value],
        types: &[&Type],
    ) -> Result<(Self, Values)> {
        let carries = op.carries(x.len());
        let (fixed, first, xs) = (&x[..carries.start], &x[carries.clone()], &x[carries.end..]);
        let (kind, programs, operands) = match op {
            Control::Scan { body, len, reverse, .. } => {
                let unknown =
                    || Error::new("compile", format!("the number of steps, {len}, is not known"));
                let steps = len.fixed().ok_or_else(unknown)?;
                let start = if *reverse { steps as i64 - 1 } else { 0 };
                let mut operands: Values = smallvec![b.apply(Op::Const(start.into()), &[])];
                operands.extend_from_slice(first);
                for y in &types[first.len()..] {
                    operands.push(b.full(Scalar::of(y.dtype, 0.0), &y.shape));
                }
                let kind = Kind::Scan { state: operands.len(), steps };
                operands.extend(fixed.iter().chain(xs).copied());
                let types = operands.iter().map(|&x| b.ty(x));
                let step = || step(body, types, [first.len(), fixed.len()], steps, *reverse);
                (kind, (steps > 0).then(step).transpose()?.into_iter().collect(), operands)
            }
            Control::While { test, body } => {
                let programs = [test, body].map(|region| carries_first(region, fixed.len()));
                let programs = programs.into_iter().collect::<Result<_>>()?;
                (Kind::While { state: first.len() }, programs, [first, fixed].concat().into())
            }
            Control::Cond(branches) => (Kind::Cond, branches.to_vec(), x.into()),
            Control::Checkpoint(body) | Control::Custom { body, .. } => {
                (Kind::Checkpoint, vec![body.clone()], x.into())
            }
        };
        Ok((Self { name: op.name(), kind, programs }, operands))
    }

    pub fn compile(&self, processor: Processor) -> Result<Driver<Program>> {
        let programs = self.programs.iter().map(|graph| Program::new(graph, processor));
        Ok(Driver { name: self.name, kind: self.kind, programs: programs.collect::<Result<_>>()? })
    }
}

impl Driver<Program> {
    /// An operand that nothing else holds may be overwritten.
    pub fn run(&self, mut x: Buffers) -> Result<Buffers> {
        let holds = |condition: &Buffer| Ok::<_, Error>(condition.bytes()?[0] != 0);
        match self.kind {
            Kind::Scan { state, steps } => {
                let (state, rest) = x.split_at_mut(state);
                let rest = borrowed(rest);
                (0..steps).try_for_each(|_| self.programs[0].update(state, &rest).map(drop))?;
                Ok(state[1..].into())
            }
            Kind::While { state } => {
                while holds(&self.programs[0].run(&borrowed(&x))?[0])? {
                    let (state, rest) = x.split_at_mut(state);
                    self.programs[1].update(state, &borrowed(rest))?;
                }
                Ok(x[..state].into())
            }
            Kind::Cond => self.programs[usize::from(!holds(&x[0])?)].run(&borrowed(&x[1..])),
            Kind::Checkpoint => self.programs[0].run(&borrowed(&x)),
        }
    }
}

fn borrowed(buffers: &[Buffer]) -> SmallVec<[&Buffer; 16]> {
    buffers.iter().collect()
}

/// A region of a while loop, with its fixed inputs last.
fn carries_first(region: &Graph, fixed: usize) -> Result<Arc<Graph>> {
    let (mut b, mut order) = (Builder::default(), region.inputs().to_vec());
    order.rotate_left(fixed);
    let mut inputs: Vec<_> = order.iter().map(|&x| b.input(region.ty(x).clone())).collect();
    inputs.rotate_right(fixed);
    let outputs = b.inline(region, &inputs)?;
    Ok(b.finish(outputs).into())
}

/// One step of a scan: `(counter, carries.., ys.., fixed.., xs..) -> (counter, carries.., ys..)`.
fn step<'a>(
    body: &Graph,
    types: impl Iterator<Item = &'a Type>,
    [carries, fixed]: [usize; 2],
    steps: usize,
    reverse: bool,
) -> Result<Arc<Graph>> {
    let mut b = Builder::default();
    let inputs: Vec<_> = types.map(|ty| b.input(ty.clone())).collect();
    let (counter, (state, rest)) = (inputs[0], inputs[1..].split_at(body.outputs().len()));
    let ((old, ys), (fixed, xs)) = (state.split_at(carries), rest.split_at(fixed));
    let mut by = |op, x, number: i64| {
        let number = b.apply(Op::Const(number.into()), &[]);
        b.binary(op, x, number)
    };
    let next = by(Binary::Add, counter, if reverse { -1 } else { 1 });
    // The counter is in range already. Clamping shows that, and so spares a GPU the check.
    let row = by(Binary::Max, counter, 0);
    let row = by(Binary::Min, row, steps as i64 - 1);

    let slices: Vec<_> = xs.iter().map(|&x| b.apply(Op::Gather { batch: 0 }, &[x, row])).collect();
    let mut outputs = b.inline(body, &[fixed, old, &slices].concat())?;
    for (y, &stack) in outputs[carries..].iter_mut().zip(ys) {
        *y = b.apply(Op::Scatter { batch: 0, mode: ScatterMode::Set }, &[stack, row, *y]);
    }
    Ok(b.finish(std::iter::once(next).chain(outputs)).into())
}
