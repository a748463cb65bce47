//! From the IR to the layout of a file.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustc_hash::FxHashMap;
use serde_json::Value as Json;

use super::schema::{self, MAX_EXACT, VERSION};
use crate::attributes::Attributes;
use crate::text::literal;
use crate::{Constraint, Dim, Graph, Kind, MAX_NESTING, Model, Op, Scalar, Slide, Tensor, Type};

pub fn model(model: &Model) -> schema::Model {
    // Calls too deep to load again are inlined, which leaves the function as it is. Inference
    // holds all other regions to the limit.
    let too_deep = model.graph.depth > MAX_NESTING;
    let flat = too_deep.then(|| model.graph.with_dims(&Dim::clone).ok()).flatten();
    schema::Model {
        version: VERSION,
        inputs: model.inputs.clone(),
        outputs: model.outputs.clone(),
        draws: model.draws.try_into().ok(),
        graph: graph(flat.as_ref().unwrap_or(&model.graph)),
        constants: model.constants.iter().map(tensor).collect(),
    }
}

fn graph(graph: &Graph) -> schema::Graph {
    let mut numbers = vec![0; graph.value_count()];
    graph.inputs().iter().enumerate().for_each(|(i, input)| numbers[input.index()] = i);
    let mut count = graph.inputs().len();
    let mut nodes = Vec::new();
    // Calls that differ only in the origins inside them are one node once loaded. They are merged
    // here too, or a second export would differ from the first. Collectives never are.
    let mut written = FxHashMap::default();
    for live in graph.live_nodes() {
        let args = live.operands.iter().map(|operand| numbers[operand.index()]).collect();
        let key = (node(&live.op, args), live.op.communicates().then_some(nodes.len()));
        let first = *written.entry(key).or_insert_with_key(|(node, _)| {
            nodes.push(node.clone());
            count += live.results().len();
            count - live.results().len()
        });
        live.results().zip(first..).for_each(|(result, number)| numbers[result.index()] = number);
    }
    schema::Graph {
        inputs: graph.inputs().iter().map(|&input| ty(graph.ty(input))).collect(),
        nodes,
        constraints: graph.constraints().iter().map(|Constraint(a, b)| [a, b].map(dim)).collect(),
        outputs: graph.outputs().iter().map(|output| numbers[output.index()]).collect(),
    }
}

fn node(op: &Op, args: Vec<usize>) -> schema::Node {
    // Only the ops that lowering emits have a `bound` or a `cause`, and they are never stored.
    let a = Attributes::of(op);
    let slide = |Slide { stride, dilation, padding }| schema::Slide { stride, dilation, padding };
    schema::Node {
        op: op.name().into(),
        args,
        dtype: a.dtype.or(a.value.map(Scalar::dtype)).map(|dtype| dtype.to_string()),
        value: a.value.map(scalar),
        shape: a.shape.map(|shape| shape.iter().map(dim).collect()),
        order: a.order,
        axes: a.axes,
        axis: a.axis,
        batch: a.batch,
        len: a.len.as_ref().map(dim),
        step: a.step.map(|step| dim(&Dim::int(step))),
        slides: a.slides.map(|slides| slides.into_iter().map(slide).collect()),
        reverse: a.reverse,
        storage: a.storage.map(|storage| storage.to_string()),
        fixed: a.fixed,
        carries: a.carries,
        of: a.of.map(|exchange| exchange.to_string()),
        ranks: a.ranks,
        root: a.root,
        packing: a.packing,
        region: a.region.map(|region| Box::new(graph(&region))),
        second: a.second.map(|region| Box::new(graph(&region))),
    }
}

fn ty(ty: &Type) -> schema::Type {
    schema::Type {
        dtype: ty.dtype.to_string(),
        shape: ty.shape.iter().map(dim).collect(),
        storage: ty.storage.is_sparse().then(|| ty.storage.to_string()),
    }
}

fn dim(dim: &Dim) -> Json {
    match dim.as_int() {
        Some(number) if number.unsigned_abs() <= MAX_EXACT => number.into(),
        _ => dim.to_string().into(),
    }
}

/// A number where any JSON tool would keep it exact, and otherwise a string.
fn scalar(value: Scalar) -> Json {
    let (dtype, text, wide) = (value.dtype(), literal::print(value), value.to::<f64>());
    match dtype.kind() {
        Kind::Bool => value.to::<bool>().into(),
        Kind::Int if dtype.size() < 8 => value.to::<i64>().into(),
        Kind::Float if wide.is_finite() && text != "-0.0" => {
            // Readers round to `f64` first. Very rarely that spoils a narrower float's short form.
            let short = text.parse().ok().filter(|&short| Scalar::of(dtype, short) == value);
            short.unwrap_or(wide).into()
        }
        Kind::Int | Kind::Float => text.into(),
        Kind::Complex => value.parts().into_iter().map(scalar).collect(),
    }
}

fn tensor(tensor: &Tensor) -> schema::Tensor {
    let mut bytes = tensor.bytes().to_vec();
    literal::swap_little_endian(&mut bytes, tensor.dtype());
    schema::Tensor {
        dtype: tensor.dtype().to_string(),
        shape: tensor.sizes().to_vec(),
        data: BASE64_STANDARD.encode(bytes),
    }
}
