//! The JVP rules that complex values need beyond the holomorphic ones.

use super::{Algebra, elementwise};
use crate::{Binary, Op, Result, Unary, Value};

/// The tangent of `y = op(z)`, if the rule for real values does not give it.
pub(super) fn unary(
    g: &mut Algebra,
    op: Unary,
    z: Value,
    y: Value,
    dz: Value,
) -> Result<Option<Value>> {
    let root = match op {
        Unary::Real | Unary::Imag => return g.emit(Op::Unary(op), &[dz]).map(Some),
        Unary::Conj => return g.conj(dz).map(Some),
        Unary::Abs => return modulus(g, z, y, dz).map(Some),
        Unary::Asin | Unary::Acos => roots(g, z, true)?,
        Unary::Acosh => roots(g, z, false)?,
        Unary::Asinh => {
            let [re, im] = g.parts(z)?;
            let minus_im = g.emit(Op::Unary(Unary::Neg), &[im])?;
            let turned = g.emit(Op::Complex, &[minus_im, re])?;
            roots(g, turned, true)?
        }
        _ => return Ok(None),
    };
    let quotient = g.div(dz, root)?;
    Ok(Some(g.neg_if(op == Unary::Acos, quotient)))
}

/// The tangent of `|z|`, which is zero at the origin.
fn modulus(g: &mut Algebra, z: Value, y: Value, dz: Value) -> Result<Value> {
    let (mut terms, tangents) = (g.parts(z)?, g.parts(dz)?);
    for (term, tangent) in terms.iter_mut().zip(tangents) {
        let slope = elementwise::hypot_slope(g, *term, y)?;
        *term = g.mul(tangent, slope)?;
    }
    g.add(terms[0], terms[1])
}

/// `√(z - 1) √(z + 1)`, or with `flip`, `√(1 - z) √(z + 1)`.
///
/// Subtraction and negation keep track of the sign of a zero imaginary part, so that on a branch
/// cut the slope belongs to the same side as the value.
fn roots(g: &mut Algebra, z: Value, flip: bool) -> Result<Value> {
    let mut factors = [z; 2];
    for (factor, (point, flip)) in factors.iter_mut().zip([(1.0, flip), (-1.0, false)]) {
        let point = g.number(point, z);
        let mut offset = g.emit(Op::Binary(Binary::Sub), &[z, point])?;
        if flip {
            offset = g.emit(Op::Unary(Unary::Neg), &[offset])?;
        }
        *factor = g.emit(Op::Unary(Unary::Sqrt), &[offset])?;
    }
    g.mul(factors[0], factors[1])
}

impl Algebra {
    /// The conjugate, which for a real value is the value itself.
    pub fn conj(&mut self, z: Value) -> Result<Value> {
        const CONJ: Op = Op::Unary(Unary::Conj);
        if !self.ty(z).dtype.is_complex() || self.as_number(z).is_some() {
            return Ok(z);
        }
        let (z, negate) = self.unsigned(z);
        let conjugate = match self.operand_of(z, |op| *op == CONJ) {
            Some(inner) => inner,
            // A product reads a transposed row-sparse matrix in place, if nothing comes between.
            None if let Some(source) = self.operand_of(z, |op| matches!(op, Op::Permute(_)))
                && self.storage(source).is_sparse()
                && !self.storage(z).is_sparse() =>
            {
                let permute = self.producer(z).expect("it is a permutation").op.clone();
                let conjugate = self.conj(source)?;
                self.emit(permute, &[conjugate])?
            }
            None => self.emit(CONJ, &[z])?,
        };
        Ok(self.neg_if(negate, conjugate))
    }

    /// The real and imaginary parts of a complex value.
    pub fn parts(&mut self, z: Value) -> Result<[Value; 2]> {
        Ok([self.emit(Op::Unary(Unary::Real), &[z])?, self.emit(Op::Unary(Unary::Imag), &[z])?])
    }
}
