//! ONNX models. This file reads one and declares its inputs, `scope` walks its nodes, and `ops`
//! has a translation for each operator.

/// Refuses this form of an operator unless the condition holds.
macro_rules! supported {
    ($condition:expr, $($form:tt)+) => {
        if !$condition {
            return Err($crate::import::onnx::unsupported(format!($($form)+)));
        }
    };
}

mod declared;
mod node;
mod ops;
mod proto;
mod scope;
mod sizes;
mod survey;
mod tensor;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jounce_ir::MAX_RANK;
use prost::Message;
use prost::bytes::Bytes;

use super::{Model, Options, budget, error, files, refuse_unsupported};
use crate::{Array, DType, Dim, Error, Graph, Result, Shape, var};
use scope::{Importer, Scope};
use sizes::Value;
use tensor::Tensors;

/// Protobuf's own limit. Larger models keep their weights in other files.
const MAX_FILE: u64 = 2 << 30;

/// Imports an ONNX model.
///
/// Its symbolic sizes become named dimensions, and its float initialisers the weights. If it has
/// operators that are not supported, the error lists them all.
///
/// ```no_run
/// # use jounce::prelude::*;
/// let model = jounce::import::onnx("model.onnx", &Default::default())?;
/// let outputs = model.run([("image", &zeros([1, 3, 224, 224]))])?;
/// # Ok::<(), jounce::Error>(())
/// ```
pub fn onnx(path: impl AsRef<Path>, options: &Options) -> Result<Model> {
    let path = path.as_ref();
    options.limit(|| import(path, options))
}

fn import(path: &Path, options: &Options) -> Result<Model> {
    let bytes = files::read(path, MAX_FILE)?;
    budget::add_file(bytes.len());
    survey::check(&bytes)?;
    let malformed = |cause: String| {
        error(format!("{} is truncated or is not an ONNX model: {cause}", path.display()))
    };
    let file = proto::Model::decode(Bytes::from(bytes)).map_err(|e| malformed(e.to_string()))?;
    let graph = file.graph.as_ref().ok_or_else(|| malformed("it has no graph".into()))?;
    if file.opsets.is_empty() {
        return Err(malformed("it names no opset".into()));
    }

    let tensors = Tensors::of(path);
    let stored = initializers(graph, &tensors)?;
    let names: BTreeSet<_> = stored.iter().map(|(name, _)| *name).collect();
    let declared: Vec<_> = graph.inputs.iter().filter(|x| !names.contains(&*x.name)).collect();
    let inputs = inputs(&declared, options)?;
    let weights = stored.iter().filter_map(|(name, array)| {
        let array = array.as_ref().ok().filter(|array| array.dtype().is_differentiable())?;
        Some((name.to_string(), array.clone()))
    });

    let importer = Importer::new(tensors, &file.functions, weights.collect());
    let mut scope = Scope::new(&importer, &file.opsets);
    scope.declarations = graph.outputs.iter().map(|info| (&*info.name, info)).collect();
    for (name, array) in inputs.iter().cloned().chain(stored) {
        let weight = importer.weights.get(name).map(|w| var(name, w.dims().clone(), w.dtype()));
        scope.define(name, weight.map_or(array, Ok).map(Value::from));
    }
    let outputs = scope.run(&graph.nodes).and_then(|()| outputs(graph, &scope));
    drop(scope);
    refuse_unsupported(importer.unsupported(&graph.nodes))?;

    let is_open = |(name, _): &(&str, _)| !options.values.contains_key(*name);
    let open = inputs.into_iter().filter(is_open).map(|(name, array)| of_value(name, array));
    let graph = Graph::with_inputs(&open.collect::<Result<Vec<_>>>()?, outputs?)?;
    Ok(Model::new(graph, importer.weights))
}

/// An array by name. One of an unsupported type holds the refusal, for the operator that uses it.
type Named<'a> = (&'a str, Result<Array>);

fn initializers<'a>(graph: &'a proto::Graph, tensors: &Tensors) -> Result<Vec<Named<'a>>> {
    budget::add_nodes(graph.initializers.len() + graph.sparse_initializers.len())?;
    let dense = graph.initializers.iter().map(|t| deferred(&t.name, tensors.read(t)));
    let sparse = graph.sparse_initializers.iter().flat_map(|tensor| &tensor.values);
    dense.chain(sparse.map(|t| deferred(&t.name, Err(unsupported("sparse tensors"))))).collect()
}

/// Fails at once on anything but a refusal.
fn deferred(name: &str, array: Result<Array>) -> Result<Named<'_>> {
    match array {
        Err(fault) if !is_unsupported(&fault) => Err(fault),
        array => Ok((name, array)),
    }
}

