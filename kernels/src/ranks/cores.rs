//! How the ranks of one machine share its cores. The launcher's variables say enough, so this
//! holds before MPI starts, and in a program that never starts it.

use std::{env, fs};

/// This process's share of the `available` cores, which other ranks may be using too.
pub fn share_of_cores(available: usize) -> usize {
    match local_ranks() {
        Some(ranks @ 2..) => share(available, ranks, bound_cores()),
        _ => available,
    }
}

/// `bound` has the cores that this rank may run on, and those that its launcher may.
fn share(available: usize, ranks: usize, bound: Option<[usize; 2]>) -> usize {
    let sharers = match bound {
        // Fewer are available under a quota, which all ranks draw on however they are bound.
        Some([own, all]) if own <= available => (ranks * own).div_ceil(all.max(own)),
        _ => ranks,
    };
    (available / sharers.max(1)).max(1)
}

/// The number of ranks on this machine, from Open MPI, MPICH and its kin, or Slurm.
fn local_ranks() -> Option<usize> {
    let number = |name| env::var(name).ok()?.parse().ok();
    let from_mpi = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE"];
    from_mpi
        .into_iter()
        .find_map(number)
        .or_else(|| tasks_on(number("SLURM_NODEID")?, &env::var("SLURM_STEP_TASKS_PER_NODE").ok()?))
}

/// A node's entry in a list like `4(x2),3`.
fn tasks_on(node: usize, list: &str) -> Option<usize> {
    let run = |entry: &str| {
        let (tasks, nodes) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
        Some(std::iter::repeat_n(tasks.parse().ok()?, nodes.parse().ok()?))
    };
    list.split(',').map_while(run).flatten().nth(node)
}

/// On Linux, how many cores this process and its launcher may run on.
fn bound_cores() -> Option<[usize; 2]> {
    let field = |process: &str, name: &str| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let values = status.lines().find_map(|line| line.strip_prefix(name))?;
        values.split_whitespace().next().map(str::to_owned)
    };
    let cores = |process| {
        let mask = field(process, "Cpus_allowed:")?;
        Some(mask.chars().filter_map(|c| c.to_digit(16)).map(u32::count_ones).sum::<u32>() as usize)
    };
    // Each rank leads a process group, which takes in any script between it and this process.
    let launcher = field(&field("self", "NSpgid:")?, "PPid:")?;
    Some([cores("self")?, cores(&launcher)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_divide_the_cores_that_they_have_in_common() {
        assert_eq!(share(64, 4, None), 16);
        assert_eq!(share(64, 4, Some([64, 64])), 16, "unbound");
        assert_eq!(share(32, 4, Some([32, 64])), 16, "two to a socket");
        assert_eq!(share(8, 4, Some([8, 64])), 8, "each on cores of its own");
        assert_eq!(share(8, 4, Some([32, 64])), 2, "under a quota");
        assert_eq!(share(2, 4, Some([2, 2])), 1, "oversubscribed");
    }

    #[test]
    fn slurm_lists_tasks_in_runs() {
        let tasks = [0, 1, 2, 3].map(|node| tasks_on(node, "4(x2),3"));
        assert_eq!(tasks, [Some(4), Some(4), Some(3), None]);
    }
}
