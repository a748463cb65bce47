//! Optimisers, schedules for their rates, and clipping of gradients.
//!
//! [`Sgd`], [`Adam`], [`AdamW`] and [`Adagrad`] take one step for each gradient, through the
//! methods of [`Optimiser`]. [`Lbfgs`] takes a function and runs until it has a minimum.
//!
//! ```
//! # use jounce::prelude::*;
//! let step = hybridize_mut(|(w, adam): &mut (Array, optim::Adam), target: &Array| {
//!     let slope = grad(|w: &Array| (w - target).square().sum(..))(w);
//!     adam.update(w, &slope);
//! });
//! let w = zeros([2]);
//! let adam = optim::Adam::new(&w, 0.1);
//! let (mut state, target) = ((w, adam), array([1.0f32, -2.0]));
//! (0..300).for_each(|_| step(&mut state, &target));
//! assert!((state.0 - target).norm(..).item::<f32>()? < 1e-3);
//! # Ok::<(), jounce::Error>(())
//! ```

mod clip;
mod first_order;
mod lbfgs;
mod line_search;
mod objective;
mod rule;
mod schedule;
mod state;

pub use clip::{clip_by_norm, clip_by_value, global_norm};
pub use first_order::{Adagrad, Adam, AdamW, Optimiser, Sgd};
pub use lbfgs::{Lbfgs, Minimum, Progress, Stop};
pub use schedule::Schedule;

use jounce_ir::{DType, Result};

use crate::ops::ensure;
use crate::{Array, Tree};

/// The leaves of a tree that training changes: those that are neither frozen nor integers.
struct Parameters(Vec<bool>);

impl Parameters {
    fn of(tree: &impl Tree) -> Self {
        // A leaf that carries an error counts, so that the error is passed on.
        let is_float = |leaf: &Array| leaf.try_dtype().map_or(true, DType::is_differentiable);
        let leaves = tree.labels().into_iter().zip(tree.leaves());
        Self(leaves.map(|(label, leaf)| !label.is_frozen && is_float(leaf)).collect())
    }

    /// The parameters of a tree, or their counterparts in one of the same structure.
    fn get(&self, tree: &impl Tree) -> Vec<Array> {
        self.among(tree.leaves()).into_iter().cloned().collect()
    }

    /// Of a list with an item for each leaf, the items of the parameters.
    fn among<T>(&self, items: Vec<T>) -> Vec<T> {
        items
            .into_iter()
            .zip(&self.0)
            .filter_map(|(item, &chosen)| chosen.then_some(item))
            .collect()
    }

    fn visit_mut(&self, tree: &mut impl Tree, mut visit: impl FnMut(&mut Array)) {
        let mut chosen = self.0.iter();
        tree.visit_mut(&mut |leaf| {
            if chosen.next() == Some(&true) {
                visit(leaf);
            }
        });
    }

    fn set(&self, tree: &mut impl Tree, values: Vec<Array>) {
        let mut values = values.into_iter();
        self.visit_mut(tree, |leaf| *leaf = values.next().expect("each parameter has a value"));
    }
}

/// The real dtype that is precise enough for all these arrays. It is `f64` only if one of them
/// needs that, because some devices lack it.
fn precision(arrays: &[Array]) -> DType {
    let is_double = |x: &Array| x.try_dtype().is_ok_and(|dtype| dtype.real() == DType::F64);
    if arrays.iter().any(is_double) { DType::F64 } else { DType::F32 }
}

/// The real numbers that an array consists of: itself, or its real and its imaginary part.
fn components(x: &Array) -> Vec<Array> {
    if x.try_dtype().is_ok_and(DType::is_complex) {
        vec![x.real(), x.imag()]
    } else {
        vec![x.clone()]
    }
}

/// The inverse of [`components`].
fn from_components(parts: impl IntoIterator<Item = Array>) -> Array {
    parts.into_iter().reduce(crate::complex).expect("an array has a component")
}

/// An array in `f32` if it holds half floats, in which squares and small steps would vanish.
fn widened(x: &Array) -> Array {
    x.try_dtype().map_or_else(Array::failed, |dtype| x.astype(dtype.working()))
}

/// A number as data in the dtype of `like`, `f32` or `f64`, which takes no program to make.
fn number(value: f64, like: &Array) -> Array {
    match like.try_dtype() {
        Ok(DType::F64) => Array::from_vec(vec![value], ()),
        _ => Array::from_vec(vec![value as f32], ()),
    }
}

/// Checks a setting that is finite and not negative.
fn require_size(name: &str, value: f64) -> Result<()> {
    ensure!((0.0..f64::INFINITY).contains(&value), "the {name} is {value}, not 0 or more");
    Ok(())
}
