//! The `jounce` command: imports, runs, differentiates and inspects stored graphs.

mod arguments;
mod bench;
mod import;
mod inputs;
mod show;
mod stored;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand, ValueEnum};
use jounce::{Device, Target};

use arguments::ShapeArgs;
use inputs::InputArgs;
use stored::Stored;
use terminal::print;

/// Imports, runs, differentiates and inspects array graphs.
///
/// A graph is NAME.json, and its weights lie beside it as NAME.safetensors.
#[derive(Parser)]
#[command(name = "jounce", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Convert an ONNX or MXNet model to a graph and its weights
    Import(import::Import),
    /// Compute a graph's outputs
    Run(Run),
    /// Write the graph of the gradient of an output's sum; it has an output X_grad for each X
    Grad(Grad),
    /// Show a graph's inputs, outputs and fused kernels, as text or a picture
    Show(show::Show),
    /// Print the code of a graph's kernels
    Emit(Emit),
    /// Time a graph, or some built-in cases
    Bench(bench::Bench),
    /// List the devices that --device takes
    Devices,
}

fn main() -> ExitCode {
    let done = match Cli::parse().command {
        Command::Import(import) => import.execute(),
        Command::Run(run) => run.execute(),
        Command::Grad(grad) => grad.execute(),
        Command::Show(show) => show.execute(),
        Command::Emit(emit) => emit.execute(),
        Command::Bench(bench) => bench.execute(),
        Command::Devices => list_devices(),
    };
    match done {
        Ok(()) | Err(Failure::NoReader) => ExitCode::SUCCESS,
        Err(Failure::Message(message)) => {
            terminal::report(&message);
            ExitCode::FAILURE
        }
    }
}

/// Why the command stops early.
enum Failure {
    Message(String),
    /// What read the output has had enough, as `head` does.
    NoReader,
}

type Result<T = (), E = Failure> = std::result::Result<T, E>;

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Message(message)
    }
}

/// The op and the line are those of this program, and would mean nothing to its user.
impl From<jounce::Error> for Failure {
    fn from(error: jounce::Error) -> Self {
        Self::Message(error.cause)
    }
}

#[derive(Args)]
struct Run {
    /// The graph
    #[arg(value_name = "NAME.json")]
    graph: PathBuf,
    #[command(flatten)]
    inputs: InputArgs,
    /// Where the outputs go: npz, safetensors, or npy if there is just one
    #[arg(short, long, value_name = "OUT.npz")]
    output: PathBuf,
}

impl Run {
    fn execute(self) -> Result {
        let stored = Stored::read(&self.graph)?;
        let sources: Vec<_> = stored.files().into_iter().chain(self.inputs.files()).collect();
        stored::refuse_to_overwrite(&self.output, &sources)?;
        let extension = self.output.extension().and_then(|end| end.to_str());
        let names = stored.graph.outputs();
        if extension == Some("npy") && names.len() != 1 {
            return Err(format!("an npy file cannot hold the outputs {names:?}; use npz").into());
        }
        let inputs = inputs::complete(&stored.graph, self.inputs.read(&stored)?)?;
        let outputs = inputs::run(&stored.graph, &self.inputs.place(inputs)?)?;
        Ok(match extension {
            Some("safetensors") => jounce::io::save(&self.output, &outputs),
            Some("npy") => jounce::io::save_npy(&self.output, &outputs[&names[0]]),
            _ => jounce::io::save_npz(&self.output, &outputs),
        }?)
    }
}

#[derive(Args)]
struct Grad {
    /// The graph
    #[arg(value_name = "NAME.json")]
    graph: PathBuf,
    /// The output to differentiate
    #[arg(long, value_name = "OUTPUT")]
    of: String,
    /// The inputs or weights to differentiate with respect to
    #[arg(long, value_name = "INPUT", num_args = 1.., required = true)]
    wrt: Vec<String>,
    /// Where the new graph goes; the weights are copied beside it
    #[arg(short, long, value_name = "NEW.json")]
    output: PathBuf,
}

impl Grad {
    fn execute(self) -> Result {
        let stored = Stored::read(&self.graph)?;
        let gradient = stored.graph.gradient(&self.of, self.wrt.iter().map(String::as_str))?;
        stored::write(&self.output, &gradient, &stored.weights, &stored.files())
    }
}

#[derive(Args)]
struct Emit {
    /// The graph
    #[arg(value_name = "NAME.json")]
    graph: PathBuf,
    /// The language
    #[arg(long)]
    target: Language,
    #[command(flatten)]
    shapes: ShapeArgs,
}

#[derive(Clone, ValueEnum)]
enum Language {
    Clif,
    Ptx,
    Wgsl,
}

impl Emit {
    fn execute(self) -> Result {
        let stored = Stored::read(&self.graph)?;
        let target = match self.target {
            Language::Clif => Target::Clif,
            Language::Ptx => Target::Ptx,
            Language::Wgsl => Target::Wgsl,
        };
        let shapes = self.shapes.of_every_input(&stored.graph, &stored.weights)?;
        print(&stored.graph.emit(target, shapes)?)
    }
}

fn list_devices() -> Result {
    let lines = Device::list().into_iter().map(|(name, model)| format!("{name:8}{model}\n"));
    print(&lines.collect::<String>())
}
