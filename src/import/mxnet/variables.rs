//! The types of a symbol's variables, which its file seldom states.
//!
//! A variable is declared by its first user. Its shape comes from the first of these that has one:
//! the parameters, the options, the symbol, what that user expects, and a guess from the first
//! layer that it reaches.

use std::collections::BTreeMap;

use super::call::agree;
use super::symbol::{Entry, Node, Symbol};
use super::{Weights, elementwise, look_up};
use crate::import::{Options, budget, error};
use crate::{Array, DType, Dim, Graph, Result, Shape, Storage, sparse};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Data,
    /// It must be among the parameters, if there are any.
    Weight,
}

pub(super) struct Variables<'s> {
    nodes: &'s [Node],
    options: &'s Options,
    weights: Option<Weights>,
    declared: BTreeMap<&'s str, Array>,
    guesses: BTreeMap<&'s str, Shape>,
    /// For each node, those whose first input it is.
    users: Vec<Vec<usize>>,
}

impl<'s> Variables<'s> {
    pub fn new(symbol: &'s Symbol, weights: Option<Weights>, options: &'s Options) -> Self {
        let mut users = vec![Vec::new(); symbol.nodes.len()];
        for (i, node) in symbol.nodes.iter().enumerate().rev() {
            node.inputs.iter().take(1).for_each(|first| users[first.node].push(i));
        }
        let (declared, guesses) = Default::default();
        Self { nodes: &symbol.nodes, options, weights, declared, guesses, users }
    }

    pub fn into_weights(self) -> Weights {
        self.weights.unwrap_or_default()
    }

    pub fn declared(&self) -> Vec<Array> {
        self.declared.values().cloned().collect()
    }

