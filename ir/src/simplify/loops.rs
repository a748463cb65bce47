//! Moves out of a loop what is the same in each step.

use rustc_hash::FxHashMap;

use super::Simplifier;
use super::control::stacked;
use crate::sparse::has_sparse;
use crate::{Axes, Builder, Control, Dim, Graph, Op, Value, Values};

/// A larger array that is made of broadcasts alone is computed in each step, where it may fuse with
/// its readers and never reach memory.
const MAX_SPREAD: usize = 1 << 20;

/// What a value of a loop's region has to do with the graph around the loop.
#[derive(Clone, Copy)]
enum Role {
    /// It changes from step to step, or can fault.
    Varying,
    /// It is this value, and is passed in.
    Passed(Value),
    /// It is this value, but is better made again inside: a constant or a view.
    Remade(Value),
}

impl Role {
    fn outside(self) -> Option<Value> {
        match self {
            Self::Varying => None,
            Self::Passed(value) | Self::Remade(value) => Some(value),
        }
    }
}

/// The regions of a loop without their invariant work. The body is the last.
struct Hoisted<const N: usize> {
    regions: [Graph; N],
    /// The new fixed operands, and then the first values of the carries that do change.
    operands: Vec<Value>,
    fixed: usize,
    /// For each old carry, its value if that never changes.
    steady: Vec<Option<Value>>,
    /// For each value of the old body.
    roles: Vec<Role>,
}

