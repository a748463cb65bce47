//! The walk over nodes: values by name, subgraphs, functions, and what is unsupported.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::rc::Rc;

use prost::Message;

use super::node::Node;
use super::sizes::Value;
use super::tensor::Tensors;
use super::{budget, declared, error, initializers, is_unsupported, ops, proto};
use crate::{Array, Error, Result};

/// The versions of ONNX's operators whose meaning the translations know.
const OPSETS: RangeInclusive<i64> = 7..=29;

/// How deep subgraphs and functions may nest, which could otherwise call each other without end.
pub const MAX_DEPTH: usize = 32;

pub fn too_deep() -> String {
    format!("subgraphs and functions nest over {MAX_DEPTH} deep")
}

/// Marks what follows from an operator that has been refused, and so needs no report of its own.
const SKIPPED: &str = "skipped";

/// Marks an optional input of a function that its caller has left out.
const ABSENT: &str = "absent";

/// What all the scopes of a model share.
pub struct Importer<'a> {
    pub tensors: Tensors<'a>,
    pub weights: BTreeMap<String, Array>,
    functions: HashMap<[&'a str; 3], &'a proto::Function>,
    refused: RefCell<BTreeSet<String>>,
}

impl<'a> Importer<'a> {
    pub fn new(
        tensors: Tensors<'a>,
        functions: &'a [proto::Function],
        weights: BTreeMap<String, Array>,
    ) -> Self {
        let functions = functions.iter().map(|f| ([&*f.domain, &f.name, &f.overload], f)).collect();
        Self { tensors, weights, functions, refused: RefCell::default() }
    }

