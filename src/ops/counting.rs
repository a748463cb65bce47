//! Ops whose shape depends on data. Each reads its input, and has a form that is told the size
//! instead, for graphs: that one drops what does not fit, and fills what is left with zeros.

use jounce_ir::{DType, Dim, Kind, Op, Result};

use super::compare::select;
use super::gather::as_indices;
use super::join::concatenate;
use super::operand::{Arg, Operand};
use super::promote::{accumulator, promote};
use super::ranges::iota;
use super::sizes::ToDim;
use crate::array::{Array, named, named_parts};
use crate::s;

impl Array {
    /// The `i64` indices of the elements that are not zero, as one array for each axis. A complex
    /// number counts if either part does. This reads the array. One that has failed, or has no
    /// axis, gives a single array that carries the error.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let found = array([[0, 7], [3, 5]]).nonzero();
    /// assert_eq!(format!("{} {}", found[0], found[1]), "[0 1 1] [1 0 1]");
    /// ```
    #[track_caller]
    pub fn nonzero(&self) -> Vec<Self> {
        self.unravel("nonzero", &named("nonzero", || self.true_positions()))
    }

    /// [`nonzero`](Self::nonzero) with no read: the first `size` indices, padded with zeros.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([0, 7, 3]).nonzero_sized(4)[0].to_string(), "[1 2 0 0]");
    /// ```
    #[track_caller]
    pub fn nonzero_sized(&self, size: impl ToDim) -> Vec<Self> {
        let positions = named("nonzero", || {
            let found = Found::new(self, Some(size.to_dim()))?;
            Ok(found.padded(&found.positions))
        });
        self.unravel("nonzero", &positions)
    }

    /// The distinct elements, flattened and sorted. All NaNs count as one. This reads the array.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([3, 1, 3, 2]).unique().to_string(), "[1 2 3]");
    /// ```
    #[track_caller]
    pub fn unique(&self) -> Self {
        named("unique", || Ok(Runs::new(self.flatten().sort(0), None)?.values()))
    }

    /// [`unique`](Self::unique), and how often each of those values occurs.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([3, 1, 3, 2]).unique_counts().1.to_string(), "[1 1 2]");
    /// ```
    #[track_caller]
    pub fn unique_counts(&self) -> (Self, Self) {
        named_parts("unique_counts", || self.with_counts(None)).into()
    }

    /// [`unique`](Self::unique), and the index of each of the array's elements among those values.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([3, 1, 3, 2]).unique_inverse().1.to_string(), "[2 0 2 1]");
    /// ```
    #[track_caller]
    pub fn unique_inverse(&self) -> (Self, Self) {
        named_parts("unique_inverse", || self.with_inverse(None)).into()
    }

    /// [`unique`](Self::unique) with no read: the least `size` values, padded with zeros.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([3, 1, 3]).unique_sized(3).to_string(), "[1 3 0]");
    /// ```
    #[track_caller]
    pub fn unique_sized(&self, size: impl ToDim) -> Self {
        named("unique", || Ok(Runs::new(self.flatten().sort(0), Some(size.to_dim()))?.values()))
    }

    /// [`unique_sized`](Self::unique_sized) with counts, which are zero for the padding.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([3, 1, 3]).unique_counts_sized(3).1.to_string(), "[1 2 0]");
    /// ```
    #[track_caller]
    pub fn unique_counts_sized(&self, size: impl ToDim) -> (Self, Self) {
        named_parts("unique_counts", || self.with_counts(Some(size.to_dim()))).into()
    }

    /// [`unique_sized`](Self::unique_sized) with the inverse, which does not depend on `size`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([3, 1, 3]).unique_inverse_sized(3).1.to_string(), "[1 0 1]");
    /// ```
    #[track_caller]
    pub fn unique_inverse_sized(&self, size: impl ToDim) -> (Self, Self) {
        named_parts("unique_inverse", || self.with_inverse(Some(size.to_dim()))).into()
    }