impl Simplifier<'_> {
    /// The regions are simplified.
    pub(super) fn while_loop(
        &mut self,
        test: &Graph,
        body: &Graph,
        fixed: &[Value],
        carries: &[Value],
    ) -> Values {
        let Hoisted { regions: [test, body], operands, steady, .. } =
            self.hoist([test, body], fixed, carries);
        let op = Control::While { test: test.into(), body: body.into() };
        all_carries(&steady, &mut self.apply(op, &operands).into_iter())
    }

    /// The body is simplified.
    pub(super) fn scan(
        &mut self,
        body: &Graph,
        [fixed, carries, xs]: [&[Value]; 3],
        len: &Dim,
        reverse: bool,
    ) -> Values {
        let slices = &body.inputs()[fixed.len() + carries.len()..];
        let ys = &body.outputs()[carries.len()..];
        let Hoisted { regions: [rest], operands, fixed, steady, roles } =
            self.hoist([body], fixed, carries);
        let (carries, body_len) = (operands.len() - fixed, len.clone());
        let op = Control::Scan { body: rest.into(), fixed, carries, len: body_len, reverse };
        let mut stacks = self.apply(op, &[&operands, xs].concat()).into_iter();
        let mut results = all_carries(&steady, &mut stacks);

        // No step needs to write what is stacked already, or is the same in all of them.
        let mut known: FxHashMap<_, _> = slices.iter().copied().zip(xs.iter().copied()).collect();
        for (&y, stack) in ys.iter().zip(stacks) {
            results.push(*known.entry(y).or_insert_with(|| match roles[y.index()].outside() {
                Some(y) => {
                    self.emit_broadcast(y, &stacked(self.builder.ty(y), len).shape, Axes::one(0))
                }
                None => stack,
            }));
        }
        results
    }

    /// Every invariant value becomes an operand. Those that nothing inside reads are pruned later.
    fn hoist<const N: usize>(
        &mut self,
        regions: [&Graph; N],
        fixed: &[Value],
        carries: &[Value],
    ) -> Hoisted<N> {
        let steady = self.steady(regions[N - 1], fixed, carries);
        let inputs: Vec<_> =
            fixed.iter().copied().map(Some).chain(steady.iter().copied()).collect();
        let mut roles = regions.map(|region| self.roles(region, &inputs));

        let (mut operands, mut places) = (Vec::new(), FxHashMap::default());
        for role in roles.iter().flatten() {
            if let Role::Passed(value) = *role {
                places.entry(value).or_insert_with(|| {
                    operands.push(value);
                    operands.len() - 1
                });
            }
        }
        let regions = std::array::from_fn(|i| {
            let mut b = Builder::default();
            let passed: Vec<_> =
                operands.iter().map(|&x| b.input(self.builder.ty(x).clone())).collect();
            let outputs = copy(&mut b, regions[i], |value| match roles[i][value.index()] {
                Role::Passed(outside) => Some(passed[places[&outside]]),
                Role::Varying | Role::Remade(_) => None,
            });
            let stays = |k: usize| i < N - 1 || steady.get(k).is_none_or(Option::is_none);
            b.finish(outputs.into_iter().enumerate().filter(|&(k, _)| stays(k)).map(|(_, y)| y))
        });
        let fixed = operands.len();
        operands.extend(carries.iter().zip(&steady).filter(|(_, s)| s.is_none()).map(|(&x, _)| x));
        Hoisted { regions, operands, fixed, steady, roles: std::mem::take(&mut roles[N - 1]) }
    }

    /// The first value of each carry that the body hands on unchanged, or sets to that again.
    fn steady(&self, body: &Graph, fixed: &[Value], carries: &[Value]) -> Vec<Option<Value>> {
        let steady = |((&first, &old), &new): ((&Value, &Value), &Value)| {
            let is_reset =
                body.constant(new).is_some_and(|c| self.builder.constant(first) == Some(c));
            // A loop that communicates needs a result, even if none changes.
            ((old == new || is_reset) && !body.communicates()).then_some(first)
        };
        carries.iter().zip(&body.inputs()[fixed.len()..]).zip(body.outputs()).map(steady).collect()
    }

    /// Repeats a region's invariant work outside, given those of its inputs that are invariant.
    fn roles(&mut self, region: &Graph, inputs: &[Option<Value>]) -> Vec<Role> {
        let mut roles = vec![Role::Varying; region.value_count()];
        for (input, outside) in region.inputs().iter().zip(inputs) {
            roles[input.index()] = outside.map_or(Role::Varying, Role::Passed);
        }
        if self.depth == 0 || has_sparse(region) {
            return roles;
        }
        let caller = self.builder.origin;
        for node in region.nodes() {
            let outside = node.operands.iter().map(|x| roles[x.index()].outside());
            let Some(operands) = outside.collect::<Option<Values>>() else { continue };
            if self.can_fault(&node.op, &operands) {
                continue;
            }
            let is_remade = match node.op {
                Op::Const(_) | Op::Iota(_) | Op::Broadcast { .. } | Op::Permute(_) => true,
                _ => {
                    node.op.is_elementwise()
                        && region.ty(node.result()).shape.elements().fixed() > Some(MAX_SPREAD)
                        && node.operands.iter().all(|x| matches!(roles[x.index()], Role::Remade(_)))
                }
            };
            self.builder.origin = node.origin;
            let value = self.emit(node.op.clone(), &operands);
            roles[node.result().index()] =
                if is_remade { Role::Remade(value) } else { Role::Passed(value) };
        }
        self.builder.origin = caller;
        roles
    }
}

/// Copies a region but for the values that are `given`, and returns its outputs.
fn copy(b: &mut Builder, region: &Graph, given: impl Fn(Value) -> Option<Value>) -> Vec<Value> {
    let input = |&x: &Value| given(x).unwrap_or_else(|| b.input(region.ty(x).clone()));
    let inputs: Vec<_> = region.inputs().iter().map(input).collect();
    let outputs = b.splice(region, &inputs, &mut |b, node, operands| match node
        .results()
        .next()
        .and_then(&given)
    {
        Some(value) => Ok(Values::from_elem(value, 1)),
        None => Ok(b.apply_all(node.op.clone(), operands)),
    });
    outputs.expect("the rule cannot fail")
}

/// The last value of each carry: its steady one, or the next of a loop's results.
fn all_carries(steady: &[Option<Value>], results: &mut impl Iterator<Item = Value>) -> Values {
    steady.iter().filter_map(|value| value.or_else(|| results.next())).collect()
}
