//! Derivatives through sparse storage.

use jounce::prelude::*;
use jounce::stats;

use Storage::{Csc, Csr, Dense, RowSparse};

/// A matrix with an empty row and an empty column.
pub fn matrix(storage: Storage) -> Array {
    array([[0.5f32, 0.0, -1.5], [0.0, 0.0, 0.0], [0.0, 0.0, 2.0]]).to_storage(storage)
}

/// A matrix whose pattern overlaps that of [`matrix`] in part.
pub fn other(storage: Storage) -> Array {
    array([[0.0f32, 0.75, 1.25], [-0.5, 0.0, 0.0], [0.0, 0.0, 0.0]]).to_storage(storage)
}

pub fn weights() -> Array {
    array([[0.25f32, -0.5], [1.0, 0.75], [-0.25, 0.5]])
}

#[track_caller]
pub fn assert_near(actual: &Array, expected: &Array) {
    assert_eq!(actual.dims(), expected.dims());
    let [a, e] = [actual, expected].map(|x| x.to_vec::<f32>().unwrap());
    let near = a.iter().zip(&e).all(|(a, e)| (a - e).abs() <= 1e-4 * e.abs().max(1.0));
    assert!(near, "{a:?} is not {e:?}");
}

/// `full` on the CPU, and `reduced` on a GPU, which may be emulated. Derivatives are the same graphs
/// on every device.
fn scale(full: usize, reduced: usize) -> usize {
    if Device::chosen() == Ok(Device::CPU) { full } else { reduced }
}

/// The side of a matrix whose dense form would not fit in the CPU's memory.
pub fn huge() -> usize {
    scale(1_000_000, 20)
}

/// A dense gradient as it is for a leaf like `x`: zero off the pattern of a csr or csc one.
pub fn on_pattern(slope: &Array, x: &Array) -> Array {
    match x.storage() {
        Csr | Csc => select(x.to_storage(Dense).ne(0.0), slope, 0.0),
        Dense | RowSparse => slope.clone(),
    }
}

#[test]
fn a_csr_input_has_a_gradient_on_its_pattern() -> Result<()> {
    let a = array([[2.0f32, 0.0], [0.0, 3.0]]).to_storage(Csr);
    let x = array([[5.0f32], [7.0]]);
    let slope = grad(|a: &Array| a.matmul(&x).sum(..))(&a);
    assert_eq!((slope.storage(), slope.to_vec::<f32>()?), (Csr, vec![5.0, 0.0, 0.0, 7.0]));

    let unused = grad(|_: &Array| x.sum(..))(&a);
    assert_eq!((unused.storage(), unused.data().to_vec::<f32>()?), (Csr, vec![0.0, 0.0]));

    let (_, along) = jvp(|a: &Array| a.matmul(&x), &a, &ones([2, 2]));
    assert_eq!(along.to_vec::<f32>()?, [5.0, 7.0]);
    Ok(())
}

#[test]
fn conversions_and_row_sparse_inputs_never_mask() -> Result<()> {
    let loss =
        |(x, r): &(Array, Array)| (x.to_storage(Csr).relu() + x.to_storage(Csr) + r * 3.0).sum(..);
    let (x, r) = grad(loss)(&(matrix(Dense), matrix(RowSparse)));
    let dense = grad(|x: &Array| (x.relu() + x).sum(..))(&matrix(Dense));
    assert_eq!((x.storage(), x.to_vec::<f32>()?), (Dense, dense.to_vec::<f32>()?));
    assert_eq!(r.to_vec::<f32>()?, [3.0; 9]);
    Ok(())
}

