//! Transformers: one written with `nn`, and one imported from ONNX.

#[path = "../../examples/models/gpt2.rs"]
mod gpt2;

use gpt2::{Cache, Gpt2};
use jounce::prelude::*;
use jounce::{hub, import};

use crate::Outcome;
use crate::data::fill_index;
use crate::measure::{Bench, Measurement};

/// Greedy generation of 100 tokens after a prompt of 8.
pub fn distilgpt2(bench: &Bench) -> Outcome<Measurement> {
    let model = Gpt2::load("distilbert/distilgpt2")?;
    let (prompt, count) = (fill_index(1, &[8], 50257), 100);
    eval(&prompt)?;
    let next_token = hybridize_mut(|cache: &mut Cache, tokens: &Array| {
        model.forward(cache, tokens).argmax(keep(0))
    });
    let empty = model.cache(prompt.size() + count)?;
    bench.time(|| {
        let (mut cache, mut text) = (empty.clone(), vec![prompt.clone()]);
        for i in 0..count {
            text.push(next_token(&mut cache, &text[i]));
        }
        Ok(text.split_off(1))
    })
}

/// The last hidden state of a batch of sentences.
pub fn minilm<const BATCH: usize, const LENGTH: usize>(bench: &Bench) -> Outcome<Measurement> {
    let path = hub::file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")?;
    let model = import::onnx(path, &import::Options::default())?;
    let ids = fill_index(1, &[BATCH, LENGTH], 30522);
    let (mask, types) = (ones_like(&ids), zeros_like(&ids));
    eval(&vec![ids.clone(), mask.clone(), types.clone()])?;
    let inputs = [("input_ids", &ids), ("attention_mask", &mask), ("token_type_ids", &types)];
    bench.time(|| Ok(model.run(inputs)?["last_hidden_state"].clone()))
}
