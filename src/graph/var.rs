//! Variables, and the graph of the arrays that depend on them.

use std::collections::BTreeMap;

use jounce_ir::{
    Binary, Builder, DType, Error, Graph, Model, Op, Result, Shape, Storage, Type, Value,
};
use jounce_kernels::Device;

use super::constants::parts;
use crate::array::{Array, Node, Source, named};
use crate::eager;
use crate::region::Region;
use crate::stream::{add_draws, advance};
use crate::tape::Tape;
use crate::trace::{close, next_serial};

/// Makes a [`Shape`] from numbers, names and [`Dim`](crate::Dim)s: `dims!["batch", 784]`.
#[macro_export]
macro_rules! dims {
    ($($dim:expr),* $(,)?) => {
        <$crate::Shape as ::core::iter::FromIterator<$crate::Dim>>::from_iter(
            [$(<$crate::Dim as ::core::convert::From<_>>::from($dim)),*]
        )
    };
}

/// A symbolic array: a named input of a [`Graph`](crate::Graph). Every op takes it, and returns
/// another symbolic array.
#[track_caller]
pub fn var(name: &str, shape: Shape, dtype: DType) -> Array {
    sparse_var(name, shape, dtype, Storage::Dense)
}

/// Like [`var`](crate::var), for an input that has this storage. One program serves it whatever its
/// count of entries.
///
/// ```
/// # use jounce::prelude::*;
/// let x = sparse::var("x", dims!["batch", 2], DType::F32, Storage::Csr);
/// let graph = Graph::new([("y", x * 2.0)])?;
/// let outputs = graph.run([("x", &array([[0.0f32, 3.0]]).to_storage(Storage::Csr))])?;
/// assert_eq!(outputs["y"].data().to_vec::<f32>()?, [6.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn sparse_var(name: &str, shape: Shape, dtype: DType, storage: Storage) -> Array {
    named("var", || {
        let ty = Type { dtype, shape, storage };
        ty.check().map_err(|cause| Error::new("var", cause))?;
        let source = Source::Variable { name: name.into(), serial: next_serial() };
        let mut node = Node::new(ty, source);
        node.lineage.symbolic = true;
        Ok(Array::new(node))
    })
}

/// A graph, and what its inputs are: the named ones, a counter if it draws, and the constants.
pub(super) struct Lifted {
    pub(super) ir: Graph,
    pub(super) inputs: Vec<String>,
    pub(super) draws: u32,
    pub(super) constants: Vec<Array>,
    pub(super) device: Option<Device>,
}

/// The graph of `outputs`, with `kept` among its inputs. Variables with one name are one input.
pub(super) fn lift(kept: &[Array], outputs: &[Array]) -> Result<Lifted> {
    kept.iter().try_for_each(Array::check)?;
    if let Some(other) = kept.iter().find(|array| variable(array).is_none()) {
        return Err(Error::new("graph", format!("the input ({}) is not a var", other.0.ty)));
    }
    let varies = |node: &Node| node.lineage.symbolic || node.is_drawing();
    let is_input =
        |node: &Node| matches!(node.source, Source::Variable { .. }) || node.is_computed();
    outputs.iter().try_for_each(require_untraced)?;
    eager::compute(&early_draws(outputs)?)?;
    let outputs: Vec<_> = outputs.iter().collect();
    let Region { graph, operands: inputs, placement } = close(&[], &outputs, varies, is_input)?;

    let mut variables: Vec<_> = inputs.iter().chain(kept).filter_map(variable).collect();
    variables.sort_by_key(|&(serial, ..)| serial);
    let (mut builder, mut values, mut names) = (Builder::default(), BTreeMap::new(), Vec::new());
    for (_, name, ty) in variables {
        let value = *values.entry(name).or_insert_with(|| {
            names.push(name.to_owned());
            builder.input(ty.clone())
        });
        if builder.ty(value) != ty {
            let cause = format!("the variable {name:?} is both {} and {ty}", builder.ty(value));
            return Err(Error::new("graph", cause));
        }
    }

    let mut constants = Vec::new();
    let (draws, counters) = join_counters(&inputs, &mut builder, &mut constants)?;
    let argument = |input: &Array| match &input.0.source {
        Source::Variable { name, .. } => Ok(values[&**name]),
        Source::Counter { serial, .. } => Ok(counters[serial]),
        _ => {
            // Downloaded here, so that saving the graph needs nothing of its device.
            parts(input)?.iter().try_for_each(|part| part.value()?.bytes().map(drop))?;
            constants.push(input.bare_value()?);
            Ok(builder.input(input.0.ty.clone()))
        }
    };
    let arguments = inputs.iter().map(argument).collect::<Result<Vec<_>>>()?;
    let outputs = builder.inline(&graph, &arguments)?;
    Ok(Lifted {
        ir: builder.finish(outputs),
        inputs: names,
        draws,
        constants,
        device: placement.device,
    })
}

