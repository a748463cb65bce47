//! Mutation of text word by word. Changing bytes alone seldom gets past the syntax.

use std::ops::Range;

use fastrand::Rng;

const NUMBERS: [&str; 16] = [
    "0",
    "1",
    "2",
    "-1",
    "-2",
    "64",
    "65",
    "65536",
    "2147483647",
    "-2147483648",
    "4294967296",
    "281474976710656",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "1e308",
];

/// Replaces a number by one at a boundary, or a word by another of its kind, or else leaves the
/// choice to libFuzzer. Returns the new length.
pub fn mutate(data: &mut [u8], len: usize, max_len: usize, seed: u32) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    let (text, words) = (&data[..len], words(&data[..len]));
    let Some(old) = rng.choice(&words).filter(|_| rng.u8(..4) > 0) else {
        return libfuzzer_sys::fuzzer_mutate(data, len, max_len);
    };
    let is_number = |word: &Range<usize>| !text[word.start].is_ascii_alphabetic();
    let alike: Vec<_> = words.iter().filter(|word| is_number(word) == is_number(old)).collect();
    let new = match is_number(old) && rng.bool() {
        true => NUMBERS[rng.usize(..NUMBERS.len())].as_bytes(),
        false => &text[alike[rng.usize(..alike.len())].clone()],
    };
    let mutant = [&text[..old.start], new, &text[old.end..]].concat();
    let len = mutant.len().min(max_len);
    data[..len].copy_from_slice(&mutant[..len]);
    len
}

fn words(text: &[u8]) -> Vec<Range<usize>> {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let (mut words, mut start) = (Vec::new(), 0);
    for word in text.split(|byte| !is_part(byte)) {
        words.extend((!word.is_empty()).then_some(start..start + word.len()));
        start += word.len() + 1;
    }
    words
}

/// Makes a target mutate its inputs as text.
#[macro_export]
macro_rules! mutate_words {
    () => {
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], len: usize, max_len: usize, seed: u32| {
            $crate::words::mutate(data, len, max_len, seed)
        });
    };
}
