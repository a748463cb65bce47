//! MXNet's parameters.

#![no_main]

use jounce_fuzz::{fixtures, seed};

const MODELS: &str = "tests/suite/import/mxnet/models";
const SYMBOL: &[u8] = include_bytes!("../../tests/suite/import/mxnet/models/sparse-symbol.json");

libfuzzer_sys::fuzz_target!(init: seed("mxnet_params", fixtures(MODELS, ".params")), |bytes: &[u8]| {
    let _ = jounce::import::mxnet_from_bytes(SYMBOL, Some(bytes), &Default::default());
});
