//! A checkpoint bounds the memory of a long loop's gradient. This is a binary of its own with one
//! test, because it measures the whole process.

use jounce::prelude::*;

/// The most bytes that this process has had in memory.
fn peak_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<usize>().ok()? * 1024)
}

const WIDTH: usize = 32;

/// Differentiates Euler's method for `x' = -x²` up to time 1, and returns the peak afterwards.
fn peak_after_gradient(steps: usize, checkpointed: bool) -> usize {
    let h = 1.0 / steps as f64;
    let solve = |x: &Array| iterate(steps, |x: &Array| x - x * x * h, x).sum(..);
    let x = array([1.0f64; WIDTH]).to(&Device::CPU);
    let gradient = if checkpointed { grad(checkpoint(solve))(&x) } else { grad(solve)(&x) };

    let (_, slope) =
        (0..steps).fold((1.0, 1.0), |(x, slope), _| (x - x * x * h, slope * (1.0 - 2.0 * x * h)));
    for found in gradient.to_vec::<f64>().unwrap() {
        assert!((found - slope).abs() < 1e-10, "{found} is not {slope}");
    }
    peak_bytes().unwrap()
}

#[test]
fn a_checkpoint_keeps_the_square_root_of_the_steps() {
    if peak_bytes().is_none() {
        eprintln!("skipped: there is no /proc/self/status to read the memory use from");
        return;
    }
    peak_after_gradient(1000, false);
    let start = peak_after_gradient(1000, true);
    let all_states = 100_000 * WIDTH * size_of::<f64>();
    // Blocks keep 632 of the states. The rest of the allowance is for the compiler.
    let blocks = peak_after_gradient(100_000, true) - start;
    assert!(blocks < all_states / 10, "the peak grew by {blocks} bytes");
    let whole = peak_after_gradient(100_000, false) - start;
    assert!(whole > all_states / 2, "the peak grew by only {whole} bytes");
}
