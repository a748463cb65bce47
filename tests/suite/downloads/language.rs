//! Language models against the values of `tools/language_model_cases.py`.

#[path = "../../../examples/models/gpt2.rs"]
mod gpt2;

use std::collections::BTreeMap;

use gpt2::{Cache, Gpt2};
use jounce::prelude::*;
use jounce::{hub, import, stats};
use serde::Deserialize;
use tokenizers::{DecodeOptions, EncodeOptions};

/// Compares every `stride`th entry of the last axis.
#[track_caller]
fn assert_samples(actual: &Array, stride: i64, expected: &[f32], tolerance: f32) {
    let actual = actual.slice(s![Ellipsis, ..;stride]).to_vec::<f32>().unwrap();
    assert_eq!(actual.len(), expected.len());
    for (i, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!((a - e).abs() <= tolerance, "sample {i} is {a}, not {e}");
    }
}

#[derive(Deserialize)]
struct Generation {
    prompt: String,
    stride: i64,
    logits: Vec<Vec<f32>>,
    text: String,
}

#[test]
#[ignore = "downloads 350 MB"]
fn distilgpt2_generates_as_pytorch_does() {
    const NAME: &str = "distilbert/distilgpt2";
    let expected: Generation = serde_json::from_str(include_str!("distilgpt2.json")).unwrap();
    let tokenizer = tokenizers::from_file(hub::file(NAME, "tokenizer.json").unwrap()).unwrap();
    let prompt = tokenizer.encode(expected.prompt.as_str(), &EncodeOptions::default());
    let mut tokens = array(prompt.wait().unwrap()[0].ids()).astype(DType::I64);

    let model = Gpt2::load(NAME).unwrap();
    let refusal = model.cache(1025).err().unwrap();
    assert_eq!(refusal, "a text of 1025 tokens is past the context of 1024");
    let mut cache = model.cache(1024).unwrap();
    let step = hybridize_mut(|cache: &mut Cache, tokens: &Array| model.forward(cache, tokens));
    let mut text = Vec::new();
    for (i, samples) in expected.logits.iter().enumerate() {
        let before = stats().compilations;
        let logits = step(&mut cache, &tokens);
        assert_samples(&logits, expected.stride, samples, 1e-3);
        tokens = logits.argmax(keep(0));
        text.push(tokens.item::<i64>().unwrap() as u32);
        // The first two steps are of the prompt and of a single token.
        assert!(i < 2 || stats().compilations == before, "step {i} compiled");
    }
    assert_eq!(tokenizer.decode(&text, &DecodeOptions::default()).unwrap(), expected.text);
}

#[derive(Deserialize)]
struct Encoding {
    inputs: BTreeMap<String, Vec<Vec<i64>>>,
    stride: i64,
    hidden: Vec<f32>,
}

#[test]
#[ignore = "downloads 90 MB"]
fn minilm_encodes_a_padded_batch_as_onnx_runtime_does() {
    let expected: Encoding = serde_json::from_str(include_str!("minilm.json")).unwrap();
    assert!(expected.inputs["attention_mask"][1].contains(&0));
    let path = hub::file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx").unwrap();
    let model = import::onnx(path, &import::Options::default()).unwrap();
    let inputs = Vec::from_iter(expected.inputs.into_iter().map(|(name, x)| (name, array(x))));
    let outputs = model.run(inputs.iter().map(|(name, x)| (name.as_str(), x))).unwrap();
    assert_samples(&outputs["last_hidden_state"], expected.stride, &expected.hidden, 1e-4);
}
