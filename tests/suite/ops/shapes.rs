//! Ops on shapes and their products: named dimensions, extreme arguments and errors.

use expect_test::expect;
use jounce::prelude::*;

use super::errors::refused;
use super::ways::{exact, fails};

#[test]
fn named_dimensions_give_the_same_values() {
    let (v, m) = (|| [array([1, 2, 3])], || [array([[1, 2, 3], [4, 5, 6]])]);
    exact(v(), |[x]| x.roll(-4, 0), array([2, 3, 1]));
    exact(m(), |[x]| x.roll(1, ..), array([[6, 1, 2], [3, 4, 5]]));
    exact(v(), |[x]| x.pad([(2, 1)], Pad::Reflect), array([3, 2, 1, 2, 3, 2]));
    exact(v(), |[x]| x.pad([(5, 3)], Pad::Reflect), array([2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2]));
    exact([array([7])], |[x]| x.pad([(2, 1)], Pad::Reflect), array([7, 7, 7, 7]));
    exact(m(), |[x]| x.pad([(0, 0), (2, 0)], Pad::Edge), array([[1, 1, 1, 2, 3], [4, 4, 4, 5, 6]]));
    exact(m(), |[x]| x.diagonal(-1, 1, 0), array([2, 6]));
    exact(m(), |[x]| x.triu(1), array([[0, 2, 3], [0, 0, 6]]));
    exact([array([1, 2])], |[x]| x.diag(-1), array([[0, 0, 0], [1, 0, 0], [0, 2, 0]]));
    exact(m(), |[x]| x.split(3, 1).remove(2), array([[3], [6]]));
    exact(m(), |[x]| x.split([2, 9], -1).remove(1), array([[3], [6]]));
    exact(v(), |[x]| x.tile([2, 2]), array([[1, 2, 3, 1, 2, 3]; 2]));
    exact(v(), |[x]| x.repeat(2, ..), array([1, 1, 2, 2, 3, 3]));
    exact(m(), |[x]| concatenate([x.shape_array(), x.size_array()], 0), array([2i64, 3, 6]));
    exact(v(), |[x]| x.kron(x), array([1, 2, 3, 2, 4, 6, 3, 6, 9]));
    exact(m(), |[x]| x.tensordot(x, ([1], [1])), array([[14, 32], [32, 77]]));
    let image = || [arange(8).reshape([1, 1, 2, 4])];
    let channels = array([0i64, 2, 1, 3, 4, 6, 5, 7]).reshape([1, 4, 1, 2]);
    exact(image(), |[x]| x.space_to_depth(2), channels.clone());
    exact([channels], |[x]| x.depth_to_space(2), image()[0].clone());
}

#[test]
fn named_dimensions_that_do_not_fit_are_refused_when_bound() {
    fails([ones([5])], |[x]| x.split(2, 0).remove(0), "5");
    fails([ones([2, 3])], |[x]| einsum("ii", [x]), "3");
    fails([ones([2, 3]), ones([3, 2])], |[a, b]| a.tensordot(b, 2), "3");
    fails([ones([2]), ones([3])], |[a, b]| a.slice_like(b, ..), "2");
    fails([ones([1, 1, 3, 2])], |[x]| x.space_to_depth(2), "3");
}

#[test]
fn empty_axes_and_far_offsets() {
    exact([zeros([0, 2])], |[x]| x.roll(3, [0, 1]), zeros([0, 2]));
    exact([zeros([0, 2])], |[x]| x.pad([(0, 0), (1, 3)], Pad::Reflect), zeros([0, 6]));
    exact([zeros([0])], |[x]| x.pad([(1, 1)], 1), ones([2]));
    exact([zeros([2, 0])], |[x]| x.trace(0, 0, 1), zeros(()));
    exact([ones([2, 3])], |[x]| x.diagonal(5, 0, 1), zeros([0]));
    for far in [i64::MIN, i64::MAX] {
        assert_eq!(ones([2, 3]).diagonal(far, 1, 0).to_vec::<f32>(), Ok(vec![]));
        assert_eq!((ones([2, 2]).tril(far) + ones([2, 2]).triu(far)).sum(..).item(), Ok(4f32));
        assert_eq!(arange(3).roll(far, 0).to_vec(), Ok(vec![2i64, 0, 1]));
        assert!(ones([2]).diag(far).check().is_err());
    }
}

#[test]
fn a_diagonal_of_a_transposed_view() {
    let x = arange(24).reshape([2, 2, 3, 2]);
    let expected = array([[[2i64, 10], [14, 22]], [[3, 11], [15, 23]]]);
    exact([x], |[x]| x.transpose([3, 2, 0, 1]).diagonal(1, 3, 1), expected);
}

#[test]
fn complex_statistics_scans_and_products() {
    let c = Complex64::new;
    let z = || [array([c(3.0, 4.0), c(-3.0, -4.0)])];
    exact(z(), |[z]| stack([z.var(..), z.std(..)], 0), array([25.0, 5.0]));
    exact(z(), |[z]| z.dot(z), array(c(-14.0, 48.0)));
    exact(z(), |[z]| z.cumprod(0), array([c(3.0, 4.0), c(7.0, -24.0)]));
    exact(z(), |[z]| z.allclose(z.conj()), array(false));
    let far = [array([c(f64::INFINITY, 1.0), c(1.0, 2.0)])];
    exact(far, |[z]| z.cumsum(0).imag(), array([1.0, 3.0]));
}

