//! The time of a steady call.

use std::hint::black_box;
use std::time::{Duration, Instant};

use jounce::{array, distributed};

const MIN_SAMPLES: usize = 5;
/// Reading the clock takes tens of nanoseconds, so shorter calls are timed several at once.
const MIN_SAMPLE_TIME: Duration = Duration::from_micros(20);

/// The median time of the calls made in about `budget`, in microseconds.
pub fn median_us<T>(
    budget: Duration,
    mut call: impl FnMut() -> jounce::Result<T>,
) -> jounce::Result<f64> {
    let (mut samples, mut calls) = (Vec::new(), 1u32);
    let mut spent = Duration::ZERO;
    while samples.len() < MIN_SAMPLES || spent < budget {
        let start = Instant::now();
        for _ in 0..calls {
            black_box(call()?);
        }
        let elapsed = longest(start.elapsed())?;
        spent += elapsed;
        if elapsed < MIN_SAMPLE_TIME {
            calls *= 2;
        } else {
            samples.push(elapsed.as_secs_f64() * 1e6 / f64::from(calls));
        }
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}

/// The longest time of any rank. Going by that, they all make the same number of calls.
fn longest(time: Duration) -> jounce::Result<Duration> {
    if distributed::size() == 1 {
        return Ok(time);
    }
    distributed::all_reduce_max(&array(time.as_secs_f64())).item().map(Duration::from_secs_f64)
}
