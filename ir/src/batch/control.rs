//! The batching rules of the ops that own regions.

use std::sync::Arc;

use super::{Batcher, Lanes};
use crate::{
    Axes, Binary, Control, DType, Graph, Node, Op, Reduction, Result, Shape, Unary, Value,
};

impl Batcher<'_> {
    /// The results of an op of which some operand is mapped.
    pub(super) fn control(&mut self, node: &Node, op: &Control, x: &[Lanes]) -> Result<Vec<Lanes>> {
        let mut inputs = flags(x);
        let outputs = self.known.flow.through_node(node, &inputs);
        // A while loop has no reverse mode, and a custom rule is the user's, so neither needs these.
        let counted = Vec::from_iter(self.counted);
        let takes_counted = !counted.is_empty();
        let results = match op {
            &Control::Scan { ref body, fixed, carries, ref len, reverse } => {
                inputs[fixed..][..carries].copy_from_slice(&outputs[..carries]);
                let body = self.region(body, [&inputs, &outputs], takes_counted)?;
                let mut operands = self.values(x, &inputs)?;
                self.swap_steps_and_lanes(&mut operands, &inputs, fixed + carries);
                let fixed = counted.len() + fixed;
                let scan = Control::Scan { body, fixed, carries, len: len.clone(), reverse };
                let mut results = self.run(scan, &[counted, operands].concat())?;
                self.swap_steps_and_lanes(&mut results, &outputs, carries);
                results
            }
            Control::While { test, body } => {
                inputs[x.len() - outputs.len()..].copy_from_slice(&outputs);
                let verdict = self.known.flow.through_region(test, &inputs);
                let test = self.region(test, [&inputs, &verdict], false)?;
                let body = self.region(body, [&inputs, &outputs], false)?;
                let operands = self.values(x, &inputs)?;
                if verdict[0] {
                    self.while_any(&test, &body, &lanes(&operands, &inputs))?
                } else {
                    self.run(Control::While { test, body }, &operands)?
                }
            }
            Control::Cond([yes, no]) => {
                let (flags, takes_counted) = ([&inputs[1..], &outputs], takes_counted || inputs[0]);
                let yes = self.region(yes, flags, takes_counted)?;
                let no = self.region(no, flags, takes_counted)?;
                if inputs[0] {
                    self.both_branches(x[0].value, [&yes, &no], &x[1..])?
                } else {
                    let operands = [vec![x[0].value], counted, values(&x[1..])].concat();
                    self.run(Control::Cond([yes, no]), &operands)?
                }
            }
            Control::Checkpoint(body) => {
                let body = self.region(body, [&inputs, &outputs], takes_counted)?;
                self.run(Control::Checkpoint(body), &[counted, values(x)].concat())?
            }
            &Control::Custom { ref body, ref rule, reverse } => {
                let body = self.region(body, [&inputs, &outputs], false)?;
                let rule = self.custom_rule(rule, reverse, &inputs, &outputs)?;
                self.run(Control::Custom { body, rule, reverse }, &values(x))?
            }
        };
        Ok(lanes(&results, &outputs))
    }

    pub(super) fn run(&mut self, op: Control, operands: &[Value]) -> Result<Vec<Value>> {
        Ok(self.b.try_apply(op.into(), operands)?.into_vec())
    }

    /// Swaps the first two axes of the mapped values from `first` on.
    fn swap_steps_and_lanes(&mut self, x: &mut [Value], mapped: &[bool], first: usize) {
        for (x, _) in x.iter_mut().zip(mapped).skip(first).filter(|(_, mapped)| **mapped) {
            *x = self.b.move_axis(*x, 0, 1);
        }
    }

    /// Runs a batched body for as long as the batched test holds in any lane. A lane in which it
    /// has failed keeps its carries.
    fn while_any(&mut self, test: &Graph, body: &Graph, x: &[Lanes]) -> Result<Vec<Value>> {
        let fixed = x.len() - body.outputs().len();
        let mut operands = values(x);
        operands.extend(self.b.inline(test, &operands)?);

        let mut g = self.nested();
        let (_, active) = g.masked_inputs(body)?;
        let any = g.any(active)?;
        let outer_test = Arc::new(g.b.finish([any]));

        let mut g = self.nested();
        let (mut state, active) = g.masked_inputs(body)?;
        // There is no reverse mode here, so a select keeps out any NaN, and only faults matter.
        let next = match may_fault_in_a_lane(body) {
            true => g.inline_for(active, body, &lanes(&state, &flags(x)))?,
            false => g.b.inline(body, &state)?,
        };
        for (carry, next) in state[fixed..].iter_mut().zip(next) {
            *carry = g.choose(active, next, *carry)?;
        }
        let still_active = g.b.inline(test, &state)?;
        let body = Arc::new(g.b.finish(state.drain(fixed..).chain(still_active)));

        let mut results = self.run(Control::While { test: outer_test, body }, &operands)?;
        results.pop();
        Ok(results)
    }

    /// Runs each batched branch that some lane takes, and gives each lane the results of its own.
    fn both_branches(
        &mut self,
        condition: Value,
        [yes, no]: [&Graph; 2],
        x: &[Lanes],
    ) -> Result<Vec<Value>> {
        let otherwise = self.emit(Op::Unary(Unary::Not), &[condition])?;
        let (yes, no) = (self.if_any(condition, yes, x)?, self.if_any(otherwise, no, x)?);
        yes.into_iter().zip(no).map(|(a, b)| self.choose(condition, a, b)).collect()
    }

    /// The results of a batched branch in the active lanes. It does not run if there are none.
    fn if_any(&mut self, active: Value, branch: &Graph, x: &[Lanes]) -> Result<Vec<Value>> {
        let counted =
            self.counted.map_or(active, |outer| self.b.binary(Binary::And, outer, active));
        // As a shared operand, the flags reach the branch as they are.
        let x = &[&[Lanes::shared(counted)], x].concat();
        let mut g = self.nested();
        let (inputs, mask) = g.masked_inputs(branch)?;
        let results = g.inline_for(mask, branch, &lanes(&inputs, &flags(x)))?;
        let taken = Arc::new(g.b.finish(results).without_dead_nodes());

        let mut g = self.nested();
        g.masked_inputs(branch)?;
        let types = branch.outputs().iter().map(|&y| branch.ty(y));
        let zeros: Vec<_> = types.map(|ty| g.full(ty.dtype, 0.0, &ty.shape).value).collect();
        let skipped = Arc::new(g.b.finish(zeros));

        let operands = [vec![self.any(active)?], values(x), vec![active]].concat();
        self.run(Control::Cond([taken, skipped]), &operands)
    }

    /// Adds the inputs of a batched region, and then one that flags the active lanes.
    fn masked_inputs(&mut self, region: &Graph) -> Result<(Vec<Value>, Value)> {
        Ok((self.b.inputs_like(region), self.mask_input()?))
    }

    /// Copies in a batched region whose results matter only in the active lanes, of which there is
    /// one at least. On their own operands the others could fault, never end, or send NaN to a
    /// gradient, so they get those of an active lane, detached.
    fn inline_for(&mut self, active: Value, region: &Graph, x: &[Lanes]) -> Result<Vec<Value>> {
        let numbers = Lanes::mapped(self.emit(Op::Iota(self.size.clone()), &[])?);
        let zero = self.full(DType::I64, 0.0, &Shape::default());
        let candidates = self.select(Lanes::mapped(active), numbers, zero)?;
        let donor = self.extreme(Reduction::Max, candidates.value, zero.value)?;
        let mut operands = values(x);
        for (operand, &x) in operands.iter_mut().zip(x).filter(|(_, x)| x.mapped) {
            let detached = self.emit(Op::Detach, &[x.value])?;
            let lent = self.emit(Op::Gather { batch: 0 }, &[detached, donor])?;
            *operand = self.select(Lanes::mapped(active), x, Lanes::shared(lent))?.value;
        }
        self.b.inline(region, &operands)
    }

    fn any(&mut self, active: Value) -> Result<Value> {
        self.emit(Op::Reduce(Reduction::Max, Axes::one(0)), &[active])
    }

    /// The active lanes of `a`, and the others of `b`.
    pub(super) fn choose(&mut self, active: Value, a: Value, b: Value) -> Result<Value> {
        Ok(self.select(Lanes::mapped(active), Lanes::mapped(a), Lanes::mapped(b))?.value)
    }

    /// The batched rule of a function with these mapped operands and results.
    fn custom_rule(
        &mut self,
        rule: &Graph,
        reverse: bool,
        x: &[bool],
        y: &[bool],
    ) -> Result<Arc<Graph>> {
        if !reverse {
            let varied = rule.inputs().len() - x.len() - y.len();
            return self.region(rule, [&[x, y, &x[..varied]].concat(), y], false);
        }
        let all = vec![true; rule.outputs().len()];
        let rule = self.region(rule, [&[x, y, y].concat(), &all], false)?;
        let mut g = self.nested();
        let inputs = g.b.inputs_like(&rule);
        let mut cotangents = g.b.inline(&rule, &inputs)?;
        for (cotangent, _) in cotangents.iter_mut().zip(x).filter(|(_, mapped)| !**mapped) {
            let each = Lanes::mapped(*cotangent);
            *cotangent = match g.dtype(each) {
                dtype if !dtype.is_differentiable() => g.full(dtype, 0.0, &g.shape(each)).value,
                _ => g.emit(Op::Reduce(Reduction::Sum, Axes::one(0)), &[each.value])?,
            };
        }
        Ok(Arc::new(g.b.finish(cotangents).without_dead_nodes()))
    }
}

/// Whether the values of one lane can make a batched region fail, or never end. A slice or a pad
/// has a start that the lanes share, unless it comes with a gather or a scatter.
fn may_fault_in_a_lane(region: &Graph) -> bool {
    let may_fault = |op: &Op| op.can_fault() && !matches!(op, Op::Slice { .. } | Op::Pad { .. });
    region.nodes().iter().any(|node| may_fault(&node.op))
}

fn flags(x: &[Lanes]) -> Vec<bool> {
    x.iter().map(|x| x.mapped).collect()
}

fn values(x: &[Lanes]) -> Vec<Value> {
    x.iter().map(|x| x.value).collect()
}

fn lanes(values: &[Value], mapped: &[bool]) -> Vec<Lanes> {
    values.iter().zip(mapped).map(|(&value, &mapped)| Lanes::new(value, mapped)).collect()
}
