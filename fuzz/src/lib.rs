//! What the fuzz targets share: first inputs, a file to read from, and checks of what was accepted.

pub mod words;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jounce_ir::{Control, Graph, Model, Op, Type, random};
use jounce_kernels::{Buffer, Device, Program};
use tempfile::TempDir;

/// Adds first inputs to a target's corpus.
pub fn seed(target: &str, inputs: impl IntoIterator<Item: AsRef<[u8]>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, input) in inputs.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), input).unwrap();
    }
}

/// The contents of the files in a folder of the repository whose names end so.
pub fn fixtures(folder: &str, ending: &str) -> impl Iterator<Item = Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(move |path| path.to_string_lossy().ends_with(ending)).map(|p| fs::read(p).unwrap())
}

/// The stored graphs among the fixtures, and some random ones.
pub fn models() -> impl Iterator<Item = Model> {
    let stored = fixtures("ir/src/json", ".json");
    let stored = stored.map(|json| Model::from_json(str::from_utf8(&json).unwrap()).unwrap());
    stored.chain((0..100).map(|seed| {
        let (graph, _) = random::graph(seed);
        let names = |prefix, count| (0..count).map(|i| format!("{prefix}{i}")).collect();
        let inputs = names('x', graph.inputs().len());
        let outputs = names('y', graph.outputs().len());
        Model { graph, inputs, draws: 0, constants: Vec::new(), outputs }
    }))
}

/// A file with these bytes, alone in its folder.
pub fn file(bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    let path = FOLDER.path().join("input");
    fs::write(&path, bytes).unwrap();
    path
}

/// Checks that a graph can be saved, and that what is saved loads as the same graph.
pub fn assert_round_trip(graph: &jounce::Graph) {
    let json = graph.to_json();
    assert_eq!(jounce::Graph::from_json(&json).unwrap().to_json(), json);
}

/// Compiles a graph that is sure to end soon, and runs it on zeros. Either may give an error.
pub fn run_if_small(graph: &Graph) {
    if !is_small(graph) {
        return;
    }
    let Ok(program) = Program::compile(graph, Device::CPU) else { return };
    let zeros = |&input| {
        let ty = graph.ty(input);
        let len = ty.shape.elements().fixed().unwrap() * ty.dtype.size();
        Buffer::from_bytes(&vec![0; len]).unwrap()
    };
    let inputs: Vec<_> = graph.inputs().iter().map(zeros).collect();
    let _ = program.run(&inputs.iter().collect::<Vec<_>>());
}

fn is_small(graph: &Graph) -> bool {
    let is_short = |ty: &Type| {
        let elements = |sizes: Vec<usize>| {
            sizes.iter().fold(1usize, |product, &size| product.saturating_mul(size.max(1)))
        };
        ty.shape.fixed().is_some_and(|sizes| elements(sizes) <= 10_000)
    };
    let takes_few_steps = |control: &Control| match control {
        Control::While { .. } => false,
        Control::Scan { len, .. } => len.fixed().is_some_and(|len| len <= 16),
        _ => true,
    };
    let ends_soon = |op: &Op| {
        !matches!(op, Op::Control(control) if !takes_few_steps(control))
            && op.regions().all(|region| is_small(region))
    };
    let results = graph.nodes().iter().flat_map(|node| node.results());
    graph.inputs().iter().copied().chain(results).all(|value| is_short(graph.ty(value)))
        && graph.nodes().iter().all(|node| ends_soon(&node.op))
}
