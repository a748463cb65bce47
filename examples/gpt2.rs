//! Continues a text with GPT-2.
//!
//! `cargo run --release --example gpt2 -- "Once upon a time" --tokens 100 --temperature 0.8`

#[path = "models/gpt2.rs"]
mod model;

use std::error::Error;
use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use jounce::hub;
use jounce::prelude::*;
use model::{Cache, Gpt2};
use tokenizers::{DecodeOptions, EncodeOptions};

/// Sampling considers only so many of the likeliest tokens.
const CANDIDATES: usize = 50;

/// Continues a text with GPT-2.
#[derive(Parser)]
struct Options {
    /// The text to continue.
    #[arg(default_value = "The capital of France is a city that")]
    prompt: String,
    /// How many tokens to add, unless the model ends the text sooner.
    #[arg(short = 'n', long, default_value_t = 50)]
    tokens: usize,
    /// With 0 each token is the likeliest one. Higher values sample ever more freely.
    #[arg(short, long, default_value_t = 0.0, value_parser = temperature)]
    temperature: f64,
    /// Makes sampling repeatable.
    #[arg(long)]
    seed: Option<u64>,
    /// A name on huggingface.co, such as openai-community/gpt2, or a folder.
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: String,
}

fn temperature(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&value| value >= 0.0).ok_or("it must be a number from 0 up")
}

/// The next token, as a text of length 1.
fn choose(logits: &Array, temperature: f64) -> Array {
    if temperature == 0.0 {
        return logits.argmax(keep(0));
    }
    let (logits, tokens) = logits.topk(CANDIDATES.min(logits.size()), 0);
    tokens.take(random::categorical(&(logits / temperature), 0), 0).expand_dims(0)
}

fn generate(options: &Options) -> Result<(), Box<dyn Error + Send + Sync>> {
    let tokenizer = tokenizers::from_file(hub::file(&options.model, "tokenizer.json")?)?;
    let prompt = tokenizer.encode(options.prompt.as_str(), &EncodeOptions::default()).wait()?;
    let prompt = prompt[0].ids();
    if prompt.is_empty() {
        return Err("the prompt is empty".into());
    }
    let model = Gpt2::load(&options.model)?;
    let mut cache = model.cache(prompt.len().saturating_add(options.tokens))?;

    // This compiles twice: for the prompt, and for a single token. The cache is updated in place.
    let next_token = hybridize_mut(|cache: &mut Cache, tokens: &Array| {
        choose(&model.forward(cache, tokens), options.temperature)
    });

    let mut decoder = tokenizer.decode_stream(prompt.to_vec(), DecodeOptions::default());
    let (mut tokens, mut count, start) = (array(prompt).astype(DType::I64), 0, Instant::now());
    let mut out = stdout();
    write!(out, "{}", options.prompt)?;
    while count < options.tokens {
        tokens = next_token(&mut cache, &tokens);
        let token = u32::try_from(tokens.item::<i64>()?)?;
        if token == model.end_of_text {
            break;
        }
        // A token may end in the middle of a character, which then waits for the next.
        write!(out, "{}", decoder.step(&[token])?.unwrap_or_default())?;
        out.flush()?;
        count += 1;
    }
    writeln!(out)?;
    eprintln!("{count} tokens, {:.0} a second", count as f64 / start.elapsed().as_secs_f64());
    Ok(())
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(seed) = options.seed {
        random::seed(seed);
    }
    generate(&options)
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
