//! Jobs of several processes on this machine. A test starts itself again under `mpirun`, and those
//! copies play the ranks.

mod collectives;
mod jobs;

use std::process::Command;
use std::{env, thread};

/// How a job ended, and all that it printed.
struct Ended {
    is_success: bool,
    log: String,
}

impl Ended {
    #[track_caller]
    fn assert_success(&self) {
        assert!(self.is_success, "{}", self.log);
    }
}

/// In a rank, what its launch was told.
fn task() -> Option<String> {
    env::var("JOUNCE_TEST_TASK").ok()
}

fn has_mpirun() -> bool {
    let found = Command::new("mpirun").arg("--version").output().is_ok();
    assert!(found || env::var_os("CI").is_none(), "CI needs mpirun");
    if !found {
        eprintln!("skipped: there is no mpirun");
    }
    found
}

/// Runs the current test as a job of so many ranks.
fn launch(ranks: usize, task: &str) -> Ended {
    let output = Command::new("mpirun")
        .args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--timeout", "100"])
        .args(["--mca", "btl", "self,vader", "--mca", "pml", "ob1", "-n", &ranks.to_string()])
        .arg(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env("JOUNCE_TEST_TASK", task)
        .env("OMPI_MCA_odls_base_sigkill_timeout", "0")
        .env("OMPI_MCA_mpi_yield_when_idle", "1")
        .env_remove("JOUNCE_PTX_DUMP")
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(!log.contains("time limit"), "the job hung: {log}");
    Ended { is_success: output.status.success(), log }
}

/// Runs `body` on each rank of a new job.
fn on_ranks(ranks: usize, body: impl FnOnce() -> jounce::Result<()>) {
    if task().is_some() {
        assert_eq!(jounce::distributed::size(), ranks);
        body().unwrap();
        println!("this rank is done");
    } else if has_mpirun() {
        let ended = launch(ranks, "");
        ended.assert_success();
        assert_eq!(ended.log.matches("this rank is done").count(), ranks, "{}", ended.log);
    }
}
