//! Looking things up by the names of a graph's inputs and outputs.

use std::collections::BTreeSet;
use std::ops::{Deref, Index};
use std::sync::Arc;

use jounce_ir::{Error, Result, Shape, Storage, Type};
use smallvec::SmallVec;

use crate::Array;
use crate::tree::Leaves;

pub(super) type Arrays = SmallVec<[Array; 4]>;

/// Distinct names, in order.
#[derive(Clone)]
pub(super) struct Names {
    /// What they are names of, for errors.
    role: &'static str,
    names: Arc<[String]>,
}

impl Names {
    pub(super) fn new(role: &'static str, names: Vec<String>) -> Result<Self> {
        let mut seen = BTreeSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
            return Err(Error::new("graph", format!("there is more than one {role} {name:?}")));
        }
        Ok(Self { role, names: names.into() })
    }

    #[inline]
    pub(super) fn position(&self, name: &str) -> Result<usize> {
        let Self { role, names } = self;
        let unknown = || Error::new("graph", format!("there is no {role} {name:?} in {names:?}"));
        names.iter().position(|known| known == name).ok_or_else(unknown)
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
        for (turn, (name, item)) in items.into_iter().enumerate() {
            // Names usually come in order, which makes the whole lookup linear.
            let in_order = self.get(turn).is_some_and(|expected| expected == name);
            let position = if in_order { turn } else { self.position(name)? };
            if Option::replace(&mut places[position], item).is_some() {
                let cause = format!("the {} {name:?} is given twice", self.role);
                return Err(Error::new("graph", cause));
            }
        }
        Ok(places)
    }

    /// Like [`Self::arrange`], but every name must have an array.
    #[inline]
    pub(super) fn arrange_all<'a>(
        &self,
        arrays: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> Result<Leaves<'a>> {
        let mut all = Leaves::new();
        for (name, &array) in self.iter().zip(&self.arrange(arrays)?) {
            let missing = || Error::new("graph", format!("the {} {name:?} is missing", self.role));
            all.push(array.ok_or_else(missing)?);
        }
        Ok(all)
    }
}

impl Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.names
    }
}

/// Arrays by name: the outputs of a graph, or the gradients of its inputs.
#[derive(Clone)]
pub struct Outputs {
    names: Names,
    arrays: Arrays,
}

impl Outputs {
    pub(super) fn new(names: &Names, arrays: impl Into<Arrays>) -> Self {
        Self { names: names.clone(), arrays: arrays.into() }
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

impl std::fmt::Debug for Outputs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// The shapes and storages that [`Graph::infer`](crate::Graph::infer) found for inputs and outputs.
#[derive(Clone, Debug)]
pub struct Shapes(pub(super) Vec<(String, Type)>);

impl Shapes {
    /// The shape of an input or output, with names left where the given shapes do not settle them.
    pub fn dims(&self, name: &str) -> Result<&Shape> {
        Ok(&self.ty(name)?.shape)
    }

    /// The storage of an input or output, which no shape can change.
    pub fn storage(&self, name: &str) -> Result<Storage> {
        Ok(self.ty(name)?.storage)
    }

    fn ty(&self, name: &str) -> Result<&Type> {
        let found = self.0.iter().find(|(known, _)| known == name);
        let unknown = || Error::new("infer", format!("there is no input or output {name:?}"));
        found.map(|(_, ty)| ty).ok_or_else(unknown)
    }

    /// The shape of an input or output. It is an error if the given shapes do not settle it.
    pub fn shape(&self, name: &str) -> Result<Vec<usize>> {
        let dims = self.dims(name)?;
        let open = || Error::new("infer", format!("{name:?} is {dims}; give more input shapes"));
        dims.fixed().ok_or_else(open)
    }
}
