//! Convolutions.
//!
//! One sum ties together an input `x: [N, S.., G, C]`, weights `w: [K.., C, G, O]` and an output
//! `y: [N, P.., G, O]`, in `G` groups of channels. Its terms are
//! `x[n, s, g, c] * w[k, c, g, o] * y[n, p, g, o]`, where `s = p * stride + k * dilation - padding`
//! on each spatial axis. A convolution is the sum's derivative in one of the three, given the other
//! two. So each is linear in both operands, and its transposes are the other two.
//!
//! Outside its bounds an array is zero. Whether such a zero makes a NaN of an infinite factor is
//! unspecified.

mod expand;

use crate::{Dim, Op, Shape, named_enum};
pub use expand::expand_convolutions;

/// A convolution. Its operands are the two other [`Role`]s, in their order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    /// What it computes.
    pub result: Role,
    /// The lengths of the result's spatial axes. Those of the weights are numbers.
    pub shape: Shape,
    /// One for each spatial axis.
    pub slides: Vec<Slide>,
}

named_enum! {
    /// One of the three arrays of a convolution, named after the op that computes it.
    pub enum Role {
        /// `x: [N, S.., G, C]`.
        Input = "conv_transpose",
        /// `w: [K.., C, G, O]`.
        Weights = "conv_weights",
        /// `y: [N, P.., G, O]`.
        Output = "conv",
    }
}

/// How a convolution moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slide {
    /// The distance between windows.
    pub stride: usize,
    /// The distance between the entries of a window.
    pub dilation: usize,
    /// How far before the input the first window starts.
    pub padding: usize,
}

impl Slide {
    /// The most that a field may be, so that no position overflows.
    pub const LIMIT: usize = 1 << 24;

    /// The distance that `places` windows of `size` entries cover.
    pub(crate) fn reach(&self, places: &Dim, size: &Dim) -> Dim {
        let one = Dim::int(1);
        let last = |count: &Dim, step: usize| &(count - &one) * &Dim::from(step);
        &(&last(places, self.stride) + &last(size, self.dilation)) + &one
    }
}

impl Role {
    /// The spatial axes of an array in this role.
    pub fn spatial<T>(self, axes: &[T]) -> &[T] {
        let first = usize::from(self != Self::Weights);
        &axes[first..][..axes.len() - 3]
    }
}

impl Conv {
    /// The roles of the operands.
    pub fn operands(&self) -> [Role; 2] {
        match self.result {
            Role::Input => [Role::Weights, Role::Output],
            Role::Weights => [Role::Input, Role::Output],
            Role::Output => [Role::Input, Role::Weights],
        }
    }

    /// Puts what belongs to the operands and to the result in the order of their roles.
    pub fn by_role<T>(&self, [a, b]: [T; 2], result: T) -> [T; 3] {
        match self.result {
            Role::Input => [result, a, b],
            Role::Weights => [a, result, b],
            Role::Output => [a, b, result],
        }
    }

    /// The shape of the result, for operands of the right ranks.
    pub fn result_shape(&self, a: &[Dim], b: &[Dim]) -> Shape {
        let last = a.len() - 1;
        let (before, after): (&[&Dim], &[&Dim]) = match self.result {
            Role::Input => (&[&b[0]], &[&a[last - 1], &a[last - 2]]),
            Role::Weights => (&[], &[&a[last], &a[last - 1], &b[last]]),
            Role::Output => (&[&a[0]], &[&b[last - 1], &b[last]]),
        };
        before
            .iter()
            .copied()
            .chain(&self.shape[..])
            .chain(after.iter().copied())
            .cloned()
            .collect()
    }
}

impl From<Conv> for Op {
    fn from(conv: Conv) -> Self {
        Self::Conv(conv.into())
    }
}
