//! A stage whose sizes are known only at run time.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use jounce_ir::{
    Axes, Builder, DType, Dim, Error, Graph, Node, Op, Reduction, Result, Shape, Type, Value,
    simplify,
};
use smallvec::SmallVec;

use super::affine::AffinePlan;
use super::ports::{Names, is_name};
use crate::dense::{Dense, Processor};
use crate::gpu::checks::Check;
use crate::layout::Sizes;
use crate::{Buffer, Buffers, Device};

/// The size that every name has where code is shown and not run.
const SAMPLE: usize = 48;
/// For how many sizes a stage keeps its code ready.
const REMEMBERED: usize = 16;

pub struct Varying {
    processor: Processor,
    graph: Graph,
    /// Its names, and their places in the table of sizes.
    names: Vec<String>,
    places: Vec<usize>,
    /// Where this has no answer, the graph is compiled for each size.
    template: Option<Template>,
    instances: Recent<Instance>,
}

/// What all sizes have in common.
struct Template {
    plan: AffinePlan,
    checks: Vec<Check>,
    /// The values of the plan's last inputs.
    scalars: Vec<Dim>,
    /// The plan holds where each of these is what it predicts, and not negative.
    guards: Vec<Dim>,
}

struct Instance {
    code: Arc<Dense>,
    scalars: Vec<Buffer>,
}

/// What has been made for the last few sizes, newest last.
pub struct Recent<T>(Mutex<Vec<(Sizes, Arc<T>)>>);

impl<T> Recent<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, sizes: &[usize], make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let list = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, found)) = list().iter().rfind(|entry| *entry.0 == *sizes) {
            return Ok(found.clone());
        }
        let (made, mut list) = (Arc::new(make()?), list());
        if list.len() == REMEMBERED {
            list.remove(0);
        }
        list.push((sizes.into(), made.clone()));
        Ok(made)
    }
}

impl Varying {
    /// Plans a simplified graph, whose names must all have been defined.
    pub fn new(graph: Graph, defined: &Names, processor: Processor) -> Result<Self> {
        let dims = named_dims(&graph);
        let names: BTreeSet<&str> = dims.iter().flat_map(Dim::names).collect();
        let places = names.iter().map(|name| defined.find(name)).collect::<Result<_>>()?;
        let names: Vec<String> = names.into_iter().map(String::from).collect();
        let template = Template::new(&graph, &names, processor)?;
        let this = Self { processor, graph, names, places, template, instances: Recent::new() };
        // This compiles the kernels. A GPU's depend on the order of magnitude, so they wait.
        if this.template.is_some() && processor.device() == Device::CPU {
            this.sample().ok();
        }
        Ok(this)
    }

    pub fn run(&self, operands: &[&Buffer], table: &[Option<usize>]) -> Result<Buffers> {
        let size = |&place: &usize| table[place].expect("an earlier stage has defined it");
        let instance = self.instance(&self.places.iter().map(size).collect::<Sizes>())?;
        let inputs: SmallVec<[_; 16]> = operands.iter().copied().chain(&instance.scalars).collect();
        instance.code.run(&inputs)
    }

    /// Its code for typical sizes.
    pub fn sample(&self) -> Result<Arc<Dense>> {
        Ok(self.instance(&vec![SAMPLE; self.names.len()])?.code.clone())
    }

    /// The bytes that a run on typical sizes holds at once.
    pub fn footprint(&self) -> usize {
        self.sample().map_or(0, |code| code.footprint())
    }

    fn instance(&self, sizes: &[usize]) -> Result<Arc<Instance>> {
        self.instances.get(sizes, || {
            let value = |dim: &Dim| evaluate(dim, &self.names, sizes);
            let planned = self.template.as_ref().and_then(|t| t.at(sizes, &value, self.processor));
            planned.unwrap_or_else(|| {
                let code = self.processor.compile(simplify(&specialise(&self.graph, &value)?))?;
                Ok(Instance { code: code.into(), scalars: Vec::new() })
            })
        })
    }
}

impl fmt::Display for Varying {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let planned = if self.template.is_some() { "once" } else { "for each size" };
        write!(f, "any {}, planned {planned} and shown at {SAMPLE}", self.names.join(" and "))
    }
}

impl Template {
    fn new(graph: &Graph, names: &[String], processor: Processor) -> Result<Option<Self>> {
        let (graph, checks) = processor.adapt(graph.clone())?;
        let (graph, scalars) = generalise(&graph);
        let guards = guards(&graph);
        let plan = AffinePlan::fit(names.len(), |sizes| {
            let value = |dim: &Dim| evaluate(dim, names, sizes);
            let guards = guards.iter().map(|dim| value(dim).as_int()).collect::<Option<_>>()?;
            Some((processor.fuse(&specialise(&graph, &value).ok()?), guards))
        });
        Ok(plan.map(|plan| Self { plan, checks, scalars, guards }))
    }

