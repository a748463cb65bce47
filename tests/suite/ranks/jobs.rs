//! Whole runs, every dtype and length, and what happens when a rank goes wrong.

#[allow(dead_code, reason = "the test is its `main`")]
#[path = "../../../examples/data_parallel.rs"]
mod example;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{self, Command};
use std::thread;
use std::time::Duration;

use jounce::distributed::*;
use jounce::io;
use jounce::prelude::*;

use super::{has_mpirun, launch, on_ranks, task};

fn weights(tree: &impl Tree) -> Vec<f32> {
    tree.leaves().into_iter().flat_map(|leaf| leaf.to_vec::<f32>().unwrap()).collect()
}

/// As a rank, trains for the task `STEPS CHECKPOINT`, and saves this rank's weights beside that.
fn train(task: &str) {
    let (steps, checkpoint) = task.split_once(' ').unwrap();
    let model = example::train(Path::new(checkpoint), steps.parse().unwrap()).unwrap();
    let weights = weights(&model);
    io::save_npy(format!("{checkpoint}.{}", rank()), &array(weights)).unwrap();
}

/// Launches `train`, and returns the weights, which all ranks must share, and the log.
fn trained(ranks: usize, steps: i64, checkpoint: &Path) -> (Vec<f32>, String) {
    let ended = launch(ranks, &format!("{steps} {}", checkpoint.display()));
    ended.assert_success();
    let of = |rank| weights(&io::load_npy(format!("{}.{rank}", checkpoint.display())).unwrap());
    assert!((1..ranks).all(|rank| of(rank) == of(0)), "the ranks have different weights");
    (of(0), ended.log)
}

#[test]
fn the_example_matches_one_process_on_the_whole_batch() {
    if let Some(task) = task() {
        return train(&task);
    }
    let folder = tempfile::tempdir().unwrap();
    let alone = weights(&example::train(&folder.path().join("1"), 200).unwrap());
    for ranks in [2, 4].into_iter().filter(|_| has_mpirun()) {
        let (together, log) = trained(ranks, 200, &folder.path().join(ranks.to_string()));
        assert_eq!(together.len(), alone.len());
        assert!(alone.iter().zip(together).all(|(a, b)| (a - b).abs() < 1e-5), "{ranks} ranks");
        assert!(log.contains("accuracy 0.9"), "{log}");
    }
}

#[test]
fn a_killed_rank_ends_the_job_and_the_run_resumes() {
    const ENDLESS: &str = "1000000000 ";
    if let Some(task) = task() {
        if let Some(checkpoint) = task.strip_prefix(ENDLESS).filter(|_| rank() == 1) {
            let checkpoint = checkpoint.to_owned();
            thread::spawn(move || {
                while !Path::new(&checkpoint).exists() {
                    thread::sleep(Duration::from_millis(1));
                }
                Command::new("sh").arg("-c").arg(format!("kill -9 {}", process::id())).status()
            });
        }
        return train(&task);
    }
    if !has_mpirun() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [cut, whole] = ["cut", "whole"].map(|name| folder.path().join(name));
    let ended = launch(2, &format!("{ENDLESS}{}", cut.display()));
    assert!(!ended.is_success && ended.log.contains("signal 9"), "{}", ended.log);

    let saved: BTreeMap<_, _> = io::load(&cut).unwrap();
    let steps = saved.iter().find(|(name, _)| name.ends_with("steps")).unwrap().1;
    let done = steps.item::<i64>().unwrap();
    let (resumed, log) = trained(2, done + 20, &cut);
    assert!(log.contains(&format!("resuming after step {done}")), "{log}");
    assert!(resumed == trained(2, done + 20, &whole).0);
}

#[test]
fn a_rank_that_leaves_early_ends_the_job() {
    if let Some(task) = task() {
        if rank() == 1 {
            return assert_eq!(task, "return");
        }
        // Not even a rank that ignores errors goes on for ever.
        loop {
            _ = all_reduce(&ones(2));
        }
    }
    for task in ["return", "panic"].into_iter().filter(|_| has_mpirun()) {
        let ended = launch(2, task);
        let cause = "rank 0 is at all_reduce_sum of f32[2]; rank 1 is at the end of the process";
        assert!(!ended.is_success && ended.log.contains(cause), "{}", ended.log);
    }
}

#[test]
fn ranks_that_disagree_all_get_an_error() {
    on_ranks(3, || {
        let is_odd = rank() == 1;
        let cause = |x: Array| eval(&x).unwrap_err().cause;
        let sum = |shape: [usize; 2]| all_reduce(&ones(shape));
        assert_eq!(
            cause(sum(if is_odd { [3, 2] } else { [2, 3] })),
            "the ranks disagree: ranks 0, 2 are at all_reduce_sum of f32[2, 3]; \
             rank 1 is at all_reduce_sum of f32[3, 2]"
        );
        let x = ones(2);
        let other_dtype =
            cause(all_gather(&x.astype(if is_odd { DType::I32 } else { DType::F32 })));
        assert!(other_dtype.ends_with("rank 1 is at all_gather of i32[2]"), "{other_dtype}");
        let other_op = cause(if is_odd { all_reduce_max(&x) } else { all_reduce(&x) });
        assert!(other_op.ends_with("rank 1 is at all_reduce_max of f32[2]"), "{other_op}");
        assert!(cause(broadcast(&x, rank())).ends_with("with the root 2"));
        // The buckets have one length.
        let tree = if is_odd { (ones(2), ones(3)) } else { (ones(3), ones(2)) };
        assert!(
            cause(hybridize(average)(&tree).0).contains("rank 1 is at all_reduce_sum of f32[5]")
        );
        // So have these, which hold different leaves.
        let placed = x.to(&Device::CPU);
        let tree = if is_odd { [&placed, &placed, &x, &x] } else { [&placed, &x, &placed, &x] };
        let [first, ..] = average(&tree.map(Array::clone));
        assert!(cause(first).contains("rank 1 is at all_reduce_sum of f32[4]"));
        assert_eq!(all_reduce(&x).to_vec::<f32>()?, [3.0; 2], "the ranks are still in step");

        // Rank 1 fails before its first sum, so its second meets the first of the others.
        let pick = hybridize(|(x, at): &(Array, Array)| all_reduce(&x.take(at, 0)));
        if is_odd {
            assert!(cause(pick(&(x.clone(), array(5)))).contains("out of range"));
        }
        let skipped = cause(pick(&(x, array(0))));
        assert!(skipped.contains("rank 1 is at") && skipped.contains("out of range"), "{skipped}");
        Ok(())
    });
}

