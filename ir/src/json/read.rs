//! From a file to the IR, trusting nothing in it.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::room::LongDims;
use super::schema::{self, VERSION};
use crate::attributes::Attributes;
use crate::limits::check_nesting;
use crate::text::literal;
use crate::text::scanner::parse_dim;
use crate::{
    Builder, Constraint, DType, Dim, Graph, Kind, Model, Op, Scalar, Shape, Sizes, Slide, Storage,
    Tensor, Type, Value, verify,
};

type Result<T> = std::result::Result<T, String>;

pub fn model(text: &str) -> Result<Model> {
    // The version comes first, since a newer file may differ in everything else.
    let schema::Header { version } = parse(text)?;
    if version != VERSION {
        let advice = if version > VERSION { "; it needs a newer jounce" } else { "" };
        return Err(format!("the file has version {version}, not {VERSION}{advice}"));
    }
    let stored: schema::Model = parse(text)?;
    let model = Model {
        graph: graph(stored.graph, 0).map_err(|cause| format!("graph.{cause}"))?,
        inputs: stored.inputs,
        draws: stored.draws.map_or(0, u32::from),
        constants: each("constants", stored.constants, tensor)?,
        outputs: stored.outputs,
    };
    check_interface(&model)?;
    verify(&model.graph).map_err(|error| format!("graph: {}", error.cause))?;
    check_regions(&model.graph)?;
    Ok(model)
}

/// A syntax error also quotes the text at fault, since the parser says only what it expected.
fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    const SHOWN: usize = 20;
    serde_json::from_str(text).map_err(|error| {
        let line = text.split('\n').nth(error.line().saturating_sub(1));
        match line.and_then(|line| line.get(error.column().saturating_sub(1)..)) {
            Some(rest) if error.is_syntax() => {
                format!("{error}, found {:?}", String::from_iter(rest.chars().take(SHOWN)))
            }
            _ => error.to_string(),
        }
    })
}

/// A region's names can hide sizes that disagree, and passes open regions without checking.
fn check_regions(graph: &Graph) -> Result<()> {
    if graph.nodes().iter().any(|node| matches!(node.op, Op::Call(_))) {
        graph.inlined().map_err(|error| format!("graph: once calls are inlined, {error}"))?;
    }
    if graph.control_depth > 0 {
        let sizes = Sizes::solve(graph, &vec![None; graph.inputs().len()]);
        let solved = sizes.and_then(|sizes| graph.with_dims(&|dim| sizes.dim(dim)));
        solved.map_err(|error| format!("graph: given the sizes in its regions, {error}"))?;
    }
    Ok(())
}

fn check_interface(Model { graph, inputs, draws, constants, outputs }: &Model) -> Result<()> {
    let (counter, needed) = (graph.inputs().get(inputs.len()), Model::counter_type());
    if *draws > 0 && counter.is_none_or(|&counter| *graph.ty(counter) != needed) {
        return Err(format!("draws: the input after the named ones must be a counter, {needed}"));
    }
    let first_constant = inputs.len() + usize::from(*draws > 0);
    if first_constant + constants.len() != graph.inputs().len() {
        let (names, constants, needed) = (inputs.len(), constants.len(), graph.inputs().len());
        return Err(format!("inputs: {names} names and {constants} constants for {needed} inputs"));
    }
    if outputs.len() != graph.outputs().len() {
        let (names, needed) = (outputs.len(), graph.outputs().len());
        return Err(format!("outputs: {names} names for {needed} outputs"));
    }
    let mut seen = BTreeSet::new();
    if let Some(name) = inputs.iter().find(|name| !seen.insert(*name)) {
        return Err(format!("inputs: the name {name:?} is used twice"));
    }
    for (i, (constant, &input)) in
        constants.iter().zip(&graph.inputs()[first_constant..]).enumerate()
    {
        let (given, needed) = (constant.ty(), graph.ty(input));
        if given != *needed {
            return Err(format!("constants[{i}]: the graph takes {needed}, but this is {given}"));
        }
    }
    Ok(())
}

/// Converts each item of a list, and puts its place before an error.
fn each<T, U>(key: &str, items: Vec<T>, mut convert: impl FnMut(T) -> Result<U>) -> Result<Vec<U>> {
    let placed = |(i, item)| convert(item).map_err(|cause| format!("{key}[{i}]: {cause}"));
    items.into_iter().enumerate().map(placed).collect()
}

