//! Row blocks: a schedule that takes a few rows at a time through many steps, while they are in
//! the cache of one core.
//!
//! 1. [`axis`] finds the axis along which each step treats its rows on their own, but for sums.
//! 2. [`order`] groups the steps that pass such rows to each other.
//! 3. [`size`] decides whether a group is worth running in blocks, and sizes them.
//! 4. [`build`] compiles the steps of such a *run*, and lays out the memory of a thread.
//! 5. [`run`] runs the blocks, and adds up the sums.

mod axis;
mod build;
mod order;
mod run;
mod size;
#[cfg(test)]
mod tests;

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::program::can_fault;
use crate::fusion::{Plan, Step};
use crate::memory::{self, Home, Uses};
use axis::{Access, Axis, Role};
pub use run::Blocks;
use size::{Demand, Machine, Size};

/// The bytes in all the arrays of a plan that is scheduled. A smaller one has no work for threads
/// and fits any cache, and a larger one fits no machine.
const BYTES: Range<usize> = 32 << 10..1 << 44;

/// What runs next.
pub enum Item {
    /// The step of the plan with this number.
    Step(usize),
    Run(Box<Run>),
}

/// Steps that run block by block.
pub struct Run {
    /// Their numbers in the plan, ascending, and their axes.
    steps: Vec<usize>,
    axes: Vec<Axis>,
    size: Size,
    /// The arrays that nothing else uses, of which each thread holds just one block.
    private: FxHashSet<usize>,
}

/// The steps of a plan in the order in which they run.
pub fn schedule(plan: &Plan) -> Vec<Item> {
    let machine = Machine::here();
    #[cfg(test)]
    if let Some(size) = tests::FORCED.get() {
        return schedule_with(plan, Machine { threads: 0, ..machine }, size);
    }
    let bytes = plan.arrays.iter().fold(0, |sum: usize, &bytes| sum.saturating_add(bytes));
    if plan.steps.len() < 2 || !BYTES.contains(&bytes) {
        return (0..plan.steps.len()).map(Item::Step).collect();
    }
    schedule_with(plan, machine, |demand| machine.size(demand))
}

fn schedule_with(
    plan: &Plan,
    machine: Machine,
    size: impl Fn(&Demand) -> Option<Size>,
) -> Vec<Item> {
    let axes: Vec<_> =
        plan.steps.iter().map(|step| Axis::of(step, plan, machine.threads)).collect();
    // These may write over what they read, so no step passes them.
    let is_barrier = |step| can_fault(step) && !axis::is_lookup_by_rows(step, plan);
    let barriers: Vec<_> = plan.steps.iter().map(is_barrier).collect();
    let (groups, levels) = order::groups(&axes, &barriers, plan.arrays.len());

    let mut uses = vec![0; plan.arrays.len()];
    let accessed = axes.iter().flat_map(Axis::arrays).map(|(array, _)| array);
    accessed.chain(0..plan.inputs).chain(plan.outputs.clone()).for_each(|array| uses[array] += 1);
    let (mut items, mut is_alone) = (Vec::new(), vec![true; axes.len()]);
    for group in &groups {
        for (steps, fixed_bytes) in cut(group, &axes, plan, machine.fixed_room()) {
            let members: Vec<_> = steps.iter().map(|&step| &axes[step]).collect();
            let private = private_arrays(&members, &uses);
            if let Some(size) = size(&demand(plan, &members, &private, fixed_bytes)) {
                steps.iter().for_each(|&step| is_alone[step] = false);
                let axes = members.into_iter().cloned().collect();
                items.push(Item::Run(Run { steps: steps.into(), axes, size, private }.into()));
            }
        }
    }
    items.extend((0..axes.len()).filter(|&step| is_alone[step]).map(Item::Step));
    order::sort(items, Item::steps, (&axes, &levels), plan.arrays.len())
}

/// The stretches of a group that have two steps or more, and whose weights and partial sums fit in
/// `room`, each with the bytes of those.
fn cut<'a>(
    group: &'a [usize],
    axes: &[Axis],
    plan: &Plan,
    room: usize,
) -> Vec<(&'a [usize], usize)> {
    let (mut stretches, mut start, mut bytes) = (Vec::new(), 0, 0);
    let mut held = FxHashSet::default();
    for (i, &step) in group.iter().enumerate() {
        let hold = |held: &mut FxHashSet<usize>| -> usize {
            let fixed = axes[step].arrays().filter(|(_, x)| x.stride == 0 && x.role != Role::Pick);
            fixed.filter(|x| held.insert(x.0)).map(|(array, _)| plan.arrays[array]).sum()
        };
        let mut more = hold(&mut held);
        if bytes + more > room {
            stretches.push((&group[start..i], bytes));
            (start, bytes, held) = (i, 0, FxHashSet::default());
            more = hold(&mut held);
        }
        bytes += more;
    }
    stretches.push((&group[start..], bytes));
    stretches.retain(|(steps, _)| steps.len() > 1);
    stretches
}

