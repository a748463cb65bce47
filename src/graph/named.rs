//! Looking things up by the names of a graph's inputs and outputs.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::{Deref, Index};
use std::sync::Arc;

use jounce_ir::{DType, Error, Result, Shape, Storage, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Array;
use crate::shared::Replicate;
use crate::tree::{Labeller, Leaves, Tree};

type Arrays = SmallVec<[Array; 4]>;

/// Distinct names, in order.
#[derive(Clone)]
pub(super) struct Names(Arc<List>);

#[derive(Clone)]
struct List {
    /// What they are names of, for errors.
    role: &'static str,
    names: Vec<String>,
    positions: FxHashMap<String, usize>,
}

impl Names {
    pub(super) fn new(role: &'static str, names: Vec<String>) -> Result<Self> {
        let mut positions = FxHashMap::default();
        for (position, name) in names.iter().enumerate() {
            if positions.insert(name.clone(), position).is_some() {
                return Err(Error::new("graph", format!("there is more than one {role} {name:?}")));
            }
        }
        Ok(Self(Arc::new(List { role, names, positions })))
    }

    #[inline]
    pub(super) fn position(&self, name: &str) -> Result<usize> {
        let List { role, names, positions } = &*self.0;
        let unknown = || Error::new("graph", format!("there is no {role} {name:?} in {names:?}"));
        positions.get(name).copied().ok_or_else(unknown)
    }

    pub(super) fn flagged(&self, flags: &[bool]) -> impl Iterator<Item = &String> {
        self.iter().zip(flags).filter_map(|(name, flag)| flag.then_some(name))
    }

    /// Puts each item in the place of its name.
    #[inline]
    pub(super) fn arrange<'a, T: Clone>(
        &self,
        items: impl IntoIterator<Item = (&'a str, T)>,
    ) -> Result<SmallVec<[Option<T>; 8]>> {
        let mut places = SmallVec::from_elem(None, self.len());
        for (name, item) in items {
            if Option::replace(&mut places[self.position(name)?], item).is_some() {
                let cause = format!("the {} {name:?} is given twice", self.0.role);
                return Err(Error::new("graph", cause));
            }
        }
        Ok(places)
    }

    /// Like [`Self::arrange`], into an empty list, but every name must have an array.
    #[inline]
    pub(super) fn arrange_all<'a>(
        &self,
        arrays: impl IntoIterator<Item = (&'a str, &'a Array)>,
        all: &mut Leaves<'a>,
    ) -> Result<()> {
        let mut arrays = arrays.into_iter().peekable();
        while let Some((_, array)) =
            arrays.next_if(|(name, _)| self.get(all.len()).is_some_and(|next| next == name))
        {
            all.push(array);
        }
        if all.len() == self.len() && arrays.peek().is_none() {
            return Ok(());
        }
        let out_of_order: Vec<_> = arrays.collect();
        let in_order = self.iter().map(String::as_str).zip(all.drain(..));
        let places = self.arrange(in_order.chain(out_of_order))?;
        for (name, &array) in self.iter().zip(&places) {
            let missing =
                || Error::new("graph", format!("the {} {name:?} is missing", self.0.role));
            all.push(array.ok_or_else(missing)?);
        }
        Ok(())
    }
}

impl Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0.names
    }
}

impl Replicate for Names {
    fn replicate(&self) -> Self {
        Self(Arc::new(List::clone(&self.0)))
    }
}

/// Arrays by name: the outputs of a graph, or the gradients of its inputs.
#[derive(Clone)]
pub struct Outputs {
    names: Names,
    arrays: Arrays,
}

impl Outputs {
    #[inline]
    pub(super) fn new(names: &Names, arrays: impl IntoIterator<Item = Array>) -> Self {
        let mut outputs = Self { names: names.clone(), arrays: Arrays::new() };
        arrays.into_iter().for_each(|array| outputs.arrays.push(array));
        outputs
    }

    /// The array with this name, or an error that lists the names.
    pub fn get(&self, name: &str) -> Result<&Array> {
        Ok(&self.arrays[self.names.position(name)?])
    }

    /// Each name with its array, in the graph's order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Array)> {
        self.names.iter().map(String::as_str).zip(&self.arrays)
    }
}

/// Like [`Outputs::get`], but panics on an unknown name, as indexing a map does.
impl Index<&str> for Outputs {
    type Output = Array;

    #[track_caller]
    fn index(&self, name: &str) -> &Array {
        crate::array::or_panic(self.get(name))
    }
}

/// The leaves are the arrays, in the graph's order.
impl Tree for Outputs {
    fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Array)) {
        self.arrays.iter().for_each(visit);
    }

    fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Array)) {
        self.arrays.iter_mut().for_each(visit);
    }

    fn describe(&self, structure: &mut impl Hasher) {
        self.names.0.names.describe(structure);
    }

    fn label_leaves(&self, labeller: &mut Labeller) {
        self.iter().for_each(|(name, array)| labeller.field(name, array));
    }
}

impl std::fmt::Debug for Outputs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// The shapes and storages that [`Graph::infer`](crate::Graph::infer) found for inputs and outputs.
#[derive(Clone, Debug)]
pub struct Shapes(BTreeMap<String, Type>);

impl Shapes {
    /// An input comes before an output of the same name, and hides it.
    pub(super) fn new(types: impl Iterator<Item = (String, Type)>) -> Self {
        let mut by_name = BTreeMap::new();
        types.for_each(|(name, ty)| _ = by_name.entry(name).or_insert(ty));
        Self(by_name)
    }

    /// The shape of an input or output, with names left where the given shapes do not settle them.
    pub fn dims(&self, name: &str) -> Result<&Shape> {
        Ok(&self.ty(name)?.shape)
    }

    /// The dtype of an input or output.
    pub fn dtype(&self, name: &str) -> Result<DType> {
        Ok(self.ty(name)?.dtype)
    }

    /// The storage of an input or output, which no shape can change.
    pub fn storage(&self, name: &str) -> Result<Storage> {
        Ok(self.ty(name)?.storage)
    }

    fn ty(&self, name: &str) -> Result<&Type> {
        let unknown = || Error::new("infer", format!("there is no input or output {name:?}"));
        self.0.get(name).ok_or_else(unknown)
    }

    /// The shape of an input or output. It is an error if the given shapes do not settle it.
    pub fn shape(&self, name: &str) -> Result<Vec<usize>> {
        let dims = self.dims(name)?;
        let open = || Error::new("infer", format!("{name:?} is {dims}; give more input shapes"));
        dims.fixed().ok_or_else(open)
    }
}