    fn function(&self, node: &'a proto::Node) -> Option<&'a proto::Function> {
        self.functions.get(&[&*node.domain, &node.operator, &node.overload]).copied()
    }

    /// The forms that the walk has refused, and the unknown operators, whether it met them or not.
    pub fn unsupported(&self, nodes: &'a [proto::Node]) -> BTreeSet<String> {
        let (mut found, mut pending) = (self.refused.take(), Vec::from_iter(nodes));
        let mut called = BTreeSet::new();
        while let Some(node) = pending.pop() {
            pending.extend(node.attributes.iter().flat_map(|a| &a.graph).flat_map(|g| &g.nodes));
            match self.function(node) {
                Some(f) if called.insert(std::ptr::from_ref(f)) => pending.extend(&f.nodes),
                None if rule(node).is_none() => _ = found.insert(full_name(node)),
                _ => {}
            }
        }
        found
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn rule(node: &proto::Node) -> Option<ops::Rule> {
    ops::find(&node.operator).filter(|_| is_standard(&node.domain))
}

fn full_name(node: &proto::Node) -> String {
    match is_standard(&node.domain) {
        true => node.operator.clone(),
        false => format!("{}.{}", node.domain, node.operator),
    }
}

fn standard_version(opsets: &[proto::Opset]) -> Option<i64> {
    opsets.iter().find(|opset| is_standard(&opset.domain)).map(|opset| opset.version)
}

/// The values of one graph, subgraph or call of a function.
pub struct Scope<'a, 'm> {
    pub importer: &'a Importer<'m>,
    pub opset: i64,
    /// What the model says of the shapes of its outputs.
    pub declarations: HashMap<&'m str, &'m proto::ValueInfo>,
    values: HashMap<&'m str, Result<Value>>,
    /// The scope around a subgraph, whose values it may use.
    outer: Option<&'a Self>,
    /// The attributes that the enclosing function was called with.
    arguments: Rc<HashMap<&'m str, &'m proto::Attribute>>,
    depth: usize,
}

impl<'a, 'm> Scope<'a, 'm> {
    pub fn new(importer: &'a Importer<'m>, opsets: &[proto::Opset]) -> Self {
        let opset = standard_version(opsets).unwrap_or(0);
        Self {
            importer,
            opset,
            declarations: HashMap::new(),
            values: HashMap::new(),
            outer: None,
            arguments: Rc::default(),
            depth: 0,
        }
    }

    pub fn define(&mut self, name: &'m str, value: Result<Value>) {
        self.values.insert(name, value);
    }

    pub fn get(&self, name: &str) -> Result<Value> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        let found = scopes.find_map(|scope| scope.values.get(name)).cloned();
        found.unwrap_or_else(|| Err(error(format!("nothing before it defines {name:?}"))))
    }

    /// Defines the outputs of the nodes. It goes on past a refusal, to find the others.
    pub fn run(&mut self, nodes: &'m [proto::Node]) -> Result<()> {
        ensure!(self.depth <= MAX_DEPTH, "{}", too_deep());
        for node in nodes {
            let mut values = match self.translate(node) {
                Ok(values) => values,
                Err(fault) if fault.op == SKIPPED => Vec::new(),
                Err(fault) if is_unsupported(&fault) => {
                    let form = format!("{} ({})", full_name(node), fault.cause);
                    self.importer.refused.borrow_mut().insert(form);
                    Vec::new()
                }
                Err(fault) => return Err(blame(node, &fault)),
            }
            .into_iter();
            for name in &node.outputs {
                self.define(name, values.next().ok_or_else(|| Error::new(SKIPPED, "")));
            }
        }
        Ok(())
    }

    fn translate(&self, source: &'m proto::Node) -> Result<Vec<Value>> {
        budget::add_nodes(budget::weight_of_node(source.inputs.len() + source.outputs.len()))?;
        // Also those that the caller of a function has given, which are read anew each time.
        let attributes = self.attributes(source).into_iter().map(|(_, a)| a.encoded_len());
        budget::add_bytes(attributes.sum::<usize>().max(source.encoded_len()))?;
        let values = match (self.importer.function(source), rule(source)) {
            (None, Some(rule)) => {
                supported!(OPSETS.contains(&self.opset), "opset {}", self.opset);
                self.apply(rule, source)?
            }
            (Some(function), _) => self.call(function, source)?,
            (None, None) => return Err(Error::new(SKIPPED, "")),
        };
        let missing = source.outputs.iter().skip(values.len()).position(|name| !name.is_empty());
        supported!(missing.is_none(), "output {}", values.len() + missing.unwrap_or(0));
        Ok(values)
    }

    /// Applies an operator's rule. If that refuses, the result's declared shape may yet settle it.
    fn apply(&self, rule: ops::Rule, source: &'m proto::Node) -> Result<Vec<Value>> {
        let node = |inputs| Node::new(self, source, inputs, self.attributes(source));
        let translate = |node: &Node| {
            let values = rule.apply(node)?;
            node.refuse_unread().map(|()| values)
        };
        let stated = node(self.inputs(source)?);
        let settle = || {
            let dims = self.declarations.get(source.outputs.first()?.as_str())?.dims()?;
            let size = |dim: &proto::Dim| dim.value?.try_into().ok();
            let shape: Vec<usize> = dims.iter().map(size).collect::<Option<_>>()?;
            declared::outputs(&stated, &shape, |inputs| translate(&node(inputs)))
        };
        match translate(&stated) {
            Err(fault) if is_unsupported(&fault) => settle().ok_or(fault),
            values => values,
        }
    }

    fn inputs(&self, node: &proto::Node) -> Result<Vec<Option<Value>>> {
        let input = |name: &String| match (!name.is_empty()).then(|| self.get(name)) {
            Some(Err(fault)) if fault.op == ABSENT => Ok(None),
            value => value.transpose(),
        };
        node.inputs.iter().map(input).collect()
    }

    /// A node's attributes, with the enclosing function's in place of references to them.
    fn attributes(&self, node: &'m proto::Node) -> Vec<(&'m str, &'m proto::Attribute)> {
        let resolve = |attribute: &'m proto::Attribute| match attribute.reference.as_str() {
            "" => Some(attribute),
            reference => self.arguments.get(reference).copied(),
        };
        node.attributes.iter().filter_map(|a| Some((a.name.as_str(), resolve(a)?))).collect()
    }

    fn call(&self, function: &'m proto::Function, node: &'m proto::Node) -> Result<Vec<Value>> {
        let (inputs, most) = (self.inputs(node)?, function.inputs.len());
        ensure!(inputs.len() <= most, "it has {} inputs, but takes {most}", inputs.len());
        let mut scope = Scope::new(self.importer, &function.opsets);
        scope.opset = standard_version(&function.opsets).unwrap_or(self.opset);
        scope.depth = self.depth + 1;
        budget::add_bytes(function.encoded_len())?;
        let defaults = function.defaults.iter().map(|a| (a.name.as_str(), a));
        scope.arguments = Rc::new(defaults.chain(self.attributes(node)).collect());
        let mut inputs = inputs.into_iter();
        for name in &function.inputs {
            let absent = || Error::new(ABSENT, format!("the input {name:?} is left out"));
            scope.define(name, inputs.next().flatten().ok_or_else(absent));
        }
        scope.run(&function.nodes)?;
        function.outputs.iter().take(node.outputs.len()).map(|name| scope.get(name)).collect()
    }

    /// The outputs of a subgraph for these inputs.
    pub fn subgraph(&self, graph: &'m proto::Graph, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let (given, taken) = (inputs.len(), graph.inputs.len());
        ensure!(given == taken, "its subgraph takes {taken} inputs, but is given {given}");
        let mut scope = Scope {
            declarations: HashMap::new(),
            values: HashMap::new(),
            outer: Some(self),
            arguments: self.arguments.clone(),
            depth: self.depth + 1,
            ..*self
        };
        for (name, array) in initializers(graph, &self.importer.tensors)? {
            scope.define(name, array.map(Value::from));
        }
        for (info, value) in graph.inputs.iter().zip(inputs) {
            scope.define(&info.name, Ok(value));
        }
        scope.run(&graph.nodes)?;
        graph.outputs.iter().map(|info| scope.get(&info.name)).collect()
    }
}

/// Names the node in an error. One without a name goes by its first output.
fn blame(node: &proto::Node, fault: &Error) -> Error {
    let name = [&node.name].into_iter().chain(&node.outputs).find(|name| !name.is_empty());
    let place = format!("{} {:?}: ", full_name(node), name.unwrap_or(&node.name));
    // A function that calls itself is named once.
    error(format!("{place}{}", fault.cause.strip_prefix(&place).unwrap_or(&fault.cause)))
}
