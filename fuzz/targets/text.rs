//! The IR's text form, with its expressions for dimensions.

#![no_main]

use jounce_fuzz::{models, run_if_small, seed};
use jounce_ir::{Graph, verify};

libfuzzer_sys::fuzz_target!(init: seed("text", models().map(|m| m.graph.to_string())), |text: &str| {
    if let Ok(graph) = text.parse::<Graph>()
        && verify(&graph).is_ok()
    {
        let printed = graph.to_string();
        assert_eq!(printed.parse::<Graph>().unwrap().to_string(), printed);
        run_if_small(&graph);
    }
});

jounce_fuzz::mutate_words!();
