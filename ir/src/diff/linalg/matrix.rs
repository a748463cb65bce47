//! Stacks of matrices with Rust's operators, so that the formulas read as formulas.

use std::cell::{OnceCell, RefCell};
use std::ops;

use super::super::Algebra;
use super::super::forward::product_of_others;
use crate::{
    Axes, Binary, Compare, DType, Dim, Error, Linalg, Op, Reduction, Result, Shape, Type, Unary,
    Value, Values,
};

/// Where a formula puts its nodes. After an error it adds no more, and its values mean nothing.
pub(super) struct Formula<'a> {
    g: RefCell<&'a mut Algebra>,
    error: OnceCell<Error>,
}

impl<'a> Formula<'a> {
    /// The value of a formula, or the first error in it.
    pub fn build<T>(g: &'a mut Algebra, formula: impl FnOnce(&Self) -> T) -> Result<T> {
        let this = Self { g: RefCell::new(g), error: OnceCell::new() };
        let result = formula(&this);
        this.error.into_inner().map_or(Ok(result), Err)
    }

    pub fn matrix<'f>(&'f self, value: Value) -> Matrix<'f> {
        Matrix { formula: self, value }
    }
}

/// A [`Formula`], without the lifetime of its builder.
trait Sink {
    fn ty(&self, value: Value) -> Type;
    fn add(&self, step: &dyn Fn(&mut Algebra) -> Result<Value>) -> Option<Value>;
}

impl Sink for Formula<'_> {
    fn ty(&self, value: Value) -> Type {
        self.g.borrow().ty(value).clone()
    }

    fn add(&self, step: &dyn Fn(&mut Algebra) -> Result<Value>) -> Option<Value> {
        if self.error.get().is_some() {
            return None;
        }
        step(&mut self.g.borrow_mut()).map_err(|error| self.error.set(error)).ok()
    }
}

/// A value whose last two axes are rows and columns. The operators are elementwise.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'f> {
    formula: &'f dyn Sink,
    pub value: Value,
}

/// Types and plain ops.
impl Matrix<'_> {
    pub fn dtype(self) -> DType {
        self.formula.ty(self.value).dtype
    }

    fn shape(self) -> Shape {
        self.formula.ty(self.value).shape
    }

    /// The number of batch axes, which is the axis of the rows.
    fn batch(self) -> usize {
        self.shape().rank() - 2
    }

    /// The numbers of rows and columns.
    pub fn size(self) -> (Dim, Dim) {
        let (shape, batch) = (self.shape(), self.batch());
        (shape[batch].clone(), shape[batch + 1].clone())
    }

    /// The matrix that a step makes.
    pub fn then(self, step: impl Fn(&mut Algebra) -> Result<Value>) -> Self {
        Self { value: self.formula.add(&step).unwrap_or(self.value), ..self }
    }

    /// An op whose first operand is this matrix.
    pub fn apply(self, op: Op, rest: &[Self]) -> Self {
        let operands: Values = [self].iter().chain(rest).map(|x| x.value).collect();
        self.then(|g| g.emit(op.clone(), &operands))
    }

    pub fn linalg(self, op: Linalg, rest: &[Self]) -> Self {
        self.apply(Op::Linalg(op), rest)
    }

    pub fn dot(self, other: Self) -> Self {
        self.then(|g| g.matmul(self.value, other.value))
    }

    pub fn detach(self) -> Self {
        let is_detached = |g: &Algebra| g.operand_of(self.value, |op| *op == Op::Detach).is_some();
        self.then(
            |g| if is_detached(g) { Ok(self.value) } else { g.emit(Op::Detach, &[self.value]) },
        )
    }

    /// A constant of this type.
    pub fn full(self, number: f64) -> Self {
        self.then(|g| Ok(g.number(number, self.value)))
    }

    pub fn cast(self, to: DType) -> Self {
        if self.dtype() == to { self } else { self.apply(Op::Cast(to), &[]) }
    }

    pub fn unary(self, op: Unary) -> Self {
        self.apply(Op::Unary(op), &[])
    }

    pub fn conj(self) -> Self {
        self.then(|g| g.conj(self.value))
    }

    /// The real part, in a real dtype.
    pub fn real(self) -> Self {
        if self.dtype().is_complex() { self.unary(Unary::Real) } else { self }
    }

    /// The real part, in the same dtype.
    pub fn without_imag(self) -> Self {
        self.real().cast(self.dtype())
    }

    pub fn recip(self) -> Self {
        self.full(1.0) / self
    }

    pub fn lt(self, other: Self) -> Self {
        self.apply(Op::Compare(Compare::Lt), &[other])
    }

    pub fn is_zero(self) -> Self {
        self.apply(Op::Compare(Compare::Eq), &[self.full(0.0)])
    }

    /// `a` where this mask holds, and `b` elsewhere.
    pub fn select(self, a: Self, b: Self) -> Self {
        self.apply(Op::Select, &[a, b])
    }

    /// This matrix with a number in place of the elements where a mask holds.
    pub fn with(self, number: f64, mask: Self) -> Self {
        mask.select(self.full(number), self)
    }
}

