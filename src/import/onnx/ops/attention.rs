//! Attention and rotary position embeddings.

use super::Rule::{Like, Many};
use super::{Node, Table, along, positions, wide};
use crate::import::onnx::node::{dims, fixed};
use crate::import::onnx::unsupported;
use crate::{Array, DType, Dim, Ellipsis, Result, arange, concatenate, keep, s, select, stack};

pub const TABLE: Table = &[("Attention", Many(attention)), ("RotaryEmbedding", Like(rotary))];

/// Input `i` as `[batch, heads, sequence, size]`. With three axes, an attribute counts its heads.
fn by_heads(n: &Node, i: usize, count: &str) -> Result<Array> {
    let x = n.input(i)?;
    if x.ndim() == 4 {
        n.ignore(&[count]);
        return Ok(x.clone());
    }
    let ([batch, len, hidden], heads) = (dims(x)?, Dim::from(n.required::<usize>(count)?));
    Ok(x.reshape([batch, len, &heads, &hidden.floor_div(&heads)]).swapaxes(1, 2))
}

/// Undoes [`by_heads`], for a result like input 0.
fn joined(n: &Node, y: Array) -> Result<Array> {
    let [batch, heads, len, size] = dims(&y)?;
    let is_flat = n.input(0)?.ndim() == 3;
    Ok(if is_flat { y.swapaxes(1, 2).reshape([batch, len, &(heads * size)]) } else { y })
}

fn attention(n: &Node) -> Result<Vec<Array>> {
    let after_past = |past, i| -> Result<Array> {
        let new = by_heads(n, i, "kv_num_heads")?;
        Ok(n.optional(past).map_or(new.clone(), |past| concatenate([past, &new], 2)))
    };
    let (queries, keys, values) =
        (by_heads(n, 0, "q_num_heads")?, after_past(4, 1)?, after_past(5, 2)?);
    let ([_, heads, len, size], [_, shared, total, _]) = (dims(&queries)?, dims(&keys)?);
    let dtype = queries.dtype();
    let is_double = n.dtype("softmax_precision")? == Some(DType::F64) || dtype == DType::F64;
    let working = if is_double { DType::F64 } else { DType::F32 };
    let for_each_head = |x: &Array| x.astype(working).repeat(heads.floor_div(shared), 1);

    let scale = match n.attribute("scale")? {
        Some(scale) => scale,
        None => (fixed(size)? as f64).sqrt().recip(),
    };
    let products = queries.astype(working).matmul(for_each_head(&keys).swapaxes(2, 3)) * scale;
    let cap = n.get("softcap", 0.0)?;
    let capped = if cap > 0.0 { (&products / cap).tanh() * cap } else { products.clone() };
    let bias = bias(n, len, total, working)?;
    let scores = bias.as_ref().map_or(capped.clone(), |bias| &capped + bias);
    let weights = match bias {
        // A query that may see no key gets zeros.
        Some(bias) => {
            let is_blind = bias.eq(f64::NEG_INFINITY).all(keep(-1));
            select(&is_blind, 0, select(&is_blind, 0, &scores).softmax(-1))
        }
        None => scores.softmax(-1),
    };
    let y = joined(n, weights.matmul(for_each_head(&values)))?;
    let mode = n.get("qk_matmul_output_mode", 0usize)?;
    let stages = [products, capped, scores, weights];
    let stage = stages.get(mode).ok_or_else(|| unsupported(format!("output mode {mode}")))?;
    Ok(vec![y.astype(dtype), keys.clone(), values, stage.astype(dtype)])
}

/// What the masks add to the scores of `len` queries for `total` keys.
fn bias(n: &Node, len: &Dim, total: &Dim, dtype: DType) -> Result<Option<Array>> {
    let hidden = Array::full((), f64::NEG_INFINITY, dtype);
    let only_where = |is_seen: &Array| select(is_seen, 0, &hidden);
    let mut terms = Vec::new();
    if let Some(mask) = n.optional(3) {
        let mut term =
            if mask.dtype() == DType::Bool { only_where(mask) } else { mask.astype(dtype) };
        // From opset 24, keys beyond the end of the mask are hidden.
        if let Some(covered) = mask.dims().last().filter(|&len| n.opset() >= 24 && len != total) {
            let rest = mask.dims().with_dim(mask.ndim() - 1, &(total - covered));
            term = concatenate([term, hidden.broadcast_to(rest)], -1);
        }
        terms.push(term);
    }
    let counts = n.optional(6).map(|counts| along(counts, 0, 4));
    terms.extend(counts.iter().map(|counts| only_where(&arange(total).lt(counts))));
    if n.get("is_causal", false)? {
        let queries = positions(len, 0, 2);
        let last_seen = match (n.optional(4), counts) {
            (Some(past), _) => queries + &dims::<4>(past)?[2],
            (None, Some(counts)) => queries + counts - len,
            (None, None) => queries,
        };
        terms.push(only_where(&arange(total).le(last_seen)));
    }
    Ok(terms.into_iter().reduce(|a, b| a + b))
}

fn rotary(n: &Node) -> Result<Array> {
    let x = by_heads(n, 0, "num_heads")?;
    let width = match n.get("rotary_embedding_dim", 0)? {
        0 => fixed(&dims::<4>(&x)?[3])?,
        width => width,
    };
    let table = |i| -> Result<Array> {
        let cache = wide(n, i)?;
        Ok(n.optional(3).map_or(cache.clone(), |ids| cache.take(ids, 0)).expand_dims(1))
    };
    let (cos, sin, is_interleaved) = (table(1)?, table(2)?, n.get("interleaved", false)?);
    let turned = x.slice(s![Ellipsis, ..width]);
    let [a, b] = match is_interleaved {
        true => [s![Ellipsis, 0..;2], s![Ellipsis, 1..;2]],
        false => [s![Ellipsis, ..width / 2], s![Ellipsis, width / 2..]],
    }
    .map(|items| turned.slice(items));
    let pairs = [&a * &cos - &b * &sin, a * sin + b * cos];
    let turned = stack(pairs, if is_interleaved { -1 } else { -2 }).reshape_like(&turned);
    joined(n, concatenate([turned, x.slice(s![Ellipsis, width..])], -1))
}
