//! Construction, the invariants of the components, reads and bad input.

use jounce::prelude::*;
use jounce::stats;

use crate::ops::ways::{fails, satisfies};
use Storage::{Csc, Csr, Dense, RowSparse};

/// The elements, as `f64`.
pub(super) fn values(x: &Array) -> Vec<f64> {
    x.to_storage(Dense).astype(DType::F64).to_vec().unwrap()
}

pub(super) fn list(x: &Array) -> Vec<i64> {
    x.to_vec().unwrap()
}

/// `[[0, 2, -3], [0, 0, 0], [4, 0, 0.5]]`
pub(super) fn matrix() -> Array {
    let data = array([2.0f32, -3.0, 4.0, 0.5]);
    sparse::csr(data, array([1, 2, 0, 2]), array([0, 2, 2, 4]), [3, 3])
}

/// `[[0, 0], [2, -3], [0, 0]]`
pub(super) fn rows() -> Array {
    sparse::row_sparse(array([[2.0f32, -3.0]]), array([1]), [3, 2])
}

#[track_caller]
fn assert_refused(x: &Array, op: &str, words: &[&str]) {
    let message = x.check().unwrap_err().to_string();
    let line = format!("{}:{}:", file!(), std::panic::Location::caller().line());
    assert!(message.starts_with(&format!("{op}: ")) && message.contains(&line), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn bad_components_are_errors_at_once_that_name_the_place() {
    let two = array([1.0f32, 2.0]);
    let (i, p) = (|a: i32, b: i32| array([a, b]), |marks: [i32; 4]| array(marks));
    assert_refused(&sparse::csr(&two, i(0, 1), i(0, 1), [3, 3]), "csr", &["indptr", "[4]"]);
    assert_refused(&sparse::csr(&two, i(1, 1), p([0, 2, 2, 2]), [3, 3]), "csr", &["indices", "1"]);
    assert_refused(&sparse::csr(&two, i(2, 0), p([0, 0, 2, 2]), [3, 3]), "csr", &["indices", "1"]);
    assert_refused(&sparse::csr(&two, i(0, 7), p([0, 1, 2, 2]), [3, 3]), "csr", &["7", "range"]);
    assert_refused(&sparse::csr(&two, i(-1, 0), p([0, 1, 2, 2]), [3, 3]), "csr", &["-1", "range"]);
    for marks in [[1, 1, 2, 2], [0, 2, 1, 2], [0, 1, 1, 1], [0, 1, 2, 9], [0, -5, 2, 2]] {
        assert_refused(&sparse::csr(&two, i(0, 1), p(marks), [3, 3]), "csr", &["indptr"]);
    }
    assert_refused(&sparse::csr(&two, &two, p([0, 1, 2, 2]), [3, 3]), "csr", &["not integers"]);
    assert_refused(&sparse::csr(&two, i(0, 1), p([0, 1, 2, 2]), [3]), "csr", &["two axes"]);
    assert_refused(&sparse::row_sparse(&two, i(2, 2), [3]), "row_sparse", &["indices", "2"]);
    assert_refused(&sparse::row_sparse(&two, array([0]), [3]), "row_sparse", &["indices"]);
    assert_refused(&sparse::from_rows(&two, i(0, 3), [3]), "from_rows", &["3", "range"]);
    assert_refused(&sparse::from_rows(&two, array([0, u64::MAX]), [3]), "from_rows", &["range"]);
    assert_refused(&sparse::from_triplets(&two, i(0, 0), i(1, 4), [3, 3]), "from_triplets", &["4"]);
    assert_refused(&sparse::zeros(Csr, [3], DType::F32), "zeros", &["two axes"]);
    assert_refused(&rows().retain(i(0, 5)), "retain", &["5", "range"]);
    assert_refused(&two.data(), "data", &["dense"]);
    assert_refused(&rows().indptr(), "indptr", &["not csr"]);
    assert_refused(&add_n([&two; 0]), "add_n", &["no array"]);
    assert_refused(&sparse::sampled_matmul(&rows(), ones([3, 1]), &two), "sampled_matmul", &[]);
}

#[test]
fn an_empty_matrix_stays_canonical() {
    for z in [zeros([2, 3]).to_storage(Csr), sparse::zeros(Csr, [2, 3], DType::F32)] {
        assert_eq!(list(&(&z + &z).indptr()), [0, 0, 0]);
        assert_eq!(values(&z.matmul(ones([3]))), [0.0, 0.0]);
        assert_eq!((z.nnz(), z.data().shape()), (Ok(0), vec![0]));
    }
}

#[test]
fn every_front_end_refuses_bad_components() {
    let build = |[data, indices, indptr]: [&Array; 3]| sparse::csr(data, indices, indptr, [3, 3]);
    fails([ones([1]), array([0]), array([0, 1])], build, "4");
    fails([ones([2]), array([1, 1]), array([0, 2, 2, 2])], build, "indices");
}

/// Whether an array has this storage and these elements.
fn holds(storage: Storage, elements: &[f64]) -> impl Fn(&Array) -> bool {
    move |x| x.storage() == storage && values(x) == elements
}

#[test]
fn every_front_end_keeps_an_empty_matrix_canonical() {
    let z = zeros([2, 3]).to_storage(Csr);
    satisfies([z.clone()], |[z]| z + z, |sum| list(&sum.indptr()) == [0, 0, 0]);
    satisfies([z, ones([3])], |[z, v]| z.matmul(v), holds(Dense, &[0.0, 0.0]));
}

#[test]
fn an_absent_entry_takes_no_part_in_a_product() {
    let operands = [array([[0.0f32, 2.0]]).to_storage(Csr), array([[f32::NAN, 3.0]])];
    satisfies(operands, |[a, b]| a * b, holds(Csr, &[0.0, 6.0]));
}

#[test]
fn every_front_end_gives_the_same_storage() {
    let halved = holds(RowSparse, &[0.0, 0.0, 1.0, -1.5, 0.0, 0.0]);
    satisfies([rows()], |[r]| r / 2, |r| halved(r) && list(&r.indices()) == [1]);
    satisfies([rows()], |[r]| r + 1, holds(Dense, &[1.0, 1.0, 3.0, -2.0, 1.0, 1.0]));

    let operands = [array([[2.0f32, 0.0], [0.0, 3.0]]).to_storage(Csr), array([[5.0f32], [7.0]])];
    let slope = |[a, b]: [&Array; 2]| grad(|a: &Array| a.matmul(b).sum(..))(a);
    satisfies(operands, slope, holds(Csr, &[5.0, 0.0, 0.0, 7.0]));
}

#[test]
fn triplets_are_sorted_and_summed() {
    let (rows, columns) = (array([2u8, 0, 2, 0, 2]), array([1i16, -1, 0, 2, 1]));
    let x = sparse::from_triplets(array([1, 2, 3, 4, 5]), rows, columns, [3, 3]);
    assert_eq!(x.data().to_vec(), Ok(vec![6, 3, 6]));
    assert_eq!((list(&x.indices()), list(&x.indptr())), (vec![2, 0, 1], vec![0, 1, 1, 3]));
    let columns = x.to_storage(Csc);
    assert_eq!(
        (list(&columns.indices()), list(&columns.indptr())),
        (vec![2, 2, 0], vec![0, 1, 2, 3])
    );
}

#[test]
fn every_dtype_is_stored() {
    for &dtype in DType::ALL.iter().filter(|&&dtype| eval(&Array::ones([1], dtype)).is_ok()) {
        let data = array([1, 2, 4]).astype(dtype);
        let x = sparse::from_triplets(data, array([1, 0, 1]), array([0, 1, 0]), [2, 2]);
        assert_eq!((x.dtype(), x.nnz()), (dtype, Ok(2)));
        let right = array([[0, 2], [5, 0]]).astype(dtype);
        assert_eq!(x.to_string(), right.to_string());
    }
}

#[test]
fn row_sparse_arrays_have_any_rank() {
    for rest in [&[][..], &[2], &[2, 1], &[1, 2, 3]] {
        let (shape, width) = (|rows| [&[rows], rest].concat(), rest.iter().product::<usize>());
        let data = Array::from_vec((1..=2 * width).map(|i| i as f32).collect(), shape(2));
        let x = sparse::row_sparse(&data, array([1, 3]), shape(4));
        let (row, zero) =
            (|i: usize| values(&data)[i * width..][..width].to_vec(), vec![0.0; width]);
        assert_eq!(values(&x), [zero.clone(), row(0), zero, row(1)].concat());
        let back = x.to_storage(Dense).to_storage(RowSparse);
        assert_eq!((list(&back.indices()), back.data().shape()), (vec![1, 3], shape(2)));
    }
}

#[test]
fn components_are_not_copied() {
    let x = matrix().to(&Device::CPU);
    let address = |x: &Array| x.data().as_slice::<f32>().unwrap().as_ptr();
    assert_eq!(address(&x), address(&x.detach()));
    assert_ne!(address(&x), address(&x.copy()));
    assert_eq!(values(&x.copy()), values(&x));
}

#[test]
fn gradients_flow_through_constructors_and_data() {
    let weights = array([1.0f32, 2.0, 3.0, 4.0]);
    for storage in [Csr, Csc] {
        let slope = grad(|x: &Array| (x.data() * &weights).sum(..))(&matrix().to_storage(storage));
        assert_eq!((slope.storage(), values(&slope.data())), (storage, values(&weights)));
    }
    let build = |v: &Array| sparse::from_rows(v, array([2, 0, 2]), [4]);
    let slope = grad(|v: &Array| (build(v) * &weights).sum(..))(&ones([3]));
    assert_eq!(values(&slope), [3.0, 1.0, 3.0]);
}

#[test]
fn a_pattern_without_a_value_is_an_error() {
    let message = hybridize(|x: &Array| x.data())(&matrix()).check().unwrap_err().to_string();
    assert!(message.starts_with("data: needs the pattern, but the arguments"), "{message}");
}

#[test]
fn reads_spell_the_zeros_out() {
    assert_eq!(rows().to_vec(), Ok(vec![0.0f32, 0.0, 2.0, -3.0, 0.0, 0.0]));
    assert_eq!(rows().to_ndarray::<f32>().unwrap()[[1, 1]], -3.0);
    assert_eq!(sparse::zeros(Csr, [1, 1], DType::I32).item(), Ok(0));
    assert!(rows().as_slice::<f32>().unwrap_err().to_string().contains("to_storage"));
    let repr = format!("{:?}", rows());
    assert!(repr.ends_with("[ 0.,  0.]], dtype=float32, storage=row_sparse)"), "{repr}");
}

#[test]
fn a_large_array_prints_its_entries() {
    let x =
        sparse::from_triplets(array([1.5, 2.0]), array([7, 0]), array([3, -1]), [9, 1i64 << 40]);
    let text = "<csr f64[9, 1099511627776] with 2 stored elements>\n  (0, 1099511627775)\t2.0\n  (7, 3)\t1.5";
    assert_eq!(x.to_string(), text);
    assert!(x.t().to_string().ends_with("(3, 7)\t1.5"));
    let x = sparse::row_sparse(arange(8).reshape([2, 2, 2]), array([5, 800]), [1000, 2, 2]);
    let lines: Vec<_> = x.to_string().lines().skip(3).take(3).map(String::from).collect();
    assert_eq!(lines, ["  (5, 1, 0)\t2", "  ...", "  (800, 0, 1)\t5"]);
}

#[test]
fn a_new_count_of_entries_compiles_nothing() {
    let w = array([1.0f32, 2.0, 3.0]);
    let loss = |x: &Array| x.relu().matmul(&w).sum(..);
    let compiled = hybridize(loss);
    let mut compilations = Vec::new();
    for count in [2, 5, 0, 1, 40] {
        let indices =
            |period| Array::from_vec((0..count as i32).map(|i| i % period).collect(), count);
        let data = Array::from_vec(vec![1.0f32; count], count);
        let x = sparse::from_triplets(data, indices(4), indices(3), [4, 3]);
        let again = sparse::csr(x.data(), x.indices(), x.indptr(), [4, 3]);
        let right = (0..count).map(|i| (i % 3 + 1) as f32).sum::<f32>();
        assert_eq!((loss(&x).item(), compiled(&again).item()), (Ok(right), Ok(right)));
        assert_eq!(rows().retain(indices(3)).nnz(), Ok(2 * count.min(3)));
        compilations.push(stats().compilations);
    }
    assert_eq!(compilations[0], compilations[4]);
}
