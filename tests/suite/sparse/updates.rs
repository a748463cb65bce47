//! Assignments that change a few rows.

use jounce::prelude::*;
use jounce::stats;

use super::cases::{rows, values};

fn address(x: &Array) -> *const f32 {
    x.as_slice::<f32>().unwrap().as_ptr()
}

fn table(rows: usize) -> Array {
    Array::from_vec(vec![1.0f32; rows * 2], [rows, 2]).to(&Device::CPU)
}

#[test]
fn a_training_step_overwrites_the_table_and_compiles_nothing() {
    let mut w = table(5);
    let (start, mut right, mut compilations) = (address(&w), [1.0f32; 10], Vec::new());
    for (step, batch) in [[0, 3], [3, 3], [4, 1], [2, 0], [1, 1]].into_iter().enumerate() {
        let (loss, slope) = value_and_grad(|w: &Array| w.embedding(array(batch)).sum(..))(&w);
        let (rate, before) = (0.25 * (step + 1) as f32, right);
        w -= &slope * rate;
        batch
            .iter()
            .flat_map(|&row| [2 * row as usize, 2 * row as usize + 1])
            .for_each(|at| right[at] -= rate);
        assert_eq!((address(&w), w.to_vec()), (start, Ok(right.to_vec())));
        assert_eq!(
            loss.item(),
            Ok(batch.iter().map(|&row| 2.0 * before[2 * row as usize]).sum::<f32>())
        );
        compilations.push(stats().compilations);
    }
    assert_eq!(compilations[1], compilations[4]);
}

#[test]
fn a_half_float_table_is_overwritten_too() {
    let mut w = table(3).astype(DType::F16);
    let start = w.as_slice::<f16>().unwrap().as_ptr();
    w += rows().astype(DType::F16);
    assert_eq!(w.as_slice::<f16>().unwrap().as_ptr(), start);
    assert_eq!(values(&w), [1.0, 1.0, 3.0, -2.0, 1.0, 1.0]);
}

#[test]
fn a_recorded_step_overwrites_the_table() {
    let mut w = table(3).with_grad();
    let start = address(&w);
    for _ in 0..2 {
        let loss = record(|| w.embedding(array([2, 2])).sum(..));
        loss.backward().unwrap();
        drop(loss);
        w -= w.grad() * 0.25;
        w = w.with_grad();
        assert_eq!(address(&w), start);
    }
    assert_eq!(values(&w), [1.0, 1.0, 1.0, 1.0, 0.0, 0.0]);
}

#[test]
fn clones_and_pending_work_keep_the_old_value() {
    let mut w = table(3);
    let (clone, doubled) = (w.clone(), &w * 2.0);
    w += rows();
    assert_eq!(values(&w), [1.0, 1.0, 3.0, -2.0, 1.0, 1.0]);
    assert_eq!((values(&clone), values(&doubled)), (vec![1.0; 6], vec![2.0; 6]));
}

#[test]
fn a_failed_update_can_be_recovered() {
    let mut w = table(3);
    w += rows();
    w -= grad(|w: &Array| w.embedding(array([0, 3])).sum(..))(&w);
    w += rows();
    assert!(eval(&w).unwrap_err().to_string().contains("out of range"));
    assert_eq!(values(&w.recover()), [1.0, 1.0, 3.0, -2.0, 1.0, 1.0]);

    let mut r = rows();
    r += 0;
    r += ones([3, 2]).take(array([0, 1, 5]), 0);
    let r = r.recover();
    assert_eq!((r.storage(), values(&r)), (Storage::RowSparse, values(&rows())));
}

#[test]
fn setting_a_few_rows_of_a_large_array_overwrites_it() {
    let mut w = table(1 << 15);
    let start = address(&w);
    w.set(s![3], w.slice(s![4]) * 5.0);
    w.add_at(s![array([1, 1])], 2.0);
    assert_eq!(address(&w), start);
    w.set(s![array([0, 1 << 15])], 9.0);
    assert!(eval(&w).unwrap_err().to_string().starts_with("set: index 32768 is out of range"));
    assert_eq!(
        w.recover().as_slice::<f32>().unwrap()[..8],
        [1.0, 1.0, 5.0, 5.0, 1.0, 1.0, 5.0, 5.0]
    );
}
