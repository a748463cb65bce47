//! Bad input.

use jounce::linalg::{self, Triangle};
use jounce::prelude::*;

#[track_caller]
fn assert_fails(result: impl Tree, start: &str) {
    let (text, line) =
        (eval(&result).unwrap_err().to_string(), std::panic::Location::caller().line());
    assert!(text.starts_with(start), "{text}");
    assert!(text.contains(&format!("errors.rs:{line}:")), "{text}");
}

#[test]
fn a_singular_or_indefinite_matrix_is_named() {
    let (good, bad) = ([[2.0, 0.0], [1.0, 2.0]], [[1.0, 0.0], [1.0, 0.0]]);
    let (a, b) = (array([[good, good, good], [good, bad, bad]]), array([1.0, 2.0]));
    let at = |op: &str, why: &str| format!("{op}: the matrix at batch index [1, 1] is {why}");
    assert_fails(linalg::solve(&a, &b), &at("solve", "singular"));
    assert_fails(linalg::inv(&a), &at("inv", "singular"));
    assert_fails(linalg::matrix_power(&a, -2), &at("matrix_power", "singular"));
    assert_fails(linalg::cho_solve(&a, &b), &at("cho_solve", "singular"));
    assert_fails(linalg::cholesky(&a), &at("cholesky", "not positive definite"));
    assert_fails(vmap(|a: &Array| linalg::inv(a))(&a), &at("inv", "singular"));
    let expected = at("solve_triangular", "singular");
    assert_fails(linalg::solve_triangular(&a, &b, Triangle::Lower), &expected);
    assert_fails(linalg::inv(&array(bad)), "inv: the matrix is singular");
    assert_fails(grad(|a: &Array| linalg::inv(a).sum(..))(&a), &at("inv", "singular"));
}

#[test]
fn wrong_shapes_and_arguments_are_refused() {
    let (row, square) = (ones([1, 3]), ones([3, 3]));
    assert_fails(linalg::eigh(&row), "eigh: needs square matrices, not [1, 3]");
    assert_fails(linalg::expm(&row), "expm: needs square matrices, not [1, 3]");
    assert_fails(linalg::matrix_power(&row, 1), "matrix_power: needs square matrices");
    assert_fails(linalg::cond(&row, 1), "cond: needs square matrices");
    assert_fails(linalg::cond(&ones([0, 0]), 2), "cond: an empty matrix has no condition");
    assert_fails(linalg::pinv(&ones([3])), "pinv: needs a matrix or a stack of them");
    assert_fails(linalg::svdvals(&ones([3])), "svdvals: needs a matrix or a stack of them");
    assert_fails(linalg::solve(&square, &row), "solve: cannot solve [3, 3] for the sides [1, 3]");
    assert_fails(linalg::lstsq(&square, &ones(())), "lstsq: cannot solve [3, 3] for the sides []");
    assert_fails(linalg::solve(&ones([2, 1, 1]), &ones([3, 1, 1])), "solve: cannot solve");
    assert_fails(linalg::matrix_norm(&square, 3), "matrix_norm: the order is 3, not");
    assert_fails(linalg::vector_norm(&row, f64::NAN, ..), "vector_norm: the order is NaN");
    assert_fails(linalg::pinv_within(&row, -1.0), "pinv_within: the tolerance must be zero");
}

#[test]
fn nan_and_infinity_stay_in_their_matrix() -> Result<()> {
    let with = |x: f64| [[4.0, x, 0.5], [x, 3.0, 1.0], [0.5, 1.0, 2.0]];
    let a = array([with(f64::NAN), with(1.0), with(f64::INFINITY)]);
    let results = [
        linalg::inv(&a),
        linalg::cholesky(&a),
        linalg::lu(&a).u,
        linalg::qr(&a).r,
        linalg::svd(&a).u,
        linalg::eigh(&a).vectors,
        linalg::eigvalsh(&a),
        linalg::det(&a),
        linalg::pinv(&a),
        linalg::expm(&a),
        linalg::matrix_norm(&a, 2),
        linalg::cond(&a, 1),
    ];
    eval(&results)?;
    for (i, result) in results.iter().enumerate() {
        let elements = result.to_vec::<f64>()?;
        let parts: Vec<_> = elements.chunks(elements.len() / 3).collect();
        let is_finite = |part: usize| parts[part].iter().all(|x| x.is_finite());
        assert!(
            parts[0].iter().any(|x| x.is_nan()) && is_finite(1) && !is_finite(2),
            "{i}: {result}"
        );
    }
    Ok(())
}

#[test]
fn an_op_that_is_passed_by_name_blames_the_line_of_its_transform() {
    assert_fails(vmap(linalg::inv)(&zeros([3, 2, 2])), "inv: the matrix");
    assert_fails(hybridize(linalg::inv)(&zeros([3, 2])), "inv: ");
}
