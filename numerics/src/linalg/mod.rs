//! Factorisations and solves of stacks of matrices.
//!
//! Small matrices go several at a time, one in each lane of a vector. Large ones go one by one,
//! in blocks, through faer.

mod large;
mod small;

use std::ops::Range;

use bytemuck::Pod;
use faer::traits::{ComplexField, RealField};
use num_complex::Complex;

use crate::Threads;
use crate::memory::OutOfMemory;

/// What to compute of each matrix. Operands and results are those of the IR's op of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// The lower triangular factor.
    Cholesky,
    /// A solve with one triangle of the matrix.
    Triangular {
        /// Which triangle.
        lower: bool,
    },
    /// Both factors, and a column of row numbers.
    Lu,
    /// A solve with the result of [`Self::Lu`].
    Solve {
        /// Whether to solve with the conjugate transpose.
        adjoint: bool,
    },
    /// `q` above `rᵀ`.
    Qr {
        /// Whether `q` is square.
        full: bool,
    },
    /// Eigenvectors above eigenvalues.
    Eigh {
        /// Whether there are vectors.
        vectors: bool,
    },
    /// `u` above `v` above singular values.
    Svd {
        /// Whether there are vectors.
        vectors: bool,
    },
}

/// A task and its sizes.
#[derive(Clone, Copy, Debug)]
pub struct Problem {
    /// What to compute.
    pub task: Task,
    /// The rows and columns of each matrix.
    pub sizes: [usize; 2],
    /// The columns of each right-hand side, or zero.
    pub right: usize,
}

impl Problem {
    /// The rows and columns of each result.
    pub fn result(&self) -> [usize; 2] {
        let [m, n] = self.sizes;
        match self.task {
            Task::Cholesky => [n, n],
            Task::Triangular { .. } | Task::Solve { .. } => [m, self.right],
            Task::Lu => [m, n + 1],
            Task::Qr { full } => [m + n, if full { m } else { m.min(n) }],
            Task::Eigh { vectors } => [if vectors { n + 1 } else { 1 }, n],
            Task::Svd { vectors } => [if vectors { m + n + 1 } else { 1 }, m.min(n)],
        }
    }

    /// The additions and multiplications for one real matrix, by the textbook count.
    pub fn operations(&self) -> usize {
        let [m, n] = self.sizes.map(|size| size as f64);
        let (long, k, right) = (m.max(n), m.min(n), self.right as f64);
        let elimination = long * k * k - k * k * k / 3.0;
        (match self.task {
            Task::Cholesky => elimination / 2.0,
            Task::Triangular { .. } => m * m * right,
            Task::Lu => elimination,
            Task::Solve { .. } => 2.0 * m * m * right,
            Task::Qr { full: false } => 4.0 * elimination,
            Task::Qr { full: true } => 4.0 * (elimination + m * (m - k) * k),
            Task::Eigh { vectors } => elimination * if vectors { 7.0 } else { 2.0 },
            Task::Svd { vectors } => elimination * if vectors { 14.0 } else { 4.0 },
        }) as usize
    }

    /// About the CPU cycles for one real matrix of a long stack.
    pub fn cycles(&self) -> usize {
        let iterates = matches!(self.task, Task::Eigh { .. } | Task::Svd { .. });
        let [rows, columns] = self.result();
        self.operations() / if iterates { 1 } else { 8 } + 2 * rows * columns + 10
    }

    /// The columns that the task reads in a row of a matrix.
    #[inline]
    fn reads(&self, row: usize) -> Range<usize> {
        match self.task {
            Task::Cholesky | Task::Eigh { .. } | Task::Triangular { lower: true } => 0..row + 1,
            Task::Triangular { lower: false } => row..self.sizes[1],
            _ => 0..self.sizes[1],
        }
    }
}

/// Evenly spaced matrices, whose rows or whose columns are contiguous.
#[derive(Clone, Copy)]
pub struct Stack<'a, T> {
    /// From the first element of the first matrix.
    pub elements: &'a [T],
    /// The distances to the next matrix, row and column.
    pub strides: [usize; 3],
}

impl<T> Stack<'_, T> {
    /// The stack without its first matrices.
    pub fn skip(self, matrices: usize) -> Self {
        let elements = self.elements.get(matrices * self.strides[0]..).unwrap_or_default();
        Self { elements, ..self }
    }
}

/// One thread's share of a stack.
pub struct Batch<'a, T> {
    /// The same for each matrix.
    pub problem: Problem,
    /// How many matrices there are.
    pub count: usize,
    /// The matrices.
    pub a: Stack<'a, T>,
    /// The right-hand sides.
    pub b: Stack<'a, T>,
    /// The contiguous results, which start as zeros.
    pub results: &'a mut [T],
    /// The threads that may share the work on each matrix.
    pub threads: Threads,
}

/// Why a stack has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failed {
    /// The position of the first matrix that is singular or indefinite, or that does not converge.
    Matrix(usize),
    /// There is no room to work in.
    Memory(OutOfMemory),
}

impl From<OutOfMemory> for Failed {
    fn from(error: OutOfMemory) -> Self {
        Self::Memory(error)
    }
}

/// A number that matrices can be made of.
pub trait Element: Pod + Send + Sync {
    /// Fills in the results. A matrix that holds a NaN or an infinity gives NaN.
    fn compute(batch: Batch<Self>) -> Result<(), Failed>;
}

/// What the algorithms need of an [`Element`].
trait Number: Pod + ComplexField<Real = Self::Part> + small::InLanes {
    type Part: Pod + RealField + Number<Part = Self::Part>;

    fn widen(self) -> Complex<f64>;
    fn narrow(x: Complex<f64>) -> Self;

    #[inline(always)]
    fn of(x: f64) -> Self {
        Self::narrow(x.into())
    }
}

macro_rules! numbers {
    ($($number:ty, $part:ty, $widen:expr, $narrow:expr;)*) => {$(
        impl Number for $number {
            type Part = $part;

            #[inline(always)]
            fn widen(self) -> Complex<f64> {
                $widen(self)
            }

            #[inline(always)]
            fn narrow(x: Complex<f64>) -> Self {
                $narrow(x)
            }
        }

        impl Element for $number {
            #[inline(never)]
            fn compute(batch: Batch<Self>) -> Result<(), Failed> {
                if small::suits(&batch.problem) { small::compute(batch) } else { large::compute(batch) }
            }
        }
    )*};
}

numbers! {
    f32, f32, |x| f64::from(x).into(), |x: Complex<f64>| x.re as f32;
    f64, f64, Complex::from, |x: Complex<f64>| x.re;
    Complex<f32>, f32,
        |x: Self| Complex::new(x.re.into(), x.im.into()),
        |x: Complex<f64>| Complex::new(x.re as f32, x.im as f32);
    Complex<f64>, f64, |x| x, |x| x;
}
