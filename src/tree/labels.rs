//! The names of a tree's leaves, and which of them training leaves alone.

use std::fmt::{Display, Write};
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};

use super::Tree;
use crate::array::Array;

/// What [`Tree::labels`] tells about one leaf.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Label {
    /// The fields, positions and keys that lead to the leaf, such as `layers.0.weight`.
    pub name: String,
    /// Whether the leaf is inside a [`Frozen`].
    pub is_frozen: bool,
}

/// Collects labels for [`Tree::label_leaves`].
#[derive(Debug)]
pub struct Labeller {
    /// The label that a leaf at the current place would get.
    place: Label,
    labels: Vec<Label>,
}

impl Labeller {
    pub(super) fn collect(tree: &impl Tree) -> Vec<Label> {
        let mut labeller = Self { place: Label::default(), labels: Vec::new() };
        tree.label_leaves(&mut labeller);
        labeller.labels
    }

    /// Labels the leaves of `tree`, a part of the current value that is called `name`.
    pub fn field(&mut self, name: impl Display, tree: &impl Tree) {
        let outer = self.enter(&name);
        tree.label_leaves(self);
        self.place.name.truncate(outer);
    }

    /// Extends the current name, and returns the length that it had.
    fn enter(&mut self, name: &dyn Display) -> usize {
        let outer = self.place.name.len();
        let separator = if outer == 0 { "" } else { "." };
        write!(self.place.name, "{separator}{name}").expect("a name can be printed");
        outer
    }

    pub(super) fn leaf(&mut self) {
        self.labels.push(self.place.clone());
    }
}

/// Spells a map's key. Keys need not be `Display`, so this reads the strings and integers that
/// they hash.
pub(super) fn spell(key: &impl Hash) -> String {
    let mut speller = Speller::default();
    key.hash(&mut speller);
    speller.parts.join(".")
}

#[derive(Default)]
struct Speller {
    parts: Vec<String>,
    follows_text: bool,
}

impl Speller {
    fn push(&mut self, part: &dyn Display) {
        self.parts.push(part.to_string());
        self.follows_text = false;
    }
}

macro_rules! spell_integers {
    ($($method:ident: $integer:ty),*) => {
        $(fn $method(&mut self, value: $integer) {
            self.push(&value);
        })*
    };
}

impl Hasher for Speller {
    fn write(&mut self, bytes: &[u8]) {
        match str::from_utf8(bytes) {
            Ok(text) => self.push(&text),
            Err(_) => self.push(&bytes.escape_ascii()),
        }
        self.follows_text = true;
    }

    fn write_u8(&mut self, value: u8) {
        // A string ends its hash with this byte.
        if !(std::mem::take(&mut self.follows_text) && value == 0xff) {
            self.push(&value);
        }
    }

    spell_integers!(write_u16: u16, write_u32: u32, write_u64: u64, write_u128: u128);
    spell_integers!(write_i8: i8, write_i16: i16, write_i32: i32, write_i64: i64);
    spell_integers!(write_i128: i128, write_usize: usize, write_isize: isize);

    fn finish(&self) -> u64 {
        0
    }
}

/// A part of a model that optimisers leave alone, such as running statistics or a pretrained
/// backbone. Its leaves are traced, saved and named as if the wrapper were not there.
///
/// ```
/// # use jounce::{Frozen, prelude::*};
/// #[derive(Clone, Tree)]
/// struct Centre {
///     scale: Array,
///     mean: Frozen<Array>,
/// }
///
/// let centre = Centre { scale: ones([3]), mean: Frozen(zeros([3])) };
/// let label = &centre.labels()[1];
/// assert_eq!((label.name.as_str(), label.is_frozen), ("mean", true));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Frozen<T>(pub T);

impl<T> From<T> for Frozen<T> {
    fn from(tree: T) -> Self {
        Self(tree)
    }
}

impl<T> Deref for Frozen<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Frozen<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Tree> Tree for Frozen<T> {
    fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Array)) {
        self.0.visit(visit);
    }

    fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Array)) {
        self.0.visit_mut(visit);
    }

    fn describe(&self, structure: &mut impl Hasher) {
        self.0.describe(structure);
    }

    fn label_leaves(&self, labeller: &mut Labeller) {
        let outer = std::mem::replace(&mut labeller.place.is_frozen, true);
        self.0.label_leaves(labeller);
        labeller.place.is_frozen = outer;
    }
}