/// A variable for each input, or the value that the options fix.
fn inputs<'a>(declared: &[&'a proto::ValueInfo], options: &Options) -> Result<Vec<Named<'a>>> {
    options.check_names(&declared.iter().map(|input| input.name.as_str()).collect::<Vec<_>>())?;
    budget::add_nodes(declared.len())?;
    // A size that the options give for one input holds for the others that share its name.
    let mut sizes = BTreeMap::new();
    for input in declared {
        let dims = input.dims().unwrap_or_default();
        budget::check_name(&input.name)?;
        dims.iter().try_for_each(|dim| budget::check_name(&dim.name))?;
        ensure!(dims.len() <= MAX_RANK, "the input {:?} has over {MAX_RANK} axes", input.name);
        if let (Some(shape), Some(given)) = (declared_shape(input), given_shape(input, options)?) {
            let pairs = || shape.iter().zip(given.iter());
            let fits = |(dim, size): (&Dim, &Dim)| dim.fixed().is_none() || dim == size;
            ensure!(
                shape.rank() == given.rank() && pairs().all(fits),
                "the input {:?} is declared as {shape}, which does not fit {given}",
                input.name
            );
            for (dim, size) in pairs() {
                sizes.extend(dim.names().into_iter().map(|name| (name.to_owned(), size.clone())));
            }
        }
    }
    declared.iter().map(|info| deferred(&info.name, input(info, options, &sizes))).collect()
}

fn input(
    info: &proto::ValueInfo,
    options: &Options,
    sizes: &BTreeMap<String, Dim>,
) -> Result<Array> {
    let (name, dtype) = (&info.name, declared_dtype(info)?);
    if let Some(value) = options.values.get(name) {
        let given = value.try_dtype()?;
        ensure!(given == dtype, "the input {name:?} is {dtype}, but its value is {given}");
        return Ok(value.clone());
    }
    let sized = |shape: Shape| {
        shape.iter().map(|dim| dim.substitute(&|name| sizes.get(name).cloned())).collect()
    };
    let shape = given_shape(info, options)?.cloned().or_else(|| declared_shape(info).map(sized));
    let no_shape = || error(format!("the input {name:?} has no shape: {GIVE_SHAPES}"));
    let array = var(name, shape.ok_or_else(no_shape)?, dtype);
    array.check().map_err(|fault| error(format!("the input {name:?}: {}", fault.cause)))?;
    Ok(array)
}

fn given_shape<'a>(info: &proto::ValueInfo, options: &'a Options) -> Result<Option<&'a Shape>> {
    let of_value = options.values.get(&info.name).map(Array::try_dims).transpose()?;
    Ok(of_value.or(options.shapes.get(&info.name)))
}

fn declared_dtype(info: &proto::ValueInfo) -> Result<DType> {
    let ty = info.tensor().ok_or_else(|| unsupported("sequences, maps and optionals"))?;
    tensor::dtype(ty.dtype.into())
}

/// A size that the file leaves unknown gets a name of its own, such as `image_0`.
fn declared_shape(info: &proto::ValueInfo) -> Option<Shape> {
    let dim = |(axis, dim): (usize, &proto::Dim)| match (dim.value, dim.name.as_str()) {
        (Some(size @ 0..), _) => Dim::int(size),
        (_, "" | "?" | "None" | "-1") => Dim::named(&format!("{}_{axis}", info.name)),
        (_, name) => Dim::named(name),
    };
    Some(info.dims()?.iter().enumerate().map(dim).collect())
}

fn outputs(graph: &proto::Graph, scope: &Scope) -> Result<Vec<(String, Array)>> {
    let output = |info: &proto::ValueInfo| {
        let name = &info.name;
        let array = of_value(name, scope.get(name).map(|value| value.array))?;
        let (found, declared) = (array.dtype(), declared_dtype(info).unwrap_or(array.dtype()));
        ensure!(found == declared, "the output {name:?} is {found}, but is declared as {declared}");
        Ok((name.clone(), array))
    };
    graph.outputs.iter().map(output).collect()
}

/// Blames a value for its unsupported type, where no operator can take the blame.
fn of_value(name: &str, array: Result<Array>) -> Result<Array> {
    array.map_err(|fault| match is_unsupported(&fault) {
        true => error(format!("{name:?} needs {}, which are not supported", fault.cause)),
        false => fault,
    })
}

const GIVE_SHAPES: &str = "give the inputs' shapes with --shape or Options::shape";

const UNSUPPORTED: &str = "unsupported";

/// The refusal of a form that is valid ONNX. The walk adds the operator's name, and goes on.
fn unsupported(form: impl Into<String>) -> Error {
    Error::new(UNSUPPORTED, form)
}

fn is_unsupported(fault: &Error) -> bool {
    fault.op == UNSUPPORTED
}