    pub fn name(&self, entry: Entry) -> &'s str {
        &self.nodes[entry.node].name
    }

    fn stored(&self, name: &str) -> Option<&Array> {
        self.weights.as_ref()?.get(name)
    }

    /// Whether this is a variable that nothing has declared or given a shape.
    pub fn is_open(&self, entry: Entry) -> bool {
        let name = self.name(entry);
        self.nodes[entry.node].is_variable()
            && self.stored(name).is_none()
            && !self.declared.contains_key(name)
            && !self.options.shapes.contains_key(name)
            && !self.options.values.contains_key(name)
    }

    /// Declares an open variable as its user expects it.
    pub fn suggest(&mut self, entry: Entry, role: Role, shape: Shape, dtype: DType) -> Result<()> {
        if self.is_open(entry) {
            let node = &self.nodes[entry.node];
            let is_lost = role == Role::Weight && self.weights.is_some();
            ensure!(!is_lost, "the tensor {:?} is not among the parameters", node.name);
            self.declare(node, &completed(node, Some(shape))?.unwrap_or_default(), dtype)?;
        }
        Ok(())
    }

    /// The array that an entry stands for, given the `results` of the operators so far.
    pub fn value(&mut self, entry: Entry, results: &[Vec<Array>]) -> Result<Array> {
        let node = &self.nodes[entry.node];
        let name = node.name.as_str();
        if !node.is_variable() {
            let hidden = || error(format!("output {} of {name:?} is not supported", entry.output));
            return results[entry.node].get(entry.output).cloned().ok_or_else(hidden);
        }
        if let Some(array) = self.declared.get(name).or(self.options.values.get(name)) {
            return array.check().map(|()| array.clone());
        }
        if let Some(weight) = self.stored(name) {
            return self.declare_weight(node, weight.clone());
        }
        // Gluon marks its parameters with their learning rates.
        let is_lost = self.weights.is_some() && node.attributes.contains_key("__lr_mult__");
        ensure!(!is_lost, "the tensor {name:?} is not among the parameters");
        let (axes, dtype) = self.first_layer(entry.node)?;
        let shape = match self.options.shapes.get(name).or(self.guesses.get(name)) {
            Some(shape) => shape.clone(),
            None => self.guess(node, axes)?,
        };
        self.declare(node, &shape, dtype.unwrap_or(DType::F32))
    }

    fn declare(&mut self, node: &'s Node, shape: &Shape, dtype: DType) -> Result<Array> {
        let dtype = node.get("__dtype__")?.unwrap_or(dtype);
        self.insert(node, shape, dtype, storage(node).unwrap_or(Storage::Dense))
    }

    fn declare_weight(&mut self, node: &'s Node, mut weight: Array) -> Result<Array> {
        let (name, shape) = (&node.name, weight.dims().clone());
        let stated = completed(node, Some(shape.clone()))?.unwrap_or_default();
        ensure!(
            agree(&shape, &stated),
            "the tensor {name:?} has the shape {shape}, but the symbol says {}",
            node.attributes["__shape__"]
        );
        if let Some(storage) = storage(node).filter(|&storage| storage != weight.storage()) {
            // The file need hold nothing of a sparse array, whatever its shape.
            budget::add_bytes(match storage {
                Storage::Dense => weight.try_size()?,
                _ => shape.first().and_then(Dim::fixed).unwrap_or(0),
            })?;
            weight = weight.to_storage(storage);
            crate::eval(&weight)?;
            self.weights.get_or_insert_default().insert(name.clone(), weight.clone());
        }
        self.insert(node, &shape, weight.dtype(), weight.storage())
    }

    fn insert(
        &mut self,
        node: &'s Node,
        shape: &Shape,
        dtype: DType,
        storage: Storage,
    ) -> Result<Array> {
        let array = sparse::var(&node.name, shape.clone(), dtype, storage);
        array.check().map_err(|fault| error(format!("for {:?}, {}", node.name, fault.cause)))?;
        self.declared.insert(&node.name, array.clone());
        Ok(array)
    }

    /// A shape with these names for its axes. All inputs share the batch, and no other length.
    fn guess(&mut self, node: &'s Node, axes: Option<Vec<&str>>) -> Result<Shape> {
        let name = node.name.as_str();
        let named = |axis: &str| match self.guesses.len() {
            earlier if earlier == 0 || axis == "batch" => Dim::named(axis),
            earlier => Dim::named(&format!("{axis}{}", earlier + 1)),
        };
        let axes = axes.map(|axes| axes.into_iter().map(named).collect());
        let shape = completed(node, axes)?.ok_or_else(|| {
            error(format!("the input {name:?} needs a shape, as in --shape {name}=3,5"))
        })?;
        self.guesses.insert(name, shape.clone());
        Ok(shape)
    }

    /// The axes that the first layer after a variable takes, and the dtype of that layer's weight.
    fn first_layer(&self, variable: usize) -> Result<(Option<Vec<&'static str>>, Option<DType>)> {
        // `order` has the variable's axis for each of the node's. No layer takes more.
        let start = |&user: &usize| (user, [0, 1, 2, 3, 4], false);
        let mut paths: Vec<_> = self.users[variable].iter().map(start).collect();
        while let Some((i, mut order, is_cast)) = paths.pop() {
            let node = &self.nodes[i];
            if let Some(expected) = expected_axes(node)? {
                let mut axes: Vec<_> = order.into_iter().zip(expected).collect();
                axes.sort_unstable();
                let axes = axes.into_iter().map(|(_, name)| name).collect();
                let weight = node.inputs.get(1).and_then(|&entry| self.stored(self.name(entry)));
                let dtype = weight.filter(|_| !is_cast && node.op != "Embedding").map(Array::dtype);
                return Ok((Some(axes), dtype));
            }
            if node.op == "SwapAxis" {
                let axis = |key| Ok(node.get::<i64>(key)?.unwrap_or(0) as usize);
                let (a, b) = (axis("dim1")?, axis("dim2")?);
                if a.max(b) < order.len() {
                    order.swap(a, b);
                }
            } else if !keeps_rank(&node.op) {
                continue;
            }
            let is_cast = is_cast || node.op.eq_ignore_ascii_case("cast");
            paths.extend(self.users[i].iter().map(|&user| (user, order, is_cast)));
        }
        Ok((None, None))
    }

    /// Puts into the guesses the lengths that follow from a graph that was built on them, and
    /// says whether to build it again.
    pub fn settle_guesses(&mut self, graph: &Graph) -> Result<bool> {
        let shapes = graph.infer::<[usize; 0]>([]);
        let shapes = shapes.map_err(|fault| error(fault.cause + &self.doubts()))?;
        let mut has_changed = false;
        for (name, guess) in &mut self.guesses {
            let Ok(found) = shapes.dims(name) else { continue };
            let pairs = guess.iter().zip(found.iter());
            let settled = pairs.map(|(old, new)| if new.as_int().is_some() { new } else { old });
            let settled: Shape = settled.cloned().collect();
            has_changed |= settled != std::mem::replace(guess, settled.clone());
        }
        self.declared.clear();
        Ok(has_changed)
    }

    /// What to add to an error that a wrong guess may have caused.
    pub fn doubts(&self) -> String {
        let guesses = self.guesses.iter().filter(|(_, shape)| shape.has_names());
        let doubt = |(name, shape)| format!(" (with no shape given, {name:?} is {shape})");
        guesses.map(doubt).collect()
    }
}