#[test]
fn the_storage_of_a_gradient_follows_from_the_ops() {
    let (a, rows) = (matrix(Csr), array([2, 0, 2]));
    let storage =
        |f: &dyn Fn(&Array) -> Array, w: Array| grad(|w: &Array| f(w).sum(..))(&w).storage();
    assert_eq!(storage(&|w| a.matmul(w), weights()), RowSparse);
    assert_eq!(storage(&|w| a.matmul(w), ones([3])), RowSparse);
    assert_eq!(storage(&|w| a.matmul(w), matrix(RowSparse)), RowSparse);
    assert_eq!(storage(&|w| w.embedding(&rows) - a.matmul(w).tanh(), weights()), RowSparse);
    assert_eq!(storage(&|w| -a.matmul(w) - other(Csr).matmul(w), weights()), RowSparse);
    assert_eq!(
        storage(&|w| (w * 2.0 / 3.0).astype(DType::F16).embedding(&rows), weights()),
        RowSparse
    );
    assert_eq!(storage(&|w| a.matmul(w.reshape([3, 4])), ones([3, 2, 2])), RowSparse);
    assert_eq!(storage(&|w| a.matmul(w) + w, weights()), Dense);
    assert_eq!(storage(&|w| w * &a, other(Dense)), Dense);
    assert_eq!(storage(&|w| w * &a, other(RowSparse)), Dense);
    assert_eq!(storage(&|w| w.exp(), other(Csc)), Csc);
}

#[test]
fn an_absent_entry_takes_no_part_in_a_derivative() -> Result<()> {
    let a = array([[0.0f32, 4.0]]).to_storage(Csr);
    let b = array([[f32::NAN, 1.0]]);
    let root = |(a, b): &(Array, Array)| (a * b).sqrt();
    let x = (a, b);
    let (by_a, by_b) = grad(|x: &(Array, Array)| root(x).sum(..))(&x);
    assert_eq!((by_a.to_vec::<f32>()?, by_b.to_vec::<f32>()?), (vec![0.0, 0.25], vec![0.0, 1.0]));
    assert_eq!(jvp(root, &x, &(ones([1, 2]), ones([1, 2]))).1.to_vec::<f32>()?, [0.0, 1.25]);
    Ok(())
}

/// Two csr matrices, a row-sparse table and dense weights.
type Operands = (Array, Array, Array, Array);

fn operands() -> Operands {
    (matrix(Csr), other(Csr), weights().retain(array([0, 2])), weights())
}

fn products((a, _, r, w): &Operands) -> Array {
    let sampled = sparse::sampled_matmul(a, w, w.t()) * a;
    let terms = [a.matmul(w), a.t().matmul(w), w.t().matmul(a).t(), a.matmul(r), sampled.matmul(w)];
    add_n(terms).sin().sum(..)
}

fn lookups((_, _, r, w): &Operands) -> Array {
    let rows = array([2, 0, 2]);
    let squares = (r * w).retain(&rows).square_sum(keep(1));
    w.embedding(&rows).sin().sum(..) + squares.sum(..) + (r.embedding(&rows) * r.mean(0)).sum(..)
}

fn entrywise((a, b, ..): &Operands) -> Array {
    let mixed = add_n([a.sin(), a * b, -b.tanh() / 2.0, a.relu(), b.abs().sqrt()]);
    let lines = mixed.slice(s![1..]).sum(0).sin().sum(..) + mixed.t().mean(1).sin().sum(..);
    lines + mixed.square_sum(..) * 0.125
}

#[test]
fn products_match_finite_differences() -> Result<()> {
    let small = |x: &Operands| products(&Tree::map(x, |leaf| leaf * 0.5));
    sparse::forbid_fallbacks(|| check_grads(small, &operands(), scale(3, 1)))
}

#[test]
fn lookups_match_finite_differences() -> Result<()> {
    sparse::forbid_fallbacks(|| check_grads(lookups, &operands(), scale(3, 1)))
}

#[test]
fn entrywise_ops_match_finite_differences() -> Result<()> {
    sparse::forbid_fallbacks(|| check_grads(entrywise, &operands(), scale(3, 1)))
}

#[test]
fn constructors_are_differentiable_in_their_values() -> Result<()> {
    let build = |v: &Array| {
        let (indices, indptr) = (array([0, 2, 1]), array([0, 2, 2, 3]));
        let all = [
            sparse::csr(v, &indices, &indptr, [3, 3]),
            sparse::csc(v, &indices, &indptr, [3, 3]),
            sparse::from_triplets(v, array([2, 0, -1]), array([1, 0, 1]), [3, 3]),
        ];
        let products = all.map(|a| a.sin().matmul(weights())).to_vec();
        (
            products,
            sparse::row_sparse(v, array([0, 3, 4]), [5])
                * sparse::from_rows(v, array([3, 0, 3]), [5]),
        )
    };
    sparse::forbid_fallbacks(|| check_grads(build, &array([0.5f32, -1.0, 1.5]), scale(2, 1)))
}

