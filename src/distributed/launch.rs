//! What a launcher has told this process about its job, which is known before MPI starts.

use std::env;

/// How many processes were started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Launch {
    Alone,
    /// This is the first, and only MPI can tell whether there are more.
    Unknown,
    Several,
}

/// What a variable holds.
enum Told {
    Size,
    Rank,
}

/// The first that is set counts. Slurm's comes late, because other launchers start their daemons
/// as its tasks, and the ranks inherit it.
const VARIABLES: [(&str, Told); 6] = [
    ("OMPI_COMM_WORLD_SIZE", Told::Size),
    ("PMI_SIZE", Told::Size),
    ("MV2_COMM_WORLD_SIZE", Told::Size),
    // MPICH's launcher sets no size when it serves the ranks on a port.
    ("PMI_ID", Told::Rank),
    ("SLURM_STEP_NUM_TASKS", Told::Size),
    ("PMIX_RANK", Told::Rank),
];

impl Launch {
    pub(super) fn of_process() -> Self {
        Self::read(|name| env::var(name).ok()?.parse().ok())
    }

    fn read(number: impl Fn(&str) -> Option<usize>) -> Self {
        match VARIABLES.into_iter().find_map(|(name, told)| Some((told, number(name)?))) {
            Some((Told::Size, 2..) | (Told::Rank, 1..)) => Self::Several,
            Some((Told::Rank, _)) => Self::Unknown,
            _ => Self::Alone,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Launch::{self, Alone, Several, Unknown};

    #[test]
    fn each_launcher_is_recognised_also_within_a_step_of_slurm() {
        let one_task = ("SLURM_STEP_NUM_TASKS", 1);
        let cases: [(&[(&str, usize)], Launch); 10] = [
            (&[], Alone),
            (&[("OMPI_COMM_WORLD_SIZE", 1), ("PMIX_RANK", 0)], Alone),
            (&[("OMPI_COMM_WORLD_SIZE", 2), ("PMIX_RANK", 0), one_task], Several),
            (&[("PMI_SIZE", 2), one_task], Several),
            (&[("MV2_COMM_WORLD_SIZE", 2), ("PMI_ID", 0)], Several),
            (&[("PMI_ID", 0), one_task], Unknown),
            (&[("PMI_ID", 1), one_task], Several),
            (&[("PMIX_RANK", 0), one_task], Alone),
            (&[("PMIX_RANK", 0)], Unknown),
            (&[("PMIX_RANK", 1)], Several),
        ];
        for (set, expected) in cases {
            let launch = Launch::read(|name| Some(set.iter().find(|pair| pair.0 == name)?.1));
            assert_eq!(launch, expected, "{set:?}");
        }
    }
}
