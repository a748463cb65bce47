//! libsvm files.

#![no_main]

use jounce::sparse::{read_libsvm, read_libsvm_files};
use jounce_fuzz::{file, seed};

const SEEDS: [&str; 2] =
    ["+1 1:0.5 3:-1e-3\n-1 2:7 # note\n0\n", "# head\r\n2.5 qid:3 0:1 4:nan\r\n1,2 1:inf\r\n"];

libfuzzer_sys::fuzz_target!(init: seed("libsvm", SEEDS), |bytes: &[u8]| {
    let path = file(bytes);
    let _ = read_libsvm_files([&path]);
    let _ = read_libsvm(&path, 0..100);
});

jounce_fuzz::mutate_words!();
