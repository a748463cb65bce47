//! Transforms of functions.

mod compositions;
mod custom;
mod gradients;
mod jacobians;
mod loops;
mod nans;
mod orders;
mod vmap;

use jounce::prelude::*;

pub fn values(array: &Array) -> Vec<f64> {
    array.astype(DType::F64).to_vec().unwrap()
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("expected an error with {parts:?}") };
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}
