//! Optimisers. `tools/optim_cases.py` writes the expected values.

mod first_order;
mod lbfgs;
mod resume_from_files;
mod schedules;

use jounce::prelude::*;

/// The starting weights for step -1, and then each step's gradient.
fn wave(step: i32) -> Array {
    let element = |i: i32| (f64::from(i) * 1.3 + f64::from(step) * 0.7 + 0.1).sin();
    Array::from_vec((0..8).map(element).collect(), [4, 2])
}

/// The same numbers as a complex vector.
fn complex_wave(step: i32) -> Array {
    let pairs = wave(step).to_vec::<f64>().unwrap();
    array(pairs.chunks(2).map(|pair| Complex64::new(pair[0], pair[1])).collect::<Vec<_>>())
}

/// All the numbers in a tree, with the parts of a complex one side by side.
fn numbers(tree: &impl Tree) -> Vec<f64> {
    let of_leaf = |leaf: &Array| match leaf.dtype() {
        DType::Complex128 => {
            leaf.to_vec::<Complex64>().unwrap().iter().flat_map(|z| [z.re, z.im]).collect()
        }
        DType::F32 => leaf.to_vec::<f32>().unwrap().into_iter().map(f64::from).collect(),
        _ => leaf.astype(DType::F64).to_vec::<f64>().unwrap(),
    };
    tree.leaves().into_iter().flat_map(of_leaf).collect()
}

fn expected(name: &str) -> Vec<f64> {
    let cases: serde_json::Value = serde_json::from_str(include_str!("expected.json")).unwrap();
    serde_json::from_value(cases[name].clone()).unwrap()
}

#[track_caller]
fn assert_near(tree: &impl Tree, want: &[f64], tolerance: f64) {
    let have = numbers(tree);
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance;
    assert!(have.len() == want.len() && have.iter().zip(want).all(is_near), "{have:?}\n{want:?}");
}

/// The cause of the error in a tree.
fn cause(tree: &impl Tree) -> String {
    eval(tree).unwrap_err().cause
}
