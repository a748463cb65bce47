//! MXNet's symbols. One that is imported must also save and load.

#![no_main]

use jounce_fuzz::{assert_round_trip, fixtures, seed};

const MODELS: &str = "tests/suite/import/mxnet/models";

libfuzzer_sys::fuzz_target!(init: seed("mxnet_symbol", fixtures(MODELS, ".json")), |bytes: &[u8]| {
    if let Ok(model) = jounce::import::mxnet_from_bytes(bytes, None, &Default::default()) {
        assert_round_trip(&model.graph);
    }
});

jounce_fuzz::mutate_words!();
