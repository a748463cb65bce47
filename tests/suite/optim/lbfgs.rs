use std::ops::ControlFlow;

use jounce::optim::{Lbfgs, Stop};
use jounce::prelude::*;
use jounce::{Frozen, stats};

use super::{assert_near, expected, numbers};

fn rosenbrock(x: &Array) -> Array {
    let (head, tail) = (x.slice(s![..-1]), x.slice(s![1..]));
    (100.0 * (tail - head.square()).square() + (1.0 - head).square()).sum(..)
}

fn start() -> Array {
    array([-1.2f64, 1.0].repeat(5))
}

#[test]
fn rosenbrocks_valley_takes_about_as_many_evaluations_as_scipy() {
    let (mut x, mut seen) = (start(), Vec::new());
    let observe = |progress: optim::Progress| {
        seen.push((progress.loss, stats().compilations));
        ControlFlow::Continue(())
    };
    let minimum = Lbfgs::default().minimise_observed(&mut x, rosenbrock, observe).unwrap();
    assert_eq!((minimum.stop, minimum.iterations), (Stop::Gradient, seen.len()));
    assert_near(&x, &[1.0; 10], 1e-7);
    let scipy = expected("rosenbrock evaluations")[0];
    assert!(minimum.evaluations as f64 <= 1.25 * scipy, "{minimum:?} against {scipy}");
    assert!(seen.is_sorted_by(|a, b| a.0 > b.0));
    // The second step is the first to use a past one.
    assert_eq!(seen[1].1, seen[seen.len() - 1].1);
}

#[test]
fn any_tree_is_minimised_to_the_precision_of_f32() {
    let target = Complex32::new(1.0, -2.0);
    let loss = |(z, w, scale, count): &(Array, Array, Frozen<Array>, Array)| {
        let rows = w.embedding(array([1])) - &**scale * count;
        (z - target).abs().square().sum(..) + rows.cosh().sum(..)
    };
    let z = Array::zeros([1], DType::Complex64);
    let mut model = (z, ones([2, 1]), Frozen(array(1.5f32)), array(2));
    let minimum = Lbfgs::default().history(2).minimise(&mut model, loss).unwrap();
    assert_ne!(minimum.stop, Stop::Iterations);
    assert!((model.0.item::<Complex32>().unwrap() - target).norm() < 1e-3);
    assert_near(&(model.1, model.2, model.3), &[1.0, 3.0, 1.5, 2.0], 1e-3);
}

#[test]
fn a_trial_step_out_of_the_domain_is_shortened() {
    // The first trial is at -0.9.
    let mut x = array([0.1f64]);
    let loss = |x: &Array| (1000.0 * x - x.log()).sum(..);
    Lbfgs::default().minimise(&mut x, loss).unwrap();
    assert_near(&x, &[0.001], 1e-10);
}

#[test]
fn each_way_to_stop_is_reported() {
    let stop = |lbfgs: Lbfgs, limit: usize| {
        let observe = |progress: optim::Progress| match progress.iterations == limit {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        let minimum = lbfgs.minimise_observed(&mut start(), rosenbrock, observe).unwrap();
        (minimum.stop, minimum.iterations)
    };
    assert_eq!(stop(Lbfgs::default().iterations(2), 9), (Stop::Iterations, 2));
    assert_eq!(stop(Lbfgs::default(), 1), (Stop::Observer, 1));
    assert_eq!(stop(Lbfgs::default().loss_tolerance(1.0), 9), (Stop::Loss, 1));

    let mut x = array([1.0f64]);
    let misleading = |x: &Array| (2.0 * x.detach() - x).sum(..);
    assert_eq!(Lbfgs::default().minimise(&mut x, misleading).unwrap().stop, Stop::LineSearch);
    assert_eq!(numbers(&x), [1.0]);
}

#[test]
fn a_bad_start_is_an_error() {
    let cause = |mut x: Array, loss: fn(&Array) -> Array| {
        Lbfgs::default().minimise(&mut x, loss).unwrap_err().cause
    };
    assert_eq!(cause(array([-1.0f32]), |x| x.log().sum(..)), "the loss is NaN at the start");
    assert!(cause(array([1]), |x| x.sum(..)).starts_with("there is nothing to vary"));
    assert!(cause(ones([2]), Array::clone).starts_with("the function returns f32[2]"));
}
