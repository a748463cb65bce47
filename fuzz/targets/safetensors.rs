//! Checkpoints.

#![no_main]

use jounce_fuzz::{file, fixtures, seed};

libfuzzer_sys::fuzz_target!(init: seed("safetensors", fixtures("tests/suite/files/data", ".safetensors")), |bytes: &[u8]| {
    let _ = jounce::io::load(file(bytes));
});