/// What the symbol says of a variable's storage. It may say -1, for unknown.
fn storage(node: &Node) -> Option<Storage> {
    node.get("__storage_type__").ok().flatten()
}

/// The shape that the symbol states, with its unknown lengths from `otherwise` or else named.
fn completed(node: &Node, otherwise: Option<Shape>) -> Result<Option<Shape>> {
    let stated: Vec<i64> = node.get("__shape__")?.unwrap_or_default();
    if stated.is_empty() {
        return Ok(otherwise);
    }
    let otherwise = otherwise.filter(|shape| shape.rank() == stated.len());
    let length = |(axis, &length)| match (length, &otherwise) {
        (1.., _) => Dim::int(length),
        (_, Some(shape)) => Dim::clone(&shape[axis]),
        (_, None) if axis == 0 => Dim::named("batch"),
        (_, None) => Dim::named(&format!("axis{axis}")),
    };
    Ok(Some(stated.iter().enumerate().map(length).collect()))
}

/// The usual axes of a layer's first input.
fn expected_axes(node: &Node) -> Result<Option<Vec<&'static str>>> {
    let mut axes = vec!["batch", "channels"];
    match node.op.trim_end_matches("_v1") {
        "FullyConnected" | "Flatten" | "dot" => axes[1] = "features",
        "Embedding" | "_contrib_SparseEmbedding" => axes[1] = "length",
        "RNN" => axes = vec!["length", "batch", "features"],
        "UpSampling" | "LRN" | "_contrib_AdaptiveAvgPooling2D" => axes.extend(["height", "width"]),
        "Convolution" | "Deconvolution" | "Pooling" => {
            let rank = node.get::<Vec<i64>>("kernel")?.map_or(2, |kernel| kernel.len().clamp(1, 3));
            axes.extend(&["depth", "height", "width"][3 - rank..]);
            if node.get::<String>("layout")?.is_some_and(|layout| layout.ends_with('C')) {
                axes[1..].rotate_left(1);
            }
        }
        _ => return Ok(None),
    }
    Ok(Some(axes))
}

/// Whether an operator's result has the axes of its first input.
fn keeps_rank(op: &str) -> bool {
    const LAYERS: &str = "Activation BatchNorm Cast cast clip Dropout GroupNorm InstanceNorm \
                          L2Normalization LayerNorm LeakyReLU Pad pad";
    look_up(&[(LAYERS, ())], op).is_some()
        || look_up(elementwise::UNARY, op).is_some()
        || elementwise::Binary::of(op).is_some()
}
