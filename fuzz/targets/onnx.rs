//! ONNX models. One that is imported must also save and load.

#![no_main]

use jounce_fuzz::{assert_round_trip, file, fixtures, seed};

const MODELS: &str = "tests/suite/import/onnx/models";

libfuzzer_sys::fuzz_target!(init: seed("onnx", fixtures(MODELS, ".onnx")), |bytes: &[u8]| {
    if let Ok(model) = jounce::import::onnx(file(bytes), &Default::default()) {
        assert_round_trip(&model.graph);
    }
});
