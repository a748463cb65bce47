use std::f64::consts::TAU;

use num_complex::Complex64;

use super::*;

const KINDS: [Kind; 4] = [Kind::Forward, Kind::Backward, Kind::FromReal, Kind::ToReal];

fn backwards(count: usize) -> Threads {
    Threads { count, run: |parts, job| (0..parts).rev().for_each(job) }
}

/// Term `k` of a transform, by its definition.
fn term(kind: Kind, len: usize, x: impl Fn(usize) -> Complex64, k: usize) -> Complex64 {
    let sign = if matches!(kind, Kind::Forward | Kind::FromReal) { -TAU } else { TAU };
    let point = |j: usize| match kind {
        Kind::ToReal if (2 * j).is_multiple_of(len) => x(j).re.into(),
        Kind::ToReal if 2 * j > len => x(len - j).conj(),
        _ => x(j),
    };
    (0..len).map(|j| point(j) * Complex64::cis(sign * (j * k % len) as f64 / len as f64)).sum()
}

/// Checks terms at both ends and all over, and that the number of threads changes no bit.
fn check(kind: Kind, outer: usize, len: usize, inner: usize) {
    let line = Line::<f64>::new(kind, len).unwrap();
    let ([from, to], [read, written]) = (line.elements(), line.numbers());
    let noise = |i: usize| ((i * i % 1009 * 31 + i) % 127) as f64 / 64.0 - 1.0;
    let input: Vec<f64> = (0..outer * read * inner).map(noise).collect();
    let plan = Plan::new(Problem { kind, is_double: true, len, inner }).unwrap();
    let [output, shared] = [1, 3].map(|parts| {
        let mut output = vec![f64::NAN; outer * written * inner];
        plan.run(cast_slice(&input), cast_slice_mut(&mut output), backwards(parts)).unwrap();
        output
    });
    assert!(output == shared, "{kind:?} [{outer},{len},{inner}]");
    let element = |numbers: &[f64], is_real: bool, i: usize| {
        if is_real { numbers[i].into() } else { Complex64::new(numbers[2 * i], numbers[2 * i + 1]) }
    };
    let count = outer * to * inner;
    let step = if len > 1000 { count / 7 } else { 1 };
    for i in (0..count).step_by(step).chain([1, to / 2, to / 2 + 1, count - 1].map(|i| i % count)) {
        let (block, k, column) = (i / inner / to, i / inner % to, i % inner);
        let x = |j| element(&input, read == from, (block * from + j) * inner + column);
        let error = (element(&output, written == to, i) - term(kind, len, x, k)).norm();
        assert!(error < 1e-14 * len as f64, "{kind:?} [{outer},{len},{inner}] at {i}: {error}");
    }
}

#[test]
fn rows_and_columns_match_the_definition() {
    let shapes = [
        (1, 1, 1),
        (5, 2, 1),
        (4, 97, 1),
        (2, 1, 3),
        (4, 6, 2),
        (1, 67, 37),
        (4, 16, 70),
        (2, 64, 1),
        (1, 70, 2),
    ];
    for (outer, len, inner) in shapes {
        KINDS.into_iter().for_each(|kind| check(kind, outer, len, inner));
    }
}

#[test]
fn long_lines_match_the_definition() {
    for (outer, len) in [(1, 1 << 17), (4, 2 * 255 * 263)] {
        for kind in KINDS {
            assert!(Long::<f64>::new(kind, len).unwrap().is_some());
            check(kind, outer, len, 1);
        }
    }
}

#[test]
fn a_plan_is_shared_while_it_lives_and_no_longer() {
    let problem = Problem { kind: Kind::Forward, is_double: false, len: 12, inner: 1 };
    let plans = [Plan::new(problem), Plan::new(problem)].map(Result::unwrap);
    assert!(Arc::ptr_eq(&plans[0].0, &plans[1].0));
    let weak = Arc::downgrade(&plans[0].0);
    drop(plans);
    assert!(weak.upgrade().is_none());
}
