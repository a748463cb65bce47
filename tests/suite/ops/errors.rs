//! Errors name the op that the user called, the values at fault and the user's line.

use std::panic::Location;

use expect_test::{Expect, expect};
use jounce::prelude::*;

/// Compares the messages, one to a line, after checking that each blames the caller's file.
#[track_caller]
pub(super) fn refused(arrays: &[Array], expected: Expect) {
    let file = Location::caller().file();
    let message = |array: &Array| {
        let message = eval(array).unwrap_err().to_string();
        let (text, place) = message.split_once(" (at ").expect(&message);
        assert!(place.starts_with(file), "{message}");
        format!("{text}\n")
    };
    expected.assert_eq(&arrays.iter().map(message).collect::<String>());
}

#[test]
fn a_composite_blames_its_own_name_and_line() {
    let (bad, line) = (ones([2]).log_softmax(1), line!());
    let message = stack([bad.exp() + 1.0], 0).sum(..).item::<f32>().unwrap_err().to_string();
    assert!(message.starts_with("log_softmax: axis 1"), "{message}");
    assert!(message.contains(&format!("{}:{line}:", file!())), "{message}");
}

#[test]
fn operands_that_do_not_fit() {
    let (x, flags) = (ones([2, 3]), array([true]));
    let (mut counts, mut row) = (array([1, 2]), ones([3]));
    counts += 0.5;
    row *= &x;
    let arrays = [
        &x + ones([2]),
        select(ones([4]), &x, 0.0),
        x.clip(0.0, ones([2])),
        x.broadcast_to([3, 3]),
        &x & 1,
        &flags - &flags,
        -flags,
        array([1]).lt(1i64 << 32),
        counts,
        row,
    ];
    refused(
        &arrays,
        expect![[r#"
        add: cannot broadcast [2, 3] and [2] together: from the last axis back, lengths must be equal or one of them 1
        select: cannot broadcast [4] and [2, 3] together: from the last axis back, lengths must be equal or one of them 1
        clip: cannot broadcast [2, 3] and [2] together: from the last axis back, lengths must be equal or one of them 1
        broadcast_to: cannot broadcast [2, 3] to [3, 3]
        bitwise_and: is not defined for f32
        subtract: is not defined for bool
        negative: is not defined for bool
        lt: the scalar 4294967296 does not fit in i32; cast the array to a wider dtype
        add: cannot assign f32[2] to i32[2]
        multiply: cannot broadcast [2, 3] to [3]
    "#]],
    );
}

#[test]
fn shapes_that_cannot_be() {
    let x = ones([2, 3]);
    let arrays = [
        zeros([2, -3]),
        ones([usize::MAX]),
        array(vec![vec![1, 2], vec![3]]),
        Array::from_vec(vec![1, 2, 3], [2, 2]),
        arange((0, 5, 0)),
        arange((0.0, f64::INFINITY)),
        arange((0, u64::MAX, 1 << 62)),
        arange((Complex32::ZERO, Complex32::I)),
        linspace(0.0, 1.0, -1),
        x.reshape([4, -1]),
        x.reshape([-1, -1]),
        x.squeeze(0),
        ones([1; 64]).expand_dims(0),
        concatenate([&x, &x.t()], 0),
        concatenate(Vec::<Array>::new(), 0),
        stack([&x, &x.t()], 0),
    ];
    refused(
        &arrays,
        expect![[r#"
        zeros: the shape [2, -3] has a negative size
        ones: the shape [9223372036854775807] is over the limit of 2^48 elements
        array: the rows are ragged: one has 2 items, another 1
        from_vec: cannot reshape [3] to [2, 2]: 3 elements do not fill that shape exactly
        arange: the step is zero
        arange: cannot count from 0.0 to inf in steps of 1
        arange: the value 13835058055282163712 does not fit in i64
        arange: cannot count in complex64
        linspace: the shape [-1] has a negative size
        reshape: cannot reshape [2, 3] to [4, -1]: 6 elements do not fill that shape exactly
        reshape: cannot reshape [2, 3] to [-1, -1]: beside a -1, every length must be positive
        squeeze: the axes [0] of [2, 3] do not all have length 1
        expand_dims: one more axis would be over the limit of 64
        concatenate: cannot join f32[2, 3] and f32[3, 2] along axis 0: the rest must agree
        concatenate: there is no array to join
        stack: cannot stack [2, 3] and [3, 2]: the shapes must be equal
    "#]],
    );
}

#[test]
fn arguments_are_checked_though_nothing_needs_them() {
    let arrays = [
        ones([2]).pad([(0, 0)], zeros([-1])),
        ones([2]).pad([(0, 0)], ones([2])),
        array([1u8]).pad([(0, 0)], 256),
        ones(()).pad([(-1, 0)], 0),
    ];
    refused(
        &arrays,
        expect![[r#"
        zeros: the shape [-1] has a negative size
        pad: the value has the shape [2], but must be a scalar
        pad: the scalar 256 does not fit in u8; cast the array to a wider dtype
        pad: the widths (-1, 0) must not be negative
    "#]],
    );
}

#[test]
fn wild_counts_are_refused_before_any_work() {
    let mut x = ones([2]);
    x.set([&vec![NewAxis.into(); 70], &s![array([true, false])][..]].concat(), 0);
    let arrays = [
        x,
        einsum(&["i"; 513].join(","), vec![ones([2]); 513]),
        ones([3]).split(1 << 20, 0).swap_remove(7),
        nn::Gru::stacked(1, 1, usize::MAX, true).forward(&ones([1, 1]), None).0,
    ];
    refused(
        &arrays,
        expect![[r#"
        set: 71 axes are over the limit of 64
        einsum: 513 operands are over the limit of 512
        split: axis 0 of [3] does not divide into 1048576 equal parts
        stacked: 18446744073709551615 layers are over the limit of 4096
    "#]],
    );
}

#[test]
fn axes_that_are_not_there() {
    let x = ones([2, 3]);
    let arrays = [
        x.mean(2),
        x.sum([0, -2]),
        x.cumsum([0, 1]),
        x.expand_dims(-4),
        x.transpose([0, 0]),
        zeros([0, 3]).argmax(0),
    ];
    refused(
        &arrays,
        expect![[r#"
        mean: axis 2 is out of range for the shape [2, 3]
        sum: [0, -2] names an axis of [2, 3] twice
        cumsum: takes one axis or `..`, not [0, 1]
        expand_dims: axis -4 is out of range for the shape [2, 3]
        transpose: [0, 0] does not name each axis of [2, 3] once
        argmax: there are no elements to choose from along the axes [0] of [0, 3]
    "#]],
    );
}

#[test]
fn products_that_do_not_line_up() {
    let arrays = [
        ones([5, 2, 3]).matmul(ones([4])),
        ones([5, 2, 3]).matmul(ones([4, 3, 2])),
        ones([2]).matmul(2.0),
    ];
    refused(
        &arrays,
        expect![[r#"
        matmul: cannot multiply [5, 2, 3] by [4]: the left has 3 columns but the right has 4 rows; transpose or reshape one so they agree
        matmul: cannot multiply [5, 2, 3] by [4, 3, 2]: the batch axes do not broadcast
        matmul: cannot multiply [2] by []: each needs an axis; use `*` for a scalar
    "#]],
    );
}

#[test]
fn bad_indices() {
    let x = ones([2, 3]);
    let mut y = x.clone();
    y.set(s![0], ones([2]));
    let arrays = [
        x.slice(s![0, -4]),
        x.slice(s![0, 0, 0]),
        x.slice(s![..;0]),
        x.slice(s![Ellipsis, Ellipsis]),
        y,
        x.take(array([0.5]), 0),
        x.take(array([2]), 0),
        x.gather(1, array([[0], [1], [2]])),
        x.scatter(1, array([[0], [1]]), ones([3])),
    ];
    refused(
        &arrays,
        expect![[r#"
        slice: index -4 is out of range for axis 1 of [2, 3]
        slice: 3 indices are too many for the shape [2, 3]
        slice: the step on axis 0 is zero
        slice: only one Ellipsis is allowed
        set: cannot broadcast [2] to [3]
        take: the indices are f64, not integers
        take: index 2 is out of range for an axis of length 2
        gather: the indices [3, 1] must match the array [2, 3] on every axis but 1
        scatter: cannot broadcast [3] to [2, 1]
    "#]],
    );
}
