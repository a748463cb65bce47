//! The typing rule of convolutions.

use super::Rules;
use crate::{Binary, Conv, Dim, Role, Shape, Slide, Type};

impl Rules<'_> {
    pub(super) fn conv(&mut self, op: &Conv, a: &Type, b: &Type) -> Result<Shape, String> {
        let count = op.slides.len();
        require!(a.dtype == b.dtype && Binary::Mul.accepts(a.dtype), "cannot multiply {a} by {b}");
        require!(
            count > 0 && [a.rank(), b.rank(), op.shape.rank() + 3] == [count + 3; 3],
            "cannot slide along {count} axes of {} and {}, to make {}",
            a.shape,
            b.shape,
            op.shape
        );
        let is_valid = |slide: &Slide| {
            let Slide { stride, dilation, padding } = *slide;
            stride.min(dilation) > 0 && stride.max(dilation).max(padding) <= Slide::LIMIT
        };
        require!(op.slides.iter().all(is_valid), "cannot slide as {:?}", op.slides);
        let result = op.result_shape(&a.shape, &b.shape);
        let [x, w, y] = op.by_role([&a.shape, &b.shape], &result);
        let is_fixed = Role::Weights.spatial(w).iter().all(|size| size.fixed().is_some());
        require!(is_fixed, "the spatial sizes of the weights {w} must be numbers");
        let (group, channel) = (count + 1, count + 2);
        let pairs = [
            (&x[0], &y[0]),
            (&x[group], &w[group]),
            (&y[group], &w[group]),
            (&x[channel], &w[count]),
            (&y[channel], &w[channel]),
        ];
        require!(
            pairs.into_iter().all(|(a, b)| self.equal(a, b)),
            "the batches, groups or channels of {} and {} differ",
            a.shape,
            b.shape
        );
        let one = Dim::int(1);
        let fits = Role::Output.spatial(y).iter().all(|len| self.equal(&len.minimum(&one), &one));
        require!(fits, "the window has no place in {x}");
        // Back ends may make the padded input.
        let padded = op.slides.iter().enumerate().fold(x.clone(), |padded, (i, slide)| {
            let reach = slide.reach(&y[i + 1], &w[i]);
            padded.with_dim(i + 1, &(&x[i + 1] + &Dim::from(slide.padding)).maximum(&reach))
        });
        padded.check_limits()?;
        check_patches(&padded, w, y).map(|()| result)
    }
}

/// Writing a convolution out takes an axis more, and a copy of the input for each entry of the
/// window. Lengths that have names are checked once they are numbers.
fn check_patches(padded: &Shape, weights: &Shape, output: &Shape) -> Result<(), String> {
    let mut largest: Vec<_> = padded.iter().chain([&Dim::int(1)]).cloned().collect();
    for (i, side) in Role::Weights.spatial(weights).iter().enumerate() {
        if let (Some(len), Some(seen)) = (padded[i + 1].as_int(), (side * &output[i + 1]).as_int())
        {
            largest[i + 1] = Dim::int(len.max(seen));
        }
    }
    Shape::from_iter(largest).check_limits().map_err(|cause| format!("for its patches, {cause}"))
}
