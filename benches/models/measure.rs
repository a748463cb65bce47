//! Timing one call of a model.

use std::time::{Duration, Instant};

use jounce::prelude::*;

use crate::Outcome;
use crate::timing::median_us;

const STEADY_TIME: Duration = Duration::from_secs(2);
const PROFILED_CALLS: usize = 10;
/// The most elements of each output that are compared with the peers'.
const SAMPLES: usize = 64;

pub struct Bench {
    /// Whether to print a profile of some steady calls to stderr.
    pub profile: bool,
}

pub struct Measurement {
    /// The first call, which compiles.
    pub first_ms: f64,
    /// The median call, until all its outputs are computed.
    pub steady_ms: f64,
    /// Evenly spaced elements of the first call's outputs.
    pub check: Vec<f64>,
}

impl Bench {
    /// The weights and inputs must have been computed.
    pub fn time<Y: Tree>(&self, mut call: impl FnMut() -> Result<Y>) -> Outcome<Measurement> {
        let mut complete = || call().and_then(|outputs| eval(&outputs).map(|()| outputs));
        jounce::clear_caches();
        let start = Instant::now();
        let outputs = complete()?;
        let first_ms = start.elapsed().as_secs_f64() * 1e3;
        let mut check = Vec::new();
        for output in outputs.leaves() {
            let values = output.astype(DType::F64).to_vec::<f64>()?;
            // An odd step does not come back to one column of an even width.
            check.extend(values.iter().step_by(values.len().div_ceil(SAMPLES) | 1));
        }

        let steady_ms = median_us(STEADY_TIME, &mut complete)? / 1e3;
        if self.profile {
            let calls = || (0..PROFILED_CALLS).try_for_each(|_| complete().map(drop));
            eprintln!("{}", jounce::profile(calls));
        }
        Ok(Measurement { first_ms, steady_ms, check })
    }
}
