//! What a translation sees of its node.

use std::collections::BTreeSet;

use super::symbol::{Attribute, Entry, Node};
use super::variables::{Role, Variables};
use crate::import::error;
use crate::{Array, Dim, Result, ToShape};

/// Attributes that say where and how fast to compute or train, and never what.
const HINTS: [&str; 8] = [
    "ctx",
    "ctx_group",
    "cudnn_off",
    "cudnn_tune",
    "force_mirroring",
    "mirror_stage",
    "num_args",
    "workspace",
];

/// A node's inputs and attributes. It notes which attributes are read, to refuse the others.
pub(super) struct Call<'a, 's> {
    node: &'a Node,
    /// Those of the earlier nodes.
    results: &'a [Vec<Array>],
    variables: &'a mut Variables<'s>,
    read: BTreeSet<&'static str>,
}

impl<'a, 's> Call<'a, 's> {
    pub fn new(
        node: &'a Node,
        results: &'a [Vec<Array>],
        variables: &'a mut Variables<'s>,
    ) -> Self {
        Self { node, results, variables, read: BTreeSet::new() }
    }

    fn entry(&self, i: usize) -> Result<Entry> {
        self.node.inputs.get(i).copied().ok_or_else(|| error(format!("input {i} is missing")))
    }

    /// An input, which carries no error.
    pub fn input(&mut self, i: usize) -> Result<Array> {
        self.variables.value(self.entry(i)?, self.results)
    }

    pub fn inputs(&mut self) -> Result<Vec<Array>> {
        (0..self.node.inputs.len().max(1)).map(|i| self.input(i)).collect()
    }

    /// An input that has this shape and the dtype of `like`, unless more is known of it.
    pub fn input_or(&mut self, i: usize, shape: impl ToShape, like: &Array) -> Result<Array> {
        self.variables.suggest(self.entry(i)?, Role::Data, shape.to_shape(), like.try_dtype()?)?;
        self.input(i)
    }

    /// A trained input that has this shape, unless more is known of it.
    pub fn weight_or(&mut self, i: usize, shape: impl ToShape, like: &Array) -> Result<Array> {
        let entry = self.entry(i)?;
        self.variables.suggest(entry, Role::Weight, shape.to_shape(), like.try_dtype()?)?;
        self.input(i)
    }

    /// A trained input that must have this shape.
    pub fn weight(&mut self, i: usize, shape: impl ToShape, like: &Array) -> Result<Array> {
        let shape = shape.to_shape();
        let weight = self.weight_or(i, &shape, like)?;
        let (name, own) = (self.variables.name(self.entry(i)?), weight.dims());
        ensure!(agree(own, &shape), "the tensor {name:?} has the shape {own}, not {shape}");
        Ok(weight)
    }

    /// The two inputs of an elementwise operator. A variable takes the shape of the other.
    pub fn pair(&mut self) -> Result<[Array; 2]> {
        let known = usize::from(self.variables.is_open(self.entry(0)?));
        let first = self.input(known)?;
        let second = self.input_or(1 - known, first.dims(), &first)?;
        Ok(if known == 0 { [first, second] } else { [second, first] })
    }

    pub fn get<T: Attribute>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.read.insert(key);
        self.node.get(key)
    }

    pub fn required<T: Attribute>(&mut self, key: &'static str) -> Result<T> {
        self.get(key)?.ok_or_else(|| error(format!("the attribute {key} is missing")))
    }

    pub fn or<T: Attribute>(&mut self, key: &'static str, default: T) -> Result<T> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    pub fn flag(&mut self, key: &'static str) -> Result<bool> {
        self.or(key, false)
    }

    pub fn list<T: Attribute>(&mut self, key: &'static str) -> Result<Vec<T>> {
        self.or(key, Vec::new())
    }

    /// One of some words, of which the first is the default.
    pub fn choice(&mut self, key: &'static str, words: &[&'static str]) -> Result<&'static str> {
        let word = self.or(key, words[0].to_owned())?;
        let unknown = || error(format!("{key} = {word} is not supported"));
        words.iter().copied().find(|&known| known == word).ok_or_else(unknown)
    }

    /// The axis of `x` that an attribute names.
    pub fn axis(&mut self, key: &'static str, default: i64, x: &Array) -> Result<usize> {
        axis_of(self.or(key, default)?, x)
    }

    /// Refuses a flag that is set.
    pub fn forbid(&mut self, key: &'static str) -> Result<()> {
        ensure!(!self.flag(key)?, "{key} = True is not supported");
        Ok(())
    }

    /// Accepts attributes that have no bearing on the result.
    pub fn allow(&mut self, keys: &[&'static str]) {
        self.read.extend(keys);
    }

    /// Refuses the attributes that the translation has not read.
    pub fn finish(self) -> Result<()> {
        let is_hint =
            |key: &str| HINTS.contains(&key) || key.starts_with("__") || key.ends_with("_mult");
        let unread = self.node.attributes.iter();
        let unread = unread.filter(|(key, _)| !self.read.contains(key.as_str()) && !is_hint(key));
        let unread: Vec<_> = unread.map(|(key, value)| format!("{key} = {value}")).collect();
        ensure!(unread.is_empty(), "{} is not supported", unread.join(" with "));
        Ok(())
    }
}

/// Counts a negative axis from the end.
pub(super) fn axis_of(axis: i64, x: &Array) -> Result<usize> {
    let shape = x.try_dims()?;
    let rank = shape.rank() as i64;
    ensure!((-rank..rank).contains(&axis), "axis {axis} is out of range for the shape {shape}");
    Ok(axis.rem_euclid(rank) as usize)
}

/// Whether some values of the names may make two shapes equal.
pub(super) fn agree(a: &[Dim], b: &[Dim]) -> bool {
    let may_equal = |(a, b): (&Dim, &Dim)| (a - b).as_int().is_none_or(|gap| gap == 0);
    a.len() == b.len() && a.iter().zip(b).all(may_equal)
}