/// The pending random arrays that were drawn before the first variable was declared. They are data,
/// such as initial weights, and not part of what each run does.
fn early_draws(outputs: &[Array]) -> Result<Vec<Array>> {
    Tape::with(|tape| {
        outputs.iter().filter(|y| y.0.is_drawing()).try_for_each(|y| tape.add_output(y))?;
        tape.walk(|node| node.is_computed() || matches!(node.source, Source::Variable { .. }))?;
        let Some(first) = tape.inputs().filter_map(variable).map(|found| found.0).min() else {
            return Ok(Vec::new());
        };
        let (mut is_late, mut early) = (vec![false; tape.len()], Vec::new());
        for position in tape.topological_order() {
            let node = &tape.steps[position].array.0;
            is_late[position] = node.lineage.symbolic
                || matches!(node.source, Source::Counter { serial, .. } if serial > first)
                || tape.operands(position).any(|operand| is_late[operand]);
            let used = tape.operands(position).filter(|&p| is_late[position] && !is_late[p]);
            early.extend(used.map(|operand| tape.steps[operand].array.clone()));
        }
        early.retain(|array| array.0.is_drawing());
        Ok(early)
    })
}

/// Derives the counters among `inputs` from one new input, in the order in which they were taken.
/// Returns the number of draws, and each counter by its serial number.
fn join_counters(
    inputs: &[Array],
    builder: &mut Builder,
    constants: &mut Vec<Array>,
) -> Result<(u32, BTreeMap<u64, Value>)> {
    let counter = |input: &Array| match input.0.source {
        Source::Counter { serial, count } => Some((serial, count)),
        _ => None,
    };
    let (mut draws, mut first, mut counters) = (0, None, BTreeMap::new());
    for (serial, count) in inputs.iter().filter_map(counter).collect::<BTreeMap<_, _>>() {
        let mut value = builder.input(Model::counter_type());
        if let Some(first) = first {
            constants.push(advance(draws));
            value = builder.apply(Op::Binary(Binary::Add), &[first, value]);
        }
        first.get_or_insert(value);
        counters.insert(serial, value);
        draws = add_draws(draws, count)?;
    }
    Ok((draws, counters))
}

/// A graph keeps only the values of arrays, so a transform around it would silently find zeros.
pub(super) fn require_untraced(array: &Array) -> Result<()> {
    if array.0.lineage.trace == 0 {
        return Ok(());
    }
    let cause = format!(
        "the array ({}) depends on the argument of a traced function, whose derivative would be \
         lost; make that a var, and pass it to Graph::run",
        array.0.ty
    );
    Err(Error::new("graph", cause))
}

fn variable(array: &Array) -> Option<(u64, &str, &Type)> {
    match &array.0.source {
        Source::Variable { name, serial } => Some((*serial, name, &array.0.ty)),
        _ => None,
    }
}
