//! Schedules and clipping.

use jounce::Frozen;
use jounce::optim::{Schedule, Sgd, clip_by_norm, clip_by_value, global_norm};
use jounce::prelude::*;

use super::{assert_near, cause, complex_wave, expected, wave};

#[test]
fn schedules_are_pytorchs() {
    let schedules = [
        ("step", Schedule::step(0.5, 3, 0.1)),
        ("exponential", Schedule::exponential(0.5, 0.9)),
        ("warm cosine", Schedule::cosine(0.5, 6, 0.1).warm_up(3)),
    ];
    for (name, schedule) in schedules {
        assert_near(&schedule.at(arange(10)), &expected(name), 1e-7);
    }
    assert_near(&schedules[2].1.at(1000), &[0.1], 1e-8);
    let slow = Schedule::exponential(1.0, 1.0 - 1e-8).at(100_000_000);
    assert_near(&slow, &[(-1.0f64).exp()], 1e-7);
    assert_eq!(cause(&Schedule::step(1.0, 0, 0.5).at(0)), "the rate cannot change every 0 steps");
}

#[test]
fn a_compiled_step_follows_its_schedule() {
    let schedule = Schedule::constant(1.0).warm_up(4);
    let step = hybridize_mut(|(w, sgd): &mut (Array, Sgd), slope: &Array| {
        sgd.set_rate(schedule.at(sgd.steps()));
        sgd.update(w, slope);
    });
    let mut state = (zeros(()), Sgd::new(&zeros(()), 0.0));
    (0..5).for_each(|_| step(&mut state, &ones(())));
    assert_near(&state.0, &[-3.5], 0.0);
}

#[test]
fn clipping_by_norm_is_pytorchs() {
    let slopes = (wave(0).to_storage(Storage::RowSparse), complex_wave(1));
    let clipped = clip_by_norm(&slopes, 0.5);
    assert_eq!(clipped.0.storage(), Storage::RowSparse);
    assert_near(&clipped, &expected("clipped"), 1e-15);
    assert_near(&clip_by_norm(&slopes, 100.0), &super::numbers(&slopes), 0.0);
    assert_eq!(cause(&clip_by_norm(&slopes, -1.0)), "the limit is -1, not 0 or more");
}

#[test]
fn a_norm_outgrows_half_floats_and_leaves_out_what_is_not_trained() {
    let large = array([f16::from_f32(3000.0), f16::from_f32(4000.0)]);
    assert_near(&global_norm(&(large, Frozen(ones([2])), array([7]))), &[5000.0], 0.0);
}

#[test]
fn clipping_by_value_keeps_the_storage() {
    let rows = array([Complex64::new(0.0, 0.0), Complex64::new(-3.0, 1.0)]);
    let slopes = (array([0.0f32, 5.0]), rows).map(|x| x.to_storage(Storage::RowSparse));
    let clipped = clip_by_value(&slopes, 2.0);
    assert_eq!([clipped.0.storage(), clipped.1.storage()], [Storage::RowSparse; 2]);
    assert_near(&clipped, &[0.0, 2.0, 0.0, 0.0, -2.0, 1.0], 0.0);
}
