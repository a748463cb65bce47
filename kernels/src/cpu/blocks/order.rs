//! Which steps can go through the rows together, and an order in which they are neighbours.
//!
//! Each step gets a *level*. It may share that of a step whose result it reads if both access the
//! array locally, and otherwise has a later one. Steps of one level that are linked form a group.

use super::axis::Axis;

/// The groups of two steps or more, and the level of each step. No step passes a barrier.
pub fn groups(axes: &[Axis], barriers: &[bool], arrays: usize) -> (Vec<Vec<usize>>, Vec<usize>) {
    let early = earliest(axes, barriers, arrays, |_| 0);
    let late = latest(axes, barriers, arrays, &early);
    // A step that starts from whole arrays waits for its readers, and takes the rest along.
    let mut written = vec![false; arrays];
    let mut is_root = Vec::with_capacity(axes.len());
    for axis in axes {
        is_root.push(!axis.reads().any(|(array, is_local)| is_local && written[array]));
        axis.writes().for_each(|(array, is_local)| written[array] = is_local);
    }
    let levels =
        earliest(axes, barriers, arrays, |step| if is_root[step] { late[step] } else { 0 });
    (linked(axes, &levels, arrays), levels)
}

/// The first level of each step that is no less than its `floor`. That of a barrier is its own
/// number, which exceeds all levels before it.
fn earliest(
    axes: &[Axis],
    barriers: &[bool],
    arrays: usize,
    floor: impl Fn(usize) -> usize,
) -> Vec<usize> {
    // The first level at which each array can be read whole, and locally.
    let (mut ready, mut start) = (vec![[0, 0]; arrays], 0);
    let level = |(step, axis): (usize, &Axis)| {
        let reads = axis.reads().map(|(array, is_local)| ready[array][usize::from(is_local)]);
        let mut level = reads.fold(floor(step).max(start), usize::max);
        if barriers[step] {
            (level, start) = (step, step + 1);
        }
        for (array, is_local) in axis.writes() {
            let [whole, local] = ready[array];
            ready[array] = [whole.max(level + 1), local.max(level + usize::from(!is_local))];
        }
        level
    };
    axes.iter().enumerate().map(level).collect()
}

/// The last level of each step that has a local reader before the next barrier. Others stay early.
fn latest(axes: &[Axis], barriers: &[bool], arrays: usize, early: &[usize]) -> Vec<usize> {
    // The first level at which each array is read whole, and locally.
    let (mut needed, mut end) = (vec![[usize::MAX; 2]; arrays], usize::MAX);
    let mut levels = early.to_vec();
    for (step, axis) in axes.iter().enumerate().rev() {
        if barriers[step] {
            end = step;
        }
        if axis.writes().any(|(array, is_local)| is_local && needed[array][1] < end) {
            let bound = |(array, is_local): (usize, bool)| {
                let [whole, local] = needed[array];
                (whole - 1).min(local - usize::from(!is_local))
            };
            levels[step] = axis.writes().map(bound).fold(usize::MAX, usize::min);
        }
        for (array, is_local) in axis.reads() {
            let first = &mut needed[array][usize::from(is_local)];
            *first = levels[step].min(*first);
        }
    }
    levels
}

/// The sets of steps that pass arrays to each other within a level.
fn linked(axes: &[Axis], levels: &[usize], arrays: usize) -> Vec<Vec<usize>> {
    fn find(leaders: &mut [usize], mut step: usize) -> usize {
        while leaders[step] != step {
            leaders[step] = leaders[leaders[step]];
            step = leaders[step];
        }
        step
    }
    let mut leaders: Vec<usize> = (0..axes.len()).collect();
    // Of each array, the local writer with the latest level.
    let mut writers = vec![None::<usize>; arrays];
    for (step, axis) in axes.iter().enumerate() {
        for (array, _) in axis.arrays().filter(|(_, access)| access.is_local) {
            if let Some(writer) = writers[array].filter(|&writer| levels[writer] == levels[step]) {
                let [theirs, own] = [writer, step].map(|step| find(&mut leaders, step));
                leaders[own] = theirs;
            }
        }
        for (array, is_local) in axis.writes() {
            if is_local && writers[array].is_none_or(|writer| levels[writer] < levels[step]) {
                writers[array] = Some(step);
            }
        }
    }
    let mut steps: Vec<_> = (0..axes.len()).map(|step| (find(&mut leaders, step), step)).collect();
    steps.sort_unstable();
    let groups = steps.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1);
    groups.map(|group| group.iter().map(|&(_, step)| step).collect()).collect()
}

/// Sorts items, which are lists of steps, as the plan has them as far as can be: each takes the
/// place of its last step, or waits for what it reads.
pub fn sort<T>(
    mut items: Vec<T>,
    steps_of: impl Fn(&T) -> &[usize],
    (axes, levels): (&[Axis], &[usize]),
    arrays: usize,
) -> Vec<T> {
    items.sort_by_key(|item| (levels[steps_of(item)[0]], steps_of(item)[0]));
    let mut ready = vec![0; arrays];
    let place = |item: T| {
        let steps = steps_of(&item);
        let members = || steps.iter().map(|&step| &axes[step]);
        let reads = members().flat_map(Axis::reads).map(|(array, _)| ready[array]);
        let place = reads.fold(steps[steps.len() - 1], usize::max);
        members()
            .flat_map(Axis::writes)
            .for_each(|(array, _)| ready[array] = place.max(ready[array]));
        (place, item)
    };
    let mut placed: Vec<_> = items.into_iter().map(place).collect();
    placed.sort_by_key(|&(place, _)| place);
    placed.into_iter().map(|(_, item)| item).collect()
}
