//! Decides which tasks share a kernel.
//!
//! An *anchor* is a task whose place cannot wait for its readers: a reduction, an output, or
//! anything read out of order or by a routine. Anchors are placed in order, each with the
//! elementwise tasks that it is the first to need. They join an existing kernel when they can, so
//! reductions run as early as their operands exist, and other values are computed as late as
//! possible.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::space::Space;
use super::tasks::{Along, Source, Tasks, View, Work};
use crate::kernel::cost;

/// The most work per element in one kernel, which bounds its compile time and its code size.
const MAX_COST: usize = 2000;
/// Kernels join only while they walk so few arrays that the hardware can prefetch them all.
const MAX_STREAMS: usize = 40;
/// The most work per element that is repeated to save a trip through memory.
const MAX_RECOMPUTED: usize = 8;
/// Shorter arrays stay in the nearest cache, so that nothing is gained by recomputing them.
const MIN_RECOMPUTED_LEN: usize = 2048;
/// How many later groups are examined to let an earlier one wait, which keeps the pass linear.
const MAX_DELAYED: usize = 32;

/// The shortest row beside which an edge is computed with only one lane in use.
pub const MIN_ROW_WITH_EDGES: usize = 64;
/// An edge with fewer elements is over at once in any case.
const MIN_EDGE: usize = 16;

/// Where single columns of a concatenation are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Edges {
    /// In kernels of their own.
    Apart,
    /// With the long rows beside them, so that each cache line is visited once, by one thread.
    WithRows,
}

type List = SmallVec<[usize; 4]>;

/// Tasks that run as one step.
pub struct Group {
    /// Each task comes after those that it reads.
    pub tasks: Vec<usize>,
    /// What its kernel visits. Without one, the group is a single task that is not fusable.
    pub space: Option<Space>,
    cost: usize,
    /// The tasks of its own size that it is known to load or store.
    streams: List,
    /// Greater than the level of each group that it reads.
    level: usize,
    readers: List,
}

/// Returns the groups in an order in which they can run. Recomputation adds to `tasks`.
pub fn group(tasks: &mut Tasks, edges: Edges) -> Vec<Group> {
    let count = tasks.list.len();
    let anchors = anchors(tasks);
    let mut grouping = Grouping {
        tasks,
        groups: Vec::new(),
        group_of: vec![None; count],
        in_memory: anchors.clone(),
        last_reader: vec![None; count],
        copies: FxHashMap::default(),
        edges,
        interiors: FxHashMap::default(),
    };
    (0..count).filter(|&task| anchors[task]).for_each(|anchor| grouping.place_anchor(anchor));
    in_order(grouping.groups)
}

fn anchors(tasks: &Tasks) -> Vec<bool> {
    let mut anchors: Vec<bool> =
        tasks.list.iter().map(|t| !matches!(t.work, Work::Map(_))).collect();
    for task in &tasks.list {
        for view in &task.operands {
            if let Some(source) = view.task() {
                anchors[source] |= !task.is_fusable() || tasks.repeats(view) != Some(1);
            }
        }
    }
    tasks.outputs.iter().for_each(|&output| anchors[output] = true);
    anchors
}

/// Sorts topologically, and otherwise keeps the order of the program, which keeps lifetimes short.
fn in_order(groups: Vec<Group>) -> Vec<Group> {
    let mut waiting = vec![0; groups.len()];
    groups.iter().flat_map(|group| &group.readers).for_each(|&reader| waiting[reader] += 1);
    let mut ready: BinaryHeap<_> =
        (0..groups.len()).filter(|&g| waiting[g] == 0).map(Reverse).collect();
    let mut groups: Vec<_> = groups.into_iter().map(Some).collect();
    let mut ordered = Vec::with_capacity(groups.len());
    while let Some(group) = ready.pop().and_then(|Reverse(next)| groups[next].take()) {
        for &reader in &group.readers {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
        ordered.push(group);
    }
    assert_eq!(ordered.len(), groups.len(), "fusion made a cycle");
    ordered
}

/// Tasks of one extent, in order, that are placed together.
struct Batch {
    tasks: Vec<usize>,
    space: Space,
    cost: usize,
}

struct Grouping<'a> {
    tasks: &'a mut Tasks,
    groups: Vec<Group>,
    group_of: Vec<Option<usize>>,
    /// Whether a task is likely to be stored, so that reading it costs only the load.
    in_memory: Vec<bool>,
    last_reader: Vec<Option<usize>>,
    /// What recomputes a task in a group.
    copies: FxHashMap<(usize, usize), usize>,
    edges: Edges,
    /// The number of elements in the largest part of each whole so far, and its group.
    interiors: FxHashMap<usize, (usize, usize)>,
}

