//! Which storage each op gives, and what falls back to dense.

use jounce::prelude::*;
use jounce::stats;

use super::cases::{list, matrix, rows, values};
use Storage::{Csc, Csr, Dense, RowSparse};

type Row = (Storage, fn(&Array) -> Array);

/// Each op gives its storage and the dense result, with no fallback. One program runs them all.
#[track_caller]
fn check(x: &Array, table: &[Row]) {
    let dense = x.to_storage(Dense);
    eval(&dense).unwrap();
    let results: Vec<_> = table.iter().map(|(_, op)| op(x)).collect();
    let storages: Vec<_> = results.iter().map(Array::storage).collect();
    assert_eq!(storages, table.iter().map(|row| row.0).collect::<Vec<_>>());
    let spelled = |x: &Array| x.to_storage(Dense);
    let have: Vec<_> = results.iter().map(spelled).collect();
    let want: Vec<_> = table.iter().map(|(_, op)| spelled(&op(&dense))).collect();
    sparse::forbid_fallbacks(|| eval(&have)).unwrap();
    eval(&want).unwrap();
    // An absent zero has no sign.
    let text =
        |x: &Array| format!("{x:.4}").replace("-0. ", "0.").replace("-0.]", "0.]").replace(' ', "");
    for (i, (have, want)) in have.iter().zip(&want).enumerate() {
        assert_eq!(text(have), text(want), "row {i}");
    }
}

const KEEP_ZERO: &[fn(&Array) -> Array] = &[
    |x| -x,
    |x| x / 2,
    |x| x % 3,
    |x| x.floor_div(2),
    |x| x.abs().sqrt(),
    Array::sign,
    Array::relu,
    Array::ceil,
    Array::square,
    Array::nan_to_num,
    Array::isnan,
    Array::isinf,
    Array::angle,
    Array::imag,
    Array::degrees,
    Array::detach,
    |x| x.round(1),
    |x| x.round(-1),
    |x| x.astype(DType::I32).round(-1),
    |x| x.abs().pow(2.5),
    |x| x.pow(3),
    |x| x.maximum(-1),
    |x| x.minimum(0),
    |x| x.clip(-1, 1),
    |x| x.hypot(0),
    |x| x.gt(1),
    |x| x.ne(0),
    |x| x.logical_or(false),
    |x| x * x.sigmoid(),
    |x| x * (1.0 + x.erf()),
    |x| x.add_scaled(x, 2),
    |x| select(x.lt(0), x * 0.5, x),
    |x| select(x.gt(1), 1, 0),
    |x| complex(x, 0).sign().real(),
    zeros_like,
];

#[test]
fn whatever_keeps_zero_stays_sparse() {
    for x in [matrix(), rows()] {
        check(&x, &KEEP_ZERO.iter().map(|&op| (x.storage(), op)).collect::<Vec<_>>());
    }
}

#[test]
fn whatever_moves_zero_is_dense() {
    let r = rows();
    let moved = [&r + 1, r.maximum(1), r.clip(1, 2), r.le(0), r.pow(0), r.cos(), ones_like(&r)];
    assert!(moved.iter().all(|x| x.storage() == Dense));
    assert_eq!(values(&moved[0]), [1.0, 1.0, 3.0, -2.0, 1.0, 1.0]);
    assert_eq!(list(&(r / 2).indices()), [1]);
}

#[test]
fn csr_ops_follow_the_table() {
    check(
        &matrix(),
        &[
            (Csc, Array::t),
            (Csc, |x| x.t().relu()),
            (Csr, |x| x + x.t()),
            (Csr, |x| add_n([x, x, x])),
            (Csr, |x| select(x.gt(1), x.t(), 0)),
            (Dense, |x| x + ones([3, 3])),
            (Csr, |x| x * array([1.0f32, 2.0, 3.0])),
            (Csr, |x| x.slice(s![1..])),
            (Csr, |x| x.take(array([2, 0, 2]), 0)),
            (Dense, |x| x.slice(s![-1])),
            (Dense, |x| x.matmul(arange(12).reshape([2, 3, 2]))),
            (Dense, |x| x.sum(0)),
            (Dense, |x| x.mean(keep(1))),
            (Dense, |x| x.nansum(..)),
            (Dense, |x| x.square_sum(1)),
            (Dense, |x| x.matmul(array([1.0f32, 2.0, 3.0]))),
            (Dense, |x| array([1.0f32, 2.0, 3.0]).matmul(x)),
            (Dense, |x| x.dot(rows())),
            (RowSparse, |x| x.t().dot(array([1.0f32, 2.0, 3.0]))),
            (Dense, |x| x.embedding(array([[2], [0]]))),
        ],
    );
}