/// Rearrangements and reductions.
impl Matrix<'_> {
    pub fn transposed(self) -> Self {
        let batch = self.batch();
        self.then(|g| g.permute(self.value, (0..batch).chain([batch + 1, batch]).collect()))
    }

    pub fn adjoint(self) -> Self {
        self.conj().transposed()
    }

    pub fn rows(self, start: &Dim, len: &Dim) -> Self {
        self.part(self.batch(), start, len)
    }

    /// The first rows, and the rest.
    pub fn split_rows(self, count: &Dim) -> (Self, Self) {
        self.split(self.batch(), count)
    }

    /// The first columns, and the rest.
    pub fn split_columns(self, count: &Dim) -> (Self, Self) {
        self.split(self.batch() + 1, count)
    }

    fn split(self, axis: usize, count: &Dim) -> (Self, Self) {
        let rest = &self.shape()[axis] - count;
        (self.part(axis, &Dim::int(0), count), self.part(axis, count, &rest))
    }

    fn part(self, axis: usize, start: &Dim, len: &Dim) -> Self {
        if self.shape()[axis] == *len {
            return self;
        }
        self.then(|g| g.slice(self.value, axis, start, len.clone()))
    }

    /// The rows that a column of numbers names.
    pub fn pick_rows(self, numbers: Self) -> Self {
        let (batch, numbers) = (self.batch(), numbers.cast(DType::I64));
        self.then(|g| {
            let shape = g.shape(numbers.value).without(Axes::one(batch + 1));
            let indices = g.reshape(numbers.value, shape)?;
            g.emit(Op::Gather { batch }, &[self.value, indices])
        })
    }

    pub fn above(self, below: &[Self]) -> Self {
        self.apply(Op::Concat(self.batch()), below)
    }

    pub fn beside(self, right: Self) -> Self {
        self.apply(Op::Concat(self.batch() + 1), &[right])
    }

    /// This matrix with columns of zeros after its own, so many in all.
    pub fn widened(self, len: &Dim) -> Self {
        let pad = Op::Pad { axis: self.batch() + 1, len: len.clone(), step: 1 };
        self.then(|g| {
            g.size(&Dim::int(0)).and_then(|start| g.emit(pad.clone(), &[self.value, start]))
        })
    }

    /// A row, a column or a 1 × 1 matrix, repeated to the size of `like`.
    pub fn spread(self, like: Self) -> Self {
        let (from, to) = (self.shape(), like.shape());
        let is_repeated = |&axis: &usize| from[axis].fixed() == Some(1) && from[axis] != to[axis];
        let axes: Axes = (0..from.rank()).filter(is_repeated).collect();
        self.then(|g| {
            let source = g.reshape(self.value, to.without(axes))?;
            g.broadcast(source, &to, axes)
        })
    }

    /// The product with a row, a column or a 1 × 1 matrix, which may be real.
    pub fn scaled(self, factors: Self) -> Self {
        self * factors.cast(self.dtype()).spread(self)
    }

    /// A row with the sum of each column.
    pub fn column_sums(self) -> Self {
        self.reduce(Reduction::Sum, Axes::one(self.batch()))
    }

    /// All elements combined, as a 1 × 1 matrix.
    pub fn total(self, op: Reduction) -> Self {
        self.reduce(op, Axes::one(self.batch()) | Axes::one(self.batch() + 1))
    }

    fn reduce(self, op: Reduction, axes: Axes) -> Self {
        let kept = axes.iter().fold(self.shape(), |shape, axis| shape.with_dim(axis, &Dim::int(1)));
        self.then(|g| {
            let reduced = g.emit(Op::Reduce(op, axes), &[self.value])?;
            g.reshape(reduced, kept.clone())
        })
    }

    /// For each element, the product of the others in its row.
    pub fn others_in_row(self) -> Self {
        let axis = self.batch() + 1;
        self.then(|g| product_of_others(g, self.value, axis))
    }

    /// Whether `a < b`, as a mask of this size.
    pub fn where_less(self, a: &Dim, b: &Dim) -> Self {
        let shape = self.shape();
        self.then(|g| {
            let (a, b) = (g.size(a)?, g.size(b)?);
            let holds = g.compare(Compare::Lt, a, b)?;
            g.broadcast(holds, &shape, Axes::all(shape.rank()))
        })
    }
}

