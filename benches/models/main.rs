//! Times jounce on the models of `benches/peers/models.py`. It downloads them once.
//!
//! `cargo bench --bench models -- [--json] [--profile] [NAME...]`
//!
//! A name stands for every case that starts with it.

#[path = "../workloads/data.rs"]
#[allow(dead_code, reason = "the workloads need more")]
mod data;
mod language;
mod measure;
#[path = "../workloads/timing.rs"]
mod timing;
mod vision;

use std::process::ExitCode;

use measure::{Bench, Measurement};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Case = fn(&Bench) -> Outcome<Measurement>;

const CASES: &[(&str, Case)] = &[
    ("resnet18_1", |bench| vision::resnet18(bench, 1)),
    ("resnet18_8", |bench| vision::resnet18(bench, 8)),
    ("conv_step", vision::conv_step),
    ("depthwise", vision::depthwise),
    ("distilgpt2", language::distilgpt2),
    ("minilm_1x16", language::minilm::<1, 16>),
    ("minilm_1x128", language::minilm::<1, 128>),
    ("minilm_8x64", language::minilm::<8, 64>),
];

fn run() -> Outcome {
    let (mut bench, mut json, mut cases) = (Bench { profile: false }, false, Vec::new());
    for arg in std::env::args().skip(1) {
        match arg.as_str() {
            "--bench" => {} // Cargo passes it to every benchmark.
            "--json" => json = true,
            "--profile" => bench.profile = true,
            name => cases.extend(find(name)?),
        }
    }
    if !json {
        println!("{:16}{:>14}{:>14}", "model", "first, ms", "steady, ms");
    }
    for (name, case) in if cases.is_empty() { CASES } else { &cases } {
        let Measurement { first_ms, steady_ms, check } = case(&bench)?;
        if json {
            let row = serde_json::json!({
                "name": name, "first_ms": first_ms, "steady_ms": steady_ms, "check": check
            });
            println!("{row}");
        } else {
            println!("{name:16}{first_ms:14.2}{steady_ms:14.2}");
        }
    }
    Ok(())
}

fn find(prefix: &str) -> Outcome<Vec<(&'static str, Case)>> {
    let found: Vec<_> = CASES.iter().copied().filter(|case| case.0.starts_with(prefix)).collect();
    if found.is_empty() {
        let names = CASES.iter().map(|case| case.0).collect::<Vec<_>>().join(", ");
        return Err(format!("there is no model or option {prefix}; choose from {names}").into());
    }
    Ok(found)
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
