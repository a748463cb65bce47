//! Convolutions, as the sum that defines them.

use super::{at, binary, indices, position, widen};
use crate::{Binary, Conv, DType, Role, Scalar, Tensor};

pub(super) fn run(op: &Conv, operands: [&Tensor; 2], dtype: DType, sizes: &[usize]) -> Tensor {
    let [input, weights, output] = op.by_role(operands.map(Tensor::sizes), sizes);
    let count = op.slides.len();
    let mut sums = vec![widen(Scalar::of(dtype, 0.0)); sizes.iter().product()];
    for y in indices(output) {
        for tap in indices(Role::Weights.spatial(weights)) {
            let place = |i: usize| {
                let slide = op.slides[i];
                let padded = y[i + 1] * slide.stride + tap[i] * slide.dilation;
                padded.checked_sub(slide.padding).filter(|&place| place < input[i + 1])
            };
            let Some(place) = (0..count).map(place).collect::<Option<Vec<_>>>() else { continue };
            let mut x = [&y[..1], &place, &y[count + 1..]].concat();
            let mut w = [&tap[..], &y[count..]].concat();
            for channel in 0..weights[count] {
                (x[count + 2], w[count]) = (channel, channel);
                let index = |role: Role| [&x, &w, &y][role as usize];
                let [a, b] = [0, 1].map(|i| widen(at(operands[i], index(op.operands()[i]))));
                let sum = &mut sums[position(sizes, index(op.result))];
                *sum = binary(Binary::Add, *sum, binary(Binary::Mul, a, b));
            }
        }
    }
    Tensor::collect(dtype, sizes, sums)
}