#[test]
fn statistics_of_halves_do_not_overflow() {
    let x = (arange(100_000) % 2 * 400).astype(DType::F16);
    let found = stack([x.mean(..), x.std(..), x.var(..), x.slice(s![..8]).norm(..)], 0);
    assert_eq!(found.to_vec(), Ok([200.0, 200.0, 40_000.0, 800.0].map(f16::from_f32).to_vec()));
    let uniform = Array::zeros([1 << 17], DType::F16).softmax(0);
    assert_eq!(uniform.max(..).item(), Ok(f16::from_f32(0.5f32.powi(17))));
}

#[test]
fn bad_arguments() {
    let x = ones([2, 3]);
    let arrays = [
        x.split(2, 1).remove(1),
        x.split(0, 1).remove(0),
        x.split(usize::MAX, 1).remove(0),
        x.split([1], 2).remove(1),
        x.tile([-1]),
        x.repeat(2, [0, 1]),
        x.pad([(1, -1)], 0),
        x.pad([(1, 1); 3], 0),
        x.pad([(1, 1)], ones([2])),
        zeros([0]).pad([(1, 0)], Pad::Edge),
        x.slice_like(&ones([2, 4]), ..),
        x.slice_like(&ones([2]), ..),
        x.slice_like(&ones([2]), 1),
        x.depth_to_space(2),
        ones([1, 6, 2, 2]).depth_to_space(2),
        ones([1, 1, 2, 2]).space_to_depth(0),
        x.diagonal(0, 1, -1),
        ones([2, 2, 2]).diag(0),
        ones(()).tril(0),
        eye(-1),
        x.dot(&x),
        x.tensordot(&x, 3),
        x.tensordot(&x, ([0, 0], [0, 1])),
        x.tensordot(&x, (vec![0], vec![0, 1])),
    ];
    refused(
        &arrays,
        expect![[r#"
        split: axis 1 of [2, 3] does not divide into 2 equal parts
        split: cannot make 0 parts: 1 to 2^20 are possible
        split: cannot make 9223372036854775807 parts: 1 to 2^20 are possible
        split: axis 2 is out of range for the shape [2, 3]
        tile: cannot repeat -1 times
        repeat: takes one axis or `..`, not [0, 1]
        pad: the widths (1, -1) must not be negative
        pad: the shape [2, 3] takes one pair of widths or one for each axis, not 3
        pad: the value has the shape [2], but must be a scalar
        pad: axis 0 of [0] is empty, so only a constant can pad it
        slice_like: axis 1 of [2, 3] is shorter than that of [2, 4]
        slice_like: [2, 3] and [2] differ in rank, so name the axes to cut
        slice_like: axis 1 is out of range for the shape [2]
        depth_to_space: takes [batch, channels, height, width], not [2, 3]
        depth_to_space: the number of channels, 6, is not a multiple of 4
        space_to_depth: the block size 0 is not positive
        diagonal: a diagonal needs two axes of [2, 3], not axis 1 twice
        diag: takes a vector or a matrix, not [2, 2, 2]
        tril: a scalar has no diagonal
        eye: the shape [-1] has a negative size
        dot: cannot sum over axis 1 of [2, 3] and axis 0 of [2, 3]: their lengths differ
        tensordot: cannot sum over 3 axes of [2, 3] and [2, 3]
        tensordot: [0, 0] names an axis of [2, 3] twice
        tensordot: cannot pair the axes [0] with [0, 1]
    "#]],
    );
}

#[test]
fn bad_subscripts() {
    let x = ones([2, 3]);
    let arrays = [
        einsum("", [&x; 0]),
        einsum("ij,jk", [&x]),
        einsum("i", [&x]),
        einsum("i1", [&x]),
        einsum("...i...", [&x]),
        einsum("ij->k", [&x]),
        einsum("ij->ii", [&x]),
        einsum("...j->j", [&x]),
        einsum("ii", [ones([1, 3])]),
        einsum("ij,jk", [&x, &x]),
        einsum("...,...", [&x, &x.t()]),
    ];
    refused(
        &arrays,
        expect![[r#"
        einsum: there is no operand
        einsum: "ij,jk" is for 2 operands, but there are 1
        einsum: "i" has 1 labels, but its operand has the shape [2, 3]
        einsum: unexpected '1': the subscripts of an array are letters and at most one `...`
        einsum: unexpected '.': the subscripts of an array are letters and at most one `...`
        einsum: the output has the label k, but no operand does
        einsum: the output has the label i twice
        einsum: the output "j" needs a `...` for the axes that have no label
        einsum: the label i has the lengths 1 and 3
        einsum: the label j has the lengths 3 and 2
        einsum: an axis of `...` has the lengths 2 and 3
    "#]],
    );
}
