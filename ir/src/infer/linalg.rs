//! The typing rules of factorisations, solves and Fourier transforms.

use super::{Rules, accepted, has_axis};
use crate::{DType, Dim, Fourier, Linalg, Shape, Type};

impl Rules<'_> {
    pub(super) fn linalg(&mut self, op: Linalg, a: &Type, rest: &[&Type]) -> Result<Shape, String> {
        use Linalg::*;
        accepted(matches!(a.dtype.real(), DType::F32 | DType::F64), a.clone())?;
        let [batch @ .., m, n] = &a.shape[..] else {
            return Err(format!("needs a matrix or a stack of them, not the shape {}", a.shape));
        };
        let stack = |rows: &Dim, cols: &Dim| -> Shape {
            batch.iter().chain([rows, cols]).cloned().collect()
        };
        let any_shape = matches!(op, Lu | Qr | QrFull | Svd | Svdvals);
        require!(any_shape || self.equal(m, n), "needs square matrices, not {}", a.shape);
        require!(
            op != Lu
                || a.dtype.real() == DType::F64
                || m.fixed() <= Some(1 << f32::MANTISSA_DIGITS),
            "{m} rows are over the limit of 2^24 that {} can number; use double precision",
            a.dtype
        );
        let (one, k) = (Dim::from(1), m.minimum(n));
        if let Some(lu) = rest.first().filter(|_| op.takes_lu()) {
            self.alike(&[&Type::new(a.dtype, stack(m, &(n + &one))), lu])?;
        }
        Ok(match (op, rest) {
            (SolveLower | SolveUpper, [b]) | (Solve | SolveAdjoint, [_, b]) => {
                let fits = (b.dtype, b.rank()) == (a.dtype, a.rank())
                    && self.same(&a.shape[..a.rank() - 1], &b.shape[..a.rank() - 1]);
                require!(fits, "cannot solve {a} for the right-hand side {b}");
                b.shape.clone()
            }
            (Cholesky, []) => a.shape.clone(),
            // It is written out with an SVD.
            (Adjugate, [_]) => {
                self.linalg(Svd, a, &[])?.check_limits().map(|()| a.shape.clone())?
            }
            (Det | DetSign | LogAbsDet, [_]) => stack(&one, &one),
            (Lu, []) => stack(m, &(n + &one)),
            (Qr, []) => stack(&(m + n), &k),
            (QrFull, []) => stack(&(m + n), m),
            (Eigh, []) => stack(&(m + &one), m),
            (Eigvalsh, []) => stack(&one, m),
            (Svd, []) => stack(&(&(m + n) + &one), &k),
            (Svdvals, []) => stack(&one, &k),
            _ => return Err(format!("cannot take {} operands", rest.len() + 1)),
        })
    }

    pub(super) fn fourier(
        &mut self,
        op: &Fourier,
        axis: usize,
        x: &Type,
    ) -> Result<(DType, Shape), String> {
        has_axis(&x.shape, axis)?;
        let is_real = matches!(x.dtype, DType::F32 | DType::F64);
        accepted(if *op == Fourier::FromReal { is_real } else { x.dtype.is_complex() }, x.clone())?;
        let len = if let Fourier::ToReal(len) = op { len } else { &x.shape[axis] };
        let one = Dim::from(1);
        require!(self.equal(&len.minimum(&one), &one), "cannot transform {len} points");
        let half = &len.floor_div(&Dim::from(2)) + &one;
        Ok(match op {
            Fourier::Forward | Fourier::Backward => (x.dtype, x.shape.clone()),
            Fourier::FromReal => (x.dtype.complex(), x.shape.with_dim(axis, &half)),
            Fourier::ToReal(_) => {
                let given = &x.shape[axis];
                require!(self.equal(given, &half), "{len} points take {half} terms, not {given}");
                (x.dtype.real(), x.shape.with_dim(axis, len))
            }
        })
    }
}
