//! Stored graphs. One that loads must save again, and compile and run without a crash.

#![no_main]

use jounce_fuzz::{assert_round_trip, models, run_if_small, seed};

libfuzzer_sys::fuzz_target!(init: seed("json", models().map(|model| model.to_json())), |json: &str| {
    if let Ok(graph) = jounce::Graph::from_json(json) {
        assert_round_trip(&graph);
        run_if_small(&jounce_ir::Model::from_json(json).unwrap().graph);
    }
});

jounce_fuzz::mutate_words!();
