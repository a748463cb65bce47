//! Times jounce on the workloads of `benches/peers/workloads.py`.
//!
//! `cargo bench --bench workloads -- [--json] [--profile] [--mode hybridize|eager|graph] [--scale K] [NAME...]`
//!
//! The name `further` stands for all those of `benches/peers/further.py`.

mod data;
mod formulas;
mod further;
mod measure;
mod networks;
mod resident;
mod timing;

use std::process::ExitCode;

use further::FURTHER;
use measure::{Bench, Measurement, Mode};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Workload = fn(&Bench) -> jounce::Result<Measurement>;

const WORKLOADS: &[(&str, Workload)] = &[
    ("tiny", formulas::tiny),
    ("gelu", formulas::gelu),
    ("softmax", formulas::softmax),
    ("layernorm_grad", formulas::layernorm_grad),
    ("matmul", formulas::matmul),
    ("mlp_step", networks::mlp_step),
    ("block_step", networks::block_step),
    ("hvp", networks::hvp),
    ("burgers_step", networks::burgers_step),
    ("kuramoto_step", networks::kuramoto_step),
    ("order6", formulas::order6),
    ("pair_forces", formulas::pair_forces),
    ("ode_grad", formulas::ode_grad),
    ("complex_grad", formulas::complex_grad),
];

struct Options {
    bench: Bench,
    json: bool,
    workloads: Vec<(&'static str, Workload)>,
}

fn parse(mut args: impl Iterator<Item = String>) -> Outcome<Options> {
    let mut bench = Bench { mode: Mode::Hybridize, scale: 1.0, profile: false };
    let (mut json, mut workloads) = (false, Vec::new());
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--bench" => {} // Cargo passes it to every benchmark.
            "--json" => json = true,
            "--profile" => bench.profile = true,
            "--mode" => {
                bench.mode = match args.next().as_deref() {
                    Some("hybridize") => Mode::Hybridize,
                    Some("eager") => Mode::Eager,
                    Some("graph") => Mode::Graph,
                    _ => return Err("--mode takes hybridize, eager or graph".into()),
                }
            }
            "--scale" => {
                let scale = args.next().and_then(|text| text.parse().ok());
                bench.scale =
                    scale.filter(|&k| k > 0.0).ok_or("--scale takes a positive number")?;
            }
            "further" => workloads.extend(FURTHER),
            name => workloads.push(find(name)?),
        }
    }
    if workloads.is_empty() {
        workloads = WORKLOADS.to_vec();
    }
    Ok(Options { bench, json, workloads })
}

fn find(name: &str) -> Outcome<(&'static str, Workload)> {
    let all = || WORKLOADS.iter().chain(FURTHER);
    all().copied().find(|workload| workload.0 == name).ok_or_else(|| {
        let names: Vec<_> = all().map(|workload| workload.0).collect();
        format!("there is no workload or option {name}; choose from {}", names.join(", ")).into()
    })
}

fn run() -> Outcome {
    let Options { bench, json, workloads } = parse(std::env::args().skip(1))?;
    let prints = jounce::distributed::rank() == 0;
    if prints && !json {
        println!("{:16}{:>14}{:>14}", "workload", "first, ms", "steady, µs");
    }
    for (name, workload) in workloads {
        let Measurement { first_ms, steady_us, peak_mib, check } = workload(&bench)?;
        if prints && json {
            let row = serde_json::json!({
                "name": name, "first_ms": first_ms, "steady_us": steady_us, "check": check,
                "peak_mib": peak_mib
            });
            println!("{row}");
        } else if prints {
            println!("{name:16}{first_ms:14.2}{steady_us:14.2}");
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