    /// How often each integer from 0 to the greatest occurs in a 1-d array, in at least
    /// `min_length` bins. A negative integer is an error. This reads the array.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 3, 1]).bincount(0).to_string(), "[0 2 0 1]");
    /// ```
    #[track_caller]
    pub fn bincount(&self, min_length: impl ToDim) -> Self {
        named("bincount", || Ok(self.bincount_weighted(1, min_length)))
    }

    /// [`bincount`](Self::bincount) that adds up a weight for each element, in the dtype of the
    /// weights' [`sum`](Self::sum).
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 0, 1]).bincount_weighted(array([2, 3, 4]), 3).to_string(), "[3 6 0]");
    /// ```
    #[track_caller]
    pub fn bincount_weighted(&self, weights: impl Operand, min_length: impl ToDim) -> Self {
        named("bincount", || {
            let (bins, least) = (self.bins()?, min_length.to_dim());
            ensure!(least.as_int().is_none_or(|n| n >= 0), "the least length {least} is negative");
            let ends = (extreme(&bins, Self::min, 0)?, extreme(&bins, Self::max, -1)?);
            crate::eval(&ends).map_err(advise)?;
            let (low, high) = (ends.0.item::<i64>()?, ends.1.item::<i64>()?);
            ensure!(low >= 0, "the element {low} is negative");
            let size = Dim::int(high.saturating_add(1)).maximum(&least);
            tally(&Self::zeros(size, DType::I64), &bins, weights.arg())
        })
    }

    /// [`bincount_weighted`](Self::bincount_weighted) with no read, in exactly `size` bins. An
    /// element outside `0..size` is an error. A weight of 1 gives counts.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([1, 0, 1]).bincount_sized(1, 3).to_string(), "[1 2 0]");
    /// ```
    #[track_caller]
    pub fn bincount_sized(&self, weights: impl Operand, size: impl ToDim) -> Self {
        named("bincount", || {
            let (bins, size) = (self.bins()?, size.to_dim());
            // A scatter would wrap a negative element, which a slice from there refuses.
            let from_least = Op::Slice { axis: 0, len: size.clone(), step: 1 };
            let zeros = Self::zeros(size, DType::I64);
            let zeros = Self::apply(from_least, &[&zeros, &extreme(&bins, Self::min, 0)?]);
            tally(&zeros, &bins, weights.arg())
        })
    }

    /// The row-major positions of the elements that are not zero. This is a read.
    pub(super) fn true_positions(&self) -> Result<Self> {
        Ok(Found::new(self, None)?.positions)
    }

    /// Turns row-major positions into an index for each axis.
    #[track_caller]
    fn unravel(&self, name: &'static str, positions: &Self) -> Vec<Self> {
        let (mut indices, rank) = (Vec::new(), self.try_ndim().unwrap_or(0));
        let first = named(name, || {
            let (shape, mut rest) = (&self.ty()?.shape, positions.clone());
            ensure!(rank > 0, "a 0-d array has no indices; flatten it first");
            for len in shape[1..].iter().rev() {
                let outer = rest.floor_div(len);
                indices.push(&rest - &outer * len);
                rest = outer;
            }
            Ok(rest)
        });
        indices.push(first);
        indices.reverse();
        indices
    }

    fn with_counts(&self, size: Option<Dim>) -> Result<[Self; 2]> {
        let runs = Runs::new(self.flatten().sort(0), size)?;
        Ok([runs.values(), runs.counts()?])
    }

    fn with_inverse(&self, size: Option<Dim>) -> Result<[Self; 2]> {
        let order = self.flatten().argsort(0);
        let runs = Runs::new(self.flatten().take(&order, 0), size)?;
        let zeros = Self::zeros(order.try_dims()?, DType::I64);
        let inverse = zeros.scatter(0, &order, runs.starts.cumsum(0) - 1);
        Ok([runs.values(), inverse.with_shape(self.ty()?.shape.clone())?])
    }

    fn bins(&self) -> Result<Self> {
        let ty = self.ty()?;
        ensure!(ty.rank() == 1, "the array must have one axis, not the shape {}", ty.shape);
        if ty.dtype == DType::Bool { Ok(self.astype(DType::I64)) } else { as_indices(self.arg()) }
    }
}