/// The arrays all of whose `uses` are local accesses by these steps.
fn private_arrays(axes: &[&Axis], uses: &[usize]) -> FxHashSet<usize> {
    let mut local = FxHashMap::<usize, usize>::default();
    for (array, access) in axes.iter().flat_map(|axis| axis.arrays()) {
        *local.entry(array).or_default() += usize::from(access.is_local);
    }
    local
        .into_iter()
        .filter(|&(array, count)| count == uses[array])
        .map(|(array, _)| array)
        .collect()
}

fn demand(plan: &Plan, axes: &[&Axis], private: &FxHashSet<usize>, fixed_bytes: usize) -> Demand {
    let units = axes.iter().map(|axis| axis.extent).fold(0, size::gcd);
    let shared = axes.iter().flat_map(|axis| axis.arrays()).filter(|x| !private.contains(&x.0));
    let moving: FxHashSet<_> = shared.filter(|x| x.1.stride != 0).map(|x| x.0).collect();
    let moving_bytes: usize = moving.into_iter().map(|array| plan.arrays[array]).sum();
    let product_rows = axes.iter().filter_map(|axis| {
        let product = axis.product.as_ref()?;
        let repeats = axis.accesses.iter().any(|access| access.stride == 0);
        repeats.then(|| axis.extent / units * product.rows_per_entry())
    });
    let (_, peak) = place(axes.iter().copied(), private, |array| plan.arrays[array], |bytes| bytes);
    Demand {
        units,
        steps: axes.len(),
        cycles: axes.iter().fold(0, |sum, axis| sum.saturating_add(axis.cycles)),
        fixed_bytes,
        unit_bytes: (peak + moving_bytes) / units,
        product_rows: product_rows.min(),
    }
}

/// An offset for each private array, at which it has `bytes` while it is in use, and their end.
fn place<'a>(
    axes: impl Iterator<Item = &'a Axis>,
    private: &FxHashSet<usize>,
    bytes: impl Fn(usize) -> usize,
    padded: fn(usize) -> usize,
) -> (FxHashMap<usize, usize>, usize) {
    let numbers: FxHashMap<usize, usize> = private.iter().copied().zip(0..).collect();
    let arrays: Vec<_> = private.iter().map(|&array| bytes(array)).collect();
    let used = |axis: &Axis| axis.arrays().filter_map(|x| numbers.get(&x.0).copied()).collect();
    let uses = Uses { arrays: &arrays, inputs: 0, outputs: &[], steps: axes.map(used).collect() };
    let memory = uses.plan(padded, usize::MAX, 0, Vec::new()).expect("the plan is not that large");
    let offset = |(array, number): (usize, usize)| match memory.homes[number] {
        Some(Home::Arena { offset, .. }) => (array, offset),
        _ => unreachable!("a private array is a temporary"),
    };
    (numbers.into_iter().map(offset).collect(), memory.arenas.first().copied().unwrap_or(0))
}

impl Item {
    /// The numbers of its steps in the plan.
    pub fn steps(&self) -> &[usize] {
        match self {
            Self::Step(step) => std::slice::from_ref(step),
            Self::Run(run) => &run.steps,
        }
    }

    /// The arrays that need a home while it runs.
    pub fn arrays(&self, plan: &Plan) -> SmallVec<[usize; 8]> {
        match self {
            Self::Step(step) => plan.steps[*step].arrays(),
            Self::Run(run) => {
                let arrays = run.axes.iter().flat_map(Axis::arrays).map(|(array, _)| array);
                arrays.filter(|array| !run.private.contains(array)).collect()
            }
        }
    }
}

impl Run {
    /// Whether it may write the array `new` at the address of `old`, which it reads.
    pub fn overwrites(&self, plan: &Plan, old: usize, new: usize) -> bool {
        let accesses = |array| {
            let steps = self.steps.iter().zip(&self.axes);
            let all = steps.flat_map(|(&step, axis)| axis.accesses.iter().map(move |x| (step, x)));
            all.filter(move |(_, access)| access.array == Some(array))
        };
        // Sums reach their arrays after the last block.
        if accesses(new).all(|(_, access)| matches!(access.role, Role::Sum(..))) {
            return true;
        }
        let step = |(step, _): (usize, &Access)| step;
        let (read, written) = (accesses(old).map(step).max(), accesses(new).map(step).min());
        let at_once = |step: usize| match &plan.steps[step] {
            Step::Kernel(launch) => memory::reads_first(launch, old, new),
            _ => false,
        };
        accesses(old).chain(accesses(new)).all(|(_, access)| access.is_local)
            && (read < written || read == written && read.is_some_and(at_once))
    }
}