fn graph(stored: schema::Graph, depth: usize) -> Result<Graph> {
    let (mut builder, mut long_dims) = (Builder::default(), LongDims::default());
    let mut values = each("inputs", stored.inputs, |stored| Ok(builder.input(ty(stored)?)))?;
    each("nodes", stored.nodes, |mut node| {
        let operands = each("args", std::mem::take(&mut node.args), |i| value(&values, i))?;
        let results = builder.try_apply(op(node, depth)?, &operands);
        for result in results.map_err(|error| error.to_string())? {
            long_dims.add(builder.ty(result))?;
            values.push(result);
        }
        Ok(())
    })?;
    each("constraints", stored.constraints, |[a, b]| {
        builder.constrain(Constraint(dim(a)?, dim(b)?));
        Ok(())
    })?;
    Ok(builder.finish(each("outputs", stored.outputs, |i| value(&values, i))?))
}

fn ty(stored: schema::Type) -> Result<Type> {
    let storage = stored.storage.as_deref().map_or(Ok(Storage::Dense), literal::storage)?;
    let ty = Type { dtype: literal::dtype(&stored.dtype)?, shape: shape(stored.shape)?, storage };
    ty.check().map(|()| ty)
}

fn value(values: &[Value], number: usize) -> Result<Value> {
    let missing = || format!("there is no value {number}, as only {} come before", values.len());
    values.get(number).copied().ok_or_else(missing)
}

fn op(node: schema::Node, depth: usize) -> Result<Op> {
    let (value, dtype) = match (node.value, node.dtype.as_deref().map(literal::dtype).transpose()?)
    {
        (Some(value), Some(dtype)) => (Some(scalar(&value, dtype)?), None),
        (Some(_), None) => return Err("a `value` needs a `dtype`".into()),
        (None, dtype) => (None, dtype),
    };
    let region = |stored: Box<schema::Graph>| {
        check_nesting(depth + 1)?;
        graph(*stored, depth + 1).map(Arc::new).map_err(|cause| format!("region.{cause}"))
    };
    let step = |step| dim(step)?.as_int().ok_or_else(|| "the step is not a number".to_string());
    let slide = |schema::Slide { stride, dilation, padding }| Slide { stride, dilation, padding };
    let attributes = Attributes {
        value,
        dtype,
        shape: node.shape.map(shape).transpose()?,
        order: node.order,
        axes: node.axes,
        axis: node.axis,
        batch: node.batch,
        len: node.len.map(dim).transpose()?,
        step: node.step.map(step).transpose()?,
        slides: node.slides.map(|slides| slides.into_iter().map(slide).collect()),
        reverse: node.reverse,
        storage: node.storage.as_deref().map(literal::storage).transpose()?,
        bound: None,
        cause: None,
        fixed: node.fixed,
        carries: node.carries,
        of: node.of.as_deref().map(literal::exchange).transpose()?,
        ranks: node.ranks,
        root: node.root,
        packing: node.packing,
        region: node.region.map(region).transpose()?,
        second: node.second.map(region).transpose()?,
    };
    match attributes.into_op(&node.op)? {
        // They take their indices on trust.
        Op::Entries(op) => Err(format!("{} is internal, and cannot be stored", op.name())),
        op => Ok(op),
    }
}

fn shape(dims: Vec<Json>) -> Result<Shape> {
    let shape = Shape::from_iter(each("shape", dims, dim)?);
    shape.check_limits().map(|()| shape)
}

fn dim(json: Json) -> Result<Dim> {
    match &json {
        Json::String(text) => parse_dim(text),
        _ => json.as_i64().map(Dim::int).ok_or_else(|| format!("{json} is not a dimension")),
    }
}

fn scalar(json: &Json, dtype: DType) -> Result<Scalar> {
    match (json, dtype.kind()) {
        (Json::String(text), _) => literal::parse(text, dtype),
        (Json::Array(parts), Kind::Complex) if let [re, im] = &parts[..] => {
            Ok(Scalar::from_parts([scalar(re, dtype.real())?, scalar(im, dtype.real())?]))
        }
        (Json::Number(number), Kind::Float) => {
            let value = number.as_f64().map(|wide| Scalar::of(dtype, wide));
            let value = value.filter(|value| value.to::<f64>().is_finite());
            value.ok_or_else(|| format!("{number} is too large for {dtype}"))
        }
        _ => literal::parse(&json.to_string(), dtype),
    }
}

fn tensor(stored: schema::Tensor) -> Result<Tensor> {
    let ty = Type::new(literal::dtype(&stored.dtype)?, Shape::of(&stored.shape));
    ty.shape.check_limits()?;
    let mut bytes = BASE64_STANDARD.decode(stored.data).map_err(|e| format!("data: {e}"))?;
    let needed = stored.shape.iter().product::<usize>() * ty.dtype.size();
    if bytes.len() != needed {
        return Err(format!("data: {ty} takes {needed} bytes, but there are {}", bytes.len()));
    }
    if ty.dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
        return Err("data: a bool is neither 0 nor 1".into());
    }
    literal::swap_little_endian(&mut bytes, ty.dtype);
    Ok(Tensor::from_bytes(ty.dtype, &stored.shape, bytes))
}