/// Where an array is not zero.
struct Found {
    /// Row-major positions. If a size is stated, others may follow those that were found.
    positions: Array,
    /// The stated size, and which of `positions` were found.
    stated: Option<(Dim, Array)>,
}

impl Found {
    fn new(x: &Array, size: Option<Dim>) -> Result<Self> {
        let mask = x.astype(DType::Bool).flatten();
        let count = mask.sum(..);
        let len = match &size {
            Some(size) => {
                ensure!(size.as_int().is_none_or(|n| n >= 0), "the size {size} is negative");
                size.minimum(&mask.ty()?.shape[0])
            }
            None => Dim::int(count.item().map_err(advise)?),
        };
        let stated = size.map(|size| (size, iota(len.clone()).lt(count)));
        // A stable sort in descending order puts the true elements first.
        Ok(Self { positions: Array::apply(Op::Argsort { len, reverse: true }, &[&mask]), stated })
    }

    /// Brings one value for each of the positions to the stated size.
    fn padded(&self, values: &Array) -> Array {
        let Some((size, found)) = &self.stated else { return values.clone() };
        let pad = Op::Pad { axis: 0, len: size.clone(), step: 1 };
        Array::apply(pad, &[&select(found, values, false), &Array::zeros((), DType::I64)])
    }
}

/// The runs of equal elements in a sorted array.
struct Runs {
    sorted: Array,
    /// Whether each element is the first of its run.
    starts: Array,
    first: Found,
}

impl Runs {
    fn new(sorted: Array, size: Option<Dim>) -> Result<Self> {
        let (before, after) = (sorted.slice(s![..-1]), sorted.slice(s![1..]));
        // NaNs come last, and none equals itself.
        let changes = before.ne(after).logical_and(before.eq(&before));
        let len = &sorted.ty()?.shape[0];
        let head = Array::ones(len.minimum(&Dim::int(1)), DType::Bool);
        let starts = concatenate([head, changes], 0).with_shape(sorted.ty()?.shape.clone())?;
        Ok(Self { first: Found::new(&starts, size)?, sorted, starts })
    }

    fn values(&self) -> Array {
        self.first.padded(&self.sorted.take(&self.first.positions, 0))
    }

    fn counts(&self) -> Result<Array> {
        let (len, firsts) = (&self.sorted.ty()?.shape[0], &self.first.positions);
        let runs = &firsts.ty()?.shape[0];
        if self.first.stated.is_none() {
            let ends = concatenate([firsts, &Array::full(1, len, DType::I64)], 0);
            return Ok(ends.slice(s![1..]) - firsts);
        }
        let run_of_each = self.starts.cumsum(0) - 1;
        let counts = Array::zeros(len, DType::I64).scatter_add(0, run_of_each, 1);
        Ok(self.first.padded(&counts.slice(s![..runs]).with_shape(firsts.ty()?.shape.clone())?))
    }
}

/// The least or the greatest of some integers and `start`.
fn extreme(x: &Array, reduce: fn(&Array, i32) -> Array, start: i64) -> Result<Array> {
    // Joining copies, so reduce first unless there may be nothing to reduce.
    let some = x.ty()?.shape[0].fixed().is_some_and(|len| len > 0);
    let rest = if some { reduce(x, 0).flatten() } else { x.clone() };
    Ok(reduce(&concatenate([Array::full(1, start, DType::I64), rest], 0), 0))
}

/// Adds each weight to its bin. Floats add up in double precision, since one bin may get them all.
fn tally(zeros: &Array, bins: &Array, weights: Arg) -> Result<Array> {
    let dtype = accumulator(promote([weights])?);
    let wide = match dtype.kind() {
        Kind::Float => DType::F64,
        Kind::Complex => DType::Complex128,
        Kind::Bool | Kind::Int => dtype,
    };
    Ok(zeros.astype(wide).scatter_add(0, bins, weights).astype(dtype))
}

/// Says what to do where a read is not possible.
fn advise(mut error: jounce_ir::Error) -> jounce_ir::Error {
    if error.op == "read" {
        error.cause += "; the result's shape depends on data, so state it with a `_sized` op";
    }
    error
}
