//! NumPy's files of one array.

#![no_main]

use jounce_fuzz::{file, fixtures, seed};

libfuzzer_sys::fuzz_target!(init: seed("npy", fixtures("tests/suite/files/data", ".npy")), |bytes: &[u8]| {
    let _ = jounce::io::load_npy(file(bytes));
});
