//! GPT-2 (Radford et al., 2019), with a cache of keys and values.
//!
//! Fields have the names of the published checkpoints, so that those load by name.

use std::error::Error;
use std::fs;

use jounce::nn::{self, Attention, Embedding, LayerNorm};
use jounce::prelude::*;
use jounce::{hub, io};
use serde::Deserialize;

/// The part of `config.json` that gives the sizes.
#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    n_positions: usize,
    n_embd: usize,
    n_inner: Option<usize>,
    n_layer: usize,
    n_head: usize,
    layer_norm_epsilon: f64,
    eos_token_id: u32,
}

#[derive(Clone, Tree)]
pub struct Gpt2 {
    /// A vector for each token, which also scores it as the next one.
    wte: Embedding,
    /// A vector for each position.
    wpe: Embedding,
    h: Vec<Block>,
    ln_f: LayerNorm,
    /// The token with which the model ends a text.
    pub end_of_text: u32,
}

#[derive(Clone, Tree)]
struct Block {
    ln_1: LayerNorm,
    attn: SelfAttention,
    ln_2: LayerNorm,
    mlp: Mlp,
}

#[derive(Clone, Tree)]
struct SelfAttention {
    c_attn: Projection,
    c_proj: Projection,
    heads: usize,
}

#[derive(Clone, Tree)]
struct Mlp {
    c_fc: Projection,
    c_proj: Projection,
}

/// Like [`nn::Linear`], but GPT-2 stores the weight as `[in, out]`.
#[derive(Clone, Tree)]
struct Projection {
    weight: Array,
    bias: Array,
}

/// What the model remembers of a text. Its shapes never change, so one program serves every step.
#[derive(Clone, Tree)]
pub struct Cache {
    /// The tokens so far.
    len: Array,
    blocks: Vec<Memory>,
}

/// One block's keys and values, each `[heads, capacity, features]`.
#[derive(Clone, Tree)]
struct Memory {
    keys: Array,
    values: Array,
}

impl Gpt2 {
    /// Loads a model from huggingface.co by its name, or from a folder.
    pub fn load(name: &str) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let config = serde_json::from_slice(&fs::read(hub::file(name, "config.json")?)?)?;
        let mut model = Self::blank(&config);
        let path = hub::file(name, "model.safetensors")?;
        // Some checkpoints put `transformer.` before every name.
        if let Err(prefixed) = io::load_part(&path, "transformer", &mut model) {
            io::load_part(&path, "", &mut model).map_err(|plain| format!("{prefixed}\n{plain}"))?;
        }
        Ok(model)
    }

    /// Only the shapes matter here. Arrays are lazy, so these values are never computed.
    fn blank(config: &Config) -> Self {
        let (width, hidden) = (config.n_embd, config.n_inner.unwrap_or(4 * config.n_embd));
        let norm = || LayerNorm { eps: config.layer_norm_epsilon, ..LayerNorm::new(width) };
        let projection = |from, to| Projection { weight: zeros([from, to]), bias: zeros(to) };
        let block = Block {
            ln_1: norm(),
            attn: SelfAttention {
                c_attn: projection(width, 3 * width),
                c_proj: projection(width, width),
                heads: config.n_head,
            },
            ln_2: norm(),
            mlp: Mlp { c_fc: projection(width, hidden), c_proj: projection(hidden, width) },
        };
        Self {
            wte: Embedding::new(config.vocab_size, width),
            wpe: Embedding::new(config.n_positions, width),
            h: vec![block; config.n_layer],
            ln_f: norm(),
            end_of_text: config.eos_token_id,
        }
    }

    /// An empty cache, for a text of up to `capacity` tokens.
    pub fn cache(&self, capacity: usize) -> Result<Cache, String> {
        let (context, width) = (self.wpe.weight.shape()[0], self.wpe.weight.shape()[1]);
        if capacity > context {
            return Err(format!("a text of {capacity} tokens is past the context of {context}"));
        }
        let memory = |block: &Block| {
            let empty = || nn::split_heads(&zeros([capacity, width]), block.attn.heads);
            Memory { keys: empty(), values: empty() }
        };
        Ok(Cache { len: array(0i64), blocks: self.h.iter().map(memory).collect() })
    }

    /// Appends tokens to the cached text, and returns the logits of the token after them.
    pub fn forward(&self, cache: &mut Cache, tokens: &Array) -> Array {
        let positions = &cache.len + arange(tokens.size());
        cache.len += tokens.size();
        let mut x = self.wte.forward(tokens) + self.wpe.forward(&positions);
        for (block, memory) in self.h.iter().zip(&mut cache.blocks) {
            x += block.attn.forward(&block.ln_1.forward(&x), &positions, memory);
            x += block.mlp.forward(&block.ln_2.forward(&x));
        }
        self.wte.weight.matmul(self.ln_f.forward(&x.slice(s![-1])))
    }
}

impl SelfAttention {
    fn forward(&self, x: &Array, positions: &Array, memory: &mut Memory) -> Array {
        let parts = self.c_attn.forward(x).split(3, -1);
        let [query, key, value] = [0, 1, 2].map(|i| nn::split_heads(&parts[i], self.heads));
        memory.keys.set(s![.., positions], key);
        memory.values.set(s![.., positions], value);

        // A token sees itself and those before it, and so never the unused end of the cache.
        let is_seen = positions.expand_dims(1).ge(arange(memory.keys.shape()[1]));
        let options = Attention::default().mask(&is_seen);
        let mixed =
            nn::scaled_dot_product_attention(&query, &memory.keys, &memory.values, &options);
        self.c_proj.forward(&nn::join_heads(&mixed))
    }
}

impl Mlp {
    fn forward(&self, x: &Array) -> Array {
        self.c_proj.forward(&nn::gelu_tanh(&self.c_fc.forward(x)))
    }
}

impl Projection {
    fn forward(&self, x: &Array) -> Array {
        x.matmul(&self.weight) + &self.bias
    }
}