#[test]
fn a_rank_that_skips_a_bad_batch_is_found_out() {
    on_ranks(2, || {
        let step = hybridize(|x: &Array| average(x));
        let batch = |row: i64| array([1.0f32, 2.0]).take(array([row]), 0);
        let graph = Graph::new([("y", all_reduce(&var("x", dims![1], DType::F32)))])?;
        let misfit = |x: &Array| (all_reduce(x) + ones(3)).sum(..);
        let failures: [&dyn Fn() -> bool; 5] = [
            &|| eval(&step(&batch(5))).is_err(),
            &|| graph.run([("x", &batch(5))]).is_err(),
            &|| eval(&grad(misfit)(&ones(2))).is_err(),
            &|| eval(&jounce::distributed::reduce_scatter(&ones(3))).is_err(),
            &|| eval(&broadcast(&ones(2), 2)).is_err(),
        ];
        for fails in failures {
            assert!(rank() == 0 || fails());
            let error = eval(&step(&batch(0))).unwrap_err();
            assert!(error.cause.contains("an error that the others may not have had"), "{error}");
            // Once each rank has had the error, they are in step again.
            assert!(rank() == 1 || fails());
            eval(&step(&batch(0)))?;
        }
        Ok(())
    });
}

#[test]
fn every_dtype_and_length_is_exchanged() {
    on_ranks(3, || {
        use DType::*;
        let x = array([rank() as i32, 1, 0]);
        let read = |x: Array| x.astype(Complex128).real().to_vec::<f64>();
        for dtype in [I8, U16, I32, U64, F16, BF16, F64, Complex64, Complex128] {
            assert_eq!(read(all_reduce(&x.astype(dtype)))?, [3.0, 3.0, 0.0], "{dtype}");
        }
        assert_eq!(all_reduce_max(&x.astype(Bool)).to_vec::<bool>()?, [true, true, false]);
        assert_eq!(all_reduce_min(&x.astype(Bool)).to_vec::<bool>()?, [false, true, false]);
        let z = jounce::Complex32::new(1.0, rank() as f32);
        assert_eq!(
            average(&array(z)).item::<jounce::Complex32>()?,
            jounce::Complex32::new(1.0, 1.0)
        );
        assert_eq!(read(average(&array(60_000.0f32).astype(F16)))?, [60_000.0]);
        assert!(all_reduce_max(&array([1.0, f32::NAN, 2.0][rank()])).item::<f32>()?.is_nan());
        assert!(all_reduce(&zeros([0, 2])).to_vec::<f32>()?.is_empty());

        // Each rank's part takes several pieces, of which the last is short.
        let (part, r) = (70_001, rank() as i64);
        let of = |rank: i64| (0..3 * part).map(move |i| i * (rank + 1));
        let x = array(of(r).collect::<Vec<_>>());
        assert!(all_reduce(&x).to_vec::<i64>()?.into_iter().eq(of(5)));
        assert!(all_gather(&x).to_vec::<i64>()?.into_iter().eq((0..3).flat_map(of)));
        assert!(broadcast(&x, 2).to_vec::<i64>()?.into_iter().eq(of(2)));
        let own = (r * part..(r + 1) * part).map(|i| 6 * i);
        assert!(reduce_scatter(&x).to_vec::<i64>()?.into_iter().eq(own));
        Ok(())
    });
}

#[test]
fn ranks_share_the_cores_and_update_weights_in_place() {
    on_ranks(2, || {
        if std::env::var_os("JOUNCE_THREADS").is_none() {
            let cores = thread::available_parallelism().unwrap().get();
            assert_eq!(jounce_kernels::threads(), (cores / 2).max(1));
        }
        let step = hybridize_mut(|[w, b]: &mut [Array; 2], x: &Array| {
            let [dw, db] = average(&[&*w * x, &*b * x]);
            (*w, *b) = (&*w - dw, &*b + db);
        });
        let mut state = [array(vec![1.0f32; 500]), array(vec![1.0f32; 300])];
        let address = |x: &Array| x.as_slice::<f32>().unwrap().as_ptr();
        let (x, before) = (array(rank() as f32), state.each_ref().map(address));
        step(&mut state, &x);
        assert_eq!(state.each_ref().map(address), before);

        let kept = state[0].clone();
        step(&mut state, &x);
        assert_eq!(kept.to_vec::<f32>()?, [0.5; 500]);
        assert_eq!(weights(&state), [[0.25; 500].as_slice(), &[2.25; 300]].concat());
        Ok(())
    });
}
