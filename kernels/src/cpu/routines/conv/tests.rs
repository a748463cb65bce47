//! Convolutions against the interpreter, at each width of vectors.

use fastrand::Rng;
use jounce_ir::{Conv, DType, Op, Role, Shape, Slide};

use super::Convolution;
use crate::cpu::routines::tests::{View, check_each};
use crate::cpu::routines::{Plan, Routine};

/// Checks some roles. Each axis has its input length, window size and number of places.
fn check(
    rng: &mut Rng,
    roles: &[Role],
    [batch, groups, channels, outputs]: [usize; 4],
    axes: &[([usize; 3], Slide)],
) -> usize {
    let spatial = |role: Role| axes.iter().map(|axis| axis.0[role as usize]).collect::<Vec<_>>();
    let sizes = |role: Role| match role {
        Role::Input => [&[batch], &spatial(role)[..], &[groups, channels]].concat(),
        Role::Weights => [&spatial(role)[..], &[channels, groups, outputs]].concat(),
        Role::Output => [&[batch], &spatial(role)[..], &[groups, outputs]].concat(),
    };
    let by_winograd = std::cell::Cell::new(0);
    let variants = |routine: Routine| {
        let Plan::Conv(planned) = &routine.plan else { unreachable!() };
        by_winograd.set(by_winograd.get() + usize::from(planned.winograd.is_some()));
        let narrow = Convolution { avx512: false, ..Convolution::clone(planned) };
        let direct = Convolution { winograd: None, ..Convolution::clone(planned) };
        let with = |conv: Convolution| Routine { plan: Plan::Conv(conv.into()), ..routine };
        vec![with(narrow), with(direct), routine]
    };
    for &result in roles.iter().filter(|_| Convolution::exists(DType::F32)) {
        let slides = axes.iter().map(|axis| axis.1).collect();
        let op = Conv { result, shape: Shape::of(&spatial(result)), slides };
        let dtype = if rng.bool() { DType::F32 } else { DType::F64 };
        let operands = op.operands().map(|role| View::random(rng, dtype, &sizes(role)));
        assert!(check_each(&Op::from(op), operands.into(), variants));
    }
    by_winograd.get()
}

fn plain(padding: usize) -> Slide {
    Slide { stride: 1, dilation: 1, padding }
}

#[test]
fn any_geometry() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..300 {
        let count = rng.usize(1..4);
        let axis = |_| {
            let slide = Slide {
                stride: rng.usize(1..4),
                dilation: rng.usize(1..4),
                padding: rng.usize(..4),
            };
            ([rng.usize(..7), rng.usize(1..4), rng.usize(1..4)], slide)
        };
        let axes: Vec<_> = (0..count).map(axis).collect();
        let wide = if axes.len() == 1 { 70 } else { 6 };
        let [groups, channels, outputs] = match rng.u8(..4) {
            0 => [rng.usize(1..2 * wide), 1, 1],
            1 => [1, rng.usize(..4), rng.usize(1..wide)],
            _ => [rng.usize(1..3), rng.usize(1..wide), rng.usize(1..4)],
        };
        let batch = rng.usize(..3);
        check(rng, Role::ALL, [batch, groups, channels, outputs], &axes);
    }
}

#[test]
fn many_rows_and_terms_on_threads() {
    let rng = &mut Rng::with_seed(2);
    check(rng, Role::ALL, [2, 1, 4, 9], &[([700, 5, 700], plain(2))]);
    check(rng, Role::ALL, [2, 20, 1, 1], &[([700, 7, 700], plain(3))]);
    check(rng, Role::ALL, [1, 1, 64, 130], &[([14, 5, 14], plain(2))]);
}

#[test]
fn winograd_at_edges_and_in_blocks() {
    let rng = &mut Rng::with_seed(3);
    let roles = [Role::Input, Role::Output];
    let cases = [
        ([2, 1, 17, 19], [([5, 3, 5], plain(1)), ([8, 3, 6], plain(0))]),
        ([1, 1, 67, 66], [([2, 3, 4], plain(3)), ([6, 3, 6], plain(1))]),
        ([1, 1, 16, 16], [([25, 3, 25], plain(1)), ([24, 3, 24], plain(1))]),
    ];
    let used: usize = cases.iter().map(|(sizes, axes)| check(rng, &roles, *sizes, axes)).sum();
    assert!(used >= 5 || !Convolution::exists(DType::F32));
}