#[test]
fn complex_derivatives_match_finite_differences() -> Result<()> {
    let turn = Complex32::new(0.5, -0.25);
    let f = |(a, w): &(Array, Array)| {
        let parts = (a.real() * a.imag() + a.abs()).sum(0);
        ((a.conj() * a.sin()).matmul(w), a.t().matmul(w.embedding(array([1, 1, 0]))), parts)
    };
    sparse::forbid_fallbacks(|| {
        check_grads(f, &(matrix(Csr) * turn, weights() * turn + 0.5), scale(2, 1))
    })
}

#[test]
fn other_ops_have_the_dense_gradient_for_each_pair_of_storages() {
    let loss = |(x, y): &(Array, Array)| {
        let broadcast = (x + y.slice(s![..1])).sin().sum(..);
        let joined = [0, 1].map(|axis| concatenate([x, y], axis).cumsum(0).sin().sum(..));
        let cross_entropy = -(x.log_softmax(-1) * y).sum(..);
        broadcast + add_n(joined) + cross_entropy
    };
    let (value, dense) = value_and_grad(loss)(&(matrix(Dense), other(Dense)));
    for left in [Dense, Csr, RowSparse] {
        for right in [Dense, Csr, RowSparse] {
            let x = (matrix(left), other(right));
            let found = value_and_grad(loss)(&x);
            eval(&found).unwrap();
            assert_near(&found.0, &value);
            assert_near(&found.1.0, &on_pattern(&dense.0, &x.0));
            assert_near(&found.1.1, &on_pattern(&dense.1, &x.1));
            assert_eq!(
                [&found.1.0, &found.1.1].map(|g| g.storage() == Csr),
                [left, right].map(|s| s == Csr)
            );
        }
    }
}

#[test]
fn a_row_sparse_cotangent_passes_dense_ops_without_a_fallback() {
    let loss = |a: &Array, w: &Array| {
        let hidden =
            concatenate([w.t().cumsum(0).t(), w.take(array([1, 1, 0]), 0), w.sum(keep(1))], 1);
        a.matmul(a.matmul(hidden).relu().matmul(ones([5, 2]))).sum(..)
    };
    let slope = |storage| grad(|w: &Array| loss(&matrix(storage), w))(&weights());
    sparse::forbid_fallbacks(|| assert_near(&slope(Csr), &slope(Dense)));
}

#[test]
fn seeds_may_have_any_storage() {
    let f = |x: &Array| (x.exp() * x).t();
    let (x, pullback) = (other(Dense), vjp(f, &other(Dense)).1);
    let expected = (jvp(f, &x, &matrix(Dense)).1, pullback(&matrix(Dense)));
    for storage in [Csr, RowSparse] {
        let found = (jvp(f, &x, &matrix(storage)).1, pullback(&matrix(storage)));
        sparse::forbid_fallbacks(|| eval(&found)).unwrap();
        assert_near(&found.0, &expected.0);
        assert_near(&found.1, &expected.1);
        assert_eq!((found.0.storage(), found.1.storage()), (Dense, Dense));
    }
}

#[test]
fn two_derivatives_of_a_huge_matrix_build_nothing_dense() -> Result<()> {
    let derivatives = |size: usize| -> Result<Vec<Array>> {
        let (rows, columns) = (array([0, 0, 2, -1]), array([0, -1, 2, -1]));
        let a = sparse::from_triplets(array([0.5f32, -1.5, 2.0, 1.0]), rows, columns, [size, size]);
        let loss = |a: &Array| {
            let x = full([size, 1], 0.5f32);
            let b = a.sin() * a + a.t().relu() - sparse::sampled_matmul(a, a.matmul(&x), x.t());
            b.slice(s![1..]).matmul(&x).tanh().sum(..)
                + b.mean(0).sum(..) * size as f32
                + b.square_sum(..)
        };
        let slope = grad(loss);
        let all =
            vec![slope(&a), grad(|a: &Array| slope(a).square_sum(..))(&a), jvp(&slope, &a, &a).1];
        sparse::forbid_fallbacks(|| eval(&all))?;
        Ok(all.iter().map(Array::data).collect())
    };
    // The empty rows and columns between the entries change nothing.
    derivatives(huge())?
        .iter()
        .zip(&derivatives(4)?)
        .for_each(|(huge, small)| assert_near(huge, small));
    Ok(())
}

