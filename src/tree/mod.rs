//! Nested collections of arrays, which transforms take and return.

mod labels;

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash, Hasher};
use std::marker::PhantomData;

use jounce_ir::{DType, Error};
use jounce_kernels::Device;
use smallvec::SmallVec;

use crate::array::{Array, caller};
use crate::cache::Key;

pub use labels::{Frozen, Label, Labeller};

/// A value that holds arrays, its leaves, in a fixed order: an [`Array`], or a tuple, `Vec`,
/// array, `Option`, `Box` or map of trees, or a type with `#[derive(Tree)]`.
///
/// Numbers, strings and the like are trees with no leaves. Transforms copy them as they are, and
/// [`hybridize`](crate::hybridize) traces once for each of their values.
///
/// ```
/// # use jounce::prelude::*;
/// #[derive(Clone, Tree)]
/// struct Layer {
///     weight: Array,
///     bias: Option<Array>,
///     frozen: bool,
/// }
///
/// let layer = Layer { weight: ones([2, 2]), bias: Some(zeros([2])), frozen: false };
/// let doubled = layer.map(|leaf| leaf * 2.0);
/// assert_eq!(doubled.leaves().len(), 2);
/// ```
pub trait Tree: Clone {
    /// Calls `visit` on each leaf, in order.
    fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Array));

    /// Calls `visit` on each leaf, in the same order as [`Self::visit`].
    fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Array));

    /// Writes all of this value apart from its leaves: lengths, keys, variants and plain fields.
    ///
    /// What is written is compared in full, so values that differ must write different things.
    fn describe(&self, structure: &mut impl Hasher);

    /// Passes each part of this value to [`Labeller::field`], in the order of [`Self::visit`].
    ///
    /// By default the leaves are numbered, and none is [`Frozen`].
    fn label_leaves(&self, labeller: &mut Labeller) {
        leaves(self).into_iter().enumerate().for_each(|(i, leaf)| labeller.field(i, leaf));
    }

    /// The name of each leaf, as in PyTorch's `state_dict`, and whether it is [`Frozen`].
    ///
    /// A name joins fields, positions and keys with dots. `Option`, `Box`, `Frozen`, an enum's
    /// variant and a lone unnamed field add nothing to it.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// #[derive(Clone, Tree)]
    /// struct Net {
    ///     layers: Vec<(Array, Option<Array>)>,
    /// }
    ///
    /// let net = Net { layers: vec![(ones([2, 2]), Some(zeros([2])))] };
    /// assert_eq!(net.labels()[1].name, "layers.0.1");
    /// ```
    fn labels(&self) -> Vec<Label> {
        Labeller::collect(self)
    }

    /// The leaves, in order.
    fn leaves(&self) -> Vec<&Array> {
        leaves(self).into_vec()
    }

    /// The same structure, with `f` applied to each leaf.
    fn map(&self, mut f: impl FnMut(&Array) -> Array) -> Self {
        let mut tree = self.clone();
        tree.visit_mut(&mut |leaf| *leaf = f(leaf));
        tree
    }

    /// The same structure, with `f` applied to each leaf and its counterpart in `other`.
    ///
    /// If the structures differ, every leaf of the result carries an error.
    #[track_caller]
    fn zip_map(&self, other: &Self, mut f: impl FnMut(&Array, &Array) -> Array) -> Self {
        if !same_structure(self, other) {
            let cause = "the trees differ in a length, a key, a variant or a plain field";
            return failed(self, Error::new("zip_map", cause).at(caller("zip_map")));
        }
        let pairs = leaves(self).into_iter().zip(leaves(other));
        rebuild(self, pairs.map(|(a, b)| f(a, b)))
    }
}

pub(crate) type Leaves<'a> = SmallVec<[&'a Array; 8]>;

#[inline]
pub(crate) fn leaves(tree: &impl Tree) -> Leaves<'_> {
    let mut leaves = Leaves::new();
    tree.visit(&mut |leaf| leaves.push(leaf));
    leaves
}

/// The structure of `tree` with other leaves.
#[inline]
pub(crate) fn rebuild<T: Tree>(tree: &T, leaves: impl IntoIterator<Item = Array>) -> T {
    let mut leaves = leaves.into_iter();
    Tree::map(tree, |_| leaves.next().expect("there is an array for each leaf"))
}

/// The structure of `tree` with an error in each leaf.
#[cold]
pub(crate) fn failed<T: Tree>(tree: &T, error: Error) -> T {
    rebuild(tree, std::iter::repeat(Array::failed(error)))
}

pub(crate) fn same_structure<T: Tree>(a: &T, b: &T) -> bool {
    let structure = |tree: &T| {
        let mut key = Key::default();
        tree.describe(&mut key);
        key
    };
    structure(a) == structure(b)
}

impl Tree for Array {
    fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Array)) {
        visit(self);
    }

    fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Array)) {
        visit(self);
    }

    fn describe(&self, _: &mut impl Hasher) {}

    fn label_leaves(&self, labeller: &mut Labeller) {
        labeller.leaf();
    }
}

