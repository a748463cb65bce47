//! Matrix Market files.

#![no_main]

use jounce_fuzz::{file, seed};

const SEEDS: [&str; 6] = [
    "%%MatrixMarket matrix coordinate real general\n% note\n2 3 2\n1 1 0.5\n2 3 -1e3\n",
    "%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n1 1 1 0\n2 1 3 -4\n",
    "%%MatrixMarket matrix coordinate integer skew-symmetric\n3 3 1\n3 1 7\n",
    "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n1 1\n3 2\n",
    "%%MatrixMarket matrix array real general\n2 2\n1\n2\n3\n4\n",
    "%%MatrixMarket matrix array integer symmetric\n2 2\n1\n2\n3\n",
];

libfuzzer_sys::fuzz_target!(init: seed("matrix_market", SEEDS), |bytes: &[u8]| {
    let _ = jounce::sparse::read_matrix_market(file(bytes));
});

jounce_fuzz::mutate_words!();
