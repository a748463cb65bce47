//! Sparse arrays from dense lists of values and indices.

use jounce_ir::{DType, Dim, Error, Op, Result, Shape, Sparse, Storage, Type};

use crate::array::{Array, Source, named};
use crate::ops::{Arg, Operand, ToShape, as_array, as_indices};
use crate::tape::Tape;
use crate::{immediate, ones_like, var};

/// A csr matrix from its components, like SciPy's `csr_array((data, indices, indptr), shape)`.
///
/// Row `i` has the entries `indptr[i]..indptr[i + 1]`, and `indices` are their columns, which must
/// rise strictly within a row. For any order, use [`from_triplets`]. Indices may have any integer
/// dtype.
///
/// Like every constructor here, it runs at once unless it is being traced or recorded, so that
/// [`check`](Array::check) shows a bad index. It is differentiable in the values.
///
/// ```
/// # use jounce::prelude::*;
/// let x = sparse::csr(array([5, 7]), array([2, 0]), array([0, 1, 2]), [2, 3]);
/// assert_eq!(x.to_string(), "[[0 0 5]\n [7 0 0]]");
/// ```
#[track_caller]
pub fn csr(
    data: impl Operand,
    indices: impl Operand,
    indptr: impl Operand,
    shape: impl ToShape,
) -> Array {
    let op = Sparse::Wrap(Storage::Csr, shape.to_shape());
    named("csr", || construct(&op, &[data.arg(), indices.arg(), indptr.arg()]))
}

/// Like [`csr`], column by column: `indices` are rows, and `indptr` has a mark for each column.
///
/// ```
/// # use jounce::prelude::*;
/// let x = sparse::csc(array([7, 5]), array([1, 0]), array([0, 1, 1, 2]), [2, 3]);
/// assert_eq!(x.to_string(), "[[0 0 5]\n [7 0 0]]");
/// ```
#[track_caller]
pub fn csc(
    data: impl Operand,
    indices: impl Operand,
    indptr: impl Operand,
    shape: impl ToShape,
) -> Array {
    let op = Sparse::Wrap(Storage::Csc, shape.to_shape());
    named("csc", || construct(&op, &[data.arg(), indices.arg(), indptr.arg()]))
}

/// A row-sparse array of any rank, whose row `indices[i]` is `data[i]`. The indices must rise
/// strictly. For any order, use [`from_rows`].
///
/// ```
/// # use jounce::prelude::*;
/// let x = sparse::row_sparse(array([[2, -3]]), array([1]), [3, 2]);
/// assert_eq!(x.to_string(), "[[ 0  0]\n [ 2 -3]\n [ 0  0]]");
/// ```
#[track_caller]
pub fn row_sparse(data: impl Operand, indices: impl Operand, shape: impl ToShape) -> Array {
    let op = Sparse::Wrap(Storage::RowSparse, shape.to_shape());
    named("row_sparse", || construct(&op, &[data.arg(), indices.arg()]))
}

/// A csr matrix from entries in any order. Those with the same row and column are summed, and a
/// negative index counts from the end.
///
/// ```
/// # use jounce::prelude::*;
/// let x = sparse::from_triplets(array([1, 2, 4]), array([1, 0, 1]), array([0, 1, 0]), [2, 2]);
/// assert_eq!(x.to_string(), "[[0 2]\n [5 0]]");
/// ```
#[track_caller]
pub fn from_triplets(
    values: impl Operand,
    rows: impl Operand,
    columns: impl Operand,
    shape: impl ToShape,
) -> Array {
    let op = Sparse::Assemble(Storage::Csr, shape.to_shape());
    named("from_triplets", || construct(&op, &[values.arg(), rows.arg(), columns.arg()]))
}

/// A row-sparse array from rows in any order. Those with the same index are summed, and a negative
/// index counts from the end.
///
/// ```
/// # use jounce::prelude::*;
/// let x = sparse::from_rows(array([1, 2, 4]), array([3, 0, 3]), [4]);
/// assert_eq!(x.to_string(), "[2 0 0 5]");
/// ```
#[track_caller]
pub fn from_rows(values: impl Operand, rows: impl Operand, shape: impl ToShape) -> Array {
    let op = Sparse::Assemble(Storage::RowSparse, shape.to_shape());
    named("from_rows", || construct(&op, &[values.arg(), rows.arg()]))
}

