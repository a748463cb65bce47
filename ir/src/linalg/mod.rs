//! Factorisations and solves.

use crate::{Error, named_enum};

named_enum! {
    /// A factorisation or a solve, of each matrix in the last two axes, on `f32`, `f64` or complex
    /// numbers. `K` is the lesser of `M` and `N`.
    ///
    /// A factorisation gives all its factors as the blocks of one matrix, so that it is one value
    /// like any other. Real numbers among complex factors have no imaginary part.
    ///
    /// A matrix that is singular or indefinite where it may not be is a run-time error. One that
    /// holds a NaN is no error, and gives NaN.
    ///
    /// Eigenvectors and singular vectors have any sign or phase, and any basis where values
    /// repeat, so back ends may differ in them.
    ///
    /// Take each factor by one [`Op::Slice`](crate::Op::Slice) of the rows, directly from the
    /// result. Its derivative then leaves the other factors out, and the values of [`Self::Eigh`]
    /// and [`Self::Svd`] have a first derivative even where they repeat. At an exact repeat, the
    /// derivative of the vectors and the second derivative of the values are infinite or NaN.
    pub enum Linalg {
        /// `(a: [N, N]) -> [N, N]`: the lower triangular `l` with `l lᴴ = a`, from the lower
        /// triangle of `a` and the real part of its diagonal.
        Cholesky = "cholesky",
        /// `(t: [N, N], b: [N, R]) -> [N, R]`: `t⁻¹ b`, from the lower triangle of `t`.
        SolveLower = "solve_lower",
        /// The same from the upper triangle.
        SolveUpper = "solve_upper",
        /// `(a: [M, N]) -> [M, N + 1]`: `l` below the diagonal, without its ones, and `u` from the
        /// diagonal on, with partial pivoting. The last column numbers the row of `a` that each
        /// row of `l u` equals. A singular matrix is no error.
        Lu = "lu",
        /// `(a: [N, N], lu: [N, N + 1], b: [N, R]) -> [N, R]`: `a⁻¹ b`, from the result of
        /// [`Self::Lu`] on `a`. The derivative goes through `a`, which is not read, and not `lu`.
        Solve = "solve",
        /// The same for `a⁻ᴴ b`.
        SolveAdjoint = "solve_adjoint",
        /// `(a: [M, N]) -> [M + N, K]`: `q` above `rᵀ`, with LAPACK's signs.
        Qr = "qr",
        /// `(a: [M, N]) -> [M + N, M]`: the same with a square `q`. Differentiating it is an
        /// error unless `M <= N`.
        QrFull = "qr_full",
        /// `(a: [N, N]) -> [N + 1, N]`: the eigenvectors as columns, above a row of ascending
        /// eigenvalues. It reads what [`Self::Cholesky`] does.
        Eigh = "eigh",
        /// `(a: [N, N]) -> [1, N]`: that row alone.
        Eigvalsh = "eigvalsh",
        /// `(a: [M, N]) -> [M + N + 1, K]`: `u` above `v` above a row of descending singular
        /// values, where `a = u diag(s) vᴴ`.
        Svd = "svd",
        /// `(a: [M, N]) -> [1, K]`: that row alone.
        Svdvals = "svdvals",
        /// `(a: [N, N], lu: [N, N + 1]) -> [1, 1]`: the determinant. The operands are those of
        /// [`Self::Solve`], but a singular matrix is no error. It has two derivatives at any
        /// matrix. Further ones are NaN or infinite at or near a singular one.
        Det = "det",
        /// The same for the determinant over its modulus, which is zero for a singular matrix.
        DetSign = "det_sign",
        /// The same for the logarithm of its modulus. At a singular matrix that is `-inf`, with a
        /// derivative of NaN.
        LogAbsDet = "log_abs_det",
        /// `(a: [N, N], lu: [N, N + 1]) -> [N, N]`: the transposed cofactors, which are the
        /// derivative of [`Self::Det`].
        Adjugate = "adjugate",
    }
}

impl Linalg {
    /// Whether [`simplify`](crate::simplify) writes this in other ops, so that no back end meets
    /// it.
    pub fn is_composite(self) -> bool {
        matches!(self, Self::Det | Self::DetSign | Self::LogAbsDet | Self::Adjugate)
    }

    /// Whether the last operand is a right-hand side, in which the result is linear.
    pub(crate) fn is_solve(self) -> bool {
        matches!(self, Self::SolveLower | Self::SolveUpper | Self::Solve | Self::SolveAdjoint)
    }

    /// Whether the second operand is the result of [`Self::Lu`] on the first.
    pub(crate) fn takes_lu(self) -> bool {
        matches!(self, Self::Solve | Self::SolveAdjoint) || self.is_composite()
    }

    /// Whether some matrix can make this fail at run time.
    pub fn can_fault(self) -> bool {
        use Linalg::*;
        !matches!(self, Lu | Qr | QrFull | Det | DetSign | LogAbsDet)
    }

    /// The run-time error of the matrix at a row-major position in a stack, whose axes before the
    /// last two have the lengths `batch`. Of several matrices that fail, the first is named.
    pub fn failure(self, batch: &[usize], mut position: usize) -> Error {
        let mut index = batch.to_vec();
        for i in index.iter_mut().rev() {
            (*i, position) = (position % *i, position / *i);
        }
        let matrix = match batch {
            [] => "the matrix".into(),
            _ => format!("the matrix at batch index {index:?}"),
        };
        let cause = match self {
            Self::Cholesky => format!("{matrix} is not positive definite"),
            Self::Eigh | Self::Eigvalsh => format!("the eigenvalues of {matrix} did not converge"),
            Self::Svd | Self::Svdvals => {
                format!("the singular values of {matrix} did not converge")
            }
            _ => format!("{matrix} is singular"),
        };
        Error::new(self.name(), cause)
    }
}