#[test]
fn backward_stores_gradients_in_their_own_storage_or_the_one_asked_for() -> Result<()> {
    let (a, w) = (matrix(Csr).with_grad(), weights().with_grad());
    let asked = weights().with_grad_as(Dense);
    assert_eq!(weights().with_grad_as(RowSparse).grad().nnz()?, 0);
    let y = record(|| a.matmul(&w) * a.matmul(&asked));
    y.backward()?;
    let f = |(a, w, v): &(Array, Array, Array)| (a.matmul(w) * a.matmul(v)).sum(..);
    let dense = grad(f)(&(matrix(Dense), weights(), weights()));
    assert_near(&a.grad(), &on_pattern(&dense.0, &a));
    assert_near(&w.grad(), &dense.1);
    assert_near(&asked.grad(), &dense.2);
    assert_eq!([&a, &w, &asked].map(|x| x.grad().storage()), [Csr, RowSparse, Dense]);
    assert_eq!(gradients(&y, &asked).storage(), Dense);

    let error = ones([3]).with_grad_as(Csr).check().unwrap_err();
    assert_eq!(error.cause, "csr storage needs two axes, but the shape is [3]");
    Ok(())
}

#[test]
fn a_hybridized_step_takes_any_count_of_entries() -> Result<()> {
    let descend = |(w, total): &mut (Array, Array), a: &Array| {
        let slope = grad(|w: &Array| a.matmul(w).tanh().sum(..))(w);
        *w -= &slope * 0.5;
        *total += slope;
    };
    let step = hybridize_mut(descend);
    let batches = [matrix(Csr), other(Csr), sparse::zeros(Csr, [3, 3], DType::F32)];
    let mut state = (weights(), sparse::zeros(RowSparse, [3, 2], DType::F32));
    eval(&(batches.to_vec(), state.clone()))?;
    step(&mut state, &batches[0]);
    let before = stats();
    batches[1..].iter().for_each(|a| step(&mut state, a));
    assert_eq!((stats().compilations, stats().fallbacks), (before.compilations, before.fallbacks));

    let mut dense = (weights(), zeros([3, 2]));
    batches.iter().for_each(|a| descend(&mut dense, &a.to_storage(Dense)));
    assert_near(&state.0, &dense.0);
    assert_near(&state.1, &dense.1);
    assert_eq!(state.1.storage(), RowSparse);
    Ok(())
}

#[test]
fn captured_work_that_is_only_sampled_is_not_built() -> Result<()> {
    let a = sparse::from_triplets(array([2.0f32]), array([7]), array([9]), [huge(), huge()]);
    let u = full([huge(), 1], 0.5f32);
    let factor = u.matmul(u.t()).exp() * a.cos();
    let y = sparse::forbid_fallbacks(|| hybridize(|x: &Array| x * &factor)(&a));
    y.check()?;
    assert_near(&y.data(), &array([2.0 * 0.25f32.exp() * 2f32.cos()]));
    Ok(())
}

#[test]
fn hybridized_state_may_change_its_storage() {
    let add = hybridize_mut(|total: &mut Array, x: &Array| *total += x);
    let mut total = matrix(Csr);
    (0..2).for_each(|_| add(&mut total, &other(Dense)));
    assert_eq!(total.storage(), Dense);
    assert_near(&total, &(matrix(Dense) + other(Dense) * 2.0));
}

#[test]
fn the_dense_gradient_of_a_row_sparse_array_is_no_fallback() {
    let loss = |x: &Array| add_n([x.sin(), x.relu(), x.abs(), x.log1p()]).sum(..);
    let (found, dense) = (grad(loss)(&other(RowSparse)), grad(loss)(&other(Dense)));
    sparse::forbid_fallbacks(|| assert_near(&found, &dense));
}
