//! The subscripts of `einsum`. Each byte before a semicolon gives the shape of an operand.

#![no_main]

use jounce::prelude::*;
use jounce_fuzz::seed;

const SEEDS: [&str; 4] = ["**;ij,jk->ik", "*;ii", "+*;...i, ...i -> ...", "***;ab,bC,Ca"];

/// The two lowest bits are the rank, and each further pair is a length.
fn operand(byte: u8) -> Array {
    let lengths = (1..=byte & 3).map(|axis| usize::from(byte >> (2 * axis) & 3));
    zeros(lengths.collect::<Vec<_>>())
}

libfuzzer_sys::fuzz_target!(init: seed("einsum", SEEDS), |text: &str| {
    let (shapes, subscripts) = text.split_once(';').unwrap_or(("", text));
    let _ = einsum(subscripts, shapes.bytes().map(operand)).check();
});
