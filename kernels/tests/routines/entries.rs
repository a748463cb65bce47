//! The routines on the parts of sparse arrays.

use fastrand::Rng;
use jounce_ir::{DType, Scalar, Tensor};

use super::{check, numbers, tensor};

fn list(indices: &[usize]) -> Tensor {
    tensor(DType::I64, &[indices.len()], |i| Scalar::new(indices[i] as i64))
}

/// Checks every routine on a matrix whose rows have so many entries.
fn check_matrix(dtype: DType, lens: &[usize], width: usize) {
    let (rng, columns) = (&mut Rng::with_seed(1), 11);
    let mut indptr = vec![0];
    lens.iter().for_each(|len| indptr.push(indptr[indptr.len() - 1] + len));
    let entries = indptr[lens.len()];
    let indices: Vec<_> = (0..entries).map(|_| rng.usize(..columns)).collect();
    // Sums of positive whole numbers are the same in any order, down to the sign of a zero.
    let [values, a, b] = [&[entries][..], &[lens.len(), width], &[width, columns]]
        .map(|sizes| numbers(dtype, sizes, || f64::from(rng.u8(1..6))));
    let (indices, indptr) = (list(&indices), list(&indptr));
    let body = format!(
        "x = permute b [1,0]
         r = entry_rows p len={entries}
         y = sparse_product v i p x
         s = sampled_product a x r i
         return r y s"
    );
    check(&[("v", &values), ("i", &indices), ("p", &indptr), ("a", &a), ("b", &b)], &body);
}

#[test]
fn sparse_products_of_each_dtype_and_team() {
    let lens = [0, 3, 253, 256, 0, 0, 1, 900, 17, 0];
    let cases = [(DType::F32, 1), (DType::F16, 3), (DType::I8, 9), (DType::Complex64, 70)];
    for (dtype, width) in cases {
        check_matrix(dtype, &lens, width);
    }
}

#[test]
fn sparse_products_of_empty_matrices() {
    for (lens, width) in [(&[][..], 1), (&[0, 0], 1), (&[2], 0)] {
        check_matrix(DType::F32, lens, width);
    }
}

#[test]
fn a_sparse_row_that_holds_a_block_of_blocks() {
    let (indptr, entries) = (list(&[0, 65_000, 131_500, 131_500]), 131_500);
    let values = tensor(DType::F32, &[entries], |i| Scalar::new((i % 7) as f32));
    let indices = tensor(DType::I64, &[entries], |i| Scalar::new(i as i64 % 3));
    let x = tensor(DType::F32, &[3, 1], |i| Scalar::new(i as f32 + 1.0));
    let inputs = [("v", &values), ("i", &indices), ("p", &indptr), ("x", &x)];
    check(&inputs, "y = sparse_product v i p x\n return y");
}