impl Grouping<'_> {
    fn place_anchor(&mut self, anchor: usize) {
        if !self.tasks.list[anchor].is_fusable() {
            let group = self.open(None);
            return self.add(group, anchor);
        }
        let mut open: Option<Batch> = None;
        for task in self.unplaced_ancestors(anchor) {
            let (space, cost) = (Space::of(&self.tasks.list[task]), self.cost(task));
            if let Some(batch) = open.as_mut().filter(|batch| batch.cost + cost <= MAX_COST)
                && let Some(merged) = batch.space.merge(&space)
            {
                batch.tasks.push(task);
                batch.space = merged;
                batch.cost += cost;
            } else if let Some(full) = open.replace(Batch { tasks: vec![task], space, cost }) {
                self.place(&full);
            }
        }
        self.place(&open.expect("the anchor itself is unplaced"));
    }

    /// The anchor and what it needs that has no group yet, in order.
    fn unplaced_ancestors(&self, anchor: usize) -> Vec<usize> {
        let (mut found, mut pending) = (Vec::new(), BinaryHeap::from([anchor]));
        while let Some(task) = pending.pop() {
            if found.last() != Some(&task) {
                found.push(task);
                pending
                    .extend(self.sources(task).filter(|&source| self.group_of[source].is_none()));
            }
        }
        found.reverse();
        found
    }

    fn place(&mut self, batch: &Batch) {
        let whole = match self.tasks.list[batch.tasks[batch.tasks.len() - 1]].work {
            Work::Part { whole, .. } if self.edges == Edges::WithRows => Some(whole),
            _ => None,
        };
        let group = (whole.and_then(|whole| self.join_as_edge(whole, batch)))
            .or_else(|| {
                self.candidates(batch).into_iter().find(|&group| self.try_join(group, batch))
            })
            .unwrap_or_else(|| self.open(Some(batch.space.clone())));
        if let Some(largest) = whole.map(|whole| self.interiors.entry(whole).or_default()) {
            *largest = (batch.space.len, group).max(*largest);
        }
        // The stored operands come first, as recomputing from them is free.
        for &task in &batch.tasks {
            for source in self.sources(task).collect::<List>() {
                if self.in_memory[source] && self.group_of[source].is_some_and(|g| g != group) {
                    self.note_stream(group, source);
                }
            }
        }
        for &task in &batch.tasks {
            for operand in 0..self.tasks.list[task].operands.len() {
                self.try_recompute(group, task, operand);
            }
            self.add(group, task);
        }
    }

    /// Prepares the group that writes the rows of a whole to take a batch with one element for each.
    fn join_as_edge(&mut self, whole: usize, batch: &Batch) -> Option<usize> {
        let &(_, group) = self.interiors.get(&whole).filter(|_| batch.space.len >= MIN_EDGE)?;
        let Group { space: Some(space), cost, .. } = &mut self.groups[group] else { return None };
        let row = space.sizes().pop().filter(|&row| row >= MIN_ROW_WITH_EDGES)?;
        if space.len / row != batch.space.len || batch.cost > *cost {
            return None;
        }
        let before = space.clone();
        space.row.get_or_insert(row);
        if self.try_join(group, batch) {
            return Some(group);
        }
        self.groups[group].space = Some(before);
        None
    }

    /// The groups that make what the batch reads, latest first, then those that read the same.
    fn candidates(&self, batch: &Batch) -> List {
        let sources = || batch.tasks.iter().flat_map(|&task| self.sources(task));
        let sorted = |groups: &mut dyn Iterator<Item = usize>| {
            let mut groups: List = groups.filter(|&g| self.groups[g].space.is_some()).collect();
            groups.sort_unstable_by_key(|&group| Reverse((self.groups[group].level, group)));
            groups.dedup();
            groups.into_iter().take(4)
        };
        let large = sources().filter(|&source| self.tasks.list[source].len >= batch.space.len);
        sorted(&mut sources().filter_map(|source| self.group_of[source]))
            .chain(sorted(&mut large.filter_map(|source| self.last_reader[source])))
            .collect()
    }

    /// Prepares a group to take the batch, if it can.
    fn try_join(&mut self, group: usize, batch: &Batch) -> bool {
        let target = &self.groups[group];
        let Some(space) = target.space.as_ref().and_then(|space| space.merge(&batch.space)) else {
            return false;
        };
        if target.cost + batch.cost > MAX_COST || target.streams.len() >= MAX_STREAMS {
            return false;
        }
        let mut needs = List::new();
        for view in batch.tasks.iter().flat_map(|&task| &self.tasks.list[task].operands) {
            match view.task().and_then(|source| self.group_of[source]) {
                Some(other) if other != group => needs.push(other),
                Some(_) if !self.is_in_register(view, &space) => return false,
                _ => {}
            }
        }
        if !self.wait_for(group, &needs) {
            return false;
        }
        self.groups[group].space = Some(space);
        true
    }

    /// Whether a kernel that computes a view's source has each element just when the view needs it.
    fn is_in_register(&self, view: &View, space: &Space) -> bool {
        let source = &self.tasks.list[view.task().expect("the source is a task")];
        let available =
            matches!(source.work, Work::Map(_) | Work::Copy | Work::Reduce(_, Along::Rows(_)));
        available && self.tasks.repeats(view).is_some() && space.scale_of(source.len).is_some()
    }

    /// Raises a group's level above those of `needs`, unless one of them may depend on it.
    fn wait_for(&mut self, group: usize, needs: &[usize]) -> bool {
        let level = needs.iter().map(|&need| self.groups[need].level + 1).max().unwrap_or(0);
        let Some(rise @ 1..) = level.checked_sub(self.groups[group].level) else { return true };
        let mut delayed: SmallVec<[usize; MAX_DELAYED]> = SmallVec::from_elem(group, 1);
        let mut next = 0;
        while let Some(&current) = delayed.get(next) {
            for reader in &self.groups[current].readers {
                if needs.contains(reader) || delayed.len() == MAX_DELAYED {
                    return false;
                }
                if !delayed.contains(reader) {
                    delayed.push(*reader);
                }
            }
            next += 1;
        }
        delayed.into_iter().for_each(|group| self.groups[group].level += rise);
        true
    }

    /// Repeats an operand's computation in this group, if that is cheaper than storing it.
    fn try_recompute(&mut self, group: usize, task: usize, operand: usize) {
        let Some(source) = self.tasks.list[task].operands[operand].task() else { return };
        if self.in_memory[source] || self.group_of[source] == Some(group) {
            return;
        }
        let Some((chain, space)) = self.recomputation(group, source) else { return };
        self.groups[group].space = Some(space);
        for original in chain {
            let mut copy = self.tasks.list[original].clone();
            for view in &mut copy.operands {
                if let Some(&local) = view.task().and_then(|task| self.copies.get(&(group, task))) {
                    view.source = Source::Task(local);
                }
            }
            let id = self.tasks.list.len();
            self.tasks.list.push(copy);
            self.group_of.push(None);
            self.in_memory.push(false);
            self.last_reader.push(None);
            self.copies.insert((group, original), id);
            self.add(group, id);
        }
        self.tasks.list[task].operands[operand].source =
            Source::Task(self.copies[&(group, source)]);
    }

    /// The tasks that would give a group `root` from memory with at most one more large load, in
    /// order, and the group's space with them.
    fn recomputation(&self, group: usize, root: usize) -> Option<(List, Space)> {
        let (target, len) = (&self.groups[group], self.tasks.list[root].len);
        let mut space = target.space.clone().filter(|_| len >= MIN_RECOMPUTED_LEN)?;
        let (mut chain, mut loads, mut cost) = (List::new(), List::new(), 0);
        let mut pending = List::from_elem(root, 1);
        while let Some(task) = pending.pop() {
            if self.in_memory[task] {
                let is_new = !target.streams.contains(&task) && !loads.contains(&task);
                loads.extend((is_new && self.tasks.list[task].len >= len).then_some(task));
            } else if !chain.contains(&task) && !self.copies.contains_key(&(group, task)) {
                cost += self.cost(task);
                space = space.merge(&Space::of(&self.tasks.list[task]))?;
                chain.push(task);
                pending.extend(self.sources(task));
            }
            if cost > MAX_RECOMPUTED || loads.len() > 1 || self.group_of[task] == Some(group) {
                return None;
            }
        }
        // A chain may hold earlier copies, whose numbers say nothing about their order.
        let place = |&task: &usize| {
            let home = &self.groups[self.group_of[task].expect("an operand has been placed")];
            (home.level, home.tasks.iter().rposition(|&member| member == task))
        };
        chain.sort_by_cached_key(place);
        Some((chain, space))
    }

    fn open(&mut self, space: Option<Space>) -> usize {
        let (streams, readers) = Default::default();
        self.groups.push(Group { tasks: Vec::new(), space, cost: 0, streams, level: 0, readers });
        self.groups.len() - 1
    }

    fn add(&mut self, group: usize, task: usize) {
        for source in self.sources(task).collect::<List>() {
            let other = self.group_of[source].expect("an operand has been placed");
            if other == group {
                continue;
            }
            self.groups[group].level = self.groups[group].level.max(self.groups[other].level + 1);
            if self.groups[other].readers.last() != Some(&group) {
                self.groups[other].readers.push(group);
            }
            self.in_memory[source] = true;
            self.note_stream(group, source);
        }
        if self.in_memory[task] {
            self.note_stream(group, task);
        }
        self.group_of[task] = Some(group);
        self.groups[group].cost += self.cost(task);
        self.groups[group].tasks.push(task);
    }

    fn note_stream(&mut self, group: usize, task: usize) {
        let Group { space: Some(space), streams, .. } = &mut self.groups[group] else { return };
        self.last_reader[task] = Some(group);
        if self.tasks.list[task].len >= space.len && !streams.contains(&task) {
            streams.push(task);
        }
    }

    fn sources(&self, task: usize) -> impl Iterator<Item = usize> + '_ {
        self.tasks.list[task].operands.iter().filter_map(View::task)
    }

    fn cost(&self, task: usize) -> usize {
        match &self.tasks.list[task].work {
            Work::Map(op) => cost(op),
            _ => 1,
        }
    }
}
