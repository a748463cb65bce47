//! Timing a function through each front end.

use std::hint::black_box;
use std::time::{Duration, Instant};

use jounce::prelude::*;

use crate::resident;
use crate::timing::median_us;

const STEADY_TIME: Duration = Duration::from_secs(1);
const PROFILED_CALLS: usize = 20;

#[derive(Clone, Copy)]
pub enum Mode {
    Hybridize,
    Eager,
    Graph,
}

pub struct Bench {
    pub mode: Mode,
    /// The factor on each workload's batch or element count.
    pub scale: f64,
    /// Whether to print a profile of some steady calls to stderr.
    pub profile: bool,
}

pub struct Measurement {
    /// From the untraced function to its first result, with every cache empty.
    pub first_ms: f64,
    /// The median call, until all its outputs are computed.
    pub steady_us: f64,
    /// The most memory that the calls add to the process, where that is known.
    pub peak_mib: Option<f64>,
    /// The sum of absolute values of each output.
    pub check: Vec<f64>,
}

impl Bench {
    pub fn scaled(&self, size: usize) -> usize {
        (self.scale * size as f64) as usize
    }

    pub fn time<X: Tree, Y: Tree>(&self, inputs: X, f: impl Fn(&X) -> Y) -> Result<Measurement> {
        eval(&inputs)?;
        jounce::clear_caches();
        let idle = resident::restart_peak();
        let start = Instant::now();
        let measurement = match self.mode {
            Mode::Eager => self.time_calls(start, || Ok(f(black_box(&inputs)))),
            Mode::Hybridize => {
                let f = hybridize(f);
                self.time_calls(start, || Ok(f(black_box(&inputs))))
            }
            Mode::Graph => {
                let bindings: Vec<_> = numbered("x").zip(inputs.leaves()).collect();
                let graph = graph_of(f, &inputs)?;
                self.time_calls(start, || {
                    graph.run(bindings.iter().map(|(name, x)| (name.as_str(), *x)))
                })
            }
        }?;
        let peak_mib = resident::peak_mib().zip(idle).map(|(peak, idle)| peak - idle);
        Ok(Measurement { peak_mib, ..measurement })
    }

    /// Times the first call from `start`, then the steady ones.
    fn time_calls<Y: Tree>(
        &self,
        start: Instant,
        call: impl Fn() -> Result<Y>,
    ) -> Result<Measurement> {
        let complete = || call().and_then(|outputs| eval(&outputs).map(|()| outputs));
        let outputs = complete()?;
        let first_ms = start.elapsed().as_secs_f64() * 1e3;
        let total = |output: &Array| output.astype(DType::Complex128).abs().sum(..).item();
        let check = outputs.leaves().into_iter().map(total).collect::<Result<_>>()?;

        let steady_us = median_us(STEADY_TIME, complete)?;
        if self.profile {
            // Eager mode compiles again for its first profile, to name the right lines.
            jounce::profile(complete);
            let calls = || (0..PROFILED_CALLS).try_for_each(|_| complete().map(drop));
            eprintln!("{}", jounce::profile(calls));
        }
        Ok(Measurement { first_ms, steady_us, peak_mib: None, check })
    }
}

/// The graph of `f`, on variables `x0`, `x1`, ... with the types of the leaves of `inputs`.
fn graph_of<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, inputs: &X) -> Result<Graph> {
    let mut names = numbered("x");
    let variable = |x: &Array| var(&names.next().expect("endless"), x.dims().clone(), x.dtype());
    let outputs = f(&inputs.map(variable));
    Graph::new(numbered("y").zip(outputs.leaves().into_iter().cloned()))
}

fn numbered(prefix: &str) -> impl Iterator<Item = String> {
    (0..).map(move |i| format!("{prefix}{i}"))
}