/// Diagonals and triangles.
impl Matrix<'_> {
    /// The mask of the places whose column and row, in that order, are so related.
    fn places(self, relation: Compare) -> Self {
        let (shape, batch) = (self.shape(), self.batch());
        let size = shape.without(Axes::all(batch));
        self.then(|g| {
            let mut numbers = Values::new();
            for axis in [1, 0] {
                let count = g.emit(Op::Iota(size[axis].clone()), &[])?;
                numbers.push(g.broadcast(count, &size, Axes::one(1 - axis))?);
            }
            let mask = g.emit(Op::Compare(relation), &numbers)?;
            g.broadcast(mask, &shape, Axes::all(batch))
        })
    }

    pub fn on_diagonal(self) -> Self {
        self.places(Compare::Eq)
    }

    pub fn below_diagonal(self) -> Self {
        self.places(Compare::Lt)
    }

    /// The identity of this type.
    pub fn identity(self) -> Self {
        self.full(0.0).with(1.0, self.on_diagonal())
    }

    /// The diagonal of a square matrix, as a row.
    pub fn diagonal(self) -> Self {
        self.on_diagonal().select(self, self.full(0.0)).column_sums()
    }

    pub fn lower(self) -> Self {
        self.places(Compare::Le).select(self, self.full(0.0))
    }

    pub fn strictly_lower(self) -> Self {
        self.below_diagonal().select(self, self.full(0.0))
    }

    pub fn upper(self) -> Self {
        self.with(0.0, self.below_diagonal())
    }

    /// The Hermitian matrix that has this lower triangle.
    pub fn mirrored(self) -> Self {
        let mut rest = self.adjoint();
        if self.dtype().is_complex() {
            rest = self.on_diagonal().select(self.without_imag(), rest);
        }
        self.below_diagonal().select(self, rest)
    }

    /// The lower triangular `x`, with a real diagonal, for which `x + xᴴ` is this Hermitian matrix.
    pub fn lower_half(self) -> Self {
        self.on_diagonal().select(self.without_imag() * self.full(0.5), self.strictly_lower())
    }

    /// Triangular factors with NaN for each pivot that is zero. A solve with them cannot fail.
    pub fn infallible(self) -> Self {
        self.with(f64::NAN, self.on_diagonal() & self.is_zero())
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $step:expr;)*) => {$(
        impl ops::$Trait for Matrix<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                let step: fn(&mut Algebra, Value, Value) -> Result<Value> = $step;
                self.then(|g| step(g, self.value, other.value))
            }
        }
    )*};
}
operators! {
    Add add Algebra::add;
    Sub sub |g, a, b| g.emit(Op::Binary(Binary::Sub), &[a, b]);
    Mul mul Algebra::mul;
    Div div Algebra::div;
    BitAnd bitand |g, a, b| g.emit(Op::Binary(Binary::And), &[a, b]);
}

impl ops::Neg for Matrix<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.then(|g| Ok(g.neg(self.value)))
    }
}
