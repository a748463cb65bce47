//! Orders the body of a long kernel so that few values are needed at once.
//!
//! A graph comes in the order in which it was written, differentiated or unrolled, which often makes
//! all of one kind of value before it uses any. Those would not fit in registers.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::Launch;
use crate::kernel::Inst;

/// The registers that values can count on, beside constants and the insides of functions.
const REGISTERS: usize = 20;

/// Keeps the order that spills least, of the given one and two others.
pub fn reorder(launch: &mut Launch) {
    let body = &launch.kernel.body;
    if body.len() < 3 * REGISTERS {
        return;
    }
    let flow = Flow::new(launch);
    let given = flow.excess(0..body.len());
    if given == 0 {
        return;
    }
    let steps = (0..body.len()).filter(|&id| !body[id].args().is_empty());
    let ends = (0..body.len()).filter(|&id| flow.users[id].is_empty());
    let orders = [flow.order(steps.chain(ends.clone())), flow.order(ends)];
    let scored = orders.into_iter().map(|order| (flow.excess(order.iter().copied()), order));
    if let Some((_, order)) = scored.min().filter(|best| best.0 < given) {
        launch.kernel.body = permuted(body, &order);
    }
}

/// Who needs what in a body.
struct Flow<'a> {
    body: &'a [Inst],
    /// The instructions that take each value, once for each time that they do.
    users: Vec<SmallVec<[usize; 2]>>,
    /// Whether a value changes in the innermost loop. Others are made outside it.
    varies: Vec<bool>,
    /// The loads that stay ahead of later stores, so that those can overwrite their arrays.
    early: Vec<usize>,
}

impl<'a> Flow<'a> {
    fn new(launch: &'a Launch) -> Self {
        let (body, ports) = (&launch.kernel.body[..], &launch.kernel.ports);
        let walk = |port: usize| (&ports[port], launch.bindings[port].offset);
        let (mut users, mut varies) = (vec![SmallVec::new(); body.len()], Vec::new());
        let mut stored = FxHashSet::default();
        for (id, inst) in body.iter().enumerate() {
            inst.args().iter().for_each(|&arg| users[arg].push(id));
            varies.push(match *inst {
                Inst::Load(port) | Inst::Position(port) => ports[port].strides.last() != Some(&0),
                Inst::Map(..) => inst.args().iter().any(|&arg| varies[arg]),
                _ => false,
            });
            if let Inst::Store { port, .. } = *inst {
                stored.insert(walk(port));
            }
        }
        let is_early = |&id: &usize| matches!(body[id], Inst::Load(p) if stored.contains(&walk(p)));
        Self { body, users, varies, early: (0..body.len()).filter(is_early).collect() }
    }

    /// The values beyond the registers, summed over the steps of an order.
    fn excess(&self, order: impl Iterator<Item = usize>) -> usize {
        let (mut left, mut live) = (self.uses(), 0usize);
        let step = |id: usize| {
            for &arg in self.body[id].args() {
                left[arg] -= 1;
                live -= usize::from(left[arg] == 0 && self.varies[arg]);
            }
            live += usize::from(self.varies[id]);
            live.saturating_sub(REGISTERS)
        };
        order.map(step).sum()
    }

    /// Takes each goal in turn, after what it needs. Whatever is the last to use a value goes as
    /// soon as it can, since it frees a register for the one that it takes.
    fn order(&self, goals: impl Iterator<Item = usize>) -> Vec<usize> {
        let (mut order, mut done, mut left) =
            (Vec::new(), vec![false; self.body.len()], self.uses());
        let mut early = self.early.iter().copied().peekable();
        let mut pending: Vec<usize> = goals.collect();
        pending.reverse();
        while let Some(&id) = pending.last() {
            let (inst, is_store) = (&self.body[id], matches!(self.body[id], Inst::Store { .. }));
            if done[id] {
                pending.pop();
            } else if let Some(&arg) = inst.args().iter().find(|&&arg| !done[arg]) {
                pending.push(arg);
            } else if let Some(load) = early.next_if(|&load| is_store && load < id) {
                pending.push(load);
            } else {
                done[id] = true;
                order.push(id);
                inst.args().iter().for_each(|&arg| left[arg] -= 1);
                let nearly_free = inst.args().iter().filter(|&&arg| left[arg] == 1);
                let next = nearly_free.chain([&id]).flat_map(|&value| &self.users[value]);
                pending
                    .extend(next.filter(|&&user| !done[user] && self.is_free(user, &done, &left)));
            }
        }
        order
    }

    /// Whether an instruction can run at once, and needs no more registers than it gives back.
    fn is_free(&self, id: usize, done: &[bool], left: &[usize]) -> bool {
        let args = self.body[id].args();
        let is_at_hand = |&x: &usize| done[x] || !self.varies[x] && self.body[x].args().is_empty();
        let frees =
            |&x: &usize| self.varies[x] && left[x] == args.iter().filter(|&&y| y == x).count();
        let is_sum = matches!(self.body[id], Inst::Reduce(..) | Inst::Accumulate { .. });
        args.iter().all(is_at_hand) && (is_sum || args.iter().any(frees))
    }

    fn uses(&self) -> Vec<usize> {
        self.users.iter().map(SmallVec::len).collect()
    }
}

fn permuted(body: &[Inst], order: &[usize]) -> Vec<Inst> {
    let mut place = vec![0; body.len()];
    order.iter().enumerate().for_each(|(to, &from)| place[from] = to);
    let moved = |&id: &usize| {
        let mut inst = body[id].clone();
        match &mut inst {
            Inst::Const(_) | Inst::Load(_) | Inst::Position(_) => {}
            Inst::Map(_, _, args) => args.iter_mut().for_each(|arg| *arg = place[*arg]),
            Inst::Reduce(_, value) | Inst::Store { value, .. } | Inst::Accumulate { value, .. } => {
                *value = place[*value];
            }
        }
        inst
    };
    order.iter().map(moved).collect()
}
