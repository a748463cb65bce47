//! Random compositions of all the transforms, against plain loops and finite differences.

mod plain;
mod program;
mod traced;

use std::panic::catch_unwind;

use jounce::prelude::*;

use plain::Jet;

/// The matrix by which a program mixes the two elements of a value.
const MIXER: [[f64; 2]; 2] = [[0.6, -0.7], [0.3, 0.9]];
/// The weights of the three lanes of a map, or steps of a scan, in its result.
const WEIGHTS: [f64; 3] = [0.5, -0.3, 0.8];

fn check(seed: u64) {
    let (program, x) = program::random(seed);
    let agrees = |what: &str, have: Array, want: &[f64], tolerance: f64| {
        let have = have.to_vec::<f64>().unwrap_or_else(|error| panic!("{error} in {program:?}"));
        let scale = want.iter().fold(1.0, |scale, x| x.abs().max(scale));
        let is_close = have.iter().zip(want).all(|(a, b)| (a - b).abs() <= tolerance * scale);
        assert!(is_close, "seed {seed}: the {what} is {have:?}, not {want:?}, in {program:?}");
    };
    let plain = |x: [f64; 2]| plain::run(&program, &[x.map(Jet::from)], 0).map(|y| y.value());
    let difference = |row: usize, column: usize| {
        let moved =
            |by: f64| plain([0, 1].map(|i| if i == column { x[i] + by } else { x[i] }))[row];
        (moved(1e-6) - moved(-1e-6)) / 2e-6
    };
    let f = |x: &Array| traced::run(&program, std::slice::from_ref(x));
    agrees("value", f(&array(x)), &plain(x), 1e-11);

    let differences = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(i, j)| difference(i, j));
    agrees("Jacobian", jacobian(f)(&array(x)), &differences, 1e-6);
}

#[test]
fn random_compositions_agree_with_plain_loops() {
    let count = if array(0.0).device() == Device::CPU { 30 } else { 3 };
    let seeds = jounce_ir::random::seeds(count);
    let failed: Vec<u64> = seeds.filter(|&seed| catch_unwind(|| check(seed)).is_err()).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
