//! MXNet's exports: a symbol in JSON, and its arrays in a `.params` file.

mod call;
mod params;
mod symbol;
mod variables;

// The translations.
mod elementwise;
mod indexing;
mod layers;
mod losses;
mod recurrent;
mod reductions;
mod shapes;
mod windows;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{Model, Options, budget, error, files, refuse_unsupported};
use crate::{Array, Graph, Result};
use call::Call;
use symbol::{Node, Symbol};
use variables::Variables;

/// The most bytes in a symbol file.
const MAX_SYMBOL: u64 = 1 << 30;

/// Imports MXNet's symbol file and its parameters. Without those, the weights are inputs like any
/// other. The graph is that of inference.
///
/// ```no_run
/// # use jounce::prelude::*;
/// use jounce::import::{Options, mxnet};
///
/// let params = std::path::Path::new("resnet18_v1-0000.params");
/// let model = mxnet("resnet18_v1-symbol.json", Some(params), &Options::default())?;
/// let outputs = model.run([("data", &zeros([1, 3, 224, 224]))])?;
/// # Ok::<(), jounce::Error>(())
/// ```
pub fn mxnet(symbol: impl AsRef<Path>, params: Option<&Path>, options: &Options) -> Result<Model> {
    let symbol = files::read(symbol.as_ref(), MAX_SYMBOL)?;
    let params = params.map(|path| files::read(path, crate::io::MAX_FILE)).transpose()?;
    mxnet_from_bytes(&symbol, params.as_deref(), options)
}

/// Like [`mxnet`], from the contents of the files.
pub fn mxnet_from_bytes(symbol: &[u8], params: Option<&[u8]>, options: &Options) -> Result<Model> {
    options.limit(|| import(symbol, params, options))
}

fn import(symbol: &[u8], params: Option<&[u8]>, options: &Options) -> Result<Model> {
    budget::add_file(symbol.len() + params.map_or(0, <[u8]>::len));
    let symbol = Symbol::parse(symbol)?;
    let operators = symbol.nodes.iter().filter(|node| !node.is_variable());
    refuse_unsupported(operators.filter(|n| Rule::of(&n.op).is_none()).map(|n| n.op.clone()))?;
    let variables = symbol.nodes.iter().filter(|node| node.is_variable());
    let mut names: Vec<_> = variables.map(|node| node.name.as_str()).collect();
    let weights = params.map(|bytes| params::read(bytes, &names)).transpose()?;
    names.retain(|&name| weights.as_ref().is_none_or(|weights| !weights.contains_key(name)));
    options.check_names(&names)?;

    let mut variables = Variables::new(&symbol, weights, options);
    let mut graph = translate(&symbol, &mut variables)?;
    // A guessed shape has a name for each length. The weights settle some, such as the channels.
    if variables.settle_guesses(&graph)? {
        graph = translate(&symbol, &mut variables)?;
    }
    Ok(Model::new(graph, variables.into_weights()))
}

/// Translations, each under the names of its operators with spaces between them.
type Table<T> = &'static [(&'static str, T)];

type Single = fn(&mut Call) -> Result<Array>;
type Multiple = fn(&mut Call) -> Result<Vec<Array>>;

fn look_up<T: Copy>(table: Table<T>, op: &str) -> Option<T> {
    table.iter().find(|(names, _)| names.split(' ').any(|name| name == op)).map(|row| row.1)
}

/// How to translate an operator.
enum Rule {
    Unary(elementwise::Unary),
    Binary(elementwise::Binary),
    Single(Single),
    Multiple(Multiple),
}

impl Rule {
    fn of(op: &str) -> Option<Self> {
        const SINGLE: [Table<Single>; 7] = [
            elementwise::OPS,
            indexing::OPS,
            layers::OPS,
            losses::OPS,
            reductions::OPS,
            shapes::OPS,
            windows::OPS,
        ];
        const MULTIPLE: Table<Multiple> =
            &[("RNN", recurrent::rnn), ("SliceChannel split", indexing::split)];
        (SINGLE.into_iter().find_map(|table| look_up(table, op)).map(Self::Single))
            .or_else(|| look_up(MULTIPLE, op).map(Self::Multiple))
            .or_else(|| look_up(elementwise::UNARY, op).map(Self::Unary))
            .or_else(|| elementwise::Binary::of(op).map(Self::Binary))
    }

    fn apply(self, mut call: Call) -> Result<Vec<Array>> {
        let results = match self {
            Self::Unary(function) => vec![elementwise::unary(&mut call, function)?],
            Self::Binary(binary) => vec![binary.apply(&mut call)?],
            Self::Single(translate) => vec![translate(&mut call)?],
            Self::Multiple(translate) => translate(&mut call)?,
        };
        call.finish()?;
        results.iter().try_for_each(Array::check)?;
        Ok(results)
    }
}

fn translate(symbol: &Symbol, variables: &mut Variables) -> Result<Graph> {
    let mut results = Vec::with_capacity(symbol.nodes.len());
    for node in &symbol.nodes {
        // A variable has no rule. Its first user declares it, and may know its shape.
        let translated = match Rule::of(&node.op) {
            Some(rule) => rule.apply(Call::new(node, &results, variables)),
            None => Ok(Vec::new()),
        };
        results.push(translated.map_err(|fault| {
            let (op, name, cause) = (&node.op, &node.name, fault.cause);
            error(format!("in the {op} {name:?}, {cause}{}", variables.doubts()))
        })?);
    }
    let (mut outputs, mut taken) = (Vec::new(), BTreeSet::new());
    for &head in &symbol.heads {
        let mut name = output_name(&symbol.nodes[head.node], head.output);
        while !taken.insert(name.clone()) {
            name = format!("{name}_{}", outputs.len());
        }
        budget::add_bytes(name.len())?;
        outputs.push((name, variables.value(head, &results)?));
    }
    Graph::with_inputs(&variables.declared(), outputs).map_err(|fault| error(fault.cause))
}

/// The name that MXNet's `list_outputs` gives.
fn output_name(node: &Node, output: usize) -> String {
    let name = &node.name;
    match (node.op.as_str(), output) {
        ("null", _) => name.clone(),
        ("RNN", 1) => format!("{name}_state"),
        ("RNN", 2) => format!("{name}_state_cell"),
        ("SliceChannel" | "split", _) => format!("{name}_output{output}"),
        _ => format!("{name}_output"),
    }
}

type Weights = BTreeMap<String, Array>;
