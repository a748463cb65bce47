//! Attention.

use jounce_ir::{DType, Dim, Kind, Result, Shape};

use super::checks::{axes_of, real_dtype, require_shape};
use super::{Linear, dropout, init, linear};
use crate::array::{Array, named};
use crate::ops::{differ, ensure, merge, promoted, refusal};
use crate::{Tree, arange, keep, select, zeros};

/// The options of [`scaled_dot_product_attention`]. By default each query sees every key.
///
/// ```
/// # use jounce::prelude::*;
/// let options = nn::Attention::default().causal().mask(&array([true, true, false]));
/// assert!(options.causal);
/// ```
#[derive(Clone, Debug, Default, Tree)]
pub struct Attention {
    /// Broadcasts to the scores, `[.., queries, keys]`. Booleans are true where a query may see a
    /// key. Floats are added to the scores, and -∞ hides a key.
    pub mask: Option<Array>,
    /// Whether query `i` sees only the keys `0..=i`. Queries that follow cached keys need a mask.
    pub causal: bool,
    /// The factor of the scores, in place of `1 / √features`.
    pub scale: Option<f64>,
    /// The probability of [`dropout`] on the weights.
    pub dropout: f64,
}

impl Attention {
    /// Sets the mask.
    pub fn mask(self, mask: &Array) -> Self {
        Self { mask: Some(mask.clone()), ..self }
    }

    /// Hides from each query the keys that come after it.
    pub fn causal(self) -> Self {
        Self { causal: true, ..self }
    }

    /// Sets the factor of the scores.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Sets the probability of dropout, which is for training.
    pub fn dropout(self, dropout: f64) -> Self {
        Self { dropout, ..self }
    }

    /// The softmax of each query's scores over the keys that it sees.
    fn weights(&self, scores: &Array) -> Result<Array> {
        let ty = scores.ty()?;
        let (queries, keys) = (&ty.shape[ty.rank() - 2], &ty.shape[ty.rank() - 1]);
        let in_order = self.causal.then(|| arange(queries).expand_dims(1).ge(arange(keys)));
        let Some(mask) = &self.mask else {
            let hide = |seen| select(seen, scores, f64::NEG_INFINITY);
            return Ok(in_order.map_or_else(|| scores.clone(), hide).softmax(-1));
        };
        let (scores, seen) = masked(scores, mask)?;
        let seen = seen & in_order.unwrap_or_else(|| Array::ones(1, DType::Bool));
        // A row of nothing but -∞ would put NaNs in the result and in its derivatives.
        let sees_any = seen.any(keep(-1));
        let hidden = select(&sees_any, f64::NEG_INFINITY, 0.0).astype(ty.dtype);
        Ok(select(sees_any, select(seen, scores, hidden).softmax(-1), 0.0))
    }
}

/// The scores with what the mask adds to them, and where it lets a query see a key.
fn masked(scores: &Array, mask: &Array) -> Result<(Array, Array)> {
    let (ty, given) = (scores.ty()?, mask.ty()?);
    ensure!(
        mask.broadcast_like(scores).check().is_ok(),
        "the mask {} does not broadcast to the scores {}, which are [.., queries, keys]",
        given.shape,
        ty.shape
    );
    match given.dtype.kind() {
        Kind::Bool => Ok((scores.clone(), mask.clone())),
        Kind::Float => {
            let mask = mask.astype(ty.dtype);
            Ok((scores + &mask, mask.ne(f64::NEG_INFINITY)))
        }
        _ => Err(refusal(format!("the mask is {}, but must be bool or float", given.dtype))),
    }
}

/// `softmax(query · keyᵀ / √features) · value`, for a query of shape `[.., queries, features]`, a
/// key `[.., keys, features]` and a value `[.., keys, outputs]`. The leading axes broadcast.
///
/// A query that sees no key gives zeros. Half floats are computed in `f32`.
///
/// ```
/// # use jounce::prelude::*;
/// let (zero, value) = (zeros([2, 1]), array([[2.0f32], [4.0]]));
/// let causal = nn::Attention::default().causal();
/// let y = nn::scaled_dot_product_attention(&zero, &zero, &value, &causal);
/// assert_eq!(y.to_vec::<f32>()?, [2.0, 3.0]);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn scaled_dot_product_attention(
    query: &Array,
    key: &Array,
    value: &Array,
    options: &Attention,
) -> Array {
    named("scaled_dot_product_attention", || {
        let features = common_features(&query.ty()?.shape, &key.ty()?.shape, &value.ty()?.shape)?;
        let operands = promoted(&[query, key, value])?;
        let dtype = real_dtype(&operands[0])?;
        let [query, key, value] = [0, 1, 2].map(|i| operands[i].astype(dtype).unhalved());
        let products = query?.matmul(key?.swapaxes(-1, -2));
        // Without features the products are zeros, which an infinite scale would make NaN.
        let features = features.maximum(&Dim::int(1));
        let scores = match options.scale.or(features.fixed().map(|n| (n as f64).powf(-0.5))) {
            Some(scale) => products * scale,
            None => &products * Array::full((), features, products.try_dtype()?).rsqrt(),
        };
        Ok(dropout(&options.weights(&scores)?, options.dropout).matmul(value?).astype(dtype))
    })
}

