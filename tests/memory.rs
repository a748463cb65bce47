//! Memory levels off in programs that run for long, and running out of it is an error. This is a
//! binary of its own, because it measures and limits whole processes.

#![cfg(target_os = "linux")]

#[path = "suite/capped.rs"]
mod capped;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, thread};

use capped::with_address_space;
use jounce::prelude::*;

/// Keeps the other tests that measure this process waiting.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A size that the kernel reports, in bytes.
fn reported(file: &str, name: &str) -> usize {
    let text = fs::read_to_string(file).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.split_whitespace().next().unwrap().parse::<usize>().unwrap() * 1024
}

/// Runs `warm` rounds to fill the caches, and checks that as many again add next to nothing.
fn assert_levels_off(what: &str, warm: usize, mut round: impl FnMut(usize) -> Result<()>) {
    let mut run = |rounds: std::ops::Range<usize>| {
        rounds.into_iter().try_for_each(&mut round).unwrap();
        // This counts generated code as well as the heap.
        reported("/proc/self/status", "VmRSS:")
    };
    let (before, after) = (run(0..warm), run(warm..2 * warm));
    // One page of code or one small graph kept per round would be several times this.
    let allowed = (warm * 600).min(8 << 20);
    assert!(after < before + allowed, "{what}: {before} bytes grew to {after}");
}

/// A chain of ops that spells out `number`, so that no two share a kernel.
fn distinct_chain(x: &Array, number: usize) -> Array {
    (0..15).fold(x.clone(), |y, bit| if number >> bit & 1 == 1 { y + x } else { y * x })
}

#[test]
fn memory_levels_off() {
    let _turn = take_turn();
    let x = array([1.0f32, 1.0]);
    assert_levels_off("different eager programs", 2500, |i| {
        let sum = distinct_chain(&x, i).sum(..).item::<f32>()?;
        assert_eq!(sum, 2.0 * (i.count_ones() + 1) as f32);
        Ok(())
    });
    assert_levels_off("different sizes", 10_000, |n| {
        assert_eq!((ones([n]) * 2.0).sum(..).item::<f32>()?, 2.0 * n as f32);
        Ok(())
    });
    let graph = Graph::new([("y", (var("x", dims!["n"], DType::F32) * 2.0).sum(..))]).unwrap();
    assert_levels_off("different sizes of an input", 2500, |n| {
        assert_eq!(graph.run([("x", &array(vec![1.0f32; n]))])?["y"].item(), Ok(2.0 * n as f32));
        Ok(())
    });
    assert_levels_off("different graphs", 10_000, |i| {
        let graph = Graph::new([("y", distinct_chain(&var("x", dims!["n"], DType::F32), i))])?;
        graph.run([("x", &x)]).map(drop)
    });
    assert_levels_off("different derivatives", 1000, |i| {
        grad(|x: &Array| distinct_chain(x, i).sum(..))(&x).check()
    });

    let scale = hybridize(|(x, factor): &(Array, usize)| x * *factor as f64);
    assert_levels_off("different signatures", 1000, |i| eval(&scale(&(x.clone(), i))));

    let mut w = ones([1024]).with_grad();
    assert_levels_off("recorded steps", 2000, |_| {
        record(|| (&w * &w).sum(..)).backward()?;
        w = (&w - w.grad() * 1e-4).with_grad();
        Ok(())
    });
}

#[test]
fn threads_that_end_leave_nothing_behind() {
    let _turn = take_turn();
    let (x, double) = (ones([8192]), hybridize(|x: &Array| x * 2.0));
    assert_levels_off("threads", 300, |_| {
        let work = || eval(&grad(|x: &Array| (x * x).sum(..))(&double(&x)));
        thread::scope(|scope| scope.spawn(work).join().unwrap())
    });
}

/// Eager steps that each have a scalar of their own, and every eighth a pair of lengths that has
/// not been seen before.
fn assert_eager_steps_level_off(steps: usize) {
    let _turn = take_turn();
    let mut count = array(0.0f64);
    assert_levels_off("eager steps", steps / 2, |i| {
        let (m, n) = (1 + i / 8 % 353, 1 + i / 8 % 359);
        let (x, y) = (array(vec![1.0f64; m]), Array::ones([n], DType::F64));
        let slope = grad(|x: &Array| (x * x * i as f64).sum(..) * y.sum(..))(&x);
        count += 1.0;
        assert_eq!((slope.sum(..) + &count).item::<f64>()?, (2 * i * m * n + i + 1) as f64);
        Ok(())
    });
}

