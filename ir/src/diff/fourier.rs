//! The adjoints of Fourier transforms.

use super::Algebra;
use crate::{Axes, Binary, Compare, Dim, Fourier, Op, Result, Scalar, Value};

/// The cotangent of `x`, given `c`, that of its transform.
pub(super) fn cotangent(
    g: &mut Algebra,
    op: &Fourier,
    axis: usize,
    x: Value,
    c: Value,
) -> Result<Value> {
    let c = g.dense(c)?;
    let adjoint = match op {
        Fourier::Forward => g.emit(Op::Fourier(Fourier::Backward, axis), &[c])?,
        Fourier::Backward => g.emit(Op::Fourier(Fourier::Forward, axis), &[c])?,
        Fourier::FromReal => {
            let len = g.ty(x).shape[axis].clone();
            let halved = scale_paired(g, c, axis, &len, 0.5)?;
            g.emit(Op::Fourier(Fourier::ToReal(len), axis), &[halved])?
        }
        Fourier::ToReal(len) => {
            let terms = g.emit(Op::Fourier(Fourier::FromReal, axis), &[c])?;
            scale_paired(g, terms, axis, len, 2.0)?
        }
    };
    g.relabel(adjoint, g.shape(x))
}

/// Scales those terms in half the spectrum of `len` real points that also stand for their
/// conjugates: all but the first and, if `len` is even, the last.
fn scale_paired(g: &mut Algebra, z: Value, axis: usize, len: &Dim, factor: f64) -> Result<Value> {
    let (shape, dtype) = (g.shape(z), g.ty(z).dtype.real());
    let terms = g.emit(Op::Iota(shape[axis].clone()), &[])?;
    let line = g.shape(terms);
    let mut weights = g.full(Scalar::of(dtype, factor), &line);
    let one = g.number(1.0, weights);
    let doubled = g.emit(Op::Binary(Binary::Add), &[terms, terms])?;
    for unpaired in [&Dim::int(0), len] {
        let unpaired = g.size(unpaired)?;
        let unpaired = g.broadcast(unpaired, &line, Axes::one(0))?;
        let is_unpaired = g.compare(Compare::Eq, doubled, unpaired)?;
        weights = g.select(is_unpaired, one, weights)?;
    }
    let weights = g.broadcast(weights, &shape, (!Axes::one(axis)).below(shape.rank()))?;
    let [re, im] = g.parts(z)?;
    let parts = [g.mul(re, weights)?, g.mul(im, weights)?];
    g.emit(Op::Complex, &parts)
}