/// The length of the vectors that are compared, if the shapes fit together.
fn common_features<'a>(query: &'a Shape, key: &Shape, value: &Shape) -> Result<&'a Dim> {
    if let ([a @ .., _, features], [b @ .., keys, compared], [c @ .., values, _]) =
        (&query[..], &key[..], &value[..])
    {
        let broadcasts = merge(a, b).and_then(|batch| merge(&batch, c)).is_some();
        if broadcasts && !differ(features, compared) && !differ(keys, values) {
            return Ok(features);
        }
    }
    Err(refusal(format!(
        "the query {query}, the key {key} and the value {value} must be [.., queries, features], \
         [.., keys, features] and [.., keys, outputs]"
    )))
}

/// Splits `[.., length, features]` into heads: `[.., heads, length, features / heads]`.
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::split_heads(&ones([5, 8]), 2).shape(), [2, 5, 4]);
/// ```
#[track_caller]
pub fn split_heads(x: &Array, heads: usize) -> Array {
    named("split_heads", || {
        let shape = &x.ty()?.shape;
        ensure!(shape.rank() >= 2, "the input {shape} must be [.., length, features]");
        let (features, leading) = (&shape[shape.rank() - 1], &shape[..shape.rank() - 1]);
        ensure!(
            heads > 0 && features.fixed().is_none_or(|features| features % heads == 0),
            "{features} features do not divide into {heads} heads"
        );
        let parts = [heads.into(), features.floor_div(&heads.into())];
        Ok(x.reshape([leading, &parts].concat()).swapaxes(-2, -3))
    })
}

/// Undoes [`split_heads`].
///
/// ```
/// # use jounce::prelude::*;
/// assert_eq!(nn::join_heads(&ones([2, 5, 4])).shape(), [5, 8]);
/// ```
#[track_caller]
pub fn join_heads(x: &Array) -> Array {
    named("join_heads", || {
        let shape = &x.ty()?.shape;
        let [batch @ .., heads, length, features] = &shape[..] else {
            let cause = format!("the input {shape} must be [.., heads, length, features]");
            return Err(refusal(cause));
        };
        Ok(x.swapaxes(-2, -3).reshape([batch, &[length.clone(), heads * features]].concat()))
    })
}

/// Attention with several heads between learnt projections, like PyTorch's with `batch_first`.
///
/// ```
/// # use jounce::prelude::*;
/// let (layer, x) = (nn::MultiheadAttention::new(8, 2), ones([3, 5, 8]));
/// assert_eq!(layer.forward(&x, &x, &x, &nn::Attention::default().causal()).shape(), [3, 5, 8]);
/// ```
#[derive(Clone, Debug, Tree)]
pub struct MultiheadAttention {
    /// The projections of the query, the key and the value: `[3 * features, features]`.
    pub in_proj_weight: Array,
    /// Their biases: `[3 * features]`.
    pub in_proj_bias: Option<Array>,
    /// The projection of the joined heads.
    pub out_proj: Linear,
    /// The number of heads, which divides the number of features.
    pub num_heads: usize,
}

impl MultiheadAttention {
    /// Draws the weights as PyTorch does. The biases are zero.
    #[track_caller]
    pub fn new(features: usize, num_heads: usize) -> Self {
        let projected = features.saturating_mul(3);
        Self {
            in_proj_weight: init::xavier_uniform([projected, features], 1.0),
            in_proj_bias: Some(zeros(projected)),
            out_proj: Linear { bias: Some(zeros(features)), ..Linear::new(features, features) },
            num_heads,
        }
    }

    /// Maps a query `[.., queries, features]`, and a key and a value `[.., keys, features]`, to
    /// the shape of the query.
    ///
    /// A mask is `[queries, keys]`, or has every axis of `[.., heads, queries, keys]`, of which
    /// any may be 1. True means that a key is seen, unlike in PyTorch's layer.
    #[track_caller]
    pub fn forward(&self, query: &Array, key: &Array, value: &Array, options: &Attention) -> Array {
        named("MultiheadAttention", || {
            let (query, key) = (self.heads(0, query)?, self.heads(1, key)?);
            if let Some(mask) = &options.mask {
                // A batch axis would silently line up with the heads.
                let (shape, rank) = (&mask.ty()?.shape, query.try_ndim()?.max(key.try_ndim()?));
                ensure!(
                    shape.rank() <= 2 || shape.rank() == rank,
                    "the mask {shape} must be [queries, keys], or have all {rank} axes of \
                     [.., heads, queries, keys]"
                );
            }
            let mixed = scaled_dot_product_attention(&query, &key, &self.heads(2, value)?, options);
            Ok(self.out_proj.forward(&join_heads(&mixed)))
        })
    }

    /// Applies one of the three projections, and splits the result.
    fn heads(&self, projection: usize, x: &Array) -> Result<Array> {
        let (weight, bias) = (&self.in_proj_weight, self.in_proj_bias.as_ref());
        let [_, features] = axes_of("in_proj_weight", weight, "[3 * features, features]")?;
        let stacked = [features * &Dim::int(3), features.clone()];
        require_shape("in_proj_weight", weight, &stacked)?;
        bias.map_or(Ok(()), |bias| require_shape("in_proj_bias", bias, &stacked[..1]))?;
        let part = |stacked: &Array| stacked.split(3, 0).swap_remove(projection);
        Ok(split_heads(&linear(x, &part(weight), bias.map(part).as_ref()), self.num_heads))
    }
}