#[test]
fn row_sparse_ops_follow_the_table() {
    check(
        &rows(),
        &[
            (RowSparse, |x| x.square_sum(keep(1))),
            (Dense, |x| x.square_sum(1)),
            (Dense, |x| x.square_sum(keep(0))),
            (Dense, |x| x.mean(0)),
            (Dense, |x| x.slice(s![1])),
            (RowSparse, |x| x.retain(array([2, 1, 2]))),
            (RowSparse, |x| x.retain(0)),
            (RowSparse, |x| x.slice(s![1..])),
            (RowSparse, |x| x.expand_dims(-1)),
            (Dense, |x| x.take(array([1, 0]), 0)),
        ],
    );
}

#[test]
fn a_scalar_that_varies_still_decides_the_storage() {
    let x = rows();
    for low in [-1.0, -2.0, -4.0, 1.0, 3.0, -1.0] {
        let y = x.maximum(low);
        assert_eq!(y.storage(), if low < 0.0 { RowSparse } else { Dense });
        assert_eq!(values(&y), values(&x).iter().map(|x| x.max(low)).collect::<Vec<_>>());
    }
}

/// Two entries, in a matrix that no memory could hold.
fn huge() -> Array {
    let size = [1 << 18, 1 << 28];
    sparse::from_triplets(array([2.0f32, -3.0]), array([0, 9]), array([4, 1]), size)
}

#[test]
fn a_long_chain_never_stores_a_dense_step() {
    // Each start makes the chain fall due at another step of `relu`.
    for start in 0..3 {
        let x = (0..507 + start).fold(huge(), |x, _| x.abs());
        assert_eq!(values(&x.relu().relu().data()), [2.0, 3.0]);
    }
}

#[test]
fn a_sampled_product_is_never_computed_whole() {
    let size = 1 << 18;
    let pattern = sparse::from_triplets(ones([2]), array([0, 9]), array([4, 1]), [size, size]);
    let a = arange(size).astype(DType::F32).expand_dims(1);
    let b = (&a + 1).t();
    let product = |pattern: &Array| sparse::sampled_matmul(pattern, &a, &b);
    assert_eq!(values(&hybridize(product)(&pattern).data()), [0.0, 18.0]);
    assert_eq!(values(&product(&pattern).data()), [0.0, 18.0]);
}

#[test]
fn a_fallback_is_counted_on_each_run_and_can_be_forbidden() {
    let (x, before) = (matrix(), stats().fallbacks);
    let compiled = hybridize(|x: &Array| x.exp());
    for _ in 0..2 {
        eval(&(x.exp(), compiled(&x))).unwrap();
    }
    assert_eq!(stats().fallbacks - before, 4);
    for _ in 0..2 {
        let (y, line) = (x.exp(), line!());
        let message = sparse::forbid_fallbacks(|| eval(&y)).unwrap_err().to_string();
        assert!(
            message.starts_with("exp: would make a sparse operand (csr f32[3, 3])"),
            "{message}"
        );
        assert!(message.contains(&format!("{}:{line}:", file!())), "{message}");
        assert!(eval(&y).is_ok());
    }
    let error = sparse::forbid_fallbacks(|| compiled(&x).check()).unwrap_err();
    assert!(error.to_string().starts_with("exp: "), "{error}");
}

#[test]
fn a_fallback_that_cannot_fit_names_the_op() {
    let message = eval(&huge().cos()).unwrap_err().to_string();
    assert!(message.starts_with("cos: ") && message.contains(file!()), "{message}");
}

#[test]
fn a_dense_result_that_cannot_fit_names_its_op() {
    let a = sparse::zeros(Storage::RowSparse, [1 << 23, 1 << 23], DType::F32);
    for (op, dense) in [("add", &a + 1.0), ("to_storage", a.to_storage(Storage::Dense))] {
        let error = eval(&dense).unwrap_err();
        assert!(error.op == op && error.cause.contains("bytes of memory"), "{error}");
    }
}
