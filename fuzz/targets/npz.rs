//! NumPy's archives.

#![no_main]

use jounce_fuzz::{file, fixtures, seed};

libfuzzer_sys::fuzz_target!(init: seed("npz", fixtures("tests/suite/files/data", ".npz")), |bytes: &[u8]| {
    let _ = jounce::io::load_npz(file(bytes));
});
