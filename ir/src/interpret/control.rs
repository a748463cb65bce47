//! What the ops that own regions mean.

use super::interpret;
use crate::{Control, Graph, Result, Tensor, Type, Value};

/// The results of `op`, which have these types. A sparse operand or result is its parts.
pub(super) fn run(op: &Control, mut x: Vec<Tensor>, types: &[&Type]) -> Result<Vec<Tensor>> {
    match op {
        Control::Checkpoint(body) | Control::Custom { body, .. } => interpret(body, &x),
        Control::Cond(branches) => interpret(&branches[usize::from(!holds(&x))], &x[1..]),
        Control::While { test, body } => {
            let fixed = x.len() - parts(body, body.outputs());
            while holds(&interpret(test, &x)?) {
                let next = interpret(body, &x)?;
                x.splice(fixed.., next);
            }
            Ok(x.split_off(fixed))
        }
        &Control::Scan { ref body, fixed, carries, ref len, reverse } => {
            let stacks = &types[carries..];
            let (fixed, carries) =
                (parts(body, &body.inputs()[..fixed]), parts(body, &body.outputs()[..carries]));
            let (xs, len) = (x.split_off(fixed + carries), len.fixed().expect("sizes are known"));
            let mut steps = Vec::new();
            for step in (0..len).map(|i| if reverse { len - 1 - i } else { i }) {
                let slices = xs.iter().map(|x| slice(x, step));
                let mut next =
                    interpret(body, &x.iter().cloned().chain(slices).collect::<Vec<_>>())?;
                steps.push(next.split_off(carries));
                x.splice(fixed.., next);
            }
            if reverse {
                steps.reverse();
            }
            let stack = |(i, ty): (usize, &&Type)| {
                let sizes = ty.shape.fixed().expect("sizes are known");
                Tensor::collect(ty.dtype, &sizes, steps.iter().flat_map(|ys| ys[i].iter()))
            };
            Ok(x.drain(fixed..).chain(stacks.iter().enumerate().map(stack)).collect())
        }
    }
}

fn parts(graph: &Graph, values: &[Value]) -> usize {
    values.iter().map(|&value| graph.ty(value).storage.part_count()).sum()
}

fn holds(tensors: &[Tensor]) -> bool {
    tensors[0].get(0).to()
}

fn slice(x: &Tensor, index: usize) -> Tensor {
    let bytes = x.bytes().len() / x.sizes()[0];
    Tensor::from_bytes(x.dtype(), &x.sizes()[1..], x.bytes()[index * bytes..][..bytes].to_vec())
}