    /// The code for some sizes, if the plan holds there.
    fn at(
        &self,
        sizes: &[usize],
        value: &impl Fn(&Dim) -> Dim,
        processor: Processor,
    ) -> Option<Result<Instance>> {
        let (plan, predicted) = self.plan.at(sizes);
        let holds = |(guard, size): (&Dim, i64)| size >= 0 && value(guard) == Dim::int(size);
        self.guards.iter().zip(predicted).all(holds).then(|| {
            let scalar = |dim: &Dim| {
                let number = value(dim).as_int().expect("every name has a size");
                Buffer::from_slice(&[number])?.to(processor.device())
            };
            let checks = self.checks.iter().map(|check| check.map_dims(value)).collect();
            Ok(Instance {
                code: processor.load(plan, checks)?.into(),
                scalars: self.scalars.iter().map(scalar).collect::<Result<_>>()?,
            })
        })
    }
}

/// A graph at typical sizes, simplified.
pub fn sample(graph: &Graph) -> Result<Graph> {
    let value = |dim: &Dim| dim.substitute(&|_| Some(SAMPLE.into()));
    Ok(simplify(&specialise(graph, &value)?))
}

/// `names` are in order.
fn evaluate(dim: &Dim, names: &[String], sizes: &[usize]) -> Dim {
    let place = |name: &str| names.binary_search_by(|other| other.as_str().cmp(name)).ok();
    dim.substitute(&|name| Some(sizes[place(name)?].into()))
}

fn specialise(graph: &Graph, value: &impl Fn(&Dim) -> Dim) -> Result<Graph> {
    let mut b = Builder::default();
    let input = |&input: &Value| {
        let ty = graph.ty(input);
        let shape: Shape = ty.shape.iter().map(value).collect();
        shape.check_limits().map_err(|cause| Error::new("run", cause))?;
        Ok(b.input(Type::new(ty.dtype, shape)))
    };
    let inputs = graph.inputs().iter().map(input).collect::<Result<Vec<_>>>()?;
    let mut rule =
        |b: &mut Builder, node: &Node, x: &[Value]| b.try_apply(node.op.map_dims(value), x);
    let outputs = b.splice(graph, &inputs, &mut rule)?;
    Ok(b.finish(outputs))
}

/// The dimensions of a graph that are not numbers.
fn named_dims(graph: &Graph) -> BTreeSet<Dim> {
    let values = graph.inputs().iter().copied().chain(graph.nodes().iter().map(Node::result));
    let dims = values.flat_map(|value| graph.ty(value).shape.iter());
    let dims = dims.chain(graph.nodes().iter().flat_map(|node| node.op.dims()));
    dims.filter(|dim| dim.as_int().is_none()).cloned().collect()
}

/// The dimensions that may behave otherwise at small sizes than at large ones.
fn guards(graph: &Graph) -> Vec<Dim> {
    let mut guards = named_dims(graph);
    for node in graph.nodes() {
        // The plans of these reductions take it that there is an element.
        if let (&Op::Reduce(op, axes), &[x]) = (&node.op, &node.operands[..])
            && op != Reduction::Sum
            && (graph.ty(x).dtype.is_complex()
                || graph.producer(x).is_some_and(|x| matches!(x.op, Op::Broadcast { .. })))
        {
            guards.insert(graph.ty(x).shape.without(!axes).elements().minimum(&Dim::int(1)));
        }
    }
    guards.into_iter().filter(|dim| !is_name(dim)).collect()
}

/// Rewrites what would put a size into a kernel's code, or let fusion rely on one being large.
/// The graph gets more inputs, whose values are returned.
fn generalise(graph: &Graph) -> (Graph, Vec<Dim>) {
    let mut scalars = Vec::new();
    let mut scalar = |b: &mut Builder, dim: Dim| {
        scalars.push(dim);
        b.input(Type::scalar(DType::I64))
    };
    let general = graph.rewrite(|b, node, x| {
        let varies = |value, axis: usize| graph.ty(value).shape[axis].as_int().is_none();
        match node.op {
            Op::Size(ref dim) => scalar(b, dim.clone()),
            // Whether the window is in range must be left to the routine.
            Op::Slice { axis, .. } | Op::Pad { axis, .. }
                if (varies(node.operands[0], axis) || varies(node.result(), axis))
                    && let Some(start) = b.constant(x[1]) =>
            {
                let start = scalar(b, Dim::int(start.to()));
                b.apply(node.op.clone(), &[x[0], start])
            }
            // The first axis is reduced last, so that it never lies within a row.
            Op::Reduce(op, axes)
                if axes.contains(0) && axes.len() > 1 && varies(node.operands[0], 0) =>
            {
                let rows = b.apply(Op::Reduce(op, axes & !Axes::one(0)), x);
                b.apply(Op::Reduce(op, Axes::one(0)), &[rows])
            }
            _ => b.apply(node.op.clone(), x),
        }
    });
    (general, scalars)
}