/// Zeros, of which a sparse storage holds none.
///
/// ```
/// # use jounce::prelude::*;
/// let x = sparse::zeros(Storage::RowSparse, [1_000_000, 64], DType::F32);
/// assert_eq!(x.nnz()?, 0);
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn zeros(storage: Storage, shape: impl ToShape, dtype: DType) -> Array {
    named("zeros", || {
        let shape = shape.to_shape();
        if !storage.is_sparse() {
            return Ok(Array::zeros(shape, dtype));
        }
        let fits = shape.check_limits().and_then(|()| storage.check(&shape));
        fits.map_err(|cause| Error::new("zeros", cause))?;
        let parts = storage.parts(dtype, &shape, &Dim::int(0));
        let parts: Vec<_> = parts.iter().map(|part| Array::filled(part, 0.0)).collect();
        let wrap = Op::Sparse(Sparse::Wrap(storage, shape));
        Ok(Array::apply(wrap, &parts.iter().collect::<Vec<_>>()))
    })
}

/// A row-sparse vector of length `len` that stores just these rows.
pub(super) fn pattern_of_rows(rows: &Array, len: &Dim) -> Result<Array> {
    let op = Sparse::Assemble(Storage::RowSparse, len.to_shape());
    at_once(&("pattern", &op), std::slice::from_ref(rows), 1, |lists| {
        build(&op, &[ones_like(&lists[0]), lists[0].clone()])
    })
}

fn construct(op: &Sparse, lists: &[Arg]) -> Result<Array> {
    let lists: Vec<_> = lists.iter().copied().map(as_array).collect::<Result<_>>()?;
    // The length of an indptr follows from the shape.
    let counted = if matches!(op, Sparse::Wrap(..)) { 2 } else { lists.len() };
    at_once(&("construct", op), &lists, counted, |lists| build(op, lists))
}

/// Records a constructor on values and then indices.
fn build(op: &Sparse, lists: &[Array]) -> Result<Array> {
    let dtype = lists[0].ty()?.dtype;
    // A sum of truth values is whether any is true.
    let counts = dtype == DType::Bool && matches!(op, Sparse::Assemble(..));
    let mut operands = vec![lists[0].astype(if counts { DType::F32 } else { dtype })];
    for indices in &lists[1..] {
        operands.push(as_indices(indices.arg())?);
    }
    Ok(Array::apply(Op::Sparse(op.clone()), &operands.iter().collect::<Vec<_>>()).astype(dtype))
}

/// Computes `f(lists)` unless it must be recorded. The first `counted` lists have one length, which
/// the program takes at run time. `key` tells `f` from other functions.
fn at_once(
    key: &impl std::hash::Hash,
    lists: &[Array],
    counted: usize,
    f: impl Fn(&[Array]) -> Result<Array>,
) -> Result<Array> {
    let pending = f(lists)?;
    pending.check()?;
    let node = &pending.0;
    let must_wait = node.lineage.is_tracked() || node.closure != 0;
    if must_wait || node.is_computed() || lists.iter().any(Array::is_sparse) {
        return Ok(pending);
    }
    let general = |(i, list): (usize, &Array)| {
        let Type { dtype, shape, .. } = &list.0.ty;
        (if i < counted { shape.with_dim(0, &Dim::named("count")) } else { shape.clone() }, *dtype)
    };
    let types: Vec<(Shape, DType)> = lists.iter().enumerate().map(general).collect();
    let program = immediate::program(&(key, &types), pending.placement(), || {
        let inputs: Vec<_> = types.iter().map(|ty| var("list", ty.0.clone(), ty.1)).collect();
        let output = f(&inputs)?;
        Tape::with(|tape| {
            inputs.iter().for_each(|input| _ = tape.add(input));
            tape.add_output(&output)?;
            tape.walk(|node| matches!(node.source, Source::Variable { .. }))?;
            tape.graph(&[])
        })
    })?;
    crate::eager::compute(lists)?;
    let lists: Vec<_> = lists.iter().collect();
    // The program serves every line that calls the constructor, and knows only the first.
    let mut results = program.run(&lists).map_err(|error| Error { origin: None, ..error })?;
    Ok(results.next().expect("the graph has an output"))
}
