//! Affine maps, and tables of vectors.

use std::slice;

use super::checks::{axes_of, never_negative, require_shape};
use super::init;
use crate::Tree;
use crate::array::{Array, named};
use crate::ops::{differ, ensure};

/// `x · weightᵀ + bias`, for `x` of shape `[.., in]`, `weight` `[out, in]` and `bias` `[out]`.
///
/// ```
/// # use jounce::prelude::*;
/// let y = nn::linear(&array([1.0, 2.0]), &array([[3.0, 4.0]]), Some(&array([0.5])));
/// assert_eq!(y.to_string(), "[11.5]");
/// ```
#[track_caller]
pub fn linear(x: &Array, weight: &Array, bias: Option<&Array>) -> Array {
    named("linear", || {
        let (shape, [outputs, inputs]) = (&x.ty()?.shape, axes_of("weight", weight, "[out, in]")?);
        ensure!(
            shape.last().is_some_and(|features| !differ(features, inputs)),
            "the input has the shape {shape}, but the weight [{outputs}, {inputs}] needs a last \
             axis of {inputs}"
        );
        let product = x.matmul(weight.t());
        let Some(bias) = bias else { return Ok(product) };
        require_shape("bias", bias, slice::from_ref(outputs))?;
        Ok(product + bias)
    })
}

/// A fully connected layer. See [`linear`].
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::Linear::new(3, 5).forward(&ones([8, 3])).shape(), [8, 5]);
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Linear {
    /// Of shape `[out, in]`.
    pub weight: Array,
    /// Of shape `[out]`.
    pub bias: Option<Array>,
}

impl Linear {
    /// Draws the weight and the bias evenly from `±1 / √inputs`.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize) -> Self {
        let weight = init::fan_in_uniform([outputs, inputs], inputs);
        Self { weight, bias: Some(init::fan_in_uniform(outputs, inputs)) }
    }

    /// The layer with no bias.
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// Maps `[.., in]` to `[.., out]`.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Array {
        named("Linear", || Ok(linear(x, &self.weight, self.bias.as_ref())))
    }
}

/// A table of vectors whose gradient is row-sparse. See [`Array::embedding`].
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::Embedding::new(100, 8).forward(&array([[4, 7, 4]])).shape(), [1, 3, 8]);
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Embedding {
    /// Of shape `[entries, features]`.
    pub weight: Array,
}

impl Embedding {
    /// Draws the table from the standard normal distribution.
    #[track_caller]
    pub fn new(entries: usize, features: usize) -> Self {
        Self { weight: init::normal([entries, features], 1.0) }
    }

    /// Maps integers of any shape to their vectors, along a new last axis. One outside
    /// `0..entries` is an error that comes out of the read.
    #[track_caller]
    pub fn forward(&self, indices: &Array) -> Array {
        named("Embedding", || {
            let [entries, _] = axes_of("weight", &self.weight, "[entries, features]")?;
            Ok(self.weight.embedding(never_negative(indices, entries)?))
        })
    }
}
