//! A run that is saved, killed and resumed continues bit for bit.

use std::env;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use jounce::io;
use jounce::optim::{AdamW, Schedule};
use jounce::prelude::*;

use super::{cause, numbers};

const ROWS: usize = 12;
const BATCH: usize = 4;
/// Set in the child process, to where it saves.
const CHECKPOINT: &str = "JOUNCE_TEST_CHECKPOINT";

type Model = (nn::Embedding, nn::Linear);

#[derive(Clone, Tree)]
struct Run {
    model: Model,
    adam: AdamW,
    /// This epoch's order of the data.
    order: Array,
    random: Array,
}

impl Run {
    fn new(seed: u64) -> Self {
        random::seed(seed);
        let model = (nn::Embedding::new(ROWS, 8), nn::Linear::new(8, 1));
        Self { adam: AdamW::new(&model, 0.0), model, order: arange(ROWS), random: random::state() }
    }

    fn steps(&self) -> usize {
        self.adam.steps().item::<i64>().unwrap() as usize
    }

    fn train_until(&mut self, end: usize, mut after_each: impl FnMut(&Self)) {
        let step = hybridize_mut(|Self { model, adam, .. }: &mut Self, rows: &Array| {
            let loss = |(table, head): &Model| {
                let guess = head.forward(&nn::dropout(&table.forward(rows), 0.5));
                (guess.flatten() - rows.sin()).square().mean(..)
            };
            let slopes = optim::clip_by_norm(&grad(loss)(model), 1.0);
            adam.set_rate(Schedule::exponential(0.1, 0.999).warm_up(3).at(adam.steps()));
            adam.update(model, &slopes);
        });
        random::restore(&self.random).unwrap();
        for done in self.steps()..end {
            let first = done * BATCH % ROWS;
            if first == 0 {
                self.order = random::permutation(ROWS);
            }
            let rows = array(&self.order.as_slice::<i64>().unwrap()[first..][..BATCH]);
            step(self, &rows);
            self.random = random::state();
            after_each(self);
        }
    }
}

/// Runs the test below again as a child that trains, and kills it at no particular instruction.
fn kill_a_run(checkpoint: &Path) {
    let test = "optim::resume_from_files::a_killed_run_continues_bit_for_bit";
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test, "--nocapture"]).env(CHECKPOINT, checkpoint);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let has_saved = lines.any(|line| line.unwrap().ends_with("saved 7"));
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success() && has_saved);
}

#[test]
fn a_killed_run_continues_bit_for_bit() {
    if let Some(checkpoint) = env::var_os(CHECKPOINT) {
        return Run::new(1).train_until(usize::MAX, |run| {
            io::save(&checkpoint, run).unwrap();
            println!("saved {}", run.steps());
        });
    }
    let folder = tempfile::tempdir().unwrap();
    let checkpoint = folder.path().join("run.safetensors");
    kill_a_run(&checkpoint);

    let mut resumed = Run::new(2);
    io::load_into(&checkpoint, &mut resumed).unwrap();
    assert!(resumed.steps() >= 7);
    let end = resumed.steps() + 10;
    resumed.train_until(end, |_| {});

    let mut unbroken = Run::new(1);
    unbroken.train_until(end, |_| {});
    let bits = |run: &Run| numbers(run).into_iter().map(f64::to_bits).collect::<Vec<_>>();
    assert_eq!(bits(&resumed), bits(&unbroken));
}

#[test]
fn only_a_state_can_be_restored_and_only_outside_a_trace() {
    let error = random::restore(&zeros([4])).unwrap_err();
    assert_eq!(error.cause, "the state is f32[4], but random::state gives u32[4]");
    let traced = hybridize(|(): &()| random::state())(&());
    assert!(cause(&traced).starts_with("a traced function has no stream"));
}