/// Implements [`Tree`] for types without arrays, each described by a hashable form of its value.
macro_rules! plain_trees {
    ($($plain:ty),* => |$value:ident| $hashable:expr) => {
        $(impl Tree for $plain {
            fn visit<'a>(&'a self, _: &mut impl FnMut(&'a Array)) {}

            fn visit_mut(&mut self, _: &mut impl FnMut(&mut Array)) {}

            fn describe(&self, structure: &mut impl Hasher) {
                let $value = self;
                $hashable.hash(structure);
            }
        })*
    };
}
plain_trees!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize => |value| value);
plain_trees!((), bool, char, String, &str, DType, Device => |value| value);
plain_trees!(f32, f64 => |value| value.to_bits());
plain_trees!(fn(&Array) -> Array => |function| *function as usize);

impl<T> Tree for PhantomData<T> {
    fn visit<'a>(&'a self, _: &mut impl FnMut(&'a Array)) {}

    fn visit_mut(&mut self, _: &mut impl FnMut(&mut Array)) {}

    fn describe(&self, _: &mut impl Hasher) {}
}

impl<T: Tree> Tree for Box<T> {
    fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Array)) {
        T::visit(self, visit);
    }

    fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Array)) {
        T::visit_mut(self, visit);
    }

    fn describe(&self, structure: &mut impl Hasher) {
        T::describe(self, structure);
    }

    fn label_leaves(&self, labeller: &mut Labeller) {
        T::label_leaves(self, labeller);
    }
}

macro_rules! sequence_trees {
    ($([$($generics:tt)*] $sequence:ty: $label:ident),*) => {
        $(impl<T: Tree, $($generics)*> Tree for $sequence {
            fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Array)) {
                self.iter().for_each(|item| item.visit(visit));
            }

            fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Array)) {
                self.iter_mut().for_each(|item| item.visit_mut(visit));
            }

            fn describe(&self, structure: &mut impl Hasher) {
                structure.write_usize(self.iter().len());
                self.iter().for_each(|item| item.describe(structure));
            }

            fn label_leaves(&self, labeller: &mut Labeller) {
                $label(self.iter(), labeller);
            }
        })*
    };
}
sequence_trees!([] Vec<T>: numbered, [] Option<T>: unnamed, [const N: usize] [T; N]: numbered);

fn numbered<'a>(items: impl Iterator<Item = &'a (impl Tree + 'a)>, labeller: &mut Labeller) {
    items.enumerate().for_each(|(i, item)| labeller.field(i, item));
}

fn unnamed<'a>(items: impl Iterator<Item = &'a (impl Tree + 'a)>, labeller: &mut Labeller) {
    items.for_each(|item| item.label_leaves(labeller));
}

/// Leaves are in the order of their keys, so that it does not depend on the hasher.
macro_rules! map_trees {
    ($([$($generics:tt)*] $map:ty),*) => {
        $(impl<K: Clone + Ord + Hash, T: Tree, $($generics)*> Tree for $map {
            fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Array)) {
                sorted(self).for_each(|(_, item)| item.visit(visit));
            }

            fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Array)) {
                sorted(self).for_each(|(_, item)| item.visit_mut(visit));
            }

            fn describe(&self, structure: &mut impl Hasher) {
                structure.write_usize(self.len());
                for (key, item) in sorted(self) {
                    key.hash(structure);
                    item.describe(structure);
                }
            }

            fn label_leaves(&self, labeller: &mut Labeller) {
                sorted(self).for_each(|(key, item)| labeller.field(labels::spell(key), item));
            }
        })*
    };
}
map_trees!([] BTreeMap<K, T>, [S: Clone + BuildHasher] HashMap<K, T, S>);

fn sorted<K: Ord, T>(map: impl IntoIterator<Item = (K, T)>) -> impl Iterator<Item = (K, T)> {
    let mut entries: Vec<_> = map.into_iter().collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries.into_iter()
}

/// Implements [`Tree`] for the tuple of these types, and for each shorter one.
macro_rules! tuple_trees {
    () => {};
    ($First:ident $first:ident $(, $Rest:ident $rest:ident)*) => {
        impl<$First: Tree, $($Rest: Tree),*> Tree for ($First, $($Rest),*) {
            fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Array)) {
                let ($first, $($rest),*) = self;
                $first.visit(visit);
                $($rest.visit(visit);)*
            }

            fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Array)) {
                let ($first, $($rest),*) = self;
                $first.visit_mut(visit);
                $($rest.visit_mut(visit);)*
            }

            fn describe(&self, structure: &mut impl Hasher) {
                let ($first, $($rest),*) = self;
                $first.describe(structure);
                $($rest.describe(structure);)*
            }

            fn label_leaves(&self, labeller: &mut Labeller) {
                let ($first, $($rest),*) = self;
                let position = 0;
                labeller.field(position, $first);
                $(let position = position + 1;
                labeller.field(position, $rest);)*
            }
        }
        tuple_trees!($($Rest $rest),*);
    };
}
tuple_trees!(A a, B b, C c, D d, E e, F f, G g, H h, I i, J j, K k, L l);