#[test]
fn changing_shapes_and_scalars_hold_memory_level() {
    assert_eager_steps_level_off(6000);
}

#[test]
#[ignore = "it compiles 250,000 programs, which takes minutes"]
fn a_million_eager_steps_hold_memory_level() {
    assert_eager_steps_level_off(1_000_000);
}

#[track_caller]
fn assert_out_of_memory<T>(result: Result<T>) {
    let message = result.err().expect("there was memory for it").to_string();
    assert!(message.contains("out of memory: cannot allocate"), "{message}");
}

#[test]
fn work_that_cannot_fit_under_a_cap_is_an_error() {
    let _turn = take_turn();
    with_address_space(1 << 30, || {
        let (huge, x) = (1usize << 40, ones([1 << 18]));
        assert_out_of_memory(zeros([huge]).to_vec::<f32>());
        assert!(zeros([huge]).to_string().contains("out of memory"));
        assert_out_of_memory(eval(&jacobian(|x: &Array| x.sin())(&x)));
        assert_out_of_memory(eval(&hessian(|x: &Array| x.sin().sum(..))(&x)));
        assert_out_of_memory(eval(&vmap(|y: &Array| y * &x)(&x)));
        assert_out_of_memory(eval(&scan(|c: &Array, y: &Array| (c + y, c * y), &x, &x)));
        let looped = |x: &Array| iterate(huge, |x: &Array| x.sin(), x);
        assert_out_of_memory(eval(&grad(looped)(&array(1.0f32))));
        assert_out_of_memory(eval(&hybridize(|x: &Array| x.broadcast_to([1 << 18, 1 << 18]))(&x)));
        assert_out_of_memory(check_grads(|x: &Array| x.sum(..), &ones([1 << 24]), 1));
        assert_out_of_memory(array(vec![&vec![1.0f32; 1 << 18]; 1 << 18]).check());
        let variable = var("v", dims![], DType::F32);
        assert_out_of_memory(Graph::new([("y", &variable + ones([huge]).cumsum(0))]));
        let sparse = sparse::zeros(Storage::Csr, [1 << 18, 1 << 18], DType::F32);
        assert!(sparse.to_vec::<f32>().is_err());
        let many_axes = Array::zeros(vec![2; 26], DType::Bool).to_string();
        assert!(many_axes.contains("over the limit of 2^20"));

        // There is room for this once, but not twice.
        let half = Array::ones([512 << 20], DType::U8);
        assert_eq!(half.as_slice::<u8>()?.last(), Some(&1));
        assert_out_of_memory(half.to_vec::<u8>());
        assert_out_of_memory(half.to_ndarray::<u8>());
        assert_out_of_memory(Array::from(half.as_ndarray::<u8>()?).check());
        assert_out_of_memory(
            Array::from(half.as_ndarray::<u8>()?.slice(ndarray::s![..;-1])).check(),
        );
        assert_out_of_memory(half.copy().check());
        assert_out_of_memory(Graph::new([("y", &variable + &half)])?.try_to_json());
        assert_out_of_memory(Graph::from_json(&"{".repeat(2 << 20)));
        let mut state = half.clone();
        hybridize_mut(|state: &mut Array, (): &()| *state += 1)(&mut state, &());
        assert_out_of_memory(state.check());
        assert_eq!(state.recover().as_slice::<u8>()?.last(), Some(&1));

        // The block that it leaves in the pool makes way for others.
        drop((half, state));
        assert_eq!(Array::ones([256 << 20], DType::U8).to_vec::<u8>()?.last(), Some(&1));
        Ok(())
    });
}

/// Linux grants each of these arrays, and would kill the process that fills them all. The cap is
/// out of reach, and only keeps the machine safe if this test fails.
#[test]
fn results_that_together_exceed_the_machine_are_refused() {
    if fs::read_to_string("/proc/sys/vm/overcommit_memory").unwrap().trim() == "2" {
        return eprintln!("skipped: this system does not overcommit");
    }
    let all = reported("/proc/meminfo", "MemTotal:") + reported("/proc/meminfo", "SwapTotal:");
    let _turn = take_turn();
    with_address_space(3 * all, || {
        let results: Vec<_> = (0..16).map(|k| Array::full([all / 4], k, DType::U8)).collect();
        let message = eval(&results).unwrap_err().to_string();
        assert!(message.contains("in use, that is over the limit of"), "{message}");
        Ok(())
    });
}
