//! Factorisations and solves.

use crate::named_enum;

named_enum! {
    /// A factorisation or a solve, of each matrix in the last two axes, on `f32`, `f64` or complex
    /// numbers. `K` is the lesser of `M` and `N`.
    ///
    /// A factorisation gives all its factors as the blocks of one matrix, so that it is one value
    /// like any other. Real numbers among complex factors have no imaginary part.
    ///
    /// A matrix that is singular or indefinite where it may not be is a run-time error. One that
    /// holds a NaN is no error, and gives NaN.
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
        /// `(a: [M, N]) -> [M + N, M]`: the same with a square `q`.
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
    }
}
